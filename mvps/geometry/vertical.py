"""The world's vertical axis, from the poses, the cameras or the user."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mvps.core.camera import Camera
from mvps.core.poses import Poses
from mvps.core.skeleton import select_joints
from mvps.geometry.orientation import rank_up_vectors
from mvps.geometry.points import normalise_vectors
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

Up = str | Sequence[float] | Array | None
AXES = {
    f"{sign}{name}": axis * (-1 if sign else 1) + 0.0
    for sign in ("", "-")
    for name, axis in zip("xyz", np.eye(3), strict=True)
}
_MIN_ALIGNMENT = np.cos(np.radians(25))  # of a world axis with an estimate of the vertical
_SAMPLE_COUNT = 2000  # poses from which the vertical is estimated


def find_up(poses: Poses, cameras: Sequence[Camera] = ()) -> Array:
    """The world's vertical, as a unit vector: one of its axes, unless none fits.

    People may lie down and cameras may be on their sides, so each has one vote, and so has the
    plane in which the cameras stand.
    """
    stride = len(poses) // _SAMPLE_COUNT + 1
    joint_names = [
        f"{side}_{joint}" for joint in ("shoulder", "ankle", "hip") for side in ("left", "right")
    ]
    points = select_joints(poses.joints[::stride], poses.joint_names, joint_names)
    shoulders, ankles, hips = ((points[:, i] + points[:, i + 1]) / 2 for i in (0, 2, 4))
    body_axes = normalise_vectors(shoulders - np.where(np.isfinite(ankles), ankles, hips))
    mean_body_axis = np.nansum(body_axes, axis=0) / max(np.isfinite(body_axes[:, 0]).sum(), 1)
    axes = np.array(list(AXES.values()))
    votes, estimates = (
        axes @ mean_body_axis,
        [normalise_vectors(mean_body_axis)] if mean_body_axis.any() else [],
    )
    if cameras:
        estimates.append(rank_up_vectors(cameras)[0])
        votes = votes - axes @ np.mean([camera.rotation[1] for camera in cameras], axis=0)
        centres = np.array([camera.centre for camera in cameras])
        if len(cameras) > 2 and (spread := centres.std(axis=0)).any():
            votes = votes - abs(axes) @ spread / spread.max()
    if not estimates:
        return np.asarray(AXES["z"])
    # A world that is one camera's own frame is as tilted as that camera.
    is_camera_frame = mean_body_axis.any() and any(
        np.allclose(c.extrinsic, np.eye(3, 4)) for c in cameras
    )
    axis = axes[votes.argmax()]
    is_aligned = max(axis @ estimate for estimate in estimates) > _MIN_ALIGNMENT
    return np.asarray(axis if is_aligned and not is_camera_frame else estimates[0])


def choose_up(poses: Poses, up: Up) -> Array:
    """From an axis such as "z" or "-y", or a vector; with None, the vertical that estimation
    stored in ``poses.info``, which also used the cameras, or else from the poses alone."""
    if up is None and (up := poses.info.get("up")) is None:
        return find_up(poses)
    vector = AXES.get(up.lower().removeprefix("+")) if isinstance(up, str) else np.array(up, float)
    if vector is None or vector.shape != (3,) or not 0 < np.linalg.norm(vector) < np.inf:
        raise InputError(f"up must be one of {', '.join(AXES)} or a vector, not {up!r}")
    return normalise_vectors(vector)


def format_up_axis(up: Sequence[float] | Array) -> str:
    names = (name for name, axis in AXES.items() if np.allclose(axis, up))
    return next(names, "({:.2f}, {:.2f}, {:.2f})".format(*up))


def compute_y_up_rotation(up: Array) -> Array:
    """The rotation that takes ``up`` to y. With z up it is (X, Y, Z) = (y, z, x), as Pose2Sim's."""
    first = np.eye(3)[(abs(up).argmax() + 2) % 3]
    first = normalise_vectors(first - (first @ up) * up)
    return np.array([first, up, np.cross(first, up)])
