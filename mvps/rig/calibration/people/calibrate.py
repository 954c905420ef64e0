"""Cameras from the people in a take: time offsets, poses, focal lengths and radial distortion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mvps.core.camera import Camera
from mvps.core.poses import Poses
from mvps.core.statistics import compute_median
from mvps.core.take import Take
from mvps.evidence.detection import detect_keypoints
from mvps.geometry.ground import estimate_ground
from mvps.io.names import format_camera_names
from mvps.rig.bundle_adjustment import Parameter
from mvps.rig.calibration.lenses import build_initial_camera, unfold_distortion
from mvps.rig.calibration.people.anatomy import AVERAGE_HEIGHT, identify_anatomy
from mvps.rig.calibration.people.reconstruction import (
    Reconstruction,
    Scene,
    adjust_reconstruction,
    assign_subjects,
    estimate_heights,
    reassociate,
)
from mvps.rig.calibration.people.registration import reconstruct_scene
from mvps.rig.calibration.people.tracklets import ViewPoses, build_view_poses
from mvps.rig.calibration.result import (
    CalibrationResult,
    Finding,
    grade_value,
    measure_camera,
)
from mvps.rig.calibration.world import move_to_world
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.runtime.progress import Progress

_KEYPOINT_FRAME_COUNT = 3000  # frames whose poses are read, at most
_IMAGE_COUNT, _MIN_FOOTAGE_FRAME_COUNT = 720, 120  # on which the detector runs
_MIN_SAMPLE_RATE = 8  # frames a second; a longer take is sampled in windows
_WINDOW_COUNT = 3
_FINAL_POSE_COUNT = 400  # 3D poses in the last adjustments
_MIN_DISTINCT_POSE_COUNT = 2.5
_MIN_AGREEMENT = 0.3  # of `Reconstruction.measure_agreement`; below it a view is unregistered
_AGREEMENT_LIMITS = 0.5, 0.4
_MIN_PAIR_AGREEMENT = 0.65  # two views agree more easily than three
_NOISY_TOLERANCE_FACTOR = 2
_MIN_TOLERANT_AGREEMENT = 0.6
_MIN_AGREEMENT_RATIO = 0.8  # of the worst view to the best, at that tolerance
_MIN_HANDEDNESS = 0.2
_ROTATION_LIMITS = 1.5, 4.0  # degrees of standard deviation
_MAX_ROTATION_DEVIATION = 8.0
_STATED_HEIGHT_ERROR, _ASSUMED_HEIGHT_ERROR = 0.03, 0.07  # proportions vary; so do heights
_MAX_FLOOR_CORRECTION = np.radians(7)  # of the vertical; more means feet on a box or on stairs
_COMMON_SIZES = (640, 480), (1280, 720), (1920, 1080), (2704, 1520), (3840, 2160)
_ADVICE = (
    "film one person who walks through the whole capture area and moves their arms, in full view "
    "of the cameras, for 20 s or more"
)


def calibrate_from_people(
    take: Take, intrinsics: Sequence[Camera | None], height: float | None, progress: Progress
) -> CalibrationResult:
    """``intrinsics`` has a camera, or None, for each view. The result is in metres."""
    if len(take.cameras) < 2:
        raise InputError(
            f"calibration from people needs at least 2 cameras, got {len(take.cameras)}"
        )
    scene = _build_scene(take, intrinsics, progress)
    progress.start_stage("Fitting the cameras")
    model, findings = _fit_scene(scene), []
    if not _list_agreements(model, scene).min() >= _get_required_agreement(scene):
        # A noisy detector lowers every view's agreement alike, unlike footage of another take.
        views = [view._replace(sizes=_NOISY_TOLERANCE_FACTOR * view.sizes) for view in scene.views]
        tolerant = _fit_scene(replace(scene, views=views))
        agreements = _list_agreements(tolerant, scene)
        if agreements.min() >= max(
            _MIN_TOLERANT_AGREEMENT, _MIN_AGREEMENT_RATIO * agreements.max()
        ):
            message = "The keypoints are noisy: use a better detector, or calibrate from a board."
            model, findings = tolerant, [Finding("doubtful", message)]
        elif len(scene.views) == 2:
            model = None
    result = _build_result(_check_registration(model, scene, take.name), height)
    return replace(result, findings=(*result.findings, *findings))


def _fit_scene(scene: Scene) -> Reconstruction | None:
    """None unless the result looks like people: two unrelated views can fit a distorted body."""
    if (model := reconstruct_scene(scene)) is None:
        return None
    frame_count = _FINAL_POSE_COUNT * len(model.times) // len(model.rows)
    for _ in range(2):
        model = adjust_reconstruction(reassociate(model, frame_count), ~Parameter.NONE, 10)
    assert model.points is not None
    return None if scene.anatomy.compute_handedness(model.points) < _MIN_HANDEDNESS else model


def _list_agreements(model: Reconstruction | None, scene: Scene) -> Array:
    """For each of the scene's views; 0 for one that is not registered."""
    agreements = np.zeros(len(scene.views))
    if model is not None:
        agreements[[*model.views]] = model.measure_agreement()
    return agreements


def _get_required_agreement(scene: Scene) -> float:
    return _MIN_PAIR_AGREEMENT if len(scene.views) == 2 else _AGREEMENT_LIMITS[0]


def _select_frame_indices(take: Take, max_count: int) -> tuple[Array, int]:
    """Indices into ``take.frames``, and the frames between consecutive ones."""
    count = len(take.frames)
    spacing = int(np.median(np.diff(take.frames))) if count > 1 else 1
    step = max(min(-(-count // max_count), int(take.fps / spacing / _MIN_SAMPLE_RATE)), 1)
    indices = np.arange(0, count, step)
    if len(indices) > max_count:
        length = max_count // _WINDOW_COUNT
        starts = [
            (len(part) - length) // 2 + part[0]
            for part in np.array_split(np.arange(len(indices)), _WINDOW_COUNT)
        ]
        indices = indices[np.add.outer(starts, np.arange(length)).ravel()]
    return indices, step * spacing


def _build_scene(take: Take, intrinsics: Sequence[Camera | None], progress: Progress) -> Scene:
    max_count = _KEYPOINT_FRAME_COUNT
    if take.keypoints is None:
        max_count = max(_IMAGE_COUNT // len(take.cameras), _MIN_FOOTAGE_FRAME_COUNT)
    indices, stride = _select_frame_indices(take, max_count)
    progress.start_stage("Detecting people")
    keypoints, frames = detect_keypoints(take, indices), take.frames[indices]
    if not len(keypoints.frame):
        raise InputError(f"{take.name}: no person was found: {_ADVICE}, or pass --board")
    anatomy = identify_anatomy(keypoints)
    points, frame, view = keypoints.in_frames(frames)
    views = [
        build_view_poses(
            points[view == index][:, anatomy.indices], frame[view == index], frames, stride
        )
        for index in range(len(take.cameras))
    ]
    distinct_counts = np.array([poses.rarity.sum() for poses in views])
    if empty := [c.name for c, n in zip(take.cameras, distinct_counts, strict=True) if not n]:
        raise InputError(
            f"{take.name}: no person was found in {format_camera_names(empty)}: {_ADVICE}, "
            "or select the other cameras with --views"
        )
    motion = [poses.rarity.sum() / (poses.rarity > 0).sum(axis=1).max() for poses in views]
    if max(motion) < _MIN_DISTINCT_POSE_COUNT:
        raise InputError(f"{take.name}: too little motion to determine the cameras: {_ADVICE}")
    cameras, free = [], []
    for camera, lens in zip(take.cameras, intrinsics, strict=True):
        if lens is not None:
            cameras.append(replace(lens, rotation=np.eye(3), translation=np.zeros(3)))
            free.append(Parameter.NONE)
        elif camera.size is not None:
            cameras.append(build_initial_camera(camera.name, camera.size))
            free.append(Parameter.FOCAL | Parameter.K1)
        else:
            guess = build_initial_camera(camera.name, _guess_image_size(views))
            cameras.append(replace(guess, size=None))
            free.append(Parameter.FOCAL | Parameter.PRINCIPAL_POINT)
    return Scene(views, cameras, free, anatomy, take.fps, stride)


def _guess_image_size(views: Sequence[ViewPoses]) -> tuple[int, int]:
    """The smallest common format that the keypoints nearly fill, or else their extent."""
    extents = [np.nanquantile(view.pixels.reshape(-1, 2), 0.99, axis=0) for view in views]
    extent = np.max(extents, axis=0).clip(1)
    for size in [*_COMMON_SIZES, *((height, width) for width, height in _COMMON_SIZES)]:
        if np.allclose(extent / size, 0.9, atol=0.2):  # detectors extrapolate past the border
            return size
    return int(extent[0]), int(extent[1])


def _check_registration(
    model: Reconstruction | None, scene: Scene, take_name: str
) -> Reconstruction:
    is_matched = _list_agreements(model, scene) >= _MIN_AGREEMENT
    if model is None or is_matched.sum() < 2:
        raise InputError(f"{take_name}: no two cameras show the same moving person: {_ADVICE}")
    names = [scene.cameras[view].name for view in np.flatnonzero(~is_matched).tolist()]
    if names:
        raise InputError(
            f"{take_name}: the people in {format_camera_names(names)} do not match those in the "
            "other cameras: check that the footage is of this take, at the same frame rate and "
            f"not mirrored; {_ADVICE}; or select the other cameras with --views"
        )
    assert model.deviations is not None
    deviation = np.degrees(np.linalg.norm(model.deviations[:, :3], axis=1).max())
    if not deviation < _MAX_ROTATION_DEVIATION:
        raise InputError(
            f"{take_name}: too little motion to determine the cameras (rotations are uncertain by "
            f"{deviation:.0f} degrees): {_ADVICE}"
        )
    return model


def _build_result(model: Reconstruction, height: float | None) -> CalibrationResult:
    assert model.points is not None and model.errors is not None and model.deviations is not None
    scene, observations = model.scene, model.gather_observations()
    subjects, order = assign_subjects(observations.tracklets), np.argsort(model.views)
    findings, notes, scale = [], [], 1.0
    if height is None:
        message = (
            f"The scale is assumed: the people are taken to be {AVERAGE_HEIGHT:.2f} m tall. "
            "For true lengths, pass --height to python -m mvps.calibrate."
        )
        findings.append(Finding("doubtful", message))
    else:
        heights, motion = estimate_heights(
            scene.anatomy, model.points, subjects, observations.rarity
        )
        scale = height / heights[motion.argmax()]
        notes.append(f"The scale is from the height of the person who moves most, {height:g} m.")

    up = scene.anatomy.estimate_up(model.points, model.cameras)
    frames = model.times[model.rows]
    poses = Poses(
        model.points,
        np.ones(model.points.shape[:2]),
        frames,
        subjects,
        scene.anatomy.names,
        scene.fps,
    )
    points = model.points[np.isfinite(model.points[..., 0])]
    origin = compute_median(points, axis=0)
    if ground := estimate_ground(poses, up):
        origin = origin + (ground.height - origin @ ground.up) * ground.up
        up = ground.up if ground.up @ up > np.cos(_MAX_FLOOR_CORRECTION) else up
        notes.append("z is up, and the floor under the people's feet is at z = 0.")
    else:
        notes.append(
            "z is approximately up. No feet show the floor, so the origin is at the people."
        )
    cameras = [
        unfold_distortion(model.cameras[index]) if flags else model.cameras[index]
        for index, flags in zip(order, scene.free, strict=True)
    ]
    world_cameras, points = move_to_world(cameras, points, origin, up, scale)

    qualities = []
    for camera, index, offset, agreement in zip(
        cameras,
        order,
        model.offsets - model.offsets[0],
        model.measure_agreement()[order],
        strict=True,
    ):
        pixels, errors = observations.pixels[:, :, index], model.errors[..., index]
        qualities.append(measure_camera(camera, pixels, errors, offset, model.deviations[index]))
        message = f"The keypoints of {camera.name} agree poorly with the other cameras."
        findings += grade_value(-agreement, (-_AGREEMENT_LIMITS[0], -_AGREEMENT_LIMITS[1]), message)
    deviation = max(quality.rotation_deviation for quality in qualities)
    message = f"The cameras' rotations are uncertain by {deviation:.1f} degrees: {_ADVICE}."
    findings += grade_value(deviation, _ROTATION_LIMITS, message)
    if len(cameras) == 2:
        message = "With two cameras, no third view can reveal a bias of the keypoints."
        findings.append(Finding("doubtful", message))
    if any(Parameter.PRINCIPAL_POINT in flags for flags in scene.free):
        message = (
            "The image size is unknown, so the lenses are less accurate: pass --size to "
            "python -m mvps.calibrate."
        )
        findings.append(Finding("doubtful", message))
    scale_error = _STATED_HEIGHT_ERROR if height else _ASSUMED_HEIGHT_ERROR
    return CalibrationResult(
        world_cameras,
        "m",
        "people",
        tuple(qualities),
        points,
        scale_error,
        tuple(findings),
        tuple(notes),
    )
