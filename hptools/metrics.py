"""Errors in degrees between (..., 3, 3) predicted and true rotations, and how sure their mean is."""

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from hptools.arrays import arrays_or_tensors, components, cross, from_components, library_of
from hptools.rotations import matrix_to_euler

_of_two_rotations = arrays_or_tensors((3, 3), (3, 3), either=True)


@_of_two_rotations
def vector_errors(predicted: Tensor, true: Tensor) -> Tensor:
    """Give (..., 3) angles between the predicted and true left, down and front vectors."""
    xp = library_of(predicted)
    # atan2 keeps small angles that arccos of the dot product would round away.
    sines = xp.linalg.norm(from_components(*cross(components(predicted.mT), components(true.mT))), axis=-1)
    return xp.rad2deg(xp.arctan2(sines, (predicted * true).sum(-2)))


@_of_two_rotations
def maev(predicted: Tensor, true: Tensor) -> Tensor:
    """Give the mean absolute error of vectors, one value a sample."""
    return vector_errors(predicted, true).mean(-1)


@_of_two_rotations
def euler_errors(predicted: Tensor, true: Tensor) -> Tensor:
    """Give (..., 3) absolute errors of pitch, yaw and roll, wrapped at 360° and never at 180°."""
    difference = abs(matrix_to_euler(predicted) - matrix_to_euler(true))
    return library_of(difference).minimum(difference, 360 - difference)


@_of_two_rotations
def euler_mae(predicted: Tensor, true: Tensor) -> Tensor:
    """Give the mean absolute error of the Euler angles, one value a sample."""
    return euler_errors(predicted, true).mean(-1)


@_of_two_rotations
def geodesic(predicted: Tensor, true: Tensor) -> Tensor:
    """Give the angle of the single turn that takes one rotation to the other, one value a sample."""
    # The Frobenius distance is √8·sin(angle / 2), which keeps small angles too.
    xp = library_of(predicted)
    half_sine = xp.linalg.norm(predicted - true, axis=(-2, -1)) / 8**0.5
    return xp.rad2deg(2 * xp.arcsin(half_sine.clip(max=1)))


def bootstrap_interval(
    errors: ArrayLike | Tensor,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
) -> tuple[float, float]:
    """Give the percentile bootstrap interval of the mean of (N,) errors.

    Frames of one person are not independent: pass (N,) `groups`, and whole groups are resampled.
    A single group says nothing about the spread, and gives (NaN, NaN).
    """
    values = np.asarray(errors.detach().cpu() if isinstance(errors, Tensor) else errors, float)
    if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
        raise ValueError(f"errors must be finite, with shape (N,) and N > 0; their shape is {values.shape}")
    members = np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sums, counts = np.bincount(members, values), np.bincount(members)
    if len(sums) < 2:
        return np.nan, np.nan
    random = np.random.default_rng(seed)
    draws = (random.integers(len(sums), size=len(sums)) for _ in range(resamples))
    means = [sums[draw].sum() / counts[draw].sum() for draw in draws]
    low, high = np.quantile(means, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)
