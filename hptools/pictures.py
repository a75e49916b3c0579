"""The one reader of pictures."""

import itertools
import logging
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps

from hptools.errors import InputError, MissingExtra, needs_lab
from hptools.locations import looked_in, user_path

Picture = str | PathLike[str] | Image.Image | np.ndarray
Upright = Image.Image | np.ndarray  # RGB or a grey PIL image, and as a viewer would show it
Box = tuple[float, ...]  # x0, y0, x1, y1 in pixels of the upright picture
_RAW_SUFFIXES = frozenset((".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw"))
PHOTO_SUFFIXES = _RAW_SUFFIXES | frozenset(
    (".apng", ".avif", ".bmp", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".jxl", ".mpo",
     ".pgm", ".png", ".ppm", ".tga", ".tif", ".tiff", ".webp")
)  # fmt: skip
_SEQUENCE_FORMATS = ("AVIF", "GIF", "PNG", "TIFF", "WEBP")  # a JPEG's or HEIC's further pictures only serve the first
_NEW_SUBFILE_TYPE = 254  # the TIFF tag that marks a page as a preview or a mask
_UNREADABLE = (
    OSError, SyntaxError, ValueError, TypeError, EOFError, RuntimeError, MissingExtra, Image.DecompressionBombError
)  # fmt: skip

log = logging.getLogger("hptools")


def read_image(picture: Picture) -> Image.Image:
    """Give a path, PIL image or uint8 array as an upright RGB image."""
    if isinstance(picture, np.ndarray):
        if picture.dtype != np.uint8 or picture.ndim < 2 or picture.shape[2:] not in ((), (3,), (4,)):
            raise InputError(f"an image array must be uint8 (height, width, 3), not {picture.dtype} {picture.shape}")
        return _upright_rgb(Image.fromarray(picture))
    if isinstance(picture, Image.Image):
        return _upright_rgb(picture.copy())
    if not isinstance(picture, str | PathLike):
        kind = type(picture).__name__
        raise InputError(f"a picture is a path, a PIL image or a uint8 (height, width, 3) NumPy array, not a {kind}")
    return decode_image(picture)


def decode_image(name: str | PathLike[str], content: BinaryIO | None = None) -> Image.Image:
    """Give the file `name`, or its `content`, as an upright RGB image."""
    with _opened(name, content) as image:
        if _is_sequence(image):
            log.warning("%s holds several pictures, and only the first is used. `track` takes them all.", name)
        return _upright_rgb(image)


def read_exif(path: str | PathLike[str]) -> tuple[tuple[int, int], dict[int, Any]]:
    """Give a photo's size, and its camera's settings by their tags."""
    with _opened(path) as image:
        return image.size, image.getexif().get_ifd(ExifTags.IFD.Exif)


def holds_several(path: str | PathLike[str]) -> bool:
    """Say whether a file is an animation or has pages."""
    if not os.path.isfile(os.path.expanduser(path)):  # a look into a pipe would use it up
        return False
    try:
        with _opened(path) as image:
            return _is_sequence(image)
    except InputError:  # reading it will say what is wrong
        return False


def read_sequence(path: str | PathLike[str]) -> Iterator[tuple[float, np.ndarray]]:
    """Stream an animation's (seconds, RGB array). Pages have no times, and are a second apart."""
    time = 0.0
    with _opened(path) as image:
        for _ in _pages(image):
            yield time, np.asarray(_upright_rgb(image.copy()))
            time += (image.info.get("duration") or 1000) / 1000


@contextmanager
def _opened(name: str | PathLike[str], content: BinaryIO | None = None) -> Iterator[Image.Image]:
    try:
        if os.path.splitext(name)[1].casefold() in _RAW_SUFFIXES:  # Pillow would give the thumbnail, if anything
            raise ValueError("it is a camera's raw file. Export it as JPEG or TIFF")
        with content or open(os.path.expanduser(name), "rb") as file:
            image = _open_heif(file) if file.seekable() and _is_heif(file) else Image.open(file)
            if image.width * image.height > 2 * (Image.MAX_IMAGE_PIXELS or math.inf):  # as `Image.open` has it
                raise ValueError(f"its size of {image.width}×{image.height} pixels exceeds limit")
            yield image
    except _UNREADABLE as error:
        reason = "its format is unknown" if isinstance(error, Image.UnidentifiedImageError) else error
        if isinstance(error, FileNotFoundError):
            reason = f"it does not exist{looked_in(user_path(name))}"
        raise InputError(f"{name} cannot be read as an image: {reason}") from error


def _is_heif(file: BinaryIO) -> bool:
    start = file.read(12)
    file.seek(0)
    return start[4:].startswith((b"ftyphe", b"ftypmif1", b"ftypmsf1"))


def _open_heif(file: BinaryIO) -> Image.Image:
    """Not by registering an opener, which would change Pillow for the whole process."""
    with needs_lab("HEIC"):
        from pillow_heif import HeifImageFile
    return HeifImageFile(file)


def _pages(image: Image.Image) -> Iterator[int]:
    for number in range(getattr(image, "n_frames", 1)):
        image.seek(number)
        if not getattr(image, "tag_v2", {}).get(_NEW_SUBFILE_TYPE, 0) & 0b101:
            yield number


def _is_sequence(image: Image.Image) -> bool:
    if image.format not in _SEQUENCE_FORMATS or not getattr(image, "is_animated", False):
        return False
    several = len(list(itertools.islice(_pages(image), 2))) > 1
    image.seek(0)
    return several


def read_upright(picture: Picture) -> Upright:
    """As `read_image`, but what is upright RGB already is not copied: that takes longer than a pose does."""
    if isinstance(picture, np.ndarray):
        ready = picture.dtype == np.uint8 and picture.shape[2:] == (3,)
        return picture if ready else read_image(picture)
    if isinstance(picture, Image.Image) and picture.mode == "RGB":
        return picture if picture.getexif().get(ExifTags.Base.Orientation, 1) == 1 else read_image(picture)
    return read_image(picture)


def checked_boxes(boxes: Any) -> np.ndarray:
    """Give one box, or rows of them, as (N, 4)."""
    try:
        boxes = np.asarray(boxes).astype(float)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"boxes must be (x0, y0, x1, y1), or rows of them: {error}") from error
    if boxes.size and (boxes.shape[-1:] != (4,) or boxes.ndim > 2):
        raise InputError(f"boxes must be (x0, y0, x1, y1), or rows of them, not of shape {boxes.shape}")
    return boxes.reshape(-1, 4)


def image_size(image: Upright) -> tuple[int, int]:
    return image.size if isinstance(image, Image.Image) else (image.shape[1], image.shape[0])


def as_grey(image: Upright) -> Image.Image:
    return cut_region(image, (0, 0, *image_size(image)), "L")


def cut_region(image: Upright, region: tuple[int, int, int, int], mode: str) -> Image.Image:
    """Give (left, top, right, bottom) in Pillow's `mode`, and black where that lies outside the picture."""
    (left, top, right, bottom), (width, height) = region, image_size(image)
    x0, y0, x1, y1 = inside = (max(left, 0), max(top, 0), min(right, width), min(bottom, height))
    if x0 >= x1 or y0 >= y1:
        return Image.new(mode, (right - left, bottom - top))
    if isinstance(image, Image.Image):
        part = image.crop(inside)
    else:
        part = Image.new("RGB", (x1 - x0, y1 - y0), None)  # `Image.frombytes` would paint it black first
        part.frombytes(np.ascontiguousarray(image[y0:y1, x0:x1]).data)
    if inside == region:
        return part if part.mode == mode else part.convert(mode)
    canvas = Image.new(mode, (right - left, bottom - top))
    canvas.paste(part, (x0 - left, y0 - top))
    return canvas


def _upright_rgb(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips them to white, or to black
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:  # what a cut-out hides must stay hidden
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _eight_bits(levels: np.ndarray) -> np.ndarray:
    """Floats mostly run from 0 to about 1. Sensors often fill only 10 or 12 of their 16 bits."""
    if not (np.abs(levels) < 2**32).all():
        raise InputError("its pixels hold NaN, infinity or values beyond 32 bits")
    if levels.dtype.kind == "f" and levels.max() < 2:
        return (255 * levels.clip(0, 1)).round().astype(np.uint8)
    bits = next(bits for bits in (8, 10, 12, 16, 32) if int(levels.max()) < 2**bits)
    return (levels.clip(0) / 2 ** (bits - 8)).astype(np.uint8)
