"""Whole frames of people who go through one grid of 93 poses twice: Pointing'04, or a rendered stand-in."""

import io
import posixpath
from collections import defaultdict
from os import PathLike
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from hptools.data.catalogue import RENDERED, locate
from hptools.data.readers.pointing04 import read_pointing04
from hptools.data.renderer import render_heads
from hptools.data.sources import open_source
from hptools.errors import InputError
from hptools.pictures import decode_image
from hptools.rotations import euler_to_matrix, matrix_to_pan_tilt, pan_tilt_to_matrix

PANS, TILTS = np.arange(-90, 91, 15), np.array([-90, -60, -30, -15, 0, 15, 30, 60, 90])
GRID = np.array([(pan, tilt) for tilt in TILTS for pan in PANS if abs(tilt) < 90 or pan == 0])  # (93, 2)
_PEOPLE, _HEIGHT, _WIDTH, _HEAD = 15, 80, 104, 72


class Person(NamedTuple):
    """Two series of `GRID`, in its order."""

    frames: np.ndarray  # (2, 93, height, width) uint8 luminance
    boxes: np.ndarray  # (2, 93, 4)


def read_pose_grid(dataset: str | PathLike[str]) -> list[Person]:
    """Give each person of "rendered", or of Pointing'04 by its name or path."""
    if str(dataset).casefold() == RENDERED:
        return [_rendered_person(number) for number in range(_PEOPLE)]
    with open_source(locate(dataset)) as source:
        by_person, people = defaultdict(list), []
        for face in read_pointing04(source):
            by_person[face.person].append(face)
        for name, faces in sorted(by_person.items()):
            faces.sort(key=lambda face: posixpath.basename(face.file))
            poses = matrix_to_pan_tilt(euler_to_matrix([face.angles for face in faces])).round()
            if not np.array_equal(poses, np.tile(GRID, (2, 1))):
                raise InputError(f"{dataset}: person {name} does not have two whole series of the 93 poses")
            frames = np.array([decode_image(f.file, io.BytesIO(source.read(f.file))).convert("L") for f in faces])
            people.append(
                Person(frames.reshape(2, 93, *frames.shape[1:]), np.reshape([f.box for f in faces], (2, 93, 4)))
            )
    if not people:
        raise InputError(f"{dataset} is not Pointing'04, whose pictures are named like person01100-90+0.jpg")
    return people


def _rendered_person(number: int) -> Person:
    """As in the real set, people turn less than they are told, sit elsewhere next time, and get rough boxes."""
    random = np.random.default_rng([3, number])
    wall = 150 + 250 * gaussian_filter(random.normal(size=(_HEIGHT, _WIDTH)), 5)
    frames, boxes = np.tile(wall, (2, len(GRID), 1, 1)), np.empty((2, len(GRID), 4))
    habit = GRID * random.uniform(0.6, 1, 2) + random.normal(0, 5, 2)
    for series in range(2):
        rotations = pan_tilt_to_matrix(habit) @ euler_to_matrix(random.normal(0, 2, (len(GRID), 3)))
        heads, light = render_heads(rotations, people=number, size=_HEAD), random.uniform(0.8, 1.1)
        seat = random.uniform((13, 3), (_WIDTH - _HEAD - 13, _HEIGHT - _HEAD - 3))
        for place, (left, top) in enumerate((seat + random.uniform(-2, 2, (len(GRID), 2))).round().astype(int)):
            region = frames[series, place, top : top + _HEAD, left : left + _HEAD]
            np.copyto(region, light * heads.images[place].mean(-1), where=heads.masks[place])
            boxes[series, place] = heads.boxes[place] + np.tile(random.normal((left, top), 0.8), 2)
    return Person((frames + random.normal(0, 2, frames.shape)).clip(0, 255).astype(np.uint8), boxes)
