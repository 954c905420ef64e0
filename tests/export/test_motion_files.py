"""Angle tables, .mot and BVH, read back by the tools that consume them."""

import os
import subprocess
from dataclasses import replace

import bodies
import bvhio
import numpy as np
import pandas as pd
import pytest

import mvps
from mvps.export.angles import plan_angles
from mvps.export.request import ExportRequest
from mvps.io.files import write_files
from mvps.runtime.progress import Progress

BLENDER_SCRIPT = """
import sys, bpy, numpy as np
bpy.ops.import_anim.bvh(filepath=sys.argv[1])
bpy.context.scene.frame_set(18)  # Blender counts from 1
armature = bpy.context.object
np.savez(sys.argv[2], **{b.name: armature.matrix_world @ b.head for b in armature.pose.bones})
"""


@pytest.fixture(scope="module")
def poses():
    position = [0, 0.92, 0] + np.outer(np.arange(40), [0.02, 0, 0.01])
    coordinates = bodies.sample_coordinates(40) | {"pelvis_rotation": np.linspace(0, 400, 40)}
    poses = bodies.build_poses(coordinates, position)
    poses.joints[..., 1] -= np.quantile(poses.joints[..., 1].min(axis=1), 0.1) - 0.02
    return poses


def assert_positions_match(positions, poses, row, tolerance):
    names = [name for name in poses.joint_names if name in positions]
    assert len(names) == 12
    expected = poses.joints[row, [poses.joint_names.index(name) for name in names]]
    np.testing.assert_allclose([positions[name] for name in names], expected, atol=tolerance)


def test_angles_table_has_empty_cells_and_names_them(poses, tmp_path):
    request = ExportRequest(poses, np.array([0.0, 1, 0]), "poses", None, Progress())
    write_files({tmp_path / name: writer for name, writer in plan_angles(request).items()})
    angles = mvps.compute_joint_angles(poses)
    for name, uncertainty in (("angles.csv", False), ("angles_uncertainty.csv", True)):
        table = pd.read_csv(tmp_path / name)
        pd.testing.assert_frame_equal(table, angles.to_pandas(uncertainty), atol=1e-3)
    assert "pelvis_tilt, mtp_angle_r" in request.notes[0]
    assert "In some frames: pelvis_list" in request.notes[0]


def test_bvh_reader_returns_the_positions_and_fills_gaps(poses, tmp_path):
    mvps.save_bvh(poses.in_frames([*range(20), *range(22, 40)]), tmp_path / "a.bvh")
    assert bvhio.readAsBvh(str(tmp_path / "a.bvh")).FrameCount == 40
    root = bvhio.readAsHierarchy(str(tmp_path / "a.bvh"))
    for row, tolerance in ((0, 0.005), (17, 0.005), (21, 0.03), (39, 0.005)):
        positions = {joint.Name: joint.PositionWorld for joint, *_ in root.loadPose(row).layout()}
        assert_positions_match(positions, poses, row, tolerance)


@pytest.mark.skipif(not os.environ.get("MVPS_BPY"), reason="MVPS_BPY names no Python with bpy")
def test_blender_imports_the_bvh(poses, tmp_path):
    paths = tmp_path / "a.bvh", tmp_path / "bones.npz"
    mvps.save_bvh(poses, paths[0])
    subprocess.run([os.environ["MVPS_BPY"], "-c", BLENDER_SCRIPT, *paths], check=True, timeout=120)
    positions = {name: (x, z, -y) for name, (x, y, z) in np.load(paths[1]).items()}
    assert_positions_match(positions, poses, 17, 0.005)


def build_opensim_model(opensim):
    """A model with OpenSim's coordinates and the segment lengths of bodies.OFFSETS."""
    model, zero, xyz = opensim.Model(), opensim.Vec3(0), np.eye(3)

    def add_joint(name, parent, offset, coordinates, axes):
        body, transform = (
            opensim.Body(f"{name}_body", 1, zero, opensim.Inertia(1)),
            opensim.SpatialTransform(),
        )
        for index, (coordinate, axis) in enumerate(zip(coordinates, axes, strict=True)):
            transform_axis = transform.updTransformAxis(index)
            transform_axis.setAxis(opensim.Vec3(*axis / np.linalg.norm(axis)))
            if coordinate:
                transform_axis.setCoordinateNames(opensim.ArrayStr(coordinate, 1))
                transform_axis.set_function(opensim.LinearFunction(1, 0))
        model.addBody(body)
        location = opensim.Vec3(*map(float, offset))
        model.addJoint(
            opensim.CustomJoint(name, parent, location, zero, body, zero, zero, transform)
        )
        return body

    origin, ball_axes = np.array([0.056, 0.078, 0]), xyz[[2, 0, 1]]
    coordinates = [*bodies.PELVIS, "pelvis_tx", "pelvis_ty", "pelvis_tz"]
    pelvis = add_joint("pelvis", model.getGround(), (0, 0, 0), coordinates, [*ball_axes, *xyz])
    torso = add_joint("back", pelvis, bodies.OFFSETS["lumbar"] - origin, bodies.LUMBAR, ball_axes)
    for side, sign in (("right", 1), ("left", -1)):
        offsets = {
            joint: np.multiply(offset, [1, 1, sign]) for joint, offset in bodies.OFFSETS.items()
        }
        offsets["hip"] = offsets["hip"] - origin
        for parent, root, hinges in (
            (pelvis, "hip", {"knee": "knee_angle", "ankle": "ankle_angle"}),
            (torso, "shoulder", {"elbow": "elbow_flex", "wrist": "pro_sup"}),
        ):
            names = [f"{name}_{side[0]}" for name in bodies.BALL_JOINTS[root]]
            axes = ball_axes * [sign, sign, 1]
            parent = add_joint(f"{side}_{root}", parent, offsets[root], names, axes)
            for joint, name in hinges.items():
                axes = [np.multiply(bodies.HINGE_AXES.get(name, xyz[2]), [sign, sign, 1]), *xyz[:2]]
                names = [f"{name}_{side[0]}", None, None]
                parent = add_joint(f"{side}_{joint}", parent, offsets[joint], names, axes)
    return model


def test_opensim_loads_the_mot_and_reproduces_the_joint_centres(poses, tmp_path):
    opensim = pytest.importorskip("opensim")
    opensim.Logger.removeFileSink()
    mvps.save_mot(poses, path := tmp_path / "a.mot")
    assert "Assumed, not measured: pelvis_tilt" in path.read_text()
    assert opensim.Storage(str(path)).getSize() == 40
    table, model = opensim.TimeSeriesTable(str(path)), build_opensim_model(opensim)
    state = model.initSystem()
    model.getSimbodyEngine().convertDegreesToRadians(table)
    for row in (0, 17, 39):
        for coordinate in model.getCoordinateSet():
            coordinate.setValue(state, table.getDependentColumn(coordinate.getName())[row], False)
        model.realizePosition(state)
        positions = {
            joint.getName(): joint.getChildFrame().getPositionInGround(state).to_numpy()
            for joint in model.getJointSet()
        }
        assert_positions_match(positions, poses, row, 0.005)


@pytest.mark.parametrize("save", ["save_mot", "save_bvh"])
def test_animal_is_refused_and_no_file_is_left(poses, save, tmp_path):
    animal = replace(poses, joint_names=("tail", *poses.joint_names[1:]))
    with pytest.raises(mvps.InputError, match="needs a human skeleton"):
        getattr(mvps, save)(animal, tmp_path / "a")
    assert not list(tmp_path.iterdir())
