# %% [markdown]
# # Does a better score give a better map?
#
# Nobody wants a sharp satellite image for its own sake. We use sharpened images to find materials,
# to classify land and to spot odd objects, and ask whether the usual scores predict success at
# those tasks.

# %% [markdown]
# > **The paper says** that pansharpening is distinct from tasks such as classification and
# > unmixing, which have other goals and scores (**PRISMABench Table 1**). It does not test how they
# > relate.
# >
# > **You will learn** the three tasks, why a random split rewards blur, and how far to trust a
# > score. **Running time:** under a minute.

# %% tags=["main-parameters"]
scenes: list[str] = ["indian-pines"]  # data sets, files, folders or a saved selection {@scenes}
label_map: str = ""  # your classes or anomalies, on the PAN's grid of a single scene {@path}
# the methods to compare: names, or your own as FILE.py:NAME {@fusion}
methods: list[str] = [
    "EXP", "GSA", "BT-H", "PRACS", "MF", "AWLP", "MTF-GLP-FS", "MTF-GLP-HPM", "HySURE",
    "Consistent",
]  # fmt: skip
materials: int = 4  # how many pure spectra each pixel is unmixed into {1..12}
rare_class: int = 16  # in a map of several classes, the one to detect as an anomaly {1..}
ratio: int = 0  # for files that leave it open; a simulated pair gets 6 {0..}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `ratio` to `3`. The coarse pixels are half as wide, so look whether sharpening
# beats plain enlargement ([EXP](../terms.md#EXP)) at each task.

# %% tags=["parameters"]
max_bands: int = 34  # evenly spaced bands to keep; 0 keeps all {0..}
tile: int = 600  # side of the richest square to use, in PAN pixels; 0 for the whole {0..}
window: list[int] = []  # or a part of your choice: row, column, height, width in HS pixels {0..}
band_preset: str = "paper"  # which bands of a PRISMA product {paper, all}
bands: str = ""  # the bands to use, by number from 1 or by name, as in 1-7,9 {@bands}
nodata: str = ""  # the fill value, for files that do not state it; or none {@nodata}
variable: str = ""  # the arrays' names in a file: CUBE, or CUBE,PAN, or CUBE,PAN,TRUTH
wavelengths: str = ""  # for a cube that states none {@wavelengths}
sensor: str = ""  # for files that do not name theirs {@sensor}
pan_model: str = "ideal"  # how a missing PAN is simulated {ideal, response, noise, blur, realistic}
network_steps: int = 200  # the budget of each network that trains in this run {1..}
retrain: bool = False  # train supervised networks on each scene, instead of using stored weights
scheduler: str = ""  # the address of a Dask scheduler; empty to compute here
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
from dataclasses import replace

import numpy as np
import pandas as pd
from illposed import pansharpening as ps
from illposed import plots, report
from illposed.evidence import counted
from illposed.pansharpening import studies
from scipy import linalg, optimize
from sklearn.cluster import KMeans
from sklearn.metrics import roc_auc_score

report.begin(seed)
reading = {"max_bands": max_bands, "tile": tile, "window": window, "band_preset": band_preset}
reading |= {"bands": bands, "nodata": nodata, "variable": variable, "pan_model": pan_model}
reading |= {"wavelengths": wavelengths, "sensor": sensor, "ratio": ratio, "align": False}
running = {"network_steps": network_steps, "pretrained": not retrain, "device": device}
running["seed"] = seed
chosen = ps.load_scenes(scenes, **reading, label_map=label_map or True)


def usable(pair):
    """A real pair without labels is degraded, which gives it a truth to unmix."""
    return studies.with_truth(pair) if pair.labels is None else pair


scene, entries = usable(chosen.first()), ps.find_methods(methods)
pictured = [name for name in ("EXP", "AWLP", "Consistent") if name in entries] or list(entries)[:1]
cubes = {name: studies.Trial(scene, entries[name], **running).fused.values for name in pictured}
cubes = cubes if scene.reference is None else {"the truth": scene.reference.values} | cubes

# %% [markdown]
# ## What is in each pixel?
#
# A pixel of a [cube](../terms.md#Cube) has a value in each band, its spectrum $f$. *Unmixing*
# writes that as a mixture of a few pure spectra, such as soil and grass, which are the columns of
# $M$. We take the amounts $a$ that make the misfit smallest, which is written $\arg\min$. They
# cannot be negative:
#
# $$a = \arg\min_{a \ge 0} \|M a - f\|^2$$
#
# Nobody has measured the amounts for these scenes. So we take the pure spectra from the true cube,
# and compare the amounts in each [fusion](../terms.md#Fusion) with those in the true cube.
# [EXP](../terms.md#EXP) is plain enlargement, and the others add sharp detail.


# %% tags=["evidence"]
def pure_spectra(truth):
    """The most different of 30 clusters."""
    spectra = truth[:, np.isfinite(truth).all(axis=0)].T
    some = np.random.default_rng(seed).permutation(spectra)[:3000]
    centres = KMeans(min(30, len(some)), random_state=seed).fit(some).cluster_centers_.T
    most_different = linalg.qr(centres, mode="r", pivoting=True)[1]
    return centres[:, most_different[:materials]]  # (band, material)


# %%
def unmix(cube, M):
    step = -(-max(cube.shape[1:]) // 150)  # of a large scene, a grid of pixels
    cube = cube[:, ::step, ::step].astype(float)
    a, valid = np.full((M.shape[1], *cube.shape[1:]), np.nan), np.isfinite(cube).all(axis=0)
    a[:, valid] = np.transpose([optimize.nnls(M, f)[0] for f in cube[:, valid].T])
    return a


if scene.reference is not None:
    M = pure_spectra(cubes["the truth"])
    maps = {name: unmix(cube, M)[0] for name, cube in cubes.items()}
    caption = "The amount of the first material in {name}; yellow is most."
    report.figure(plots.images(maps, cmap="viridis"), caption, taken_from=scene, name=scene.name)

# %% [markdown]
# ## Which class does each pixel belong to?
#
# A classifier (a support vector machine) learns from some labelled pixels, and gives each of the
# others a class, such as a kind of crop. How the pixels are split matters. If they are split at
# random, each test pixel lies next to training pixels, and in a blurred cube it has almost their
# spectrum: the classifier only has to remember. So we test square blocks, a quarter of them at a
# time, and learn only from pixels that lie well outside them. Even so, the fusions can all beat the
# true cube, probably because blur averages away the noise and the variety within a field.


# %% tags=["evidence"]
def accuracy(found, labels):
    return np.mean(found[found > 0] == labels[found > 0]) if found.any() else np.nan


if scene.labels is not None and studies.classify(cubes[pictured[0]], scene).any():
    labels = scene.labels.values
    in_blocks = {name: studies.classify(cube, scene) for name, cube in cubes.items()}
    maps = {f"{name}: {accuracy(m, labels):.0%}": m for name, m in in_blocks.items()}
    maps = {name: np.where(m > 0, m, np.nan) for name, m in ({"labels": labels} | maps).items()}
    report.figure(
        plots.images(maps, (1, max(2, labels.max())), cmap="Category20", width=160),
        "The classes found in each cube, and the share that is right. Each colour is a class, "
        "and white pixels have no label.",
        taken_from=scene,
    )

# %% [markdown]
# ## Where is something unusual?
#
# The RX detector needs no training. It measures how far each spectrum lies from the scene's mean
# $\mu$, and it uses the scene's covariance $C$ to make rare kinds of difference count for more:
#
# $$\operatorname{RX}(f) = (f - \mu)^\top C^{-1} (f - \mu)$$
#
# It is scored by the [AUC](../terms.md#AUC), the chance that an anomaly gets a higher value than an
# ordinary pixel. Six of the open sites come with a map of anomalies, such as aircraft. In Indian
# Pines we look for class 16, a group of steel towers among fields. RX magnifies small traces, so
# the map of our own method, `Consistent`, shows a grid that the true cube does not have.


# %%
def rx(cube):
    valid, distance = np.isfinite(cube).all(axis=0), np.full(cube.shape[1:], np.nan)
    f = cube[:, valid].astype(float)
    f -= f.mean(axis=1, keepdims=True)
    distance[valid] = np.sum(f * (linalg.pinvh(f @ f.T / f.shape[1]) @ f), axis=0)
    return distance


# %% tags=["evidence"]
def anomalies(pair):
    """The pair with only its anomalies labelled."""
    several = pair.labels is not None and len(np.unique(pair.labels)) > 2
    return replace(pair, labels=pair.labels == rare_class) if several else pair


if not np.isnan(auc := studies.anomaly_auc(cubes[pictured[0]], rare := anomalies(scene))):
    known = np.isfinite(distance := rx(cubes[pictured[0]]))
    assert np.isclose(auc, roc_auc_score(rare.labels.values[known] > 0, distance[known]), atol=1e-3)
    maps = {f"{n}: {studies.anomaly_auc(c, rare):.3f}": np.log1p(rx(c)) for n, c in cubes.items()}
    targets = plots.image(rare.labels > 0, "the anomalies", (0, 1), width=160)
    panels = [targets, *plots.images(maps, cmap="magma", width=160)]
    report.figure(
        panels,
        "RX in each cube, brightest where it is most unusual, and its AUC.",
        taken_from=scene,
    )

# %% [markdown]
# ## Which score predicts which task?
#
# Every method now does every task that a scene allows, and each result is written as an error. A
# score predicts a task if it ranks the methods as the task does. Their [rank
# correlation](../terms.md#Rank-correlation) is then 1, and it is 0 if there is no relation.
# [ERGAS](../terms.md#ERGAS) and [SAM](../terms.md#SAM) need the true cube, and
# [QNR](../terms.md#QNR) does not.


# %% tags=["evidence"]
def task_errors(cube, pair):
    errors = {"anomalies": 1 - studies.anomaly_auc(cube, anomalies(pair))}
    if pair.reference is not None:
        M = pure_spectra(pair.reference.values)
        misses = unmix(cube, M) - unmix(pair.reference.values, M)
        errors["unmixing"] = np.sqrt(np.nanmean(misses**2))
    if pair.labels is not None:
        for name, in_blocks in (("classes", True), ("classes, random split", False)):
            errors[name] = 1 - accuracy(studies.classify(cube, pair, in_blocks), pair.labels.values)
    return errors


measures = [studies.scores, lambda trial: task_errors(trial.fused.values, trial.scene)]
found = studies.run(
    chosen, entries.values(), measures, {"FR": usable}, scheduler=scheduler, **running
)
pairs = [pair for pair in map(usable, chosen) if pair.reference is not None]
of_truth = pd.DataFrame({p.name: task_errors(p.reference.values, p) for p in pairs}).T

# %% tags=["bookkeeping"]
report.left_out(found.failures)
report.describe_training(found)
MEANINGS = {
    "unmixing": "the root mean square error of the amounts",
    "classes": "the share of wrong pixels",
    "classes, random split": "the same share",
    "anomalies": "1 − AUC",
}
tasks = [task for task in MEANINGS if found.table(task).count().any()]
means = pd.DataFrame(
    {n: found.by_site(found.table(n)).mean(skipna=False) for n in ["ERGAS", "SAM", *tasks]}
)
truth = of_truth.reindex(columns=tasks).groupby(chosen.sites).mean().mean().rename("the truth")
report.table(
    "errors",
    pd.concat([means, truth.to_frame().T])
    .join(found["FR"].steps.groupby("method").mean().dropna())
    .dropna(axis=1, how="all"),
    "Each column is the mean over the scenes that allow it. {meanings}",
    higher_is_better=dict.fromkeys(means, False),
    meanings=" ".join(f"For {task}, it is {MEANINGS[task]}." for task in tasks),
)
report.table("runs", found["FR"][["ERGAS", "SAM", "QNR", *tasks]], "Every run.", folded=True)

# %% tags=["evidence"]
loss = studies.losses(found["FR"]).join(found["FR"][tasks])
rho = {
    (task, index): studies.rank_agreement(loss, (index, task), chosen.sites, seed=seed)
    for task in tasks
    for index in ("ERGAS", "SAM", "QNR")
}
rho = {key: agreement for key, agreement in rho.items() if len(agreement)}
if rho:
    texts = pd.Series({key: each.text() for key, each in rho.items()}, name="rank correlation")
    report.table("agreement", texts.rename_axis(["task", "score"]), folded="The intervals")

# %% [markdown]
# If you have labels, judge methods on your own task: `illposed compare --label-map FILE` adds it to
# the scores.

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
grid = pd.DataFrame(columns=["ERGAS", "SAM", "QNR"], dtype=float)
for (task, index), agreement in rho.items():
    grid.loc[task, index] = agreement.mean
grid = grid.drop("classes, random split", errors="ignore")
if len(grid):
    caption = "How well each score ranks the methods for each task: 1 is the same order, 0 is no "
    report.figure(plots.heatmap(grid), caption + "relation, and −1 is the reverse.")
known = grid.ERGAS.dropna()
PLAIN = {"unmixing": "finding materials", "classes": "naming the ground"}
PLAIN["anomalies"] = "spotting anomalies"
jobs = {task: f"{PLAIN[task]} ({counted(len(rho[task, 'ERGAS']), 'site')})" for task in known.index}
proven = [
    f"{i} for {PLAIN[task]}" for (task, i), r in rho.items() if task in PLAIN and r.above(0.5)
]
report.sum_up(
    "It depends on the task: the true error, ERGAS, ranks the methods with a correlation of "
    "{high:.2f} for {easy}, and {low:.2f} for {hard}.",
    "For QNR, the usual score when there is no truth, the correlation is at best {qnr:.2f}.",
    "The evidence of a good prediction is clear only with {proven}."
    if proven
    else "This run has too little evidence to say that any score predicts a task, so test yours.",
    high=known.max(),
    low=known.min(),
    easy=jobs[known.idxmax()] if len(known) > 1 else None,
    hard=jobs[known.idxmin()] if len(known) > 1 else None,
    qnr=grid.QNR.max(),
    proven=proven,
)

# %% [markdown]
# **Read on.** [An earlier chapter](rank-collapse.ipynb) asks whether the indices even agree with
# each other. The paper is [PRISMABench](../references.md#PRISMABench).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** Split the pixels at random. Which classifies better, the true cube or plain
# interpolation, [EXP](../terms.md#EXP)?

# %% tags=["answer"]
with report.answer():
    if "classes" in tasks and "EXP" in entries and len(of_truth):
        both = pd.DataFrame({"EXP": means.loc["EXP"], "the truth": truth}).filter(
            like="classes", axis=0
        )
        caption = "The share of wrong pixels. A random split flatters the blurred cube."
        report.table("splits", both, caption, higher_is_better=False)
    else:
        report.say("This needs a map of classes, a true cube and EXP.")

# %% [markdown]
# **2. Implement.** Write the AUC from its meaning: the share of all pairs of one anomaly and one
# ordinary pixel in which the anomaly has the higher value.


# %% tags=["exercise"]
def auc_of(anomalous, ordinary):
    ### BEGIN SOLUTION
    return np.mean(anomalous[:, None] > ordinary)
    ### END SOLUTION


# %% tags=["check"]
passed = report.check(
    lambda: auc_of(np.array([2.5, 9]), np.array([1.0, 2, 3, 4])),
    0.75,
    (0.25, "You counted the pairs in which the anomaly is lower."),
    (6, "That is the number of pairs. Divide by how many there are."),
    hint="`anomalous[:, None] > ordinary` compares every pair.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** Sharpening may add noise that hides an anomaly, or detail that reveals it. Blend
# EXP with `Consistent`: which share finds the anomalies best?

# %% tags=["answer"]
with report.answer():
    if np.isnan(auc):
        report.say("This needs a map of anomalies.")
    else:
        smooth, sharp = (ps.fuse(scene, name, device=device) for name in ("EXP", "Consistent"))
        shares = {s: studies.anomaly_auc(smooth + s * (sharp - smooth), rare) for s in (0, 0.5, 1)}
        blends = pd.Series(shares, name="AUC").rename_axis("share of Consistent")
        report.table("blends", blends, "On {name}.", higher_is_better=True, name=scene.name)
