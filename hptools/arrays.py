"""Lets a function that is written once, for tensors, take NumPy arrays and lists too."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

_FEW = 1000  # numbers: below this, PyTorch's calls take longer than NumPy's work


def library_of(value: Any) -> Any:
    return torch if isinstance(value, Tensor) else np


def arrays_or_tensors(
    *shapes: tuple[int, ...], either: bool = False
) -> Callable[[Callable[..., Tensor]], Callable[..., Any]]:
    """Check that the first arguments end in `shapes`, and return an array unless one of them was a tensor.

    Half precision is raised to float32. An array's integers become float64.
    `either` says that a function of one argument runs in `library_of` it, so small arrays can stay as they are.
    """

    def decorate(function: Callable[..., Tensor]) -> Callable[..., Any]:
        names = function.__code__.co_varnames[: function.__code__.co_argcount]

        @functools.wraps(function)
        def wrapper(*positional: Any, **keywords: Any) -> Any:
            if either and len(positional) == 1 and not keywords and _is_ready(positional[0], shapes[0]):
                return function(positional[0])
            if len(positional) > len(names) or keywords.keys() & names[: len(positional)]:
                raise TypeError(f"{function.__name__} takes {', '.join(names)}, once each")
            given = dict(zip(names, positional, strict=False)) | keywords
            checked = {name: shape for name, shape in zip(names, shapes, strict=False) if name in given}
            tensors = [given[name] for name in checked if isinstance(given[name], Tensor)]
            values = {name: _as_tensor(given[name]) for name in checked}
            leading = tensors or values.values()
            dtype = torch.float64 if any(x.dtype == torch.float64 for x in leading) else torch.float32
            for name, shape in checked.items():
                if shape and values[name].shape[-len(shape) :] != shape:
                    wanted = ", ".join(map(str, shape))
                    raise ValueError(f"{name} must have shape (..., {wanted}), not {tuple(values[name].shape)}")
                given[name] = values[name].to(tensors[0].device if tensors else None, dtype)
            result = function(**given)
            return result if tensors else result.numpy()[()]

        return wrapper

    return decorate


def _is_ready(value: Any, shape: tuple[int, ...]) -> bool:
    is_double = type(value) is np.ndarray and value.dtype == np.float64
    return is_double and value.size < _FEW and value.shape[-len(shape) :] == shape


def _as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    single = getattr(value, "dtype", None) in (np.dtype("float16"), np.dtype("float32"))
    array = np.require(value, np.float32 if single else np.float64, ["C", "W"])
    # A reversed axis of length one counts as contiguous, yet PyTorch refuses its negative stride.
    return torch.from_numpy(array.copy() if min(array.strides, default=0) < 0 else array)
