"""A simulated take and the helpers that the tests of the rig share."""

import numpy as np
from walkers import build_cameras, build_take, simulate_detections, simulate_walker

import mvps
from mvps.options import PipelineOptions
from mvps.pipeline import run_pipeline
from mvps.synthetic.detections import Faults, crowd_scene, keypoint_take

TAKE, TRUTH = keypoint_take(crowd_scene(2, 4, frames=120), faults=Faults(noise=0.008))
ALL_VIEWS = tuple(range(4))


def simulate_exercise(view_times):
    """A take in which view v records at ``view_times[v]`` seconds. One person swings their limbs,
    and a bystander stands still, which fits at any time offset."""
    rig, points = build_cameras(len(view_times)), []
    for view, (camera, times) in enumerate(zip(rig, view_times, strict=True)):
        athlete, bystander = (
            simulate_walker(xy, xy, len(times), seed=1) for xy in ((0, 0), (1, -0.5))
        )
        phases = np.outer(times + 0.1 * times**2, np.linspace(2, 5, 8)) + np.arange(8)
        athlete[:, [7, 8, 9, 10, 13, 14, 15, 16], 0] += 0.08 * np.sin(phases)
        athlete[..., 2] += 0.15 * np.sin(5 * times + 0.3 * times**2)[:, None]
        points.append(simulate_detections([camera], athlete, bystander, noise=2, seed=view))
    return build_take(rig, np.concatenate(points, axis=1))


def run(take, **options):
    return run_pipeline(take, PipelineOptions(**options))


def list_faults(result):
    """Each fault as (kind, whether it is repaired, cameras...)."""
    return [(fault.kind, fault.is_repaired, *fault.cameras) for fault in result.faults]


def assert_repaired(take, kind, views, max_error_mm=20, truth=TRUTH):
    """Assert that the run names only that fault and recovers the poses. Return its message."""
    result = run(take)
    expected = [(kind, True, *(take.cameras[view].name for view in views))]
    assert list_faults(result) == expected, result.faults
    error_mm = mvps.score(result.poses, truth)["joints"]["mm"]
    assert error_mm < max_error_mm, error_mm
    return result.faults[0].message


def assert_same_poses(poses, expected):
    np.testing.assert_allclose(poses.joints, expected.joints, atol=1e-4)
