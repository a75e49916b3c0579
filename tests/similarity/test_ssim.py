"""SSIM, its baselines, and the gallery."""

import subprocess
import sys

import numpy as np
import pytest
import skimage.data
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.spatial.transform import Rotation
from skimage.metrics import structural_similarity

import hptools
from hptools.data.pose_grid import GRID, read_pose_grid
from hptools.locations import SHIPPED_MODEL
from hptools.similarity import gallery as gallery_module
from hptools.similarity import kernel as ssim_kernel

CAMERA = skimage.data.camera()


def patches(count, height=24, width=31, seed=0):
    corners = np.random.default_rng(seed).integers(80, 110, (count, 2))
    return np.array([CAMERA[top : top + height, left : left + width] for top, left in corners])


def oracle(queries, references, **settings):
    return np.array([[structural_similarity(q, r, **settings) for r in references] for q in queries])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        (dict(size=11), dict(win_size=11)),
        (dict(window="gaussian"), dict(gaussian_weights=True, use_sample_covariance=False)),
        (dict(k1=0.05, k2=0.1), dict(K1=0.05, K2=0.1)),
    ],
)
def test_ssim_is_scikit_images(ours, theirs):
    images = patches(4, 150, 140)
    assert_allclose(hptools.ssim(images[:, None], images, **ours), oracle(images, images, **theirs), atol=1e-7)


def test_maps_exponents_and_the_quality_index():
    a, b = np.random.default_rng(0).integers(60, 120, (2, 20, 20), dtype=np.uint8)
    _, expected = structural_similarity(a, b, full=True)
    luminance, contrast, structure = hptools.ssim_maps(a, b)
    assert_allclose(luminance * contrast * structure, expected[3:-3, 3:-3], atol=1e-9)
    assert hptools.ssim(a, b, exponents=(2, 0.5, 0)) == pytest.approx((luminance**2 * contrast**0.5).mean())
    assert hptools.universal_quality_index(a, b) == pytest.approx(structural_similarity(a, b, K1=0, K2=0))
    assert_allclose(hptools.ssim_maps(a, a + 50)[1:], 1)
    assert_allclose(hptools.ssim_maps(a, 2 * a).structure, 1)
    assert -1 <= hptools.ssim(a, 255 - a, exponents=(1, 1, 0.5)) < -0.5


def test_flat_images():
    black, grey, white = (np.full((9, 9), value, np.uint8) for value in (0, 77, 255))
    for image in (black, grey, white):
        assert hptools.ssim(image, image) == hptools.universal_quality_index(image, image) == pytest.approx(1)
    assert hptools.universal_quality_index(grey, patches(1, 9, 9)[0]) == 0
    assert_allclose(
        hptools.SSIMGallery([black, grey, white]).scores(white), oracle([white], [black, grey, white]), 1e-5
    )


def test_kinds_of_image_agree(tmp_path):
    colour = skimage.data.astronaut()[None, 100:140, 200:250].repeat(2, 0)
    colour[1] = colour[1, ::-1].copy()
    grey = np.array([Image.fromarray(image).convert("L") for image in colour])
    expected = structural_similarity(*grey)
    assert hptools.ssim(*colour) == hptools.ssim(*grey / 255, data_range=1) == pytest.approx(expected)
    assert hptools.ssim(*torch.tensor(grey)).item() == pytest.approx(expected)
    Image.fromarray(colour[0]).save(tmp_path / "a.png")
    gallery = hptools.SSIMGallery(colour[1], data_range=None)
    for query in (colour[0], grey[:1], tmp_path / "a.png", [Image.fromarray(colour[0])], torch.tensor(grey[:1, None])):
        assert_allclose(gallery.scores(query), [[expected]], atol=1e-5)
    assert_allclose(gallery.scores(grey[0].astype(np.uint16) * 257), [[expected]], atol=1e-5)
    assert_allclose(hptools.SSIMGallery(grey[1] / 255, data_range=1).scores(grey[0] / 255), [[expected]], atol=1e-5)


@pytest.mark.parametrize("size", [(7, 7), (7, 40), (40, 7), (64, 64), (71, 203), (288, 384)])
def test_the_kernel_is_scikit_images_at_any_size(size, monkeypatch):
    monkeypatch.setattr(ssim_kernel, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(ssim_kernel, "_TILE", 2**15)
    monkeypatch.setattr(gallery_module, "_CHUNK_PIXELS", 2 * size[0] * size[1])
    bright = np.random.default_rng(0).integers(253, 256, (1, *size), dtype=np.uint8)
    images = np.concatenate([patches(3, *size), bright, 255 - patches(1, *size)])
    assert_allclose(
        hptools.SSIMGallery(images, threads=3).scores(images[::-1]), oracle(images[::-1], images), atol=1e-5
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: hptools.ssim(x[0], x[1, 1:]), "31×24 and 31×23"),
        (lambda x: hptools.ssim(x[0, :6], x[1, :6]), "smaller than the 7×7"),
        (lambda x: hptools.ssim(*x[:2] / 255), "give data_range"),
        (lambda x: hptools.ssim(*x[:2] / 1, data_range=1), "data_range is 1"),
        (lambda x: hptools.ssim(*x[:2] * np.nan, data_range=1), "NaN"),
        (lambda x: hptools.SSIMGallery([]), "empty"),
        (lambda x: hptools.SSIMGallery(x[:0]), "empty"),
        (lambda x: hptools.SSIMGallery(x / 255), "give data_range"),
        (lambda x: hptools.SSIMGallery(x[:, :6]), "smaller than the 7×7"),
        (lambda x: hptools.SSIMGallery([x[0], x[1].T]), "image 1: .*31×24 and 24×31"),
        (lambda x: hptools.SSIMGallery(x).scores(x[0].T), "31×24 and 24×31"),
        (lambda x: hptools.SSIMGallery(x, ["a"]), "3 images need as many labels"),
        (lambda x: hptools.SSIMGallery(x, shift=9), "shift of 9"),
        (lambda x: hptools.SSIMGallery(x, crop=hptools.CropRule()), "image 0: no face"),
        (lambda x: hptools.SSIMGallery(x[0], crop=hptools.CropRule(), boxes=(0, 0, 9, 9)).scores(x), "give boxes"),
        (lambda x: hptools.SSIMGallery(x, list("abc")).classify(x).interpolate(), "numeric labels"),
    ],
)
def test_clear_errors(call, message):
    with pytest.raises(hptools.InputError, match=message):
        call(patches(3))


def test_ranking_and_confidence():
    scores = np.array([[0.2, 0.8, 0.6], [0.5, -0.4, 0.1], [-0.1, -0.2, -0.3], [0, 0, 0]])
    found = hptools.Matches.of(scores, np.array(["a", "b", "c"]), k=2)
    assert found.top.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
    assert found.labels.tolist() == ["b", "a", "a", "a"]
    assert_allclose(found.confidence, [2, 500, 0, 0])
    assert hptools.SSIMGallery(patches(1)).classify(patches(2)[1]).confidence.tolist() == [1]
    assert len(hptools.SSIMGallery(patches(2)).classify([])) == 0


def test_interpolation():
    scores = np.array([[0.9, 0.9, 0.9, 0.1]])
    found = hptools.Matches.of(scores, np.array([(0, 15), (15, 30), (90, 0), (-90, -90)]))
    assert_allclose([found.interpolate()[0], found.interpolate("mean")[0]], [(15, 15), (35, 15)], atol=1e-6)
    across = hptools.Matches.of(scores[:, :2], np.array([(0, 0, 170), (0, 0, -170)])).interpolate("mean")
    assert_allclose(np.abs(across), [(0, 0, 180)], atol=1e-6)


def test_a_shift_finds_a_moved_picture():
    reference, moved = CAMERA[100:140, 200:240], CAMERA[102:142, 199:239]
    scores = [hptools.SSIMGallery(reference, shift=shift).scores([moved, reference]) for shift in (0, 1, 2)]
    assert scores[0][0] < scores[1][0] < 0.9
    assert_allclose(scores[2], 1, atol=1e-6)


def test_baselines():
    a, b = patches(2)
    mse = np.square(a.astype(float) - b).mean()
    scores = {name: hptools.baseline_scores(a[None], np.array([a, b]), name)[0] for name in ("mse", "psnr")}
    assert_allclose([scores["mse"], scores["psnr"]], [(0, mse), (np.inf, 10 * np.log10(255**2 / mse))])
    same, other = hptools.baseline_scores(a[None], np.array([a, b]), "mutual_information")[0]
    assert same == pytest.approx(2) and 1 < other < 1.9


def test_from_a_table_and_back_from_disk(folder, tmp_path):
    gallery = hptools.SSIMGallery.from_folder(folder, given_boxes=True, crop=hptools.CropRule(32), shift=1)
    query = folder / "img/1.png", (24, 30, 70, 78)
    assert gallery.classify(*query).labels.tolist() == [[0, 45, -7.5]]
    loaded = hptools.SSIMGallery.load(gallery.save(tmp_path / "g.safetensors"))
    assert_array_equal(loaded.scores(*query), gallery.scores(*query))
    assert_array_equal(loaded.labels, gallery.labels)
    (tmp_path / "short").write_bytes((tmp_path / "g.safetensors").read_bytes()[:-9])
    for other in (tmp_path / "short", tmp_path / "missing", SHIPPED_MODEL):
        with pytest.raises(hptools.InputError, match=f"{other.name} cannot be opened as an hptools gallery"):
            hptools.SSIMGallery.load(other)


def test_subfolders_detected_faces_and_a_stream(tmp_path):
    turns = {"gauche é": 35, "road": 0, "right": -35}
    heads = hptools.render_heads(hptools.euler_to_matrix([(0, yaw, 0) for yaw in turns.values()]), 10, size=128).images
    for name, image in zip(turns, heads, strict=True):
        (tmp_path / name).mkdir()
        Image.fromarray(image).save(tmp_path / name / "A.PNG")
    plain = hptools.SSIMGallery.from_folder(tmp_path)
    assert [found.labels[0] for found in plain.stream(enumerate(heads))] == list(turns)
    cropping = hptools.SSIMGallery.from_folder(tmp_path, crop=hptools.CropRule(48, 0), shift=3)
    elsewhere = [np.pad(image, ((10, 30), (70, 0), (0, 0)), "edge") for image in heads]
    stream = cropping.stream(enumerate([*elsewhere, np.zeros_like(elsewhere[0])]))
    assert [found.labels.tolist() for found in stream] == [[name] for name in turns] + [[]]
    Image.new("L", (30, 30)).save(tmp_path / "road/small.png")
    with pytest.raises(hptools.InputError, match=r"road/small\.png: .*one size"):
        hptools.SSIMGallery.from_folder(tmp_path)


def test_pan_and_tilt():
    expected = Rotation.from_euler("YX", GRID * [1, -1], degrees=True).as_matrix()
    assert_allclose(hptools.pan_tilt_to_matrix(GRID), expected, atol=1e-12)
    assert_allclose(hptools.matrix_to_pan_tilt(expected), GRID, atol=1e-9)


def test_series_against_series_on_pointing04(real):
    errors = []
    for frames, boxes in read_pose_grid(real("HeadPoseImageDatabase.tar.gz")):
        gallery = hptools.SSIMGallery(frames[0], GRID, crop=hptools.CropRule(48, 0), boxes=boxes[0], shift=3)
        errors.append(np.abs(gallery.classify(frames[1], boxes[1]).interpolate() - GRID))
    assert len(errors) == 15
    assert (np.mean(errors, (0, 1)) <= (5.3, 6.0)).all()


def test_three_kinds_of_thread_share_a_process(estimator, portraits):
    gallery = hptools.SSIMGallery(patches(40, 200, 200))
    answers = [(gallery.scores(gallery.images[:3]), estimator.predict(portraits[0]).angles) for _ in range(3)]
    for scores, angles in answers[1:]:
        assert_array_equal(scores, answers[0][0])
        assert_array_equal(angles, answers[0][1])


def test_a_plain_gallery_leaves_pytorch_unloaded():
    search = "images = np.zeros((2, 9, 9), np.uint8); hptools.SSIMGallery(images).classify(images)"
    program = f"import sys, hptools, numpy as np; {search}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_queries_may_share_one_buffer():
    images = patches(3)
    buffer = np.empty_like(images[0])
    refilled = (np.copyto(buffer, image) or buffer for image in images)
    assert hptools.SSIMGallery(images).classify(refilled).indices.tolist() == [0, 1, 2]


def test_a_gallery_that_was_cut_by_the_detector_takes_no_boxes(portraits):
    gallery = hptools.SSIMGallery(portraits, crop=hptools.CropRule(32))
    assert gallery.classify(portraits).indices.tolist() == [0, 1]
    with pytest.raises(hptools.InputError, match="give no boxes"):
        gallery.classify(portraits[0], (45, 45, 115, 120))


@pytest.mark.parametrize("wrapper", ["", "all/mine"])
def test_the_label_is_the_subfolder_however_deep_the_picture(tmp_path, wrapper):
    for name, image in zip(["left/a.png", "left/day1/a.png", "right/day1/a.png"], patches(3), strict=True):
        (tmp_path / wrapper / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / wrapper / name)
    assert hptools.SSIMGallery.from_folder(tmp_path).labels.tolist() == ["left", "left", "right"]
    Image.fromarray(image).save(tmp_path / wrapper / "loose.png")
    with pytest.raises(hptools.InputError, match=r"loose\.png has no label"):
        hptools.SSIMGallery.from_folder(tmp_path)


def test_channels_first():
    colour = skimage.data.astronaut()[100:140, 200:250]
    gallery, tensor = hptools.SSIMGallery(colour), torch.tensor(colour).permute(2, 0, 1)
    assert_allclose(gallery.scores(tensor[None]), [[1]], atol=1e-5)
    assert_allclose(gallery.scores([tensor, tensor]), [[1], [1]], atol=1e-5)
    assert len(gallery.classify(tensor[:, None])) == 3
    with pytest.raises(hptools.InputError, match="one colour image or three grey"):
        gallery.classify(tensor)
