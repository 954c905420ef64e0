from dataclasses import replace

import pytest
from faulty_rigs import TAKE, assert_repaired, list_faults, run
from walkers import build_cameras, build_take, simulate_detections, simulate_walker

from benchmarks.faults import permute_files
from mvps.core.take import ImageSequence
from mvps.synthetic.detections import crowd_scene, keypoint_take
from mvps.synthetic.settings import SETTINGS, stage


@pytest.mark.parametrize("sources", [(0, 3, 2, 1), (1, 2, 0, 3), (1, 2, 3, 0)])
def test_permuted_files_are_reassigned(sources):
    views = [view for view, source in enumerate(sources) if source != view]
    message = assert_repaired(permute_files(TAKE, sources), "exchanged", views)
    assert f"those named cam{sources.index(1)} are cam1's" in message


def test_alphabetical_camera_order_is_recognised():
    take, truth = keypoint_take(crowd_scene(1, 12, frames=20))
    sources = sorted(range(12), key=str)
    message = assert_repaired(permute_files(take, sources), "exchanged", range(2, 12), truth=truth)
    assert "alphabetical order" in message


def test_files_of_two_cameras_are_reassigned():
    rig, person = build_cameras()[:2], simulate_walker((0, -0.5), (0.6, 0.5))
    result = run(build_take(rig, simulate_detections(rig[::-1], person)), adapt="none")
    assert list_faults(result) == [("exchanged", True, "cam0", "cam1")]
    assert result.poses.joints == pytest.approx(person, abs=0.03)


@pytest.fixture(scope="module")
def filmed_take():
    """Small rendered images of one person, with simulated keypoints."""
    setting = replace(SETTINGS["demo"], people=1, size=(240, 180), focal=200, fps=6)
    scene = stage("demo", 12, 3, setting=setting)
    clips = zip(*scene.take().images(), strict=True)
    footage = tuple(ImageSequence(dict(enumerate(clip)).get) for clip in clips)
    return replace(keypoint_take(scene)[0], footage=footage)


@pytest.mark.parametrize("expected", ["only the keypoints are", "exchanged as the keypoints"])
def test_footage_follows_keypoints_only_if_it_shows_them(filmed_take, expected):
    take = permute_files(filmed_take, (1, 2, 0, 3))
    result = run(replace(take, footage=filmed_take.footage) if "only" in expected else take)
    assert expected in result.faults[0].message
    assert result.take.footage == filmed_take.footage


def test_static_footage_is_reported_as_undecided(filmed_take):
    static = tuple(
        ImageSequence(lambda _, clip=clip: clip.image(0)) for clip in filmed_take.footage
    )
    result = run(permute_files(replace(filmed_take, footage=static), (1, 0, 2, 3)))
    assert "does not show whether it is exchanged too" in result.faults[0].message
