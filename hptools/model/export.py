"""Exports checkpoints to ONNX."""

import contextlib
import copy
import hashlib
import json
import logging
import warnings
from collections.abc import Iterator
from dataclasses import asdict
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor, nn

from hptools.locations import SHIPPED_ONNX, cache_folder
from hptools.model.checkpoint import Checkpoint
from hptools.model.network import PoseNetwork
from hptools.outputs import output_file, write_output

_GRAPH_VERSION = 2  # raise it when the exported graph changes, so that caches are made again


def export_onnx(checkpoint: Checkpoint | str | PathLike[str] | None, path: str | PathLike[str]) -> Path:
    """Write a network that takes one uint8 `crop` (1, channels, size, size) to its unrefined `matrix` (1, 3, 3).

    The crop rule is in the file's metadata. ONNX has no SVD, so apply `nearest_rotation` to the answer.
    """
    return write_output(output_file(path), SHIPPED_ONNX.read_bytes() if checkpoint is None else onnx_graph(checkpoint))


def onnx_graph(checkpoint: Checkpoint | str | PathLike[str]) -> bytes:
    """An export takes seconds, so it is cached under a hash of all that goes into it, with a checksum."""
    checkpoint = Checkpoint.of(checkpoint)
    model = checkpoint.model
    digest = hashlib.sha256(repr((_GRAPH_VERSION, type(model), model.settings, checkpoint.crop)).encode())
    for weight in model.state_dict().values():
        digest.update(weight.cpu().numpy().tobytes())
    cached = cache_folder() / "onnx" / digest.hexdigest()[:24]
    with contextlib.suppress(OSError):
        content = cached.read_bytes()
        if hashlib.sha256(graph := content[32:]).digest() == content[:32]:
            return graph
    graph = _export(checkpoint)
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        write_output(cached, hashlib.sha256(graph).digest() + graph, keep_older=False)
    return graph


class _Answers(nn.Module):
    def __init__(self, network: PoseNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, crop: Tensor) -> dict[str, Tensor]:
        return self.network.answer(crop)


def _export(checkpoint: Checkpoint) -> bytes:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    answers, rule = _Answers(copy.deepcopy(checkpoint.model)).cpu().eval(), checkpoint.crop
    crop = torch.zeros(1, rule.channels, rule.size, rule.size, dtype=torch.uint8)
    names = dict(input_names=["crop"], output_names=list(answers(crop)))
    with _quiet_exporter():
        program = torch.onnx.export(answers, (crop,), opset_version=18, dynamo=True, verbose=False, **names)  # type: ignore[arg-type]
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # the notes hold this computer's paths
    program.model.metadata_props["crop"] = json.dumps(asdict(rule))
    return program.model_proto.SerializeToString()


@contextlib.contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Its warnings are about PyTorch's own insides."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        logger.setLevel(level)
