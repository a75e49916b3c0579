"""What one training step sees, and its loss."""

import functools

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d

from hptools.aligner import GLANCE_SIZE, VIEW_SIZE
from hptools.baselines import Baseline
from hptools.data.augment import Augmentation, augment, random_views
from hptools.data.faceset import FaceSet
from hptools.data.landmarks import place_faces
from hptools.devices import crops_on
from hptools.losses import trinet_loss
from hptools.recipes import Recipe
from hptools.trinet import TriNet

# What the aligner must cope with at first glance: boxes from half to twice the face's size, on any background.
_CARELESS_BOXES = Augmentation(turn=60, zoom=0.65, shift=0.22, no_context=0.4, peaked=True, clutter=1, shade=0.3)
_TYPICAL_BOX = 1.2  # detectors and people draw larger boxes than landmarks give
_STEEP, _STEEPEST = 15, 37.5  # degrees from the median nod; beyond the second, the weight grows no more


def epoch_order(rotations: np.ndarray, steep_weight: float, random: np.random.Generator) -> np.ndarray:
    """Give each face once, or draw as many with a preference for those that look up or down: photos have few."""
    if not steep_weight:
        return random.permutation(len(rotations))
    nods = np.degrees(np.arcsin(rotations[:, 1, 2].clip(-1, 1)))
    weights = 1 + steep_weight * (np.abs(nods - np.median(nods)).clip(max=_STEEPEST) / _STEEP) ** 2
    return random.choice(len(rotations), len(rotations), p=weights / weights.sum())


class BatchLoss(nn.Module):
    """Takes a batch's number to the model's loss on it.

    A batch depends on the seed and its number alone, so a resumed run sees what an unbroken one would.
    """

    def __init__(self, model: TriNet, faces: FaceSet, recipe: Recipe, seed: int, device: torch.device) -> None:
        super().__init__()
        self.model, self.faces, self.recipe, self.seed, self.device = model, faces, recipe, seed, device
        self.size = min(recipe.batch_size, len(faces))
        self.per_epoch = len(faces) // self.size
        self.placement = place_faces(faces) if recipe.align else None
        self.crops = crops_on(device, faces)
        self.order = functools.lru_cache(1)(
            lambda epoch: epoch_order(faces.rotations, recipe.steep_weight, np.random.default_rng([seed, 0, epoch]))
        )

    def forward(self, number: int) -> Tensor:
        epoch, place = divmod(number, self.per_epoch)
        chosen = self.order(epoch)[place * self.size : (place + 1) * self.size]
        crops = torch.from_numpy(self.faces.crops(chosen)) if self.crops is None else self.crops[chosen]
        crops = crops.to(self.device).float()
        rotations = torch.from_numpy(self.faces.rotations[chosen]).float().to(self.device)
        generator = torch.Generator().manual_seed(
            int(np.random.SeedSequence([self.seed, 1, number]).generate_state(1)[0])
        )
        model, recipe, rule = self.model, self.recipe, self.faces.rule
        if self.placement is None or model.aligner is None or model.landmarks is None:
            images, rotations = augment(crops, rotations, rule, recipe.augmentation, generator)
            if isinstance(model, Baseline):
                return model.loss(images, rotations)
            return trinet_loss(model(images), rotations, recipe.alpha, recipe.squared_loss)

        frames, points = (values[chosen].to(self.device) for values in self.placement[:2])
        close = random_views(crops, rule, recipe.augmentation, generator, frames, VIEW_SIZE)
        maps = model.backbone(model.standardise(close.images))
        loss = trinet_loss(model.vectors(maps), close.rotations(rotations), recipe.alpha, recipe.squared_loss)
        points = close.landmarks(points, self.placement.mirror_order)
        deepest = adaptive_avg_pool2d(maps[-1], model.grid).flatten(1)
        guesses = 0.1 * model.landmarks(deepest).view(points.shape)  # 0.1 slows Adam on this wide layer
        loss = loss + recipe.landmark_weight * (guesses - points).abs().mean()

        typical = torch.diag(crops.new_tensor([_TYPICAL_BOX, _TYPICAL_BOX, 1]))
        far = random_views(avg_pool2d(crops, 2), rule, _CARELESS_BOXES, generator, typical, GLANCE_SIZE)
        half = self.size // 2
        # Far views teach the aligner's first glance, and close ones its second.
        views = torch.cat([far.images, avg_pool2d(close.images[:half], 2)])
        return loss + model.aligner.loss(views, torch.cat([far.locate(frames), close.locate(frames)[:half]]))
