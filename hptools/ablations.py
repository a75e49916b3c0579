"""The ablations: variants of one recipe, their scores, and the runs that were recorded for lesson 7."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hptools.baselines import REPRESENTATIONS
from hptools.locations import SHIPPED
from hptools.rotations import matrix_to_pan_tilt
from hptools.training.evaluation import ANGLE_LIMIT, Evaluation
from hptools.training.recipes import Recipe

RECORDED, RECORDED_FULL_RANGE = SHIPPED / "ablations.csv", SHIPPED / "full_range.csv"
_NARROW = Recipe()
TURN_EDGES = (0, 45, 75, 105, 135, 160, 180)  # degrees from facing the camera, round the neck
YAW_EDGES = (0, 20, 40, 60, 75, ANGLE_LIMIT)  # of |yaw|; closer together near gimbal lock
PARTS = ("attention", "orthogonality", "capsules")
# In the order of the paper's Tables 4 and 5. A name lists the parts that are in.
PART_VARIANTS = {
    " + ".join(itertools.compress(PARTS, present)) or "no part": dict(zip(PARTS, present, strict=True))
    for present in itertools.product((False, True), repeat=3)
}
PART_VARIANTS["TriNet"] = PART_VARIANTS.pop(" + ".join(PARTS))


def ablation_recipes(recipe: Recipe = _NARROW) -> dict[str, Recipe]:
    """Give each variant's recipe. All are scored on one look, with no mirror image."""

    def changed(alpha: float = recipe.alpha, **network: Any) -> Recipe:
        return replace(recipe, alpha=alpha, network=recipe.network | dict(mirror=False, second_look=False) | network)

    def with_parts(attention: bool, orthogonality: bool, capsules: bool) -> Recipe:
        kind = "convolution" if attention else "none"
        return changed(recipe.alpha * orthogonality, attention=kind, capsules=capsules)

    return (
        {name: changed(representation=name) for name in REPRESENTATIONS}
        | {name: with_parts(**parts) for name, parts in PART_VARIANTS.items()}
        | {"uniform bins": changed(uniform_bins=True), "alpha 1": changed(1), "alpha 10": changed(10)}
    )


def ablation_scores(result: Evaluation) -> dict[str, float]:
    """Give the count and the mean errors, then MAE and MAEV by |yaw|, named like `maev_60_75`."""
    errors, yaw = result.errors, np.abs(result.faces.angles[:, 1])
    names = [f"{low}_{high}" for low, high in itertools.pairwise(YAW_EDGES)]
    intervals = pd.cut(yaw, YAW_EDGES, labels=names, include_lowest=True)
    by_yaw = errors.groupby(intervals, observed=False)[["mae", "maev"]].mean()
    scores = dict(count=len(errors)) | errors[["mae", "maev", "geodesic"]].mean().to_dict()
    return scores | {f"{metric}_{name}": by_yaw[metric][name] for metric in by_yaw for name in names}


def full_range_scores(result: Evaluation) -> dict[str, float]:
    """Give the count and the mean errors, then MAEV by how far the head has turned, named like `maev_75_105`."""
    errors, turns = result.errors, np.abs(matrix_to_pan_tilt(result.faces.rotations)[:, 0])
    names = [f"maev_{low}_{high}" for low, high in itertools.pairwise(TURN_EDGES)]
    by_turn = (
        errors["maev"].groupby(pd.cut(turns, TURN_EDGES, labels=names, include_lowest=True), observed=False).mean()
    )
    return dict(count=len(errors)) | errors[["maev", "geodesic"]].mean().to_dict() | by_turn.to_dict()


def recorded_full_range() -> pd.DataFrame:
    """Give the recorded runs on heads at every yaw: a row for each variant and seed. See docs/results.md."""
    return pd.read_csv(RECORDED_FULL_RANGE, comment="#")


def recorded_ablations() -> pd.DataFrame:
    """Give the recorded runs: a row for each variant, seed or fold, and test set. See docs/private-data.md."""
    return pd.read_csv(RECORDED, comment="#")
