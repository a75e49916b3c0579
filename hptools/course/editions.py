"""Writes the students' or the teacher's edition of the lessons, from the one source.

There, a code cell tagged "exercise" holds a blank function and its check. The next cell, tagged "answer", is
Markdown that holds the finished function in a code block, and why it is right.
"""

import os
import re
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from hptools.course import NOTEBOOKS, lessons_in
from hptools.outputs import write_output

_ANSWER = re.compile(r"```python\n(?P<code>.*?)\n```\s*(?P<reason>.*?)\s*</details>", re.DOTALL)


def edition(source: Path, answers: bool) -> NotebookNode:
    """Give a lesson without its outputs, which would spoil the guesses, and with its answers filled in or gone."""
    notebook, cells = nbformat.read(source, 4), list[NotebookNode]()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
        if "answer" not in cell.metadata.get("tags", ()):
            cells.append(cell)
        elif answers and (answer := _ANSWER.search(cell.source)):
            the_check = cells[-1].source.splitlines()[-1]
            cells[-1].source, cell.source = f"{answer['code']}\n\n\n{the_check}", answer["reason"]
            cells.append(cell)
    notebook.cells = cells
    return notebook


def write_course(folder: Path, answers: bool = False) -> None:
    """Write each lesson that `folder` lacks. One that is there may hold a student's work, and is left alone."""
    lessons = lessons_in(NOTEBOOKS)
    missing = [source for source in lessons if not os.path.lexists(folder / source.name)]
    for source in missing:
        write_output(folder / source.name, nbformat.writes(edition(source, answers)) + "\n")
    print(f"Wrote {len(missing)} of {len(lessons)} lessons into {folder}, {'with' if answers else 'without'} answers.")
    if kept := [source.name for source in lessons if source not in missing]:
        print(f"Already there, and left as they are: {', '.join(kept)}. For a fresh copy, rename one and run again.")
    print(f'Open them with: jupyter lab "{folder}"')
