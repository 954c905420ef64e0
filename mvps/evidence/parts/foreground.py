"""Background subtraction for static cameras: thin foreground regions are probably limbs.

Part classifiers confuse a torso's outline with a hanging arm, and an extended limb with clutter.
The background image separates them.
"""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from mvps.core.skeleton import Skeleton
from mvps.evidence.parts.anatomy import find_free_limbs, get_classifier_names
from mvps.evidence.parts.planes import CELL
from mvps.runtime.arrays import Array
from mvps.runtime.threads import map_in_threads

_DIFFERENCE_THRESHOLD = 22  # grey levels, in the colour that differs most
_TRUNK_KERNEL = cv2.getStructuringElement(
    cv2.MORPH_ELLIPSE, (9, 9)
)  # 22 cm, at half a crop's scale
_BORDER_KERNEL = np.ones((3, 3), np.uint8)
_MAX_FOREGROUND_FRACTION = 0.4  # of a crop: above it, the camera or the lighting changed
FOREGROUND_WEIGHT = 2.5  # added to a limb's margins


def compute_median_image(images: Sequence[Array]) -> Array:
    """The median of one camera's images; row by row, to bound the memory."""
    rows = map_in_threads(lambda *row: np.sort(row, axis=0)[len(images) // 2].copy(), *images)
    return np.array(list(rows))


def compute_limb_foreground(
    crop: Array, background: Array, skeleton: Skeleton, subject: Array, others: Array
) -> Array:
    """The fraction (limb pairs, rows, columns) of each cell that is unexplained thin foreground.

    ``subject`` (J, 2) and ``others`` (P, J, 2) are predicted joints, in crop pixels.
    A stationary person is part of ``background``, so trunks are also masked from the prediction.
    """
    first, second = (cv2.pyrDown(image) for image in (crop, background))
    mask = (cv2.absdiff(first, second).max(axis=2) > _DIFFERENCE_THRESHOLD).view(np.uint8)
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _BORDER_KERNEL) * (
        mask.mean() < _MAX_FOREGROUND_FRACTION
    )
    trunk_mask, maps = cv2.morphologyEx(mask, cv2.MORPH_OPEN, _TRUNK_KERNEL), []
    for limb in find_free_limbs(skeleton):
        explained, limb_joints = trunk_mask.copy(), {*limb, *skeleton.twins[limb]}
        for person, joints in enumerate([subject, *others]):
            for parent, child in skeleton.bones:
                ends = joints[[parent, child]] / 2
                if (person or child not in limb_joints) and (np.abs(ends) < 1e4).all():
                    cv2.line(explained, *np.rint(ends).astype(int), 1, len(_TRUNK_KERNEL))
        foreground = (mask > cv2.dilate(explained, _BORDER_KERNEL)).astype(np.float32)
        maps.append(cv2.blur(foreground, (3, 3))[:: CELL // 2, :: CELL // 2])
    return np.array(maps)


def add_foreground_scores(scores: dict[str, Array], skeleton: Skeleton, foreground: Array) -> None:
    """Add :func:`compute_limb_foreground` to each limb's oriented classifiers, in place."""
    for limb, limb_foreground in zip(find_free_limbs(skeleton), foreground, strict=True):
        for joint in limb:
            for name in filter(None, get_classifier_names(skeleton, joint)[::2]):
                scores[name][..., : limb_foreground.shape[1]] += FOREGROUND_WEIGHT * limb_foreground
