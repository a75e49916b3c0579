import hashlib
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from hptools.cli import main
from hptools.data.catalogue import PUBLIC_SETS

SCRIPTS = Path(__file__).parents[2] / "data_scripts"


@pytest.fixture
def site(folder, tmp_path, monkeypatch):
    """Serves a small archive on loopback in AFLW2000's place; gives the paths that were asked for."""
    archive, asked = Path(shutil.make_archive(folder, "zip", folder)).read_bytes(), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            body = b"<html>This domain is for sale</html>" if self.path == "/page" else archive
            self.send_response(404 if self.path == "/dead" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:100] if self.path == "/cut" else body)

        def log_message(self, *_):
            pass

    def point_at(path, sha256=None):
        entry = replace(PUBLIC_SETS["aflw2000"], url=f"http://127.0.0.1:{server.server_port}{path}")
        monkeypatch.setitem(PUBLIC_SETS, "aflw2000", replace(entry, sha256=sha256))
        return asked

    point_at.sha256 = hashlib.sha256(archive).hexdigest()
    monkeypatch.setenv("HPTOOLS_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield point_at
        server.shutdown()


def test_download_check_and_prepare_once(site, capsys):
    asked = site("/set.zip", site.sha256)
    assert main(["data", "aflw2000"]) == main(["data", "aflw2000"]) == 0
    assert asked == ["/set.zip"]
    printed = capsys.readouterr()
    assert "AFLW2000-3D.zip: 4 faces" in printed.out
    assert "A whole AFLW2000 has 2,000 pictures" in printed.out
    assert "100%" in printed.err


@pytest.mark.parametrize(("path", "sha256"), [("/dead", None), ("/page", None), ("/cut", None), ("/set", "0" * 64)])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(site, tmp_path, capsys, path, sha256):
    site(path, sha256)
    assert main(["data", "aflw2000"]) == 1
    assert f"save it as {tmp_path / 'data' / 'AFLW2000-3D.zip'}" in capsys.readouterr().err
    assert [path for path in (tmp_path / "data").iterdir() if path.suffix != ".lock"] == []


def test_a_copy_with_the_wrong_checksum_is_kept(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HPTOOLS_DATA", str(tmp_path))
    (tmp_path / "300W-LP.zip").write_text("mine")
    assert main(["data", "300w-lp"]) == 1
    assert "checksum" in capsys.readouterr().err
    assert (tmp_path / "300W-LP.zip").read_text() == "mine"


def test_the_script_for_a_site_that_needs_a_browser():
    done = subprocess.run([sys.executable, SCRIPTS / "get_300w_lp.py"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "with a browser" in done.stderr
    assert "Traceback" not in done.stderr
