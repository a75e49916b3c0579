"""Put the three trained stages together, teach the result its doubt, and write the package's networks in int8."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from int8 import write_int8
from proposed import detector_graph, judged_crops
from stages import ALIGNED, add_faces, add_scenes, new_network, read_faces, read_stage
from torch import Tensor
from torch.nn.functional import avg_pool2d

import hptools
from hptools.data.leaks import Traces
from hptools.data.readers.wider_face import read_wider_face
from hptools.locations import SHIPPED, SHIPPED_ALIGNER, SHIPPED_DETECTOR, SHIPPED_MODEL, SHIPPED_ONNX
from hptools.model.aligner import Aligner
from hptools.model.export import face_graph, onnx_graph
from hptools.training.aligned_batches import CARELESS_BOXES
from hptools.training.doubting import TrialBatches, calibrate_doubt, learn_doubt
from hptools.training.evaluation import ANGLE_LIMIT
from hptools.training.scene_batches import SceneBatches

CPU = torch.device("cpu")
EVERY_NTH_PHOTO, FACTOR_FACES, NO_FACES_IN_BATCH = 4, 500, 24


class TrialsWithRealBoxes(TrialBatches):
    empty: Tensor  # crops of whole photos that hold no face

    def no_faces(self, crops: Tensor) -> Tensor:
        drawn = self.empty[torch.randint(len(self.empty), (NO_FACES_IN_BATCH,), generator=self.generator)].float()
        limits = replace(CARELESS_BOXES, zoom=0.2, shift=0.05, clutter=0)
        views = self.views(drawn, limits, torch.eye(3), self.faces.rule.size)
        return torch.cat([views.images, super().no_faces(crops[:16])])


def second_look(aligner: Aligner, halved: Tensor) -> dict[str, Tensor]:
    viewports, odds, _ = aligner.place(halved.float())
    return dict(viewport=viewports, odds=odds)


def as_bytes(images: Tensor) -> np.ndarray:
    return images.round().clamp(0, 255).byte().numpy()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for stage in ("detector", "aligner", "upright"):
        parser.add_argument(stage, type=Path, help=f"what train_{stage}.py wrote")
    add_scenes(parser)
    add_faces(parser)
    parser.add_argument("--factor-from", help=f"a set whose first {FACTOR_FACES} faces scale the uncertainty")
    parser.add_argument("--trials", type=int, default=1200, help="batches that the doubt learns from")
    parser.add_argument("--into", type=Path, default=SHIPPED, help="default: the package")
    given = parser.parse_args()
    (faces, validation), scenes = read_faces(given.datasets), read_wider_face(given.listing, given.images)
    scenes, detector = scenes[::EVERY_NTH_PHOTO], detector_graph(given.detector)

    (aligner, _, aligner_run), (upright, _, run) = read_stage(given.aligner), read_stage(given.upright)
    model = new_network(faces)
    untaught = {name: value for name, value in model.state_dict().items() if name.startswith("doubt.")}
    model.load_state_dict(untaught | upright | {f"aligner.{name}": value for name, value in aligner.items()})
    trials = TrialsWithRealBoxes(faces, ALIGNED, 1, CPU)
    trials.empty = torch.from_numpy(judged_crops(scenes, detector, faces.rule)[1])
    learn_doubt(model.to(memory_format=torch.channels_last), trials, given.trials)
    print(f"The validation faces scale the uncertainty by {calibrate_doubt(model, validation):.2f}")
    if given.factor_from:
        others = hptools.prepare(given.factor_from, faces.rule)
        others = others[(np.abs(others.angles) <= ANGLE_LIMIT).all(1)][:FACTOR_FACES]
        print(f"{others.name} scales it by {calibrate_doubt(model, others):.2f}")

    for weight in model.parameters():  # half precision halves the file, and changes no answer by much
        weight.data = weight.data.half()
    data = dict(name=faces.name, faces=len(faces), validation_faces=len(validation))
    checkpoint = hptools.Checkpoint(model, faces.rule, data, Traces.of(faces), run | dict(aligner=aligner_run))
    checkpoint = hptools.Checkpoint.load(checkpoint.save(given.into / SHIPPED_MODEL.name, keep_older=False))

    crops, halved = [trials[number].images for number in range(6)], replace(faces.rule, size=faces.rule.size // 2)
    # Its aligner stays in float32: in int8 it moves the poses by half a degree, at random.
    of_trinet = sum(isinstance(part, torch.nn.Conv2d) for part in model.backbone.stages.modules())
    write_int8(onnx_graph(checkpoint), map(as_bytes, crops), given.into / SHIPPED_ONNX.name, of_trinet)
    graph = face_graph(checkpoint.model.get_submodule("aligner"), second_look, halved)
    write_int8(graph, (as_bytes(avg_pool2d(some, 2)) for some in crops), given.into / SHIPPED_ALIGNER.name)
    cuts = SceneBatches(scenes[::9], 200, 0, CPU)[0].images
    write_int8(detector, as_bytes(cuts)[:, None], given.into / SHIPPED_DETECTOR.name)
