"""Scores of poses against labels. Each names its protocol."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from mvps.core.poses import Poses
from mvps.metrics.joints import compute_joint_errors
from mvps.metrics.matching import select_scored_labels
from mvps.metrics.parts import Pcp, compute_pcp_by_camera, pcp, pcp_2d, resolve_protocol
from mvps.metrics.people import count_people
from mvps.metrics.protocols import PROTOCOLS, Protocol
from mvps.runtime.arrays import Array

__all__ = [
    "PROTOCOLS",
    "Pcp",
    "Protocol",
    "count_people",
    "compute_joint_errors",
    "pcp",
    "pcp_2d",
    "compute_pcp_by_camera",
    "score",
]


def score(
    poses: Poses,
    truth: Poses,
    protocol: str | Protocol | None = None,
    frames: Sequence[int] | Array | None = None,
) -> dict[str, Any]:
    """PCP, joint errors and counts of people, as plain values; the arguments are :func:`pcp`'s.

    Joint errors are over the actors that the protocol counts.
    """
    rules = resolve_protocol(truth, protocol)
    truth = select_scored_labels(poses, truth, frames)
    counted = truth.select(np.isin(truth.person, rules.actors or truth.person))
    return {
        "frames": len(np.unique(truth.frame)),
        "pcp": asdict(pcp(poses, truth, rules, frames)),
        "joints": asdict(compute_joint_errors(poses, counted)),
        "people": asdict(count_people(poses, truth)),
    }
