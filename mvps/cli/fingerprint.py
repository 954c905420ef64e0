"""A digest of everything that estimation depends on, which decides whether tracks are reused."""

from __future__ import annotations

import hashlib
import importlib.util
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

from mvps.cli.job import OUTPUT_OPTIONS, Job
from mvps.core.take import Take
from mvps.evidence.registry import find_opener, select_evidence
from mvps.info import convert_to_json

_POSTPROCESSING_OPTIONS = ("smooth", "truth", "protocol")
_PATH_OPTIONS = ("take", "root", "calibration", "model", "skeleton")  # covered by their files


def list_input_paths(job: Job, take: Take) -> list[Path]:
    """The files that estimation reads. A directory stands for the files directly in it."""
    skeleton = Path(job.skeleton) if job.skeleton and Path(job.skeleton).is_file() else None
    return sorted({path.resolve() for path in (*take.input_paths, job.model, skeleton) if path})


def compute_fingerprint(job: Job, take: Take, load_start_ns: int) -> str:
    """Of the options, the take as loaded, every input file, and the code and shipped models.

    ``load_start_ns`` is the time at which loading began. If a file changed later, the take may
    not match it, and the fingerprint equals no other.
    """
    ignored = (*OUTPUT_OPTIONS, *_POSTPROCESSING_OPTIONS, *_PATH_OPTIONS)
    options = {key: value for key, value in asdict(job).items() if key not in ignored}
    options["skeleton"] = job.skeleton and os.path.basename(job.skeleton)
    cameras = [asdict(camera) for camera in take.cameras]
    values = convert_to_json({"values": [options, cameras, take.fps, take.unit, take.notes]})
    digest = hashlib.sha256(ascii(values).encode() + take.frames.tobytes())
    evidence = select_evidence(take, job.evidence, job.model, None, job.skeleton, job.adapt)
    digest.update(evidence.encode())  # the default depends on what is installed
    evidence_module = find_opener(evidence).__module__
    packages = {"mvps", "deep", evidence_module.partition(".")[0]}
    for path, status in (
        *_stat_files(map(str, list_input_paths(job, take)), recursive=False),
        *_stat_files(_find_package_paths(sorted(packages)), recursive=True),
    ):
        # A copy can restore a file's modification time, but not its change time.
        stamp = path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        digest.update(ascii((stamp, min(load_start_ns, status.st_ctime_ns))).encode())
    return digest.hexdigest()


def _find_package_paths(packages: Iterable[str]) -> Iterator[str]:
    for spec in filter(None, map(importlib.util.find_spec, packages)):
        yield from spec.submodule_search_locations or filter(None, [spec.origin])


def _stat_files(paths: Iterable[str], recursive: bool) -> Iterator[tuple[str, os.stat_result]]:
    for path in paths:
        if os.path.isfile(path):
            yield path, os.stat(path)
        elif os.path.isdir(path):
            with os.scandir(path) as entries:
                children = sorted(
                    entry.path
                    for entry in entries
                    if not entry.name.startswith((".", "__pycache__"))
                    and (recursive or not entry.is_dir())
                )
            yield from _stat_files(children, recursive)
