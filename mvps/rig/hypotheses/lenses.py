"""Intrinsics that do not fit the images: the lens model, the distortion and the focal length."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mvps.rig.bundle_adjustment import Parameter
from mvps.rig.hypotheses.context import Candidate, Changes, Context, Finding
from mvps.rig.hypotheses.poses import adjust_views
from mvps.runtime.arrays import Array

_FOCAL_RATIOS = 0.5, 0.75, 1.0, 1.33, 2.0
_RADIAL_TERMS = (0.0, 0.0), (-0.15, 0.04), (-0.3, 0.1), (0.15, 0.0)
_REMEDY = "Calibrate the lenses again in the recording mode, or use calibration_refined.toml."


def propose_lens_models(context: Context) -> Iterator[Candidate]:
    cameras = context.cameras
    for views in context.view_groups:
        names = context.format_views(views)
        if all(cameras[view].distortion.any() and not cameras[view].fisheye for view in views):
            finding = Finding(
                "distortion",
                views,
                f"The lens distortion in the calibration of {names} is not in the images: they "
                "are undistorted already, or the coefficients are overfitted.",
                "This run corrected it to zero.",
                "Set the coefficients to zero, or use calibration_refined.toml.",
            )
            changes = {v: {"camera": replace(cameras[v], distortion=np.zeros(4))} for v in views}
            yield Candidate(changes, (finding,))
        is_fisheye = cameras[views[0]].fisheye
        if (is_fisheye or cameras[views[0]].distortion.any()) and all(
            cameras[v].fisheye == is_fisheye and not cameras[v].distortion[4:].any() for v in views
        ):
            actual, stated = ("standard", "fisheye") if is_fisheye else ("fisheye", "standard")
            finding = Finding(
                "lens_model",
                views,
                f"The coefficients of {names} are for the {actual} lens model, "
                f"but the calibration states the {stated} one.",
                "This run corrected the model.",
                f"Set fisheye = {str(not is_fisheye).lower()}, or use calibration_refined.toml.",
            )
            changes = {}
            for view in views:
                terms = np.pad(cameras[view].distortion, (0, 4))[:4]
                changes[view] = {
                    "camera": replace(cameras[view], distortion=terms, fisheye=not is_fisheye)
                }
            yield Candidate(changes, (finding,))


def propose_focal_lengths(context: Context) -> Iterator[Candidate]:
    def scale_focal(views: tuple[int, ...], log_ratio: Array) -> Changes:
        changes = {}
        for view in views:
            matrix = context.cameras[view].matrix * np.append([np.exp(log_ratio[0])] * 2, 1)
            changes[view] = {"camera": replace(context.cameras[view], matrix=matrix)}
        return changes

    starts = np.log(_FOCAL_RATIOS if context.has_gross_error else [1.0])[:, None]
    fits = []
    for views in context.fitting_groups:
        if (
            fitted := context.fit_parameters(views, partial(scale_focal, views), starts)
        ) is not None:
            fits.append((scale_focal(views, fitted), 1))
    if fits and context.has_severe_error:
        fits.append(
            (adjust_views(context, context.active_views, Parameter.FOCAL), len(context.cameras))
        )
    for changes, parameter_count in fits:
        ratios = (f"{c['camera'].focal / context.cameras[v].focal:.2f}" for v, c in changes.items())
        cause = (
            f"The focal length of {context.format_views(list(changes))} is "
            f"{', '.join(dict.fromkeys(ratios))} times the calibrated one, as after a zoom or a "
            "change of the recording mode."
        )
        finding = Finding("focal_length", tuple(changes), cause, "This run corrected it.", _REMEDY)
        yield Candidate(changes, (finding,), parameter_count)


def propose_distortion(context: Context) -> Iterator[Candidate]:
    def add_radial_terms(views: tuple[int, ...], increments: Array) -> Changes:
        changes = {}
        for view in views:
            camera = context.cameras[view]
            terms = np.pad(camera.distortion, (0, max(4 - len(camera.distortion), 0)))
            terms[:2] += increments
            changes[view] = {"camera": replace(camera, distortion=terms)}
        return changes

    fits, starts = [], _RADIAL_TERMS if context.has_severe_error else _RADIAL_TERMS[:1]
    for views in context.fitting_groups:
        build_changes = partial(add_radial_terms, views)
        if (fitted := context.fit_parameters(views, build_changes, starts)) is not None:
            fits.append((build_changes(fitted), 2))
    if fits and context.has_severe_error:
        changes = adjust_views(context, context.active_views, Parameter.K1 | Parameter.K2)
        fits.append((changes, 2 * len(changes)))
    for changes, parameter_count in fits:
        is_omitted = not any(context.cameras[view].distortion.any() for view in changes)
        cause = (
            f"The lens distortion of {context.format_views(list(changes))} "
            f"{'is missing from' if is_omitted else 'differs from that in'} the calibration."
        )
        action = "This run corrected the radial coefficients k1 and k2."
        finding = Finding("distortion", tuple(changes), cause, action, _REMEDY)
        yield Candidate(changes, (finding,), parameter_count)
