"""Installs the last commit into a new virtual environment, away from the checkout, and tries the commands there.

It downloads PyTorch, so it is not part of `make test`.
"""

import argparse
import csv
import os
import subprocess
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--git", action="store_true", help="install from the git URL, not from a built wheel")
    parser.add_argument("--oldest", action="store_true", help="take every lower bound, and run the unit tests too")
    given = parser.parse_args()
    folder, url = given.folder.resolve(), f"git+{CHECKOUT.as_uri()}"
    venv.create(folder / "venv", with_pip=True, symlinks=os.name != "nt")
    programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    settings = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "HPTOOLS_CACHE": str(folder / "cache")}

    def run(program, *arguments):
        subprocess.run([programs / program, *arguments], cwd=folder, env=os.environ | settings, check=True)

    bounds = (CHECKOUT / "requirements.txt").read_text()
    (folder / "bounds.txt").write_text(bounds.replace(">=", "==") if given.oldest else bounds)
    if not given.git:
        run("pip", "wheel", "--quiet", "--no-deps", url)
    package = url if given.git else max(folder.glob("hptools-*.whl"))
    run("pip", "install", "--quiet", "--no-compile", "--constraint", "bounds.txt", package, "pytest", "roma")

    run("python", "-c", "import skimage.data, skimage.io; skimage.io.imsave('me.jpg', skimage.data.astronaut())")
    run("hptools", "predict", "me.jpg", "--out", "poses.csv")
    with open(folder / "poses.csv") as table:
        assert [abs(float(row["yaw"])) < 20 for row in csv.DictReader(table)] == [True]
    run("hptools", "course", "class")
    assert len(list((folder / "class").glob("*.ipynb"))) == 9
    run("hptools", "run", "0", "2", "--out", "outputs")
    assert (folder / "outputs/index.html").exists()
    if given.oldest:
        run("pytest", "-q", "-p", "no:cacheprovider", CHECKOUT / "tests", f"--ignore={CHECKOUT}/tests/test_browser.py")
    print("The installed package works.")
