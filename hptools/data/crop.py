"""The one crop rule, shared by training, evaluation and prediction."""

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from PIL import Image
from torch import Tensor

from hptools.data.record import Box
from hptools.errors import InputError

Pixels = TypeVar("Pixels", np.ndarray, Tensor)


@dataclass(frozen=True)
class CropRule:
    """A square round the box's centre: its longer side, plus `margin` of that on each side, at `size` pixels.

    `cut` keeps a ring of extra pixels round that square, so that augmentation turns and shifts real context
    into view. `centre` drops the ring. What lies outside the picture is black.
    """

    size: int = 64
    margin: float = 0.1
    colour: bool = False

    def __post_init__(self) -> None:
        if not (16 <= self.size <= 512 and 0 <= self.margin <= 2):
            raise InputError(f"a crop needs a size of 16 to 512 and a margin of 0 to 2, not {self}")

    @property
    def channels(self) -> int:
        return 3 if self.colour else 1

    @property
    def ring(self) -> int:
        return self.size // 4

    @property
    def stored_size(self) -> int:
        return self.size + 2 * self.ring

    def cut(self, image: Image.Image, box: Box) -> np.ndarray:
        """Cut a face and its ring from an RGB image, as uint8 (channels, stored_size, stored_size)."""
        x, y, side = _square(image, box)
        half = side * (0.5 + self.margin) * self.stored_size / self.size
        left, top = math.floor(x - half), math.floor(y - half)
        region = image.crop((left, top, math.ceil(x + half), math.ceil(y + half)))
        exact = (x - half - left, y - half - top, x + half - left, y + half - top)
        region = region if self.colour else region.convert("L")
        crop = region.resize((self.stored_size, self.stored_size), Image.Resampling.BILINEAR, exact)
        return np.atleast_3d(np.asarray(crop)).transpose(2, 0, 1)

    def centre(self, crops: Pixels) -> Pixels:
        """Reduce (..., stored_size, stored_size) crops to the (..., size, size) that a network sees."""
        return crops[..., self.ring : -self.ring, self.ring : -self.ring]


def visible_margin(image: Image.Image, box: Box) -> float:
    """Give the largest margin whose crop stays inside the picture; it is negative if the box does not."""
    x, y, side = _square(image, box)
    return min(x, y, image.width - x, image.height - y) / side - 0.5


def _square(image: Image.Image, box: Box) -> tuple[float, float, float]:
    x0, y0, x1, y1 = box = (float(box[0]), float(box[1]), float(box[2]), float(box[3]))
    if not (x1 - x0 >= 1 and y1 - y0 >= 1):
        raise InputError(f"the box {box} is empty: it must be (x0, y0, x1, y1) in pixels, with x0 < x1, y0 < y1")
    side = max(x1 - x0, y1 - y0)
    if x1 <= 0 or y1 <= 0 or x0 >= image.width or y0 >= image.height or side > 3 * max(image.size):
        raise InputError(f"the box {box} does not belong to a picture of {image.width}×{image.height} pixels")
    return (x0 + x1) / 2, (y0 + y1) / 2, side
