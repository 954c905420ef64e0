"""Public data sets, as takes. Labels are loaded separately, so that they cannot reach inference."""

from __future__ import annotations

from pathlib import Path

from mvps.core.poses import Poses
from mvps.core.take import Take
from mvps.datasets.cooking import Cooking
from mvps.datasets.dataset import Dataset
from mvps.datasets.lsp import load_lsp
from mvps.datasets.tum import CAMPUS, SHELF
from mvps.io.assemble import LoadOptions, assemble_take
from mvps.io.calibration import load_calibration
from mvps.io.files import PathLike, collect_input_paths, resolve_child
from mvps.io.frames import Frames
from mvps.io.sources import Views
from mvps.runtime.errors import InputError, emit_warnings

__all__ = ["DATASETS", "find_dataset", "load_dataset", "load_lsp", "load_truth"]

DATASETS: dict[str, Dataset] = {"shelf": SHELF, "campus": CAMPUS, "cooking": Cooking()}


def find_dataset(name: str, root: PathLike | None, split: str = "test") -> tuple[Dataset, Path]:
    """The data set and its directory: ``root``, else in $MVPS_DATA, else in ./data."""
    if name not in DATASETS:
        raise InputError(f"no data set {name!r}; there are {', '.join(DATASETS)}")
    if split not in ("train", "test"):
        raise InputError(f"split must be train or test, not {split!r}")
    return DATASETS[name], DATASETS[name].location.find(root)


def load_dataset(
    name: str,
    root: PathLike | None = None,
    split: str = "test",
    views: Views = None,
    frames: Frames = None,
    calibration: PathLike | None = None,
    unit: str | None = None,
    fps: float | None = None,
    evidence: str | None = None,
) -> Take:
    """The split's frames, as far as they are on disk; the arguments are :func:`load_take`'s.

    ``frames`` replaces the test range, but only narrows the training split, which is of pixels
    unless ``evidence`` says otherwise.
    """
    dataset, directory = find_dataset(name, root, split)
    with collect_input_paths() as input_paths:
        # The official calibration takes priority over another tool's beside it.
        official = resolve_child(directory, "Calibration")
        loaded_calibration = load_calibration(
            calibration or (official if official.is_dir() else directory)
        )
        sources, requested = (
            dataset.find_sources(directory, loaded_calibration, split),
            dataset.select_frames(directory, split, frames),
        )
        evidence = evidence or ("pixels" if split == "train" else None)
        take = assemble_take(
            sources,
            requested,
            LoadOptions(views, unit or loaded_calibration.unit or "m", fps, evidence),
        )
    take.input_paths = tuple(sorted(input_paths))
    emit_warnings(take.notes)
    take.name, take.continuous = name, dataset.continuous
    return take


def load_truth(
    name: str,
    root: PathLike | None = None,
    split: str = "test",
    frames: Frames = None,
    calibration: PathLike | None = None,
    unit: str | None = None,
) -> Poses:
    """The 3D labels of the frames that :func:`load_dataset` would choose, in metres.

    Cooking's are triangulated from its 2D labels, and so need its calibration.
    """
    dataset, directory = find_dataset(name, root, split)
    truth = dataset.load_truth(directory, split, calibration, unit)
    truth.info["protocol"] = dataset.protocol
    return truth.select(dataset.select_frames(directory, split, frames).contains(truth.frame))
