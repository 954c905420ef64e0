"""Each joint's probability of being within 10 cm of its true position, and its expected error.

A one-layer perceptron maps geometric features to both. The ``frame`` model reads only the engine's
output for one frame; the ``track`` model also reads the smoothed trajectory around it.
``python benchmarks/quality.py fit`` fits both, and must be run when a feature changes.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from mvps.core.statistics import compute_median
from mvps.inference.engine import People
from mvps.inference.motion import compute_lengths, compute_moving_average, compute_trunk_twist
from mvps.inference.tracks import Tracks
from mvps.inference.trajectory import Trajectory, compute_gap_seconds
from mvps.runtime.arrays import Array

TOLERANCE = 0.1  # metres
MAX_ERROR = 1.0  # metres; a larger error counts as this
# The probability is limited to these for a joint with one view and with none, so that inferred
# joints can be recognised by their confidence alone.
MAX_INFERRED_CONFIDENCE, _MAX_UNOBSERVED_CONFIDENCE = 0.2, 0.1
MODEL_PATH = files("mvps") / "models" / "confidence.npz"
_MIN_PROBABILITY = 0.01  # a confidence of 0 means that the joint is unknown
_LENGTH_SCALE, _TIME_SCALE = 0.02, 0.1  # metres and seconds at which features turn logarithmic
_CONTEXT_SECONDS = 0.3  # on each side of a frame
_LONG_BONE = 0.15  # metres; shorter bones do not show a wrong pose
_MAX_SAMPLE_COUNT = 100  # frames from which bone lengths are measured


class ConfidenceModel(NamedTuple):
    """Features are clipped to the fitted range from ``minimum`` to ``maximum``. The two outputs
    are the logits of the probability and of the expected error over MAX_ERROR."""

    minimum: Array
    maximum: Array
    hidden_weight: Array
    hidden_bias: Array
    output_weight: Array
    output_bias: Array

    def predict(self, features: Array) -> Array:
        """Return the probability and the expected error (2, ...) for ``features`` (F, ...)."""
        flat = features.reshape(len(features), -1).clip(
            self.minimum[:, None], self.maximum[:, None]
        )
        hidden = np.tanh(self.hidden_weight @ flat + self.hidden_bias[:, None])
        outputs = 1 / (1 + np.exp(-(self.output_weight @ hidden + self.output_bias[:, None])))
        outputs[1] *= MAX_ERROR
        return np.asarray(outputs.reshape(2, *features.shape[1:]))


@cache
def load_confidence_model(name: str) -> ConfidenceModel:
    """Load the shipped ``frame`` or ``track`` model."""
    with MODEL_PATH.open("rb") as file, np.load(file) as arrays:
        return ConfidenceModel(*(arrays[f"{name}_{field}"] for field in ConfidenceModel._fields))


def predict_confidence(
    name: str, features: Array, joints: Array, view_count: Array
) -> tuple[Array, Array]:
    """Return the confidence, 0 where ``joints`` are NaN, and the expected error, NaN there."""
    probability, expected_error = load_confidence_model(name).predict(features)
    limits = np.array([_MAX_UNOBSERVED_CONFIDENCE, MAX_INFERRED_CONFIDENCE, 1], np.float32)
    limits = np.nextafter(limits, 0, dtype=np.float32)  # float32 rounds 0.1 and 0.2 up
    is_finite = np.isfinite(joints[..., 0])
    confidence = probability.clip(_MIN_PROBABILITY, limits[np.minimum(view_count, 2)])
    return confidence * is_finite, np.where(is_finite, expected_error, np.float32(np.nan))


def compute_frame_features(people: People, view_count: Array) -> Array:
    """Return the features (F, rows, J) of single frames. ``view_count`` excludes outliers."""
    is_triangulated = view_count >= 2
    error = np.where(is_triangulated, people.error, np.nan).astype(np.float32)
    trace = people.precision[..., 0] + people.precision[..., 3] + people.precision[..., 5]
    offered_count = np.maximum(view_count + people.rejected_count, 1)
    features = np.empty((11, *view_count.shape), np.float32)
    features[0] = view_count == 0
    features[1] = view_count == 1
    features[2] = is_triangulated / np.maximum(view_count, 1)
    features[3] = people.rejected_count / offered_count
    features[4] = _compress(people.residual * is_triangulated, _LENGTH_SCALE)
    features[5] = _compress(error, _LENGTH_SCALE)
    features[6] = _compress(error**2 * trace, 10)  # grows as the rays become parallel
    features[7] = _compress(np.fmin(people.score_margin, 20) * is_triangulated, 2)
    features[8] = _compute_row_mean(~is_triangulated & (view_count + people.rejected_count > 0))
    features[9] = _compute_row_mean(features[4]) / (_compute_row_mean(is_triangulated) + 0.01)
    features[10] = _compute_row_mean(features[3])
    return features


def compute_track_features(tracks: Tracks, trajectory: Trajectory) -> Array:
    """Return the features (F, T, J) of one person's trajectory."""
    joints, timestamps, observed, view_count, correction, noise = trajectory
    skeleton, is_triangulated = tracks.skeleton, view_count >= 2
    parents = np.where(np.array(skeleton.parents) < 0, skeleton.order[0], skeleton.parents)
    frame_features = compute_frame_features(observed, view_count)
    features = np.empty((len(frame_features) + 21, *view_count.shape), np.float32)
    features[: len(frame_features)], extra = frame_features, features[len(frame_features) :]

    # Bone lengths: against this person's median, the scaled prior and the opposite side.
    is_measured = is_triangulated & is_triangulated[:, parents]
    points = observed.joints.astype(np.float32)
    lengths = np.where(is_measured, compute_lengths(points - points[:, parents]), np.nan)
    median = compute_median(lengths[:: len(lengths) // _MAX_SAMPLE_COUNT + 1], axis=0)
    is_long = tracks.body.length >= min(_LONG_BONE, np.nanmax(tracks.body.length, initial=0))
    size = compute_median(median[is_long] / tracks.body.length[is_long])
    extra[0] = _compress(abs(lengths - median), _LENGTH_SCALE)
    extra[1] = _compute_row_mean(extra[0][:, is_long])
    extra[2] = _compress(abs(median - size * tracks.body.length), _LENGTH_SCALE)
    extra[3] = _compress(abs(median - median[skeleton.twins]), _LENGTH_SCALE)

    gap = np.minimum(*compute_gap_seconds(timestamps, is_triangulated))
    extra[4] = _compress(np.minimum(gap, 10), _TIME_SCALE)
    extra[5] = _compress(correction, _LENGTH_SCALE)
    steps = np.diff(joints, axis=0, prepend=joints[:1])
    extra[6] = _compress(compute_lengths(steps) * tracks.fps, 0.5)
    extra[7] = _compress(_compute_path_lengths(tracks), 0.3)
    extra[8] = (view_count - observed.side_vote) / np.maximum(view_count, 1) * is_triangulated
    extra[8] *= tracks.tells_sides
    extra[9] = tracks.tells_sides
    extra[10] = np.log(noise)
    # The same joint in neighbouring frames, and the whole track.
    local = np.stack([1 - is_triangulated, frame_features[4], extra[0], extra[5]], axis=1)
    radius = round(_CONTEXT_SECONDS * tracks.fps)
    extra[11:15] = compute_moving_average(local, radius).swapaxes(0, 1)
    extra[15] = extra[1].mean()
    extra[16] = frame_features[9].mean()

    # Two limbs matched to one in a view: their rays coincide there, and the trunk seems twisted.
    extra[17] = _compress(compute_trunk_twist(joints, skeleton.joints)[:, None], 30)
    rays = observed.pair_ray.astype(np.float32)
    separation = compute_lengths(rays - rays[:, skeleton.twins]) / observed.pair_sigma
    extra[18] = (np.fmin(separation[..., 0], separation[..., 1]) < 3) & (view_count == 2)
    extra[18] *= skeleton.twins != np.arange(len(parents))
    # The evidence's own score, whose scale differs between labelled and unlabelled evidence.
    score = _compress(observed.person_score / np.maximum(view_count.max(axis=1) - 1, 1), 1)
    extra[19], extra[20] = (
        score[:, None] * tracks.tells_sides,
        score[:, None] * (not tracks.tells_sides),
    )
    return features


def _compress(values: Array, scale: float) -> Array:
    """Return log(1 + values / scale), and 0 for NaN."""
    return np.asarray(np.log(1 + np.fmax(values.astype(np.float32), 0) / np.float32(scale)))


def _compute_row_mean(values: Array) -> Array:
    count = values.shape[1]
    return np.asarray(values @ np.ones((count, 1), np.float32) / max(count, 1))


def _compute_path_lengths(tracks: Tracks) -> Array:
    """Return the total bone length (J,) from each joint to the farthest joint that it carries.
    Extremities, which detectors miss most, have 0."""
    lengths, bones = np.zeros(len(tracks.skeleton.joints)), np.nan_to_num(tracks.body.length)
    for joint in tracks.skeleton.order[:0:-1]:
        parent = tracks.skeleton.parents[joint]
        lengths[parent] = max(lengths[parent], lengths[joint] + bones[joint])
    return lengths
