"""TriNet (Cao, Chu, Liu and Chen, WACV 2021): one backbone, and one head for each of the three vectors."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from hptools import heads
from hptools.aligner import VIEW_SIZE, Aligner
from hptools.backbones import resnet50_backbone, small_backbone, standardise
from hptools.frames import cut_frames, frame_turns
from hptools.rotations import flip_rotation


class TriNet(nn.Module):
    """Takes (B, channels, size, size) images in 0..255 to (B, 3, 3) matrices, whose columns are the vectors.

    They are nearly rotations; `nearest_rotation` makes them exact. The paper's ablations are `attention`
    ("convolution", "variance" or "none"), `capsules` and `uniform_bins`. `backbone` is "small", which `widths`
    and `depths` shape, or "resnet50". Each map is pooled to `grid`×`grid` and projected to `map_channels`.
    With `mirror`, the answer in `eval()` mode is the mean of those for the image and for its mirror image.
    With `align`, an `Aligner` first finds the face; `landmarks` is the number of points that a training aid predicts.
    """

    def __init__(
        self,
        backbone: str = "small",
        attention: str = "convolution",
        capsules: bool = True,
        uniform_bins: bool = False,
        colour: bool = False,
        mirror: bool = False,
        widths: tuple[int, ...] = (16, 24, 48, 96),
        depths: tuple[int, ...] = (1, 2, 2),
        grid: int | None = None,
        map_channels: int | None = None,
        align: bool = False,
        landmarks: int = 0,
    ) -> None:
        super().__init__()
        if backbone not in ("small", "resnet50"):
            raise ValueError(f"backbone must be 'small' or 'resnet50', not {backbone!r}")
        if attention not in ("convolution", "variance", "none"):
            raise ValueError(f"attention must be 'convolution', 'variance' or 'none', not {attention!r}")
        if (len(widths), len(depths)) != (heads.STAGES + 1, heads.STAGES):
            raise ValueError(f"widths must be four numbers and depths three, not {widths} and {depths}")
        small = backbone == "small"
        self.grid = grid or (4 if small else 8)
        map_channels = map_channels or (32 if small else 64)
        self.channels = 3 if colour or not small else 1
        self.settings: dict[str, Any] = dict(  # all that a checkpoint needs to build this network again
            backbone=backbone, attention=attention, capsules=capsules, uniform_bins=uniform_bins, colour=colour,
            mirror=mirror, widths=list(widths), depths=list(depths), grid=self.grid, map_channels=map_channels,
            align=align, landmarks=landmarks,
        )  # fmt: skip

        self.backbone = small_backbone(self.channels, widths, depths) if small else resnet50_backbone()
        self.projections = nn.ModuleList(nn.Linear(width, map_channels) for width in self.backbone.widths)
        grouped = attention != "none"
        self.attention = heads.Attention(attention, map_channels) if grouped else None
        self.grouping = heads.FeatureGrouping(self.grid**2) if grouped else None
        features = heads.STAGES * (heads.GROUPS if grouped else self.grid**2)
        self.capsules = (heads.Capsules if capsules else heads.DenseInsteadOfCapsules)(features, map_channels)
        self.bins = heads.Bins((3, 3, 3) if uniform_bins else (3, 9, 27))
        self.aligner = Aligner(self.channels) if align else None
        self.landmarks = nn.Linear(self.backbone.widths[-1] * self.grid**2, 2 * landmarks) if landmarks else None

    def standardise(self, images: Tensor) -> Tensor:
        """Give the backbone's input: each image with zero mean and about unit spread."""
        if images.ndim != 4 or images.shape[1] not in (1, self.channels):
            raise ValueError(f"images must be (B, {self.channels}, size, size), not {tuple(images.shape)}")
        return standardise(images.float().expand(-1, self.channels, -1, -1))

    def feature_maps(self, images: Tensor) -> Tensor:
        """Give the three stages' maps in one shape: (B, stages, grid², map_channels)."""
        return self._project(self.backbone(self.standardise(images)))

    def _project(self, stages: list[Tensor]) -> Tensor:
        pooled = [adaptive_avg_pool2d(stage, self.grid).flatten(2).mT for stage in stages]
        # A dense layer on each position's channels is the paper's 1×1 convolution.
        return torch.stack([project(stage) for project, stage in zip(self.projections, pooled, strict=True)], 1)

    def forward(self, images: Tensor) -> Tensor:
        if self.aligner is None:
            return self._look(images)
        images = images.float()
        frames = self.aligner(images)
        return frame_turns(frames) @ self._look(cut_frames(images, frames, VIEW_SIZE))  # turn the answer back

    def _look(self, images: Tensor) -> Tensor:
        if self.training or not self.settings["mirror"]:
            return self.look_once(images)
        plain, mirrored = self.look_once(torch.cat([images, images.flip(-1)])).chunk(2)
        return (plain + flip_rotation(mirrored)) / 2

    def look_once(self, images: Tensor) -> Tensor:
        return self.vectors(self.backbone(self.standardise(images)))

    def vectors(self, stages: list[Tensor]) -> Tensor:
        """Run the three heads on the backbone's maps."""
        maps = self._project(stages)  # (B, stages, positions, channels)
        if self.attention is not None and self.grouping is not None:
            features = self.grouping(maps, self.attention(maps))  # (heads, 21, B, channels)
        else:
            features = maps.flatten(1, 2).transpose(0, 1).expand(heads.HEADS, -1, -1, -1)
        vectors = self.bins(self.capsules(features))  # (heads, B, 3)
        return vectors.permute(1, 2, 0)  # each head's vector becomes a column
