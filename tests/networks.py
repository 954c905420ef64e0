"""A tiny untrained MRP-Net, and rendered people for it."""

import torch

from deep.network import ModelMetadata, MRPNet
from deep.samples import Cropper
from deep.sources import TrainingData
from deep.variants import Variant

SIZE = 64
VARIANT = Variant("", SIZE, (16, 16, 8, 8), True, 32)
RESNET = {
    "embedding_size": 8,
    "hidden_sizes": [8, 12, 16],
    "depths": [1, 1, 1],
    "layer_type": "basic",
    "downsample_in_bottleneck": False,
}
DATA = TrainingData.load(None)
PEOPLE = DATA.render_people(8, SIZE, 0)
CROPPER = Cropper(SIZE, DATA.backgrounds, occludes=True)


def make_tiny_network(seed=0):
    torch.manual_seed(seed)
    return MRPNet(ModelMetadata(VARIANT, RESNET)).eval()


def have_same_weights(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(a, b) for a, b in pairs)
