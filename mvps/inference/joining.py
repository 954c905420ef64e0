"""Merge separately tracked chunks of a take under one set of identities."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy  # whose modules load when they are first used

from mvps.core.statistics import compute_median
from mvps.inference.engine import People
from mvps.runtime.arrays import Array
from mvps.runtime.disk_arrays import DiskArrayBuilder

_MATCH_RADIUS = 0.3  # metres between the centres of two poses in one frame

# The stored key of each field of People. Keys never change, whatever the fields are named.
_LEGACY_KEYS = tuple("person joints views error lead facing merit side".split())
CHECKPOINT_KEYS = _LEGACY_KEYS + People._fields[len(_LEGACY_KEYS) :]


class Rows(NamedTuple):
    """The ``people`` of many frames, with each row's ascending index into the take's frames."""

    frame_index: Array
    people: People

    def select(self, rows: Array) -> "Rows":
        return Rows(self.frame_index[rows], People(*(column[rows] for column in self.people)))


def join_chunks(chunks: Iterable[tuple[int, Rows]]) -> Rows:
    """Concatenate chunks, each given with its first frame index. Rows before that index overlap the
    previous chunk and are used only to match identities."""
    builders: list[DiskArrayBuilder] = []
    previous, identity_count = None, 0
    for start, rows in chunks:
        count = int(rows.people.person.max(initial=-1)) + 1
        identity = identity_count + np.arange(count)
        if previous is not None:
            earlier, later = _match_identities(previous, rows.select(rows.frame_index < start))
            identity[later] = earlier
        identity_count += count
        frame_index, people = rows.select(rows.frame_index >= start)
        previous = Rows(
            frame_index,
            people._replace(person=identity[people.person], **_downcast_columns(people)),
        )
        builders = builders or [
            DiskArrayBuilder(column[:0].copy()) for column in (frame_index, *previous.people)
        ]
        for builder, column in zip(builders, (frame_index, *previous.people), strict=True):
            builder.add(column)
    frame_index, *columns = (builder.array() for builder in builders)
    return Rows(frame_index, People(*columns))


def _downcast_columns(people: People) -> dict[str, Array]:
    """Downcast columns to save memory. Joints stay float64, because the origin may be distant."""
    dtypes = {"view_count": "i2", "side_vote": "i2", "rejected_count": "i2"}
    dtypes |= dict.fromkeys(("error", "score_margin", "precision", "residual"), "f4")
    return {name: getattr(people, name).astype(dtype) for name, dtype in dtypes.items()}


def _match_identities(earlier: Rows, later: Rows) -> tuple[Array, Array]:
    """Return the identity pairs that coincide most often. Later frames have more weight."""
    earlier = earlier.select(np.isin(earlier.frame_index, later.frame_index))
    (earlier_ids, a), (later_ids, b) = (
        np.unique(rows.people.person, return_inverse=True) for rows in (earlier, later)
    )
    votes = np.zeros((len(earlier_ids), len(later_ids)))
    for weight, frame_index in enumerate(np.unique(earlier.frame_index), 1):
        i, j = (
            np.flatnonzero(earlier.frame_index == frame_index),
            np.flatnonzero(later.frame_index == frame_index),
        )
        # The median offset is near zero even if the two poses have opposite sides.
        offset = compute_median(earlier.people.joints[i, None] - later.people.joints[j], axis=2)
        similarity = np.fmax(1 - np.linalg.norm(offset, axis=-1) / _MATCH_RADIUS, 0)
        votes[np.ix_(a[i], b[j])] += weight * similarity
    i, j = scipy.optimize.linear_sum_assignment(votes, maximize=True)
    is_matched = votes[i, j] > 0
    return earlier_ids[i[is_matched]], later_ids[j[is_matched]]
