"""A program that follows the released manual still works.

released/manual.toml has that manual's examples, commands, flags and importable names.
"""

import argparse
import inspect
import json
import pkgutil
import re
import runpy
import shlex
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import mvps
from mvps.run import main
from mvps.synthetic.detections import crowd_scene, keypoint_take

MANUAL = tomllib.loads((Path(__file__).parent / "released/manual.toml").read_text("utf-8"))
SELF_CONTAINED_PAGES = "README.rst", "python.rst", "rendering.rst", "your-rig.rst"

pytestmark = pytest.mark.filterwarnings("ignore:.* found in sys.modules:RuntimeWarning")


class ArgumentsParsed(BaseException):
    """Stops a command once its parser has accepted the arguments."""


@pytest.fixture(scope="module")
def example_globals():
    """The variables that the examples assume."""
    take, truth = keypoint_take(crowd_scene(people=1, cameras=3, frames=42))
    array = np.full((len(take.frames), len(take.cameras), 1, 17, 3), np.nan)
    array[take.keypoints.frame, take.keypoints.view, 0] = take.keypoints.points
    variables = {"mvps": mvps, "take": take, "truth": truth, "array": array, "stream": array}
    return variables | {"poses": mvps.estimate(take)}


@pytest.fixture
def walk_directory(example_globals, tmp_path, monkeypatch):
    """A working directory with the take that the manual calls walk."""
    monkeypatch.chdir(tmp_path)
    cameras = example_globals["take"].cameras
    mvps.save_calibration(cameras, "walk/calibration.toml", "m")
    mvps.save_poses(example_globals["truth"], "walk/truth.npz")
    Path("walk/keypoints").mkdir()
    for view, camera in enumerate(cameras):
        frames = enumerate(np.nan_to_num(example_globals["array"][:, view]))
        results = [{"image_id": n, "keypoints": points.ravel().tolist()} for n, points in frames]
        Path(f"walk/keypoints/{camera.name}.json").write_text(json.dumps(results))


def run_until_parsed(monkeypatch, command):
    """Return the parser that ``python -m COMMAND`` accepts its arguments with."""
    module, *arguments = shlex.split(command)
    if module == "deep":
        pytest.importorskip("torch")

    def wrap_parse_method(parse):
        def parse_and_stop(parser, *positional, **keywords):
            parse(parser, *positional, **keywords)
            raise ArgumentsParsed(parser)

        return parse_and_stop

    with monkeypatch.context() as patch, pytest.raises(ArgumentsParsed) as caught:
        for name in ("parse_args", "parse_intermixed_args"):
            method = wrap_parse_method(getattr(argparse.ArgumentParser, name))
            patch.setattr(argparse.ArgumentParser, name, method)
        patch.setattr(sys, "argv", [module, *arguments])
        runpy.run_module(module, run_name="__main__")
    return caught.value.args[0]


@pytest.mark.parametrize("page", MANUAL["examples"])
def test_python_examples_run(page, example_globals, walk_directory, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    variables = {} if page in SELF_CONTAINED_PAGES else dict(example_globals)
    exec(compile(MANUAL["examples"][page], page, "exec"), variables)


def test_run_and_export_commands_write_documented_files(walk_directory):
    assert main("walk --frames 0:100".split()) == 0
    assert main(["walk"]) == 0
    assert main("results/walk --export trc,c3d --person main".split()) == 0
    names = {path.name for path in Path("results/walk").rglob("*")}
    assert names >= {"poses.npz", "run.json", "report.html"}
    assert {Path(name).suffix for name in names} >= {".trc", ".c3d"}
    poses, truth = mvps.load_poses("results/walk/poses.npz"), mvps.load_poses("walk/truth.npz")
    assert mvps.pcp(poses, truth).mean > 95


@pytest.mark.parametrize("command", MANUAL["commands"])
def test_command_parses(command, monkeypatch):
    assert isinstance(run_until_parsed(monkeypatch, command), argparse.ArgumentParser)


@pytest.mark.parametrize("program", MANUAL["flags"])
def test_flags_exist(program, monkeypatch, capsys):
    with pytest.raises(SystemExit):
        run_until_parsed(monkeypatch, f"{program} --help")
    flags = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
    assert set(MANUAL["flags"][program].split()) - flags == set()


@pytest.mark.parametrize("signature", MANUAL["names"])
def test_name_imports_with_its_parameters(signature):
    name, *parameters = re.findall(r"[\w.]+", signature)
    value = pkgutil.resolve_name(name)
    if parameters:
        assert set(parameters) - inspect.signature(value).parameters.keys() == set()
