"""Lets a function that is written once, for tensors, take NumPy arrays and lists too."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

_FEW = 1000  # numbers: below this, PyTorch's calls take longer than NumPy's work
_PIECE = 2**15  # samples


def library_of(value: Any) -> Any:
    return torch if isinstance(value, Tensor) else np


def components(values: Any) -> Any:
    """Split the last axis. NumPy gives plain numbers for a single vector, and is fast on those."""
    return values.unbind(-1) if isinstance(values, Tensor) else tuple(values.transpose(-1, *range(values.ndim - 1)))


def from_components(*parts: Any) -> Any:
    """Join values of one shape along a new last axis."""
    if isinstance(parts[0], Tensor):
        return torch.stack(parts, -1)
    joined = np.array(parts)
    return np.ascontiguousarray(joined.transpose(*range(1, joined.ndim), 0))


def dot(a: Any, b: Any) -> Any:
    """Of two vectors given as their components."""
    return sum((a[index] * b[index] for index in range(1, len(a))), a[0] * b[0])


def cross(a: Any, b: Any) -> Any:
    """Of two vectors given as their components."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def arrays_or_tensors(
    *shapes: tuple[int, ...], either: bool = False
) -> Callable[[Callable[..., Tensor]], Callable[..., Any]]:
    """Check that the first arguments end in `shapes`, and return an array unless one of them was a tensor.

    Half precision is raised to float32. An array's integers become float64.
    `either` says that the function treats each sample alone and runs in `library_of` its arguments.
    A few arrays then stay in NumPy, and very many go through PyTorch a cacheful at a time.
    """

    def decorate(function: Callable[..., Tensor]) -> Callable[..., Any]:
        names = function.__code__.co_varnames[: function.__code__.co_argcount]

        @functools.wraps(function)
        def wrapper(*positional: Any, **keywords: Any) -> Any:
            if either and not keywords and (few := _few_doubles(positional, shapes)):
                return function(*few)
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
            if either and not tensors and len(given) == len(shapes):
                return _in_pieces(function, [given[name] for name in names], shapes)
            result = function(**given)
            return result if tensors else result.numpy()[()]

        return wrapper

    return decorate


def _few_doubles(values: tuple[Any, ...], shapes: tuple[tuple[int, ...], ...]) -> list[np.ndarray] | None:
    arrays = [np.array(value, float) if type(value) in (list, tuple, float, int) else value for value in values]
    for array, shape in zip(arrays, shapes, strict=False):
        is_double = type(array) is np.ndarray and array.dtype == np.float64
        if not (is_double and array.size < _FEW and array.shape[array.ndim - len(shape) :] == shape):
            return None
    return arrays if len(arrays) == len(shapes) else None


def _in_pieces(function: Callable[..., Tensor], values: list[Tensor], shapes: tuple[tuple[int, ...], ...]) -> Any:
    leading, *others = {value.shape[: value.ndim - len(shape)] for value, shape in zip(values, shapes, strict=True)}
    if others or leading.numel() <= _PIECE:
        return function(*values).numpy()[()]
    pieces = (value.flatten(0, len(leading) - 1).split(_PIECE) for value in values)
    results = np.concatenate([function(*piece).numpy() for piece in zip(*pieces, strict=True)])
    return results.reshape(*leading, *results.shape[1:])


def _as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    single = getattr(value, "dtype", None) in (np.dtype("float16"), np.dtype("float32"))
    array = np.require(value, np.float32 if single else np.float64, ["C", "W"])
    # A reversed axis of length one counts as contiguous, yet PyTorch refuses its negative stride.
    return torch.from_numpy(array.copy() if min(array.strides, default=0) < 0 else array)
