# %% [markdown]
# # Does a better score give a better map?
#
# Nobody wants a sharp cube for its own sake. We use fused cubes to classify land, to unmix
# materials and to find anomalies, and ask which quality index predicts success at each.
#
# > **The paper says** that pansharpening is distinct from downstream tasks such as classification
# > and unmixing, which have other goals and metrics (Table 1). It does not test how they relate.
# >
# > **You will learn** the three tasks, why a random split rewards blur, and how far to trust an
# > index. **Running time:** under 1 minute.

# %% tags=["parameters"]
scenes: list[str] = ["indian-pines"]  # data sets, files, folders or a saved selection {@scenes}
label_map: str = ""  # your classes or anomalies, on the PAN's grid of a single scene {@path}
# the methods to compare: names, or your own as FILE.py:NAME {@fusion}
methods: list[str] = [
    "EXP", "GSA", "BT-H", "PRACS", "MF", "AWLP", "MTF-GLP-FS", "MTF-GLP-HPM", "HySURE",
    "Consistent",
]  # fmt: skip
materials: int = 4  # how many pure spectra each pixel is unmixed into {1..12}
rare_class: int = 16  # in a map of several classes, the one to detect as an anomaly {1..}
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
# *Unmixing* writes each pixel's spectrum $f$ as a mixture of a few pure spectra, the columns of
# $M$. The amounts $a$ are called abundances, and cannot be negative:
#
# $$a = \arg\min_{a \ge 0} \|M a - f\|^2$$
#
# Nobody has measured the abundances of these scenes. So we take the pure spectra from the true
# [cube](../terms.md#Cube), as the most different of 30 clusters, and compare the abundances of each
# [fusion](../terms.md#Fusion) with those of the true cube.


# %%
def pure_spectra(truth):
    spectra = truth[:, np.isfinite(truth).all(axis=0)].T
    some = np.random.default_rng(seed).permutation(spectra)[:3000]
    centres = KMeans(min(30, len(some)), random_state=seed).fit(some).cluster_centers_.T
    most_different = linalg.qr(centres, mode="r", pivoting=True)[1]
    return centres[:, most_different[:materials]]  # (band, material)


def unmix(cube, M):
    step = -(-max(cube.shape[1:]) // 150)  # of a large scene, a grid of pixels
    cube = cube[:, ::step, ::step].astype(float)
    a, valid = np.full((M.shape[1], *cube.shape[1:]), np.nan), np.isfinite(cube).all(axis=0)
    a[:, valid] = np.transpose([optimize.nnls(M, f)[0] for f in cube[:, valid].T])
    return a


if scene.reference is not None:
    M = pure_spectra(cubes["the truth"])
    maps = {name: unmix(cube, M)[0] for name, cube in cubes.items()}
    caption = "The abundance of the first material in {name}."
    report.figure(plots.images(maps, cmap="viridis"), caption, taken_from=scene, name=scene.name)

# %% [markdown]
# ## Which class does each pixel belong to?
#
# A support vector machine learns from the spectra of some labelled pixels, and classifies the
# others. How the pixels are split matters. If they are split at random, each tested pixel has
# learned neighbours, and in a blurred cube it has almost their spectrum: the machine only has to
# remember. So we test square blocks, a quarter of them at a time, and learn only from pixels that
# lie well outside them.


# %%
def accuracy(found, labels):
    return np.mean(found[found > 0] == labels[found > 0]) if found.any() else np.nan


if scene.labels is not None and studies.classify(cubes[pictured[0]], scene).any():
    labels = scene.labels.values
    in_blocks = {name: studies.classify(cube, scene) for name, cube in cubes.items()}
    maps = {f"{name}: {accuracy(m, labels):.0%}": m for name, m in in_blocks.items()}
    maps = {name: np.where(m > 0, m, np.nan) for name, m in ({"labels": labels} | maps).items()}
    report.figure(
        plots.images(maps, (1, max(2, labels.max())), cmap="Category20", width=160),
        "The classes found in each cube, split in blocks, and the share that is right.",
        taken_from=scene,
    )

# %% [markdown]
# ## Where is something unusual?
#
# The RX detector needs no training. It measures how far each spectrum lies from the scene's mean
# $\mu$, in units of the scene's covariance $C$:
#
# $$\operatorname{RX}(f) = (f - \mu)^\top C^{-1} (f - \mu)$$
#
# It is scored by the [AUC](../terms.md#AUC), the chance that an anomaly gets a higher value than an
# ordinary pixel. Six of the open sites come with a map of anomalies, such as aircraft. In Indian
# Pines we look for class 16, a group of steel towers among fields.


# %%
def rx(cube):
    valid, distance = np.isfinite(cube).all(axis=0), np.full(cube.shape[1:], np.nan)
    f = cube[:, valid].astype(float)
    f -= f.mean(axis=1, keepdims=True)
    distance[valid] = np.sum(f * (linalg.pinvh(f @ f.T / f.shape[1]) @ f), axis=0)
    return distance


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
    report.figure(panels, "The logarithm of RX in each cube, and its AUC.", taken_from=scene)

# %% [markdown]
# ## Which index predicts which task?
#
# Every method now does every task that a scene allows. Each task's result is written as an error,
# so that lower is better.


# %%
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
    "unmixing": "the root mean square error of the abundances",
    "classes": "the share of wrong pixels",
    "classes, random split": "the same share",
    "anomalies": "1 − AUC",
}
tasks = [task for task in MEANINGS if found.table(task).count().any()]
means = pd.DataFrame(
    {n: found.by_site(found.table(n)).mean(skipna=False) for n in ["ERGAS", *tasks]}
)
truth = of_truth.reindex(columns=tasks).groupby(chosen.sites).mean().mean().rename("the truth")
report.table(
    "errors",
    pd.concat([means, truth.to_frame().T]).join(found["FR"].steps.groupby("method").mean()),
    "Each column is the mean over the scenes that allow it, out of {names}. {meanings}",
    higher_is_better=dict.fromkeys(means, False),
    names=found.scenes,
    meanings=" ".join(f"For {task}, it is {MEANINGS[task]}." for task in tasks),
)
report.table("runs", found["FR"][["ERGAS", "SAM", "QNR", *tasks]], "Every run.", folded=True)

# %% [markdown]
# An index predicts a task if it ranks the methods as the task does. Spearman's ρ measures that: 1
# is the same order, 0 is no relation, and −1 is the opposite order.
# [ERGAS](../terms.md#ERGAS) and [SAM](../terms.md#SAM) need the true cube, and
# [QNR](../terms.md#QNR) does not.

# %%
loss = studies.losses(found["FR"]).join(found["FR"][tasks])
rho = {
    (task, index): studies.rank_agreement(loss, (index, task), chosen.sites, seed=seed)
    for task in tasks
    for index in ("ERGAS", "SAM", "QNR")
}
rho = {key: agreement for key, agreement in rho.items() if len(agreement)}

# %% tags=["bookkeeping"]
if rho:
    grid = pd.Series({key: agreement.mean for key, agreement in rho.items()}).unstack(sort=False)
    report.figure(plots.heatmap(grid), "Spearman's ρ between each index and each task.")
    texts = pd.Series({key: agreement.text() for key, agreement in rho.items()}, name="ρ")
    report.table("agreement", texts.rename_axis(["task", "index"]), "With intervals.", folded=True)

# %% [markdown]
# ## What we found

# %% tags=["bookkeeping"]
for task in (task for task in tasks if means[task].count()):
    own = {index: agreement for (each, index), agreement in rho.items() if each == task}
    sizes = {index: a.text() if a.interval else f"{a.mean:.2f}" for index, a in own.items()}
    said = "There are too few methods to rank."
    if "ERGAS" in own:
        said = f"Its ρ with ERGAS is {sizes['ERGAS']}."
        good = [index for index, agreement in own.items() if agreement.above(0.5)]
        said += "".join(f" {index} predicts it, with {sizes[index]}." for index in good)
        if not good and own["ERGAS"].interval:
            said += " No index is shown to predict it."
    report.say("For **{t}**, {m} is best. {said}", t=task, m=means[task].idxmin(), said=said)
if rho:
    report.say(
        "We say that an index predicts a task only if the whole interval of ρ lies above 0.5. An "
        "interval takes at least four sites."
    )

# %% [markdown]
# If you have labels, judge methods on your own task: `illposed compare --label-map FILE` adds it
# to the indices.
#
# **Read on.** [Rank collapse](rank-collapse.ipynb) asks whether the indices even agree with each
# other. The paper is [PRISMABench](../references.md#PRISMABench).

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
