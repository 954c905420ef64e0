"""The pose in one uncalibrated image of one person, by the single-view model alone."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from mvps.evidence.parts.messages import IMPOSSIBLE
from mvps.evidence.parts.model import CROP_SIZE, PIXELS_PER_METRE, PartsModel, score_parts
from mvps.evidence.parts.planes import CELL, cells_to_pixels, compute_planes
from mvps.evidence.parts.structure import Structure
from mvps.runtime.arrays import Array


def estimate_image_pose(
    image: Array, model: PartsModel, pixels_per_metre: Sequence[float], skeleton: str | None = None
) -> Array:
    """Joints (J, 2) of the person in the middle of a BGR image, with sides as the observer sees
    them, at whichever of the given scales scores best."""
    spatial, size = model.get_spatial(skeleton), np.array(image.shape[1::-1])
    results = []
    for scale in pixels_per_metre:
        zoom = PIXELS_PER_METRE / scale
        shift = (CROP_SIZE - zoom * size) / 2
        blurred = cv2.GaussianBlur(image, (0, 0), 0.4 / zoom) if zoom < 0.8 else image
        matrix = np.column_stack([zoom * np.eye(2), shift])
        crop = cv2.warpAffine(blurred, matrix, (CROP_SIZE,) * 2, borderMode=cv2.BORDER_REPLICATE)
        planes = compute_planes(crop)
        scores = score_parts(model.classifiers, spatial.skeleton, planes)
        structure = Structure(spatial, scores, planes.grid)
        pixels = (cells_to_pixels(structure.positions) - shift) / zoom
        bias = structure.create_bias()
        bias[:, ((pixels < -CELL) | (pixels > size + CELL)).any(axis=1)] = IMPOSSIBLE
        layout = structure.find_best_repelled_layout(bias)
        results.append((layout.score, pixels[layout.cell]))
    return max(results, key=lambda entry: entry[0])[1]
