"""The field's PCP protocols."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from mvps.runtime.errors import InputError

Limbs = Mapping[str, tuple[str, str]]

_SIDES = ("right", "left")
ARMS = {
    **{f"{side}_upper_arm": (f"{side}_shoulder", f"{side}_elbow") for side in _SIDES},
    **{f"{side}_lower_arm": (f"{side}_elbow", f"{side}_wrist") for side in _SIDES},
}
LEGS = {
    **{f"{side}_upper_leg": (f"{side}_hip", f"{side}_knee") for side in _SIDES},
    **{f"{side}_lower_leg": (f"{side}_knee", f"{side}_ankle") for side in _SIDES},
}
LIMB_JOINTS = tuple(dict.fromkeys(end for ends in (ARMS | LEGS).values() for end in ends))
_HEAD = {"head": ("neck", "head_top")}
_BODY = {**ARMS, **LEGS, **_HEAD, "torso": ("torso_bottom", "neck")}
_UPPER = {"torso": ("torso_bottom", "torso_top"), **_HEAD, **ARMS}

# In the order, and with the direction, of the published sticks.
LSP_STICKS = {
    "right_lower_leg": ("right_ankle", "right_knee"),
    "right_upper_leg": ("right_knee", "right_hip"),
    "left_upper_leg": ("left_hip", "left_knee"),
    "left_lower_leg": ("left_knee", "left_ankle"),
    "right_lower_arm": ("right_wrist", "right_elbow"),
    "right_upper_arm": ("right_elbow", "right_shoulder"),
    "left_upper_arm": ("left_shoulder", "left_elbow"),
    "left_lower_arm": ("left_elbow", "left_wrist"),
    "head": ("neck", "head_top"),
    "torso": ("torso_bottom", "torso_top"),
}


@dataclass(frozen=True)
class Protocol:
    """A limb is correct when its ends are within half of its true length: both ends if ``strict``,
    else on average. ``actors`` are those who count towards the means, or None for all.
    ``nose_weight`` is the weight of the nose, against the ears, in a head made from a face."""

    name: str
    limbs: Limbs
    strict: bool
    actors: tuple[int, ...] | None = None
    nose_weight: float = 0.0

    @property
    def joints(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(end for ends in self.limbs.values() for end in ends))

    def __str__(self) -> str:
        rule = "both ends" if self.strict else "mean end error"
        actors = f", actors {', '.join(map(str, self.actors))}" if self.actors else ""
        return f"{self.name}: {len(self.limbs)} limbs, {rule} within half the length{actors}"


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("limb", ARMS | LEGS, strict=True),
        Protocol("strict", _BODY, strict=True),
        Protocol("upper", _UPPER, strict=True),
        Protocol("shelf", _BODY, strict=False, actors=(0, 1, 2), nose_weight=0.75),
        Protocol("campus", _BODY, strict=False, actors=(0, 1, 2)),
        Protocol("amin", _BODY, strict=True, actors=(0, 1, 2), nose_weight=0.75),
    )
}


def find_protocol(protocol: str | Protocol) -> Protocol:
    if isinstance(protocol, Protocol):
        return protocol
    if protocol not in PROTOCOLS:
        raise InputError(f"protocol must be one of {', '.join(PROTOCOLS)}, got {protocol!r}")
    return PROTOCOLS[protocol]
