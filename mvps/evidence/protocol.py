"""What the engine asks of any kind of evidence. Lengths are metres; scores are log odds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from mvps.core.camera import Camera
from mvps.core.parameters import ModelParameters
from mvps.core.skeleton import Skeleton
from mvps.runtime.arrays import Array

Mapper: TypeAlias = Callable[..., Iterable[Any]]


class Expected(NamedTuple):
    """The predicted joints of the T tracked people in the current frame.

    ``joints`` (T, J, 3) is NaN where there is no prediction, and ``spread`` (T, J) is its standard
    deviation. ``lengths`` (T, J) are each person's bone lengths. ``unseen_seconds`` (T,) is the
    time since the person was last detected, 0 if that was in the previous frame.
    """

    joints: Array
    spread: Array
    lengths: Array
    unseen_seconds: Array


class Candidates(NamedTuple):
    """Up to K positions for each of the J joints of P possible people, in each of V views.

    ``track`` (P,): the person's row in Expected, or -1 for a new detection.
    ``ray`` (P, J, V, K, 3): unit directions from the camera's centre, in the world.
    ``score`` (P, J, V, K): against the joint being unseen there; -inf marks an empty slot.
    ``sigma`` (P, J, V, K): the ray's standard deviation, in radians.
    ``link`` (P, J, V, K, K): the pairwise score when joint j's parent takes the first candidate
    and j the second. It carries the view's spatial terms and its evidence for the limb between.
    ``colour`` (P, J, V, K, D): scaled so that a squared distance is a cost; D may be 0.
    ``facing`` (P, 3): its dot product with a direction is the log odds that the person faces
    that way, not the opposite way.
    ``side`` (P, J, V, K): 1 where the evidence labelled the position as this joint, -1 as its
    mirror joint.
    ``size`` (P,): a new detection's estimated bone lengths, as a multiple of the prior's.
    """

    track: Array
    ray: Array
    score: Array
    sigma: Array
    link: Array
    colour: Array
    facing: Array
    side: Array
    size: Array

    @classmethod
    def empty(cls, people: int, joints: int, views: int, slots: int, colours: int) -> Candidates:
        """Arrays of the right shapes and types, with every slot empty."""
        shape = (people, joints, views, slots)
        return cls(
            np.full(people, -1, np.int64),
            np.zeros((*shape, 3)),
            np.full(shape, -np.inf, np.float32),
            np.ones(shape, np.float32),
            np.zeros((*shape, slots), np.float32),
            np.zeros((*shape, colours), np.float32),
            np.zeros((people, 3)),
            np.zeros(shape, np.int8),
            np.ones(people),
        )


class Body(NamedTuple):
    """A prior on one skeleton in 3D, as arrays (J,); NaN where there is none.

    ``length`` and ``length_spread`` are the distance to the parent; ``width`` and
    ``width_spread`` that to the mirror joint. ``forward`` weighs the joints into a vector like
    ``Candidates.facing``: knees bend forwards, elbows backwards.
    """

    length: Array
    length_spread: Array
    width: Array
    width_spread: Array
    forward: Array


class Factors(NamedTuple):
    """The engine's weights and thresholds for one kind of evidence. A weight of 0 is off."""

    state_count: int  # multi-view states kept for each joint
    correspondence: float  # weight of a ray's squared residual, in sigmas
    appearance: float  # weight of the colour distance between views
    bones: float  # weight of the 3D prior
    time: float  # weight of the distance from the predicted position
    missing_bone_cost: float  # of a bone with an end that has no position; half of any bone's limit
    overlap_cost: float  # of mirror joints that take one position in one view
    overlap_sigmas: float  # the distance within which two positions count as one
    min_view_support: float  # mean score of a joint in a view, above which it shows a person
    new_person_threshold: float  # support above that minimum, summed over views, to start a track
    tracked_person_threshold: float  # the same, to continue one
    overlap_score_weight: float = 0.0  # times the shared position's score, added to overlap_cost
    seed_gate: float = np.inf  # sigmas within which two rays start a tuple; less is faster
    single_view_timeout: float = 0.3  # seconds for which a single view may carry a joint
    predict_from_parent: bool = False  # whether a joint with no position is sought near its parent
    max_mirror_cost: float = 1.0  # a first solution whose mirror joints cost less is not revised


class Evidence(Protocol):
    """Proposes candidates for each frame. ``tells_sides`` is False if left and right look alike.

    An optional ``has_detections`` says whether the last frame showed a person in any view. Without
    it, the verdict counts every frame that has no pose as a failure.
    """

    skeleton: Skeleton
    body: Body
    factors: Factors
    tells_sides: bool

    def propose(self, observation: Any, seconds: float, expected: Expected) -> Candidates:
        """Candidates for the tracked people and for new detections, in one frame's observation."""


@runtime_checkable
class SupportsFrameSelection(Protocol):
    """Observations from which frames can be selected, such as those of ``Take.images``."""

    def of_frames(self, frames: Array) -> Iterable[Any]:
        """Those of some frame numbers, in a form that can be sent to another process."""


@dataclass(frozen=True)
class Options:
    """The user's choices. ``mapper`` is a ``map`` that may run its calls in parallel, and
    ``associate`` their own way of grouping detections into people."""

    skeleton: Skeleton | str | None = None
    model: str | None = None
    mapper: Mapper = map
    associate: Callable[..., Array] | None = None
    parameters: ModelParameters = ModelParameters()


@dataclass(frozen=True, eq=False)
class Source:
    """A take, opened by one kind of evidence: an observation for each of its frames.

    ``cameras`` are in a world where the subject is about as large as a person is in metres;
    ``scale`` times that is in the result's ``unit``. ``found`` is the estimated metadata,
    for run.json.
    """

    cameras: Sequence[Camera]
    evidence: Evidence
    observations: Iterable[Any]
    unit: str
    found: dict[str, Any]
    scale: float = 1.0
