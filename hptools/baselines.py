"""What TriNet is compared with: other ways to write a pose as numbers. `model.dense_baseline` learns them.

Every loss is a plain distance in the representation's own numbers, as TriNet's small recipe has it.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, pad

from hptools.losses import regression_loss
from hptools.rotations import euler_to_matrix, gram_schmidt, matrix_to_euler, matrix_to_quaternion, quaternion_to_matrix

_BINS, _BIN_DEGREES = 66, 3  # Hopenet's (Ruiz, Chong and Rehg 2018): -99° to 99°


class Representation(NamedTuple):
    frontal: list[float]  # the numbers of a frontal pose, where training starts
    decode: Callable[[Tensor], Tensor]  # (B, numbers) → (B, 3, 3)
    loss: Callable[[Tensor, Tensor], Tensor]  # of (B, numbers) against (B, 3, 3) labels


def _distance(predicted: Tensor, true: Tensor) -> Tensor:
    return (predicted - true).norm(dim=-1).mean()


def _expected_angles(logits: Tensor) -> Tensor:
    middles = (torch.arange(_BINS, device=logits.device) + 0.5 - _BINS / 2) * _BIN_DEGREES
    return logits.unflatten(1, (3, _BINS)).softmax(-1) @ middles


def _bins_loss(logits: Tensor, true: Tensor) -> Tensor:
    """Cross-entropy of each angle's bin, plus the distance in bins. Poses with no bin are left out, as in Hopenet."""
    angles = matrix_to_euler(true)
    bins = (angles / _BIN_DEGREES + _BINS / 2).floor().long()
    entropy = cross_entropy(logits.unflatten(1, (3, _BINS)).mT, bins.clamp(0, _BINS - 1), reduction="none").sum(1)
    distance = (_expected_angles(logits) - angles).norm(dim=1) / _BIN_DEGREES
    return ((entropy + distance) * ((bins >= 0) & (bins < _BINS)).all(1)).mean()


def _from_two_columns(numbers: Tensor) -> Tensor:
    return gram_schmidt(pad(numbers.unflatten(1, (3, 2)), (0, 1)))


REPRESENTATIONS = {
    "euler": Representation(
        [0, 0, 0],
        lambda radians: euler_to_matrix(radians.rad2deg()),
        lambda radians, true: _distance(radians, matrix_to_euler(true).deg2rad()),
    ),
    "bins": Representation([0.0] * 3 * _BINS, lambda logits: euler_to_matrix(_expected_angles(logits)), _bins_loss),
    "quaternion": Representation(
        [0, 0, 0, 1],
        quaternion_to_matrix,
        lambda numbers, true: _distance(normalize(numbers), matrix_to_quaternion(true)),
    ),
    "6d": Representation(  # Zhou et al. 2019
        [1, 0, 0, 1, 0, 0],
        _from_two_columns,
        lambda numbers, true: regression_loss(_from_two_columns(numbers), true, squared=False),
    ),
    "vectors": Representation(
        [1, 0, 0, 0, 1, 0, 0, 0, 1],
        lambda numbers: numbers.unflatten(1, (3, 3)),
        lambda numbers, true: regression_loss(numbers.unflatten(1, (3, 3)), true, squared=False),
    ),
}
