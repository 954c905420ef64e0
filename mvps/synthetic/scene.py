"""People in a room, filmed by calibrated cameras, with the truth about where they are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import cv2
import numpy as np

from mvps.core.camera import Camera
from mvps.core.poses import METRES_PER_UNIT, Poses
from mvps.core.skeleton import BODY14
from mvps.core.take import ImageSequence, Take
from mvps.runtime.arrays import Array
from mvps.synthetic.appearance import Person
from mvps.synthetic.body import build_surfaces
from mvps.synthetic.figure import JOINT_INDEX, select_named_joints
from mvps.synthetic.raster import Canvas, Light, Surface
from mvps.synthetic.room import render_room, render_wall_texture

RENDERED = "This take is rendered, not filmed."
_NOISE_ROWS = 64  # spare rows of sensor noise, so that frames can take different windows of it


@dataclass(eq=False)
class Scene:
    """Everything is in metres, with z up and the floor at z = 0, except what :meth:`take` and
    :meth:`truth` return: those are rotated by ``axes``, and the cameras are in ``unit``.

    ``poses`` is (frames, people, 22, 3), NaN while someone is away, and ``frames`` numbers its
    rows. ``room`` is half the width, half the length and the height.
    """

    name: str
    cameras: tuple[Camera, ...]
    people: Sequence[Person]
    poses: Array
    frames: Array
    fps: float
    room: Array
    props: Sequence[Sequence[Surface]] = ()
    backgrounds: Sequence[Array] = ()
    seed: int = 0
    unit: str = "m"
    axes: Array = field(default_factory=lambda: np.eye(3))
    _static_layers: dict[int, tuple[Canvas, Array, Array]] = field(default_factory=dict, init=False)

    def take(self) -> Take:
        """The scene as a take whose frames are rendered when they are read."""
        scale = 1 / METRES_PER_UNIT[self.unit]
        cameras = [
            replace(c, rotation=c.rotation @ self.axes.T).scaled(scale) for c in self.cameras
        ]
        footage = tuple(ImageSequence(partial(self.image, view)) for view in range(len(cameras)))
        return Take(
            self.name, tuple(cameras), self.frames, self.fps, self.unit, footage, notes=[RENDERED]
        )

    def truth(self, joint_names: Sequence[str] = BODY14.joints) -> Poses:
        """In metres, everyone whose chest is inside two or more cameras' frames, hidden or not."""
        views = sum(camera.sees(self.poses[:, :, JOINT_INDEX["chest"]]) for camera in self.cameras)
        row, person = np.nonzero(np.asarray(views) >= 2)
        joints = select_named_joints(self.poses[row, person], joint_names) @ self.axes.T
        confidence = np.isfinite(joints[..., 0]) * 1.0
        return Poses(joints, confidence, self.frames[row], person, tuple(joint_names), self.fps)

    def image(self, view: int, frame: int) -> Array | None:
        """What one camera sees; None for a frame number that the scene lacks."""
        if frame not in self.frames:
            return None
        if view not in self._static_layers:
            self._static_layers[view] = self._render_static_layer(view)
        background, colour, noise = self._static_layers[view]
        canvas = Canvas(background.camera, background.image.copy(), background.depth.copy())
        poses = self.poses[np.searchsorted(self.frames, frame)]
        distance = np.linalg.norm(poses[:, JOINT_INDEX["pelvis"]] - canvas.camera.centre, axis=1)
        far_to_near = [i for i in np.argsort(-distance) if np.isfinite(distance[i])]
        for i in far_to_near:
            canvas.cast_shadow(poses[i], self._light)
        for i in far_to_near:
            canvas.draw(build_surfaces(self.people[i].parts, poses[i]), self._light)
        image = cv2.transform(cv2.GaussianBlur(canvas.image, (3, 3), 0.55), colour)
        top = 37 * frame % _NOISE_ROWS
        return cv2.add(image, noise[top : top + len(image)], dtype=cv2.CV_8U)

    @cached_property
    def _light(self) -> Light:
        return Light.random(np.random.default_rng([self.seed, 0]))

    @cached_property
    def _wall_texture(self) -> Array:
        side = int(np.clip(max(camera.focal for camera in self.cameras) / 3, 128, 640))
        return render_wall_texture(np.random.default_rng([self.seed, 1]), self.backgrounds, side)

    def _render_static_layer(self, view: int) -> tuple[Canvas, Array, Array]:
        """What does not change in a view: the furnished room, a colour cast and sensor noise."""
        camera, rng = self.cameras[view], np.random.default_rng([self.seed, 2, view])
        assert camera.size is not None
        canvas = render_room(camera, camera.size, self.room, self._wall_texture)
        for prop in self.props:
            canvas.draw(prop, self._light)
        colour = np.diag(rng.uniform(0.8, 1.1) * rng.normal(1, 0.04, 3))
        width, height = camera.size
        noise = rng.integers(-3, 4, (height + _NOISE_ROWS, width, 3), np.int8)
        return canvas, colour, noise
