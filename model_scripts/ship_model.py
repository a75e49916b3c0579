"""Make a checkpoint the one that comes with the package, beside its ONNX export."""

import argparse

import hptools
from hptools.checkpoint import SHIPPED_MODEL
from hptools.runtime import SHIPPED_ONNX

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    checkpoint = hptools.Checkpoint.load(parser.parse_args().checkpoint)
    checkpoint.optimizer_state = {}
    for weight in checkpoint.model.parameters():  # in half precision, the two files fit in 5 MB
        weight.data = weight.data.half()
    checkpoint.save(SHIPPED_MODEL, keep_older=False)
    SHIPPED_ONNX.unlink(missing_ok=True)
    hptools.export_onnx(SHIPPED_MODEL, SHIPPED_ONNX)
