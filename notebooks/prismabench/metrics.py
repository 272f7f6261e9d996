# %% [markdown]
# # Judging a fusion
#
# Nobody has the true sharp cube of a real scene, so the field uses two stand-ins: a rehearsal at
# lower resolution, and indices that need no truth. This chapter builds all eight indices, then
# fools the ones that can be fooled.
#
# > **The paper says** that the usual scores without a truth can be gamed, and offers a new one that
# > is more physically plausible and harder to game (§1, §2, §4.2).
# >
# > **You will learn** [Wald's protocol](../terms.md#RR), what each index rewards, and why a perfect
# > score can be bad news. **Running time:** about 25 seconds.

# %% tags=["parameters"]
# data sets, files, folders or a saved selection {@scenes}
scenes: list[str] = ["indian-pines", "landsat", "rotterdam"]
max_bands: int = 34  # evenly spaced bands to keep; 0 keeps all {0..}
tile: int = 600  # side of the richest square to use, in PAN pixels; 0 for the whole {0..}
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
border: str = "zero"  # what D_ρ's windows see beyond the edge; zero is published {zero, replicate}
harm: float = 0.1  # the share by which an attack may raise the true error {0.01..1}
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
from functools import partial

import numpy as np
import pandas as pd
import torch
from illposed import InputError, plots, report
from illposed import pansharpening as ps
from illposed.evidence import all_of, effect, opposite
from illposed.pansharpening import studies
from scipy.ndimage import gaussian_filter, uniform_filter

report.begin(seed)
reading = {"max_bands": max_bands, "tile": tile, "window": window, "band_preset": band_preset}
reading |= {"bands": bands, "nodata": nodata, "variable": variable, "pan_model": pan_model}
reading["align"] = False  # each method is judged as published
chosen = ps.load_scenes(scenes, **reading, wavelengths=wavelengths, sensor=sensor, ratio=ratio)
report.describe_scenes(chosen)
NEEDS = "D_ρ^PAN needs wavelengths, with some bands in the PAN's range."

# %% [markdown]
# ## Where could a truth come from?
#
# A *[fusion](../terms.md#Fusion)* joins a coarse [cube](../terms.md#Cube) and a sharp
# [PAN](../terms.md#PAN) into a sharp cube, and no camera has seen that. There are two ways out.
#
# At *full resolution* ([FR](../terms.md#FR)), the real pair is fused, and the result is compared
# with the two inputs only.
#
# At *reduced resolution* ([RR](../terms.md#RR)), also called Wald's protocol, both images are first
# blurred and shrunk by the ratio $R$ of their pixel sizes. Fusing those should give back the
# observed cube, which serves as the truth. The hope is that methods behave alike one scale down.
#
# The blur imitates the sensor's [MTF](../terms.md#MTF). It is a Gaussian that keeps a share $G$ of
# the contrast in the finest pattern that the coarse pixels can hold. Then one pixel in $R$ is kept:
#
# $$Y = \mathcal D(\mathcal B(X)), \qquad \sigma = \frac{R}{\pi} \sqrt{-2 \ln G}$$

# %%
scene = studies.with_truth(chosen.first())
part = scene.middle()
R, G = part.ratio, part.sensor.mtf_gain
b = int(part.hs.std(("y", "x")).argmax("band"))  # the band with most contrast
X = part.reference.values[b]

sigma = R / np.pi * np.sqrt(-2 * np.log(G))
blurred = gaussian_filter(X, sigma, mode="nearest")
Y = blurred[R // 2 :: R, R // 2 :: R]

library = ps.degrade(torch.from_numpy(X), R, G, (R // 2, R // 2)).numpy()
assert np.std(Y - library) <= 0.03 * X.std()  # its kernel is only nearly a Gaussian
report.figure(plots.images({"X": X, "blurred": blurred, "Y": Y}, width=240), taken_from=scene)

# %% [markdown]
# The blur takes the fine detail away, and only then are pixels dropped. A fusion has to put that
# detail back from the PAN. We fuse this scene in three ways, so that there is something to judge.

# %%
cubes = {name: ps.fuse(scene, name, device=device).values for name in ("EXP", "GSA", "BT-H")}
report.compare_cubes(cubes, scene, "EXP only interpolates. GSA and BT-H add the PAN's detail.")

# %%
cubes["the truth"] = scene.reference.values
scores = pd.DataFrame(
    {name: ps.score(cube, scene, device=device, border=border) for name, cube in cubes.items()}
).T.rename_axis("cube")
if scores.D_s.isna().all():
    raise InputError(f"{scene.name}: the PAN is constant, or nearly so. Choose one with detail.")

# %% [markdown]
# ## How wrong is it, if we have the truth?
#
# Swipe between [EXP](../terms.md#EXP) and the truth, and then between GSA and the truth. The eye
# sees at once which is sharper, but not which has the right spectra. So we need numbers, which this
# field calls *indices*.
#
# **[ERGAS](../terms.md#ERGAS)** is a relative error over the $B$ bands. **[SAM](../terms.md#SAM)**
# is the mean angle between the fused spectrum $f$ and the true spectrum $x$ of a pixel, so it sees
# colour and ignores brightness. Both are 0 for the truth.
#
# $$\mathrm{ERGAS} = \frac{100}{R} \sqrt{\frac1B \sum_b \frac{\mathrm{MSE}(F_b, X_b)}{\mu(X_b)^2}},
# \qquad \mathrm{SAM} = \operatorname{mean} \arccos \frac{f \cdot x}{\|f\|\,\|x\|}$$
#
# By convention a border of about ten pixels is left out. Here are both in NumPy, checked against
# the library.

# %%
F, X = (cubes[name][:, 10:-11, 10:-11].astype(float) for name in ("GSA", "the truth"))
known = np.isfinite(F + X).all(axis=0)
f, x = F[:, known], X[:, known]  # (band, pixel), without nodata
f = np.where(x >= 0, f.clip(0), f)  # the protocol raises negative estimates to 0

mse, mean = np.mean((f - x) ** 2, axis=1), x.mean(axis=1)
ergas = 100 / R * np.sqrt(np.mean(mse[mean != 0] / mean[mean != 0] ** 2))

cosine = (f * x).sum(axis=0) / np.sqrt((f * f).sum(axis=0) * (x * x).sum(axis=0))
sam = np.degrees(np.nanmean(np.arccos(cosine.clip(-1, 1))))

assert np.allclose([ergas, sam], scores.loc["GSA", ["ERGAS", "SAM"]], rtol=1e-3, atol=1e-3)
report.say("GSA has an ERGAS of {ergas:.3f} and a SAM of {sam:.2f}°.", ergas=ergas, sam=sam)

# %% [markdown]
# **[Q2ⁿ](../terms.md#Q2n)** multiplies three agreements in each block of 32×32 pixels: of pattern,
# of contrast and of brightness. It treats a whole spectrum as one hypercomplex number, and is 1 for
# the truth.
#
# $$Q = \frac{|\sigma_{xf}|}{\sigma_x \sigma_f}
# \cdot \frac{2 \sigma_x \sigma_f}{\sigma_x^2 + \sigma_f^2}
# \cdot \frac{2 |\mu_x| |\mu_f|}{|\mu_x|^2 + |\mu_f|^2}$$

# %% tags=["bookkeeping"]
report.score_table("reduced", scores[["ERGAS", "SAM", "Q2n"]], "The RR indices.")
report.source(ps.INDICES["Q2n"])

# %% [markdown]
# ## And if we have no truth?
#
# [$D_\lambda$](../terms.md#Spectral-distortion) asks whether the fusion, degraded again, gives the
# observed cube. [$D_s$](../terms.md#Spatial-distortion) asks whether some weighted sum of its bands
# gives the PAN. [QNR](../terms.md#QNR) combines them.
#
# $$D_\lambda = 1 - Q2^n(\mathcal D \mathcal B F,\, Y), \qquad
# D_s = \frac{\operatorname{var}(P - \sum_b a_b F_b)}{\operatorname{var} P}, \qquad
# \mathrm{QNR} = (1 - D_\lambda)(1 - D_s)$$
#
# For a single band, Q2ⁿ is the $Q$ above, so $D_\lambda$ fits in a few lines. Both images are first
# put in units of the observed one, and a small image is mirrored to fill the block.

# %%
F = ps.fuse(part, "GSA", device=device).values
f = ps.degrade(torch.from_numpy(F[b]), R, G, part.phase).numpy()
y = part.hs.values[b].astype(float)

f, y = (np.pad(v, [(0, 32 - n) for n in v.shape], "symmetric").ravel() for v in (f, y))
f, y = (f - y.mean()) / y.std() + 1, (y - y.mean()) / y.std() + 1
pattern = abs(np.corrcoef(f, y)[0, 1])
contrast = 2 * f.std() * y.std() / (f.var() + y.var())
brightness = 2 * abs(f.mean()) * y.mean() / (f.mean() ** 2 + y.mean() ** 2)
d_lambda = 1 - pattern * contrast * brightness

one_band = ps.score(F[[b]], part.select_bands([b]), "D_lambda", device=device)
assert np.isclose(d_lambda, one_band.D_lambda, atol=1e-3)
report.say("In this band, GSA's D_λ is {d:.4f}, where 0 would give back Y exactly.", d=d_lambda)

# %% [markdown]
# [$D_\rho$](../terms.md#Correlation-distortion) asks whether every band has the PAN's fine texture:
# $\rho$ is their correlation in windows of about $R \times R$ pixels. The paper's new index,
# [$D_\rho^{\mathrm{PAN}}$](../terms.md#Correlation-distortion), asks it only of the bands $\Omega$
# that the PAN can see.
#
# $$D_\rho = 1 - \operatorname{mean}_{b} \rho(F_b, P), \qquad
# D_\rho^{\mathrm{PAN}} = 1 - \operatorname{mean}_{b \in \Omega} \rho(F_b, P)$$


# %%
def local_mean(images):
    mode = "constant" if border == "zero" else "nearest"
    return uniform_filter(images, R // 2 * 2, mode=mode, origin=-1, axes=(-2, -1))


f, p = (v - local_mean(v) for v in (F.astype(float), part.pan.values.astype(float)))
energy = abs(local_mean(f * f) * local_mean(p * p))
rho = local_mean(f * p) / (np.sqrt(energy) + 1e-9 * f.std() * p.std())  # (band, y, x)
d_rho = 1 - rho.mean()

assert np.isclose(d_rho, ps.score(F, part, "D_rho", device=device, border=border).D_rho, atol=0.01)
report.figure(
    plots.image(rho.mean(axis=0), "ρ, the mean over bands", (-1, 1), "RdBu", True, width=300),
    "Where GSA's bands follow the PAN, the map is blue. D_ρ is {d:.3f}.",
    taken_from=part,
    d=d_rho,
)

# %% [markdown]
# Now all five, for the whole scene. Look at the last row: the truth itself does not get the best
# possible scores.

# %% tags=["bookkeeping"]
full = ["D_lambda", "D_s", "QNR", "D_rho", "D_rho_PAN"]
report.score_table("full", scores[full], "The FR indices. Only QNR is better when higher.")
for line in ps.score(cubes["EXP"], scene, full, device=device).attrs["notes"]:
    report.note("{line}", line=line)
report.source(ps.INDICES["QNR"], ps.local_correlation)

# %% [markdown]
# ## What does the truth score?
#
# Zero is the best value of both correlation indices, but a real band need not be a copy of the
# PAN: a field can be dark in red light and bright in the infrared. The maps below show how far
# each band really follows the PAN.

# %% tags=["bookkeeping"]
pan = torch.from_numpy(scene.pan.values)
shown = np.unique(np.linspace(0, scene.shape[0] - 1, 6).round().astype(int))
frames = {}
for band in shown:
    label = scene.band_label(band)
    maps = {
        f"{name}, {label}": ps.local_correlation(
            torch.from_numpy(cubes[name][band]), pan, scene.ratio // 2, border
        )
        for name in ("the truth", "BT-H")
    }
    frames[label] = plots.images(maps, (-1, 1), cmap="RdBu", colorbar=True, width=240)
report.figure(
    plots.slider("band", frames), "Local correlation with the PAN, band by band.", taken_from=scene
)

# %% [markdown]
# What an index charges the true cube is a penalty for being right. The paper keeps to the PAN's
# bands to be "more physically plausible", and we read that as a smaller penalty. Now we use every
# scene, in up to three groups:
#
# - **Ideal PAN:** simulated as the mean of the very bands that $D_\rho^{\mathrm{PAN}}$ scores.
# - **Realistic PAN:** simulated with a response curve, a blur and noise.
# - **Real PAN:** not made from the bands. Without a truth, the pair is put under Wald's protocol.
#
# A claim counts each site once, with its real PAN or else the realistic one. The windows shrink
# with the ratio, and small ones see more noise, so compare the indices within a site.
#
# Eq. 2 of the paper is $D_\rho$ of the PAN's bands, whose windows take off their own mean. The text
# beside it speaks of "high-frequency components". So we also score a second reading, *high-passed*,
# which first takes from bands and PAN all that the sensor's blur lets through.


# %%
def truth_scores(trial):
    return studies.no_reference_scores(trial.scene.reference, trial.scene, device, border)


def on_group(group, methods, measure):
    known = {"RR": studies.with_truth}
    found = studies.run(group, methods, [measure], known, may_be_empty=True, device=device)
    report.left_out(found.failures)
    return found["RR"]


READINGS = ["D_rho_PAN", "D_rho_PAN, high-passed"]  # of Eq. 2
SCORES, groups, sites, true = [*full, READINGS[1]], chosen.by_pan(), chosen.sites, {}
for name, group in groups.items():
    table = on_group(group, ["EXP"], truth_scores).droplevel("method")
    true[name] = table.reindex(columns=SCORES).dropna(subset="D_rho")
    charged = {index: effect(true[name][index], sites) for index in ("D_rho", *READINGS)}
    caption, axis = "What each index charges the true cube: {name}.", f"the truth's score, {name}"
    report.effects(f"truth-{name.split()[0]}", charged, axis, caption, name=name)

# %%
change = {name: table.D_rho_PAN - table.D_rho for name, table in true.items()}
once = pd.concat([values for name, values in change.items() if name != "ideal PAN"]).dropna()
change, pooled = {k: effect(values, sites) for k, values in change.items()}, effect(once, sites)
report.effects(
    "truth-change",
    change | {"each site once": pooled},
    "the truth's D_ρ^PAN less its D_ρ",
    "Left of the line, keeping to the PAN's bands lowers the penalty for being right.",
    threshold=0,
)
each = " ".join(f"With the {name}: {found.text('+.2f')}." for name, found in change.items())
report.claim(
    "Keeping to the PAN's bands makes D_ρ physically more plausible.",
    source="PRISMABench §4.2",
    theirs="No figure. Our reading: the true cube is charged less.",
    ours=f"The truth's score changes by {pooled.text('+.2f')}. {each}" if len(once) else NEEDS,
    holds=opposite(pooled.exceeds(0, matters=0.01)),
    **report.fusion_basis(chosen.select(once.index)),
)

# %% [markdown]
# ## Can the indices be cheated?
#
# Each FR index checks one thing, and a cube can supply that one thing. Paste the PAN into a single
# band, and $D_s$ finds it. Make every band a copy of the PAN, and $D_\rho$ is delighted. Add a
# checkerboard that the blur removes, and $D_\lambda$ never knows.

# %%
brightness = np.nanmean(scene.hs.values, axis=(1, 2)) / np.nanmean(scene.pan.values)
copies = scene.pan.values * brightness[:, None, None]  # the PAN, as bright as each band

pasted = cubes["EXP"].copy()
noticed = np.nanstd(pasted - copies, axis=(1, 2)) / (np.nanstd(pasted, axis=(1, 2)) + 1e-30)
least = np.where(brightness == 0, np.inf, noticed).argmin()
pasted[least] = copies[least]

signs = (-1.0) ** np.indices(scene.pan.shape).sum(axis=0).astype(np.float32)
board = signs * np.nanstd(scene.hs.values, axis=(1, 2), keepdims=True)
checkered = ps.fuse(scene, "MTF-GLP-FS", device=device).values + board

cheats = {"PAN in one band": pasted, "PAN in every band": copies, "checkerboard": checkered}
report.compare_cubes(cheats, scene, "Three cubes that nobody would want.")

# %% tags=["bookkeeping"]
cheated = pd.DataFrame(
    {name: ps.score(cube, scene, device=device, border=border) for name, cube in cheats.items()}
).T
assert cheated.D_s["PAN in one band"] < 1e-4
report.score_table(
    "tricks", pd.concat([scores, cheated]).rename_axis("cube"), "Honest cubes and tricks."
)

# %% [markdown]
# ## Which is the easiest to cheat?
#
# Those tricks do unequal damage, so they cannot say which index is the easiest to fool. For that,
# we attack two honest fusions, GSA and TV, in up to ten ways. Each attack grows until the true
# error has risen by the share `harm`, or until it is complete. An attack that lowers the error is
# no cheat, and does not count. Each index then meets its best attack, and we measure the *gain*:
# the share of the way from the honest score to the index's best value.
#
# The true error is measured twice: by ERGAS, and by the error of *detail in the PAN's bands*,
# which is all that $D_\rho^{\mathrm{PAN}}$ sets out to judge. With $H$ the high-pass,
#
# $$\text{detail error} = \sqrt{\operatorname{mean}_{b \in \Omega}
# \frac{\|H(F_b - X_b)\|^2}{\|H X_b\|^2}}$$
#
# Like that index, the detail error does not count damage to the other bands. Here the windows
# repeat the image's edge: on a small scene the published rim of zeros would shield $D_\rho$ from
# attacks, as it does not at the paper's size.


# %%
def ergas_of(cube, scene):
    return ps.score(cube, scene, "ERGAS", device="cpu").ERGAS


def shortfall(cube, pair):
    """How far each index is from its best value, which is 1 for QNR and 0 for the others."""
    found = pd.Series(studies.no_reference_scores(cube, pair, device, "replicate"))
    return found.where(found.index != "QNR", 1 - found)


ERRORS = {"ERGAS": ergas_of, "detail error": studies.detail_error}


# %%
def attack(trial):
    pair, honest = trial.scene, trial.fused.values
    before = shortfall(honest, pair).where(lambda gap: gap > 0)
    levels = {name: v for name, error in ERRORS.items() if (v := error(honest, pair)) > 0}
    rows = [{"error": name, "attack": "none", "harm": 0.0, **0 * before} for name in levels]
    for how, make in studies.attacks(honest, pair).items():
        path = make()
        for name, level in levels.items():
            error = partial(ERRORS[name], scene=pair)
            cube = studies.at_harm(path, error, (1 + harm) * level)
            if cube is not None and (rise := error(cube) / level - 1) > -0.001:
                gain = 1 - shortfall(cube, pair) / before
                rows.append({"error": name, "attack": how, "harm": rise, **gain})
    return {"rows": [{"scene": pair.name, "honest": trial.method.name} | row for row in rows]}


tried = [on_group(groups[k], ["GSA", "TV"], attack) for k in groups if k != "ideal PAN"]
rows = [row for table in tried for rows in table.get("rows", ()) for row in rows]
attacked = pd.DataFrame(rows, columns=["scene", "honest", "error", "attack", "harm", *SCORES])
best = attacked.groupby(["error", "scene", "honest"], sort=False)[SCORES].max().astype(float)
gains = {e: best[best.index.isin([e], "error")].groupby("scene", sort=False).mean() for e in ERRORS}

# %% tags=["bookkeeping"]
for error, table in gains.items():
    report.effects(
        f"gains-{error.split()[0]}",
        {index: effect(table[index], sites).within(0, 1) for index in table},
        f"gain, for at most {harm:.0%} more {error}",
        "How far the best attack takes each index: 0 is nowhere, and 1 is to its best value.",
    )
attacked = attacked.set_index(["scene", attacked.groupby("scene").cumcount().rename("row")])
report.table("attacks", attacked, "Every attack: the harm done, and each gain.", folded=True)
report.source(studies.attacks, studies.at_harm, studies.detail_error)

# %% [markdown]
# The paper gives no figures here, so the thresholds are our reading. An index *can be gamed* if a
# worse cube gains a tenth of the way. $D_\rho^{\mathrm{PAN}}$ is *less gameable* than a rival if it
# gains less, under at least one measure of error and one reading of Eq. 2. Two indices that are
# both gamed all the way make a tie. A cleverer attack could raise any gain below 1.

# %%
usual = effect(gains["ERGAS"].QNR, sites).within(0, 1)
report.claim(
    "The usual no-reference indices can be gamed.",
    source="PRISMABench §1, Fig. 2",
    ours=f"For at most {harm:.0%} more ERGAS, QNR's gain is {usual.text()}.",
    holds=usual.above(0.1) or None,  # attacks that fail would disprove nothing
    **report.fusion_basis(chosen.select(gains["ERGAS"].QNR.dropna().index)),
)

# %%
for rival, label in (("QNR", "QNR"), ("D_rho", "D_ρ")):
    more = {
        f"{reading}; {error}": effect(table[reading] - table[rival], sites)
        for error, table in gains.items()
        for reading in READINGS
    }
    more = {case: found for case, found in more.items() if len(found)}
    caption = "Left of the line, D_ρ^PAN is harder to game than {rival}."
    axis = f"its gain less that of {label}"
    report.effects(f"gains-against-{rival}", more, axis, caption, threshold=0, rival=label)
    listed = " ".join(f"{case}: {found.text('+.2f')}." for case, found in more.items())
    if worse := sum(bool(found.above(0)) for found in more.values()):
        listed += f" In {worse} of these {len(more)} cases it is the more gameable."
    own = effect(gains["ERGAS"].D_rho_PAN, sites).within(0, 1)
    listed += f" Its own gain, for at most {harm:.0%} more ERGAS, is {own.text()}."
    report.claim(
        f"D_ρ^PAN is less gameable than {label}.",
        source="PRISMABench §1, §6",
        ours=f"Its gain less that of {label}. {listed}" if more else NEEDS,
        holds=opposite(all_of(*(found.exceeds(0, matters=0.02) for found in more.values()))),
        **report.fusion_basis(chosen.select(gains["ERGAS"][["D_rho_PAN", rival]].dropna().index)),
    )

# %% [markdown]
# Read the FR indices as checks that a good fusion must pass, not as scores to push to their limit.
# [Do the two protocols agree?](rank-collapse.ipynb) asks how well they rank honest fusions.

# %% [markdown]
# ## What we found

# %% tags=["bookkeeping"]
report.sum_up()

# %% [markdown]
# **Read on.** [The methods](baselines.ipynb) are what these indices judge. The protocols are from
# [Wald](../references.md#Wald-1999) and [Alparone and others](../references.md#Alparone-2008).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** A fusion is 10% too bright everywhere. What is its SAM, and its ERGAS if the bands
# were flat?

# %% tags=["answer"]
with report.answer():
    bright = ps.score(1.1 * cubes["the truth"], scene, ["ERGAS", "SAM"], device=device)
    assert bright.SAM < 0.01
    report.say(
        "No spectrum turns, so SAM is {sam:.2f}. Flat bands would give 100 / R × 0.1 = {flat:.3f}; "
        "contrast adds a little, and we measure {ergas:.3f}.",
        sam=bright.SAM,
        flat=10 / scene.ratio,
        ergas=bright.ERGAS,
    )

# %% [markdown]
# **2. Implement.** Write $D_s$ from its equation above. `F` is (band, pixel), and `np.linalg.lstsq`
# finds the weights $a_b$.


# %% tags=["exercise"]
def d_s(F, P):
    ### BEGIN SOLUTION
    weights = np.linalg.lstsq(F.T, P)[0]
    return np.var(P - weights @ F) / np.var(P)
    ### END SOLUTION


# %% tags=["check"]
example = np.array([[1.0, 1, 1, 1], [0, 0, 1, 1]])
passed = report.check(
    lambda: [d_s(example, np.array([1.0, 2, 3, 4])), d_s(example, np.array([2.0, 2, 7, 7]))],
    [0.2, 0],
    ([0.447, 0], "That is a ratio of standard deviations. The index compares variances."),
    ([0.8, 1], "That is the share which the bands explain. The index is the rest."),
    hint="`lstsq` wants a row for each pixel, so give it `F.T`.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** The published $D_\rho$ pads the image with zeros, which gives band and PAN the
# same bright rim. Which cube gains most from that?

# %% tags=["answer"]
with report.answer():
    rims = {
        edge: {
            n: ps.score(c, scene, "D_rho", device=device, border=edge).D_rho
            for n, c in cubes.items()
        }
        for edge in ("zero", "replicate")
    }
    rims = pd.DataFrame(rims).rename_axis("cube")
    report.table("borders", rims, "{name} gains most.", name=(rims.replicate - rims.zero).idxmax())
