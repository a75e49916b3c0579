"""Prepares, loads and trains on a generated zip with 300W-LP's size and layout, and on a tenth of it.

It needs 6 GB of free disk. Memory is measured on Linux only.
"""

import argparse
import io
import itertools
import multiprocessing
import os
import tempfile
import time
import timeit
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import plain
import psutil
import scipy.io
import torch
from PIL import Image

import hptools

WHOLE, _DIFFERENT, _VIEWS = 122_450, 100, 16
RECIPE = hptools.RECIPES["small"]


def _stem(number: int) -> str:
    (photo, view), kind = divmod(number // 2, _VIEWS), ("AFW", "HELEN", "IBUG", "LFPW")[number // 32 % 4]
    return f"300W_LP/{kind}{'_Flip' * (number % 2)}/{kind}_{photo}_1_{view}"


def generate(path: Path, count: int) -> Path:
    """A hundred rendered heads, as large on disk as the real photos, each under many names and labels."""
    random, examples = np.random.default_rng(0), []
    angles = random.uniform(-1, 1, (_DIFFERENT, 3)) * [25, 90, 20]
    heads = hptools.render_heads(hptools.euler_to_matrix(angles), range(_DIFFERENT), range(_DIFFERENT), size=450)
    for image, box, pose in zip(heads.images, heads.boxes, angles, strict=True):
        jpeg, grain = io.BytesIO(), random.normal(0, 4.5, (450, 450, 1))
        Image.fromarray((image + grain).clip(0, 255).astype(np.uint8)).save(jpeg, "jpeg")
        sizes = dict(Color_Para=7, Exp_Para=29, Illum_Para=10, Shape_Para=199, Tex_Para=199, roi=4)
        fields = {name: random.normal(size=(size, 1)) for name, size in sizes.items()}
        examples.append((jpeg.getvalue(), pose, fields | dict(pt2d=np.linspace(box[:2], box[2:], 68).T)))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number, stem in enumerate(sorted(map(_stem, range(count)))):  # folder by folder, as archivers write
            (picture, pose, fields), label = examples[number % _DIFFERENT], io.BytesIO()
            # Other bytes and another label make it another photo.
            pose = np.radians(pose + 2 * np.array(np.unravel_index(number // _DIFFERENT, (25, 25, 25))))
            scipy.io.savemat(label, fields | dict(Pose_Para=np.pad(pose, (0, 4))[None]), do_compression=True)
            archive.writestr(f"{stem}.jpg", picture + stem.encode())
            archive.writestr(f"{stem}.mat", label.getvalue())
    return path


def prepare(path: Path) -> None:
    hptools.prepare(path, RECIPE.crop)


def train(path: Path) -> None:
    hptools.train(hptools.prepare(path, RECIPE.crop), path.with_suffix(""), epochs=1, on_report=lambda history: None)


def _timed(job: Callable[[Path], None], path: Path, seconds: "multiprocessing.Queue[float]") -> None:
    start = time.perf_counter()
    job(path)
    seconds.put(time.perf_counter() - start)


def measure(job: Callable[[Path], None], path: Path) -> float:
    """Run the job in a process of its own, and watch the memory that no file backs."""
    spawn = multiprocessing.get_context("spawn")
    seconds, peak = spawn.Queue(), 0
    child = spawn.Process(target=_timed, args=(job, path, seconds))
    child.start()
    while child.is_alive():
        memory = psutil.Process(child.pid).memory_info()
        peak = max(peak, memory.rss - getattr(memory, "shared", memory.rss))
        time.sleep(0.1)
    taken = seconds.get(timeout=1)
    print(f"{job.__name__}, {path.stem}: {taken:.1f} s, {peak / 1e9:.2f} GB private", flush=True)
    return taken


def race(path: Path, scratch: Path) -> None:
    """Prepare by turns with a plain loop, three times, and compare the best times."""
    usual, ours = [], []
    for _ in range(3):
        os.environ["HPTOOLS_CACHE"] = tempfile.mkdtemp(dir=scratch)
        usual.append(timeit.timeit(lambda: plain.prepare(path, RECIPE.crop, scratch / "plain"), number=1))
        ours.append(measure(prepare, path))
    print(f"A plain loop: {', '.join(f'{taken:.1f}' for taken in usual)} s; ours is {min(usual) / min(ours):.1f}×")


def loading(path: Path) -> None:
    faces, random, batches = hptools.prepare(path, RECIPE.crop), np.random.default_rng(0), 100

    def our_batch() -> None:
        chosen = random.integers(len(faces), size=RECIPE.batch_size)
        crops, rotations = torch.from_numpy(faces.crops(chosen)), torch.from_numpy(faces.rotations[chosen]).float()
        hptools.augment(crops, rotations, faces.rule, RECIPE.augmentation)

    def rate(next_batch: Callable[[], object]) -> float:
        """The best of three rounds, which leaves out the workers' start."""
        return batches * RECIPE.batch_size / min(timeit.repeat(next_batch, number=batches, repeat=3))

    ours = rate(our_batch)
    print(f"Loading and augmenting: {ours:,.0f} faces/s")
    for name, loader in (("the zip", plain.loader(path, RECIPE)), ("our crops", plain.loader(faces, RECIPE))):
        theirs = rate(itertools.chain.from_iterable(itertools.repeat(loader)).__next__)
        print(f"A DataLoader on {name}: {theirs:,.0f} faces/s; ours is {ours / theirs:.1f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=WHOLE, help="pictures (default: %(default)s)")
    count = parser.parse_args().count
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        tenth, whole = (generate(Path(scratch) / f"{n} pictures.zip", n) for n in (count // 10, count))
        print(f"{whole.name}: {whole.stat().st_size / 1e9:.2f} GB")
        race(tenth, Path(scratch))
        measure(prepare, whole)
        loading(tenth)
        for path in (tenth, whole):
            measure(train, path)
