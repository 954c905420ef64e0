import pickle
from dataclasses import replace

import numpy as np
import pytest
from rigs import build_ring_rig
from takes import write_images, write_json, write_take

from mvps import InputError, Keypoints, load_take, reprojection_error, save_calibration, triangulate
from mvps.datasets.voxelpose import convert_detections
from mvps.io.deeplabcut import read_deeplabcut
from mvps.runtime.errors import CalibrationWarning

PERSON = [10, 20, 0.5, 30, 40, 0.25]
DETECTED, MISSING = np.reshape(PERSON, (2, 3)).tolist(), [np.nan, np.nan, 0]
ONE_ANIMAL = """scorer,net,net,net,net,net,net
bodyparts,nose,nose,nose,tail,tail,tail
coords,x,y,likelihood,x,y,likelihood
0,10,20,0.5,30,40,0.25
1,,,,30,40,0.25
"""


@pytest.fixture
def take_directory(tmp_path):
    save_calibration(build_ring_rig(("cam1", "cam2")), tmp_path / "calibration.toml")
    (tmp_path / "keypoints").mkdir()
    return tmp_path


def write_openpose(take_directory, camera, frame, *people):
    document = {"people": [{"pose_keypoints_2d": person} if person else {} for person in people]}
    write_json(
        take_directory / f"keypoints/{camera}_json/{camera}_{frame:04}_keypoints.json", document
    )


def test_from_array_removes_padding():
    array = np.full((2, 3, 2, 4, 2), np.nan)
    array[1, 0, 1], array[0, 2, 0, :2] = 5, 7
    keypoints = Keypoints.from_array(array, frames=[10, 20])
    assert (keypoints.frame.tolist(), keypoints.view.tolist()) == ([10, 20], [2, 0])
    np.testing.assert_equal(keypoints.points[0], [[7, 7, 1]] * 2 + [MISSING] * 2)
    assert len(Keypoints.from_array(np.ones((2, 3, 4, 3))).points) == 6
    with pytest.raises(InputError, match=r"joints, 2 or 3\), not \(3, 4, 2\)"):
        Keypoints.from_array(np.ones((3, 4, 2)))


def test_openpose_handles_empty_and_missing_frames(take_directory):
    write_openpose(take_directory, "cam01", 0, PERSON, None, [0, 0, 0, 30, 40, np.nan])
    write_openpose(take_directory, "cam02", 0, [0, 0, 0, *PERSON[3:]])
    for camera, frame in (("cam01", 1), ("cam02", 1), ("cam01", 2)):
        write_openpose(take_directory, camera, frame)
    take = load_take(take_directory)
    assert (take.frames.tolist(), take.footage, take.keypoints.joint_names) == ([0, 1], None, None)
    assert take.keypoints.view.tolist() == [0, 1]
    np.testing.assert_equal(take.keypoints.points, [DETECTED, [MISSING, DETECTED[1]]])


def test_coco_covers_omitted_frames(take_directory):
    for camera, ids in (("cam1", [7, 4, 5]), ("cam2", ["a/004.jpg", "a/005.jpg", "a/007.jpg"])):
        results = [{"image_id": i, "keypoints": PERSON[:5] + [2]} for i in ids]
        write_json(take_directory / f"keypoints/{camera}.json", results)
    take = load_take(take_directory, frames="5:")
    assert (take.frames.tolist(), take.keypoints.frame.tolist()) == ([5, 6, 7], [5, 5, 7, 7])
    assert take.keypoints.points[0, :, 2].tolist() == [0.5, 1]


@pytest.mark.parametrize(
    "text",
    [
        ONE_ANIMAL,
        "\ufeffMy trial\r\n\r\n" + ONE_ANIMAL.replace("\n", "\r\n") + ",,,,,,\r\n",
        ONE_ANIMAL.replace(",", ";").replace(".", ","),
        ONE_ANIMAL.replace(",", "\t").replace("coords\tx", "Coords\tX"),
    ],
)
def test_deeplabcut_csv_variants_are_equivalent(take_directory, text):
    (take_directory / "keypoints/a_cam1.csv").write_bytes(text.encode())
    swapped = ONE_ANIMAL.replace("nose,nose,nose,tail,tail,tail", "tail,tail,tail,nose,nose,nose")
    (take_directory / "keypoints/a_cam2.csv").write_text(swapped)
    keypoints = load_take(take_directory).keypoints
    assert keypoints.joint_names == ("nose", "tail")
    expected = [DETECTED, DETECTED[::-1], [MISSING, DETECTED[1]], [DETECTED[1], MISSING]]
    np.testing.assert_equal(keypoints.points, expected)


def test_deeplabcut_multi_animal_labels_are_read(tmp_path):
    (tmp_path / "a.csv").write_text(
        "scorer,,me,me,me,me,me,me\nindividuals,,a,a,b,b,single,single\n"
        "bodyparts,,nose,nose,nose,nose,feeder,feeder\ncoords,,x,y,x,y,x,y\n"
        "labeled-data,img012.png,1,2,3,4,5,6\n"
    )
    detections = read_deeplabcut(tmp_path / "a.csv")
    assert (detections.joint_names, detections.frame.tolist()) == (("nose",), [12, 12])
    assert detections.points.tolist() == [[[1, 2, 1]], [[3, 4, 1]]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("cam2.csv", "a,b\n1,2", "no row starts with 'coords'"),
        ("cam2.csv", ONE_ANIMAL + "2,1,1", "line 6: 3 cells, but the header has 7"),
        ("cam2.csv", ONE_ANIMAL.replace("10", "ten"), "line 4: .*'ten'"),
        ("cam2.csv", ONE_ANIMAL.replace("\n1,", "\n0,"), "frame 0 is on more than one line"),
        ("cam2.json", "[{", "not valid JSON"),
        ("cam2.json", "{}", "expected a list of detections"),
        ("cam2.json", '[{"keypoints": [1, 2, 3]}]', "'image_id' is missing"),
        ("cam2/0.json", '{"people": [{"pose_keypoints_2d": [1, 2]}]}', "2 numbers are not a list"),
        ("cam2/0.json", "[1]", "not OpenPose JSON"),
    ],
)
def test_malformed_file_error_names_file_and_cause(take_directory, name, text, message):
    (take_directory / "keypoints/cam1.csv").write_text(ONE_ANIMAL)
    path = take_directory / "keypoints" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        load_take(take_directory)


def test_normalised_coordinates_are_converted_to_pixels(take_directory):
    for camera in ("cam1", "cam2"):
        write_openpose(take_directory, camera, 0, [0.5, 0.25, 1])
    with pytest.warns(CalibrationWarning, match="normalised to 0-1"):
        assert load_take(take_directory, fps=30).keypoints.points[0].tolist() == [[31.5, 11.5, 1]]
    cameras = [replace(camera, size=None) for camera in build_ring_rig(("cam1", "cam2"))]
    save_calibration(cameras, take_directory / "calibration.toml")
    with pytest.raises(InputError, match="normalised to 0-1, and camera cam1 has no size"):
        load_take(take_directory)


def test_all_nan_person_of_other_length_is_dropped(take_directory):
    for camera in ("cam1", "cam2"):
        write_openpose(take_directory, camera, 0, [np.nan] * 3)
        write_openpose(take_directory, camera, 1, PERSON)
    keypoints = load_take(take_directory).keypoints
    assert (keypoints.frame.tolist(), keypoints.points.tolist()) == ([1, 1], [DETECTED] * 2)


def test_easymocap_accepts_keypoints2d_and_bare_list(take_directory):
    write_json(take_directory / "keypoints/cam1/0.json", [{"keypoints2d": DETECTED}])
    write_json(take_directory / "keypoints/cam2/0.json", {"annots": [{"keypoints2d": DETECTED}]})
    assert load_take(take_directory).keypoints.points.tolist() == [DETECTED] * 2


def test_directory_with_one_file_for_all_frames_is_read(take_directory):
    results = [{"image_id": f"{frame}.jpg", "keypoints": PERSON} for frame in (3, 4)]
    for camera in ("cam1", "cam2"):
        write_json(take_directory / f"keypoints/{camera}/alphapose-results.json", results)
    assert load_take(take_directory).keypoints.frame.tolist() == [3, 3, 4, 4]


def test_body_parts_may_differ_between_cameras(take_directory):
    (take_directory / "keypoints/cam1.csv").write_text(ONE_ANIMAL)
    text = ONE_ANIMAL.replace("nose", "paw").replace("tail", "Tail")
    (take_directory / "keypoints/cam2.csv").write_text(text)
    take = load_take(take_directory)
    assert take.keypoints.joint_names == ("nose", "tail", "paw")
    expected = [[*DETECTED, MISSING], [MISSING, *DETECTED[::-1]]]
    np.testing.assert_equal(take.keypoints.points[:2], expected)
    assert "Only one camera has the joints nose, paw." in take.notes
    (take_directory / "keypoints/cam2.csv").write_text(text.replace("Tail", "ear"))
    with pytest.raises(InputError, match=r"cam1.csv: none of its joints \(nose, tail\)"):
        load_take(take_directory)


@pytest.mark.parametrize(("scale", "expected"), [(1, 0.5), (1.2, 0.6), (8, 0.5), (0.01, 0.5)])
def test_scores_are_scaled_only_if_not_probabilities(take_directory, scale, expected):
    results = [
        {"image_id": frame, "keypoints": [10, 20, 0.5 * scale, 30, 40, scale]}
        for frame in range(50)
    ]
    for camera in ("cam1", "cam2"):
        write_json(take_directory / f"keypoints/{camera}.json", results)
    np.testing.assert_allclose(load_take(take_directory).keypoints.points[0, :, 2], [expected, 1])


def test_frame_count_does_not_grow_with_frame_numbers(take_directory):
    results = [{"image_id": frame, "keypoints": PERSON} for frame in (*range(100), 999_999)]
    for camera in ("cam1", "cam2"):
        write_json(take_directory / f"keypoints/{camera}.json", results)
    take = load_take(take_directory)
    assert take.frames.tolist() == [*range(1099), 999_999] and len(take.keypoints.points) == 202


def test_unix_times_in_file_names_are_paired(take_directory):
    for camera, start_ms in (("cam1", 1_600_000_000_000), ("cam2", 1_600_000_000_027)):
        for frame in range(4):
            write_openpose(take_directory, camera, start_ms + 20 * frame, [10 + frame, 20, 1])
    take = load_take(take_directory)
    assert (take.fps, take.frames.tolist()) == (50, [1, 2, 3])
    assert take.keypoints.points[:, 0, 0].tolist() == [11, 10, 12, 11, 13, 12]


def test_pixel_evidence_does_not_read_keypoints(take_directory):
    write_take(take_directory, build_ring_rig(("cam1", "cam2")))
    for camera in ("cam1", "cam2"):
        (take_directory / f"keypoints/{camera}.json").write_text("broken")
    assert load_take(take_directory, evidence="pixels").keypoints is None
    take = load_take(take_directory, frames="0:3")
    assert len(list(take.images())) == 3
    with pytest.raises(InputError, match="cam1.json: not valid JSON"):
        len(take.keypoints.points)


def test_evidence_selects_frames(take_directory):
    for camera in ("cam1", "cam2"):
        write_images(take_directory / "images" / camera, [1])
        for frame in range(3):
            write_openpose(take_directory, camera, frame, PERSON)
    assert load_take(take_directory).frames.tolist() == [0, 1, 2]
    assert load_take(take_directory, evidence="pixels").frames.tolist() == [1]
    write_images(take_directory / "images/cam2", [1], size=(32, 24))
    with pytest.raises(InputError, match="the scale of its keypoints is unknown"):
        load_take(take_directory)


@pytest.mark.parametrize("protocol", [2, 3, 5])
def test_voxelpose_detections_are_converted(take_directory, protocol):
    forms = [np.float32(DETECTED), np.asfortranarray(DETECTED), DETECTED]
    people = [{"pred": form, "score": np.float32(1)} for form in forms]
    path = take_directory / "pred.pkl"
    path.write_bytes(pickle.dumps({"1_300": people, "2_300": people[:1], "2_301": []}, protocol))
    convert_detections(path, take_directory)
    keypoints = load_take(take_directory).keypoints
    assert (keypoints.frame.tolist(), keypoints.view.tolist()) == ([300] * 4, [0, 0, 0, 1])
    assert keypoints.points.tolist() == [DETECTED] * 4
    with pytest.raises(InputError, match="already contains keypoints"):
        convert_detections(path, take_directory)


@pytest.mark.parametrize(
    ("pred", "message"),
    [
        (print, "refers to builtins.print"),
        (np.array(DETECTED, object), "contains an array of object"),
    ],
)
def test_pickle_with_objects_is_rejected(take_directory, pred, message):
    (take_directory / "pred.pkl").write_bytes(pickle.dumps({"0_0": [{"pred": pred}]}))
    with pytest.raises(InputError, match=f"pred.pkl: {message}"):
        convert_detections(take_directory / "pred.pkl", take_directory)


def test_fly_reprojection_error_is_below_aniposelib(data_root):
    take = load_take(data_root / "takes/fly")
    pixels = take.keypoints.points.reshape(500, 3, 12, 3).swapaxes(0, 1)[..., :2]
    errors = reprojection_error(take.cameras, pixels, triangulate(take.cameras, pixels))
    assert np.nanmedian(errors) < 1.42
