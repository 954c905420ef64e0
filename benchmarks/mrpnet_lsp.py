"""An exported MRP-Net on LSP's test half, in crops framed by the labels, without flipping."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from footage import DATA
from sklearn.metrics import roc_auc_score

import mvps
from deep.evaluation import make_truncated_crops
from deep.samples import Cropper, Example, crop_example
from deep.sources import TrainingData, load_lsp_examples
from mvps.core.skeleton import BODY14
from mvps.evidence.heatmaps.mrpnet import MRPNetEstimator, load_mrpnet
from mvps.evidence.protocol import Options
from mvps.runtime.arrays import Array

_UNCERTAINTY_COUNT = 100  # crops of each kind
_JOINT_COUNT = len(BODY14.joints)


def predict_entropy(estimator: MRPNetEstimator, crops: Sequence[Example]) -> Array:
    outputs = [estimator.model.run(crop.image[None], ["entropy"])[0] for crop in crops]
    return np.concatenate(outputs)[:, :_JOINT_COUNT]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="an .onnx file (default: the shipped one)")
    model = parser.parse_args().model
    estimator = load_mrpnet(Options(model=model and str(model), skeleton=BODY14.name))
    size, people = estimator.crop.height, load_lsp_examples(DATA, "test")
    crops = [crop_example(person, size) for person in people]
    start = time.process_time()
    outputs = [estimator.model.run(crop.image[None], ["heatmaps"])[0] for crop in crops]
    seconds = time.process_time() - start
    # LSP also scores hidden joints, so none is reported absent.
    log_maps = np.concatenate(outputs)
    points = estimator.decode_heatmaps(log_maps, np.zeros(log_maps.shape[:2]))[:, :, 0, :2]
    score = mvps.pcp_2d(points, np.array([crop.points[:_JOINT_COUNT] for crop in crops]))
    limbs = [value for name, value in score.by_limb.items() if "arm" in name or "leg" in name]
    print(f"person-centric limb PCP {np.mean(limbs):.1f}")
    print(", ".join(f"{name} {value:.1f}" for name, value in score.by_limb.items()))
    print(f"{1e3 * seconds / len(crops):.1f} ms of CPU a crop of {size} pixels")

    cropper = Cropper(size, TrainingData.load(DATA).held_out_backgrounds)
    backgrounds = cropper.draw_backgrounds(_UNCERTAINTY_COUNT, np.random.default_rng(0))
    entropy = predict_entropy(estimator, crops[:_UNCERTAINTY_COUNT] + backgrounds).mean(axis=1)
    auroc = roc_auc_score(np.arange(len(entropy)) >= _UNCERTAINTY_COUNT, entropy)
    print(f"AUROC of the entropy, background against person: {auroc:.3f}")
    truncated = make_truncated_crops(people[:_UNCERTAINTY_COUNT], size)
    is_absent = np.array([crop.absent[:_JOINT_COUNT] for crop in truncated])
    auroc = roc_auc_score(is_absent.ravel(), predict_entropy(estimator, truncated).ravel())
    print(f"AUROC of the entropy, joint out of view against in view: {auroc:.3f}")


if __name__ == "__main__":
    main()
