"""The shipped `FaceFinder`: the detector proposes, the aligner judges and places, the pose network settles doubts."""

import math
from functools import cached_property

import numpy as np
from PIL import Image

from hptools.errors import InputError
from hptools.finding.proposals import SMALLEST, area, block_for, distinct, overlap, propose
from hptools.locations import SHIPPED_ALIGNER, SHIPPED_DETECTOR, SHIPPED_ONNX
from hptools.pictures import Upright, as_grey, image_size
from hptools.runtime import FaceNetwork, Network

# All are log odds, chosen on validation photos.
_WORTH_A_LOOK = -0.9  # the detector's
_ALIGNERS_SAY = 0.25  # the weight of the aligner's odds beside the detector's
_POSES_SAY, _MOST_POSE_ODDS = 0.15, 5  # the same for the pose network's, and the most that counts of them
_SURE, _DOUBTFUL = 0.88, 0.0  # of the sum; the first lets through 5 false faces in 100 validation photos
_STILL_THERE = 1  # the aligner's alone, where there was a face a moment ago
# A box from the forehead to the chin, in half sides of the aligner's viewport. Stored galleries rely on this shape.
_HALF_WIDTH, _HALF_HEIGHT, _RAISED = 0.81, 1.07, 0.25
_AXES = np.array([[0, 0, 1], [1, 0, 1], [0, 1, 1]])  # a viewport's middle, and those of its right and lower edges
_DETAIL = 60  # pixels across a box are enough to follow it, and reading all of a large one's takes longer than the look
_MOST_PIXELS = 4096 * 3072  # that the detector sees at once, which bounds its time and memory


class Cascade:
    def __init__(self, threads: int | None = None) -> None:
        self.detector = Network(SHIPPED_DETECTOR.read_bytes(), threads)
        self.aligner = FaceNetwork(SHIPPED_ALIGNER.read_bytes(), 1)  # too small to share out

    @cached_property
    def poser(self) -> FaceNetwork:
        """The pose network is the best judge and the slowest, so it is asked only where it can change the verdict."""
        return FaceNetwork(SHIPPED_ONNX.read_bytes(), 1)

    def find(self, image: Upright, smallest_face: float, expected: bool = False) -> np.ndarray:
        boxes, odds = self.candidates(image, smallest_face)
        boxes = boxes[odds >= (_DOUBTFUL if expected else _SURE)]
        return boxes[np.argsort(-area(boxes))]

    def candidates(self, image: Upright, smallest_face: float) -> tuple[np.ndarray, np.ndarray]:
        """Give the (N, 4) boxes that were worth a second look, and their (N,) log odds."""
        (width, height), block = image_size(image), block_for(smallest_face)
        if block < (least := math.ceil(math.sqrt(width * height / _MOST_PIXELS))):
            raise InputError(
                f"a picture of {width}×{height} pixels can be searched for faces of {least * SMALLEST} pixels or more"
            )
        if min(width, height) < smallest_face / 2:
            return np.empty((0, 4)), np.empty(0)
        grey = as_grey(image)
        squares, odds = self.proposals(grey, smallest_face)
        sought = _plausible(squares, grey, smallest_face)
        boxes, second_odds = self.look(grey, squares[sought])
        placed = (second_odds > 0) & _plausible(boxes, grey, 0)  # an aligner that sees no face cannot place it
        boxes, odds = np.where(placed[:, None], boxes, squares[sought]), odds[sought] + _ALIGNERS_SAY * second_odds
        kept = distinct(boxes, odds)
        boxes, odds = boxes[kept], odds[kept]
        if (unsettled := np.abs(odds - _SURE) < _POSES_SAY * _MOST_POSE_ODDS).any():
            scores = self.poser.on_faces(grey, boxes[unsettled])["score"][:, 0].astype(float).clip(1e-6, 1 - 1e-6)
            odds[unsettled] += _POSES_SAY * np.log(scores / (1 - scores)).clip(-_MOST_POSE_ODDS, _MOST_POSE_ODDS)
        return boxes, odds

    def proposals(self, grey: Image.Image, smallest_face: float) -> tuple[np.ndarray, np.ndarray]:
        return propose(self.detector, grey, block_for(smallest_face), _WORTH_A_LOOK)

    def refind(self, image: Upright, box: np.ndarray) -> np.ndarray | None:
        """The aligner alone says whether the face is still there, and moves its box."""
        for _ in range(3):
            if not _plausible(box, image, 0):
                return None
            step = max(1, int(max(box[2:] - box[:2]) / _DETAIL)) if isinstance(image, np.ndarray) else 1
            (moved,), (odds,) = self.look(image if step == 1 else _thinned(image, step), box[None] / step)
            before, box = box, moved * step
            if np.abs(box - before).max() < 0.15 * max(before[2:] - before[:2]):  # after a larger move, look again
                break
        return box if odds >= _STILL_THERE and _plausible(box, image, 0) else None

    def look(self, image: Upright, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the boxes of the faces that the aligner sees near (N, 4) boxes, and its (N,) log odds for them."""
        said = self.aligner.on_faces(image, boxes)
        points = self.aligner.crop.in_picture(_AXES @ said["viewport"][:, :2].mT, boxes)
        middle, right, below = np.unstack(points, axis=1)
        across, down = right - middle, below - middle
        centres, halves = middle - _RAISED * down, np.hypot(_HALF_WIDTH * across, _HALF_HEIGHT * down)
        return np.hstack([centres - halves, centres + halves]), said["odds"][:, 0]


def _thinned(image: Upright, step: int) -> np.ndarray:
    return np.asarray(image)[step // 2 :: step, step // 2 :: step]


def _plausible(boxes: np.ndarray, image: Upright, smallest_face: float) -> np.ndarray:
    """Mark the boxes that are not much too small, nor larger than a face in this picture can be, nor outside it."""
    whole = np.array([0, 0, *image_size(image)])
    sizes = np.sqrt(area(boxes))
    return (sizes >= 0.8 * max(smallest_face, SMALLEST)) & (sizes < 2 * whole.max()) & (overlap(boxes, whole) > 0.3)
