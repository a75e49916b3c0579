import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch

import hptools
from hptools import devices, training
from hptools.batches import BatchLoss, epoch_order

QUICK = hptools.Recipe(network=dict(widths=(8, 8, 16, 16), depths=(0, 1, 1)), batch_size=32)


@pytest.fixture
def run(heads, monkeypatch):
    monkeypatch.setattr(training, "_SHORTEST_REPORT_SECONDS", 0)
    monkeypatch.setattr(training, "_TRAINING_PER_REPORT", 0)

    def run(folder, recipe=QUICK, faces=heads[:150], **settings):
        return hptools.train(faces, folder, recipe, **dict(epochs=3, device="cpu") | settings)

    return run


def interrupt(history):
    if len(history) == 4:
        raise KeyboardInterrupt


def files_in(folder):
    return [path.name for path in folder.iterdir() if path.suffix != ".lock"]


def same_weights(a, b):
    return all(map(torch.equal, a.model.state_dict().values(), b.model.state_dict().values()))


def test_it_learns_people_that_it_has_not_seen(trained, heads):
    result = hptools.evaluate(trained, heads)
    assert result.errors["maev"].mean() < hptools.maev(np.eye(3), result.faces.rotations).mean() / 2


def test_the_papers_recipe_lowers_its_loss(run, heads, tmp_path):
    recipe = hptools.RECIPES["resnet50"]
    faces = hptools.prepare("rendered", recipe.crop, share=0.01)[22:38]
    history = run(tmp_path, recipe, faces, epochs=45).run["history"]
    assert history[-1]["loss"] < 0.8 * history[0]["loss"]
    assert [recipe.rate_factor(epoch / 90) for epoch in (0, 29, 30, 60)] == pytest.approx([1, 1, 0.1, 0.01])


def test_a_resumed_run_equals_an_unbroken_one(run, tmp_path):
    unbroken, steps = run(tmp_path / "a"), []
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "b", on_report=interrupt)
    assert files_in(tmp_path / "b") == ["unfinished.safetensors"]
    resumed = run(tmp_path / "b", on_report=lambda history: steps.append(history[-1]["step"]))
    assert steps[0] == 5
    assert same_weights(resumed, unbroken)
    assert files_in(tmp_path / "b") == ["model.safetensors"]


@pytest.mark.parametrize("change", ["seed", "recipe", "faces"])
def test_other_settings_start_afresh_and_lose_nothing(run, heads, tmp_path, change):
    first = run(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, on_report=interrupt)
    steps, value = [], dict(seed=1, recipe=replace(QUICK, alpha=0.2), faces=heads[150:300])[change]
    second = run(tmp_path, on_report=lambda history: steps.append(history[-1]["step"]), **{change: value})
    assert steps[0] == 1
    assert not same_weights(first, second)
    assert same_weights(first, hptools.Checkpoint.load(tmp_path / "model.old1.safetensors"))
    assert hptools.Checkpoint.load(tmp_path / "unfinished.old1.safetensors").run["step"] == 4


def test_mirror_images_are_asked_about_only_if_learnt(run, tmp_path):
    assert run(tmp_path, epochs=1).model.settings["mirror"]
    assert not run(tmp_path, replace(QUICK, augmentation=hptools.Augmentation(flip=0)), epochs=1).model.settings[
        "mirror"
    ]


def test_a_budget_in_minutes(run, tmp_path, monkeypatch):
    ticks = iter(range(10_000))
    monkeypatch.setattr(training, "time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
    assert 12 <= run(tmp_path, epochs=None, minutes=0.2).run["seconds"] <= 14


@pytest.mark.parametrize("budget", [dict(epochs=None), dict(minutes=1), dict(epochs=0), dict(epochs=float("nan"))])
def test_bad_budgets(run, tmp_path, budget):
    with pytest.raises(hptools.InputError, match="one budget"):
        run(tmp_path, **budget)


def test_a_leaking_validation_set_is_refused(run, heads, tmp_path):
    with pytest.raises(hptools.InputError, match="share a person"):
        run(tmp_path, faces=heads[:45], validation=heads[45:90])


def test_divergence_writes_no_model(run, tmp_path):
    with pytest.raises(hptools.InputError, match="diverged"):
        run(tmp_path, replace(QUICK, learning_rate=1e30))
    assert not (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize("name", ["small", "aligned"])
def test_nothing_in_a_step_is_tied_to_the_cpu(marked_heads, name):
    """The meta device computes nothing, but refuses to mix with CPU tensors as a GPU does."""
    recipe, device = hptools.RECIPES[name], torch.device("meta")
    model = hptools.TriNet(align=recipe.align, landmarks=marked_heads.landmarks.shape[1] * recipe.align).to(device)
    loss = BatchLoss(model, marked_heads, recipe, 0, device)(0)
    training._descend(loss, training._optimizers(model, recipe), 1)
    assert loss.device == device


def test_a_run_saved_without_the_newer_settings_resumes(run, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, on_report=interrupt)
    saved, steps = hptools.Checkpoint.load(tmp_path / "unfinished.safetensors"), []
    settings = saved.run["settings"]
    del settings["align"], settings["processes"], settings["augmentation"]["blur"], settings["network"]["landmarks"]
    saved.save(tmp_path / "unfinished.safetensors")
    run(tmp_path, on_report=lambda history: steps.append(history[-1]["step"]))
    assert steps[0] == 5


def test_two_processes_train_one_model(heads, tmp_path):
    (tmp_path / "both.py").write_text(
        f"""
import atexit, os, pathlib, hptools
from hptools import training
from hptools.batches import BatchLoss
descend, rank = training._descend, os.environ["RANK"]
def watched(loss, optimizers, rate):
    descend(loss, optimizers, rate)
    with open(f"steps{{rank}}", "a") as file:
        print(loss.item(), sum(weight.sum().item() for weight in optimizers[0].param_groups[0]["params"]), file=file)
training._descend = watched
threads = pathlib.Path("/proc/self/task")  # Linux names them here
atexit.register(lambda: pathlib.Path("left" + rank).write_text("".join(t.read_text() for t in threads.glob("*/comm"))))
recipe = hptools.Recipe(network={QUICK.network})
hptools.train(hptools.prepare("rendered", share=0.1), "run", recipe, minutes=0.03, device="cpu")
"""
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run([*torchrun, "--nproc-per-node=2", "both.py"], cwd=tmp_path, check=True, timeout=300)
    (losses, weights), (other_losses, other_weights) = (np.loadtxt(tmp_path / f"steps{n}", ndmin=2).T for n in (0, 1))
    assert weights.tolist() == other_weights.tolist()
    assert (losses != other_losses).all()
    assert "gloo" not in (tmp_path / "left0").read_text() + (tmp_path / "left1").read_text()
    assert files_in(tmp_path / "run") == ["model.safetensors"]
    assert hptools.Checkpoint.load(tmp_path / "run/model.safetensors").run["step"] == len(losses)


def test_crops_kept_on_the_device_give_the_same_run(run, tmp_path, monkeypatch, heads):
    streamed = run(tmp_path, epochs=1)
    monkeypatch.setattr(devices, "free_bytes", lambda device: 2**24)
    monkeypatch.setattr(devices, "_UPLOAD", 50)
    assert devices.crops_on("cpu", heads[:150]) is not None and devices.crops_on("cpu", heads[[0] * 1000]) is None
    assert same_weights(run(tmp_path, epochs=1), streamed)


def test_mixed_precision_stays_in_the_backbone(heads):
    model, seen, cpu = hptools.TriNet(**QUICK.network), [], torch.device("cpu")
    for part in (model.backbone.stem, model.projections[0]):
        part.register_forward_hook(lambda part, inputs, output: seen.append(output.dtype))
    with devices.accelerated(model.backbone, cpu, bfloat16=True, compiled=False):
        mixed = BatchLoss(model, heads, QUICK, 0, cpu)(0)
        model.eval()(torch.tensor(heads.images(slice(2))))
    assert seen == [torch.bfloat16, torch.float32, torch.float32, torch.float32]
    assert mixed.item() == pytest.approx(BatchLoss(model.train(), heads, QUICK, 0, cpu)(0).item(), rel=0.01)


def test_a_cpu_trains_in_bfloat16_only_when_asked(run, tmp_path):
    usual, exact, mixed = (run(tmp_path, epochs=1, bfloat16=choice) for choice in (None, False, True))
    assert same_weights(usual, exact) and not same_weights(mixed, exact)
    assert {weight.dtype for weight in mixed.model.parameters()} == {torch.float32}
    losses = [[report["loss"] for report in one.run["history"]] for one in (mixed, exact)]
    assert losses[0] == pytest.approx(losses[1], rel=0.05)


def test_steep_faces_are_drawn_more_often():
    nods, random = np.repeat([-5, 10, -20, 32.5, 70], [5000, 1000, 2000, 1000, 1000]), np.random.default_rng(0)
    rotations = hptools.pan_tilt_to_matrix(np.column_stack([random.uniform(-90, 90, len(nods)), nods]))
    assert sorted(epoch_order(rotations, 0, random)) == list(range(len(nods)))
    draws = np.bincount(np.concatenate([epoch_order(rotations, 2, random) for _ in range(10)]), minlength=len(nods))
    often = [draws[nods == nod].mean() / draws[nods == -5].mean() for nod in (10, -20, 32.5, 70)]
    assert often == pytest.approx([3, 3, 13.5, 13.5], rel=0.05)
    with pytest.raises(hptools.InputError, match="steep_weight"):
        hptools.Recipe(steep_weight=-1)


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_on_a_gpu(run, rotations, tmp_path, device):
    if not getattr(torch, device).is_available():
        with pytest.raises(hptools.InputError, match=f"'{device}' is not available"):
            run(tmp_path, device=device)
        pytest.skip(f"no {device} device")
    on_gpu, on_cpu = (run(tmp_path / name, device=name).run["history"] for name in (device, "cpu"))
    assert on_gpu[0]["loss"] == pytest.approx(on_cpu[0]["loss"], rel=0.02)
    matrices = torch.tensor(rotations, dtype=torch.float32, device=device)
    assert hptools.geodesic(hptools.nearest_rotation(2 * matrices), matrices).max() < 0.01


def test_slow_reports_come_less_often(heads, monkeypatch, tmp_path):
    monkeypatch.setattr(training, "_SHORTEST_REPORT_SECONDS", 0)
    trained = hptools.train(heads[:150], tmp_path, QUICK, minutes=0.05, on_report=lambda history: time.sleep(0.1))
    assert len(trained.run["history"]) <= 7  # of 15
