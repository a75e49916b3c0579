"""From checkpoints to ONNX: the cache, the estimator's use of the file, and the shipping script."""

import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime

import hptools
from hptools.model import export

IMAGE, BOX = hptools.render_heads(np.eye(3)).images[0], (24, 30, 70, 78)


def test_an_exported_file_is_all_that_the_estimator_needs(trained, tmp_path):
    exported = hptools.PoseEstimator(hptools.export_onnx(trained, tmp_path / "mine.ONNX"))
    assert exported.crop == hptools.Checkpoint.load(trained).crop
    assert np.array_equal(
        exported.predict(IMAGE, BOX).angles, hptools.PoseEstimator(trained).predict(IMAGE, BOX).angles
    )


def test_a_damaged_export_is_made_again(trained, cache, monkeypatch):
    exports = iter([b"first graph", b"second graph"])
    monkeypatch.setattr(export, "_export", lambda checkpoint: next(exports))
    assert export.onnx_graph(trained) == export.onnx_graph(trained) == b"first graph"
    (cached,) = (cache / "onnx").iterdir()
    cached.write_bytes(cached.read_bytes().replace(b"first", b"fir5t"))
    assert export.onnx_graph(trained) == export.onnx_graph(trained) == b"second graph"


def test_each_answer_of_a_network_is_an_output(trained):
    class Talkative(hptools.TriNet):
        def answer(self, images):
            return super().answer(images) | {"brightness": images.float().mean()}

    checkpoint = replace(hptools.Checkpoint.load(trained), model=Talkative(widths=(8, 8, 8, 8), depths=(0, 0, 0)))
    session = onnxruntime.InferenceSession(export.onnx_graph(checkpoint))
    assert session.run(["brightness"], {"crop": np.full((1, 1, 64, 64), 7, np.uint8)}) == [7]


def test_the_shipping_script(trained, heads, tmp_path, monkeypatch):
    monkeypatch.setattr(hptools, "prepare", lambda dataset, rule: heads)
    monkeypatch.setattr(sys, "argv", ["ship_model.py", str(trained), "rendered", "--into", str(tmp_path)])
    runpy.run_path(Path(__file__).parents[2] / "model_scripts/ship_model.py", run_name="__main__")
    assert b"QuantizeLinear" in (tmp_path / "model.onnx").read_bytes()
    int8, exact = (hptools.PoseEstimator(path).predict(IMAGE, BOX) for path in (tmp_path / "model.onnx", trained))
    assert hptools.geodesic(int8.rotations, exact.rotations) < 1
    assert (tmp_path / "model.safetensors").stat().st_size < 0.6 * trained.stat().st_size
