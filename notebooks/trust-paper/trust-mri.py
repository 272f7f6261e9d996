# %% [markdown]
# # Does TRUST remove MRI's ghosts best?
#
# An MRI scanner measures an image one line of frequencies at a time. Skipping lines saves minutes,
# but leaves ghostly ripples. The methods must remove them without being told which lines were
# skipped.

# %% [markdown]
# > **The paper says** that TRUST also leads on undersampled MRI of knees from the data set fastMRI
# > (§4.3, Tables 1 and 6).
# >
# > **You will learn** what [k-space](../terms.md#K-space) is, how a scanner skips lines, and how to
# > check a table with a logarithm. **Running time:** under a minute.

# %% tags=["main-parameters"]
noise: float = 0.0  # on the test measurements alone, as a share of their deviation {0..10}
acceleration: float = 4.0  # how many times fewer lines are measured {1..}
mask: str = "random"  # how the others are chosen {random, equispaced, equispaced-fraction}
# names or FILE.py:NAME to compare; ridge regression and the floor always join them {@recovery}
methods: list[str] = ["U-Net", "TransUNet", "Restormer", "TRUST-literal"]
data: str = ""  # fastMRI or NIfTI files, your own pairs, or fastmri; empty for open heads {@data}
steps: int = 6000  # training steps of a network {1..}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `noise` to `0.05`. The networks were trained without noise and are not trained
# again, so look whether the best of them keeps its lead.

# %% tags=["parameters"]
centre_fraction: float = 0.08  # the share of central lines, which are all kept {0..1}
picture: str = ""  # a picture of yours, to measure and to recover {@path}
more_data: bool = True  # also use the open data from beyond PyPI, where they can be had
size: int = 128  # side of an image, in pixels {@size}
pairs: int = 2000  # training pairs {8..}
fresh: bool = True  # networks get new crops of the training pictures at every step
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
# The Fourier transform $\mathcal F x$ writes the image $x$ as a sum of waves, and in MRI it is
# called *k-space*. A mask $M$ keeps its central columns, which hold the coarse shapes, and a few of
# the others. We put zeros in the gaps and transform back. That gives the ghosted, *zero-filled*
# picture $y$ that the methods start from:
#
# $$y = \left| \mathcal F^{-1} M\, \mathcal F x \right|$$
#
# Keeping a quarter of the columns makes the scan four times as fast, which is its *acceleration*.
# We use one mask for all slices, since the methods assume one instrument.

# %%
sampling = {"acceleration": acceleration, "centre_fraction": centre_fraction, "mask": mask}
options = {"size": size, "pairs": pairs, "more_data": more_data, "data_seed": seed}
task = recovery.standard_task("mri", data, **options, **sampling).with_noise(noise, seed)
report.describe_task(task)
shown = report.pictured(task)
image = shown.test.x[shown.test.x[:64].mean(dim=(1, 2, 3)).argmax(), 0]  # a full slice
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
    "The scanner is simulated. K-space is on a logarithmic scale, and skipped columns are blank.",
    taken_from=shown,
)


# %% [markdown]
# Most of the energy lies in the centre, so the shapes survive. Each missing column leaves a ripple
# across the whole width, and together they make the ghosts.
#
# Open brain scans hold only finished images, which is why we simulate their k-space. Real k-space
# also holds noise, and its image holds a complex number at every pixel, whose angle is called the
# *phase*. The simulation above has neither, so we also test one open slice from a real scanner.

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
# We compare [ridge regression](../terms.md#Ridge-regression), a linear formula, with the networks
# [U-Net](../terms.md#U-Net), [TransUNet](../terms.md#TransUNet), [Restormer](../terms.md#Restormer)
# and the paper's [TRUST-literal](../terms.md#TRUST-literal). The scores are
# [PSNR](../terms.md#PSNR) and [SSIM](../terms.md#SSIM). The measurement is already a picture, so
# handing it back unchanged already scores well. That is the [floor](../terms.md#Floor). The profile
# “thorough” includes [OMP](../terms.md#OMP) and [FISTA](../terms.md#FISTA), two solvers that look
# for the simplest picture that fits the measurement.
#
# The ghosts are detail at the scale of a pixel. U-Net hands single pixels from its input to its
# output, while TRUST hands on only summaries of 16×16 pixels. So this task favours U-Net.

# %% tags=["evidence"]
rows = recovery.tuned(
    task, recovery.entries(methods, design, schedule, equal_steps), rate_factors, device
)
result = recovery.compare(task, rows, repeats, device, retrain=retrain)
assert np.isfinite(result.table.PSNR).all()


# %% tags=["evidence"]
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
report.show_estimates(result, label="**Our TRUST Fig. 7.**")
report.show_picture(result, picture)
report.show_scores("scores", result, "**Our TRUST Table 6.**")
report.table(
    "volumes",
    pd.DataFrame(volumes).T.rename_axis("method"),
    "fastMRI's convention, for the first seed: errors are pooled over each volume. It sees "
    "{slices} slices of {count} volume(s) at {side} pixels: {which}.",
    higher_is_better={"PSNR": True, "SSIM": True, "NMSE": False},
    folded="Scored by whole volumes, as fastMRI does",
    slices=len(task.test.x),
    count=len(set(task.test.sources)),
    side=task.test.x.shape[-1],
    which="every slice of each" if task.whole_volumes else "a sample, not whole volumes",
)
report.show_training("scores", result)
report.save_network(result, "mri")

# %% tags=["evidence"]
theirs, label = report.show_beside_paper("mri", result), result.task.name
ours, rivals = "TRUST-literal", ["U-Net", "TransUNet", "Restormer"]
source, others = "TRUST §4.3, Table 1", theirs.drop("TRUST")

text = f"TRUST has a higher PSNR and SSIM than U-Net, TransUNet and Restormer on {label}."
said = f"{theirs.PSNR['TRUST']:.2f} dB, against {others.PSNR.max():.2f} for the next"
report.claim_lead(result, text, ours, rivals, ["PSNR", "SSIM"], source=source, theirs=said)

# %% [markdown]
# ## Can the paper's table be true?
#
# For values between 0 and 1, PSNR is $-10 \log_{10}$ of the mean squared error, the
# [MSE](../terms.md#MSE). So the two columns of the paper's table can be checked against each other.
# Averaging over images can raise the PSNR a little, by about $0.115\, s^2$ dB if their PSNRs have a
# standard deviation of $s$ dB.

# %% tags=["evidence"]
theirs = report.printed("trust", "table_mri")
check = theirs[["PSNR", "MSE"]].assign(
    **{
        "PSNR from MSE": -10 * np.log10(theirs.MSE),
        "if MSE means RMSE": -20 * np.log10(theirs.MSE),
        "expected excess": np.log(10) / 20 * theirs["PSNR sd"] ** 2,
    }
)

# %% tags=["bookkeeping"]
report.table("consistency", check, "The paper's figures, and what follows from them.", folded=True)

# %% tags=["evidence"]
row = check.loc["TRUST"]
report.claim(
    "The PSNR and the MSE printed for fastMRI describe the same images.",
    source="TRUST Tables 1, 6",
    theirs=f"{row.PSNR} dB and an MSE of {row.MSE}",
    ours=f"That MSE means {row['PSNR from MSE']:.2f} dB, and averaging could add only about "
    f"{row['expected excess']:.1f} dB. If the column held the MSE's root, it would mean "
    f"{row['if MSE means RMSE']:.2f} dB.",
    holds=row.PSNR - row["PSNR from MSE"] < 3 * row["expected excess"],
    evidence="arithmetic",
)

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
caveat = "The scanner is simulated, and the images are heads instead of the paper's knees."
report.sum_up_comparison(result, "TRUST-literal", "These are your data." if data else caveat)

# %% [markdown]
# **Read on.** [Unrolled](better-recovery.ipynb) puts the measurements back after each step. See
# [Lustig and others](../references.md#Lustig-2007) on sparse MRI, and [Zbontar and
# others](../references.md#Zbontar-2018) on fastMRI.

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
