"""The shipped kind of network: an aligner finds the face, and TriNet sees it upright."""

from typing import Any

from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from hptools.data.viewports import cut_viewports, viewport_turns
from hptools.model.aligner import VIEW_SIZE, Aligner
from hptools.model.network import Batch, LossSettings
from hptools.model.trinet import TriNet


class AlignedTriNet(TriNet):
    """As an aid to training, it also learns to place a number of `landmarks`."""

    def __init__(self, landmarks: int, **settings: Any) -> None:
        super().__init__(**settings)
        self.settings |= dict(align=True, landmarks=landmarks)
        self.aligner = Aligner(self.channels)
        self.landmarks = nn.Linear(self.backbone.widths[-1] * self.grid**2, 2 * landmarks)

    def answer(self, images: Tensor) -> dict[str, Tensor]:
        images = images.float()
        viewports = self.aligner(images)
        upright = super().answer(cut_viewports(images, viewports, VIEW_SIZE))
        return {"matrix": viewport_turns(viewports) @ upright["matrix"]}  # turn the answer back

    def loss(self, batch: Batch, settings: LossSettings) -> Tensor:
        """The batch's images are aligned by their labels already; the aligner learns from glances of its own."""
        stages = settings.run_backbone(self.backbone, self.standardise(batch.images))
        pose = settings.pose_loss(self.vectors(stages), batch.rotations)
        deepest = adaptive_avg_pool2d(stages[-1], self.grid).flatten(1)
        points = 0.1 * self.landmarks(deepest).unflatten(1, (-1, 2))  # 0.1 slows Adam on this wide layer
        placing = (points - batch.extras["landmarks"]).abs().mean()
        aligning = self.aligner.loss(batch.extras["glances"], batch.extras["viewports"], settings)
        return pose + settings.landmark_weight * placing + aligning
