"""Measures the shipped model beside opentrack's: accuracy, steadiness under box changes, and speed.

opentrack's is tracker-neuralnet/models/head-pose-0.4-small-int8.onnx in github.com/opentrack/opentrack.
"""

import argparse
import io
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

import hptools
from hptools.data.catalogue import locate
from hptools.data.readers import read_labels
from hptools.data.sources import open_source
from hptools.finding import overlap
from hptools.pictures import decode_image
from hptools.training.evaluation import ANGLE_LIMIT

Model = Callable[[np.ndarray, np.ndarray], np.ndarray]  # a picture and a box give a rotation


class Opentrack:
    rule = hptools.CropRule(size=129, margin=0.125)

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options)

    def prepare(self, image: np.ndarray, box: np.ndarray) -> dict[str, np.ndarray]:
        return {"x": self.rule.cut(image, tuple(box), ring=False)[None].astype(np.float32) / 255 - 0.5}

    def __call__(self, image: np.ndarray, box: np.ndarray) -> np.ndarray:
        return hptools.quaternion_to_matrix(self.session.run(["quat"], self.prepare(image, box))[0][0])


def labelled_photos(dataset: str) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    with open_source(locate(dataset)) as source:
        for face in read_labels(source).faces:
            if max(map(abs, face.angles)) <= ANGLE_LIMIT:
                image = np.asarray(decode_image(face.file, io.BytesIO(source.read(face.file))))
                yield image, np.array(face.box), hptools.euler_to_matrix(face.angles)


def moved(box: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Shift by up to 10% of the longer side, and scale by up to 15%."""
    size = box[2:] - box[:2]
    centre = box[:2] + size / 2 + random.uniform(-0.1, 0.1, 2) * size.max()
    half = size / 2 * random.uniform(0.85, 1.15)
    return np.concatenate([centre - half, centre + half])


def accuracy(dataset: str, models: dict[str, Model], estimator: hptools.PoseEstimator, boxes: bool) -> None:
    random, rows = np.random.default_rng(0), defaultdict(list)
    for image, box, true in labelled_photos(dataset):
        other, detected = moved(box, random), None
        if boxes:  # the labelled face is the detection that shares the most with its box, if they are of like size
            found = [b for b in estimator.predict(image).boxes if 0.5 < np.ptp(b[1::2]) / np.ptp(box[1::2]) < 2.5]
            detected = max((b for b in found if overlap(b, box) > 0.5), key=lambda b: overlap(b, box), default=None)
        for name, model in models.items():
            given = model(image, box)
            row = {
                metric.__name__: metric(given, true) for metric in (hptools.euler_mae, hptools.maev, hptools.geodesic)
            }
            if boxes:
                row["change, box moved"] = hptools.geodesic(model(image, other), given)
                row["% detected"] = 100 * (detected is not None)
            if detected is not None:
                row["MAE, detected boxes"] = hptools.euler_mae(model(image, detected), true)
                row["MAE, their given boxes"] = row["euler_mae"]
            rows[name].append(row)
    table = pd.DataFrame({name: pd.DataFrame(values).mean() for name, values in rows.items()})
    print(f"{dataset}, {len(rows['hptools']):,} faces\n{table.round(3)}\n", flush=True)


def speed(dataset: str, estimator: hptools.PoseEstimator, opentrack: Opentrack) -> None:
    """Take turns, a block of photos each, so that both meet the same machine with warm caches."""
    photos = [photo[:2] for photo, _ in zip(labelled_photos(dataset), range(100), strict=False)]
    inputs = [opentrack.prepare(*photo) for photo in photos]
    jobs = {
        "predict(image, box)": lambda number: estimator.predict(*photos[number]),
        "opentrack's network alone": lambda number: opentrack.session.run(None, inputs[number]),
    }
    times = defaultdict(list)
    for _ in range(7):
        for name, job in jobs.items():
            start = time.perf_counter()
            for number in range(len(photos)):
                job(number)
            times[name].append((time.perf_counter() - start) / len(photos) * 1e3)
    ours, theirs = (float(np.median(values)) for values in times.values())
    print(f"One thread: {' against '.join(jobs)}: {ours:.2f} ms, {theirs:.2f} ms, {theirs / ours:.2f}× as fast\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("opentrack", type=Path)
    parser.add_argument("photos", help="a set of whole photos with boxes, such as aflw2000")
    parser.add_argument("crops", nargs="*", help="more sets, for accuracy alone")
    parser.add_argument("--speed-only", action="store_true")
    given = parser.parse_args()
    estimator, opentrack = hptools.PoseEstimator(threads=1), Opentrack(given.opentrack)
    models: dict[str, Model] = {"hptools": lambda *face: estimator.predict(*face).rotations[0], "opentrack": opentrack}
    speed(given.photos, estimator, opentrack)
    logging.disable(logging.WARNING)  # missed faces are counted
    for dataset in [] if given.speed_only else [given.photos, *given.crops]:
        accuracy(dataset, models, hptools.PoseEstimator(), boxes=dataset == given.photos)
