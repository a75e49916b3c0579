"""The one reader of pictures."""

import os
from os import PathLike
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps

from hptools.errors import InputError

Picture = str | PathLike[str] | Image.Image | np.ndarray
Upright = Image.Image | np.ndarray  # RGB, and as a viewer would show it
PHOTO_SUFFIXES = frozenset(
    (".avif", ".bmp", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo", ".pgm", ".png", ".ppm",
     ".tif", ".tiff", ".webp")
)  # fmt: skip

pillow_heif.register_heif_opener()  # iPhones' photos


def read_image(picture: Picture | BinaryIO, name: str | None = None, grey_will_do: bool = False) -> Image.Image:
    """Give a path, open file, PIL image or uint8 array as an upright RGB image; errors call it `name`.

    If `grey_will_do`, a JPEG file comes as its luminance, which takes half the time to decode.
    """
    if isinstance(picture, np.ndarray):
        if picture.dtype != np.uint8 or picture.ndim < 2 or picture.shape[2:] not in ((), (3,), (4,)):
            raise InputError(f"an image array must be uint8 (height, width, 3), not {picture.dtype} {picture.shape}")
        return _upright_rgb(Image.fromarray(picture))
    if isinstance(picture, Image.Image):
        return _upright_rgb(picture.copy())
    try:
        with Image.open(os.path.expanduser(picture) if isinstance(picture, str | PathLike) else picture) as image:
            if grey_will_do and image.draft("L", None) and image.mode == "L":
                ImageOps.exif_transpose(image, in_place=True)
                return image
            return _upright_rgb(image)
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, Image.DecompressionBombError) as error:
        reason = "its format is unknown" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(f"{name or picture} cannot be read as an image: {reason}") from error


def read_upright(picture: Picture) -> Upright:
    """As `read_image`, but what is upright RGB already is not copied: that takes longer than a pose does."""
    if isinstance(picture, np.ndarray):
        ready = picture.dtype == np.uint8 and picture.shape[2:] == (3,)
        return picture if ready else read_image(picture)
    if isinstance(picture, Image.Image) and picture.mode == "RGB":
        return picture if picture.getexif().get(ExifTags.Base.Orientation, 1) == 1 else read_image(picture)
    return read_image(picture)


def image_size(image: Upright) -> tuple[int, int]:
    return image.size if isinstance(image, Image.Image) else (image.shape[1], image.shape[0])


def cut_region(image: Upright, region: tuple[int, int, int, int], mode: str) -> Image.Image:
    """Give (left, top, right, bottom) in Pillow's `mode`, and black where that lies outside the picture."""
    (left, top, right, bottom), (width, height) = region, image_size(image)
    x0, y0, x1, y1 = inside = (max(left, 0), max(top, 0), min(right, width), min(bottom, height))
    if x0 >= x1 or y0 >= y1:
        return Image.new(mode, (right - left, bottom - top))
    if isinstance(image, Image.Image):
        part = image.crop(inside)
    else:
        part = Image.frombytes("RGB", (x1 - x0, y1 - y0), np.ascontiguousarray(image[y0:y1, x0:x1]).data)
    if inside == region:
        return part if part.mode == mode else part.convert(mode)
    canvas = Image.new(mode, (right - left, bottom - top))
    canvas.paste(part, (x0 - left, y0 - top))
    return canvas


def _upright_rgb(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # Pillow's own conversion clips to white. Sensors often fill only 10 or 12 bits
        pixels = np.asarray(image).clip(0)
        bits = next(bits for bits in (8, 10, 12, 16, 32) if int(pixels.max()) < 2**bits)
        image = Image.fromarray((pixels >> bits - 8).astype(np.uint8))
    if image.has_transparency_data:  # what a cut-out hides must stay hidden
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
