"""Training crops: labelled images at the model's scale, jittered, with their planes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from joblib import Parallel, delayed

from mvps.core.labelled import LabelledImage
from mvps.core.skeleton import BODY14, UPPER_BODY, get_flip_indices, select_joints
from mvps.evidence.parts.anatomy import compute_leftward_offset, compute_torso_direction
from mvps.evidence.parts.model import CROP_SIZE, PIXELS_PER_METRE
from mvps.evidence.parts.planes import Grid, Planes, compute_planes, pixels_to_cells
from mvps.runtime.arrays import Array

JOINTS = tuple(dict.fromkeys(BODY14.joints + UPPER_BODY.joints))
_MAX_BYSTANDER_COUNT = 4


@dataclass(frozen=True)
class Framing:
    """A crop's scale and size, and the standard deviations of its jitter."""

    pixels_per_metre: float
    size: int
    log_scale: float = 0.08
    degrees: float = 9.0
    shift: float = 0.1  # metres
    recolour: bool = True


PART_FRAMING = Framing(PIXELS_PER_METRE, CROP_SIZE)


@dataclass(frozen=True, eq=False)
class Crops:
    """``planes`` (N, bytes); ``joints`` (N, JOINTS, 2) and ``others`` (N, P, JOINTS, 2) in cells.

    ``facing`` (N, 2) is how far the person faces the camera, and the image's right; 0 if unknown.
    ``source`` (N,) is the index of the labelled image, -1 for a background.
    """

    planes: Array
    grid: Grid
    joints: Array
    hidden: Array
    others: Array
    facing: Array
    source: Array

    def get_planes(self, index: int) -> Planes:
        return Planes(self.planes[index], self.grid)


def compute_scale_estimates(example: LabelledImage) -> Array:
    """Pixels per metre according to each long bone that is labelled."""
    body = select_joints(example.joints, example.joint_names, BODY14.joints)
    parent, child = np.transpose([bone for bone in BODY14.bones if BODY14.lengths[bone[1]] > 0.2])
    ratios = np.linalg.norm(body[parent] - body[child], axis=-1) / np.take(BODY14.lengths, child)
    return np.asarray(ratios[np.isfinite(ratios)])


def estimate_scale(example: LabelledImage) -> float:
    """Pixels per metre, as given or from the bones, which projection can only shorten."""
    return example.pixels_per_metre or float(np.quantile(compute_scale_estimates(example), 0.6))


def _estimate_facing(example: LabelledImage, joints: Array, scale: float) -> Array:
    if example.facing is not None:
        return np.array([-example.facing[2], example.facing[0]])
    upper = select_joints(joints, JOINTS, UPPER_BODY.joints)
    shoulder = UPPER_BODY.joints.index("left_shoulder")
    front = compute_leftward_offset(UPPER_BODY, upper, shoulder) / (0.36 * scale)
    # In profile, the nose is ahead of the ears and the knees bend forwards.
    face = select_joints(example.joints, example.joint_names, ("nose", "left_ear", "right_ear"))
    nose_offsets = (face[0, 0] - face[1:, 0]) / (0.1 * scale)
    legs = joints[:6].reshape(2, 3, 2)
    shin, thigh = legs[:, 0] - legs[:, 1], legs[:, 2] - legs[:, 1]
    bend = (shin[:, 0] * thigh[:, 1] - shin[:, 1] * thigh[:, 0]) * (1, -1) / (0.4 * scale) ** 2
    right = 1.5 * bend.sum() if bend.min() * bend.max() > -0.02 else 0.0
    if np.isfinite(nose_offsets).any():
        right = np.nanmean(nose_offsets)
    is_profile = abs(front) < 0.6 and compute_torso_direction(UPPER_BODY, upper)[1] > 0
    return np.nan_to_num([front, np.clip(right, -1, 1) if is_profile else 0.0])


def augment_colours(image: Array, rng: np.random.Generator) -> Array:
    """Random exposure, white balance, gamma, hue, saturation and focus."""
    levels = np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.2))
    gain = np.exp(
        rng.normal(0, rng.choice([0.04, 0.14]), 3)
        + rng.normal(-0.1, 0.2)
        - 0.7 * (rng.random() < 0.15)
    )
    image = cv2.LUT(image, (255 * levels * gain).clip(0, 255).astype(np.uint8)[None])
    saturation = rng.uniform(0.55, 1.3)
    hue = cv2.Rodrigues(np.full(3, rng.normal(0, 0.3) * (rng.random() < 0.4)))[0]
    image = cv2.transform(image, saturation * hue + (1 - saturation) / 3)
    if rng.random() < 0.25:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.2))
    return image


def sample_background_crop(
    backgrounds: Sequence[Array], size: int, rng: np.random.Generator
) -> Array:
    photo = backgrounds[int(rng.integers(len(backgrounds)))]
    side = int(min(photo.shape[:2]) * rng.uniform(0.3, 1))
    top, left = (rng.integers(extent - side + 1) for extent in photo.shape[:2])
    patch = photo[top : top + side, left : left + side][:, :: rng.choice([-1, 1])]
    return cv2.resize(patch, (size, size), interpolation=cv2.INTER_AREA)


def warp_image(image: Array, matrix: Array, size: int) -> Array:
    """A square under a similarity ``matrix`` (2, 3), without aliasing."""
    if (zoom := np.linalg.norm(matrix[0, :2])) < 0.8:
        image = cv2.GaussianBlur(image, (0, 0), 0.4 / zoom)
    return cv2.warpAffine(image, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)


def warp_onto_background(
    image: Array,
    matrix: Array,
    size: int,
    backgrounds: Sequence[Array],
    feather: float,
    rng: np.random.Generator,
) -> Array:
    """An affine warp, which past the image's edge mostly fades into a background."""
    crop, square = warp_image(image, matrix, size), (size, size)
    if len(backgrounds) and rng.random() < 0.7:
        # A tight photograph would teach that nothing ever surrounds a person.
        outside = cv2.warpAffine(np.zeros(image.shape[:2], np.uint8), matrix, square, borderValue=1)
        alpha = np.minimum(cv2.distanceTransform(outside, cv2.DIST_L2, 3) / np.float32(feather), 1)
        crop = cv2.blendLinear(
            crop, sample_background_crop(backgrounds, size, rng), 1 - alpha, alpha
        )
    return crop


def _sample_crop(
    example: LabelledImage, framing: Framing, backgrounds: Sequence[Array], rng: np.random.Generator
) -> tuple[Array, Array, Array, Array]:
    """A jittered crop, all joints in it (the subject first), hidden flags and facing."""
    people = example.joints[None]
    if example.others is not None:
        people = np.concatenate([people, example.others[:_MAX_BYSTANDER_COUNT]])
    people = select_joints(people, example.joint_names, JOINTS)
    hidden = select_joints(example.hidden[:, None] * 1.0, example.joint_names, JOINTS)[:, 0] > 0.5
    scale = estimate_scale(example)
    facing = _estimate_facing(example, people[0], scale)
    zoom = framing.pixels_per_metre / scale * np.exp(rng.normal(0, framing.log_scale))
    linear = cv2.getRotationMatrix2D((0, 0), rng.normal(0, framing.degrees), zoom)[:, :2]
    if rng.random() < 0.5:
        flip_indices = get_flip_indices(JOINTS)
        linear, facing = linear * (-1, 1), facing * (1, -1)
        people, hidden = people[:, flip_indices], hidden[flip_indices]
    people = people @ linear.T
    centre = (np.nanmin(people[0], axis=0) + np.nanmax(people[0], axis=0)) / 2
    shift = framing.size / 2 - centre + rng.normal(0, framing.shift * framing.pixels_per_metre, 2)
    matrix, feather = np.column_stack([linear, shift]), 0.2 * framing.pixels_per_metre
    crop = warp_onto_background(example.image, matrix, framing.size, backgrounds, feather, rng)
    return crop, people + shift, hidden, facing


def build_crops(
    examples: Sequence[LabelledImage],
    source: Array,
    framing: Framing,
    backgrounds: Sequence[Array],
    seed: int,
    parallel: Parallel,
) -> Crops:
    """One crop of ``examples[i]`` for each i of ``source``; of a background where i is -1."""
    blank = compute_planes(np.zeros((framing.size, framing.size, 3), np.uint8))
    count = len(source)
    crops = Crops(
        np.empty((count, len(blank.data)), np.int8),
        blank.grid,
        np.full((count, len(JOINTS), 2), np.nan),
        np.zeros((count, len(JOINTS)), bool),
        np.full((count, _MAX_BYSTANDER_COUNT, len(JOINTS), 2), np.nan),
        np.zeros((count, 2)),
        source,
    )

    def fill_crops(indices: Array) -> None:
        for i in indices:
            rng = np.random.default_rng([seed, i])
            if source[i] < 0:
                image = sample_background_crop(backgrounds, framing.size, rng)
            else:
                image, people, crops.hidden[i], crops.facing[i] = _sample_crop(
                    examples[source[i]], framing, backgrounds, rng
                )
                cells = pixels_to_cells(people)
                crops.joints[i], crops.others[i, : len(cells) - 1] = cells[0], cells[1:]
            crops.planes[i] = compute_planes(
                augment_colours(image, rng) if framing.recolour else image
            ).data

    parallel(delayed(fill_crops)(indices) for indices in np.array_split(np.arange(count), 32))
    return crops
