"""Poses from a trained TriNet."""

from dataclasses import dataclass
from os import PathLike

import numpy as np
import torch
from numpy.typing import ArrayLike

from hptools.checkpoint import Checkpoint
from hptools.data.detector import detect_faces
from hptools.data.faceset import FaceSet
from hptools.data.images import Picture, read_image
from hptools.errors import InputError
from hptools.rotations import matrix_to_euler, nearest_rotation
from hptools.trinet import TriNet

_BATCH = 64


@dataclass(frozen=True, eq=False)
class Poses:
    """One row for each face."""

    rotations: np.ndarray  # (N, 3, 3)
    angles: np.ndarray  # (N, 3) pitch, yaw, roll in degrees
    boxes: np.ndarray  # (N, 4) x0, y0, x1, y1 in pixels

    def __len__(self) -> int:
        return len(self.boxes)


class PoseEstimator:
    """Predicts with a checkpoint's network and crop rule, on `threads` CPU threads (None: PyTorch's choice)."""

    def __init__(self, checkpoint: str | PathLike[str] | Checkpoint | None = None, threads: int | None = None) -> None:
        if checkpoint is None:
            raise InputError("give a checkpoint, such as the model.safetensors that 04_train_trinet writes")
        if threads is not None and threads < 1:
            raise InputError(f"threads must be 1 or more, not {threads}")
        self.checkpoint = checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint.load(checkpoint)
        self.threads = threads

    def predict(self, image: Picture, boxes: ArrayLike | None = None) -> Poses:
        """Give the pose in each of (N, 4) boxes, or one (4,), of the upright picture. None: MTCNN finds them."""
        picture, rule = read_image(image), self.checkpoint.crop
        usual_threads = torch.get_num_threads()
        torch.set_num_threads(self.threads or usual_threads)
        try:
            boxes = detect_faces(picture) if boxes is None else np.array(boxes, float)
            if boxes.size and (boxes.shape[-1:] != (4,) or boxes.ndim > 2):
                raise InputError(f"boxes must be (x0, y0, x1, y1), or rows of them, not of shape {boxes.shape}")
            boxes = boxes.reshape(-1, 4)
            crops = np.array([rule.centre(rule.cut(picture, box)) for box in boxes])
            rotations = predict_rotations(self.checkpoint.model, crops)
        finally:
            torch.set_num_threads(usual_threads)
        return Poses(rotations, matrix_to_euler(rotations), boxes)


@torch.no_grad()
def predict_rotations(model: TriNet, faces: FaceSet | np.ndarray) -> np.ndarray:
    """Give (N, 3, 3) refined rotations for prepared faces, or for their (N, channels, size, size) images."""
    read = faces.images if isinstance(faces, FaceSet) else faces.__getitem__
    device, was_training = next(model.parameters()).device, model.training
    matrices = torch.empty(len(faces), 3, 3, dtype=torch.float64)
    if was_training:
        model.eval()
    for start in range(0, len(faces), _BATCH):
        batch = slice(start, start + _BATCH)
        matrices[batch] = model(torch.tensor(read(batch), device=device)).cpu()
    if was_training:
        model.train()
    if not matrices.isfinite().all():
        raise InputError("the network answers NaN: its training diverged. Lower the learning rate")
    return nearest_rotation(matrices).numpy()
