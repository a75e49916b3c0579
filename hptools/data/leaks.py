"""What a face is recognised by when it turns up again: its photo's bytes, a sketch of that photo, and its person."""

import hashlib
from typing import NamedTuple, Self

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from hptools.data.faceset import SKETCH_SIZE, FaceSet

_GRID = 5
_STEPS_PER_DEGREE = 4
_ALIKE = 3  # grey levels, or steps of an angle


def short_hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)


def sketch(image: Image.Image, angles: tuple[float, float, float]) -> np.ndarray:
    """Give bytes that outlast re-encoding and resizing: the picture's brightness on a coarse grid, and its label.

    Without the label, a copy could not be told from another frame of a fixed camera.
    """
    brightness = np.asarray(image.resize((_GRID, _GRID), Image.Resampling.BOX).convert("L"))
    return np.append(brightness, np.round(np.multiply(angles, _STEPS_PER_DEGREE)) % 256).astype(np.uint8)


def _tree(sketches: np.ndarray) -> KDTree:
    return KDTree(sketches.reshape(-1, SKETCH_SIZE), boxsize=256)  # the angles' bytes wrap round


def copies_among(faces: FaceSet) -> np.ndarray:
    """Give the (K, 2) places of pairs of faces whose sketches are alike."""
    return _tree(faces.sketches).query_pairs(_ALIKE, p=np.inf, output_type="ndarray")


class Traces(NamedTuple):
    """What a checkpoint remembers of its training faces."""

    photos: np.ndarray = np.empty(0, np.int64)
    people: np.ndarray = np.empty(0, np.int64)
    sketches: np.ndarray = np.empty((0, SKETCH_SIZE), np.uint8)

    @classmethod
    def of(cls, faces: FaceSet) -> Self:
        people = _person_ids(faces)[faces.people != ""]
        return cls(np.unique(faces.photo_ids), np.unique(people), faces.sketches.reshape(-1, SKETCH_SIZE))

    def same_photo(self, faces: FaceSet) -> np.ndarray:
        """Mark the faces whose picture is one of these, or a copy of one."""
        same = np.isin(faces.photo_ids, self.photos)
        if faces.sketches.size and self.sketches.size:
            same |= _tree(self.sketches).query_ball_point(faces.sketches, _ALIKE, np.inf, return_length=True) > 0
        return same

    def same_person(self, faces: FaceSet) -> np.ndarray:
        return np.isin(_person_ids(faces), self.people)


def _person_ids(faces: FaceSet) -> np.ndarray:
    return np.array([short_hash(f"{faces.people_of}/{name}".encode()) for name in faces.people], np.int64)
