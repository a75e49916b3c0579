"""`hptools predict`: from files and folders to one table, and to drawn copies."""

import contextlib
import csv
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from hptools.data.images import PHOTO_SUFFIXES
from hptools.data.sources import folder_source
from hptools.data.video import VIDEO_SUFFIXES, is_video, video_writer
from hptools.drawing import draw_poses
from hptools.errors import InputError
from hptools.estimator import SMOOTHING, PoseEstimator
from hptools.outputs import as_text, move_aside
from hptools.poses import Poses
from hptools.rotations import ANGLE_NAMES, VECTOR_NAMES

COLUMNS = ("source", "frame", "face", "x0", "y0", "x1", "y1", *ANGLE_NAMES, "time",
           *(f"{vector}_{axis}" for vector in VECTOR_NAMES for axis in "xyz"))  # fmt: skip
_DRAWN = ".pose"


def predict_files(
    estimator: PoseEstimator, inputs: Sequence[Path], out: Path, draw: Path | None = None, smoothing: float = SMOOTHING
) -> list[str]:
    """Write a row for each face in each photo and frame. Give the problems met; no bad file stops the others."""
    files, problems = _find_files(inputs, draw)
    if not files:
        raise InputError("; ".join(problems))
    if out.is_dir() or out.suffix.casefold() in PHOTO_SUFFIXES | VIDEO_SUFFIXES or _is_among(out, files):
        raise InputError(f"the table cannot be written to {out}: give a name such as poses.csv that is not an input")
    estimator.track([], smoothing)  # refuses a bad value before anything is written
    for folder in filter(None, (draw, out.parent)):
        folder.mkdir(parents=True, exist_ok=True)
    for problem in problems:
        _tell(problem)
    if out.exists():
        _tell(f"the older {out} is kept beside it, with .old in its name")
    taken, count = {_spelling(file) for file in files}, 0
    # Rows go straight to the file, so that an interrupted run keeps what it has done.
    with open(move_aside(out), "w", newline="", encoding="utf-8", errors="backslashreplace") as table:
        writer = csv.writer(table)
        writer.writerow(COLUMNS)
        with logging_redirect_tqdm():
            for file, name in tqdm(files.items(), "Predicting", unit=" files"):
                copy = _free_name(draw / name, taken) if draw else None
                try:
                    for frame, time, poses in _predict(estimator, file, copy, smoothing):
                        writer.writerows(_rows(file, frame, time, poses))
                        count += len(poses)
                except InputError as error:
                    problems.append(str(error))
                    _tell(problems[-1])
                table.flush()
    print(f"Wrote {count:,} {'row' if count == 1 else 'rows'} to {out}")
    return problems


def _tell(message: str) -> None:
    tqdm.write(f"hptools: {message}", sys.stderr)


def _is_among(path: Path, files: dict[Path, Path]) -> bool:
    return path.exists() and any(file.exists() and path.samefile(file) for file in files)


def _spelling(path: Path) -> str:
    return os.path.realpath(path).casefold()  # as Windows and macOS compare names


def _find_files(inputs: Sequence[Path], draw: Path | None) -> tuple[dict[Path, Path], list[str]]:
    """Give each file once, with its name below the folder that it was found in; and the inputs that gave none."""
    files: dict[str, tuple[Path, Path]] = {}
    problems = []
    for given in inputs:
        found = [(given, Path(given.name))] if given.exists() else []
        if given.is_dir():
            names = (Path(name) for name in folder_source(given).names)
            media = (name for name in names if name.suffix.casefold() in PHOTO_SUFFIXES | VIDEO_SUFFIXES)
            found = [(given / name, name) for name in media if not _is_drawn_copy(given / name, draw)]
        if not found:
            problems.append(f"{given} {'holds no photo or video' if given.exists() else 'does not exist'}")
        for file, name in found:
            files.setdefault(os.path.realpath(file), (file, name))
    return dict(files.values()), problems


def _is_drawn_copy(file: Path, draw: Path | None) -> bool:
    return draw is not None and _DRAWN in file.suffixes and file.resolve().is_relative_to(draw.resolve())


def _free_name(source: Path, taken: set[str]) -> Path:
    """Name a drawn copy so that it is neither an input nor another copy of this run."""
    suffix = _DRAWN + (".mp4" if is_video(source) else ".jpg")
    marks = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = (source.with_name(source.stem + mark + suffix) for mark in marks)
    copy = next(name for name in names if _spelling(name) not in taken)
    taken.add(_spelling(copy))
    return copy


def _predict(
    estimator: PoseEstimator, file: Path, copy: Path | None, smoothing: float
) -> Iterator[tuple[int, float, Poses]]:
    if copy:
        copy.parent.mkdir(parents=True, exist_ok=True)
    if not is_video(file):
        poses = estimator.predict(file)
        yield 0, 0, poses
        if copy:
            draw_poses(file, poses).save(move_aside(copy), quality=92)
        return
    faces = 0
    with video_writer(move_aside(copy)) if copy else contextlib.nullcontext() as write:
        for frame in tqdm(estimator.track(file, smoothing), file.name, unit=" frames", leave=False, delay=1):
            yield frame.number, frame.time, frame.poses
            faces += len(frame.poses)
            if write:
                write(frame.time, draw_poses(frame.image, frame.poses))
    if not faces:
        tqdm.write(f"No face was found in {file}.", sys.stderr)


def _rows(file: Path, frame: int, time: float, poses: Poses) -> Iterator[list[object]]:
    for face, box, angles, rotation in zip(poses.faces, poses.boxes, poses.angles, poses.rotations, strict=True):
        numbers = [*box.round(1), *angles.round(3), round(time, 4), *rotation.T.ravel().round(6)]
        yield [as_text(str(file)), frame, face, *numbers]
