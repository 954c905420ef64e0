from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import mvps
from mvps.pipeline import PipelineOptions, run_pipeline
from mvps.rig.reinstatement import has_consistent_views
from mvps.synthetic.detections import crowd_scene, keypoint_take


@pytest.mark.parametrize(("degrees", "expected"), [(0, True), (1, False), (10, False)])
def test_rotated_camera_is_not_consistent(degrees, expected):
    take, _ = keypoint_take(crowd_scene(people=1, cameras=4, frames=30))
    *others, camera = take.cameras
    rotation = Rotation.from_euler("x", degrees, degrees=True).as_matrix()
    camera = replace(
        camera, rotation=rotation @ camera.rotation, translation=rotation @ camera.translation
    )
    options = PipelineOptions(adapt="none", diagnose=False)
    result = run_pipeline(replace(take, cameras=(*others, camera)), options)
    assert has_consistent_views(result.tracks) == expected


def test_view_in_which_the_detector_misses_the_subject_is_kept(data_root):
    take = mvps.load_take(data_root / "takes/balance", evidence="pixels")
    assert run_pipeline(take, PipelineOptions("mrpnet", adapt="none")).faults == ()


def test_pair_whose_detections_differ_is_refused_only_if_it_is_miscalibrated(data_root):
    take = mvps.load_take(data_root / "takes/balance", views="cam_03,cam_04", evidence="pixels")
    options = PipelineOptions("mrpnet", adapt="none")
    assert len(np.unique(run_pipeline(take, options).poses.frame)) == 100
    first, second = take.cameras
    moved = replace(second, translation=second.translation + [0.5, 0.7, 0])
    with pytest.raises(mvps.InputError, match="the cameras do not agree"):
        run_pipeline(replace(take, cameras=(first, moved)), options)
