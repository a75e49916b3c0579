"""Poses as the frames come: the filter, and `hptools predict` on pipes and streams."""

import io
import signal
import socket
import subprocess
import sys
import threading
import time

import av
import numpy as np
import pandas as pd
import pytest
import video as measures
from numpy.testing import assert_allclose

import hptools
from hptools.cli import main
from hptools.data.video import read_video, shown_address
from hptools.inference.steadying import Steadier


def steadied(rotations, uncertainty=8.0, rate=30):
    steady, found = Steadier(), []
    for number, (one, doubt) in enumerate(zip(rotations, np.broadcast_to(uncertainty, len(rotations)), strict=True)):
        poses = hptools.Poses.of(one[None], np.zeros((1, 4)))
        poses.uncertainty[:] = doubt
        found.append(steady(poses, number / rate).rotations[0])
    return np.array(found)


@pytest.mark.parametrize("uncertainty", [8, np.nan])
def test_a_still_head_trembles_less_and_a_turn_is_followed(uncertainty):
    true = hptools.euler_to_matrix([(10, 60 + 3 * np.clip(n - 40, 0, 20), 15) for n in range(80)])  # through yaw 90°
    noisy = true @ hptools.euler_to_matrix(np.random.default_rng(0).normal(0, 0.3, (80, 3)))
    found = steadied(noisy, uncertainty)
    assert measures.jitter(found[:40]) < 0.5 * measures.jitter(noisy[:40])
    assert hptools.geodesic(found, true).max() < 3  # less than a frame behind


@pytest.mark.parametrize("rate", [12.5, 30])
def test_one_frame_cannot_throw_it_and_two_can_move_it(rate):
    ahead, aside = hptools.euler_to_matrix([(0, 0, 0), (0, 45, 0)])
    stray = np.array([ahead] * 9 + [aside] + [ahead] * 9)
    doubted, trusted = (hptools.geodesic(steadied(stray, [8] * 9 + [u] + [8] * 9, rate), ahead) for u in (30, 8))
    assert doubted.max() < 1 and trusted.max() < 110 / rate
    assert hptools.geodesic(steadied([ahead] * 9 + [aside] * 2, rate=rate)[-1], aside) < 1


@pytest.mark.parametrize("upright", [False, True])
@pytest.mark.parametrize("place", [260, 400, 560, 800])  # the strips' edges are at 288, 384, 576 and 672
def test_strips_find_a_face_that_fades_in_anywhere(estimator, portraits, monkeypatch, place, upright):
    searched, find = [], estimator.finder.find
    monkeypatch.setattr(estimator.finder, "find", lambda image, size: searched.append(image.size) or find(image, size))
    live, frame = estimator.live(), np.full((160, 960, 3), 128, np.uint8)
    frame[:, :160], shown = portraits[0], np.rot90(frame) if upright else frame
    for number in range(80):
        frame[:, place : place + 160] = 128 + min(number / 50, 1) * (np.asarray(portraits[1]) - 128.0)
        poses = live.update(shown, number / 30)
    assert searched[0] == frame.size and searched[1:] == [0.4 * frame.size] * (len(searched) - 1)
    monkeypatch.undo()
    assert poses.faces.tolist() == [0, 1]
    assert_allclose(np.sort(poses.boxes, 0), np.sort(estimator.predict(shown).boxes, 0), atol=5)


def test_update_answers_for_its_own_frame_from_one_reused_array(estimator, portraits):
    live, frame = estimator.live(hptools.Camera(500)), np.empty((200, 640, 3), np.uint8)
    for number in range(12):
        frame[:] = 128
        if 3 <= number < 9:
            frame[20:180, 10 * number : 10 * number + 160] = portraits[0]
        poses = live.update(frame, number / 30)
        assert poses.faces.tolist() == [0] * (3 <= number < 9)
        alone = estimator.predict(frame, camera=hptools.Camera(500))
        assert_allclose(poses.boxes, alone.boxes, atol=4)
        assert (hptools.geodesic(poses.camera_rotations, alone.camera_rotations) < 2).all()
    with pytest.raises(hptools.InputError, match="came after"):
        live.update(frame, 0.1)


def test_jitter_and_lag_on_real_clips(estimator, real):
    assert measures.jitter(measures.live(estimator, real("head-still.mp4"))) <= 0.35
    times = np.array([seconds for seconds, _ in read_video(real("head-turn.mp4"))])
    raw, steady = (measures.live(estimator, real("head-turn.mp4"), steady=choice) for choice in (False, True))
    assert measures.lag(times, raw, steady) <= 0.06


@pytest.fixture(scope="module")
def broadcast(portraits):
    """30 frames as an MPEG transport stream."""
    with av.open(content := io.BytesIO(), "w", "mpegts") as container:
        stream = container.add_stream("libx264", 30, {"tune": "zerolatency", "g": "1"}, width=160, height=160)
        for _ in range(30):
            container.mux(stream.encode(av.VideoFrame.from_image(portraits[0])))
    return content.getvalue()


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_rows_come_while_a_pipe_is_open_and_ctrl_c_ends_it(broadcast, tmp_path):
    out, start = tmp_path / "poses.csv", "import sys, hptools.cli; sys.exit(hptools.cli.main())"
    start = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {start}"  # as in a terminal
    command = [sys.executable, "-c", start, "predict", "-", "--out", out, "--draw", tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as running:
        running.stdin.write(broadcast)
        running.stdin.flush()
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and not (out.exists() and out.read_text().count("\n") > 26):
            time.sleep(0.05)
        running.send_signal(signal.SIGINT)  # the pipe is still open, and has stalled
        assert running.wait(30) == 0
        said = running.stdout.read().decode()
    table = pd.read_csv(out)
    assert "Wrote" in said and "Traceback" not in said
    assert len(table) >= 26 and table["frame"].tolist() == list(range(len(table))) and table.notna().all(axis=None)
    assert len(list(read_video(tmp_path / "live.pose.mp4"))) >= 25


def test_a_stream_on_this_computer(broadcast, tmp_path, capsys):
    def serve():
        with server.accept()[0] as client:
            client.sendall(broadcast)

    with socket.create_server(("127.0.0.1", 0)) as server:
        command = ["predict", f"tcp://127.0.0.1:{server.getsockname()[1]}", "--out", str(tmp_path / "poses.csv")]
        threading.Thread(target=serve, daemon=True).start()
        assert main(command) == 0
    assert main([*command, "--format", "tape"]) == 1
    assert "tape" in capsys.readouterr().err
    assert_allclose(pd.read_csv(tmp_path / "poses.csv")["time"], np.arange(30) / 30, atol=1e-3)


def test_a_password_is_not_written():
    assert shown_address("rtsp://me:p@ss@camera.local/a@b") == "rtsp://camera.local/a@b"
