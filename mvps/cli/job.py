"""One take's options and identity. Nothing slow is imported, so bad options are refused quickly."""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from mvps.runtime.errors import InputError


@dataclass(frozen=True)
class Job:
    """The options of ``python -m mvps.run``. ``take`` is a directory, or a file for each camera."""

    take: Path | tuple[Path, ...] | None = None
    dataset: str | None = None
    root: Path | None = None
    evidence: str | None = None
    adapt: str = "auto"
    calibration: Path | None = None
    views: str | None = None
    frames: str | None = None
    skeleton: str | None = None
    unit: str | None = None
    fps: float | None = None
    trial: str | None = None
    rotate: str | None = None
    keypoint_size: str | None = None
    sync: str | None = None
    offsets: dict[str, float] | None = None
    model: Path | None = None
    smooth: str | float | None = None
    truth: Path | None = None
    protocol: str | None = None
    out: Path | None = None
    export: tuple[str, ...] = ()
    person: str | tuple[int, ...] | None = None
    up: str | None = None
    footage: tuple[Path, ...] | None = None
    force: bool = False

    @property
    def take_paths(self) -> tuple[Path, ...]:
        return (self.take,) if isinstance(self.take, Path) else self.take or ()


OUTPUT_OPTIONS = ("out", "export", "person", "up", "footage", "force")  # do not change the poses
INPUT_OPTIONS = ("calibration", "views", "frames", "unit", "fps")  # of a TAKE or a data set
TAKE_OPTIONS = ("trial", "rotate", "keypoint_size", "sync")  # of a TAKE only


@dataclass(frozen=True)
class TakeIdentity:
    """``paths`` are resolved, and empty for the rendered scene."""

    name: str
    paths: tuple[Path, ...]
    trial: str | None = None

    @property
    def digest(self) -> str:
        """Identifies the take in run.json without disclosing its path."""
        return hashlib.sha256(ascii([*map(str, self.paths), self.trial]).encode()).hexdigest()


def identify_take(job: Job) -> TakeIdentity:
    if job.dataset is not None:
        from mvps.datasets import find_dataset

        return TakeIdentity(job.dataset, (find_dataset(job.dataset, job.root)[1].resolve(),))
    if job.take is None:
        return TakeIdentity("demo", ())
    directory = os.path.commonpath([os.path.abspath(path) for path in job.take_paths])
    suffix = "-" + re.sub(r"[/\\]", "-", job.trial) if job.trial else ""
    paths = tuple(sorted(path.resolve() for path in job.take_paths))
    return TakeIdentity((os.path.basename(directory) or "take") + suffix, paths, job.trial)


def validate_options(job: Job) -> None:
    """Raise InputError for what is wrong whatever the take contains."""
    for path in (job.truth, job.model):
        if path is not None and not path.is_file():
            raise InputError(f"{path}: no such file")
    for path in (job.calibration, *(job.footage or ())):
        if path is not None and not path.exists():
            raise InputError(f"{path}: no such file or directory")
    if not job.export and (job.person, job.up) != (None, None):
        raise InputError(f"--{'up' if job.person is None else 'person'} needs --export")
    if job.take is not None and job.dataset is not None:
        raise InputError("--dataset is not allowed with a TAKE")
    if job.root is not None and job.dataset is None:
        raise InputError("--root needs --dataset")
    for option in TAKE_OPTIONS + INPUT_OPTIONS * (job.dataset is None):
        if job.take is None and getattr(job, option) is not None:
            alternative = " or --dataset" * (option in INPUT_OPTIONS)
            raise InputError(f"--{option.replace('_', '-')} needs a TAKE{alternative}")
    if job.frames is not None:
        from mvps.io.frames import FrameSet

        FrameSet.parse(job.frames)
    if job.evidence is not None:
        from mvps.evidence.registry import find_opener

        find_opener(job.evidence)
    if job.protocol is not None:
        from mvps.metrics.protocols import find_protocol

        find_protocol(job.protocol)
