"""The checkpoint that a run starts with: new weights or another checkpoint's, or its own unfinished self."""

import copy
import hashlib
import json
import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hptools.data.augment import Augmentation
from hptools.data.faceset import FaceSet
from hptools.data.leaks import Traces
from hptools.errors import InputError
from hptools.model.checkpoint import Checkpoint
from hptools.model.kinds import build_network
from hptools.model.network import PoseNetwork
from hptools.outputs import move_aside
from hptools.training.recipes import Recipe

_FRAMED_FACES, _FEWEST_FRAMED = 200, 10

log = logging.getLogger("hptools")


def going_on_from(base: Checkpoint, recipe: Recipe) -> Recipe:
    """Give the recipe with the network and the crop of `base`."""
    settings = base.model.settings
    if other := {name: value for name, value in _as_json(recipe.network).items() if settings.get(name) != value}:
        raise InputError(f"start_from keeps its own network, which has not {other}. Use RECIPES['fine_tune']")
    return replace(recipe, network=settings, crop=base.crop, align=settings.get("align", False))


def new_run(
    faces: FaceSet, validation: FaceSet, recipe: Recipe, budget: dict[str, Any], base: Checkpoint | None
) -> Checkpoint:
    parts = [(part.photo_ids, part.angles, part.boxes, part.landmarks) for part in (faces, validation)]
    digest = hashlib.sha256(b"".join(column.tobytes() for part in parts for column in part))
    data: dict[str, Any] = dict(name=faces.name, faces=len(faces), validation_faces=len(validation))
    traces = Traces.of(faces)
    if base:
        model, traces, data["before"] = copy.deepcopy(base.model), traces.joined(base.trained_on), base.data_names
        for name, weight in model.named_parameters():
            weight.requires_grad_(not name.startswith(("aligner.", "doubt.")))
            digest.update(weight.detach().cpu().numpy().tobytes())
    else:
        model = _new_network(faces, recipe, budget["seed"])
        if recipe.network.get("pretrained"):
            data["before"] = "its backbone's pretraining"
    settings = recipe.described() | dict(crop=asdict(faces.rule), network=model.settings) | budget
    run = dict(settings=_as_json(settings), step=0, seconds=0.0, history=[])
    return Checkpoint(model, faces.rule, data | dict(sha256=digest.hexdigest()), traces, run)


def _new_network(faces: FaceSet, recipe: Recipe, seed: int) -> PoseNetwork:
    # Only a network that has learnt from mirrored, or turned and zoomed, images can be asked about one.
    seen = recipe.augmentation
    looks = dict(mirror=seen.flip > 0, second_look=seen.turn >= 25 and seen.zoom >= 0.1 and not recipe.align)
    network = dict(colour=faces.rule.colour, image_size=faces.rule.size) | looks
    network = network | recipe.network | dict(align=recipe.align, landmarks=faces.landmarks.shape[1])
    if recipe.align:
        network |= dict(any_roll=recipe.any_roll > 0)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return build_network(_as_json(network))


def _as_json(settings: dict[str, Any]) -> dict[str, Any]:
    """Give settings as a checkpoint will: with lists for tuples, and plain numbers for NumPy's."""
    try:
        return json.loads(json.dumps(settings, default=lambda value: value.tolist()))
    except AttributeError as error:
        raise InputError(f"a recipe holds numbers, text and lists, not a {type(error.obj).__name__}") from error


def resumed(unfinished: Path, fresh: Checkpoint) -> Checkpoint | None:
    """Open an unfinished run if it has the same data, start and settings; any other is moved aside."""
    if unfinished.exists():
        saved = Checkpoint.load(unfinished)
        same_data = all(saved.training_data.get(key) == fresh.training_data.get(key) for key in ("sha256", "before"))
        settings = Recipe().described() | dict(processes=1) | saved.run["settings"]  # a missing one is at its default
        settings["augmentation"] = asdict(Augmentation(**settings["augmentation"]))
        if same_data and settings | dict(network=saved.model.settings) == fresh.run["settings"]:
            fresh.model.load_state_dict(saved.model.state_dict())
            run = saved.run | dict(settings=fresh.run["settings"])
            return replace(fresh, run=run, optimizer_state=saved.optimizer_state)
        log.warning("Starting afresh: %s had other data or settings, and is moved aside.", unfinished)
        move_aside(unfinished)
    return None


def framing_of(faces: FaceSet) -> list[float]:
    """Let the shipped network see how some of the set's boxes sit on their faces. Empty if it sees too few faces."""
    from hptools.inference.estimator import PoseEstimator
    from hptools.inference.framing import fit_framing

    rule, estimator = faces.rule, PoseEstimator(threads=1)
    box = rule.stored_size / 2 + rule.size / (2 + 4 * rule.margin) * np.array([-1, -1, 1, 1])
    crops = faces.crops(np.random.default_rng(0).permutation(len(faces))[:_FRAMED_FACES])
    seen = [estimator.predict(crop.transpose(1, 2, 0).squeeze(), box) for crop in crops]
    if len(sure := [poses for poses in seen if poses.scores[0] > 0.5 and poses.uncertainty[0] < 40]) < _FEWEST_FRAMED:
        return []
    return fit_framing(
        *(np.concatenate([getattr(one, name) for one in sure]) for name in ("rotations", "landmarks", "boxes"))
    )
