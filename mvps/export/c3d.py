"""C3D, the binary format of motion-capture labs."""

from __future__ import annotations

import warnings
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mvps.core.poses import Poses
from mvps.export.markers import Markers, SampleCounts, build_markers, describe_sample_counts
from mvps.export.request import ExportRequest, select_one_person
from mvps.geometry.vertical import Up, choose_up, compute_y_up_rotation
from mvps.io.files import PathLike, Writer, write_files
from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import iterate_blocks
from mvps.runtime.errors import InputError

MAX_MARKERS = 255  # in one list of labels
_BLOCK_BYTES = 512
_MAX_HEADER_FRAME = 2**16 - 1


def save_c3d(
    poses: Poses, path: PathLike, person: int | None = None, up: Up = None
) -> SampleCounts:
    """One person in the calibration's frame, in millimetres. ``up`` tells viewers the vertical.

    Gaps up to 0.2 s are interpolated and longer ones are invalid; their counts are returned.
    """
    markers = build_markers(select_one_person(poses, person))
    write_files({Path(path): partial(write_c3d, markers, choose_up(poses, up))})
    return markers.count_samples()


def plan_c3d(request: ExportRequest) -> dict[str, Writer]:
    def write_person(poses: Poses, file: BinaryIO) -> None:
        name, markers = f"person_{poses.person[0]}.c3d", build_markers(poses)
        write_c3d(markers, request.up, file)
        request.notes.append(describe_sample_counts(name, markers.count_samples()))

    return request.plan_per_person(".c3d", write_person)


def write_c3d(markers: Markers, up: Array, file: BinaryIO) -> None:
    import c3d

    if (marker_count := len(markers.names)) > MAX_MARKERS:
        raise InputError(f"C3D holds {MAX_MARKERS} markers, not {marker_count}: export trc or csv")
    # x, y, z, residual and camera mask. The residual is positive for a measured point, 0 for an
    # interpolated one and -1 for an invalid one.
    samples = np.zeros((*markers.is_measured.shape, 5), np.float32)
    np.multiply(markers.points, 1000, out=samples[..., :3], casting="same_kind")
    samples[..., 3] = markers.is_measured
    samples[np.isnan(markers.points[..., 0])] = 0, 0, 0, -1, 0
    frames = np.empty((len(samples), 2), object)
    no_analog = np.empty((0, 0))
    for frame, sample in zip(frames, samples, strict=True):
        frame[0], frame[1] = sample, no_analog

    class BlockWriter(c3d.Writer):
        def _write_frames(self, handle: BinaryIO) -> None:
            """Many frames at a time, which is ten times as fast as the library's loop."""
            for block in iterate_blocks(samples):
                handle.write(samples[block, :, :4].tobytes())
            handle.write(bytes(-handle.tell() % _BLOCK_BYTES))

    writer = BlockWriter(point_rate=markers.rate, point_units="mm")
    writer.set_point_labels(markers.names)
    writer.set_screen_axis(*map(_format_nearest_axis, compute_y_up_rotation(up)[:2]))
    # Readers lose frames where the header cannot hold the last one's number.
    fits_header = markers.first_sample + len(frames) < _MAX_HEADER_FRAME
    writer.set_start_frame(markers.first_sample + 1 if fits_header else 1)
    writer.add_frames(frames)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No analog data")
        writer.write(file)
    if len(frames) >= _MAX_HEADER_FRAME:  # some readers then parse the padding as frames
        file.truncate(file.tell() - -samples[..., :4].nbytes % _BLOCK_BYTES)


def _format_nearest_axis(direction: Array) -> str:
    axis = abs(direction).argmax()
    return ("+" if direction[axis] > 0 else "-") + "XYZ"[axis]
