import itertools
import math

import pytest
import torch

import hptools
from hptools.model import trinet_parts as parts
from hptools.training.muon import orthogonalise


@pytest.fixture
def images():
    torch.manual_seed(0)
    return torch.randint(256, (4, 1, 64, 64), dtype=torch.uint8)


@pytest.mark.parametrize(
    ("attention", "capsules", "uniform_bins"),
    list(itertools.product(["convolution", "variance", "none"], [True, False], [True, False])),
)
def test_every_switch_trains_every_weight(images, attention, capsules, uniform_bins):
    model = hptools.TriNet(attention=attention, capsules=capsules, uniform_bins=uniform_bins)
    hptools.trinet_loss(model(images), torch.eye(3)).backward()
    assert [name for name, weight in model.named_parameters() if not 0 < weight.grad.norm() < 1e6] == []
    assert [stage.weight.shape[-1] for stage in model.bins.stages] == ([9, 9, 9] if uniform_bins else [9, 27, 81])
    assert isinstance(model.capsules, parts.Capsules) == capsules
    assert (model.grouping is None) == (attention == "none")


def test_the_papers_shapes(images):
    model = hptools.TriNet("resnet50")
    stages = model.backbone(model.standardise(images))
    assert [tuple(stage.shape[1:]) for stage in stages] == [(256, 16, 16), (512, 8, 8), (512, 8, 8)]
    maps = model.feature_maps(images)
    assert maps.shape == (4, 3, 64, 64)
    weights = model.grouping.weights(model.attention(maps))
    assert weights.shape == (4, 3, 21, 192)
    assert torch.allclose(weights.sum(-1), torch.tensor(1.0))
    assert model.capsules(model.grouping(maps, model.attention(maps))).shape == (3, 4, 3, 16)


def test_each_head_has_its_own_weights(images):
    model = hptools.TriNet()
    model(images)[..., 1].sum().backward()
    for layer in (model.grouping.mapping, model.grouping.mixing, model.capsules.vote, *model.bins.stages):
        assert [bool(gradient.any()) for gradient in layer.weight.grad] == [False, True, False]


@pytest.mark.parametrize("counts", [(3, 9, 27), (3, 3, 3)])
def test_bins_reach_one(counts):
    bins = parts.Bins(counts).requires_grad_(False)
    for stage, count in zip(bins.stages, counts, strict=True):
        stage.bias.view(3, 3, count).fill_(-30)[..., -1] = 30
    assert torch.allclose(bins(torch.zeros(3, 1, 3, 16)), torch.tensor(1.0))


def test_an_answer_does_not_depend_on_its_batch(images):
    model = hptools.TriNet().eval()
    assert torch.allclose(model(images)[2:3], model(images[2:3]), atol=1e-5)
    assert model(torch.zeros_like(images)).isfinite().all()


def test_the_mirror_switch_makes_answers_symmetric(images):
    for mirror in (True, False):
        model = hptools.TriNet(mirror=mirror).eval()
        assert torch.allclose(model(images.flip(-1)), hptools.flip_rotation(model(images)), atol=1e-5) == mirror


def test_the_second_look_is_nearer_and_more_upright_and_is_turned_back():
    ramp = torch.linspace(0, 255, 64)
    image = (math.cos(0.5) * ramp + math.sin(0.5) * ramp[:, None])[None, None]  # grows along a roll of 0.5 radians
    slopes = []

    class Slope(hptools.TriNet):
        def look(self, images):
            slopes.append(images[0, 0, [32, 33], [33, 32]] - images[0, 0, 32, 32])
            return hptools.euler_to_matrix(torch.tensor([[0, 0, math.degrees(math.atan2(*slopes[-1].flip(0)))]])), []

    answer = Slope(second_look=True).eval()(image)
    assert torch.allclose(answer, hptools.euler_to_matrix(torch.tensor([0, 0, math.degrees(0.5)])), atol=1e-4)
    first, (across, down) = slopes
    assert math.atan2(down, across) == pytest.approx(0.5 - math.sin(0.5) / 2, abs=1e-3)
    assert math.hypot(down, across) / first.norm() == pytest.approx(0.9, abs=1e-3)
    Slope(second_look=True).train()(image)
    assert len(slopes) == 3


def test_bad_settings_are_named():
    with pytest.raises(ValueError, match="resnet18"):
        hptools.TriNet("resnet18")
    with pytest.raises(ValueError, match=r"\(2, 64, 64, 3\)"):
        hptools.TriNet()(torch.zeros(2, 64, 64, 3))


def test_muon_update_is_near_the_svds():
    torch.manual_seed(0)
    matrix = torch.randn(32, 288) * torch.linspace(0.2, 3, 32)[:, None]
    u, _, vt = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalise(matrix) - u @ vt, 2) < 0.35
