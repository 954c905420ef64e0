"""The facing direction of a person, from one view's classifiers."""

from __future__ import annotations

from collections.abc import Mapping

from mvps.core.skeleton import Skeleton
from mvps.evidence.parts.anatomy import FACING_AXES, FACING_KINDS, find_joints_of_kind
from mvps.evidence.parts.classifier import Classifier
from mvps.evidence.parts.planes import Planes
from mvps.runtime.arrays import Array


class FacingClassifier:
    def __init__(self, classifiers: Mapping[str, Classifier], skeleton: Skeleton) -> None:
        self._queries = [
            (axis, classifier, find_joints_of_kind(skeleton, kind))
            for kind in FACING_KINDS
            for axis, name in enumerate(FACING_AXES)
            if (classifier := classifiers.get(f"{name}/{kind}"))
        ]

    def compute_margins(self, planes: Planes, inside: Array, pose: Array) -> list[float]:
        """Along FACING_AXES, from around those cells of a ``pose`` (J, 2) that are ``inside``."""
        facing, cells = [0.0] * len(FACING_AXES), pose.tolist()
        for axis, classifier, joints in self._queries:
            if valid_cells := [(x, y) for x, y in (cells[j] for j in joints) if inside[y, x]]:
                facing[axis] += sum(
                    classifier.compute_margin(planes, *cell) for cell in valid_cells
                ) / len(valid_cells)
        return facing
