"""`train`: checks what it is given, starts or resumes a run, and validates and saves as the loop goes."""

import functools
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from os import PathLike
from typing import Any

import torch
from tqdm import tqdm

from hptools.data.faceset import FaceSet, checked_faces
from hptools.data.folders import some_of
from hptools.data.leaks import Traces
from hptools.data.prepare import recut
from hptools.data.splits import groups, train_validation_split
from hptools.errors import InputError, checked_number
from hptools.locations import user_path
from hptools.metrics import maev
from hptools.model.aligned_trinet import AlignedTriNet
from hptools.model.backbones import memory_format
from hptools.model.checkpoint import Checkpoint
from hptools.model.network import PoseNetwork
from hptools.outputs import only_writer, output_file
from hptools.training.aligned_batches import AlignedBatches, UprightBatches, placed_by
from hptools.training.batches import Batches
from hptools.training.devices import backbone_runner, choose_device, has_bfloat16
from hptools.training.doubting import TrialBatches, calibrate_doubt, learn_doubt
from hptools.training.evaluation import predict_rotations
from hptools.training.loop import fit
from hptools.training.optimizers import flatten_state, make_optimizers, restore_state
from hptools.training.processes import first_process_says, join_processes, rank_and_count, run_in_processes
from hptools.training.recipes import RECIPES, Recipe
from hptools.training.starting import framing_of, going_on_from, new_run, resumed

History = list[dict[str, float]]  # progress (0..1), step, epoch, seconds, loss and validation_maev
_FINISHED, _UNFINISHED = "model.safetensors", "unfinished.safetensors"
_FINE_TUNING_MINUTES = 0.5
_ENOUGH_PEOPLE = 10  # to narrow an uncertainty that held on many: fewer may all be easy

log = logging.getLogger("hptools")


def train(
    faces: FaceSet,
    output_dir: str | PathLike[str],
    recipe: Recipe | None = None,
    *,
    start_from: Checkpoint | str | PathLike[str] | None = None,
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
    """Train the recipe's network for `minutes` or for `epochs`, and write `model.safetensors` into `output_dir`.

    The recipe is "small", or with `start_from` ("shipped", or a checkpoint) "fine_tune", for half a minute by default.
    Without `validation`, it is split from `faces`. It is only watched: the last weights are the result.
    An unfinished run with the same settings in `output_dir` goes on from where it was last saved.
    `processes` above 1 starts that many, one for each GPU. `compiled` uses `torch.compile`.
    `bfloat16` trains the convolutions in mixed precision; None: on a device that has instructions for it.
    `on_report` gets the history now and then, in place of the progress bar.
    """
    base = None if start_from is None else Checkpoint.of(start_from)
    recipe = RECIPES["fine_tune" if base else "small"] if recipe is None else recipe
    minutes = _FINE_TUNING_MINUTES if base and minutes is None and epochs is None else minutes
    budget = _checked_budget(minutes, epochs) | dict(seed=checked_number("seed", seed, int, 0, 2**63))
    if not isinstance(recipe, Recipe):
        raise InputError(f"recipe must be a Recipe, such as RECIPES['small'], not {recipe!r:.60}")
    faces, validation = _checked_split(faces, validation)
    if base:
        recipe, faces, validation = going_on_from(base, recipe), recut(faces, base.crop), recut(validation, base.crop)
    recipe.check_crop(faces)
    folder = user_path(output_dir)
    finished, target = output_file(folder / _FINISHED), join_processes(choose_device(device))
    rank, count = rank_and_count()
    if checked_number("processes", processes, int, 1) > 1 and count == 1:
        same: dict[str, Any] = budget | dict(
            start_from=base, validation=validation, device=device, compiled=compiled, bfloat16=bfloat16
        )
        run_in_processes(functools.partial(train, faces, folder, recipe, **same), int(processes), target, on_report)
        return Checkpoint.load(finished)

    with only_writer(folder, "training") if rank == 0 else nullcontext():
        state = new_run(faces, validation, recipe, budget | dict(processes=count), base)
        batches = _batches(faces, recipe, budget["seed"], target, state.model if base else None)
        state = first_process_says((resumed(folder / _UNFINISHED, state) if rank == 0 else None) or state)
        model = state.model.to(target, memory_format=memory_format(target))  # type: ignore[call-overload]
        model.train(not recipe.frozen_statistics)
        if state.run["step"]:
            log.warning("Going on from step %d, where this run was stopped.", state.run["step"])
        bfloat16 = has_bfloat16(target) if bfloat16 is None else bfloat16
        optimizers = make_optimizers(model, recipe, bfloat16)
        restore_state(optimizers, state.optimizer_state)
        loss = recipe.loss_settings()._replace(run_backbone=backbone_runner(bfloat16, compiled))

        with nullcontext(on_report) if on_report or rank else _progress_bar() as show:
            for report in fit(model, state.run, batches, optimizers, recipe, loss):
                if not (math.isfinite(report["loss"]) and all(w.isfinite().all() for w in model.state_dict().values())):
                    raise InputError(f"training diverged by step {report['step']}: lower the learning rate")
                asked = model if report["progress"] == 1 else model.with_one_look()  # more would eat the budget
                error = maev(predict_rotations(asked, validation), validation.rotations).mean()
                state.run["history"].append(report | dict(validation_maev=float(error)))
                state.optimizer_state = flatten_state(optimizers)
                state.save(folder / _UNFINISHED, keep_older=False)
                if show:
                    show(state.run["history"])

        if rank == 0 and model.settings.get("doubts"):
            if not base:  # which has learnt from real boxes with no face in them, and from far more errors
                trials = TrialBatches(faces, recipe, budget["seed"] + 1, target)
                learn_doubt(model, trials, min(math.ceil(state.run["step"] / 10), 2000))
            calibrate_doubt(model, validation, may_narrow=not base or len(set(groups(validation))) >= _ENOUGH_PEOPLE)
        if rank == 0 and not recipe.align:
            state.training_data["framing"] = framing_of(faces)
        state.optimizer_state = {}
        model.cpu().eval()
        if rank == 0:
            state.save(finished)
            for leftover in [folder / _UNFINISHED, *folder.glob(f".{_UNFINISHED}.*.partial")]:
                leftover.unlink(missing_ok=True)
    return first_process_says(state)


def _batches(faces: FaceSet, recipe: Recipe, seed: int, device: torch.device, trained: PoseNetwork | None) -> Batches:
    if isinstance(trained, AlignedTriNet):
        return UprightBatches(faces, recipe, seed, device, placed_by(trained.to(device).eval(), faces))
    return (AlignedBatches if recipe.align else Batches)(faces, recipe, seed, device)


@contextmanager
def _progress_bar() -> Iterator[Callable[[History], None]]:
    with tqdm(total=1, bar_format="Training {percentage:3.0f}%|{bar}| {elapsed}{postfix}") as bar:

        def show(history: History) -> None:
            last = history[-1]
            bar.n, left = last["progress"], tqdm.format_interval(last["seconds"] * (1 / last["progress"] - 1))
            bar.set_postfix_str(f"{left} left, loss {last['loss']:.3f}, validation MAEV {last['validation_maev']:.2f}°")

        yield show


def _checked_budget(minutes: Any, epochs: Any) -> dict[str, Any]:
    given = {name: value for name, value in dict(minutes=minutes, epochs=epochs).items() if value is not None}
    if len(given) != 1 or not all(checked_number(f"the one budget, {name},", given[name], float, 0) for name in given):
        raise InputError(f"give one budget above zero, not minutes={minutes} and epochs={epochs}")
    return dict(minutes=None, epochs=None) | {name: float(value) for name, value in given.items()}


def _checked_split(faces: FaceSet, validation: FaceSet | None) -> tuple[FaceSet, FaceSet]:
    if validation is None:
        return train_validation_split(faces)
    if not len(checked_faces("faces", faces)) or not len(checked_faces("validation", validation)):
        raise InputError("training and validation each need faces")
    if faces.rule != validation.rule:
        raise InputError(f"training and validation need the same crop rule, not {faces.rule} and {validation.rule}")
    if (faces.splits == "test").any():
        raise InputError(f"{faces.name} holds faces that are for testing only")
    traces = Traces.of(faces)
    if people := sorted(set(validation.people[traces.same_person(validation)])):
        advice = "If they are different people, give them different names"
        raise InputError(f"the validation and training faces share a person: {some_of(people)}. {advice}")
    if photos := list(validation.files[traces.same_photo(validation)]):
        raise InputError(f"the validation and training faces share a photo, or a copy of one: {some_of(photos)}")
    return faces, validation
