"""A body as tubes swept along the figure's bones."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mvps.runtime.arrays import Array
from mvps.runtime.jit import kernel
from mvps.synthetic.figure import JOINT_INDEX, compute_bone_directions
from mvps.synthetic.raster import Surface

# Rows of (station, half width, front, back), in millimetres for a 1.72 m adult. A part has three
# anchors at stations 0, 1 and 2: hip, knee and ankle, say.
# fmt: off
_PROFILES = {
    "torso": [(-.45, 0, 0, 0), (-.38, 70, 50, 70), (-.15, 150, 78, 118), (.1, 166, 92, 125),
              (.5, 154, 100, 102), (.9, 142, 105, 88), (1.25, 150, 114, 100),
              (1.55, 160, 115, 110), (1.85, 170, 90, 105), (2.02, 182, 64, 88),
              (2.14, 146, 46, 74), (2.3, 62, 28, 55), (2.34, 0, 0, 0)],
    "head": [(-.4, 62, 40, 66), (.3, 58, 48, 60), (.88, 54, 50, 56), (1, 54, 72, 56),
             (1.06, 58, 90, 57), (1.2, 66, 97, 60), (1.4, 73, 97, 78), (1.6, 76, 97, 93),
             (1.78, 69, 85, 87), (1.9, 51, 59, 63), (1.97, 27, 30, 34), (2, 0, 0, 0)],
    "arm": [(-.13, 0, 0, 0), (-.08, 25, 30, 30), (.02, 42, 48, 48), (.2, 50, 55, 55),
            (.4, 44, 49, 51), (.65, 41, 49, 45), (.95, 39, 37, 37), (1.2, 42, 43, 41),
            (1.5, 34, 37, 35), (1.9, 23, 28, 27), (2.04, 22, 28, 27), (2.1, 0, 0, 0)],
    "leg": [(-.24, 0, 0, 0), (-.14, 58, 60, 75), (.1, 84, 87, 95), (.4, 78, 84, 78),
            (.75, 61, 65, 60), (1, 52, 56, 50), (1.12, 50, 46, 55), (1.32, 56, 45, 70),
            (1.6, 43, 37, 47), (1.88, 31, 32, 34), (2.06, 34, 40, 38), (2.12, 0, 0, 0)],
    "hand": [(-.2, 20, 26, 26), (.5, 22, 48, 38), (1, 23, 46, 42), (1.6, 16, 33, 33),
             (2, 0, 0, 0)],
    "foot": [(0, 0, 0, 0), (.2, 32, 35, 34), (1, 42, 55, 38), (1.3, 45, 42, 36),
             (1.65, 49, 26, 30), (1.9, 34, 17, 24), (2, 0, 0, 0)],
    "skirt": [(0, 146, 108, 94), (1, 186, 112, 138), (2, 215, 145, 155)],
}
# fmt: on
_GRIDS = {"torso": (52, 48), "head": (44, 36), "arm": (40, 14), "leg": (56, 20), "skirt": (20, 32)}
_SMALL_GRID = (12, 10)


@dataclass(frozen=True, eq=False)
class Part:
    """A tube's ``station`` (R, 1), ``angle`` (1, S) from its front in radians, and at each grid
    point the ``radius`` (R, S) in metres and BGR ``colour`` (R, S, 3)."""

    station: Array
    angle: Array
    radius: Array
    colour: Array

    @classmethod
    def create_uniform(cls, kind: str, girth: float, colour: Array) -> Part:
        """A part of one colour, ``girth`` times as thick as the average."""
        station, angle, radius = _BASE_SHAPES[kind]
        return cls(station, angle, radius * girth, np.full((*radius.shape, 3), colour, float))

    def compute_bump(self, station: float, angle: float, length: float, width: float) -> Array:
        """A smooth bump (R, S) of height one, mirrored about the front."""
        along = np.exp(-(((self.station - station) / length) ** 2))
        return along * np.exp(-(((np.abs(self.angle) - angle) / width) ** 2))

    def paint(self, coverage: Array, colour: Array) -> None:
        """Blend in a colour, or a grid of them, by ``coverage`` from 0 to 1."""
        self.colour[:] += coverage[..., None] * (colour - self.colour)


def _build_base_shape(kind: str) -> tuple[Array, Array, Array]:
    stations, *sizes = np.array(_PROFILES[kind]).T
    rings, sides = _GRIDS.get(kind, _SMALL_GRID)
    station = np.linspace(stations[0], stations[-1], rings)[:, None]
    if kind == "head":  # concentrate the rings on the face, not the neck
        station = np.interp(station, [-0.4, 0, 2], [-0.4, 0.8, 2])
    angle = np.linspace(-np.pi, np.pi, sides, endpoint=False)[None]
    width, front, back = (np.interp(station, stations, size) / 1000 + 1e-5 for size in sizes)
    power = 2.4 if kind == "torso" else 2.0  # a chest is squarer than an ellipse
    depth = np.where(np.cos(angle) > 0, front, back)
    superellipse = np.abs(np.sin(angle) / width) ** power + np.abs(np.cos(angle) / depth) ** power
    return station, angle, superellipse ** (-1 / power)


_BASE_SHAPES = {kind: _build_base_shape(kind) for kind in _PROFILES}


@kernel
def _compute_cross_product(a: Array, b: Array) -> Array:
    """On one pair, NumPy's own is slow to call and slow to compile."""
    product = np.empty(3)
    for i in range(3):
        product[i] = a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2]
    return product


@kernel
def _interpolate_directions(a: Array, b: Array, fraction: float) -> Array:
    """The unit vector ``fraction`` of the way from a to b."""
    mixed, square = np.empty(3), 1e-24
    for i in range(3):
        mixed[i] = a[i] + fraction * (b[i] - a[i])
        square += mixed[i] * mixed[i]
    for i in range(3):
        mixed[i] /= math.sqrt(square)
    return mixed


@kernel
def _sweep_tube(anchors: Array, sides: Array, station: Array, angle: Array, radius: Array) -> Array:
    """A tube through three ``anchors``. Its width lies along ``sides`` (first and last), and its
    front is the direction of travel crossed with that."""
    points = np.empty((radius.shape[0], radius.shape[1], 3))
    first, second = anchors[1] - anchors[0], anchors[2] - anchors[1]
    before, after = (
        _interpolate_directions(first, first, 0.0),
        _interpolate_directions(second, second, 0.0),
    )
    for i in range(len(station)):
        position = station[i, 0]
        bone = first if position < 1 else second
        bend = min(max((position - 0.8) / 0.4, 0.0), 1.0)  # rings fan out around the middle anchor
        along = _interpolate_directions(before, after, bend)
        front = _compute_cross_product(
            along, _interpolate_directions(sides[0], sides[1], position / 2)
        )
        front = _interpolate_directions(front, front, 0.0)
        side = _compute_cross_product(front, along)
        for j in range(radius.shape[1]):
            sine, cosine = math.sin(angle[0, j]), math.cos(angle[0, j])
            for k in range(3):
                offset = radius[i, j] * (sine * side[k] + cosine * front[k])
                points[i, j, k] = anchors[1, k] + (position - 1) * bone[k] + offset
    return points


def build_surfaces(parts: dict[str, Part], pose: Array) -> list[Surface]:
    """A dressed body's ``parts`` in a pose (22, 3)."""
    position = dict(zip(JOINT_INDEX, pose, strict=True))
    directions = dict(zip(JOINT_INDEX, compute_bone_directions(pose), strict=True))
    hips = directions["right_hip"]
    shoulders = (directions["right_shoulder"] - directions["left_shoulder"]) / 2
    ears = _compute_cross_product(directions["gaze"], directions["head_top"])
    knees = (position["left_knee"] + position["right_knee"]) / 2
    tubes = [
        ("torso", (position["pelvis"], position["waist"], position["chest"]), (hips, shoulders)),
        ("head", (position["chest"], position["neck"], position["head_top"]), (ears, ears)),
        (
            "skirt",
            (position["waist"], position["pelvis"], 0.85 * knees + 0.15 * position["pelvis"]),
            (-hips, -hips),
        ),
    ]
    for side in ("left_", "right_"):
        ankle, toe, wrist, finger = (
            position[side + j] for j in ("ankle", "toe", "wrist", "finger")
        )
        shin = directions[side + "ankle"]
        elbow = (
            _compute_cross_product(directions[side + "wrist"], directions[side + "elbow"])
            - 0.2 * shoulders
        )
        knee = (
            _compute_cross_product(2 * directions[side + "knee"] + directions[side + "toe"], shin)
            - 0.3 * hips
        )
        sole = ankle + 0.04 * shin
        tubes += [
            ("arm", (position[side + "shoulder"], position[side + "elbow"], wrist), (elbow, elbow)),
            ("hand", (wrist, (wrist + finger) / 2, finger), (elbow, elbow)),
            ("leg", (position[side + "hip"], position[side + "knee"], ankle), (knee, knee)),
            ("foot", (sole - 0.33 * (toe - sole), sole, toe), (knee, knee)),
        ]
    return [
        (_sweep_tube(np.array(anchors), np.array(sides), p.station, p.angle, p.radius), p.colour)
        for kind, anchors, sides in tubes
        if (p := parts.get(kind))
    ]
