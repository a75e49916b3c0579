"""TriNet's losses (Eq. 3 to 5) on (..., 3, 3) matrices whose columns are the vectors, averaged over samples."""

import torch
from torch import Tensor

from hptools.arrays import arrays_or_tensors


@arrays_or_tensors((3, 3), (3, 3))
def regression_loss(predicted: Tensor, true: Tensor, squared: bool = True) -> Tensor:
    """Sum each vector's mean squared error (Eq. 4), or take the plain Frobenius distance if not `squared`.

    The plain distance keeps pulling when the error is small, and lets a bad label pull no harder than a good one.
    """
    if squared:
        return (predicted - true).square().mean(-2).sum(-1).mean()
    return torch.linalg.matrix_norm(predicted - true).mean()


@arrays_or_tensors((3, 3))
def orthogonality_loss(predicted: Tensor) -> Tensor:
    """Sum the squared dot products of the six ordered pairs of different vectors (Eq. 5)."""
    return 2 * (predicted.mT @ predicted).triu(1).square().sum((-2, -1)).mean()


@arrays_or_tensors((3, 3), (3, 3))
def trinet_loss(predicted: Tensor, true: Tensor, alpha: float = 0.1, squared: bool = True) -> Tensor:
    """Add `alpha` times the orthogonality loss to the regression loss (Eq. 3)."""
    return regression_loss(predicted, true, squared) + alpha * orthogonality_loss(predicted)
