"""Projection matrices, as in Shelf and Campus: P0.txt, P1.txt, ... for Camera0, Camera1, ..."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from mvps.core.camera import Camera
from mvps.io.files import list_entries, read_text, wrap_read_errors
from mvps.io.rig import build_camera, decompose_rq
from mvps.runtime.errors import InputError


def find_projection_files(directory: Path) -> list[Path]:
    return [p for p in list_entries(directory, {".txt"}) if re.fullmatch(r"[Pp]_?\d+", p.stem)]


def read_projections(directory: Path) -> list[Camera]:
    cameras = [_read_camera(path) for path in find_projection_files(directory)]
    if len(cameras) > 1 and _is_scene_behind_cameras(cameras):
        raise InputError(
            f"{directory}: the scene is behind the cameras, so the world is mirrored: "
            "negate one of the first three columns of every matrix"
        )
    return cameras


@np.errstate(over="raise", invalid="raise", divide="raise")
def _read_camera(path: Path) -> Camera:
    with wrap_read_errors(path, "a 3x4 projection matrix"):
        rows = [_split_cells(line) for line in read_text(path).splitlines()]
        rows = [row for row in rows if row and re.fullmatch(r"[-+.\d][-+.\deE]*", row[0])]
        if (counts := [len(row) for row in rows]) != [4, 4, 4]:
            raise InputError(
                "expected three rows of four numbers, and the rows that start with a number "
                f"have {', '.join(map(str, counts[:6])) or 'no'} cells"
            )
        projection = np.array(rows, float)
        # P and -P project alike; only one has a proper rotation and positive focal lengths.
        projection *= np.sign(np.linalg.det(projection[:, :3]))
        matrix, rotation = decompose_rq(projection[:, :3])
        translation = np.linalg.solve(matrix, projection[:, 3])
        name = f"Camera{path.stem[1:].lstrip('_')}"
        return build_camera(name, matrix / matrix[2, 2], [], rotation, translation)


def _split_cells(line: str) -> list[str]:
    """If another separator gives four cells, the commas in them are decimal commas."""
    cells = re.findall(r"[^\s;|\"]+", line)
    if len(cells) == 4 and all(re.fullmatch(r"[^,]+(,[^,]+)?", cell) for cell in cells):
        return [cell.replace(",", ".") for cell in cells]
    return re.findall(r"[^\s;|\",]+", line)


def _is_scene_behind_cameras(cameras: list[Camera]) -> bool:
    """Whether the optical axes are far from parallel, and converge behind every camera."""
    axes = np.array([camera.rotation[2] for camera in cameras])
    centres = np.array([camera.centre for camera in cameras])
    if (axes @ axes.T).min() > np.cos(np.radians(60)):
        return False
    projectors = np.eye(3) - axes[:, :, None] * axes[:, None]
    closest_point = np.linalg.lstsq(
        projectors.reshape(-1, 3), (projectors @ centres[..., None]).ravel()
    )[0]
    return bool((((closest_point - centres) * axes).sum(axis=1) < 0).all())
