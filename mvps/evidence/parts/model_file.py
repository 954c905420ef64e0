"""A model for pixels, as an .npz archive of plain arrays with a JSON header."""

from __future__ import annotations

import io
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from mvps.core.pose_classifier import PoseClassifier
from mvps.core.skeleton import Skeleton
from mvps.evidence.parts.anatomy import get_classifier_names
from mvps.evidence.parts.boosting import LEAVES, NODES
from mvps.evidence.parts.classifier import Classifier
from mvps.evidence.parts.model import PartsModel
from mvps.evidence.parts.planes import CELL, CHANNELS, REACH
from mvps.evidence.parts.shape_context import ROTATIONS
from mvps.evidence.parts.similarity import Exemplars
from mvps.evidence.parts.spatial import COMPONENTS, TERMS, Spatial
from mvps.evidence.protocol import Body
from mvps.io.files import PathLike, write_files
from mvps.io.npz import open_archive
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError

FORMAT_VERSION = 1
SHIPPED_MODEL_PATH = Path(__file__).parents[2] / "models" / "parts.npz"
_TREE_SHAPES = {"features": (NODES, 4), "threshold": (NODES,), "leaf": (LEAVES,)}
# The stored keys, in the order of each type's fields. They are fixed; the fields' names are not.
_SPATIAL_SHAPES = {
    "turn": (ROTATIONS, ROTATIONS),
    "offset": (COMPONENTS, 2),
    "share": (COMPONENTS,),
    "weight": (len(TERMS),),
}
_BODY_KEYS = "length", "length_spread", "width", "width_spread", "forward"
_POSE_CLASSIFIER_KEYS = "stumps", "stumps_2d", "error", "joint_weights", "joint_bias"
_EXEMPLAR_KEYS = "looks", "seconds", "scale"


def encode_model(model: PartsModel) -> bytes:
    classifier_sets = [model.classifiers, *model.members]
    header = {
        "trained_on": model.trained_on,
        "classifiers": [list(classifiers) for classifiers in classifier_sets],
        "skeletons": [asdict(spatial.skeleton) for spatial in model.spatial.values()],
        "exemplars": list(model.exemplars),
    }
    arrays = {"header": np.array(json.dumps(header)), "colour_scale": model.colour_scale}
    for index, classifiers in enumerate(classifier_sets):
        for name, classifier in classifiers.items():
            arrays |= {
                f"{index}/{name}/{field}": getattr(classifier, field) for field in _TREE_SHAPES
            }
    tables = {
        name: (spatial.rotation_table, spatial.offset, spatial.log_prior, spatial.weight)
        for name, spatial in model.spatial.items()
    }
    for keys, groups in (
        (_SPATIAL_SHAPES, tables),
        (_BODY_KEYS, model.bodies),
        (_POSE_CLASSIFIER_KEYS, model.pose_classifiers),
        (_EXEMPLAR_KEYS, model.exemplars),
    ):
        for name, group in groups.items():
            arrays |= {f"{name}/{key}": value for key, value in zip(keys, group, strict=True)}
    buffer = io.BytesIO()
    np.savez_compressed(buffer, format_version=FORMAT_VERSION, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def save_model(model: PartsModel, path: PathLike) -> None:
    """Write the file atomically."""
    write_files({Path(path): encode_model(model)})


def load_model(path: PathLike | None = None) -> PartsModel:
    """A trained model; the shipped one for None. Kernels check no bounds, so this does."""
    with open_archive(path or SHIPPED_MODEL_PATH, "an mvps model", FORMAT_VERSION) as stored:
        header = json.loads(str(stored["header"]))
        reference, *members = (
            {name: _read_classifier(stored, f"{index}/{name}") for name in names}
            for index, names in enumerate(header["classifiers"])
        )
        spatial, bodies, pose_classifiers = {}, {}, {}
        for entry in header["skeletons"]:
            name, joint_count = entry["name"], len(entry["joints"])
            skeleton = Skeleton(name, *(tuple(entry[k]) for k in ("joints", "parents", "lengths")))
            if skeleton.parents.count(-1) != 1 or len(skeleton.order) != joint_count:
                raise InputError(f"the skeleton {name} is not a tree")
            required = {
                n for j in range(joint_count) for n in get_classifier_names(skeleton, j) if n
            }
            for classifiers in (reference, *members):
                if missing := (required - classifiers.keys()) | ({"person"} - reference.keys()):
                    raise InputError(f"the classifier {min(missing)} is missing")
            tables = (
                _read_array(stored, f"{name}/{k}", float, joint_count, *s)
                for k, s in _SPATIAL_SHAPES.items()
            )
            spatial[name] = Spatial(skeleton, *tables)
            if not (np.linalg.norm(spatial[name].offset, axis=-1) < REACH - 1).all():
                raise InputError(f"{name} has a bone that is longer than the planes' padding")
            bodies[name] = Body(
                *(_read_array(stored, f"{name}/{k}", float, joint_count) for k in _BODY_KEYS)
            )
            if members:
                pose_classifiers[name] = PoseClassifier(
                    *(stored[f"{name}/{k}"] for k in _POSE_CLASSIFIER_KEYS)
                )
        exemplars = {
            name: Exemplars(*(stored[f"{name}/{k}"] for k in _EXEMPLAR_KEYS))
            for name in header["exemplars"]
        }
        colour_scale, credit = (
            _read_array(stored, "colour_scale", float, 3),
            str(header["trained_on"]),
        )
        return PartsModel(
            reference, spatial, bodies, colour_scale, credit, members, pose_classifiers, exemplars
        )


def _read_array(stored: dict[str, Array], key: str, dtype: type, *shape: int) -> Array:
    if stored[key].shape != shape:
        raise InputError(f"{key} has shape {stored[key].shape}, not {shape}")
    return np.ascontiguousarray(stored[key], dtype)


def _read_classifier(stored: dict[str, Array], key: str) -> Classifier:
    count, is_oriented = len(stored[f"{key}/leaf"]), key.split("/")[1] in ("joint", "stick")
    features, threshold, leaf = (
        _read_array(stored, f"{key}/{field}", np.int8, count, *shape)
        for field, shape in _TREE_SHAPES.items()
    )
    kind = features[..., :2]
    reach = np.linalg.norm(features[..., 2:].astype(float), 2 if is_oriented else np.inf, axis=-1)
    if (kind < 0).any() or (kind >= (CHANNELS, 3)).any() or (reach > REACH * CELL).any():
        raise InputError(f"{key} has a feature outside the planes")
    return Classifier(features, threshold, leaf, ROTATIONS if is_oriented else 1)
