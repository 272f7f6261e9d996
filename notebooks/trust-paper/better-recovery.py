# %% [markdown]
# # Learn the operator, then use it
#
# Beyond the paper: if the pairs reveal the operator, a network need not rediscover it. We find an
# instrument's structure, alternate a small denoiser with its measurements, and teach the model to
# say when it should not be trusted.
#
# > **The paper says** that one network can recover images through an instrument that nobody has
# > characterised, with no [operator](../terms.md#Operator) at all (§1, §3.1). This chapter takes
# > the other road.
# >
# > **You will learn** how structure saves pairs, what an unrolled network is, and what can be known
# > of an error without the truth. **Running time:** under a minute.

# %% tags=["parameters"]
task_names: list[str] = ["photos"]  # the tasks on which Unrolled meets its rivals {@task}
data: str = ""  # your own pairs, pictures or volumes, for the first task alone {@data}
more_data: bool = True  # also use the open data from beyond PyPI, where they can be had
measured_light: bool = False  # add the diffusers, a download of 316 MB
# Unrolled's rivals besides ridge regression: names, or FILE.py:NAME {@recovery}
methods: list[str] = ["U-Net", "TransUNet", "Restormer", "TRUST-literal"]
camera_side: int = 32  # of the lensless camera's images; its sensor has twice the pixels {16..}
camera_pairs: int = 200  # its training pairs {10..}
size: int = 64  # side of an image, in pixels {@size}
pairs: int = 2000  # training pairs {8..}
steps: int = 6000  # training steps of a network; a third as many on the diffuser {1..}
shares: list[float] = [0.0625, 0.25]  # of those steps, for shorter runs of Unrolled {0.001..1}
kspace_steps: int = 0  # for the two runs on complex and on magnitude MRI; 0 for none {0..}
batch_size: int = 8  # pairs in one step {1..}
optimiser: str = "muon"  # the rule for a step {muon, adamw}
learning_rate: float = 0.003  # at its peak {1e-9..}
encoder_rate: float = 0.0015  # the same, for TRUST's transformer {1e-9..}
unrolled_rate: float = 0.005  # the same, for Unrolled {1e-9..}
channels: int = 8  # of a network's finest scale {@channels}
depth: int = 2  # transformer layers {1..}
width: int = 128  # of TRUST's tokens, unless it is pretrained {4..}
repeats: int = 1  # seeds for each network {1..}
retrain: bool = False  # train here, even where the package has the very same training
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from illposed import plots, recovery, report
from illposed.evidence import all_of
from torch.fft import irfft2, rfft2

report.begin(seed)
design = recovery.Design(channels, depth, width)
training = {"seed": seed, "optimiser": optimiser, "fresh": True, "loss_weight": 0.01}
schedule = recovery.Schedule(steps, batch_size, learning_rate, encoder_rate, **training)
options = {"pairs": pairs, "more_data": more_data, "data_seed": seed}


def psnr(estimate, task):
    return (
        recovery.score_each(estimate, task.test.x, task.test.data_range).PSNR.clip(upper=200).mean()
    )


# %% [markdown]
# ## What is structure worth?
#
# A *lensless camera* has a rough plate in place of a lens. Every point of the scene casts the same
# pattern $h$, its [PSF](../terms.md#PSF), each at its own place. So the operator is a convolution,
# and in the Fourier domain it is one number for each frequency $f$. [Ridge
# regression](../terms.md#Ridge-regression) then has one number to learn too:
#
# $$y = h * x, \qquad \hat X(f) = G(f)\, Y(f), \qquad
# G(f) = \frac{\sum_i X_i(f)\, \overline{Y_i(f)}}{\sum_i |Y_i(f)|^2}$$
#
# The sum runs over the training pairs, and the bar is the complex conjugate. **This camera is
# simulated**, with 1% of noise.

# %%
photos = recovery.load_task("photos", size=-(-camera_side // 16) * 16, pairs=camera_pairs)
side, psf = photos.shapes[1][1], recovery.caustic(camera_side, seed)
camera = photos.through("lensless camera", recovery.lensless(psf, 2 * side))


def by_hand(task):
    y, x = task.training.pairs
    Y, X = rfft2(y), rfft2(x, y.shape[2:])  # x is padded to the sensor's size
    G = (X * Y.conj()).sum(dim=0) / Y.abs().square().sum(dim=0)
    return irfft2(G * rfft2(task.test.y), y.shape[2:])[..., :side, :side]


ten = report.pictured(camera).with_pairs(10)
unstructured = recovery.fit(replace(ten, structures=("whole image",)), "Ridge", device=device)
estimates = {"one large matrix": unstructured(ten.test.y), "a gain a frequency": by_hand(ten)}
report.show_row(ten, estimates, "Both learned from the same ten pairs.")

# %% [markdown]
# One large matrix can only blend the ten targets that it has seen. The convolution learns from
# every pixel of every pair, so ten are plenty.
#
# ## Can the pairs tell the structure?
#
# Nobody needs to know it in advance. `Ridge` fits each structure that the shapes allow, and keeps
# the one that does best on the [validation](../terms.md#Validation) pairs:
#
# - one matrix on all patches of some size, on all rows or columns, or on the whole image;
# - a convolution, which the sensor may crop;
# - a mask in [k-space](../terms.md#K-space), where the measurements are complex;
# - and each of the first two on $\sqrt y$, since a camera records the square of a light wave.
#
# We add three simulated instruments, and set `Ridge` against what an expert would write by hand.

# %%
cropped = photos.through("cropped camera", recovery.lensless(psf, 3 * side // 2))
small = recovery.load_task("photos", size=min(32, side), pairs=5 * camera_pairs)
glass = small.through("diffuser", recovery.speckle(small.shapes[1][1], 48))
heads = recovery.standard_task("mri", size=size, **options | {"pairs": min(pairs, 1000)})
columns = recovery.column_mask(size, seed=seed)
kspace = heads.through("scanner", recovery.scanner(columns))


def zero_filled(y):
    return recovery.zero_filled(torch.complex(y[:, 0::2], y[:, 1::2]), columns)


# %%
def rooted(split):
    return replace(split, y=split.y.clamp_min(0).sqrt() - 10, more=None)  # so no second root


on_root = replace(glass.changed(rooted), structures=("whole image",))
told = recovery.fit(cropped, "Ridge", device=device, operator=recovery.Operator(psf=psf))
ten = camera.with_pairs(10)
instruments = {
    "lensless": (camera, "a gain a frequency", by_hand(camera)),
    "lensless, ten pairs": (ten, "a gain a frequency", by_hand(ten)),
    "lensless, cropped": (cropped, "the true PSF, given to Ridge", told(cropped.test.y)),
    "speckle": (glass, "ridge on √y", recovery.fit(on_root, "Ridge")(on_root.test.y)),
    "k-space": (kspace, "the zero-filled image", zero_filled(kspace.test.y)),
}

# %%
ridges, rows, pictures = {}, {}, []
for name, (task, how, estimate) in instruments.items():
    ridges[name] = recovery.fit(task, "Ridge", device=device), task
    found = recovery.find_instrument(task)
    ours = psnr(ridges[name][0](task.test.y), task)
    rows[name] = found.name, ours, psnr(estimate, task), how
    title, picture = found.picture()
    pictures.append(plots.image(picture, f"{name}: {title}", cmap="magma", width=250))
structures = pd.DataFrame.from_dict(rows, "index", columns=["found", "Ridge", "by hand", "how"])

# %% tags=["bookkeeping"]
report.table(
    "instruments",
    structures.rename_axis("instrument"),
    "PSNR on the test pairs.",
    higher_is_better={"Ridge": True, "by hand": True},
)
report.figure(pictures[2:], "The operators, as the pairs reveal them.", taken_from=[])

# %%
gaps = (structures.Ridge - structures["by hand"]).drop("lensless, cropped")
report.say(
    "Ridge is told nothing of the instruments. It differs from their formulas by: {g}.",
    g="; ".join(f"{name}, {gap:+.1f} dB" for name, gap in gaps.items()),
)

# %% [markdown]
# The PSF's spots, the speckle's random matrix and the scanner's columns all come out of the pairs
# alone; the grain around the spots is the estimate's noise. On the camera `Ridge` can beat the
# formula, since it also knows that $x$ ends at its edge.
#
# ## What can a network add?
#
# We now have two linear maps: $R$, from measurements to images, and $\hat A$, an estimate of the
# operator. What they lack is a [prior](../terms.md#Prior) that knows edges and textures. So start
# at $x = R(y)$, and repeat:
#
# $$z = x + D_k(x), \qquad x = z + \eta\, \big( R(y) - R(\hat A z) \big)$$
#
# $D_k$ is a small convolutional network, a *denoiser*. The second step puts back whatever it broke
# in the measurements. Here is one such stage, on the scrambled photographs, with $\eta = 1$ and a
# plain blur as the denoiser.

# %%
instrument = recovery.find_instrument(photos)
example = report.pictured(photos)
R, A, y = instrument.inverse, instrument.operator, example.test.y[:1]

z = torch.nn.functional.avg_pool2d(R(y), 3, 1, 1, count_include_pad=False)
x = z + (R(y) - R(A(z)))

assert torch.allclose(x, z + instrument.correction(instrument.evidence(y), z), atol=1e-3)
stage = {"R(y)": R(y), "z, denoised": z, "x, data put back": x}
misfit = [float((y - A(image)).std()) for image in stage.values()]
report.show_row(example, stage, "The three miss y by {misfit:.2g}.", misfit=misfit)

# %% [markdown]
# The blur removes ridge's grain, but its image no longer explains $y$; the second step mends that.
# `Unrolled` writes six stages out as one network, which is called *unrolling*, and trains their
# denoisers together.
#
# Ridge regression fits its own training pairs too well, so the denoisers train on what it would
# have said with each pair left out. Where no new pairs can be measured, they also get mirrored
# targets that were sent through $\hat A$.
#
# ## Is it better?
#
# The rivals are ridge regression and the paper's networks: [U-Net](../terms.md#U-Net),
# [TransUNet](../terms.md#TransUNet), [Restormer](../terms.md#Restormer) and
# [TRUST-literal](../terms.md#TRUST-literal). The score is [PSNR](../terms.md#PSNR). All get the
# same pairs, steps and loss. A step of `Unrolled` takes longer than one of U-Net or TRUST, and less
# long than one of Restormer.


# %%
def contest(schedule, names=methods):
    rows = recovery.entries(names, design, schedule, equal_steps=True)
    rows |= {n: replace(rows[n], keep_model=False) for n in {"TransUNet", "Restormer"} & {*rows}}
    own = replace(schedule, learning_rate=unrolled_rate)
    return rows | {"Unrolled": recovery.Entry("Unrolled", design, own)}


# Each task is set as in its own chapter.
faster = {"learning_rate": 2 * learning_rate, "encoder_rate": 2 * encoder_rate}
schedules = {"photos": schedule, "optics": replace(schedule, **faster)}
schedules["mri"] = replace(schedule, batch_size=max(1, batch_size // 4))
results, others = {}, {}
for kind in task_names[:1] if data else task_names:
    task = recovery.standard_task(kind, data, size=2 * size if kind == "mri" else size, **options)
    results[kind] = recovery.compare(
        task, contest(schedules[kind]), repeats, device, retrain=retrain
    )
first, ours = results[task_names[0]].task, results[task_names[0]].rows["Unrolled"]

# %%
if measured_light and (both := recovery.measured_tasks("diffuser")):
    brief = replace(schedules["optics"], steps=max(1, steps // 3))
    fixed = replace(brief, fresh=False)  # only Unrolled can make new pairs from measured ones
    rows = contest(brief, []) | {
        "U-Net": recovery.Entry("U-Net", replace(design, pool=False), fixed),
        "TRUST-literal": recovery.Entry("TRUST-literal", design, fixed),
    }
    results["diffuser"] = recovery.compare(both[0], rows, repeats, device, retrain=retrain)
    others["diffuser"] = both[1].test.y

# %% tags=["bookkeeping"]
for kind, result in results.items():
    report.describe_task(result.task, examples=0)
    report.show_scores(kind, result)
    report.show_estimates(result, examples=2)

# %%
gains, leads = {}, {}
for kind, result in results.items():
    rival = result.table.PSNR.drop(["Floor", "Unrolled"]).idxmax()
    gains[kind] = rival, result.gap("Unrolled", rival), result.gap("Unrolled", "Ridge")
    lead = result.effect("Unrolled", rival).text("+.2f", " dB")
    leads[f"On {result.task.name}, against {rival}: {lead}."] = result.lead("Unrolled", rival)
report.claim(
    "Unrolled is above its best rival on every task of this run.",
    source="this project",
    ours=" ".join(leads),
    holds=all_of(*leads.values()),
    **report.recovery_basis(results[task_names[0]]) | {"evidence": "experiment"},
)

# %% tags=["bookkeeping"]
gains = pd.DataFrame(gains, ["best rival", "above it", "above ridge"]).T.rename_axis("task")
report.table("gains", gains, "Unrolled's lead in PSNR, in dB.", folded=len(gains) == 1)
report.source(type(results[task_names[0]].models["Unrolled"].module.refiner))

# %% [markdown]
# Ridge regression gains nothing from more time. Does `Unrolled`?

# %%
counts = sorted({max(1, round(share * steps)) for share in (*shares, 1)})
rows = {f"{n:,} steps": replace(ours, schedule=replace(ours.schedule, steps=n)) for n in counts}
budgets = recovery.compare(first, rows, 1, device, False, retrain)
above = budgets.table.PSNR.drop("Floor") - results[task_names[0]].table.PSNR.Ridge

# %% tags=["bookkeeping"]
caption = "Unrolled's lead over ridge regression on {name}, with one seed."
report.table("budgets", above.rename("dB").rename_axis("budget"), caption, name=first.name)
report.show_origin(budgets)

# %% [markdown]
# ## What does the magnitude throw away?
#
# [TRUST's MRI task](trust-mri.ipynb) starts from the magnitude of the zero-filled image. But a
# scanner measures complex numbers. Only with those is the operator linear, so that the measured
# columns can be put back exactly. We train the same network on both forms of the same measurements,
# in which every slice has a smooth random phase.

# %%
trained, scan = {}, recovery.scanner(columns)
if kspace_steps:
    magnitude = heads.through("scanner", lambda x, n: zero_filled(scan(x, n)), aligned=True)
    rows = {"Unrolled": replace(ours, schedule=replace(ours.schedule, steps=kspace_steps))}
    for form, task in {"magnitude image": magnitude, "complex k-space": kspace}.items():
        trained[form] = recovery.compare(task, rows, 1, device)

# %% tags=["bookkeeping"]
if trained:
    seen = {form: report.pictured(result) for form, result in trained.items()}
    pictures = {"zero-filled": seen["magnitude image"].task.test.y}
    pictures |= {form: result.estimates["Unrolled"] for form, result in seen.items()}
    caption = "Unrolled, from each form. It trained on {what}."
    report.show_row(seen["complex k-space"].task, pictures, caption, what=kspace.description)
    both = replace(
        trained["complex k-space"], scores={k: r.scores["Unrolled"] for k, r in trained.items()}
    )
    gain = both.effect("complex k-space", "magnitude image").text("+.2f", " dB")
    report.say("From complex k-space, Unrolled gains {gain}, with one seed.", gain=gain)
else:
    report.note("That takes two trainings. Set `kspace_steps` to 1500 to run them.")

# %% [markdown]
# ## When should it not be trusted?
#
# A model learns one instrument. Through another it still returns images, and they are wrong. But
# with $\hat A$ in hand any estimate can be measured again, and the *residual* needs no truth:
#
# $$r = \|y - \hat A \hat x\| \,/\, \|y\|$$
#
# A model keeps the residuals of its validation pairs, and the usual patterns, spectrum and
# brightness of $y$. A measurement that lies well beyond any of them is *unfamiliar*. We swap the
# camera's plate for another.

# %%
model = ridges["lensless"][0]
another = recovery.lensless(recovery.caustic(camera_side, seed + 1), 2 * side)
example = report.pictured(camera)
measurements = {"own PSF": example.test.y, "another PSF": another(example.test.x, 0)}
residuals = [model.check(y).residual.median() for y in measurements.values()]
images = {name: model(y) for name, y in measurements.items()}
report.show_row(example, images, "The median residuals are {r:.2g}.", r=residuals)

# %%
models = {name: ridges[name] for name in ("lensless", "speckle", "k-space")}
models |= {k: (r.with_checks("Unrolled"), r.task) for k, r in results.items()}
others["lensless"] = another(camera.test.x, 0)
others["speckle"] = recovery.speckle(small.shapes[1][1], 48, seed=1)(glass.test.x, 0)
others["k-space"] = recovery.scanner(recovery.column_mask(size, seed=seed + 1))(kspace.test.x, 0)

# %%
flags = {}
for name, (model, task) in models.items():
    y = task.test.y[:64]
    cases = {"same instrument": task.test.y, "another instrument": others.get(name)}
    cases |= {"sensor moved 1 pixel": y.roll(1, -1), "exposure × 2": 2 * y, "× ½": y / 2}
    known = {case: model.check(v).familiar.mean() for case, v in cases.items() if v is not None}
    flags[name] = 100 - 100 * pd.Series(known).reindex(cases)
flags = pd.DataFrame(flags).T.rename_axis("instrument")
alarms, found = flags["same instrument"].max(), flags["another instrument"].min()

caption = "Percent of test measurements that are unfamiliar. The last three columns try up to 64."
ways = {case: case != "same instrument" for case in flags}
report.table("flags", flags, caption, digits=0, higher_is_better=ways)
report.claim(
    "The checks flag 90% of another instrument's measurements, and at most 10% of their own.",
    source="this project",
    ours=f"They flag at least {found:.0f}% of another's and at most {alarms:.0f}% of their own.",
    holds=found >= 90 and alarms <= 10,
    evidence="experiment",
    data=", ".join(models),
)

# %% [markdown]
# A changed exposure often passes. That is as it should be where the instrument is linear: twice
# the light cannot be told from a scene that is twice as bright.
#
# ## Where in the image is it wrong?
#
# Errors gather at edges and in textures. So a model regresses its validation errors on the local
# contrast of its estimates, and scales the result until nine pixels in ten lie under it. This
# *error map* is then tested on new pairs.

# %%
bounds = {name: recovery.error_map_scores(*models[name]) for name in reversed(models)}
bounds = pd.DataFrame(bounds).T.rename_axis("instrument")

# %% tags=["bookkeeping"]
for name in bounds.index:
    if report.may_picture(task := report.pictured(models[name][1])):
        images = models[name][0](task.test.y)[:3]
        expected = models[name][0].error_map(images)
        errors, top = abs(images - task.test.x[:3].numpy() * task.x_scale), float(expected.max())
        frames = {
            n + 1: [
                plots.image(images[n] / task.x_scale, f"{name}: estimate", (0, 1), width=240),
                plots.image(
                    expected[n].mean("channel"), "predicted bound", (0, top), "magma", width=240
                ),
                plots.image(errors[n].mean("channel"), "true error", (0, top), "magma", width=240),
            ]
            for n in range(len(images))
        }
        caption = "The bound is made from the estimate alone."
        report.figure(plots.slider("test image", frames), caption, taken_from=task)
        break
report.table(
    "error-maps",
    bounds,
    "The share of test pixels within their bound, which aims at 90%. Then the AUC of the bound for "
    "the worst tenth of the pixels, and for invented pixels among the bright ones.",
    digits=2,
    higher_is_better={column: True for column in bounds if "AUC" in column},
)

# %%
low, high = bounds.coverage.min(), bounds.coverage.max()
report.claim(
    "The error map's bound holds for 85% to 95% of the test pixels.",
    source="this project",
    ours=f"It holds for {low:.0%} to {high:.0%}.",
    holds=low >= 0.85 and high <= 0.95,
    evidence="experiment",
    data=", ".join(bounds.index),
)


# %% [markdown]
# Neither check can see an invention that lies in the [null space](../terms.md#Null-space) and looks
# like an ordinary picture, such as the impostor of [the primer](../inverse-problems.ipynb). A
# warning means something; its absence is no guarantee. [The next chapter](hallucination.ipynb)
# builds a check for inventions.

# %% [markdown]
# ## What we found

# %% tags=["bookkeeping"]
report.sum_up()

# %% [markdown]
# **Read on.** [Monga and others](../references.md#Monga-2021) review unrolled networks. To try this
# on your own pairs, run `illposed train`.

# %% [markdown]
# ## Exercises
#
# **1. Predict.** Does training keep the data in the loop, or does it turn $\eta$ down to 0?

# %% tags=["answer"]
with report.answer():
    learned = results[task_names[0]].models["Unrolled"].module.refiner.steps.tolist()
    report.say("For the inner stages and the last, η is {learned:.2f}.", learned=learned)

# %% [markdown]
# **2. Implement.** Estimate the PSF's gain $H$ at one frequency, by least squares on $Y_i = H X_i$.
# `X` and `Y` hold one complex number for each pair.


# %% tags=["exercise"]
def fitted_gain(X, Y):
    ### BEGIN SOLUTION
    return np.sum(Y * X.conj()) / np.sum(np.abs(X) ** 2)
    ### END SOLUTION


# %% tags=["check"]
def parts(number):
    return [number.real, number.imag]


passed = report.check(
    lambda: parts(fitted_gain(np.array([1j, 2]), np.array([-1, 3j]))),
    [0, 1.4],
    ([0, 1], "X must be conjugated in the sum above the line."),
    ([0, -0.7], "That is G, the way back. For H, swap the roles of X and Y."),
    ([0, 1.25], "The mean of the ratios trusts a faint X as much as a strong one."),
    hint="It is the formula for G at the top of this chapter, with X and Y swapped.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** How good is the estimated operator? Apply it to the true test images.

# %% tags=["answer"]
with report.answer():
    share = recovery.find_instrument(first).unexplained(*first.scaled.test.pairs)
    report.say("It leaves {share:.2%} of y's variance unexplained.", share=share)
