"""The rendered head, the crop rule, augmentation and the image reader."""

import numpy as np
import pillow_heif
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import hptools
from hptools.pictures import read_image

STILL = dict(flip=0, turn=0, zoom=0, shift=0, gamma=0, no_context=0)


def overlap(a, b):
    return (a & b).sum() / (a | b).sum()


def test_rendered_signs():
    masks = hptools.render_heads(hptools.euler_to_matrix([(0, 90, 0), (25, 90, 0), (0, 0, 40)]), size=128).masks
    rows, columns = np.nonzero(masks[0])
    assert rows[columns.argmin()] == pytest.approx(73, abs=4)  # +yaw: the nose is the leftmost point
    assert np.nonzero(masks[2][-6])[0].mean() < 40  # +roll is clockwise: the neck swings to the left
    nodding = hptools.render_heads(hptools.euler_to_matrix([0, 90, 0]) @ hptools.euler_to_matrix([25, 0, 0]), size=128)
    rows, columns = np.nonzero(nodding.masks[0][:90])
    assert rows[columns.argmin()] < 60  # +pitch lifts the nose


def test_labels_follow_the_rendered_picture(rotations):
    poses = rotations[:20]
    masks = hptools.render_heads(poses).masks
    assert overlap(hptools.render_heads(hptools.flip_rotation(poses)).masks, masks[..., ::-1]) > 0.999
    assert overlap(hptools.render_heads(hptools.turn_rotation(poses, 90)).masks, np.rot90(masks, -1, (1, 2))) > 0.999


def test_people_and_scenes_vary_and_repeat():
    images = hptools.render_heads([np.eye(3)] * 4, [1, 1, 2, 1], [5, 5, 5, 6]).images.astype(int)
    differences = np.abs(images[1:] - images[0]).mean((1, 2, 3))
    assert differences[0] == 0
    assert differences[1:].min() > 2


def test_crop_geometry():
    picture = np.zeros((200, 300, 3), np.uint8)
    picture[50:150, 110:190] = 255
    rule = hptools.CropRule(size=60, margin=0.1)
    crop = rule.centre(rule.cut(Image.fromarray(picture), (110, 50, 190, 150)))[0]
    rows, columns = np.nonzero(crop > 127)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (5, 54, 10, 49)


def test_outside_the_picture_is_black():
    crop = hptools.CropRule().cut(Image.new("RGB", (50, 50), "white"), (-25, 0, 25, 50))[0]
    middle = len(crop) // 2
    assert (crop[middle, middle - 3], crop[middle, middle + 3]) == (0, 255)


@pytest.mark.parametrize(
    "box", [(9, 9, 5, 20), (0.1, 0.1, 0.6, 0.6), (60, 0, 90, 30), (0, 0, 1e9, 9), (0, 0, np.nan, 9)]
)
def test_bad_boxes(box):
    with pytest.raises(hptools.InputError, match="the box"):
        hptools.CropRule().cut(Image.new("RGB", (50, 50)), box)


def test_no_augmentation_is_the_crop_rule(heads):
    crops, labels = torch.tensor(heads.crops(slice(8))), torch.tensor(heads.rotations[:8])
    images, moved = hptools.augment(crops, labels, heads.rule, hptools.Augmentation(**STILL))
    assert_allclose(images, heads.images(slice(8)), atol=0.01)
    assert_allclose(moved, labels)


def test_augmented_labels_describe_the_augmented_pictures(rotations):
    rule, poses = hptools.CropRule(size=64), rotations[:32]
    crops = torch.tensor(hptools.render_heads(poses, size=rule.stored_size).masks[:, None]).byte() * 255
    limits = hptools.Augmentation(**STILL | dict(flip=0.5, turn=60))
    images, labels = hptools.augment(crops, torch.tensor(poses), rule, limits, torch.Generator().manual_seed(0))
    expected = rule.centre(hptools.render_heads(labels.numpy(), size=rule.stored_size).masks)
    assert min(map(overlap, images[:, 0].numpy() > 127, expected)) > 0.97
    assert hptools.geodesic(labels.numpy(), poses).mean() > 30


def test_missing_context_never_hides_the_box():
    rule = hptools.CropRule(size=60, margin=0.25)
    white = torch.full((32, 1, rule.stored_size, rule.stored_size), 255, dtype=torch.uint8)
    limits = hptools.Augmentation(**STILL | dict(no_context=1))
    images, _ = hptools.augment(white, torch.eye(3).expand(32, 3, 3), rule, limits, torch.Generator().manual_seed(0))
    assert images[..., 10:50, 10:50].min() > 254
    assert images[..., 0, 0].mean() < 30


def test_phone_rotation_and_16_bits(tmp_path):
    grey = np.random.default_rng(0).integers(256, size=(20, 30), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "phone.png", exif=exif)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(grey.astype(np.float32) / 255).save(tmp_path / "floats.tif")
    assert_array_equal(read_image(tmp_path / "floats.tif"), np.dstack([grey] * 3))
    for picture in (tmp_path / "phone.png", Image.open(tmp_path / "phone.png"), tmp_path / "deep.png", grey):
        assert_array_equal(read_image(picture), np.dstack([grey] * 3))


def test_float_arrays_are_refused():
    with pytest.raises(hptools.InputError, match="float64"):
        read_image(np.zeros((9, 9, 3)))


def test_the_pixel_limit_holds_for_heic_too(tmp_path, monkeypatch):
    pillow_heif.from_pillow(Image.new("RGB", (64, 64))).save(tmp_path / "a.heic")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(hptools.InputError, match="64×64 pixels exceeds limit"):
        read_image(tmp_path / "a.heic")
