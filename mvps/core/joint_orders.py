"""The order in which each family of detectors lists its joints."""

from mvps.core.skeleton import get_mirror_joint


def _interleave_sides(kinds: str) -> list[str]:
    return [f"{side}_{kind}" for kind in kinds.split() for side in ("left", "right")]


def _concatenate_sides(kinds: str, first_side: str = "left") -> list[str]:
    names = [f"{first_side}_{kind}" for kind in kinds.split()]
    return names + [get_mirror_joint(name) for name in names]


_COCO = ["nose", *_interleave_sides("eye ear shoulder elbow wrist hip knee ankle")]
_FEET = _concatenate_sides("big_toe small_toe heel")
_FACE = [f"face_{index}" for index in range(68)]
_FINGERS = " ".join(
    f"{finger}{segment}"
    for finger in "thumb forefinger middle_finger ring_finger pinky_finger".split()
    for segment in range(1, 5)
)
_HANDS = _concatenate_sides(f"hand_root {_FINGERS}")
_OPENPOSE_ARMS = _concatenate_sides("shoulder elbow wrist", "right")
_OPENPOSE_LEGS = _concatenate_sides("hip knee ankle", "right")
_OPENPOSE_FACE = "right_eye left_eye right_ear left_ear".split()
# Its upper neck is the bottom of the head, which is what "neck" means beside "head_top".
_BODY25B = [*_COCO, "neck", "head_top", *_FEET]
_HALPE26 = [*_COCO, "head_top", "neck", "pelvis", *_interleave_sides("big_toe small_toe heel")]

_ORDERS = {
    "coco17": _COCO,
    "h36m17": [
        "pelvis",
        *_OPENPOSE_LEGS,
        *"spine thorax nose head".split(),
        *_concatenate_sides("shoulder elbow wrist"),
    ],
    "body25": ["nose", "neck", *_OPENPOSE_ARMS, "pelvis", *_OPENPOSE_LEGS, *_OPENPOSE_FACE, *_FEET],
    "coco18": ["nose", "neck", *_OPENPOSE_ARMS, *_OPENPOSE_LEGS, *_OPENPOSE_FACE],
    "body25b": _BODY25B,
    "halpe26": _HALPE26,
    "coco133": [*_COCO, *_FEET, *_FACE, *_HANDS],
    "mediapipe33": [
        "nose",
        *_concatenate_sides("eye_inner eye eye_outer"),
        *_interleave_sides("ear mouth shoulder elbow wrist pinky index thumb"),
        *_interleave_sides("hip knee ankle heel foot_index"),
    ],
    "halpe68": [*_HALPE26, *_HANDS],
    "halpe136": [*_HALPE26, *_FACE, *_HANDS],
    "body135": [*_BODY25B, *_concatenate_sides(_FINGERS), *_FACE, "face_68", "face_69"],
    "mpii15": ["head_top", "neck", *_OPENPOSE_ARMS, *_OPENPOSE_LEGS, "spine"],
    # Not people.
    "hand21": ["wrist", *_FINGERS.split()],
    "animal17": [
        *"left_eye right_eye nose neck tail_root".split(),
        *_concatenate_sides("shoulder elbow front_paw"),
        *_concatenate_sides("hip knee back_paw"),
    ],
}
JOINT_ORDERS: dict[str, tuple[str, ...]] = {name: tuple(order) for name, order in _ORDERS.items()}
