"""People who walk about, pause and cross paths without walking through each other."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from mvps.geometry.points import normalise_vectors
from mvps.runtime.arrays import Array
from mvps.synthetic import figure
from mvps.synthetic.figure import ANKLES, JOINT_INDEX
from mvps.synthetic.motion import Motion, simulate_walk

RATE = 30  # steps a second at which crowds are simulated
MIN_DISTANCE = 0.6  # metres that two people's pelvises keep apart
_WARMUP_STEPS = 2 * RATE  # steps before the first frame, so that nobody starts from rest
_BLEND_STEPS = 10  # steps over which two motion-capture segments are blended


def simulate_crowd(
    rng: Generator,
    lengths: Sequence[Array],
    timestamps: Array,
    radius: float,
    motion: Motion | None = None,
    obstacles: Sequence[Array] = (),
    come_and_go: bool = False,
) -> Array:
    """Poses (frames, people, 22, 3) at ``timestamps``, about ``radius`` metres around the origin.

    ``obstacles`` are (x, y, radius). With ``come_and_go``, every third person enters at the edge
    or walks out there, and is NaN while away.
    """
    steps = _WARMUP_STEPS + int(timestamps.max() * RATE) + 4
    positions, present = _simulate_paths(rng, len(lengths), steps, radius, obstacles, come_and_go)
    velocity = _smooth_values(np.gradient(positions, axis=0) * RATE, 4)
    library = None if motion is None else _MotionLibrary(motion)
    poses = np.empty((steps, len(lengths), len(JOINT_INDEX), 3))
    for person, bones in enumerate(lengths):
        speed = np.linalg.norm(velocity[:, person], axis=-1)
        if library is None:
            directions = simulate_walk(rng, np.arange(steps) / RATE, np.cumsum(speed) / RATE, speed)
            lift = np.zeros(steps)
        else:
            directions, lift = library.sample_motion(rng, speed)
        pose = figure.assemble_pose(directions, bones)
        height = pose[:, JOINT_INDEX["pelvis"], 2]
        position = np.column_stack(
            [positions[:, person], _smooth_values(height + lift, 1) - height]
        )
        heading = _compute_heading(rng, velocity[:, person])
        poses[:, person] = figure.rotate_poses(pose, heading) + position[:, None]
    sample_steps = _WARMUP_STEPS + timestamps * RATE
    return np.where(
        present[sample_steps.astype(int), :, None, None],
        _resample_values(poses, sample_steps),
        np.nan,
    )


def _smooth_values(values: Array, sigma: float) -> Array:
    taps = np.exp(-0.5 * (np.arange(-3 * sigma, 3 * sigma + 1) / sigma) ** 2)
    rows = np.arange(len(values))[:, None] + np.arange(len(taps)) - len(taps) // 2
    return np.tensordot(taps / taps.sum(), values[rows.clip(0, len(values) - 1)], (0, 1))


def _resample_values(values: Array, sample_steps: Array) -> Array:
    """Catmull-Rom interpolation along the first axis, so that velocity has no jumps."""
    a, b, c, d = (values[sample_steps.astype(int) + offset] for offset in range(-1, 3))
    t = (sample_steps % 1).reshape(-1, *[1] * (values.ndim - 1))
    return b + t / 2 * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))


def _compute_heading(rng: Generator, velocity: Array) -> Array:
    """The rotation from facing +y, which follows the path at no more than 3 radians a second."""
    angles, angle = np.empty(len(velocity)), rng.uniform(0, 2 * np.pi)
    for step, (x, y) in enumerate(velocity):
        heading_error = (np.arctan2(-x, y) - angle + np.pi) % (2 * np.pi) - np.pi
        angles[step] = angle = angle + np.clip(
            0.3 * heading_error * np.hypot(x, y), -3 / RATE, 3 / RATE
        )
    return _smooth_values(angles, 2)


def _simulate_paths(
    rng: Generator,
    people: int,
    steps: int,
    radius: float,
    obstacles: Sequence[Array],
    come_and_go: bool,
) -> tuple[Array, Array]:
    """Positions (steps, people, 2), and whether each person is there (steps, people)."""

    def sample_positions() -> Array:
        return (
            normalise_vectors(rng.normal(size=(people, 2)))
            * radius
            * np.sqrt(rng.random((people, 1)))
        )

    fixed = np.reshape(obstacles, (-1, 3))
    min_distances = np.append(np.full(people, MIN_DISTANCE), fixed[:, 2] + MIN_DISTANCE / 2)
    position, goal, velocity = sample_positions(), sample_positions(), np.zeros((people, 2))
    pace, resume = rng.uniform(0.8, 1.4, people), np.zeros(people)
    role = np.arange(people) % 6 * come_and_go
    event_steps = _WARMUP_STEPS + rng.uniform(0.1, 0.5, people) * (steps - _WARMUP_STEPS)
    entering, leaving = role == 2, role == 5
    position[entering] = normalise_vectors(position[entering]) * (radius + 0.5)
    positions, present = np.empty((steps, people, 2)), np.empty((steps, people), bool)
    has_left = np.zeros(people, bool)
    for step in range(steps):
        arrived = np.linalg.norm(goal - position, axis=1) < 0.5
        goal[arrived] = sample_positions()[arrived]
        resume[arrived] = step + RATE * rng.uniform(-2, 4, arrived.sum())
        is_exiting = leaving & (step > event_steps)
        goal[is_exiting], resume[is_exiting] = (
            normalise_vectors(position[is_exiting]) * (radius + 2),
            0,
        )
        has_left |= is_exiting & (np.linalg.norm(position, axis=1) > radius + 0.5)
        waiting = entering & (step < event_steps)
        target_velocity = (
            normalise_vectors(goal - position) * (pace * (step >= resume) * ~waiting)[:, None]
        )
        for _ in range(4):  # push apart whoever overlaps
            separations = position[:, None] - np.concatenate([position, fixed[:, :2]])
            clearances = (
                np.linalg.norm(separations, axis=-1, keepdims=True) - min_distances[:, None]
            )
            position = position + 0.5 * (
                normalise_vectors(separations) * np.maximum(-clearances, 0)
            ).sum(axis=1)
        push = (normalise_vectors(separations) * np.exp(-np.maximum(clearances, 0) / 0.2)).sum(
            axis=1
        )
        sidestep = push[:, ::-1] * (-1, 1) * np.linalg.norm(target_velocity, axis=1, keepdims=True)
        velocity += (target_velocity + 1.2 * push + 0.8 * sidestep - velocity) / (0.35 * RATE)
        position = position + velocity / RATE
        positions[step], present[step] = position, ~has_left & ~waiting
    return positions, present


class _MotionLibrary:
    """Motion capture rotated to face +y, from which segments are selected by speed."""

    def __init__(self, motion: Motion) -> None:
        rows = np.arange(0, len(motion.poses) - 0.5, motion.fps / RATE).round().astype(int)
        poses, clip = motion.poses[rows], motion.clip[rows]
        right = poses[:, [JOINT_INDEX["right_hip"], JOINT_INDEX["right_shoulder"]]].sum(axis=1)
        right -= poses[:, [JOINT_INDEX["left_hip"], JOINT_INDEX["left_shoulder"]]].sum(axis=1)
        heading = np.unwrap(np.arctan2(right[:, 1], right[:, 0]))
        ahead = np.minimum(np.arange(len(poses)) + _BLEND_STEPS, len(poses) - 1)
        moved = (poses[ahead] - poses)[:, JOINT_INDEX["pelvis"], None] * RATE / _BLEND_STEPS
        self.velocity = figure.rotate_poses(moved, -heading)[:, 0, :2]
        self.directions = figure.rotate_poses(figure.compute_bone_directions(poses), -heading)
        self.lift = poses[:, ANKLES, 2].min(axis=1) - figure.ANKLE_HEIGHT
        # Climbing, sitting, tumbling and spinning do not fit a path across the floor.
        self.usable = (clip[ahead] == clip) & (ahead < len(poses) - 1) & (self.lift < 0.35)
        self.usable &= self.directions[:, JOINT_INDEX["chest"], 2] > 0.3
        self.usable &= poses[:, JOINT_INDEX["pelvis"], 2] - self.lift > 0.65
        self.usable &= np.abs(heading[ahead] - heading) < 0.7
        self.starts = np.flatnonzero(self.usable & self.usable[ahead])

    def sample_motion(self, rng: Generator, speed: Array) -> tuple[Array, Array]:
        """Bone directions and the feet's height, for each step of someone's forward ``speed``."""
        rows, blend = (
            np.empty((2, len(speed) + _BLEND_STEPS), int),
            np.empty(len(speed) + _BLEND_STEPS),
        )
        row = rng.choice(self.starts)
        for step in range(0, len(speed), _BLEND_STEPS):
            previous, target_velocity = row, (0, speed[step : step + _BLEND_STEPS].mean())
            if not self.usable[row] or np.linalg.norm(self.velocity[row] - target_velocity) > 0.4:
                # Few candidates at low speed, so that a standing person's motion varies.
                candidates = rng.choice(self.starts, 3000 if target_velocity[1] > 0.3 else 12)
                cost = ((self.directions[candidates] - self.directions[row]) ** 2).sum(axis=(1, 2))
                cost += 10 * ((self.velocity[candidates] - target_velocity) ** 2).sum(axis=1)
                row = candidates[cost.argmin()]
            played = np.arange(_BLEND_STEPS)
            rows[:, step + played] = previous + played * self.usable[previous], row + played
            blend[step + played] = np.sin(np.pi / 2 * played / _BLEND_STEPS) ** 2
            row += _BLEND_STEPS
        weights, rows = np.array([1 - blend, blend])[:, : len(speed)], rows[:, : len(speed)]
        directions = (self.directions[rows] * weights[..., None, None]).sum(axis=0)
        return directions, (self.lift[rows] * weights).sum(axis=0)
