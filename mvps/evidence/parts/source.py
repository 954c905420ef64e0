"""Opening a take for the part classifiers: detected people determine its unit and up axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mvps.core.camera import Camera
from mvps.core.poses import METRES_PER_UNIT
from mvps.core.skeleton import Skeleton
from mvps.core.take import Take
from mvps.evidence.parts.classifier import Classifier
from mvps.evidence.parts.model_file import load_model
from mvps.evidence.parts.person_detector import Images, PersonDetector
from mvps.evidence.parts.pixels import PixelEvidence
from mvps.evidence.protocol import Mapper, Options, Source
from mvps.geometry.orientation import rank_units, rank_up_vectors
from mvps.runtime.arrays import Array

MIN_DETECTION_SCORE = 5.5  # clutter, and people seen sideways or at the wrong size, score less
_OVERRIDE_RATIO = 1.3  # times the default hypothesis's score, to replace it
_SAMPLE_COUNT = 4  # frames across the take, whose first frames may be empty


def open_pixels(take: Take, options: Options) -> Source:
    model = load_model(options.model)
    requested = options.skeleton
    skeleton = model.get_spatial(
        requested.name if isinstance(requested, Skeleton) else requested
    ).skeleton
    cameras, up, metadata = convert_to_metres(take, model.classifiers["person"], options.mapper)
    evidence = PixelEvidence(
        cameras,
        up,
        model,
        skeleton.name,
        options.mapper,
        candidate_count=options.parameters.candidate_count,
    )
    return Source(
        cameras, evidence, take.images(), "m", metadata | {"trained_on": model.trained_on}
    )


def convert_to_metres(
    take: Take, person: Classifier, mapper: Mapper
) -> tuple[list[Camera], Array, dict[str, Any]]:
    """The take's cameras in metres, the up vector, and both as ``Source.found`` has them."""
    unit, up = orient(take, person, mapper)
    cameras = [camera.scaled(METRES_PER_UNIT[unit]) for camera in take.cameras]
    return cameras, up, {"calibration_unit": unit, "up": up.round(4).tolist()}


def orient(take: Take, person: Classifier, mapper: Mapper = map) -> tuple[str, Array]:
    """The take's declared or most likely unit and up vector, unless people are detected only
    under another hypothesis."""
    ranked_units, up_vectors = rank_units(take.cameras), rank_up_vectors(take.cameras)
    units = [take.unit] if take.unit else ranked_units
    hypotheses = [(unit, up) for up in up_vectors for unit in units]
    hypotheses[1:1] = [(unit, up_vectors[0]) for unit in ranked_units if unit not in units]
    frames = take.frames[:: -(-len(take.frames) // _SAMPLE_COUNT)]
    default_score = 0.0
    for images in take.images(frames):
        default_score = max(
            default_score,
            compute_detection_score(take.cameras, *hypotheses[0], person, images, mapper),
        )
        if default_score > MIN_DETECTION_SCORE:
            return hypotheses[0]
    for images in take.images(frames):
        scores = [
            compute_detection_score(take.cameras, *hypothesis, person, images, mapper)
            for hypothesis in hypotheses[1:]
        ]
        if max(scores) > max(MIN_DETECTION_SCORE, _OVERRIDE_RATIO * default_score):
            return hypotheses[1 + int(np.argmax(scores))]
    return hypotheses[0]


def compute_detection_score(
    cameras: Sequence[Camera],
    unit: str,
    up: Array,
    person: Classifier,
    images: Images,
    mapper: Mapper = map,
) -> float:
    """The best person's score under that hypothesis; a detection above MIN_DETECTION_SCORE."""
    cameras = [camera.scaled(METRES_PER_UNIT[unit]) for camera in cameras]
    _, scores = PersonDetector(cameras, up, person, mapper).propose(images, np.empty((0, 3)), 1)
    # Chance agreement also grows with the number of views, though more slowly.
    return float(scores.sum() / max(sum(image is not None for image in images) - 1, 1) ** 0.75)
