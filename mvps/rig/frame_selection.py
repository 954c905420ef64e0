"""The frames of footage in which a detector runs for the diagnosis."""

from __future__ import annotations

import numpy as np

from mvps.core.take import Keypoints, Take
from mvps.rig.correction import RigCorrection
from mvps.rig.hypotheses.lags import compute_probe_lag
from mvps.rig.sample import select_evenly
from mvps.runtime.arrays import Array

_SPARSE_IMAGE_COUNT, _MIN_SPARSE_FRAME_COUNT = 32, 8  # first images of pairs, over all views
_WINDOW_FRAME_COUNT, _WINDOW_SECONDS = 150, 3.0  # whichever is longer


def select_frame_indices(take: Take, is_sparse: bool) -> Array:
    """The frames in which to run a detector: pairs across the take, or two consecutive windows."""
    indices = np.arange(len(take.frames))
    if is_sparse:
        lag = compute_probe_lag(take.fps)
        count = max(_SPARSE_IMAGE_COUNT // len(take.cameras), _MIN_SPARSE_FRAME_COUNT)
        starts, lengths = select_evenly(indices[: max(len(indices) - lag, 1)], count), [0, lag]
    else:
        length = max(_WINDOW_FRAME_COUNT, round(_WINDOW_SECONDS * take.fps))
        if len(indices) <= 2 * length:
            return indices
        starts, lengths = len(indices) * np.array([1, 3]) // 4 - length // 2, [*range(length)]
    return np.intersect1d(starts[:, None] + lengths, indices)


def restore_frame_numbers(detections: Keypoints, correction: RigCorrection) -> Keypoints:
    """Undo the ``correction``'s time offsets in the frame numbers of the ``detections``."""
    offsets = np.array([view.time_map[0].offset for view in correction.views])
    frames = np.rint(detections.frame + offsets[detections.view])
    return Keypoints(detections.points, frames, detections.view, detections.joint_names)
