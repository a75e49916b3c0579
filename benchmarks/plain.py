"""The usual way to do our jobs, to be measured against: Pillow, loadmat and torchvision, a picture at a time."""

import io
import os
import zipfile
from pathlib import Path

import numpy as np
import scipy.io
import torch
from PIL import Image
from scipy.spatial.transform import Rotation
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional

import hptools


def read_face(archive: zipfile.ZipFile, name: str, rule: hptools.CropRule) -> tuple[Image.Image, np.ndarray]:
    """Give a face of 300W-LP or AFLW2000 with the rule's ring round it, and its angles in radians."""
    fields = scipy.io.loadmat(io.BytesIO(archive.read(name[:-3] + "mat")))
    points = fields.get("pt3d_68", fields["pt2d"])[:2]
    centre = (points.min(1) + points.max(1)) / 2
    half = np.ptp(points, axis=1).max() * (0.5 + rule.margin) * rule.stored_size / rule.size
    face = Image.open(io.BytesIO(archive.read(name))).crop((*(centre - half), *(centre + half)))
    face = face.convert("RGB" if rule.colour else "L").resize((rule.stored_size,) * 2, Image.Resampling.BILINEAR)
    return face, fields["Pose_Para"][0, :3]


def pictures_in(archive: zipfile.ZipFile) -> list[str]:
    return [name for name in archive.namelist() if name.endswith(".jpg") and "/Code/" not in name]


def prepare(path: Path, rule: hptools.CropRule, out: Path) -> None:
    with zipfile.ZipFile(path) as archive, open(out, "wb") as crops:
        for name in pictures_in(archive):
            crops.write(read_face(archive, name, rule)[0].tobytes())


class Faces(Dataset):
    """Reads and augments a face as it is asked for: from an archive, or from crops that are prepared already."""

    def __init__(self, source: Path | hptools.FaceSet, recipe: hptools.Recipe) -> None:
        self.source, self.recipe = source, recipe
        self.archive: zipfile.ZipFile | None = None  # each worker opens its own
        if isinstance(source, Path):
            with zipfile.ZipFile(source) as archive:
                self.names = pictures_in(archive)

    def __len__(self) -> int:
        return len(self.names if isinstance(self.source, Path) else self.source)

    def _read(self, index: int) -> tuple[Image.Image, np.ndarray]:
        if not isinstance(self.source, Path):
            face = Image.fromarray(self.source.crops(index).transpose(1, 2, 0).squeeze())
            return face, np.radians(self.source.angles[index])
        self.archive = self.archive or zipfile.ZipFile(self.source)
        return read_face(self.archive, self.names[index], self.recipe.crop)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        (face, angles), limits, size = self._read(index), self.recipe.augmentation, self.recipe.crop.size
        turn, zoom, right, down, gamma, flip = (2 * torch.rand(6) - 1).tolist()
        if flip < 2 * limits.flip - 1:
            face, angles = functional.horizontal_flip(face), angles * [1, -1, -1]
        shift, scale = [limits.shift * size * right, limits.shift * size * down], np.exp(limits.zoom * zoom)
        face = functional.affine(face, limits.turn * turn, shift, scale, [0], InterpolationMode.BILINEAR)
        face = functional.center_crop(face, [size])
        if limits.gamma:
            face = functional.adjust_gamma(face, np.exp(limits.gamma * gamma))
        pose = Rotation.from_euler("z", limits.turn * turn, True) * Rotation.from_euler("XYZ", angles * [-1, 1, 1])
        return functional.pil_to_tensor(face).float(), torch.from_numpy(pose.as_matrix()).float()


def loader(source: Path | hptools.FaceSet, recipe: hptools.Recipe) -> DataLoader:
    workers = min(8, os.cpu_count() or 1)
    settings = dict(shuffle=True, drop_last=True, persistent_workers=True, pin_memory=torch.cuda.is_available())
    return DataLoader(Faces(source, recipe), recipe.batch_size, num_workers=workers, **settings)  # type: ignore[arg-type]
