"""The residuals of a bundle adjustment, and its normal equations with the points eliminated.

Points come in G groups of K that no residual connects: a single point, one person's joints in a
frame, or a board's corners. A group has D unknowns: its 3 K coordinates, or 6 if it is rigid.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # submodules load on first use

from mvps.core.camera import Camera
from mvps.core.statistics import compute_median
from mvps.rig.camera_parameters import project_with_jacobians
from mvps.runtime.arrays import Array

_CAUCHY_SCALE = 2.0  # multiples of the noise at which an observation has half its weight
_BEHIND_CAMERA_ERROR = 1e4  # pixels
_DAMPING = 1e-9  # relative; keeps a point with parallel rays from making the equations singular


@dataclass(frozen=True)
class Bones:
    """Index ``pairs`` (L, 2) into each group, whose distances are constant but unknown.

    Groups with the same value of ``subjects`` (G,) share their lengths; by default all do.
    ``tolerance`` is the standard deviation of a length, as a fraction of it.
    """

    pairs: Array
    subjects: Array | None = None
    tolerance: float = 0.05


class ViewResiduals(NamedTuple):
    """One view's weighted ``residuals`` (n, 2) and their derivatives."""

    residuals: Array
    squared_errors: Array
    by_point: Array
    by_parameter: Array


class Linearisation(NamedTuple):
    """The residuals at ``parameters`` (V, 16), ``log_lengths`` (S, L) and ``points`` (G, K, 3)."""

    parameters: Array
    log_lengths: Array
    points: Array
    views: list[ViewResiduals]
    bone_residuals: Array
    bone_slopes: Array


class ReducedSystem(NamedTuple):
    """Half the ``gradient`` (P,) and ``hessian`` (P, P) of the cost with optimal points."""

    gradient: Array
    hessian: Array
    point_solutions: Array

    def predict_point_steps(self, step: Array) -> Array:
        """The groups' steps (G, D) that accompany a ``step`` (P,) of the other unknowns."""
        return np.asarray(-self.point_solutions @ np.r_[step, 1.0])


class Problem:
    """The observations. The arguments are those of ``adjust_bundle``."""

    def __init__(
        self,
        cameras: Sequence[Camera],
        pixels: Array,
        weights: Array | None,
        velocities: Array | None,
        points: Array,
        bones: Bones | None,
        rigid: bool,
    ) -> None:
        self.cameras, self.rigid = cameras, rigid
        group_size = pixels.shape[1] if rigid or bones is not None else 1
        points = np.asarray(points, float).reshape(-1, group_size, 3)
        pixels = pixels.reshape(-1, len(cameras), 2)
        weights = (
            np.ones(pixels.shape[:2]) if weights is None else weights.reshape(pixels.shape[:2])
        )
        is_observed = np.isfinite(pixels).all(axis=-1) & (weights > 0)
        self.is_determined = np.isfinite(points).all(axis=-1)
        if not rigid:
            self.is_determined &= (is_observed.sum(axis=1) >= 2).reshape(-1, group_size)
        is_observed &= self.is_determined.reshape(-1, 1)
        self.initial_points = np.where(self.is_determined[..., None], points, 0)
        self.observation_count = int(is_observed.sum())
        weights = weights / compute_median(weights[is_observed].astype(float))
        velocities = np.zeros_like(pixels) if velocities is None else np.nan_to_num(velocities)
        self.indices = [np.flatnonzero(column) for column in is_observed.T]
        self.pixels, self.velocities, self.weights = (
            [values[indices, view] for view, indices in enumerate(self.indices)]
            for values in (pixels, velocities.reshape(pixels.shape), weights)
        )
        self._prepare_bones(bones or Bones(np.empty((0, 2), int)))

    def _prepare_bones(self, bones: Bones) -> None:
        group_count, group_size = self.is_determined.shape
        self.subjects = np.zeros(group_count, int)
        if bones.subjects is not None:
            self.subjects = np.unique(bones.subjects, return_inverse=True)[1]
        first, second = np.asarray(bones.pairs).T
        self.incidence = np.eye(group_size)[first] - np.eye(group_size)[second]
        lengths = np.linalg.norm(self.incidence @ self.initial_points, axis=-1)
        is_measured = self.is_determined[:, first] & self.is_determined[:, second] & (lengths > 0)
        self.bone_weights = is_measured / bones.tolerance
        log_lengths = np.log(np.where(is_measured, lengths, np.nan))
        self.initial_log_lengths = np.nan_to_num(
            [
                compute_median(log_lengths[self.subjects == subject], axis=0)
                for subject in range(self.subjects.max(initial=0) + 1)
            ]
        )

    def linearise(self, parameters: Array, log_lengths: Array, points: Array) -> Linearisation:
        views = []
        for view, camera in enumerate(self.cameras):
            pixels, by_point, by_parameter = project_with_jacobians(
                camera, parameters[view], points.reshape(-1, 3)[self.indices[view]]
            )
            by_parameter[..., -1] = -self.velocities[view]
            residuals = pixels - self.pixels[view] - parameters[view, -1] * self.velocities[view]
            is_invalid = ~(np.abs(residuals).sum(axis=1) < _BEHIND_CAMERA_ERROR)
            residuals[is_invalid] = _BEHIND_CAMERA_ERROR
            by_point[is_invalid] = by_parameter[is_invalid] = 0
            squares = np.einsum("nd,nd->n", residuals, residuals) * self.weights[view] ** 2
            views.append(ViewResiduals(residuals, squares, by_point, by_parameter))
        # Log lengths, so that the constraint does not favour a smaller world.
        vectors = self.incidence @ points
        squares = np.einsum("gld,gld->gl", vectors, vectors).clip(np.finfo(np.float32).tiny)
        residuals = self.bone_weights * (np.log(squares) / 2 - log_lengths[self.subjects])
        slopes = vectors * (self.bone_weights / squares)[..., None]
        return Linearisation(parameters, log_lengths, points, views, residuals, slopes)

    def compute_costs(self, state: Linearisation, noise: float) -> Array:
        """Each group's Cauchy cost (G,)."""
        costs = np.zeros(self.is_determined.size)
        for indices, view in zip(self.indices, state.views, strict=True):
            costs[indices] += np.log1p(view.squared_errors / (_CAUCHY_SCALE * noise) ** 2)
        bone_costs = np.log1p((state.bone_residuals / _CAUCHY_SCALE) ** 2).sum(axis=1)
        point_costs = costs.reshape(self.is_determined.shape).sum(axis=1)
        return np.asarray(_CAUCHY_SCALE**2 * (point_costs + bone_costs))

    def gather_errors(self, state: Linearisation) -> Array:
        """Unweighted errors (G K, V) in pixels."""
        errors = np.full((self.is_determined.size, len(self.cameras)), np.nan)
        for view, indices in enumerate(self.indices):
            errors[indices, view] = np.linalg.norm(state.views[view].residuals, axis=1)
        return errors

    def move_points(self, points: Array, steps: Array) -> Array:
        if not self.rigid:
            return np.asarray(points + steps.reshape(points.shape))
        centroids = points.mean(axis=1, keepdims=True)
        rotations = scipy.spatial.transform.Rotation.from_rotvec(steps[:, :3]).as_matrix()
        rotated = (points - centroids) @ rotations.swapaxes(1, 2)
        return np.asarray(rotated + centroids + steps[:, None, 3:])

    def step_points(self, state: Linearisation, noise: float) -> Linearisation:
        """One Gauss-Newton step of the points alone, in the groups whose cost it lowers."""
        steps = self.reduce(state, noise, None).predict_point_steps(np.empty(0))
        points = self.move_points(state.points, steps)
        stepped = self.linearise(state.parameters, state.log_lengths, points)
        is_worse = self.compute_costs(stepped, noise) > self.compute_costs(state, noise)
        stepped.points[is_worse] = state.points[is_worse]
        stepped.bone_residuals[is_worse] = state.bone_residuals[is_worse]
        stepped.bone_slopes[is_worse] = state.bone_slopes[is_worse]
        for indices, new_view, old_view in zip(
            self.indices, stepped.views, state.views, strict=True
        ):
            rows = np.flatnonzero(is_worse[indices // points.shape[1]])
            for new_values, old_values in zip(new_view, old_view, strict=True):
                new_values[rows] = old_values[rows]
        return stepped

    def reduce(self, state: Linearisation, noise: float, free: Array | None) -> ReducedSystem:
        """The Schur complement for the ``free`` (V, 16) parameters and the log lengths, with
        iteratively reweighted residuals. With ``free`` None, only the points are unknown."""
        group_count, group_size = self.is_determined.shape
        size = 0 if free is None else free.sum() + state.log_lengths.size
        # The last column of `coupling` and of `hessian` is the gradient.
        blocks = np.zeros((group_count * group_size, 3, 3))
        coupling = np.zeros((group_count * group_size, 3, size + 1))
        hessian, start = np.zeros((size, size + 1)), 0
        for view, (residuals, squares, by_point, by_parameter) in enumerate(state.views):
            indices = self.indices[view]
            weights = self.weights[view] ** 2 / (noise**2 + squares / _CAUCHY_SCALE**2)
            weighted = np.ascontiguousarray(by_point.swapaxes(1, 2)) * weights[:, None, None]
            blocks[indices] += weighted @ by_point
            coupling[indices, :, -1] += np.einsum("nkd,nd->nk", weighted, residuals)
            if free is not None and free[view].any():
                jacobian = np.ascontiguousarray(by_parameter[..., free[view]])
                columns = slice(start, start := start + jacobian.shape[-1])
                coupling[indices, :, columns] = weighted @ jacobian
                jacobian = jacobian.reshape(-1, jacobian.shape[-1])
                transposed = jacobian.T * np.repeat(weights, 2)
                hessian[columns, columns] = transposed @ jacobian
                hessian[columns, -1] = transposed @ residuals.ravel()
        blocks = blocks.reshape(group_count, group_size, 3, 3)
        coupling = coupling.reshape(group_count, 3 * group_size, size + 1)
        if self.rigid:
            blocks, coupling = _restrict_to_rigid_motion(state.points, blocks, coupling)
        else:
            matrices = np.zeros((group_count, group_size, 3, group_size, 3))
            np.einsum("gkikj->gkij", matrices)[...] = blocks
            blocks = matrices.reshape(group_count, 3 * group_size, 3 * group_size)
            if len(self.incidence):
                self._add_bone_terms(state, blocks, coupling, hessian)
        diagonals = np.einsum("gii->gi", blocks)
        diagonals += _DAMPING * diagonals.max(axis=1, keepdims=True) + (diagonals == 0)
        solutions = np.linalg.inv(blocks) @ coupling if size else np.linalg.solve(blocks, coupling)
        hessian -= (coupling.reshape(-1, size + 1).T @ solutions.reshape(-1, size + 1))[:-1]
        return ReducedSystem(hessian[:, -1], hessian[:, :-1], solutions)

    def _add_bone_terms(
        self, state: Linearisation, blocks: Array, coupling: Array, hessian: Array
    ) -> None:
        residuals = state.bone_residuals
        group_count, bone_count = residuals.shape
        weights = 1 / (1 + (residuals / _CAUCHY_SCALE) ** 2)
        jacobian = self.incidence[:, :, None] * state.bone_slopes[:, :, None]
        jacobian = jacobian.reshape(group_count, bone_count, -1)
        weighted = jacobian * weights[..., None]
        blocks += weighted.swapaxes(1, 2) @ jacobian
        coupling[..., -1] += np.einsum("gld,gl->gd", weighted, residuals)
        if len(hessian):
            first_column = len(hessian) - state.log_lengths.size
            columns = first_column + self.subjects[:, None] * bone_count + np.arange(bone_count)
            groups = np.arange(group_count)[:, None]
            coupling[groups, :, columns] = -weighted * self.bone_weights[..., None]
            np.add.at(hessian, (columns, columns), weights * self.bone_weights**2)
            np.add.at(hessian[:, -1], columns, -weights * self.bone_weights * residuals)


def _restrict_to_rigid_motion(points: Array, blocks: Array, coupling: Array) -> tuple[Array, Array]:
    """Change each group's unknowns to a rotation about its centroid and a translation."""
    basis = np.empty((*points.shape, 6))
    offsets = points - points.mean(axis=1, keepdims=True)
    basis[..., :3] = np.cross(offsets[..., None, :], np.eye(3))
    basis[..., 3:] = np.eye(3)
    shape = len(points), 3 * points.shape[1], 6
    transposed = basis.reshape(shape).swapaxes(1, 2)
    return transposed @ (blocks @ basis).reshape(shape), transposed @ coupling
