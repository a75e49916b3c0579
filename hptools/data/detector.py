"""Face boxes from MTCNN (Zhang et al. 2016), the detector that the TriNet paper uses."""

import functools
from typing import Any

import numpy as np
import torch
from PIL import Image

from hptools.data.record import Box
from hptools.errors import InputError

_LONGEST_SIDE = 640  # larger pictures are shrunk first: the time grows with the area
_SMALLEST_FACE = 20


@functools.cache
def _mtcnn() -> Any:
    from facenet_pytorch import MTCNN

    with torch.random.fork_rng(devices=[]):  # building its layers must not disturb the caller's seed
        return MTCNN(min_face_size=_SMALLEST_FACE, select_largest=True)


def detect_faces(image: Image.Image, longest_side: int = _LONGEST_SIDE) -> np.ndarray:
    """Give the (N, 4) boxes of an RGB image's faces, largest first, down to 1/32 of its longer side."""
    scale = min(1, longest_side / max(image.size))
    size = (round(image.width * scale), round(image.height * scale))
    if min(size) <= _SMALLEST_FACE:
        return np.empty((0, 4))
    boxes, _ = _mtcnn().detect(image.resize(size, Image.Resampling.BILINEAR, reducing_gap=2))
    return np.empty((0, 4)) if boxes is None else boxes.astype(float) / scale


def face_in_middle(image: Image.Image, region: Box) -> Box | None:
    """Give the box of the face in the middle of `region`, whoever else is in view; None if it is not found."""
    left, top, right, bottom = map(round, region)
    boxes = detect_faces(image.crop((left, top, right, bottom)), 160) + np.array([left, top, left, top])
    offsets = np.hypot(*((boxes[:, :2] + boxes[:, 2:] - (left + right, top + bottom)) / 2).T)
    if not len(boxes) or offsets.min() > (right - left) / 3:
        return None
    return tuple(boxes[offsets.argmin()])


def main_face(image: Image.Image) -> Box | None:
    """Give the box of the one face that a picture is of, or None; faces of like size are an error."""
    boxes = detect_faces(image)
    heights = boxes[:, 3] - boxes[:, 1]
    if len(boxes) > 1 and heights[1] > heights[0] / 2:
        raise InputError(f"the picture shows {len(boxes)} faces: say which is meant, with x0, y0, x1 and y1")
    return tuple(boxes[0]) if len(boxes) else None
