import itertools
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from unittest import mock

import numpy as np
import onnxruntime
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import hptools
from hptools.baselines import REPRESENTATIONS
from hptools.model.backbones import memory_format
from hptools.model.kinds import build_network
from hptools.model.network import LossSettings
from hptools.training import devices, loop, processes, runs
from hptools.training.aligned_batches import AlignedBatches
from hptools.training.batches import Batches, epoch_order
from hptools.training.optimizers import make_optimizers

QUICK = hptools.Recipe(network=dict(widths=(8, 8, 16, 16), depths=(0, 1, 1)), batch_size=32)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="several processes need Linux")


@pytest.fixture
def run(heads, monkeypatch):
    monkeypatch.setattr(loop, "pause", lambda *_: 0)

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


def test_only_the_last_report_pays_for_every_look(run, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "pause", lambda *_: 0)
    looks, predict = [], runs.predict_rotations

    def counted(model, faces):
        looks.append((1 + model.settings["mirror"]) * (1 + model.settings["second_look"]))
        return predict(model, faces)

    monkeypatch.setattr(runs, "predict_rotations", counted)
    reports = len(run(tmp_path, replace(QUICK, augmentation=hptools.Augmentation(turn=28)), epochs=1).run["history"])
    assert reports > 1 and looks == [1] * (reports - 1) + [4]


@pytest.mark.parametrize("turn", [0, 28])
def test_turned_views_are_asked_about_only_if_learnt(run, heads, tmp_path, turn):
    run(tmp_path, replace(QUICK, augmentation=hptools.Augmentation(turn=turn)), epochs=1)
    saved = hptools.Checkpoint.load(tmp_path / "model.safetensors")
    assert saved.model.settings["second_look"] == bool(turn)
    session = onnxruntime.InferenceSession(hptools.export_onnx(saved, tmp_path / "model.onnx"))
    images = np.array(heads.images(slice(3)))
    expected = saved.model.eval()(torch.from_numpy(images)).detach()
    assert np.allclose(session.run(["matrix"], {"crop": images})[0], expected, atol=1e-4)


def test_a_budget_in_minutes(run, tmp_path, monkeypatch):
    ticks = itertools.count(step=0.5)
    monkeypatch.setattr(loop, "time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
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


class HostTraffic(TorchFunctionMode):
    """Notes the calls that would copy to a GPU, or wait for it. The meta device stands in: reading it is an error."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        result, name = function(*arguments, **keywords or {}), getattr(function, "__name__", "")
        inputs = tree_leaves([arguments, keywords])
        on_host = any(isinstance(x, np.ndarray) or (isinstance(x, torch.Tensor) and x.is_cpu) for x in inputs)
        from_list = name in ("tensor", "new_tensor", "as_tensor", "asarray") and not torch.is_tensor(arguments[-1])
        waits = name in ("linalg_solve", "linalg_inv", "inverse", "linalg_svd")
        if isinstance(result, torch.Tensor) and result.is_meta and (on_host or from_list or waits):
            self.calls.append(name)
        return result


@pytest.mark.parametrize("name", ["small", "aligned", "resnet50", *REPRESENTATIONS])
def test_a_step_neither_copies_to_the_device_nor_waits_for_it(marked_heads, monkeypatch, name):
    monkeypatch.setattr(devices, "free_bytes", lambda device: 2**30)
    monkeypatch.setattr(torch, "Generator", lambda device: mock.MagicMock(device=device))  # meta has none
    monkeypatch.setattr(torch, "rand", lambda *shape, generator, device: torch.empty(shape, device=device))
    recipe, device = hptools.RECIPES.get(name, hptools.Recipe({"representation": name})), torch.device("meta")
    model = build_network(recipe.network | dict(align=recipe.align, landmarks=8)).to(device)
    batches, optimizers = (
        (AlignedBatches if recipe.align else Batches)(marked_heads, recipe, 0, device),
        make_optimizers(model, recipe),
    )

    def traffic(number):
        with HostTraffic() as noted:
            assert loop.step(
                lambda batch: model.loss(batch, recipe.loss_settings()), batches[number], optimizers, 1
            ).is_meta
        return noted.calls

    assert traffic(0) == ["to"]  # the epoch's order
    assert traffic(1) == []


@pytest.mark.parametrize(("factor", "muon_rate"), [(1, 0), (8, 0), (8, 0.5)])
def test_each_weight_learns_once_at_its_own_rate(factor, muon_rate):
    model, recipe = hptools.TriNet(), hptools.Recipe(learning_rate=1, backbone_factor=factor, muon_rate=muon_rate)
    groups = [group for optimizer in make_optimizers(model, recipe) for group in optimizer.param_groups]
    rates = {weight: group["lr"] for group in groups for weight in group["params"]}
    assert len(rates) == sum(len(group["params"]) for group in groups) == len(list(model.parameters()))
    assert {rates[weight] for weight in model.capsules.parameters()} == {1}
    assert {rates[weight] for weight in model.backbone.stem.parameters()} == {factor}
    assert rates[model.backbone.stages[0][1].convolution.weight] == (muon_rate or factor)


def test_another_librarys_backbone_keeps_the_plain_rate():
    recipe = hptools.Recipe(muon_rate=0, backbone_factor=8)
    optimizers = make_optimizers(hptools.TriNet("torchvision/resnet18"), recipe)
    assert [optimizer.defaults["lr"] for optimizer in optimizers] == [recipe.learning_rate]


def test_a_run_saved_without_the_newer_settings_resumes(run, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, on_report=interrupt)
    saved, steps = hptools.Checkpoint.load(tmp_path / "unfinished.safetensors"), []
    settings = saved.run["settings"]
    del settings["align"], settings["processes"], settings["augmentation"]["blur"], settings["network"]["mirror"]
    saved.save(tmp_path / "unfinished.safetensors")
    run(tmp_path, on_report=lambda history: steps.append(history[-1]["step"]))
    assert steps[0] == 5


@linux_only
def test_two_processes_train_one_model(heads, tmp_path):
    (tmp_path / "both.py").write_text(
        f"""
import atexit, os, pathlib, hptools
from hptools.training import loop
step, rank = loop.step, os.environ["RANK"]
def watched(loss_of, batch, optimizers, rate):
    loss = step(loss_of, batch, optimizers, rate)
    with open(f"steps{{rank}}", "a") as file:
        print(loss.item(), sum(weight.sum().item() for weight in optimizers[0].param_groups[0]["params"]), file=file)
    return loss
loop.step = watched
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
    batch = Batches(heads, QUICK, 0, cpu)[0]
    mixed = model.loss(batch, LossSettings(run_backbone=devices.backbone_runner(bfloat16=True, compiled=False)))
    model.eval()(torch.tensor(heads.images(slice(2))))
    assert seen == [torch.bfloat16, torch.float32, torch.float32, torch.float32]
    assert mixed.item() == pytest.approx(model.train().loss(batch, LossSettings()).item(), rel=0.01)


def test_a_cpu_trains_in_bfloat16_if_it_has_the_instructions(run, tmp_path, monkeypatch):
    exact, mixed = (run(tmp_path, epochs=1, bfloat16=choice) for choice in (False, True))
    assert not same_weights(mixed, exact)
    for has_them, expected in ((False, exact), (True, mixed)):
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda answer=has_them: answer)
        assert same_weights(run(tmp_path, epochs=1), expected)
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
    still = replace(QUICK, augmentation=hptools.Augmentation(0, 0, 0, 0, 0, 0))  # each device draws its own changes
    on_gpu, on_cpu = (run(tmp_path / name, still, device=name).run["history"] for name in (device, "cpu"))
    assert on_gpu[0]["loss"] == pytest.approx(on_cpu[0]["loss"], rel=0.02)
    matrices = torch.tensor(rotations, dtype=torch.float32, device=device)
    assert hptools.geodesic(hptools.nearest_rotation(2 * matrices), matrices).max() < 0.01


def test_slow_reports_come_less_often(heads, tmp_path):
    trained = hptools.train(heads[:150], tmp_path, QUICK, minutes=0.05, on_report=lambda history: time.sleep(0.1))
    assert 2 <= len(trained.run["history"]) <= 3
    assert loop.pause(1000, 5) == 60


def test_compiling_changes_no_result_and_no_module(run, tmp_path):
    if not shutil.which("c++"):
        pytest.skip("torch.compile needs a C++ compiler")
    tiny = replace(QUICK, network=dict(widths=(8, 8, 8, 8), depths=(0, 0, 0)))
    with mock.patch("torch.compile", wraps=torch.compile) as compiler:
        compiled, plain = (run(tmp_path, tiny, epochs=1, compiled=choice) for choice in (True, False))
    assert compiler.call_count == 1
    losses = [[report["loss"] for report in one.run["history"]] for one in (compiled, plain)]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)
    assert not any("forward" in vars(part) for part in compiled.model.modules())


def test_a_mac_trains_on_its_cpu_unless_told_otherwise(run, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert hptools.choose_device().type == "cpu"
    assert memory_format(hptools.choose_device("mps")) == torch.contiguous_format


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_several_processes_need_linux(run, tmp_path, monkeypatch, platform):
    monkeypatch.setattr(processes, "sys", mock.Mock(platform=platform))
    with pytest.raises(hptools.InputError, match=f"needs Linux, not {platform}"):
        run(tmp_path, processes=2)


@linux_only
def test_a_script_with_no_main_guard_trains_in_two_processes(heads, tmp_path):
    (tmp_path / "script.py").write_text(
        f"""
import hptools
print("started")
faces, recipe = hptools.prepare("rendered", share=0.1), hptools.Recipe(network={QUICK.network})
hptools.train(faces, "run", recipe, epochs=2, processes=2, device="cpu", on_report=lambda h: print(h[-1]["progress"]))
"""
    )
    said = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True, timeout=300).split()
    assert (said.count("started"), said[-1]) == (1, "1.0")


def test_a_recipe_gets_the_crop_that_it_asks_for(run, tmp_path):
    with pytest.raises(hptools.InputError, match=r"needs CropRule\(size=64, margin=0.6, colour=True\)"):
        run(tmp_path, hptools.RECIPES["resnet50"])
    with pytest.raises(hptools.InputError, match="size=48"):
        run(tmp_path, replace(QUICK, crop=hptools.CropRule(48)))
    assert run(tmp_path, replace(QUICK, crop=hptools.CropRule(margin=0.5)), epochs=1).crop.margin == 0.1


def test_numpys_numbers_are_numbers(run, tmp_path):
    recipe = replace(QUICK, batch_size=np.int64(32), network=QUICK.network | dict(grid=np.int32(4)))
    assert same_weights(run(tmp_path, recipe, epochs=np.int64(1), seed=np.uint8(3)), run(tmp_path, epochs=1, seed=3))
