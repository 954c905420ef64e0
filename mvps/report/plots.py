"""Poses on a matplotlib axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from mvps.core.poses import Poses
from mvps.export.figure import SIDE_COLOURS, get_bones, get_side
from mvps.geometry.vertical import Up, choose_up, format_up_axis
from mvps.report.measures import summarise_people
from mvps.runtime.errors import InputError, import_extra


def plot_pose(
    poses: Poses,
    frame: int | None = None,
    ax: Any = None,
    up: Up = None,
) -> Any:
    """Draw every person in a frame, by default the first, on a 3D axis, and return the axis."""
    people = poses.in_frames(np.sort(poses.frame)[:1] if frame is None else [frame])
    if not len(people):
        raise InputError("there are no poses" + ("" if frame is None else f" in frame {frame}"))
    ax = ax or _create_figure().add_subplot(projection="3d")
    if ax.name != "3d":
        raise InputError("plot_pose needs a 3D axis: figure.add_subplot(projection='3d')")
    for person, joints in zip(people.person, people.joints, strict=True):
        for ends in get_bones(poses):
            side = get_side(poses, *ends)
            colour = "0.35" if side == "middle" else np.divide(SIDE_COLOURS[side], 255)
            ax.plot(*joints[list(ends)].T, color=colour)
        if len(finite_joints := joints[np.isfinite(joints).all(axis=1)]):
            ax.scatter(*finite_joints.T, s=6, color="0.2")
            ax.text(*finite_joints[0], f" {person}")
    ax.set(**{f"{a}label": f"{a} ({poses.unit})" for a in "xyz"}, title=f"frame {people.frame[0]}")
    vertical = choose_up(poses, up)
    axis = format_up_axis(np.sign(vertical) * (abs(vertical) == abs(vertical).max()))
    orientation = {"elev": -20, "roll": 180} if axis.startswith("-") else {"elev": 20}
    ax.view_init(vertical_axis=axis[-1], **orientation)
    ax.set_aspect("equal", adjustable="datalim")
    return ax


def plot_joint(poses: Poses, joint: str, person: int | None = None, ax: Any = None) -> Any:
    """Draw a joint's x, y and z against time, with gaps left open, and return the axis.

    ``person`` defaults to the one with the most confidence summed over time.
    """
    if joint not in poses.joint_names:
        raise InputError(f"no joint {joint!r}; there are {', '.join(poses.joint_names)}")
    if not len(poses):
        raise InputError("there are no poses")
    person = summarise_people(poses)[0]["person"] if person is None else person
    person_poses = poses.of_people([person])
    order = np.argsort(person_poses.frame)
    frames, trajectory = (
        person_poses.frame[order],
        person_poses.joints[order, poses.joint_names.index(joint)],
    )
    steps = np.diff(frames)
    gaps = np.flatnonzero(steps > steps.min(initial=np.iinfo(np.int64).max)) + 1
    ax = ax or _create_figure().add_subplot()
    timestamps, trajectory = (
        np.insert(a, gaps, np.nan, axis=0) for a in (frames / poses.fps, trajectory)
    )
    ax.plot(timestamps, trajectory, label=list("xyz"))
    ax.set(xlabel="time (s)", ylabel=f"position ({poses.unit})")
    ax.set_title(f"{joint}, person {person}", parse_math=False)
    ax.legend()
    return ax


def _create_figure() -> Any:
    return import_extra("matplotlib.pyplot", "analysis").figure()
