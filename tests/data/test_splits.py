from dataclasses import replace

import numpy as np
import pytest

import hptools
from hptools.data.splits import groups


@pytest.mark.parametrize("seed", range(5))
def test_nobody_is_on_both_sides(heads, seed):
    pairs = hptools.folds(heads, 3, seed)
    assert sorted(np.concatenate([held_out.rows for _, held_out in pairs])) == list(range(600))
    for training, held_out in [*pairs, hptools.train_validation_split(heads, seed)]:
        assert len(training) + len(held_out) == 600
        assert 120 <= len(held_out) <= 210
        assert not set(training.people) & set(held_out.people)


def test_a_shared_photo_links_people(heads):
    faces = replace(heads[:6], people=np.array(["a", "a", "b", "b", "", ""]), photo_ids=np.array([1, 2, 2, 3, 4, 5]))
    assert groups(faces).tolist() == [0, 0, 0, 0, 1, 2]


def test_a_sets_own_split_is_followed_and_checked(heads):
    splits = np.repeat(["train", "val", "test"], [480, 90, 30])
    assert list(map(len, hptools.train_validation_split(replace(heads, splits=splits)))) == [480, 90]
    splits[0] = "val"
    with pytest.raises(hptools.InputError, match=r"head 0 is in the val split.*share a person"):
        hptools.train_validation_split(replace(heads, splits=splits))


def test_one_person_cannot_be_split(heads):
    with pytest.raises(hptools.InputError, match="needs 2 people"):
        hptools.train_validation_split(heads[:30])
