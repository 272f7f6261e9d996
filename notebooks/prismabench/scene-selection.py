# %% [markdown]
# # Are the richest scenes the hardest?
#
# PRISMABench picked ten satellite scenes out of more than 1,500 by a score of how much goes on in
# them, their *richness*. We compute that score, and ask whether it finds the scenes that are hard
# to sharpen.

# %% [markdown]
# > **The paper says** that its ten scenes are the richest of more than 1,500, and that this makes
# > its test set complex and challenging (§1, §4.1, A.1, A.2).
# >
# > **You will learn** the four measures behind the score, what they cannot see, and how to rank a
# > folder of your own. **Running time:** about 20 seconds.

# %% tags=["main-parameters"]
# data sets, files, folders or a saved selection {@scenes}
scenes: list[str] = ["indian-pines", "landsat", "rotterdam"]
# the names of the scenes that count as urban; "listed" stands for the data sets known to be
urban: list[str] = ["listed"]
urban_boost: float = 1.5  # what an urban scene's score is multiplied by {0..}
top: int = 10  # how many scenes to choose {1..}
tile: int = 600  # side of the richest square to use, in PAN pixels; 0 for the whole {0..}
max_bands: int = 34  # evenly spaced bands to keep; 0 keeps all {0..}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `urban_boost` to `1`. Towns lose their bonus, so look whether another scene
# takes the first place.

# %% tags=["parameters"]
window: list[int] = []  # or a part of your choice: row, column, height, width in HS pixels {0..}
band_preset: str = "paper"  # which bands of a PRISMA product {paper, all}
bands: str = ""  # the bands to use, by number from 1 or by name, as in 1-7,9 {@bands}
nodata: str = ""  # the fill value, for files that do not state it; or none {@nodata}
variable: str = ""  # the arrays' names in a file: CUBE, or CUBE,PAN, or CUBE,PAN,TRUTH
wavelengths: str = ""  # for a cube that states none {@wavelengths}
sensor: str = ""  # for files that do not name theirs {@sensor}
ratio: int = 0  # for files that leave it open; a simulated pair gets 6 {0..}
pan_model: str = "ideal"  # how a missing PAN is simulated {ideal, response, noise, blur, realistic}
tested: int = 30  # at most how many scenes to fuse, to see if the rich ones are hard {0..}
scheduler: str = ""  # the address of a Dask scheduler; empty to compute here
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
import numpy as np
import pandas as pd
from illposed import pansharpening as ps
from illposed import plots, report
from illposed.evidence import Effect
from illposed.pansharpening import studies
from scipy import stats

report.begin(seed)
reading = {"max_bands": max_bands, "tile": tile, "window": window, "band_preset": band_preset}
reading |= {"bands": bands, "nodata": nodata, "variable": variable, "pan_model": pan_model}
reading["align"] = False  # each method is judged as published
chosen = ps.load_scenes(scenes, **reading, wavelengths=wavelengths, sensor=sensor, ratio=ratio)
built_up = [*urban, *chosen.urban] if "listed" in urban else urban

# %% [markdown]
# ## What makes a scene rich?
#
# A benchmark of empty desert would flatter every method, so the paper prefers varied
# [scenes](../terms.md#Scene). Each has a coarse [cube](../terms.md#Cube) of many colour bands and a
# sharp grey image, the [PAN](../terms.md#PAN). The score $S$ averages four measures, each divided
# by its largest value among the candidates:
#
# $$S = \frac14 \left( \frac{V_\lambda}{\max V_\lambda} + \frac{H_\lambda}{\max H_\lambda}
# + \frac{H_P}{\max H_P} + \frac{\sigma_P}{\max \sigma_P} \right)$$
#
# This is **PRISMABench Eq. 3**. The subscript $\lambda$ stands for wavelength. $V_\lambda$ is the
# mean variance of the bands, and $\sigma_P$ is the PAN's standard deviation. $H_\lambda$ and $H_P$
# are the *entropy* of the bands and of the PAN, which is high when all grey levels are equally
# common. In **PRISMABench Eq. 4**, a town's score is then multiplied by a boost.
#
# The paper describes the measures in words only. We use 256 grey levels, and divide by the scene's
# brightness, so that a file's units do not matter.

# %%
part = chosen.first().middle()
Y, P = part.hs.values.astype(float), part.pan.values.astype(float)


def bits(values):
    return stats.entropy(np.histogram(values, 256)[0], base=2)


four = {
    "spectral_variance": Y.var(axis=(1, 2)).mean() / Y.mean() ** 2,
    "spectral_entropy": np.mean([bits(band) for band in Y]),
    "pan_entropy": bits(P),
    "pan_deviation": P.std() / abs(P.mean()),
}
assert np.allclose(list(four.values()), list(ps.richness_measures(Y, P).values()), rtol=0.05)


# %% tags=["evidence"]
def richness(trial):
    scene = trial.scene
    cloud = scene.hs.attrs.get("cloud_percent", np.nan)
    state = {"cloud %": cloud, "nodata %": 100 * (1 - scene.valid.mean())}
    return ps.richness_measures(scene.hs.values, scene.pan.values) | state


found = studies.run(chosen, measures=[richness], scheduler=scheduler)
measured = found["FR"].droplevel("method")
ranked = measured.assign(
    plain=ps.richness_score(measured),
    boosted=ps.richness_score(measured, built_up, urban_boost),
).sort_values("boosted", ascending=False, kind="stable")

# %% tags=["bookkeeping"]
unreadable = {what.removeprefix("EXP on "): why for what, why in found.failures.items()}
report.left_out(chosen.missing | unreadable, are_methods=False)
report.describe_scenes(chosen)
caption = "Our counterpart of **PRISMABench Table A.6**: the candidates, richest first. "
caption += "The column `plain` is the score S, and `boosted` is S with the boost for towns."
report.table("ranking", ranked, caption, folded=len(ranked) > 5 and "The ranking of all scenes")
leaders = list(chosen.select(list(filter(report.may_picture, ranked.index))[:3]))
chosen.select(ranked.index[:top]).save(report.output_path("selection.yaml"))
report.say(
    "The richest scene is {name}. The first {count} are saved as `selection.yaml`, under "
    "*Provenance*. Give that file to any other chapter as its `scenes`.",
    name=ranked.index[0],
    count=len(ranked.index[:top]),
)
report.claim(
    "The ten chosen scenes are the richest of more than 1,500.",
    source="PRISMABench §4.1",
    ours="The candidates and their scores are not published. All ten of the paper's are urban.",
    evidence="none",
)

# %% [markdown]
# The score is fair only among scenes from one kind of sensor, as the paper's are, since it depends
# on which bands a sensor has. In a mixed list, the ranking tells sensors apart as much as places.
# Where a scene is too large, every chapter uses the same score to choose its richest square.
#
# ## What can the score not see?
#
# All four measures come from counts of grey levels. Shuffle the pixels, and every road and field is
# gone, but no count changes. So the score sees variety of brightness, and not structure.

# %%
scene = leaders[0]
side = min(*scene.hs.shape[1:], 192 // scene.ratio)
middle = scene.window(*((length - side) // 2 for length in scene.hs.shape[1:]), side, side)
hs, pan, random = middle.hs.values, middle.pan.values, np.random.default_rng(seed)
mixed_hs = random.permutation(hs.reshape(len(hs), -1), axis=1).reshape(hs.shape)
mixed_pan = random.permutation(pan.ravel()).reshape(pan.shape)

# %% tags=["bookkeeping"]
before, after = (
    ps.richness_measures(*pair)["pan_entropy"] for pair in ((hs, pan), (mixed_hs, mixed_pan))
)
report.figure(
    plots.images({"as observed": pan, "shuffled": mixed_pan}),
    "The middle of the PAN of {name}. Its entropy is {before:.2f} bits on the left and "
    "{after:.2f} on the right.",
    taken_from=scene,
    name=scene.name,
    before=before,
    after=after,
)

# %% [markdown]
# ## Is a rich scene a hard one?
#
# We read "complex and challenging" like this: among scenes of one kind, which means the same
# sensor, [ratio](../terms.md#Ratio) and reach into the [infrared](../terms.md#SWIR), the richer
# ones are sharpened with a larger error. The error is [ERGAS](../terms.md#ERGAS), and we take the
# median of the paper's three classical methods. We rank the [sites](../terms.md#Site) by richness
# and by error. Their [rank correlation](../terms.md#Rank-correlation) is 1 if the two orders are
# the same, and near 0 if they are unrelated.
#
# This reading is kind to the score, since both richness and error grow with a scene's contrast. So
# we also divide the error by that of plain enlargement, which cancels the contrast, and call that
# the *error left*.


# %% tags=["evidence"]
def kind_of(trial):
    """What two scenes must share before their richness and their errors compare."""
    scene = trial.scene
    origin = "simulated" if scene.simulated_pan else f"real, {scene.sensor.name}"
    swir = ", with SWIR" if studies.band_groups(scene)[2] else ""
    return {"kind": f"{origin}, ratio {scene.ratio}{swir}"}


PANEL, measures = ["HySURE", "MF", "BT-H"], [studies.scores, kind_of]
order = ranked.plain.dropna().sort_values().index  # of too many, some of every richness
sample = order[np.linspace(0, len(order) - 1, min(tested, len(order))).round().astype(int)]
fused = studies.run(
    chosen.select(sample), [*PANEL, "EXP"], measures, {"RR": studies.with_truth},
    may_be_empty=True, device=device, seed=seed, scheduler=scheduler,
)  # fmt: skip
errors = fused.table("ERGAS").reindex(columns=[*PANEL, "EXP"]).dropna()
hard = fused.rows.reindex(columns=["kind"]).groupby("scene").first().reindex(errors.index)
hard["ERGAS"] = errors[PANEL].median(axis=1)
hard["error left"], hard["richness"] = hard.ERGAS / errors.EXP, np.nan
for _, like in hard.groupby("kind"):
    hard.loc[like.index, "richness"] = ps.richness_score(measured.loc[like.index])

# %% tags=["evidence"]
how = {column: "first" if column == "kind" else "mean" for column in hard}
at_sites = hard.dropna().groupby(chosen.sites, sort=False).agg(how).rename_axis("site")
alike = at_sites.kind.map(at_sites.kind.value_counts())
at_sites, alike = at_sites[alike >= 3], alike[alike >= 3]  # two sites always correlate perfectly
places = (at_sites.groupby("kind").rank() - 0.5).div(alike, axis=0).assign(kind=at_sites.kind)

rho = {}
for column in ("ERGAS", "error left"):
    r = studies.correlate(places.richness, places[column], seed=seed)
    ends = (-np.inf, np.inf) if np.isnan(r.low) else (r.low, r.high)
    rho[column] = Effect(places[column][: 0 if np.isnan(r.value) else None], r.value, *ends)

report.left_out(fused.failures)
if len(hard):
    caption = "Richness among the scenes of one kind, without the urban boost, and the error."
    report.table("difficulty", hard, caption, folded="Each scene's richness and error")
grounds = {"ours": "It needs at least 3 different sites of one kind.", "evidence": "none"}
if len(rho["ERGAS"]):
    report.figure(
        [plots.scatter(places, "richness", c, by="kind", legend_cols=1) for c in rho],
        "Both axes are ranks among the sites of one kind, from 0 for the lowest to 1 for the "
        "highest. A kind with fewer than three sites is left out.",
    )
    used = [name for name in hard.index if chosen.sites[name] in places.index]
    grounds = report.fusion_basis(chosen.select(used)) | {
        "ours": f"The rank correlation of richness with the error is {rho['ERGAS'].text()}, and "
        f"with the error left {rho['error left'].text()}."
    }
is_harder = rho["ERGAS"].exceeds(0, matters=0.1)
report.claim(
    "The richness score picks challenging scenes: richer sites are fused with a larger error.",
    source="PRISMABench §1, A.2",
    theirs="“Complex and challenging”, which we read as a rank correlation above 0",
    holds=is_harder,
    **grounds,
)

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
report.figure(
    [plots.image(studies.false_colour(s.hs, s), s.name, width=240) for s in leaders],
    "The coarse colour images of places {places} in our ranking by richness.{why}",
    why=" Their licences do not let this edition picture the other scenes."
    * (not all(map(report.may_picture, ranked.index))),
    taken_from=leaders,
    places=[ranked.index.get_loc(s.name) + 1 for s in leaders],
)
verdicts = {True: "Yes, by the plain error", False: "No"}
report.sum_up(
    "{verdict}: the [rank correlation](../terms.md#Rank-correlation) between richness and error "
    "is {rho:.2f} over {sites} sites, where 1 would be the same order."
    if len(rho["ERGAS"])
    else "This run cannot tell, because it needs at least three places that were seen "
    "by the same kind of sensor.",
    "With the scenes' contrast allowed for, that correlation is {left:.2f}.",
    "The score measures only how varied the brightness is, so a scene with its pixels shuffled is "
    "as rich as the real one.",
    *["The paper's candidates are not published, so its choice cannot be checked either."]
    * (not len(rho["ERGAS"])),
    verdict=verdicts.get(is_harder, "It is not decided"),
    rho=rho["ERGAS"].mean,
    sites=len(rho["ERGAS"]),
    left=rho["error left"].mean,
)

# %% [markdown]
# **Read on.** [The next chapter](metrics.ipynb) builds the scores of error. The paper is
# [PRISMABench](../references.md#PRISMABench).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** What is the entropy of an image that is half black and half white? And the largest
# possible?

# %% tags=["answer"]
with report.answer():
    two_levels, all_levels = (
        bits(np.array([0, 1] * 50)),
        bits(np.arange(256)),
    )
    assert np.allclose([two_levels, all_levels], [1, 8])
    report.say(
        "{two:g} bit, and {all:g} bits for 256 equally common levels.",
        two=two_levels,
        all=all_levels,
    )

# %% [markdown]
# **2. Implement.** Write the entropy $H = -\sum_i p_i \log_2 p_i$ of a histogram, where $p_i$ is
# each level's share of the `counts`. An empty level adds nothing.


# %% tags=["exercise"]
def entropy(counts):
    ### BEGIN SOLUTION
    shares = counts[counts > 0] / counts.sum()
    return -np.sum(shares * np.log2(shares))
    ### END SOLUTION


# %% tags=["check"]
passed = report.check(
    lambda: [entropy(np.array([5, 5, 0])), entropy(np.array([2, 1, 1]))],
    [1, 1.5],
    ([0.693, 1.040], "That is in natural units. Bits need `np.log2`."),
    hint="Divide the counts by their sum, and leave out the zeros before you take the logarithm.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** Clouds are very bright. What does one do to the four measures?

# %% tags=["answer"]
with report.answer():
    cloudy_hs, cloudy_pan = hs.copy(), pan.copy()
    cloudy_hs[:, : side // 3] = 2 * np.nanmax(hs)
    cloudy_pan[: len(pan) // 3] = 2 * np.nanmax(pan)
    weather = {
        "clear": ps.richness_measures(hs, pan),
        "cloud": ps.richness_measures(cloudy_hs, cloudy_pan),
    }
    weather = pd.DataFrame(weather).T
    report.table(
        "cloud",
        weather.assign(score=ps.richness_score(weather)),
        "A flat cloud over a third of the scene. Check the cloud column before you trust a "
        "ranking.",
    )
