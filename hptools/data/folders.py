"""The one walk through a user's folder."""

import os
from pathlib import Path


def is_hidden(part: str) -> bool:
    """macOS and Jupyter make such copies."""
    return part.startswith(".") or part == "__MACOSX"


def list_files(folder: Path) -> tuple[list[str], list[str]]:
    """Give the sorted names of the files below `folder`, with forward slashes, and what could not be listed.

    A link to a folder is followed once, and not at all if it leads back to where the walk has come from.
    """
    names, errors, followed = [], list[OSError](), set[Path]()
    for parent, children, files in os.walk(folder, onerror=errors.append, followlinks=True):
        here = Path(parent)
        inside = here.relative_to(folder)
        names += [(inside / file).as_posix() for file in files if not is_hidden(file)]
        children[:] = sorted(child for child in children if not is_hidden(child))
        for child in [child for child in children if os.path.islink(here / child)]:
            link, target = here.resolve() / child, (here / child).resolve()
            came_through = ((folder / way).resolve() for way in (inside, *inside.parents))
            if link in followed or any(place.is_relative_to(target) for place in came_through):
                children.remove(child)
            followed.add(link)
    return sorted(names), [f"the folder {error.filename} cannot be read: {error.strerror}" for error in errors]


def some_of(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
