"""Forward kinematics, the weak-perspective camera, and mirroring.

3D is in metres from the pelvis, with x right, y down and z away from the camera. 2D is in crops:
0 is the left or top edge and 1 the opposite one. The canonical body faces -z.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from deep.skeleton import BODY17, JOINT_COUNT

FLIP_INDICES = BODY17.twins.tolist()
_LENGTHS = torch.tensor(np.nan_to_num(BODY17.lengths), dtype=torch.float32)[:, None]
_CHAINS = torch.eye(JOINT_COUNT)  # row j marks the bones between the pelvis and joint j
for _joint in BODY17.order[1:]:
    _CHAINS[_joint] += _CHAINS[BODY17.parents[_joint]]
# The rotations about y, x and z are each basis[0] + cosine * basis[1] + sine * basis[2].
_ROTATION_BASIS = torch.zeros(3, 3, 3, 3)
for _axis, (_a, _b) in enumerate([(2, 0), (1, 2), (0, 1)]):
    _ROTATION_BASIS[1, _axis, [_a, _b], [_a, _b]] = 1
    _ROTATION_BASIS[0, _axis] = torch.eye(3) - _ROTATION_BASIS[1, _axis]
    _ROTATION_BASIS[2, _axis, _b, _a], _ROTATION_BASIS[2, _axis, _a, _b] = 1, -1


@cache
def copy_constant(constant: Tensor, device: torch.device) -> Tensor:
    """A module-level tensor on ``device``. Copying it in every step would stall a GPU."""
    return constant.to(device)


def forward_kinematics(vectors: Tensor) -> Tensor:
    """Joints (N, J, 3) from each one's direction from its parent; the root's is ignored."""
    bones = torch.nn.functional.normalize(vectors, dim=-1) * copy_constant(_LENGTHS, vectors.device)
    return copy_constant(_CHAINS, vectors.device).to(vectors) @ bones


def build_rotations(angles: Tensor) -> Tensor:
    """Matrices (N, 3, 3) that rotate about y, then x, then z, from (N, 3, 2) cosines and sines."""
    cosine, sine = torch.nn.functional.normalize(angles, dim=-1).unbind(-1)
    fixed, even, odd = copy_constant(_ROTATION_BASIS, angles.device)
    matrices = fixed + cosine[..., None, None] * even + sine[..., None, None] * odd
    return matrices[:, 2] @ matrices[:, 1] @ matrices[:, 0]


def project(pose: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """``scale`` (N,) is in crops a metre, and ``shift`` (N, 2) is where the pelvis appears."""
    return scale[:, None, None] * pose[..., :2] + shift[:, None]


def mirror_points(points: Tensor) -> Tensor:
    """2D joints (N, J, 2) in the mirrored crop."""
    return torch.cat([1 - points[..., :1], points[..., 1:]], dim=-1)[:, FLIP_INDICES]


def mirror_pose(pose: Tensor) -> Tensor:
    """3D joints (N, J, 3) in the mirrored crop."""
    return (pose * pose.new_tensor([-1, 1, 1]))[:, FLIP_INDICES]
