"""One pass of the engine. A long take is tracked in chunks that depend only on its frames, so the
result is the same on any number of workers, and after an interruption."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from mvps.core.camera import Camera
from mvps.core.take import Take
from mvps.evidence.protocol import Evidence, Source, SupportsFrameSelection
from mvps.inference.engine import Engine, People, Triangulate
from mvps.inference.joining import Rows, join_chunks
from mvps.inference.tracks import (
    MatchedRays,
    Tracks,
    compute_mean_angles,
    decode_rows,
    encode_rows,
    select_matched_rays,
)
from mvps.io.checkpoints import Checkpoints
from mvps.runtime import errors
from mvps.runtime.arrays import Array
from mvps.workers import has_multiple_workers, is_serialisable, run_tasks

Progress: TypeAlias = Callable[[int, int], object]
Span: TypeAlias = tuple[int, int]

CHUNK_FRAMES, CHUNK_SECONDS = 1000, 30.0  # at least, whichever is longer
_WARMUP_SECONDS = 3.0  # tracked before a chunk: longer than an unseen person is predicted
_SAMPLE_FRAME_COUNT = 48  # frames whose matched rays are kept
_EMPTY_PEOPLE = People(*[np.empty(0, np.int64)] * len(People._fields))


@dataclass(frozen=True, eq=False)
class _Chunk:
    """Its ``frames`` begin at frame index ``first``; those before ``start`` are a warm-up.
    ``is_sampled`` marks the frames whose matched rays are kept."""

    cameras: Sequence[Camera]
    evidence: Evidence
    triangulate: Triangulate | None
    observations: Iterable[Any]
    frames: Array
    timestamps: Array
    is_sampled: Array
    first: int = 0
    start: int = 0
    report: Callable[[int], object] | None = None

    def track(self, evidence: Evidence) -> dict[str, Array]:
        engine, people = Engine(self.cameras, evidence, self.triangulate), []
        centres = np.array([camera.centre for camera in self.cameras])
        angles = np.empty((len(self.frames), len(centres)), np.float32)
        active_frames = []
        sample_frames, rays = [], [np.empty((0, len(evidence.skeleton.joints), len(centres), 3))]
        for i, (time, observation) in enumerate(
            zip(self.timestamps, self.observations, strict=True)
        ):
            people.append(engine.step(observation, time))
            if self.first + i < self.start:
                continue
            if getattr(evidence, "has_detections", True):
                active_frames.append(self.frames[i])
            candidates, solution, scores = engine.last_step
            selection = solution.joints, solution.selection, solution.view_count
            compute_mean_angles(centres, candidates.ray, *selection, scores, angles[i])
            if self.is_sampled[i]:
                rays.append(select_matched_rays(candidates, solution, scores))
                sample_frames += [self.frames[i]] * len(rays[-1])
            if self.report:
                self.report(self.first + i + 1)
        frame_index = np.repeat(
            np.arange(len(people)) + self.first, [len(p.person) for p in people]
        )
        columns = map(np.concatenate, zip(*people or [_EMPTY_PEOPLE], strict=True))
        focals = np.array([camera.focal for camera in self.cameras], np.float32)
        return encode_rows(Rows(frame_index, People(*columns))) | {
            "residuals": angles[self.start - self.first :] * focals,
            "active_frames": np.array(active_frames, np.int64),
            "sample_frames": np.array(sample_frames, np.int64),
            "sample_rays": np.concatenate(rays),
        }

    def __call__(self) -> dict[str, Array]:
        """The arrays of a checkpoint."""
        arrays = self.track(copy.deepcopy(self.evidence))  # evidence has state from frame to frame
        notes = getattr(self.observations, "notes", ())
        categories = [
            n.category.__name__ if isinstance(n, errors.WarningNote) else "" for n in notes
        ]
        return arrays | {
            "notes": np.array(notes, str),
            "note_categories": np.array(categories, str),
        }


def compute_chunk_bounds(frame_count: int, fps: float) -> list[int]:
    """The frame index at which each chunk starts, and ``frame_count``."""
    count = max(frame_count // max(CHUNK_FRAMES, round(CHUNK_SECONDS * fps)), 1)
    return [frame_count * k // count for k in range(count + 1)]


def track_people(
    take: Take,
    source: Source,
    progress: Progress | None = None,
    triangulate: Triangulate | None = None,
    checkpoints: Checkpoints | None = None,
    frame_indices: Array | None = None,
) -> Tracks:
    """Track ``take.frames[frame_indices]``; all frames by default, or if the observations cannot
    be selected. ``checkpoints.inputs`` must identify the evidence and its observations."""
    evidence, observations = source.evidence, source.observations
    frames, timestamps, selectable = take.frames, take.timestamps, None
    if isinstance(observations, SupportsFrameSelection):
        selectable, indices = (
            observations,
            _select_active_indices(take, observations, frame_indices),
        )
        if len(indices) < len(frames):
            frames, timestamps = frames[indices], timestamps[indices]
            observations = _iterate_observations(selectable, frames)
    reported_count = 0

    def report(done_count: int) -> None:
        nonlocal reported_count
        if progress and done_count > reported_count:
            progress(reported_count := done_count, len(frames))

    is_sampled = np.arange(len(frames)) % (len(frames) // _SAMPLE_FRAME_COUNT + 1) == 0
    cameras, bounds = tuple(source.cameras), compute_chunk_bounds(len(frames), take.fps)
    whole = _Chunk(cameras, evidence, triangulate, observations, frames, timestamps, is_sampled)
    outputs: dict[str, list[Array]] = {
        key: [] for key in ("residuals", "active_frames", "sample_frames", "sample_rays")
    }

    def collect_rows(arrays: dict[str, Array]) -> Rows:
        for key, values in outputs.items():
            values.append(arrays[key])
        return decode_rows(arrays)

    def iterate_chunks(selectable: SupportsFrameSelection) -> Iterator[tuple[int, Rows]]:
        spans = list(pairwise(bounds))
        results = _run_chunks(whole, selectable, spans, checkpoints, report)
        for (start, stop), arrays in zip(spans, results, strict=True):
            take.notes += [note for note in _decode_notes(arrays) if note not in take.notes]
            report(stop)
            yield start, collect_rows(arrays)

    if len(bounds) == 2 or selectable is None or not _can_copy(evidence):
        rows = collect_rows(replace(whole, report=report).track(evidence))
    else:
        report(1)
        rows = join_chunks(iterate_chunks(selectable))
    residuals, active_frames, *sample = map(np.concatenate, outputs.values())
    return Tracks(
        rows=rows,
        frames=frames,
        timestamps=timestamps,
        fps=take.fps,
        cameras=cameras,
        skeleton=evidence.skeleton,
        body=evidence.body,
        tells_sides=evidence.tells_sides,
        unit=source.unit,
        scale=source.scale,
        residuals=residuals,
        sample=MatchedRays(*sample),
        active_frames=getattr(source.observations, "active_frames", active_frames),
    )


def _select_active_indices(take: Take, observations: Any, frame_indices: Array | None) -> Array:
    """Without the frames that are far from any detection, so that cost follows the detections."""
    indices = np.arange(len(take.frames)) if frame_indices is None else frame_indices
    if (active_frames := getattr(observations, "active_frames", None)) is None:
        return indices
    frames, margin = take.frames[indices], _WARMUP_SECONDS * take.fps
    start, stop = (np.searchsorted(active_frames, frames + m, "right") for m in (-margin, margin))
    return np.asarray(indices[stop > start] if (stop > start).any() else indices[:1])


def _iterate_observations(observations: SupportsFrameSelection, frames: Array) -> Iterator[Any]:
    """A generator, so that nothing is read where the pass runs in chunks instead."""
    yield from observations.of_frames(frames)


def _run_chunks(
    whole: _Chunk,
    observations: SupportsFrameSelection,
    spans: list[Span],
    checkpoints: Checkpoints | None,
    report: Callable[[int], object],
) -> Iterator[dict[str, Array]]:
    """Each chunk's arrays, from its checkpoint or else computed and stored."""
    is_parallel = has_multiple_workers() and is_serialisable(
        replace(whole, observations=observations.of_frames(whole.frames[:1]))
    )

    def build_chunk(start: int, stop: int) -> _Chunk:
        first = int(np.searchsorted(whole.timestamps, whole.timestamps[start] - _WARMUP_SECONDS))
        return replace(
            whole,
            observations=observations.of_frames(whole.frames[first:stop]),
            frames=whole.frames[first:stop],
            timestamps=whole.timestamps[first:stop],
            is_sampled=whole.is_sampled[first:stop],
            first=first,
            start=start,
            report=None if is_parallel else report,  # another process cannot report each frame
        )

    digest = _compute_digest(whole)
    keys = {span: f"{digest} {span}" for span in spans}
    stored_spans = {span for span in spans if checkpoints and checkpoints.contains(keys[span])}
    tasks = (build_chunk(*span) for span in spans if span not in stored_spans)
    computed = run_tasks(tasks) if is_parallel else (task() for task in tasks)
    for span in spans:
        arrays = checkpoints.load(keys[span]) if checkpoints and span in stored_spans else None
        if arrays is None:
            arrays = build_chunk(*span)() if span in stored_spans else next(computed)
            if checkpoints:
                checkpoints.save(keys[span], arrays)
        yield arrays
    next(computed, None)  # lets joblib finish


def _compute_digest(chunk: _Chunk) -> str:
    """Of the frames, the cameras, the model's prior and weights, and the stored columns."""
    cameras = (array for camera in chunk.cameras for array in (camera.extrinsic, camera.lens))
    arrays = chunk.frames, chunk.timestamps, *cameras, *chunk.evidence.body
    digest = hashlib.sha256(repr((chunk.evidence.factors, People._fields)).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).tobytes())
    return digest.hexdigest()


def _decode_notes(arrays: dict[str, Array]) -> Iterator[str]:
    categories = {c.__name__: c for c in errors.ResultWarning.__subclasses__()}
    for note, name in zip(arrays["notes"].tolist(), arrays["note_categories"], strict=True):
        yield errors.WarningNote(note, categories.get(name, errors.ResultWarning)) if name else note


def _can_copy(evidence: Evidence) -> bool:
    """False if it holds a lock, a file or another library's session."""
    try:
        copy.deepcopy(evidence)
    except (TypeError, RuntimeError, copy.Error):
        return False
    return True
