"""Full search for one person in one view: candidates from the whole crop, by Eq. 1."""

from __future__ import annotations

import numpy as np

from mvps.evidence.parts import anatomy
from mvps.evidence.parts.foreground import add_foreground_scores
from mvps.evidence.parts.model import PIXELS_PER_METRE, PartsModel, score_parts
from mvps.evidence.parts.peaks import find_peak_cells
from mvps.evidence.parts.planes import CELL, Planes
from mvps.evidence.parts.scoring import Margins, ViewCandidates, score_candidates
from mvps.evidence.parts.spatial import Spatial
from mvps.evidence.parts.structure import Structure
from mvps.runtime.arrays import Array

CANDIDATE_COUNT = 32  # for each joint
_ANCHOR_COST = 0.1  # per squared cell that the torso lies beyond its tolerance
_TRACKED_TOLERANCE, _NEW_TOLERANCE = 0.15, 0.25  # metres between the torso and its anchor
_NO_STICK = np.empty((0, 0, 0), np.float32)


def run_full_search(
    model: PartsModel,
    spatial: Spatial,
    planes: Planes,
    inside: Array,
    anchors: Array,
    is_tracked: bool,
    foreground: Array | None,
    candidate_count: int,
) -> ViewCandidates:
    """``inside`` (rows, columns) marks cells within the camera's image. Torso joints are tied to
    the cells ``anchors`` (J, 2), so that the optimum is not another person."""
    skeleton, grid = spatial.skeleton, planes.grid
    scores = score_parts(model.classifiers, skeleton, planes)
    if foreground is not None:
        add_foreground_scores(scores, skeleton, foreground)
    structure = Structure(spatial, scores, grid)
    tolerance = _TRACKED_TOLERANCE if is_tracked else _NEW_TOLERANCE
    bias = structure.create_bias()
    for joint in np.flatnonzero(
        anatomy.get_torso_mask(skeleton) & np.isfinite(anchors[:, 0])
    ).tolist():
        distance = np.hypot(*(structure.positions - anchors[joint]).T)
        bias[joint] = (
            -_ANCHOR_COST * np.maximum(distance - tolerance * PIXELS_PER_METRE / CELL, 0) ** 2
        )
    marginals = structure.compute_max_marginals(bias)[..., : grid.columns]
    # One view does not distinguish sides, so mirror joints share their candidates.
    shared_marginals = np.maximum(marginals, marginals[skeleton.twins])
    candidates = ViewCandidates.empty(len(anchors), candidate_count)
    candidates.cells[:], peak_values = find_peak_cells(
        np.ascontiguousarray(shared_marginals - marginals.max()), inside, candidate_count
    )
    candidates.pose.T[::-1] = np.divmod(
        marginals.reshape(len(marginals), -1).argmax(1), grid.columns
    )
    # Without a temporal prior, the arm bonus would attach a neighbour's arm to a new detection.
    for joint, is_arm in enumerate((anatomy.get_arm_mask(skeleton) & is_tracked).tolist()):
        oriented, upright, stick = anatomy.get_classifier_names(skeleton, joint)
        mirrored = anatomy.get_classifier_names(skeleton, skeleton.twins[joint])[1]
        upright_margins = np.maximum(scores[upright][0], scores[mirrored][0])
        margins = Margins(
            scores[oriented], upright_margins, (0, 0), scores[stick] if stick else _NO_STICK, (0, 0)
        )
        score_candidates(
            margins, joint, skeleton.parents[joint], is_arm, peak_values[joint], candidates
        )
    return candidates
