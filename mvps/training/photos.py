"""Labelled images from photographs in COCO's keypoint format."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from mvps.core.labelled import LabelledImage
from mvps.core.skeleton import BODY14, select_joints
from mvps.io.files import read_json, wrap_read_errors
from mvps.io.images import read_image
from mvps.io.limits import MAX_LARGE_FILE_BYTES
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.training.crops import compute_scale_estimates, estimate_scale

# Weights of the face's keypoints in the centre of the head, which lies between the ears.
_FACE_WEIGHTS = {"nose": 1, "left_eye": 1, "right_eye": 1, "left_ear": 3, "right_ear": 3}
_JOINT_NAMES = (*BODY14.joints, *_FACE_WEIGHTS)
_NECK, _HEAD_TOP = map(BODY14.joints.index, ("neck", "head_top"))
_SHOULDERS = [BODY14.joints.index(f"{side}_shoulder") for side in ("left", "right")]
_NECK_FRACTION = 0.42  # of the way from the shoulders' midpoint to the centre of the head
_HEAD_RADIUS = 0.12  # metres from the centre of the head to its top
_MIN_BONE_COUNT = 3  # fewer labelled bones do not determine the scale
_MIN_PIXELS_PER_METRE = 45.0  # a smaller person is too blurred at the model's scale
_OCCLUDED = 1  # COCO's visibility flag; 0 is unlabelled and 2 is visible


def load_photos(path: Path) -> list[LabelledImage]:
    """One example for each person with both shoulders and enough other joints labelled.

    Image paths are relative to the directory with the file's stem, or else to the file's own.
    """
    directory = path.with_suffix("") if path.with_suffix("").is_dir() else path.parent
    with wrap_read_errors(path, "COCO keypoint annotations"):
        document = read_json(path, MAX_LARGE_FILE_BYTES)
        names = {c["id"]: c["keypoints"] for c in document["categories"] if "keypoints" in c}
        file_names = {image["id"]: image["file_name"] for image in document["images"]}
        people_by_image: dict[Path, list[Array]] = defaultdict(list)
        for annotation in document["annotations"]:
            if joint_names := names.get(annotation["category_id"]):
                keypoints = np.reshape(annotation["keypoints"], (len(joint_names), 3)).astype(float)
                keypoints[keypoints[:, 2] == 0] = np.nan
                people_by_image[directory / file_names[annotation["image_id"]]].append(
                    select_joints(keypoints, joint_names, _JOINT_NAMES)
                )
    examples = [
        example
        for image_path, people in people_by_image.items()
        for example in _build_examples(read_image(image_path), np.array(people))
    ]
    if not examples:
        raise InputError(
            f"{path}: no person has left_shoulder, right_shoulder and {_MIN_BONE_COUNT} bones "
            f"labelled, at {_MIN_PIXELS_PER_METRE:g} pixels per metre or more"
        )
    return examples


def read_photo_credit(path: Path) -> str:
    """The file's ``info.description``, or else its name."""
    with wrap_read_errors(path, "COCO keypoint annotations"):
        return str(
            read_json(path, MAX_LARGE_FILE_BYTES).get("info", {}).get("description") or path.name
        )


def _build_examples(image: Array, people: Array) -> list[LabelledImage]:
    """``people`` (P, J, 3) holds x, y and the visibility flag."""
    candidates = [
        _infer_head(LabelledImage(image, person[:, :2], _JOINT_NAMES, person[:, 2] == _OCCLUDED))
        for person in people
    ]
    joints = np.array([candidate.joints for candidate in candidates])
    examples = []
    for index, example in enumerate(candidates):
        if (example.pixels_per_metre or 0) >= _MIN_PIXELS_PER_METRE:
            # Crops keep only the first few bystanders, so the nearest come first.
            others = np.delete(joints, index, axis=0)
            distances = np.linalg.norm(others - example.joints[_SHOULDERS[0]], axis=-1)
            order = np.argsort(np.fmin.reduce(distances, axis=1))
            examples.append(replace(example, others=others[order]))
    return examples


def _infer_head(example: LabelledImage) -> LabelledImage:
    """Add the scale, and an unlabelled neck and head top from the face and the shoulders."""
    joints = example.joints.copy()
    shoulders, face = joints[_SHOULDERS].mean(axis=0), joints[len(BODY14.joints) :]
    weights = np.array(list(_FACE_WEIGHTS.values())) * np.isfinite(face[:, 0])
    centre = weights @ np.nan_to_num(face) / weights.sum() if weights.any() else np.full(2, np.nan)
    if np.isnan(joints[_NECK, 0]):
        joints[_NECK] = shoulders + _NECK_FRACTION * (centre - shoulders)
    example = replace(example, joints=joints)
    if np.isnan(shoulders[0]) or len(compute_scale_estimates(example)) < _MIN_BONE_COUNT:
        return example
    scale = estimate_scale(example)
    if np.isnan(joints[_HEAD_TOP, 0]):
        upward = (centre - shoulders) / (np.linalg.norm(centre - shoulders) + 1e-9)
        joints[_HEAD_TOP] = centre + _HEAD_RADIUS * scale * upward
    return replace(example, pixels_per_metre=scale)
