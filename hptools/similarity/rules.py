"""What SSIM's two forms, the readable one and the gallery's compiled one, must agree on."""

from typing import Any

from hptools.errors import InputError

K1, K2 = 0.01, 0.03
BOX_SIZE = 7


def is_colour(images: Any) -> bool:
    return images.ndim > 2 and images.shape[-1] in (3, 4)


def check_sizes(a: tuple[int, ...], b: tuple[int, ...], window: int) -> None:
    if a != b:
        raise InputError(f"SSIM compares images of one size, not {a[1]}×{a[0]} and {b[1]}×{b[0]} pixels")
    if min(a) < window:
        raise InputError(f"an image of {a[1]}×{a[0]} pixels is smaller than the {window}×{window} window")
