"""Evidence and its adapters by name: built in, or declared by an installed package."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mvps.runtime.errors import InputError

if TYPE_CHECKING:
    from mvps.core.take import Take
    from mvps.io.files import PathLike

_BUILT_IN = {
    "mvps.evidence": {
        "keypoints": "mvps.evidence.keypoints.source:open_keypoints",
        "mediapipe": "mvps.evidence.mediapipe:open_mediapipe",
        "mrpnet": "mvps.evidence.heatmaps.source:open_mrpnet",
        "onnx": "mvps.evidence.heatmaps.source:open_onnx",
        "pixels": "mvps.evidence.parts.source:open_pixels",
    },
    "mvps.adapters": {
        "keypoints": "",
        "mrpnet": "mvps.adapt.network:NetworkAdapter",
        "pixels": "mvps.adapt.parts:PartsAdapter",
    },
}
_ESTIMATOR_LOADERS = {
    "mediapipe": "mvps.evidence.mediapipe:load_mediapipe",
    "mrpnet": "mvps.evidence.heatmaps.mrpnet:load_mrpnet",
    "onnx": "mvps.evidence.heatmaps.topdown:load_topdown_model",
}
MEDIAPIPE_LANDMARK_MODEL = "pose_landmark/pose_landmark_full.tflite"
_EVIDENCE_BY_MODEL_SUFFIX = {".onnx": "onnx", ".safetensors": "mrpnet"}  # else a part model


def select_evidence(
    take: Take,
    evidence: str | None = None,
    model: PathLike | None = None,
    associate: Callable[..., Any] | None = None,
    skeleton: object = None,
    adapt: str = "auto",
) -> str:
    """``evidence`` if given; else the take's keypoints, else the default for video. Raises
    InputError if that evidence cannot use ``model`` or ``associate``."""
    video_evidence = select_video_evidence(model, skeleton, adapt)
    evidence = evidence or (video_evidence if take.keypoints is None else "keypoints")
    if associate is not None and evidence != "keypoints":
        raise InputError(f"associate groups keypoints, and the evidence is {evidence}")
    if model is not None and evidence == "keypoints":
        raise InputError(
            f"{model} is a model for {video_evidence}: "
            f"pass --evidence {video_evidence}, or no model"
        )
    return evidence


def select_video_evidence(
    model: PathLike | None = None, skeleton: object = None, adapt: str = "auto"
) -> str:
    """The most accurate installed evidence for video that can use these options."""
    if model is not None:
        return _EVIDENCE_BY_MODEL_SUFFIX.get(Path(model).suffix.lower(), "pixels")
    if adapt not in ("auto", "none"):  # the paper's modes are those of its part classifiers
        return "pixels"
    if skeleton is None and find_spec("ai_edge_litert") and find_mediapipe_models():
        return "mediapipe"
    return "mrpnet"


def find_mediapipe_models() -> Path | None:
    """The model directory of the ``mediapipe`` package, if it has the pose network."""
    spec = find_spec("mediapipe")
    directories = spec.submodule_search_locations if spec else None
    paths = (Path(directory, "modules") for directory in directories or ())
    return next((path for path in paths if (path / MEDIAPIPE_LANDMARK_MODEL).is_file()), None)


def find_opener(evidence: str) -> Callable[..., Any]:
    """The function ``(take, options) -> Source`` of the entry-point group ``mvps.evidence``."""
    if not (target := _find_target("mvps.evidence", evidence)):
        names = ", ".join(sorted(_list_targets("mvps.evidence")))
        raise InputError(f"no evidence {evidence!r}; there is {names}")
    return pkgutil.resolve_name(target)


def find_adapter(evidence: str) -> Callable[..., Any] | None:
    """The function ``(evidence) -> Adapter`` of the group ``mvps.adapters``, if it can learn."""
    target = _find_target("mvps.adapters", evidence)
    return pkgutil.resolve_name(target) if target else None


def find_estimator_loader(evidence: str) -> Callable[..., Any] | None:
    """The function ``(options) -> PoseEstimator`` of evidence that has a built-in 2D model."""
    target = _ESTIMATOR_LOADERS.get(evidence)
    return pkgutil.resolve_name(target) if target else None


def _list_targets(group: str) -> dict[str, str]:
    return {point.name: point.value for point in entry_points(group=group)} | _BUILT_IN[group]


def _find_target(group: str, name: str) -> str:
    """Reading every installed package's entry points can take longer than a short run."""
    return (_BUILT_IN[group] if name in _BUILT_IN[group] else _list_targets(group)).get(name, "")
