"""Chunks, resuming and workers. Chunks are made short here, so that the takes can be."""

import json
import os
import signal
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from takes import write_json

import mvps
from mvps import train
from mvps.evidence.protocol import Options
from mvps.evidence.registry import find_opener
from mvps.inference import chunks, postprocessing
from mvps.io.checkpoints import Checkpoints
from mvps.pipeline import run_source
from mvps.rig.correction import shift_take
from mvps.run import main
from mvps.synthetic.detections import crowd_scene, keypoint_take
from mvps.synthetic.settings import SETTINGS, stage
from mvps.synthetic.writers import write_take
from mvps.training import pipeline
from mvps.training.context import TrainingBudget
from mvps.workers import workers

TAKE, TRUTH = keypoint_take(crowd_scene(3, 4, frames=400, come_and_go=True))


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch, tmp_path):
    monkeypatch.setattr(chunks, "CHUNK_FRAMES", 100)
    monkeypatch.setattr(chunks, "CHUNK_SECONDS", 0)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def worked(monkeypatch):
    """The start of each chunk that is tracked; the one at ``stop`` is interrupted."""

    class Starts(list):
        stop = None

    def call(chunk):
        if len(starts) == starts.stop:
            raise KeyboardInterrupt
        starts.append(chunk.start)
        return real(chunk)

    starts, real = Starts(), chunks._Chunk.__call__
    monkeypatch.setattr(chunks._Chunk, "__call__", call)
    return starts


def write(folder, take=TAKE, frames=400):
    mvps.save_calibration(take.cameras, Path(folder, "calibration.toml"), "m")
    found = take.keypoints
    for view, camera in enumerate(take.cameras):
        own = (found.view == view) & (found.frame >= 0) & (found.frame < frames)
        points = np.nan_to_num(found.points[own]).reshape(own.sum(), -1).tolist()
        rows = zip(found.frame[own].tolist(), points, strict=True)
        results = [{"image_id": frame, "keypoints": row} for frame, row in rows]
        write_json(Path(folder, "keypoints", f"{camera.name}.json"), results)
    return folder


def assert_equal(one, other):
    one, other = (mvps.load_poses(p) if isinstance(p, str) else p for p in (one, other))
    assert len(one)
    for field in ("joints", "confidence", "frame", "person"):
        np.testing.assert_array_equal(getattr(one, field), getattr(other, field))


def test_chunks_keep_the_identities_and_accuracy_of_one_piece(monkeypatch, worked):
    joined = mvps.score(mvps.estimate(TAKE), TRUTH)
    assert worked == [0, 100, 200, 300]
    monkeypatch.setattr(chunks, "CHUNK_FRAMES", 400)
    whole = mvps.score(mvps.estimate(TAKE), TRUTH)
    assert joined["people"] == whole["people"] and not joined["people"]["identity_switches"]
    assert joined["joints"]["mm"] == pytest.approx(whole["joints"]["mm"], abs=0.1)


def test_a_path_that_is_refined_in_windows_has_no_seams(monkeypatch):
    whole = mvps.estimate(TAKE)
    monkeypatch.setattr(postprocessing, "WINDOW", 90)
    pieces = mvps.estimate(TAKE)
    assert pieces.frame.tolist() == whole.frame.tolist()
    assert 0 < np.nanmax(np.abs(pieces.joints - whole.joints)) < 0.02


def test_chunks_with_nobody_are_ordinary():
    found = TAKE.keypoints
    for kept in (found.frame >= 250, found.frame < 50, found.frame < 0):
        some = mvps.Keypoints(found.points[kept], found.frame[kept], found.view[kept])
        frames = mvps.estimate(replace(TAKE, keypoints=some)).frame
        assert len(set(frames) ^ set(some.frame) & set(TRUTH.frame)) < 10


def test_an_interrupted_run_resumes_where_it_stopped(worked):
    write("walk", shift_take(TAKE, {"cam1": 8}))
    assert main(["walk", "--out", "whole"]) == 0
    record, everything = json.loads(Path("whole/run.json").read_text()), worked.copy()
    assert record["adaptation"]["rig"]["offsets"] == {"cam1": -8} and len(everything) == 4
    worked.clear()
    worked.stop = 3
    assert main(["walk", "--out", "resumed"]) == 130
    assert len(list(Path("resumed/.unfinished").iterdir())) == 3
    worked.stop = None
    assert main(["walk", "--out", "resumed"]) == 0
    assert worked == everything and not Path("resumed/.unfinished").exists()
    assert_equal("resumed/poses.npz", "whole/poses.npz")


@pytest.mark.parametrize("change", ["option", "file", "force"])
def test_a_run_with_other_inputs_does_not_resume(worked, change):
    worked.stop = 2
    assert main([write("walk")]) == 130
    worked.stop, options = None, {"option": ["--fps", "30"], "force": ["--force"]}
    if change == "file":
        os.utime("walk/keypoints/cam0.json", (0, 0))
    assert main(["walk", *options.get(change, [])]) == 0
    assert worked == [0, 100, 0, 100, 200, 300]


def test_a_checkpoint_that_is_damaged_newer_or_pickled_is_worked_out_again(worked):
    stored = Checkpoints(Path("kept"), "walk")
    first = mvps.estimate(TAKE, checkpoints=stored)
    cut, newer, pickled, _ = stored.directory.iterdir()
    cut.write_bytes(cut.read_bytes()[:1000])
    np.savez(newer, format_version=2)
    np.savez(pickled, step=np.array([print]))
    assert_equal(mvps.estimate(TAKE, checkpoints=stored), first)
    assert len(worked) == 4 + 3
    Path("kept/mine.npz").touch()
    stored.clear()
    assert os.listdir("kept") == ["mine.npz"]


def test_evidence_that_cannot_be_copied_is_run_in_one_piece(worked):
    source = find_opener("keypoints")(TAKE, Options())
    source.evidence.lock = threading.Lock()
    assert len(run_source(TAKE, source)) and not worked


def test_what_cannot_be_sent_to_a_worker_is_run_here(worked):
    def triangulate(*arguments):
        with lock:
            return mvps.triangulate(*arguments)

    lock = threading.Lock()
    with workers(2):
        assert len(mvps.estimate(TAKE, triangulate=triangulate)) and worked == [0, 100, 200, 300]


def test_pixels_give_the_same_poses_on_any_number_of_workers(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_FRAMES", 4)
    monkeypatch.setattr(chunks, "_WARMUP_SECONDS", 0.07)
    scene = stage("demo", 8, 3, setting=replace(SETTINGS["demo"], people=1))
    alone = mvps.estimate(scene.take(), adapt="none")
    with workers(2):
        assert_equal(mvps.estimate(scene.take(), adapt="none"), alone)
    assert set(alone.person) == {0} and mvps.pcp(alone, scene.truth()).mean > 90


def test_workers_that_make_no_sense_are_refused(capsys):
    for options in (["--jobs", "0"], ["--jobs", "2", "--scheduler", "tcp://127.0.0.1:1"]):
        assert main(options) == 2
        assert "--jobs must be 1 or more, and is not allowed with" in capsys.readouterr().err


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # The scheduler's status page listens even without a dashboard.
    settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with distributed.LocalCluster(n_workers=2, **settings) as cluster:
        yield cluster


def test_a_cluster_gives_the_same_poses_though_a_worker_is_killed(cluster):
    died, tester = Path("died").absolute(), os.getpid()

    def triangulate(cameras, pixels, weights):
        calls.append(None)
        if os.getpid() != tester and len(calls) == 50:
            try:
                died.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
            except FileExistsError:
                pass
        return mvps.triangulate(cameras, pixels, weights)

    calls = []
    with workers(scheduler=cluster.scheduler_address):
        spread = mvps.estimate(TAKE, triangulate=triangulate)
    assert died.exists() and not calls
    assert_equal(spread, mvps.estimate(TAKE, triangulate=triangulate))


def test_a_cluster_runs_many_takes(cluster, capsys):
    takes = [write("a/walk", frames=40), "absent", write("b/walk", frames=50)]
    assert main([*takes, "--scheduler", cluster.scheduler_address]) == 2
    said = capsys.readouterr()
    assert said.out.count("done: ") == 2 and "mvps: error: absent: " in said.err
    assert main([*takes, "--out", "here"]) == 2
    for name in ("walk", "walk-2"):
        assert_equal(f"results/{name}/poses.npz", f"here/{name}/poses.npz")
    capsys.readouterr()
    assert main(takes) == 2 and capsys.readouterr().out.count("reused: ") == 2


def test_a_cluster_trains_the_model_that_one_process_does(cluster, monkeypatch, capsys):
    monkeypatch.setattr(
        TrainingBudget, "scaled", lambda *_: TrainingBudget((1, 1), 24, 6, 0, 2, 50)
    )
    write_take(stage("demo", 3, setting=replace(SETTINGS["demo"], people=1)), "take")
    assert train.main(["take", "--out", "here.npz"]) == 0
    monkeypatch.setattr(pipeline, "add_trees", None)  # so that no tree can be grown here
    assert train.main(["take", "--out", "there.npz", "--scheduler", cluster.scheduler_address]) == 0
    assert "job 5 of 5 is done" in capsys.readouterr().out
    assert Path("there.npz").read_bytes() == Path("here.npz").read_bytes()
