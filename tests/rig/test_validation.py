import numpy as np

from mvps.rig.validation import GEOMETRY_THRESHOLDS, is_improvement, select_held_out

BEFORE = np.log(np.random.default_rng(0).uniform(0.15, 0.25, (48, 1)))
HELD_OUT = select_held_out(48)[:, None]


def test_gain_on_held_out_frames_passes():
    assert is_improvement(BEFORE, BEFORE - HELD_OUT, GEOMETRY_THRESHOLDS)


def test_gain_on_fitting_frames_alone_fails():
    assert not is_improvement(BEFORE, BEFORE - np.where(HELD_OUT, 0.01, 2), GEOMETRY_THRESHOLDS)


def test_gain_in_few_frames_fails():
    gains = np.where(np.arange(48)[:, None] < 8, 9.0, 0.001)
    assert not is_improvement(BEFORE, BEFORE - gains, GEOMETRY_THRESHOLDS)


def test_gain_with_varying_bone_lengths_fails():
    assert not is_improvement(BEFORE, BEFORE - 1, GEOMETRY_THRESHOLDS, (0.04, 0.08))
