"""Joint angles against Vicon's joint centres and OpenCap's angles, and their speed."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import mvps
from mvps.core.skeleton import select_joints
from mvps.geometry.ground import Ground
from mvps.kinematics.fitting import fit_person
from mvps.runtime.arrays import Array

TAKES = Path(os.environ.get("MVPS_DATA", "data")) / "takes"
_LIMB_JOINTS = [
    f"{side}_{joint}"
    for limb in (("hip", "knee", "ankle"), ("shoulder", "elbow", "wrist"))
    for side in ("right", "left")
    for joint in limb
]
_PEER_FRAME_COUNT = 300


def compute_angle(first: Array, second: Array) -> Array:
    sine = np.linalg.norm(np.cross(first, second), axis=-1)
    return np.degrees(np.arctan2(sine, (first * second).sum(axis=-1)))


def get_bones(poses: mvps.Poses) -> Array:
    """(rows, limb, bone, 3): the right and the left leg, then the arms."""
    joints = select_joints(poses.joints, poses.joint_names, _LIMB_JOINTS)
    return np.diff(joints.reshape(-1, 4, 3, 3), axis=2)


def compute_errors(bones: Array, true_bones: Array) -> list[float]:
    """Mean degrees: knee and elbow flexion, then the thigh's and the upper arm's direction."""
    flexion, true_flexion = (compute_angle(b[:, :, 0], b[:, :, 1]) for b in (bones, true_bones))
    errors = np.abs(flexion - true_flexion), compute_angle(bones[:, :, 0], true_bones[:, :, 0])
    return [float(np.nanmean(error[:, limbs])) for error in errors for limbs in ([0, 1], [2, 3])]


def estimate_main_person(name: str, **options: object) -> mvps.Poses:
    poses = mvps.estimate(mvps.load_take(TAKES / name, **options))  # type: ignore[arg-type]
    return poses.of_people([int(np.bincount(poses.person).argmax())])


def compare_with_vicon(name: str, views: str | None) -> mvps.Poses:
    truth = mvps.load_poses(TAKES / name / "truth.npz")
    poses = estimate_main_person(name, fps=60, views=views).in_frames(truth.frame)
    raw, true_bones = get_bones(poses), get_bones(truth.in_frames(poses.frame))
    # These takes have y up, so this ground frame is the calibration's.
    motion = fit_person(poses, Ground(np.array([0.0, 1, 0]), 0))
    fitted = np.diff(np.stack([limb.points[:, :3] for limb in motion.limbs], axis=1), axis=2)
    fitted[np.isnan(raw)] = np.nan
    angles = mvps.compute_joint_angles(poses)
    knees = [angles.names.index(f"knee_angle_{side}") for side in "rl"]
    true_knees = compute_angle(true_bones[:, :2, 0], true_bones[:, :2, 1])
    knee_errors = np.abs(angles.angles[:, knees] - true_knees)
    covered = (knee_errors < 2 * angles.uncertainty[:, knees])[np.isfinite(knee_errors)].mean()
    errors = [np.nanmean(knee_errors), *compute_errors(fitted, true_bones)[1:]]
    pairs = zip(errors, compute_errors(raw, true_bones), strict=True)
    cells = "".join(f"{f'{error:.1f} ({raw_error:.1f})':>13}" for error, raw_error in pairs)
    print(f"{name + ', ' + (views or '8 cameras'):<22}{cells}{covered:>14.0%}")
    return poses


def compare_with_opencap() -> None:
    reference = np.genfromtxt(TAKES / "jump/reference.mot", skip_header=10, names=True)
    poses = estimate_main_person("jump")
    poses = poses.in_frames(range(len(reference)))
    angles, cells = mvps.compute_joint_angles(poses), []
    for name in ("knee_angle_r", "knee_angle_l"):
        expected = reference[name][poses.frame]
        rms = np.sqrt(np.nanmean((angles[name] - expected) ** 2))
        cells.append(f"{name} {rms:.1f} RMS, peak {np.nanmax(angles[name]) - expected.max():+.1f}")
    print(f"jump, from video: {'; '.join(cells)}")


def time_opensim(poses: mvps.Poses, setup_directory: Path) -> float:
    """CPU seconds for each frame of inverse kinematics, with Pose2Sim's simple model."""
    import opensim

    opensim.Logger.removeFileSink()
    opensim.Logger.setLevelString("Off")
    model = opensim.Model(str(setup_directory / "Model_Pose2Sim_simple.osim"))
    model.updateMarkerSet(opensim.MarkerSet(str(setup_directory / "Markers_Mediapipe.xml")))
    model.initSystem()
    with tempfile.TemporaryDirectory() as directory:
        mvps.save_trc(poses.select(np.arange(_PEER_FRAME_COUNT)), f"{directory}/a.trc")
        tool = opensim.InverseKinematicsTool()
        tool.setModel(model)
        tool.setMarkerDataFileName(f"{directory}/a.trc")
        tool.setResultsDir(directory)
        tool.setOutputMotionFileName(f"{directory}/a.mot")
        # OpenSim prints its model to the process's standard output.
        stdout = os.dup(1)
        with open(os.devnull, "w") as null:
            os.dup2(null.fileno(), 1)
        started = time.process_time()
        tool.run()
        seconds = time.process_time() - started
        os.dup2(stdout, 1)
        return seconds / _PEER_FRAME_COUNT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--opensim-setup", type=Path, help="Pose2Sim's OpenSim_Setup directory")
    setup_directory = parser.parse_args().opensim_setup
    titles = "".join(f"{title:>13}" for title in ("knee", "elbow", "thigh", "upper arm"))
    print(f"{'':<22}{titles}{'in 2 sigmas':>14}")
    results = [
        compare_with_vicon(name, views)
        for views in (None, "cam1,cam4")
        for name in ("acting", "freestyle")
    ]
    compare_with_opencap()
    started = time.process_time()
    mvps.compute_joint_angles(results[0])
    seconds = (time.process_time() - started) / len(results[0])
    line = f"CPU time for a frame: {1000 * seconds:.2f} ms"
    if setup_directory:
        peer = time_opensim(results[0], setup_directory)
        line += f"; OpenSim's inverse kinematics {1000 * peer:.1f} ms ({peer / seconds:.0f} times)"
    print(line)


if __name__ == "__main__":
    main()
