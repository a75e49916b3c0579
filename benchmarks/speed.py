"""Times hptools beside its peers, in one run. Give AFLW2000-3D.zip to time preparation too."""

import argparse
import io
import os
import tempfile
import timeit
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import roma
import scipy.io
import torch
from PIL import Image
from scipy.spatial.transform import Rotation
from torchvision.transforms import InterpolationMode, v2

import hptools

Job = Callable[[], object]


def seconds(job: Job) -> float:
    timer = timeit.Timer(job)
    calls, _ = timer.autorange()
    return min(timer.repeat(3, calls)) / calls


def compare(name: str, ours: Job, **peers: Job) -> None:
    """Print a table row: our time, the fastest peer's, and how many times faster we are."""
    own, times = seconds(ours), {peer: seconds(job) for peer, job in peers.items()}
    best = min(times, key=times.__getitem__, default=None)
    versus = f"{best}, {times[best] * 1e3:,.3f} | {times[best] / own:.1f}×" if best else " | "
    print(f"| {name} | {own * 1e3:,.3f} | {versus} |", flush=True)


def rotations(count: int) -> None:
    random = np.random.default_rng(0)
    angles = random.uniform(-80, 80, (count, 3))
    a, b = hptools.euler_to_matrix(angles), hptools.euler_to_matrix(angles[::-1] + 1)
    noisy = a + random.normal(0, 0.1, a.shape)
    compare(
        f"`euler_to_matrix`, {count:,}",
        lambda: hptools.euler_to_matrix(angles),
        SciPy=lambda: Rotation.from_euler("XYZ", angles, degrees=True).as_matrix(),
        roma=lambda: roma.euler_to_rotmat("XYZ", torch.from_numpy(angles), degrees=True),
    )
    compare(
        f"`matrix_to_euler`, {count:,}",
        lambda: hptools.matrix_to_euler(a),
        SciPy=lambda: Rotation.from_matrix(a).as_euler("XYZ", degrees=True),
        roma=lambda: roma.rotmat_to_euler("XYZ", torch.from_numpy(a), degrees=True),
    )
    compare(
        f"`nearest_rotation`, {count:,}",
        lambda: hptools.nearest_rotation(noisy),
        roma=lambda: roma.special_procrustes(torch.from_numpy(noisy)),
    )
    compare(
        f"`geodesic`, {count:,}",
        lambda: hptools.geodesic(a, b),
        SciPy=lambda: (Rotation.from_matrix(a).inv() * Rotation.from_matrix(b)).magnitude(),
        roma=lambda: roma.rotmat_geodesic_distance(torch.from_numpy(a), torch.from_numpy(b)),
    )


def pictures() -> None:
    poses = hptools.quaternion_to_matrix(np.random.default_rng(0).normal(size=(10_000, 4)))
    compare("`render_heads`, 10,000", lambda: hptools.render_heads(poses, range(10_000), range(10_000)))

    faces = hptools.prepare("rendered", share=0.1)[:64]
    rule, limits = faces.rule, hptools.Augmentation()
    crops, labels = torch.tensor(faces.crops()), torch.tensor(faces.rotations).float()
    each = [Image.fromarray(crop[0]) for crop in faces.crops()]
    affine = v2.RandomAffine(limits.turn, (0.04, 0.04), (0.86, 1.16), interpolation=InterpolationMode.BILINEAR)
    steps = [v2.RandomHorizontalFlip(), affine, v2.CenterCrop(rule.size), v2.ColorJitter(0.4), v2.PILToTensor()]
    transform = v2.Compose(steps)
    compare(
        "`augment`, 64 faces",
        lambda: hptools.augment(crops, labels, rule, limits),
        torchvision=lambda: torch.stack([transform(image) for image in each]),
    )


def preparation(archive: Path) -> None:
    rule = hptools.CropRule()

    def ours() -> None:
        with tempfile.TemporaryDirectory(dir=os.environ["HPTOOLS_CACHE"]) as empty:
            usual, os.environ["HPTOOLS_CACHE"] = os.environ["HPTOOLS_CACHE"], empty
            hptools.prepare(archive, rule)
            os.environ["HPTOOLS_CACHE"] = usual

    def plain_loop() -> None:
        with zipfile.ZipFile(archive) as files:
            for name in files.namelist():
                if name.endswith(".jpg") and "/Code/" not in name:
                    x, y, _ = scipy.io.loadmat(io.BytesIO(files.read(name[:-3] + "mat")))["pt3d_68"]
                    rule.cut(Image.open(io.BytesIO(files.read(name))), (x.min(), y.min(), x.max(), y.max()))

    compare("`prepare`, AFLW2000", ours, **{"Pillow and loadmat": plain_loop})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aflw2000", type=Path, nargs="?")
    aflw2000 = parser.parse_args().aflw2000
    print("| Job | hptools (ms) | Fastest peer (ms) | Speed-up |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        os.environ["HPTOOLS_CACHE"] = cache
        rotations(1)
        rotations(100_000)
        pictures()
        if aflw2000:
            preparation(aflw2000)
