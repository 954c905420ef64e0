"""A writer for each calibration format, from cameras in the file's unit."""

import cv2
import numpy as np
from takes import write_json

from mvps import save_calibration


def write_toml(cameras, directory):
    save_calibration(cameras, directory / "calibration.toml")


def write_easymocap(cameras, directory):
    """Only the first camera states its size."""
    intrinsics, extrinsics = (
        cv2.FileStorage(str(directory / f"{n}.yml"), 1) for n in ("intri", "extri")
    )
    for camera in cameras:
        intrinsics.write(f"K_{camera.name}", camera.matrix)
        intrinsics.write(f"dist_{camera.name}", np.pad(camera.distortion, (0, 5))[None, :5])
        extrinsics.write(f"R_{camera.name}", cv2.Rodrigues(camera.rotation)[0])
        extrinsics.write(f"T_{camera.name}", camera.translation[:, None])
    intrinsics.write(f"W_{cameras[0].name}", cameras[0].size[0])
    intrinsics.write(f"H_{cameras[0].name}", cameras[0].size[1])
    intrinsics.release()
    extrinsics.release()


def write_panoptic(cameras, directory):
    entries = [
        {
            "name": camera.name,
            "resolution": camera.size,
            "K": camera.matrix.tolist(),
            "distCoef": camera.distortion.tolist(),
            "R": camera.rotation.tolist(),
            "t": camera.translation[:, None].tolist(),
        }
        for camera in cameras
    ]
    write_json(directory / "calibration_171204_band1.json", {"cameras": entries})


def write_voxelpose(cameras, directory):
    entries = {
        camera.name: {
            **dict(zip(("fx", "fy", "cx", "cy"), camera.lens[:4], strict=True)),
            "R": camera.rotation.tolist(),
            "T": camera.centre[:, None].tolist(),
            "k": np.pad(camera.distortion, (0, 5))[[0, 1, 4], None].tolist(),
            "p": np.pad(camera.distortion, (0, 5))[2:4, None].tolist(),
        }
        for camera in cameras
    }
    write_json(directory / "calibration_shelf.json", entries)


def write_projections(cameras, directory):
    for i, camera in enumerate(cameras):
        np.savetxt(directory / f"P{i}.txt", camera.matrix @ camera.extrinsic)


def write_qualisys(cameras, directory):
    """The images are a window on a larger sensor."""
    elements = []
    for camera in cameras:
        rotation = camera.rotation * [[1], [-1], [-1]]
        pose = {f"r{i + 1}{j + 1}": value for (i, j), value in np.ndenumerate(rotation)}
        pose |= dict(zip("xyz", camera.centre, strict=True))
        keys = "focalLengthU focalLengthV centerPointU centerPointV".split()
        lens = dict(zip(keys, 64 * (camera.lens[:4] + [0, 0, 8, 4]), strict=True))
        keys = [f"{kind}Distortion{n}" for kind in ("radial", "tangental") for n in (1, 2)]
        terms = np.pad(camera.distortion, (0, 5))[:5]
        lens |= dict(zip([*keys, "radialDistortion3"], terms, strict=True))
        window = {"left": 8, "top": 4, "right": camera.size[0] + 7, "bottom": camera.size[1] + 3}
        tags = [
            f"<{tag} " + " ".join(f'{key}="{value}"' for key, value in values.items()) + "/>"
            for tag, values in (("fov_video", window), ("transform", pose), ("intrinsic", lens))
        ]
        elements.append(f'<camera serial="{camera.name}">{"".join(tags)}</camera>')
    text = f"<calibration><cameras>{''.join(elements)}</cameras></calibration>"
    (directory / "Calib.qca.txt").write_text(text)
