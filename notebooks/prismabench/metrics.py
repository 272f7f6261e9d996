# %% [markdown]
# # Can a fusion be judged without the truth?
#
# A *fusion* joins a satellite's coarse colour image and its sharp grey one into a sharp colour
# image. No camera has seen the true result, so the field uses scores that need no truth. We build
# them, and then try to cheat them.

# %% [markdown]
# > **The paper says** that the usual scores without a truth can be gamed, and offers a new one that
# > is more physically plausible and harder to game (§1, §2, §4.2).
# >
# > **You will learn** [Wald's protocol](../terms.md#RR), what each index rewards, and why a perfect
# > score can be bad news. **Running time:** about 25 seconds.

# %% tags=["main-parameters"]
# data sets, files, folders or a saved selection {@scenes}
scenes: list[str] = ["indian-pines", "landsat", "rotterdam"]
harm: float = 0.1  # the share by which an attack may raise the true error {0.01..1}
ratio: int = 0  # for files that leave it open; a simulated pair gets 6 {0..}
# how a missing PAN is simulated {ideal, response, noise, blur, realistic}
pan_model: str = "ideal"
max_bands: int = 34  # evenly spaced bands to keep; 0 keeps all {0..}
border: str = "zero"  # what D_ρ's windows see beyond the edge; zero is published {zero, replicate}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `harm` to `0.02`. A cheat may now raise the true error by only 2%, so look how
# much of each score it can still win.

# %% tags=["parameters"]
tile: int = 600  # side of the richest square to use, in PAN pixels; 0 for the whole {0..}
window: list[int] = []  # or a part of your choice: row, column, height, width in HS pixels {0..}
band_preset: str = "paper"  # which bands of a PRISMA product {paper, all}
bands: str = ""  # the bands to use, by number from 1 or by name, as in 1-7,9 {@bands}
nodata: str = ""  # the fill value, for files that do not state it; or none {@nodata}
variable: str = ""  # the arrays' names in a file: CUBE, or CUBE,PAN, or CUBE,PAN,TRUTH
wavelengths: str = ""  # for a cube that states none {@wavelengths}
sensor: str = ""  # for files that do not name theirs {@sensor}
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
# The coarse image $Y$ is a [cube](../terms.md#Cube) of many bands, and the sharp one $P$ is the
# [PAN](../terms.md#PAN). Its pixels are $R$ times smaller on a side. There are two ways to test a
# fusion $F$ of them:
#
# - At *full resolution* ([FR](../terms.md#FR)), we fuse the real pair, and can compare the result
#   only with the two inputs.
# - At *reduced resolution* ([RR](../terms.md#RR)), we first blur both images and shrink them by
#   $R$. Fusing those should give back the observed cube, which serves as the truth $X$.
#
# The blur $\mathcal B$ imitates the sensor. It is a bell-shaped average, after which stripes that
# are one coarse pixel wide keep a share $G$ of their contrast. Then $\mathcal D$ keeps one pixel in
# $R$ along each side.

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
report.figure(plots.images({"X": X, "blurred": blurred, "Y": Y}), taken_from=scene)

# %% [markdown]
# ## How wrong is it, if we have the truth?
#
# A score is called an *index* in this field. [ERGAS](../terms.md#ERGAS) is a relative error: it
# divides each band's mean squared error by the square of its mean brightness $\mu_b$, and averages
# over the bands. [SAM](../terms.md#SAM) is the mean angle between a pixel's fused spectrum $f$ and
# its true one $x$, so it sees colour and ignores brightness. Both are 0 for the truth. A third
# index, [Q2ⁿ](../terms.md#Q2n), is 1 for the truth.
#
# $$\mathrm{ERGAS} = \frac{100}{R} \sqrt{\operatorname{mean}_b \frac{\mathrm{MSE}_b}{\mu_b^2}},
# \qquad \mathrm{SAM} = \operatorname{mean} \arccos \frac{f \cdot x}{\|f\|\,\|x\|}$$
#
# We try them on three fusions. [EXP](../terms.md#EXP) only enlarges the cube, while GSA and BT-H
# add the PAN's detail.

# %% tags=["evidence"]
cubes = {name: ps.fuse(scene, name, device=device).values for name in ("EXP", "GSA", "BT-H")}
cubes["the truth"] = scene.reference.values
scores = pd.DataFrame(
    {name: ps.score(cube, scene, device=device, border=border) for name, cube in cubes.items()}
).T.rename_axis("cube")
if scores.D_s.isna().all():
    raise InputError(f"{scene.name}: the PAN is constant, or nearly so. Choose one with detail.")

# %%
F, X = (cubes[n][:, 10:-11, 10:-11].astype(float) for n in ("GSA", "the truth"))  # no border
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
# ## And if we have no truth?
#
# Each index for FR checks one thing that a good fusion should do. The four *distortions* are 0 at
# best.
#
# - [$D_\lambda$](../terms.md#Spectral-distortion): does the fusion, blurred and shrunk again, give
#   back the coarse cube?
# - [$D_s$](../terms.md#Spatial-distortion): does some weighted sum of its bands give the PAN?
# - [QNR](../terms.md#QNR), the usual overall score, is $(1 - D_\lambda)(1 - D_s)$, so 1 is best.
# - [$D_\rho$](../terms.md#Correlation-distortion): does every band have the PAN's fine texture?
# - $D_\rho^{\mathrm{PAN}}$, the paper's new index, asks that only of the bands that the PAN can
#   see.
#
# With the weights $a_b$ that fit best, with $\operatorname{corr}$ for the correlation in small
# windows, and with $\Omega$ for the PAN's bands:
#
# $$D_s = \frac{\operatorname{var}(P - \sum_b a_b F_b)}{\operatorname{var} P}, \qquad
# D_\rho^{\mathrm{PAN}} = 1 - \operatorname{mean}_{b \in \Omega} \operatorname{corr}(F_b, P)$$
#
# The second is **PRISMABench Eq. 2**. Over all bands, it is $D_\rho$:


# %%
def local_mean(images):
    mode = "constant" if border == "zero" else "nearest"
    return uniform_filter(images, R // 2 * 2, mode=mode, origin=-1, axes=(-2, -1))


F = ps.fuse(part, "GSA", device=device).values
f, p = (v - local_mean(v) for v in (F.astype(float), part.pan.values.astype(float)))
energy = abs(local_mean(f * f) * local_mean(p * p))
corr = local_mean(f * p) / (np.sqrt(energy) + 1e-9 * f.std() * p.std())  # (band, y, x)

library = ps.score(F, part, "D_rho", device=device, border=border).D_rho
assert np.isclose(1 - corr.mean(), library, atol=0.01)

# %% [markdown]
# ## Does the truth get a perfect score?
#
# Not from $D_\rho$, nor from the new index. A real band need not be a copy of the PAN: a field can
# be brighter than its neighbour in green light and darker in red, and in the infrared they differ
# even more.

# %% tags=["bookkeeping"]
pan = torch.from_numpy(scene.pan.values)
shown = np.unique(np.linspace(0, scene.shape[0] - 1, 6).round().astype(int))
frames = {}
for band in np.roll(shown, -1):  # the first band is the least telling
    label = scene.band_label(band)
    maps = {
        f"{name}, {label}": ps.local_correlation(
            torch.from_numpy(cubes[name][band]), pan, scene.ratio // 2, border
        )
        for name in ("the truth", "BT-H")
    }
    frames[label] = plots.images(maps, (-1, 1), cmap="RdBu", colorbar=True)
caption = "The local correlation with the PAN. Blue follows the PAN, and red is its opposite."
report.figure(plots.slider("band", frames), caption, taken_from=scene)
for line in ps.score(cubes["EXP"], scene, "D_rho_PAN", device=device).attrs["notes"]:
    report.note("{line}", line=line)

# %% [markdown]
# So those two punish a fusion for being right. The paper keeps to the PAN's bands to be "more
# physically plausible", and we read that as a smaller punishment. We score the true cube of each
# [site](../terms.md#Site). A real pair gets its truth from RR. Any other cube gets a simulated PAN,
# either an *ideal* mean of bands or a *realistic* one with blur and noise. The ideal one would
# flatter the new index, so our verdict leaves it out.


# %% tags=["evidence"]
def truth_scores(trial):
    return studies.no_reference_scores(trial.scene.reference, trial.scene, device, border)


def on_group(group, methods, measure):
    known = {"RR": studies.with_truth}
    found = studies.run(group, methods, [measure], known, may_be_empty=True, device=device)
    report.left_out(found.failures)
    return found["RR"]


# The text beside Eq. 2 speaks of high frequencies, which allows a second reading of it.
READINGS = ["D_rho_PAN", "D_rho_PAN, high-passed"]
SCORES = ["D_lambda", "D_s", "QNR", "D_rho", *READINGS]
groups, sites, true, charged = chosen.by_pan(), chosen.sites, {}, {}
for name, group in groups.items():
    table = on_group(group, ["EXP"], truth_scores).droplevel("method")
    true[name] = table.reindex(columns=SCORES).dropna(subset="D_rho")
    charged |= {f"{i}, {name}": effect(true[name][i], sites) for i in ("D_rho", "D_rho_PAN")}
report.effects("truth", charged, "the true cube's score, where 0 would be fair")

once = pd.concat([table for name, table in true.items() if name != "ideal PAN"])
once = once.dropna(subset="D_rho_PAN")
change = effect(once.D_rho_PAN - once.D_rho, sites)
report.claim(
    "Keeping to the PAN's bands makes D_ρ physically more plausible.",
    source="PRISMABench §4.2",
    theirs="No number. Our reading: the true cube gets a lower score, which is better.",
    ours=f"The true cube's score changes by {change.text('+.2f')}." if len(once) else NEEDS,
    holds=opposite(change.exceeds(0, matters=0.01)),
    **report.fusion_basis(chosen.select(once.index)),
)

# %% [markdown]
# ## Can the indices be cheated?
#
# An index checks one thing, and a bad cube can supply just that. Paste the PAN into one band, and
# $D_s$ finds it. Make every band a copy of the PAN, and $D_\rho$ is perfect. Add a checkerboard
# that the blur removes, and $D_\lambda$ never knows.

# %% tags=["evidence"]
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
report.compare_cubes(cheats, scene, "Three cubes that were made to fool an index.")

# %% tags=["bookkeeping"]
cheated = pd.DataFrame(
    {name: ps.score(cube, scene, device=device, border=border) for name, cube in cheats.items()}
).T
assert cheated.D_s["PAN in one band"] < 1e-4
report.score_table(
    "tricks",
    pd.concat([scores, cheated]).rename_axis("cube"),
    "Honest cubes and cheats. The first three indices know the truth, and the others do not.",
)

# %% [markdown]
# To compare the indices fairly, every cheat must do equal damage. So we spoil two honest fusions in
# up to ten ways, each until its true error has risen by a set share, `harm`. An index's *gain* is
# how far its best cheat moves it: 0 is not at all, and 1 is all the way to a perfect score.
#
# The paper gives no numbers, so the thresholds are ours. An index *can be gamed* if its gain
# exceeds 0.1. For "less gameable" the new index needs to win only one of four tests. We measure the
# damage in two ways: by ERGAS, and by the error of fine detail in the PAN's bands. We also read Eq.
# 2 in two ways: as written, and with the coarse shapes filtered out first. The chart shows the
# first of each, but a verdict goes by the test that is kindest to the paper.


# %% tags=["evidence"]
def ergas_of(cube, scene):
    return ps.score(cube, scene, "ERGAS", device="cpu").ERGAS


def shortfall(cube, pair):
    """How far each index is from its best value, which is 1 for QNR and 0 for the others."""
    # On a small scene the published rim of zeros would shield D_ρ, so the edge is repeated.
    found = pd.Series(studies.no_reference_scores(cube, pair, device, "replicate"))
    return found.where(found.index != "QNR", 1 - found)


ERRORS = {"ERGAS": ergas_of, "detail error": studies.detail_error}


# %% tags=["evidence"]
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
            if cube is not None and (rise := error(cube) / level - 1) > -0.001:  # else no cheat
                gain = 1 - shortfall(cube, pair) / before
                rows.append({"error": name, "attack": how, "harm": rise, **gain})
    return {"rows": [{"scene": pair.name, "honest": trial.method.name} | row for row in rows]}


tried = [on_group(groups[k], ["GSA", "TV"], attack) for k in groups if k != "ideal PAN"]
rows = [row for table in tried for rows in table.get("rows", ()) for row in rows]
attacked = pd.DataFrame(rows, columns=["scene", "honest", "error", "attack", "harm", *SCORES])
best = attacked.groupby(["error", "scene", "honest"], sort=False)[SCORES].max().astype(float)
gains = {e: best[best.index.isin([e], "error")].groupby("scene", sort=False).mean() for e in ERRORS}
gained = {index: effect(gains["ERGAS"][index], sites).within(0, 1) for index in SCORES[:-1]}

axis, caption = f"gain, for at most {harm:.0%} more ERGAS", "Right of the line, it can be gamed."
report.effects("gains-ERGAS", gained, axis, caption, threshold=0.1)
attacked = attacked.set_index(["scene", attacked.groupby("scene").cumcount().rename("row")])
report.table("attacks", attacked, "The harm done, and each gain.", folded="Every cheat")
report.claim(
    "The usual no-reference indices can be gamed.",
    source="PRISMABench §1, Fig. 2",
    ours=f"For at most {harm:.0%} more ERGAS, QNR's gain is {gained['QNR'].text()}.",
    holds=gained["QNR"].above(0.1) or None,  # cheats that fail would disprove nothing
    **report.fusion_basis(chosen.select(gains["ERGAS"].QNR.dropna().index)),
)
for rival, label in (("QNR", "QNR"), ("D_rho", "D_ρ")):
    more = (effect(t[reading] - t[rival], sites) for t in gains.values() for reading in READINGS)
    more, ours = sorted(filter(len, more), key=lambda found: found.mean), NEEDS
    if more:
        ours = f"Its gain minus that of {label} is {more[0].text('+.2f')} in its best case, and "
        ours += f"{more[-1].mean:+.2f} in its worst. Below 0, it is harder to cheat."
    report.claim(
        f"D_ρ^PAN is less gameable than {label}.",
        source="PRISMABench §1, §6",
        ours=ours,
        holds=opposite(all_of(*(found.exceeds(0, matters=0.02) for found in more))),
        **report.fusion_basis(chosen.select(gains["ERGAS"][["D_rho_PAN", rival]].dropna().index)),
    )

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
examples = {"the truth": cubes["the truth"], "an honest fusion": cubes["GSA"], "a cheat": copies}
values = [scores.D_rho["the truth"], scores.D_rho["GSA"], cheated.D_rho["PAN in every band"]]
report.figure(
    [
        plots.image(studies.false_colour(cube, scene), f"{name}: {value:.2f}", width=240)
        for (name, cube), value in zip(examples.items(), values, strict=True)
    ],
    "Three images of one scene, and their score by the older D_ρ, which needs no truth and for "
    "which lower is better. The cheat is the grey image, tinted.",
    taken_from=scene,
)
report.sum_up(
    "Such scores can catch a bad fusion, but a good score proves little.",
    "A cheat that raises the true error by at most {harm:.0%} takes the usual score, QNR, "
    "{usual:.0%} of the way to perfect.",
    "The paper's new score can be moved {new:.0%} of the way, and even the true images get "
    "{true:.2f} from it on average, where 0 would be fair.",
    harm=harm,
    usual=gained["QNR"].mean,
    new=gained["D_rho_PAN"].mean,
    true=effect(once.D_rho_PAN, sites).mean,
)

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
