"""A pose network on ONNX Runtime. All that it needs is in its ONNX form, so PyTorch is only there to export one."""

import json
import os
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime

from hptools.data.crop import CropRule
from hptools.errors import InputError, needs_lab
from hptools.locations import SHIPPED_ONNX, user_path
from hptools.pictures import Upright

if TYPE_CHECKING:
    from hptools.model.checkpoint import Checkpoint

_MOST_THREADS = 4  # by default: a face takes about a millisecond


class OnnxNetwork:
    def __init__(self, graph: bytes, threads: int | None) -> None:
        self._arguments = graph, threads
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or min(_MOST_THREADS, os.cpu_count() or 1)
        # Threads that spin between faces would take the cores from the detector and the video decoder.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self.crop = CropRule(**json.loads(self._session.get_modelmeta().custom_metadata_map["crop"]))

    def __reduce__(self) -> tuple[Any, ...]:
        """A session cannot be pickled, and worker processes need that."""
        return OnnxNetwork, self._arguments

    def matrices(self, picture: Upright, boxes: np.ndarray) -> np.ndarray:
        """Give the unrefined (N, 3, 3) answers for (N, 4) boxes."""
        crops = (self.crop.cut(picture, box, ring=False) for box in boxes)
        answers = [self._session.run(["matrix"], {"crop": crop[None]})[0] for crop in crops]
        return np.array(answers, float).reshape(-1, 3, 3)


def open_network(given: "Checkpoint | str | PathLike[str] | None", threads: int | None) -> OnnxNetwork:
    """Open an exported .onnx file (None: the shipped one), or export a checkpoint first."""
    given = SHIPPED_ONNX if given is None else given
    if not (isinstance(given, str | PathLike) and user_path(given).suffix.casefold() == ".onnx"):
        with needs_lab("Exporting a checkpoint to ONNX"):
            from hptools.model.export import onnx_graph

            return OnnxNetwork(onnx_graph(given), threads)
    try:
        return OnnxNetwork(user_path(given).read_bytes(), threads)
    except Exception as error:  # ONNX Runtime's errors have no base class of their own
        reason = "it has no crop rule" if isinstance(error, KeyError) else error
        raise InputError(f"{given} cannot be opened as a network that hptools exported: {reason}") from error
