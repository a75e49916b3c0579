"""Make a checkpoint the one that comes with the package, beside an ONNX export whose backbone runs in int8."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, CalibrationMethod, QuantType, quantize_static
from torch import nn

import hptools
from hptools.locations import SHIPPED, SHIPPED_MODEL, SHIPPED_ONNX
from hptools.model.network import PoseNetwork

CALIBRATION_FACES = 200


class Crops(CalibrationDataReader):
    def __init__(self, images: np.ndarray) -> None:
        self.inputs = ({"crop": image[None]} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.inputs, None)


def stage_nodes(graph: onnx.GraphProto, model: PoseNetwork) -> list[str]:
    """Name the backbone's stages, where the time goes. The stem is faster and more exact in float32."""
    count = sum(isinstance(part, nn.Conv2d) for part in model.backbone.stages.modules())
    convolutions, relus = (
        [place for place, node in enumerate(graph.node) if node.op_type == kind] for kind in ("Conv", "Relu")
    )
    return [node.name for node in graph.node[convolutions[-count] : relus[-1] + 1]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("dataset", help="what it was trained on: some of those faces set the ranges of int8")
    parser.add_argument("--into", type=Path, default=SHIPPED, help="default: the package")
    given = parser.parse_args()
    checkpoint = hptools.Checkpoint.load(given.checkpoint)
    faces = hptools.prepare(given.dataset, checkpoint.crop)
    faces = faces[np.isin(faces.photo_ids, checkpoint.trained_on.photos)]
    if len(faces) < CALIBRATION_FACES:
        parser.error(f"{given.checkpoint} was trained on only {len(faces)} faces of {given.dataset}")
    checkpoint.optimizer_state = {}
    for weight in checkpoint.model.parameters():  # in half precision, the two files fit in 5 MB
        weight.data = weight.data.half()
    saved = checkpoint.save(given.into / SHIPPED_MODEL.name, keep_older=False)
    with tempfile.TemporaryDirectory() as folder:
        exact = hptools.export_onnx(saved, Path(folder) / "model.onnx")
        quantize_static(
            exact,
            given.into / SHIPPED_ONNX.name,
            Crops(faces.images(slice(CALIBRATION_FACES))),
            nodes_to_quantize=stage_nodes(onnx.load(exact).graph, checkpoint.model),
            activation_type=QuantType.QUInt8,
            calibrate_method=CalibrationMethod.Percentile,
            extra_options={"CalibPercentile": 99.999},
            per_channel=True,
            reduce_range=True,  # with weights of a full 8 bits, sums saturate on x86 processors without VNNI
        )
