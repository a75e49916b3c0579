"""Checks a GPU's results against the CPU's, and times training there against a plain float32 DataLoader loop."""

import argparse
import copy
import itertools
import sys
import tempfile
import time

import plain
import torch

import hptools
from hptools.model.backbones import memory_format
from hptools.model.network import Batch
from hptools.training.batches import Batches
from hptools.training.devices import backbone_runner, has_bfloat16
from hptools.training.evaluation import predict_rotations

CPU = torch.device("cpu")


def differences(faces: hptools.FaceSet, recipe: hptools.Recipe, device: torch.device) -> dict[str, tuple[float, float]]:
    """Give how far the device is from the CPU in each respect, and how far it may be."""
    torch.manual_seed(0)
    start, losses, gradients = hptools.TriNet(**recipe.network), [], []
    images, rotations, _ = Batches(faces, recipe, 0, CPU)[0]
    for place in (CPU, device):
        model = copy.deepcopy(start).to(place, memory_format=memory_format(place))  # type: ignore[call-overload]
        settings = recipe.loss_settings()._replace(run_backbone=backbone_runner(has_bfloat16(place), compiled=False))
        loss = model.loss(Batch(images.to(place), rotations.to(place), {}), settings)
        loss.backward()
        losses.append(loss.item())
        gradients.append(torch.cat([w.grad.flatten().cpu() for w in model.bins.parameters() if w.grad is not None]))
    shipped = hptools.Checkpoint.load()
    sample = hptools.prepare("rendered", shipped.crop, share=0.02)
    answers = []
    for place in (CPU, device):
        shipped.model.to(place, memory_format=memory_format(place))  # type: ignore[call-overload]
        answers.append(predict_rotations(shipped.model, sample))
    noisy = torch.tensor(sample.rotations).float() + 0.1 * torch.randn(len(sample), 3, 3)
    refined = hptools.nearest_rotation(noisy), hptools.nearest_rotation(noisy.to(device)).cpu()
    return {
        "first loss, relative": (abs(losses[1] / losses[0] - 1), 0.03),
        "the last layer's gradient, relative": (float((gradients[1] - gradients[0]).norm() / gradients[0].norm()), 0.2),
        "the shipped model's poses, mean degrees": (hptools.geodesic(*answers).mean(), 0.1),
        "SVD, most degrees": (float(hptools.geodesic(*refined).max()), 0.01),
    }


def our_rate(faces: hptools.FaceSet, recipe: hptools.Recipe, device: str, seconds: float, compiled: bool) -> float:
    """Give faces a second, with validation and saving."""
    with tempfile.TemporaryDirectory() as scratch:
        for budget in ({"epochs": 0.01}, {"minutes": seconds / 60}):  # the first run pays for any compiling
            run = hptools.train(faces, scratch, recipe, device=device, compiled=compiled, on_report=len, **budget).run  # type: ignore[arg-type]
    return run["step"] * recipe.batch_size / run["seconds"]


def plain_rate(faces: hptools.FaceSet, recipe: hptools.Recipe, device: torch.device, seconds: float) -> float:
    model = hptools.TriNet(**recipe.network).to(device)
    optimizer, ends = torch.optim.Adam(model.parameters(), 1e-4), []
    for images, rotations in itertools.chain.from_iterable(itertools.repeat(plain.loader(faces, recipe))):
        optimizer.zero_grad()
        loss = hptools.trinet_loss(model(images.to(device)), rotations.to(device))
        loss.backward()
        optimizer.step()
        loss.item()
        ends.append(time.perf_counter())
        if len(ends) > 3 and ends[-1] - ends[2] > seconds:
            break
    return (len(ends) - 3) * recipe.batch_size / (ends[-1] - ends[2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=20, help="for each timing (default: %(default)s)")
    parser.add_argument("--compiled", action="store_true", help="time torch.compile too")
    given = parser.parse_args()
    try:
        device, agrees = hptools.choose_device(given.device), True
    except hptools.InputError as error:
        sys.exit(str(error))
    for name in ("small", "resnet50"):
        recipe = hptools.RECIPES[name]
        faces = hptools.prepare("rendered", recipe.crop)
        for what, (difference, limit) in differences(faces, recipe, device).items():
            agrees &= difference <= limit
            print(f"{name}, {device} against the CPU: {what}: {difference:.2g} (limit {limit})")
        usual = plain_rate(faces, recipe, device, given.seconds)
        for compiled in {False, given.compiled}:
            rate = our_rate(faces, recipe, given.device, given.seconds, compiled)
            print(f"{name}{', compiled' * compiled}: {rate:,.0f} faces/s, {rate / usual:.1f}× the plain {usual:,.0f}")
    sys.exit(0 if agrees else "The device does not agree with the CPU.")
