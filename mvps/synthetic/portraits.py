"""Rendered training images of one labelled person."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from mvps.core.labelled import LabelledImage
from mvps.core.skeleton import BODY14, get_joint_kind
from mvps.runtime.arrays import Array
from mvps.synthetic import figure
from mvps.synthetic.appearance import Person, sample_person, sample_smooth_noise
from mvps.synthetic.body import build_surfaces
from mvps.synthetic.motion import Motion, sample_pose
from mvps.synthetic.raster import FAR, Canvas, Light, apply_gain, build_look_at_camera
from mvps.synthetic.scenery import build_furniture, draw_surface, sample_background

_FOOT_JOINTS = "left_heel", "right_heel", "left_big_toe", "right_big_toe"
# Metres of the person's own flesh and clothes that may lie over a joint that counts as seen.
_BODY_DEPTHS = np.array(
    [0.21 if get_joint_kind(j) == "hip" else 0.15 for j in BODY14.joints + _FOOT_JOINTS]
)


def portrait(
    rng: Generator,
    motion: Motion | None,
    backgrounds: Sequence[Array],
    pixels_per_metre: float = 80,
    size: int = 256,
    cut_off: float = 0.08,
    feet: bool = False,
) -> LabelledImage:
    """Render a random person, centred in an upright square image, with BODY14 labels.

    Without ``motion`` people stand, walk and gesture; without ``backgrounds`` walls are drawn.
    ``cut_off`` is the probability that the frame's edge cuts the person. ``feet`` also labels the
    heels and the big toes.
    """
    person = sample_person(rng)
    pose = sample_pose(rng, motion, person.lengths)
    distance = 2.5 * 6 ** rng.random()
    elevation = np.radians(rng.triangular(-10, 8, 42) if rng.random() < 0.95 else 50)
    target = (pose.min(axis=0) + pose.max(axis=0)) / 2
    eye = target + distance * np.array([0, -np.cos(elevation), np.sin(elevation)])
    eye[2] = max(eye[2], 0.3)
    focal = pixels_per_metre * float(np.linalg.norm(eye - target))
    camera = build_look_at_camera(eye, target, focal, (size, size), roll=rng.normal(0, 0.025))
    canvas = Canvas(
        camera, sample_background(rng, backgrounds, size), np.full((size, size), FAR, "f4")
    )
    if rng.random() < 0.45:
        _draw_floor(rng, canvas)
    if rng.random() < 0.15:
        _match_background_colour(rng, canvas.image, person)

    people = [(person, pose)]
    for _ in range(rng.choice(3, p=[0.66, 0.25, 0.09])):
        other = sample_person(rng)
        bearing = rng.uniform(-0.9, np.pi + 0.9)  # mostly beside or behind
        position = np.array([np.cos(bearing), 1.5 * np.sin(bearing), 0]) * rng.uniform(0.5, 1.1)
        people.append((other, sample_pose(rng, motion, other.lengths) + position))
    light = Light.random(rng)
    for _, points in people:
        canvas.cast_shadow(points, light)
    if rng.random() < 0.25:
        canvas.draw(
            build_furniture(rng, np.array([rng.normal(0, 0.8), rng.uniform(1, 2), 0])), light
        )
    for subject, points in sorted(people, key=lambda entry: -entry[1][:, 1].mean()):
        canvas.draw(build_surfaces(subject.parts, points), light, _sample_blur_kernel(rng))
    if rng.random() < 0.2:
        position = np.array([rng.normal(0, 0.35), -rng.uniform(0.7, 1.2), 0])
        canvas.draw(build_furniture(rng, position), light)

    image = _apply_camera_effects(rng, canvas.image)
    names = BODY14.joints + (_FOOT_JOINTS if feet else ())
    labels = np.array([_append_feet(points)[: len(names)] for _, points in people])
    joints = np.array([camera.project(points) for points in labels])
    hidden = canvas.covers(labels[0], _BODY_DEPTHS[: len(names)])
    if rng.random() < cut_off:
        hidden |= _truncate_image(rng, image, joints[0])
    facing = camera.rotation @ figure.compute_facing(pose)
    camera_pose = labels[0] @ camera.rotation.T
    return LabelledImage(
        image, joints[0], names, hidden, joints[1:], pixels_per_metre, facing, camera_pose
    )


def _append_feet(pose: Array) -> Array:
    """A figure's BODY14 joints, then its _FOOT_JOINTS: the two ends of each rendered foot."""
    knees, ankles, toes = (
        pose[[figure.JOINT_INDEX[f"left_{name}"], figure.JOINT_INDEX[f"right_{name}"]]]
        for name in ("knee", "ankle", "toe")
    )
    soles = ankles + 0.1 * (ankles - knees)
    return np.concatenate([pose[figure.BODY], soles - 0.3 * (toes - soles), toes])


def _draw_floor(rng: Generator, canvas: Canvas) -> None:
    """A drawn floor in perspective, from 2 m in front of the person to a wall behind them."""
    size, wall = len(canvas.image), rng.uniform(1, 5)
    front = max(canvas.camera.centre[1] + 0.8, -4)
    corners = np.array([(-6, wall, 0), (6, wall, 0), (6, front, 0), (-6, front, 0)])
    source = np.array([(0, 0), (size, 0), (size, size), (0, size)], np.float32)
    warp = cv2.getPerspectiveTransform(source, canvas.camera.project(corners).astype(np.float32))
    texture = draw_surface(rng, size, int(rng.integers(6)), int(rng.integers(14)))
    floor = cv2.warpPerspective(texture, warp, (size, size), borderMode=cv2.BORDER_REFLECT)
    top = int(np.clip(canvas.camera.project(np.array([0, wall, 0]))[1], 0, size))
    canvas.image[top:] = floor[top:]


def _match_background_colour(rng: Generator, image: Array, person: Person) -> None:
    """Shift the background towards the colour of the clothes."""
    colour = person.parts[rng.choice(["torso", "leg"])].colour.mean(axis=(0, 1))
    contrast = rng.uniform(0.25, 0.7)
    shift = colour - contrast * np.array(cv2.mean(image)[:3])
    image[:] = cv2.transform(image, np.column_stack([contrast * np.eye(3), shift]))


def _sample_blur_kernel(rng: Generator) -> Array | None:
    """For one person in five, a kernel of motion blur up to 6 pixels long."""
    if rng.random() > 0.2:
        return None
    x, y = int(rng.integers(1, 4)), int(rng.integers(-1, 2))
    line = cv2.line(np.zeros((7, 7), np.float32), (3 - x, 3 - y), (3 + x, 3 + y), (1,))
    return line / line.sum()


def _apply_camera_effects(rng: Generator, image: Array) -> Array:
    """What a real camera adds: uneven light, blur or sharpening, exposure, noise and JPEG."""
    size = len(image)
    light = (1 + 0.08 * sample_smooth_noise(rng, image.shape, 6, 6)).astype(np.float32)
    output = cv2.GaussianBlur(apply_gain(image, light), (0, 0), 0.25 + rng.gamma(1.5, 0.17))
    if rng.random() < 0.3:
        amount = rng.uniform(0.2, 0.9)
        output = cv2.addWeighted(
            output, 1 + amount, cv2.GaussianBlur(output, (5, 5), 1), -amount, 0
        )
    exposure = rng.uniform(0.35, 0.7) if rng.random() < 0.15 else rng.uniform(0.8, 1.15)
    saturation = rng.uniform(0.6, 1.15)
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    mix *= exposure * rng.normal(1, 0.05, (3, 1))
    output = cv2.transform(output, np.column_stack([mix, np.full(3, rng.exponential(6))]))
    output += cv2.merge([rng.standard_normal((size, size), np.float32) * rng.uniform(0.3, 3.5)] * 3)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 98))]
    encoded = cv2.imencode(".jpg", np.clip(output, 0, 255).astype(np.uint8), quality)[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))


def _truncate_image(rng: Generator, image: Array, joints: Array) -> Array:
    """Zero the pixels beyond a random frame edge, and return the mask of joints beyond it."""
    axis, sign = [(1, 1), (1, 1), (1, -1), (0, 1), (0, -1)][rng.integers(5)]
    along = sign * joints[:, axis]
    edge = along.max() - rng.uniform(-0.1, 0.3) * np.ptp(along)
    image.swapaxes(0, 1 - axis)[sign * np.arange(len(image)) > edge] = 0
    return along > edge
