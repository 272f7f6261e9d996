"""What can be checked of the GPU path without a GPU."""

import numpy as np
import pytest
import torch
from helpers.pretend_gpu import PretendGPU
from helpers.scenes import random_scene, rebuilt
from illposed import pansharpening as ps
from illposed import recovery
from illposed._core import devices
from illposed.pansharpening import studies
from illposed.recovery.networks.frame import shrink
from torch.optim.optimizer import register_optimizer_step_post_hook

SMALL = recovery.Design(4, 1, 32)


@pytest.fixture
def gpu(monkeypatch):
    """Within it, `mps` exists. Code that drops its `device` for the default fails."""
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: False)
    monkeypatch.setattr(devices, "NAMES", ("cpu", "mps"))
    return PretendGPU()


@pytest.fixture(scope="module")
def scene():
    whole = random_scene(height=96, width=108)
    hs = whole.hs.values.copy()
    hs[:, :2, :3] = np.nan
    return rebuilt(whole, hs)


@pytest.fixture(scope="module")
def task():
    return recovery.load_task("photos", size=32, pairs=40)


@pytest.mark.parametrize(
    "fault",
    [lambda there: there + torch.ones(3), np.asarray, torch.Tensor.double],
)
def test_the_pretend_device_refuses_what_a_real_one_does(gpu, fault):
    with gpu, pytest.raises((TypeError, RuntimeError), match="the device"):
        fault(torch.ones(3).to("mps") * 2)


@pytest.mark.parametrize("method", ps.METHODS)
def test_fusion_keeps_to_its_device(gpu, scene, method):
    options = {"steps": 2} if ps.METHODS[method].is_network else {}
    scene = random_scene(height=48, width=54) if method == "DIP-HyperKite" else scene  # it is slow
    with gpu:
        there = ps.fuse(scene, method, device="mps", **options)
    assert gpu.reads > 0
    np.testing.assert_allclose(there, ps.fuse(scene, method, device="cpu", **options), rtol=1e-4)


@pytest.mark.parametrize("protocol", ["RR", "FR"])
def test_scoring_keeps_to_its_device(gpu, scene, protocol):
    fused, names = ps.fuse(scene, "GSA", device="cpu"), ps.indices.names(protocol)
    with gpu:
        there = ps.score(fused, scene, names, device="mps")
    assert gpu.reads > 0
    np.testing.assert_allclose(there, ps.score(fused, scene, names, device="cpu"), atol=1e-5)


def test_the_self_check_keeps_to_its_device(gpu, scene):
    with gpu:
        there = studies.checks(studies.Trial(scene, "GSA", device="mps"))
    assert there == pytest.approx(
        studies.checks(studies.Trial(scene, "GSA", device="cpu")), rel=1e-4
    )


@pytest.mark.parametrize("method", recovery.METHODS)
def test_recovery_keeps_to_its_device(gpu, task, method):
    schedule = recovery.Schedule(steps=2, batch_size=4, mixed_precision=False)
    with gpu:
        there = recovery.fit(task, method, SMALL, schedule, device="mps")(task.test.y)
    assert gpu.reads > 0
    here = recovery.fit(task, method, SMALL, schedule, device="cpu")(task.test.y)
    torch.testing.assert_close(there.values, here.values, atol=1e-3, rtol=0)


@pytest.mark.parametrize("method", ["TV", "HySURE"])
def test_iterations_never_wait_for_the_device(gpu, scene, method):
    def reads(iterations):
        with PretendGPU() as counting:
            ps.fuse(scene, method, device="mps", iterations=iterations)
        return counting.reads

    assert reads(9) == reads(1)


@pytest.fixture
def waits(gpu, monkeypatch):
    """Gives the median number of waits between one optimiser step and the next."""
    # torch clips on the device, but asks which one that is where the pretence does not reach.
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *_, **__: None)
    totals = []
    with register_optimizer_step_post_hook(lambda *_: totals.append(gpu.reads)), gpu:
        yield lambda: np.median(np.diff(totals))


@pytest.mark.parametrize("method", ["HSpeNet", "R-PNN", "PCA-Z-PNN", "rho-PNN"])
def test_a_fusion_network_does_not_wait_at_each_step(scene, waits, method):
    ps.fuse(scene, method, device="mps", steps=24)
    assert waits() == (1 if method == "rho-PNN" else 0)  # its stopping rule reads one flag


def test_a_recovery_network_does_not_wait_at_each_step(task, waits):
    recovery.fit(task, "TRUST-linear", SMALL, recovery.Schedule(24, 2), device="mps")
    assert waits() == 0


@pytest.mark.parametrize("precision", ["ieee", "tf32"])
def test_float32_is_exact_whatever_a_program_chose_and_its_choice_stays(precision, scene):
    settings = torch.backends.cudnn.conv, torch.backends.cuda.matmul
    torch.backends.fp32_precision = precision
    try:
        with devices.exact_float32():
            assert [setting.fp32_precision for setting in settings] == ["ieee"] * 2
        assert np.isfinite(ps.score(ps.fuse(scene, "GSA"), scene).ERGAS)
        assert torch.backends.cuda.matmul.fp32_precision == precision
    finally:
        torch.backends.fp32_precision = "none"
    assert torch.backends.cuda.matmul.fp32_precision == "none"


@pytest.mark.parametrize("size", [(5, 7), (16, 20)])
def test_pooling_to_any_size_works_on_the_device(gpu, size):
    z = torch.rand(2, 3, 12, 17)
    with gpu:
        there = shrink(z.to("mps"), size).cpu()
        with pytest.raises(RuntimeError, match="must divide"):
            torch.nn.functional.adaptive_avg_pool2d(z.to("mps"), size)
    torch.testing.assert_close(there, torch.nn.functional.adaptive_avg_pool2d(z, size))
