"""The diffusion prior and the ViT's head, with tiny random models, and the stored weights."""

import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.scenes import random_scene
from illposed import pansharpening as ps
from illposed._core.errors import DataUnavailable, InputError
from illposed._core.paths import bundled
from illposed.pansharpening import studies
from illposed.pansharpening.methods import diffusion
from illposed.pansharpening.methods.networks import vit_head
from illposed.pansharpening.methods.networks.run import read_weights
from illposed.pansharpening.observation import observe

TINY = Path(__file__).parents[2] / "tiny-models"


@pytest.fixture(scope="module")
def part():
    return ps.open_scene("indian-pines", max_bands=8, window=(0, 0, 72, 72))


def error(cube, scene):
    return ps.score(cube, scene, "ERGAS").ERGAS


def test_the_denoiser_is_the_schedulers_own_estimate_of_the_clean_picture():
    pipeline = diffusion._pipeline(TINY / "google--ddpm-cifar10-32")
    clean, noise = 0.3 * torch.randn(1, 3, 16, 16), torch.randn(1, 3, 16, 16)
    step = torch.tensor(30)
    noisy, kept = (
        pipeline.scheduler.add_noise(clean, noise, step),
        pipeline.scheduler.alphas_cumprod,
    )
    with torch.no_grad():
        guess = pipeline.unet(noisy, step).sample
    theirs = pipeline.scheduler.step(guess, step, noisy).pred_original_sample
    sigma = float((1 / kept[step] - 1).sqrt())
    ours = ps.denoise((clean + sigma * noise)[0], sigma, TINY / "google--ddpm-cifar10-32")
    torch.testing.assert_close(ours.clamp(-1, 1), theirs[0], atol=1e-4, rtol=0)


def test_samples_differ_by_seed_and_all_agree_with_the_cube(part):
    three = part.select_bands([0, 2, 5])
    first, again, second = (ps.fuse(three, "Diffusion", levels=3, seed=n) for n in (0, 0, 1))
    assert np.array_equal(first, again) and not np.allclose(first, second, rtol=1e-3)
    for cube in (first, second):
        seen = ps.degrade(torch.tensor(cube.values), 6, 0.3, three.phase).numpy()
        assert np.std(seen - three.hs.values, axis=(1, 2)).max() < 0.1 * three.hs[0].std()


def test_a_prior_that_knows_the_truth_beats_the_control_which_needs_no_model(part, monkeypatch):
    three = part.select_bands([0, 2, 5])
    control = error(ps.fuse(three, "Diffusion", prior=False, model="no/model"), three)
    assert control < 0.9 * error(ps.fuse(three, "EXP"), three)
    mean, deviation = (f(three.hs.values, axis=(1, 2), keepdims=True) for f in (np.mean, np.std))
    truth = torch.tensor(0.3 * (three.reference.values - mean) / deviation).flip(0)
    monkeypatch.setattr(diffusion, "denoise", lambda *_: truth)
    assert error(ps.fuse(three, "Diffusion"), three) < 0.5 * control


@pytest.mark.parametrize("method", ["Diffusion", "ViT-head"])
def test_without_its_model_a_method_is_left_out_with_the_reason(method, tmp_path):
    scenes = ps.load_scenes("indian-pines", max_bands=4, tile=48)
    absent = ps.METHODS[method].variant("absent", model="nobody/nothing")
    found = studies.run(scenes, ["EXP", absent], network_steps=1)
    assert list(found.table("ERGAS")) == ["EXP"]
    assert (
        "nobody/nothing is no folder and could not be" in found.failures["absent on indian-pines"]
    )
    with pytest.raises(DataUnavailable, match="No pretrained model is named"):
        ps.fuse(scenes.first(), method, model="")
    with pytest.raises(InputError, match=r"lacks .*json"):
        ps.fuse(scenes.first(), method, model=tmp_path)


def test_an_edited_model_in_a_folder_is_not_served_from_the_cache(part, tmp_path):
    folder = shutil.copytree(TINY / "facebook--dinov2-small", tmp_path / "vit")
    trial = studies.Trial(part, "ViT-head", network_steps=1, model=str(folder))
    calls = []
    for _ in range(2):
        trial.remember("test", lambda: calls.append(1) or 0)
    (folder / "config.json").write_text((folder / "config.json").read_text() + "\n")
    trial.remember("test", lambda: calls.append(1) or 0)
    assert len(calls) == 2


def test_the_control_has_the_same_values_in_other_places():
    real, control = (vit_head._encoder(TINY / "facebook--dinov2-small", s) for s in (False, True))
    pairs = list(zip(real.parameters(), control.parameters(), strict=True))
    assert all(torch.equal(a.flatten().sort()[0], b.flatten().sort()[0]) for a, b in pairs)
    assert not any(torch.equal(a, b) for a, b in pairs if a.std() > 0)


def test_a_head_is_refused_on_another_vits_features(tmp_path):
    scenes, path = [random_scene(seed=n) for n in range(3)], tmp_path / "head"
    ps.train(scenes[:2], ps.METHODS["ViT-head"].variant("mine", shuffled=True), path, steps=2)
    assert np.isfinite(ps.fuse(scenes[2], "ViT-head", weights=path, shuffled=True)).all()
    with pytest.raises(InputError, match="another ViT"):
        ps.fuse(scenes[2], f"ViT-head@{path}")


def test_a_masked_autoencoders_tokens_come_back_in_their_places(tmp_path):
    from transformers import ViTMAEConfig, ViTMAEModel

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
    config = ViTMAEConfig(**sizes, num_hidden_layers=1, patch_size=4, num_channels=6, image_size=16)
    ViTMAEModel(config).save_pretrained(tmp_path)
    vit, pan = vit_head._encoder(tmp_path, False), tuple(map(tuple, torch.randn(24, 32).tolist()))
    first, second = (vit_head._remembered.__wrapped__(vit, pan) for _ in range(2))
    assert first.shape == (16, 6, 8)
    torch.testing.assert_close(first, second)


@pytest.mark.parametrize("site", ["indian-pines", "landsat"])
@pytest.mark.parametrize("method", ["HSpeNet", "HyperPNN", "Hyper-DSNet"])
def test_the_stored_weights_fit_and_beat_interpolation(site, method):
    scene = studies.with_truth(ps.open_scene(site, max_bands=34, tile=144, align=False))
    trial = studies.Trial(scene, method, pretrained=True, network_steps=0)
    assert trial.is_pretrained and trial.fused.attrs["steps"] == 1000
    assert error(trial.fused, scene) < error(ps.fuse(scene, "EXP"), scene)


def test_a_site_lends_to_others_with_its_bands_and_never_to_itself():
    can_lend = runpy.run_path(str(bundled("models") / "fusion.py"))["can_lend"]
    whole, scene = ps.open_scene("indian-pines"), ps.open_scene("indian-pines", max_bands=34)
    other = replace(whole, name="other")
    assert can_lend(other, scene) and not can_lend(whole, scene)
    assert not can_lend(other.select_bands(slice(60)), scene)
    assert not can_lend(ps.open_scene("landsat"), scene)


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_stored_heads_fit_the_code(shuffled):
    scene = ps.open_scene("indian-pines", max_bands=34)
    path = ps.METHODS["ViT-head"].variant("any", shuffled=shuffled).weights_for(scene)
    head = vit_head.Head(34, torch.randn(384, 8, 8), torch.zeros(16))
    read_weights(path, "ViT-head", observe(scene)).restore("network", head)
    assert head.last.weight.abs().sum() > 0


def test_stored_weights_serve_only_the_bands_and_the_model_that_they_were_trained_for():
    scene = ps.open_scene("indian-pines", max_bands=34)

    def is_served(scene=scene, method="HSpeNet", pretrained=True, **settings):
        return studies.Trial(scene, method, pretrained=pretrained, **settings).is_pretrained

    assert is_served() and is_served(studies.stressed(scene, studies.Stress(shift=0.5)))
    assert is_served(method=ps.METHODS["ViT-head"].variant("same", model=vit_head.MODEL))
    assert not is_served(method=ps.METHODS["ViT-head"].variant("other", model="some/vit"))
    assert not is_served(ps.open_scene("indian-pines", bands="1-34"))
    assert not is_served(ps.open_scene("indian-pines", max_bands=34, ratio=4))
    assert not is_served(replace(scene, name="mine"))
    assert not (is_served(pretrained=False) or is_served(published=True) or is_served(steps=5))


def test_a_variant_keeps_its_methods_name_unless_that_is_taken():
    variant = ps.METHODS["Diffusion"].variant("Diffusion", levels=2)
    assert list(ps.find_methods([variant])) == ["Diffusion"]
    for both in (["Diffusion", variant], [variant, "Diffusion"]):
        assert list(ps.find_methods(both)) == ["Diffusion", "Diffusion (2)"]
