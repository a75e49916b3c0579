import json

import pytest
import safetensors.torch
import torch

import hptools
from hptools.data.leaks import Traces


def test_it_describes_itself(trained, heads):
    with safetensors.safe_open(trained, "pt") as file:
        metadata = {name: json.loads(value) for name, value in file.metadata().items()}
    assert metadata["format_version"] == 1
    assert metadata["architecture"]["backbone"] == "small"
    assert hptools.CropRule(**metadata["crop"]) == heads.rule
    assert (metadata["training_data"]["name"], metadata["training_data"]["faces"]) == ("rendered", 480)


@pytest.mark.parametrize("network", [dict(backbone="resnet50"), dict(attention="none", capsules=False, colour=True)])
def test_round_trip(network, heads, tmp_path):
    model, images = hptools.TriNet(**network).eval(), torch.tensor(heads.images(slice(2)))
    hptools.Checkpoint(model, heads.rule, {}, Traces.of(heads)).save(tmp_path / "m")
    assert torch.allclose(hptools.Checkpoint.load(tmp_path / "m").model(images), model(images), atol=1e-5)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path, good: None, "no checkpoint file"),
        (lambda path, good: path.write_bytes(good[:-100]), "cannot be opened"),
        (lambda path, good: torch.save({"a": 1}, path), "cannot be opened"),
        (lambda path, good: safetensors.torch.save_file({"a": torch.ones(1)}, path), "no 'format_version'"),
        (lambda path, good: path.write_bytes(good.replace(b'version":"1', b'version":"7')), "version is 7"),
    ],
)
def test_other_files_are_refused(trained, tmp_path, write, message):
    write(tmp_path / "other", trained.read_bytes())
    with pytest.raises(hptools.InputError, match=message) as error:
        hptools.Checkpoint.load(tmp_path / "other")
    assert "other" in str(error.value)
