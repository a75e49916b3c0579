"""Train the shipped TriNet on faces that their landmarks have set upright. The aligner is trained apart."""

from collections.abc import Callable
from dataclasses import replace

import torch
from stages import ALIGNED, add_faces, new_network, read_faces, run_stage, stage_parser

import hptools
from hptools.model.aligned_trinet import AlignedTriNet
from hptools.training.aligned_batches import UprightBatches
from hptools.training.devices import choose_device

# Gentler than the recipe's: this network starts from a trained one, and its aligner leaves little to put right.
GENTLE = hptools.Augmentation(
    turn=15, zoom=0.14, shift=0.07, no_context=0.15, peaked=True, clutter=0.3, blur=0.1, shade=0.25, cover=0.05,
    blot=0.12, dark=0.03,
)  # fmt: skip
RECIPE = replace(
    ALIGNED, augmentation=GENTLE, batch_size=128, muon_rate=0.014, muon_decay=0.03, turn_weight=2, landmark_weight=8
)
UNCHANGED = hptools.Augmentation(flip=0, turn=0, zoom=0, shift=0, gamma=0, no_context=0)


def validator(model: AlignedTriNet, faces: hptools.FaceSet, device: torch.device) -> Callable[[], dict[str, float]]:
    """Its error is lower than with an aligner, because views that labels have placed give part of the pose away."""
    recipe = replace(RECIPE, batch_size=len(faces), augmentation=UNCHANGED, steep_weight=0)
    held_out = UprightBatches(faces, recipe, 0, device)[0]

    def validate() -> dict[str, float]:
        rotations = hptools.nearest_rotation(torch.cat([model.look(part)[0] for part in held_out.images.split(100)]))
        return dict(validation_maev=hptools.maev(rotations, held_out.rotations).mean().item())

    return validate


if __name__ == "__main__":
    parser = stage_parser(__doc__, minutes=45)
    add_faces(parser)
    given = parser.parse_args()
    device, (faces, validation) = choose_device(), read_faces(given.datasets)
    model = new_network(faces)
    del model.aligner, model.doubt
    run_stage(model, UprightBatches(faces, RECIPE, 0, device), RECIPE, given, validator(model, validation, device))
