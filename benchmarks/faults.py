"""Faults injected into a take of keypoints. They share no code with the corrections."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

import mvps
from mvps.runtime.arrays import Array


def replace_keypoints(take: mvps.Take, **fields: Array) -> mvps.Take:
    assert take.keypoints is not None
    old = take.keypoints
    arrays = {"points": old.points, "frame": old.frame, "view": old.view} | fields
    rows = (arrays["view"] >= 0) & (arrays["frame"] >= 0)
    points, frame, view = (arrays[key][rows] for key in ("points", "frame", "view"))
    return replace(take, keypoints=mvps.Keypoints(points, frame, view, old.joint_names))


def change_cameras(
    take: mvps.Take, views: Sequence[int], change: Callable[[mvps.Camera], mvps.Camera]
) -> mvps.Take:
    cameras = (change(camera) if v in views else camera for v, camera in enumerate(take.cameras))
    return replace(take, cameras=tuple(cameras))


def transform_pixels(
    take: mvps.Take,
    views: Sequence[int],
    transform: Callable[[mvps.Camera, Array], Array],
    first_frame: int = 0,
) -> mvps.Take:
    """``transform(camera, pixels)`` is applied to the ``views``' keypoints (N, J, 2)."""
    assert take.keypoints is not None
    points = take.keypoints.points.copy()
    for view in views:
        rows = (take.keypoints.view == view) & (take.keypoints.frame >= first_frame)
        points[rows, :, :2] = transform(take.cameras[view], points[rows, :, :2].astype(float))
    return replace_keypoints(take, points=points)


def renumber_frames(take: mvps.Take, view: int, renumber: Callable[[Array], Array]) -> mvps.Take:
    """A negative number drops the frame."""
    assert take.keypoints is not None
    frames = take.keypoints.frame
    return replace_keypoints(
        take, frame=np.where(take.keypoints.view == view, renumber(frames), frames)
    )


def permute_files(take: mvps.Take, sources: Sequence[int]) -> mvps.Take:
    """Camera v gets the footage and the keypoints of view ``sources[v]``; -1 gives it none."""
    if take.footage is not None:
        take = replace(take, footage=tuple(take.footage[v] if v >= 0 else None for v in sources))
    if take.keypoints is None:
        return take
    owners = [sources.index(v) if v in sources else -1 for v in range(len(take.cameras))]
    return replace_keypoints(take, view=np.take(owners, take.keypoints.view))


def select_views(take: mvps.Take, views: Sequence[int]) -> mvps.Take:
    return replace(permute_files(take, views), cameras=tuple(take.cameras[v] for v in views))


def rotate_camera(
    camera: mvps.Camera, degrees: float, axis: Sequence[float] = (0.6, 0.8, 0)
) -> mvps.Camera:
    rotation = Rotation.from_rotvec(np.radians(degrees) * np.array(axis)).as_matrix()
    return replace(
        camera, rotation=rotation @ camera.rotation, translation=rotation @ camera.translation
    )


def move_camera(take: mvps.Take, view: int, degrees: float, first_frame: int = 0) -> mvps.Take:
    """The keypoints of a camera that was rotated about its centre at ``first_frame``."""
    return transform_pixels(
        take, [view], lambda c, xy: rotate_camera(c, degrees).project_rays(c.rays(xy)), first_frame
    )


def mirror_view(take: mvps.Take, view: int, flip_indices: Array) -> mvps.Take:
    """As a detector reports mirrored images: with the sides swapped as well."""
    take = transform_pixels(take, [view], lambda c, xy: xy * [-1, 1] + [get_size(c)[0] - 1, 0])
    assert take.keypoints is not None
    points, is_mirrored = take.keypoints.points, take.keypoints.view[:, None, None] == view
    return replace_keypoints(take, points=np.where(is_mirrored, points[:, flip_indices], points))


def rotate_images(take: mvps.Take, views: Sequence[int]) -> mvps.Take:
    """By 90 degrees, clockwise."""
    return transform_pixels(
        take, views, lambda c, xy: xy[..., ::-1] * [-1, 1] + [get_size(c)[1] - 1, 0]
    )


def zoom_views(take: mvps.Take, views: Sequence[int], ratio: float) -> mvps.Take:
    return transform_pixels(take, views, lambda c, xy: xy + (ratio - 1) * (xy - c.matrix[:2, 2]))


def drop_frames(take: mvps.Take, view: int, start: int, count: int) -> mvps.Take:
    """The later frames are renumbered without a gap."""
    return renumber_frames(
        take, view, lambda n: np.where(n < start, n, np.where(n < start + count, -1, n - count))
    )


def reverse_board(take: mvps.Take, views: Sequence[int], centre: Sequence[float]) -> mvps.Take:
    """The ``views``' world is rotated by 180 degrees about the vertical through ``centre``."""
    shift = 2 * np.array([*centre, 0])
    return change_cameras(
        take,
        views,
        lambda c: replace(
            c, rotation=c.rotation * [-1, -1, 1], translation=c.translation + c.rotation @ shift
        ),
    )


def get_size(camera: mvps.Camera) -> Array:
    return np.asarray(camera.size or np.rint(2 * camera.matrix[:2, 2]))
