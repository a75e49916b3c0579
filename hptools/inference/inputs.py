"""Which files `hptools predict` reads, and what it calls their drawn copies."""

import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hptools.data.folders import list_files
from hptools.data.video import VIDEO_SUFFIXES, is_video
from hptools.pictures import PHOTO_SUFFIXES

_DRAWN_COPY = re.compile(r".*\.pose(\.old\d+)?\.(jpg|mp4)", re.DOTALL)


class Inputs(NamedTuple):
    files: dict[Path, Path]  # each once, with its name below the folder that it was found in
    passed_over: list[str]  # a folder's other files
    problems: list[str]


def is_media(path: Path) -> bool:
    return path.suffix.casefold() in PHOTO_SUFFIXES | VIDEO_SUFFIXES


def find_inputs(paths: Sequence[Path]) -> Inputs:
    files: dict[str, tuple[Path, Path]] = {}
    passed_over, problems = [], []
    for given in paths:
        found = [(given, Path(given.name))] if os.path.exists(given) else []
        if os.path.isdir(given):
            names, unreadable = list_files(given)
            wanted = {name: is_media(Path(name)) and not _DRAWN_COPY.fullmatch(name) for name in names}
            found = [(given / name, Path(name)) for name in names if wanted[name]]
            passed_over += [str(given / name) for name in names if not wanted[name]]
            problems += unreadable
        if not found:
            problems.append(f"{given} {'holds no photo or video' if os.path.exists(given) else 'does not exist'}")
        for file, name in found:
            files.setdefault(os.path.realpath(file), (file, name))
    return Inputs(dict(files.values()), passed_over, problems)


def spelling(path: Path) -> str:
    return os.path.realpath(path).casefold()  # as Windows and macOS compare names


def name_copy(file: Path, wanted: Path, taken: set[str]) -> Path:
    """Name the drawn copy of `file` after `wanted`, so that it is neither an input nor another copy of this run."""
    suffix = ".pose.mp4" if is_video(file) else ".pose.jpg"
    marks = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = (wanted.with_name(wanted.stem + mark + suffix) for mark in marks)
    copy = next(name for name in names if spelling(name) not in taken)
    taken.add(spelling(copy))
    return copy
