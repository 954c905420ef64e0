"""``--export`` from a stored result. The caller holds the directory's lock."""

from __future__ import annotations

import pkgutil
from functools import cache
from pathlib import Path

from mvps.cli.job import Job
from mvps.cli.results import add_files, find_tracks_file, read_result
from mvps.cli.stored_take import load_corrected_take
from mvps.cli.transaction import is_contained_name
from mvps.core.poses import Poses
from mvps.core.take import Take
from mvps.export.formats import EXPORT_FORMATS
from mvps.export.request import ExportRequest
from mvps.geometry.vertical import choose_up
from mvps.io.files import Writer
from mvps.report.record import RunRecord
from mvps.runtime.progress import Progress

STANDALONE_REPORT = "report_with_footage.html"


def export_result(
    job: Job, directory: Path, take: Take | None, progress: Progress
) -> tuple[RunRecord, list[str], list[str]]:
    """Return the updated record, messages and notices. ``take`` is as loaded, if it has been."""
    record, poses = read_result(directory)
    main_person = [entry["person"] for entry in record["people"][:1]]
    people = main_person if isinstance(job.person, str) else job.person
    request = ExportRequest(
        poses if people is None else poses.of_people(people),
        choose_up(poses, job.up),
        "poses" if people is None else "_".join(["person", *map(str, people)]),
        cache(lambda: load_corrected_take(job, record, take)),
        progress,
        model=None if job.model is None else str(job.model),
        skeleton=job.skeleton,
    )
    writers: dict[str, bytes | Writer] = {}
    notices = []
    for name in dict.fromkeys(job.export):
        if name == "html":
            writers[STANDALONE_REPORT] = _render_standalone_report(directory, record, poses)
            notices.append(f"{STANDALONE_REPORT} contains footage of the participants.")
        else:
            writers |= pkgutil.resolve_name(EXPORT_FORMATS[name])(request)
    add_files(directory, record, writers)
    return record, request.notes, notices


def _render_standalone_report(directory: Path, record: RunRecord, poses: Poses) -> bytes:
    from mvps.report.measures import Residuals
    from mvps.report.page import list_images, render_report

    residuals = Residuals.from_poses(poses, len(record["rig"]))
    if (tracks_path := find_tracks_file(directory, record)) is not None:
        from mvps.inference.tracks import load_tracks

        tracks = load_tracks(tracks_path)
        residuals = Residuals(tracks.frames, tracks.residuals)
    paths = {name: directory / name for image in list_images(record) if (name := image["file"])}
    images = {
        name: path.read_bytes()
        for name, path in paths.items()
        if is_contained_name(name) and path.is_file() and not path.is_symlink()
    }
    return render_report(record, poses, residuals, images)
