"""Faces that were trained on are known again: under another name, in another folder, or re-encoded."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hptools
from hptools.data.leaks import Traces, alike_pairs, links_between_copies
from hptools.data.splits import groups


def write_set(folder, people, seed):
    """Two new faces of each person."""
    folder.mkdir()
    angles = np.random.default_rng(seed).uniform(-40, 40, (2 * len(people), 3)).round(2)
    drawn = hptools.render_heads(hptools.euler_to_matrix(angles), seed, scenes=100 * seed + np.arange(len(angles)))
    lines = ["file,pitch,yaw,roll,x0,y0,x1,y1,person"]
    for number, (image, pose) in enumerate(zip(drawn.images, angles, strict=True)):
        Image.fromarray(image).save(folder / f"{number}.png")
        lines.append(",".join(map(str, [f"{number}.png", *pose, 24, 30, 70, 78, people[number // 2]])))
    (folder / "poses.csv").write_text("\n".join(lines))
    return hptools.prepare(folder)


@pytest.fixture(scope="module")
def first(tmp_path_factory, private_folders):
    folder = tmp_path_factory.mktemp("leaks")
    faces = write_set(folder / "a", ["Anna", "Bob"], 1)
    hptools.train(faces, folder, epochs=1, validation=write_set(folder / "v", ["Vera"], 2), device="cpu")
    return folder, faces


def test_one_person_in_two_folders(first, tmp_path, caplog):
    (folder, faces), others = first, write_set(tmp_path / "b", ["ANNA", "Carl"], 3)
    with pytest.raises(hptools.InputError, match="share a person: anna"):
        hptools.train(faces, tmp_path, epochs=1, validation=others)
    result = hptools.evaluate(folder / "model.safetensors", others)
    assert (set(result.faces.people), result.not_for_testing) == ({"carl"}, 2)
    assert "people called anna" in caplog.text


def test_the_public_sets_number_their_own_people(heads):
    assert Traces.of(heads).same_person(heads).all()
    assert not Traces.of(heads).same_person(replace(heads, people_of="BIWI")).any()


@pytest.mark.parametrize(("size", "quality"), [(96, 95), (96, 40), (150, 75)])
def test_re_encoded_photos_are_not_unseen(first, tmp_path, size, quality):
    (folder, faces), copy = first, shutil.copytree(first[0] / "a", tmp_path / "copy")
    for path in list(copy.glob("*.png")):
        Image.open(path).resize((size, size)).save(path.with_suffix(".jpg"), quality=quality)
    table = (copy / "poses.csv").read_text()
    (copy / "poses.csv").write_text(table.replace(".png", ".jpg").replace("person", "comment"))
    copies = hptools.prepare(copy)
    with pytest.raises(hptools.InputError, match="no face to test on"):
        hptools.evaluate(folder / "model.safetensors", copies)
    with pytest.raises(hptools.InputError, match=r"a copy of one: 0\.jpg"):
        hptools.train(faces, tmp_path, epochs=1, validation=copies)
    (copy / "poses.csv").write_text(
        table.replace("person", "comment") + table[table.index("\n") :].replace("png", "jpg")
    )
    of_originals, of_copies = groups(hptools.prepare(copy)).reshape(2, 4).tolist()
    assert of_originals == of_copies and len(set(of_copies)) == 4


def test_the_search_for_copies_equals_comparing_every_pair():
    a, b = (np.random.default_rng(seed).choice([254, 255, 0, 1, 2], (60, 28)).astype(np.uint8) for seed in (0, 1))
    expected = np.argwhere((np.abs((a[:, None] - b).view(np.int8)) <= 3).all(-1))
    assert 100 < len(expected) < 3000
    assert sorted(alike_pairs(a, b).tolist()) == expected.tolist()


def test_the_shipped_model_knows_its_photos_by_their_sketches(real):
    shipped = hptools.Checkpoint.load()
    faces = hptools.prepare(real("aflw-faces.zip"), shipped.crop, share=0.02)
    known = shipped.trained_on.same_photo(replace(faces, photo_ids=faces.photo_ids + 1))
    assert np.array_equal(known, faces.splits == "train")


def test_a_long_still_video_is_one_group_with_few_links(heads):
    still = replace(heads[[0] * 20_000], photo_ids=np.arange(20_000), people=np.full(20_000, ""))
    assert len(links_between_copies(still)) < 2 * len(still) and not groups(still).any()


def test_a_set_with_no_sketches_is_still_split_and_checked():
    stored = hptools.FaceSet.load(Path(__file__).parents[1] / "stored/prepared-v1")
    assert Traces.of(stored[:1]).same_photo(stored).tolist() == [True, False, False, False]
    assert len(set(groups(replace(stored, people=np.full(4, ""))))) == 4
