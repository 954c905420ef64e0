"""The scene that runs with no data on disk."""

from mvps.core.poses import Poses
from mvps.core.take import Take
from mvps.synthetic.settings import stage


def build_demo_take(frames: int = 20, seed: int = 0) -> tuple[Take, Poses]:
    """Two people seen by four cameras, and the truth. Frames are rendered as they are read."""
    scene = stage("demo", frames, seed)
    return scene.take(), scene.truth()
