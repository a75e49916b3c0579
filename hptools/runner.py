"""Runs the lessons through papermill."""

import os
from importlib.resources import files
from pathlib import Path

import yaml

from hptools.data.catalogue import RENDERED, locate
from hptools.errors import InputError
from hptools.outputs import move_aside

NOTEBOOKS = Path(str(files("hptools.notebooks")))
PRESETS = sorted(path.stem for path in (NOTEBOOKS / "presets").glob("*.yaml"))


def lesson_parameters(preset: str, out: Path) -> dict[Path, dict[str, object]]:
    """Give each lesson's parameters. A preset's `checkpoint` is relative to `out`, where an earlier lesson wrote it."""
    settings = yaml.safe_load((NOTEBOOKS / "presets" / f"{preset}.yaml").read_text("utf-8"))
    lessons = {}
    for notebook in sorted(NOTEBOOKS.glob("[0-9][0-9]_*.ipynb")):
        parameters = settings.get(notebook.stem, {}) | {"output_dir": str(out / notebook.stem)}
        if "checkpoint" in parameters:
            parameters["checkpoint"] = str(out / parameters["checkpoint"])
        lessons[notebook] = parameters
    return lessons


def run_lessons(preset: str, out: Path, data: Path | None = None) -> None:
    """Execute every lesson in order, and leave the executed notebooks and their results in `out`."""
    import papermill

    if data:
        if not data.is_dir():
            raise InputError(f"the data folder {data} does not exist")
        os.environ["HPTOOLS_DATA"] = str(data.resolve())  # the kernels inherit it
    lessons = lesson_parameters(preset, out.resolve())
    for parameters in lessons.values():
        if (dataset := str(parameters.get("dataset", RENDERED))) != RENDERED:
            locate(dataset)  # now, not after hours of training
    out.mkdir(parents=True, exist_ok=True)
    for notebook, parameters in lessons.items():
        executed = move_aside(out / notebook.name)
        try:
            papermill.execute_notebook(notebook, executed, parameters, progress_bar={"desc": notebook.stem})
        except papermill.PapermillExecutionError as error:
            place = f"{notebook.stem} failed at In [{error.exec_count}]"
            raise InputError(f"{place}: {error.ename}: {error.evalue}\nSee {executed}") from error
    print(f"The executed lessons and their results are in {out}")
