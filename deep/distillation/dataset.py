"""Labelled people as canvases of one size, which a GPU can hold and augment in batches."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial
from itertools import chain, islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

import mvps
from deep.skeleton import FOOT_JOINTS, HEATMAP_JOINTS, JOINT_COUNT, PELVIS, convert_to_body17
from deep.sources import TrainingData
from deep.variants import MARGIN, SPAN
from mvps.core.skeleton import BODY14
from mvps.io.files import wrap_read_errors
from mvps.io.images import read_image
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.synthetic.portraits import portrait

CANVAS_SIZE, CROP_SIZE = 320, 224  # pixels: a canvas, and the person's crop at its centre
CANVAS_EXTENT = CANVAS_SIZE / CROP_SIZE  # crop widths
MAX_PEOPLE = 6  # labelled on a canvas
JOINT_INDEX = {name: index for index, name in enumerate(HEATMAP_JOINTS)}
LIMBS = [(0, 1), (1, 2), (3, 4), (4, 5), (6, 7), (7, 8), (9, 10), (10, 11)]  # of BODY14
_SHOULDERS = JOINT_INDEX["left_shoulder"], JOINT_INDEX["right_shoulder"]
_SCALE_SEGMENTS = np.array([*LIMBS, _SHOULDERS, (PELVIS, JOINT_INDEX["thorax"])])
_SCALE_LENGTHS = np.array([0.41, 0.42, 0.42, 0.41, 0.25, 0.29, 0.29, 0.25, 0.34, 0.48])  # metres
_MIN_SIDE = 56  # pixels; a smaller person is too blurred to learn from
_VALIDATION_STRIDE = 32  # every such image is held out
_CHUNK_SIZE = 64  # images in a worker process's task
# How far a detector may take the unlabelled part of an image for background.
_SINGLE_PERSON_WEIGHT, _MULTI_PERSON_WEIGHT = 0.25, 0.5


class Canvases(NamedTuple):
    """N canvases. Positions are in crop widths from the centre, and NaN where unlabelled."""

    images: Tensor  # (N, CANVAS_SIZE, CANVAS_SIZE, 3) BGR uint8
    points: Tensor  # (N, MAX_PEOPLE, J, 2); person 0 is the centred one
    scales: Tensor  # (N, MAX_PEOPLE) crop widths per metre
    bounds: Tensor  # (N, 2, 2) the source image's top-left and bottom-right corners
    pose: Tensor  # (N, 17, 3) metres from the pelvis
    absent: Tensor  # (N, J) joints known to be out of view
    background_weight: Tensor  # (N,)
    sampling_weight: Tensor  # (N,)

    def select(self, indices: Tensor | slice) -> Canvases:
        return Canvases(*(column[indices] for column in self))


class TrainingSet(NamedTuple):
    """``validation`` maps a source's name to its held-out canvases."""

    canvases: Canvases
    validation: dict[str, Canvases]
    backgrounds: Tensor  # (B, CANVAS_SIZE, CANVAS_SIZE, 3) BGR uint8
    provenance: str


Sample = tuple[Array, ...]  # one row of Canvases
Source = list[list[Sample]]  # the samples of each image


def select_points(points: Array, names: Sequence[str]) -> Array:
    """Named points (P, N, 2) in the order of HEATMAP_JOINTS."""
    selected = np.full((len(points), len(HEATMAP_JOINTS), 2), np.nan)
    for index, name in enumerate(names):
        if name in JOINT_INDEX:
            selected[:, JOINT_INDEX[name]] = points[:, index]
    body_count = len(BODY14.joints)
    spine = convert_to_body17(selected[:, :body_count], BODY14.joints)[:, body_count:]
    selected[:, body_count:JOINT_COUNT] = spine
    return selected


def estimate_scale(points: Array) -> float:
    """Pixels per metre from the least foreshortened segments; NaN with fewer than two."""
    start, end = points[_SCALE_SEGMENTS.T]
    ratios = np.linalg.norm(start - end, axis=-1) / _SCALE_LENGTHS
    ratios = ratios[ratios > 0]
    return float(np.quantile(ratios, 0.7)) if len(ratios) > 1 else np.nan


def find_absent_legs(points: Array, bottom: float, is_exhaustive: bool) -> Array:
    """The mask (J,) of the lower body's joints below the lowest labelled pair.

    Labels that are not exhaustive also skip visible joints, so the image's ``bottom`` (crop
    widths) must then lie just below the labels.
    """
    absent = np.zeros(len(points), bool)
    if is_exhaustive or bottom < np.nanmax(points[:, 1]) + 0.12:
        for kind, dependents in (("ankle", FOOT_JOINTS), ("knee", ()), ("hip", ("pelvis",))):
            indices = [JOINT_INDEX[name] for name in (f"left_{kind}", f"right_{kind}", *dependents)]
            if np.isfinite(points[indices]).any():
                break
            absent[indices] = True
    return absent


def make_sample(
    image: Array,
    people: Array,
    scales: Array,
    background_weight: float,
    sampling_weight: float = 1.0,
    pose: Array | None = None,
) -> Sample:
    """The canvas around ``people[0]``; ``people`` is (P, J, 2) and ``scales`` pixels per metre."""
    low, high = np.nanmin(people[0], axis=0), np.nanmax(people[0], axis=0)
    centre, side = (low + high) / 2, max(SPAN * scales[0], MARGIN * (high - low).max())
    zoom = CROP_SIZE / side
    if zoom < 0.75:
        image = cv2.GaussianBlur(image, (0, 0), 0.4 / zoom)
    matrix = np.column_stack([zoom * np.eye(2), (CANVAS_SIZE - 1) / 2 - zoom * centre])
    canvas = cv2.warpAffine(
        image, matrix, (CANVAS_SIZE,) * 2, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    bounds = (np.array([(0, 0), image.shape[1::-1]]) - 0.5 - centre) / side
    distances = np.nanmin(np.linalg.norm(people - centre, axis=-1), axis=1)
    order = [0, *(1 + np.argsort(distances[1:]))][:MAX_PEOPLE]
    points = np.full((MAX_PEOPLE, *people.shape[1:]), np.nan)
    points[: len(order)] = (people[order] - centre) / side
    scales = np.resize(np.nan_to_num(scales[order], nan=scales[0]), MAX_PEOPLE) / side
    absent = find_absent_legs(points[0], bounds[1, 1], background_weight > _SINGLE_PERSON_WEIGHT)
    bounds = bounds.clip(-CANVAS_EXTENT / 2, CANVAS_EXTENT / 2)
    pose = np.full((JOINT_COUNT, 3), np.nan) if pose is None else pose - pose[PELVIS]
    labels = (np.asarray(array, np.float32) for array in (points, scales, bounds, pose))
    return canvas, *labels, absent, *np.array([background_weight, sampling_weight], np.float32)


def _load_photo_samples(photo: tuple[Path, Array, float]) -> list[Sample]:
    """A sample for each of a photo's people (P, J, 2) whose scale can be estimated."""
    path, people, background_weight = photo
    image = read_image(path)
    scales, samples = np.array([estimate_scale(points) for points in people]), []
    for index in np.flatnonzero(SPAN * scales >= _MIN_SIDE):
        is_labelled = np.isfinite(people[index, :, 0])
        # Labelled feet are rare, and a few joints teach little.
        weight = max(is_labelled[:12].mean(), 0.5) * (1 + is_labelled[-len(FOOT_JOINTS) :].mean())
        rolled = np.roll(people, -index, axis=0), np.roll(scales, -index)
        samples.append(make_sample(image, *rolled, background_weight, weight))
    return samples


def _read_coco_labels(path: Path) -> list[tuple[Path, Array, float]]:
    """A COCO keypoint file, whose images are in the directory of the same name."""
    people = defaultdict(list)
    with wrap_read_errors(path, "COCO keypoint labels"):
        labels = json.loads(path.read_bytes())
        file_names = {image["id"]: image["file_name"] for image in labels["images"]}
        names = labels["categories"][0]["keypoints"]
        for annotation in labels["annotations"]:
            keypoints = np.reshape(annotation["keypoints"], (len(names), 3))
            points = np.where(keypoints[:, 2:] > 0, keypoints[:, :2], np.nan)
            if np.isfinite(points := select_points(points[None], names)[0]).any():
                people[file_names[annotation["image_id"]]].append(points)
    is_multi_person = any(len(rows) > 1 for rows in people.values())
    weight = _MULTI_PERSON_WEIGHT if is_multi_person else _SINGLE_PERSON_WEIGHT
    return [(path.with_suffix("") / name, np.array(rows), weight) for name, rows in people.items()]


def load_lsp_source(directory: Path) -> Source:
    """LSP's training half, sampled more often for its clean labels of hidden joints."""
    source = []
    for labelled in mvps.load_lsp(directory, "train"):
        people = select_points(labelled.joints[None], labelled.joint_names)
        scales = np.array([estimate_scale(people[0])])
        source.append([make_sample(labelled.image, people, scales, _SINGLE_PERSON_WEIGHT, 2.5)])
    return source


_load_training_data = lru_cache(1)(TrainingData.load)  # once in each process


def _render_samples(data_directory: Path | None, seed: int, index: int) -> list[Sample]:
    data, scale = _load_training_data(data_directory), CROP_SIZE / SPAN
    rng = np.random.default_rng([seed, index])
    labelled = portrait(
        rng, data.motion, data.backgrounds, scale, CANVAS_SIZE, cut_off=0, feet=True
    )
    assert labelled.others is not None and labelled.pose is not None
    people = np.concatenate([labelled.joints[None], labelled.others])
    people = select_points(people, labelled.joint_names)
    scales = np.array([scale, *map(estimate_scale, people[1:])])
    pose = convert_to_body17(labelled.pose, labelled.joint_names)
    return [make_sample(labelled.image, people, scales, 1.0, pose=pose)]


def render_source(data_directory: Path | None, count: int, seed: int) -> Source:
    return _map_in_processes(partial(_render_samples, data_directory, seed), range(count))


def _map_in_processes(function: Callable[[Any], list[Sample]], items: Sequence[Any]) -> Source:
    worker_count = min(os.cpu_count() or 1, len(items) // _CHUNK_SIZE)
    if worker_count < 2:
        return list(map(function, items))
    with ProcessPoolExecutor(worker_count, get_context("spawn"), cv2.setNumThreads, (0,)) as pool:
        return list(pool.map(function, items, chunksize=_CHUNK_SIZE))


def load_photo_sources(
    data_directory: Path, include_lsp: bool, max_count: int | None = None
) -> dict[str, Source]:
    """Each collection in ``photos/``, limited to its first ``max_count`` images."""
    paths = sorted(data_directory.glob("photos/*.json"))
    if not paths:
        raise InputError(f"{data_directory / 'photos'}: no COCO keypoint files (*.json) in it")
    photos = {path.stem: _read_coco_labels(path)[:max_count] for path in paths}
    samples = iter(_map_in_processes(_load_photo_samples, list(chain(*photos.values()))))
    sources = {name: list(islice(samples, len(rows))) for name, rows in photos.items()}
    return sources | ({"lsp": load_lsp_source(data_directory / "lsp")} if include_lsp else {})


def stack_samples(samples: Sequence[Sample], device: torch.device) -> Canvases:
    columns = zip(*samples, strict=True)
    return Canvases(*(torch.from_numpy(np.stack(column)).to(device) for column in columns))


def build_training_set(
    photos: dict[str, Source],
    renderings: Source,
    backgrounds: Sequence[Array],
    device: torch.device,
    rendered_fraction: float = 0.2,
) -> TrainingSet:
    """Splits each source by image. Renderings make up ``rendered_fraction`` of the batches."""
    training, validation, counts = [], {}, {}
    for name, source in (photos | {"rendered": renderings}).items():
        held_out = [sample for samples in source[::_VALIDATION_STRIDE] for sample in samples]
        if held_out:
            validation[name] = stack_samples(held_out, device)
        samples = [s for index, row in enumerate(source) if index % _VALIDATION_STRIDE for s in row]
        training += samples
        counts[name] = len(samples)
    canvases = stack_samples(training, device)
    photo_weights, rendered_weights = canvases.sampling_weight.split(
        [len(training) - counts["rendered"], counts["rendered"]]
    )
    photo_weights *= (1 - rendered_fraction) / photo_weights.sum()
    rendered_weights *= rendered_fraction / rendered_weights.sum()
    size = CANVAS_SIZE, CANVAS_SIZE
    resized = np.stack([cv2.resize(b, size, interpolation=cv2.INTER_AREA) for b in backgrounds])
    provenance = "people: " + ", ".join(f"{count} {name}" for name, count in counts.items())
    return TrainingSet(canvases, validation, torch.from_numpy(resized).to(device), provenance)


def load_training_set(
    data_directory: Path,
    include_lsp: bool,
    rendering_count: int,
    seed: int,
    device: torch.device,
    max_photo_count: int | None = None,
) -> TrainingSet:
    photos = load_photo_sources(data_directory, include_lsp, max_photo_count)
    renderings = render_source(data_directory, rendering_count, seed)
    backgrounds = _load_training_data(data_directory).backgrounds
    return build_training_set(photos, renderings, backgrounds, device)
