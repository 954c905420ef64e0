"""A replacement for the pipeline, which has its own tests, and readers of what a command wrote."""

import json
from pathlib import Path

import numpy as np
from rigs import build_standing_poses
from takes import write_json

import mvps
from mvps.core.skeleton import BODY14
from mvps.evidence.protocol import Body
from mvps.inference.engine import People
from mvps.inference.joining import Rows
from mvps.inference.tracks import MatchedRays, Tracks
from mvps.pipeline import PipelineResult
from mvps.rig.correction import RigCorrection, apply_rig_correction, encode_correction
from mvps.synthetic.detections import crowd_scene, keypoint_take

OUTPUT_DIRECTORY = Path("results/walk")


class FakePipeline:
    """Person 0 is in the first frame and person 1 in all. The attributes set the result."""

    def __init__(self):
        self.calls, self.info, self.model, self.x_position = [], {}, None, 0.0
        self.correct_rig = RigCorrection.from_offsets

    def run(self, take, options, progress, checkpoints):
        self.calls.append((take, options))
        for done in 2 * [*range(len(take.frames))]:
            progress(done + 1, len(take.frames))
        people = [0] + [1] * len(take.frames)
        poses = build_standing_poses([take.frames[0], *take.frames], people, self.x_position)
        correction = self.correct_rig(take)
        poses.info = {"up": [0, 0, 1], "rig_correction": encode_correction(correction), **self.info}
        evidence = options.evidence or ("pixels" if take.keypoints is None else "keypoints")
        corrected = apply_rig_correction(take, correction)
        tracks = build_empty_tracks(take)
        return PipelineResult(poses, evidence, corrected, correction, (), self.model, tracks)


def build_empty_tracks(take):
    empty = np.zeros(0)
    return Tracks(
        rows=Rows(empty, People(*[empty] * len(People._fields))),
        frames=take.frames,
        timestamps=take.frames / take.fps,
        fps=take.fps,
        cameras=take.cameras,
        skeleton=BODY14,
        body=Body(*[empty] * len(Body._fields)),
        tells_sides=True,
        unit="m",
        scale=1.0,
        residuals=np.full((len(take.frames), len(take.cameras)), 2.0),
        sample=MatchedRays(empty, empty),
    )


def write_keypoint_take(directory, frame_count=20):
    """A simulated take for the real pipeline."""
    take, truth = keypoint_take(crowd_scene(people=1, cameras=3, frames=frame_count))
    mvps.save_calibration(take.cameras, Path(directory, "calibration.toml"), "m")
    mvps.save_poses(truth, Path(directory, "truth.npz"))
    keypoints = take.keypoints
    for view, camera in enumerate(take.cameras):
        mask = keypoints.view == view
        points = np.nan_to_num(keypoints.points[mask]).reshape(mask.sum(), -1).tolist()
        rows = zip(keypoints.frame[mask].tolist(), points, strict=True)
        results = [{"image_id": frame, "keypoints": row} for frame, row in rows]
        write_json(Path(directory, "keypoints", f"{camera.name}.json"), results)
    return str(directory)


def read_files(directory=OUTPUT_DIRECTORY):
    """The content of each visible file, by name."""
    paths = (path for path in Path(directory).iterdir() if not path.name.startswith("."))
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def read_run_json(directory=OUTPUT_DIRECTORY):
    return json.loads(Path(directory, "run.json").read_text())
