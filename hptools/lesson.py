"""What every notebook needs: a check of its parameters, and a safe way to write its results."""

import difflib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from hptools.errors import InputError
from hptools.outputs import write_output


def check_parameters(namespace: Mapping[str, Any], **types: type) -> None:
    """Refuse a parameter of the wrong type, or one that the lesson does not have: papermill only warns.

    Call it with `globals()`. A whole number counts as a float.
    """
    for name in _injected_names(namespace):
        if name not in types:
            close = difflib.get_close_matches(name, types, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(types)}."
            raise InputError(f"this lesson has no parameter {name!r}. {hint}")
    for name, kind in types.items():
        value = namespace[name]
        allowed = {float: (int, float), str: (str, Path)}.get(kind, kind)
        if not isinstance(value, allowed) or isinstance(value, bool) != (kind is bool):
            raise InputError(f"the parameter {name} must be {kind.__name__}, not {value!r}")


def _injected_names(namespace: Mapping[str, Any]) -> list[str]:
    """Papermill adds a cell of assignments under this heading, and IPython keeps each cell that ran in `In`."""
    cells = [cell for cell in namespace.get("In", ()) if cell.startswith("# Parameters\n")]
    return list(compile(cells[-1], "parameters", "exec").co_names) if cells else []


def write_json(path: Path, values: Mapping[str, Any]) -> None:
    write_output(path, json.dumps(values, indent=2, allow_nan=False) + "\n")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table of numbers. A row's name that a spreadsheet would run as a formula gets a ' in front."""
    table = table.rename(lambda name: f"'{name}" if isinstance(name, str) and name.lstrip()[:1] in "=+-@" else name)
    write_output(path, table.to_csv(lineterminator="\n"))
