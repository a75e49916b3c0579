"""Whole pictures with their labels: from a data set, or from a folder with one subfolder for each label."""

import io
import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from PIL import Image

from hptools.data.catalogue import locate
from hptools.data.folders import some_of
from hptools.data.readers import UnknownLayout, read_labels
from hptools.data.sources import Source, open_source
from hptools.errors import InputError
from hptools.pictures import PHOTO_SUFFIXES, decode_image

log = logging.getLogger("hptools")


@contextmanager
def labelled_pictures(folder: str | PathLike[str]) -> Iterator[tuple[Iterator[Image.Image], list[Any], list[Any]]]:
    """Give the pictures, read one at a time, their labels, and their boxes or None. Errors name the folder."""
    path = locate(folder)
    try:
        with open_source(path) as source:
            files, labels, boxes = _labelled_files(source)
            yield _open_all(source, files), labels, boxes
    except InputError as error:
        raise InputError(f"{folder}: {error}") from error


def _labelled_files(source: Source) -> tuple[list[str], list[Any], list[Any]]:
    try:
        faces, _, notes = read_labels(source)
    except UnknownLayout:
        files, labels = _by_subfolder(source)
        return files, labels, [None] * len(files)
    for note in notes:
        log.warning(note)
    return [face.file for face in faces], [face.angles for face in faces], [face.box for face in faces]


def _by_subfolder(source: Source) -> tuple[list[str], list[str]]:
    """The label is the first folder in which the pictures' paths differ: an archive often wraps them all in one."""
    files = [name for name in source.names if Path(name).suffix.casefold() in PHOTO_SUFFIXES]
    if others := sorted(set(source.names) - set(files)):
        log.warning("Passed over, as not pictures: %s.", some_of(others))
    folders = [name.split("/")[:-1] for name in files]
    depth = sum(1 for _ in itertools.takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False)))
    if depth and all(len(parts) == depth for parts in folders):  # a lone label
        depth -= 1
    if loose := [name for name, parts in zip(files, folders, strict=True) if len(parts) == depth]:
        raise InputError(f"{loose[0]} has no label: add a poses.csv, or a subfolder for each pose")
    return files, [parts[depth] for parts in folders]


def _open_all(source: Source, files: list[str]) -> Iterator[Image.Image]:
    for file in files:
        picture = decode_image(file, io.BytesIO(source.read(file)))
        picture.filename = file  # type: ignore[attr-defined]
        yield picture
