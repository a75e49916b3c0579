"""The one training loop, for CPU, CUDA and Apple's MPS."""

import functools
import hashlib
import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from hptools.checkpoint import Checkpoint
from hptools.data.augment import augment
from hptools.data.faceset import FaceSet
from hptools.data.splits import train_validation_split
from hptools.errors import InputError
from hptools.estimator import predict_rotations
from hptools.losses import trinet_loss
from hptools.metrics import maev
from hptools.muon import Muon
from hptools.outputs import move_aside
from hptools.recipes import RECIPES, Recipe
from hptools.trinet import TriNet

History = list[dict[str, float]]  # progress (0..1), step, epoch, seconds, loss and validation_maev
_REPORTS = 15  # in a run, evenly spread
_SHORTEST_REPORT_SECONDS = 2  # or a short run would spend its budget on validation
_LONGEST_UNSAVED_SECONDS = 60


def choose_device(name: str = "auto") -> torch.device:
    """Give the named device; "auto" is CUDA, or else Apple's MPS, or else the CPU."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    usable = [kind for kind in present if present[kind]]
    if name != "auto" and name.partition(":")[0] not in usable:
        raise InputError(f"the device {name!r} is not available here; choose from auto, {', '.join(usable)}")
    return torch.device(usable[0] if name == "auto" else name)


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
    on_report: Callable[[History], None] | None = None,
) -> Checkpoint:
    """Train TriNet for `minutes` or for `epochs`, and write `model.safetensors` into `output_dir`.

    Without `validation`, it is split from `faces`. It is only watched: the last weights are the result.
    An unfinished run with the same settings in `output_dir` goes on from where it was last saved.
    `on_report` gets the history now and then, in place of the progress bar.
    """
    if (minutes is None) == (epochs is None) or not 0 < (minutes or epochs or 0) < math.inf:
        raise InputError(f"give one budget above zero, not minutes={minutes} and epochs={epochs}")
    if validation is None:
        faces, validation = train_validation_split(faces)
    _check_split(faces, validation)
    target, unfinished = choose_device(device), Path(output_dir).expanduser() / "unfinished.safetensors"
    unfinished.parent.mkdir(parents=True, exist_ok=True)

    state = _new_run(faces, validation, recipe, dict(minutes=minutes, epochs=epochs, seed=seed))
    state = _resumed(unfinished, state) or state
    model, run = state.model, state.run
    model.to(target, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimizers = _optimizers(model, recipe)
    _restore(optimizers, state.optimizer_state)
    batches = _Batches(faces, recipe, seed, target)
    # Once it has freed a block this large, glibc keeps a step's memory for the next, which saves page faults.
    torch.empty(31 * 2**20, dtype=torch.uint8)

    def progress() -> float:
        if minutes:
            return run["seconds"] / (60 * minutes)
        return run["step"] / math.ceil((epochs or 0) * batches.per_epoch)

    started, saved_at, losses = time.monotonic() - run["seconds"], run["seconds"], []
    layout = "Training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(total=1, initial=progress(), bar_format=layout, mininterval=1, disable=bool(on_report)) as bar:
        while (before := progress()) < 1:
            images, rotations = batches[run["step"]]
            loss = trinet_loss(model(images), rotations, recipe.alpha, recipe.squared_loss)
            _descend(loss, optimizers, recipe.rate_factor(before))
            losses.append(loss.detach())
            run.update(step=run["step"] + 1, seconds=time.monotonic() - started)
            now = min(progress(), 1)
            bar.update(now - bar.n)
            unsaved, behind = run["seconds"] - saved_at, int(now * _REPORTS) > len(run["history"])
            report_due = now == 1 or (behind and unsaved >= _SHORTEST_REPORT_SECONDS)
            if not report_due and unsaved < _LONGEST_UNSAVED_SECONDS:
                continue
            mean_loss = torch.stack(losses).mean().item()
            if not (math.isfinite(mean_loss) and all(weight.isfinite().all() for weight in model.parameters())):
                raise InputError(f"training diverged by step {run['step']}: lower the learning rate")
            if report_due:
                error = float(maev(predict_rotations(model, validation), validation.rotations).mean())
                clock = dict(step=run["step"], epoch=run["step"] / batches.per_epoch, seconds=run["seconds"])
                run["history"].append(dict(progress=now, **clock, loss=mean_loss, validation_maev=error))
                bar.set_postfix_str(f"loss {mean_loss:.3f}, validation MAEV {error:.2f}°")
                losses = []
            state.optimizer_state = _flatten(optimizers)
            state.save(unfinished, keep_older=False)
            if report_due and on_report:
                on_report(run["history"])
            saved_at = time.monotonic() - started

    state.optimizer_state = {}
    model.cpu().eval()
    state.save(unfinished.with_name("model.safetensors"))
    unfinished.unlink(missing_ok=True)
    return state


class _Batches:
    """A step's batch depends on the seed and the step alone, so a resumed run sees what an unbroken one would."""

    def __init__(self, faces: FaceSet, recipe: Recipe, seed: int, device: torch.device) -> None:
        self.faces, self.recipe, self.seed, self.device = faces, recipe, seed, device
        self.size = min(recipe.batch_size, len(faces))
        self.per_epoch = len(faces) // self.size
        self.order = functools.lru_cache(1)(
            lambda epoch: np.random.default_rng([seed, 0, epoch]).permutation(len(faces))
        )

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        epoch, place = divmod(step, self.per_epoch)
        chosen = self.order(epoch)[place * self.size : (place + 1) * self.size]
        crops = torch.from_numpy(self.faces.crops(chosen)).to(self.device)
        rotations = torch.from_numpy(self.faces.rotations[chosen]).float().to(self.device)
        step_seed = int(np.random.SeedSequence([self.seed, 1, step]).generate_state(1)[0])
        generator = torch.Generator().manual_seed(step_seed)
        return augment(crops, rotations, self.faces.rule, self.recipe.augmentation, generator)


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
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(budget["seed"])
        model = TriNet(**network)
    labels = (column for part in (faces, validation) for column in (part.photo_ids, part.angles, part.boxes))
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
        if same_data and saved.run["settings"] == fresh.run["settings"]:
            return saved
        move_aside(unfinished)
    return None


def _optimizers(model: TriNet, recipe: Recipe) -> list[torch.optim.Optimizer]:
    filters = [weight for weight in model.backbone.stages.parameters() if recipe.muon_rate and weight.ndim == 4]
    others = [weight for weight in model.parameters() if not any(weight is other for other in filters)]
    adam = torch.optim.AdamW(others, recipe.learning_rate, weight_decay=recipe.weight_decay, foreach=True)
    return [adam, Muon(filters, recipe.muon_rate, recipe.muon_decay)] if filters else [adam]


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
