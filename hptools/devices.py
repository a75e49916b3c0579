"""Where training runs, and what makes it fast on CUDA."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn

from hptools.data.faceset import FaceSet
from hptools.errors import InputError

_UPLOAD = 2048  # crops at a time, so that the whole set is never in the host's private memory


def choose_device(name: str = "auto") -> torch.device:
    """Give the named device; "auto" is CUDA, or else Apple's MPS, or else the CPU."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    usable = [kind for kind in present if present[kind]]
    if name != "auto" and name.partition(":")[0] not in usable:
        raise InputError(f"the device {name!r} is not available here; choose from auto, {', '.join(usable)}")
    return torch.device(usable[0] if name == "auto" else name)


def has_bfloat16(device: torch.device) -> bool:
    """It has float32's range, so the loss needs no scaling. Older GPUs stay in float32."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def free_bytes(device: torch.device) -> int:
    """Other devices share the host's memory, where the mapped file serves as well."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


def crops_on(device: torch.device, faces: FaceSet) -> Tensor | None:
    """Copy the faces' crops to the device, if they take under half of its free memory."""
    if 2 * len(faces) * faces.pixels[0].nbytes > free_bytes(device):
        return None
    crops = torch.empty(len(faces), *faces.pixels.shape[1:], dtype=torch.uint8, device=device)
    for start in range(0, len(faces), _UPLOAD):
        crops[start : start + _UPLOAD] = torch.from_numpy(faces.crops(slice(start, start + _UPLOAD)))
    return crops


@contextmanager
def accelerated(backbone: nn.Module, device: torch.device, bfloat16: bool, compiled: bool) -> Iterator[None]:
    """Train a backbone, where the time goes, in mixed precision or compiled.

    The heads, labels, loss and validation stay in float32: bfloat16's steps near 1 are worth a quarter of a degree.
    """
    plain = backbone.forward
    fast = torch.compile(plain) if compiled else plain

    def forward(images: Tensor) -> list[Tensor]:
        if not backbone.training:
            return plain(images)
        with torch.autocast(device.type, torch.bfloat16) if bfloat16 else nullcontext():
            return [stage.float() for stage in fast(images)]

    backbone.forward = forward
    try:
        yield
    finally:
        del backbone.forward
