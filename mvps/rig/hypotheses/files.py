"""Files under other cameras' names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, islice, permutations

from mvps.rig.hypotheses.context import Candidate, Context, Finding

_MAX_PERMUTED_COUNT = 4  # suspects whose files are tried in every order
_MAX_SWAP_COUNT = 66
_FIELDS_OF_FILES = "source_view", "pixel_transform", "time_map", "skipped_ranges"


def propose_permutations(context: Context) -> Iterator[Candidate]:
    sources = [view.source_view for view in context.views]
    for order in dict.fromkeys(_list_orders(context)):
        changes = {
            view: {field: getattr(context.views[owner], field) for field in _FIELDS_OF_FILES}
            for view, owner in enumerate(order)
            if owner != view
        }
        if changes and all(sources[view] >= 0 for view in changes):
            yield Candidate(changes, (describe_permutation(context, [sources[i] for i in order]),))


def describe_permutation(context: Context, sources: Sequence[int]) -> Finding:
    """``sources`` has, for each camera, the view whose files are its own."""
    names = [camera.name for camera in context.cameras]
    views = tuple(view for view, source in enumerate(sources) if source not in (view, -1))
    if not views:  # a later permutation undid an earlier one
        return Finding("exchanged", (), "", "", "")
    owners = "; ".join(f"those named {names[sources[v]]} are {names[v]}'s" for v in views)
    cause = f"The files of {context.format_views(views)} are exchanged: {owners}."
    if len(views) > 2 and tuple(sources) in _list_alphabetical_orders(names):
        cause += (
            " One side lists the cameras in alphabetical order and the other in numerical order."
        )
    remedy = "Rename the files, or the cameras in the calibration."
    return Finding("exchanged", views, cause, "This run put them right.", remedy)


def _list_orders(context: Context) -> Iterator[tuple[int, ...]]:
    """For each camera, the camera that now has its files."""
    views, suspects = range(len(context.cameras)), context.suspects
    yield from _list_alphabetical_orders([camera.name for camera in context.cameras])
    for step in (1, -1):  # one side counts the cameras from 0 and the other from 1
        yield tuple((view + step) % len(views) for view in views)
    swaps = list(islice(combinations(suspects, 2), _MAX_SWAP_COUNT))
    if len(suspects) <= 2:  # the partner may agree by chance
        swaps += [(suspect, view) for suspect in suspects for view in views]
    mappings = [{a: b, b: a} for a, b in swaps]
    for group in (tuple(sorted(suspects)), *context.view_groups):
        orders = [group[1:] + group[:1], group[-1:] + group[:-1]]
        orders += permutations(group) if len(group) <= _MAX_PERMUTED_COUNT else []
        mappings += [dict(zip(group, order, strict=True)) for order in orders]
    for mapping in mappings:
        yield tuple(mapping.get(view, view) for view in views)


def _list_alphabetical_orders(names: Sequence[str]) -> list[tuple[int, ...]]:
    """The order cam1, cam10, cam11, cam2, ... against the numerical one, and its inverse."""
    views = range(len(names))
    numerical = sorted(views, key=lambda view: (len(names[view]), names[view]))
    pairs = dict(zip(numerical, sorted(views, key=names.__getitem__), strict=True))
    inverse = {value: key for key, value in pairs.items()}
    return [tuple(mapping[view] for view in views) for mapping in (pairs, inverse)]
