"""One frame through the engine: predict, propose, solve, select people, assign identities."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mvps.core.camera import Camera
from mvps.evidence.protocol import Candidates, Evidence, Expected
from mvps.inference.multiview import Solution, Tree, solve_poses
from mvps.inference.people import select_people
from mvps.inference.tracking import IdentityTracker
from mvps.inference.view_pairs import extract_view_pairs
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.runtime.threads import map_in_threads

Triangulate: TypeAlias = Callable[[Sequence[Camera], Array, Array], Array]

_MIN_THREADED_CANDIDATES = 1000  # per person; keypoints have fewer, and take microseconds


class People(NamedTuple):
    """One row per person. ``facing`` is from Candidates, ``person_score`` from select_people, the
    ``pair_`` fields from ViewPairs and the others from Solution."""

    person: Array
    joints: Array
    view_count: Array
    error: Array
    score_margin: Array
    facing: Array
    person_score: Array
    side_vote: Array
    precision: Array
    residual: Array
    rejected_count: Array
    pair_view: Array
    pair_ray: Array
    pair_sigma: Array
    pair_side: Array


class Engine:
    """Turns each frame's observation into identified 3D poses. Cameras are in metres.

    ``triangulate``, a function like :func:`mvps.triangulate`, recomputes each joint that two or
    more views observed, from the image points that the engine selected.
    """

    def __init__(
        self, cameras: Sequence[Camera], evidence: Evidence, triangulate: Triangulate | None = None
    ) -> None:
        self.evidence, self._cameras, self._triangulate = evidence, cameras, triangulate
        self._centres = np.array([camera.centre for camera in cameras])
        self._tree = Tree.from_skeleton(evidence.skeleton)
        self._tracker = IdentityTracker(evidence)

    def step(self, observation: Any, timestamp: float) -> People:
        """Return the people at ``timestamp``, in seconds, which must increase with each call."""
        timestamp = float(timestamp)
        expected = self._tracker.predict(timestamp)
        candidates = self.evidence.propose(observation, timestamp, expected)
        solution = self._solve_poses(candidates, expected)
        person_score = select_people(self._tree, self.evidence.factors, candidates, solution)
        view_pairs = extract_view_pairs(candidates, solution.selection)
        if self._triangulate is not None and len(person_score):
            self._apply_triangulation(self._triangulate, candidates, solution)
            view_pairs.sigma[:] = np.nan  # later stages must not triangulate these rays again
        self.last_step = candidates, solution, person_score
        size = candidates.size
        people = People(
            candidates.track,
            solution.joints,
            solution.view_count,
            solution.error,
            solution.score_margin,
            candidates.facing,
            person_score,
            solution.side_vote,
            solution.precision,
            solution.residual,
            solution.rejected_count,
            *view_pairs,
        )
        if math.isnan(sum(person_score.tolist())):
            is_accepted = np.isfinite(person_score)
            people, size = People(*(column[is_accepted] for column in people)), size[is_accepted]
        identity = self._tracker.update(
            people.person, size, people.joints, people.view_count, people.side_vote
        )
        return People(identity, *people[1:])

    def _solve_poses(self, candidates: Candidates, expected: Expected) -> Solution:
        model = self._centres, self._tree, self.evidence.body, self.evidence.factors
        count = len(candidates.track)
        if count < 2 or candidates.score.size < count * _MIN_THREADED_CANDIDATES:
            return solve_poses(*model, candidates, expected)
        persons = (Candidates(*(column[p : p + 1] for column in candidates)) for p in range(count))
        solutions = map_in_threads(lambda person: solve_poses(*model, person, expected), persons)
        return Solution(*map(np.concatenate, zip(*solutions, strict=True)))

    def _apply_triangulation(
        self, triangulate: Triangulate, candidates: Candidates, solution: Solution
    ) -> None:
        selection = solution.selection
        p, j, v = np.nonzero(selection >= 0)
        rays, weights = np.full((*selection.shape, 3), np.nan), np.zeros(selection.shape)
        rays[p, j, v] = candidates.ray[p, j, v, selection[p, j, v]]
        weights[p, j, v] = candidates.sigma[p, j, v, selection[p, j, v]] ** -2.0
        pixels = np.array([c.project_rays(rays[:, :, i]) for i, c in enumerate(self._cameras)])
        points = np.asarray(triangulate(self._cameras, pixels, np.moveaxis(weights, -1, 0)))
        if points.shape != solution.joints.shape:
            raise InputError(f"triangulate must return {solution.joints.shape}, got {points.shape}")
        is_triangulated = solution.view_count >= 2
        solution.joints[is_triangulated] = points[is_triangulated]
        is_rejected = is_triangulated & ~np.isfinite(points).all(axis=-1)
        solution.joints[is_rejected] = np.nan
        solution.view_count[is_rejected] = solution.precision[is_rejected] = 0
