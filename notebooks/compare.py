# %% [markdown]
# # Methods compared on your scenes
#
# Scores at reduced resolution (RR) and at full resolution (FR), ranks, paired tests, crops, and a
# recommendation. Every table is saved as CSV and LaTeX, and every chart as SVG and PDF; the links
# are at the foot of the page.

# %% tags=["parameters"]
scenes: list[str] = ["rotterdam"]  # data sets, files, folders or a saved selection {@scenes}
methods: list[str] = ["fast"]  # names, your own as FILE.py:NAME, or all the fast ones {@candidate}
fused: list[str] = []  # folders of cubes that another tool made {@path}
labels: list[str] = []  # a name for each of those folders
pan: str = ""  # the PAN of a single scene, if no name pairs it {@path}
reference: str = ""  # the truth of a single scene {@path}
label_map: str = ""  # classes or anomalies on the PAN's grid of a single scene {@path}
max_bands: int = 0  # evenly spaced bands to keep; 0 keeps all {0..}
tile: int = 0  # side of the richest square to use, in PAN pixels; 0 for the whole {0..}
window: list[int] = []  # or a part of your choice: row, column, height, width in HS pixels {0..}
band_preset: str = "all"  # which bands of a PRISMA product {paper, all}
bands: str = ""  # the bands to use, by number from 1 or by name, as in 1-7,9 {@bands}
nodata: str = ""  # the fill value, for files that do not state it; or none {@nodata}
variable: str = ""  # the arrays' names in a file: CUBE, or CUBE,PAN, or CUBE,PAN,TRUTH
sample: int = -1  # which scene of a file that holds several, from 0; -1 for all {-1..}
wavelengths: str = ""  # for a cube that states none {@wavelengths}
sensor: str = ""  # for files that do not name theirs {@sensor}
ratio: int = 0  # for files that leave it open; a simulated pair gets 6 {0..}
pan_model: str = "ideal"  # how a missing PAN is simulated {ideal, response, noise, blur, realistic}
indices: list[str] = []  # your own indices to add, each as FILE.py:NAME {@index}
pictured: int = 4  # how many scenes get pictures {0..}
network_steps: int = 500  # each network's training budget {1..}
published: bool = False  # train on the published schedules instead, which takes hours
scheduler: str = ""  # the address of a Dask scheduler; empty to compute here
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
from itertools import islice

import pandas as pd
from illposed import pansharpening as ps
from illposed import report
from illposed.evidence import FEWEST_UNITS, counted
from illposed.pansharpening import studies
from illposed.pansharpening.studies import comparison, recommendation, statistics
from illposed.plots import manuscript
from illposed.report import comparison_views as views

report.begin(seed)
chosen = comparison.scenes_of(globals())
report.describe_scenes(chosen)
candidates = comparison.candidates(chosen, methods, labels, fused)
theirs = [name for name in candidates if name not in ps.METHODS]

# %%
if any(scene.labels is not None for scene in chosen):
    indices = [*indices, studies.accuracy, studies.anomaly_auc]
running = {"network_steps": network_steps, "published": published, "device": device, "seed": seed}
found = comparison.compare(
    chosen, candidates, pictured=pictured, indices=indices, scheduler=scheduler, **running
)
report.left_out(found.failures)
views.remarks(found)
sites = counted(len({found.sites[scene] for scene in found.scenes}), "site")


def pooled(name, columns, title, **options):
    if len(means := views.pooled(found, columns).dropna(how="all").dropna(axis=1, how="all")):
        caption = "{title}: the mean over {sites}."
        report.table(name, means, caption, **options, title=title, sites=sites)
    else:
        report.note("{title}: no method has a value on every scene.", title=title)


# %% [markdown]
# ## Reduced resolution
#
# Both images are degraded by the ratio and fused, and the result is compared with the original
# cube. A scene that has a truth is compared with that instead. SAM is in degrees. The best value
# is bold.
#
# In every pooled table, the scenes of one site are averaged first. A method that lacks a scene has
# no mean, and an index is pooled over the scenes that allow it.

# %%
pooled("rr-pooled", views.names(found, "RR"), "Reduced resolution", digits=4, best=found.directions)
views.scene_tables(found, "RR")

# %% [markdown]
# ## Full resolution
#
# These indices compare the fusion with the two images that it was made from. They can be gamed, so
# read them beside the crops.
#
# A scene with a label map also has `accuracy`, the share of its labelled pixels that a support
# vector machine classifies rightly after learning from other blocks. If the map has a single class,
# it has `anomaly_auc` instead, which says how well the RX detector finds that class.

# %%
pooled("fr-pooled", views.names(found, "FR"), "Full resolution", digits=4, best=found.directions)
views.scene_tables(found, "FR")

# %% [markdown]
# ## Ranks
#
# Methods are ranked within each scene, so that no scene counts more for having larger errors.

# %%
ranks = {}
for name in (*views.names(found, "RR"), *views.names(found, "FR")):
    complete = found.table(name).dropna(how="all").dropna(axis=1)  # methods with every scene
    ranks[name] = found.by_site(complete.rank(axis=1, ascending=not found.directions[name])).mean()
if len(ranks := pd.DataFrame(ranks).reindex(found.rows.index.unique("method")).dropna(how="all")):
    caption = "The mean rank over {sites}; 1 is the best."
    report.table("ranks", ranks, caption, digits=2, higher_is_better=False, sites=sites)
    ordered = ranks.loc[ranks.mean(axis=1).sort_values().index]
    panels = {
        f"mean rank, {p}": ordered[views.names(found, p)]
        for p in ("RR", "FR")
        if views.names(found, p)
    }
    views.chart("ranks", manuscript.dots(panels), caption, sites=sites)

# %% [markdown]
# ## Paired tests
#
# Each test is Student's, on the differences between two methods at each site; for ERGAS and SAM, on
# the logarithms of their ratios. Benjamini and Hochberg's correction is applied to all the tests
# together, at a false discovery rate of 5%. A tie does not mean that two
# methods are equal.

# %%
by_site = {name: found.by_site(found.table(name)) for name in ranks}
tests = statistics.paired_tests(by_site, found.directions, theirs)
if tests.empty:
    report.note("There are no two methods to compare. `--method fast` adds the fast ones.")
elif not (count := tests.p.count()):
    report.note(
        "**Too few scenes for a test.** It takes {least} sites, and there is data from {sites}. "
        "The tables describe these scenes, and say nothing of others.",
        least=FEWEST_UNITS,
        sites=counted(tests.sites.max(), "site"),
    )
else:
    subjects = theirs or ranks.iloc[:, 0].nsmallest(1).index.tolist()
    words = {"count": counted(count, "test")}
    caption = "The first method against the second, corrected for {count}; and the sites it wins."
    report.table("verdicts", statistics.verdicts(tests, subjects), caption, **words)
    caption = (
        "Paired tests, corrected for {count}. Wins, losses and gain are the first method's. "
        "The gain is a mean difference or, for ERGAS and SAM, a mean log ratio."
    )
    report.table("tests", tests, caption, digits=4, folded="Every test", **words)

# %% [markdown]
# ## Diagnostics
#
# These are PRISMABench's pictures, each as a number.
#
# - **Change** is the mean distance from the interpolated input, in percent of its brightness.
#   **Coverage** is 1 if all pixels change alike, and 0.1 if only a tenth do.
# - **Contrast** is that between the short-wave infrared (SWIR) and the PAN's bands (VIS), where a
#   scene has both. *Kept* is the share of the input's. *Restored* is the share of what
#   interpolation lacks, under RR.

# %%
pooled("diagnostics", comparison.DIAGNOSTICS, "Diagnostics")
views.radar(found, theirs)
pooled("times", ["seconds"], "The time of one fusion at full resolution")

# %% [markdown]
# ## Crops at full resolution
#
# No pixel is dropped or smoothed. The colours of one sheet share one stretch, the input's, so a
# colour cast is the method's own. The maps show the busy crop.

# %%
for scene in islice(chosen, pictured):
    views.scene_pictures(found, scene, theirs, device)
if len(found.scenes) > pictured:
    report.say("Scenes shown: the first {n}. `-p pictured N` shows more.", n=pictured)

# %% [markdown]
# ## Artefacts
#
# No index above sees these two.
#
# - **Ripple** is the fine texture in the 40% of the pixels where the PAN is calmest, as a multiple
#   of MTF-GLP-FS's.
# - **Negative pixels** are those below zero in a band in which the input never is.

# %%
checks = found["FR"].reindex(columns=recommendation.CHECKS)
artefacts = {
    "ripple": (found.table("ripple"), recommendation.MOST_RIPPLE),
    "negative pixels, %": (100 * found.table("negative share"), 100 * recommendation.MOST_NEGATIVE),
}
panels = {name: values.T for name, (values, _) in artefacts.items()}
if len(found.scenes) > 5:
    panels = {name: table.max(axis=1).to_frame() for name, table in panels.items()}
limits = {name: limit for name, (_, limit) in artefacts.items()}
caption = "On {which} scene. A dashed line is the limit."
which = "each" if len(found.scenes) <= 5 else "each method's worst"
views.chart("artefacts", manuscript.dots(panels, limits), caption, which=which)
listed = checks.assign(risk=recommendation.risk(checks))
report.table("checks", listed, "What the recommendation sees.", folded=True)

# %% [markdown]
# ## Recommendation
#
# No truth is read here, even where there is one. The **misfit** is the ERGAS between the degraded
# fusion and the cube, under the blur and shift that the pair itself suggests. The **rehearsal** is
# the ERGAS of the method on the reduced pair. The **risk** combines the two. `Consistent` is
# recommended whenever it takes part, since no measure of a pair has chosen better. Otherwise the
# lowest risk without artefacts is.

# %%
advice = recommendation.recommend(checks, found.sites)
report.table(
    "recommendation",
    advice.table,
    "The risk, as a geometric mean over {sites}, and the worst artefacts. A risk is the root of "
    "the sum of two squares: {weight:g} times the misfit, and the rehearsal.",
    sites=sites,
    weight=recommendation.MISFIT_WEIGHT,
)
views.advise(advice, found)
