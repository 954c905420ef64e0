"""Scores and runs, as lines for a terminal."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mvps.report.record import RunRecord

_MAX_PEOPLE, _MAX_FILES = 5, 16  # that are listed


def describe_pcp(pcp: Mapping[str, Any], title: str = "PCP") -> list[str]:
    lines = [f"{title} {pcp['mean']:.2f} ({pcp['protocol']}; {pcp['limbs']} scored)"]
    if len(pcp["by_actor"]) > 1:
        by_actor = _format_percentages(pcp["by_actor"])
        lines.append(f"  by actor: {by_actor}; pooled {pcp['pooled']:.2f}")
    return [*lines, f"  by limb: {_format_percentages(pcp['by_limb'])}"]


def describe_scores(scores: Mapping[str, Any]) -> list[str]:
    """From :func:`mvps.score`, with any per-camera PCP under ``pcp_by_camera``."""
    lines = []
    for camera, pcp in scores.get("pcp_by_camera", {}).items():
        lines += describe_pcp(pcp, f"2D PCP in {camera}")
    return [*lines, *describe_pcp(scores["pcp"]), *describe_joint_scores(scores)]


def describe_joint_scores(scores: Mapping[str, Any]) -> list[str]:
    joints = {key: "-" if v is None else f"{v:.1f}" for key, v in scores["joints"].items()}
    return [
        "Limb joints: {mm} mm, PCK at 150 mm {pck}; over the {found}% found, "
        "MPJPE {mpjpe} mm, PA-MPJPE {pa_mpjpe} mm".format(**joints),
        "Labelled frames: {frames}. Poses: {labelled} labelled, {missed} missed, {false} false or "
        "unlabelled. Identity switches: {identity_switches}".format(**scores, **scores["people"]),
    ]


def describe_faults(record: RunRecord) -> list[str]:
    """The rig's faults, repaired or not, and their consequences."""
    lines = [fault["message"] for fault in record.get("faults", ())]
    if left_out := record.get("left_out"):
        lines.append(f"Left out of the result: {', '.join(left_out)}.")
    if not record["people"] and not lines:
        lines.append("Nobody was found. Check the calibration, and the images in report.html.")
    return lines


def describe_verdict(record: RunRecord) -> list[str]:
    if "verdict" not in record:
        return []
    reasons = (reason["message"] for reason in record.get("quality", {}).get("reasons", ()))
    faults = describe_faults(record)
    return [f"Verdict: {record['verdict']}.", *(f"  {r}" for r in reasons if r not in faults)]


def describe_warnings(record: RunRecord) -> list[str]:
    """Everything that changes the result's meaning, for output that has no summary."""
    lines = [*describe_faults(record), *record.get("warnings", ())]
    if record.get("verdict", "good") != "good":
        lines.append(" ".join(line.strip() for line in describe_verdict(record)))
    return list(dict.fromkeys(lines))


def get_general_notes(record: RunRecord) -> list[str]:
    """The notes that are neither a fault's nor adaptation's."""
    reported = {*record.get("adaptation", {}).get("notes", ()), *describe_faults(record)}
    return [note for note in record["notes"] if note not in reported]


def count_used_cameras(record: RunRecord) -> int:
    return sum(camera["name"] not in record.get("left_out", ()) for camera in record["rig"])


def compute_median_error(record: RunRecord) -> float | None:
    """The median camera's median reprojection error, in pixels."""
    cameras = (record["diagnostics"]["reprojection"] or {}).values()
    errors = [camera["median_px"] for camera in cameras if camera["median_px"] is not None]
    return statistics.median(errors) if errors else None


def describe_run(record: RunRecord) -> list[str]:
    counts, adaptation = record["diagnostics"], record.get("adaptation", {})
    lines = [
        *(f"Note: {note}" for note in get_general_notes(record)),
        *(f"Adaptation: {note}" for note in adaptation.get("notes", ())),
        f"Ran on {record['settings']['evidence']} from {count_used_cameras(record)} cameras in "
        f"{record['timings']['estimate_s']:.1f} s. Frames: {counts['frames']}, "
        f"with people: {counts['frames_with_people']}. Identities: {counts['identities']}.",
        *(
            "  person {person}: {frames} frames from {first} to {last}, "
            "confidence {confidence:.2f}".format(**person)
            for person in record["people"][:_MAX_PEOPLE]
        ),
    ]
    if (error := compute_median_error(record)) is not None:
        lines.append(f"Reprojection error: {error:.1f} px in the median camera.")
    if scores := record["scores"]:
        lines += describe_scores(scores)
        if len(actors := scores.get("people_by_actor", {})) > 1:
            pairs = (f"{a} is person {' and '.join(map(str, p))}" for a, p in actors.items())
            lines.append(f"Labelled actor {', '.join(pairs)}.")
    return lines + describe_verdict(record)


def describe_files(directory: Path, record: RunRecord) -> list[str]:
    images = {image["file"] for image in record.get("images", ())}
    names = ["run.json", *(name for name in record["files"] if name not in images)]
    lines = [f"In {directory}: {_format_file_names(names)}"]
    if earlier := list(record["earlier_files"]):
        lines.append(f"Left there by an earlier run: {_format_file_names(earlier)}")
    return [*lines, f"Open {directory / 'report.html'} to check the result."]


def _format_file_names(names: Sequence[str]) -> str:
    """Files in a subdirectory are listed as that subdirectory."""
    names = list(dict.fromkeys("".join(name.partition("/")[:2]) for name in names))
    omitted_count = len(names) - _MAX_FILES
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(names[:_MAX_FILES]) + suffix


def _format_percentages(percentages: Mapping[Any, float]) -> str:
    return ", ".join(f"{name}: {value:.1f}" for name, value in percentages.items())
