"""What a batch run leaves for reading: a page for each lesson, an index, and the metrics."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import jinja2
import pandas as pd
from nbconvert import HTMLExporter
from nbconvert.preprocessors import CoalesceStreamsPreprocessor
from nbformat import NotebookNode

from hptools.course.lesson import write_csv, write_json
from hptools.course.plan import Job
from hptools.outputs import write_output

_METRIC_FILES = ("dataset.json", "training.json", "metrics.json", "alarms.json")
_HEADLINES = ("count", "validation_maev", "mae", "maev", "geodesic", "accuracy", "pan_mae", "tilt_mae")
_INDEX = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>hptools: the lessons</title>
<style>
body { font: 15px system-ui, sans-serif; margin: 2em auto; max-width: 70em; padding: 0 1em }
table { border-collapse: collapse } td, th { border-bottom: 1px solid #ddd; padding: .4em .8em; text-align: left }
td { overflow-wrap: anywhere } td:first-child { white-space: nowrap }
</style>
<h1>The lessons</h1>
<p>Errors are in degrees. Every figure is in <a href="metrics.json">metrics.json</a>.</p>
<table><tr><th>Lesson<th>Seconds<th>Parameters<th>Results
{% for page, (job, seconds, metrics, failure) in outcomes %}
<tr><td><a href="{{ page | urlencode }}">{{ job.notebook.stem }}</a><td>{{ "%.0f" % seconds }}
<td>{% for name, value in job.parameters.items() %}{{ name }} = {{ value }}<br>{% endfor %}
<td><b>{{ failure }}</b>
{% for name in metrics if is_headline(name) %}{{ name }} = {{ metrics[name] | round(2) }}<br>{% endfor %}
{% endfor %}</table>
{% if comparison %}<h2>The sweep</h2>{{ comparison | safe }}<p><a href="sweep.csv">sweep.csv</a> has a row for each value.{% endif %}
</html>
"""  # noqa: E501


class Outcome(NamedTuple):
    job: Job
    seconds: float
    metrics: dict[str, float]
    failure: str


def read_metrics(job: Job) -> dict[str, float]:
    files = filter(Path.exists, (job.results / name for name in _METRIC_FILES))
    entries = (entry for file in files for entry in json.loads(file.read_text("utf-8")).items())
    return {name: value for name, value in entries if isinstance(value, int | float)}


def write_page(notebook: NotebookNode, job: Job, neighbours: list[Job]) -> None:
    """Write the notebook as HTML, without its widgets, which need a kernel. Links lead to its neighbours' pages."""
    pages = {other.notebook.name: f"{other.notebook.stem}.html" for other in neighbours}

    def relink(link: re.Match[str]) -> str:
        return f"[{link[1]}]({pages[link[2]]})" if link[2] in pages else link[1]

    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [
                one for one in cell.outputs if "application/vnd.jupyter.widget-view+json" not in one.get("data", {})
            ]
            for output in cell.outputs:
                output.get("metadata", {}).setdefault("alt", "A figure, described in the text beside it")
        else:
            cell.source = re.sub(r"\[([^\]]*)\]\((\d\d_\w+\.ipynb)\)", relink, cell.source)
    exporter = HTMLExporter(preprocessors=[CoalesceStreamsPreprocessor()])  # keeps a progress bar's last state
    page, _ = exporter.from_notebook_node(notebook, {"metadata": {"name": job.notebook.stem}})
    write_output(job.executed.with_suffix(".html"), page)


def write_report(outcomes: list[Outcome], out: Path) -> None:
    names = [outcome.job.results.relative_to(out).as_posix() for outcome in outcomes]
    entries = {
        name: dict(parameters=job.parameters, seconds=round(seconds, 1), metrics=metrics, failure=failure or None)
        for name, (job, seconds, metrics, failure) in zip(names, outcomes, strict=True)
    }
    write_json(out / "metrics.json", entries)

    rows: dict[str, dict[str, float]] = {}
    for job, seconds, metrics, _ in outcomes:
        if job.swept:
            figures = {"run_seconds": round(seconds, 1)} | metrics
            rows.setdefault(job.swept, {}).update({f"{job.notebook.stem[:2]}.{key}": figures[key] for key in figures})
    sweep = pd.DataFrame.from_dict(rows, orient="index")
    if rows:
        write_csv(out / "sweep.csv", sweep.rename_axis("setting"))
        shown = [name for name in sweep if name[3:] == "run_seconds" or _is_headline(name[3:])]
        print(sweep[shown].round(2).to_string())
    comparison = sweep.T.to_html(border=0, na_rep="", float_format="{:.5g}".format) if rows else ""  # it escapes text
    pages = zip((f"{name}.html" for name in names), outcomes, strict=True)
    template = jinja2.Template(_INDEX, autoescape=True)
    write_output(out / "index.html", template.render(outcomes=pages, is_headline=_is_headline, comparison=comparison))


def _is_headline(metric: str) -> bool:
    return metric.split(" ")[0] in _HEADLINES  # lesson 7 has "maev euler" and the like
