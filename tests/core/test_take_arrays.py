import numpy as np
import pytest
from rigs import build_ring_rig, build_standing_poses

import mvps
from mvps.core.take import prepare_take
from mvps.runtime.errors import CalibrationWarning

ARRAY = np.full((4, 3, 2, 2), 20.0)  # frames, views, joints, xy


def test_take_converts_keypoint_array():
    assert mvps.Take(cameras=build_ring_rig(), keypoints=ARRAY).frames.tolist() == [0, 1, 2, 3]
    take = mvps.Take("walk", build_ring_rig(), range(300, 304), keypoints=ARRAY)
    assert take.keypoints.frame.tolist() == np.repeat(take.frames, 3).tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cameras": ()}, "a take needs cameras"),
        ({"keypoints": ARRAY.swapaxes(0, 1)}, "4 views on axis 1, but there are 3 cameras"),
        ({"keypoints": [[1], [1, 2]]}, "padded with NaN"),
        ({"frames": [0, 1]}, "2 frame numbers for 4 frames"),
        ({"frames": [0, 0.04, 0.08, 0.12]}, "frame numbers must be integers"),
        ({"frames": [3, 2, 1, 0]}, "increasing"),
        ({"keypoints": None}, "needs frames"),
    ],
)
def test_invalid_take_error_names_cause(arguments, message):
    with pytest.raises(mvps.InputError, match=message):
        mvps.Take(**{"cameras": build_ring_rig(), "keypoints": ARRAY} | arguments)


def test_disjoint_frame_numbers_are_rejected():
    take = mvps.Take(
        "walk", build_ring_rig(), range(300, 304), keypoints=mvps.Keypoints.from_array(ARRAY)
    )
    with pytest.raises(mvps.InputError, match="frames 300-303 and the keypoints have frames 0-3"):
        prepare_take(take)


def test_normalised_coordinates_are_converted_to_pixels():
    take = prepare_take(mvps.Take(cameras=build_ring_rig(), keypoints=ARRAY / 80))
    assert take.keypoints.points[0, 0].tolist() == [15.5, 11.5, 1]
    assert take.notes[0].category is CalibrationWarning and prepare_take(take) is take


@pytest.mark.parametrize("score", [mvps.pcp, mvps.score])
@pytest.mark.parametrize("frames", [None, np.arange(301)])
def test_scoring_rejects_shifted_frame_numbers(score, frames):
    poses, truth = (build_standing_poses(np.arange(301) + start, [0] * 301) for start in (0, 300))
    with pytest.raises(mvps.InputError, match="frames 0-300 and the labels frames 300-600"):
        score(poses, truth, frames=frames)


def test_scoring_accepts_run_that_covers_few_labels():
    poses, truth = (
        build_standing_poses(np.arange(305), [0] * 305),
        build_standing_poses(np.arange(300, 500), [0] * 200),
    )
    assert mvps.pcp(poses, truth, frames=poses.frame).mean == 100
