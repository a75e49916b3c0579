"""What all pose networks share: a backbone whose maps come in one shape, and the way they are asked and trained."""

import copy
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from hptools.arrays import unchecked
from hptools.data.viewports import cut_viewports, make_viewports, viewport_turns
from hptools.errors import InputError
from hptools.losses import trinet_loss
from hptools.model.backbones import Backbone, build_backbone
from hptools.model.outside_backbones import OUTSIDE_NAME, OutsideBackbone
from hptools.rotations import flip_rotation

Maps = Callable[[Tensor], list[Tensor]]  # a backbone
_NEARER = 0.9  # the side of the second look, in sides of the first


class Batch(NamedTuple):
    images: Tensor  # (B, channels, size, size)
    rotations: Tensor  # (B, 3, 3)
    extras: dict[str, Tensor]  # what a network's other tasks learn from


class LossSettings(NamedTuple):
    pose_loss: Callable[[Tensor, Tensor], Tensor] = trinet_loss  # of predicted against true matrices
    landmark_weight: float = 0
    run_backbone: Callable[[Maps, Tensor], list[Tensor]] = operator.call  # training may compile it, or mix precision
    for_every_kind: bool = False  # `pose_loss` replaces a baseline's own loss too


class PoseNetwork(nn.Module):
    """Takes (B, channels, size, size) images in 0..255 to (B, 3, 3) matrices, whose columns are the vectors.

    They are nearly rotations; `nearest_rotation` makes them exact. `backbone` is "small", which `widths` and `depths`
    shape; "resnet50"; or "timm/NAME" or "torchvision/NAME", which may be `pretrained`, and may need the `image_size`.
    Each map is pooled to `grid`×`grid` and projected to `map_channels`.
    With `mirror`, the answer in `eval()` mode is the mean of those for the image and for its mirror image.
    With `second_look`, it is also averaged with that for a view that is a little nearer and more upright.
    A kind of network supplies `vectors` and `loss`, and `answer` if it says more than a matrix.
    """

    def __init__(
        self,
        backbone: str = "small",
        colour: bool = False,
        mirror: bool = False,
        widths: tuple[int, ...] = (16, 24, 48, 96),
        depths: tuple[int, ...] = (1, 2, 2),
        grid: int | None = None,
        map_channels: int | None = None,
        pretrained: bool = False,
        image_size: int | None = None,
        second_look: bool = False,
    ) -> None:
        super().__init__()
        small = backbone == "small"
        self.grid = grid or (8 if backbone == "resnet50" else 4)
        self.map_channels = map_channels or (32 if small else 64)
        self.channels = 3 if colour or not small else 1
        self.settings: dict[str, Any] = dict(  # all that a checkpoint needs to build this network again
            backbone=backbone, colour=colour, mirror=mirror, widths=list(widths), depths=list(depths),
            grid=self.grid, map_channels=self.map_channels, second_look=second_look,
        )  # fmt: skip
        self.backbone: Backbone | OutsideBackbone
        if OUTSIDE_NAME.fullmatch(backbone):
            self.backbone = OutsideBackbone(backbone, pretrained, image_size)
            self.settings["image_size"] = image_size  # but not `pretrained`: opening a checkpoint downloads nothing
        else:
            self.backbone = build_backbone(backbone, self.channels, widths, depths)
            if pretrained:
                raise InputError(f"the backbone {backbone!r} has no pretrained weights. Try 'timm/resnet18.a1_in1k'")
        self.projections = nn.ModuleList(nn.Linear(width, self.map_channels) for width in self.backbone.widths)

    def vectors(self, stages: list[Tensor]) -> Tensor:
        """Give the (B, 3, 3) matrices from the backbone's maps."""
        raise NotImplementedError

    def loss(self, batch: Batch, settings: LossSettings) -> Tensor:
        raise NotImplementedError

    def answer(self, images: Tensor) -> dict[str, Tensor]:
        """Give all that the network says, by name. Each becomes an output of its ONNX form."""
        matrices = self.look(images)[0]
        if self.settings["second_look"] and not self.training:
            viewports = _nearer_and_more_upright(matrices)
            again = self.look(cut_viewports(images, viewports, images.shape[-1]))[0]
            matrices = (matrices + viewport_turns(viewports) @ again) / 2
        return {"matrix": matrices}

    def forward(self, images: Tensor) -> Tensor:
        return self.answer(images)["matrix"]

    def with_one_look(self) -> Self:
        """Give a network that shares these weights, and takes neither the mirror image nor the second look."""
        hasty = copy.copy(self)
        hasty.settings = self.settings | dict(mirror=False, second_look=False)
        return hasty

    def look(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Give the matrices, and the backbone's maps of the images as they are."""
        if self.training or not self.settings["mirror"]:
            stages = self.backbone(self.standardise(images))
            return self.vectors(stages), stages
        stages = self.backbone(self.standardise(torch.cat([images, images.flip(-1)])))
        (plain, mirrored), count = self.vectors(stages).unflatten(0, (2, -1)), images.shape[0]
        flipped_back = unchecked(flip_rotation)(mirrored)  # early in training, any size occurs
        return (plain + flipped_back) / 2, [stage[:count] for stage in stages]

    def standardise(self, images: Tensor) -> Tensor:
        """Give the backbone's input. For our own, that is each image with zero mean and about unit spread."""
        if images.ndim != 4 or images.shape[1] not in (1, self.channels):
            raise InputError(f"images must be (B, {self.channels}, size, size), not {tuple(images.shape)}")
        return self.backbone.standardise(images.float().expand(-1, self.channels, -1, -1))

    def feature_maps(self, images: Tensor) -> Tensor:
        """Give the three stages' maps in one shape: (B, stages, grid², map_channels)."""
        return self.project(self.backbone(self.standardise(images)))

    def project(self, stages: list[Tensor]) -> Tensor:
        pooled = [adaptive_avg_pool2d(stage, self.grid).flatten(2).mT for stage in stages]
        # A dense layer on each position's channels is the paper's 1×1 convolution.
        return torch.stack([project(stage) for project, stage in zip(self.projections, pooled, strict=True)], 1)


def _nearer_and_more_upright(matrices: Tensor) -> Tensor:
    """Give viewports that turn by half the sine of each roll: never much further than augmentation has turned."""
    turns = (matrices[:, 1, :1] - matrices[:, 0, 1:2]) / 4  # radians
    across = _NEARER * torch.cat([turns.cos(), turns.sin()], 1)
    return make_viewports(across, torch.zeros_like(across))
