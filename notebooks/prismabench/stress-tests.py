# %% [markdown]
# # Stress tests
#
# The paper blames the gap between synthetic and real on noise, blur, spectral response and
# misregistration. Here we add each one to scenes whose truth is known, and watch what it does to
# errors and ranks.
#
# > **The paper says** that a lead under ideal conditions can be lost to noise, blur, spectral
# > mismatch and misregistration. It proposes such tests, and runs none (§1, §6).
# >
# > **You will learn** which imperfection hurts which family of methods, and whether it makes the
# > protocols disagree. **Running time:** under a minute.

# %% tags=["parameters"]
# data sets, files, folders or a saved selection {@scenes}
scenes: list[str] = ["indian-pines"]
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
# the methods to stress: names, or your own as FILE.py:NAME {@fusion}
methods: list[str] = [
    "HySURE", "MF", "BT-H", "EXP", "GSA", "BDSD-PC", "PRACS", "AWLP", "MTF-GLP-FS",
    "MTF-GLP-HPM", "MTF-GLP-HPM-R", "SR-D", "TV", "Consistent",
]  # fmt: skip
noise: float = 0.2  # at full strength, as a share of each image's deviation {0..10}
blur: float = 0.5  # how much wider the cube's blur is than stated {-0.5..1}
leak: float = 0.5  # the share of the PAN that comes from beyond its stated range {0..1}
shift: float = 0.5  # of the cube against the PAN, in HS pixels {-2..2}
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
# The ideal simulation is $Y = \mathcal D \mathcal B X$ and $P = \mathcal R X$. A real instrument
# is closer to
#
# $$Y = \mathcal D\, \mathcal S\, \mathcal B' X + n_Y, \qquad P = \mathcal R' X + n_P$$
#
# with noise $n$, a wider blur $\mathcal B'$, a [PAN](../terms.md#PAN) response $\mathcal R'$ that
# leaks into the infrared, and a shift $\mathcal S$. The methods are not told. Our `Consistent`
# measures the blur and the shift, and the others assume the ideal instrument. A real pair is first
# degraded by [Wald's protocol](../terms.md#RR), which gives it a truth; the stress comes on top of
# its own flaws. Take the shift first, and fuse the shifted pair.

# %%
part = scene.middle()
moved = studies.stressed(part, studies.Stress(shift=shift))  # the cube moves; PAN and truth stay

cubes = {
    f"{method}, {label}": ps.fuse(pair, method, device=device)
    for method in ("MTF-GLP-FS", "GSA")
    for label, pair in (("shifted", moved), ("aligned", part))
}
assert np.array_equal(moved.pan, part.pan)
report.compare_cubes(cubes, part, "The cube is moved by {shift:g} of its pixels.", shift=shift)

# %% [markdown]
# Flip between a shifted [fusion](../terms.md#Fusion) and the truth. Multiresolution analysis adds
# the PAN's edges beside those of the [cube](../terms.md#Cube), and the picture smears. Component
# substitution, such as GSA, replaces the cube's brightness by the PAN's, so it suffers less.
#
# Whole scenes have two more flaws, which the paper does not name. Clouds move between the two
# images, and the shift drifts over the scene. Under clouds, only clear ground is scored. Here are
# all six flaws together. The slider shows the paper's four, each flaw alone, and then none.

# %%
kinds = studies.Stress(noise, blur, leak, shift, clouds, drift).each_and_all()

# %% tags=["bookkeeping"]
frames, ground = {}, tuple(np.nanpercentile(scene.pan, [1, 99]))  # clouds would turn it black
for name, kind in reversed({"none": studies.Stress(), **kinds}.items()):
    pair = studies.stressed(scene, kind, seed, pan_model)
    frames[name] = [
        plots.image(studies.false_colour(pair.hs, scene), f"cube: {name}", width=300),
        plots.image(pair.pan, f"PAN: {name}", ground, width=300),
    ]
report.figure(
    plots.slider("stress", frames), "{s}, at full strength.", taken_from=scene, s=scene.name
)
report.source(studies.stressed)

# %% [markdown]
# ## What does each flaw cost?
#
# A network without stored weights trains anew for every scene and stress, so networks meet only
# the stresses named in `network_stresses`, at the greatest strength.


# %%
def under(stresses, names, pairs=chosen, model=pan_model):
    """The scores of those methods, with a row for each (stress, scene, method)."""
    flawed = partial(studies.stressed, seed=seed, pan_model=model)
    conditions = {kind: partial(flawed, stress=stress) for kind, stress in stresses.items()}
    found = studies.run(pairs, [entries[n] for n in names], conditions=conditions, **running)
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


# %%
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
        "Networks: {names}. They ran without stress and under: {kinds}. On {budget}, {n} of those "
        "{all} converged.",
        names=networks,
        kinds=[kind for kind in kinds if kind in network_stresses],
        budget=budget,
        n=int(trained.converged.sum()),
        all=counted(len(trained), "run"),
    )
report.table(
    "runs", runs, "Every run.", higher_is_better={"ERGAS": False, "D_lambda": False}, folded=True
)

# %% [markdown]
# First, how much each stress changes the error. A leak need not hurt: it also shows the PAN some
# detail of bands that it could not see.

# %%
grown = {kind: growth(calm[steady], table(kind)[steady]) for kind in kinds}

# %% tags=["bookkeeping"]
report.effects(
    "growth",
    grown,
    "ERGAS under stress ÷ ERGAS without",
    "The median of {names}, at the greatest strength.",
    threshold=1,
    logx=True,
    names=steady,
)


def pooled(errors):
    """Each method's geometric mean over sites, if it finished on every scene."""
    return errors.dropna(axis=1).apply(lambda column: effect(column, sites, ratio=True).mean)


# %% tags=["bookkeeping"]
if len(levels) > 1:
    curves = {0.0: pooled(calm)} | {s: pooled(table("all four", level=s)) for s in levels}
    curves = pd.DataFrame(curves).T.rename_axis("strength").filter(items=steady).dropna(axis=1)
    report.figure(plots.lines(curves, "ERGAS", "all four"), "Pooled over sites.")

summary = pd.DataFrame({"ideal": pooled(calm)} | {kind: pooled(table(kind)) for kind in kinds})
effort = runs.xs("none", level="stress").groupby("method")
effort = effort.agg({"steps": "mean", "converged": "all", "seconds": "mean"})
report.table(
    "errors",
    summary.reindex(list(entries)).rename_axis("method").join(effort),
    "ERGAS without stress (“ideal”) and at the greatest strength: the geometric mean over the "
    "sites of {names}. A dash was not run, or failed somewhere. Steps and time are without stress.",
    best=dict.fromkeys(summary, False),
    names=list(calm.index),
)

# %% [markdown]
# ## Does the simulated PAN's kind matter?
#
# A simulated PAN can also be changed at its source. A *realistic* one has a response curve,
# noise and its own blur. These are meant as the flaws of a sound instrument, and not as stresses.
# It is compared with the ideal PAN, whatever `pan_model` is.

# %%
simulated, by_model = chosen.select(runs.index[runs.simulated].unique("scene")), {}
for model in ("ideal", "realistic"):
    if len(rows := under({"none": studies.Stress()}, steady, simulated.with_pan(model), model)):
        by_model[model] = rows.ERGAS["none"].unstack("method", sort=False)

if len(by_model) < 2:
    report.say("No scene here has a simulated PAN, and a real one cannot be changed.")
else:
    report.say(
        "The realistic PAN multiplies the median method's ERGAS by {factor}. Between the two "
        "rankings, Spearman's ρ is {rho}.",
        factor=growth(*by_model.values()).text(),
        rho=agreement(*by_model.values()).text(),
    )

# %% [markdown]
# ## Does the gap appear?
#
# Let the run without stress play the synthetic benchmark, and the stressed one the real world.
# Unlike in the real world, we know the truth in both. So we can ask two things. Does the
# benchmark's ranking still predict the *true error*? And does it predict
# [$D_\lambda$](../terms.md#Spectral-distortion), which is what the paper compares it with?
#
# The paper gives no sizes for these imperfections, so the strengths are ours, and so are the
# thresholds. Intervals are over sites, for this list of methods.

# %%
REORDERED, COLLAPSED = 0.9, 0.5  # Spearman's ρ below these

# Spearman's ρ is the ordinary correlation of the ranks; here on the first scene.
both = pd.DataFrame({"before": calm.iloc[0], "after": table("all four").iloc[0]}).dropna()
if not math.isnan(rho := rhos(calm, table("all four")).iloc[0]):
    assert math.isclose(rho, both.before.rank().corr(both.after.rank()), abs_tol=1e-9)
    caption = "Ranks by ERGAS on the first scene, without and with all four. ρ is {rho:.2f}."
    report.figure(plots.slopes(both.rank()), caption, rho=rho)

# %% [markdown]
# Level lines would mean that the benchmark predicts the stressed world. Now every scene and stress.

# %%
to_error = {kind: agreement(calm, table(kind)) for kind in kinds}
to_index = {kind: agreement(calm, table(kind, "D_lambda")) for kind in ["none", *kinds]}
regret = {kind: regret_of(calm, table(kind)) for kind in kinds}

# %% tags=["bookkeeping"]
caption = "ERGAS without stress against {what} under each, over all methods that met it."
report.effects("gap", to_error, "Spearman's ρ", caption, threshold=REORDERED, what="ERGAS")
report.effects("gap-index", to_index, "Spearman's ρ", caption, threshold=COLLAPSED, what="D_λ")
caption = "What it costs to trust the method that won on that scene without stress."
report.effects("regret", regret, "its ERGAS ÷ the best ERGAS", caption, threshold=1, logx=True)

# %% tags=["bookkeeping"]
met = table("all four").dropna(axis=1, how="all").columns


def grounds(column, ours):
    if not len(judged := rhos(calm, table("all four", column)).dropna().index):
        return {"ours": "It needs three methods whose scores differ.", "evidence": "none"}
    steps = network_steps if met.isin(networks).any() else None
    basis = report.fusion_basis(chosen.select(judged), steps, published)
    basis |= {"evidence": "stand-in", "departures": [*basis["departures"], "simulated stresses"]}
    pairs = chosen.select(judged).kinds()
    return basis | {"ours": f"{ours} It rests on {counted(len(met), 'method')} and {pairs}."}


# %%
kept, seen = to_error["all four"], to_index["all four"]
ours = f"With all four, ρ with the ranking without stress is {kept.text()}. The former winner's "
ours += f"error is the best one's times {regret['all four'].text()}."
report.claim(
    "A lead under ideal conditions can be lost under noise, blur, mismatch and misregistration.",
    source="PRISMABench §1",
    theirs=f"Argued, not measured; we read it as ρ below {REORDERED}",
    holds=kept.below(REORDERED),
    **grounds("ERGAS", ours),
)

# %%
fall = effect(to_index["none"].values - seen.values)  # or it may have been that low all along
ours = f"ERGAS without stress against D_λ: ρ = {seen.text()} with all four, and "
ours += f"{to_index['none'].text()} with none. It falls by {fall.text()}."
if len(seen):
    report.say("{ours}", ours=ours)

# %% [markdown]
# ## What we found

# %% tags=["bookkeeping"]
report.sum_up()

# %% [markdown]
# **Read on.** [A better fusion](better-fusion.ipynb) measures these flaws from the pair, and allows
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
        "cube for "
        "putting things where they really are.",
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
