"""The data directory and the rendered scenes that the video benchmarks share."""

import os
from pathlib import Path

from mvps.runtime.arrays import Array
from mvps.synthetic.motion import load_mocap
from mvps.synthetic.scene import Scene
from mvps.synthetic.scenery import load_backgrounds
from mvps.synthetic.settings import stage

DATA = Path(os.environ.get("MVPS_DATA", "data"))
_SEED = 7  # no constant was chosen on these scenes


def build_rendered_scene(name: str, frames: Array) -> Scene:
    """Driven by the motion capture, in front of real photographs."""
    motion = load_mocap(DATA / "cmu_mocap" / "cmu_30hz.npz")
    return stage(name, frames, _SEED, motion, load_backgrounds(DATA / "backgrounds"))
