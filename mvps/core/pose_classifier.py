"""The learned parameters with which adaptation scores a model's own poses."""

from typing import NamedTuple

from mvps.runtime.arrays import Array


class PoseClassifier(NamedTuple):
    """For one skeleton and an ensemble of M members.

    ``stumps`` (M, T, 4) are each member's AdaBoost pose classifier, as rows (feature, threshold,
    vote at or below it, vote above it), and ``stumps_2d`` the same without the 3D features.
    ``error`` (M,) is each classifier's held-out error. ``joint_weights`` (F,) and ``joint_bias``
    (J,) are a logistic model of one joint being correct.
    """

    stumps: Array
    stumps_2d: Array
    error: Array
    joint_weights: Array
    joint_bias: Array
