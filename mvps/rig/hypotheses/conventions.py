"""Extrinsics written in another convention or unit, or from a reversed checkerboard."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mvps.rig.hypotheses.context import Candidate, Changes, Context, Finding
from mvps.runtime.arrays import Array

_FLIP = np.diag([1.0, -1.0, -1.0])  # OpenGL's and Blender's cameras look along -z, with y up
# What the file holds, and the function that gives the rotation and the translation from it.
CONVENTIONS: dict[str, Callable[[Array, Array], tuple[Array, Array]]] = {
    "an inverted pose, from camera to world": lambda r, t: (r.T, -r.T @ t),
    "the camera's position in place of its translation": lambda r, t: (r, -r @ t),
    "a transposed rotation": lambda r, t: (r.T, t),
    "a translation with the wrong sign": lambda r, t: (r, -t),
    "OpenGL's camera axes": lambda r, t: (_FLIP @ r, _FLIP @ t),
    "an inverted pose with OpenGL's camera axes": lambda r, t: (_FLIP @ r.T, -_FLIP @ r.T @ t),
}
_UNIT_RATIOS = 1000.0, 100.0, 10.0, 0.1, 0.01, 0.001  # between m, cm and mm


def propose_conventions(context: Context) -> Iterator[Candidate]:
    for views in context.view_groups:
        for description, convert in CONVENTIONS.items():
            changes = {}
            for view in views:
                camera = context.cameras[view]
                rotation, translation = convert(camera.rotation, camera.translation)
                changes[view] = {
                    "camera": replace(camera, rotation=rotation, translation=translation)
                }
            finding = Finding(
                "convention",
                views,
                "The calibration has another pose convention: "
                f"for {context.format_views(views)} it holds {description}.",
                "This run converted it.",
                "Write it as x_camera = R x_world + t, with z forward and y down, "
                "or use calibration_refined.toml.",
            )
            yield Candidate(changes, (finding,))


def propose_units(context: Context) -> Iterator[Candidate]:
    for views in context.view_groups[1:]:  # a factor on every translation changes no residual
        for ratio in _UNIT_RATIOS:
            finding = Finding(
                "units",
                views,
                f"The translation of {context.format_views(views)} is in another unit than the "
                f"other cameras', by a factor of {ratio:g}.",
                "This run converted it.",
                f"Multiply it by {ratio:g} in the calibration.",
            )
            changes = {view: {"camera": context.cameras[view].scaled(ratio)} for view in views}
            yield Candidate(changes, (finding,))


def propose_reversed_board(context: Context) -> Iterator[Candidate]:
    """The board defines the world, so its normal is an axis and its centre is near the origin."""
    span = np.ptp([camera.centre for camera in context.cameras], axis=0).max()

    def rotate_world(views: tuple[int, ...], axis: int, centre: Array) -> Changes:
        signs = np.where(np.arange(3) == axis, 1.0, -1.0)
        shift, changes = 2 * span * np.insert(centre, axis, 0), {}
        for view in views:
            camera = context.cameras[view]
            translation = camera.translation + camera.rotation @ shift
            changes[view] = {
                "camera": replace(camera, rotation=camera.rotation * signs, translation=translation)
            }
        return changes

    for views in context.fitting_groups[1:]:
        gains = [
            context.compute_gain(context.apply_changes(rotate_world(views, axis, np.zeros(2))))
            for axis in range(3)
        ]
        build_changes = partial(rotate_world, views, int(np.argmax(gains)))
        if (centre := context.fit_parameters(views, build_changes, [(1e-6, 1e-6)])) is None:
            continue
        finding = Finding(
            "reversed_board",
            views,
            f"The extrinsics of {context.format_views(views)} are rotated by 180 degrees against "
            "the other cameras', as when a symmetric checkerboard is detected in reverse.",
            "This run corrected them, in the other cameras' world frame.",
            "Calibrate with a board that has one odd and one even side, "
            "or use calibration_refined.toml.",
        )
        yield Candidate(build_changes(centre), (finding,), 2)
