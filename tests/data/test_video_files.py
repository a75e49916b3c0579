"""Videos as cameras, editors and broken copies leave them."""

import gc
import itertools
from fractions import Fraction

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import hptools
from hptools.data.video import is_video, read_video

NOISE = np.random.default_rng(0).integers(0, 60, (48, 64, 3))
B_FRAMES = {"x264-params": "bframes=3:b-adapt=0"}


def brightening(count):
    return [Image.fromarray((np.roll(NOISE, n, 0) + 3 * n).astype(np.uint8)) for n in range(count)]


def write(path, codec="libx264", count=40, options=None, sound_seconds=0, times=None, prepare=lambda stream: None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options, width=64, height=48)
        sound = container.add_stream("mp2", 48_000) if sound_seconds else None
        prepare(stream)
        for number, picture in enumerate(brightening(count)):
            frame = av.VideoFrame.from_image(picture)
            frame.pts, frame.time_base = times[number] if times else number, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 96_000 * sound_seconds), np.int16), layout="stereo")
            silence.sample_rate, silence.pts = 48_000, 0
            container.mux([*sound.encode(silence), *sound.encode()])
    return path


def times_of(path):
    return [time for time, _ in read_video(path)]


@pytest.mark.parametrize("suffix", ["avi", "asf", "flv", "h264", "mkv", "mp4", "ts", "vob"])
def test_b_frames_come_in_order_at_even_times(tmp_path, suffix):
    times, images = zip(*read_video(write(tmp_path / f"a.{suffix}", options=B_FRAMES)), strict=True)
    assert_allclose(times, np.arange(40) / 25, atol=1e-3)
    assert (np.diff(np.mean(images, (1, 2, 3))) > 0).all()


@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
def test_a_pause_in_the_recording_is_kept(tmp_path, suffix):
    assert_allclose(times_of(write(tmp_path / f"a.{suffix}", count=4, times=[0, 1, 500, 502])), [0, 0.04, 20, 20.08])


def test_joined_streams_go_on_in_time(tmp_path):
    (tmp_path / "joined.ts").write_bytes(3 * write(tmp_path / "part.ts", options=B_FRAMES).read_bytes())
    assert_allclose(times_of(tmp_path / "joined.ts"), np.arange(120) / 25, atol=1e-3)


@pytest.mark.parametrize(("degrees", "mirrored"), list(itertools.product([0, 90, 180, -90], [False, True])))
def test_all_eight_orientations(tmp_path, degrees, mirrored):
    ((_, stored),) = read_video(write(tmp_path / "plain.mp4", count=1))
    path = write(tmp_path / "a.mp4", count=1, prepare=lambda stream: stream.set_display_rotation(degrees, mirrored))
    ((_, shown),) = read_video(path)
    turned = np.rot90(stored, degrees // 90)
    assert np.array_equal(shown, np.fliplr(turned) if mirrored else turned)


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "libx264"), ("a.webm", "libvpx"), ("a.avi", "mpeg4")])
def test_a_file_that_stops_early_gives_its_start_and_an_error(tmp_path, name, codec):
    path = write(tmp_path / name, codec, count=60)
    assert len(times_of(path)) == 60
    with av.open(str(path)) as container:
        middle = [packet.pos for packet in container.demux()][30]
    path.write_bytes(path.read_bytes()[: middle - 8])  # between two packets, where no decoder notices
    frames = read_video(path)
    assert len(list(itertools.islice(frames, 25))) == 25
    with pytest.raises(
        hptools.InputError, match=rf"{name} cannot be read past frame \d+: it ends after 1\.\d of its 2.4"
    ):
        list(frames)


@pytest.mark.parametrize("suffix", ["mkv", "avi", "mp4"])
def test_sound_may_outlast_the_pictures(tmp_path, suffix):
    assert len(times_of(write(tmp_path / f"a.{suffix}", sound_seconds=5))) == 40


def test_tags_need_not_be_utf_8(tmp_path):
    path = write(tmp_path / "a.avi", prepare=lambda stream: stream.container.metadata.update(title="Mxller"))
    path.write_bytes(path.read_bytes().replace(b"Mxller", "Müller".encode("cp1252")))
    assert len(times_of(path)) == 40


@pytest.mark.parametrize("suffix", ["webp", "png", "avif", "tiff"])
def test_animations_and_pages_give_every_picture(estimator, tmp_path, caplog, suffix):
    first, *others = brightening(40)[::13]
    first.save(path := tmp_path / f"a.{suffix}", save_all=True, append_images=others, duration=[100, 300, 100, 100])
    first.save(still := tmp_path / f"still.{suffix}")
    assert is_video(path) and not is_video(still)
    times, images = zip(*read_video(path), strict=True)
    assert_allclose(times, range(4) if suffix == "tiff" else [0, 0.1, 0.4, 0.5])
    assert_allclose(np.diff(np.mean(images, (1, 2, 3))), 39, atol=2)
    assert len(estimator.predict(path, (0, 0, 40, 40))) == 1
    assert "holds several pictures" in caplog.text


def test_a_phones_second_picture_is_no_animation(tmp_path):
    first, second = brightening(2)
    first.save(tmp_path / "a.jpg", "mpo", save_all=True, append_images=[second])
    assert not is_video(tmp_path / "a.jpg")


def test_b_frames_that_were_copied_out_of_an_avi(tmp_path):
    with av.open(str(write(tmp_path / "a.avi", options=B_FRAMES))) as avi, av.open(str(tmp_path / "a.mkv"), "w") as mkv:
        stream = mkv.add_stream_from_template(avi.streams.video[0])
        for packet in filter(lambda packet: packet.size, avi.demux()):
            packet.stream = stream
            mkv.mux(packet)
    assert_allclose(times_of(tmp_path / "a.mkv"), np.arange(40) / 25, atol=1e-3)


def test_frames_are_freed_without_the_collector(tmp_path):
    def alive():
        return sum(type(one) is av.VideoFrame for one in gc.get_objects())

    path = write(tmp_path / "a.mp4", prepare=lambda stream: stream.set_display_rotation(90))
    gc.disable()
    try:
        before = alive()
        assert len(times_of(path)) == 40 and alive() - before < 5
    finally:
        gc.enable()
