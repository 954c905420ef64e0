"""Rotated image regions that frame one person, and the crops cut from them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from mvps.core.skeleton import Skeleton, get_joint_kind
from mvps.evidence.keypoints.human import build_standing_pose
from mvps.runtime.arrays import Array

_SCALE_BONES = [
    ("left_shoulder", "right_shoulder"),
    ("neck", "head_top"),
    *(
        (f"{side}_{first}", f"{side}_{second}")
        for side in ("left", "right")
        for first, second in (
            ("shoulder", "elbow"),
            ("elbow", "wrist"),
            ("shoulder", "hip"),
            ("hip", "knee"),
            ("knee", "ankle"),
        )
    ),
]
_SCALE_QUANTILE = 0.75  # of the bones' apparent scales: foreshortening shortens most of them
_AXIS_JOINT_KINDS = ("head_top", "nose", "ear", "neck", "shoulder", "hip", "knee", "ankle")
_MIN_JOINT_COUNT = 3
_MIN_SIDE = 16.0  # pixels
_MAX_SUPERSAMPLING = 4


class CropFormat(NamedTuple):
    """The crop that a 2D model expects, ``width`` by ``height`` pixels.

    Its height covers at least ``span`` metres on an adult, proportionally less on a child, and it
    covers at least ``margin`` times the extent of the joints. It is centred on their bounding box.
    With ``torso_span``, a person whose torso is visible is instead centred on the hips and rotated
    to an upright torso, and that value replaces ``span``.
    """

    width: int
    height: int
    span: float
    margin: float
    torso_span: float | None = None


class Region(NamedTuple):
    """A rectangle centred on pixel (``x``, ``y``), ``side`` pixels high. Its top points along
    ``angle``, in radians clockwise from the top of the image."""

    x: float
    y: float
    side: float
    angle: float

    def compute_transform(self, crop: CropFormat) -> Array:
        """The affine matrix (2, 3) from crop pixels to image pixels."""
        scale = self.side / crop.height
        cosine, sine = scale * math.cos(self.angle), scale * math.sin(self.angle)
        u, v = (crop.width - 1) / 2, (crop.height - 1) / 2
        return np.array(
            [
                [cosine, -sine, self.x - cosine * u + sine * v],
                [sine, cosine, self.y - sine * u - cosine * v],
            ]
        )

    def cut_crop(self, image: Array, crop: CropFormat) -> Array:
        """The region resampled to the crop's size, without aliasing."""
        # Bilinear sampling aliases when it reduces by more than about 2.
        factor = min(max(round(self.side / crop.height / 1.5), 1), _MAX_SUPERSAMPLING)
        large = crop._replace(width=factor * crop.width, height=factor * crop.height)
        pixels = self.warp_image(image, large)
        return cv2.resize(pixels, (crop.width, crop.height), interpolation=cv2.INTER_AREA)

    def warp_image(self, image: Array, crop: CropFormat) -> Array:
        """The region sampled bilinearly. Outside the image, its border is replicated."""
        return cv2.warpAffine(
            image,
            self.compute_transform(crop),
            (crop.width, crop.height),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )

    def is_near(self, other: Region, max_shift: float, max_ratio: float) -> bool:
        """Whether the centres are within ``max_shift`` sides, and the sides within a ratio."""
        shift = math.hypot(self.x - other.x, self.y - other.y)
        smaller, larger = sorted((self.side, other.side))
        return shift < max_shift * larger and larger < max_ratio * smaller


@dataclass(frozen=True)
class RegionFitter:
    """Frames 2D poses of one skeleton, by the person's own size and orientation."""

    skeleton: Skeleton
    crop: CropFormat

    @cached_property
    def _standing_pose(self) -> Array:
        return build_standing_pose(self.skeleton.joints)

    @cached_property
    def _bones(self) -> tuple[Array, Array, Array]:
        """The indices of the ends of the bones that give the scale, and an adult's lengths."""
        index = {name: j for j, name in enumerate(self.skeleton.joints)}
        pairs = [(index[a], index[b]) for a, b in _SCALE_BONES if a in index and b in index]
        first, second = np.array(pairs, np.int64).reshape(-1, 2).T
        pose = self._standing_pose
        return first, second, np.linalg.norm(pose[first] - pose[second], axis=1)

    @cached_property
    def _torso_indices(self) -> Array:
        index = self.skeleton.joints.index
        return np.array([[index(f"left_{k}"), index(f"right_{k}")] for k in ("hip", "shoulder")])

    @cached_property
    def _axis_mask(self) -> Array:
        kinds = [get_joint_kind(name) for name in self.skeleton.joints]
        return np.isin(kinds, _AXIS_JOINT_KINDS) & np.isfinite(self._standing_pose[:, 2])

    def fit_region(
        self, pixels: Array, scale: float | None = None, angle: float | None = None
    ) -> Region | None:
        """The region around the finite ones of ``pixels`` (J, 2); None if too few or too small.

        ``scale``, in pixels per metre of an adult's body, and ``angle`` are fitted unless given.
        """
        visible = pixels[np.isfinite(pixels[:, 0])]
        if len(visible) < _MIN_JOINT_COUNT:
            return None
        scale = self.fit_scale(pixels) if scale is None else scale
        angle = compute_angle(self.fit_axis(pixels)) if angle is None else angle
        if self.crop.torso_span is not None and (torso := self.find_torso(pixels)) is not None:
            radius = float(np.hypot(*(visible - torso[0]).T).max())
            side = max(self.crop.torso_span * scale, 2 * self.crop.margin * radius)
            return _create_region(torso[0], side, angle)
        cosine, sine = math.cos(angle), math.sin(angle)
        rotation = np.array([[cosine, -sine], [sine, cosine]])
        upright = visible @ rotation
        low, high = upright.min(axis=0), upright.max(axis=0)
        width, height = (high - low).tolist()
        extent = max(height, width * self.crop.height / self.crop.width)
        side = max(self.crop.span * scale, self.crop.margin * extent)
        return _create_region(rotation @ (low + high) / 2, side, angle)

    def find_torso(self, points: Array) -> Array | None:
        """The midpoints of the hips and of the shoulders, if they are known and frame the crop."""
        if self.crop.torso_span is None:
            return None
        torso = points[self._torso_indices].sum(axis=1) / 2
        return torso if np.isfinite(torso).all() else None

    def fit_scale(self, points: Array) -> float:
        """The size of a pose (J, 2 or 3) over an adult's in metres; 0 if it has no whole bone."""
        first, second, lengths = self._bones
        ratios = np.linalg.norm(points[first] - points[second], axis=1) / lengths
        ratios = np.sort(ratios[np.isfinite(ratios)])
        quantile = _SCALE_QUANTILE if points.shape[1] == 2 else 0.5
        return float(ratios[int(quantile * (len(ratios) - 1))]) if len(ratios) else 0.0

    def fit_axis(self, points: Array) -> Array:
        """A vector along which the standing heights of a pose's joints (J, 2 or 3) increase."""
        if (torso := self.find_torso(points)) is not None:
            return torso[1] - torso[0]
        mask = self._axis_mask & np.isfinite(points[:, 0])
        heights = self._standing_pose[mask, 2]
        return (heights - heights.sum() / max(len(heights), 1)) @ points[mask]


def _create_region(centre: Array, side: float, angle: float) -> Region | None:
    x, y = centre.tolist()
    return Region(x, y, side, angle) if side >= _MIN_SIDE and math.isfinite(angle) else None


def compute_angle(direction: Array) -> float:
    """The ``Region.angle`` of an image direction (2,); 0 for a zero vector."""
    x, y = direction.tolist()
    return math.atan2(x, 0.0 - y)
