# %% [markdown]
# # Do flaws of the instrument change which method wins?
#
# A simulated satellite is perfect, and a real one is not. We add noise, blur, a leak of infrared
# light and a shift to scenes whose truth is known, and watch what happens to the methods' errors
# and to their order.

# %% [markdown]
# > **The paper says** that a lead under ideal conditions can be lost to noise, blur, spectral
# > mismatch and misregistration. It proposes such tests, and runs none (§1, §6).
# >
# > **You will learn** what each flaw does to a sharpened image, and what it costs to trust an ideal
# > benchmark. **Running time:** under a minute.

# %% tags=["main-parameters"]
noise: float = 0.2  # at full strength, as a share of each image's deviation {0..10}
blur: float = 0.5  # how much wider the cube's blur is than stated {-0.5..1}
leak: float = 0.5  # the share of the PAN that comes from beyond its stated range {0..1}
shift: float = 0.5  # of the cube against the PAN, in HS pixels {-2..2}
# data sets, files, folders or a saved selection {@scenes}
scenes: list[str] = ["indian-pines"]
# the methods to stress: names, or your own as FILE.py:NAME {@fusion}
methods: list[str] = [
    "HySURE", "MF", "BT-H", "EXP", "GSA", "BDSD-PC", "PRACS", "AWLP", "MTF-GLP-FS",
    "MTF-GLP-HPM", "MTF-GLP-HPM-R", "SR-D", "TV", "Consistent",
]  # fmt: skip

# %% [markdown] tags=["rerun"]
# **Try this.** Set `shift` to `0`. The two cameras now line up, so look how many of the crossings
# in the first figure are left.

# %% tags=["parameters"]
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
pan_model: str = "ideal"  # how a missing PAN is simulated {ideal, response, noise, blur, realistic}
clouds: float = 0.2  # the share under clouds, which move between the two images {0..0.5}
drift: float = 0.5  # of a shift that runs from minus to plus this, in HS pixels {-2..2}
strengths: list[float] = [1.0]  # the shares of those to try {0.01..1}
# where networks train again {noise, blur, leak, shift, clouds, drift, all four, all six}
network_stresses: list[str] = ["all four"]
network_steps: int = 200  # the budget of each network that trains in this run {1..}
retrain: bool = False  # train supervised networks on each scene, instead of using stored weights
published: bool = False  # train on the published schedules instead, which takes hours
scheduler: str = ""  # the address of a Dask scheduler; empty to compute here
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
import math
from functools import partial

import numpy as np
import pandas as pd
from illposed import InputError, plots, report
from illposed import pansharpening as ps
from illposed.evidence import counted, effect
from illposed.pansharpening import studies

report.begin(seed)
reading = {"max_bands": max_bands, "tile": tile, "window": window, "band_preset": band_preset}
reading |= {"bands": bands, "nodata": nodata, "variable": variable, "pan_model": pan_model}
reading["align"] = False  # each method is judged as published
chosen = ps.load_scenes(scenes, **reading, wavelengths=wavelengths, sensor=sensor, ratio=ratio)
report.describe_scenes(chosen)
scene, sites, entries = studies.with_truth(chosen.first()), chosen.sites, ps.find_methods(methods)
running = {"network_steps": network_steps, "published": published, "device": device, "seed": seed}
running["pretrained"] = not retrain
running |= {"scheduler": scheduler, "may_be_empty": True}

# %% [markdown]
# ## What is wrong with a real instrument?
#
# One camera records a coarse [cube](../terms.md#Cube) $Y$ of the true scene $X$, and the other a
# sharp grey [PAN](../terms.md#PAN) $P$. Ideally $Y = \mathcal D \mathcal B X$ and
# $P = \mathcal R X$, where $\mathcal B$ blurs, $\mathcal D$ drops pixels and $\mathcal R$ averages
# the visible bands. A real instrument is closer to
#
# $$Y = \mathcal D\, \mathcal S\, \mathcal B' X + n_Y, \qquad P = \mathcal R' X + n_P$$
#
# That has four flaws: *noise* $n$, a *blur* $\mathcal B'$ that is wider than stated, a PAN
# $\mathcal R'$ into which infrared light *leaks* (the paper's spectral mismatch), and a *shift*
# $\mathcal S$ between the cameras (its misregistration). We add two that the paper does not name:
# *clouds* that move between the two images, and a shift that *drifts* over the scene. Their sizes
# are our choice, and the methods are not told.

# %%
kinds = studies.Stress(noise, blur, leak, shift, clouds, drift).each_and_all()

# %% tags=["bookkeeping"]
frames, ground = {}, tuple(np.nanpercentile(scene.pan, [1, 99]))  # clouds would turn it black
for name, kind in reversed({"none": studies.Stress(), **kinds}.items()):
    pair = studies.stressed(scene, kind, seed, pan_model)
    frames[name] = [
        plots.image(studies.false_colour(pair.hs, scene), f"cube: {name}", width=240),
        plots.image(pair.pan, f"PAN: {name}", ground, width=240),
    ]
caption = "Our counterpart of **PRISMABench Fig. 2**: the flaws on {s}, at full strength. "
caption += (
    "The noise is {noise:.0%} of an image's spread, the blur is {blur:.0%} wider, the leak is "
)
caption += "{leak:.0%} of the PAN, and the shift is {shift:g} coarse pixels."
sizes = {"noise": noise, "blur": blur, "leak": leak, "shift": shift}
clean = plots.image(studies.false_colour(scene.hs, scene), "cube: no flaw", width=240)
panels = [clean, *plots.slider("flaw", frames)]
report.figure(panels, caption, taken_from=scene, s=scene.name, **sizes)

# %% [markdown]
# Take the shift alone, and sharpen the shifted pair in two ways.

# %%
part = scene.middle()
moved = studies.stressed(part, studies.Stress(shift=shift))  # the cube moves; PAN and truth stay

cubes = {
    f"{method}, {label}": ps.fuse(pair, method, device=device)
    for method in ("MTF-GLP-FS", "GSA")
    for label, pair in (("shifted", moved), ("aligned", part))
}
assert np.array_equal(moved.pan, part.pan)
report.compare_cubes(cubes, part, "The cube is moved by {shift:g} coarse pixels.", shift=shift)

# %% [markdown]
# MTF-GLP-FS adds the PAN's edges beside those of the cube, so its picture smears. GSA replaces the
# cube's brightness by the PAN's, so it looks sharper, but its colours still lie in the wrong place.
#
# ## What does each flaw cost?
#
# The error is [ERGAS](../terms.md#ERGAS). Under clouds only clear ground is scored, so "all six"
# can look milder than "all four". A leak need not hurt, since it also shows the PAN some detail of
# bands that it could not see. Our own [Consistent](../terms.md#Consistent) measures the blur and
# the shift from the pair, and HySURE fits a blur of any shape, which can take up a shift. The other
# methods assume the ideal instrument.


# %% tags=["evidence"]
def under(stresses, names):
    """The scores of those methods, with a row for each (stress, scene, method)."""
    flawed = partial(studies.stressed, seed=seed, pan_model=pan_model)
    conditions = {kind: partial(flawed, stress=stress) for kind, stress in stresses.items()}
    found = studies.run(chosen, [entries[n] for n in names], conditions=conditions, **running)
    report.left_out(found.failures)
    if "none" in stresses:
        report.describe_training(found)
    return found.rows.reindex(columns=["ERGAS", "D_lambda", "steps", "converged", "seconds"])


levels, networks = sorted(set(strengths)), [n for n, m in entries.items() if m.is_network]
parts = [(0.0, under({"none": studies.Stress()}, entries))]
if parts[0][1].empty:
    raise InputError("No method could fuse any scene. The notes above say why.")
for level in levels:
    scaled = {kind: stress.scaled(level) for kind, stress in kinds.items()}
    parts.append((level, under(scaled, [name for name in entries if name not in networks])))
# A network trains anew under each flaw, so it meets only some, and only at full strength.
parts.append((levels[-1], under({kind: scaled[kind] for kind in network_stresses}, networks)))

# %% tags=["bookkeeping"]
runs = pd.concat([rows.assign(strength=level) for level, rows in parts if len(rows)])
runs = runs.set_index("strength", append=True).rename_axis(index={"condition": "stress"})
runs = runs.reorder_levels(["scene", "stress", "strength", "method"])
runs = runs.join(chosen.facts()[["simulated", "ratio", "bands"]])


def table(kind, column="ERGAS", level=levels[-1]):
    """A row for each scene and a column for each method; empty where it was not run."""
    wanted = (runs.index.isin([kind], "stress")) & runs.index.isin([0.0, level], "strength")
    found = runs[column][wanted].droplevel(["stress", "strength"]).astype(float).unstack("method")
    return found.reindex(index=runs.index.unique("scene"), columns=list(entries))


calm = table("none")


# %% tags=["evidence"]
def growth(before, after):
    """By what factor the median method's error grows, pooled over sites."""
    return effect((after / before).reindex(before.index).median(axis=1), sites, ratio=True)


def rhos(before, after):
    """Spearman's ρ over the methods, on each scene where three have both scores."""
    after = after.reindex(before.index)
    each = {s: before.loc[s].corr(after.loc[s], "spearman", 3) for s in before.index}
    return pd.Series(each, dtype=float)


def agreement(before, after):
    return effect(rhos(before, after), sites).within(-1, 1)


def regret_of(before, after):
    """The error of the former winner over that of the present one."""
    known = before.where(after.notna()).loc[lambda errors: errors.count(axis=1) > 1]
    each = {s: after.loc[s, row.idxmin()] / after.loc[s].min() for s, row in known.iterrows()}
    return effect(pd.Series(each, dtype=float), sites, ratio=True).within(1, math.inf)


# %% tags=["bookkeeping"]
budget = "the published schedules" if published else counted(network_steps, "step")
steady = [name for name in entries if name not in networks] or networks  # met every stress
if len(trained := runs[runs.index.isin(networks, "method")]):
    report.note(
        "The networks, {names}, ran on the ideal instrument and with these flaws: {kinds}. One "
        "that trains here gets {budget}. Of their {all}, {n} had finished learning.",
        names=networks,
        kinds=[f"“{kind}”" for kind in kinds if kind in network_stresses],
        budget=budget,
        n=int(trained.converged.sum()),
        all=counted(len(trained), "run"),
    )

grown = {kind: growth(calm[steady], table(kind)[steady]) for kind in kinds}
axis = "the median method's error with the flaw ÷ its error without"
report.effects("growth", grown, axis, "Right of the line, it hurts.", threshold=1, logx=True)


def pooled(errors):
    """Each method's geometric mean over sites, if it finished on every scene."""
    return errors.dropna(axis=1).apply(lambda column: effect(column, sites, ratio=True).mean)


summary = pd.DataFrame({"ideal": pooled(calm)} | {kind: pooled(table(kind)) for kind in kinds})
effort = runs.xs("none", level="stress").groupby("method")
effort = effort.agg({"steps": "mean", "converged": "all", "seconds": "mean"})
report.table(
    "errors",
    summary.reindex(list(entries)).rename_axis("method").join(effort),
    "ERGAS without a flaw (“ideal”) and with each: the geometric mean over the sites. A dash was "
    "not run, or failed somewhere.",
    digits=2,
    best=dict.fromkeys(summary, False),
)
ways = {"ERGAS": False, "D_lambda": False}
report.table("runs", runs, higher_is_better=ways, folded="Every scene, flaw and strength")

# %% [markdown]
# ## Does the ideal ranking survive?
#
# Let the run without flaws play the benchmark, and the flawed one the real world. Unlike in the
# real world, we know the truth in both. The [rank correlation](../terms.md#Rank-correlation)
# between the two orders is 1 if the benchmark predicts perfectly. Below 0.9, we say that leads were
# lost. When we ask who wins, we leave out our own `Consistent`: it was built for such flaws, and
# the paper's warning is about the published methods.

# %% tags=["evidence"]
REORDERED = 0.9
to_error = {kind: agreement(calm, table(kind)) for kind in kinds}
axis = "rank correlation between the methods' errors without and with the flaw"
report.effects("gap", to_error, axis, "Left of the line, leads are lost.", threshold=REORDERED)

rivals = [name for name in entries if name != "Consistent"]
kept, price = to_error["all four"], regret_of(calm[rivals], table("all four")[rivals])
met = table("all four").dropna(axis=1, how="all").columns
basis = {"ours": "It needs three methods whose scores differ.", "evidence": "none"}
if len(judged := rhos(calm, table("all four")).dropna().index):
    steps = network_steps if met.isin(networks).any() else None
    basis = report.fusion_basis(chosen.select(judged), steps, published)
    basis |= {"evidence": "stand-in", "departures": [*basis["departures"], "simulated flaws"]}
    basis["ours"] = f"With all four, the rank correlation of {len(met)} methods is {kept.text()}."
    basis["ours"] += f" The former winner has {price.brief()} times the least error."
report.claim(
    "A lead under ideal conditions can be lost under noise, blur, mismatch and misregistration.",
    source="PRISMABench §1",
    theirs=f"Argued, not measured. Our reading: a rank correlation below {REORDERED}.",
    holds=kept.below(REORDERED),
    **basis,
)

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
both = pd.DataFrame(
    {"ideal instrument": calm.iloc[0], "with four flaws": table("all four").iloc[0]}
)
if not math.isnan(rho := rhos(calm, table("all four")).iloc[0]):
    ranks = both.dropna().rank()
    assert math.isclose(rho, ranks.corr().iloc[0, 1], abs_tol=1e-9)
    caption = "The methods on {name}, ranked by their true error. Level lines would mean no change."
    report.figure(plots.slopes(ranks), caption, name=calm.index[0])
singles = pd.Series(
    {kind: grown[kind].mean for kind in ("noise", "blur", "leak", "shift")}
).dropna()
verdicts = {True: "Yes", False: "Hardly"}
report.sum_up(
    "{verdict}: with all four flaws, the [rank correlation](../terms.md#Rank-correlation) with "
    "the ideal order is {rho:.2f}, where 1 would be the same order and 0 no relation.",
    "Of those four, the {worst} hurts most, and multiplies the median method's error by "
    "{factor:.1f}.",
    "{aside} winner changes on {changed} of {sites}, though the flaws are simulated, at sizes "
    "that we chose.",
    aside="Leaving out our own method, the" if "Consistent" in entries else "The",
    verdict=verdicts.get(kept.below(REORDERED), f"On the {counted(len(kept), 'site')} of this run"),
    rho=kept.mean,
    worst=singles.idxmax() if len(singles) else None,
    factor=singles.max(),
    changed=int((price.values > 1).sum()) if len(price) else None,
    sites=counted(len(price), "site"),
)

# %% [markdown]
# **Read on.** [Our own method](better-fusion.ipynb) measures these flaws from the pair, and allows
# for them. The paper is [PRISMABench](../references.md#PRISMABench).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** Shift the cube, and score the *truth* with $D_\lambda$. Does it still beat plain
# interpolation?

# %% tags=["answer"]
with report.answer():
    pairs = {"as given": scene, "shifted": studies.stressed(scene, kinds["shift"], seed)}
    distortion = {
        label: {
            name: ps.score(cube, pair, "D_lambda", device=device).D_lambda
            for name, cube in {
                "the truth": pair.reference,
                "EXP": ps.fuse(pair, "EXP", device=device),
            }.items()
        }
        for label, pair in pairs.items()
    }
    report.table(
        "shifted",
        pd.DataFrame(distortion).rename_axis("cube"),
        "D_λ on {scene}. It believes the stated registration, so under a shift it punishes a "
        "cube for putting things where they really are.",
        higher_is_better=False,
        scene=scene.name,
    )

# %% [markdown]
# **2. Implement.** You pick the method with the least error `before` the stress. Write the *cost*
# of that choice: its error `after`, over the least error after.


# %% tags=["exercise"]
def cost(before, after):
    ### BEGIN SOLUTION
    return after[before.argmin()] / after.min()
    ### END SOLUTION


# %% tags=["check"]
example = np.array([2.0, 1, 3])
passed = report.check(
    lambda: [cost(example, np.array([4.0, 6, 5])), cost(example, np.array([8.0, 2, 4]))],
    [1.5, 1],
    ([1.25, 2], "You picked the largest error. The winner has the smallest."),
    ([6, 2], "Compare with the best method after the stress, not with the error before it."),
    hint="`before.argmin()` is the place of the former winner.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** With all four stresses, which methods are still better than ignoring the PAN?

# %% tags=["answer"]
with report.answer():
    four = partial(studies.stressed, stress=scaled["all four"], seed=seed, pan_model=pan_model)
    floor = studies.run(chosen, ["EXP"], conditions={"all four": four}, **running).table("ERGAS")
    relative = table("all four").div(floor.EXP, axis=0)
    if (relative := relative.drop(columns="EXP", errors="ignore").dropna(axis=1, how="all")).empty:
        report.say("No method that uses the PAN met all four stresses.")
    else:
        report.table(
            "floor",
            relative.T,
            "ERGAS as a share of EXP's. Below 1, the PAN still helps.",
            higher_is_better=False,
        )
