"""Writing results so that nothing is half written, and nothing older is lost."""

import itertools
import os
from pathlib import Path


def move_aside(path: Path) -> Path:
    """Rename an existing `name.ext` to the first free `name.old1.ext`, `name.old2.ext`, ...; give `path` back."""
    if path.exists():
        names = (path.with_stem(f"{path.stem}.old{number}") for number in itertools.count(1))
        path.rename(next(name for name in names if not name.exists()))
    return path


def write_output(path: str | os.PathLike[str], content: bytes | str, keep_older: bool = True) -> Path:
    """Write a file whole or not at all."""
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with open(partial, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        return partial.replace(move_aside(path) if keep_older else path)
    finally:
        partial.unlink(missing_ok=True)


def as_text(cell: str) -> str:
    """Put a ' in front of what a spreadsheet would run as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
