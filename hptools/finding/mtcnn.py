"""A `FaceFinder` by MTCNN (Zhang et al. 2016), the detector that the TriNet paper uses."""

import math
from importlib.resources import files
from typing import Any

import numpy as np
import torch
from facenet_pytorch import ONet, PNet, RNet
from facenet_pytorch.models.utils.detect_face import detect_face
from PIL import Image

from hptools.errors import InputError
from hptools.finding import SMALLEST_FACE, overlap
from hptools.pictures import Upright, cut_region, image_size

_THRESHOLDS, _PYRAMID_STEP = (0.6, 0.7, 0.7), 0.709  # MTCNN's own
_SURE = 0.95  # its 0.7 suits a picture that is known to show a face, but sees faces in clutter
_STILL_THERE = 0.3  # less will do where there was a face a moment ago
_MOST_PIXELS = 4096 * 3072  # in a search, which bounds its time and memory


def _stage(kind: Any) -> Any:
    with torch.device("meta"):  # draws none of the caller's random numbers
        stage = kind(pretrained=False)
    # These weights are as trusted as the package's code, and their old format opens in no other way.
    with (files("facenet_pytorch") / "data" / f"{kind.__name__.lower()}.pt").open("rb") as file:
        stage.load_state_dict(torch.load(file, weights_only=False), assign=True)
    return stage


class MTCNN:
    def __init__(self) -> None:
        self.stages = [_stage(kind) for kind in (PNet, RNet, ONet)]

    @torch.no_grad()
    def find(self, image: Upright, smallest_face: float, expected: bool = False) -> np.ndarray:
        width, height = image_size(image)
        scale = min(1, SMALLEST_FACE / smallest_face)  # the time grows with the area
        size = (round(width * scale), round(height * scale))
        if min(size) <= SMALLEST_FACE:
            return np.empty((0, 4))
        if size[0] * size[1] > _MOST_PIXELS:
            least = math.ceil(SMALLEST_FACE * math.sqrt(width * height / _MOST_PIXELS)) + 1
            raise InputError(
                f"a picture of {width}×{height} pixels can be searched for faces of {least} pixels or more"
            )
        image = image if isinstance(image, Image.Image) else Image.fromarray(image)
        small = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=1)
        (found,), _ = detect_face(small, SMALLEST_FACE, *self.stages, _THRESHOLDS, _PYRAMID_STEP, "cpu")
        boxes = found[expected | (found[:, 4] >= _SURE), :4].astype(float) / scale
        return boxes[np.argsort(-(boxes[:, 2:] - boxes[:, :2]).prod(1))]

    @torch.inference_mode()
    def refind(self, image: Upright, box: np.ndarray) -> np.ndarray | None:
        """The last stage alone says whether the face is still there, and moves its box."""
        for _ in range(3):
            side = round(max(box[2:] - box[:2]))
            left, top = map(round, (box[:2] + box[2:] - side) / 2)
            square = (left, top, left + side, top + side)
            patch = np.array(cut_region(image, square, "RGB").resize((48, 48), Image.Resampling.BOX), np.float32)
            offsets, _, chances = self.stages[-1](torch.from_numpy((patch - 127.5) / 128)[None].permute(0, 3, 1, 2))
            before, box = box, square + side * offsets[0].numpy().astype(float)
            if min(box[2:] - box[:2]) < SMALLEST_FACE / 2 or overlap(box, np.array([0, 0, *image_size(image)])) < 0.3:
                return None
            if np.abs(box - before).max() < 0.1 * side:  # after a larger move, look again from there
                break
        return box if chances[0, 1] >= _STILL_THERE else None
