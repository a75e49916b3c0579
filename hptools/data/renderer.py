"""A 3D head made of ellipsoids, ray-cast at any rotation, so that its pose label is exact.

The head's frame is the camera's when it looks straight at us: x right, y down, the nose towards -z.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from hptools.rotations import euler_to_matrix

HALF_VIEW = 1.55  # the picture spans ± this many head units
SKIN, HAIR, WHITE, IRIS, LIPS, DARK = range(6)


class _Part(NamedTuple):
    centre: tuple[float, float, float]  # a part off the midline has a mirror twin
    radii: tuple[float, float, float]
    material: int = SKIN
    pitch: float = 0


_SOLIDS = [
    _Part((0, -0.27, 0.04), (0.70, 0.72, 0.86)),  # skull
    _Part((0, 0.17, -0.24), (0.59, 0.72, 0.57)),  # face
    _Part((0, 0.66, -0.52), (0.25, 0.23, 0.23)),  # chin
    _Part((0, 0.07, -0.80), (0.075, 0.27, 0.11), pitch=28),  # bridge of the nose
    _Part((0, 0.23, -0.84), (0.14, 0.085, 0.13)),  # tip of the nose
    _Part((0, 0.49, -0.70), (0.22, 0.10, 0.11)),  # mouth
    _Part((0.70, 0.04, 0.06), (0.09, 0.22, 0.13), pitch=12),  # ear
    _Part((0, 0.95, 0.17), (0.39, 1.20, 0.41), pitch=-8),  # neck
    _Part((0, -0.40, 0.19), (0.77, 0.70, 0.92), HAIR, pitch=26),
    _Part((0, 0.02, 0.42), (0.63, 0.58, 0.56), HAIR),
]
_PAINT = [  # colours the surface that lies inside it, in this order
    _Part((0.27, -0.24, -0.75), (0.18, 0.038, 0.3), HAIR),  # eyebrow
    _Part((0.26, -0.09, -0.72), (0.145, 0.07, 0.3), DARK),  # lashes
    _Part((0.26, -0.08, -0.72), (0.13, 0.055, 0.3), WHITE),
    _Part((0.25, -0.085, -0.72), (0.058, 0.06, 0.3), IRIS),
    _Part((0, 0.49, -0.78), (0.22, 0.07, 0.2), LIPS),
    _Part((0, 0.49, -0.78), (0.21, 0.014, 0.2), DARK),  # between the lips
    _Part((0.065, 0.30, -0.87), (0.04, 0.035, 0.05), DARK),  # nostril
    _Part((0.78, 0.05, 0.03), (0.06, 0.11, 0.06), LIPS),  # hollow of the ear
]
_PARTS = _SOLIDS + _PAINT
_INDEX, _SIDE = np.array(
    [(index, side) for index, part in enumerate(_PARTS) for side in ((1, -1) if part.centre[0] else (1,))]
).T
_SOLID_COUNT = int((np.arange(len(_PARTS))[_INDEX] < len(_SOLIDS)).sum())
_MATERIALS = torch.tensor([_PARTS[index].material for index in _INDEX])
# Brows, temples, jaw, chin and nose: their bounds stand in for the box of a photo's 68 landmarks.
_OUTLINE = torch.tensor(
    [(side * x, y, z) for side in (1, -1) for x, y, z in
     [(0.3, -0.3, -0.72), (0.66, -0.08, -0.1), (0.5, 0.55, -0.2), (0.1, 0.88, -0.55), (0, 0.22, -0.97)]]
)  # fmt: skip


class Heads(NamedTuple):
    images: np.ndarray  # uint8 (N, size, size, 3)
    boxes: np.ndarray  # (N, 4)
    masks: np.ndarray  # bool (N, size, size): where the head is


def render_heads(rotations: ArrayLike, people: ArrayLike = 0, scenes: ArrayLike | None = None, size: int = 96) -> Heads:
    """Draw a head for each of (N, 3, 3) rotations, or for one (3, 3).

    `people` (whole numbers) choose the shape and colours. `scenes` choose the light and the background;
    None is a studio light before white. The same numbers always give the same picture.
    """
    turns = torch.tensor(np.array(rotations), dtype=torch.float32).reshape(-1, 3, 3)
    people = np.broadcast_to(people, len(turns))
    scenes = np.broadcast_to(-1 if scenes is None else scenes, len(turns))
    step = max(1, 2**16 // size**2)  # small enough to stay in the processor's cache
    chunks = [
        _render(turns[at : at + step], people[at : at + step], scenes[at : at + step], size)
        for at in range(0, len(turns), step)
    ]
    return Heads(*(torch.cat(column).numpy() for column in zip(*chunks, strict=True)))


def _person(number: int) -> tuple[np.ndarray, ...]:
    """Draw each part's centre and radii, a stretch of the whole head, and the six materials' colours."""
    random = np.random.default_rng([0, number])
    centres, radii = np.array([part.centre for part in _PARTS]), np.array([part.radii for part in _PARTS])
    radii *= 1 + random.uniform(-1, 1, radii.shape) * np.where(radii < 0.28, 0.14, 0.025)
    centres[len(_SOLIDS) : len(_SOLIDS) + 4, :2] += random.uniform(-0.025, 0.025, 2)  # eyes and brows as one
    long_hair = random.uniform() ** 3
    centres[len(_SOLIDS) - 1] += long_hair * np.array([0, 0.2, -0.1])
    radii[len(_SOLIDS) - 1] += long_hair * np.array([0.2, 0.45, 0.15])
    light, dark = np.array([1.0, 0.82, 0.70]), np.array([0.42, 0.27, 0.19])
    skin = light + random.uniform() * (dark - light)
    hair = random.uniform(0.25, 0.9) ** 2 * np.array([1, 0.9, 0.85]) ** random.uniform(0, 5)
    colours = [
        skin,
        hair,
        [0.95, 0.95, 0.93],
        random.uniform(0.05, 0.3, 3),
        skin * [0.85, 0.58, 0.6],
        skin / 4,
    ]
    mirror = np.column_stack([_SIDE, np.ones((len(_SIDE), 2))])
    return centres[_INDEX] * mirror, radii[_INDEX], random.uniform(0.94, 1.06, 3), np.array(colours)


def _scene(number: int) -> tuple[np.ndarray, ...]:
    """Draw the direction to the light, the ambient and direct light's colours, and a coarse background."""
    if number < 0:
        return np.array([-0.4, -0.5, -1]), np.full(3, 0.45), np.full(3, 0.65), np.ones((3, 6, 6))
    random = np.random.default_rng([1, number])
    direction = random.uniform([-1.2, -1, -1], [1.2, 0.4, -0.5])
    tint = random.uniform(0.9, 1.1, 3)
    background = random.uniform(0.2, 0.8) + random.normal(0, 0.08, (3, 1, 1)) + random.normal(0, 0.15, (6, 6))
    return direction, tint * random.uniform(0.25, 0.6), tint * random.uniform(0.4, 0.8), background


def _stacked(draws: list[tuple[np.ndarray, ...]]) -> list[Tensor]:
    return [torch.tensor(np.array(column), dtype=torch.float32) for column in zip(*draws, strict=True)]


def _render(turns: Tensor, people: np.ndarray, scenes: np.ndarray, size: int) -> tuple[Tensor, Tensor, Tensor]:
    centres, radii, stretch, palette = _stacked([_person(number) for number in people])
    light, ambient, direct, background = _stacked([_scene(number) for number in scenes])
    to_camera = turns * stretch[:, None]
    tilts = euler_to_matrix(torch.tensor([[_PARTS[index].pitch, 0, 0] for index in _INDEX]))
    # A part is the points p of the camera's frame with |to_ball·(p, 1)| ≤ 1.
    squeeze = tilts.mT / radii[..., None]
    to_ball = torch.cat([squeeze @ to_camera.inverse()[:, None], -squeeze @ centres[..., None]], -1)
    quadrics = to_ball.mT @ to_ball  # (N, parts, 4, 4)
    solids = quadrics[:, :_SOLID_COUNT]

    axis = ((torch.arange(size) + 0.5) * 2 / size - 1) * HALF_VIEW
    x, y = axis.repeat(size), axis.repeat_interleave(size)
    rays = torch.stack([x, y, torch.zeros_like(x), torch.ones_like(x)])  # (4, pixels), all along z
    # Along a ray, a part's equation is a quadratic in z: z = middle ± √reach.
    slopes = solids[..., 2, :] / solids[..., 2, 2, None]
    reach = slopes[..., :, None] * slopes[..., None, :] - solids / solids[..., 2, 2, None, None]
    reach[..., 3, 3] += 1 / solids[..., 2, 2]
    reach = reach.flatten(2) @ _products(rays)  # (N, solids, pixels)
    missed = (reach * -1e9).clamp_(0, 1000)
    depth = missed.sub_(slopes @ rays).sub_(reach.abs_().sqrt_()).amin(1)
    mask = depth < 3

    points = rays.repeat(len(turns), 1, 1)
    points[:, 2] = depth.clamp_max(3)
    levels = quadrics.flatten(2) @ _products(points)  # (N, parts, pixels): 1 on a part's surface
    # Neighbouring parts share their normals near a seam, so that the skin looks like one surface.
    thickness = radii[:, :_SOLID_COUNT].amin(-1, keepdim=True)
    gaps = (levels[:, :_SOLID_COUNT] - 1) * thickness
    weights = (1 - gaps * 7).clamp_(0).square_()
    normals = (solids[..., :3, :] * thickness[..., None]).flatten(2).mT @ weights
    normals = (normals.unflatten(1, (3, 4)) * points[:, None]).sum(2)
    normals = normals * (normals.square().sum(1, keepdim=True) + 1e-12).rsqrt()

    hairy = (1 - gaps[:, _MATERIALS[:_SOLID_COUNT] == HAIR].amin(1, keepdim=True) * 40).clamp_(0, 1)
    colour = torch.lerp(palette[:, SKIN, :, None], palette[:, HAIR, :, None], hairy)
    covers = (1 - levels[:, _SOLID_COUNT:]).mul_(size / 48).add_(0.5).clamp_(0, 1)
    for cover, material in zip(covers.unbind(1), _MATERIALS[_SOLID_COUNT:].tolist(), strict=True):
        colour.lerp_(palette[:, material, :, None], cover[:, None])

    light = normalize(light, dim=-1)[:, None]
    halfway = normalize(light - torch.tensor([0, 0, 1]), dim=-1)
    shade = ambient[..., None] * (0.7 - 0.3 * normals[:, 2:]) + direct[..., None] * (light @ normals).clamp_(0)
    colour = colour * shade + 0.1 * (halfway @ normals).clamp_(0.1).square_().square_().square_().square_()
    backdrop = interpolate(background, (size, size), mode="bilinear").flatten(2)
    images = torch.lerp(backdrop, colour, mask[:, None].float()).clamp_(0, 1).mul_(255).round_().byte()

    outline = ((_OUTLINE @ to_camera.mT)[..., :2] / HALF_VIEW + 1) * size / 2
    boxes = torch.cat([outline.amin(1), outline.amax(1)], -1)
    return images.mT.unflatten(1, (size, size)), boxes, mask.unflatten(1, (size, size))


def _products(points: Tensor) -> Tensor:
    """All 16 products of (..., 4, pixels) coordinates: with them, many quadrics are one matrix product."""
    return (points[..., :, None, :] * points[..., None, :, :]).flatten(-3, -2)
