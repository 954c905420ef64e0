"""A user's labelled directory: images, and ``labels.npz`` with a row for each person in them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deep.samples import Example
from mvps.core.labelled import LabelledImage
from mvps.core.skeleton import select_joints
from mvps.evidence.keypoints.human import normalise_joint_name
from mvps.io.files import resolve_child
from mvps.io.images import read_image
from mvps.io.npz import open_archive
from mvps.runtime.errors import InputError

FORMAT_VERSION = 1
_REQUIRED_JOINTS = (
    "left_shoulder",
    "right_shoulder",
    "left_hip",
    "right_hip",
    "left_knee",
    "right_knee",
)
_BODY_METRES = 0.3, 3.0  # the extent of a pose


class LabelledDirectory(Sequence[Example]):
    """Images are read on access, so the directory may be of any size."""

    def __init__(self, directory: Path) -> None:
        with open_archive(
            resolve_child(directory, "labels.npz"), "labels", FORMAT_VERSION
        ) as stored:
            names = [name.replace("\\", "/") for name in stored["images"].astype(str)]
            self._paths = [directory / name for name in names]
            self._names = tuple(
                normalise_joint_name(name) for name in stored["joint_names"].astype(str)
            )
            shape = len(names), len(self._names)
            self._points = stored["points"].astype(np.float32)
            self._pose = stored.get("pose", np.full((*shape, 3), np.nan)).astype(np.float32)
            for key, values, dimension in (("points", self._points, 2), ("pose", self._pose, 3)):
                if values.shape != (*shape, dimension) or not values.size:
                    raise InputError(f"{key} has shape {values.shape}, not {(*shape, dimension)}")
                values[~np.isfinite(values).all(axis=-1)] = np.nan
            self._validate_labels()

    def _validate_labels(self) -> None:
        required = select_joints(self._points, self._names, _REQUIRED_JOINTS)
        if (is_incomplete := ~(np.ptp(required, axis=1).max(axis=1) > 0)).any():
            raise InputError(f"row {is_incomplete.argmax()} lacks shoulders, hips or knees")
        extent = np.ptp(select_joints(self._pose, self._names, _REQUIRED_JOINTS), axis=1).max(
            axis=1
        )
        if np.isfinite(extent).any():
            median_extent = np.nanmedian(extent)
            if not _BODY_METRES[0] < median_extent < _BODY_METRES[1]:
                raise InputError(
                    f"pose must be in metres, but shoulders to knees is {median_extent:.3g}"
                )
        if missing := next((path for path in self._paths if not path.is_file()), None):
            raise InputError(f"it names {missing}, which does not exist")

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        image, points = read_image(self._paths[index]), self._points[index]
        outside = ((points < -0.5) | (points > np.array(image.shape[1::-1]) - 0.5)).any(axis=1)
        labels = points, self._names, outside
        return Example.from_labelled(
            LabelledImage(image, *labels, pose=self._pose[index], outside=outside)
        )
