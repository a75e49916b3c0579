"""The paper's protocol: which faces are scored, the columns of its tables, and its error analysis."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hptools.checkpoint import Checkpoint
from hptools.data.faceset import FaceSet
from hptools.data.prepare import prepare
from hptools.data.splits import folds, groups
from hptools.errors import InputError
from hptools.estimator import predict_rotations
from hptools.metrics import bootstrap_interval, euler_errors, geodesic, vector_errors
from hptools.rotations import ANGLE_NAMES, VECTOR_NAMES
from hptools.training import train

ANGLE_LIMIT = 99


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Predictions for the faces that were scored, and how many were not."""

    faces: FaceSet
    predicted: np.ndarray  # (N, 3, 3)
    beyond_limit: int  # had a labelled angle outside ±99°
    not_for_testing: int = 0  # were trained on, show someone who was, or are outside the set's test split

    def __repr__(self) -> str:
        mae, maev = self.errors[["mae", "maev"]].mean()
        return f"{self.faces.name}: MAE {mae:.2f}°, MAEV {maev:.2f}° on {len(self.faces):,} faces"

    @cached_property
    def errors(self) -> pd.DataFrame:
        """One row a face, in degrees: pitch, yaw, roll, mae, left, down, front, maev, geodesic."""
        angles = euler_errors(self.predicted, self.faces.rotations)
        vectors = vector_errors(self.predicted, self.faces.rotations)
        turns = geodesic(self.predicted, self.faces.rotations)
        columns = np.column_stack([angles, angles.mean(1), vectors, vectors.mean(1), turns])
        return pd.DataFrame(columns, columns=[*ANGLE_NAMES, "mae", *VECTOR_NAMES, "maev", "geodesic"])

    def summary(self) -> dict[str, Any]:
        """Give the counts, each mean, and 95% intervals from resampling people (None for one person)."""
        counts = dict(count=len(self.faces), beyond_limit=self.beyond_limit, not_for_testing=self.not_for_testing)
        summary: dict[str, Any] = counts | self.errors.mean().to_dict()
        people = groups(self.faces)
        for name in ("mae", "maev", "geodesic"):
            ends = bootstrap_interval(self.errors[name], people)
            summary[f"{name}_low"], summary[f"{name}_high"] = (None if np.isnan(end) else end for end in ends)
        return summary

    def by_interval(self, angle: str) -> pd.DataFrame:
        """Give the count, MAE and MAEV in each 33° interval of one labelled angle (Fig. 6 and 7)."""
        edges = np.arange(-ANGLE_LIMIT, ANGLE_LIMIT + 1, 33)
        names = [f"{low} to {low + 33}" for low in edges[:-1]]
        intervals = pd.cut(self.faces.angles[:, ANGLE_NAMES.index(angle)], edges, labels=names, include_lowest=True)
        grouped = self.errors.groupby(intervals, observed=False)
        return grouped[["mae", "maev"]].mean().assign(count=grouped.size())


def evaluate(checkpoint: Checkpoint | str | PathLike[str] | None, dataset: FaceSet | str | PathLike[str]) -> Evaluation:
    """Score a checkpoint (None: the shipped one) on a set's test split, or all of it, less what it was trained on."""
    checkpoint = Checkpoint.of(checkpoint)
    faces = dataset if isinstance(dataset, FaceSet) else prepare(dataset, checkpoint.crop)
    if faces.rule != checkpoint.crop:
        raise InputError(f"{faces.name} was prepared with {faces.rule}; the checkpoint needs {checkpoint.crop}")
    group = groups(faces)
    fair = ~np.isin(group, group[np.isin(faces.photo_ids, checkpoint.trained_on)])
    if (faces.splits == "test").any():
        fair &= faces.splits == "test"
    if not fair.any():
        raise InputError(f"{faces.name} has no face to test on that this checkpoint was not trained on")
    unseen = faces[fair]
    return _within_limit(unseen, predict_rotations(checkpoint.model, unseen), len(faces) - len(unseen))


def compare_evaluations(results: Mapping[str, Evaluation]) -> pd.DataFrame:
    """Give a row for each, on the faces that all of them scored, with its MAEV less the first one's.

    The difference is taken face by face, so its 95% interval is far narrower than those of the means.
    """
    keys = {
        name: list(zip(one.faces.photo_ids, map(bytes, one.faces.boxes), strict=True)) for name, one in results.items()
    }
    if not (common := set.intersection(*map(set, keys.values()))):
        raise InputError(f"no face is a fair test of all of {', '.join(results)}")
    rows, first = {}, None
    for name, result in results.items():
        places = {key: place for place, key in enumerate(keys[name])}
        chosen = [places[key] for key in sorted(common)]
        errors = result.errors.iloc[chosen].reset_index(drop=True)
        first = errors if first is None else first
        change = errors["maev"] - first["maev"]
        low, high = bootstrap_interval(change, groups(result.faces[chosen]))
        means = errors[["mae", "maev", "geodesic"]].mean().to_dict()
        rows[name] = dict(count=len(chosen), **means, maev_change=change.mean(), change_low=low, change_high=high)
    return pd.DataFrame.from_dict(rows, orient="index")


def cross_validate(faces: FaceSet, output_dir: str | PathLike[str], count: int = 3, **training: Any) -> Evaluation:
    """Train `count` models, and score each face with the one that never saw its person (Table 3).

    `training` goes to `train`, so a budget is per fold. The models are written to fold1, fold2, ...
    """
    predicted = np.empty((len(faces.pixels), 3, 3))
    for number, (seen, held_out) in enumerate(folds(faces, count), 1):
        checkpoint = train(seen, Path(output_dir) / f"fold{number}", validation=held_out, **training)
        predicted[held_out.rows] = predict_rotations(checkpoint.model, held_out)
    return _within_limit(faces, predicted[faces.rows])


def _within_limit(faces: FaceSet, predicted: np.ndarray, not_for_testing: int = 0) -> Evaluation:
    within = (np.abs(faces.angles) <= ANGLE_LIMIT).all(1)
    if not within.any():
        raise InputError(f"{faces.name} has no face to test on with all three angles within ±{ANGLE_LIMIT}°")
    return Evaluation(faces[within], predicted[within], int((~within).sum()), not_for_testing)
