"""Kills, interrupts, full disks and rivals: nothing that was good is lost."""

import json
import random
import shutil
import signal
import struct
import subprocess
import sys
import threading
import time
import zipfile
import zlib
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from test_training import QUICK, files_in, interrupt, linux_only, same_weights

import hptools
from hptools.course import NOTEBOOKS
from hptools.training import loop

CHANCE = random.Random(0)
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, "it ended before the fault"
        time.sleep(0.005)


def kill_soon_after(condition, code, seconds):
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        try:
            wait_for(condition, process)
            time.sleep(CHANCE.uniform(0, seconds))
            assert process.poll() is None, "it ended before the fault"
        finally:
            process.kill()


def papermill(lesson, folder, name, **parameters):
    command = [sys.executable, "-m", "papermill", NOTEBOOKS / f"{lesson}.ipynb", f"{name}.ipynb"]
    return subprocess.Popen([*command, "-y", json.dumps(parameters | {"output_dir": name})], cwd=folder)


@contextmanager
def disk_that_holds(size):
    import resource

    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.fixture
def run(heads, monkeypatch, tmp_path):
    monkeypatch.setattr(loop, "pause", lambda *_: 0)

    def run(recipe=QUICK, folder=tmp_path, **settings):
        return hptools.train(heads[:150], folder, recipe, **dict(epochs=3, device="cpu") | settings)

    return run


def test_killed_training_goes_on_and_equals_an_unbroken_run(run, tmp_path):
    unfinished, steps = tmp_path / "unfinished.safetensors", [0]
    code = f"""
import hptools, hptools.training.loop
hptools.training.loop._LONGEST_UNSAVED_SECONDS = 0  # so that a kill is likely to meet a save
faces, recipe = hptools.prepare("rendered", share=0.1)[:150], hptools.Recipe({QUICK.network}, batch_size=32)
hptools.train(faces, {str(tmp_path)!r}, recipe, epochs=40, device="cpu")
"""

    def saved_step():
        return hptools.Checkpoint.load(unfinished).run["step"] if unfinished.exists() else 0

    for _ in range(3):
        kill_soon_after(lambda: saved_step() > steps[-1], code, 0.15)
        steps.append(saved_step())
    resumed = run(epochs=40, on_report=lambda history: steps.append(history[-1]["step"]))
    assert steps == sorted(set(steps))
    assert files_in(tmp_path) == ["model.safetensors"]
    assert same_weights(resumed, run(epochs=40, folder=tmp_path / "unbroken"))


@posix_only
def test_an_interrupted_kernel_goes_on(heads, tmp_path):
    from jupyter_client.manager import run_kernel

    cell = f"""
import hptools
steps, faces, recipe = [], hptools.prepare("rendered", share=0.1), hptools.Recipe({QUICK.network})
hptools.train(faces, {str(tmp_path)!r}, recipe, minutes=0.1, on_report=lambda h: steps.append(h[-1]["step"]))
"""
    with run_kernel() as kernel:
        request = kernel.execute(cell)
        wait_for((tmp_path / "unfinished.safetensors").exists, kernel.parent.provisioner.process)
        kernel.parent.signal_kernel(signal.SIGINT)
        replies = iter(lambda: kernel.get_shell_msg(timeout=60), None)  # those from its start may still be queued
        reply = next(one for one in replies if one["parent_header"]["msg_id"] == request)
        assert reply["content"]["ename"] == "KeyboardInterrupt"
        before = hptools.Checkpoint.load(tmp_path / "unfinished.safetensors").run["history"]
        assert kernel.execute(cell, reply=True, timeout=120)["content"]["status"] == "ok"
    after = hptools.Checkpoint.load(tmp_path / "model.safetensors").run["history"]
    assert len(after) > len(before) and after[: len(before)] == before


def test_killed_preparation_leaves_no_half_set(heads, cache):
    code = "import hptools; hptools.prepare('rendered', share=0.5)"
    kill_soon_after(lambda: any(cache.rglob("crops.npy")), code, 0.5)
    assert not any(cache.rglob("manifest.json"))
    assert np.abs(hptools.prepare("rendered", share=0.5).crops(slice(600)) - heads.crops().astype(int)).max() <= 1
    assert len(list(cache.rglob("crops.npy"))) == 1


def test_a_killed_download_is_never_taken_for_the_set(folder, tmp_path, monkeypatch):
    with open(shutil.make_archive(folder, "zip", folder), "rb") as file:
        archive, stall, data = file.read(), threading.Event(), tmp_path / "data"

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(archive)))
            self.end_headers()
            self.wfile.write(archive if stall.is_set() else archive[: CHANCE.randrange(20_000, len(archive))])
            stall.wait(60)

    monkeypatch.setenv("HPTOOLS_DATA", str(data))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        code = f"""
import dataclasses, hptools.data.catalogue as sets
sets.download(dataclasses.replace(sets.PUBLIC_SETS["aflw2000"], url="http://127.0.0.1:{server.server_port}"))
"""
        kill_soon_after(lambda: any(path.stat().st_size for path in data.glob("*/*")), code, 0.1)
        with pytest.raises(hptools.InputError, match="hptools data aflw2000"):
            hptools.prepare("aflw2000")
        stall.set()
        subprocess.run([sys.executable, "-c", code], check=True)
        server.shutdown()
    assert files_in(data) == ["AFLW2000-3D.zip"] and (data / "AFLW2000-3D.zip").read_bytes() == archive


@posix_only
def test_a_full_disk_during_training(run, tmp_path):
    older = run(seed=1)
    with pytest.raises(KeyboardInterrupt):
        run(on_report=interrupt)
    with pytest.raises(OSError, match=r"unfinished\.safetensors"), disk_that_holds(200_000):
        run(on_report=lambda history: None)
    assert sorted(files_in(tmp_path)) == ["model.safetensors", "unfinished.safetensors"]
    assert same_weights(hptools.Checkpoint.load(tmp_path / "model.safetensors"), older)
    assert hptools.Checkpoint.load(tmp_path / "unfinished.safetensors").run["step"] == 4


@posix_only
def test_a_full_disk_during_preparation(folder, cache):
    before = hptools.prepare(folder).crops()
    (manifest,) = cache.rglob("manifest.json")
    (folder / "notes.txt").touch()
    with pytest.raises(OSError, match="mine"), disk_that_holds(20_000):
        hptools.prepare(folder)
    assert np.array_equal(hptools.FaceSet.load(manifest.parent).crops(), before)
    assert np.array_equal(hptools.prepare(folder).crops(), before)


def test_two_papermill_runs_prepare_one_set(tmp_path, cache):
    runs = [papermill("03_prepare_datasets", tmp_path, name, share=0.3) for name in "ab"]
    assert [one.wait(300) for one in runs] == [0, 0]
    assert [json.loads((tmp_path / name / "dataset.json").read_text())["count"] for name in "ab"] == [1800, 1800]
    assert len(list(cache.rglob("crops.npy"))) == 1


def test_divergence_keeps_the_last_good_save(run, tmp_path, monkeypatch):
    monkeypatch.setattr(hptools.Recipe, "rate_factor", lambda self, progress: 1e35 if progress > 0.5 else 1)
    with pytest.raises(hptools.InputError, match="diverged"):
        run()
    saved = hptools.Checkpoint.load(tmp_path / "unfinished.safetensors")
    assert saved.run["step"] >= 4 and all(values.isfinite().all() for values in saved.model.state_dict().values())


def test_a_second_training_in_one_folder_is_refused(run, tmp_path):
    def rival(history):
        with pytest.raises(hptools.InputError, match="another training is writing"):
            run(replace(QUICK, alpha=0))

    assert same_weights(run(on_report=rival), run(folder=tmp_path / "alone"))


@linux_only
def test_lesson_4_in_two_processes(heads, tmp_path):
    assert papermill("04_train_trinet", tmp_path, "run", share=0.1, epochs=1, processes=2, device="cpu").wait(400) == 0
    assert sorted(files_in(tmp_path / "run")) == ["model.safetensors", "training.json"]
    assert hptools.Checkpoint.load(tmp_path / "run/model.safetensors").run["settings"]["processes"] == 2


@linux_only
def test_an_error_in_another_process_reaches_the_caller(run):
    with pytest.raises(hptools.InputError, match="diverged"):
        run(replace(QUICK, learning_rate=1e30), processes=2)


@pytest.mark.parametrize("name", ["../escaped.txt", "/escaped.txt", "C:\\escaped.txt", "img\\..\\..\\escaped.txt"])
def test_a_zip_whose_paths_leave_its_folder(folder, name):
    with zipfile.ZipFile(archive := shutil.make_archive(folder, "zip", folder), "a") as files:
        files.writestr(name, "")
    with pytest.raises(hptools.InputError, match=r"mine\.zip.*leaves its folder"):
        hptools.prepare(archive)


def test_a_picture_past_the_pixel_limit(estimator, folder):
    png = (folder / "img/0.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 13_400, 13_400) + png[24:29]
    (folder / "img/0.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    for read in (lambda: estimator.predict(folder / "img/0.png"), lambda: hptools.prepare(folder)):
        with pytest.raises(hptools.InputError, match=r"0\.png.*exceeds limit"):
            read()


def test_a_cut_or_foreign_gallery(trained, tmp_path):
    whole = hptools.SSIMGallery(np.zeros((2, 16, 16), np.uint8)).save(tmp_path / "gallery").read_bytes()
    for content in (whole[:-10], trained.read_bytes(), b"", b"PK\3\4" + bytes(100)):
        (tmp_path / "other").write_bytes(content)
        with pytest.raises(hptools.InputError, match="other cannot be opened as an hptools gallery"):
            hptools.SSIMGallery.load(tmp_path / "other")
