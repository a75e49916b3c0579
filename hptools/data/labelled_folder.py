"""Whole pictures with their labels: from a data set, or from a folder with one subfolder for each label."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from PIL import Image

from hptools.data.catalogue import locate
from hptools.data.images import PHOTO_SUFFIXES, read_image
from hptools.data.readers import UnknownLayout, read_faces
from hptools.data.sources import Source, open_source
from hptools.errors import InputError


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
        faces = read_faces(source)
    except UnknownLayout:
        files = [name for name in source.names if Path(name).suffix.casefold() in PHOTO_SUFFIXES]
        if loose := [name for name in files if "/" not in name]:
            raise InputError(f"{loose[0]} has no label: add a poses.csv, or a subfolder for each pose") from None
        return files, [Path(name).parent.name for name in files], [None] * len(files)
    return [face.file for face in faces], [face.angles for face in faces], [face.box for face in faces]


def _open_all(source: Source, files: list[str]) -> Iterator[Image.Image]:
    for file in files:
        picture = read_image(io.BytesIO(source.read(file)), file)
        picture.filename = file  # type: ignore[attr-defined]
        yield picture
