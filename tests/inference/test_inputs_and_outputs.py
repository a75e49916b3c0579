"""What `hptools predict` makes of folders, and where results may go."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest

import hptools
from hptools.cli import main
from hptools.data.folders import list_files

BOX = ["--box", "45", "45", "115", "120"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs links, pipes and devices")


@pytest.fixture
def album(portraits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("album/trip").mkdir(parents=True)
    for name in ("a.jpg", "trip/b.jpg"):
        portraits[0].save(f"album/{name}")
    return Path("album")


def sources():
    return [Path(source).name for source in pd.read_csv("poses.csv")["source"]]


def test_nothing_is_passed_over_without_a_word(album, portraits, capsys):
    (album / "notes.txt").touch()
    portraits[0].save(album / "raw.DNG", "tiff")
    assert main(["predict", "album", *BOX]) == 1
    message = capsys.readouterr().err
    assert "notes.txt" in message and "raw.DNG cannot be read as an image: it is a camera's raw file" in message
    assert sources() == ["a.jpg", "b.jpg"]


def test_an_unreadable_subfolder_is_named(album, monkeypatch, capsys):
    scandir = os.scandir

    def refusing(path):  # permissions would not stop root
        if Path(path).name == "trip":
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert main(["predict", "album", *BOX]) == 1
    assert "trip cannot be read: Permission denied" in capsys.readouterr().err
    assert sources() == ["a.jpg"]
    with pytest.raises(hptools.InputError, match="trip cannot be read"):
        hptools.SSIMGallery.from_folder(album)


def test_drawn_copies_are_no_inputs_wherever_they_went(album):
    for draw in (["--draw", "album/drawn"], ["--draw", "album/drawn"], ["--draw", "elsewhere"], []):
        assert main(["predict", "album", *BOX, *draw]) == 0
        assert sources() == ["a.jpg", "b.jpg"]


@posix_only
def test_links_that_loop_are_not_followed(album, tmp_path):
    for name, target in {"one": ".", "two": ".", "trip/up": "..", "trip/far": "../..", "alias": "trip"}.items():
        (album / name).symlink_to(target)
    assert list_files(album) == (["a.jpg", "alias/b.jpg", "trip/b.jpg"], [])
    for here in range(12):
        (tmp_path / f"web/{here}").mkdir(parents=True)
        (tmp_path / f"web/{here}/file").touch()
        for there in range(12):
            (tmp_path / f"web/{here}/to{there}").symlink_to(f"../{there}")
    assert 12 <= len(list_files(tmp_path / "web")[0]) <= 12 * 12


def test_a_folder_is_never_taken_for_a_file(album, capsys):
    before = sorted(Path().rglob("*"))
    for out in ("album", "album/", "new/"):
        assert main(["export", "--out", out]) == main(["predict", "album", "--out", out, *BOX]) == 1
        assert capsys.readouterr().err.count("is a folder") == 2
    with pytest.raises(hptools.InputError, match="album is a folder"):
        hptools.Checkpoint.load().save(album)
    assert sorted(Path().rglob("*")) == before


@posix_only
@pytest.mark.parametrize("command", [["predict", "album", *BOX], ["export"]])
def test_a_pipe_is_written_into(album, command):
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe").read_bytes()), daemon=True)
    reader.start()
    assert main([*command, "--out", "pipe"]) == main([*command, "--out", "file"]) == 0
    reader.join(10)
    assert Path("pipe").is_fifo() and received == [Path("file").read_bytes()]


@posix_only
def test_standard_output_gets_the_table_alone(album):
    command = [sys.executable, "-c", "import hptools.cli; hptools.cli.main()", "predict", "album", *BOX]
    with open("redirected.csv", "w") as file:
        subprocess.run([*command, "--out", "/dev/fd/1"], stdout=file, check=True)
    assert main(["predict", "album", *BOX]) == 0
    piped = subprocess.check_output([*command, "--out", "/dev/fd/1"])
    assert piped == Path("redirected.csv").read_bytes() == Path("poses.csv").read_bytes()
    command[command.index("album")] = "/dev/fd/0"
    from_a_pipe = subprocess.check_output([*command, "--out", "/dev/fd/1"], input=(album / "a.jpg").read_bytes())
    assert from_a_pipe.splitlines()[1] == piped.splitlines()[1].replace(b"album/a.jpg", b"/dev/fd/0")
