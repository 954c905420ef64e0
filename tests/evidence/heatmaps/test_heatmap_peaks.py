import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mvps.evidence.heatmaps.peaks import find_peaks

ROWS, COLUMNS = np.indices((48, 36))


def create_gaussian(x, y, sigma):
    return np.exp(-((COLUMNS - x) ** 2 + (ROWS - y) ** 2) / (2 * sigma**2))


@given(st.floats(1, 34), st.floats(1, 15), st.floats(0.8, 1.5))
def test_two_gaussians_are_located_exactly_in_order_of_height(x, y, sigma):
    heatmap = create_gaussian(x, y, sigma) + 0.4 * create_gaussian(35 - x, y + 25, sigma)
    cells, _ = find_peaks(np.log(heatmap + 1e-12)[None, None], 2)
    np.testing.assert_allclose(cells[0, 0], [[x, y], [35 - x, y + 25]], atol=1e-3)


@given(st.integers(0, 1000))
def test_peaks_match_greedy_suppression(seed):
    maps = np.random.default_rng(seed).normal(size=(3, 48, 36))
    cells, values = find_peaks(maps, 4)
    for heatmap, map_cells, map_values in zip(maps.copy(), cells, values, strict=True):
        for cell, value in zip(map_cells, map_values, strict=True):
            y, x = np.unravel_index(heatmap.argmax(), heatmap.shape)
            assert value == heatmap[y, x] and np.abs(cell - (x, y)).max() <= 0.5
            heatmap[(abs(ROWS - y) <= 3) & (abs(COLUMNS - x) <= 3)] = -np.inf
