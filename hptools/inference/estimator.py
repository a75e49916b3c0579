"""Poses from photos and video: find the faces, ask the network, refine its answers."""

import functools
import itertools
import logging
import math
import time
from collections.abc import Iterable, Iterator
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from hptools.camera import Camera
from hptools.data.streams import read_ahead, through
from hptools.data.video import Video, read_video, timed_pictures
from hptools.errors import InputError, checked_number
from hptools.finding import SMALLEST_FACE, FaceFinder, default_finder
from hptools.finding.following import Sighting, Tracker
from hptools.finding.proposals import SMALLEST
from hptools.inference.measuring import Faces, measure
from hptools.inference.pose_network import open_network
from hptools.inference.poses import Poses, VideoFrame
from hptools.inference.smoothing import smooth
from hptools.inference.steadying import Steadier
from hptools.locations import SHIPPED_NAME
from hptools.pictures import Picture, as_grey, checked_boxes, image_size, read_upright

if TYPE_CHECKING:
    from hptools.model.checkpoint import Checkpoint

SMOOTHING, REMEMBER = 0.08, 60.0  # seconds
_DETAIL = 64  # faces are sought down to 1/this of the longer side: time grows with its square
_FRAMES_AT_ONCE = 8  # the pose network takes less time for each face in a batch
_FRAMES_AHEAD = 12  # of each thread, so that none runs dry while another searches a frame or reads a batch

log = logging.getLogger("hptools")


class PoseEstimator:
    """Predicts with a checkpoint or its exported .onnx file (None: the shipped model), on ONNX Runtime's `threads`.

    `finder` (None: the shipped detector) looks for faces of `smallest_face` pixels or more. None: 1/64 of the longer
    side, and at least 20. A model that gives no scores has the shipped one's beside its poses, and its landmarks.
    """

    def __init__(
        self,
        checkpoint: "str | PathLike[str] | Checkpoint | None" = None,
        threads: int | None = None,
        smallest_face: float | None = None,
        finder: FaceFinder | None = None,
    ) -> None:
        self.threads = None if threads is None else checked_number("threads", threads, int, 1)
        if smallest_face is not None:
            smallest_face = checked_number("smallest_face", smallest_face, float, SMALLEST)
        self.smallest_face, self._finder, self._shipped = smallest_face, finder, open_network(None, self.threads)
        self._network = self._shipped if checkpoint in (None, SHIPPED_NAME) else open_network(checkpoint, self.threads)
        judge = self._network if "score" in self._network.shapes else self._shipped
        self.crop, self.landmark_count = self._network.crop, judge.shapes["landmarks"][0]

    @property
    def finder(self) -> FaceFinder:
        return self._finder or default_finder(self.threads)

    def predict(self, image: Picture, boxes: ArrayLike | None = None, camera: Camera | None = None) -> Poses:
        """Give the pose in each of (N, 4) boxes, or one (4,), of the upright picture. None: the finder finds them."""
        picture, detected = read_upright(image), boxes is None and self._finder is None
        if detected and not self.crop.colour:
            picture = as_grey(picture)  # once, for the search and for every crop
        if boxes is None:
            boxes = self.finder.find(picture, self._smallest_face(max(image_size(picture))))
            if not len(boxes):
                log.warning("No face was found in %s.", image if isinstance(image, str | PathLike) else "the picture")
        boxes = checked_boxes(boxes)
        faces = Faces([picture] * len(boxes), boxes, np.arange(len(boxes)), detected)
        return measure(self._network, self._shipped, faces, _checked(camera))

    def track(
        self, video: Video, smoothing: float = SMOOTHING, camera: Camera | None = None, remember: float = REMEMBER
    ) -> Iterator[VideoFrame]:
        """Stream every frame of a video or animation, or of (seconds, picture) pairs, with its faces' poses.

        Each rotation is smoothed with those about `smoothing` seconds before and after it; 0 switches that off.
        A face that is out of sight keeps its number for `remember` seconds.
        """
        smoothing, camera = checked_number("smoothing", smoothing, float, 0, 1), _checked(camera)
        follow = functools.partial(through, self._tracker(remember).follow)
        if not isinstance(video, str | PathLike):  # copies: frames are held, and a camera may fill one array again
            seen = follow((time, np.array(read_upright(image))) for time, image in timed_pictures(video))
        elif self.threads == 1:
            seen = follow(read_video(video))
        else:  # decoding, following and reading the poses take about as long as each other
            seen = read_ahead(follow(read_ahead(read_video(video), _FRAMES_AHEAD)), _FRAMES_AHEAD)
        frames = through(functools.partial(self._frames, camera=camera), seen)
        return through(functools.partial(smooth, seconds=smoothing), frames)

    def live(self, camera: Camera | None = None, remember: float = REMEMBER, steady: bool = True) -> "Live":
        """Give something whose `update` answers each frame as it comes. `steady=False` leaves the poses unfiltered."""
        return Live(self, _checked(camera), remember, steady)

    def _tracker(self, remember: float, live: bool = False) -> Tracker:
        in_strips = live and self._finder is None  # a user's finder may count on whole frames
        return Tracker(self.finder, self._smallest_face, checked_number("remember", remember, float, 0), in_strips)

    def _smallest_face(self, longer_side: int) -> float:
        return self.smallest_face or max(longer_side / _DETAIL, SMALLEST_FACE)

    def _frames(self, seen: Iterable[Sighting], camera: Camera | None) -> Iterator[VideoFrame]:
        batches = itertools.groupby(enumerate(seen), lambda pair: (pair[0] // _FRAMES_AT_ONCE, pair[1].image.shape))
        for _, batch in batches:
            numbers, sightings = zip(*batch, strict=True)
            parts = self._poses(sightings, camera).split(len(one.boxes) for one in sightings)
            for number, one, poses in zip(numbers, sightings, parts, strict=True):
                yield VideoFrame(number, one.time, one.image, poses)

    def _poses(self, seen: Iterable[Sighting], camera: Camera | None) -> Poses:
        rows = [(one, number) for one in seen for number in sorted(one.boxes)]
        boxes = np.array([one.boxes[number] for one, number in rows]).reshape(-1, 4)
        numbers = np.array([number for _, number in rows], int)
        faces = Faces([one.image for one, _ in rows], boxes, numbers, self._finder is None)
        return measure(self._network, self._shipped, faces, camera)


class Live:
    """Follows the faces of one stream. It holds no frame back, and knows only the past."""

    def __init__(self, estimator: PoseEstimator, camera: Camera | None, remember: float, steady: bool) -> None:
        self._estimator, self._camera, self._tracker = estimator, camera, estimator._tracker(remember, live=True)
        self._steadier, self._time = Steadier() if steady else None, -math.inf

    def update(self, image: Picture, seconds: float | None = None) -> Poses:
        """Give the poses in the frame that was taken at `seconds`, on any clock that never runs back. None: now."""
        seconds = time.monotonic() if seconds is None else checked_number("seconds", seconds, float, -math.inf)
        if seconds < self._time:
            raise InputError(
                f"a frame at {seconds:g} s came after one at {self._time:g} s. Call live() to start afresh"
            )
        seen, self._time = self._tracker.add(seconds, np.asarray(read_upright(image))), seconds
        assert seen is not None
        poses = self._estimator._poses([seen], self._camera)
        return self._steadier(poses, seconds) if self._steadier else poses


def _checked(camera: Camera | None) -> Camera | None:
    if not isinstance(camera, Camera | None):
        raise InputError(f"camera must be a Camera, such as Camera.from_field_of_view(60), not {camera!r:.60}")
    return camera
