"""From a recipe's or a checkpoint's settings to a network of the kind that they describe."""

from typing import Any

from hptools.errors import InputError
from hptools.model.aligned_trinet import AlignedTriNet
from hptools.model.dense_baseline import DenseBaseline
from hptools.model.network import PoseNetwork
from hptools.model.trinet import TriNet

_OF_TRINETS_HEADS = ("attention", "capsules", "uniform_bins")


def build_network(settings: dict[str, Any]) -> PoseNetwork:
    settings = dict(settings)
    align, landmarks = settings.pop("align", False), settings.pop("landmarks", 0)
    if align and "representation" in settings:
        raise InputError(f"the representation {settings['representation']!r} cannot be trained with an aligner")
    try:
        if "representation" in settings:
            return DenseBaseline(**{name: settings[name] for name in settings if name not in _OF_TRINETS_HEADS})
        return AlignedTriNet(landmarks, **settings) if align else TriNet(**settings)
    except TypeError as error:
        raise InputError(f"no network has the settings {settings}: {error}") from error
