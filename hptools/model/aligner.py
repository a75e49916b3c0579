"""A tiny network that finds the face within a loose crop, so that the answer hardly depends on the box."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, normalize

from hptools.data.viewports import cut_viewports, make_viewports
from hptools.model.backbones import small_backbone, standardise
from hptools.model.network import LossSettings

VIEW_SIZE = 64  # pixels of the upright face that TriNet then sees
GLANCE_SIZE = VIEW_SIZE // 2
_GLANCES = 2  # the second starts where the first ended, and is more exact


class Aligner(nn.Module):
    """Takes (B, channels, size, size) images in 0..255 to the (B, 3, 3) viewports in which their faces are upright."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.backbone = small_backbone(channels, (16, 24, 48, 64), (1, 1, 1))
        self.dense = nn.Linear(64 * 2 * 2, 5)
        nn.init.zeros_(self.dense.weight)
        self.dense.bias.data = torch.tensor([0.0, 1, 0, 0, 0])  # "the view is right as it is"

    def glance(self, maps: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Give each viewport's log scale (B, 1), the direction of its x axis (B, 2) and its centre (B, 2)."""
        return self.dense(maps[-1].flatten(1)).split([1, 2, 2], 1)

    def forward(self, images: Tensor) -> Tensor:
        images, viewports = avg_pool2d(images, 2), torch.eye(3, device=images.device).expand(len(images), 3, 3)
        for _ in range(_GLANCES):
            views = cut_viewports(images, viewports, GLANCE_SIZE)
            log_scale, direction, centre = self.glance(self.backbone(standardise(views)))
            viewports = viewports @ make_viewports(log_scale.exp() * normalize(direction, dim=1), centre)
        return viewports

    def loss(self, views: Tensor, viewports: Tensor, settings: LossSettings) -> Tensor:
        """Sum the mean errors of one glance in scale, direction and place, against the true viewports."""
        log_scale, direction, centre = self.glance(settings.run_backbone(self.backbone, standardise(views)))
        scale = viewports[:, :2, 0].norm(dim=1, keepdim=True)
        errors = (
            log_scale - scale.log(),
            (direction - viewports[:, :2, 0] / scale) / 2,
            (centre - viewports[:, :2, 2]) / scale,
        )
        return torch.stack([error.norm(dim=1) for error in errors]).sum(0).mean()
