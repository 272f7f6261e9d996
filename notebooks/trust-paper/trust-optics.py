# %% [markdown]
# # Does TRUST see best through an endoscope?
#
# This is the experiment that motivates TRUST: neurons, seen without a lens through a patterned mask
# and a bundle of 6,000 glass fibres. The paper's images are not public, so we simulate the
# instrument.

# %% [markdown]
# > **The paper says** that TRUST recovers neurons through a lensless fibre endoscope at 72 dB, and
# > invents less than its rivals (§4.4, Tables 1 and 5).
# >
# > **You will learn** how a mask replaces a lens, what the hallucination score does and does not
# > catch, and why 72 dB cannot be what it seems. **Running time:** under a minute.

# %% tags=["main-parameters"]
photons: float = 1e6  # what a core would count from a fully bright test scene {1..}
picture: str = ""  # a picture of yours, to measure and to recover {@path}
gap: float = 100.0  # from the mask to the cores, in µm {1..}
# names or FILE.py:NAME to compare; ridge regression and the floor always join them {@recovery}
methods: list[str] = ["U-Net", "TransUNet", "Restormer", "TRUST-literal"]
data: str = ""  # your own pairs, or a folder of pictures; empty for the open neurons {@path}
steps: int = 6000  # training steps of a network {1..}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `photons` to `1000`. The test images get a thousandth of the light that the
# methods were trained on, so look which of them bears the noise best.

# %% tags=["parameters"]
training_photons: float = 1e6  # the same, for the training pairs {1..}
cell: float = 6.0  # side of the mask's squares, in µm, in steps of 0.5 {1..160}
more_data: bool = True  # also use the open data from beyond PyPI, where they can be had
size: int = 64  # side of an image, in pixels {@size}
pairs: int = 2000  # training pairs {8..}
fresh: bool = True  # networks get new crops of the training pictures at every step
batch_size: int = 8  # pairs in one step {1..}
optimiser: str = "muon"  # the rule for a step {muon, adamw}
learning_rate: float = 0.006  # at its peak {1e-9..}
encoder_rate: float = 0.003  # the same, for TRUST's transformer {1e-9..}
rate_factors: list[float] = [1.0]  # multiples of those rates, to choose from {1e-9..}
loss_weight: float = 0.01  # of the loss's second term, beside the squared error {1e-9..}
equal_steps: bool = True  # if false, Restormer gets as much time as the others, and fewer steps
channels: int = 8  # of a network's finest scale {@channels}
depth: int = 2  # transformer layers {1..}
width: int = 128  # of TRUST's tokens, unless it is pretrained {4..}
pretrained: str = ""  # a ViT's name or folder to start TRUST from; empty for none {@model}
repeats: int = 3  # seeds for each network {1..}
retrain: bool = False  # train here, even where the package has the very same training
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from illposed import plots, recovery, report

report.begin(seed)
design = recovery.Design(channels, depth, width, pretrained=pretrained)
training = {"seed": seed, "optimiser": optimiser, "fresh": fresh, "loss_weight": loss_weight}
schedule = recovery.Schedule(steps, batch_size, learning_rate, encoder_rate, **training)

# %% [markdown]
# ## How can a mask replace a lens?
#
# Each glowing point casts the shadow of a random mask onto the ends of the fibres, and a point
# elsewhere casts it elsewhere. Fibre $j$ counts photons from all pixels $k$ of the scene $x$:
#
# $$y_j = \operatorname{Poisson}\Big(s \sum_k A_{jk}\, x_k\Big) + n_j$$
#
# $A$ holds the shadows, $s$ sets the brightness, $\operatorname{Poisson}(m)$ is a random count with
# the mean $m$, and $n$ is the camera's noise. The number of fibres, the bundle's width and its
# distance from the scene are the paper's. The rest are our guesses.

# %%
instrument = recovery.build_fibre(64, seed, gap, cell)
points = torch.zeros(2, 1, 64, 64)
points[0, 0, 32, 32] = points[1, 0, 16, 44] = 1
shadows = recovery.photograph(instrument, points, photons=1e9)
assert not torch.allclose(shadows[0], shadows[1], rtol=0.1)
report.figure(
    [
        plots.image(instrument.mask, "the mask"),
        *plots.images({"a point in the middle": shadows[0], "a point off centre": shadows[1]}),
    ],
    "Our simulation of **TRUST Fig. 1**: what the {cores:,} fibres see of a single point.",
    taken_from=[],
    cores=len(instrument.cores),
)

# %% tags=["evidence"]
options = {"size": size, "pairs": pairs, "more_data": more_data, "data_seed": seed}
options |= {"gap": gap, "cell": cell}
task = recovery.standard_task("optics", data, photons=training_photons, **options)
if photons != training_photons and task.measure is not None:
    measure = partial(task.measure, photons=photons)
    test = replace(task.test, y=measure(task.test.x, seed))
    said = f"Training had {training_photons:g} photons, and the test has {photons:g}."
    task = replace(task, test=test, measure=measure, notes=(*task.notes, said))
report.describe_task(task)

# %% [markdown]
# ## Why is this hard to learn?
#
# A neuron is many points, whose shadows add up to a smooth glow. The detail is a faint ripple on
# top. A network learns strong patterns first and faint ones very slowly. So every network's input
# is *whitened*: the strongest patterns of the training measurements are turned down.

# %%
centred = task.training.y[:512] - task.training.y.mean(dim=0)
_, strengths, axes = torch.linalg.svd(centred.flatten(1), full_matrices=False)
variances, count = strengths.square(), min(128, max(1, len(centred) // 4), len(strengths))
axes, cuts = axes[:count], 1 - strengths[count - 1] / strengths[:count]


def whitening(y):
    return y - ((y.flatten(1) @ axes.T * cuts) @ axes).view(y.shape)


shown = report.pictured(task)
x, y = shown.test.x[1], shown.test.y[1]
report.figure(
    [
        plots.image(x, "x", (0, 1)),
        plots.image(y, "y"),
        plots.image(whitening(y[None] - task.training.y.mean(dim=0))[0], "y, whitened"),
    ],
    "The five strongest patterns hold {share:.1%} of y's variance.",
    taken_from=shown,
    share=float(variances[:5].sum() / variances.sum()),
)

# %% [markdown]
# ## Which method sees the neurons?
#
# Every pixel reaches thousands of fibres, so a method must gather evidence from all over $y$. That
# should suit [attention](../terms.md#Attention), which [TransUNet](../terms.md#TransUNet),
# [Restormer](../terms.md#Restormer) and the paper's [TRUST-literal](../terms.md#TRUST-literal) have
# and [U-Net](../terms.md#U-Net) lacks. It also suits [ridge
# regression](../terms.md#Ridge-regression), which here learns one large matrix for the whole image.
# The profile “thorough” includes [OMP](../terms.md#OMP) and [FISTA](../terms.md#FISTA), two solvers
# that look for the simplest picture that fits the measurement. The scores are
# [PSNR](../terms.md#PSNR) and [SSIM](../terms.md#SSIM).

# %% tags=["evidence"]
rows = recovery.tuned(
    task, recovery.entries(methods, design, schedule, equal_steps), rate_factors, device
)
result = recovery.compare(task, rows, repeats, device, retrain=retrain)

# %% tags=["bookkeeping"]
report.show_estimates(result, label="**Our TRUST Fig. 8.**")
report.show_picture(result, picture)
report.show_scores("scores", result, "**Our TRUST Table 5.**")
report.show_training("scores", result)
report.save_network(result, "optics")

# %% tags=["evidence"]
theirs, label = report.show_beside_paper("optics", result), result.task.name
ours, rivals = "TRUST-literal", ["U-Net", "TransUNet", "Restormer"]
source, others = "TRUST §4.4, Table 1", theirs.drop("TRUST")

text = f"TRUST has a higher PSNR and SSIM than U-Net, TransUNet and Restormer on {label}."
said = f"{theirs.PSNR['TRUST']:.2f} dB, against {others.PSNR.max():.2f} for the next"
report.claim_lead(result, text, ours, rivals, ["PSNR", "SSIM"], source=source, theirs=said)

# %% tags=["bookkeeping"]
report.claim(
    "TRUST recovers real neuron images from the real endoscope.",
    source="TRUST §4.4",
    ours="Those measurements are not public.",
    evidence="none",
)

# %% [markdown]
# ## What is invented?
#
# The paper counts the pixels that are bright in the estimate $\hat x$ and dark in the truth, and
# calls their share [FPR](../terms.md#FPR) (in its tables, FDR). It does not say what is bright or
# dark, so we chose 0.5 and 0.2. A black image invents nothing, so we also count the reverse, FNR,
# the share that is missed:
#
# $$\mathrm{FPR} = \operatorname{mean}\,[\hat x > 0.5 \text{ and } x \le 0.2], \qquad
# \mathrm{FNR} = \operatorname{mean}\,[x > 0.5 \text{ and } \hat x \le 0.2]$$

# %%
x, estimate = task.test.x, result.estimates["Ridge"]
fpr = ((estimate > 0.5) & (x <= 0.2)).float().mean()
assert np.isclose(fpr, recovery.score_each(estimate, x).FPR.mean(), atol=1e-6)

report.show_hallucinations(result)


# %% [markdown]
# The published edition may picture only a few easy crops, which can have no mark at all; `illposed
# run trust-optics` shows the worst of all test images within a minute. A panel without colour is
# not free of error, since a faint branch can vanish and count in neither score. [A later
# chapter](hallucination.ipynb) shows inventions that matter, and tests whether TRUST makes fewer.
#
# ## Can 72 dB be true?
#
# A PSNR near 70 dB would mean errors far too small to see, yet the paper's pictures show obvious
# ones. For values between 0 and 1, PSNR is $-10 \log_{10}$ of the mean squared error, the
# [MSE](../terms.md#MSE). If the brightest possible value, the *peak*, is wrongly taken to be 255,
# that adds 48 dB. So the paper's table can be checked against itself.

# %% tags=["evidence"]
check = theirs[["PSNR", "MSE"]].assign(
    **{
        "PSNR from MSE": -10 * np.log10(theirs.MSE),
        "with a peak of 255": 10 * np.log10(255**2 / theirs.MSE),
    }
)
report.table(
    "consistency", check, "The paper's figures, and what follows from them.", digits=4, folded=True
)
row = check.loc["TRUST"]
report.claim(
    "TRUST reaches 72 dB on the endoscope, with a peak value of 1.",
    source="TRUST Table 5, App. B",
    theirs=f"{row.PSNR} dB beside an MSE of {row.MSE}",
    ours=f"That MSE means {row['PSNR from MSE']:.2f} dB. A peak of 255 applied to values between 0 "
    f"and 1 would give {row['with a peak of 255']:.2f} dB. Such a shift would leave the order "
    "of the methods alone.",
    holds=row.PSNR - row["PSNR from MSE"] < 10,
    evidence="arithmetic",
)

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
caveat = "The endoscope is simulated, so this cannot refute the paper's own measurements."
caveat = "These are your own pairs." if task.measure is None else caveat
report.sum_up_comparison(result, "TRUST-literal", caveat)

# %% [markdown]
# **Read on.** [The next chapter](trust-measured.ipynb) leaves the simulation behind. The paper is
# [TRUST](../references.md#TRUST), and SSIM is from [Wang and others](../references.md#Wang-2004).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** By how many dB does PSNR rise if the peak is taken as 255 when it is really 1?

# %% tags=["answer"]
with report.answer():
    x, estimate = task.test.x[0], result.estimates["Ridge"][0]
    rise = recovery.score(estimate, x, data_range=255).PSNR - recovery.score(estimate, x).PSNR
    assert np.isclose(rise, 20 * np.log10(255))
    report.say("By 20 log₁₀ 255 = {rise:.2f} dB, whatever the image.", rise=rise)

# %% [markdown]
# **2. Implement.** Write FNR, from its equation above.


# %% tags=["exercise"]
def fnr(estimate, x):
    ### BEGIN SOLUTION
    return np.mean((x > 0.5) & (estimate <= 0.2))
    ### END SOLUTION


# %% tags=["check"]
example = np.array([1, 1, 1, 0, 0.0])
passed = report.check(
    lambda: [fnr(np.array([0, 0.1, 0.3, 0.9, 0]), example), fnr(example, example)],
    [0.4, 0],
    ([0.2, 0], "That is FPR, what was invented. FNR is bright in x and dark in the estimate."),
    ([2 / 3, 0], "Divide by all pixels, as the paper does, and not by the bright ones."),
    hint="Join the two conditions with `&`, and take the mean.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** Dim ridge regression's estimates. What happens to FPR and FNR?

# %% tags=["answer"]
with report.answer():
    dimmed = {
        f: 100
        * recovery.score_each(f * result.estimates["Ridge"], task.test.x).mean()[["FPR", "FNR"]]
        for f in (1.5, 1.0, 0.5)
    }
    report.table(
        "dimmed",
        pd.DataFrame(dimmed).T.rename_axis("brightness"),
        "Percentages. Timidity buys a low FPR.",
        higher_is_better=False,
    )
