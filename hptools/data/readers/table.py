"""The one reader of tables that people type: CSV as any spreadsheet saves it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator

from bs4.dammit import UnicodeDammit

from hptools.errors import InputError

Row = dict[str, str]  # by the column's name as it is written


def fold(text: str) -> str:
    """Make two spellings equal if Windows or macOS would."""
    return unicodedata.normalize("NFC", text).casefold()


def plain_name(column: str) -> str:
    """Reduce a column's name to its letters and digits: "Yaw (°)" and "yaw_deg" are both "yawdeg"."""
    return re.sub(r"[\W_]", "", fold(column).replace("°", "deg"))


class Table:
    """The header is the first line with the most columns whose plain name fits one of the `expected` patterns."""

    def __init__(self, data: bytes, name: str, expected: Iterable[str]) -> None:
        text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup if data else ""
        if text is None or "\0" in text:
            raise InputError(f"{name} is not a text file. Save it as CSV UTF-8")
        lines = io.StringIO(text, newline=None).readlines()
        start, separator = _find_header(lines, list(expected))
        cells = next(csv.reader(lines[start - 1 : start], delimiter=separator, skipinitialspace=True), [])
        while cells and not cells[-1].strip():
            cells.pop()
        self.name, self.header_place = name, f"{name}, row {start}"
        self.header = [cell.strip() or f"column {number}" for number, cell in enumerate(cells, 1)]
        self.rows = dict(self._rows(lines, start, separator))  # by their place, for error messages
        self._decimal_marks: set[str] = set()

    def _rows(self, lines: list[str], start: int, separator: str) -> Iterator[tuple[str, Row]]:
        # Unless it is strict, the reader lets an unclosed quote swallow the rest of the table.
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
        place = f"{self.name}, row {start + 1}"
        try:
            for cells in reader:
                cells = [cell.strip() for cell in cells]
                if any(cells[len(self.header) :]):
                    raise InputError(f"{place} has more cells than the header. Is there a {separator!r} in a value?")
                if any(cells):
                    yield place, dict(zip(self.header, cells + [""] * len(self.header), strict=False))
                place = f"{self.name}, row {start + reader.line_num + 1}"
        except csv.Error as error:
            raise InputError(f"{place}: {error}. Is a quote left open, or followed by more text?") from error

    def columns(self, pattern: str) -> list[str]:
        return [column for column in self.header if re.fullmatch(pattern, plain_name(column))]

    def column(self, name: str, pattern: str = "") -> str | None:
        """Give the column called `name`, or else the only one whose plain name fits `pattern`."""
        found = self.columns(name) or self.columns(pattern or name)
        if len(set(map(plain_name, found))) > 1:
            raise self.header_error(f"{' and '.join(found)} could each be {name}. Call the right one {name}")
        if len(found) > 1:
            raise self.header_error(f"the header has the column {plain_name(found[0])} twice")
        return next(iter(found), None)

    def required(self, name: str, pattern: str = "") -> str:
        if (column := self.column(name, pattern)) is None:
            raise self.header_error(f"the header has no column {name}; it has {self.header}")
        return column

    def header_error(self, message: str) -> InputError:
        return InputError(f"{self.header_place}: {message}")

    def number(self, place: str, column: str) -> float:
        """Read 12.5 or 12,5. A table that has both could mean a thousand by 1,000, and is refused."""
        cell = self.rows[place][column]
        text = unicodedata.normalize("NFKC", cell).replace("−", "-").removesuffix("°")
        if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", text):
            raise InputError(f"{place}: {column} is {repr(cell) if cell else 'empty'}, not a number")
        self._decimal_marks.update(set(text) & {".", ","})
        if len(self._decimal_marks) > 1:
            raise InputError(f"{place}: {column} is {cell!r}, but the table mixes points and commas. Use one")
        return float(text.replace(",", "."))


def _find_header(lines: list[str], expected: list[str]) -> tuple[int, str]:
    """Give the header's line number, and its separator."""

    def fit(candidate: tuple[int, str]) -> int:
        names = [plain_name(cell) for cell in lines[candidate[0] - 1].split(candidate[1])]
        return sum(any(re.fullmatch(pattern, name) for name in names) for pattern in expected)

    candidates = [(number, separator) for number in range(1, len(lines[:50]) + 1) for separator in ",;\t|"]
    return max(candidates, key=fit, default=(1, ","))
