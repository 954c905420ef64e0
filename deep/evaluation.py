"""Scoring one view at a time, and the histograms of the supplement's Fig. 4."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from deep.prediction import Predictor
from deep.samples import Cropper, Example, compute_crop_square, crop_example
from deep.skeleton import BODY17
from mvps.metrics.joints import align_poses, compute_mean_mm
from mvps.metrics.protocols import LIMB_JOINTS
from mvps.runtime.arrays import Array

_SCORED_INDICES = [BODY17.joints.index(name) for name in LIMB_JOINTS]
_BACKGROUND_COUNT = 200
_PAIRS = ("U person", "U background"), ("H person", "H background"), ("H in view", "H out of view")
_MEASURES = {"U": "pose uncertainty", "H": "joint uncertainty"}


def compute_errors(predictor: Predictor, crops: Sequence[Example]) -> dict[str, float]:
    """Mean errors in mm over the labelled limb joints in view; 3D is relative to the pelvis.

    The ``2d`` ones are in the image's plane, at the person's distance. NaN without labels.
    """
    prediction = predictor([crop.image for crop in crops])
    _, scale, points, pose, weight, _ = (np.array(field) for field in zip(*crops, strict=True))
    points, pose = (
        np.where(weight[..., None] > 0, x, np.nan)[:, _SCORED_INDICES] for x in (points, pose)
    )
    residuals = {}
    for head, predicted in (("regression", prediction.pose), ("fused", prediction.fused)):
        residuals[f"mpjpe {head}"] = predicted[:, _SCORED_INDICES] - pose
        residuals[f"pa-mpjpe {head}"] = align_poses(predicted[:, _SCORED_INDICES], pose) - pose
    for head, predicted in (("heatmaps", prediction.points), ("regression", prediction.projected)):
        pixels = predicted[:, _SCORED_INDICES] * predictor.size - 0.5
        residuals[f"2d {head}"] = (pixels - points) / scale[:, None, None]
    return {
        name: compute_mean_mm(np.linalg.norm(residual, axis=-1))
        for name, residual in residuals.items()
    }


def make_truncated_crops(examples: Sequence[Example], size: int) -> list[Example]:
    """Crops of the upper or the lower part of each person, in turn. The other joints are absent."""
    rng, crops = np.random.default_rng(0), []
    for index, example in enumerate(examples):
        fraction, end = rng.uniform(0.5, 0.75), 1 if index % 2 else -1
        centre, side = compute_crop_square(example.points, example.pixels_per_metre)
        crop = crop_example(
            example, size, (centre + (0, end * side * (1 - fraction) / 2), side * fraction)
        )
        is_absent = (np.abs(crop.points - (size - 1) / 2) > size / 2).any(axis=1)
        crops.append(crop._replace(weight=crop.weight * ~is_absent, absent=crop.absent | is_absent))
    return crops


def compute_uncertainties(
    predictor: Predictor, examples: Sequence[Example], backgrounds: Sequence[Array]
) -> dict[str, Array]:
    """U and the mean H of people and of backgrounds, and H of joints in and out of view."""
    background_crops = Cropper(predictor.size, backgrounds).draw_backgrounds(
        _BACKGROUND_COUNT, np.random.default_rng(0)
    )
    people = [crop_example(example, predictor.size) for example in examples]
    values = {}
    for name, crops in (("person", people), ("background", background_crops)):
        prediction = predictor([crop.image for crop in crops])
        values[f"U {name}"] = prediction.pose_uncertainty
        values[f"H {name}"] = prediction.joint_uncertainty.mean(axis=1)
    crops = make_truncated_crops(examples, predictor.size)
    entropy = predictor([crop.image for crop in crops]).joint_uncertainty
    values["H in view"] = entropy[np.array([crop.weight > 0 for crop in crops])]
    values["H out of view"] = entropy[np.array([crop.absent for crop in crops])]
    return values


def compute_aurocs(values: Mapping[str, Array]) -> dict[str, float]:
    """The AUROC of each pair of :func:`compute_uncertainties`."""
    areas = {}
    for low, high in _PAIRS:
        labels = np.repeat([0, 1], [len(values[low]), len(values[high])])
        areas[f"{low} / {high[2:]}"] = roc_auc_score(labels, np.append(values[low], values[high]))
    return areas


def draw_histograms(models: Mapping[str, Mapping[str, Array]]) -> bytes:
    """A PNG with a row for each model's :func:`compute_uncertainties`."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 2.8 * len(models)), layout="constrained")
    rows = figure.subplots(len(models), len(_PAIRS), sharex="col", squeeze=False)
    for axes, (model, values) in zip(rows, models.items(), strict=True):
        for axis, pair in zip(axes, _PAIRS, strict=True):
            for name in pair:
                axis.hist(values[name], 40, density=True, alpha=0.6, label=name[2:])
            axis.set(title=model, xlabel=_MEASURES[pair[0][0]], yticks=[])
            axis.legend()
    figure.savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()
