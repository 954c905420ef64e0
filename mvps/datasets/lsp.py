"""Leeds Sports Pose (Johnson and Everingham, BMVC 2010): 1000 images to train and 1000 to test."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from mvps.core.labelled import LabelledImage
from mvps.core.skeleton import BODY14
from mvps.datasets.dataset import DatasetLocation
from mvps.io.files import PathLike, read_mat, resolve_child, wrap_read_errors
from mvps.io.images import read_image
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

HOME = DatasetLocation(
    "lsp", "the Leeds Sports Pose page, http://sam.johnson.io/research/lsp.html,"
)
_SPLITS = {"train": slice(0, 1000), "test": slice(1000, 2000)}


def load_lsp(root: PathLike | None = None, split: str = "train") -> list[LabelledImage]:
    """The split's images, labelled in 0-based pixels with sides as the person has them."""
    directory = HOME.find(root)
    labels = _read_labels(directory, "joints.mat", split)
    return [
        LabelledImage(
            read_image(directory / "images" / f"im{number:04}.jpg"),
            label[:, :2] - 1,
            BODY14.joints,
            hidden=label[:, 2] == 1,
        )
        for number, label in enumerate(labels, _SPLITS[split].start + 1)
    ]


def load_lsp_joints(
    root: PathLike | None = None, split: str = "test", observer_centric: bool = False
) -> Array:
    """The labels alone, (N, 14, 2). Observer-centric ones take sides from the image."""
    name = "joints-OC.mat" if observer_centric else "joints.mat"
    return _read_labels(HOME.find(root), name, split)[..., :2] - 1


def load_lsp_predictions(path: PathLike) -> Array:
    """A method's joints (N, 14, 2), or its sticks (N, 10, 2, 2), in 0-based pixels.

    A .mat file contains ``pred``, (2, 14 or 20, N) and 1-based, as published predictions do; a .npy
    file contains what this returns.
    """
    path = Path(path)
    with wrap_read_errors(path, "LSP predictions", EOFError):
        if path.suffix.lower() == ".mat":
            points = np.array(read_mat(path, "pred"), float).T - 1
            points = points.reshape(-1, 10, 2, 2) if points.shape[1:] == (20, 2) else points
        else:
            points = np.array(np.load(path, allow_pickle=False), float)
        if points.shape[1:] not in ((14, 2), (10, 2, 2)):
            raise InputError(f"expected 14 joints or 10 sticks an image, not shape {points.shape}")
        return points


def _read_labels(directory: Path, name: str, split: str) -> Array:
    if split not in _SPLITS:
        raise InputError(f"split must be train or test, not {split!r}")
    path = resolve_child(directory, name)
    with wrap_read_errors(path, "LSP's labels"):
        labels = np.array(read_mat(path, "joints"), float).T
        if labels.shape[1:] != (len(BODY14.joints), 3):
            raise InputError(f"joints has shape {labels.T.shape}, not (3, 14, images)")
        return labels[_SPLITS[split]]
