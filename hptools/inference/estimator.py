"""Poses from photos and video: find the faces, ask the network, refine its answers."""

import logging
from collections.abc import Iterable, Iterator
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from hptools.data.video import Video, read_ahead, read_video, timed_pictures
from hptools.errors import checked_number
from hptools.finding import SMALLEST_FACE, FaceFinder, default_finder
from hptools.finding.following import follow_faces
from hptools.inference.onnx_network import open_network
from hptools.inference.poses import Poses, VideoFrame, refine
from hptools.inference.smoothing import Measured, smooth
from hptools.pictures import Picture, checked_boxes, image_size, read_upright

if TYPE_CHECKING:
    from hptools.model.checkpoint import Checkpoint

SMOOTHING = 0.08  # seconds
_PHOTO_DETAIL, _VIDEO_DETAIL = 64, 32  # faces are sought down to 1/this of the longer side: time grows with its square

log = logging.getLogger("hptools")


class PoseEstimator:
    """Predicts with a checkpoint or its exported .onnx file (None: the shipped model), on ONNX Runtime's `threads`.

    `finder` (None: MTCNN) looks for faces of `smallest_face` pixels or more. None: 1/64 of a photo's longer side, 1/32
    of a video's.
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
            smallest_face = checked_number("smallest_face", smallest_face, float, SMALLEST_FACE)
        self.smallest_face, self._finder = smallest_face, finder
        self._network = open_network(checkpoint, self.threads)
        self.crop = self._network.crop

    @property
    def finder(self) -> FaceFinder:
        return self._finder or default_finder()

    def predict(self, image: Picture, boxes: ArrayLike | None = None) -> Poses:
        """Give the pose in each of (N, 4) boxes, or one (4,), of the upright picture. None: the finder finds them."""
        picture = read_upright(image)
        if boxes is None:
            boxes = self.finder.find(picture, self.smallest_face or max(image_size(picture)) / _PHOTO_DETAIL)
            if not len(boxes):
                log.warning("No face was found in %s.", image if isinstance(image, str | PathLike) else "the picture")
        boxes = checked_boxes(boxes)
        return Poses.of(refine(self._network.matrices(picture, boxes)), boxes)

    def track(self, video: Video, smoothing: float = SMOOTHING) -> Iterator[VideoFrame]:
        """Stream every frame of a video or animation, or of (seconds, picture) pairs, with its faces' poses.

        Each rotation is smoothed with those about `smoothing` seconds before and after it; 0 switches that off.
        """
        smoothing = checked_number("smoothing", smoothing, float, 0, 1)
        if isinstance(video, str | PathLike):
            frames = read_video(video) if self.threads == 1 else read_ahead(read_video(video))
        else:  # copies, because frames are held for a while and a camera may fill one array again and again
            frames = ((time, np.array(read_upright(image))) for time, image in timed_pictures(video))
        return smooth(self._measure(frames, self.finder), smoothing)

    def _measure(self, frames: Iterable[tuple[float, np.ndarray]], finder: FaceFinder) -> Iterator[Measured]:
        for seen in follow_faces(frames, finder, lambda side: self.smallest_face or side / _VIDEO_DETAIL):
            faces = sorted(seen.boxes)
            boxes = np.array([seen.boxes[face] for face in faces]).reshape(-1, 4)
            rotations = refine(self._network.matrices(seen.image, boxes))
            yield Measured(seen.time, seen.image, boxes, dict(zip(faces, rotations, strict=True)))
