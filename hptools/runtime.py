"""Exports checkpoints to ONNX, and runs them on ONNX Runtime."""

import contextlib
import copy
import hashlib
import json
import logging
import warnings
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from hptools.checkpoint import SHIPPED_MODEL, Checkpoint
from hptools.data.catalogue import cache_folder
from hptools.outputs import write_output

SHIPPED_ONNX = SHIPPED_MODEL.with_suffix(".onnx")
_GRAPH_VERSION = 1  # raise it when the exported graph changes, so that caches are made again


def export_onnx(checkpoint: Checkpoint | str | PathLike[str] | None, path: str | PathLike[str]) -> Path:
    """Write a network that takes one uint8 `crop` (1, channels, size, size) to its unrefined `matrix` (1, 3, 3).

    The crop rule is in the file's metadata. ONNX has no SVD, so apply `nearest_rotation` to the answer.
    """
    return write_output(path, _graph(checkpoint))


def open_session(checkpoint: Checkpoint | None, threads: int | None) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or torch.get_num_threads()
    # Threads that spin between faces would take the cores from the detector and the video decoder.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(_graph(checkpoint), options, providers=["CPUExecutionProvider"])


def _graph(checkpoint: Checkpoint | str | PathLike[str] | None) -> bytes:
    """An export takes seconds, so it is cached under a hash of all that goes into it."""
    if checkpoint is None:
        return SHIPPED_ONNX.read_bytes()
    checkpoint = Checkpoint.of(checkpoint)
    digest = hashlib.sha256(repr((_GRAPH_VERSION, checkpoint.model.settings, checkpoint.crop)).encode())
    for weight in checkpoint.model.state_dict().values():
        digest.update(weight.cpu().numpy().tobytes())
    cached = cache_folder() / "onnx" / f"{digest.hexdigest()[:24]}.onnx"
    if cached.exists():
        return cached.read_bytes()
    graph = _export(checkpoint)
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        write_output(cached, graph, keep_older=False)
    return graph


def _export(checkpoint: Checkpoint) -> bytes:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    model, rule = copy.deepcopy(checkpoint.model).cpu().eval(), checkpoint.crop
    crop = torch.zeros(1, rule.channels, rule.size, rule.size, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # PyTorch's, about its own insides
        program = torch.onnx.export(
            model, (crop,), input_names=["crop"], output_names=["matrix"], opset_version=18, dynamo=True, verbose=False
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # the notes hold this computer's paths
    program.model.metadata_props["crop"] = json.dumps(asdict(rule))
    return program.model_proto.SerializeToString()
