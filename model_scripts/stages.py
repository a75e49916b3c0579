"""What the scripts that train the shipped networks share: their options, their faces, and a run that resumes."""

import argparse
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

import hptools
from hptools.data.faceset import joined
from hptools.model.backbones import memory_format
from hptools.model.kinds import build_network
from hptools.outputs import write_output
from hptools.training.devices import backbone_runner
from hptools.training.loop import fit
from hptools.training.optimizers import flatten_state, make_optimizers, restore_state

ALIGNED = hptools.RECIPES["aligned"]
_OPTIMIZER = "optimizer/"


def stage_parser(description: str | None, minutes: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("output", type=Path, help="a .safetensors file; a run that was stopped goes on from it")
    parser.add_argument("--minutes", type=float, default=minutes)
    parser.add_argument("--steps", type=int, help="in place of --minutes, to repeat a run on any machine")
    parser.add_argument("--start-from", type=Path, help="a stage or a checkpoint: weights are taken wherever they fit")
    parser.add_argument("--rates", type=float, default=1, help="a factor for the learning rates, for a second round")
    parser.add_argument("--bfloat16", action="store_true", help="for a GPU, or a CPU with AVX512-BF16 or AMX")
    parser.add_argument("--compiled", action="store_true", help="faster, but it needs a C++ compiler")
    return parser


def add_scenes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("listing", type=Path, help="such as wider_face_train_bbx_gt.txt")
    parser.add_argument("images", type=Path, help="the folder of the photos that it names")


def add_faces(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("datasets", nargs="+", help="sets with landmarks; the first gives the validation faces")


def read_faces(datasets: list[str]) -> tuple[hptools.FaceSet, hptools.FaceSet]:
    first, *others = (hptools.prepare(dataset, ALIGNED.crop, landmarks=True) for dataset in datasets)
    training, validation = hptools.train_validation_split(first)
    for other in others:
        training = joined(training, other)
    return training, validation


def new_network(faces: hptools.FaceSet) -> Any:
    torch.manual_seed(0)
    return build_network(
        ALIGNED.network | dict(align=True, mirror=True, any_roll=True, landmarks=faces.landmarks.shape[1])
    )


def read_stage(path: Path) -> tuple[dict[str, Tensor], dict[str, Tensor], dict[str, Any]]:
    """Give a run's weights, its optimisers' state, and where it stands."""
    with safetensors.safe_open(path, "pt") as file:
        weights = {name: file.get_tensor(name).clone() for name in list(file.keys())}
        state = {name[len(_OPTIMIZER) :]: weights.pop(name) for name in list(weights) if name.startswith(_OPTIMIZER)}
        return weights, state, json.loads(file.metadata()["run"])


def take_weights(model: Any, path: Path) -> None:
    own = model.state_dict()
    older = {name.removeprefix("model/"): value for name, value in safetensors.torch.load_file(path).items()}
    fitting = {name: older[name] for name in own if name in older and older[name].shape == own[name].shape}
    if not fitting:
        raise SystemExit(f"no weight of {path} fits this stage")
    print(f"{len(fitting)} of {len(own)} tensors are taken from {path}", flush=True)
    model.load_state_dict(own | fitting)


def run_stage(
    model: Any,
    batches: Any,
    recipe: hptools.Recipe,
    given: argparse.Namespace,
    validate: Callable[[], dict] = dict,
) -> None:
    if given.start_from:
        take_weights(model, given.start_from)
    recipe = replace(recipe, learning_rate=given.rates * recipe.learning_rate, muon_rate=given.rates * recipe.muon_rate)
    model.to(batches.device, memory_format=memory_format(batches.device))
    optimizers = make_optimizers(model, recipe, given.bfloat16)
    minutes, epochs = (None, given.steps / batches.per_epoch) if given.steps else (given.minutes, None)
    settings = dict(minutes=minutes, epochs=epochs, rates=given.rates, batches_per_epoch=batches.per_epoch)
    run: dict[str, Any] = dict(settings=settings, step=0, seconds=0.0, history=[])
    if given.output.exists():
        weights, state, run = read_stage(given.output)
        if run["settings"] != settings:
            raise SystemExit(f"{given.output} is of another run, with {run['settings']}")
        model.load_state_dict(weights)
        restore_state(optimizers, state)
    loss = recipe.loss_settings()._replace(run_backbone=backbone_runner(given.bfloat16, given.compiled))
    for report in fit(model.train(), run, batches, optimizers, recipe, loss):
        with torch.no_grad():
            model.eval()
            run["history"].append(report := report | validate())
            model.train()
        tensors = model.state_dict() | {_OPTIMIZER + name: value for name, value in flatten_state(optimizers).items()}
        content = {name: value.cpu().contiguous() for name, value in tensors.items()}
        write_output(given.output, safetensors.torch.save(content, dict(run=json.dumps(run))), keep_older=False)
        print(", ".join(f"{name} {value:.5g}" for name, value in report.items()), flush=True)
