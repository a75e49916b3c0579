"""Structural similarity (Wang, Bovik, Sheikh and Simoncelli 2004), term by term, and its baselines.

Images are (..., height, width), or (..., height, width, 3) in colour, which becomes luminance. Leading dimensions
broadcast. Arrays give arrays and tensors give tensors.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hptools.errors import InputError
from hptools.similarity.rules import BOX_SIZE, K1, K2, check_sizes, is_colour

_GAUSSIAN_SIZE, _GAUSSIAN_SPREAD = 11, 1.5
_RANGES = {"uint8": 255, "uint16": 65535, "bool": 1}
_LUMINANCE = (19595 / 2**16, 38470 / 2**16, 7471 / 2**16)  # ITU-R 601, as Pillow has it


class SSIMMaps(NamedTuple):
    """One value for each place where the window fits wholly."""

    luminance: Any
    contrast: Any
    structure: Any


def ssim(a: Any, b: Any, *, exponents: tuple[float, float, float] = (1, 1, 1), **settings: Any) -> Any:
    """Give the mean of luminance^α · contrast^β · structure^γ (Eq. 7), from -1 to 1; `settings` go to `ssim_maps`.

    The default is scikit-image's. A negative term keeps its sign under any exponent but 0, which leaves it out.
    """
    if len(exponents) != 3 or not all(0 <= exponent < math.inf for exponent in exponents):
        raise InputError(f"exponents must be three numbers of 0 or more, not {exponents}")
    product = 1
    for term, exponent in zip(ssim_maps(a, b, **settings), exponents, strict=True):
        product = product * abs(term) ** exponent * (1 - 2 * (term < 0) * (exponent > 0))
    return product.mean((-2, -1))  # type: ignore[attr-defined]


def universal_quality_index(a: Any, b: Any, **settings: Any) -> Any:
    """Give SSIM without its constants (Eq. 1 and 2). Where a term is 0/0, as between two flat windows, it is 1."""
    return ssim(a, b, k1=0, k2=0, **settings)


def ssim_maps(
    a: Any,
    b: Any,
    *,
    window: str = "box",
    size: int | None = None,
    data_range: float | None = None,
    k1: float = K1,
    k2: float = K2,
) -> SSIMMaps:
    """Give Eq. 4 to 6 in each window: "box" (7×7, sample variances) or "gaussian" (Wang's: 11×11, σ = 1.5).

    `data_range` is white less black, such as 1 or 255. Only uint8, uint16 and bool images say that themselves.
    """
    x, y = luminance(a, data_range), luminance(b, data_range)
    weights, correction = _window(window, size)
    check_sizes(x.shape[-2:], y.shape[-2:], len(weights))
    x, y = (x, y.to(x.device)) if isinstance(a, Tensor) else (x.to(y.device), y)

    def local_mean(values: Tensor) -> Tensor:
        for axis in (-2, -1):
            places = values.shape[axis] - len(weights) + 1
            total = weights[0] * values.narrow(axis, 0, places)
            for offset, weight in enumerate(weights[1:], 1):
                total.add_(values.narrow(axis, offset, places), alpha=weight)
            values = total
        return values

    def spread(values: Tensor, mean: Tensor) -> Tensor:
        variance = correction * (local_mean(values * values) - mean * mean)
        flat = variance < 1e-13  # rounding must not give a flat window a texture
        return torch.where(flat, 0, variance.clamp_min(1e-13).sqrt())

    mean_x, mean_y = local_mean(x), local_mean(y)
    spread_x, spread_y = spread(x, mean_x), spread(y, mean_y)
    both = spread_x * spread_y
    covariance = correction * (local_mean(x * y) - mean_x * mean_y) * (both > 0)
    maps = (
        _ratio(2 * mean_x * mean_y, mean_x**2 + mean_y**2, k1**2),
        _ratio(2 * both, spread_x**2 + spread_y**2, k2**2),
        _ratio(covariance, both, k2**2 / 2),  # the paper's Eq. 6 has a stray 2
    )
    return SSIMMaps(*(maps if isinstance(a, Tensor) or isinstance(b, Tensor) else (term.numpy() for term in maps)))


def _ratio(above: Tensor, below: Tensor, constant: float) -> Tensor:
    empty = below + constant == 0
    return (above + constant + empty) / (below + constant + empty)


def _window(kind: str, size: int | None) -> tuple[list[float], float]:
    """Give the weights along one side, and the factor that the variances get."""
    if kind not in ("box", "gaussian") or (size is not None and size < 2):
        raise InputError(f"a window is 'box' or 'gaussian', of size 2 or more, not {kind!r} of size {size}")
    if kind == "box":
        size = size or BOX_SIZE
        return [1 / size] * size, size**2 / (size**2 - 1)
    size = size or _GAUSSIAN_SIZE
    bell = np.exp(-(((np.arange(size) - (size - 1) / 2) / (_GAUSSIAN_SPREAD * size / _GAUSSIAN_SIZE)) ** 2) / 2)
    return (bell / bell.sum()).tolist(), 1


def luminance(images: Any, data_range: float | None = None) -> Tensor:
    """Give float64 brightness with white less black as 1. 8-bit colour is rounded to 8-bit grey, as Pillow does."""
    values = images if isinstance(images, Tensor) else torch.from_numpy(np.array(images))
    kind = str(values.dtype).removeprefix("torch.")
    if values.ndim < 2:
        raise InputError(f"an image needs a height and a width, not the shape {tuple(values.shape)}")
    if data_range is None and kind not in _RANGES:
        raise InputError(f"the range of {kind} images is unknown: give data_range, such as 1 or 255, or use uint8")
    white = _RANGES[kind] if data_range is None else data_range
    values = values.double()
    if not values.isfinite().all():
        raise InputError("the images hold NaN or infinity")
    # A little overshoot, as from noise or sharpening, is no mistake.
    if not 0 < white < math.inf or (values.numel() and values.max() - values.min() > 2 * white):
        raise InputError(f"data_range is {white}, but the images run from {values.min():g} to {values.max():g}")
    if is_colour(values):
        values = values[..., :3] @ values.new_tensor(_LUMINANCE)
        values = (values + 0.5).floor() if kind == "uint8" else values
    return values / white


def baseline_scores(queries: np.ndarray, references: np.ndarray, measure: str) -> np.ndarray:
    """Give (queries, references) of "mse", "psnr" or "mutual_information" for (N, height, width) uint8 images.

    A lower MSE is more alike, and a higher one of the others. The PSNR of equal images is infinite.
    """
    from skimage import metrics

    measures: dict[str, Any] = {
        "mse": metrics.mean_squared_error,
        "psnr": metrics.peak_signal_noise_ratio,
        "mutual_information": lambda a, b: np.nan_to_num(metrics.normalized_mutual_information(a, b, bins=16), nan=1),
    }
    if measure not in measures or queries.dtype != np.uint8 or references.dtype != np.uint8:
        raise InputError(f"give uint8 images and one of {', '.join(measures)}, not {queries.dtype} and {measure!r}")
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.array([[measures[measure](reference, query) for reference in references] for query in queries])
