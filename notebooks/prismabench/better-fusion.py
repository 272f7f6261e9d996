# %% [markdown]
# # A better fusion, and how to choose one
#
# Beyond the paper: a method without training that obeys the observation model as far as the pair
# itself does, and a way to pick a method for a scene with no truth.
#
# > **The paper says** that a good [fusion](../terms.md#Fusion), degraded again, gives back the
# > observed [cube](../terms.md#Cube) (Eq. 1), and that no one method suits every scene (§4.3). This
# > chapter builds on both.
# >
# > **You will learn** how kriging turns a blurred cube into a sharp one, why that can ring, and how
# > far a choice without a truth can be trusted. **Running time:** under a minute.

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
pan_model: str = "ideal"  # how a missing PAN is simulated {ideal, response, noise, blur, realistic}
# the rivals of Consistent: names, or your own as FILE.py:NAME {@fusion}
methods: list[str] = [
    "HySURE", "MF", "BT-H", "EXP", "GSA", "BDSD-PC", "PRACS", "AWLP", "MTF-GLP-FS", "MTF-GLP-HPM",
    "MTF-GLP-HPM-R", "SR-D", "TV",
]  # fmt: skip
network_steps: int = 200  # the budget of each network that trains in this run {1..}
retrain: bool = False  # train supervised networks on each scene, instead of using stored weights
published: bool = False  # train on the published schedules instead, which takes hours
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
from functools import partial

import numpy as np
import pandas as pd
from illposed import pansharpening as ps
from illposed import plots, report
from illposed.evidence import counted, effect, opposite
from illposed.pansharpening import studies
from scipy import ndimage
from scipy.sparse.linalg import LinearOperator, cg

report.begin(seed)
reading = {"max_bands": max_bands, "tile": tile, "window": window, "band_preset": band_preset}
reading |= {"bands": bands, "nodata": nodata, "variable": variable, "pan_model": pan_model}
reading["align"] = False  # each method is judged as published
chosen = ps.load_scenes(scenes, **reading, wavelengths=wavelengths, sensor=sensor, ratio=ratio)
report.describe_scenes(chosen)
OURS = ["Consistent"]
entries = {name: m for name, m in ps.find_methods(methods).items() if name not in OURS}
entries = entries or ps.find_methods(["EXP"])
running = {"network_steps": network_steps, "published": published, "device": device, "seed": seed}
running["pretrained"] = not retrain
scene = studies.with_truth(chosen.first())
DESIGNED_ON = ["indian-pines", "jasper-ridge", "los-angeles", "paris", "landsat7-city", "rotterdam"]


def held_out(values, **options):
    """Pooled over the sites on which nothing of ours was designed."""
    unseen = values.drop(DESIGNED_ON, errors="ignore")
    return effect(unseen, chosen.sites, **options)


def our_claim(text, found, ours, holds):
    data = ", ".join(found.values.index)
    evidence = "experiment" if len(found) else "none"
    report.claim(text, source="this project", ours=ours, holds=holds, evidence=evidence, data=data)


# %% [markdown]
# ## Which sharp image is the likeliest?
#
# The paper's Eq. 1 says that a good fusion $f$, degraded by $D$, gives back the observed cube $y$.
# Countless fine images do that. To choose among them, say which are likely: let $K$ be the
# covariance between fine pixels, and $\sigma^2$ the variance of whatever in $y$ breaks the model.
# The likeliest image is then
#
# $$\hat f = K D^\top \left(D K D^\top + \sigma^2 I\right)^{-1} y$$
#
# This is *kriging*. The [PAN](../terms.md#PAN) enters through $K$. If a band is locally a multiple
# of the PAN $p$, with a gain that drifts smoothly by the kernel $G$, then
# $K = p\,p^\top \odot G + G$.

# %%
x = np.arange(120)
pan = np.where(x // 17 % 2, 1.0, -1.0)  # fields with sharp borders
truth = 2 + pan * np.cos(x / 40)  # bright where the PAN is on the left, and dark on the right
D = np.exp(-0.5 * ((x - x[2::4, None]) / 2) ** 2)  # blur, and keep one pixel in four
D /= D.sum(axis=1, keepdims=True)
G = np.exp(-np.abs(x[:, None] - x) / 200)
K = np.outer(pan, pan) * G + G


def krige(y, variance):
    return K @ D.T @ np.linalg.solve(D @ K @ D.T + variance * np.eye(len(y)), y)


clean = D @ truth
flawed = clean + 0.1 * (-1) ** np.arange(len(clean))  # such as a trace of resampling

# %% tags=["bookkeeping"]
lines = {"truth": truth, "clean, σ² = 0": krige(clean, 0), "flawed, σ² = 0": krige(flawed, 0)}
lines["flawed, σ² = 0.03"] = krige(flawed, 0.03)
report.figure(
    plots.lines(pd.DataFrame(lines).rename_axis("fine pixel"), "value"),
    "A made-up line. Kriging finds the borders, and the gain's change of sign. A small flaw in the "
    "coarse data makes it ring, unless σ² allows for the flaw.",
)

# %% [markdown]
# On an image $K$ is far too large to write down. The library only ever applies it, as multiply,
# blur, multiply, and solves the system by conjugate gradients. That gives the same answer.


# %%
def covariance(v):
    fine = D.T @ v
    return D @ (pan * (G @ (pan * fine)) + G @ fine) + 0.03 * v


dual, _ = cg(LinearOperator((len(D), len(D)), covariance), flawed, rtol=1e-10)
assert np.allclose(K @ D.T @ dual, krige(flawed, 0.03))

# %% [markdown]
# ## How does that sharpen a cube?
#
# `Consistent` does this for the cube's leading principal components.
#
# 1. **Register.** Mask any clouds, and find the blur and the shift under which the bands best
# explain the degraded PAN. Move back a band that lies off the others; restore one that saturates.
# 2. **Trend.** Regress each component on a few *features* of the PAN, degraded as the cube was.
# 3. **Krige** what is left. $K$ has a term like the one above for each feature, among them ten soft
# classes of material, and a texture that is rougher where the PAN is busy. $\sigma^2$ is the part
# of the residual that is too fine to have passed through the optics.
# 4. **Guard.** Where the PAN is calm, soften any texture that it does not vouch for. Keep each
# pixel near the range of its neighbours in the cube. On clouds, and as far as the pair breaks the
# model, give way to classical methods.

# %%
stages = {
    "EXP": ps.fuse(scene, "EXP", device=device),
    "Consistent, one feature": ps.fuse(scene, "Consistent", device=device, nonlinear=False),
    "Consistent": ps.fuse(scene, "Consistent", device=device),
}
report.compare_cubes(stages, scene, "Consistent on {name}.", name=scene.name)

# %% tags=["bookkeeping"]
stage_scores = pd.DataFrame({k: ps.score(v, scene, device=device) for k, v in stages.items()}).T
report.score_table("stages", stage_scores, "Consistent on {name}.", name=scene.name)
report.source(ps.METHODS["Consistent"])

# %% [markdown]
# ## Is it safe on real pairs?
#
# A simulation flatters any method that knows the forward model. Real pairs do not obey one, and at
# full resolution they have no truth. But ringing can be measured without one. **Ripple** is a
# fusion's fine texture in the 40% of the pixels where the PAN is calmest, as a multiple of that of
# MTF-GLP-FS, which adds the PAN's detail and no other. We ask for at most 1.3.
#
# The guard of step 4 aims at this very number, so look at the pictures too: zoom into a calm area,
# and flip between the two methods.


# %%
def calibration(trial):
    found, given = trial.fused.attrs, trial.scene
    down, right = np.subtract(found.get("phase", np.nan), given.phase)
    row = {"stated gain": given.sensor.mtf_gain, "gain used": found.get("mtf_gain")}
    row |= {"shift down": down, "shift right": right, "unexplained": found.get("unexplained")}
    return row | {
        "classical share": found.get("classical_share"),
        "notes": " ".join(found["notes"]),
    }


real = chosen.select(chosen.facts().query("not simulated").index)
found = studies.run(real, OURS, [studies.checks, calibration], may_be_empty=True, **running)
safety = found["FR"].droplevel("method")
if len(safety) and pd.notna(worst := safety["ripple"].max()):
    report.say(
        "The highest ripple on {pairs} is {worst:.2f}, and at most {negative:.1%} of the pixels "
        "are negative.",
        pairs=counted(len(safety), "pair"),
        worst=worst,
        negative=safety["negative share"].max(),
    )

# %% tags=["bookkeeping"]
report.left_out(found.failures)
if len(safety):
    for pair in filter(report.may_picture, real):
        cubes = {name: ps.fuse(pair, name, device=device) for name in ["MTF-GLP-FS", *OURS]}
        report.compare_cubes(cubes, pair, "{name}, at full resolution.", name=pair.name)
    report.table(
        "ripple",
        safety[["ripple"]].assign(**{"negative, %": 100 * safety["negative share"]}),
        "Ripple, and negative pixels in percent.",
        higher_is_better=False,
        digits=2,
    )
    report.table(
        "calibration",
        safety.loc[:, "stated gain":],
        "What the calibration found. The MTF gain is the contrast kept at the cube's finest scale, "
        "relative to the PAN; shifts are in PAN pixels; `unexplained` is the share of the PAN's "
        "edges that the bands do not account for. The classical share is how much of the result "
        "comes from classical methods.",
        digits=2,
    )
else:
    report.note("This run has no real pair, so nothing here tests safety.")

# %% [markdown]
# ## Is it accurate?
#
# Its constants were fitted on three simulated sites and three real pairs, which the table marks.
# Only the other scenes count, though its thresholds for clouds, noise and halos were set with all
# the open scenes in view. A real pair gets a truth from [Wald's protocol](../terms.md#RR).
# Every rival runs under the stated sensor and under our calibration, and keeps its better score.


# %%
def against_rivals(pairs, conditions):
    """The ERGAS of Consistent and of its best rival, for each (condition, scene)."""
    helped = {k: lambda s, make=make: with_help(make(s)) for k, make in conditions.items()}
    stated = studies.run(pairs, [*entries.values(), *OURS], conditions=conditions, **running)
    theirs = studies.run(pairs, entries.values(), conditions=helped, may_be_empty=True, **running)
    report.left_out(stated.failures)
    errors = stated.rows.ERGAS.unstack("method", sort=False)
    calibrated = theirs.rows.reindex(columns=["ERGAS"]).ERGAS.unstack("method", sort=False)
    rivals = errors.drop(columns=OURS).join(calibrated.add_suffix(", calibrated")).fillna(np.inf)
    table = errors[OURS].assign(
        **{"best rival": rivals.min(axis=1), "which": rivals.idxmin(axis=1)}
    )
    return table.replace(np.inf, np.nan).rename_axis(columns=None)


def with_help(pair):
    found = studies.calibrated(pair)
    agrees = abs(found.sensor.mtf_gain - pair.sensor.mtf_gain) <= 0.002
    return pair if agrees and np.allclose(found.phase, pair.phase, atol=0.01) else found


versus = against_rivals(chosen, {"RR": studies.with_truth}).loc["RR"]
share = held_out(versus["Consistent"] / versus["best rival"], ratio=True)

# %% tags=["bookkeeping"]
versus["designed on"] = np.where(versus.index.isin(DESIGNED_ON), "yes", "")
report.table(
    "versus",
    versus,
    "ERGAS; lower is better. The rivals: {names}.",
    higher_is_better=False,
    names=list(entries),
)
axis = "Consistent's ERGAS as a share, on held-out sites"
report.effects("shares", {"best rival": share}, axis, threshold=1)

# %%
losses = [f"{s} by {100 * (v - 1):.1f}%" for s, v in share.values.items() if v > 1]
lost = f"it loses on {', '.join(losses) or 'none'}"
our_claim(
    "On sites that it was not designed on, Consistent has less error than the best rival there.",
    share,
    f"The share is {share.text('.3f')}." + (f" Without stress, {lost}." if len(share) else ""),
    opposite(share.exceeds(1, matters=0.02)),
)

# %% [markdown]
# ### Under stress
#
# The stresses of [the last chapter](stress-tests.ipynb), on the scenes whose truth is known. A
# share above 1 is a loss.

# %%
full = studies.Stress(noise=0.2, blur=0.5, leak=0.5, shift=0.5, clouds=0.2, drift=0.5)
stresses = {
    name: partial(studies.stressed, stress=stress, seed=seed, pan_model=pan_model)
    for name, stress in full.each_and_all().items()
}
known = list(chosen.facts().query("has_truth").index) or [scene.name]
strained = (
    against_rivals(chosen.select(known), stresses).swaplevel().rename_axis(["scene", "stress"])
)
strained["share"] = strained["Consistent"] / strained["best rival"]
by_stress = {k: effect(strained.share[:, k], chosen.sites, ratio=True) for k in stresses}

# %% tags=["bookkeeping"]
report.effects(
    "stress-shares",
    by_stress,
    "Consistent's ERGAS as a share of the best rival's",
    "Design scenes included. It loses {lost} of these {settings}.",
    threshold=1,
    lost=int((strained.share > 1).sum()),
    settings=counted(len(strained), "setting"),
)

# %%
worst = strained.share.fillna(0).idxmax()
report.say(
    "Consistent loses {lost} of {settings}. Its worst share is {share:.2f}, on {scene} under "
    "{stress}.",
    lost=int((strained.share > 1).sum()),
    settings=counted(len(strained), "setting"),
    share=strained.share[worst],
    scene=worst[0],
    stress=worst[1],
)

# %% tags=["bookkeeping"]
lead = 1 - strained.share.unstack("stress", sort=False)
report.figure(
    plots.heatmap(lead, limits=(-0.5, 0.5)),
    "The share of the best rival's error that Consistent saves. Red is a loss.",
)
report.table(
    "stressed", strained, "ERGAS under each stress.", higher_is_better=False, folded="Every setting"
)

# %% [markdown]
# ## Does it know where it is wrong?
#
# Kriging also gives a variance: the texture that the cube cannot see, and the doubt about the local
# gains. `ps.error_map` turns an approximation of it into an expected error for each pixel. A fair
# control is the PAN's own detail, since every method errs at edges.

# %%
expected = ps.error_map(scene, device=device)
actual = np.sqrt(np.square(stages["Consistent"] - scene.reference).mean("band"))
report.figure(
    plots.images({"true": actual, "expected": expected}, cmap="magma", width=300),
    "The RMS error over the bands on {name}, on one scale.",
    taken_from=scene,
    name=scene.name,
)


# %%
def skill_of_map(trial):
    pair, r = trial.scene, trial.scene.ratio
    pan = pair.pan.fillna(pair.pan.mean()).values
    detail = pan - ndimage.gaussian_filter(pan, r / 2, radius=int(np.ceil(1.5 * r)))
    images = {
        "true": np.sqrt(np.square(trial.fused.values - pair.reference.values).mean(axis=0)),
        "map": ps.error_map(pair, device=device).values,
        "detail": ndimage.uniform_filter(detail**2, r + 1),
    }
    pixels = pd.DataFrame({key: image.ravel() for key, image in images.items()}).dropna()
    squares, rho = pixels.astype(float) ** 2, pixels.corr("spearman").true
    worst = squares.nlargest(max(1, len(squares) // 10), "map")
    return {
        "map's ρ": rho["map"],
        "PAN detail's ρ": rho["detail"],
        "error in the worst tenth": worst.true.sum() / squares.true.sum(),
        "expected / true": np.sqrt(squares["map"].sum() / squares.true.sum()),
    }


maps = studies.run(chosen, OURS, [skill_of_map], {"RR": studies.with_truth}, **running)
maps = maps["RR"].droplevel("method")

# %% tags=["bookkeeping"]
report.table(
    "error-maps",
    maps.rename_axis("scene"),
    "Spearman's ρ with the true error, pixel by pixel; the share of the squared error in the tenth "
    "of the pixels that the map ranks worst; and the expected RMS error over the true one.",
    digits=2,
)

# %%
skill = {name: held_out(maps[name]).within(-1, 1) for name in ("map's ρ", "PAN detail's ρ")}
report.effects("error-skill", skill, "Spearman's ρ with the true error, on held-out sites")
lead = held_out(maps["map's ρ"] - maps["PAN detail's ρ"])
our_claim(
    "On held-out sites, the error map ranks the pixels' errors better than the PAN's detail does.",
    lead,
    f"Its ρ is higher by {lead.text()}. The expected error over the true one is "
    f"{held_out(maps['expected / true'], ratio=True).text()}.",
    lead.exceeds(0, matters=0.02),
)

# %% [markdown]
# ## Which method for my scene?
#
# A fusion's error has a coarse part and a fine part. The coarse part can be measured: the
# **misfit** is the [ERGAS](../terms.md#ERGAS) between the degraded fusion and the cube, under the
# calibrated blur and shift. The fine part cannot, so the method **rehearses** under Wald's protocol
# on the scene itself. `illposed compare` recommends `Consistent` whenever that takes part. Among
# other methods it sets aside those with artefacts, and takes the lowest
#
# $$\text{risk} = \sqrt{(4 \cdot \text{misfit})^2 + \text{rehearsal}^2}$$
#
# Where the truth is known, a choice has a **regret**: by how many percent its ERGAS exceeds the
# best. We try the rule with `Consistent` and without it.


# %%
def regret(rows):
    """Of three rules, on one scene. If all methods are set aside, the lowest risk is charged."""
    advice, rows = studies.recommend(rows), rows.droplevel("scene").dropna(subset="ERGAS")
    risk = np.hypot(4 * rows.misfit, rows.rehearsal)
    assert np.allclose(risk, advice.table.risk[risk.index], atol=1e-8, equal_nan=True)
    lowest = {"recommendation": risk, "QNR": -rows.QNR, "RR": rows.rehearsal, "best": rows.ERGAS}
    choice = {rule: v.idxmin() if v.notna().any() else None for rule, v in lowest.items()}
    choice["recommendation"] = advice.method or choice["recommendation"]
    excess = 100 * (rows.ERGAS / rows.ERGAS.min() - 1)
    row = {rule: excess.get(choice[rule], np.nan) for rule in RULES}
    return pd.Series(row | {"recommended": choice["recommendation"], "best": choice["best"]})


RULES, measures = ["recommendation", "QNR", "RR"], [studies.scores, studies.checks]
found = studies.run(
    chosen, [*OURS, *entries.values()], measures, {"RR": studies.with_truth}, **running
)
trials = {"with ours": found["RR"], "without ours": found["RR"].drop(OURS, level="method")}
regrets = {k: rows.groupby("scene", sort=False).apply(regret) for k, rows in trials.items()}

# %%
for label, table in regrets.items():
    by_rule = {rule: held_out(table[rule]).within(0, np.inf) for rule in RULES}
    name = label.replace(" ", "-")
    report.effects(f"regret-{name}", by_rule, f"Regret in percent, {label}", threshold=3)
    report.table(
        f"choices-{name}", table, "Each rule's regret, {k}.", folded="The choices", k=label
    )
    ours, *others = by_rule.values()
    if len(ours):
        report.say(
            "On held-out sites and {label}, the recommendation's regret is {ours}. By QNR it is "
            "{qnr}, and by RR alone {rr}.",
            label=label,
            ours=ours.text(".1f", "%"),
            qnr=others[0].text(".1f", "%"),
            rr=others[1].text(".1f", "%"),
        )

# %% tags=["bookkeeping"]
report.left_out(found.failures)
report.source(studies.checks, studies.recommend)

# %% [markdown]
# ## What we found

# %% tags=["bookkeeping"]
report.sum_up()

# %% [markdown]
# **Read on.** [Learn the operator, then use it](../trust-paper/better-recovery.ipynb) has the same
# idea for the second paper. The rivals are reviewed by [Ciotola and
# others](../references.md#Ciotola-2024).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** On the made-up line, what does a very large $\sigma^2$ do? And which one suits the
# flawed data best?

# %% tags=["answer"]
with report.answer():
    variances = pd.Index(np.logspace(-4, 1, 21), name="σ²")
    costs = pd.DataFrame(
        {"flawed": [np.std(krige(flawed, v) - truth) for v in variances]}, variances
    )
    report.figure(
        plots.lines(costs, "error", logx=True),
        "The best is {best:.2g}. Less lets it ring, and more makes it ignore the cube.",
        best=costs.flawed.idxmin(),
    )

# %% [markdown]
# **2. Implement.** Write the smallest change to a fine line `f` after which it obeys Eq. 1,
# $D f = y$. It is kriging with $K = I$ and $\sigma^2 = 0$, applied to what `f` leaves of `y`.


# %% tags=["exercise"]
def obey(f, y, D):
    ### BEGIN SOLUTION
    return f + D.T @ np.linalg.solve(D @ D.T, y - D @ f)
    ### END SOLUTION


# %% tags=["check"]
example = np.array([[0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5]])
passed = report.check(
    lambda: obey(np.array([0.0, 2, 1, 1]), np.array([2.0, 3]), example),
    [1, 3, 3, 3],
    ([0.5, 2.5, 2, 2], "Dᵀ alone goes only part of the way. Solve with D Dᵀ first."),
    ([2, 2, 3, 3], "That throws away the detail of f. Correct only y − D f, and add it to f."),
    hint="Put K = I in the equation for kriging, and y − D f in the place of y.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** Shift the cube by a third of a pixel. How closely does the calibration find that,
# and what does it cost to turn it off?

# %% tags=["answer"]
with report.answer():
    moved = studies.stressed(scene, studies.Stress(shift=1 / 3), seed)
    offset = np.subtract(studies.calibrated(moved).phase, scene.phase) / scene.ratio
    report.say("It finds {offset:.3f} pixels down and across.", offset=offset.tolist())
    both = [ps.fuse(moved, "Consistent", device=device, calibrated=on) for on in (True, False)]
    cost = [ps.score(fused, moved, "ERGAS", device=device).ERGAS for fused in both]
    report.say("ERGAS is {on:.3f} with calibration and {off:.3f} without.", on=cost[0], off=cost[1])
