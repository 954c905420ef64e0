"""The network's sizes and defaults, which need no torch to be read."""

from typing import NamedTuple

SPAN = 2.1  # metres that a crop covers by default
MARGIN = 1.12  # a crop is at least this many times as wide as the joints in it
TRUSTED_FRACTION = 0.7  # of the target that passes the threshold for pseudo-labels


class Variant(NamedTuple):
    """``size`` is the crop's side in pixels, and heatmaps have a quarter of that. ``channels`` are
    the decoder's, coarse to fine; ``width`` is that of the fully connected layers.

    ``depths`` overrides the backbone's block count in each stage. ``attention_blocks`` replace the
    neck's second convolution. ``transposed`` selects transposed convolutions, which have no int8
    kernel, over nearest-neighbour upsampling. ``extra_joints`` adds heatmaps for the face and feet.
    """

    backbone: str
    size: int
    channels: tuple[int, ...]
    skips: bool
    width: int
    depths: tuple[int, ...] | None = None
    attention_blocks: int = 0
    transposed: bool = True
    extra_joints: bool = False


VARIANTS = {
    "standard": Variant(
        "microsoft/resnet-18",
        160,
        (256, 160, 96, 48),
        skips=True,
        width=160,
        depths=(1, 2, 4),
        attention_blocks=2,
        transposed=False,
        extra_joints=True,
    ),
    "compact": Variant("microsoft/resnet-18", 128, (256, 160, 80, 40), True, 256),
    "paper": Variant("microsoft/resnet-50", 224, (256, 256, 256, 256), False, 1024),
}
