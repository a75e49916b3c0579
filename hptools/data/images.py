"""The one reader of pictures."""

from os import PathLike
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps

from hptools.errors import InputError

Picture = str | PathLike[str] | Image.Image | np.ndarray


def read_image(picture: Picture | BinaryIO, name: str | None = None) -> Image.Image:
    """Give a path, open file, PIL image or uint8 array as an upright RGB image; errors call it `name`."""
    if isinstance(picture, np.ndarray):
        if picture.dtype != np.uint8 or picture.ndim < 2 or picture.shape[2:] not in ((), (3,), (4,)):
            raise InputError(f"an image array must be uint8 (height, width, 3), not {picture.dtype} {picture.shape}")
        return _upright_rgb(Image.fromarray(picture))
    if isinstance(picture, Image.Image):
        return _upright_rgb(picture.copy())
    try:
        with Image.open(picture) as image:
            return _upright_rgb(image)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        reason = "its format is unknown" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(f"{name or picture} cannot be read as an image: {reason}") from error


def _upright_rgb(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips 16 bits to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")
