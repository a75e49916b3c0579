"""Frames: squares that are shifted, scaled, turned and perhaps mirrored within an image.

A frame is a (3, 3) matrix that takes its own (x, y, 1) to the image's. Both run from -1 to 1, edge to edge.
"""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample


def make_frames(across: Tensor, centres: Tensor) -> Tensor:
    """Give (B, 3, 3) frames from the (B, 2) vectors to the middle of their right edges, and their centres."""
    (cos, sin), (x, y) = across.unbind(1), centres.unbind(1)
    zero = torch.zeros_like(x)
    return torch.stack([cos, -sin, x, sin, cos, y, zero, zero, zero + 1], 1).view(-1, 3, 3)


def frame_turns(frames: Tensor) -> Tensor:
    """Keep only the turn or mirroring of (B, 3, 3) frames, as matrices that act on 3D vectors."""
    scales = frames[:, :2, :1].norm(dim=1, keepdim=True)
    in_plane = torch.diag(frames.new_tensor([1, 1, 0]))
    return in_plane @ frames @ in_plane / scales + torch.diag(frames.new_tensor([0, 0, 1]))


def pixel_centres(size: int, device: torch.device) -> Tensor:
    return (torch.arange(size, device=device) + 0.5) * (2 / size) - 1


def frame_pixels(frames: Tensor, size: int) -> Tensor:
    """Give the (B, size, size, 2) places in the image of the frames' pixels."""
    axis = pixel_centres(size, frames.device)
    pixels = torch.stack([axis.repeat(size), axis.repeat_interleave(size), axis.new_ones(size * size)])
    return (frames[:, :2] @ pixels).mT.reshape(-1, size, size, 2)


def cut_frames(images: Tensor, frames: Tensor, size: int) -> Tensor:
    """Give what the frames show of (B, channels, height, width) images, at `size` pixels; outside is black."""
    return grid_sample(images.float(), frame_pixels(frames, size), align_corners=False)
