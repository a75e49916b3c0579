"""Augmentation of a whole batch at once, on its device, with the labels updated exactly."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from hptools.data.crop import CropRule
from hptools.rotations import flip_rotation, turn_rotation


@dataclass(frozen=True)
class Augmentation:
    """How far each random change may go; 0 switches it off."""

    flip: float = 0.5  # chance of a mirror image
    turn: float = 20  # degrees either way
    zoom: float = 0.15  # the scale is between exp(-zoom) and exp(zoom)
    shift: float = 0.06  # share of the crop's side
    gamma: float = 0.4  # brightness is raised to a power between exp(-gamma) and exp(gamma)
    no_context: float = 0.15  # chance that the picture ends at or near the face's box


def augment(
    crops: Tensor,
    rotations: Tensor,
    rule: CropRule,
    limits: Augmentation,
    generator: torch.Generator | None = None,
) -> tuple[Tensor, Tensor]:
    """Turn uint8 crops with their ring into float (N, channels, size, size) images in 0..255, with new labels.

    The random numbers come from the CPU, so a seed gives the same batch on every device.
    """
    chances = torch.rand(len(crops), 11, generator=generator).to(crops.device)
    turn, zoom, gamma, *shift = (2 * chances[:, :5] - 1).unbind(1)
    flipped, degrees = chances[:, 5] < limits.flip, turn * limits.turn
    rotations = turn_rotation(torch.where(flipped[:, None, None], flip_rotation(rotations), rotations), degrees)

    # grid_sample asks where each new pixel comes from: so undo the turn, and then the flip.
    cos, sin, mirror = degrees.deg2rad().cos(), degrees.deg2rad().sin(), 1 - 2 * flipped.float()
    undo = torch.stack([cos * mirror, -sin, sin * mirror, cos], 1).view(-1, 2, 2)
    undo = undo * (zoom * limits.zoom).exp()[:, None, None]
    axis = (torch.arange(rule.size, device=crops.device) + 0.5) * 2 / rule.size - 1
    pixels = torch.stack([axis.repeat(rule.size), axis.repeat_interleave(rule.size)], 1)
    grid = (pixels @ undo + 2 * limits.shift * torch.stack(shift, 1)[:, None]) * (rule.size / rule.stored_size)
    images = grid_sample(crops.float(), grid.view(-1, rule.size, rule.size, 2), align_corners=False)

    power = (gamma * limits.gamma).exp().view(-1, 1, 1, 1)
    images = images.div_(255).clamp_min_(1e-6).log_().mul_(power).exp_().mul_(255)
    edges = (1 + 2 * rule.margin * chances[:, 6:10]) / (1 + 2 * rule.margin)
    left, top, right, bottom = torch.where(chances[:, 10:] < limits.no_context, edges, 1.0)[..., None].unbind(1)
    columns, rows = (-left < axis) & (axis < right), (-top < axis) & (axis < bottom)
    return images.mul_(rows[:, None, :, None] & columns[:, None, None, :]), rotations
