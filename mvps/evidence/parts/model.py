"""Everything that training learns for evidence from pixels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np

from mvps.core.pose_classifier import PoseClassifier
from mvps.core.skeleton import Skeleton
from mvps.evidence.parts.anatomy import get_classifier_names
from mvps.evidence.parts.classifier import FLOOR, Classifier
from mvps.evidence.parts.planes import Planes
from mvps.evidence.parts.similarity import Exemplars
from mvps.evidence.parts.spatial import Spatial
from mvps.evidence.protocol import Body
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

PIXELS_PER_METRE = 80.0  # in a person's crop
CROP_SIZE = 192  # pixels
SEARCH_PIXELS_PER_METRE = 40.0  # for the classifier of whole people


@dataclass(frozen=True, eq=False)
class PartsModel:
    """``classifiers`` by name, shared by the skeletons that key ``spatial`` and ``bodies``.

    ``colour_scale`` (3,) turns a Lab difference between views into the appearance factor's cost.
    ``trained_on`` credits the data. Adaptation needs the ensemble's ``members`` and each
    skeleton's ``pose_classifiers``; it may add ``exemplars``, keyed by oriented classifier.
    """

    classifiers: dict[str, Classifier]
    spatial: dict[str, Spatial]
    bodies: dict[str, Body]
    colour_scale: Array
    trained_on: str
    members: list[dict[str, Classifier]] = field(default_factory=list)
    pose_classifiers: dict[str, PoseClassifier] = field(default_factory=dict)
    exemplars: dict[str, Exemplars] = field(default_factory=dict)

    def get_spatial(self, skeleton: str | None) -> Spatial:
        """The named skeleton's spatial model; the first one's for None."""
        name = skeleton or next(iter(self.spatial))
        if name not in self.spatial:
            available = ", ".join(self.spatial)
            raise InputError(
                f"the model has no skeleton {name!r}; from pixels it gives {available}"
            )
        return self.spatial[name]


def score_parts(
    classifiers: Mapping[str, Classifier], skeleton: Skeleton, planes: Planes
) -> dict[str, Array]:
    """The margins of every classifier that the skeleton uses.

    The upright ones are scored first. The oriented ones cost far more, and are scored only where
    the upright margin of their joint, or of either end of their bone, is above FLOOR.
    """
    names = [get_classifier_names(skeleton, j) for j in range(len(skeleton.joints))]
    scores = {upright: classifiers[upright].score(planes) for _, upright, _ in names}
    cell_masks = np.array([scores[upright][0] > FLOOR for _, upright, _ in names])
    cell_masks |= cell_masks[skeleton.twins]
    for joint, (oriented, _, stick) in enumerate(names):
        if oriented not in scores:
            scores[oriented] = classifiers[oriented].score(planes, cell_masks[joint])
            if stick:
                ends = (cell_masks[joint] | cell_masks[skeleton.parents[joint]]).view(np.uint8)
                stick_mask = cv2.dilate(ends, np.ones((5, 1), np.uint8)).view(bool)
                scores[stick] = classifiers[stick].score(planes, stick_mask)
    return scores
