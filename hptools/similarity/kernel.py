"""The default SSIM of every query with every reference, compiled by numba.

An image's window sums are computed once, which leaves a pair one running sum of products and one fused pass.
Images are flat, so that loops are long at any width: windows that wrap round the right edge are made to count as 0.
All sums are whole numbers, N or N² times the means and variances, and exact.
"""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numba
import numpy as np
from numpy import float32, int32

from hptools.similarity.rules import BOX_SIZE, K1, K2

_N = BOX_SIZE**2
_C1, _C2 = float32((K1 * 255 * _N) ** 2), float32((K2 * 255) ** 2 * _N * (_N - 1))
_WRAPPED = float32(1e28)  # a variance so large that the window's score is 0
_STRIP = 4096  # windows in a pass, so that its sums stay in the fastest cache
_TILE = 2**18  # bytes of queries that stay in the next cache while references stream past
_WORTH_A_THREAD = 10**6  # windows

_compiled = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


class Prepared(NamedTuple):
    pixels: np.ndarray  # (N, height·width) uint8
    sums: np.ndarray  # (N, windows) int16
    variances: np.ndarray  # (N, windows) float32
    width: int


def prepare_images(images: np.ndarray) -> Prepared:
    """Take (N, height, width) uint8 images."""
    count, height, width = images.shape
    pixels = np.require(images, np.uint8, ["C", "W"]).reshape(count, height * width)
    shape = (count, (height - BOX_SIZE + 1) * width - BOX_SIZE + 1)
    prepared = Prepared(pixels, np.empty(shape, np.int16), np.empty(shape, float32), width)
    _fill_statistics(*prepared)
    return prepared


def score_matrix(queries: Prepared, references: Prepared, threads: int | None = None) -> np.ndarray:
    """Give the (queries, references) scores. Plain threads, because numba's own can clash with PyTorch's."""
    scores = np.zeros((len(queries.pixels), len(references.pixels)), float32)
    work = scores.size * queries.sums.shape[1]
    parts = min(1 + work // _WORTH_A_THREAD, threads or os.cpu_count() or 1, scores.shape[1])
    first, *others = itertools.pairwise(part * scores.shape[1] // parts for part in range(parts + 1))
    arrays = (*queries[:3], *references, scores)
    if not others:
        _fill_scores(*arrays, *first)
        return scores
    with ThreadPoolExecutor(len(others)) as pool:
        jobs = [pool.submit(_fill_scores, *arrays, *part) for part in others]
        _fill_scores(*arrays, *first)
        for job in jobs:
            job.result()
    return scores


@_compiled
def _column_sums(a: np.ndarray, b: np.ndarray, width: int, columns: np.ndarray) -> None:
    """Sum a·b down each window's column: each row of sums is the one above, plus a product, less a product."""
    columns[:width] = 0
    for row in range(BOX_SIZE):
        x, y = a[row * width :], b[row * width :]
        for i in range(width):
            columns[i] += int32(x[i]) * int32(y[i])
    below, x, y = columns[width:], a[BOX_SIZE * width :], b[BOX_SIZE * width :]
    for i in range(len(below)):
        below[i] = int32(x[i]) * int32(y[i]) - int32(a[i]) * int32(b[i])
    for start in range(0, len(below), width):
        above, row_sums = columns[start : start + width], below[start : start + width]
        for i in range(width):
            row_sums[i] += above[i]


@_compiled
def _window_sum(columns: np.ndarray, i: int) -> int32:
    total = columns[i]
    for offset in range(1, BOX_SIZE):
        total = int32(total + columns[i + offset])
    return total


@_compiled
def _fill_statistics(pixels: np.ndarray, sums: np.ndarray, variances: np.ndarray, width: int) -> None:
    ones = np.ones(pixels.shape[1], np.uint8)
    plain, squares = np.empty((2, sums.shape[1] + BOX_SIZE - 1), int32)
    for image in range(len(pixels)):
        _column_sums(pixels[image], ones, width, plain)
        _column_sums(pixels[image], pixels[image], width, squares)
        total, variance = sums[image], variances[image]
        for i in range(len(total)):
            total[i] = window = _window_sum(plain, i)
            variance[i] = int32(_N * _window_sum(squares, i) - window * window)
        for end in range(width, len(total), width):
            variance[end - BOX_SIZE + 1 : end] = _WRAPPED


@_compiled
def _total(columns: np.ndarray, sx: np.ndarray, sy: np.ndarray, vx: np.ndarray, vy: np.ndarray) -> float32:
    total, two = float32(0), float32(2)
    for i in range(len(sx)):
        both, apart = int32(int32(sx[i]) * int32(sy[i])), float32(int32(sx[i] - sy[i]))
        covariance = float32(int32(_N * _window_sum(columns, i) - both))
        brightness = two * float32(both) + _C1  # x² + y² is 2xy + (x - y)²
        total += brightness * (two * covariance + _C2) / ((brightness + apart * apart) * (vx[i] + vy[i] + _C2))
    return total


@_compiled
def _fill_scores(
    x: np.ndarray, sx: np.ndarray, vx: np.ndarray, y: np.ndarray, sy: np.ndarray, vy: np.ndarray, width: int,
    scores: np.ndarray, first: int, last: int,
) -> None:  # fmt: skip
    rows = x.shape[1] // width - BOX_SIZE + 1
    strips = -(-rows // max(_STRIP // width, 4 * BOX_SIZE))
    strip = -(-rows // strips) * width
    share, buffer = 1 / (rows * (width - BOX_SIZE + 1)), np.empty(strip, int32)
    tile = max(1, _TILE // (7 * strip))
    for start in range(0, rows * width, strip):
        columns = buffer[: min(strip, rows * width - start)]
        end = start + len(columns) - BOX_SIZE + 1
        for first_query in range(0, len(x), tile):
            for r in range(first, last):
                for q in range(first_query, min(first_query + tile, len(x))):
                    _column_sums(x[q, start:], y[r, start:], width, columns)
                    scores[q, r] += share * _total(
                        columns, sx[q, start:end], sy[r, start:end], vx[q, start:end], vy[r, start:end]
                    )
