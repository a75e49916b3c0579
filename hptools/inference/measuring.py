"""From a picture and its boxes to `Poses`: ask the networks, refine their answers, and place them in the camera."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hptools.camera import Camera, project
from hptools.inference.framing import framed
from hptools.inference.pose_network import PoseGraph
from hptools.inference.poses import Poses, refine, without_camera
from hptools.inference.retries import LEANING, Answers
from hptools.mean_face import head_positions
from hptools.pictures import Upright, image_size
from hptools.rotations import in_plane_turn, turn_rotation

_GUESS = 120  # degrees of uncertainty: such a pose is no guide to framing or turning a face


class Faces(NamedTuple):
    """One row for each face. They may be in several pictures of one size."""

    pictures: Sequence[Upright]
    boxes: np.ndarray
    numbers: np.ndarray
    detected: bool  # by the shipped detector


def measure(network: PoseGraph, shipped: PoseGraph, faces: Faces, camera: Camera | None) -> Poses:
    """The `shipped` network answers what the other cannot. The mean face has its landmarks, so it places the heads.

    Detected boxes are first framed as the network's training faces were, and for a network with no doubts to warn of
    a strange roll, turned roughly upright.
    """
    (pictures, boxes, numbers, detected), scored = faces, "score" in network.shapes
    matrix = camera.matrix(image_size(pictures[0])) if camera and pictures else None
    said = known = _look(network if scored and not camera else shipped, pictures, boxes, matrix)
    if network is not shipped and (camera or not scored):
        own_boxes, guides = boxes, known["uncertainty"] < _GUESS
        if detected and network.framing:
            own_boxes = np.where(guides, framed(network.framing, known["rotation"], known["landmarks"]), boxes)
        quarters = guides[:, 0] * _quarter_turns(known["rotation"]) if detected and not scored else None
        said = _look(network, pictures, own_boxes, matrix, quarters)
    in_camera, positions = without_camera(len(boxes))
    if matrix is not None:
        rays = project(np.linalg.inv(matrix @ known["turn"]), known["landmarks"])
        positions = (known["turn"] @ head_positions(known["rotation"], rays)[..., None])[..., 0]
        in_camera = said["turn"] @ said["rotation"]
    of_box = said if scored else known
    uncertainty = said["uncertainty"][:, 0] if scored else np.full(len(boxes), np.nan)
    return Poses(
        said["rotation"], boxes, numbers, of_box["score"][:, 0], uncertainty, of_box["landmarks"], in_camera, positions
    )


def _quarter_turns(rotations: np.ndarray) -> np.ndarray:
    degrees = in_plane_turn(rotations)
    return np.where(np.abs(degrees) > LEANING, np.round(degrees / 90), 0).astype(int)


def _look(
    network: PoseGraph,
    pictures: Sequence[Upright],
    boxes: np.ndarray,
    matrix: np.ndarray | None,
    quarters: np.ndarray | None = None,
) -> Answers:
    """Give the network's answers, with a refined `rotation`, and with landmarks in pixels.

    With a camera, each crop is what it would see after a `turn` to that face: a wide lens stretches the edges.
    With `quarters`, each is turned anticlockwise, and only the rotation is turned back.
    """
    rule = network.crop
    turns, views = (None, None) if matrix is None else rule.aim(pictures, boxes, matrix)

    def cut(row: int) -> np.ndarray:
        picture, box = pictures[row], boxes[row]
        crop = rule.cut(picture, box, ring=False) if views is None else rule.cut_aimed(picture, box, views[row])
        return crop if quarters is None else np.rot90(crop, quarters[row], (1, 2))

    said = network.on_crops(cut, range(len(boxes)))
    if (points := said.get("landmarks")) is not None:
        said["landmarks"] = rule.in_picture(points, boxes) if views is None else project(views, points)
    rotations = refine(said["matrix"])
    said["rotation"] = rotations if quarters is None else turn_rotation(rotations, 90 * quarters)
    return said if turns is None else said | dict(turn=turns)
