"""Matching files to cameras by name: cam_01 has cam01.mp4, cam01_json and trial_cam1.csv."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

from mvps.runtime.errors import InputError

# Words that do not identify a camera. Others do: left1 and right1 are different cameras.
_GENERIC_WORDS = set("c cam camera view port video vid img int ext json".split())
# DeepLabCut and SuperAnimal append the model's name to the video's; SLEAP keeps the video's suffix
# and may append ".predictions" and ".analysis".
_DETECTOR_SUFFIX = re.compile(
    r"(?<=.)(?:DLC[_a-z]|_superanimal_)|(?i:\.(?:mp4|avi|mov|mkv)\b)"
    r"|(?:\.predictions)?(?:\.analysis)?$"
)


def find_camera(label: str, names: Sequence[str]) -> int | None:
    """The index of the camera that a file's stem, or a view's name, refers to.

    In order of priority: the same name; the longest name whose tokens occur in the label; a name
    with the label's numbers; the token that follows "cam" in both.
    """
    if label in names:
        return names.index(label)
    tokens = _tokenise(strip_detector_suffix(label))
    name_tokens = [_tokenise(name) for name in names]
    contained = [i for i, name in enumerate(name_tokens) if name and _contains_run(tokens, name)]
    max_length = max((len(name_tokens[i]) for i in contained), default=0)
    matches = [i for i in contained if len(name_tokens[i]) == max_length]
    if not matches and _select_numbers(tokens):
        matches = [i for i, name in enumerate(name_tokens) if _has_same_numbers(tokens, name)]
    if len(matches) != 1 and (camera_id := _find_camera_id(tokens)):
        matches = [
            i
            for i in matches or range(len(names))
            if camera_id in (name_tokens[i], _find_camera_id(name_tokens[i]))
        ] or matches
    if len(matches) > 1:
        raise InputError(
            f"{label!r} could be camera {' or '.join(names[i] for i in matches[:4])}: "
            "name it as the calibration does, or pair them with --views CAMERA=FILE,..."
        )
    return matches[0] if matches else None


def strip_detector_suffix(label: str) -> str:
    """The name of the video from which a detector made the file named ``label``."""
    return _DETECTOR_SUFFIX.split(label, maxsplit=1)[0]


def contains_words(label: str, part: str) -> bool:
    """Whether ``label`` contains ``part``, ignoring case, punctuation and leading zeros."""
    return bool(_tokenise(part)) and _contains_run(_tokenise(label), _tokenise(part))


def find_common_words(labels: Sequence[str]) -> list[str]:
    """The words that all labels share, such as a trial's name in walk2_cam1 and walk2_cam2."""
    first, *others = (re.findall(r"[^\W_]+", label) for label in labels)
    common = (word for word in first if all(word in words for words in others))
    return [word for word in common if word.casefold() not in _GENERIC_WORDS]


def format_names(names: Sequence[str], max_count: int = 12) -> str:
    """Names for a one-line message."""
    omitted_count = len(names[max_count:])
    return ", ".join(names[:max_count]) + (f" and {omitted_count} more" if omitted_count else "")


def format_camera_names(names: Sequence[str]) -> str:
    """Such as "cam1 and cam2", or "camera left"."""
    text = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    if all(name.casefold().startswith("cam") for name in names):
        return text
    return f"camera{'s' * (len(names) > 1)} {text}"


def _tokenise(name: str) -> list[str]:
    # macOS stores an accent apart from its letter.
    name = unicodedata.normalize("NFKC", name).casefold()
    tokens = re.findall(r"\d+|cam(?:era)?(?=[a-z](?![a-z]))|[^\W\d_]+", name)
    return [token.lstrip("0") or "0" if token.isdecimal() else token for token in tokens]


def _find_camera_id(tokens: list[str]) -> list[str]:
    """The single token that follows "cam", or an empty list."""
    following = [token for previous, token in pairwise(tokens) if previous in ("cam", "camera")]
    return following if len(following) == 1 else []


def _select_numbers(tokens: list[str]) -> list[str]:
    return [token for token in tokens if token.isdecimal()]


def _contains_run(tokens: list[str], run: list[str]) -> bool:
    return any(tokens[i : i + len(run)] == run for i in range(len(tokens)))


def _has_same_numbers(tokens_a: list[str], tokens_b: list[str]) -> bool:
    if _select_numbers(tokens_a) != _select_numbers(tokens_b):
        return False
    words_a, words_b = set(tokens_a) - _GENERIC_WORDS, set(tokens_b) - _GENERIC_WORDS
    return words_a <= words_b or words_b <= words_a
