"""Every setting of a training run in one block, and those that come with the package."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from torch import Tensor

from hptools.crop import CropRule
from hptools.data.augment import Augmentation
from hptools.data.faceset import FaceSet
from hptools.errors import InputError, checked_number
from hptools.losses import trinet_loss, turn_loss
from hptools.model.network import LossSettings


@dataclass(frozen=True)
class Recipe:
    """The defaults train a narrow network, as the ablations do. Change any of them with `dataclasses.replace`."""

    network: dict[str, Any] = field(default_factory=dict)  # arguments of TriNet, or with "representation" of a baseline
    crop: CropRule = field(default_factory=CropRule)
    augmentation: Augmentation = field(default_factory=Augmentation)
    batch_size: int = 64
    learning_rate: float = 1.5e-3  # Adam's
    weight_decay: float = 0.01
    muon_rate: float = 0.03  # for the convolutions of the backbone's stages; 0 leaves them to Adam
    muon_decay: float = 0.05
    schedule: str = "linear"  # a short warm-up, then down to 0; or "thirds": ×0.1 after each third
    alpha: float = 0.1  # the weight of the orthogonality loss
    squared_loss: bool = False
    align: bool = False  # train an aligner too, and TriNet on the views that it gives; this needs landmarks
    any_roll: float = 0  # with `align`, the share of the aligner's faces at any roll; that takes long to learn
    landmark_weight: float = 2  # with `align`, predicting the landmarks is a second task
    steep_weight: float = 0  # a face 15° up or down from the usual is drawn 1 + this times as often; steeper ones more
    loss: Callable[[Tensor, Tensor], Tensor] | None = (
        None  # of raw and true (B, 3, 3) matrices, in place of the paper's
    )
    frozen_statistics: bool = False  # batch norm keeps its means and variances: a few faces would give poor ones
    turn_weight: float = 0  # of `turn_loss`
    backbone_factor: float = 1  # Adam's rate in hptools' own backbones is so many times `learning_rate`

    def __post_init__(self) -> None:
        if self.schedule not in ("linear", "thirds"):
            raise InputError(f"schedule must be 'linear' or 'thirds', not {self.schedule!r}")
        if not (self.loss is None or callable(self.loss)):
            raise InputError(f"loss must be a function of predicted and true matrices, not {self.loss!r:.60}")
        checked_number("batch_size", self.batch_size, int, 1)
        for name in (
            "learning_rate",
            "weight_decay",
            "muon_rate",
            "muon_decay",
            "alpha",
            "any_roll",
            "landmark_weight",
            "steep_weight",
            "turn_weight",
            "backbone_factor",
        ):
            checked_number(name, getattr(self, name), float, 0)

    def check_crop(self, faces: FaceSet) -> None:
        """Refuse faces that were cut otherwise, but for a margin cut down to fit. The default crop asks for nothing."""
        rule = faces.rule
        if self.crop != CropRule() and replace(rule, margin=max(rule.margin, self.crop.margin)) != self.crop:
            raise InputError(
                f"the recipe needs {self.crop}, but {faces.name} was prepared with {rule}. "
                "Use prepare_for_training(dataset, recipe.crop), or dataclasses.replace(recipe, crop=faces.rule)"
            )

    def described(self) -> dict[str, Any]:
        """Give the settings as a checkpoint keeps them: a loss by its name and a digest, and never its code."""
        settings = asdict(replace(self, loss=None))
        if self.loss:
            code = getattr(self.loss, "__code__", None)
            numbers = [value for value in code.co_consts if isinstance(value, int | float)] if code else []
            text = repr((code.co_code, code.co_names, numbers) if code else self.loss)
            name = getattr(self.loss, "__name__", type(self.loss).__name__)
            settings["loss"] = f"{name} {hashlib.sha256(text.encode()).hexdigest()[:8]}"
        return settings

    def loss_settings(self) -> LossSettings:
        if own := self.loss:
            return LossSettings(functools.partial(_mean_loss, own), self.landmark_weight, for_every_kind=True)
        return LossSettings(self._pose_loss, self.landmark_weight)

    def _pose_loss(self, predicted: Tensor, true: Tensor) -> Tensor:
        loss = trinet_loss(predicted, true, self.alpha, self.squared_loss)
        return loss + self.turn_weight * turn_loss(predicted, true) if self.turn_weight else loss

    def rate_factor(self, progress: float) -> float:
        """Give the multiple of the learning rates to use when `progress` (0..1) of the budget is spent."""
        if self.schedule == "thirds":
            return 0.1 ** int(3 * progress)
        return min(0.01 + progress / 0.02, 1 - progress)


def _mean_loss(loss: Callable[[Tensor, Tensor], Tensor], predicted: Tensor, true: Tensor) -> Tensor:
    if not getattr(value := loss(predicted, true), "requires_grad", False):
        raise InputError(f"a loss must give a tensor that PyTorch computed from the prediction, not {value!r:.60}")
    return value.mean()


RECIPES = {
    "small": Recipe(
        network=dict(widths=(16, 32, 64, 128)),
        augmentation=Augmentation(turn=28, zoom=0.2, shift=0.08, peaked=True),
        batch_size=96,
        turn_weight=2,
        backbone_factor=8,
    ),
    "fine_tune": Recipe(  # the network and the crop are those of the checkpoint that it starts from
        augmentation=Augmentation(turn=15, zoom=0.12, shift=0.06, peaked=True, shade=0.25, blur=0.1, blot=0.05),
        batch_size=32,
        learning_rate=6e-4,
        weight_decay=0,
        muon_rate=0.004,
        muon_decay=0,
        frozen_statistics=True,
    ),
    "resnet50": Recipe(  # the paper's, when it is given 90 epochs
        network={"backbone": "resnet50"},
        crop=CropRule(size=64, margin=0.6, colour=True),
        augmentation=Augmentation(flip=0, turn=0, zoom=0.2, shift=0.1, gamma=0, no_context=0.15),
        batch_size=16,
        learning_rate=1e-4,
        weight_decay=0,
        muon_rate=0,
        schedule="thirds",
        squared_loss=True,
    ),
    "aligned": Recipe(  # the shipped model's
        network=dict(
            widths=(32, 48, 96, 128), depths=(1, 3, 2), view_size=64, grid=4,
            aligner_widths=(16, 32, 96, 96), glances=3, doubts=True,
        ),
        crop=CropRule(size=96, margin=0.2),
        augmentation=Augmentation(
            turn=22, zoom=0.18, shift=0.09, no_context=0.25, peaked=True, clutter=0.5, blur=0.25, shade=0.3, cover=0.15,
            blot=0.2, dark=0.08,
        ),
        muon_rate=0.02,
        muon_decay=0.03,
        landmark_weight=4,
        steep_weight=0.7,
        align=True,
        any_roll=0.45,
    ),
}  # fmt: skip
