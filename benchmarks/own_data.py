"""Fine-tuning, and a pretrained backbone, beside training from a random start. All are scored on unseen people."""

import argparse
import logging
import tempfile
import time
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from shipped_model import labelled_one

import hptools

RESNET18 = hptools.Recipe(
    network=dict(backbone="timm/resnet18.a1_in1k", pretrained=True),
    crop=hptools.CropRule(64, 0.1, colour=True),
    augmentation=hptools.RECIPES["small"].augmentation,
    learning_rate=1e-3,
    muon_rate=0,
)


def trained(name: str, faces: hptools.FaceSet, *recipe: hptools.Recipe, **settings: Any) -> hptools.Checkpoint:
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = hptools.train(faces, folder, *recipe, on_report=lambda history: None, **settings)
    last, seconds = checkpoint.run["history"][-1], time.perf_counter() - start
    print(f"{name}: {checkpoint}")
    print(f"{last['step']:,} steps, {seconds:.0f} s in all, validation MAEV {last['validation_maev']:.2f}°")
    return checkpoint


def show(title: str, models: dict[str, Any], faces: Any) -> None:
    table = hptools.compare_evaluations(
        {name: hptools.evaluate(model, faces, allow_missing=True) for name, model in models.items()}
    )
    print(f"{title}\n{table.round(2).to_string()}\n", flush=True)


def fine_tuning(dataset: str, count: int, other: str, fold_count: int) -> None:
    """Each fold keeps a third of the people for its test. The uncertainty is set on some of the others."""
    faces = hptools.prepare_for_training(dataset, hptools.RECIPES["small"].crop)
    results, doubts = defaultdict[str, list[hptools.Evaluation]](list), []
    for seen, held_out in hptools.folds(faces)[:fold_count]:
        seen = seen[np.random.default_rng(0).permutation(len(seen))[:count]]
        tuned = trained("fine-tuned", seen, start_from="shipped")
        models = {"fine-tuned": tuned, "shipped": None, "random start": trained("random start", seen, minutes=2)}
        for name, model in models.items():
            results[name].append(hptools.evaluate(model, held_out))
        doubts.append(doubts_of(tuned, held_out))
    table = hptools.compare_evaluations({name: pooled(parts, faces) for name, parts in results.items()})
    print(f"Held-out people of {faces.name}, in {fold_count} of 3 folds\n{table.round(2).to_string()}\n")
    print(f"{pd.concat(doubts).mean().round(3).to_string()}\n")
    show(f"What the last one forgets: {other}", {"shipped": None, "fine-tuned": tuned}, other)


def pooled(parts: list[hptools.Evaluation], faces: hptools.FaceSet) -> hptools.Evaluation:
    places = {file: place for place, file in enumerate(faces.files)}
    scored = faces[np.array([places[file] for part in parts for file in part.faces.files])]
    return hptools.Evaluation(scored, np.concatenate([part.predicted for part in parts]), beyond_limit=0)


def doubts_of(checkpoint: hptools.Checkpoint, faces: hptools.FaceSet) -> pd.DataFrame:
    estimator, doubts = hptools.PoseEstimator(checkpoint), []

    def noting_doubts(picture: np.ndarray, box: np.ndarray) -> hptools.Poses:
        poses = estimator.predict(picture, box)
        doubts.append((poses.uncertainty[0], poses.scores[0]))
        return poses

    errors = hptools.evaluate(noting_doubts, faces).errors["geodesic"]
    uncertainty, scores = np.transpose(doubts)
    return pd.DataFrame({"within its uncertainty": errors <= uncertainty, "score over 0.5": scores > 0.5})


def backbones(dataset: str, minutes: float, other: str) -> None:
    recipes = {"small": hptools.RECIPES["small"], "ResNet-18": RESNET18}
    faces = {name: hptools.prepare_for_training(dataset, recipe.crop) for name, recipe in recipes.items()}
    show(other, {name: trained(name, faces[name], recipes[name], minutes=minutes) for name in recipes}, other)


def framing(checkpoint: str, other: str) -> None:
    """Score a model through `predict(photo)`, beside the same faces in the set's boxes and in the detector's."""
    estimator, detected = hptools.PoseEstimator(checkpoint), list[hptools.Poses | None]()

    def by_detection(picture: np.ndarray, box: np.ndarray) -> np.ndarray | None:
        poses = estimator.predict(picture)
        if (row := labelled_one(poses.boxes, box)) is None:
            detected.append(None)
            return None
        detected.append(estimator.predict(picture, poses.boxes[row]))
        return poses.rotations[row]

    logging.disable(logging.WARNING)  # faces that the detector misses are left out of all three
    models: dict[str, Any] = {
        "the set's boxes": checkpoint,
        "predict(photo)": by_detection,
        "the detector's boxes": lambda picture, box: detected.pop(0),
    }
    show(f"{hptools.Checkpoint.load(checkpoint)}, on {other}", models, other)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["fine-tuning", "backbones", "framing"])
    parser.add_argument("dataset", help="or for framing, a checkpoint")
    parser.add_argument("--faces", type=int, default=600, help="to fine-tune and validate on")
    parser.add_argument("--folds", type=int, default=3, choices=[1, 2, 3], help="of three, to fine-tune in")
    parser.add_argument("--minutes", type=float, default=2, help="for each backbone")
    parser.add_argument("--test", default="aflw2000")
    given = parser.parse_args()
    if given.job == "backbones":
        backbones(given.dataset, given.minutes, given.test)
    elif given.job == "framing":
        framing(given.dataset, given.test)
    else:
        fine_tuning(given.dataset, given.faces, given.test, given.folds)
