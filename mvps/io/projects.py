"""The config.toml files of an Anipose, Pose2Sim or Caliscope project, and Anipose's settings."""

from __future__ import annotations

import os
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mvps.io.files import read_head, read_text, resolve_child, wrap_read_errors
from mvps.io.names import strip_detector_suffix
from mvps.io.sources import get_file_label
from mvps.runtime.errors import InputError

_MAX_DEPTH = 3  # directories between a project's root and a take
# Many programs have a config.toml; these tables and keys identify one of the three.
_PROJECT_MARKER = re.compile(
    rb"\[(triangulation|pose|pipeline|calibration[.\w]*|cameras\.\w+|cam_\d+)\]"
    rb"|(?m:^[ \t]*(frame_rate|frame_range|multi_person) *=)"
)


@dataclass(frozen=True)
class Project:
    """``ancestors`` are the directories from a take's parent up to its project's root. ``config``
    merges the config.toml files among them, and ``path`` is the nearest, which takes priority."""

    ancestors: tuple[Path, ...] = ()
    config: dict[str, Any] = field(default_factory=dict)
    path: Path = Path("config.toml")

    @classmethod
    def discover(cls, take_directory: Path) -> Project:
        directories = [take_directory, *take_directory.resolve().parents[:_MAX_DEPTH]]
        config_paths = [_find_config(directory) for directory in directories]
        root_indices = [
            index
            for index, directory in enumerate(directories)
            if config_paths[index] or os.path.isfile(directory / "camera_array.toml")
        ]
        project = cls(tuple(directories[1 : max(root_indices, default=0) + 1]))
        for path in filter(None, reversed(config_paths)):
            with wrap_read_errors(path, "a project's settings"):
                config = _merge_tables(project.config, tomllib.loads(read_text(path)))
            project = replace(project, config=config, path=path)
        return project

    @property
    def is_pose2sim(self) -> bool:
        return self.get_setting("pose", "pose_model") is not None

    def get_setting(self, *keys: str, kind: Any = str) -> Any:
        """The value under nested ``keys``; None unless it exists and is of type ``kind``."""
        value: Any = self.config
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value if isinstance(value, kind) else None

    def split_name(self, path: Path) -> tuple[str, str] | None:
        """A file's trial and camera, by Anipose's ``cam_regex``."""
        if not (pattern := self.get_setting("triangulation", "cam_regex")):
            return None
        label = get_file_label(path)
        video_name = strip_detector_suffix(label.partition(".predictions")[0])
        with wrap_read_errors(self.path, "a project's settings: its cam_regex", re.error):
            for name in (video_name, label):
                if match := re.search(pattern, name):
                    trial = strip_detector_suffix(re.sub(pattern, "", name))
                    return trial.strip(" -_."), match[1].strip()
        return None

    def get_crop_origins(self, camera_names: list[str]) -> dict[str, tuple[float, float]]:
        """Anipose adds ``[cameras.NAME] offset`` to the coordinates detected in a cropped video."""
        origins = {}
        with wrap_read_errors(self.path, "a project's settings: a camera's offset"):
            for name in camera_names:
                if offset := self.get_setting("cameras", name, "offset", kind=object):
                    origins[name] = float(int(offset[0])), float(int(offset[1]))
        return origins


def _find_config(directory: Path) -> Path | None:
    with suppress(OSError, InputError):  # a directory above the take may be unreadable
        path = resolve_child(directory, "config.toml")
        return path if _PROJECT_MARKER.search(read_head(path, 2**20)) else None
    return None


def _merge_tables(base: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    nested = [
        k for k, v in override.items() if isinstance(v, dict) and isinstance(base.get(k), dict)
    ]
    return base | override | {key: _merge_tables(base[key], override[key]) for key in nested}
