"""Turns an ONNX graph's backbones, where the time goes, into 8-bit integers."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, CalibrationMethod, QuantType, quantize_static


class Examples(CalibrationDataReader):
    def __init__(self, batches: Iterable[np.ndarray]) -> None:
        self.inputs = ({"crop": batch} for batch in batches)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.inputs, None)


def backbone_nodes(graph: onnx.GraphProto, last: int) -> list[str]:
    """Name the convolutions and what joins them, but none that gives a few numbers as the answer.

    A stem, which has one channel to read, is faster in float32.
    A `last` above 0 leaves out all before the last so many convolutions.
    """
    channels = {weight.name: weight.dims[:2] for weight in graph.initializer}
    names, maps = [], set()
    start = [place for place, node in enumerate(graph.node) if node.op_type == "Conv"][-last]
    for node in graph.node[start:]:
        joins = node.op_type in ("Add", "Relu", "Resize") and node.input[0] in maps
        if joins or (node.op_type == "Conv" and min(channels[node.input[1]]) >= 16):
            names.append(node.name)
            maps.update(node.output)
    return names


def write_int8(graph: bytes, examples: Iterable[np.ndarray], path: Path, last: int = 0) -> None:
    """The `examples`, batches of one shape, set the integers' ranges."""
    with tempfile.TemporaryDirectory() as folder:
        (exact := Path(folder) / "exact.onnx").write_bytes(graph)
        quantize_static(
            exact,
            path,
            Examples(examples),
            nodes_to_quantize=backbone_nodes(onnx.load(exact).graph, last),
            activation_type=QuantType.QUInt8,
            calibrate_method=CalibrationMethod.Percentile,
            extra_options={"CalibPercentile": 99.999},
            per_channel=True,
            reduce_range=True,  # with weights of a full 8 bits, sums saturate on x86 processors without VNNI
        )
