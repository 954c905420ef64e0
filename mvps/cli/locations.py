"""Where a result's inputs are. The paths are stored in the user's state directory and never in the
result, which may be shared."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import platformdirs

from mvps.cli.job import Job, TakeIdentity
from mvps.io.files import write_files
from mvps.report.record import RunRecord
from mvps.runtime.errors import InputError


def save_locations(job: Job, identity: TakeIdentity) -> str:
    """Return the key of the job's paths. With a read-only home they are not stored."""
    take = [str(path.resolve()) for path in job.take_paths] or [*map(str, identity.paths)]
    optional = {"calibration": job.calibration, "truth": job.truth}
    paths = {key: str(path.resolve()) for key, path in optional.items() if path is not None}
    content = json.dumps({"take": take, **paths}).encode()
    key = hashlib.sha256(content).hexdigest()
    with suppress(InputError, OSError):
        write_files({_get_locations_path(key): content})
    return key


def restore_job(record: RunRecord, job: Job) -> Job:
    """``job`` with the options and paths that load the result's take again.

    ``job.footage`` and ``job.calibration`` replace the stored paths.
    """
    options, locations = record["loaded_with"], {}
    if "location_id" not in record:  # version 0.1.0 stored the paths in run.json
        take = [] if record["source"] == "a rendered scene" else [record["source"]]
        locations = {"take": take, "calibration": options["calibration"]}
    elif record["location_id"].isalnum():
        with suppress(OSError, ValueError):
            locations = json.loads(_get_locations_path(record["location_id"]).read_bytes())
    paths = job.footage or tuple(map(Path, locations.get("take", ())))
    if not (job.footage or locations) or not all(path.exists() for path in paths):
        raise InputError(f"the take {record['name']} was not found: give its path with --footage")
    calibration, truth = (
        Path(path) if (path := locations.get(key)) and Path(path).exists() else None
        for key in ("calibration", "truth")
    )
    source = paths[0] if len(paths) == 1 else paths or None
    restored: dict[str, Any] = {
        key: value for key, value in options.items() if hasattr(job, key)
    } | {
        "take": None if options["dataset"] else source,
        "root": source if options["dataset"] else None,
        "calibration": job.calibration or calibration,
        "truth": truth,
        "protocol": record["settings"].get("protocol"),
    }
    return replace(job, **restored)


def _get_locations_path(key: str) -> Path:
    return platformdirs.user_state_path("mvps", appauthor=False) / "locations" / f"{key}.json"
