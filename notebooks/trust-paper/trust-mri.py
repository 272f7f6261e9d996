# %% [markdown]
# # Undersampled MRI
#
# An MRI scanner measures an image's spatial frequencies one line at a time, so skipping lines
# saves minutes and leaves ghosts. The methods must remove them without being told which lines were
# skipped.
#
# > **The paper says** that TRUST also leads on undersampled MRI of knees (§4.3, Tables 1 and 6).
# >
# > **You will learn** what [k-space](../terms.md#K-space) is, how fastMRI masks and scores, and how
# > to check a table with a logarithm. **Running time:** under a minute.

# %% tags=["parameters"]
data: str = ""  # fastMRI or NIfTI files, your own pairs, or fastmri; empty for open heads {@data}
acceleration: float = 4.0  # how many times fewer lines are measured {1..}
centre_fraction: float = 0.08  # the share of central lines, which are all kept {0..1}
mask: str = "random"  # how the others are chosen {random, equispaced, equispaced-fraction}
noise: float = 0.0  # on the test measurements alone, as a share of their deviation {0..10}
picture: str = ""  # a picture of yours, to measure and to recover {@path}
more_data: bool = True  # also use the open data from beyond PyPI, where they can be had
# names or FILE.py:NAME to compare; ridge regression and the floor always join them {@recovery}
methods: list[str] = ["U-Net", "TransUNet", "Restormer", "TRUST-literal"]
size: int = 128  # side of an image, in pixels {@size}
pairs: int = 2000  # training pairs {8..}
fresh: bool = True  # networks get new crops of the training pictures at every step
steps: int = 6000  # training steps of a network {1..}
batch_size: int = 2  # pairs in one step {1..}
optimiser: str = "muon"  # the rule for a step {muon, adamw}
learning_rate: float = 0.003  # at its peak {1e-9..}
encoder_rate: float = 0.0015  # the same, for TRUST's transformer {1e-9..}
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

import numpy as np
import pandas as pd
import torch
from illposed import plots, recovery, report
from torch.fft import fft2, fftshift, ifft2, ifftshift

report.begin(seed)
design = recovery.Design(channels, depth, width, pretrained=pretrained)
training = {"seed": seed, "optimiser": optimiser, "fresh": fresh, "loss_weight": loss_weight}
schedule = recovery.Schedule(steps, batch_size, learning_rate, encoder_rate, **training)

# %% [markdown]
# ## What happens when lines are skipped?
#
# The Fourier transform $\mathcal F x$ of the image is called *k-space*. A mask $M$ keeps its
# central columns, which hold the coarse shapes, and a few of the others. Filling the gaps with
# zeros gives the ghosted picture that the methods start from:
#
# $$y = \left| \mathcal F^{-1} M\, \mathcal F x \right|$$
#
# Unlike the patches of [the last chapter](trust-photos.ipynb), this
# [operator](../terms.md#Operator) mixes whole rows of the image. We use one mask for all slices,
# since the methods assume one instrument. Raw k-space is first cut to the image's size and then
# masked, so the mask removes the share of lines that it says.

# %%
sampling = {"acceleration": acceleration, "centre_fraction": centre_fraction, "mask": mask}
options = {"size": size, "pairs": pairs, "more_data": more_data, "data_seed": seed}
task = recovery.standard_task("mri", data, **options, **sampling).with_noise(noise, seed)
report.describe_task(task, examples=0)
shown = report.pictured(task)
image = shown.test.x[len(shown.test.x) // 2, 0]
columns = recovery.column_mask(image.shape[1], acceleration, centre_fraction, mask, seed)

kspace = fftshift(fft2(ifftshift(image), norm="ortho"))  # with the zero frequency in the middle
y = fftshift(ifft2(ifftshift(kspace * columns), norm="ortho")).abs()

assert torch.allclose(y, recovery.zero_filled(kspace, columns), atol=1e-5)

# %% tags=["bookkeeping"]
spectrum = (kspace.abs() + 1e-3).log10()
report.figure(
    [
        plots.image(image, "x", (0, 1)),
        *plots.images(
            {"k-space": spectrum, "what is measured": spectrum.where(columns, torch.nan)},
            cmap="magma",
        ),
        plots.image(y, "y", (0, 1)),
    ],
    "K-space is shown on a logarithmic scale.",
    taken_from=shown,
)
report.source(recovery.column_mask, recovery.zero_filled)

# %% [markdown]
# Most of the energy lies in the centre, so the shapes survive. Each missing column leaves a ripple
# across the whole width, and together they make the ghosts.
#
# ## What does a scanner really measure?
#
# Open volumes hold only magnitudes, so their k-space has to be simulated. Real k-space also holds
# noise and a *phase*, an angle at every pixel, and it has more columns. That matters: the same
# central share of 256 columns is twice as many as of 128, and keeps far more of the picture.

# %% tags=["bookkeeping"]
if (measured := recovery.real_kspace() if more_data else None) is None:
    report.note("The one open slice of real k-space is not part of this run.")
else:
    kept = recovery.column_mask(measured.shape[1], acceleration, centre_fraction, mask, seed)
    whole = fftshift(ifft2(ifftshift(measured.roll((1, 1), (0, 1))), norm="ortho"))
    ghosted = recovery.zero_filled(measured.roll((1, 1), (0, 1)), kept)
    report.figure(
        [
            plots.image(measured.abs().add(1e-9).log10(), "real k-space", cmap="magma"),
            plots.image(whole.angle(), "phase", (-np.pi, np.pi), "twilight"),
            *plots.images({"magnitude": whole.abs(), "undersampled": ghosted}),
        ],
        "One real slice (P. Larson, MIT licence). Undersampled, it scores {psnr:.1f} dB.",
        taken_from="kspace-slice",
        psnr=recovery.score(ghosted, whole.abs(), float(whole.abs().max())).PSNR,
    )

# %% [markdown]
# ## Which method removes the ghosts?
#
# We compare [ridge regression](../terms.md#Ridge-regression), [U-Net](../terms.md#U-Net),
# [TransUNet](../terms.md#TransUNet), [Restormer](../terms.md#Restormer) and TRUST, by
# [PSNR](../terms.md#PSNR) and [SSIM](../terms.md#SSIM). The measurement is already a picture, so
# handing it back unchanged is a [floor](../terms.md#Floor) that is hard to beat. Following fastMRI,
# every slice is scored against the brightest value of its *volume*: otherwise a nearly empty slice
# would count its noise as signal. To see the paper's sparse solvers too, add
# [OMP](../terms.md#OMP) and [FISTA](../terms.md#FISTA) to `methods`.
#
# The ghosts are detail at the scale of a pixel. U-Net's skips carry pixels, while TRUST's carry
# [tokens](../terms.md#Token) of 16×16 pixels, so this task favours U-Net. Both must learn what
# heads look like, which takes training slices that are framed like the test slices, from many
# subjects.

# %%
rows = recovery.tuned(
    task, recovery.entries(methods, design, schedule, equal_steps), rate_factors, device
)
result = recovery.compare(task, rows, repeats, device, retrain=retrain)
assert np.isfinite(result.table.PSNR).all()

# %% tags=["bookkeeping"]
report.show_scores("scores", result)


# %%
def by_volume(estimates, test):
    """fastMRI's scores: the PSNR and NMSE of each volume's pooled error, and its mean SSIM."""
    slices = recovery.score_each(estimates, test.x, test.data_range)
    slices["relative"] = 10 ** (-slices.PSNR / 10)
    slices["energy"] = test.x.square().mean((1, 2, 3)).numpy()
    pooled = slices.groupby(np.array(test.sources)).mean()
    scores = {"PSNR": -10 * np.log10(pooled.relative), "NMSE": pooled.MSE / pooled.energy}
    return pd.DataFrame(scores).assign(SSIM=pooled.SSIM)


volumes = {name: by_volume(x, task.test).mean() for name, x in result.estimates.items()}

# %% tags=["bookkeeping"]
report.table(
    "volumes",
    pd.DataFrame(volumes).T.rename_axis("method"),
    "fastMRI's convention, for the first seed: errors are pooled over each volume. It sees "
    "{slices} slices of {count} volume(s) at {side} pixels: {which}.",
    higher_is_better={"PSNR": True, "SSIM": True, "NMSE": False},
    slices=len(task.test.x),
    count=len(set(task.test.sources)),
    side=task.test.x.shape[-1],
    which="every slice of each" if task.whole_volumes else "a sample, not whole volumes",
)
report.show_estimates(result)
report.show_picture(result, picture)
report.show_training("scores", result)
report.show_hallucinations(result)
report.save_network(result, "mri")

# %% [markdown]
# That last figure dims the estimates, so that any colour stands out. [A lensless
# endoscope](trust-optics.ipynb) explains its two scores.
#
# ## Does the paper's order hold?

# %%
theirs, label = report.show_beside_paper("mri", result), result.task.name
ours, rivals = "TRUST-literal", ["U-Net", "TransUNet", "Restormer"]
source, others = "TRUST §4.3, Table 1", theirs.drop("TRUST")

text = f"TRUST has a higher PSNR and SSIM than U-Net, TransUNet and Restormer on {label}."
said = f"{theirs.PSNR['TRUST']:.2f} dB, against {others.PSNR.max():.2f} for the next"
report.claim_lead(result, text, ours, rivals, ["PSNR", "SSIM"], source=source, theirs=said)

# %% [markdown]
# The paper's table can also be checked against itself. For values between 0 and 1, PSNR is
# $-10 \log_{10} \mathrm{MSE}$. The mean of several images' PSNR can lie above the PSNR of their
# mean [MSE](../terms.md#MSE), but only by about $0.115\, s^2$ dB if PSNR has a bell-shaped spread
# $s$.

# %%
theirs = report.printed("trust", "table_mri")
check = theirs[["PSNR", "MSE"]].assign(
    **{
        "PSNR from MSE": -10 * np.log10(theirs.MSE),
        "if MSE means RMSE": -20 * np.log10(theirs.MSE),
        "expected excess": np.log(10) / 20 * theirs["PSNR sd"] ** 2,
    }
)

# %% tags=["bookkeeping"]
report.table("consistency", check, "The paper's printed figures, and what follows from them.")

# %%
row = check.loc["TRUST"]
report.claim(
    "The PSNR and the MSE printed for fastMRI describe the same images.",
    source="TRUST Tables 1, 6",
    theirs=f"{row.PSNR} dB and an MSE of {row.MSE}",
    ours=f"That MSE means {row['PSNR from MSE']:.2f} dB, and the spread explains about "
    f"{row['expected excess']:.1f} more. Read as an RMSE, it means {row['if MSE means RMSE']:.2f} "
    "dB.",
    holds=row.PSNR - row["PSNR from MSE"] < 3 * row["expected excess"],
    evidence="arithmetic",
)

# %% [markdown]
# ## What we found

# %% tags=["bookkeeping"]
report.sum_up()

# %% [markdown]
# **Read on.** [Learn the operator, then use it](better-recovery.ipynb) keeps the complex
# measurements. See [Lustig and others](../references.md#Lustig-2007) on sparse MRI, and [Zbontar
# and others](../references.md#Zbontar-2018) on fastMRI.

# %% [markdown]
# ## Exercises
#
# **1. Predict.** Keep exactly every fourth column, and no centre. What does the ghost look like?

# %% tags=["answer"]
with report.answer():
    regular = recovery.column_mask(image.shape[1], 4, 0, "equispaced")
    report.figure(
        plots.image(recovery.zero_filled(kspace, regular), "every fourth column"),
        "Four copies lie on top of each other. A random mask smears the copies into a haze "
        "instead.",
        taken_from=shown,
    )

# %% [markdown]
# **2. Implement.** *Data consistency* takes any estimate, and puts the measured columns back into
# its k-space. Write it with `np.fft.fft2` and `ifft2`, without shifts, and return the real part.


# %% tags=["exercise"]
def consistent(estimate, measured, columns):
    ### BEGIN SOLUTION
    return np.fft.ifft2(np.where(columns, measured, np.fft.fft2(estimate))).real
    ### END SOLUTION


# %% tags=["check"]
example = np.fft.fft2([[1.0, 3], [5, 5]]) * [1, 0]  # the first column holds each row's mean
passed = report.check(
    lambda: consistent(np.array([[0.0, 2], [1, 0]]), example, np.array([True, False])),
    [[1, 3], [5.5, 4.5]],
    ([[1, 1], [0.5, 0.5]], "It is the wrong way round: take `measured` where `columns` is true."),
    ([[2, 2], [5, 5]], "That is the zero-filled image. Keep the estimate's other columns."),
    hint="Transform the estimate, choose between the two with `np.where`, and transform back.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** How much of the image's energy lies in the measured columns?

# %% tags=["answer"]
with report.answer():
    share = float(kspace[:, columns].abs().square().sum() / kspace.abs().square().sum())
    assert 0 < share <= 1 + 1e-6
    report.say(
        "{share:.0%}, in {kept:.0%} of the columns. That is why the floor is so high.",
        share=share,
        kept=float(columns.float().mean()),
    )
