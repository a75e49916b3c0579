"""The lessons as a whole: their editions, the checks of their exercises, and batch runs."""

from importlib.resources import files
from pathlib import Path

NOTEBOOKS = Path(str(files("hptools.notebooks")))
PRESETS = sorted(path.stem for path in (NOTEBOOKS / "presets").glob("*.yaml"))


def lessons_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9][0-9]_*.ipynb"))
