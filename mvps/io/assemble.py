"""Building a take from a calibration and each camera's files, for directories and data sets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from mvps.core.poses import METRES_PER_UNIT
from mvps.core.take import ASSUMED_FPS, Keypoints, Take, convert_to_pixels
from mvps.io.deeplabcut import read_crop_origin
from mvps.io.detections import Detections
from mvps.io.files import iterate_entries, record_input_paths, resolve_child, wrap_read_errors
from mvps.io.frames import FrameSet
from mvps.io.images import ImageDirectory
from mvps.io.keypoint_files import read_detections
from mvps.io.keypoints import DeferredKeypoints, ViewDetections, merge_keypoints
from mvps.io.limits import MAX_FRAMES, check_limit
from mvps.io.names import format_names
from mvps.io.sizes import (
    CameraFit,
    Rotate,
    check_keypoint_size,
    fit_camera,
    fit_keypoints,
    parse_rotations,
)
from mvps.io.sources import Sources, Views, ViewSelection, assign_files, parse_views
from mvps.io.sync import (
    SAME_RATE_RATIO,
    FileClip,
    RenumberedClip,
    Synchronisation,
    is_named_by_unix_time,
    look_up_frames,
    synchronise_by_file_names,
    synchronise_clips,
)
from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import copy_rows_to_disk
from mvps.runtime.errors import CalibrationWarning, FrameRateWarning, InputError, WarningNote


@dataclass(frozen=True)
class LoadOptions:
    """See :func:`mvps.load_take`."""

    views: Views = None
    unit: str | None = None
    fps: float | None = None
    evidence: str | None = None
    rotate: Rotate = None
    keypoint_size: str | None = None
    sync: str | None = None

    def __post_init__(self) -> None:
        if self.unit not in (None, *METRES_PER_UNIT):
            raise InputError(f"the unit must be m, cm or mm, not {self.unit!r}")
        if self.fps is not None and not 0 < self.fps < np.inf:
            raise InputError(f"fps must be a positive number, not {self.fps}")
        if self.sync not in (None, "frames", "time"):
            raise InputError(f"sync must be frames or time, not {self.sync!r}")
        check_keypoint_size(self.keypoint_size)

    @property
    def allows_keypoints(self) -> bool:
        return self.evidence in (None, "auto", "keypoints")


def assemble_take(sources: Sources, requested: FrameSet, options: LoadOptions) -> Take:
    calibration, directory, notes = sources.calibration, sources.directory, list(sources.notes)
    if options.evidence == "keypoints" and not sources.keypoints:
        raise InputError(f"{directory}: no keypoints: expected keypoints/<camera>.json, .csv or /")
    if (marker := resolve_child(directory, "RENDERED.txt")).is_file():
        record_input_paths(marker)
        notes.append("This take is rendered, not filmed: it contains RENDERED.txt.")
    if calibration.warning:
        notes.append(
            WarningNote(f"{calibration.path.name}: {calibration.warning}", CalibrationWarning)
        )
    selection = parse_views(options.views, calibration)
    rotations = parse_rotations(options.rotate, calibration.names)
    sync = _open_footage(sources, selection, requested, options, notes)
    clips = {
        camera: RenumberedClip(clip, sync.frame_maps[camera]) if camera in sync.frame_maps else clip
        for camera, clip in sync.clips.items()
    }
    reader = _KeypointReader(sources, selection, sync, requested, options, notes)
    has_keypoints = bool(sources.keypoints) and options.allows_keypoints
    is_eager = has_keypoints and bool(
        options.evidence or not _covers_keypoints(sync.clips, sources.keypoints, requested)
    )
    if is_eager:
        covered = {camera: d.covered_frames for camera, d in reader.read_detections().items()}
    else:
        covered = {camera: clip.frames for camera, clip in clips.items()}
    kind = "keypoints" if is_eager else "footage"
    indices = _select_cameras(covered, selection.cameras, sources, kind, notes)
    covered_by_name = {calibration.names[index]: covered[index] for index in indices}
    frames = _find_shared_frames(covered_by_name, requested, directory, notes)
    fits = {
        index: fit_camera(
            calibration.cameras[index],
            sync.clips.get(index),
            notes,
            rotation=rotations.get(index),
            crop_origin=sources.crop_origins.get(calibration.names[index]),
            ignores_rotation_tag=calibration.ignores_rotation_tags,
        )
        for index in indices
    }
    used_clips = [sync.clips[index] for index in indices if index in sync.clips]
    take = Take(
        directory.absolute().name if directory.name != ".." else directory.resolve().name,
        tuple(fit.camera for fit in fits.values()),
        frames,
        options.fps or _choose_frame_rate(used_clips, sync.fps, sources, notes),
        options.unit or calibration.unit,
        tuple(clips.get(index) for index in indices) if used_clips else None,
        notes=notes,
    )
    if has_keypoints:
        record_input_paths(*sources.keypoints)
        origins = {path: read_crop_origin(path) for path in sources.keypoints}
        load = partial(reader.build_keypoints, fits, frames, origins, is_eager)
        take.keypoints = load() if is_eager else DeferredKeypoints(load)
    return take


@dataclass
class _KeypointReader:
    """Reads each camera's keypoint files once, under the take's frame numbers."""

    sources: Sources
    selection: ViewSelection
    sync: Synchronisation
    requested: FrameSet
    options: LoadOptions
    notes: list[str]

    def __post_init__(self) -> None:
        self._paths: dict[int, Path] = {}
        self._detections: dict[int, Detections] = {}

    def read_detections(self) -> dict[int, Detections]:
        if not self._detections:
            paths = self.sources.keypoints
            self._paths = assign_files(paths, self.sources, self.selection, self.notes)
            self._detections = {c: self._read_camera(c, path) for c, path in self._paths.items()}
        return self._detections

    def build_keypoints(
        self,
        fits: Mapping[int, CameraFit],
        frames: Array,
        crop_origins: Mapping[Path, tuple[float, float] | None],
        is_eager: bool,
    ) -> Keypoints:
        detections, notes = self.read_detections(), self.notes
        if detections.keys() != fits.keys():
            raise InputError(
                f"{self.sources.directory}: keypoints and footage are of different cameras: "
                "load the take with evidence='keypoints'"
            )
        if not is_eager and any(
            (self.requested.contains(d.frame) & (d.frame > frames[-1])).any()
            for d in detections.values()
        ):
            notes.append(f"Keypoints after frame {frames[-1]}, where footage ends, are omitted.")
        views, crops = [], []
        for camera, fit in fits.items():
            path = self._paths[camera]
            # Anipose's offset describes the same crop, and is applied instead.
            if (origin := crop_origins[path]) and fit.camera.name not in self.sources.crop_origins:
                crops.append(f"{fit.camera.name} ({origin[0]:g}, {origin[1]:g})")
                fit = fit._replace(keypoint_origin=origin)
            transform = partial(fit_keypoints, fit=fit, size=self.options.keypoint_size)
            views.append(ViewDetections(path, detections[camera], transform))
        if crops:
            notes.append(f"The origins of DeepLabCut's crops are added: {format_names(crops)}.")
        keypoints, self._detections = merge_keypoints(views, frames, notes), {}
        joint_count = keypoints.points.shape[1]
        if keypoints.joint_names is None and self.sources.name_joints and joint_count:
            keypoints.joint_names = self.sources.name_joints(joint_count, notes)
        with wrap_read_errors(views[0].path.parent, "keypoints"):
            return convert_to_pixels(keypoints, [fit.camera for fit in fits.values()], notes)

    def _read_camera(self, camera: int, path: Path) -> Detections:
        frame_map, clip = self.sync.frame_maps.get(camera), self.sync.clips.get(camera)
        video = (
            None if clip is None or isinstance(clip, ImageDirectory) or not clip.has_gaps else clip
        )
        if frame_map is None and video is None:
            return read_detections(path, self.requested)
        detections = read_detections(path, FrameSet.parse(None))
        covered, frame = detections.covered_frames, detections.frame
        # A detector counts the frames that it decodes. If it has more than the file, it ran before
        # the file was damaged.
        if video and covered.max(initial=0) < len(video.load_whole().frames):
            to_clip_frames = partial(look_up_frames, np.arange(len(video.frames)), video.frames)
            covered, frame = to_clip_frames(covered), to_clip_frames(frame)
        if frame_map is not None:
            covered, frame = (np.where(f >= 0, frame_map(f), -1) for f in (covered, frame))
        rows = np.flatnonzero(frame >= 0)
        return replace(
            detections,
            points=copy_rows_to_disk(detections.points, rows),
            frame=frame[rows],
            covered_frames=covered[covered >= 0],
        )


def _open_footage(
    sources: Sources,
    selection: ViewSelection,
    requested: FrameSet,
    options: LoadOptions,
    notes: list[str],
) -> Synchronisation:
    shifted_paths = assign_files(list(sources.frame_offsets), sources, selection, [])
    offsets = {camera: sources.frame_offsets[path] for camera, path in shifted_paths.items()}
    stop = requested.stop + max([0, *offsets.values()])
    clips: dict[int, FileClip] = {}
    for camera, path in assign_files(sources.footage, sources, selection, notes).items():
        if not path.is_dir():
            from mvps.io.video import Video  # PyAV is slow to import

            clips[camera] = Video(path, stop, notes)
        elif files := sources.list_images(path):
            clips[camera] = ImageDirectory(files)
    record_input_paths(*(clip.path for clip in clips.values()))
    if offsets and options.sync is None:
        for clip in clips.values():
            if not isinstance(clip, ImageDirectory):
                clip.renumber_by_timestamps()
        return Synchronisation(clips, {c: partial(np.add, -shift) for c, shift in offsets.items()})
    if options.sync != "frames":
        timed = [
            p for p in sources.keypoints if options.allows_keypoints and is_named_by_unix_time(p)
        ]
        paths = assign_files(timed, sources, selection, [])
        if sync := synchronise_by_file_names(clips, paths, sources.directory, notes):
            return sync
    return synchronise_clips(clips, sources, options.sync, notes)


def _covers_keypoints(
    clips: Mapping[int, FileClip], keypoint_paths: Sequence[Path], requested: FrameSet
) -> bool:
    """Whether the footage has all of the keypoints' cameras and frames, judging by file counts."""
    if len(clips) < 2 or len(keypoint_paths) != len(clips):
        return False
    file_count = max(sum(1 for _ in iterate_entries(path, {".json"})) for path in keypoint_paths)
    return min(file_count, requested.stop) <= max(len(clip.frames) for clip in clips.values())


def _select_cameras(
    covered: Mapping[int, Array],
    requested: list[int] | None,
    sources: Sources,
    kind: str,
    notes: list[str],
) -> list[int]:
    names = sources.calibration.names
    indices = sorted(covered) if requested is None else requested
    if missing := [names[index] for index in indices if index not in covered]:
        raise InputError(f"{sources.directory}: no {kind} of camera {format_names(missing)}")
    if len(indices) < 2:
        views = f"only one view, {names[indices[0]]}" if indices else "no view"
        raise InputError(f"{sources.directory}: {kind} of {views}; 3D poses need two or more")
    if requested is None and len(indices) < len(names):
        unused = [name for index, name in enumerate(names) if index not in covered]
        notes.append(f"Calibrated cameras without {kind} are ignored: {format_names(unused)}.")
    return indices


def _find_shared_frames(
    covered: Mapping[str, Array], requested: FrameSet, directory: Path, notes: list[str]
) -> Array:
    selected = {name: frames[requested.contains(frames)] for name, frames in covered.items()}
    frames, view_counts = np.unique(np.concatenate(list(selected.values())), return_counts=True)
    shared = frames[view_counts >= 2]
    if not any(map(len, covered.values())):
        raise InputError(f"{directory}: the keypoint files contain no detections")
    if not len(shared):
        spans = [f"{n} {f[0]}:{f[-1] + 1}" if len(f) else f"{n} none" for n, f in covered.items()]
        raise InputError(
            f"{directory}: no two cameras share a frame in {requested}; "
            f"they have {format_names(spans)}"
        )
    with wrap_read_errors(directory, "a take"):
        check_limit(int(np.ptp(shared)) + 1, MAX_FRAMES, "frames from the first to the last")
    if (view_counts < len(covered)).any():
        counts = format_names([f"{name} {len(frames)}" for name, frames in selected.items()])
        notes.append(
            f"Cameras have unequal frames ({counts}): "
            f"running the {len(shared)} that two or more have."
        )
    return shared


def _choose_frame_rate(
    clips: Sequence[FileClip], paired_fps: float | None, sources: Sources, notes: list[str]
) -> float:
    rates = sorted((clip.fps, clip.path) for clip in clips if clip.fps)
    footage_fps = paired_fps or (rates[len(rates) // 2][0] if rates else None)
    if fps := sources.configured_fps:
        if footage_fps and max(fps, footage_fps) > SAME_RATE_RATIO * min(fps, footage_fps):
            text = (
                f"frame_rate = {fps:g} in the project's settings overrides the footage's "
                f"{footage_fps:g} fps. If that is not intended, set --fps."
            )
            notes.append(WarningNote(text, FrameRateWarning))
        return fps
    if not paired_fps and rates and rates[-1][0] > SAME_RATE_RATIO * rates[0][0]:
        (min_fps, slowest), (max_fps, fastest) = rates[0], rates[-1]
        raise InputError(
            f"{slowest} has {min_fps:g} fps and {fastest.name} {max_fps:g}: pass the true rate as "
            "--fps if their frames are synchronised, or else --sync time"
        )
    if fps := footage_fps or sources.default_fps:
        return fps
    text = f"No file gives a frame rate: assuming {ASSUMED_FPS:g} fps. Set it with --fps."
    notes.append(WarningNote(text, FrameRateWarning))
    return ASSUMED_FPS
