import shutil

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose
from PIL import Image
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import hptools
from hptools.data.readers import read_labels
from hptools.data.sources import open_source


@pytest.fixture
def lp(tmp_path):
    """300W-LP's layout: three views and their mirrors, of three faces in two photos."""
    root = tmp_path / "300W_LP"
    for part in ("AFW", "AFW_Flip", "landmarks/AFW"):
        (root / part).mkdir(parents=True)
    for number, name in enumerate(f"AFW_{face}_{view}" for face in ("7_1", "7_2", "8_1") for view in range(3)):
        for part in ("AFW", "AFW_Flip"):
            Image.new("RGB", (450, 450), (20 * number,) * 3).save(root / part / f"{name}.jpg", comment=part + name)
            fields = {"Pose_Para": np.radians([[10, 95, -5, 0]]), "pt2d": [[20, 60, 40], [30, 35, 70]]}
            scipy.io.savemat(root / part / f"{name}.mat", fields)
        scipy.io.savemat(root / "landmarks/AFW" / f"{name}_pts.mat", {"pts_2d": 0})
    return root


def test_300w_lp_splits_by_source_photo(lp):
    faces = hptools.prepare(lp)
    assert_allclose(faces.angles[0], [10, 95, -5])
    assert_allclose(faces.boxes[0], [20, 30, 60, 70])
    training, validation = hptools.train_validation_split(faces)
    assert sorted([len(training), len(validation)]) == [6, 12]
    assert len(hptools.prepare(lp, share=0.5)) == 9


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda label: label.write_bytes(label.read_bytes()[:150]), "mat is damaged"),
        (lambda label: label.unlink(), "mat is missing"),
        (lambda label: label.with_suffix(".jpg").unlink(), "jpg is missing"),
        (lambda label: scipy.io.savemat(label, {"Pose_Para": [[np.nan] * 3], "pt2d": np.eye(2)}), "mat: .*NaN"),
    ],
)
def test_bad_labels_are_named(lp, harm, message):
    harm(lp / "AFW/AFW_8_1_2.mat")
    with pytest.raises(hptools.InputError, match=f"AFW/AFW_8_1_2.{message}"):
        hptools.prepare(lp)


def test_pointing04_angles_are_azimuth_and_elevation(tmp_path):
    Image.new("RGB", (90, 90)).save(tmp_path / "person03155+30-45.jpg")
    (tmp_path / "person03155+30-45.txt").write_text("person03155+30-45.jpg\n\nFace\n50\n40\n20\n30\n")
    faces = hptools.prepare(tmp_path)
    assert_allclose(faces.rotations[0], Rotation.from_euler("YX", [-45, -30], degrees=True).as_matrix(), atol=1e-12)
    assert (faces.boxes.tolist(), faces.people.tolist()) == ([[40, 25, 60, 55]], ["03"])


def test_biwi_binary_poses(tmp_path):
    folder = tmp_path / "faces_0/15"
    folder.mkdir(parents=True)
    (folder / "frame_00003_rgb.png").touch()
    (folder / "rgb.cal").write_text("500 0 320 0 500 240 0 0 1  0 0 0 0  1 0 0 0 1 0 0 0 1  -20 0 0  640 480")
    np.array([120, -50, 1000, 10, 20, 30], "<f4").tofile(folder / "frame_00003_pose.bin")
    with open_source(tmp_path, tmp_path) as source:
        (face,) = read_labels(source).faces
    expected = Rotation.from_euler("ZYX", [30, 20, 10], degrees=True).as_matrix()
    assert_allclose(hptools.euler_to_matrix(face.angles), expected, atol=1e-12)
    assert_allclose(face.search, [270, 115, 470, 315])
    assert face.person == "03"


def test_real_biwi_takes_the_labelled_head_and_counts_misses(real, tmp_path):
    shutil.unpack_archive(real("biwi-sample.zip"), tmp_path)
    alone = hptools.prepare(tmp_path)
    assert_allclose(alone.angles, [[7.6, 3.3, -1.6], [9.6, -1.2, -1.5], [9.9, -1.4, -1.4]], atol=0.1)

    first = tmp_path / "hpdb/01/frame_00003_rgb.png"
    frame = Image.open(first).convert("RGB")
    frame.paste(frame.crop((260, 170, 420, 340)).resize((240, 255)), (10, 100))  # a larger bystander
    frame.save(first)
    Image.new("RGB", frame.size).save(first.with_name("frame_00166_rgb.png"))
    faces = hptools.prepare(tmp_path)
    assert_allclose(faces.boxes, alone.boxes[[0, 2]], atol=4)
    assert_allclose(faces.crops(1), alone.crops(2))
    assert "1 of 3" in faces.notes[0]


def test_real_aflw2000(real, trained, tmp_path):
    faces = hptools.prepare(real("AFLW2000-3D.zip"))
    summary = hptools.evaluate(trained, faces).summary()
    assert (len(faces), summary["count"], summary["beyond_limit"]) == (2000, 1969, 31)
    with pytest.raises(hptools.InputError, match="testing only"):
        hptools.train(faces, tmp_path, epochs=1)


@pytest.mark.parametrize(
    ("name", "count", "people"),
    [("HeadPoseImageDatabase.tar.gz", 2790, 15), ("300W-LP-sample.zip", 5, 2), ("biwi-faces.zip", 4797, 20)],
)
def test_real_counts(real, name, count, people):
    faces = hptools.prepare(real(name))
    assert (len(faces), len(set(faces.people))) == (count, people)


def test_300w_lp_takes_each_views_own_landmarks(real, tmp_path):
    """The sample has no landmarks folder. A real pt2d stands in, since that of a mirror is known."""
    shutil.unpack_archive(real("300W-LP-sample.zip"), tmp_path)
    with pytest.raises(hptools.InputError, match=r"landmarks/AFW/AFW_134212_1_0_pts\.mat is missing"):
        hptools.prepare(tmp_path, landmarks=True)
    root = tmp_path / "300W_LP"
    for label in [*root.glob("AFW/*.mat"), *root.glob("IBUG/*.mat")]:
        (root / "landmarks" / label.parent.name).mkdir(parents=True, exist_ok=True)
        own = scipy.io.loadmat(label)["pt2d"].T + np.array([0, 7])
        scipy.io.savemat(root / "landmarks" / label.parent.name / f"{label.stem}_pts.mat", {"pts_3d": own})
    faces = hptools.prepare(tmp_path, landmarks=True)
    plain, _, mirrored, _, _ = faces.landmarks - (0, 7)
    assert_allclose(plain, scipy.io.loadmat(root / "AFW/AFW_134212_1_0.mat")["pt2d"].T, atol=1e-4)
    unswapped = scipy.io.loadmat(root / "AFW_Flip/AFW_134212_1_0.mat")["pt2d"].T
    assert cdist(unswapped, mirrored).min(1).max() < 1e-3
    left, right = (
        [0, 7, 17, 21, 31, 36, 37, 40, 48, 50, 59, 60, 67],
        [16, 9, 26, 22, 35, 45, 44, 47, 54, 52, 55, 64, 65],
    )
    assert_allclose(mirrored[left + right], unswapped[right + left], atol=1e-3)
