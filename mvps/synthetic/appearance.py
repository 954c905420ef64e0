"""Random people: build, skin, face, hair and clothes. Lengths are in metres, colours BGR."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from mvps.runtime.arrays import Array
from mvps.synthetic.body import Part
from mvps.synthetic.figure import sample_lengths

# Rows of (B, G, R, probability for tops, probability for trousers). The rest is any hue.
_FABRICS = np.array(
    [
        (29, 27, 27, 0.22, 0.32),  # black
        (62, 38, 28, 0.09, 0.13),  # navy
        (66, 64, 62, 0.07, 0.1),  # charcoal
        (140, 138, 135, 0.09, 0.07),  # grey
        (128, 92, 66, 0.04, 0.15),  # denim
        (228, 226, 224, 0.16, 0.06),  # white
        (115, 145, 165, 0.03, 0.05),  # khaki
    ]
)
_SKINS = np.array([(36, 46, 70), (62, 88, 132), (102, 134, 184), (134, 158, 206), (168, 184, 224)])
_HAIRS = np.array([(18, 18, 20), (24, 30, 42), (36, 54, 80), (84, 130, 168), (160, 162, 165)])
_HIP_RING = 10  # of the torso: a loose shirt falls as wide as this


@dataclass(frozen=True, eq=False)
class Person:
    """The figure's bone ``lengths``, and the dressed ``parts`` by kind."""

    lengths: Array
    parts: dict[str, Part]


def sample_fabric_colour(rng: Generator, trousers: bool = False) -> Array:
    """A colour that people wear."""
    row = np.searchsorted(np.cumsum(_FABRICS[:, 3 + trousers]), rng.random())
    if row < len(_FABRICS):
        return np.clip(_FABRICS[row, :3] * rng.uniform(0.75, 1.15) + rng.normal(0, 3, 3), 5, 245)
    hue = rng.random(3)
    hue = (hue - hue.min()) / np.ptp(hue)
    return (1 - rng.uniform(0.25, 0.9) * hue) * rng.uniform(70, 235)


def sample_smooth_noise(rng: Generator, shape: tuple[int, ...], rows: int, columns: int) -> Array:
    """Smooth noise of about unit size, with so many waves each way."""
    coarse = rng.standard_normal((rows, columns))
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def sample_person(rng: Generator) -> Person:
    """An adult, dressed for an office, a lab or a sports hall."""
    is_female = rng.random() < 0.4
    stature = rng.normal(0.965 if is_female else 1.025, 0.035)
    weight = rng.gamma(2, 0.055) - 0.11  # skewed: few are very thin
    tone = 4 * rng.beta(2, 1.3)
    skin = np.array([np.interp(tone, range(5), c) for c in _SKINS.T]) * rng.normal(1, 0.025, 3)
    girth = stature * (1 + weight) * (0.96 if is_female else 1)
    girths = {"torso": girth, "leg": girth, "arm": girth * (0.92 if is_female else 1.02)}
    girths |= {"head": rng.normal(1, 0.035), "hand": stature, "foot": stature}
    parts = {kind: Part.create_uniform(kind, value, skin) for kind, value in girths.items()}
    torso = parts["torso"]
    torso.radius[:] += max(weight, 0) * 0.16 * torso.compute_bump(0.8, 0, 0.6, 1.1)
    if is_female:
        torso.radius[:] += rng.uniform(0.015, 0.04) * torso.compute_bump(1.48, 0.5, 0.2, 0.42)
        torso.radius[:] += 0.018 * (
            torso.compute_bump(0, 2, 0.45, 1) - torso.compute_bump(1, 1.57, 0.45, 1)
        )
    torso.colour[:] *= (
        1 - 0.2 * torso.compute_bump(1.2, np.pi, 0.7, 0.15)[..., None]
    )  # the spine's groove
    for part in parts.values():
        part.colour[:] *= 1 + 0.04 * sample_smooth_noise(rng, part.radius.shape, 9, 6)[..., None]
    _add_face(rng, parts["head"], is_female)
    _add_clothes(rng, parts, is_female, girth)
    return Person(sample_lengths(rng, stature), parts)


def _add_face(rng: Generator, head: Part, is_female: bool) -> None:
    station, azimuth = head.station, np.abs(head.angle)
    hair = _HAIRS[rng.choice(5, p=[0.36, 0.3, 0.18, 0.1, 0.06])] * rng.uniform(0.8, 1.2)
    head.radius[:] += 0.022 * head.compute_bump(1.38, 0, 0.08, 0.17)  # nose
    head.radius[:] += 0.014 * head.compute_bump(1.45, 1.65, 0.1, 0.15)  # ears
    sockets = head.compute_bump(1.53, 0.36, 0.05, 0.22)
    head.radius[:] -= 0.008 * sockets
    shade = rng.uniform(0.35, 0.7) * sockets + 0.3 * head.compute_bump(1.3, 0, 0.025, 0.2)
    shade += 0.3 * head.compute_bump(0.9, 0, 0.16, 1.3) + 0.25 * head.compute_bump(
        1.44, 1.55, 0.06, 0.1
    )
    head.colour[:] *= 1 - shade[..., None]
    head.paint(0.6 * head.compute_bump(1.61, 0.38, 0.025, 0.26), hair)
    head.paint(0.7 * head.compute_bump(1.21, 0, 0.03, 0.3), head.colour[-1, 0] * (0.5, 0.45, 0.65))
    if not is_female and rng.random() < 0.3:
        beard = (station > 0.97) & (station < 1.27 + 0.12 * (azimuth > 0.8)) & (azimuth < 1.4)
        head.paint(rng.uniform(0.3, 0.9) * beard, hair)
    if rng.random() < 0.15:
        head.paint(0.6 * (np.abs(station - 1.54) < 0.04) * (azimuth < 1.4), _HAIRS[0])  # glasses
    has_long_hair = rng.random() < (0.55 if is_female else 0.06)
    nape = rng.uniform(-0.5, 1.1) if has_long_hair else rng.uniform(1.15, 1.35)
    brow = rng.uniform(1.64, 1.86)
    line = [
        brow,
        brow - 0.03,
        *((1.3, nape, nape) if has_long_hair else (1.55, 1.52, nape + 0.05)),
        nape,
    ]
    coverage = np.clip(
        (station - np.interp(azimuth, [0, 0.7, 1.1, 1.65, 2.2, 3], line)) / 0.05, 0, 1
    )
    strands = sample_smooth_noise(rng, coverage.shape, 6, 18)
    is_bald = not is_female and rng.random() < 0.1
    head.paint(
        coverage * (rng.uniform(0, 0.5) if is_bald else 1), hair * (1 + 0.16 * strands[..., None])
    )
    volume = 0 if is_bald else rng.triangular(0.002, 0.006, 0.02) * (1 + 0.25 * strands)
    hanging = has_long_hair * np.maximum(0.08 - head.radius, 0) * (station < 1.6)
    head.radius[:] += coverage * (volume + hanging) * (station < 2)
    if is_female and not has_long_hair:  # a bun or a ponytail
        head.radius[:] += (
            0.055 * coverage * head.compute_bump(rng.uniform(1.4, 1.8), np.pi, 0.2, 0.35)
        )
    if rng.random() < 0.12:
        head.paint((station > 1.6 + 0.06 * np.cos(azimuth)) * 1.0, sample_fabric_colour(rng))
        head.radius[:] += rng.choice([0, 0.07]) * head.compute_bump(
            1.68, 0, 0.035, 0.7
        )  # a cap's peak


def _add_garment(
    rng: Generator, part: Part, coverage: Array, colour: Array, slack: float, hang: float = 0
) -> None:
    """Add cloth where ``coverage`` is set. With ``slack`` (0 to 1) it is loose and folds, and
    falls straight at the radius ``hang`` where the body is thinner."""
    shape = part.radius.shape
    coverage = np.broadcast_to(coverage, shape) * 1.0
    folds = sample_smooth_noise(
        rng, shape, int(rng.integers(6, 20)), 7
    ) + 0.7 * sample_smooth_noise(rng, shape, 5, 14)
    shear = (np.arange(shape[0])[:, None] * rng.normal(0, 0.3)).astype(int) + np.arange(shape[1])
    folds = np.take_along_axis(folds, shear % shape[1], axis=1)
    valleys = np.exp(-8 * folds**2) * rng.uniform(0.04, 0.3) * (0.25 + slack)
    weave = 1.03 + rng.uniform(0.02, 0.08) * folds - valleys + rng.normal(0, 0.025, shape)
    part.paint(coverage, colour * weave[..., None])
    drape = np.maximum(hang - part.radius, 0) * (part.station > 0.3) * min(1.5 * slack, 0.85)
    standoff = 0.002 + slack * (0.009 + 0.0048 * folds) + drape
    # Cloth lies flat where it hangs from: the top of a shoulder or a thigh.
    resting = np.clip((part.station + 0.1) / 0.4, 0.1, 1) if hang else 1
    part.radius[:] += coverage * standoff * resting * np.minimum(part.radius / 0.025, 1)


def _sample_pattern(rng: Generator, part: Part, base: Array, trim: Array, style: str) -> Array:
    """Colours (R, S, 3) of a garment."""
    station, azimuth, shape = part.station, np.abs(part.angle), part.radius.shape
    coverage = np.zeros(shape)
    if style == "hoops":
        coverage += np.sin(station * rng.uniform(10, 35)) > 0.2
    elif style == "checks":
        coverage += 0.4 * (np.sin(station * 28) > 0) + 0.4 * (np.sin(azimuth * 9) > 0)
    elif style == "mottled":
        coverage += np.clip(2 * sample_smooth_noise(rng, shape, 18, 12), 0, 0.8)
    elif style == "seams":
        coverage += np.abs(azimuth - np.pi / 2) < 0.2
    elif style == "yoke":
        coverage += station > rng.uniform(1.2, 1.9)
    elif style == "print":
        panel = np.abs(station - rng.uniform(1.25, 1.6)) < rng.uniform(0.08, 0.38)
        panel = panel & (np.abs(np.sin(azimuth)) < rng.uniform(0.4, 0.75))
        coverage += panel * (sample_smooth_noise(rng, shape, 22, 26) > rng.uniform(-0.5, 0.5))
    elif style == "open":
        coverage += azimuth < rng.uniform(0.05, 0.45)
    return base + coverage[..., None] * (trim - base)


def _add_clothes(rng: Generator, parts: dict[str, Part], is_female: bool, girth: float) -> None:
    torso, arm, leg, foot = (parts[kind] for kind in ("torso", "arm", "leg", "foot"))
    bottom, trim = sample_fabric_colour(rng, trousers=True), sample_fabric_colour(rng)
    top = bottom * rng.uniform(0.92, 1.05) if rng.random() < 0.22 else sample_fabric_colour(rng)
    is_tight = rng.random() < 0.15
    slack, leg_slack = (0, 0) if is_tight else rng.uniform(0.2, 1.15, 2)

    shoe = sample_fabric_colour(rng) if rng.random() < 0.5 else _FABRICS[rng.choice([0, 5]), :3]
    if rng.random() < 0.9:
        sock = _FABRICS[rng.choice([0, 5]), :3] if rng.random() < 0.7 else sample_fabric_colour(rng)
        _add_garment(rng, leg, leg.station > rng.choice([1.95, 1.9, 1.8, 1.65, 1.25]), sock, 0)
        _add_garment(
            rng, foot, foot.station > -1, _sample_pattern(rng, foot, shoe, trim, "print"), 0.3
        )
        foot.paint(rng.random() * (np.abs(foot.angle) > 2), _FABRICS[5, :3])  # the sole

    cuff = rng.uniform(1.88, 2.05) if rng.random() < 0.58 else rng.triangular(0.1, 0.7, 1.4)
    if is_female and rng.random() < 0.15:
        parts["skirt"] = skirt = Part.create_uniform("skirt", girth, bottom)
        _add_garment(rng, skirt, skirt.station > -1, bottom, 1)
        cuff, leg_slack = 0.6, 0
    style = rng.choice(["plain", "seams", "mottled"], p=[0.83, 0.13, 0.04])
    hang = girth * (0.066 if cuff > 1.5 else 0.082)
    _add_garment(
        rng,
        leg,
        leg.station < cuff,
        _sample_pattern(rng, leg, bottom, trim, style),
        leg_slack,
        hang,
    )
    waist = rng.uniform(0.35, 0.65)
    _add_garment(rng, torso, torso.station < waist, bottom, 0.4 * leg_slack)
    if rng.random() < 0.3:
        torso.paint(1.0 * (np.abs(torso.station - waist + 0.08) < 0.08), _HAIRS[1])  # a belt
    if not is_female and rng.random() < 0.1:
        return  # a bare chest

    styles = ["plain", "print", "open", "hoops", "checks", "mottled", "seams", "yoke"]
    style = rng.choice(styles, p=[0.42, 0.22, 0.12, 0.05, 0.04, 0.04, 0.06, 0.05])
    sleeve = rng.choice([-1, rng.uniform(0.35, 0.8), 1.35, 1.95], p=[0.13, 0.42, 0.07, 0.38])
    hem = waist if rng.random() < 0.3 else rng.uniform(-0.2, 0.35)
    if is_female and is_tight and rng.random() < 0.4:
        hem, sleeve = 1.2, -1
    collar = 2.3 - rng.uniform(0.1, 0.4) * np.exp(-((torso.angle / 0.55) ** 2))
    coverage = (torso.station > hem + 0.04 * np.sin(torso.angle + rng.uniform(0, 6))) & (
        torso.station < collar
    )
    if sleeve < 0:
        coverage &= torso.compute_bump(2, np.pi / 2, 0.45, 0.36) < 0.4
    hang_to = torso.radius[_HIP_RING] * np.clip(2 * (1.9 - torso.station), 0, 1)
    torso.radius[:] += coverage * np.maximum(hang_to - torso.radius, 0) * 0.6 * min(slack, 1)
    cloth = _sample_pattern(rng, torso, top, trim, style)
    _add_garment(rng, torso, coverage, cloth, slack)
    if hem < 0.3:  # the shirt hangs over the top of the thighs
        leg.radius[:] *= np.interp(leg.station, [-hem / 2 - 0.05, -hem / 2 + 0.12], [0.78, 1])
    style = "plain" if style in ("print", "open", "yoke") else style
    cloth = _sample_pattern(rng, arm, trim if rng.random() < 0.08 else top, trim, style)
    _add_garment(rng, arm, arm.station < sleeve, cloth, 0.8 * slack, 0.046 * girth)
    if sleeve > 1.5 and rng.random() < 0.4:  # a collar or a hood
        head = parts["head"]
        _add_garment(rng, head, head.station < 0.75 - 0.25 * np.cos(head.angle), top, 1.2)
