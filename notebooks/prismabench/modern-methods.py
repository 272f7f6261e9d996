# %% [markdown]
# # Are modern methods robust?
#
# Three recent ideas promise better sharpening: a diffusion model, a vision transformer's features,
# and a network that knows the sensor's physics. We try a small version of each, on an instrument
# that is not quite what they were told.

# %% [markdown]
# > **The paper says** that it is an open question whether generative priors, self-supervised
# > features and physics-informed learning are robust to sensor mismatch and misregistration (§3).
# > It runs no such test.
# >
# > **You will learn** how each of the three works, whether its idea helps, and which flaw hurts
# > which. **Running time:** under 1 minute, after a download of 230 MB.

# %% tags=["main-parameters"]
flaws: list[str] = ["mismatch", "shift"]  # of the instrument {mismatch, shift, drift, clouds}
strength: float = 1.0  # of every flaw {0.01..2}
levels: int = 2  # of noise, through which a diffusion sample passes {1..}
scenes: list[str] = ["indian-pines"]  # data sets, files, folders or a saved selection {@scenes}
diffusion_model: str = "google/ddpm-cifar10-32"  # a name on Hugging Face, or a folder {@model}
vit: str = "facebook/dinov2-small"  # the same, for the self-supervised ViT {@model}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `strength` to `0.3`. Every flaw is then much weaker, so look whether another
# method comes out best in the table.

# %% tags=["parameters"]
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
from illposed.evidence import counted, effect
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
# A *diffusion model* is a network that has learned to remove noise from photographs. To do that it
# must know what pictures look like, so it can serve as a [prior](../terms.md#Prior). Ours has seen
# only tiny photographs of animals and vehicles.
#
# Take an infrared, a red and a green band of the [cube](../terms.md#Cube) as a colour picture $x$.
# We have its coarse version $y$, blurred by $\mathcal B$ and shrunk $R$ times by $\mathcal D$. We
# also have the sharp grey [PAN](../terms.md#PAN) $p$, which is roughly a mixture $w \cdot x$ of the
# colours. Given any guess $z$, this step finds the picture $x$ that makes the sum of three misfits
# smallest, written $\arg\min$: to the cube, to the PAN and to the guess. The more noise $\sigma$
# the guess has, the less it counts.
#
# $$\operatorname{agree}(z) = \arg\min_x\; R^2 \|\mathcal D \mathcal B x - y\|^2
# + \|w \cdot x - p\|^2 + (0.01 / \sigma)^2 \|x - z\|^2$$
#
# One diffusion step adds noise of size $\sigma$, lets the model remove it, and agrees with the
# observations again. The model removes more than the noise: whatever does not look like a
# photograph goes too.

# %% tags=["bookkeeping"]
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


# %% tags=["evidence"]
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
        "One step. The method `Diffusion` repeats it with less and less noise, and gives every "
        "other band a mixture of these three bands' detail.",
        taken_from=scene,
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
# In `ViT-head`, a vision transformer ([ViT](../terms.md#ViT)) that has learned from photographs
# without any labels, which is called *self-supervised*, turns each 4×4 pixels of the PAN into a
# list of numbers. We keep it fixed, and train three small layers to turn those numbers into detail,
# on an ideal instrument.
#
# [R-PNN](baselines.ipynb) is physics-informed in the paper's sense, since the sensor is part of its
# loss: it learns from the pair alone, by blurring its result and comparing that with the cube.


# %% tags=["evidence"]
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

# %% tags=["evidence"]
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
report.describe_training(ideal)
axis = "error with the idea ÷ error of its control"
caption = "On the ideal instrument. Left of the line, the idea helps."
report.effects("controls", helped, axis, caption, threshold=1, logx=True)
if shares := [f"{gain.brief()} for {name}" for name, gain in helped.items() if len(gain)]:
    report.say("With the idea, the error as a share of the control's is {shares}.", shares=shares)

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

# %% tags=["evidence"]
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
    "ERGAS, as the geometric mean over {names}, each cut to at most {tile} sharp pixels a side. "
    "EXP ignores the PAN. Steps and convergence are those on the ideal instrument.",
    best=dict.fromkeys(means, False),
    names=chosen.names,
    tile=tile or "all",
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
# A method that starts badly has little to lose, so read each flaw's column beside the first. These
# are small versions, one for each idea, and the two downloaded models have seen only photographs. A
# model of satellite images may do better: name one in `vit` or `diffusion_model`.

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
moved = flawed["shift"](scene)
finished = tables.get("shift", tables["ideal"])
shown = [name for name in field if name != "EXP" and pd.notna(finished[name].get(scene.name))]
cubes = {name: studies.Trial(moved, field[name], **running).fused for name in shown}
cubes["the truth"] = moved.reference
report.figure(
    [
        plots.image(studies.false_colour(cube, moved), name, width=142)
        for name, cube in cubes.items()
    ],
    "{name}, sharpened while its two images lie half of a coarse pixel apart.",
    taken_from=scene,
    name=scene.name,
)
new = means.reindex([method.name for method in modern]).dropna()
leader = new.ideal.idxmin() if len(new) else None
worst = new[flaws].loc[leader].idxmax() if leader else None
report.sum_up(
    "{verdict}: the flaw “{worst}” multiplies the error of the best modern method, {leader}, by "
    "{factor:.1f}.",
    "That leaves it with {after:.2f} times the error of the best classical method, against "
    "{ideal:.2f} times on a perfect instrument.",
    "Our versions are small and meet only {sites}, and a clear gain from the idea itself shows in "
    "{useful} of the {count}.",
    verdict="No" if leader and growth[worst][leader].above(1) else "This run cannot tell",
    after=leader and against[worst][leader].mean,
    useful=sum(bool(gain.below(1)) for gain in helped.values()),
    count=len(helped),
    leader=leader,
    ideal=leader and against["ideal"][leader].mean,
    worst=worst,
    factor=leader and growth[worst][leader].mean,
    sites=counted(len(against["ideal"][best]), "site"),
)

# %% [markdown]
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
# **2. Implement.** A diffusion model is given $\sqrt{a}\, x + \sqrt{1 - a}\, n$, where the noise
# $n$ has deviation 1. Rescaled, that is $x + \sigma n$. Write $\sigma$ as a function of $a$.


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
