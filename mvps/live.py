"""Online tracking: one frame of keypoints in, its poses out."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy.optimize  # noqa: F401  (imported eagerly, so that no frame waits for it)

from mvps.core.camera import Camera
from mvps.core.poses import METRES_PER_UNIT, Poses
from mvps.core.skeleton import Skeleton
from mvps.core.take import ASSUMED_FPS
from mvps.evidence.keypoints.detections import DEFAULT_NOISE, Associate, Frame, KeypointEvidence
from mvps.evidence.keypoints.source import MAX_DETECTIONS, find_skeleton, is_person
from mvps.geometry.orientation import rank_units
from mvps.inference.confidence import compute_frame_features, predict_confidence
from mvps.inference.engine import Engine, Triangulate
from mvps.io.files import PathLike
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError


class Tracker:
    """Tracks people frame by frame. It has no future frames, so it does not smooth.

    ``unit`` is the calibration's, by default inferred from the rig's size; poses are in metres.
    ``noise`` is the detector's standard deviation in metres. ``associate`` and ``triangulate`` are
    as for :func:`mvps.estimate`.
    """

    def __init__(
        self,
        cameras: Sequence[Camera],
        skeleton: Skeleton | PathLike,
        fps: float = ASSUMED_FPS,
        unit: str | None = None,
        noise: float = DEFAULT_NOISE,
        associate: Associate | None = None,
        triangulate: Triangulate | None = None,
    ) -> None:
        if len(cameras) < 2:
            raise InputError(f"cameras must contain at least 2 cameras, got {len(cameras)}")
        for name, value in (("fps", fps), ("noise", noise)):
            if not value > 0:
                raise InputError(f"{name} must be greater than 0, got {value}")
        self.unit = unit or rank_units(cameras)[0]
        if self.unit not in METRES_PER_UNIT:
            raise InputError(f"unit must be one of {', '.join(METRES_PER_UNIT)}, got {unit!r}")
        cameras = [camera.scaled(METRES_PER_UNIT[self.unit]) for camera in cameras]
        self.skeleton, self._view_count, self._fps = find_skeleton(skeleton), len(cameras), fps
        human = is_person(self.skeleton)
        evidence = KeypointEvidence(cameras, self.skeleton, float(noise), human, associate)
        self._engine, self._frame = Engine(cameras, evidence, triangulate), -1

    def step(self, detections: Sequence[Array | None], frame: int | None = None) -> Poses:
        """Return one frame's poses, from each camera's x, y, confidence (people, J, 3) or None.

        ``frame`` increments from 0 by default; pass it if frames are dropped.
        """
        frame = self._frame + 1 if frame is None else frame
        if frame <= self._frame:
            raise InputError(f"frame must be greater than {self._frame}, got {frame}")
        people = self._engine.step(self._build_frame(detections), frame / self._fps)
        self._frame = frame
        features = compute_frame_features(people, people.view_count)
        confidence, error = predict_confidence("frame", features, people.joints, people.view_count)
        frames, names = np.full(len(confidence), frame), self.skeleton.joints
        return Poses(
            people.joints, confidence, frames, people.person, names, self._fps, expected_error=error
        )

    def _build_frame(self, detections: Sequence[Array | None]) -> Frame:
        if len(detections) != self._view_count:
            raise InputError(
                f"expected detections of {self._view_count} views, got {len(detections)}"
            )
        shape = len(self.skeleton.joints), 3
        arrays, view = [np.empty((0, *shape), np.float32)], []
        for index, points in enumerate(detections):
            if points is not None and len(points):
                arrays.append(np.asarray(points, np.float32))
                view += [index] * len(points)
                if arrays[-1].shape[1:] != shape:
                    raise InputError(
                        f"view {index} must have shape (people, {shape[0]}, 3), "
                        f"got {arrays[-1].shape}"
                    )
        if len(view) > MAX_DETECTIONS:
            raise InputError(f"a frame may have {MAX_DETECTIONS} detections, got {len(view)}")
        return Frame(np.ascontiguousarray(np.concatenate(arrays)), np.array(view, np.int64))
