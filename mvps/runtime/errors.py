"""The error and the warnings that users are meant to see."""

import importlib
import warnings
from collections.abc import Iterable
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the file or value, the cause and any remedy."""


class MissingCalibrationError(InputError):
    """A directory contains no calibration."""


class ResultWarning(UserWarning):
    """An assumption or a fault that changes what a result means."""


class FrameRateWarning(ResultWarning):
    """The frame rate was assumed, or its sources disagree."""


class FootageWarning(ResultWarning):
    """A video or an image is truncated or damaged, so a view lacks frames."""


class CalibrationWarning(ResultWarning):
    """The calibration was rescaled or corrected, or its unit was overruled."""


class RigWarning(ResultWarning):
    """A camera was excluded or shifted in time, or files were reassigned to other cameras."""


class UnusedFileWarning(ResultWarning):
    """Keypoints were found and not used."""


class WarningNote(str):
    """A note that changes what the result means. It is stored and printed like any other note."""

    category: type[ResultWarning]
    is_emitted: bool

    def __new__(cls, text: str, category: type[ResultWarning] = ResultWarning) -> "WarningNote":
        note = super().__new__(cls, text)
        note.category, note.is_emitted = category, False
        return note


def select_warnings(notes: Iterable[str]) -> list[WarningNote]:
    return [note for note in notes if isinstance(note, WarningNote)]


def emit_warnings(notes: Iterable[str]) -> None:
    """Issue each :class:`WarningNote` once, attributed to the caller of the calling function."""
    for note in select_warnings(notes):
        if not note.is_emitted:
            note.is_emitted = True
            warnings.warn(str(note), note.category, stacklevel=3)


def format_install_hint(extra: str) -> str:
    return f'install mvps with its {extra} extra; in a clone, pip install ".[{extra}]"'


def import_extra(module: str, extra: str) -> Any:
    """Import a module that one of the package's extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        name = module.partition(".")[0]
        raise InputError(
            f"{name} cannot be imported ({error}): {format_install_hint(extra)}"
        ) from error
