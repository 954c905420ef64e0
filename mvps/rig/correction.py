"""A rig's correction as plain data, its JSON form, and the one function that applies it."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias

import cv2
import numpy as np

from mvps.core.camera import Camera
from mvps.core.take import Clip, Keypoints, Take
from mvps.inference.tracks import decode_cameras
from mvps.io.keypoints import DeferredKeypoints
from mvps.io.names import find_camera, format_names
from mvps.rig.resampling import ViewDetections
from mvps.rig.views import RotationChange, TimeSegment, ViewCorrection, rotate_about_centre
from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import DiskArrayBuilder, iterate_blocks
from mvps.runtime.errors import InputError

Offsets: TypeAlias = Mapping[str, float]
MAX_OFFSET = 10**9  # frames


@dataclass(frozen=True)
class RigCorrection:
    """One entry of ``views`` for each camera of the take.

    ``unit`` overrules the take's. ``is_continuous`` is False where consecutive frame numbers are
    unrelated moments. ``flip_indices`` map each keypoint to its opposite side in a mirrored view.
    ``frame_range`` is the half-open range that two views still share after a time correction.
    """

    views: tuple[ViewCorrection, ...]
    unit: str | None = None
    is_continuous: bool = True
    flip_indices: tuple[int, ...] = ()
    frame_range: tuple[int, int] | None = None

    @classmethod
    def from_offsets(cls, take: Take, offsets: Offsets | None = None) -> RigCorrection:
        """With an offset of d, that camera's frame n + d is the take's frame n."""
        names = [camera.name for camera in take.cameras]
        time_maps: dict[int, tuple[TimeSegment, ...]] = {}
        for label, offset in (offsets or {}).items():
            view = find_camera(str(label), names)
            if view is None:
                known = format_names(names)
                raise InputError(f"offsets: no camera {label!r}; the take has {known}")
            if view in time_maps:
                raise InputError(f"offsets name camera {names[view]} twice")
            if not isinstance(offset, Real) or not abs(offset) <= MAX_OFFSET:
                raise InputError(
                    f"the offset of camera {names[view]} must be a number of frames, "
                    f"at most {MAX_OFFSET:,}, got {offset!r}"
                )
            time_maps[view] = (TimeSegment(float(offset)),)
        identity = cls(tuple(map(ViewCorrection, range(len(names)))))
        return identity.update_views({v: {"time_map": m} for v, m in time_maps.items()})

    @property
    def has_new_calibration(self) -> bool:
        return any(view.camera is not None for view in self.views)

    def update_views(self, changes: Mapping[int, Mapping[str, Any]]) -> RigCorrection:
        """``changes`` holds new values of ViewCorrection's fields, by view index."""
        views = (replace(v, **changes[i]) if i in changes else v for i, v in enumerate(self.views))
        return replace(self, views=tuple(views))

    def get_cameras(self, calibrated: Sequence[Camera]) -> tuple[Camera, ...]:
        return tuple(v.camera or c for v, c in zip(self.views, calibrated, strict=True))


def apply_rig_correction(take: Take, correction: RigCorrection) -> Take:
    """The corrected take; ``take`` itself if the correction changes nothing."""
    if len(correction.views) != len(take.cameras):
        raise InputError(
            f"the rig correction is for {len(correction.views)} cameras, "
            f"but {take.name} has {len(take.cameras)}"
        )
    changes: dict[str, Any] = {}
    cameras, views = correction.get_cameras(take.cameras), correction.views
    if correction.has_new_calibration:
        changes["cameras"] = cameras
    if correction.unit is not None:
        changes["unit"] = correction.unit
    if correction.frame_range is not None:
        changes["frames"] = take.frames[
            slice(*np.searchsorted(take.frames, correction.frame_range))
        ]
    if not correction.is_continuous:
        changes["continuous"] = False
    if any(replace(v, camera=None) != ViewCorrection(i) for i, v in enumerate(views)):
        if take.footage is not None:
            pairs = zip(views, cameras, strict=True)
            changes["footage"] = tuple(_correct_clip(take.footage, *pair) for pair in pairs)
        if (keypoints := take.keypoints) is not None:
            changes["keypoints"] = DeferredKeypoints(
                lambda: _correct_keypoints(keypoints, correction, cameras)
            )
    return replace(take, **changes) if changes else take


def shift_take(take: Take, offsets: Offsets | None) -> Take:
    """The take with known time offsets applied to its footage and keypoints."""
    return apply_rig_correction(take, RigCorrection.from_offsets(take, offsets))


def encode_correction(correction: RigCorrection) -> dict[str, Any]:
    """Plain JSON data."""

    def encode(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: encode(item) for key, item in value.items()}
        if hasattr(value, "_asdict"):
            return encode(value._asdict())
        if isinstance(value, tuple):
            return [encode(item) for item in value]
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else value

    return dict(encode(asdict(correction)))


def decode_correction(data: Mapping[str, Any]) -> RigCorrection:
    """The inverse of :func:`encode_correction`."""

    def decode_view(view: Mapping[str, Any]) -> ViewCorrection:
        camera, change = view["camera"], view["rotation_change"]
        if camera is not None:
            (camera,) = decode_cameras([camera])
        if change is not None:
            change = RotationChange(
                tuple(change["rotation_vector"]), change["start"], change["stop"]
            )
        return ViewCorrection(
            view["source_view"],
            camera,
            tuple(view["pixel_transform"]),
            tuple(TimeSegment(**segment) for segment in view["time_map"]),
            tuple((start, stop) for start, stop in view["skipped_ranges"]),
            change,
            view["footage_view"],
        )

    try:
        views = tuple(map(decode_view, data["views"]))
        frame_range = data.get("frame_range") and tuple(data["frame_range"])
        flip_indices = tuple(data["flip_indices"])
        return RigCorrection(views, data["unit"], data["is_continuous"], flip_indices, frame_range)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"the stored rig_correction is malformed: {error!r}") from error


def _correct_keypoints(
    keypoints: Keypoints, correction: RigCorrection, cameras: Sequence[Camera]
) -> Keypoints:
    points = DiskArrayBuilder(keypoints.points[:0].copy())
    frames, views = [keypoints.frame[:0]], [keypoints.view[:0]]
    for index, (view, camera) in enumerate(zip(correction.views, cameras, strict=True)):
        detections = ViewDetections(keypoints, view.source_view)
        take_frames = _invert_time_map(view, np.unique(detections.frames))
        for block in iterate_blocks(keypoints.points, len(take_frames)):
            numbers = take_frames[block]
            padded = detections.interpolate_frames(view.map_frames(numbers))
            padded[..., :2] = view.map_pixels(camera, padded[..., :2], numbers)
            if view.is_mirrored and len(correction.flip_indices) == padded.shape[2]:
                padded = padded[:, :, correction.flip_indices]
            is_detection = np.isfinite(padded[..., 2]).any(axis=2)
            points.add(padded[is_detection].astype(np.float32))
            frames.append(numbers[np.nonzero(is_detection)[0]])
            views.append(np.full(is_detection.sum(), index))
    frame, view_index = np.concatenate(frames), np.concatenate(views)
    return Keypoints(points.array(), frame, view_index, keypoints.joint_names)


def _invert_time_map(view: ViewCorrection, view_frames: Array) -> Array:
    """The take's frames whose nearest frame of the view is one of ``view_frames``."""
    frames = [view_frames[:0]]
    for offset, rate, _, _ in view.time_map:
        reach = int(np.ceil(0.5 / rate)) + 1
        nearest = np.rint((view_frames - offset) / rate).astype(np.int64)
        frames += [nearest + step for step in range(-reach, reach + 1)]
    candidates = np.unique(np.concatenate(frames))
    return np.asarray(candidates[np.isin(np.rint(view.map_frames(candidates)), view_frames)])


def _correct_clip(
    footage: Sequence[Clip | None], view: ViewCorrection, camera: Camera
) -> Clip | None:
    source_view = view.source_view if view.footage_view is None else view.footage_view
    if view.source_view < 0 or (clip := footage[source_view]) is None:
        return None
    is_unchanged = replace(view, camera=None, footage_view=None) == ViewCorrection(view.source_view)
    return clip if is_unchanged else _CorrectedClip(clip, view, camera)


@dataclass(frozen=True)
class _CorrectedClip:
    """Gives the nearest frame. Footage has the calibrated size, so of a pixel transform only the
    flips apply to it."""

    clip: Clip
    view: ViewCorrection
    camera: Camera

    @property
    def frames(self) -> Array:
        """Raises AttributeError if the clip does not list its frames."""
        return _invert_time_map(self.view, self.clip.frames)  # type: ignore[attr-defined]

    def read(self, frames: Sequence[int]) -> Generator[Array | None, None, None]:
        mapped = np.rint(self.view.map_frames(np.asarray(frames)))
        numbers = mapped[np.isfinite(mapped)].astype(np.int64)
        is_new = np.diff(numbers, prepend=numbers[:1] - 1) != 0
        previous_number, image = np.nan, None
        with closing(self.clip.read(numbers[is_new].tolist())) as images:
            for frame, number in zip(frames, mapped, strict=True):
                if not np.isnan(number) and number != previous_number:
                    previous_number, image = number, next(images, None)
                yield None if np.isnan(number) or image is None else self._warp(image, frame)

    def _warp(self, image: Array, frame: int) -> Array:
        x_scale, y_scale, _, _, transpose = self.view.pixel_transform
        if not transpose and min(x_scale, y_scale) < 0:
            image = cv2.flip(image, -1 if max(x_scale, y_scale) < 0 else int(x_scale < 0))
        change = self.view.rotation_change
        if change is not None and change.start <= frame < change.stop:
            return np.asarray(cv2.remap(image, self._rotation_map, None, cv2.INTER_LINEAR))
        return image

    @cached_property
    def _rotation_map(self) -> Array:
        assert self.view.rotation_change is not None and self.camera.size is not None
        rotated = rotate_about_centre(self.camera, self.view.rotation_change.rotation_vector)
        pixels = np.stack(np.meshgrid(*map(np.arange, self.camera.size)), axis=-1)
        source_pixels = rotated.project_rays(self.camera.rays(pixels))
        return np.asarray(np.nan_to_num(source_pixels, nan=-1), np.float32)
