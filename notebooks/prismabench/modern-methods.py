# %% [markdown]
# # Are modern methods robust?
#
# We try a diffusion model, a Vision Transformer's features and a physics-informed network on an
# instrument that is not quite what they were told, beside the best classical method.
#
# > **The paper says** that it is an open question whether generative priors, self-supervised
# > features and physics-informed learning are robust to sensor mismatch and misregistration (§3).
# > It runs no such test.
# >
# > **You will learn** how each of the three works, whether its idea helps, and which flaw hurts
# > which. **Running time:** under 1 minute, after a download of 230 MB.

# %% tags=["parameters"]
scenes: list[str] = ["indian-pines"]  # data sets, files, folders or a saved selection {@scenes}
diffusion_model: str = "google/ddpm-cifar10-32"  # a name on Hugging Face, or a folder {@model}
vit: str = "facebook/dinov2-small"  # the same, for the self-supervised ViT {@model}
levels: int = 2  # of noise, through which a diffusion sample passes {1..}
flaws: list[str] = ["mismatch", "shift"]  # of the instrument {mismatch, shift, drift, clouds}
strength: float = 1.0  # of every flaw {0.01..2}
methods: list[str] = ["Consistent"]  # further methods: names, or your own as FILE.py:NAME {@fusion}
max_bands: int = 34  # evenly spaced bands to keep; 0 keeps all {0..}
tile: int = 60  # side of the richest square to use, in PAN pixels; 0 for the whole {0..}
window: list[int] = []  # or a part of your choice: row, column, height, width in HS pixels {0..}
band_preset: str = "paper"  # which bands of a PRISMA product {paper, all}
bands: str = ""  # the bands to use, by number from 1 or by name, as in 1-7,9 {@bands}
nodata: str = ""  # the fill value, for files that do not state it; or none {@nodata}
variable: str = ""  # the arrays' names in a file: CUBE, or CUBE,PAN, or CUBE,PAN,TRUTH
wavelengths: str = ""  # for a cube that states none {@wavelengths}
sensor: str = ""  # for files that do not name theirs {@sensor}
ratio: int = 0  # for files that leave it open; a simulated pair gets 6 {0..}
pan_model: str = "ideal"  # how a missing PAN is simulated {ideal, response, noise, blur, realistic}
network_steps: int = 100  # the budget of each network that trains in this run {1..}
retrain: bool = False  # train supervised networks on each scene, instead of using stored weights
scheduler: str = ""  # the address of a Dask scheduler; empty to compute here
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from illposed import pansharpening as ps
from illposed import plots, report
from illposed.evidence import effect
from illposed.pansharpening import studies

report.begin(seed)
reading = {"max_bands": max_bands, "tile": tile, "window": window, "band_preset": band_preset}
reading |= {"bands": bands, "nodata": nodata, "variable": variable, "pan_model": pan_model}
reading |= {"wavelengths": wavelengths, "sensor": sensor, "ratio": ratio, "align": False}
running = {"network_steps": network_steps, "pretrained": not retrain, "device": device}
running["seed"] = seed
chosen = ps.load_scenes(scenes, **reading)
scene = studies.with_truth(chosen.first())
diffusion_model, vit = report.available(diffusion_model), report.available(vit)

# %% [markdown]
# ## How can a model of photographs sharpen a cube?
#
# A diffusion model is a network that has learned to remove Gaussian noise from photographs. To do
# that it must know what pictures look like, so it can serve as a [prior](../terms.md#Prior). Ours
# has seen only 32-pixel photographs of animals and vehicles.
#
# Take three bands of the [cube](../terms.md#Cube) as a colour picture $x$. We have observed its
# coarse version $y = \mathcal D \mathcal B x$, where $\mathcal B$ blurs and $\mathcal D$ keeps one
# pixel in $R$ along each axis. We also have the [PAN](../terms.md#PAN) $p$, which is roughly a
# mixture $w \cdot x$ of the colours. Given any guess $z$, this step returns to the observations:
#
# $$\operatorname{agree}(z) = \arg\min_x\; R^2 \|\mathcal D \mathcal B x - y\|^2
# + \|w \cdot x - p\|^2 + (0.01 / \sigma)^2 \|x - z\|^2$$
#
# The noise level $\sigma$ says how far the guess may be wrong.

# %%
part = scene.middle(8)
part = part.select_bands(sorted(part.nearest_bands((850, 650, 550))))
R, sigma = part.ratio, 0.15
DB = partial(ps.degrade, ratio=R, gain=part.sensor.mtf_gain, phase=part.phase)
enlarge = partial(ps.interpolate, ratio=R, phase=part.phase)


def scaled(image, like):
    """To about the range of a photograph, -1 to 1."""
    deviation, mean = torch.std_mean(like, dim=(-2, -1), keepdim=True, correction=0)
    return 0.3 * (image - mean) / (deviation + 1e-20)


Y, P = torch.tensor(part.hs.values).flip(0), torch.tensor(part.pan.values)
y, p = scaled(Y, Y), scaled(P, DB(P))
A, b = y.flatten(1), DB(p).flatten()
w = torch.linalg.solve(A @ A.T + 9e-5 * len(b) * torch.eye(3), A @ b)[:, None, None]
p = p - enlarge(DB(p) - (w * y).sum(0))  # less what these three bands cannot explain


# %%
def misfit(x):
    return R**2 * (DB(x) - y).square().sum() + ((w * x).sum(0) - p).square().sum()


def agree(z):
    x = z.clone().requires_grad_()
    solver = torch.optim.LBFGS([x], max_iter=40, line_search_fn="strong_wolfe")

    def cost():
        solver.zero_grad()
        (value := misfit(x) + (0.01 / sigma) ** 2 * (x - z).square().sum()).backward()
        return value

    solver.step(cost)
    return x.detach()


# %% [markdown]
# One diffusion step adds noise of deviation $\sigma$, lets the model remove it, and agrees with the
# observations again. The model removes more than the noise: whatever does not look like a
# photograph goes too.

# %%
if diffusion_model:
    start = agree(enlarge(y))
    noisy = start + sigma * torch.randn(start.shape, generator=torch.Generator().manual_seed(seed))
    cleaned = ps.denoise(noisy, sigma, diffusion_model)
    x = agree(cleaned)
    assert misfit(x) < misfit(cleaned)

    stages = {"coarse bands": enlarge(y), "1. with the PAN": start, "2. noise added": noisy}
    stages |= {"3. denoised": cleaned, "4. agreeing again": x}
    report.figure(
        [plots.image(0.5 + 0.6 * picture, title, width=150) for title, picture in stages.items()],
        "One step on the middle of {name}. Denoising leaves a misfit of {before:.2g} to the "
        "observations, and the last stage brings it down to {after:.2g}.",
        taken_from=scene,
        name=scene.name,
        before=float(misfit(cleaned)),
        after=float(misfit(x)),
    )

# %% [markdown]
# The method `Diffusion` repeats that step while $\sigma$ falls to 0.015, and gives every other band
# a mixture of the three bands' detail. Each [seed](../terms.md#Seed) draws other noise, and so
# gives another sample. Does the spread of the samples show where they are wrong?

# %%
if diffusion_model:
    middle = scene.middle(8)
    sample = partial(ps.fuse, middle, "Diffusion", model=diffusion_model, device=device)
    samples = np.stack([sample(levels=levels, seed=seed + n) for n in range(3)])
    spread = np.sqrt(samples.var(axis=0, ddof=1).mean(axis=0))
    error = np.sqrt(np.mean((samples[0] - middle.reference.values) ** 2, axis=0))
    pictures = {"a sample": samples[0], "another": samples[1], "the truth": middle.reference}
    report.figure(
        [plots.image(studies.false_colour(c, middle), t, width=150) for t, c in pictures.items()]
        + plots.images({"error": error, "spread": spread}, (0, error.max()), width=150),
        "Error and spread share one scale. The spread of three samples is {share:.0%} of the "
        "error, and their maps have a correlation of {r:.2f}.",
        taken_from=scene,
        share=np.sqrt(np.mean(spread**2) / np.mean(error**2)),
        r=np.corrcoef(spread.ravel(), error.ravel())[0, 1],
    )

# %% [markdown]
# ## Does each idea help?
#
# A method can work for another reason than the one in its name. So each gets a *control*, which is
# the same method with the idea taken out.
#
# | Idea | Method | Control |
# |---|---|---|
# | Generative prior | `Diffusion`, as above | Only the agreeing step, with no model |
# | Self-supervised features | `ViT-head` | The same transformer with shuffled weights |
# | Physics-informed learning | `R-PNN` | The same network, told that the sensor does not blur |
#
# In `ViT-head`, a frozen [ViT](../terms.md#ViT) that learned from photographs without labels
# describes each 4×4 pixels of the PAN. A head of three convolutions turns those features, the PAN
# and the interpolated cube into detail. Only the head is trained, on an ideal instrument.
#
# [R-PNN](baselines.ipynb) is physics-informed in the paper's sense, since the sensor is part of its
# loss: it learns from the pair alone, by blurring its result and comparing that with the cube.


# %%
def without_blur(pair):
    pair = studies.with_truth(pair)
    return replace(pair, sensor=replace(pair.sensor, mtf_gain=0.99, band_mtf_gains=()))


def study(entries, condition=studies.with_truth):
    options = {"scheduler": scheduler, "may_be_empty": True, **running}
    found = studies.run(chosen, entries, conditions={"RR": condition}, **options)
    report.left_out(found.failures)
    return found


modern, controls = [ps.METHODS["R-PNN"]], {}
if vit:
    modern.insert(0, ps.METHODS["ViT-head"].variant("ViT-head", model=vit))
    controls["ViT-head"] = modern[0].variant("ViT-head, shuffled", model=vit, shuffled=True)
if diffusion_model:
    options = {"model": diffusion_model, "levels": levels}
    modern.insert(0, ps.METHODS["Diffusion"].variant("Diffusion", **options))
    controls["Diffusion"] = modern[0].variant("Diffusion, no prior", **options, prior=False)

# %%
tested = list(ps.find_methods([*modern, *methods]).values())
classical = [m for m in ps.METHODS.values() if not m.is_slow and m.name != "Consistent"]
ideal = study([*tested, *controls.values()])
errors, rivals = ideal.table("ERGAS"), study(classical).table("ERGAS")

without = {name: errors.get(control.name) for name, control in controls.items()}
without["R-PNN"] = study(["R-PNN"], without_blur).table("ERGAS").get("R-PNN")
helped = {
    name: effect(errors[name] / control, chosen.sites, ratio=True)
    for name, control in without.items()
    if name in errors and control is not None
}

# %% tags=["bookkeeping"]
report.describe_training(ideal)
report.effects(
    "controls",
    helped,
    "ERGAS with the idea ÷ ERGAS of its control",
    "On the ideal instrument. Left of the line, the idea helps.",
    threshold=1,
    logx=True,
)

# %% [markdown]
# ## Which flaw hurts which method?
#
# Now the instrument changes, and no method is told. The flaws are those of the
# [stress tests](stress-tests.ipynb), and their sizes are our choice. A run tries those that
# `flaws` names, which by default are the first two.
#
# - **Mismatch:** the blur is half as wide again, and half of the PAN's light is infrared.
# - **Shift:** the cube lies half of one of its pixels off the PAN, along both axes.
# - **Drift:** the shift changes down the scene, from half a pixel left to half a pixel right.
# - **Clouds** cover a fifth of the scene, and move between the two images. Clear ground is scored.
#
# The error is [ERGAS](../terms.md#ERGAS). The classical rival is the one with the least error on
# the ideal instrument, on these very scenes, which favours it.

# %%
kinds = {
    "mismatch": studies.Stress(blur=0.5, leak=0.5),
    "shift": studies.Stress(shift=0.5),
    "drift": studies.Stress(drift=0.5),
    "clouds": studies.Stress(clouds=0.2),
}
flawed = {
    name: partial(studies.stressed, stress=flaw.scaled(strength), seed=seed, pan_model=pan_model)
    for name, flaw in kinds.items()
}
best = np.log(rivals).mean().idxmin()
field = ps.find_methods([*tested, best, "EXP"])
tables = {"ideal": study(field.values())} | {n: study(field.values(), flawed[n]) for n in flaws}
effort = tables["ideal"].rows.groupby("method").agg({"steps": "mean", "converged": "all"})
tables = {name: found.table("ERGAS").reindex(columns=list(field)) for name, found in tables.items()}

pooled = partial(effect, units=chosen.sites, ratio=True)
growth = {n: {m: pooled(tables[n][m] / tables["ideal"][m]) for m in field} for n in flaws}
against = {n: {m: pooled(t[m] / t[best]) for m in field} for n, t in tables.items()}

# %% tags=["bookkeeping"]
means = pd.DataFrame({n: {m: pooled(t[m]).mean for m in field} for n, t in tables.items()})
report.table(
    "errors",
    means.rename_axis("method").join(effort),
    "ERGAS, as the geometric mean over {names}. EXP ignores the PAN. Steps and convergence are "
    "those on the ideal instrument.",
    best=dict.fromkeys(means, False),
    names=chosen.names,
)
for name, sizes, what in (
    ("growth", growth, "ERGAS with the flaw ÷ ERGAS without"),
    ("against-classical", against, f"ERGAS ÷ that of {best}"),
):
    rows = {(n, m): (e.mean, *(e.interval or ())) for n in sizes for m, e in sizes[n].items()}
    rows = pd.DataFrame.from_dict(rows, "index").set_axis(pd.MultiIndex.from_tuples(rows))
    rows = rows.rename(columns=dict(enumerate(["mean", "95% low", "95% high"])))
    report.table(name, rows.rename_axis(["flaw", "method"]), "{w}.", folded=what, w=what)

# %% [markdown]
# A method that starts badly has little to lose, so read each flaw's column beside the first. Then
# look at what a shift does: compare each method with the truth, at an edge.

# %% tags=["bookkeeping"]
moved = flawed["shift"](scene)
finished = tables.get("shift", tables["ideal"])
shown = [name for name in field if name != "EXP" and pd.notna(finished[name].get(scene.name))]
if cubes := {name: studies.Trial(moved, field[name], **running).fused for name in shown}:
    report.compare_cubes(cubes, moved, "{name}, with the cube shifted.", name=scene.name)

# %% [markdown]
# ## What we found


# %% tags=["bookkeeping"]
def told(size):
    return size.text() if size.interval else f"{size.mean:.2f}"


verdicts = {True: "The idea helps.", False: "The idea hurts."}
for name, gain in helped.items():
    if len(gain) and len(against["ideal"][name]):
        report.say(
            "On the ideal instrument, **{name}** has {rival} times the error of {best}, and "
            "{gain} times that of its control. {verdict}",
            name=name,
            rival=told(against["ideal"][name]),
            best=best,
            gain=told(gain),
            verdict=verdicts.get(gain.below(1), "That does not show whether the idea helps."),
        )
for flaw in flaws:
    known = {m: e for m, e in growth[flaw].items() if len(e) and m != "EXP"}
    if order := sorted(known, key=lambda name: known[name].mean):
        report.say(
            "Under **{flaw}**, {most} degrades most: its error is multiplied by {high}. {least} "
            "degrades least, by {low}. {winner} ends with the lowest error.",
            flaw=flaw,
            most=order[-1],
            high=told(known[order[-1]]),
            least=order[0],
            low=told(known[order[0]]),
            winner=means[flaw].idxmin(),
        )
if not against["ideal"][best].interval:
    report.say("An interval takes four sites, so these figures describe only {n}.", n=chosen.names)

# %% [markdown]
# These are small baselines, one for each idea, and their models have seen only photographs. A model
# of satellite images may do better: name one in `vit` or `diffusion_model`.
#
# **Read on.** [Does a better score give a better map?](downstream.ipynb) The question here is from
# [PRISMABench](../references.md#PRISMABench).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** Which flaw changes the error of plain interpolation, which never reads the PAN,
# the least?

# %% tags=["answer"]
with report.answer():
    report.table(
        "interpolation",
        pd.Series({flaw: growth[flaw]["EXP"].mean for flaw in flaws}, name="growth"),
        "EXP's error with each flaw, over its error without. Only what happens to the cube counts.",
    )

# %% [markdown]
# **2. Implement.** A diffusion model is given $\sqrt a\, x + \sqrt{1 - a}\, n$, where the noise $n$
# has deviation 1. Rescaled, that is $x + \sigma n$. Write $\sigma$ as a function of $a$.


# %% tags=["exercise"]
def noise_level(a):
    ### BEGIN SOLUTION
    return np.sqrt((1 - a) / a)
    ### END SOLUTION


# %% tags=["check"]
passed = report.check(
    lambda: [noise_level(0.5), noise_level(0.2)],
    [1, 2],
    ([1, 4], "That is the variance. σ is its square root."),
    ([0.5**0.5, 0.8**0.5], "Divide by √a, so that x has the factor 1."),
    hint="Divide the whole sum by √a.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** `illposed fuse` measures the shift first, and moves the cube back. How much of the
# damage does that undo for the diffusion method's control?

# %% tags=["answer"]
with report.answer():
    pairs = {"not shifted": scene, "shifted": moved, "measured first": replace(moved, shift=None)}
    fusions = {n: ps.fuse(p, "Diffusion", prior=False, device=device) for n, p in pairs.items()}
    scored = {n: ps.score(f, scene, "ERGAS", device=device).ERGAS for n, f in fusions.items()}
    report.table("aligned", pd.Series(scored, name="ERGAS"), "On {name}.", name=scene.name)
