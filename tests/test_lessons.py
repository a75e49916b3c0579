import json
from datetime import datetime
from pathlib import Path

import nbformat
import pandas as pd
import papermill
import pytest

import hptools
from hptools import lesson, plots, runner, widgets
from hptools.cli import main


@pytest.mark.parametrize("preset", runner.PRESETS)
def test_presets_name_real_parameters(preset, tmp_path):
    for notebook, parameters in runner.lesson_parameters(preset, tmp_path).items():
        assert set(parameters) <= set(papermill.inspect_notebook(str(notebook)))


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
        papermill.execute_notebook(runner.NOTEBOOKS / "04_train_trinet.ipynb", None, {"minuts": 5}, cwd=tmp_path)


def test_evaluation_under_papermill(trained, folder, tmp_path):
    (tmp_path / "metrics.json").write_text("older")
    parameters = dict(dataset=str(folder), checkpoint=str(trained), output_dir=".")
    papermill.execute_notebook(runner.NOTEBOOKS / "05_evaluate.ipynb", None, parameters, cwd=tmp_path)
    metrics, errors = json.loads((tmp_path / "metrics.json").read_text()), hptools.evaluate(trained, folder).errors
    assert metrics["count"] == 4
    assert {name: metrics[name] for name in errors} == pytest.approx(errors.mean().to_dict(), abs=1e-3)
    assert (tmp_path / "metrics.old1.json").read_text() == "older"


def test_run_stops_at_a_failing_lesson(tmp_path, monkeypatch, capsys):
    (tmp_path / "presets").mkdir()
    (tmp_path / "presets/offline.yaml").write_text("{}")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    for name, code in {"01_good": "open(output_dir, 'w').close()", "02_bad": "1 / 0", "03_later": ""}.items():
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)], metadata=kernel)
        nbformat.write(notebook, tmp_path / f"{name}.ipynb")
    monkeypatch.setattr(runner, "NOTEBOOKS", tmp_path)
    assert main(["run", "--out", str(tmp_path / "out")]) == 1
    assert "02_bad failed at In [2]: ZeroDivisionError" in capsys.readouterr().err
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["01_good", "01_good.ipynb", "02_bad.ipynb"]


def test_run_looks_for_its_data_first(tmp_path, capsys):
    assert main(["run", "--preset", "real", "--out", str(tmp_path / "out")]) == 1
    assert "hptools data pointing04" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_slider_redraws_the_gimbal():
    slider, picture = widgets.sliders(plots.gimbal, yaw=(0, -90, 90, 5)).children
    before = bytes(picture.value)
    slider.value = 90
    assert bytes(picture.value) != before
    assert "locked" in plots.gimbal(10, 90, 0).axes[0].get_title()
    assert "55° apart" in plots.gimbal(10, 35, 20).axes[0].get_title()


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
