"""The real cases on which ``--evidence pixels`` has room to improve: two cameras, and a desk."""

from dataclasses import dataclass

from footage import DATA

import mvps
from mvps.rig.correction import shift_take


@dataclass(frozen=True)
class Case:
    take_name: str
    views: str | None = None
    frames: str | None = None
    fps: float | None = None
    skeleton: str | None = None
    offsets: tuple[tuple[str, int], ...] = ()

    def load(self) -> tuple[mvps.Take, mvps.Poses]:
        """The synchronised take and its labels."""
        directory = DATA / "takes" / self.take_name
        take = mvps.load_take(
            directory, views=self.views, frames=self.frames, fps=self.fps, evidence="pixels"
        )
        take = shift_take(take, dict(self.offsets))
        return take, mvps.load_poses(directory / "truth.npz").in_frames(take.frames)


PAIRS = {
    "balance 1,2": Case("balance", "cam_01,cam_02"),
    "balance 3,4": Case("balance", "cam_03,cam_04"),
    "basketball 2,5": Case("basketball", "cam2,cam5", fps=12),
    "basketball 8,13": Case("basketball", "cam8,cam13", fps=12),
    "studio 1,5": Case("studio", "1,5", "0:400"),
    "studio 13,21": Case("studio", "13,21", "0:400"),
    "studio 5,13": Case("studio", "5,13", "0:400"),
}
CASES = PAIRS | {
    "jump": Case("jump", offsets=(("Cam3", 4),)),
    "desk": Case("desk", skeleton="upper_body"),
}
