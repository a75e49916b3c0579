"""Errors in degrees between (..., 3, 3) predicted and true rotations, and how sure their mean is."""

import numpy as np
from array_api_compat import is_torch_array
from numpy.typing import ArrayLike

from hptools.arrays import DIRECTIONS, ROTATIONS, Array, library_of, takes
from hptools.errors import InputError, checked_number
from hptools.rotations import matrix_to_euler


@takes(DIRECTIONS, ROTATIONS)
def vector_errors(predicted: Array, true: Array) -> Array:
    """Give (..., 3) angles between the predicted and true left, down and front vectors; `predicted` may be raw."""
    xp = library_of(predicted)
    sines = xp.linalg.vector_norm(xp.linalg.cross(predicted.mT, true.mT), axis=-1)
    cosines = xp.sum(predicted.mT * true.mT, axis=-1)
    return xp.rad2deg(xp.atan2(sines, cosines))  # arccos of the cosines would round small angles away


def maev(predicted: Array, true: Array) -> Array:
    """Give the mean absolute error of vectors, one value a sample."""
    return vector_errors(predicted, true).mean(-1)


@takes(ROTATIONS, ROTATIONS)
def euler_errors(predicted: Array, true: Array) -> Array:
    """Give (..., 3) absolute errors of pitch, yaw and roll, wrapped at 360° and never at 180°."""
    difference = abs(matrix_to_euler(predicted) - matrix_to_euler(true))
    return library_of(difference).minimum(difference, 360 - difference)


def euler_mae(predicted: Array, true: Array) -> Array:
    """Give the mean absolute error of the Euler angles, one value a sample."""
    return euler_errors(predicted, true).mean(-1)


@takes(ROTATIONS, ROTATIONS)
def geodesic(predicted: Array, true: Array) -> Array:
    """Give the angle of the single turn that takes one rotation to the other, one value a sample."""
    xp = library_of(predicted)
    half_sine = xp.linalg.matrix_norm(predicted - true) / 8**0.5  # the Frobenius distance is √8·sin(angle / 2)
    return xp.rad2deg(2 * xp.asin(half_sine.clip(max=1)))


def bootstrap_interval(
    errors: Array,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
) -> tuple[float, float]:
    """Give the percentile bootstrap interval of the mean of (N,) errors.

    Frames of one person are not independent: pass (N,) `groups`, and whole groups are resampled.
    A single group says nothing about the spread, and gives (NaN, NaN).
    """
    values = np.asarray(errors.detach().cpu() if is_torch_array(errors) else errors, float)
    if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
        raise InputError(f"errors must be finite, with shape (N,) and N > 0; their shape is {values.shape}")
    if groups is not None and np.shape(groups) != values.shape:
        raise InputError(f"{len(values)} errors need as many groups, not the shape {np.shape(groups)}")
    confidence = checked_number("confidence", confidence, float, 0, 1)
    members = np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sums, counts = np.bincount(members, values), np.bincount(members)
    if len(sums) < 2:
        return np.nan, np.nan
    random = np.random.default_rng(seed)
    draws = (random.integers(len(sums), size=len(sums)) for _ in range(resamples))
    means = [sums[draw].sum() / counts[draw].sum() for draw in draws]
    low, high = np.quantile(means, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)
