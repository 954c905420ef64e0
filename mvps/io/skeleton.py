"""A user's own skeleton, as a small TOML file."""

from __future__ import annotations

import math
import tomllib
from pathlib import Path

from mvps.core.skeleton import Skeleton, get_mirror_joint
from mvps.io.files import PathLike, read_text, wrap_read_errors
from mvps.io.limits import MAX_JOINTS, check_limit
from mvps.runtime.errors import InputError

FORMAT_VERSION = 1


def load_skeleton(path: PathLike) -> Skeleton:
    """``joints`` lists the names in the detector's order. Under ``[bones]``, every joint but the
    root has ``name = "parent"`` or ``name = ["parent", metres]``. A bone of one side also gives
    the other's."""
    path = Path(path)
    with wrap_read_errors(path, "a skeleton"):
        document = tomllib.loads(read_text(path))
        if document.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(f"format_version must be {FORMAT_VERSION}")
        joints = document["joints"]
        if not isinstance(joints, list) or not all(isinstance(name, str) for name in joints):
            raise InputError("joints must be a list of names")
        check_limit(len(joints), MAX_JOINTS, "joints")
        if duplicates := [name for name in set(joints) if joints.count(name) > 1]:
            raise InputError(f"joints lists {duplicates[0]!r} twice")
        bones = {}
        for joint, value in document.get("bones", {}).items():
            match [value, math.nan] if isinstance(value, str) else value:
                case [str(parent), int(length) | float(length)]:
                    bones[joint] = parent, float(length)
                case _:
                    raise InputError(f'the bone of {joint} must be "parent" or ["parent", metres]')
            if unknown := [name for name in (joint, parent) if name not in joints]:
                raise InputError(f"the bone of {joint} has {unknown[0]!r}, which is not in joints")
            if length <= 0 or length == math.inf:
                raise InputError(f"the bone of {joint} must be longer than 0, not {length}")
            if get_mirror_joint(joint) in joints and get_mirror_joint(parent) not in joints:
                raise InputError(
                    f"{get_mirror_joint(joint)} has no {get_mirror_joint(parent)} to hang from"
                )
        skeleton = Skeleton.from_bones(path.stem, joints, bones)
        roots = [name for name, parent in zip(joints, skeleton.parents, strict=True) if parent < 0]
        if len(roots) != 1:
            raise InputError(f"one joint must be without a bone, not {', '.join(roots) or 'none'}")
        if len(skeleton.order) < len(joints):
            raise InputError("its bones form a loop")
        return skeleton
