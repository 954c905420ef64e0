import cv2
import numpy as np
import pytest
from skimage.draw import disk

from mvps.evidence.parts.boosting import LEAVES, NODES, Trees, compute_margins
from mvps.evidence.parts.classifier import FLOOR, Classifier
from mvps.evidence.parts.planes import FIGURE, MAGNITUDE, ORIENTATIONS, compute_planes
from mvps.evidence.parts.pooling import pool_channels
from mvps.evidence.parts.shape_context import (
    ROTATIONS,
    compute_addresses,
    mirror_features,
    read_features,
    sample_features,
)
from mvps.training.classifiers import _mine_negatives


def generate_texture(seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (12, 12, 3), np.uint8)
    return cv2.resize(coarse, (128, 128), interpolation=cv2.INTER_CUBIC)


def read_image_features(image, features, samples):
    planes = compute_planes(np.ascontiguousarray(image))
    addresses = compute_addresses(features, planes.grid, ROTATIONS)
    rows = np.array([(0, *sample) for sample in samples])
    return read_features(planes.data[None], planes.grid.stride, addresses, rows).astype(float)


@pytest.mark.parametrize("rotation", range(ROTATIONS))
def test_features_are_invariant_in_the_part_frame(rotation):
    angle = 2 * np.pi * rotation / ROTATIONS
    y, x = np.indices((128, 128)) - 64.5
    step = (x * np.cos(angle) + y * np.sin(angle) - 12).clip(-1, 1)
    image = np.repeat((128 + 80 * step).astype(np.uint8)[..., None], 3, axis=2)
    on_edge = np.array([(c, 0, 12, 0) for c in range(ORIENTATIONS)], np.int8)
    assert read_image_features(image, on_edge, [(16, 16, rotation)]).argmax() == 0
    across = np.array([(MAGNITUDE, 0, x, 0) for x in (-12, 0, 12, 24)], np.int8)
    assert read_image_features(image, across, [(16, 16, rotation)]).argmax() == 2


def test_mirrored_features_read_the_mirror_image():
    features = sample_features(np.random.default_rng(0), 400, (20, 20), (0.4, 0.4, 0.2), FIGURE)
    image = generate_texture()
    # Rolled so that cell 16 stays on the same point of the image.
    flipped = np.roll(image[:, ::-1], 2, axis=1)
    plain = read_image_features(image, features, [(16, 16, 0)])
    assert (
        np.abs(
            plain - read_image_features(flipped, mirror_features(features), [(16, 16, 0)])
        ).mean()
        < 2
    )


def test_the_figure_channel_marks_the_colour_at_the_centre():
    image = np.full((128, 128, 3), (40, 120, 40), np.uint8)
    image[disk((64, 64), 14)] = image[disk((20, 100), 6)] = 30, 30, 200
    far_red, near_green = read_image_features(
        image, np.array([(FIGURE, 0, 0, 0)], np.int8), [(25, 5, 0), (16, 9, 0)]
    )[0]
    assert far_red > near_green + 60


@pytest.mark.parametrize("tree_count", [5, 40])
def test_dense_scores_match_per_window_evaluation(tree_count):
    rng = np.random.default_rng(tree_count)
    features = sample_features(rng, tree_count * NODES, (30, 22), (0.4, 0.4, 0.2))
    threshold = rng.integers(-80, 40, (tree_count, NODES), np.int8)
    leaf = rng.integers(-60, 64, (tree_count, LEAVES), np.int8)
    classifier = Classifier(features.reshape(tree_count, NODES, 4), threshold, leaf, ROTATIONS)
    planes = compute_planes(generate_texture())
    windows = np.indices((ROTATIONS, 32, 32)).reshape(3, -1)
    values = read_image_features(generate_texture(), features, windows[::-1].T).astype(np.int8)
    nodes = np.arange(tree_count * NODES).reshape(tree_count, NODES)
    expected = compute_margins(Trees(nodes, threshold, leaf), values).reshape(ROTATIONS, 32, 32)
    scores = classifier.score(planes)
    np.testing.assert_array_equal(scores[..., :32], np.maximum(expected, FLOOR))
    assert (scores[..., 32:] == FLOOR).all()
    for x, y in (0, 31), (7, 9), (31, 0):
        assert classifier.compute_margin(planes, x, y) == expected[0, y, x]


@pytest.mark.parametrize("shape", [(8, 32), (40, 96)])
def test_pooling_matches_opencv(shape):
    channels = np.random.default_rng(0).uniform(0, 1, (2, *shape)).astype(np.float32)
    channels[1] = 400 * channels[1] - 200
    planes = np.zeros((2, 6, shape[0] // 2, shape[1] // 2), np.int8)
    pool_channels(channels, 1, planes)
    for channel, pooled, is_edge in zip(channels, planes, (True, False), strict=True):
        inner = cv2.GaussianBlur(channel, (3, 3), 0)
        middle = cv2.GaussianBlur(cv2.pyrDown(inner), (3, 3), 0)
        quarters = [inner[y::2, x::2] for y in (0, 1) for x in (0, 1)]
        rings = np.array([*quarters, middle, cv2.GaussianBlur(middle, (9, 9), 2.0)])
        levels = 150 * np.sqrt(rings) - 127 if is_edge else rings
        np.testing.assert_allclose(pooled, levels.clip(-127, 127), atol=1.001)


def test_mining_samples_by_boosting_weight_and_excludes_the_label():
    scores = np.zeros((1, 16, 16), np.float32)
    scores[0, 2:6, 2:6], scores[0, 12, 12] = 2.0, 2.5
    label, rotation = np.array([[12.0, 12.0]]), np.zeros(1, int)
    mined = np.concatenate(
        [_mine_negatives(scores.copy(), label, rotation, 0, p) for p in np.arange(50) / 50]
    )
    assert np.hypot(mined[:, 1] - 12, mined[:, 2] - 12).min() >= 2
    is_hard = mined[:, 4] == 2
    assert is_hard.mean() == pytest.approx(16 * np.e**2 / (16 * np.e**2 + 231), abs=0.03)
    assert mined[is_hard, 5].sum() / 50 == pytest.approx(16, rel=0.1)
