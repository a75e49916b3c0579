"""What the estimator answers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from hptools.errors import InputError, needs_lab
from hptools.rotations import matrix_to_euler, nearest_rotation

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation


@dataclass(frozen=True, eq=False, repr=False)
class Poses:
    """One row for each face."""

    rotations: np.ndarray  # (N, 3, 3)
    angles: np.ndarray  # (N, 3) pitch, yaw, roll in degrees
    boxes: np.ndarray  # (N, 4) x0, y0, x1, y1 in pixels
    faces: np.ndarray  # (N,) numbers from 0; in a video, a face keeps its number

    @classmethod
    def of(cls, rotations: np.ndarray, boxes: np.ndarray, faces: np.ndarray | None = None) -> Self:
        return cls(rotations, matrix_to_euler(rotations), boxes, np.arange(len(boxes)) if faces is None else faces)

    def __len__(self) -> int:
        return len(self.boxes)

    def __repr__(self) -> str:
        line = "face {}: pitch {:.1f}°, yaw {:.1f}°, roll {:.1f}° in the box ({:.0f}, {:.0f}, {:.0f}, {:.0f})"
        rows = zip(self.faces, self.angles, self.boxes, strict=True)
        return "\n".join(line.format(face, *angles, *box) for face, angles, box in rows) or "no face"

    def to_scipy(self) -> "Rotation":
        with needs_lab("to_scipy"):
            from scipy.spatial.transform import Rotation

        return Rotation.from_matrix(self.rotations)


class VideoFrame(NamedTuple):
    number: int  # from 0
    time: float  # seconds since the first frame
    image: np.ndarray  # upright RGB
    poses: Poses


def refine(matrices: np.ndarray) -> np.ndarray:
    """Make rotations of a network's (N, 3, 3) answers."""
    if not np.isfinite(matrices).all():
        raise InputError("the network answers NaN: its training diverged. Lower the learning rate")
    return nearest_rotation(matrices)
