"""Loading the take that a job names."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import mvps
from mvps.cli.job import INPUT_OPTIONS, TAKE_OPTIONS, Job
from mvps.core.take import Take
from mvps.io.frames import FrameSet
from mvps.io.take_directory import load_uncalibrated_take
from mvps.runtime.errors import InputError, MissingCalibrationError

_UNCALIBRATED_OPTIONS = "views", "frames", "fps", "evidence", "trial", "sync"


def load_job_take(job: Job) -> Take:
    if job.take is None and job.dataset is None:
        from mvps.synthetic.demo import build_demo_take

        return build_demo_take()[0]
    options = {option: getattr(job, option) for option in INPUT_OPTIONS}
    # Every evidence except keypoints reads the footage.
    options["evidence"] = {None: "auto", "keypoints": "keypoints"}.get(job.evidence, "pixels")
    if job.dataset is not None:
        return _load_with_margins(job, partial(mvps.load_dataset, job.dataset, job.root, **options))
    options |= {option: getattr(job, option) for option in TAKE_OPTIONS}
    source = list(job.take) if isinstance(job.take, tuple) else job.take_paths[0]
    try:
        return _load_with_margins(job, partial(mvps.load_take, source, **options))
    except MissingCalibrationError:
        if job.calibration or job.unit or job.rotate:  # these describe a calibration
            raise
    # Its cameras are placeholders until estimation calibrates them.
    options = {key: options[key] for key in _UNCALIBRATED_OPTIONS}
    return _load_with_margins(job, partial(load_uncalibrated_take, source, **options))


def _load_with_margins(job: Job, load: Callable[..., Take]) -> Take:
    """Also load the frames that --offsets shifts into --frames."""
    if not job.offsets or job.frames is None:
        return load()
    selected, offsets = FrameSet.parse(job.frames), [0, *job.offsets.values()]
    start = max(int(selected.spans[0, 0]) + math.floor(min(offsets)), 0)
    take = load(frames=(start, selected.stop + math.ceil(max(offsets))))
    take.frames = take.frames[selected.contains(take.frames)]
    if not len(take.frames):
        raise InputError(f"{take.name}: no two cameras share a frame in {selected}")
    return take
