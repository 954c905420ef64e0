"""The input of every export format."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import BinaryIO

import numpy as np

from mvps.core.poses import Poses
from mvps.core.take import Take
from mvps.io.files import Writer
from mvps.runtime.arrays import Array
from mvps.runtime.errors import InputError
from mvps.runtime.progress import Progress


@dataclass(frozen=True)
class ExportRequest:
    """``poses`` are those of the selected people, and ``up`` is the world's vertical.

    ``stem`` names a file that holds all of them: "poses", or such as "person_0_2". ``load_take``
    returns the take with its rig as corrected. Writers append what the user should read to
    ``notes``. ``model`` and ``skeleton`` are the command's options, which a result does not store.
    """

    poses: Poses
    up: Array
    stem: str
    load_take: Callable[[], Take]
    progress: Progress
    notes: list[str] = field(default_factory=list)
    model: str | None = None
    skeleton: str | None = None

    def plan_per_person(
        self, suffix: str, write: Callable[[Poses, BinaryIO], object]
    ) -> dict[str, Writer]:
        """A file ``person_N<suffix>`` for each person, written by ``write(poses, file)``."""

        def write_person(person: int, file: BinaryIO) -> None:
            # The rows are copied only now, so that one person's are in memory at a time.
            write(self.poses.of_people([person]), file)

        people = np.unique(self.poses.person).tolist()
        return {f"person_{person}{suffix}": partial(write_person, person) for person in people}


def select_one_person(poses: Poses, person: int | None) -> Poses:
    if person is not None:
        return poses.of_people([person])
    if (count := len(np.unique(poses.person))) != 1:
        raise InputError(f"this format holds one person, and there are {count}: pass person=")
    return poses
