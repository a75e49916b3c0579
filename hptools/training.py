"""The one training loop, for CPU, CUDA and Apple's MPS, and for one process or many under `torchrun`."""

import functools
import hashlib
import json
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from hptools.backbones import Backbone
from hptools.baselines import build_network
from hptools.batches import BatchLoss
from hptools.checkpoint import Checkpoint
from hptools.data.augment import Augmentation
from hptools.data.faceset import FaceSet
from hptools.data.splits import train_validation_split
from hptools.devices import accelerated, choose_device, has_bfloat16
from hptools.errors import InputError
from hptools.estimator import predict_rotations
from hptools.metrics import maev
from hptools.muon import Muon
from hptools.outputs import move_aside, only_writer
from hptools.processes import first_process_says, join_processes, run_in_processes, under_torchrun
from hptools.recipes import RECIPES, Recipe
from hptools.trinet import TriNet

History = list[dict[str, float]]  # progress (0..1), step, epoch, seconds, loss and validation_maev
_UNFINISHED = "unfinished.safetensors"
_REPORTS = 15  # in a run, evenly spread
# Without these two, a short run would spend its budget on validation.
_SHORTEST_REPORT_SECONDS = 2
_TRAINING_PER_REPORT = 5  # times as long as the last report took
_LONGEST_UNSAVED_SECONDS = 60


def train(
    faces: FaceSet,
    output_dir: str | PathLike[str],
    recipe: Recipe = RECIPES["small"],
    *,
    minutes: float | None = None,
    epochs: float | None = None,
    validation: FaceSet | None = None,
    seed: int = 0,
    device: str = "auto",
    processes: int = 1,
    compiled: bool = False,
    bfloat16: bool | None = None,
    on_report: Callable[[History], None] | None = None,
) -> Checkpoint:
    """Train TriNet for `minutes` or for `epochs`, and write `model.safetensors` into `output_dir`.

    Without `validation`, it is split from `faces`. It is only watched: the last weights are the result.
    An unfinished run with the same settings in `output_dir` goes on from where it was last saved.
    `processes` above 1 starts that many under `torchrun`, one for each GPU. `compiled` uses `torch.compile`.
    `bfloat16` trains the convolutions in mixed precision; None: on a GPU that has it.
    `on_report` gets the history now and then, in place of the progress bar.
    """
    if (minutes is None) == (epochs is None) or not 0 < (minutes or epochs or 0) < math.inf:
        raise InputError(f"give one budget above zero, not minutes={minutes} and epochs={epochs}")
    if validation is None:
        faces, validation = train_validation_split(faces)
    _check_split(faces, validation)
    target, folder = choose_device(device), Path(output_dir).expanduser()
    budget: dict[str, Any] = dict(minutes=minutes, epochs=epochs, seed=seed)
    if processes < 1 or (target.type == "cuda" and processes > torch.cuda.device_count()):
        raise InputError(f"processes must be 1 or more, and no more than the GPUs in use, not {processes}")
    if processes > 1 and not under_torchrun():
        same: dict[str, Any] = budget | dict(validation=validation, device=device, compiled=compiled, bfloat16=bfloat16)
        run_in_processes(functools.partial(train, faces, folder, recipe, **same), processes, on_report)
        return Checkpoint.load(folder / "model.safetensors")

    rank, processes, target = join_processes(target)
    with only_writer(folder, "training") if rank == 0 else nullcontext():
        state = _new_run(faces, validation, recipe, budget | dict(processes=processes))
        state = first_process_says((_resumed(folder / _UNFINISHED, state) if rank == 0 else None) or state)
        state.model.to(target, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        bfloat16 = has_bfloat16(target) if bfloat16 is None else bfloat16
        with ExitStack() as stack:
            for backbone in (part for part in state.model.modules() if isinstance(part, Backbone)):
                stack.enter_context(accelerated(backbone, target, bfloat16, compiled))
            _fit(state, faces, validation, recipe, folder / _UNFINISHED, rank, bfloat16, on_report)
        state.optimizer_state = {}
        state.model.cpu().eval()
        if rank == 0:
            state.save(folder / "model.safetensors")
            for leftover in [folder / _UNFINISHED, *folder.glob(f".{_UNFINISHED}.*.partial")]:
                leftover.unlink(missing_ok=True)
    return first_process_says(state)


def _fit(
    state: Checkpoint,
    faces: FaceSet,
    validation: FaceSet,
    recipe: Recipe,
    unfinished: Path,
    rank: int,
    bfloat16: bool,
    on_report: Callable[[History], None] | None,
) -> None:
    model, run, target = state.model, state.run, next(state.model.parameters()).device
    minutes, epochs, seed, processes = (run["settings"][name] for name in ("minutes", "epochs", "seed", "processes"))
    optimizers = _optimizers(model, recipe, bfloat16)
    _restore(optimizers, state.optimizer_state)
    batches = BatchLoss(model, faces, recipe, seed, target)
    batch_loss = nn.parallel.DistributedDataParallel(batches) if processes > 1 else batches
    per_epoch = batches.per_epoch / processes  # each process takes a batch of its own at each step
    # Once it has freed a block this large, glibc keeps a step's memory for the next, which saves page faults.
    torch.empty(31 * 2**20, dtype=torch.uint8)

    def progress() -> float:
        if minutes:
            return run["seconds"] / (60 * minutes)
        return run["step"] / max(1, math.ceil(round(epochs * per_epoch, 6)))

    started, saved_at, losses = time.monotonic() - run["seconds"], run["seconds"], []
    earliest_report = saved_at + _SHORTEST_REPORT_SECONDS
    layout = "Training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    quiet = bool(on_report or rank)
    with tqdm(total=1, initial=progress(), bar_format=layout, mininterval=1, disable=quiet) as bar:
        while (before := progress()) < 1:
            loss = batch_loss(run["step"] * processes + rank)
            _descend(loss, optimizers, recipe.rate_factor(before))
            losses.append(loss.detach())
            run.update(step=run["step"] + 1, seconds=first_process_says(time.monotonic() - started))
            now = min(progress(), 1)
            bar.update(now - bar.n)
            unsaved, behind = run["seconds"] - saved_at, int(now * _REPORTS) > len(run["history"])
            report_due = now == 1 or (behind and run["seconds"] >= earliest_report)
            if not report_due and unsaved < _LONGEST_UNSAVED_SECONDS:
                continue
            mean_loss = torch.stack(losses).mean().item()
            if not (math.isfinite(mean_loss) and all(one.isfinite().all() for one in model.state_dict().values())):
                raise InputError(f"training diverged by step {run['step']}: lower the learning rate")
            if report_due:
                error = float(maev(predict_rotations(model, validation), validation.rotations).mean())
                clock = dict(step=run["step"], epoch=run["step"] / per_epoch, seconds=run["seconds"])
                run["history"].append(dict(progress=now, **clock, loss=mean_loss, validation_maev=error))
                bar.set_postfix_str(f"loss {mean_loss:.3f}, validation MAEV {error:.2f}°")
                losses = []
            if rank == 0:
                state.optimizer_state = _flatten(optimizers)
                state.save(unfinished, keep_older=False)
                if report_due and on_report:
                    on_report(run["history"])
            saved_at = first_process_says(time.monotonic() - started)
            if report_due:
                rest = _TRAINING_PER_REPORT * (saved_at - run["seconds"])
                earliest_report = saved_at + max(rest, _SHORTEST_REPORT_SECONDS)


def _check_split(faces: FaceSet, validation: FaceSet) -> None:
    if not len(faces) or not len(validation) or faces.rule != validation.rule:
        raise InputError("training and validation each need faces, prepared with the same crop rule")
    if (faces.splits == "test").any():
        raise InputError(f"{faces.name} holds faces that are for testing only")
    same_people = faces.name == validation.name and set(faces.people) & set(validation.people) - {""}
    if same_people or np.isin(validation.photo_ids, faces.photo_ids).any():
        raise InputError("the validation faces share a person or a photo with the training faces")


def _new_run(faces: FaceSet, validation: FaceSet, recipe: Recipe, budget: dict[str, Any]) -> Checkpoint:
    # Only a network that has learnt from mirror images can be asked about one.
    network: dict[str, Any] = dict(colour=faces.rule.colour, mirror=recipe.augmentation.flip > 0) | recipe.network
    if recipe.align:
        network |= dict(align=True, landmarks=faces.landmarks.shape[1])
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(budget["seed"])
        model = build_network(network)
    parts = [(part.photo_ids, part.angles, part.boxes, part.landmarks) for part in (faces, validation)]
    labels = (column for part in parts for column in part)
    digest = hashlib.sha256(b"".join(column.tobytes() for column in labels)).hexdigest()
    data = dict(name=faces.name, faces=len(faces), validation_faces=len(validation), sha256=digest)
    settings = asdict(recipe) | dict(crop=asdict(faces.rule), network=model.settings) | budget
    run = dict(settings=json.loads(json.dumps(settings)), step=0, seconds=0.0, history=[])
    return Checkpoint(model, faces.rule, data, np.unique(faces.photo_ids), run)


def _resumed(unfinished: Path, fresh: Checkpoint) -> Checkpoint | None:
    """Open an unfinished run if it has the same data and settings; any other is moved aside."""
    if unfinished.exists():
        saved = Checkpoint.load(unfinished)
        same_data = saved.training_data["sha256"] == fresh.training_data["sha256"]
        settings = asdict(Recipe()) | dict(processes=1) | saved.run["settings"]  # a missing setting is at its default
        settings["augmentation"] = asdict(Augmentation(**settings["augmentation"]))
        if same_data and settings | dict(network=saved.model.settings) == fresh.run["settings"]:
            saved.run["settings"] = fresh.run["settings"]
            return saved
        move_aside(unfinished)
    return None


def _optimizers(model: TriNet, recipe: Recipe, bfloat16: bool = False) -> list[torch.optim.Optimizer]:
    named = model.named_parameters()
    filters = [weight for name, weight in named if recipe.muon_rate and ".stages." in name and weight.ndim == 4]
    others = [weight for weight in model.parameters() if not any(weight is other for other in filters)]
    adam = torch.optim.AdamW(others, recipe.learning_rate, weight_decay=recipe.weight_decay, foreach=True)
    return [adam, Muon(filters, recipe.muon_rate, recipe.muon_decay, bfloat16)] if filters else [adam]


def _descend(loss: Tensor, optimizers: list[torch.optim.Optimizer], rate_factor: float) -> None:
    loss.backward()
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * rate_factor
        optimizer.step()
        optimizer.zero_grad()


def _flatten(optimizers: list[torch.optim.Optimizer]) -> dict[str, Tensor]:
    return {
        f"{number}/{index}/{name}": value
        for number, optimizer in enumerate(optimizers)
        for index, values in optimizer.state_dict()["state"].items()
        for name, value in values.items()
    }


def _restore(optimizers: list[torch.optim.Optimizer], flat: dict[str, Tensor]) -> None:
    for key, value in flat.items():
        number, index, name = key.split("/")
        optimizer = optimizers[int(number)]
        weight = optimizer.param_groups[0]["params"][int(index)]
        # Running averages take their weight's device and memory layout; Adam keeps its step count on the CPU.
        optimizer.state[weight][name] = torch.empty_like(weight).copy_(value) if value.ndim else value
