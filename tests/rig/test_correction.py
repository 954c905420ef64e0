import json
from dataclasses import replace

import numpy as np
import pytest
from faulty_rigs import TAKE
from walkers import build_cameras, build_take, simulate_detections, simulate_walker

import mvps
from mvps.core.take import ImageSequence
from mvps.rig import RigCorrection, apply_rig_correction, shift_take
from mvps.rig.correction import decode_correction, encode_correction
from mvps.rig.views import RotationChange, TimeSegment


def test_offsets_shift_footage_and_keypoints_alike():
    clip = ImageSequence({n: np.full((1, 1, 3), n, np.uint8) for n in range(120)}.get)
    take = replace(TAKE, footage=(clip, clip, clip, None))
    shifted = shift_take(take, {"cam1": 2, "cam2": -1})
    assert [i if i is None else i.max() for i in next(shifted.images([0]))] == [0, 2, None, None]
    old, new = take.keypoints, shifted.keypoints
    np.testing.assert_array_equal(new.points[new.view == 1], old.points[old.view == 1])
    np.testing.assert_array_equal(new.frame[new.view == 1], old.frame[old.view == 1] - 2)
    assert shift_take(take, {"cam1": 0}) is take


def test_fractional_offset_interpolates_each_person():
    rig, paths = build_cameras(2), [((0, -1), (1, 1)), ((-1, 1), (-1, -1))]
    doubled = simulate_detections(
        rig, *(simulate_walker(*path, frames=41) for path in paths), noise=0
    )
    detections = doubled[::2].copy()
    detections[1::2] = detections[1::2, :, ::-1]  # a detector lists people in no fixed order
    keypoints = shift_take(build_take(rig, detections), {"cam1": 0.5}).keypoints
    points = keypoints.points[(keypoints.view == 1) & (keypoints.frame == 4)]
    assert points == pytest.approx(doubled[9, 1], abs=0.05)


def test_footage_follows_the_time_map_the_mirror_and_the_rotation():
    camera = build_cameras(2)[0]
    image = np.zeros((*camera.size[::-1], 3), np.uint8)
    image[298:303, 198:203] = 255
    clip = ImageSequence({n: image // (n + 1) for n in range(4)}.get)
    take = build_take(
        build_cameras(2), np.tile([200, 300, 1.0], (4, 2, 17, 1)), footage=(clip, clip)
    )
    change = {
        "pixel_transform": (-1, 1, camera.size[0] - 1, 0, 0),
        "time_map": (TimeSegment(0, 0.4),),
        "rotation_change": RotationChange((0.02, 0.01, 0), 2, 9),
    }
    corrected = apply_rig_correction(
        take, RigCorrection.from_offsets(take).update_views({0: change})
    )
    for frame, (warped, _) in enumerate(corrected.images()):
        assert warped.max() == 255 // (round(0.4 * frame) + 1)
        y, x = np.argwhere(warped[..., 0] > warped.max() / 2).mean(axis=0)
        assert corrected.keypoints.in_frames([frame])[0][0, 0, :2] == pytest.approx([x, y], abs=0.6)


def test_json_round_trip_gives_the_same_take():
    changes = {
        0: {"source_view": 1, "camera": TAKE.cameras[0].scaled(2), "skipped_ranges": ((3, 9),)},
        1: {
            "source_view": 0,
            "time_map": (TimeSegment(0, 1, stop=50), TimeSegment(-2.5, 1, start=53)),
        },
        2: {"source_view": -1},
        3: {
            "pixel_transform": (2, 2, 0.5, 0.5, 0),
            "rotation_change": RotationChange((0, 0.1, 0), 5, 9),
        },
    }
    correction = replace(RigCorrection.from_offsets(TAKE).update_views(changes), unit="mm")
    decoded = decode_correction(json.loads(json.dumps(encode_correction(correction))))
    expected, actual = (apply_rig_correction(TAKE, c) for c in (correction, decoded))
    assert actual.unit == "mm" and 2 not in actual.keypoints.view
    np.testing.assert_array_equal(actual.keypoints.points, expected.keypoints.points)
    np.testing.assert_array_equal(actual.cameras[0].extrinsic, expected.cameras[0].extrinsic)
    with pytest.raises(mvps.InputError, match="rig_correction is malformed"):
        decode_correction({"views": [{}]})


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ({"left": 1}, "no camera 'left'; the take has cam0"),
        ({"cam1": 1, "1": 2}, "name camera cam1 twice"),
        ({"cam1": "2"}, "must be a number of frames"),
        ({"cam1": np.nan}, "must be a number of frames"),
        ({"cam1": 10**30}, "at most"),
    ],
)
def test_invalid_offsets_are_refused(offsets, message):
    with pytest.raises(mvps.InputError, match=message):
        shift_take(TAKE, offsets)
