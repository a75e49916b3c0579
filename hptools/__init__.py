"""Head pose estimation: rotations, metrics, TriNet, SSIM, and the data and training round them.

The public names are in __init__.pyi. Each is imported when it is first used, so a gallery needs no PyTorch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
