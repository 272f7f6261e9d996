# %% [markdown]
# # Choosing scenes
#
# PRISMABench picked ten scenes out of more than 1,500 by a richness score. This chapter computes
# that score, asks what it rewards, and ranks any folder of your own.
#
# > **The paper says** that its ten scenes are the richest of more than 1,500, and that this makes
# > its test set complex and challenging (§1, §4.1, A.1, A.2).
# >
# > **You will learn** the four measures behind the score, whether a rich scene is a hard one, how
# > much the urban boost decides, and how a tile is chosen. **Running time:** about 20 seconds.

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
pan_model: str = "ideal"  # how a missing PAN is simulated {ideal, response, noise, blur, realistic}
# the names of the scenes that count as urban; "listed" stands for the data sets known to be
urban: list[str] = ["listed"]
urban_boost: float = 1.5  # what an urban scene's score is multiplied by {0..}
top: int = 10  # how many scenes to choose {1..}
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
# A benchmark of empty desert would flatter every method. The paper therefore prefers scenes with
# much going on. It takes the mean variance of the bands $V_\lambda$, their entropy $H_\lambda$, the
# [PAN](../terms.md#PAN)'s entropy $H_P$ and the PAN's deviation $\sigma_P$, each over its largest
# value among the candidates:
#
# $$S = \frac14 \left( \frac{V_\lambda}{\max V_\lambda} + \frac{H_\lambda}{\max H_\lambda}
# + \frac{H_P}{\max H_P} + \frac{\sigma_P}{\max \sigma_P} \right)$$
#
# An urban scene's score is then multiplied by a boost $B_U$. *Entropy* here is that of a
# histogram: high when all grey levels are equally common.
#
# The paper describes the measures in words only. We use 256 levels, and divide $V_\lambda$ and
# $\sigma_P$ by the scene's brightness, so that a file's scale does not matter.
#
# Here are the four measures of one scene.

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

# %% tags=["bookkeeping"]
counts, edges = np.histogram(P, 64)
histogram = pd.DataFrame({"pixels": counts}, pd.Index(edges[:-1], name="the PAN's value"))
report.figure(
    [plots.image(P, "P", width=240), plots.lines(histogram, "pixels")],
    "The middle of {name}. Its PAN has an entropy of {bits:.1f} bits, of at most 8.",
    taken_from=part,
    name=part.name,
    bits=four["pan_entropy"],
)

# %% [markdown]
# A wide, flat histogram scores high, and a narrow peak low. Now we rank all the candidates.
#
# **The score compares only scenes of one kind**, as the paper's are. $V_\lambda$ depends on which
# bands a sensor has, and on any offset in its values. A small [cube](../terms.md#Cube) has a low
# entropy, since $n$ pixels hold at most $\log_2 n$ bits, and so has a coarsely quantised one. In a
# mixed list, the ranking tells sensors apart as much as places.


# %%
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
report.table("ranking", ranked, "The candidates, richest first.")
report.source(ps.richness_measures, ps.richness_score)
leaders = list(chosen.select(list(filter(report.may_picture, ranked.index))[:3]))
for scene in (scene for scene in leaders if scene.notes):
    report.note("**{name}.** {notes}", name=scene.name, notes=" ".join(scene.notes))
report.figure(
    [
        plots.image(studies.false_colour(scene.hs, scene), scene.name, width=240)
        for scene in leaders
    ],
    "Places {places} of the ranking, in roughly natural colour.",
    taken_from=leaders,
    places=[ranked.index.get_loc(scene.name) + 1 for scene in leaders],
)

chosen.select(ranked.index[:top]).save(report.output_path("selection.yaml"))
report.say(
    "The choice is {names}. It is saved as `files/scene-selection/selection.yaml` in this report; "
    "give that file to any other chapter with `-p scenes`.",
    names=list(ranked.index[:top]),
)

# %% [markdown]
# ## Is a rich scene a hard one?
#
# The paper introduces the score to make its test set "complex and challenging". We read that as:
# among scenes of one kind, the richer ones are fused with a larger error. A scene's *difficulty* is
# the median [ERGAS](../terms.md#ERGAS), a relative error, of the paper's three classical methods.
# [Judging a fusion](metrics.ipynb) explains how that is measured. Each site is ranked only among
# its like, and those ranks are pooled.
#
# This reading is kind to the score: ERGAS and two of the four measures all grow with a scene's
# contrast. So we also show the *error left*, the same ERGAS as a share of interpolation's, from
# which contrast cancels.


# %%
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

# %% tags=["bookkeeping"]
report.left_out(fused.failures)
if len(hard):
    report.table(
        "difficulty",
        hard.sort_values(["kind", "richness"], ascending=False),
        "Richness among the scenes of one kind, without the urban boost, and difficulty.",
    )

# %%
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

# %% tags=["bookkeeping"]
if len(rho["ERGAS"]):
    report.figure(
        [plots.scatter(places, "richness", c, by="kind", legend_cols=1) for c in rho],
        "Each site's rank among its like, from 0 for the lowest to 1 for the highest.",
    )
    used = [name for name in hard.index if chosen.sites[name] in places.index]
    kinds = "; ".join(f"{n} {kind}" for kind, n in places.kind.value_counts().items())
    grounds = report.fusion_basis(chosen.select(used)) | {
        "ours": f"Richness against ERGAS: ρ = {rho['ERGAS'].text()}. Against the error left: "
        f"{rho['error left'].text()}. The sites: {kinds}."
    }
else:
    grounds = {"ours": "It needs at least 3 different sites of one kind.", "evidence": "none"}

# %%
report.claim(
    "The richness score picks challenging scenes: richer sites are fused with a larger error.",
    source="PRISMABench §1, A.2",
    theirs="“Complex and challenging”, which we read as a rank correlation above 0",
    holds=rho["ERGAS"].exceeds(0, matters=0.1),
    **grounds,
)

# %% [markdown]
# ## What can the score not see?
#
# As we compute them, all four measures come from histograms. Shuffle the pixels, and every road and
# field is gone, but no histogram changes. So the score sees variety of brightness, and structure
# only as far as the two go together.

# %%
scene = leaders[0]
side = min(*scene.hs.shape[1:], 192 // scene.ratio)
middle = scene.window(*((length - side) // 2 for length in scene.hs.shape[1:]), side, side)
hs, pan, random = middle.hs.values, middle.pan.values, np.random.default_rng(seed)
mixed_hs = random.permutation(hs.reshape(len(hs), -1), axis=1).reshape(hs.shape)
mixed_pan = random.permutation(pan.ravel()).reshape(pan.shape)

# %% tags=["bookkeeping"]
both = pd.DataFrame(
    {
        "as observed": ps.richness_measures(hs, pan),
        "shuffled": ps.richness_measures(mixed_hs, mixed_pan),
    }
).T
report.figure(
    plots.images({"as observed": pan, "shuffled": mixed_pan}, width=240),
    "{s}.",
    taken_from=scene,
    s=scene.name,
)
report.table("shuffled", both, "The measures of the two images above.")

# %% [markdown]
# ## How much does the urban boost decide?
#
# The plain score is at most 1. So an urban scene beats every other scene, however rich, once its
# own plain score passes $1/B_U$.

# %% tags=["bookkeeping"]
boosts = pd.Index(np.linspace(1, 2, 11).round(1), name="urban boost")
by_boost = pd.DataFrame([ps.richness_score(measured, built_up, b) for b in boosts], index=boosts)
report.figure(
    plots.lines(by_boost[ranked.index[:8]], "score"),
    "The leading scenes. Urban candidates: {names}.",
    names=[name for name in ranked.index if name in built_up],
)
report.claim(
    "The ten chosen scenes are the richest of more than 1,500.",
    source="PRISMABench §4.1",
    ours="The candidates and their scores are not published. All ten chosen scenes are urban.",
    evidence="none",
)

# %% [markdown]
# ## Which part of a scene?
#
# A PRISMA product is 6000 PAN pixels wide, with empty corners; the paper uses 2400×2400 of them.
# When a scene is larger than `tile`, every chapter applies the same score to candidate tiles,
# among those with the least nodata. Here it is at a third of the scene's size.

# %% tags=["bookkeeping"]
tiles = ps.candidate_tiles(scene, max(2, min(scene.hs.shape[1:]) // 3))
corners = tiles[["row", "column", "height", "width"]].to_numpy()
extremes = {"richest tile": corners[0], "poorest tile": corners[-1]}
report.figure(
    plots.images({k: scene.window(*v).pan.values for k, v in extremes.items()}), taken_from=scene
)
report.table("tiles", tiles.head(5).rename_axis("place"), "The best of {n} tiles.", n=len(tiles))

# %% [markdown]
# ## What we found

# %% tags=["bookkeeping"]
report.sum_up()

# %% [markdown]
# **Read on.** [Judging a fusion](metrics.ipynb) builds the scores. The paper is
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
