import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from matplotlib import cbook
from PIL import Image
from scipy.spatial.transform import Rotation

import hptools
from hptools.data.renderer import HALF_VIEW

REAL_DATA = os.environ.get("HPTOOLS_DATA")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HPTOOLS_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HPTOOLS_DATA", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HPTOOLS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def real():
    def find(name):
        if not REAL_DATA or not (Path(REAL_DATA) / name).exists():
            pytest.skip(f"needs {name} in the folder that HPTOOLS_DATA names")
        return Path(REAL_DATA) / name

    return find


@pytest.fixture
def rotations():
    return Rotation.from_quat(np.random.default_rng(0).normal(size=(500, 4))).as_matrix()


@pytest.fixture(scope="session")
def heads(private_folders):
    """600 rendered faces of 20 people."""
    return hptools.prepare("rendered", share=0.1)


@pytest.fixture(scope="session")
def trained(heads, tmp_path_factory):
    """The path of a checkpoint that has learnt a little from `heads`."""
    folder = tmp_path_factory.mktemp("trained")
    hptools.train(heads, folder, hptools.Recipe(batch_size=16), epochs=10, device="cpu")
    return folder / "model.safetensors"


@pytest.fixture
def folder(tmp_path):
    """A user's folder: four pictures of two people, and a clean poses.csv."""
    folder = tmp_path / "mine"
    (folder / "img").mkdir(parents=True)
    angles = [(10.5, -20.25, 3), (0, 45, -7.5), (-15, 80, 0.5), (5, -60, 12)]
    drawn = hptools.render_heads(hptools.euler_to_matrix(angles), [0, 0, 1, 1], scenes=range(4))
    lines = ["file,pitch,yaw,roll,x0,y0,x1,y1,person"]
    for number, (pitch, yaw, roll) in enumerate(angles):
        Image.fromarray(drawn.images[number]).save(folder / "img" / f"{number}.png")
        lines.append(f"img/{number}.png,{pitch},{yaw},{roll},24,30,70,78,{['anna', 'bob'][number // 2]}")
    (folder / "poses.csv").write_text("\n".join(lines) + "\n")
    return folder


@pytest.fixture(scope="session")
def marked_heads(heads):
    """`heads` with landmarks, some of them hidden: eyes, nose, corners of the mouth, chin and ears."""
    points = [(-0.26, -0.08, -0.72), (0.26, -0.08, -0.72), (0, 0.23, -0.95), (-0.2, 0.49, -0.72), (0.2, 0.49, -0.72)]
    points += [(0, 0.85, -0.55), (-0.75, 0.05, 0.05), (0.75, 0.05, 0.05)]
    landmarks = 48 + 48 / HALF_VIEW * np.array(points) @ heads.rotations[:, :2].transpose(0, 2, 1)
    landmarks[:, 3:][np.random.default_rng(0).random((len(heads), 5)) < 0.3] = np.nan
    return replace(heads, landmarks=landmarks)


@pytest.fixture(scope="session")
def estimator():
    return hptools.PoseEstimator()


@pytest.fixture(scope="session")
def portraits():
    """Two real people, 160 pixels square, from the public-domain photos of scikit-image and matplotlib."""
    admiral = Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)).crop((80, 40, 450, 410))
    astronaut = Image.fromarray(skimage.data.astronaut()).crop((125, 20, 325, 220))
    return [photo.resize((160, 160)) for photo in (astronaut, admiral)]
