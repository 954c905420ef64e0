"""What each of ``python -m deep``'s commands does. Each returns the text to print."""

from __future__ import annotations

import hashlib
import io
import itertools
import math
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from tqdm import tqdm

import mvps
from deep.checkpoint import SHIPPED_PATH, load_network, move_to_device, save_network, select_device
from deep.detector.network import PersonDetector, is_detector_file, load_detector
from deep.detector.training import train_detector
from deep.distillation.dataset import TrainingSet, load_training_set
from deep.distillation.optimization import Budget
from deep.distillation.student import train_student
from deep.distillation.teacher import Teacher, train_teacher
from deep.drawing import draw_prediction
from deep.labelled_directory import LabelledDirectory
from deep.monocular import track_person
from deep.network import MRPNet
from deep.pipeline import adapt_network, get_checkpoint_path, train_network
from deep.prediction import Predictor
from deep.samples import Example, crop_example
from deep.schedule import Schedule
from deep.skeleton import BODY17
from deep.sources import TrainingData, load_lsp_examples
from deep.targets import collect_target_crops, open_video, read_frames
from deep.variants import VARIANTS
from mvps.core.labelled import extend_provenance
from mvps.core.take import ASSUMED_FPS
from mvps.io.encoding import encode_video
from mvps.io.files import resolve_child, write_files
from mvps.io.images import read_image
from mvps.io.npz import open_archive
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.training.takes import extract_labelled_images

PREDICTION_VERSION = 1
_MAX_BATCH_SIZE = 1024
_TRAINING_BATCH_SIZE, _DISTILLATION_BATCH_SIZE = 16, 320
_TEACHER_TIME_FRACTION = 0.25
_MIN_SOURCE_SIZE = 2  # images: one for training and one for validation
_MAX_SCORED_COUNT = 3000  # crops, spread evenly


def _check_output_path(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists: choose another --out, or pass --overwrite")


def _check_batch_size(batch_size: int) -> None:
    if not 2 <= batch_size <= _MAX_BATCH_SIZE:
        raise InputError(f"--batch must be from 2 to {_MAX_BATCH_SIZE}, not {batch_size}")


def _create_schedule(options: Namespace, checkpoint: Path | None = None) -> Schedule:
    _check_output_path(options.out, options.overwrite)
    _check_batch_size(options.batch)
    return Schedule(options.steps, options.batch, options.seed, checkpoint, options.quiet)


def run_train(options: Namespace) -> str:
    if options.batch is None:
        options.batch = _DISTILLATION_BATCH_SIZE if options.teacher else _TRAINING_BATCH_SIZE
    schedule = _create_schedule(options)
    if options.lsp and options.data is None:
        raise InputError("--lsp needs --data, the directory that holds lsp/")
    if options.teacher:
        return _run_distillation(options)
    if options.variant == "standard":
        raise InputError("--variant standard needs --teacher, which labels its face and feet")
    labelled = LabelledDirectory(options.source) if options.source else None
    data, photos = TrainingData.load(options.data), []
    if options.lsp:
        photos = load_lsp_examples(options.data)
    torch.manual_seed(options.seed)
    network = move_to_device(
        MRPNet.from_imagenet(VARIANTS[options.variant or "compact"], options.backbone)
    )
    sources = data, labelled, photos
    train_network(network, *sources, options.source_steps, schedule, options.out)
    save_network(options.out, network)
    return f"Wrote {options.out}. The checkpoints beside it may be deleted."


def _create_budget(options: Namespace) -> Budget:
    if not 0 < options.minutes < math.inf:
        raise InputError(f"--minutes must be greater than 0, got {options.minutes}")
    if options.renderings < _MIN_SOURCE_SIZE or options.photos < _MIN_SOURCE_SIZE:
        raise InputError(
            f"--renderings and --photos must be at least {_MIN_SOURCE_SIZE}, "
            f"got {options.renderings} and {options.photos}"
        )
    return Budget(60 * options.minutes, options.batch)


def _load_training_set(options: Namespace, device: torch.device) -> TrainingSet:
    torch.backends.cudnn.benchmark = True
    return load_training_set(
        options.data, options.lsp, options.renderings, options.seed, device, options.photos
    )


def _print_progress(options: Namespace, line: str) -> None:
    if not options.quiet:
        print(line, file=sys.stderr, flush=True)


def _run_distillation(options: Namespace) -> str:
    if options.data is None or options.source:
        raise InputError("--teacher needs --data, the directory that holds photos/, not --source")
    budget, log = _create_budget(options), partial(_print_progress, options)
    torch.manual_seed(options.seed)
    variant = VARIANTS[options.variant or "standard"]
    network = move_to_device(MRPNet.from_imagenet(variant, options.backbone))
    teacher = Teacher(options.teacher)
    training_set = _load_training_set(options, network.device)
    teacher_seconds = _TEACHER_TIME_FRACTION * budget.seconds
    train_teacher(teacher, training_set, Budget(teacher_seconds, -(-budget.batch_size // 2)), log)
    budget = budget._replace(seconds=budget.seconds - teacher_seconds)
    train_student(network, teacher, training_set, budget, options.out, log)
    return f"Wrote {options.out}."


def run_train_detector(options: Namespace) -> str:
    _check_output_path(options.out, options.overwrite)
    _check_batch_size(options.batch)
    budget, path = _create_budget(options), options.model or SHIPPED_PATH
    torch.manual_seed(options.seed)
    if is_detector_file(path):
        detector = load_detector(path)
    else:
        detector = PersonDetector.from_pose_network(load_network(path))
    training_set = _load_training_set(options, select_device())
    train_detector(detector, training_set, budget, options.out, partial(_print_progress, options))
    return f"Wrote {options.out}."


def run_export(options: Namespace) -> str:
    from deep.export import export_file

    _check_output_path(options.out, options.overwrite)
    if options.int8 and options.data is None:
        raise InputError("--int8 needs --data, whose photos/ calibrate the quantisation")
    content = export_file(options.model or SHIPPED_PATH, options.data if options.int8 else None)
    write_files({options.out: content})
    return f"Wrote {options.out}."


def run_adapt(options: Namespace) -> str:
    schedule = _create_schedule(options, get_checkpoint_path(options.out, options.method))
    if not 0 < options.share <= 1:
        raise InputError(f"--share must be above 0 and at most 1, not {options.share}")
    network, data = load_network(options.model), TrainingData.load(options.data)
    size = network.metadata.variant.size
    source: Sequence[Example] = data.render_people(
        options.steps * options.batch, size, options.seed
    )
    source = LabelledDirectory(options.source) if options.source else source
    crops = collect_target_crops(options.target, Predictor(network), options.model)
    network.metadata.trained_on = extend_provenance(
        network.metadata.trained_on, options.target.resolve().name
    )
    adapt_network(network, source, crops, data.backgrounds, options.method, schedule, options.share)
    save_network(options.out, network)
    get_checkpoint_path(options.out, options.method).unlink(missing_ok=True)
    return f"Adapted to {len(crops)} crops. Wrote {options.out}."


def _load_labelled_examples(directory: Path) -> list[Example]:
    if resolve_child(directory, "labels.npz").exists():
        examples = LabelledDirectory(directory)
        return [
            examples[i] for i in range(0, len(examples), -(-len(examples) // _MAX_SCORED_COUNT))
        ]
    if not resolve_child(directory, "truth.npz").exists():
        raise InputError(f"{directory}: it has no labels.npz, nor a take's truth.npz")
    take, truth = (
        mvps.load_take(directory, evidence="pixels"),
        mvps.load_poses(resolve_child(directory, "truth.npz")),
    )
    return [Example.from_labelled(labelled) for labelled in extract_labelled_images(take, truth)]


def run_evaluate(options: Namespace) -> str:
    from deep import evaluation  # with scikit-learn, which is slow to import

    examples, data = _load_labelled_examples(options.labelled), TrainingData.load(options.data)
    lines, histograms = [], {}
    for path in [options.before, options.model] if options.before else [options.model]:
        predictor, name = Predictor(load_network(path)), str(path or "the shipped model")
        errors = evaluation.compute_errors(
            predictor, [crop_example(example, predictor.size) for example in examples]
        )
        backgrounds = data.held_out_backgrounds or data.backgrounds
        histograms[name] = values = evaluation.compute_uncertainties(
            predictor, examples, backgrounds
        )
        lines += [f"{name}, on {len(examples)} crops"]
        lines += [f"  {key:30} {value:6.1f} mm" for key, value in errors.items()]
        lines += [f"  AUROC {k:24} {v:6.3f}" for k, v in evaluation.compute_aurocs(values).items()]
    if options.histograms:
        write_files({options.histograms: evaluation.draw_histograms(histograms)})
    return "\n".join(lines)


def _find_output_directory(name: str, source: str) -> Path:
    """results/<name>, or <name>-2 and so on where that holds the prediction of another file."""

    def is_free(path: Path) -> bool:
        with suppress(InputError), open_archive(path, "a prediction", PREDICTION_VERSION) as old:
            return str(old["source"]) == source
        return not path.exists()

    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return Path("results", next(n for n in names if is_free(Path("results", n, "prediction.npz"))))


def run_predict(options: Namespace) -> str:
    notes: list[str] = []
    video = open_video(options.input, notes)
    images = read_frames(video) if video else [read_image(options.input)]
    predictor, rows = Predictor(load_network(options.model)), []
    source = hashlib.sha256(os.fsencode(options.input.resolve())).hexdigest()
    out = options.out or _find_output_directory(options.input.stem, source)

    def draw_frames() -> Iterator[Array]:
        progress = tqdm(images, total=len(video.frames) if video else 1, disable=options.quiet)
        for image, result in track_person(predictor, progress):
            rows.append(result[1:])
            yield draw_prediction(image, result)

    drawing_path = out / ("prediction.mp4" if video else "prediction.png")
    if drawing_path.resolve() == options.input.resolve():
        raise InputError(f"{drawing_path} is the input: choose another --out")
    if video:
        write_files({drawing_path: partial(encode_video, draw_frames(), video.fps or ASSUMED_FPS)})
    else:
        write_files({drawing_path: cv2.imencode(".png", next(draw_frames()))[1].tobytes()})
    points, pose, pose_uncertainty, joint_uncertainty = map(np.array, zip(*rows, strict=True))
    np.savez_compressed(
        buffer := io.BytesIO(),
        points=points,
        pose=pose,
        pose_uncertainty=pose_uncertainty,
        joint_uncertainty=joint_uncertainty,
        joint_names=np.array(BODY17.joints),
        source=source,
        format_version=PREDICTION_VERSION,
    )
    write_files({out / "prediction.npz": buffer.getvalue()})
    return "\n".join([*notes, f"Wrote prediction.npz and {drawing_path.name} to {out}"])
