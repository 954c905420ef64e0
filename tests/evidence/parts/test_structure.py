"""The dense single-view model against its own energy, written out as full tables."""

import numpy as np
import pytest

from mvps.core.skeleton import BODY14, Skeleton
from mvps.evidence.parts.anatomy import convert_to_observer_centric, get_classifier_names
from mvps.evidence.parts.messages import SHIFT_COST
from mvps.evidence.parts.planes import Grid
from mvps.evidence.parts.shape_context import ROTATIONS, rotate_vectors
from mvps.evidence.parts.spatial import Spatial, learn_spatial
from mvps.evidence.parts.structure import Structure

FORK = Skeleton.from_bones(
    "fork", ["neck", "left_knee", "right_knee"], {"left_knee": ("neck", 0.4)}
)
GRID = Grid(5, 6)


def build_scores(fill):
    names = sorted({n for j in range(3) for n in get_classifier_names(FORK, j) if n})
    shapes = {n: (1 if "upright" in n else ROTATIONS, GRID.rows, GRID.stride) for n in names}
    return {name: fill(shape).astype(np.float32) for name, shape in shapes.items()}


def compute_edge_table(spatial, stick, joint):
    """[parent rotation, y, x, child rotation, y, x], by trying every component and shift."""
    table = np.full((ROTATIONS, GRID.rows, GRID.columns) * 2, -np.inf)
    weight, flat = spatial.weight[joint], stick.reshape(ROTATIONS, -1)
    for r, y, x, k, dy, dx in np.ndindex(ROTATIONS, GRID.rows, GRID.columns, 2, 3, 3):
        anchor = np.array([x + dx - 1, y + dy - 1])
        rotated = rotate_vectors(spatial.offset[joint, k], np.array(r))
        px, py = anchor + np.rint(rotated).astype(int)
        cell, middle = (int(p @ (1, GRID.stride)) for p in (anchor, anchor + np.rint(rotated / 2)))
        on_grid = min(cell, middle) >= 0 and max(cell, middle) < flat.shape[1]
        if on_grid and 0 <= px < GRID.columns and 0 <= py < GRID.rows:
            score = weight[2] * flat[r, middle] + weight[3] * spatial.rotation_table[joint, :, r]
            score += weight[4] * spatial.log_prior[joint, k] - SHIFT_COST * (
                abs(dx - 1) + abs(dy - 1)
            )
            table[:, py, px, r, y, x] = np.maximum(table[:, py, px, r, y, x], score)
    return table.reshape(ROTATIONS * GRID.rows * GRID.columns, -1)


@pytest.mark.parametrize("seed", range(2))
def test_max_marginals_and_the_best_pose_match_full_tables(seed):
    rng = np.random.default_rng(seed)
    spatial = Spatial(
        FORK,
        rng.normal(size=(3, ROTATIONS, ROTATIONS)),
        rng.normal(0, 1.5, (3, 2, 2)),
        rng.normal(size=(3, 2)),
        rng.uniform(0.5, 1.5, (3, 5)),
    )
    scores = build_scores(lambda shape: rng.normal(size=shape))
    unary = []
    for j, weight in enumerate(spatial.weight):
        oriented, upright, _ = get_classifier_names(FORK, j)
        score = weight[0] * scores[oriented] + weight[1] * scores[upright]
        score = score + (j == 0) * weight[3] * spatial.rotation_table[0, 0, :, None, None]
        unary.append(score[..., : GRID.columns].ravel())
    a, b = (compute_edge_table(spatial, scores["stick/knee"], j) + unary[j] for j in (1, 2))
    expected = [
        unary[0] + a.max(axis=1) + b.max(axis=1),
        (a + (unary[0] + b.max(axis=1))[:, None]).max(axis=0),
        (b + (unary[0] + a.max(axis=1))[:, None]).max(axis=0),
    ]
    expected = np.reshape(expected, (3, ROTATIONS, GRID.rows, GRID.columns)).max(axis=1)

    structure = Structure(spatial, scores, GRID)
    marginals = structure.compute_max_marginals(structure.create_bias())[..., : GRID.columns]
    # Shifts through the padding above and below are the only paths that the tables lack.
    np.testing.assert_allclose(marginals, expected, atol=1e-3)
    layout = structure.find_best_layout(structure.create_bias())
    x, y = structure.positions[layout.cell].T
    root, left, right = (layout.rotation * GRID.rows + y) * GRID.columns + x
    assert unary[0][root] + a[root, left] + b[root, right] == pytest.approx(
        expected.max(), abs=1e-3
    )
    assert layout.score == pytest.approx(expected.max(), abs=1e-3)


def test_repulsion_sends_the_second_leg_to_the_weaker_limb():
    offset = np.tile([[-3.0, 0], [-4.0, 0]], (3, 1, 1))
    spatial = Spatial(FORK, np.zeros((3, 16, 16)), offset, np.zeros((3, 2)), np.ones((3, 5)))
    scores = build_scores(np.zeros)
    scores["joint/neck"][:, 0, 2] = 9
    scores["joint/knee"][:, 3, 0], scores["joint/knee"][:, 3, 5] = 5, 4.3
    structure = Structure(spatial, scores, GRID)
    assert structure.positions[
        structure.find_best_layout(structure.create_bias()).cell[1:], 0
    ].tolist() == [0, 0]
    apart = structure.find_best_repelled_layout(structure.create_bias())
    assert sorted(structure.positions[apart.cell[1:], 0]) == [0, 5]


def build_standing_pose():
    right = [(-2, 28), (-2, 20), (-2, 12)], [(-4, 12), (-4, 7), (-4, 1)]
    sides = [[*limb, *[(-x, y) for x, y in limb[::-1]]] for limb in right]
    return np.array([*sides[0], *sides[1], (0, 0), (0, -5)], float)


def test_back_view_is_converted_to_observer_centric_sides():
    front = build_standing_pose()[None]
    np.testing.assert_array_equal(convert_to_observer_centric(BODY14, front), front)
    np.testing.assert_array_equal(
        convert_to_observer_centric(BODY14, front[:, BODY14.twins]), front
    )


def test_the_spatial_model_learns_lengths_and_angles():
    cells = build_standing_pose() + np.random.default_rng(0).normal(0, 0.2, (300, 14, 2))
    spatial = learn_spatial(BODY14, cells)
    np.testing.assert_allclose(spatial.offset[0].mean(axis=0), (-8, 0), atol=0.3)
    assert spatial.rotation_table[0, 4].argmax() == 4  # a shin hangs below a hanging thigh
