"""A tiny network that finds the face within a loose crop, so that the answer hardly depends on the box."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, normalize

from hptools.backbones import small_backbone, standardise
from hptools.frames import cut_frames, make_frames

VIEW_SIZE = 64  # pixels of the upright face that TriNet then sees
GLANCE_SIZE = VIEW_SIZE // 2
_GLANCES = 2  # the second starts where the first ended, and is more exact


class Aligner(nn.Module):
    """Takes (B, channels, size, size) images in 0..255 to the (B, 3, 3) frames in which their faces are upright."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.backbone = small_backbone(channels, (16, 24, 48, 64), (1, 1, 1))
        self.dense = nn.Linear(64 * 2 * 2, 5)
        nn.init.zeros_(self.dense.weight)
        self.dense.bias.data = torch.tensor([0.0, 1, 0, 0, 0])  # "the view is right as it is"

    def glance(self, views: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Give the logarithm of each frame's scale (B, 1), the direction of its x axis (B, 2) and its centre."""
        maps = self.backbone(standardise(views))
        return self.dense(maps[-1].flatten(1)).split([1, 2, 2], 1)

    def forward(self, images: Tensor) -> Tensor:
        images, frames = avg_pool2d(images, 2), torch.eye(3, device=images.device).expand(len(images), 3, 3)
        for _ in range(_GLANCES):
            log_scale, direction, centre = self.glance(cut_frames(images, frames, GLANCE_SIZE))
            frames = frames @ make_frames(log_scale.exp() * normalize(direction, dim=1), centre)
        return frames

    def loss(self, views: Tensor, frames: Tensor) -> Tensor:
        """Sum the mean errors of one glance in scale, direction and place, against the true frames."""
        log_scale, direction, centre = self.glance(views)
        scale = frames[:, :2, 0].norm(dim=1, keepdim=True)
        errors = (
            log_scale - scale.log(),
            (direction - frames[:, :2, 0] / scale) / 2,
            (centre - frames[:, :2, 2]) / scale,
        )
        return torch.stack([error.norm(dim=1) for error in errors]).sum(0).mean()
