"""What training learns from: one image with one labelled person, and the credit for it."""

from dataclasses import dataclass

from mvps.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """A BGR uint8 ``image``, upright, and the person's ``joints`` (J, 2) in its pixels.

    Sides are the person's own and an unlabelled joint is NaN. ``hidden`` (J,) marks joints that
    are labelled but covered. ``others`` (P, J, 2) are further people known to be in the image.
    ``pixels_per_metre`` is the scale at the person, and ``facing`` the unit vector out of their
    chest in the image's frame (x right, y down, z away); ``pose`` (J, 3) is the joints in that
    frame, in metres from any origin. ``outside`` (J,) marks joints beyond what was filmed. Each is
    None where unknown.
    """

    image: Array
    joints: Array
    joint_names: tuple[str, ...]
    hidden: Array
    others: Array | None = None
    pixels_per_metre: float | None = None
    facing: Array | None = None
    pose: Array | None = None
    outside: Array | None = None


def extend_provenance(trained_on: str, name: str) -> str:
    """A model's credit once it has also learned from the footage ``name``, however many times."""
    credit = f"; adapted to {name}"
    return trained_on.removesuffix(credit) + credit
