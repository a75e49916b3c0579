"""TriNet (Cao, Chu, Liu and Chen, WACV 2021): one backbone, and one head for each of the three vectors."""

from typing import Any

from torch import Tensor

from hptools.errors import InputError
from hptools.model import trinet_parts as parts
from hptools.model.network import Batch, LossSettings, PoseNetwork


class TriNet(PoseNetwork):
    """Takes (B, channels, size, size) images in 0..255 to (B, 3, 3) matrices, whose columns are the vectors.

    The paper's ablations are `attention` ("convolution", "variance" or "none"), `capsules` and `uniform_bins`.
    `PoseNetwork` has the other settings.
    """

    def __init__(
        self,
        backbone: str = "small",
        attention: str = "convolution",
        capsules: bool = True,
        uniform_bins: bool = False,
        **shared: Any,
    ) -> None:
        if attention not in ("convolution", "variance", "none"):
            raise InputError(f"attention must be 'convolution', 'variance' or 'none', not {attention!r}")
        super().__init__(backbone, **shared)
        self.settings |= dict(attention=attention, capsules=capsules, uniform_bins=uniform_bins)
        grouped = attention != "none"
        self.attention = parts.Attention(attention, self.map_channels) if grouped else None
        self.grouping = parts.FeatureGrouping(self.grid**2) if grouped else None
        features = parts.STAGES * (parts.GROUPS if grouped else self.grid**2)
        self.capsules = (parts.Capsules if capsules else parts.DenseInsteadOfCapsules)(features, self.map_channels)
        self.bins = parts.Bins((3, 3, 3) if uniform_bins else (3, 9, 27))

    def vectors(self, stages: list[Tensor]) -> Tensor:
        maps = self.project(stages)  # (B, stages, positions, channels)
        if self.attention is not None and self.grouping is not None:
            features = self.grouping(maps, self.attention(maps))  # (heads, 21, B, channels)
        else:
            features = maps.flatten(1, 2).transpose(0, 1).expand(parts.HEADS, -1, -1, -1)
        vectors = self.bins(self.capsules(features))  # (heads, B, 3)
        return vectors.permute(1, 2, 0)  # each head's vector becomes a column

    def loss(self, batch: Batch, settings: LossSettings) -> Tensor:
        stages = settings.run_backbone(self.backbone, self.standardise(batch.images))
        return settings.pose_loss(self.vectors(stages), batch.rotations)
