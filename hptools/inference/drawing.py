"""Draws poses on a copy of a picture."""

import numpy as np
from PIL import Image, ImageDraw

from hptools.inference.poses import Poses
from hptools.pictures import Picture, read_image

# Okabe and Ito's colours, which stay apart for colour-blind readers. The first three are x, y and z.
COLOURS = ("#D55E00", "#009E73", "#0072B2", "#E69F00", "#CC79A7", "#56B4E9")


def drawn_vectors(rotation: np.ndarray) -> np.ndarray:
    """Give the (3, 2) directions on screen of left, of down, and of minus front: the way the nose points."""
    return (rotation * [1, 1, -1]).T[:, :2]


def draw_poses(image: Picture, poses: Poses) -> Image.Image:
    """Give an upright copy with each face's box and number, its left in red, down in green and nose in blue."""
    picture = read_image(image)
    pen, width = ImageDraw.Draw(picture), max(1, round(max(picture.size) / 500))
    for face, box, rotation in zip(poses.faces, poses.boxes, poses.rotations, strict=True):
        side, centre = max(box[2:] - box[:2]), (box[:2] + box[2:]) / 2
        pen.rectangle(box.tolist(), outline="white", width=max(1, width // 2))
        label = dict(font_size=max(11, side / 7), stroke_width=max(1, width // 2), stroke_fill="black")
        pen.text((box[0] + 2 * width, box[1]), str(face), **label)
        for vector, colour in zip(drawn_vectors(rotation), COLOURS, strict=False):
            ends = [*centre, *(centre + 0.7 * side * vector)]
            pen.line(ends, "white", 3 * width + 2)
            pen.line(ends, colour, 3 * width)
    return picture
