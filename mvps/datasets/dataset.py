"""What a data set provides, and where it is looked for."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from mvps.core.poses import Poses
from mvps.io.files import PathLike, resolve_child
from mvps.io.frames import Frames, FrameSet
from mvps.io.rig import Calibration
from mvps.io.sources import Sources
from mvps.runtime.errors import InputError


@dataclass(frozen=True)
class DatasetLocation:
    """A data set's official ``directory``, and the ``source`` to get it from."""

    directory: str
    source: str

    def find(self, root: PathLike | None) -> Path:
        """``root`` is the data set's directory, or the one that contains it."""
        if root is not None:
            candidates = [resolve_child(Path(root), self.directory), Path(root)]
        else:
            parents = filter(None, [os.environ.get("MVPS_DATA"), "data"])
            candidates = [resolve_child(Path(parent), self.directory) for parent in parents]
        for candidate in candidates:
            if candidate.is_dir() and any(candidate.iterdir()):
                return candidate
        raise InputError(
            f"{candidates[0] if root is None else root}: {self.directory} was not found: "
            f"get it from {self.source} and unpack it to $MVPS_DATA/{self.directory} or "
            f"./data/{self.directory}, or pass --root"
        )


class Dataset(Protocol):
    """``skeleton`` and ``protocol`` name its labels' joints and how they are scored."""

    location: DatasetLocation
    skeleton: str | None
    protocol: str
    continuous: bool

    def find_sources(self, directory: Path, calibration: Calibration, split: str) -> Sources: ...

    def select_frames(self, directory: Path, split: str, frames: Frames) -> FrameSet: ...

    def load_truth(
        self, directory: Path, split: str, calibration: PathLike | None, unit: str | None
    ) -> Poses: ...
