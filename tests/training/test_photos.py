"""Training examples from COCO keypoint files."""

import json

import cv2
import numpy as np
import pytest

import mvps
from mvps import train
from mvps.core.skeleton import BODY14, select_joints
from mvps.evidence.parts.model_file import load_model
from mvps.synthetic.portraits import portrait
from mvps.training.photos import load_photos

# A person seen from the front, at 100 pixels per metre.
WAIST_UP = {
    "left_ear": (107, 40),
    "right_ear": (93, 40),
    "left_shoulder": (118, 59),
    "right_shoulder": (82, 59),
    "left_elbow": (118, 88),
    "right_elbow": (82, 88),
    "left_wrist": (118, 113),
    "right_wrist": (82, 113),
}


def write_photos(directory, joint_names, people_by_image, images):
    (directory / "photos").mkdir()
    annotations = []
    for index, (people, image) in enumerate(zip(people_by_image, images, strict=True)):
        cv2.imwrite(str(directory / "photos" / f"{index}.png"), image)
        for joints in people:
            keypoints = np.nan_to_num(np.column_stack([joints, 2 + 0 * joints[:, 0]]))
            annotations.append(
                {"image_id": index, "category_id": 1, "keypoints": keypoints.ravel().tolist()}
            )
    document = {
        "info": {"description": "test photos"},
        "images": [{"id": index, "file_name": f"{index}.png"} for index in range(len(images))],
        "annotations": annotations,
        "categories": [{"id": 1, "keypoints": list(joint_names)}],
    }
    (path := directory / "photos.json").write_text(json.dumps(document))
    return path


def test_head_and_scale_are_inferred_and_sparse_labels_become_bystanders(tmp_path):
    subject = np.array(list(WAIST_UP.values()), float)
    bystander = np.where(np.arange(8)[:, None] < 4, subject + (60, 0), np.nan)
    path = write_photos(tmp_path, WAIST_UP, [[subject, bystander]], [np.zeros((130, 200, 3), "u1")])
    (example,) = load_photos(path)
    assert example.pixels_per_metre == pytest.approx(100)
    joints = select_joints(example.joints, example.joint_names, ("neck", "head_top", "left_hip"))
    np.testing.assert_allclose(joints, [(100, 51), (100, 28), (np.nan, np.nan)], atol=0.1)
    assert example.others[0, example.joint_names.index("left_shoulder")].tolist() == [178, 59]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"images": []}', "not COCO keypoint annotations"),
        ('{"images": [], "annotations": [], "categories": []}', "no person has left_shoulder"),
    ],
)
def test_unusable_file_is_rejected(tmp_path, content, message):
    (path := tmp_path / "photos.json").write_text(content)
    with pytest.raises(mvps.InputError, match=f"photos.json: .*{message}"):
        load_photos(path)


def test_model_trains_on_partially_labelled_photos(tmp_path):
    rng = np.random.default_rng(0)
    examples = [portrait(stream, None, []) for stream in rng.spawn(30)]
    people = [[np.where(rng.random((14, 1)) < 0.1, np.nan, x.joints)] for x in examples]
    path = write_photos(tmp_path, BODY14.joints, people, [x.image for x in examples])
    arguments = ["--photos", str(path), "--effort", "0.01", "--no-renderings"]
    assert train.main([*arguments, "--out", str(tmp_path / "model.npz")]) == 0
    assert load_model(tmp_path / "model.npz").trained_on == "test photos"
