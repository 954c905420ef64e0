"""The finished chunks of a run that may be interrupted, as .npz files without pickle."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mvps.io.files import write_files
from mvps.io.npz import open_archive
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

FORMAT_VERSION = 1
_DIGITS = 32


@dataclass(frozen=True)
class Checkpoints:
    """``inputs`` must change with anything that changes the poses."""

    directory: Path
    inputs: str

    def load(self, key: str) -> dict[str, Array] | None:
        """None if it is missing, damaged or of a later format: the chunk is then tracked again."""
        with suppress(InputError):  # noqa: SIM117
            with open_archive(self._get_path(key), "a checkpoint", FORMAT_VERSION) as stored:
                return stored
        return None

    def contains(self, key: str) -> bool:
        return self._get_path(key).is_file()

    def save(self, key: str, arrays: Mapping[str, Any]) -> None:
        stored: dict[str, Any] = {**arrays, "format_version": FORMAT_VERSION}
        write_files({self._get_path(key): lambda file: np.savez(file, **stored)})

    def clear(self) -> None:
        """Delete every run's checkpoints and their temporary files, and nothing else."""
        name = f"chunk-{'[0-9a-f]' * _DIGITS}.npz"
        with suppress(OSError):
            for path in [*self.directory.glob(name), *self.directory.glob(f".{name}.*")]:
                path.unlink()
            self.directory.rmdir()

    def _get_path(self, key: str) -> Path:
        digest = hashlib.sha256(f"{self.inputs} {key}".encode()).hexdigest()
        return self.directory / f"chunk-{digest[:_DIGITS]}.npz"
