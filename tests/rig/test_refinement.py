from dataclasses import replace

import numpy as np
from faulty_rigs import TAKE, TRUTH, run

from benchmarks.faults import change_cameras, rotate_camera
from mvps.rig.correction import RigCorrection
from mvps.rig.faults import Diagnosis
from mvps.rig.refinement import refine_calibration

TRACKS, EMPTY_DIAGNOSIS = run(TAKE).tracks, Diagnosis(RigCorrection.from_offsets(TAKE))


def test_correct_calibration_is_not_refined():
    assert refine_calibration(TAKE, TRACKS, EMPTY_DIAGNOSIS) is None


def test_rotated_camera_is_refined_in_the_calibrations_unit():
    take = change_cameras(TAKE, [2], lambda camera: rotate_camera(camera, 0.8))
    frames, rays = TRACKS.sample
    rays = rays.copy()
    rays[:, :, 2] = take.cameras[2].rays(TAKE.cameras[2].project_rays(rays[:, :, 2]))
    tracks = replace(TRACKS, cameras=take.cameras, sample=TRACKS.sample._replace(rays=rays))
    take = change_cameras(take, range(4), lambda camera: camera.scaled(1000))
    views = refine_calibration(take, tracks, EMPTY_DIAGNOSIS).correction.views
    assert [view.camera is not None for view in views] == [False, False, True, False]
    errors = views[2].camera.project(1000 * TRUTH.joints) - TAKE.cameras[2].project(TRUTH.joints)
    assert np.nanmedian(np.abs(errors)) < 1.5
