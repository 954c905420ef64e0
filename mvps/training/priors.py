"""The small learned pieces: the 3D body, and the colour agreement of views."""

from __future__ import annotations

import numpy as np
from sklearn.linear_model import LogisticRegression

from mvps.core.skeleton import UPPER_BODY, Skeleton, select_joints
from mvps.evidence.parts.anatomy import compute_torso_ends, find_joints_of_kind, get_torso_mask
from mvps.evidence.protocol import Body
from mvps.runtime.arrays import Array
from mvps.training.crops import JOINTS, Crops

_STATURE_SPREAD = (
    0.06  # relative spread of adults' bones, beyond that of the few in the training set
)
_NOISE = 0.03  # metres: the standard deviation of an estimated joint


def learn_body(skeleton: Skeleton, joints: Array, rng: np.random.Generator) -> Body:
    """From 3D poses (N, J, 3) in metres."""

    def compute_distance_statistics(others: Array, mask: Array) -> tuple[Array, Array]:
        lengths = np.linalg.norm(joints - joints[:, others], axis=-1)
        mean = np.where(mask, lengths.mean(axis=0), np.nan)
        return mean, np.sqrt(lengths.var(axis=0) + (_STATURE_SPREAD * mean) ** 2 + _NOISE**2)

    parents, flip_indices = np.array(skeleton.parents), skeleton.twins
    rigid_pair = get_torso_mask(skeleton) & (flip_indices != np.arange(len(flip_indices)))
    forward = _learn_forward(skeleton, joints + rng.normal(0, 2 * _NOISE, joints.shape))
    return Body(
        *compute_distance_statistics(parents, parents >= 0),
        *compute_distance_statistics(flip_indices, rigid_pair),
        forward,
    )


def _learn_forward(skeleton: Skeleton, joints: Array) -> Array:
    """Logistic regression of each pose against itself with the sides exchanged."""
    top, base = compute_torso_ends(skeleton, joints)
    left = skeleton.joints.index("left_shoulder")
    forward_axis = np.cross(joints[:, left] - joints[:, skeleton.twins[left]], top - base)
    forward_axis /= np.linalg.norm(forward_axis, axis=-1, keepdims=True)
    depth = np.einsum("njd,nd->nj", joints - joints.mean(axis=1, keepdims=True), forward_axis)
    depth = (depth + depth[:, skeleton.twins]) / 2
    regression = LogisticRegression(C=0.05, fit_intercept=False)
    regression.fit(np.concatenate([depth, -depth]), np.repeat([1, 0], len(depth)))
    return np.asarray(regression.coef_[0] - regression.coef_[0].mean())


def learn_colour_scale(crops: Crops) -> Array:
    """The mirror limb approximates a second view: the same material under other lighting."""
    arms = find_joints_of_kind(UPPER_BODY, "shoulder", "elbow", "wrist")
    pairs = select_joints(crops.joints, JOINTS, UPPER_BODY.joints)[:, arms].reshape(-1, 3, 2, 2)
    inside = ((pairs >= 0) & (pairs < crops.grid.rows - 1)).all(axis=(1, 2, 3))
    cells = {int(crop): np.rint(pairs[crop]).astype(int).T for crop in np.flatnonzero(inside)}
    colours = np.array([crops.get_planes(crop).get_colour(*xy) for crop, xy in cells.items()]) * 1.0
    # Nine in ten true pairs then cost less than the cap in each channel.
    return 1 / (1 + np.quantile(np.abs(colours[:, 0] - colours[:, 1]), 0.9, axis=(0, 1)))
