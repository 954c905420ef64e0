"""Measured causes of error, each reported as a reason with its frames and joints."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from mvps.core.poses import Poses
from mvps.core.skeleton import get_flip_indices
from mvps.core.statistics import compute_median
from mvps.geometry.points import normalise_vectors
from mvps.inference.confidence import TOLERANCE
from mvps.inference.motion import TRUNK_JOINTS, compute_trunk_twist
from mvps.inference.tracks import Tracks
from mvps.quality.measurements import Measurements, find_frame_ranges
from mvps.quality.types import Reason, Verdict
from mvps.runtime.arrays import Array

_MIN_AFFECTED_FRACTION = 0.03  # of the primary people's limb joints, for a reason to be listed
_MAX_LENGTH_DEVIATION = 0.25  # of a limb from the person's median length
_MAX_ASYMMETRY = 0.2  # log ratio of a limb's left and right median lengths
_MAX_ACCELERATION = 400.0  # m/s^2; over a kick's or a landing's
_MAX_TWIST, _MAX_TWISTED_FRACTION = 45.0, 0.4  # degrees between hips and shoulders; of the frames
_MIN_RAY_ANGLE = 20.0  # degrees from parallel, below which depth is poorly constrained
_MIN_PERSON_ROWS = 10  # to measure a person's median lengths
_MAX_PERSON_COUNT = 20  # checked individually, by number of rows
_MAX_JOINT_COUNT = 6  # named in a reason
_ANGLE_SAMPLE_COUNT = 100


def find_causes(
    poses: Poses, tracks: Tracks, measurements: Measurements, verdict: Verdict
) -> Iterator[Reason]:
    """Yield what limits the primary people's accuracy, as reasons for ``verdict``."""
    deviates, accelerates = np.zeros((2, *measurements.error.shape), bool)
    row_counts = np.bincount(measurements.person) * measurements.is_primary
    for person in np.argsort(-row_counts, kind="stable")[:_MAX_PERSON_COUNT]:
        if row_counts[person] < _MIN_PERSON_ROWS:
            break
        rows = np.flatnonzero(measurements.person == person)
        median = compute_median(measurements.length[rows], axis=0)
        row, limb = np.nonzero(
            abs(measurements.length[rows] - median) > _MAX_LENGTH_DEVIATION * median
        )
        deviates[rows[row], measurements.limbs[limb, 1]] = True
        accelerates[rows[1:-1]] = _find_high_accelerations(poses, tracks, measurements, rows)
        yield from _check_symmetry(measurements, person, median)
        yield from _check_twist(poses, rows)
    is_uncertain = (measurements.error > TOLERANCE) & ~measurements.is_inferred
    for code, mask, description in (
        (
            "inferred_joints",
            measurements.is_inferred,
            "lack two views that agree, and are inferred",
        ),
        ("uncertain_joints", is_uncertain, "are triangulated with an expected error over 10 cm"),
        ("bone_length", deviates, "end a limb that differs by over 25% from its median length"),
        ("acceleration", accelerates, "accelerate faster than a body can"),
    ):
        mask = mask & measurements.is_primary[measurements.person, None]
        if (fraction := mask.sum() / (row_counts.sum() * mask.shape[1])) >= _MIN_AFFECTED_FRACTION:
            message = f"{fraction:.0%} of the limb joints {description}."
            yield _locate_reason(measurements, mask, poses.fps, code, verdict, message)
    yield from _check_ray_angles(poses, tracks, measurements)
    if len(tracks.cameras) == 2 and not tracks.tells_sides:
        message = (
            "This evidence does not label left and right, so with two cameras wrongly matched "
            "limbs fit as well as correct ones. Add a third camera, or use keypoints or a network."
        )
        yield Reason("unlabelled_sides", "doubtful", message)


def select_worst_joints(names: tuple[str, ...], severity: Array) -> tuple[str, ...]:
    """Return the joints with at least half the highest ``severity`` (N,), worst first."""
    order = np.argsort(-severity, kind="stable")[:_MAX_JOINT_COUNT]
    return tuple(names[j] for j in order if 2 * severity[j] >= severity.max() > 0)


def _locate_reason(
    measurements: Measurements, mask: Array, fps: float, code: str, verdict: Verdict, message: str
) -> Reason:
    rows = mask.any(axis=1)
    people = measurements.identities[np.unique(measurements.person[rows])]
    return Reason(
        code,
        verdict,
        message,
        person=int(people[0]) if len(people) == 1 else None,
        joints=select_worst_joints(measurements.names, mask.sum(axis=0)),
        frames=find_frame_ranges(measurements.frame[rows], fps),
    )


def _find_high_accelerations(
    poses: Poses, tracks: Tracks, measurements: Measurements, rows: Array
) -> Array:
    joints = np.array([poses.joint_names.index(name) for name in measurements.names])
    change = np.diff(poses.joints[np.ix_(rows, joints)], 2, axis=0) / tracks.scale
    is_consecutive = poses.frame[rows[2:]] - poses.frame[rows[:-2]] == 2
    # At a high frame rate, noise below the tolerance would exceed any limit on acceleration.
    limit = max(_MAX_ACCELERATION / poses.fps**2, TOLERANCE)
    return np.asarray(((change**2).sum(axis=-1) > limit**2) & is_consecutive[:, None])


def _check_symmetry(measurements: Measurements, person: int, length: Array) -> Iterator[Reason]:
    """A limb that is matched wrongly for a whole track has a constant length, but a wrong one."""
    names = [measurements.names[j] for j in measurements.limbs[:, 1]]
    mirror = get_flip_indices(names)
    with np.errstate(divide="ignore", invalid="ignore"):
        asymmetry = np.nan_to_num(np.log(length / length[mirror]))
    if asymmetry[limb := asymmetry.argmax()] > _MAX_ASYMMETRY:
        identity = int(measurements.identities[person])
        message = (
            f"The limb that ends at person {identity}'s {names[limb]} is "
            f"{np.expm1(asymmetry[limb]):.0%} longer than the opposite one."
        )
        yield Reason("asymmetry", "doubtful", message, identity, (names[limb], names[mirror[limb]]))


def _check_twist(poses: Poses, rows: Array) -> Iterator[Reason]:
    """Legs that are matched wrongly between two views keep their lengths, but rotate the hips."""
    is_twisted = compute_trunk_twist(poses.joints[rows], poses.joint_names) > _MAX_TWIST
    if (fraction := is_twisted.mean()) > _MAX_TWISTED_FRACTION:
        identity = int(poses.person[rows[0]])
        message = (
            f"Person {identity}'s hips are rotated by over {_MAX_TWIST:.0f} degrees against the "
            f"shoulders in {fraction:.0%} of the frames, as when two views confuse the legs."
        )
        frames = find_frame_ranges(poses.frame[rows[is_twisted]], poses.fps)
        yield Reason("trunk_twist", "doubtful", message, identity, TRUNK_JOINTS, frames=frames)


def _check_ray_angles(poses: Poses, tracks: Tracks, measurements: Measurements) -> Iterator[Reason]:
    rows = np.flatnonzero(measurements.is_primary[measurements.person])
    sample = rows[:: len(rows) // _ANGLE_SAMPLE_COUNT + 1]
    positions = compute_median(poses.joints[sample], axis=1) / tracks.scale
    rays = [normalise_vectors(positions - camera.centre) for camera in tracks.cameras]
    cosines = [np.einsum("nd,nd->n", a, b) for a, b in combinations(rays, 2)]
    angle = np.degrees(np.arccos(compute_median(np.abs(cosines).min(axis=0)).clip(0, 1)))
    if angle < _MIN_RAY_ANGLE:
        message = (
            f"The cameras' rays to the subject are within {angle:.0f} degrees of one line, so "
            "depth along it is poorly constrained. Place two cameras 60 to 120 degrees apart."
        )
        yield Reason(
            "ray_angle", "doubtful", message, cameras=tuple(c.name for c in tracks.cameras)
        )
