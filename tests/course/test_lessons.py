import json
from datetime import datetime
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import papermill
import pytest
from scipy.spatial.transform import Rotation

import hptools
from hptools import lesson, plots, widgets
from hptools.course import NOTEBOOKS, lessons_in


def test_parameters_are_checked():
    lesson.check_parameters({"minutes": 5}, minutes=float)
    for value in ("1e-3", True):
        with pytest.raises(hptools.InputError, match="minutes must be float"):
            lesson.check_parameters({"minutes": value}, minutes=float)


def test_file_names_stay_text_in_a_spreadsheet(tmp_path):
    lesson.write_csv(tmp_path / "errors.csv", pd.DataFrame({"mae": [-1, 2]}, ["=1+1.jpg", "a.jpg"]))
    assert (tmp_path / "errors.csv").read_text() == ",mae\n'=1+1.jpg,-1\na.jpg,2\n"


def test_results_go_to_the_home_folder_as_the_model_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    lesson.write_json(Path("~/run/metrics.json"), {"count": 1})
    assert (tmp_path / "home/run/metrics.json").exists()


def test_a_misspelt_parameter_fails_under_papermill(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'minutes'"):
        papermill.execute_notebook(NOTEBOOKS / "04_train_trinet.ipynb", None, {"minuts": 5}, cwd=tmp_path)


def test_evaluation_under_papermill(trained, folder, tmp_path):
    (tmp_path / "metrics.json").write_text("older")
    parameters = dict(dataset=str(folder), checkpoint=str(trained), output_dir=".")
    papermill.execute_notebook(NOTEBOOKS / "05_evaluate.ipynb", None, parameters, cwd=tmp_path)
    metrics, errors = json.loads((tmp_path / "metrics.json").read_text()), hptools.evaluate(trained, folder).errors
    assert metrics["count"] == 4
    assert {name: metrics[name] for name in errors} == pytest.approx(errors.mean().to_dict(), abs=1e-3)
    assert (tmp_path / "metrics.old1.json").read_text() == "older"


def test_a_slider_redraws_the_gimbal():
    slider, picture = widgets.sliders(plots.gimbal, yaw=(0, -90, 90, 5)).children
    before = bytes(picture.value)
    slider.value = 90
    assert bytes(picture.value) != before
    assert "locked" in plots.gimbal(10, 90, 0).axes[0].get_title()
    assert "55° apart" in plots.gimbal(10, 35, 20).axes[0].get_title()


def direction(line):
    start, end = line.get_xydata()
    return end - start


def lost_axis_marks(*angles):
    return [line for line in plots.gimbal(*angles).axes[0].lines if line.get_linestyle() == "--"]


@pytest.mark.parametrize("yaw", [90, -90])
@pytest.mark.parametrize("pitch, roll", [(0, 0), (10, 0), (70, 40), (-125, 90), (180, -15)])
def test_the_gimbal_marks_the_axis_that_no_slider_turns_about(pitch, yaw, roll):
    angles = np.array([pitch, yaw, roll])
    turns = hptools.euler_to_matrix(angles + np.eye(3)) @ hptools.euler_to_matrix(angles).T
    _, sizes, directions = np.linalg.svd(Rotation.from_matrix(turns).as_rotvec(degrees=True))
    assert sizes[1] > 0.9 and sizes[2] < 1e-9  # so just one axis is lost, the last of the directions

    # At rest the pins lie along x, y and z, which shows how the picture projects a direction.
    pins = [line for line in plots.gimbal().axes[0].lines if len(line.get_xydata()) == 2]
    expected = directions[2] @ np.array([direction(pin) for pin in pins[::2]])
    expected /= np.linalg.norm(expected)
    marks = lost_axis_marks(*angles)
    cosines = [direction(mark) @ expected / np.linalg.norm(direction(mark)) for mark in marks]
    assert sorted(cosines) == pytest.approx([-1, 1], abs=1e-9)  # a half on each side of the head
    assert "lost axis" in [text.get_text() for text in marks[0].axes.get_legend().get_texts()]


@pytest.mark.parametrize("yaw", [0, 85, -95, 180])
def test_a_free_gimbal_has_no_lost_axis(yaw):
    assert not lost_axis_marks(10, yaw, 20)


@pytest.mark.parametrize("name", ["01_gimbal_lock", "04_train_trinet", "05_evaluate", "07_ablations"])
def test_a_lesson_that_trains_uses_its_device(name, tmp_path):
    parameters = dict(device="abacus") | (dict(share=0.02) if name != "01_gimbal_lock" else {})
    with pytest.raises(papermill.PapermillExecutionError, match="the device 'abacus' is not available"):
        papermill.execute_notebook(NOTEBOOKS / f"{name}.ipynb", None, parameters, cwd=tmp_path)


def test_an_upload_stays_in_its_folder(tmp_path):
    button = widgets.upload_button()
    assert widgets.save_upload(button, tmp_path) is None
    button.value = [
        dict(name="../..\\me.JPG", content=memoryview(b"photo"), type="", size=5, last_modified=datetime.now())
    ]
    assert widgets.save_upload(button, tmp_path) == tmp_path / "uploads/me.JPG"
    assert (tmp_path / "uploads/me.JPG").read_bytes() == b"photo"


def test_checkpoints_by_name_and_pattern(trained):
    assert list(lesson.load_checkpoints(f"shipped, {trained.parent}/*.safetensors")) == ["shipped", str(trained)]
    with pytest.raises(hptools.InputError, match="no checkpoint file at none"):
        lesson.load_checkpoints("none/*")


@pytest.mark.parametrize("path", lessons_in(NOTEBOOKS), ids=lambda path: path.stem)
def test_a_committed_lesson_reads_well_on_github(path):
    notebook = nbformat.read(path, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in code for output in cell.outputs]
    kinds = {kind for output in outputs for kind in output.get("data", ())}
    assert path.stat().st_size < 1_000_000 and "widgets" not in notebook.metadata
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert kinds & {"image/png", "image/jpeg"} and kinds <= {"image/png", "image/jpeg", "text/html", "text/plain"}
    assert not any(output.output_type == "error" or output.get("name") == "stderr" for output in outputs)
    assert max(len(cell.source.splitlines()) for cell in code) <= 22
