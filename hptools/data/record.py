"""The one record that every reader gives."""

import math
from dataclasses import dataclass, field

import numpy as np

from hptools.errors import InputError

Box = tuple[float, float, float, float]  # x0, y0, x1, y1 in pixels of the upright picture


@dataclass(frozen=True)
class Face:
    """One labelled face in one picture."""

    file: str  # the picture's name inside its archive or folder
    angles: tuple[float, float, float]  # pitch, yaw, roll as labelled: yaw may pass 90°
    origin: str  # the file and row that the label came from, for error messages
    box: Box | None = None  # None: the detector finds it
    search: Box | None = None  # without a box: the region that this head is in the middle of
    person: str = ""  # or the source photo, in a set that names no people
    split: str = ""  # "train", "val", "test", or "" if the set does not say
    landmarks: np.ndarray | None = field(default=None, compare=False)  # (K, 2) pixels, NaN where hidden

    def __post_init__(self) -> None:
        for name, values in (("pose", self.angles), ("box", self.box), ("head position", self.search)):
            if values and not all(map(math.isfinite, values)):
                raise InputError(f"{self.origin}: the {name} holds NaN or infinity")
