"""Incremental structure from motion on people's joints: a view pair, then the other views."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np

from mvps.core.camera import Camera
from mvps.core.statistics import compute_median
from mvps.geometry.points import normalise_vectors
from mvps.geometry.triangulation import triangulate
from mvps.rig.bundle_adjustment import Parameter
from mvps.rig.calibration.people.anatomy import AVERAGE_HEIGHT
from mvps.rig.calibration.people.correspondence import Correspondence, Source, find_correspondence
from mvps.rig.calibration.people.reconstruction import (
    Reconstruction,
    Scene,
    adjust_reconstruction,
    assign_subjects,
    compute_pose_weights,
    reassociate,
)
from mvps.runtime.arrays import Array

_FRAME_COUNT = 80
_MAX_PAIR_COUNT = 10
_SEED_COUNT = 4
_MIN_INLIER_COUNT = 30
_RELIEF_FACTORS = np.geomspace(0.02, 1.0, 24)  # standard deviations of the log depth
_HANDEDNESS_WEIGHT = 0.2
_BATCH_FRACTION = 0.6  # of the best score; views below it wait for more 3D poses
_GOOD_AGREEMENT = 0.5  # of every view, at which no other seed is tried
_COARSE_PARAMETERS = ~Parameter.K1


def reconstruct_scene(scene: Scene) -> Reconstruction | None:
    """Register as many views as possible; None if no pair of views matches."""
    seeds = [
        max(candidates, key=_score_seed)
        for model, inliers in _match_view_pairs(scene, _FRAME_COUNT)[:_SEED_COUNT]
        if (candidates := _initialise_pair(model, inliers))
    ]
    models = []
    for seed in sorted(seeds, key=_score_seed, reverse=True):
        model: Reconstruction | None = seed
        while model is not None:
            model = reassociate(adjust_reconstruction(model, _COARSE_PARAMETERS, 8), _FRAME_COUNT)
            if not len(model.rows):
                break
            latest = adjust_reconstruction(model, _COARSE_PARAMETERS, 4)
            model = _register_views(latest)
        else:
            agreements = latest.measure_agreement()
            if (agreements > _GOOD_AGREEMENT).sum() == len(scene.views):
                return latest
            models.append((agreements.sum(), latest))
    return max(models, key=lambda entry: entry[0])[1] if models else None


def _score_seed(model: Reconstruction) -> float:
    assert model.points is not None
    handedness = model.scene.anatomy.compute_handedness(model.points)
    return (
        model.compute_support()
        * _measure_parallax(model) ** 0.5
        * (1 + _HANDEDNESS_WEIGHT * handedness)
    )


def _match_view_pairs(scene: Scene, frame_count: int) -> list[tuple[Reconstruction, Array]]:
    """Two-view reconstructions, with their inliers (G, J), in descending order of score."""
    order = np.argsort([-view.rarity.sum() for view in scene.views], kind="stable").tolist()
    pairs = sorted(combinations(range(len(order)), 2), key=max)[:_MAX_PAIR_COUNT]
    scored = []
    for first, second in ((order[a], order[b]) for a, b in pairs):
        offsets = np.zeros(len(order))
        times = scene.select_times([first], offsets, frame_count)
        poses = scene.views[first].resample(times, scene.stride)
        weights = compute_pose_weights(poses.rarity)
        source = Source(times, poses.pixels, poses.sizes, poses.tracklets, weights)
        match = find_correspondence(
            source, scene.views[second], scene.list_offsets(0), scene.stride
        )
        if match is not None and match.inliers.sum() >= _MIN_INLIER_COUNT:
            offsets[second] = match.offset
            rows, slots = np.nonzero(match.slots >= 0)
            members = np.column_stack([slots, match.slots[rows, slots]])
            cameras = scene.cameras[first], scene.cameras[second]
            model = Reconstruction(scene, (first, second), cameras, offsets, times, rows, members)
            scored.append((match.score, model, match.inliers[rows, slots]))
    return [entry[1:] for entry in sorted(scored, key=lambda entry: -entry[0])]


def _initialise_pair(model: Reconstruction, inliers: Array) -> list[Reconstruction]:
    """The pair's relative pose and its mirror image, which distant people explain almost as well.

    With a guessed focal length, the essential matrix gives the depths' order but not their relief.
    The relief is the one that makes the bone lengths most constant.
    """
    pixels, (first, second) = model.gather_observations().pixels, model.cameras
    normalised = np.stack([first.undistort(pixels[:, :, 0]), second.undistort(pixels[:, :, 1])])
    inliers = inliers & np.isfinite(normalised).all(axis=(0, 3))
    a, b = normalised[:, inliers]
    essential = cv2.findEssentialMat(a, b, np.eye(3), cv2.LMEDS)[0]
    if essential is None:
        return []
    rotation, translation = cv2.recoverPose(essential[:3], a, b, np.eye(3), distanceThresh=1e4)[1:3]
    posed = replace(second, rotation=rotation, translation=translation.ravel())
    depths = triangulate([first, posed], np.moveaxis(pixels, 2, 0))[..., 2]
    if (inliers := inliers & (depths > 0)).sum() < _MIN_INLIER_COUNT:
        return []
    relief = np.log(np.where(inliers, depths, np.nan))
    relief = (relief - np.nanmedian(relief)) / (np.nanstd(relief) or 1)
    rays = np.concatenate([normalised[0], np.ones_like(relief[..., None])], axis=-1)
    subjects, models = assign_subjects(model.gather_observations().tracklets), []
    for sign in (1, -1):
        candidates = rays * np.exp(sign * _RELIEF_FACTORS[:, None, None] * relief)[..., None]
        lengths = np.log(model.scene.anatomy.measure_bones(candidates).clip(1e-9))
        for subject in np.unique(subjects):
            own = lengths[:, subjects == subject]
            lengths[:, subjects == subject] -= compute_median(own, axis=1)[:, None]
        points = candidates[np.nansum(np.abs(lengths), axis=(1, 2)).argmin()]
        height = model.scene.anatomy.estimate_height(points)
        points = points * AVERAGE_HEIGHT / height
        if height > 0 and (camera := _solve_pose(second, points[inliers], pixels[inliers][:, 1])):
            initial = replace(model, cameras=(first, camera), points=points)
            models.append(adjust_reconstruction(initial, Parameter.NONE, 10))
    return models


def _measure_parallax(model: Reconstruction) -> float:
    """The median sine of the angle between the first two views' rays."""
    assert model.points is not None
    first, second = (normalise_vectors(model.points - c.centre) for c in model.cameras[:2])
    return float(
        np.nan_to_num(compute_median(np.linalg.norm(np.cross(first, second), axis=-1).ravel()))
    )


def _register_views(model: Reconstruction) -> Reconstruction | None:
    """Add the views that match the 3D poses best; None if no view matches."""
    assert model.points is not None
    scene, observations = model.scene, model.gather_observations()
    slots = np.arange(len(model.rows)) - np.searchsorted(model.rows, model.rows)
    shape, index = (len(model.times), slots.max() + 1), (model.rows, slots)
    points = np.full((*shape, *model.points.shape[1:]), np.nan, np.float32)
    source = Source(model.times, points, np.ones(shape), np.full(shape, -1), np.zeros(shape))
    source.points[index], source.tracklets[index] = (
        model.points,
        assign_subjects(observations.tracklets),
    )
    source.weights[index] = compute_pose_weights(observations.rarity).max(axis=1)
    offsets = scene.list_offsets(float(np.median(model.offsets[[*model.views]].round())))
    matches: dict[int, Correspondence] = {}
    for view in sorted(set(range(len(scene.views))) - set(model.views)):
        match = find_correspondence(source, scene.views[view], offsets, scene.stride)
        if match is not None and match.inliers.sum() >= _MIN_INLIER_COUNT:
            matches[view] = match
    best_score = max((match.score for match in matches.values()), default=0)
    grown = model
    for view, match in matches.items():
        if match.score < _BATCH_FRACTION * best_score:
            continue
        offsets = grown.offsets.copy()
        offsets[view] = match.offset
        poses = scene.views[view].resample(model.times + match.offset, scene.stride)
        members, inliers = match.slots[index], match.inliers[index]
        pixels = poses.pixels[model.rows, members][inliers]
        if camera := _solve_pose(scene.cameras[view], model.points[inliers], pixels):
            grown = replace(
                grown,
                views=(*grown.views, view),
                cameras=(*grown.cameras, camera),
                offsets=offsets,
                members=np.column_stack([grown.members, members]),
            )
    return None if grown is model else grown


def _solve_pose(camera: Camera, points: Array, pixels: Array) -> Camera | None:
    normalised = camera.undistort(pixels)
    is_valid = np.isfinite(normalised[:, 0])
    try:
        is_solved, rotation_vector, translation = cv2.solvePnP(
            points[is_valid], normalised[is_valid], np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP
        )
    except cv2.error:  # the points coincide or are collinear
        return None
    if not is_solved:
        return None
    rotation = cv2.Rodrigues(rotation_vector)[0]
    return replace(camera, rotation=rotation, translation=translation.ravel())
