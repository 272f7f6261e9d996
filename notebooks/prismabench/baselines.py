# %% [markdown]
# # The methods
#
# The paper's six methods, and the others behind its rank analysis, written from their formulas and
# run under both protocols. You can add your own.
#
# > **The paper says** that among its six methods no one wins everywhere: ρ-PNN keeps the colours
# > best, R-PNN has the best overall score, and MF follows the [PAN](../terms.md#PAN) most closely
# > (§5.1, Tables 2, 4 and 5).
# >
# > **You will learn** how the four families of methods work, how they compare, and when a network
# > has trained enough. **Running time:** under a minute.

# %% tags=["parameters"]
# data sets, files, folders or a saved selection {@scenes}
scenes: list[str] = ["indian-pines", "landsat"]
max_bands: int = 34  # evenly spaced bands to keep; 0 keeps all {0..}
tile: int = 300  # side of the richest square to use, in PAN pixels; 0 for the whole {0..}
window: list[int] = []  # or a part of your choice: row, column, height, width in HS pixels {0..}
band_preset: str = "paper"  # which bands of a PRISMA product {paper, all}
bands: str = ""  # the bands to use, by number from 1 or by name, as in 1-7,9 {@bands}
nodata: str = ""  # the fill value, for files that do not state it; or none {@nodata}
variable: str = ""  # the arrays' names in a file: CUBE, or CUBE,PAN, or CUBE,PAN,TRUTH
wavelengths: str = ""  # for a cube that states none {@wavelengths}
sensor: str = ""  # for files that do not name theirs {@sensor}
ratio: int = 0  # for files that leave it open; a simulated pair gets 6 {0..}
# how a missing PAN is simulated {ideal, response, noise, blur, realistic}
pan_model: str = "ideal"
# the methods to compare: names, or your own as FILE.py:NAME {@fusion}
methods: list[str] = [
    "HySURE", "MF", "BT-H", "HSpeNet", "R-PNN", "rho-PNN", "EXP", "GSA", "BDSD-PC", "PRACS", "AWLP",
    "MTF-GLP-FS", "MTF-GLP-HPM", "MTF-GLP-HPM-R", "SR-D", "TV", "HyperPNN", "Hyper-DSNet",
]  # fmt: skip
indices: list[str] = []  # your own indices to add, each as FILE.py:NAME {@index}
network_steps: int = 200  # the budget of each network that trains in this run {1..}
retrain: bool = False  # train supervised networks on each scene, instead of using stored weights
published: bool = False  # train on the published schedules instead, which takes hours
scheduler: str = ""  # the address of a Dask scheduler; empty to compute here
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
import numpy as np
import pandas as pd
import torch
from illposed import pansharpening as ps
from illposed import plots, report
from illposed.evidence import all_of, counted, effect
from illposed.pansharpening import studies
from scipy import ndimage, stats
from torch import nn

report.begin(seed)
reading = {"max_bands": max_bands, "tile": tile, "window": window, "band_preset": band_preset}
reading |= {"bands": bands, "nodata": nodata, "variable": variable, "pan_model": pan_model}
reading["align"] = False  # each method is judged as published
chosen = ps.load_scenes(scenes, **reading, wavelengths=wavelengths, sensor=sensor, ratio=ratio)
running = {"network_steps": network_steps, "published": published, "device": device, "seed": seed}
running["pretrained"] = not retrain
budget = "published schedules" if published else f"at most {network_steps:,} steps of training"
report.describe_scenes(chosen)
part = studies.with_truth(chosen.first()).middle()
middle = len(part.hs) // 2


def agrees(F, method, **options):
    """With the library's fusion, to within 2% of the detail that it adds."""
    theirs = ps.fuse(part, method, device=device, **options).values
    detail = np.std(theirs - ps.fuse(part, "EXP", device=device).values)
    return np.std(F.numpy() - theirs) <= 0.02 * detail + 1e-4 * np.abs(theirs).mean()


def show(F, caption, **maps):
    panels = [plots.image(image, title, width=240) for title, image in maps.items()]
    report.figure(
        [*panels, plots.image(studies.false_colour(F.detach(), part), "F", width=240)],
        caption,
        taken_from=part,
    )


# %% [markdown]
# ## Where does the detail come from?
#
# Most methods start from $E$, the [cube](../terms.md#Cube) interpolated to the PAN's grid, and add
# detail:
#
# $$F_b = E_b + g_b \, (P - I)$$
#
# $I$ is what the PAN would look like without its fine detail, and the gain $g_b$ says how much band
# $b$ should get. The four families of methods differ in where they get these from. We build one of
# each, on the middle of the first scene.

# %%
Y, P = torch.from_numpy(part.hs.values), torch.from_numpy(part.pan.values)
R, G, phase = part.ratio, part.sensor.mtf_gain, part.phase
E = ps.interpolate(Y, R, phase)  # (band, y, x)


def cov(images, image):
    """Of each band with one image, shaped to multiply a cube."""
    first, second = (v - v.mean(dim=(-2, -1), keepdim=True) for v in (images, image))
    return (first * second).mean(dim=(-2, -1), keepdim=True)


# %% [markdown]
# ### Component substitution
#
# $I$ is built from the bands. **GSA** takes the mixture that best imitates the PAN on the coarse
# grid, and gives each band as much detail as it has in common with that mixture:
#
# $$I = \sum_b w_b E_b + w_0, \qquad g_b = \frac{\operatorname{cov}(E_b, I)}{\operatorname{var} I}$$

# %%
order = 8 * int(np.ceil(np.log2(R)))  # GSA smooths the PAN with a binomial filter
taps = stats.binom.pmf(np.arange(order + 1), order, 0.5)
coarse_pan = ps.sample(torch.from_numpy(ndimage.convolve(P, np.outer(taps, taps))), R, phase)
spectra = Y.flatten(1).T.double()  # (pixel, band)
w = (
    torch.linalg.pinv(spectra - spectra.mean(dim=0), rtol=1e-6) @ coarse_pan.flatten().double()
).float()

I_coarse = torch.einsum("b,byx->yx", w, Y)
I = ps.interpolate(I_coarse - I_coarse.mean(), R, phase) + P.mean()
g = cov(Y, I_coarse) / cov(I_coarse, I_coarse)
F = E + g * (P - I)

assert agrees(F, "GSA")
show(F, "Component substitution.", I=I, **{"P − I": P - I})

# %% [markdown]
# $P - I$ holds the edges that the cube lacks. It also holds whatever the two cameras disagree on,
# and that shifts the colours.
#
# ### Multiresolution analysis
#
# $I$ is the PAN itself, as the [HS](../terms.md#HS) sensor would see it: degraded, and interpolated
# again. **MTF-GLP-FS** calls it $P_L$, and takes
#
# $$g_b = \frac{\operatorname{cov}(E_b, P)}{\operatorname{cov}(P_L, P)}$$

# %%
seen = ps.degrade(P, R, G, phase)
P_L = ps.interpolate(seen, R, phase)

shrunk = ps.restrict(P, R, phase)  # covariances are cheaper on the coarse grid
g = cov(Y, shrunk) / cov(seen, shrunk)
F = E + g * (P - P_L)

assert agrees(F, "MTF-GLP-FS")
show(F, "Multiresolution analysis.", P_L=P_L, **{"P − P_L": P - P_L})

# %% [markdown]
# This detail comes from one camera alone, so the colours are safer. But if the two images are not
# aligned, its edges land beside the cube's, as ghosts.
#
# ### Model-based methods
#
# These search for a cube that explains both observations. **TV** adds a [prior](../terms.md#Prior)
# that prefers flat areas with sharp borders, the *total variation* $\|\nabla F\|_1$:
#
# $$\min_F\; \|Y - \mathcal D F\|^2 + \Big\|P - \sum_b w_b F_b\Big\|^2 + \lambda \|\nabla F\|_1$$
#
# Without the prior, that is plain gradient descent from a black cube.

# %%
w = (Y * seen).sum(dim=(1, 2), keepdim=True).clamp_min(0)
w = w / w.sum()
pan = P * (w * Y).sum(dim=0).mean() / seen.mean()  # in the cube's units
rate = 1 / max(0.75, 0.6 * (1 + float(w.square().sum())))


def descend(F, steps):
    for _ in range(steps):
        misfit = ps.interpolate(Y - ps.restrict(F, R, phase, True), R, phase, bilinear=True)
        F = F + rate * (misfit + w * (pan - (w * F).sum(dim=0)))
    return F


F = descend(torch.zeros_like(E), 50)

# The library's first step smooths, however small λ is, so the check starts after it.
first = ps.fuse(part, "TV", device=device, variation=1e-12, iterations=1).values
assert agrees(descend(torch.from_numpy(first), 49), "TV", variation=1e-12)
show(F, "Model-based, without a prior.", P=P)

# %% [markdown]
# $F$ is sharp, but look at its colours. Each band gets detail in proportion to $w_b$, whether or
# not it has any there. The two observations cannot tell; only a prior can.
#
# ### Networks
#
# A network learns the detail. *Supervised* ones learn from examples with a truth: from other sites
# with the same bands or, failing that, from the scene one scale down, where the observed cube is
# the truth. *Zero-shot* ones train on the pair itself, with a loss made from the indices that need
# no truth. Here is a small one for a single band, with the loss of **R-PNN**:
#
# $$F = E + \text{net}(E, P), \qquad \mathcal L = \operatorname{mean} |\mathcal D \mathcal B F -
# Y| + \beta\, D_\rho(F, P)$$

# %%
y, e = ((v[middle] - Y[middle].mean()) / (Y[middle].std() + 1e-20) for v in (Y, E))
inputs = torch.stack([e, (P - P.mean()) / P.std()])
net = nn.Sequential(nn.Conv2d(2, 8, 5, padding=2), nn.ReLU(), nn.Conv2d(8, 1, 5, padding=2))
optimiser = torch.optim.Adam(net.parameters(), 0.01)

for _ in range(min(100, network_steps)):
    f = e + net(inputs)[0]
    spectral = (ps.degrade(f, R, G, phase) - y).abs().mean()
    spatial = 1 - ps.local_correlation(f, inputs[1], R // 2, "replicate").mean()
    optimiser.zero_grad()
    (spectral + 0.25 * spatial).backward()
    optimiser.step()

theirs = ps.score(f.detach()[None], part.select_bands([middle]), "D_rho", border="replicate")
assert np.isclose(spatial.item(), theirs.D_rho, atol=0.02)
report.figure(
    plots.images({"E": e, "F": f.detach()}, width=240),
    "One band, before and after.",
    taken_from=part,
)

# %% [markdown]
# The band has taken on the PAN's texture, and no truth was used. Note what it was trained on: the
# very indices that will judge it.
#
# The library has these four, and their relatives.

# %% tags=["bookkeeping"]
listed = ps.find_methods(methods).values()
about = pd.DataFrame({m.name: {"family": m.family, "after": m.citation} for m in listed}).T
report.table("methods", about.rename_axis("method"), "The methods of this run.")
report.source(*(ps.METHODS[name] for name in ("GSA", "BT-H", "MTF-GLP-FS", "MF")))

# %% [markdown]
# ## Add your own
#
# A method is a function from a scene to a `(band, y, x)` array. It gets no reference. This one
# gives every band the same relative detail. Edit it, and it appears in every table below.
#
# Every chapter's `methods` takes such functions, an `nn.Module` with `forward(interpolated, pan)`,
# or either of them as `"FILE.py:NAME"`. Your own code is never cached.


# %%
def my_method(scene):
    E, P = ps.fuse(scene, "EXP", device=device).values, scene.pan.values
    I = E.mean(axis=0)
    matched = (P - np.nanmean(P)) / np.nanstd(P) * np.nanstd(I) + np.nanmean(I)
    return E * (1 + 0.5 * (matched - I) / np.nanmean(I))


measures = [studies.scores, studies.curves]
found = studies.run(
    chosen, [*listed, my_method], measures, studies.PROTOCOLS,
    indices=indices, scheduler=scheduler, **running,
)  # fmt: skip

# %% [markdown]
# ## Which looks right?
#
# Before any score, look. Choose two methods, and swipe between them or flip. Then click a pixel on
# an edge, where the spectra differ most.

# %% tags=["bookkeeping"]
report.left_out(found.failures)
report.describe_training(found)
assert found.rows.D_lambda.dropna().between(-1e-4, 1).all()
scene, runs = chosen.first(), found.rows.index.droplevel("condition")
finished = [
    m for m in ps.find_methods([*listed, my_method]).values() if (scene.name, m.name) in runs
]
seen = scene
if np.prod(scene.shape) * len(finished) > 2**28:  # too much to hold, so a part is fused again
    seen, finished = scene.middle(64), [m for m in finished if not m.is_slow]
cubes = {m.name: studies.Trial(seen, m, **running).fused for m in finished}
if cubes:
    report.compare_cubes(cubes, seen, "{name}.", name=scene.name)

# %% [markdown]
# ## Which scores best?
#
# A simulated pair has a truth, so one [fusion](../terms.md#Fusion) is scored both ways. A real pair
# is fused twice: degraded for [RR](../terms.md#RR), and as it is for [FR](../terms.md#FR). ρ-PNN
# was published with a set of thresholds for each protocol. It gets RR's on every pair that was made
# from a truth, simulated ones included.
#
# [ERGAS](../terms.md#ERGAS) can be ten times larger on one scene than on another, and a plain mean
# then repeats that scene. So we rank the methods within each scene, and average the ranks.


# %%
def mean_ranks(results, names):
    """Only the methods that ran on all these scenes are ranked, so every rank means the same."""
    complete = results.summary(names).index
    each = [studies.losses(results.summary([name]).reindex(complete)).rank() for name in names]
    return pd.concat(each).groupby(level=0, sort=False).mean().dropna(axis=1, how="all")


is_simulated = chosen.facts().simulated[found.scenes]
kinds = {"real": ~is_simulated, "simulated": is_simulated}
kinds = {kind: list(mask.index[mask]) for kind, mask in kinds.items() if mask.any()}
places = {kind: mean_ranks(found, names) for kind, names in kinds.items()}

# %% tags=["bookkeeping"]
for kind, names in kinds.items():
    report.table(
        f"ranks-{kind}",
        places[kind],
        "**Pairs with a {kind} PAN**: the mean rank, where 1 is best, over {names}, with {budget}. "
        "A scene counts for each index that it allows.",
        digits=1,
        best=dict.fromkeys(places[kind], False),
        kind=kind,
        names=names,
        budget=budget,
    )

# %% tags=["bookkeeping"]
theirs = ["HySURE", "MF", "BT-H", "HSpeNet", "R-PNN", "rho-PNN"]
for kind, table in places.items():
    charts = [
        plots.bars(table[index].dropna().sort_values().rename("mean rank"), index, theirs)
        for index in ("ERGAS", "QNR")
        if index in table
    ]
    if charts:
        report.figure(
            charts, "With a {kind} PAN. The paper's methods are in full colour.", kind=kind
        )

# %% [markdown]
# The scores themselves are folded below: their plain mean, and then each scene. `steps` and
# `seconds` are those of the FR run, and `converged` covers both protocols.

# %% tags=["bookkeeping"]
report.score_table(
    "average",
    found.summary(),
    "The plain mean over those of {names} that allow each index, with {budget}.",
    folded="The mean",
    names=found.scenes,
    budget=budget,
)
for number, name in enumerate(found.scenes, 1):
    alone = found.summary([name]).assign(scene=name)
    report.score_table(f"scene-{number}", alone, "**{name}** alone.", folded=name, name=name)
histories = found.rows.get("history", pd.Series()).dropna()
if own := [
    plots.lines(history.set_index(history.get("step", history.index))[["loss"]], "loss", name)
    for (*run, name), history in histories.items()
    if run == ["FR", scene.name] and name not in ps.METHODS and "loss" in history and len(history)
]:
    report.figure(own, "How your own methods trained on {scene}.", scene=scene.name)

# %% [markdown]
# ## Have the networks converged?
#
# A network has **converged** if the second half of its steps lowered its loss by less than 5%. The
# loss is checked on fixed pixels, and the learning rate never falls, since that would flatten any
# curve. For a zero-shot network the fall is a share of interpolation's loss. ρ-PNN must also end
# nine bands in ten by its own stopping rule. Do not read much into a network that has not
# converged.

# %% tags=["bookkeeping"]
networks = [method.name for method in listed if method.is_network]
fusions = found.rows.reset_index().loc[lambda rows: rows.method.isin(networks)]
fusions["why not"] = fusions.reindex(columns=["why_not_converged"]).fillna("")
# Where a scene has a truth, one fusion served both protocols.
once = fusions.scene.map(chosen.facts().has_truth).astype(bool)
fusions["run"] = fusions.scene.where(once, fusions.scene + " (" + fusions.condition + ")")
fusions = fusions.drop_duplicates(["run", "method"])
if len(fusions):
    marks = fusions.steps.map("{:,.0f}".format, na_action="ignore").fillna("no training")
    marks = marks + fusions.converged.map({True: " ✓", False: " ✗"})
    where = fusions.assign(mark=marks).pivot(index="run", columns="method", values="mark")
    where = where.reindex(index=fusions.run.unique(), columns=fusions.method.unique())
    settled = fusions.groupby("method").converged
    where.loc["converged"] = settled.sum().astype(str) + " of " + settled.size().astype(str)
    caption = "The steps taken, with {budget}. ✓ marks a run that converged."
    report.table("convergence", where, caption, budget=budget)
for method in listed:
    if (given := method.budget(network_steps, published).get("steps", np.inf)) < network_steps:
        report.note(
            "{name} cannot converge on a budget under {least:,} steps, so it got only {given:,}.",
            name=method.name,
            least=method.converges_from,
            given=given,
        )

# %% tags=["bookkeeping"]
unsettled = fusions[fusions["why not"] != ""]
if len(unsettled):
    reasons = unsettled.set_index(["method", "run"])["why not"].sort_index()
    report.say("Why {runs} did not converge:", runs=counted(len(reasons), "run"))
    report.table("not-converged", reasons, "Why not.", folded=len(reasons) > 8)
by_need = fusions.sort_values("converged", kind="stable")
more = by_need[by_need.method.isin(theirs) & ~by_need.converged].groupby("method").head(2)
shown = by_need.index.isin([*by_need.drop_duplicates("method").index, *more.index])
charts = []
for row in by_need[shown].sort_values("method").itertuples():
    history = histories.get((row.condition, row.scene, row.method), pd.DataFrame())
    if len(history) and "checked" in history:
        curves = history.set_index("step")[["loss", "checked"]].dropna(axis=1, how="all")
        curves = curves.rename(columns={"loss": "training", "checked": "on fixed pixels"})
        charts.append(plots.lines(curves, "loss", f"{row.method}, {row.run}", ylim=(0, None)))
caption = "Each network's training, on a run that did not converge if it had one. The loss of a "
caption += "band-wise network jumps from band to band."
for start in range(0, len(charts), 2):
    report.figure(charts[start : start + 2], caption if start + 2 >= len(charts) else "")

# %% [markdown]
# Converged does not mean good. A supervised network without stored weights learns from the observed
# cube alone, and on a small scene that is a few hundred pixels.
# So does training help at all? We divide each network's
# ERGAS by that of plain interpolation.

# %%
errors = found.table("ERGAS").reindex(columns=["EXP", *theirs[3:]])
gains = {n: effect(errors[n] / errors.EXP, chosen.sites, ratio=True) for n in theirs[3:]}
report.effects("against-exp", gains, "ERGAS ÷ interpolation's", threshold=1, logx=True)
measured = all(map(len, gains.values()))
for name, gain in gains.items() if measured else ():
    report.say("{name} has {gain} times the error of interpolation.", name=name, gain=gain.text())

# %% [markdown]
# ## Do the paper's winners win here?
#
# The scenes differ, so compare the order of the methods and not the values. Our MF, HySURE and
# SR-D also have faults of the reference toolbox repaired; the manual lists them under
# *Departures*. The paper used real pairs, so we use simulated ones only if there are no others.
#
# Six of the eleven open pairs are from Landsat 7, at ratio 2 and with a noisy PAN. R-PNN and ρ-PNN
# are rewarded for following the PAN, and in crops of two of those pairs they show a strong grain,
# probably its noise. So these pairs may be harder on them than the paper's.

# %% tags=["bookkeeping"]
kind, compared = next(iter(kinds.items()))
ours = found.summary(compared)
printed = {
    n: report.printed("prismabench", f"table_{n}").rename({"ρ-PNN": "rho-PNN"}) for n in (2, 5)
}
for number, table in printed.items():
    mine = ours.reindex(index=table.index, columns=[*table, "steps", "converged", "seconds"])
    report.table(
        f"table-{number}",
        pd.concat({"paper": table, "ours": mine}, names=["source"]).swaplevel().loc[table.index],
        "The paper's Table {number}, and our plain mean over those of {names} that allow an index.",
        higher_is_better=found.directions,
        digits=4,
        number=number,
        names=compared,
    )
counts = chosen.facts().bands[compared]
report.say(
    "The claims below rest on {pairs} with a {kind} PAN; {many} had over 20 bands in this run.",
    pairs=counted(len(compared), "pair"),
    kind=kind,
    many=(counts > 20).sum() or "none",
)

# %% [markdown]
# Table 5 has a winner for each index. We take the winner's lead over each of its five rivals, site
# by site. In our reading the claim holds if all five leads are above 0, and fails if any is below.


# %%
def leads_of(index, winner):
    scores = found.table(index).reindex(index=compared, columns=theirs).dropna()
    sign = 1 if ps.INDICES[index].higher_is_better else -1
    rivals = scores.drop(columns=winner)
    leads = {name: effect(sign * (scores[winner] - rivals[name]), chosen.sites) for name in rivals}
    label = f"{winner}'s lead in {index}"
    caption = f"{winner} against each rival. Above 0, it has the better {index}."
    report.effects(f"lead-{index}", leads, label, caption, threshold=0, digits=4)
    return scores.index, leads


winners = {"D_lambda": "rho-PNN", "QNR": "R-PNN", "D_rho_PAN": "MF"}
judged = {index: leads_of(index, winner) for index, winner in winners.items()}

# %%
said, outcomes, used = [], [], set()
for index, (names, leads) in judged.items():
    outcomes += [lead.exceeds(0, matters=0.002) for lead in leads.values()]
    rival = min(leads, key=lambda name: np.nan_to_num(leads[name].mean))
    if len(names):
        said.append(
            f"{winners[index]}'s margin over {rival} in {index}: {leads[rival].text('+.4f')}."
        )
        used |= set(names)
report.claim(
    "Of the six methods, rho-PNN has the best D_lambda, R-PNN the best QNR, and MF the best "
    "D_rho_PAN.",
    source="PRISMABench Table 5",
    theirs=", ".join(f"{printed[5][index][winner]:.4f}" for index, winner in winners.items()),
    ours=" ".join(said) or "No scene gave these indices for all six methods.",
    holds=all_of(*outcomes),
    **report.fusion_basis(chosen.select(sorted(used)), network_steps, published),
)

# %% [markdown]
# ## How do the zero-shot networks train?
#
# **R-PNN** sharpens one band at a time, and hands its weights on to the next band. Neighbouring
# bands look alike, so each starts almost trained. Its loss is a spectral term, like
# [$D_\lambda$](../terms.md#Spectral-distortion), plus a spatial one, like
# [$D_\rho$](../terms.md#Correlation-distortion).
#
# **ρ-PNN** adds *hysteresis*, as a thermostat does. The spatial term is switched on when the
# spectral loss falls below one level, and off when it rises above a slightly higher one. So
# sharpness is pursued only while the colours are safe.

# %% tags=["bookkeeping"]
records = {
    name: studies.Trial(scene, name, **running).fused.attrs
    for name in ("R-PNN", "rho-PNN")
    if name in about.index
}
if "history" in records.get("R-PNN", {}):  # nothing trains on a constant PAN
    history = records["R-PNN"]["history"]
    losses = history[history.stage == "tuning"].groupby("band").loss
    ends = pd.DataFrame({"inherited": losses.first(), "after tuning": losses.last()})
    report.figure(
        plots.lines(ends, "loss", "R-PNN: each band starts from the last one's weights"),
        "The first band began untrained, at a loss of {first:.2f}. Each step sees one random "
        "patch, so the losses are noisy.",
        first=history.loss.iloc[0],
    )
if "history" in (record := records.get("rho-PNN", {})):
    history = record["history"].set_index("step").iloc[:2000]
    curves = pd.DataFrame(
        {
            "spectral loss": history.spectral,
            "on below": record["switch_on"],
            "off above": record["switch_off"],
            "spatial loss is on": 0.2 * history.spatial_on.astype(float),
        }
    )
    report.figure(
        plots.lines(curves, "share of interpolation's loss", "ρ-PNN: hysteresis", ylim=(0, 1.5)),
        "The bottom line is raised while the spatial loss is on.",
    )
report.source(ps.METHODS["rho-PNN"])

# %% [markdown]
# ## Why is one index not enough?
#
# [$D_s$](../terms.md#Spatial-distortion) asks whether *some* mixture of the bands gives the PAN,
# and $D_\rho$ whether *each* band follows it. A network with random weights shows the difference:
# its layers mix the PAN faintly into many bands, and with random signs.

# %%
rows = {}
for n in range(seed, seed + 3):
    untrained = {"steps": 0, "device": device, "seed": n}
    rows[f"untrained, seed {n}"] = studies.scores(studies.Trial(scene, "HSpeNet", **untrained))
rows["EXP"] = studies.scores(studies.Trial(scene, "EXP", **running))

# %% tags=["bookkeeping"]
report.table(
    "untrained",
    pd.DataFrame(rows).T[list(printed[5])].astype(float),
    "A network with random weights, and plain interpolation, on {name}.",
    higher_is_better=found.directions,
    digits=4,
    name=scene.name,
)

# %% [markdown]
# ## What we found

# %% tags=["bookkeeping"]
report.sum_up()

# %% [markdown]
# **Read on.** [Looking at a fusion](diagnostics.ipynb) shows where each method errs. [Ciotola and
# others](../references.md#Ciotola-2024) review them all; the zero-shot ones are from Guarino and
# others, [2024](../references.md#Guarino-2024) and [2025](../references.md#Guarino-2025).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** The paper averages [QNR](../terms.md#QNR) over scenes. Is that the QNR of its
# averaged $D_\lambda$ and $D_s$?

# %% tags=["answer"]
with report.answer():
    table = printed[5]
    gap = (table.QNR - (1 - table.D_lambda) * (1 - table.D_s)).abs()
    report.say(
        "Nearly: the largest gap is {gap:.4f}, for {name}. The mean of a product is not the "
        "product of "
        "the means, so a small gap is no error.",
        gap=gap.max(),
        name=gap.idxmax(),
    )

# %% [markdown]
# **2. Implement.** The *Brovey transform* scales each spectrum so that its mean over the bands
# becomes the PAN: $F_b = E_b\, P / I$. Write it, for `E` of (band, y, x). What does it do to
# [SAM](../terms.md#SAM)?


# %% tags=["exercise"]
def brovey(E, P):
    ### BEGIN SOLUTION
    return E * P / E.mean(axis=0)  # no spectrum turns, so SAM stays that of E
    ### END SOLUTION


# %% tags=["check"]
passed = report.check(
    lambda: brovey(np.array([[[1.0, 2]], [[3, 6]]]), np.array([[4.0, 2]])),
    [[[2, 1]], [[6, 3]]],
    ([[[1, 0.5]], [[3, 1.5]]], "You divided by the sum of the bands. I is their mean."),
    ([[[4 / 3, 4 / 3]], [[4, 4]]], "I must be an image: take the mean over `axis=0` alone."),
    hint="I is the mean of E over its first axis.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** Blend [EXP](../terms.md#EXP) and BT-H. Does the error prefer the same share of
# BT-H as $D_\rho$ does?

# %% tags=["answer"]
with report.answer():
    known = studies.with_truth(scene)
    smooth, sharp = (ps.fuse(known, name, device=device) for name in ("EXP", "BT-H"))
    blends = pd.DataFrame(
        {
            share: ps.score(
                smooth + share * (sharp - smooth), known, ["ERGAS", "D_rho"], device=device
            )
            for share in np.linspace(0, 1, 6).round(1)
        }
    ).T.rename_axis("share of BT-H")
    report.table(
        "blends",
        blends,
        "ERGAS is best at {a}, and D_ρ at {b}.",
        higher_is_better=found.directions,
        a=blends.ERGAS.idxmin(),
        b=blends.D_rho.idxmin(),
    )
