# %% [markdown]
# # Does our method, Consistent, fuse better?
#
# A good sharpened image, blurred and shrunk again, should give back the coarse image that the
# satellite took. Most methods never check that. `Consistent` is built on it, and needs no training.

# %% [markdown]
# > **The paper says** that a good [fusion](../terms.md#Fusion), degraded again, gives back the
# > observed [cube](../terms.md#Cube) (Eq. 1), and that no one method suits every scene (§4.3). This
# > chapter builds on both.
# >
# > **You will learn** how `Consistent` works, step by step, when to use it, and when not. **Running
# > time:** under a minute.

# %% tags=["main-parameters"]
# data sets, files, folders or a saved selection {@scenes}
scenes: list[str] = ["indian-pines", "landsat"]
# the rivals of Consistent: names, or your own as FILE.py:NAME {@fusion}
methods: list[str] = [
    "HySURE", "MF", "BT-H", "EXP", "GSA", "BDSD-PC", "PRACS", "AWLP", "MTF-GLP-FS", "MTF-GLP-HPM",
    "MTF-GLP-HPM-R", "SR-D", "TV",
]  # fmt: skip
pan_model: str = "ideal"  # how a missing PAN is simulated {ideal, response, noise, blur, realistic}
ratio: int = 0  # for files that leave it open; a simulated pair gets 6 {0..}
max_bands: int = 34  # evenly spaced bands to keep; 0 keeps all {0..}
tile: int = 300  # side of the richest square to use, in PAN pixels; 0 for the whole {0..}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `ratio` to `3`. The simulated coarse pixels are half as wide, so look in the
# picture of the steps how the miss and the correction change.

# %% tags=["parameters"]
window: list[int] = []  # or a part of your choice: row, column, height, width in HS pixels {0..}
band_preset: str = "paper"  # which bands of a PRISMA product {paper, all}
bands: str = ""  # the bands to use, by number from 1 or by name, as in 1-7,9 {@bands}
nodata: str = ""  # the fill value, for files that do not state it; or none {@nodata}
variable: str = ""  # the arrays' names in a file: CUBE, or CUBE,PAN, or CUBE,PAN,TRUTH
wavelengths: str = ""  # for a cube that states none {@wavelengths}
sensor: str = ""  # for files that do not name theirs {@sensor}
network_steps: int = 200  # the budget of each network that trains in this run {1..}
retrain: bool = False  # train supervised networks on each scene, instead of using stored weights
published: bool = False  # train on the published schedules instead, which takes hours
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
from functools import partial

import numpy as np
import pandas as pd
import torch
from illposed import pansharpening as ps
from illposed import plots, report
from illposed.evidence import counted, effect, opposite
from illposed.pansharpening import studies
from scipy import ndimage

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
# ## How does it work?
#
# We have a coarse band $Y$, and the sharp grey [PAN](../terms.md#PAN) $P$. Write
# $\mathcal D \mathcal B$ for what the colour camera does: it blurs, and keeps few pixels.
# `Consistent` makes a first guess from the PAN, sees how that guess misses $Y$, and corrects it in
# one step.

# %% tags=["bookkeeping"]
report.diagram(
    {
        "sharp PAN P": (0, 0, "grey"),
        "1. Guess T": (1, 0, "the PAN, rescaled"),
        "2. Miss M": (2, 0.8, "Y − blurred T"),
        "coarse band Y": (0, 0.8, "one colour"),
        "3. Correction C": (3, 0.8, "sharp; blurs to M"),
        "result F": (4, 0, "T + C"),
    },
    [
        ["sharp PAN P", "1. Guess T", "2. Miss M", "3. Correction C", "result F"],
        ["coarse band Y", "1. Guess T"],
        ["coarse band Y", "2. Miss M"],
        ["1. Guess T", "result F"],
    ],
    "The three steps of Consistent, for one band.",
)
part = scene.middle(12)
spectra = part.reference.values.reshape(len(part.hs), -1)
likeness = pd.DataFrame(spectra.T).corrwith(pd.Series(part.pan.values.ravel())).fillna(1)
band = int((likeness - 0.6).abs().argmin())  # one that follows the PAN only in part
Y, P, truth = (v.values.astype(float) for v in (part.hs[band], part.pan, part.reference[band]))
R, gain, phase = part.ratio, part.sensor.mtf_gain, part.phase


def DB(images):
    return ps.degrade(torch.from_numpy(images), R, gain, phase).numpy()


def enlarged(image):
    return ps.interpolate(torch.from_numpy(image), R, phase).numpy()


# For each coarse pixel, the weight that it gives to every fine pixel.
blur = partial(ps.degrade, ratio=R, gain=gain, phase=phase)
footprints = torch.autograd.functional.jacobian(blur, torch.from_numpy(P)).flatten(0, 1).numpy()

# %% [markdown]
# 1. **Guess** that the band is the PAN with another brightness and contrast: $T = c + g P$. The
#    numbers $c$ and $g$ come from a straight-line fit of $Y$ to the blurred PAN.
# 2. **Measure the miss**, $M = Y - \mathcal D \mathcal B T$. It is large where the band and the PAN
#    disagree, as on plants, which are bright only in the infrared.
# 3. **Correct.** Many sharp images blur to $M$, so we must say which are likely. Each coarse pixel
#    $j$ gets one pattern $K_j$. That is a smooth bump around it, which changes the local
#    brightness, plus a bump times the PAN's fine detail, which changes the local contrast. We solve
#    for the amounts $w_j$ that remove the miss:
#
# $$C = \sum_j w_j K_j, \qquad (S + \sigma^2 I)\, w = M, \qquad F = T + C$$
#
# Column $j$ of the matrix $S$ is the pattern as the camera would see it,
# $\mathcal D \mathcal B K_j$, so $S w$ is the blurred correction. The small number $\sigma^2$ is
# added along its diagonal ($I$ is the identity matrix). It allows for noise in $Y$, which an exact
# fit would magnify. Statisticians call this step *kriging*. In the code, `footprints[j]` marks the
# fine pixels that coarse pixel $j$ sees.


# %%
def smooth(images):
    return ndimage.gaussian_filter(images, R, axes=(-2, -1))


line = np.stack([DB(np.ones_like(P)).ravel(), DB(P).ravel()], axis=1)
c, g = np.linalg.lstsq(line, Y.ravel())[0]
T = c + g * P  # 1. the guess
M = Y - DB(T)  # 2. the miss

detail = P - enlarged(DB(P))
detail /= detail.std() + 1e-30
K = smooth(footprints) + detail * smooth(detail * footprints)  # (coarse pixel, y, x)
S = DB(K).reshape(M.size, M.size).T


def corrected(variance):
    w = np.linalg.solve(S + variance * np.eye(M.size), M.ravel())  # 3. the amounts
    return T + np.tensordot(w, K, 1)


F = corrected(1e-3 * S.max())
assert np.linalg.norm(Y - DB(F)) <= np.linalg.norm(M) + 1e-9 * np.linalg.norm(Y)

# %% tags=["bookkeeping"]
whole = ps.fuse(part, "Consistent", device=device).values[band]
limits, reach = tuple(np.percentile(truth, [1, 99])), float(abs(M).max()) or 1.0
grey, signed = partial(plots.image, limits=limits), {"limits": (-reach, reach), "cmap": "RdBu"}
pattern = K[M.size // 2 + M.shape[1] // 2]
one = plots.image(pattern / abs(pattern).max(), "one pattern K", (-1, 1), "RdBu")
misses = [np.sqrt(np.mean((v - truth) ** 2)) for v in (enlarged(Y), T, F, whole)]
report.figure(
    [
        *(grey(Y, "coarse band Y"), plots.image(P, "sharp PAN P"), grey(T, "1. guess T")),
        *(
            plots.image(M, "2. miss M", **signed),
            one,
            plots.image(F - T, "3. correction C", **signed),
        ),
        *(grey(F, "result F = T + C"), grey(truth, "the truth")),
    ],
    "Each step, on one band ({band}) of {name}. Blue is positive and red negative. The root mean "
    "square error is {plain:.3g} for Y merely enlarged, {guess:.3g} for the guess, {result:.3g} "
    "for the result, and {full:.3g} for the full method.",
    taken_from=scene,
    band=part.band_label(band),
    name=scene.name,
    **dict(zip(("plain", "guess", "result", "full"), misses, strict=True)),
)
report.source(ps.METHODS["Consistent"])

# %% [markdown]
# The full method takes the same three steps, but not band by band. Neighbouring bands are alike, so
# it sharpens a few mixtures of them, from which all the others follow. It adds three things:
#
# - **It measures the sensor first:** it looks for the blur and the shift between the cameras under
#   which the bands best explain the PAN. It estimates $\sigma^2$ too.
# - **It has more patterns.** Besides the PAN, it uses the PAN's slopes, two sharpened copies of it,
#   five brightness ranges of it, and ten maps of pixels with a similar colour, such as roofs or
#   grass.
# - **It has guards.** It keeps each pixel near the range of its coarse neighbours, and smooths
#   texture where the PAN shows none. On clouds, or where the two images do not fit together, it
#   hands over to classical methods.
#
# ## Is it accurate?
#
# We compare its error, [ERGAS](../terms.md#ERGAS), with that of the best classical method on each
# [site](../terms.md#Site). Every rival runs both with the stated sensor and with the one that we
# measured, and keeps its better score, so the rivals are stronger here than in the stress tests.
# The constants of `Consistent` were fitted on six scenes, so only the others count. Its thresholds
# for clouds and noise, though, were set with all the open scenes in view.


# %% tags=["evidence"]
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
shares = versus["Consistent"] / versus["best rival"]
share, overall = held_out(shares, ratio=True), effect(shares, chosen.sites, ratio=True)

full = studies.Stress(noise=0.2, blur=0.5, leak=0.5, shift=0.5, clouds=0.2, drift=0.5)
stresses = {
    name: partial(studies.stressed, stress=stress, seed=seed, pan_model=pan_model)
    for name, stress in full.each_and_all().items()
}
known = list(chosen.facts().query("has_truth").index) or [scene.name]
strained = against_rivals(chosen.select(known), stresses).swaplevel()
strained = strained.rename_axis(["scene", "stress"])
strained["share"] = strained["Consistent"] / strained["best rival"]
by_stress = {k: effect(strained.share[:, k], chosen.sites, ratio=True) for k in stresses}

report.effects(
    "shares",
    {"sites it was not designed on": share} | by_stress,
    "Consistent's error ÷ the best rival's",
    "Left of the line, Consistent wins. The rows with [a flaw](stress-tests.ipynb) include the "
    "scenes that it was designed on.",
    threshold=1,
)
versus["designed on"] = np.where(versus.index.isin(DESIGNED_ON), "yes", "")
for name, table, title in (("versus", versus, "scene"), ("stressed", strained, "flaw")):
    options = {"higher_is_better": False, "folded": f"Each {title}'s best rival"}
    report.table(name, table, "ERGAS. The rivals: {names}.", names=list(entries), **options)
losses = [f"{s} by {100 * (v - 1):.1f}%" for s, v in share.values.items() if v > 1]
our_claim(
    "On sites that it was not designed on, Consistent has less error than the best rival there.",
    share,
    f"Its share of that rival's error is {share.text('.3f')}."
    + f" It loses on {', '.join(losses) or 'none'}." * bool(len(share)),
    opposite(share.exceeds(1, matters=0.02)),
)

# %% [markdown]
# ## Is it safe on real pairs?
#
# A simulation flatters a method that knows how it was made. On a real pair, a forced fit can draw
# ripples in calm areas such as water. We measure the fine texture where the PAN is calmest, as a
# multiple of that of MTF-GLP-FS, a classical method that adds no texture of its own. The method is
# built to keep this very number low, so look at the picture too.

# %% tags=["evidence"]
real = chosen.select(chosen.facts().query("not simulated").index)
found = studies.run(real, OURS, [studies.checks], may_be_empty=True, **running)
report.left_out(found.failures)
safety = found["FR"].droplevel("method").reindex(columns=["ripple", "negative share"])
if pd.notna(safety.ripple.max()):
    report.say(
        "On {pairs}, that multiple is at most {worst:.2f}. We accept up to 1.3.",
        pairs=counted(len(safety), "real pair"),
        worst=safety.ripple.max(),
    )
    caption = "Ripple, and the share of pixels that are negative."
    report.table("ripple", safety, caption, higher_is_better=False, folded="Each pair")
else:
    report.note("This run has no real pair, so nothing here tests safety.")
pair = next(filter(report.may_picture, real if real.sources else ()), scene)
cubes = {name: ps.fuse(pair, name, device=device) for name in [*OURS, "EXP", "MTF-GLP-FS"]}
report.compare_cubes(cubes, pair, "{name}.", name=pair.name)

# %% [markdown]
# ## Does it know where it is wrong?
#
# Kriging also says how much of the detail the coarse cube leaves open. `ps.error_map` turns that
# into an expected error for each pixel. Every method errs at edges, so a fair control is to expect
# errors wherever the PAN has an edge. We compare the two by their [rank
# correlation](../terms.md#Rank-correlation) with the true error.

# %%
fused, expected = ps.fuse(scene, "Consistent", device=device), ps.error_map(scene, device=device)
actual = np.sqrt(np.square(fused - scene.reference).mean("band"))
maps = {"true error": actual, "expected, without the truth": expected}
caption = "The map finds where the errors lie better than it finds how large they are."
report.figure(plots.images(maps, cmap="magma", colorbar=True), caption, taken_from=scene)


# %% tags=["evidence"]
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
caption = "The rank correlation ρ with the true error; the share of the squared error in the tenth "
caption += "of the pixels that the map ranks worst; and the expected error over the true one."
report.table("error-maps", maps.rename_axis("scene"), caption, digits=2, folded="Each scene")
lead = held_out(maps["map's ρ"] - maps["PAN detail's ρ"])
our_claim(
    "On sites that it was not designed on, the error map finds the errors better than edges do.",
    lead,
    f"Its rank correlation is higher by {lead.text()}.",
    lead.exceeds(0, matters=0.02),
)

# %% [markdown]
# ## Which method for my scene?
#
# **Use `Consistent`**, unless one of the cases below applies. It is the default of this command,
# which also lines the two images up:
#
# ```
# illposed fuse cube.tif pan.tif --out sharp.tif --error-map error.tif
# ```
#
# **Do not rely on it** if the cube is tiny, about 16×16 pixels or less, and the pair is also cloudy
# and shifted. It then has too little ground to measure the sensor on, and can do worse than plain
# enlargement. It does not correct the leaning of tall buildings either, and it gains little if the
# shift between the images changes over the scene. In those cases, or if you need a well-known and
# very fast method, add `--method GSA`, and look at both results.
#
# To check the choice on your own scene, this command runs the fast methods on it. Go by its ERGAS
# and its close-up pictures, more than by its [QNR](../terms.md#QNR):
#
# ```
# illposed compare cube.tif --pan pan.tif --out comparison
# ```


# %% tags=["evidence"]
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
report.left_out(found.failures)
by_rule = {rule: held_out(regrets["with ours"][rule]).within(0, np.inf) for rule in RULES}
if len(by_rule["recommendation"]):
    report.say(
        "On sites that it was not designed on, always taking Consistent gives {ours} more error "
        "than the best choice for each. Choosing by [QNR](../terms.md#QNR) gives {qnr:.0f}% more.",
        ours=by_rule["recommendation"].text(".1f", "%"),
        qnr=by_rule["QNR"].mean,
    )
caption = "By how many percent each way of choosing errs more than the best method. Without "
caption += "Consistent, `illposed compare` chooses by the fit to the cube and by the RR error."
report.table("choices", pd.concat(regrets, names=["methods"]), caption, folded="Each choice")

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
rival = entries.get(str(versus.which.get(scene.name)).removesuffix(", calibrated"), "EXP")
made = {"the coarse input": scene.hs.values}
made[f"best rival: {getattr(rival, 'name', rival)}"] = studies.Trial(scene, rival, **running).fused
made |= {"Consistent": fused, "the truth": scene.reference}
report.figure(
    [
        plots.image(studies.false_colour(cube, scene), name, width=215)
        for name, cube in made.items()
    ],
    "On {name}, the best rival has an error (ERGAS) of {theirs:.2f}, and Consistent {own:.2f}.",
    name=scene.name,
    theirs=versus["best rival"].get(scene.name, np.nan),
    own=versus.Consistent.get(scene.name, np.nan),
    taken_from=scene,
)
saved, wins = 1 - (share if len(share) else overall).mean, share.below(1)
report.sum_up(
    "{verdict}: on {where}, Consistent has {saved:.0%} {way} error than the best classical method "
    "there.",
    "It guesses each colour from the sharp grey image, and then corrects the guess so that, "
    "blurred again, it matches the coarse measurement.",
    "With a flawed instrument it loses {lost} of {count}, and in the worst of them, on one scene "
    "with the flaw “{flaw}”, it has {worst:.2f} times the best rival's error.",
    verdict={True: "Yes", False: "No"}.get(wins, "Too few sites to be sure"),
    where=f"{counted(len(share), 'site')} that it was not designed on"
    if len(share)
    else "scenes that it was designed on",
    saved=abs(saved),
    way="less" if saved > 0 else "more",
    lost=int((strained.share > 1).sum()),
    count=counted(len(strained), "test"),
    worst=strained.share.max(),
    flaw=strained.share.fillna(0).idxmax()[1],
)

# %% [markdown]
# **Read on.** [Unrolled](../trust-paper/better-recovery.ipynb) has the same idea for the second
# paper. The rivals are reviewed by [Ciotola and others](../references.md#Ciotola-2024).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** What is left of the correction if $\sigma^2$ is very large? And which $\sigma^2$
# gives the least error on the band above?

# %% tags=["answer"]
with report.answer():
    factors = pd.Index(np.logspace(-5, 3, 17), name="σ², as a share of the patterns' own size")
    costs = pd.DataFrame({"error": [np.std(corrected(k * S.max()) - truth) for k in factors]})
    report.figure(
        plots.lines(costs.set_axis(factors), "error", logx=True),
        "A large σ² takes the miss for noise, so only the guess is left. The best share here is "
        "{best:.2g}.",
        best=factors[costs.error.argmin()],
    )

# %% [markdown]
# **2. Implement.** On a line of pixels, the camera is a matrix `D`. Write the smallest change to a
# guess `T` after which `D @ F` equals `Y`. It is step 3 with the rows of `D` as the patterns, and
# $\sigma^2 = 0$.


# %% tags=["exercise"]
def obey(T, Y, D):
    ### BEGIN SOLUTION
    return T + D.T @ np.linalg.solve(D @ D.T, Y - D @ T)
    ### END SOLUTION


# %% tags=["check"]
example = np.array([[0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5]])
passed = report.check(
    lambda: obey(np.array([0.0, 2, 1, 1]), np.array([2.0, 3]), example),
    [1, 3, 3, 3],
    ([0.5, 2.5, 2, 2], "Dᵀ alone goes only part of the way. Solve with D Dᵀ first."),
    ([2, 2, 3, 3], "That throws away the detail of T. Correct only Y − D T, and add it to T."),
    hint="The miss is Y − D T, and the blurred patterns are D Dᵀ.",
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
