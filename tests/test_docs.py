"""The manual's examples run, its commands parse and the names that it maps exist."""

import ast
import json
import re
import runpy
import shlex
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import mvps
from mvps.cli.options import build_parser
from mvps.synthetic.detections import crowd_scene, keypoint_take

ROOT = Path(__file__).parent.parent
TEXTS = {
    path.name: path.read_text("utf-8")
    for path in [ROOT / "README.rst", *sorted(ROOT.glob("docs/*.rst"))]
}
EXAMPLE = re.compile(r"^\.\. code-block:: python\n((?:\n|    .*\n)+)", re.M)
SELF_CONTAINED = ("README.rst", "python.rst", "rendering.rst", "your-rig.rst")


@pytest.fixture
def walk(tmp_path, monkeypatch):
    """The take that the examples call walk, on disk, and the names that they take for granted."""
    monkeypatch.chdir(tmp_path)
    take, truth = keypoint_take(crowd_scene(people=1, cameras=3, frames=42))
    found = take.keypoints
    mvps.save_calibration(take.cameras, "walk/calibration.toml", "m")
    mvps.save_poses(truth, "walk/truth.npz")
    Path("walk/keypoints").mkdir()
    for view, camera in enumerate(take.cameras):
        rows = zip(found.frame[found.view == view], found.points[found.view == view], strict=True)
        results = [
            {"image_id": int(frame), "keypoints": np.nan_to_num(points).ravel().tolist()}
            for frame, points in rows
        ]
        Path(f"walk/keypoints/{camera.name}.json").write_text(json.dumps(results))
    array = np.full((len(take.frames), len(take.cameras), 1, 17, 3), np.nan)
    array[found.frame, found.view, 0] = found.points
    poses = mvps.estimate(take)
    return {
        "mvps": mvps,
        "take": take,
        "truth": truth,
        "poses": poses,
        "array": array,
        "stream": array,
    }


@pytest.mark.parametrize("page", [page for page, text in TEXTS.items() if EXAMPLE.search(text)])
def test_examples_run(page, walk, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {} if page in SELF_CONTAINED else walk
    for example in EXAMPLE.findall(TEXTS[page]):
        exec(compile(textwrap.dedent(example), page, "exec"), names)


def test_commands_parse():
    text = "\n".join(TEXTS.values()).replace("\\\n", "")
    commands = re.findall(r"^ +python -m mvps\.run\b(.*)", text, re.M)
    assert len(commands) > 10
    for command in commands:
        first_choices = re.sub(r"\|\S+", "", command)
        build_parser().parse_intermixed_args(shlex.split(first_choices, comments=True))


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^    (.* -m pytest)$", TEXTS["README.rst"], re.M)
    if not (ROOT / ".ci/run").exists():
        pytest.skip("not a clone")
    assert command in (ROOT / ".ci/run").read_text("utf-8")


def is_defined(name):
    """Found by reading the source, so that PyTorch is not needed."""
    parts = name.split(".")
    for depth in range(1, len(parts)):
        if (path := ROOT.joinpath(*parts[:depth]).with_suffix(".py")).exists():
            node = ast.parse(path.read_text("utf-8"))
            for part in parts[depth:]:
                node = next((each for each in node.body if get_node_name(each) == part), None)
                if node is None:
                    return False
            return True
    return False


def get_node_name(node):
    return node.target.id if isinstance(node, ast.AnnAssign) else getattr(node, "name", None)


def test_the_papers_map_to_code_that_exists():
    names = re.findall(r"``((?:mvps|deep)\.[\w.]+)``", TEXTS["papers.rst"])
    assert len(names) > 30
    assert [name for name in names if not is_defined(name)] == []
    assert not is_defined("mvps.inference.pose_confidence.disagreement")


def test_the_results_page_keeps_what_was_not_rerun_or_failed(tmp_path, monkeypatch):
    main = runpy.run_path(str(ROOT / "benchmarks/all.py"))["main"]
    main.__globals__.update(HERE=tmp_path, BENCHMARKS={name: f"{name}.py" for name in "abc"})
    page = tmp_path / "results.rst"
    page.write_text("Method.\n\n.. begin a\n.. end\n\nMore.\n\n.. begin b\n.. end\n")

    def run(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        monkeypatch.setattr(sys, "argv", ["all.py", name, "--out", str(page)])
        main()
        return page.read_text()

    run("a", "print('first\\n-----')")
    run("b", "print('stale')")
    text = run("b", "print('fresh')")
    assert "    first\n    -----\n" in text and "    fresh\n" in text and "stale" not in text
    assert text.startswith("Method.") and text.index("first") < text.index("More.")
    with pytest.raises(SystemExit, match="left unchanged: a"):
        run("a", "print('half'); raise SystemExit(1)")
    assert page.read_text() == text
    with pytest.raises(SystemExit, match="no block for c"):
        run("c", "print(1)")
    assert page.read_text() == text
