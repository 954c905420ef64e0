"""Named rigs and rooms, and the scenes that are built in them."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from mvps.core.camera import Camera
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.synthetic.appearance import sample_person
from mvps.synthetic.crowd import simulate_crowd
from mvps.synthetic.motion import Motion
from mvps.synthetic.raster import build_look_at_camera
from mvps.synthetic.scene import Scene
from mvps.synthetic.scenery import build_furniture

_Y_DOWN = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
_FURNITURE_RADIUS = 0.7  # metres that the widest piece reaches from its middle
MAX_SECONDS = 600


@dataclass(frozen=True)
class Setting:
    """``people`` roam within ``radius`` of the middle. The ``cameras`` stand ``distance`` from
    it, over ``arc`` degrees, between two ``heights``, and look at ``aim`` above the floor.
    Lengths are in metres and ``focal`` is in pixels. ``occluders`` stand among the people."""

    people: int
    radius: float
    cameras: int
    distance: float
    size: tuple[int, int]
    focal: float
    heights: tuple[float, float] = (1.8, 2.8)
    aim: float = 0.9
    arc: float = 360
    distortion: tuple[float, ...] = (-0.12, 0.03, 0.0005, -0.0005, 0)
    fisheye: bool = False
    occluders: tuple[str, ...] = ()
    fps: float = 25
    camera_name: str = "cam{}"
    panoptic: bool = False  # centimetres, with y down
    come_and_go: bool = False


_PINHOLE = (0.0,) * 5
SETTINGS = {
    "demo": Setting(2, 1.2, 4, 4.2, (480, 360), 440),
    "room": Setting(1, 1.2, 4, 3.8, (1280, 720), 850, (1.2, 2.4), occluders=("pole",), fps=30),
    "hall": Setting(5, 7, 3, 16, (3840, 2160), 2600, (4, 6), arc=270),
    "dome": Setting(
        *(6, 1.4, 8, 2.9, (1920, 1080), 1150, (0.9, 3)),
        distortion=(-0.28, 0.18, 0, 0, -0.045),
        fps=30,
        camera_name="00_{:02}",
        panoptic=True,
    ),
    "fisheye": Setting(
        *(2, 1.5, 4, 2.8, (1280, 960), 420, (2.2, 2.7)),
        distortion=(-0.02, 0.004, -0.001, 0.0001),
        fisheye=True,
    ),
    "shelf": Setting(4, 1.6, 5, 4, (1032, 776), 800, distortion=_PINHOLE, occluders=("shelves",)),
    "campus": Setting(3, 2.5, 3, 8, (360, 288), 430, distortion=_PINHOLE, arc=300),
    "cooking": Setting(1, 0.6, 2, 3.6, (1624, 1224), 1700, (2.2, 2.6), 1.2, 100, fps=29.4),
}


def stage(
    name: str,
    frames: int | Sequence[int] | Array = 50,
    seed: int = 0,
    motion: Motion | None = None,
    backgrounds: Sequence[Array] = (),
    setting: Setting | None = None,
) -> Scene:
    """A scene in the named setting, or in one's own. ``frames`` is a count or frame numbers.

    Without ``motion`` people walk and gesture; without ``backgrounds`` the walls are drawn.
    """
    if setting is None and name not in SETTINGS:
        raise InputError(f"name must be one of {', '.join(SETTINGS)}, got {name!r}")
    setting = setting or SETTINGS[name]
    ends = [0, frames - 1] if isinstance(frames, int) else list(frames)
    first, last = min(ends, default=-1), max(ends, default=-1)
    if not 0 <= first <= last < MAX_SECONDS * setting.fps:
        raise InputError(f"a scene has 1 to {MAX_SECONDS * setting.fps:.0f} frames, counted from 0")
    frame_numbers = np.arange(frames) if isinstance(frames, int) else np.unique(frames)
    seed = zlib.crc32(f"{name} {seed}".encode())  # each setting gets its own people and room
    rng = np.random.default_rng(seed)
    people = [sample_person(rng) for _ in range(setting.people)]
    wall = setting.distance + 1.5
    bearings = rng.uniform(0, 2 * np.pi, len(setting.occluders))
    positions = [_compute_circle_point(0.7 * setting.radius, bearing, 0) for bearing in bearings]
    props = [
        build_furniture(rng, *piece) for piece in zip(positions, setting.occluders, strict=True)
    ]
    props += [
        build_furniture(rng, _compute_circle_point(wall - 0.3, angle, 0))
        for angle in rng.uniform(0, 7, 8)
    ]
    obstacles = [np.append(position[:2], _FURNITURE_RADIUS) for position in positions]
    lengths, timestamps = [person.lengths for person in people], frame_numbers / setting.fps
    cameras = _build_rig(np.random.default_rng([seed, 3]), setting)
    poses = simulate_crowd(
        rng, lengths, timestamps, setting.radius, motion, obstacles, setting.come_and_go
    )
    room = np.array([wall, wall, max(setting.heights[1] + 0.8, 0.55 * wall)])
    scene = Scene(
        name, cameras, people, poses, frame_numbers, setting.fps, room, props, backgrounds, seed
    )
    return replace(scene, unit="cm", axes=_Y_DOWN) if setting.panoptic else scene


def _compute_circle_point(radius: float, bearing: float, height: float) -> Array:
    return np.array([radius * np.cos(bearing), radius * np.sin(bearing), height])


def _build_rig(rng: Generator, setting: Setting) -> tuple[Camera, ...]:
    cameras = []
    for view in range(setting.cameras):
        bearing = np.radians(setting.arc) * (view + rng.uniform(-0.15, 0.15)) / setting.cameras
        eye = _compute_circle_point(
            setting.distance, bearing + np.pi / 4, rng.uniform(*setting.heights)
        )
        target = np.append(rng.normal(0, 0.1, 2), setting.aim)
        focal, name = setting.focal * rng.uniform(0.96, 1.04), setting.camera_name.format(view)
        camera = build_look_at_camera(
            eye, target, focal, setting.size, name, roll=rng.normal(0, 0.02)
        )
        lens = np.array(setting.distortion, float)
        cameras.append(replace(camera, distortion=lens, fisheye=setting.fisheye))
    return tuple(cameras)
