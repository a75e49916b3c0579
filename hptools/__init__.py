"""Head pose estimation: rotations, metrics, TriNet, SSIM, and the data and training round them.

The public names are in __init__.pyi. Each is imported when it is first used, so prediction needs no PyTorch.
"""

import lazy_loader

from hptools.errors import needs_lab

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    with needs_lab(f"hptools.{name}"):
        return _load(name)
