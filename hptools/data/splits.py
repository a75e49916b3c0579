"""Splits that never put one person, or one photo, on both sides."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hptools.data.faceset import FaceSet, checked_faces
from hptools.data.leaks import links_between_copies
from hptools.errors import InputError, checked_number

_VALIDATION_SHARE = 0.2
_ENOUGH_VALIDATION_FACES = 2000


def groups(faces: FaceSet) -> np.ndarray:
    """Number the faces so that all that are linked, by a person, a photo or a copy of it, have the same number."""
    checked_faces("faces", faces)
    photos = np.unique(faces.photo_ids, return_inverse=True)[1]
    people = np.unique(faces.people, return_inverse=True)[1] + len(faces)
    named = faces.people != ""
    pairs = np.concatenate([np.column_stack([photos, people])[named], photos[links_between_copies(faces)]])
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(2 * len(faces),) * 2)
    return np.unique(connected_components(links, directed=False)[1][photos], return_inverse=True)[1]


def train_validation_split(faces: FaceSet, seed: int = 0) -> tuple[FaceSet, FaceSet]:
    """Follow the set's own val split, or hold out whole groups: about a fifth, up to some 2,000 faces.

    Test faces are in neither part.
    """
    group = groups(faces)
    training, validation = np.isin(faces.splits, ("train", "")), faces.splits == "val"
    if len(leaks := np.flatnonzero(training & np.isin(group, group[~training]))):
        other = np.flatnonzero(~training & (group == group[leaks[0]]))[0]
        raise InputError(
            f"{faces.name}: {faces.files[leaks[0]]} is for training and {faces.files[other]} is in the "
            f"{faces.splits[other]} split, but they share a person or a photo. Mend or remove the split column"
        )
    if not training.any():
        raise InputError(f"{faces.name} is for testing only: it has no faces to train on")
    if not validation.any():
        order = _shuffled_groups(faces, group[training], seed, needed=2)
        wanted = min(_VALIDATION_SHARE * training.sum(), _ENOUGH_VALIDATION_FACES)
        count = np.abs(np.bincount(group)[order[:-1]].cumsum() - wanted).argmin() + 1
        validation = np.isin(group, order[:count])
    return faces[training & ~validation], faces[validation]


def folds(faces: FaceSet, count: int = 3, seed: int = 0) -> list[tuple[FaceSet, FaceSet]]:
    """Give `count` (training, held-out) pairs of near equal size, in which each face is held out once."""
    group, count = groups(faces), checked_number("the count of folds", count, int, 2)
    sizes, totals = np.bincount(group), np.zeros(count)
    fold_of_group = np.empty(len(sizes), int)
    for member in sorted(_shuffled_groups(faces, group, seed, needed=count), key=lambda g: -sizes[g]):
        fold_of_group[member] = totals.argmin()
        totals[totals.argmin()] += sizes[member]
    return [(faces[fold_of_group[group] != k], faces[fold_of_group[group] == k]) for k in range(count)]


def _shuffled_groups(faces: FaceSet, group: np.ndarray, seed: int, needed: int) -> np.ndarray:
    members = np.unique(group)
    if len(members) < needed:
        raise InputError(f"{faces.name}: this split needs {needed} people or photos, and there are {len(members)}")
    return np.random.default_rng(checked_number("seed", seed, int, 0)).permutation(members)
