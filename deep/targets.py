"""The people in a user's images, video or take, as crops without labels."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import mvps
from deep.monocular import track_person
from deep.prediction import Predictor
from deep.samples import Example, crop_example
from mvps.adapt.keyframes import sample_poses
from mvps.io.files import VIDEO_SUFFIXES, list_entries
from mvps.io.images import IMAGE_SUFFIXES, read_image
from mvps.io.video import Video
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.training.takes import extract_labelled_images

_MAX_CROP_COUNT = 480  # bounds the time of adaptation
_MAX_SEARCH_COUNT = 160  # of unrelated images, each of which costs dozens of crops
_MAX_FRAME_COUNT = 10**7


def open_video(path: Path, notes: list[str]) -> Video | None:
    """None if the file is not named as a video."""
    return Video(path, _MAX_FRAME_COUNT, notes) if path.suffix.lower() in VIDEO_SUFFIXES else None


def read_frames(video: Video, max_count: int = _MAX_FRAME_COUNT) -> Iterator[Array]:
    selected = video.frames[:: -(-len(video.frames) // max_count)].tolist()
    return (image for image in video.read(selected) if image is not None)


def collect_target_crops(path: Path, predictor: Predictor, model: Path | None) -> list[Array]:
    """A take is searched by the engine, with ``model``; anything else one image at a time."""
    if video := open_video(path, []):
        return [
            result.crop
            for _, result in track_person(predictor, read_frames(video, _MAX_CROP_COUNT))
        ]
    if files := list_entries(path, IMAGE_SUFFIXES):
        selected = files[:: -(-len(files) // _MAX_SEARCH_COUNT)]
        return [next(track_person(predictor, [read_image(file)]))[1].crop for file in selected]
    take = mvps.load_take(path, evidence="pixels")
    poses = sample_poses(
        mvps.estimate(take, "mrpnet", model=model, adapt="none"), len(take.cameras)
    )
    if not len(poses):
        raise InputError(f"{path}: no person was detected in it")
    examples = map(Example.from_labelled, extract_labelled_images(take, poses))
    return [crop_example(example, predictor.size).image for example in examples]
