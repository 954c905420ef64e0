"""Robust bundle adjustment in pixels, for refinement, the rig's hypotheses and calibration.

``scipy.optimize.least_squares`` searches the cameras' parameters only. The points are eliminated
with the Schur complement (:mod:`mvps.rig.normal_equations`), so a step is linear in their number.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # submodules load on first use

from mvps.core.camera import Camera
from mvps.core.statistics import compute_median
from mvps.geometry.triangulation import triangulate
from mvps.rig.camera_parameters import (
    PARAMETER_COUNT,
    CameraPrior,
    Parameter,
    apply_parameters,
    build_free_mask,
    build_prior_matrices,
)
from mvps.rig.normal_equations import Bones, Linearisation, Problem
from mvps.runtime.arrays import Array

__all__ = ["Bones", "BundleResult", "CameraPrior", "Parameter", "adjust_bundle"]

_DEFAULT_PRIOR = CameraPrior()
_MIN_NOISE = 0.01  # pixels; keeps exact observations from outweighing the gauge prior numerically
_TRIANGULATION_STEPS = 3
_COST_TOLERANCE = 1e-4  # relative decrease of the cost at which a round ends
_PRIOR_SMOOTHING = 0.1  # standard deviations within which the pose prior is quadratic


@dataclass(frozen=True)
class BundleResult:
    """The adjusted ``cameras`` and ``points`` (..., 3), which are NaN where undetermined.

    ``errors`` (..., V) are reprojection errors in pixels, NaN where there is no observation or no
    point, and ``noise`` is their weighted median. ``time_offsets`` (V,) are in frames: a view shows
    the instant of the points that much later. ``deviations`` (V, 16) are the standard deviations of
    the parameters, 0 for fixed ones. ``lengths`` (subjects, L) are the bone lengths.
    """

    cameras: tuple[Camera, ...]
    points: Array
    errors: Array
    noise: float
    time_offsets: Array
    deviations: Array
    lengths: Array


def adjust_bundle(
    cameras: Sequence[Camera],
    pixels: Array,
    free: Parameter | Sequence[Parameter],
    weights: Array | None = None,
    *,
    prior: CameraPrior = _DEFAULT_PRIOR,
    bones: Bones | None = None,
    velocities: Array | None = None,
    points: Array | None = None,
    rigid: bool = False,
    rounds: int = 2,
    max_steps: int = 15,
) -> BundleResult:
    """Fit the ``free`` parameters (for all cameras, or for each) to ``pixels`` (..., V, 2).

    ``pixels`` are NaN where unobserved. ``weights`` (..., V) are relative inverse standard
    deviations. ``velocities`` (..., V, 2), in pixels per frame, serve ``Parameter.TIME_OFFSET``.
    ``points`` (..., 3) are initial values, triangulated by default.

    With ``bones`` or ``rigid``, ``pixels`` is (G, K, V, 2): G groups of K points. With ``rigid``,
    each group of ``points`` keeps its shape, as a board does, and one view suffices to use it.

    Each of the ``rounds`` scales a Cauchy loss to the median error and takes up to ``max_steps``.
    """
    pixels = np.asarray(pixels, float)
    point_shape, view_count = pixels.shape[:-2], len(cameras)
    if points is None:
        squared_weights = None if weights is None else np.moveaxis(weights, -1, 0) ** 2
        points = triangulate(cameras, np.moveaxis(pixels, -2, 0), squared_weights)
    problem = Problem(cameras, pixels, weights, velocities, points, bones, rigid)
    solver = _Solver(problem, build_free_mask(cameras, free), prior)
    if problem.observation_count:
        solver.refine_points()
        for _ in range(rounds if len(solver.values) else 0):
            solver.minimise(max_steps)
    parameters, state = solver.unpack(solver.values)[0], solver.state
    deviations = np.zeros((view_count, PARAMETER_COUNT))
    variances = np.diag(np.linalg.pinv(solver.hessian, rcond=0, hermitian=True))
    deviations[solver.free] = np.sqrt(np.abs(variances[: solver.free.sum()]))
    return BundleResult(
        tuple(map(apply_parameters, cameras, parameters)),
        np.where(problem.is_determined[..., None], state.points, np.nan).reshape(*point_shape, 3),
        problem.gather_errors(state).reshape(*point_shape, view_count),
        solver.noise,
        parameters[:, -1],
        deviations,
        np.exp(state.log_lengths),
    )


class _Solver:
    """The reduced problem, whose ``values`` are the free parameters and then the log lengths."""

    def __init__(self, problem: Problem, free: Array, prior: CameraPrior) -> None:
        self.problem, self.free = problem, free
        points = problem.initial_points[problem.is_determined]
        target = compute_median(points, axis=0) if len(points) else np.zeros(3)
        self.prior_matrices, self.prior_means = build_prior_matrices(problem.cameras, target, prior)
        self.data_weight = min(1.0, prior.independent_points / max(len(points), 1))
        self.values = np.r_[np.zeros(free.sum()), problem.initial_log_lengths.ravel()]
        scales = np.ones(free.shape)
        scales[:, 3:6] = [[np.linalg.norm(camera.centre - target)] for camera in problem.cameras]
        self.scales = np.r_[scales[free], np.ones(problem.initial_log_lengths.size)]
        self.hessian = np.eye(len(self.values))
        self.state = problem.linearise(*self.unpack(self.values), problem.initial_points)
        self.noise = _MIN_NOISE

    def unpack(self, values: Array) -> tuple[Array, Array]:
        parameters = np.zeros(self.free.shape)
        parameters[self.free] = values[: self.free.sum()]
        return parameters, values[self.free.sum() :].reshape(self.problem.initial_log_lengths.shape)

    def refine_points(self) -> None:
        for _ in range(_TRIANGULATION_STEPS):
            self._estimate_noise()
            self.state = self.problem.step_points(self.state, self.noise)
        self._estimate_noise()

    def minimise(self, max_steps: int) -> None:
        """One round. ``least_squares`` uses only the cost, the gradient and the Hessian, so it
        receives one residual and a square Jacobian that reproduce those of all observations."""
        start, size = self.values, len(self.values)
        system = self.problem.reduce(self.state, self.noise, self.free)
        trial, trial_cost = self.state, 0.0

        def compute_residuals(step: Array) -> Array:
            nonlocal trial, trial_cost
            values = start + step
            if step.any():
                points = self.problem.move_points(
                    self.state.points, system.predict_point_steps(values - self.values)
                )
                trial = self.problem.linearise(*self.unpack(values), points)
                trial = self.problem.step_points(trial, self.noise)
            data_cost = self.problem.compute_costs(trial, self.noise).sum()
            trial_cost = self.data_weight * data_cost + self._evaluate_prior(values)[0]
            return np.r_[np.sqrt(trial_cost), np.zeros(size)]

        def compute_jacobian(step: Array) -> Array:
            """Called only for an accepted step, directly after its residuals."""
            nonlocal system
            if trial is not self.state:
                self.values, self.state = start + step, trial
                system = self.problem.reduce(trial, self.noise, self.free)
            _, gradient, hessian = self._evaluate_prior(self.values)
            self.hessian = hessian + self.data_weight * system.hessian
            first_row = (gradient + self.data_weight * system.gradient) / np.sqrt(trial_cost)
            remainder = self.hessian - np.outer(first_row, first_row)
            eigenvalues, vectors = np.linalg.eigh(remainder * np.outer(self.scales, self.scales))
            square_root = np.sqrt(eigenvalues.clip(0))[:, None] * vectors.T / self.scales
            return np.vstack([first_row, square_root])

        scipy.optimize.least_squares(
            compute_residuals,
            np.zeros(size),
            compute_jacobian,
            x_scale=self.scales,
            ftol=_COST_TOLERANCE,
            max_nfev=max_steps + 1,
        )
        self._estimate_noise()

    def _estimate_noise(self) -> None:
        self.noise = max(_compute_median_error(self.state), _MIN_NOISE)

    def _evaluate_prior(self, values: Array) -> tuple[float, Array, Array]:
        """The cost, and half of its gradient and Hessian.

        The pose's cost grows linearly, so one moved camera takes its whole correction and the
        others stay. The other parameters are Gaussian; a log length has a unit deviation.
        """
        parameters, log_lengths = self.unpack(values)
        scores = np.einsum("vij,vj->vi", self.prior_matrices, parameters - self.prior_means)
        pose_norms = np.hypot(np.linalg.norm(scores[:, :6], axis=1), _PRIOR_SMOOTHING)
        weighted = self.prior_matrices.copy()
        weighted[:, :6] /= pose_norms[:, None, None]
        blocks = weighted.swapaxes(1, 2) @ self.prior_matrices
        length_scores = (log_lengths - self.problem.initial_log_lengths).ravel()
        return (
            2 * pose_norms.sum() + (scores[:, 6:] ** 2).sum() + length_scores @ length_scores,
            np.r_[np.einsum("vij,vi->vj", weighted, scores)[self.free], length_scores],
            scipy.linalg.block_diag(
                *(block[np.ix_(mask, mask)] for block, mask in zip(blocks, self.free, strict=True)),
                np.eye(len(length_scores)),
            ),
        )


def _compute_median_error(state: Linearisation) -> float:
    squares = np.concatenate([view.squared_errors for view in state.views])
    return float(np.sqrt(np.median(squares)))
