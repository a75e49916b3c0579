import numpy as np
import pytest
import roma
import torch

import hptools
from hptools.ablations import PART_VARIANTS, ablation_recipes, ablation_scores, recorded_ablations
from hptools.baselines import REPRESENTATIONS
from hptools.model.kinds import build_network
from hptools.published import published_ablations


@pytest.mark.parametrize("name", REPRESENTATIONS)
def test_the_lowest_loss_is_at_the_label(name):
    frontal, decode, loss = REPRESENTATIONS[name]
    true = hptools.euler_to_matrix(torch.tensor([[10.0, -70, 25], [-40, 15, -5]]))
    numbers = torch.tensor([frontal] * 2, dtype=torch.float32, requires_grad=True)
    assert hptools.geodesic(decode(numbers), torch.eye(3)).max() < 0.01
    optimizer = torch.optim.Adam([numbers])
    for step in range(200):
        optimizer.param_groups[0]["lr"] = 0.2 * (1 - step / 200)
        optimizer.zero_grad()
        loss(numbers, true).backward()
        optimizer.step()
    assert hptools.geodesic(hptools.nearest_rotation(decode(numbers)), true).max() < (2.6 if name == "bins" else 0.5)


def test_6d_agrees_with_roma():
    numbers = torch.randn(50, 6, generator=torch.Generator().manual_seed(0))
    expected = roma.special_gramschmidt(numbers.view(-1, 3, 2))
    assert torch.allclose(REPRESENTATIONS["6d"].decode(numbers), expected, atol=1e-4)


def test_every_variant_starts_from_the_same_backbone():
    sums = set()
    for recipe in ablation_recipes().values():
        torch.manual_seed(0)
        sums.add(sum(weight.sum().item() for weight in build_network(recipe.network).backbone.parameters()))
    assert len(sums) == 1


def test_a_baseline_is_trained_saved_and_scored(heads, tmp_path):
    trained = hptools.train(heads, tmp_path, ablation_recipes()["bins"], epochs=1, device="cpu")
    result = hptools.evaluate(tmp_path / "model.safetensors", heads)
    assert np.allclose(result.predicted, hptools.evaluate(trained, heads).predicted, atol=1e-4)
    profiles = np.abs(result.faces.angles[:, 1]) > 75
    assert ablation_scores(result)["maev_75_99"] == pytest.approx(result.errors["maev"][profiles].mean())


def test_the_recorded_runs_are_complete_and_at_equal_steps():
    runs = recorded_ablations()
    counts = runs.groupby(["tested_on", "variant"]).size()
    assert (counts == 3).all()
    assert set(counts["AFLW2000"].index) == set(ablation_recipes())
    assert set(counts["held-out fold"].index) == {*PART_VARIANTS, "uniform bins"}
    assert (runs.groupby(["trained_on", "repeat"])["steps"].nunique() == 1).all()


def test_the_papers_full_model_is_the_same_in_all_its_tables():
    full = published_ablations().query("variant == 'TriNet'")["maev"].tolist()
    assert full == [hptools.published_table(number).loc["TriNet", "maev"] for number in (1, 2, 3)]
