"""Labelled images from a take and its 3D labels: each person, as each camera saw them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from mvps.core.camera import Camera
from mvps.core.labelled import LabelledImage
from mvps.core.poses import METRES_PER_UNIT, Poses
from mvps.core.skeleton import UPPER_BODY, select_joints
from mvps.core.take import Take
from mvps.evidence.parts.anatomy import compute_torso_ends
from mvps.evidence.parts.model import PIXELS_PER_METRE
from mvps.evidence.parts.scanner import can_resolve_people
from mvps.geometry.crops import Crop
from mvps.geometry.orientation import rank_units, rank_up_vectors
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

_MAX_IMAGE_COUNT = 3000  # frames are subsampled evenly to about this many examples
_BODY_RADIUS = 0.13  # metres around a joint or the spine
_IMAGE_SIZE = 256  # pixels: a crop, with room for training's jitter


def extract_labelled_images(take: Take, truth: Poses) -> list[LabelledImage]:
    """``truth`` is in metres, in the calibration's world frame."""
    truth = truth.in_frames(take.frames)
    upper = select_joints(truth.joints, truth.joint_names, UPPER_BODY.joints)
    top, base = compute_torso_ends(UPPER_BODY, upper)
    has_torso = np.isfinite(top - base).all(axis=1)
    if not has_torso.any():
        raise InputError(f"{take.name}: no frame that is on disk has labelled shoulders and hips")
    spine = (top - base)[has_torso].mean(axis=0)
    up = max(rank_up_vectors(take.cameras), key=lambda axis: axis @ spine)

    def count_observations(unit: str) -> int:
        scaled = (camera.scaled(METRES_PER_UNIT[unit]) for camera in take.cameras)
        return sum(can_resolve_people(camera, top[has_torso]).sum() for camera in scaled)

    unit = take.unit or max(rank_units(take.cameras), key=count_observations)
    cameras = [camera.scaled(METRES_PER_UNIT[unit]) for camera in take.cameras]
    frames = np.unique(truth.frame[has_torso])[:: 1 + count_observations(unit) // _MAX_IMAGE_COUNT]
    examples = [example for _, example in crop_people(take, cameras, up, truth.in_frames(frames))]
    if not examples:
        raise InputError(f"{take.name}: the labels lie outside every image; are they in metres?")
    return examples


def crop_people(
    take: Take, cameras: Sequence[Camera], up: Array, poses: Poses, all_poses: Poses | None = None
) -> Iterator[tuple[int, LabelledImage]]:
    """Each row of ``poses`` with its crop from each camera that sees it. Cameras are in metres.

    The other people in a crop are those of ``all_poses``, where ``poses`` is only a sample.
    """
    all_poses = all_poses or poses
    upper = select_joints(poses.joints, poses.joint_names, UPPER_BODY.joints)
    top, base = compute_torso_ends(UPPER_BODY, upper)
    left, right = (upper[:, UPPER_BODY.joints.index(f"{s}_shoulder")] for s in ("left", "right"))
    forward = np.cross(left - right, top - base)
    forward /= np.linalg.norm(forward, axis=1, keepdims=True)
    frames = np.unique(poses.frame)
    for frame, images in zip(frames, take.images(frames), strict=True):
        for row in np.flatnonzero((poses.frame == frame) & np.isfinite(forward[:, 0])):
            others = (all_poses.frame == frame) & (all_poses.person != poses.person[row])
            bodies = all_poses.joints[others].reshape(-1, 3)
            bodies = np.concatenate([bodies, np.linspace(top[row], base[row], 4)])
            for camera, image in zip(cameras, images, strict=True):
                if image is not None and can_resolve_people(camera, top[row]):
                    crop = Crop.around(camera, base[row], up, PIXELS_PER_METRE, _IMAGE_SIZE)
                    outside = ~camera.sees(poses.joints[row])
                    example = LabelledImage(
                        crop.cut(image),
                        crop.project(poses.joints[row]),
                        poses.joint_names,
                        hidden=outside | _compute_occlusion_mask(camera, poses.joints[row], bodies),
                        others=crop.project(all_poses.joints[others]),
                        pixels_per_metre=PIXELS_PER_METRE,
                        facing=crop.axes @ forward[row],
                        pose=poses.joints[row] @ crop.axes.T,
                        outside=outside,
                    )
                    yield int(row), example


def _compute_occlusion_mask(camera: Camera, joints: Array, bodies: Array) -> Array:
    """Whether a sphere around any of the points ``bodies`` lies between the camera and a joint."""
    joint_offsets, body_offsets = joints - camera.centre, bodies - camera.centre
    distance = np.linalg.norm(joint_offsets, axis=1, keepdims=True)
    depth = joint_offsets @ body_offsets.T / distance
    squared_ray_distance = (body_offsets**2).sum(axis=1) - depth**2
    return np.asarray(
        ((squared_ray_distance < _BODY_RADIUS**2) & (depth < distance - 2 * _BODY_RADIUS)).any(
            axis=1
        )
    )
