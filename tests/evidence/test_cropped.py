"""A user's detector on person crops."""

import numpy as np
import pytest
from discs import JOINT_NAMES, MARKED_JOINTS, create_take, detect_discs
from walkers import build_cameras, compute_errors, simulate_walker

import mvps
from mvps.evidence.cropped import open_cropped
from mvps.evidence.protocol import Options
from mvps.pipeline import run_source

PERSON = simulate_walker((0, 0), (0.3, 0), 8, JOINT_NAMES)
TAKE = create_take(build_cameras(3), PERSON)


def test_detections_become_one_tracked_person(disc_detector):
    source = open_cropped(TAKE, Options(), detect_discs, "mediapipe33", size=320)
    poses = run_source(TAKE, source, smooth="none")
    assert poses.joint_names == JOINT_NAMES and poses.person.tolist() == [0] * len(PERSON)
    assert np.median(compute_errors(poses, PERSON)[:, MARKED_JOINTS]) < 0.004


def test_wrong_output_shape_is_rejected(disc_detector):
    with pytest.raises(mvps.InputError, match=r"must return \(17, 3\) or None, not \(1, 2\)"):
        open_cropped(TAKE, Options(), lambda crop: [[1, 2]], "coco17")


def test_skeleton_option_must_match_the_detector():
    with pytest.raises(mvps.InputError, match="skeleton is coco17, not body25"):
        open_cropped(TAKE, Options("body25"), lambda crop: None, "coco17")
