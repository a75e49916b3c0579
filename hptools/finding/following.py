"""Follows faces through a video, with a full search only now and then.

From frame to frame, the finder says whether a face is still in its box, and moves the box. Where frames may be held
back, a face that a search finds is followed backwards through them too, to where it came into view.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from hptools.finding import FaceFinder, FixedBox
from hptools.finding.looks import looks_of, unlike
from hptools.finding.proposals import overlap
from hptools.pictures import image_size

HELD_FRAMES = 20  # of a file
_SEARCH_SECONDS, _SEARCH_FRAMES = 0.6, 20  # between searches, whichever is first
_STRIP, _STRIP_STARTS = 0.4, (0, 0.3, 0.6)  # shares of the frame's longer side
_CUT = 0.3  # the share of a frame that changes at once
_NEAR = 2  # box sides
_SAME_FACE = 0.6  # the overlap of two boxes
# How unlike its older self a face may look: anywhere; and near its place, at once, for each second unseen, and at most.
_ALIKE, _AT_ONCE, _EACH_SECOND, _MOST_CHANGE = 0.06, 0.06, 0.3, 0.3
_ALBUM = 12  # looks that are kept of each face


@dataclass(eq=False)
class Sighting:
    time: float
    image: np.ndarray
    boxes: dict[int, np.ndarray] = field(default_factory=dict)  # by face number

    def has(self, box: np.ndarray) -> bool:
        return any(overlap(box, other) > _SAME_FACE for other in self.boxes.values())


@dataclass(eq=False)
class _Track:
    box: np.ndarray
    time: float  # when it was last seen
    album: np.ndarray  # (K, ...) its last looks, then older ones that differ from each other
    step: np.ndarray = field(default_factory=lambda: np.zeros(4))  # how far it moves in a frame
    usual_change: float = 0.015  # of its looks, in a frame

    def may_change(self, time: float) -> float:
        return min(_AT_ONCE + 2 * self.usual_change + _EACH_SECOND * (time - self.time), _MOST_CHANGE)

    def seen(self, box: np.ndarray, time: float, looks: np.ndarray, changes: np.ndarray) -> None:
        self.box, self.time = box, time
        self.usual_change += 0.3 * (changes[0] - self.usual_change)
        if changes[1:].min(initial=np.inf) > _ALIKE / 2:
            self.album = np.concatenate([[looks, looks], self.album[1 : _ALBUM - 1]])
        self.album[0] = looks


class Tracker:
    """Takes frames one by one. `smallest_face` takes a frame's longer side to the size of the smallest face sought.

    A face that is out of sight keeps its number for `remember` seconds.
    `in_strips` spreads each routine search over three frames while a face is followed, so that none waits long.
    """

    def __init__(
        self, finder: FaceFinder, smallest_face: Callable[[int], float], remember: float, in_strips: bool = False
    ) -> None:
        self.finder, self.smallest_face, self.remember = finder, smallest_face, remember
        self.in_strips, self.strip_starts = in_strips, itertools.cycle(_STRIP_STARTS)
        self.held: deque[Sighting] = deque()
        self.last: Sighting | None = None
        self.tracks: dict[int, _Track] = {}
        self.numbers = itertools.count()
        self.searched_at, self.cut_at, self.unsearched, self.usual_change = -np.inf, -np.inf, 0, 0.0

    def add(self, time: float, image: np.ndarray, hold: int = 0) -> Sighting | None:
        """Take an RGB frame, and give the one from `hold` frames ago with its faces' boxes."""
        now = Sighting(time, image)
        self.held.append(now)
        if isinstance(self.finder, FixedBox):
            now.boxes[0] = self.finder.box
        else:
            self._look_at(now)
        return self.held.popleft() if len(self.held) > hold else None

    def follow(self, frames: Iterable[tuple[float, np.ndarray]]) -> Iterator[Sighting]:
        """Give each frame of a recording, `HELD_FRAMES` after it came in."""
        yield from filter(None, (self.add(time, image, HELD_FRAMES) for time, image in frames))
        if self.unsearched:
            self._search(self.held[-1])
        yield from self.held

    def _look_at(self, now: Sighting) -> None:
        stride = max(1, max(now.image.shape) // 96)
        small = Sighting(now.time, now.image[::stride, ::stride, 1].astype(np.int16), now.boxes)
        before, self.last = self.last or Sighting(now.time, small.image), small
        sudden = self._sudden_change(before, small)
        self.unsearched += 1
        self._follow(before, now)
        waited = max((now.time - self.searched_at) / _SEARCH_SECONDS, self.unsearched / _SEARCH_FRAMES)
        if sudden or waited >= 1 or len(now.boxes) < len(before.boxes):
            self._search(now)
        elif self.in_strips and now.boxes and waited >= 1 / len(_STRIP_STARTS):
            self._search(now, next(self.strip_starts), _STRIP)

    def _sudden_change(self, before: Sighting, now: Sighting) -> bool:
        """Notice a cut, or something that pops up, however much the camera usually shakes."""
        same_shape, pixels = before.image.shape == now.image.shape, now.image.size
        count = np.count_nonzero(np.abs(now.image - before.image) > 24) if same_shape else pixels
        sudden = bool(count > 8 + 3 * self.usual_change)
        if sudden and count > _CUT * pixels:
            self.cut_at = now.time
        self.usual_change += 0.3 * (min(count, _CUT * pixels) - self.usual_change)
        return sudden

    def _follow(self, before: Sighting, now: Sighting) -> None:
        found = []
        for number in before.boxes:
            track = self.tracks[number]
            if (box := self.finder.refind(now.image, track.box + track.step)) is not None:
                looks = looks_of(now.image, box)
                if (changes := unlike(looks, track.album)).min() < track.may_change(now.time):
                    found.append((changes, number, box, looks))
        # When one face passes in front of another, both tracks find it: it goes to the one that it looks like.
        for changes, number, box, looks in sorted(found, key=lambda candidate: candidate[0].min()):
            if not now.has(box):
                track, now.boxes[number] = self.tracks[number], box
                track.step = (track.step + np.tile(_centre(box) - _centre(track.box), 2)) / 2
                track.seen(box, now.time, looks, changes)

    def _search(self, now: Sighting, start: float = 0, share: float = 1) -> None:
        self.searched_at, self.unsearched = now.time, 0
        self.tracks = {
            number: track
            for number, track in self.tracks.items()
            if number in now.boxes or now.time - track.time <= self.remember
        }
        new = [(box, looks_of(now.image, box)) for box in self._find(now.image, start, share) if not now.has(box)]
        lost = [number for number in self.tracks if number not in now.boxes]
        pairs = [
            (self._mismatch(self.tracks[number], *new[index], now.time), index, number)
            for index, number in itertools.product(range(len(new)), lost)
        ]
        known: dict[int, int] = {}
        for mismatch, index, number in sorted(pairs):
            if mismatch < np.inf and index not in known and number not in known.values():
                known[index] = number
        for index, (box, looks) in enumerate(new):
            number = known[index] if index in known else next(self.numbers)
            older: Iterable[np.ndarray] = self.tracks[number].album[: _ALBUM - 2] if index in known else []
            now.boxes[number], self.tracks[number] = box, _Track(box, now.time, np.array([looks, looks, *older]))
            self._follow_back(number, box)

    def _find(self, image: np.ndarray, start: float, share: float) -> list[np.ndarray]:
        """Give the boxes that the finder sees in a share of the frame's longer side."""
        length = max(width_height := image_size(image))
        part = slice(round(start * length), round((start + share) * length))
        strip, along = (image[:, part], [1, 0, 1, 0]) if width_height[0] == length else (image[part], [0, 1, 0, 1])
        return [box + part.start * np.array(along) for box in self.finder.find(strip, self.smallest_face(length))]

    def _mismatch(self, track: _Track, box: np.ndarray, looks: np.ndarray, time: float) -> float:
        """Say how badly a face fits a lost one: infinity if it is someone else. After a cut, only looks count."""
        side = max(*(box[2:] - box[:2]), *(track.box[2:] - track.box[:2]))  # a box shrinks as its face is hidden
        distance = np.hypot(*(_centre(box) - _centre(track.box))) / side / _NEAR
        change, in_its_place = unlike(looks, track.album).min(), distance < 1 and track.time >= self.cut_at
        return distance + change / _ALIKE if change < (track.may_change(time) if in_its_place else _ALIKE) else np.inf

    def _follow_back(self, number: int, box: np.ndarray) -> None:
        for earlier in itertools.islice(reversed(self.held), 1, None):
            if number in earlier.boxes or earlier.time < self.cut_at:
                return
            if (found := self.finder.refind(earlier.image, box)) is None or earlier.has(found):
                return
            box = earlier.boxes[number] = found


def _centre(box: np.ndarray) -> np.ndarray:
    return (box[:2] + box[2:]) / 2
