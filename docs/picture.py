"""Redraw the README's picture from the result of ``python -m mvps.run``.

python docs/picture.py results/demo
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import mvps
from mvps.export.overlay import TILE_SIZE, select_representative_frame
from mvps.synthetic.demo import build_demo_take

SIDE = 220  # pixels along each of the five panels

result_directory = Path(sys.argv[1])
poses, overlay = (
    mvps.load_poses(result_directory / "poses.npz"),
    np.array(Image.open(result_directory / "overlay.png")),
)

canvas = FigureCanvasAgg(Figure((3, 3), dpi=TILE_SIZE / 3))
ax = canvas.figure.add_axes((-0.1, -0.1, 1.2, 1.2), projection="3d")
mvps.plot_pose(poses, select_representative_frame(build_demo_take()[0], poses), ax)
ax.set(title="", xlabel="", ylabel="", zlabel="", xticklabels=[], yticklabels=[], zticklabels=[])
canvas.draw()
plot = np.asarray(canvas.buffer_rgba())

strip = Image.fromarray(np.hstack([*np.vsplit(overlay, 2), plot[..., :3]]))
strip.resize((5 * SIDE, SIDE)).quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=200).save(
    Path(__file__).with_suffix(".png"), optimize=True
)
