"""The reader of a user's own folder: pictures, and a poses.csv as any spreadsheet saves it."""

import csv
import io
import math
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

import charset_normalizer

from hptools.data.record import Face
from hptools.data.sources import Source
from hptools.errors import InputError
from hptools.rotations import ANGLE_NAMES

_REQUIRED = ("file", *ANGLE_NAMES)
_BOX = ("x0", "y0", "x1", "y1")
_COLUMNS = (*_REQUIRED, *_BOX, "person", "split")
_SPLITS = {"": "", "train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "val"
)


def read_poses_csv(source: Source, table: str) -> list[Face]:
    """Read the table named `table`; its `file` column is relative to the table's own folder."""
    spellings = defaultdict(list)
    for name in source.names:
        spellings[_fold(name)].append(name)
    faces = []
    decimal_marks: set[str] = set()
    for origin, row in _rows(source.read(table), table):
        file = posixpath.normpath(posixpath.join(posixpath.dirname(table), row["file"].replace("\\", "/")))
        matches = [file] if file in source else spellings[_fold(file)]
        if len(matches) != 1:
            raise InputError(f"{origin}: the picture {row['file']!r} is not in this folder or archive")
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
                matches[0],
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


def _fold(text: str) -> str:
    """Make two spellings equal if Windows or macOS would."""
    return unicodedata.normalize("NFC", text).casefold()


def _rows(data: bytes, table: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Give the place and the cells of each row that holds something."""
    text = charset_normalizer.from_bytes(data).best()
    if text is None:
        raise InputError(f"{table} is not a text file. Save it as CSV UTF-8")
    lines = io.StringIO(str(text), newline=None).readlines()
    start, separator, header = _find_header(lines, table)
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


def _find_header(lines: list[str], table: str) -> tuple[int, str, list[str]]:
    """The header is the first line that names the most required columns; it shows the separator too."""
    candidates = [
        (number, separator, [cell.strip(" \t\n\xa0\"'").casefold() for cell in line.split(separator)])
        for number, line in enumerate(lines[:50] or [""], 1)
        for separator in ",;\t|"
    ]
    number, separator, _ = max(candidates, key=lambda candidate: len(set(candidate[2]) & set(_REQUIRED)))
    cells = next(csv.reader(lines[number - 1 : number], delimiter=separator, skipinitialspace=True), [])
    header = [cell.strip().casefold() for cell in cells]
    while header and not header[-1]:
        header.pop()
    needed = _REQUIRED + (_BOX if set(header) & set(_BOX) else ())
    if missing := [name for name in needed if name not in header]:
        raise InputError(f"{table}, row {number}: the header has no column {', '.join(missing)}; it has {header}")
    if doubled := [name for name in _COLUMNS if header.count(name) > 1]:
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
