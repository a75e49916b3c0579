"""From a matrix of similarity scores to poses."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hptools.errors import InputError, checked_number
from hptools.rotations import euler_to_matrix, matrix_to_euler, nearest_rotation

_LEAST_MEAN = 1e-3  # of the other scores, which keeps the confidence finite


@dataclass(frozen=True, eq=False)
class Matches:
    """The k best references for each of Q queries, best first. Of equal scores, the earlier reference wins."""

    top: np.ndarray  # (Q, k) places in the gallery
    top_scores: np.ndarray  # (Q, k)
    top_labels: np.ndarray  # (Q, k, ...)
    confidence: np.ndarray  # (Q,) the paper's: the best score over the mean of the others

    @classmethod
    def of(cls, scores: np.ndarray, labels: np.ndarray, k: int = 10) -> Self:
        """Rank (queries, references) scores. The confidence is 0 if no score is above 0, and 1 for a lone reference."""
        k = checked_number("k", k, int, 1)
        top = np.empty((len(scores), min(k, scores.shape[1])), int)
        for row, values in enumerate(scores):  # all at once would take three times the scores' memory
            top[row] = np.argsort(-values, kind="stable")[:k]
        top_scores = np.take_along_axis(scores, top, 1)
        best, others = top_scores[:, 0], scores.shape[1] - 1
        mean = (scores.sum(1, dtype=float) - best) / others if others else best
        return cls(top, top_scores, labels[top], best.clip(0) / mean.clip(_LEAST_MEAN))

    def __len__(self) -> int:
        return len(self.top)

    @property
    def indices(self) -> np.ndarray:
        return self.top[:, 0]

    @property
    def labels(self) -> np.ndarray:
        return self.top_labels[:, 0]

    @property
    def scores(self) -> np.ndarray:
        return self.top_scores[:, 0]

    def interpolate(self, how: str = "median", temperature: float = 0.03) -> np.ndarray:
        """Blend the k labels. A score that is `temperature` below the best one counts 1/e as much.

        The "median" of each column ignores a stray match. The "mean" can fall between the gallery's poses; it takes
        labels of three numbers for pitch, yaw and roll, and averages them as rotations.
        """
        if how not in ("median", "mean") or not temperature > 0 or self.top_labels.dtype.kind not in "iuf":
            given = f"{how!r}, {temperature} and {self.top_labels.dtype}"
            raise InputError(f"this needs 'median' or 'mean', a temperature above 0 and numeric labels, not {given}")
        weights = np.exp((self.top_scores - self.top_scores[:, :1]) / temperature)
        weights /= weights.sum(1, keepdims=True)
        labels = self.top_labels.astype(float)
        if how == "median":
            weights = np.broadcast_to(weights.reshape(weights.shape + (1,) * (labels.ndim - 2)), labels.shape)
            return np.quantile(labels, 0.5, axis=1, weights=weights, method="inverted_cdf")
        if labels.shape[2:] == (3,):
            return matrix_to_euler(nearest_rotation(np.einsum("qk,qkij->qij", weights, euler_to_matrix(labels))))
        return np.einsum("qk,qk...->q...", weights, labels)
