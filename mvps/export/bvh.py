"""BVH animation: y up, metres and degrees, with constant bones. The rest pose faces +x."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mvps.core.poses import Poses
from mvps.export.markers import compute_frame_stride
from mvps.export.matrix import write_number_rows
from mvps.export.request import ExportRequest, select_one_person
from mvps.geometry.ground import Ground
from mvps.geometry.vertical import Up
from mvps.io.files import PathLike, Writer, write_files
from mvps.kinematics.coordinates import compute_coordinates, describe_undetermined
from mvps.kinematics.euler import compute_euler_angles
from mvps.kinematics.fitting import fit_person, resolve_ground
from mvps.kinematics.hierarchy import Node, build_hierarchy
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

_MAX_FRAME_COUNT = 4_000_000
_ROTATION_CHANNELS = "Zrotation Xrotation Yrotation"


def save_bvh(
    poses: Poses,
    path: PathLike,
    person: int | None = None,
    up: Up = None,
) -> None:
    """One person's rotations, for Blender and other animation tools."""
    write = partial(_write_bvh, resolve_ground(poses, up), [], select_one_person(poses, person))
    write_files({Path(path): write})


def plan_bvh(request: ExportRequest) -> dict[str, Writer]:
    ground = resolve_ground(request.poses, request.up)
    return request.plan_per_person(".bvh", partial(_write_bvh, ground, request.notes))


def _write_bvh(ground: Ground, notes: list[str], poses: Poses, file: BinaryIO) -> None:
    person, stride = poses.person[0], compute_frame_stride(poses.frame)
    if (frame_count := np.ptp(poses.frame) // stride + 1) > _MAX_FRAME_COUNT:
        raise InputError(
            f"person {person} spans {frame_count:,} frames, over BVH's limit of "
            f"{_MAX_FRAME_COUNT:,}: run fewer --frames, or export mot"
        )
    motion = fit_person(poses, ground)
    coordinates, frames = compute_coordinates(motion), motion.observations.frames
    sigmas = np.column_stack([coordinate.sigmas for coordinate in coordinates.values()])
    gap_count = frame_count - len(frames)
    notes.append(
        f"Assumed in person {person}'s BVH: {describe_undetermined(list(coordinates), sigmas)}"
        + (f" {gap_count} frames without the person are interpolated." if gap_count else "")
    )

    root = build_hierarchy(motion)
    header = ["HIERARCHY", *_format_node(root, 0), "MOTION", f"Frames: {frame_count}"]
    header.append(f"Frame Time: {stride / poses.fps:.8f}")
    file.write("".join(f"{line}\n" for line in header).encode())
    # Timestamps of 0 keep the angles continuous across gaps too, which are interpolated.
    angles = [compute_euler_angles(node.rotation, 0 * frames) for node in root.walk_nodes()]
    channels = np.hstack([motion.trunk.position, *map(np.degrees, angles)])
    samples = frames[0] + stride * np.arange(frame_count)
    channels = np.column_stack([np.interp(samples, frames, channel) for channel in channels.T])
    write_number_rows([(channels[:, :3], 6), (channels[:, 3:], 4)], " ", file)


def _format_node(node: Node, depth: int) -> Iterator[str]:
    indent = "\t" * depth
    yield f"{indent}{'JOINT' if depth else 'ROOT'} {node.name}"
    yield f"{indent}{{"
    yield f"{indent}\t{_format_offset(node.offset)}"
    channels = "3" if depth else "6 Xposition Yposition Zposition"
    yield f"{indent}\tCHANNELS {channels} {_ROTATION_CHANNELS}"
    for child in node.children:
        yield from _format_node(child, depth + 1)
    if node.tip is not None:
        for line in ("End Site", "{", f"\t{_format_offset(node.tip)}", "}"):
            yield f"{indent}\t{line}"
    yield f"{indent}}}"


def _format_offset(offset: Array) -> str:
    return "OFFSET {:.6f} {:.6f} {:.6f}".format(*offset)
