"""Data: video, data sets and their readers, the crop rule, splits, the renderer and augmentation."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["pose_grid", "splits", "video"])
