"""The candidate features and the labelled instances of each classifier."""

from __future__ import annotations

import numpy as np

from mvps.core.skeleton import UPPER_BODY, Skeleton, select_joints
from mvps.evidence.parts import anatomy
from mvps.evidence.parts.model import SEARCH_PIXELS_PER_METRE
from mvps.evidence.parts.planes import CELL, FIGURE
from mvps.evidence.parts.shape_context import ROTATIONS, sample_features
from mvps.runtime.arrays import Array
from mvps.training.classifiers import Target
from mvps.training.crops import JOINTS, Crops

FEATURE_COUNT = 3000  # candidates for each classifier in a stage
_TORSO_LENGTH = 0.5  # metres, where the hips are not labelled
_NARROW_RINGS, _WIDE_RINGS = (0.4, 0.4, 0.2), (0.15, 0.5, 0.35)  # probabilities of the rings


def _select_people(crops: Crops, skeleton: Skeleton) -> Array:
    """Joints (crops, people, J, 2), the subject first."""
    people = np.concatenate([crops.joints[:, None], crops.others], axis=1)
    return select_joints(people, JOINTS, skeleton.joints)


def compute_observer_joints(crops: Crops, skeleton: Skeleton) -> Array:
    """The subjects' joints (crops, J, 2), with sides as the observer sees them."""
    return anatomy.convert_to_observer_centric(skeleton, _select_people(crops, skeleton)[:, 0])


def sample_facing_features(rng: np.random.Generator) -> Array:
    return sample_features(rng, FEATURE_COUNT, (16, 30), _NARROW_RINGS)


def build_part_targets(
    crops: Crops, skeleton: Skeleton, rng: np.random.Generator
) -> dict[str, Target]:
    """The skeleton's classifiers by name. Right upright ones are left out: they mirror the left."""
    people = _select_people(crops, skeleton)
    axes = anatomy.compute_part_axes(skeleton, people)
    torso_direction = anatomy.compute_torso_direction(skeleton, people)
    axes[:, :, anatomy.get_torso_mask(skeleton)] = torso_direction[:, :, None]
    hidden = crops.hidden[:, [JOINTS.index(name) for name in skeleton.joints]]
    observed = anatomy.convert_to_observer_centric(skeleton, people.reshape(-1, *people.shape[2:]))
    observed = observed.reshape(people.shape)
    count, targets = len(people), {}

    def build_oriented_target(
        positions: Array, sides: Array, is_occluded: Array, half_box: tuple[int, int]
    ) -> Target:
        is_positive = np.zeros(positions.shape[:3], bool)
        is_positive[:, 0] = ~is_occluded
        return Target(
            sample_features(rng, FEATURE_COUNT, half_box, _NARROW_RINGS),
            ROTATIONS,
            positions.reshape(count, -1, 2),
            axes[:, :, sides].reshape(count, -1, 2),
            is_positive.reshape(count, -1),
            np.arange(is_positive[0].size) < len(sides),
        )

    for joint, name in enumerate(skeleton.joints):
        if name.startswith("right_"):
            continue
        oriented, upright, stick = anatomy.get_classifier_names(skeleton, joint)
        sides = np.unique([joint, skeleton.twins[joint]])
        targets[oriented] = build_oriented_target(
            people[:, :, sides], sides, hidden[:, sides], (38, 28)
        )
        if stick:
            parents = np.take(skeleton.parents, sides)
            midpoints = (people[:, :, sides] + people[:, :, parents]) / 2
            targets[stick] = build_oriented_target(
                midpoints, sides, hidden[:, sides] & hidden[:, parents], (38, 26)
            )
        positions = observed[:, :, joint]
        is_subject = np.broadcast_to(np.arange(positions.shape[1]) == 0, positions.shape[:2])
        features = sample_features(rng, FEATURE_COUNT, (44, 50), _WIDE_RINGS)
        targets[upright] = Target(features, 1, positions, 0 * positions, is_subject, is_subject[0])
    return targets


def build_person_target(crops: Crops, rng: np.random.Generator) -> Target:
    """A whole person, at the middle of the torso. It scans whole frames, which have no centre."""
    top, base = anatomy.compute_torso_ends(UPPER_BODY, _select_people(crops, UPPER_BODY))
    half_torso = np.array([0, _TORSO_LENGTH / 2 * SEARCH_PIXELS_PER_METRE / CELL])
    positions = np.where(np.isnan(base), top + half_torso, (top + base) / 2)
    features = sample_features(rng, FEATURE_COUNT, (20, 42), (0.5, 0.4, 0.1), channels=FIGURE)
    features[:, 3] += 6  # more of a body lies below the torso's middle than above it
    is_subject = np.broadcast_to(np.arange(positions.shape[1]) == 0, positions.shape[:2])
    return Target(features, 1, positions, 0 * positions, is_subject, is_subject[0])
