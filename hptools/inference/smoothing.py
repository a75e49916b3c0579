"""Smooths each face's rotations over time. It looks as far ahead as back, so it adds no lag."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from hptools.errors import InputError
from hptools.inference.poses import Poses, VideoFrame
from hptools.rotations import nearest_rotation

_REACH = 2.5  # standard deviations either way
_MOST_FRAMES = 30  # either way, which bounds the memory
_JUMP = 0.5  # the Frobenius distance of a 20° turn: neighbours further off than this count for little


class Measured(NamedTuple):
    time: float
    image: np.ndarray
    boxes: np.ndarray
    rotations: dict[int, np.ndarray]  # by face number, in the order of the boxes


def smooth(frames: Iterable[Measured], seconds: float) -> Iterator[VideoFrame]:
    """Give each frame as soon as those that follow it within reach have come."""
    past: deque[tuple[float, dict[int, np.ndarray]]] = deque(maxlen=_MOST_FRAMES)
    waiting: deque[Measured] = deque()
    numbers = itertools.count()

    def release() -> VideoFrame:
        window = [*past, *((frame.time, frame.rotations) for frame in waiting)]
        time, image, boxes, rotations = waiting.popleft()
        past.append((time, rotations))
        matrices = np.array(list(rotations.values())).reshape(-1, 3, 3)
        if seconds:
            for row, face in enumerate(rotations):
                near = [((when - time) / seconds, poses[face]) for when, poses in window if face in poses]
                offsets, neighbours = map(np.array, zip(*near, strict=True))
                matrices[row] = _local_line(offsets, neighbours, matrices[row])
            matrices = nearest_rotation(matrices)
        return VideoFrame(next(numbers), time, image, Poses.of(matrices, boxes, np.array(list(rotations), int)))

    try:
        for frame in frames:
            waiting.append(frame)
            while waiting and (frame.time - waiting[0].time >= _REACH * seconds or len(waiting) > _MOST_FRAMES):
                yield release()
    except InputError:  # a damaged video still gives the frames before the damage
        yield from (release() for _ in range(len(waiting)))
        raise
    yield from (release() for _ in range(len(waiting)))


def _local_line(offsets: np.ndarray, rotations: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Fit a line to the matrices and read it at offset 0. A plain mean would drag a turn's first and last frames."""
    jumps = np.square((rotations - own) / _JUMP).sum((1, 2))
    weights = np.exp(-(offsets**2 + jumps) / 2) * (np.abs(offsets) <= _REACH)
    weights /= weights.sum()
    middle = weights @ offsets
    spread = weights @ (offsets - middle) ** 2 + 1e-9
    return np.tensordot(weights * (1 - middle * (offsets - middle) / spread), rotations, 1)
