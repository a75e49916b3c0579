"""Face boxes from MTCNN (Zhang et al. 2016), the detector that the TriNet paper uses."""

import functools
import math
from typing import Any

import numpy as np
import torch
from PIL import Image

from hptools.data.images import Upright, cut_region, image_size
from hptools.data.record import Box
from hptools.errors import InputError

_LONGEST_SIDE = 640  # larger pictures are shrunk first: the time grows with the area
SMALLEST_FACE = 20
_SURE = 0.95  # MTCNN's own 0.7 suits a picture that is known to show a face, but sees faces in clutter
_STILL_THERE = 0.3  # less will do where there was a face a moment ago
_MOST_PIXELS = 4096 * 3072  # in a search, which bounds its time and memory


@functools.cache
def _mtcnn() -> Any:
    from facenet_pytorch import MTCNN

    with torch.random.fork_rng(devices=[]):  # building its layers must not disturb the caller's seed
        return MTCNN(min_face_size=SMALLEST_FACE, select_largest=True)


def detect_faces(image: Upright, longest_side: float = _LONGEST_SIDE, confidence: float = 0) -> np.ndarray:
    """Give the (N, 4) boxes of an RGB image's faces, largest first, searching at most at `longest_side` pixels."""
    width, height = image_size(image)
    scale = min(1, longest_side / max(width, height))
    size = (round(width * scale), round(height * scale))
    if min(size) <= SMALLEST_FACE:
        return np.empty((0, 4))
    if size[0] * size[1] > _MOST_PIXELS:
        least = math.ceil(SMALLEST_FACE * math.sqrt(width * height / _MOST_PIXELS)) + 1
        raise InputError(f"a picture of {width}×{height} pixels can be searched for faces of {least} pixels or more")
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    boxes, chances = _mtcnn().detect(image.resize(size, Image.Resampling.BILINEAR, reducing_gap=1))
    return np.empty((0, 4)) if boxes is None else boxes[chances >= confidence].astype(float) / scale


def find_faces(image: Upright, smallest_face: float) -> np.ndarray:
    """Give the (N, 4) boxes of the sure faces of about `smallest_face` pixels or more, largest first."""
    return detect_faces(image, max(image_size(image)) * SMALLEST_FACE / smallest_face, _SURE)


@torch.inference_mode()
def refind_face(image: Upright, box: np.ndarray) -> np.ndarray | None:
    """Ask MTCNN's last stage alone for the face near `box`: its box, or None if it has gone."""
    for _ in range(3):
        side = round(max(box[2:] - box[:2]))
        left, top = map(round, (box[:2] + box[2:] - side) / 2)
        square = (left, top, left + side, top + side)
        patch = np.array(cut_region(image, square, "RGB").resize((48, 48), Image.Resampling.BOX), np.float32)
        offsets, _, chances = _mtcnn().onet(torch.from_numpy((patch - 127.5) / 128)[None].permute(0, 3, 1, 2))
        before, box = box, square + side * offsets[0].numpy().astype(float)
        if min(box[2:] - box[:2]) < SMALLEST_FACE / 2 or overlap(box, np.array([0, 0, *image_size(image)])) < 0.3:
            return None
        if np.abs(box - before).max() < 0.1 * side:  # after a larger move, look again from there
            break
    return box if chances[0, 1] >= _STILL_THERE else None


def overlap(a: np.ndarray, b: np.ndarray) -> float:
    """Give the share of the smaller box that lies in the other."""
    common = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
    return common / min((a[2:] - a[:2]).prod(), (b[2:] - b[:2]).prod())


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
