"""The table of hypotheses. A row proposes candidate corrections, each with its message and remedy.

Every candidate faces the same held-out test (:mod:`mvps.rig.validation`).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from mvps.rig.hypotheses import conventions, files, images, lenses, poses, timing
from mvps.rig.hypotheses.context import Candidate, Context, Symptom
from mvps.rig.validation import GEOMETRY_THRESHOLDS, LENS_THRESHOLDS, TIMING_THRESHOLDS, Threshold


class Hypothesis(NamedTuple):
    """``propose`` runs only on a rig with the ``symptom``. A row that ``is_refinement`` is applied
    only under ``adapt="auto"``. ``name`` stands for it in a message about a rival."""

    name: str
    propose: Callable[[Context], Iterable[Candidate]]
    symptom: Symptom
    is_refinement: bool = False
    thresholds: tuple[Threshold, ...] = GEOMETRY_THRESHOLDS


_GROSS, _SEVERE, _MILD, _TIMING = Symptom.GROSS, Symptom.SEVERE, Symptom.MILD, Symptom.TIMING

# The search ends at an exact or a timing row that leaves a correct rig, so those come first.
HYPOTHESES = (
    Hypothesis("another pose convention", conventions.propose_conventions, _GROSS),
    Hypothesis("a translation in another unit", conventions.propose_units, _GROSS),
    Hypothesis("permuted files", files.propose_permutations, _GROSS),
    Hypothesis("mirrored or rotated images", images.propose_orientations, _GROSS),
    Hypothesis("another lens model", lenses.propose_lens_models, _MILD, False, LENS_THRESHOLDS),
    Hypothesis("a time offset", timing.propose_time_maps, _TIMING, True, TIMING_THRESHOLDS),
    Hypothesis("resized images", images.propose_resizing, _GROSS),
    Hypothesis("a reversed checkerboard", conventions.propose_reversed_board, _GROSS),
    Hypothesis("cropped images", images.propose_cropping, _SEVERE),
    Hypothesis("another focal length", lenses.propose_focal_lengths, _MILD, False, LENS_THRESHOLDS),
    Hypothesis("lens distortion", lenses.propose_distortion, _MILD, False, LENS_THRESHOLDS),
    Hypothesis("a moved camera", poses.propose_moved_cameras, _SEVERE, True),
    Hypothesis("a camera moved mid-take", poses.propose_rotation_changes, _SEVERE, True),
)
