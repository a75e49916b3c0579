"""The reader of a user's own folder: pictures, and a poses.csv as any spreadsheet saves it."""

import csv
import io
import math
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import charset_normalizer
import numpy as np

from hptools.data.record import Face
from hptools.data.sources import Source
from hptools.errors import InputError
from hptools.rotations import ANGLE_NAMES

_REQUIRED = ("file", *ANGLE_NAMES)
_BOX = ("x0", "y0", "x1", "y1")
_COLUMNS = "|".join([*_REQUIRED, "person", "split", r"[xy]\d+"])
_SPLITS = {"": "", "train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "val"
)


def read_poses_csv(source: Source, table: str) -> list[Face]:
    """Read the table named `table`; its `file` column is relative to the table's own folder."""
    faces = []
    decimal_marks: set[str] = set()
    for origin, file, row in _picture_rows(source, table, _REQUIRED):
        columns = ANGLE_NAMES + (_BOX if any(row.get(name) for name in _BOX) else ())
        pitch, yaw, roll, *box = (_number(row[name], f"{origin}: {name}", decimal_marks) for name in columns)
        if max(abs(pitch), abs(yaw), abs(roll)) > 360:
            raise InputError(f"{origin}: the angles {pitch, yaw, roll} must be degrees within ±360")
        # 350° is -10°, and must pass the ±99° filter as that.
        pitch, yaw, roll = (math.remainder(angle, 360) for angle in (pitch, yaw, roll))
        if (split := _SPLITS.get(row.get("split", "").casefold())) is None:
            raise InputError(f"{origin}: split is {row['split']!r}, not train, val or test")
        faces.append(
            Face(
                file,
                (pitch, yaw, roll),
                origin,
                box=(box[0], box[1], box[2], box[3]) if box else None,
                person=" ".join(_fold(row.get("person", "")).split()),
                split=split,
            )
        )
    if not faces:
        raise InputError(f"{table} has no rows below its header")
    angles = [abs(angle) for face in faces for angle in face.angles]
    if len(faces) >= 10 and max(angles) <= math.pi and any(angle % 1 for angle in angles):
        raise InputError(f"{table}: every angle is within ±3.14, so they look like radians. Give degrees")
    return faces


def add_landmarks(faces: list[Face], source: Source, poses_table: str) -> list[Face]:
    """Read the landmarks.csv beside poses.csv: file, x1, y1, x2, y2, ..., with empty cells for hidden points."""
    wanted = posixpath.join(posixpath.dirname(poses_table), "landmarks.csv")
    table = next((name for name in source.names if _fold(name) == _fold(wanted)), wanted)
    points = defaultdict(list)  # a picture with several faces has its rows in the same order in both tables
    decimal_marks: set[str] = set()
    for origin, file, row in _picture_rows(source, table, ("file", "x1", "y1")):
        count = max(int(name[1:]) for name in row if re.fullmatch(r"[xy]\d{1,3}", name))
        names = [f"{axis}{number}" for number in range(1, count + 1) for axis in "xy"]
        if missing := [name for name in names if name not in row]:
            raise InputError(f"{table}: the header has no column {missing[0]}")
        seen = {name for name in names if row[name].casefold() not in ("", "nan")}
        values = [
            _number(row[name], f"{origin}: {name}", decimal_marks) if name in seen else math.nan for name in names
        ]
        points[file].append(np.reshape(values, (-1, 2)))
    for file, count in Counter(face.file for face in faces).items():
        if len(points[file]) != count:
            raise InputError(f"{file} has {count} rows in {poses_table}, and {len(points[file])} in {table}")
    return [replace(face, landmarks=points[face.file].pop(0)) for face in faces]


def _picture_rows(source: Source, table: str, required: tuple[str, ...]) -> Iterator[tuple[str, str, dict[str, str]]]:
    """Give each row's place, the name that the source has for its picture, and its cells."""
    spellings = defaultdict(list)
    for name in source.names:
        spellings[_fold(name)].append(name)
    for origin, row in _rows(source.read(table), table, required):
        file = posixpath.normpath(posixpath.join(posixpath.dirname(table), row["file"].replace("\\", "/")))
        matches = [file] if file in source else spellings[_fold(file)]
        if len(matches) != 1:
            raise InputError(f"{origin}: the picture {row['file']!r} is not in this folder or archive")
        yield origin, matches[0], row


def _fold(text: str) -> str:
    """Make two spellings equal if Windows or macOS would."""
    return unicodedata.normalize("NFC", text).casefold()


def _rows(data: bytes, table: str, required: tuple[str, ...]) -> Iterator[tuple[str, dict[str, str]]]:
    """Give the place and the cells of each row that holds something."""
    text = charset_normalizer.from_bytes(data).best()
    if text is None:
        raise InputError(f"{table} is not a text file. Save it as CSV UTF-8")
    lines = io.StringIO(str(text), newline=None).readlines()
    start, separator, header = _find_header(lines, table, required)
    # Unless it is strict, the reader lets an unclosed quote swallow the rest of the table.
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    origin = f"{table}, row {start + 1}"
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells[len(header) :]):
                raise InputError(f"{origin} has more cells than the header. Is there a {separator!r} in a value?")
            if any(cells):
                yield origin, dict(zip(header, cells + [""] * len(header), strict=False))
            origin = f"{table}, row {start + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(f"{origin}: {error}. Is a quote left open, or followed by more text?") from error


def _find_header(lines: list[str], table: str, required: tuple[str, ...]) -> tuple[int, str, list[str]]:
    """The header is the first line that names the most required columns; it shows the separator too."""
    candidates = [
        (number, separator, [cell.strip(" \t\n\xa0\"'").casefold() for cell in line.split(separator)])
        for number, line in enumerate(lines[:50] or [""], 1)
        for separator in ",;\t|"
    ]
    number, separator, _ = max(candidates, key=lambda candidate: len(set(candidate[2]) & set(required)))
    cells = next(csv.reader(lines[number - 1 : number], delimiter=separator, skipinitialspace=True), [])
    header = [cell.strip().casefold() for cell in cells]
    while header and not header[-1]:
        header.pop()
    needed = required + (_BOX if required == _REQUIRED and set(header) & set(_BOX) else ())
    if missing := [name for name in needed if name not in header]:
        raise InputError(f"{table}, row {number}: the header has no column {', '.join(missing)}; it has {header}")
    if doubled := [name for name in header if re.fullmatch(_COLUMNS, name) and header.count(name) > 1]:
        raise InputError(f"{table}, row {number}: the header has the column {doubled[0]} twice")
    return number, separator, header


def _number(cell: str, place: str, decimal_marks: set[str]) -> float:
    """Read 12.5 or 12,5. A table that has both could mean a thousand by 1,000, and is refused."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").removesuffix("°")
    if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", text):
        raise InputError(f"{place} is {repr(cell) if cell else 'empty'}, not a number")
    decimal_marks.update(set(text) & {".", ","})
    if len(decimal_marks) > 1:
        raise InputError(f"{place} is {cell!r}, but the table mixes points and commas in its numbers. Use one")
    return float(text.replace(",", "."))
