"""Single-frame poses from a reference model and its ensemble members."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np

from mvps.core.camera import Camera
from mvps.core.poses import Poses
from mvps.core.skeleton import Skeleton
from mvps.evidence.protocol import Evidence, Expected
from mvps.inference.posterior import Posterior, compute_posterior
from mvps.runtime.arrays import Array
from mvps.runtime.threads import map_in_threads

_MAX_DISTANCE = 0.5  # metres: also the distance of a joint that has no position


def compute_distances(first: Array, second: Array) -> Array:
    """Between joints (..., 3), in metres, at most _MAX_DISTANCE."""
    return np.asarray(np.fmin(np.linalg.norm(first - second, axis=-1), _MAX_DISTANCE))


def predict_ensemble(
    ensemble: Sequence[Evidence],
    cameras: Sequence[Camera],
    poses: Poses,
    observations: Iterable[Any],
) -> Posterior:
    """Each model's posterior for each row of ``poses``, as arrays (models, rows, ...).

    A model gets only the person's location. ``observations`` are those of the rows' frames, in
    ascending order. Sides are assigned to match the rows.
    """
    centres = np.array([camera.centre for camera in cameras])
    posteriors: list[list[Posterior]] = [[] for _ in ensemble]
    for frame, observation in zip(np.unique(poses.frame), observations, strict=True):
        joints = poses.joints[poses.frame == frame]
        unused = np.ones(joints.shape[:2])
        expected = Expected(joints, unused, unused, np.zeros(len(joints)))
        candidates = [
            evidence.propose(observation, frame / poses.fps, expected) for evidence in ensemble
        ]
        pairs = list(product(range(len(ensemble)), range(len(joints))))
        arguments = [
            (centres, ensemble[model], candidates[model], person) for model, person in pairs
        ]
        results = map_in_threads(lambda call: compute_posterior(*call), arguments)
        for (model, person), posterior in zip(pairs, results, strict=True):
            posteriors[model].append(
                _match_sides(ensemble[model].skeleton, posterior, joints[person])
            )
    stacked = [
        [np.array(column) for column in zip(*model_posteriors, strict=True)]
        for model_posteriors in posteriors
    ]
    return Posterior(*map(np.array, zip(*stacked, strict=True)))


def _match_sides(skeleton: Skeleton, posterior: Posterior, reference: Array) -> Posterior:
    permutation, flip_indices = np.arange(len(reference)), skeleton.twins
    for limb in skeleton.limbs:
        pair_indices = np.concatenate([limb, flip_indices[limb]])
        direct_distance, swapped_distance = (
            compute_distances(posterior.joints[j], reference[pair_indices]).sum()
            for j in (pair_indices, flip_indices[pair_indices])
        )
        if swapped_distance < direct_distance:
            permutation[pair_indices] = flip_indices[pair_indices]
    return Posterior(*(column[permutation] if column.ndim else column for column in posterior))
