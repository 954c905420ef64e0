"""Approximate 3D poses of people whom only one view detected, to crop them in the other views."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mvps.core.camera import Camera
from mvps.evidence.heatmaps.pose_detector import VISIBLE_CONFIDENCE, Detection
from mvps.evidence.heatmaps.regions import RegionFitter
from mvps.runtime.arrays import Array

_MAX_RAY_DISTANCE = 0.5  # metres between two views' rays to the centre of one person
_SIZE_RANGE = 0.5, 1.3  # of a person, relative to an adult


def lift_detection(
    detection: Detection,
    others: Sequence[Detection],
    cameras: Sequence[Camera],
    fitter: RegionFitter,
) -> Array:
    """The detection's joints (J, 3), all at one distance from its camera.

    That is where the ray of one of ``others`` passes, as a wrong pose still marks a person's
    position. Without such a ray, it is where the person would be as large as an adult.
    """
    camera, peaks = cameras[detection.view], detection.peaks[:, 0]
    rays = camera.rays(np.where(peaks[:, 2:] > VISIBLE_CONFIDENCE, peaks[:, :2], np.nan))
    angular_size = fitter.fit_scale(peaks[:, :2]) / camera.focal
    centre_ray = camera.rays(np.array(detection.region[:2]))
    distance, min_ray_distance = 1 / angular_size if angular_size else np.nan, _MAX_RAY_DISTANCE
    for other in others:
        other_camera = cameras[other.view]
        basis = np.column_stack([centre_ray, -other_camera.rays(np.array(other.region[:2]))])
        if other.view != detection.view and np.isfinite(basis).all():
            baseline = other_camera.centre - camera.centre
            ranges = np.linalg.lstsq(basis, baseline)[0]
            ray_distance = float(np.linalg.norm(basis @ ranges - baseline))
            is_plausible = _SIZE_RANGE[0] < ranges[0] * angular_size < _SIZE_RANGE[1]
            if is_plausible and ranges[1] > 0 and ray_distance < min_ray_distance:
                distance, min_ray_distance = ranges[0], ray_distance
    return camera.centre + distance * rays
