# %% [markdown]
# # Why can a measurement not simply be undone?
#
# An instrument turns a scene into numbers, and loses something on the way. Both papers in this book
# try to get the scene back. This primer shows what they are up against.

# %% [markdown]
# > **The papers say** that their problems are ill-posed: PRISMABench in §1, and TRUST in §1 and §2.
# >
# > **You will learn** the two ways in which undoing a measurement goes wrong, and how a
# > [prior](terms.md#Prior) helps. You need only matrices and a little NumPy. **Running time:**
# > about 15 seconds.

# %% tags=["main-parameters"]
noise: float = 0.002  # added to the blurred picture, whose values run from 0 to 1 {0..1}
data: str = ""  # a folder of your own pictures; empty for the open photographs {@path}
# data sets, files, folders or a saved selection {@scenes}
scenes: list[str] = ["indian-pines", "landsat", "rotterdam"]
ratio: int = 0  # for files that leave it open; a simulated pair gets 6 {0..}
seed: int = 0  # of every random choice {0..}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `noise` to `0.02`. The best deblurred picture gets softer and its score falls,
# because more of the fine detail has sunk below the noise.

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
device: str = "auto"  # shared by all chapters; this light one always uses the CPU {@device}

# %% tags=["setup"]

import numpy as np
import pandas as pd
import torch
from illposed import pansharpening as ps
from illposed import plots, recovery, report
from illposed.pansharpening import studies

report.begin(seed)
reading = {"max_bands": max_bands, "tile": tile, "window": window, "band_preset": band_preset}
reading |= {"bands": bands, "nodata": nodata, "variable": variable}
reading["align"] = False  # each method is judged as published
chosen = ps.load_scenes(scenes, **reading, wavelengths=wavelengths, sensor=sensor, ratio=ratio)
report.describe_scenes(chosen)

# %% [markdown]
# ## What does an instrument do?
#
# Write the scene as a long vector $x$, and what the instrument records as $y$. For most instruments
# the step from one to the other is a product with a matrix $A$, the
# *[operator](terms.md#Operator)*, plus some noise $n$:
#
# $$y = A x + n$$
#
# Computing $y$ from $x$ is easy. The *inverse problem* is to find $x$ from $y$. It is called
# *ill-posed* if there are many answers, or if the answer jumps when $y$ barely changes.
#
# **PRISMABench** is about two cameras on a satellite. One splits light into many colours, called
# *bands*. Each band gets few photons, so its pixels must be large, and it records a coarse
# *[cube](terms.md#Cube)* $Y$. The other camera pools all visible light, and records one sharp grey
# image $P$, the *panchromatic* image or [PAN](terms.md#PAN). We want the sharp cube $X$ that
# neither has seen:
#
# $$Y = \mathcal D(\mathcal B(X)), \qquad P = \mathcal R(X)$$
#
# This is **PRISMABench Eq. 1**. $\mathcal B$ blurs, $\mathcal D$ keeps one pixel in every few, and
# $\mathcal R$ takes a weighted mean of the bands. Making $X$ from $Y$ and $P$ is called
# *pansharpening*, and the result a *fusion*. In the code, `ps` is this book's library for that, and
# `ps.degrade` applies $\mathcal B$ and $\mathcal D$ as the scene's sensor would.

# %%
scene = studies.with_truth(chosen.first())
truth = torch.from_numpy(np.nan_to_num(scene.reference.values))
observed = ps.degrade(truth, scene.ratio, scene.sensor.mtf_gain, scene.phase)

# %% tags=["bookkeeping"]
panels = {"X: the truth": truth, "Y: the coarse cube": observed}
report.figure(
    [
        plots.image(studies.false_colour(cube, scene), title, width=240)
        for title, cube in panels.items()
    ]
    + [plots.image(scene.pan, "P: the PAN", width=240)],
    "Y has the colours and P has the detail. Together they hold {share:.0%} as many numbers as X.",
    taken_from=scene,
    share=(scene.hs.size + scene.pan.size) / truth.numel(),
)

# %% [markdown]
# **TRUST** is about instruments whose $A$ is unknown, so that one has only examples of $x$ and $y$.
# Its simplest one cuts a picture into patches of 16×16 pixels. It replaces each patch by 64 random
# weighted sums of its 256 pixels.

# %%
photos = report.pictured(recovery.load_task("photos", data, size=96, pairs=14))
picture = photos.training.x[:1, :1]
matrix = recovery.patch_matrix(keep=0.25)
side = [length // 16 * 16 for length in picture.shape[2:]]
picture = picture[..., : side[0], : side[1]]
scrambled = recovery.measure_patches(picture, matrix)
report.figure(
    [plots.image(picture[0], "x"), plots.image(scrambled[0], "y = Ax")],
    "One of the {what}, and its measurement.",
    taken_from=photos,
    what=photos.description,
)

# %% [markdown]
# ## First trouble: there are many answers
#
# With fewer measurements than unknowns, some patterns $z$ give $Az = 0$. They form the *[null
# space](terms.md#Null-space)* of $A$. Add any of them to the scene, and the instrument reports
# exactly the same numbers.
#
# Each row of this $A$ is a pattern, and $Ax$ says how much of each the picture holds. The patterns
# have length 1 and are at right angles, so adding them up in those amounts, which is $A^\top A x$,
# gives the part of $x$ that the instrument sees. We keep that part, and take all the rest from
# another picture.


# %%
def seen_part(image):
    grid = (image.shape[2] // 16, image.shape[3] // 16)
    patches = recovery.to_blocks(image, grid)
    return recovery.from_blocks(patches @ matrix.T @ matrix, grid, image.shape[1:])


other = photos.training.x[1:2, :1, : side[0], : side[1]]
impostor = seen_part(picture) + other - seen_part(other)
gap = float((recovery.measure_patches(impostor, matrix) - scrambled).abs().max())
assert gap < 1e-4 * max(1, float(picture.abs().max()))

shown = {"x": picture[0], "another picture": other[0], "the impostor": impostor[0]}
report.figure(
    plots.images(shown, (0, 1)),
    "The first and the last have the same measurements, to within {gap:.0e}.",
    taken_from=photos,
    gap=gap,
)

# %% [markdown]
# No test on $y$ can tell the picture from the impostor. We prefer the first only because we know
# what photographs look like. That knowledge is called a *prior*, and every method in this book has
# one, written down or learned.
#
# ## Second trouble: noise grows
#
# Any picture is a sum of waves, and $y(f)$ says how much of the wave of frequency $f$ it holds.
# `np.fft.fft2` computes that. A blur multiplies each wave by a number $H(f)$, which is tiny for
# fine detail. Dividing by $H$ undoes the blur, but multiplies the noise by $1/H$. *[Ridge
# regression](terms.md#Ridge-regression)* has the prior that no wave is very strong. It adds a small
# penalty $\lambda$, and so gives up on the waves that the blur has made too faint:
#
# $$\hat x(f) = \frac{H(f)}{H(f)^2 + \lambda}\, y(f)$$
#
# The hat marks an estimate. We score it by its [PSNR](terms.md#PSNR), which is $-10 \log_{10}$ of
# the mean squared error, in decibels (dB). Higher is better, and every 3 dB halve that error.

# %%
sharp = picture[0, 0].double().numpy()
down, across = np.meshgrid(*map(np.fft.fftfreq, sharp.shape), indexing="ij")
transfer = np.exp(-30 * (down**2 + across**2))
blurred = np.fft.ifft2(transfer * np.fft.fft2(sharp)).real
disturbance = np.random.default_rng(seed).standard_normal(sharp.shape)
y = blurred + noise * disturbance


def deblur(y, penalty):
    return np.fft.ifft2(np.fft.fft2(y) * transfer / (transfer**2 + penalty)).real


# %% tags=["bookkeeping"]
estimates = {penalty: deblur(y, penalty) for penalty in (10.0**power for power in range(-9, 1))}
quality = pd.Series({k: recovery.score(v, sharp).PSNR for k, v in estimates.items()})
titles = {k: f"λ = {k:g}: {quality[k]:.1f} dB" for k in estimates}
frames = {f"{k:g}": [plots.image(estimates[k], titles[k], (0, 1))] for k in estimates}
report.figure(
    [*plots.images({"x": sharp, "y, blurred": y}, (0, 1)), *plots.slider("λ", frames)],
    "With a tiny λ the picture drowns in noise that cannot even be seen in y. A large one leaves "
    "it dim and blurred.",
    taken_from=photos,
)
curve = quality.rename_axis("λ").to_frame("PSNR")
report.figure(plots.lines(curve, "PSNR (dB)", logx=True), "The best λ lies between the two.")

# %% [markdown]
# We can choose the best $\lambda$ only because we have the true picture. In real use there is none,
# and then even *judging* a result is hard. That is PRISMABench's subject. TRUST's is what to do
# when $A$ is unknown too.

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
stages = {"the scene": sharp, "its blurred measurement": y}
stages["the blur undone"] = estimates[quality.index[0]]
stages["undone with a prior"] = estimates[quality.idxmax()]
report.figure(
    plots.images(stages, (0, 1), width=215), "Two ways to undo a blur.", taken_from=photos
)
report.sum_up(
    "A measurement forgets things: two quite different pictures gave our instrument the same "
    "numbers.",
    "It also holds noise, which undoing a blur magnifies: without a precaution, a typical pixel's "
    "error was {factor:,.0f} times that of a careful estimate.",
    "Every method must therefore assume something about what pictures look like, and where that "
    "assumption is wrong, so is its result.",
    factor=10 ** ((quality.max() - quality.iloc[0]) / 20),
)

# %% [markdown]
# **Read on.** [The next chapter](prismabench/scene-selection.ipynb) starts the first paper, and
# [the one on attention](trust-paper/attention-bound.ipynb) the second. [Bertero and
# Boccacci](references.md#Bertero-1998) give the theory.

# %% [markdown]
# ## Exercises
#
# **1. Predict.** How many dimensions does the [null space](terms.md#Null-space) of one patch have?
# Check with a singular value decomposition.

# %% tags=["answer"]
with report.answer():
    rank = int((torch.linalg.svdvals(matrix) > 1e-3).sum())
    assert rank == len(matrix)
    report.say(
        "A has rank {rank}, so {lost} of 256 dimensions are unseen.", rank=rank, lost=256 - rank
    )

# %% [markdown]
# **2. Implement.** Write `psnr`, for values between 0 and 1.


# %% tags=["exercise"]
def psnr(estimate, x):
    ### BEGIN SOLUTION
    return -10 * np.log10(np.mean((estimate - x) ** 2))
    ### END SOLUTION


# %% tags=["check"]
passed = report.check(
    lambda: [psnr(np.zeros(4), np.full(4, 0.1)), psnr(np.ones(2), np.array([1, 0.8]))],
    [20, 16.99],
    ([40, 33.98], "The factor 20 goes with the root of the mean squared error, and 10 without it."),
    ([13.98, 13.98], "You summed the squared errors. Take their mean."),
    hint="Square the differences, take their mean, and then −10 times its logarithm to base 10.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** Make the noise ten times stronger. Which way does the best $\lambda$ move, and how
# far?

# %% tags=["answer"]
with report.answer():
    fine = np.logspace(-9, 1, 81)
    best = [
        max(fine, key=lambda k: recovery.score(deblur(blurred + n * disturbance, k), sharp).PSNR)
        for n in (noise, 10 * noise)
    ]
    report.say(
        "From {before:.1g} to {after:.1g}, a factor of {factor:.0f}. With more noise, more of the "
        "faint waves must be given up.",
        before=best[0],
        after=best[1],
        factor=best[1] / best[0],
    )
