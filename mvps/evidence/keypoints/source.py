"""Open a take's keypoints, and infer its skeleton, unit and detector noise from them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from mvps.core.poses import METRES_PER_UNIT
from mvps.core.skeleton import BODY14, UPPER_BODY, Skeleton
from mvps.core.statistics import MAD_TO_SIGMA, compute_median
from mvps.core.take import Keypoints, Take
from mvps.evidence.keypoints.association import TALL_SIZE
from mvps.evidence.keypoints.detections import DEFAULT_NOISE, Frame, KeypointEvidence, pack_rig
from mvps.evidence.keypoints.human import (
    SKELETONS,
    build_human_skeleton,
    is_human,
    normalise_joint_name,
)
from mvps.evidence.keypoints.sample import (
    compute_bone_lengths,
    compute_pose_radius,
    fit_skeleton,
    infer_skeleton,
    triangulate_sample,
)
from mvps.evidence.protocol import Options, Source
from mvps.geometry.orientation import rank_units
from mvps.io.files import PathLike
from mvps.io.limits import MAX_DETECTIONS, MAX_JOINTS
from mvps.io.skeleton import load_skeleton
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

_MAX_HUMAN_MISFIT = 0.3  # log ratio of a person's bones to the skeleton's, after scaling
_SIZE_RANGE = 0.4, 1.4  # a person's size relative to the skeleton, in the correct unit
_HUMAN_RADIUS = 0.45  # metres; the median distance of a joint from the body's centre
_NOISE_RANGE = 0.015, 0.05  # metres; larger disagreement indicates different people
_NOISE_FACTOR = 1.7  # applied to the lower quartile of the poses' noise
_READ_BLOCK_FRAMES = 100


def open_keypoints(take: Take, options: Options) -> Source:
    keypoints = _validate_keypoints(take)
    (poses, ray_distances), names = (
        triangulate_sample(pack_rig(take.cameras), keypoints),
        keypoints.joint_names,
    )
    if options.skeleton is None:
        skeleton = _identify_skeleton(poses, names)
    else:
        skeleton = _reorder_skeleton(find_skeleton(options.skeleton), names, keypoints.points)
    human = skeleton is not None and is_person(skeleton)
    size = fit_skeleton(poses, skeleton or _build_human_subskeleton(poses, names))[0]
    unit = take.unit or _infer_unit(size, take, is_empty=human and not len(poses))
    metres = METRES_PER_UNIT.get(unit, 1.0)

    # The engine's constants assume a human in metres, so other subjects are scaled to match.
    if human and size > 0:
        scale = metres if _SIZE_RANGE[0] < size * metres < TALL_SIZE else 1 / size
    else:
        scale = _HUMAN_RADIUS / extent if (extent := compute_pose_radius(poses)) > 0 else metres
    numbered = [f"joint_{j}" for j in range(poses.shape[1])]
    skeleton = skeleton or infer_skeleton(poses, names or numbered)
    if len(poses):
        measured = scale * compute_median(compute_bone_lengths(poses, skeleton), axis=0)
        lengths = np.where(np.isfinite(skeleton.lengths) & human, skeleton.lengths, measured)
        skeleton = replace(skeleton, lengths=tuple(lengths.tolist()))

    cameras, noise = (
        [camera.scaled(scale) for camera in take.cameras],
        _estimate_noise(scale * ray_distances),
    )
    evidence = KeypointEvidence(cameras, skeleton, noise, human, options.associate)
    metadata = {
        "calibration_unit": unit,
        "skeleton": skeleton.name,
        "parents": list(skeleton.parents),
        "keypoint_noise": noise * metres / scale,
    }
    frames, unit = _FrameReader(keypoints, take.frames), "m" if unit in METRES_PER_UNIT else unit
    return Source(cameras, evidence, frames, unit, metadata, metres / scale)


def find_skeleton(requested: Skeleton | PathLike) -> Skeleton:
    """Return a built-in skeleton, ignoring case and separators in its name, or load a file."""
    if isinstance(requested, Skeleton):
        return requested
    built_in = SKELETONS | {"body14": BODY14, "upperbody": UPPER_BODY}
    if (key := re.sub(r"[-_ ]", "", str(requested).lower())) in built_in:
        return built_in[key]
    if not Path(requested).exists():
        raise InputError(
            f"{requested}: neither a file nor one of the skeletons {', '.join(SKELETONS)}"
        )
    return load_skeleton(requested)


def _validate_keypoints(take: Take) -> Keypoints:
    keypoints, view_count = take.keypoints, len(take.cameras)
    if keypoints is None:
        raise InputError(f"{take.name} has no keypoints: add keypoints/ to the take")
    if view_count < 2:
        raise InputError(f"3D needs two cameras or more, not {view_count}")
    if len(keypoints.view) and not 0 <= keypoints.view.min() <= keypoints.view.max() < view_count:
        raise InputError(f"the keypoints are of {keypoints.view.max() + 1} views, not {view_count}")
    if keypoints.points.shape[1] > MAX_JOINTS:
        raise InputError(f"{keypoints.points.shape[1]} joints are more than {MAX_JOINTS}")
    later = keypoints.frame[MAX_DETECTIONS:]
    if len(crowded := later[later == keypoints.frame[: len(later)]]):
        raise InputError(f"frame {crowded[0]} has over {MAX_DETECTIONS} detections")
    return keypoints


def is_person(skeleton: Skeleton) -> bool:
    return skeleton is UPPER_BODY or (
        all(map(is_human, skeleton.joints)) and bool(np.isfinite(skeleton.lengths).any())
    )


def _identify_skeleton(poses: Array, names: Sequence[str] | None) -> Skeleton | None:
    """Return the human skeleton that matches the names or, without names, the proportions."""
    if names is None:
        options = [s for s in SKELETONS.values() if len(s.joints) == poses.shape[1]]
        options = options if poses.shape[1] else [SKELETONS["coco17"]]
    else:
        normalised = tuple(map(normalise_joint_name, names))
        name = next((s.name for s in SKELETONS.values() if s.joints == normalised), "human")
        options = list(filter(None, [build_human_skeleton(name, normalised)]))
    misfits = np.nan_to_num([fit_skeleton(poses, s)[1] for s in options if len(poses)] or [0])
    return options[misfits.argmin()] if options and misfits.min() < _MAX_HUMAN_MISFIT else None


def _build_human_subskeleton(poses: Array, names: Sequence[str] | None) -> Skeleton:
    """Return the bones between the human joints, if they fit the poses, to infer the unit from."""
    normalised = [normalise_joint_name(name) for name in names or ()]
    human_indices = [j for j, name in enumerate(normalised) if is_human(name)]
    part = build_human_skeleton("part", [normalised[j] for j in human_indices])
    parents, lengths = np.zeros(poses.shape[1], int), np.full(poses.shape[1], np.nan)
    if part is not None and fit_skeleton(poses[:, human_indices], part)[1] < _MAX_HUMAN_MISFIT:
        parents[human_indices], lengths[human_indices] = (
            np.take(human_indices, part.parents),
            part.lengths,
        )
    return Skeleton("part", tuple(normalised), tuple(parents), tuple(lengths))


def _reorder_skeleton(skeleton: Skeleton, names: Sequence[str] | None, points: Array) -> Skeleton:
    """Return the skeleton in the keypoints' joint order, if both have the same joint names."""
    if len(points) and len(skeleton.joints) != points.shape[1]:
        raise InputError(
            f"the skeleton {skeleton.name} has {len(skeleton.joints)} joints, "
            f"but the keypoints have {points.shape[1]}"
        )
    skeleton_names, keypoint_names = (
        [normalise_joint_name(n) for n in joints] for joints in (skeleton.joints, names or ())
    )
    if skeleton_names == keypoint_names or sorted(skeleton_names) != sorted(set(keypoint_names)):
        return skeleton
    order = [skeleton_names.index(name) for name in keypoint_names]
    parents = tuple(order.index(p) if (p := skeleton.parents[j]) >= 0 else -1 for j in order)
    joints, lengths = (tuple(row[j] for j in order) for row in (skeleton.joints, skeleton.lengths))
    return Skeleton(skeleton.name, joints, parents, lengths)  # type: ignore[arg-type]


def _infer_unit(size: float, take: Take, is_empty: bool) -> str:
    """Return the unit in which the subject is about the skeleton's size."""
    if is_empty:
        return rank_units(take.cameras)[0]
    fitting = (
        u
        for u, metres in METRES_PER_UNIT.items()
        if _SIZE_RANGE[0] < size * metres < _SIZE_RANGE[1]
    )
    return next(fitting, "unknown")


def _estimate_noise(ray_distances: Array) -> float:
    """Estimate noise from the best matches: in a crowd, many matches are of different people."""
    if not len(ray_distances):
        return DEFAULT_NOISE
    return float(
        np.clip(
            _NOISE_FACTOR * MAD_TO_SIGMA * np.quantile(compute_median(ray_distances), 0.25),
            *_NOISE_RANGE,
        )
    )


@dataclass(frozen=True, eq=False)
class _FrameReader:
    keypoints: Keypoints
    frames: Array

    def __iter__(self) -> Iterator[Frame]:
        for frames in np.array_split(self.frames, len(self.frames) // _READ_BLOCK_FRAMES + 1):
            points, _, view = self.keypoints.in_frames(frames)
            stops = self.keypoints.count_detections(frames).cumsum().tolist()
            for start, stop in pairwise([0, *stops]):
                yield Frame(points[start:stop], view[start:stop])

    @property
    def active_frames(self) -> Array:
        """The frame numbers that have a detection."""
        return np.asarray(self.frames[self.keypoints.count_detections(self.frames) > 0])

    def of_frames(self, frames: Array) -> list[Frame]:
        return list(_FrameReader(self.keypoints, frames))
