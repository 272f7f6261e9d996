import numpy as np
import pytest
import torch
from helpers.scenes import random_scene, rebuilt
from illposed import pansharpening as ps
from illposed.errors import InputError
from illposed.pansharpening import memory
from illposed.pansharpening.methods.networks import prior_architectures, rho_pnn
from illposed.pansharpening.methods.networks.architectures import (
    PNN,
    HSpeNet,
    HyperDSNet,
    HyperPNN,
    narrow_conv,
)
from illposed.pansharpening.methods.networks.convolution import convolve
from illposed.pansharpening.methods.networks.deep_prior import Prior
from illposed.pansharpening.methods.networks.prior_architectures import DARN, Hourglass, HyperKite
from illposed.pansharpening.methods.networks.run import Run
from illposed.pansharpening.methods.networks.windows import fill_by_tiles
from illposed.pansharpening.methods.networks.zero_shot import Sharpening
from illposed.pansharpening.observation import observe

NETWORKS = [name for name, method in ps.METHODS.items() if method.is_network]


@pytest.mark.parametrize("method", ["HSpeNet", "R-PNN", "rho-PNN"])
def test_training_beats_interpolation(pines, method):
    fused = ps.fuse(pines, method, steps=150)
    assert ps.score(fused, pines).ERGAS < ps.score(ps.fuse(pines, "EXP"), pines).ERGAS


@pytest.mark.parametrize("method", NETWORKS)
def test_training_is_seeded_blind_to_the_reference_and_can_be_saved(method, tmp_path):
    scene, path = random_scene(), tmp_path / "weights.safetensors"
    hs = scene.hs.values.copy()
    hs[:, :2, :3] = np.nan
    scene = rebuilt(scene, hs)
    first = ps.fuse(scene, method, steps=12, save_weights=path)
    assert (np.isfinite(first.values) == scene.valid).all()
    assert not np.allclose(first, ps.fuse(scene, "EXP"), equal_nan=True)
    blind = rebuilt(scene, reference=np.ones(scene.shape))
    np.testing.assert_array_equal(ps.fuse(blind, method, steps=12), first)
    np.testing.assert_allclose(ps.fuse(scene, method, weights=path), first, rtol=1e-5)


def test_missing_or_foreign_weights_never_mean_an_untrained_network(tmp_path):
    scene, path = random_scene(), tmp_path / "weights.safetensors"
    with pytest.raises(InputError, match=r"weights\.safetensors"):
        ps.fuse(scene, "HSpeNet", weights=path)
    ps.fuse(scene, "HyperPNN", steps=2, save_weights=path)
    with pytest.raises(InputError, match="HyperPNN"):
        ps.fuse(scene, "HSpeNet", weights=path)


def test_hysteresis_keeps_its_state_between_the_thresholds():
    on, states = torch.tensor(False), []
    for loss in (1.0, 0.48, 0.4, 0.48, 0.51, 0.48):
        on = rho_pnn.hysteresis(on, torch.tensor(loss), torch.tensor(1.0), gamma=0.5)
        states.append(bool(on))
    assert states == [False, False, True, True, False, False]


@pytest.mark.parametrize("size", [3, 5, 7])
@pytest.mark.parametrize("shape", [(1, 2, 7, 9), (1, 6, 131, 40), (3, 6, 28, 61)])
def test_the_tiled_convolution_has_the_values_and_gradients_of_the_direct_one(size, shape):
    torch.manual_seed(0)
    layer, maps = torch.nn.Conv2d(shape[1], 5, size), torch.randn(shape, requires_grad=True)
    weights = torch.randn_like(layer(maps))

    def results(output):
        return output, *torch.autograd.grad((weights * output).sum(), (maps, *layer.parameters()))

    for tiled, direct in zip(results(convolve(maps, layer)), results(layer(maps)), strict=True):
        assert (tiled - direct).abs().max() < 1e-5 * direct.abs().max()


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_narrow_convolution_is_the_ordinary_one(batch, layout):
    torch.manual_seed(0)
    layer, maps = torch.nn.Conv2d(6, 2, 5), torch.randn(batch, 6, 9, 14).to(memory_format=layout)
    torch.testing.assert_close(narrow_conv(maps, layer), layer(maps))


@pytest.mark.parametrize(
    ("make", "guides"),
    [
        (HSpeNet, 1),
        (HyperPNN, 1),
        (lambda bands: HyperDSNet(torch.rand(bands)), 7),
        (DARN, 1),
        (HyperKite, 1),
    ],
)
@torch.no_grad()
def test_tiles_of_a_refiner_leave_no_seam(make, guides):
    torch.manual_seed(0)
    network = make(3).double().eval()  # a random network's farthest reach is too faint for float32
    cube, guide = torch.rand(1, 3, 4, 45).double(), torch.rand(1, guides, 4, 45).double()

    def seam(reach):
        def sharpen(*window):
            return network(cube[..., *window], guide[..., *window])

        tiled = fill_by_tiles(torch.empty_like(cube), sharpen, 9, reach)
        return (tiled - network(cube, guide)).abs().max()

    assert seam(network.reach) < 1e-14 < seam(network.reach - 1)


@torch.no_grad()
def test_pieces_of_hyperkites_finest_layer_leave_no_seam():
    torch.manual_seed(0)
    network, maps = HyperKite(3).eval(), torch.randn(1, 128, 6, 160)
    whole = torch.max_pool2d(network.encoder[3](prior_architectures.enlarge(maps)), 2)
    torch.testing.assert_close(network.finest(maps), whole)


@pytest.mark.parametrize("with_pan", [False, True])
@torch.no_grad()
def test_tiles_of_a_prior_leave_no_seam(with_pan):
    torch.manual_seed(0)
    prior = Prior(3, with_pan).eval()
    for layer in prior.modules():  # keep the deep levels as loud as the shallow ones
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    noise = torch.randint(256, (prior.noise_channels, 64, 1216), dtype=torch.uint8)
    whole = prior(noise, slice(0, 64), slice(0, 1216))

    def seam(reach):
        out = torch.empty_like(whole)
        tiled = fill_by_tiles(out, lambda *window: prior(noise, *window), Hourglass.tile, reach)
        return (tiled - whole).abs().max() / whole.std()

    assert seam(Hourglass.reach) < 1e-4 < seam(64)


@torch.no_grad()
def test_tiles_of_a_zero_shot_network_leave_no_seam():
    run = Run("R-PNN", observe(random_scene(height=30, width=510)), steps=0, published=True)
    network = run.build(lambda: PNN(1, (7, 5, 3)))
    task = Sharpening(run, network, run.scaled.hs[:1], thresholded=True)
    whole = network(task.smooth[None], task.pan[None])[0]
    torch.testing.assert_close(task.apply(torch.empty_like(whole)), whole, atol=1e-6, rtol=0)


@pytest.mark.parametrize("method", ["DHP-DARN", "DIP-HyperKite"])
def test_a_published_schedule_that_cannot_fit_is_refused_before_it_trains(method, monkeypatch):
    """At this size, the first steps of each were measured to take about 4 GB."""
    scene = ps.Scene.from_arrays(np.ones((159, 100, 100)), np.ones((600, 600)))
    monkeypatch.setattr(memory, "available_memory", lambda device=None: 3e9)
    monkeypatch.setattr(Run, "build", lambda *_: pytest.fail("the job was started"))
    with pytest.raises(InputError, match=r"needs about .* GB.*`published`"):
        ps.fuse(scene, method, published=True)
