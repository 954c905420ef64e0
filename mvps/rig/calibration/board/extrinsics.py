"""Initial camera poses and time offsets, from each camera's own poses of the board."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy  # submodules load on first use

from mvps.core.camera import Camera
from mvps.core.statistics import compute_median
from mvps.geometry.points import normalise_vectors
from mvps.io.names import format_camera_names
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

_HYPOTHESIS_COUNT = 15
_POSITION_TOLERANCE = 0.12  # of the distance to the board: the focal lengths are still rough
_ROTATION_TOLERANCE = np.radians(10)
_MIN_INLIER_FRACTION = 0.4
_MIN_OVERLAP = 8  # frames that support a time offset
_MAX_RESIDUAL_RATIO = 0.15  # of the residual to the board's motion, at a time offset
_OFFSET_GAIN = 0.5  # fraction of the ratio without an offset that an offset must reach


class _Link(NamedTuple):
    """``x_second = rotation @ x_first + translation``, where the second camera's sample
    n + ``shift`` is the first's sample n. ``inlier_count`` is 0 for no link."""

    inlier_count: int
    rotation: Array
    translation: Array
    shift: int = 0
    is_ambiguous: bool = False


_NO_LINK = _Link(0, np.eye(3), np.zeros(3))


def connect_cameras(
    cameras: Sequence[Camera],
    boards: Sequence[Array],
    grid: Array,
    symmetries: list[Array],
    max_shift: int,
) -> tuple[list[Camera], Array]:
    """Pose the cameras along the spanning tree of their best links; return their shifts (V,) too.

    ``boards`` are each camera's corners (F, K, 3) in its own frame. Raise if a camera has no link.
    """
    links, counts = {}, np.zeros((len(cameras), len(cameras)))
    for first, second in combinations(range(len(cameras)), 2):
        link = _link_cameras(boards[first], boards[second], grid, symmetries, max_shift)
        links[first, second], counts[first, second] = (
            link,
            link.inlier_count * (not link.is_ambiguous),
        )
    tree = scipy.sparse.csgraph.minimum_spanning_tree(-counts)
    labels = scipy.sparse.csgraph.connected_components(tree)[1]
    if (is_apart := labels != np.bincount(labels).argmax()).any():
        names = format_camera_names(
            [cameras[view].name for view in np.flatnonzero(is_apart).tolist()]
        )
        if any(link.is_ambiguous and labels[a] != labels[b] for (a, b), link in links.items()):
            raise InputError(
                f"the orientation of {names} is ambiguous, as the checkerboard looks the same "
                "when rotated: move and tilt it, or use one with an odd and an even side"
            )
        raise InputError(
            f"{names} cannot be connected to the other cameras: film the board so that each camera "
            "sees it at the same time as another one, or select the others with --views"
        )
    order, parents = scipy.sparse.csgraph.breadth_first_order(tree, 0, directed=False)
    posed = [replace(camera, rotation=np.eye(3), translation=np.zeros(3)) for camera in cameras]
    shifts = np.zeros(len(cameras), int)
    for view in order[1:]:
        parent = parents[view]
        _, rotation, translation, shift, _ = links[min(view, parent), max(view, parent)]
        if view < parent:
            rotation, translation, shift = rotation.T, -rotation.T @ translation, -shift
        posed[view] = replace(
            posed[view],
            rotation=rotation @ posed[parent].rotation,
            translation=rotation @ posed[parent].translation + translation,
        )
        shifts[view] = shifts[parent] + shift
    return posed, shifts


def place_boards(
    cameras: Sequence[Camera], boards: Array, corners: Array, symmetries: list[Array]
) -> tuple[Array, Array]:
    """For ``boards`` (G, V, K, 3) in the cameras' frames and their ``corners`` (G, V, K, 2), return
    the world pose (G, K, 3) that fits all views best, and each view's corner order (G, V, K).
    """
    candidates = np.stack(
        [(boards[:, v] - c.translation) @ c.rotation for v, c in enumerate(cameras)], 1
    )
    errors = np.empty((*candidates.shape[:2], len(cameras), len(symmetries)))
    for view, camera in enumerate(cameras):
        residuals = (
            camera.project(candidates)[:, :, None] - corners[:, view, None][:, :, symmetries]
        )
        errors[:, :, view] = compute_median(np.linalg.norm(residuals, axis=-1))
    errors = np.nan_to_num(errors, nan=1e4)
    groups, best = np.arange(len(boards)), np.log1p(errors.min(axis=3)).sum(axis=2).argmin(axis=1)
    return candidates[groups, best], np.array(symmetries)[errors[groups, best].argmin(axis=2)]


def align_points(source: Array, target: Array, weights: Array) -> tuple[Array, Array]:
    """Kabsch's rotations (..., 3, 3) and translations from points (..., N, 3) to others."""
    weights = weights[..., None] / weights.sum(axis=-1)[..., None, None].clip(1e-12)
    source_mean, target_mean = ((weights * p).sum(axis=-2, keepdims=True) for p in (source, target))
    covariance = (weights * (target - target_mean)).swapaxes(-1, -2) @ (source - source_mean)
    left, _, right = np.linalg.svd(covariance)
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    rotation = left @ right
    return rotation, (target_mean - source_mean @ rotation.swapaxes(-1, -2))[..., 0, :]


def compute_normals(boards: Array, grid: Array) -> Array:
    """Unit normals (..., 3) of ``boards`` (..., K, 3)."""
    return normalise_vectors(np.cross(grid[:, 0] @ boards, grid[:, 1] @ boards))


def _link_cameras(
    first: Array, second: Array, grid: Array, symmetries: list[Array], max_shift: int
) -> _Link:
    """Each shared frame and corner order proposes a relative pose; the most supported one wins."""
    shift = _estimate_shift(first, second, grid, max_shift)
    indices = np.arange(max(-shift, 0), len(first) - max(shift, 0))
    indices = indices[np.isfinite(first[indices, 0, 0] + second[indices + shift, 0, 0])]
    if not len(indices):
        return _NO_LINK
    source, targets = first[indices], second[indices + shift][:, symmetries]
    rotations, translations = align_points(source[:, None], targets, np.ones(len(grid)))
    step = -(-len(indices) // _HYPOTHESIS_COUNT)
    trial_rotations = rotations[::step].reshape(-1, 3, 3)
    moved = source.mean(axis=1) @ trial_rotations.swapaxes(1, 2) + translations[::step].reshape(
        -1, 1, 3
    )
    centres = targets[:, 0].mean(axis=1)
    is_near = np.linalg.norm(moved - centres, axis=-1) < _POSITION_TOLERANCE * np.linalg.norm(
        centres, axis=-1
    )
    traces = np.einsum("hij,fsij->hfs", trial_rotations, rotations)
    is_inlier = (traces > 1 + 2 * np.cos(_ROTATION_TOLERANCE)) & is_near[..., None]
    counts = is_inlier.sum(axis=(1, 2))
    if counts[best := counts.argmax()] < _MIN_INLIER_FRACTION * len(indices):
        return _NO_LINK
    is_rival = np.einsum("hij,ij->h", trial_rotations, trial_rotations[best]) < 2  # over 60 degrees
    is_ambiguous = len(symmetries) > 1 and (counts[is_rival] >= counts[best]).any()
    frames, orders = np.nonzero(is_inlier[best])
    rotation = (
        scipy.spatial.transform.Rotation.from_matrix(rotations[frames, orders]).mean().as_matrix()
    )
    translation = np.median(centres[frames] - source[frames].mean(axis=1) @ rotation.T, axis=0)
    return _Link(int(counts[best]), rotation, translation, shift, bool(is_ambiguous))


def _estimate_shift(first: Array, second: Array, grid: Array, max_shift: int) -> int:
    """The shift at which one rigid transform best maps the board's centre and normal between the
    two cameras; 0 unless another is clearly better. Neither depends on the corners' order."""
    lever = compute_median(np.linalg.norm(first.mean(axis=1), axis=1)) / 2
    source, target = (
        np.stack([b.mean(axis=1), b.mean(axis=1) + lever * compute_normals(b, grid)], axis=1)
        for b in (first, second)
    )
    indices = np.flatnonzero(np.isfinite(source[:, 0, 0]))
    indices = indices[:: len(indices) // 400 + 1]
    shifts = np.arange(-max_shift, max_shift + 1)
    padded = np.pad(target, [(max_shift, max_shift), (0, 0), (0, 0)], constant_values=np.nan)
    target = padded[indices + max_shift + shifts[:, None]].reshape(len(shifts), 2 * len(indices), 3)
    source, is_known = source[indices].reshape(-1, 3), np.isfinite(target[..., 0])
    overlaps = is_known.sum(axis=1) / 2
    if not (overlaps >= _MIN_OVERLAP).any():
        return 0
    weights = is_known * 1.0
    for _ in range(3):
        rotations, translations = align_points(source, np.nan_to_num(target), weights)
        errors = np.linalg.norm(
            source @ rotations.swapaxes(1, 2) + translations[:, None] - target, axis=-1
        )
        weights = np.nan_to_num(
            1 / (1 + (errors / compute_median(errors)[:, None].clip(1e-9)) ** 2)
        )
    tracks = target.reshape(len(shifts), -1, 2, 3)
    motion = np.linalg.norm(tracks - compute_median(tracks, axis=1)[:, None], axis=-1).mean(axis=-1)
    ratios = (
        compute_median(errors)
        / compute_median(motion).clip(1e-9)
        * (1 + _MIN_OVERLAP / overlaps.clip(1))
    )
    ratios[overlaps < _MIN_OVERLAP] = np.inf
    best = ratios.argmin()
    return (
        int(shifts[best])
        if ratios[best] < min(_MAX_RESIDUAL_RATIO, _OFFSET_GAIN * ratios[max_shift])
        else 0
    )
