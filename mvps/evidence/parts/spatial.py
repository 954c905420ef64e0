"""The spatial model of one view: where each part lies, and its rotation, relative to its parent."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mvps.core.skeleton import Skeleton
from mvps.evidence.parts.anatomy import compute_part_axes
from mvps.evidence.parts.planes import REACH
from mvps.evidence.parts.shape_context import ROTATIONS, quantise_rotation, rotate_vectors
from mvps.runtime.arrays import Array

COMPONENTS = 6
TERMS = ("joint", "upright", "stick", "rotation", "component")
_INITIAL_WEIGHTS = (0.4, 0.6, 0.7, 0.3, 0.5)


@dataclass(frozen=True, eq=False)
class Spatial:
    """For each joint j with parent p, sides as the observer sees them:

    ``rotation_table[j, q, r]``: log P(j has rotation r | p has rotation q); log P(r) at the root.
    ``offset[j, k]``: where p lies, in cells in j's frame, under mixture component k.
    ``log_prior[j, k]``: log P(k).
    ``weight[j]``: the weight of each of TERMS.
    """

    skeleton: Skeleton
    rotation_table: Array
    offset: Array
    log_prior: Array
    weight: Array


def learn_spatial(skeleton: Skeleton, cells: Array) -> Spatial:
    """Fit the model to observer-centric joints (N, J, 2), in cells."""
    from scipy.ndimage import gaussian_filter
    from sklearn.cluster import KMeans

    joint_count = len(skeleton.joints)
    axes = compute_part_axes(skeleton, cells)
    rotation, is_labelled = quantise_rotation(axes), np.isfinite(axes.sum(axis=-1))
    rotation_table = np.zeros((joint_count, ROTATIONS, ROTATIONS))
    offset, log_prior = np.zeros((joint_count, COMPONENTS, 2)), np.zeros((joint_count, COMPONENTS))
    steps = np.arange(ROTATIONS)
    for joint, parent in enumerate(skeleton.parents):
        if parent < 0:
            counts = np.bincount(rotation[is_labelled[:, joint], joint], minlength=ROTATIONS) + 1.0
            rotation_table[joint] = np.log(counts / counts.max())
            continue
        # Unlabelled bones compare as False; longer ones would read outside the planes' padding.
        length = np.linalg.norm(cells[:, parent] - cells[:, joint], axis=-1)
        is_usable = is_labelled[:, joint] & is_labelled[:, parent] & (length < REACH - 1)
        joint_rotation, parent_rotation = rotation[is_usable, joint], rotation[is_usable, parent]
        pairs = np.zeros((ROTATIONS, ROTATIONS))
        np.add.at(pairs, (parent_rotation, joint_rotation), 1)
        # A rarely seen rotation of the parent falls back on the relative angle alone.
        relative = np.bincount(
            (joint_rotation - parent_rotation) % ROTATIONS, minlength=ROTATIONS
        ) / len(joint_rotation)
        pairs = gaussian_filter(pairs, 0.4, mode="wrap") + 0.02
        pairs += 20 * relative[(steps - steps[:, None]) % ROTATIONS]
        rotation_table[joint] = np.log(pairs / pairs.sum(axis=1, keepdims=True))
        local = rotate_vectors(cells[is_usable, parent] - cells[is_usable, joint], -joint_rotation)
        clusters = KMeans(COMPONENTS, n_init=2, random_state=0).fit(local)
        offset[joint] = clusters.cluster_centers_
        sizes = np.bincount(clusters.labels_, minlength=COMPONENTS) + 1.0
        log_prior[joint] = np.log(sizes / sizes.max())
    return Spatial(
        skeleton, rotation_table, offset, log_prior, np.tile(_INITIAL_WEIGHTS, (joint_count, 1))
    )
