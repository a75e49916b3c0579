"""Train and score every ablation, and write the table that comes with the package.

It goes on where it was stopped. Start it once for each core: the copies share the runs.
"""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch
from filelock import FileLock, Timeout

import hptools
from hptools.ablations import PART_VARIANTS, RECORDED, ablation_recipes, ablation_scores
from hptools.outputs import write_output

SEEDS, EPOCHS, FOLD_EPOCHS = 3, 8, 15
HEADER = "# Recorded by model_scripts/record_ablations.py. Errors in degrees. docs/private-data.md has the method.\n"


class Run(NamedTuple):
    protocol: str
    variant: str
    repeat: int  # the seed, and in cross-validation the fold too
    epochs: int
    training: hptools.FaceSet
    validation: hptools.FaceSet
    tests: dict[str, hptools.FaceSet]


def runs(photos: str, people: str) -> Iterator[Run]:
    rule = hptools.RECIPES["small"].crop
    training, validation = hptools.train_validation_split(hptools.prepare_for_training(photos, rule))
    tests = {"AFLW2000": "aflw2000", Path(people).stem: people}
    prepared = {name: hptools.prepare(dataset, training.rule) for name, dataset in tests.items()}
    folds = hptools.folds(hptools.prepare_for_training(people, rule), SEEDS)
    for repeat, (seen, held_out) in enumerate(folds):
        for variant in ablation_recipes():
            yield Run(Path(photos).stem, variant, repeat, EPOCHS, training, validation, prepared)
        for variant in [*PART_VARIANTS, "uniform bins"]:
            yield Run(Path(people).stem, variant, repeat, FOLD_EPOCHS, seen, held_out, {"held-out fold": held_out})


def train_and_score(run: Run, folder: Path) -> pd.DataFrame:
    recipe, watched = ablation_recipes()[run.variant], run.validation[:64]  # nothing is chosen by it
    checkpoint = hptools.train(
        run.training, folder, recipe, epochs=run.epochs, validation=watched, seed=run.repeat, device="cpu"
    )
    facts: dict[str, Any] = dict(variant=run.variant, repeat=run.repeat, steps=checkpoint.run["step"])
    facts["weights"] = sum(weight.numel() for weight in checkpoint.model.parameters())
    return pd.DataFrame(
        dict(trained_on=run.protocol, tested_on=name) | facts | ablation_scores(hptools.evaluate(checkpoint, faces))
        for name, faces in run.tests.items()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="the set to train on with three seeds: aflw-faces.zip")
    parser.add_argument("people", help="the set to test on, and to cross-validate on: biwi-faces.zip")
    parser.add_argument("work_dir", type=Path)
    given = parser.parse_args()
    torch.set_num_threads(1)
    tables = []
    for run in runs(given.photos, given.people):
        folder = given.work_dir / run.protocol / run.variant / str(run.repeat)
        tables.append(folder / "scores.csv")
        with contextlib.suppress(Timeout), FileLock(folder / "lock", timeout=0):
            if not tables[-1].exists():
                write_output(tables[-1], train_and_score(run, folder).round(3).to_csv(index=False))
    if all(table.exists() for table in tables):
        whole = pd.concat(map(pd.read_csv, tables))
        write_output(RECORDED, HEADER + whole.to_csv(index=False), keep_older=False)
