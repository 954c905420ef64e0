"""The pictorial structure of one view (Amin et al.'s Eq. 1), solved densely by max-product."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mvps.evidence.parts import messages
from mvps.evidence.parts.anatomy import find_free_limbs, get_classifier_names
from mvps.evidence.parts.planes import Grid
from mvps.evidence.parts.shape_context import ROTATIONS, rotate_vectors
from mvps.evidence.parts.spatial import TERMS, Spatial
from mvps.runtime.arrays import Array

_REPULSION = 1.6  # the cost of a joint that coincides with its mirror joint
_REPULSION_RADIUS = 2.0  # cells


class Layout(NamedTuple):
    """A pose: for each joint its rotation, flat cell, mixture component and stick's flat cell."""

    score: float
    rotation: Array
    cell: Array
    component: Array
    stick_cell: Array


class Structure:
    """One image's model. ``scores`` maps classifier names to margins (rotations, rows, stride).

    Methods take ``bias`` (J, cells), which is added to the joints' scores at every rotation.
    """

    def __init__(self, spatial: Spatial, scores: Mapping[str, Array], grid: Grid) -> None:
        self.spatial, self.grid, self.skeleton = spatial, grid, spatial.skeleton
        cells = grid.rows * grid.stride
        self.positions = np.stack(np.divmod(np.arange(cells), grid.stride)[::-1], axis=-1)
        self._padding = np.where(self.positions[:, 0] < grid.columns, 0, messages.IMPOSSIBLE)
        zero_map = np.zeros((ROTATIONS, cells), np.float32)
        self._maps = [
            [
                scores[name].reshape(-1, cells) if name else zero_map
                for name in get_classifier_names(self.skeleton, joint)
            ]
            for joint in range(len(self.skeleton.joints))
        ]
        weight = self._weight = spatial.weight.astype(np.float32)
        rotated_offsets = rotate_vectors(spatial.offset[:, None], np.arange(ROTATIONS)[:, None])
        parent_offset, stick_offset = (
            np.rint(rotated_offsets * fraction).astype(int) @ (1, grid.stride)
            for fraction in (1, 0.5)
        )
        rotation_table = (spatial.rotation_table * weight[:, 3, None, None]).astype(np.float32)
        log_prior = (spatial.log_prior * weight[:, 4, None]).astype(np.float32)
        self._edges: list[tuple[Array, float, Array, Array, Array, Array, int]] = [
            (
                maps[2],
                weight[j, 2],
                rotation_table[j],
                log_prior[j],
                parent_offset[j],
                stick_offset[j],
                grid.stride,
            )
            for j, maps in enumerate(self._maps)
        ]

    def create_bias(self) -> Array:
        return np.zeros((len(self._maps), len(self.positions)), np.float32)

    def _send_to_root(self, bias: Array) -> tuple[Array, Array]:
        """The pass to the root: each joint's belief from its subtree, and its message."""
        # One block: freeing it tells the allocator to keep, not to unmap, this much memory.
        beliefs, sent_messages = np.empty(
            (2, len(bias), ROTATIONS, len(self.positions)), np.float32
        )
        for joint, (oriented, upright, _) in enumerate(self._maps):
            fixed = upright[0] * self._weight[joint, 1] + bias[joint] + self._padding
            messages.compute_joint_scores(oriented, self._weight[joint, 0], fixed, beliefs[joint])
        root, *others = self.skeleton.order
        beliefs[root] += self._edges[root][2][0, :, None]
        for joint in reversed(others):
            messages.send_to_parent(beliefs[joint], sent_messages[joint], *self._edges[joint])
            beliefs[self.skeleton.parents[joint]] += sent_messages[joint]
        return beliefs, sent_messages

    def compute_max_marginals(self, bias: Array) -> Array:
        """The score (J, rows, stride) of the best pose that puts each joint at each cell."""
        beliefs, sent_messages = self._send_to_root(bias)
        for joint in self.skeleton.order[1:]:
            cavity = np.subtract(
                beliefs[self.skeleton.parents[joint]],
                sent_messages[joint],
                out=sent_messages[joint],
            )
            beliefs[joint] += messages.send_to_child(cavity, *self._edges[joint])
        best = beliefs.max(axis=1)
        return best.reshape(len(best), self.grid.rows, self.grid.stride)

    def find_best_layout(self, bias: Array) -> Layout:
        """The tree's exact optimum."""
        beliefs, _ = self._send_to_root(bias)
        root, *others = self.skeleton.order
        states = np.zeros((len(beliefs), 4), np.int64)
        states[root, :2] = np.unravel_index(beliefs[root].argmax(), beliefs[root].shape)
        for joint in others:
            rotation, cell = states[self.skeleton.parents[joint], :2]
            edge = self._edges[joint]
            states[joint] = messages.find_best_child(beliefs[joint], rotation, cell, *edge)
        return Layout(float(beliefs[root].max()), *states.T)

    def find_best_repelled_layout(self, bias: Array) -> Layout:
        """The best pose with repulsion between mirror joints, by re-solving one side at a time."""
        flip_indices = self.skeleton.twins
        limbs = find_free_limbs(self.skeleton)

        def compute_repulsion(layout: Layout, joints: Array) -> Array:
            differences = (
                self.positions[None] - self.positions[layout.cell[flip_indices[joints]], None]
            )
            repulsion = self.create_bias()
            repulsion[joints] = -_REPULSION * np.exp(
                -0.5 * (differences**2).sum(-1) / _REPULSION_RADIUS**2
            )
            return repulsion

        def rescore_layout(layout: Layout, repulsion: Array) -> Layout:
            change = compute_repulsion(layout, np.concatenate(limbs)) - repulsion
            return layout._replace(
                score=layout.score + change[range(len(flip_indices)), layout.cell].sum()
            )

        layout = rescore_layout(self.find_best_layout(bias), self.create_bias())
        for sides in np.ndindex(*[2] * len(limbs)):
            moving = [
                flip_indices[limb] if side else limb
                for limb, side in zip(limbs, sides, strict=True)
            ]
            repulsion = compute_repulsion(layout, np.concatenate(moving))
            layout = max(
                layout,
                rescore_layout(self.find_best_layout(bias + repulsion), repulsion),
                key=lambda x: x.score,
            )
        return layout

    def compute_terms(self, layout: Layout) -> Array:
        """A pose's unweighted score (J, TERMS), without the shift costs."""
        terms = np.zeros((len(self._maps), len(TERMS)))
        for joint, (oriented, upright, stick) in enumerate(self._maps):
            rotation, cell, component, stick_cell = (column[joint] for column in layout[1:])
            parent = self.skeleton.parents[joint]
            terms[joint] = (
                oriented[rotation, cell],
                upright[0, cell],
                stick[rotation, stick_cell],
                self.spatial.rotation_table[joint, layout.rotation[parent], rotation],
                self.spatial.log_prior[joint, component],
            )
        return terms
