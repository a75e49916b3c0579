"""Poses from a trained TriNet."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike

import numpy as np
import torch
from numpy.typing import ArrayLike

from hptools.checkpoint import Checkpoint
from hptools.data.detector import SMALLEST_FACE, find_faces
from hptools.data.faceset import FaceSet
from hptools.data.images import Picture, Upright, image_size, read_upright
from hptools.data.video import read_ahead, read_video
from hptools.errors import InputError
from hptools.poses import Poses, VideoFrame
from hptools.rotations import nearest_rotation
from hptools.runtime import open_session
from hptools.smoothing import Measured, smooth
from hptools.tracking import follow_faces
from hptools.trinet import TriNet

SMOOTHING = 0.08  # seconds
_BATCH = 64
_PHOTO_DETAIL, _VIDEO_DETAIL = 64, 32  # faces are sought down to 1/this of the longer side: time grows with its square

log = logging.getLogger("hptools")


class PoseEstimator:
    """Predicts with a checkpoint (None: the shipped model) on ONNX Runtime, on `threads` threads (None: every core).

    The detector looks for faces of `smallest_face` pixels or more. None: 1/64 of a photo's longer side, 1/32 of a
    video's.
    """

    def __init__(
        self,
        checkpoint: str | PathLike[str] | Checkpoint | None = None,
        threads: int | None = None,
        smallest_face: float | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise InputError(f"threads must be 1 or more, not {threads}")
        if smallest_face is not None and not SMALLEST_FACE <= smallest_face < np.inf:
            raise InputError(f"smallest_face must be {SMALLEST_FACE} pixels or more, not {smallest_face}")
        self.checkpoint, self.threads, self.smallest_face = Checkpoint.of(checkpoint), threads, smallest_face
        self._shipped = checkpoint is None
        self._session = open_session(None if self._shipped else self.checkpoint, threads)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A session cannot be pickled, and worker processes need that."""
        return PoseEstimator, (None if self._shipped else self.checkpoint, self.threads, self.smallest_face)

    def predict(self, image: Picture, boxes: ArrayLike | None = None) -> Poses:
        """Give the pose in each of (N, 4) boxes, or one (4,), of the upright picture. None: MTCNN finds them."""
        picture = read_upright(image)
        if boxes is None:
            with _torch_threads(self.threads):
                boxes = find_faces(picture, self.smallest_face or max(image_size(picture)) / _PHOTO_DETAIL)
            if not len(boxes):
                log.warning("No face was found in %s.", image if isinstance(image, str | PathLike) else "the picture")
        boxes = np.array(boxes, float)
        if boxes.size and (boxes.shape[-1:] != (4,) or boxes.ndim > 2):
            raise InputError(f"boxes must be (x0, y0, x1, y1), or rows of them, not of shape {boxes.shape}")
        boxes = boxes.reshape(-1, 4)
        return Poses.of(self._rotations(picture, boxes), boxes)

    def track(
        self, video: str | PathLike[str] | Iterable[tuple[float, Picture]], smoothing: float = SMOOTHING
    ) -> Iterator[VideoFrame]:
        """Stream every frame of a video or GIF, or of (seconds, picture) pairs, with its faces' poses.

        Each rotation is smoothed with those about `smoothing` seconds before and after it; 0 switches that off.
        """
        if not 0 <= smoothing <= 1:
            raise InputError(f"smoothing must be from 0 to 1 second, not {smoothing}")
        if isinstance(video, str | PathLike):
            frames = read_video(video) if self.threads == 1 else read_ahead(read_video(video))
        else:  # copies, because frames are held for a while and a camera may fill one array again and again
            frames = ((time, np.array(read_upright(image))) for time, image in video)
        return smooth(self._measure(frames), smoothing)

    def _measure(self, frames: Iterable[tuple[float, np.ndarray]]) -> Iterator[Measured]:
        def detect(image: np.ndarray) -> np.ndarray:
            with _torch_threads(threads):
                return find_faces(image, self.smallest_face or max(image_size(image)) / _VIDEO_DETAIL)

        threads, sightings = self.threads or torch.get_num_threads(), follow_faces(frames, detect)
        while True:
            with _torch_threads(1):  # following is too small a job to share, and idle threads would spin
                seen = next(sightings, None)
            if seen is None:
                return
            faces = sorted(seen.boxes)
            boxes = np.array([seen.boxes[face] for face in faces]).reshape(-1, 4)
            rotations = self._rotations(seen.image, boxes)
            yield Measured(seen.time, seen.image, boxes, dict(zip(faces, rotations, strict=True)))

    def _rotations(self, picture: Upright, boxes: np.ndarray) -> np.ndarray:
        matrices = np.empty((len(boxes), 3, 3))
        for row, box in enumerate(boxes):
            crop = self.checkpoint.crop.cut(picture, box, ring=False)
            matrices[row] = self._session.run(None, {"crop": crop[None]})[0]
        return _refine(matrices)


@contextmanager
def _torch_threads(count: int | None) -> Iterator[None]:
    usual = torch.get_num_threads()
    torch.set_num_threads(count or usual)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


@torch.no_grad()
def predict_rotations(model: TriNet, faces: FaceSet | np.ndarray) -> np.ndarray:
    """Give (N, 3, 3) refined rotations for prepared faces, or for their images, by PyTorch on the model's device."""
    read = faces.images if isinstance(faces, FaceSet) else faces.__getitem__
    device, was_training = next(model.parameters()).device, model.training
    matrices = np.empty((len(faces), 3, 3))
    if was_training:
        model.eval()
    for start in range(0, len(faces), _BATCH):
        batch = slice(start, start + _BATCH)
        matrices[batch] = model(torch.tensor(read(batch), device=device)).cpu().numpy()
    if was_training:
        model.train()
    return _refine(matrices)


def _refine(matrices: np.ndarray) -> np.ndarray:
    if not np.isfinite(matrices).all():
        raise InputError("the network answers NaN: its training diverged. Lower the learning rate")
    return nearest_rotation(matrices)
