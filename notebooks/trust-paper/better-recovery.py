# %% [markdown]
# # Does our method, Unrolled, recover better?
#
# TRUST leaves it to one large network to discover what the instrument does. But example pairs can
# reveal that directly. `Unrolled` first learns the instrument, and then lets a small network clean
# the image, checking it against the measurements after every step.

# %% [markdown]
# > **The paper says** that one network can recover images with no model of the instrument at all
# > (§1, §3.1). This chapter takes the other road.
# >
# > **You will learn** how `Unrolled` works, step by step, when to use it, and how it notices that
# > it should not be trusted. **Running time:** under a minute.

# %% tags=["main-parameters"]
task_names: list[str] = ["photos"]  # the tasks on which Unrolled meets its rivals {@task}
data: str = ""  # your own pairs, pictures or volumes, for the first task alone {@data}
# Unrolled's rivals besides ridge regression: names, or FILE.py:NAME {@recovery}
methods: list[str] = ["U-Net", "TransUNet", "Restormer", "TRUST-literal"]
measured_light: bool = False  # add the diffusers, a download of 316 MB
camera_pairs: int = 200  # its training pairs {10..}
steps: int = 6000  # training steps of a network; a third as many on the diffuser {1..}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `task_names` to `photos,optics`. That adds the endoscope to the default's
# photographs, so look in the table of scores whether the lead of Unrolled is larger or smaller
# there.

# %% tags=["parameters"]
more_data: bool = True  # also use the open data from beyond PyPI, where they can be had
camera_side: int = 32  # of the lensless camera's images; its sensor has twice the pixels {16..}
size: int = 64  # side of an image, in pixels {@size}
pairs: int = 2000  # training pairs {8..}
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
repeats: int = 3  # seeds for each network {1..}
retrain: bool = False  # train here, even where the package has the very same training
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from illposed import plots, recovery, report
from illposed.evidence import all_of, counted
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
# ## Can example pairs reveal the instrument?
#
# A *lensless camera* has a rough plate in place of a lens. Every point of the scene $x$ casts the
# same pattern, its [PSF](../terms.md#PSF), each at its own place. Such an instrument multiplies
# each wave in the image by one number, so the way back is also one number $G(f)$ for each frequency
# $f$. With $X_i$ and $Y_i$ for the Fourier transforms of the training pairs, the least-squares fit
# is
#
# $$G(f) = \frac{\sum_i X_i(f)\, \overline{Y_i(f)}}{\sum_i |Y_i(f)|^2}$$
#
# The bar is the complex conjugate. **This camera is simulated**, with 1% of noise.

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
estimates = {"one large matrix": unstructured(ten.test.y), "one number per wave": by_hand(ten)}
caption = "Both learned from the same ten pairs. A large matrix can only blend those ten targets."
report.show_row(ten, estimates, caption, with_measurement=True)

# %% [markdown]
# So knowing the *kind* of instrument saves a great many pairs. Our [ridge
# regression](../terms.md#Ridge-regression) tries several kinds, and keeps the one that does best on
# pairs held back for [validation](../terms.md#Validation). That gives two linear maps: $\hat A$,
# from an image to its measurement, and $R$, the way back. $R$ is fitted as $G$ was above, and for
# $\hat A$ we swap $x$ and $y$.

# %% tags=["evidence"]
cropped = photos.through("cropped camera", recovery.lensless(psf, 3 * side // 2))
small = recovery.load_task("photos", size=min(32, side), pairs=5 * camera_pairs)
glass = small.through("diffuser", recovery.speckle(small.shapes[1][1], 48))
heads = recovery.standard_task("mri", size=size, **options | {"pairs": min(pairs, 1000)})
columns = recovery.column_mask(size, seed=seed)
kspace = heads.through("scanner", recovery.scanner(columns))


def zero_filled(y):
    return recovery.zero_filled(torch.complex(y[:, 0::2], y[:, 1::2]), columns)


# %% tags=["evidence"]
def rooted(split):
    return replace(split, y=split.y.clamp_min(0).sqrt() - 10, more=None)  # so no second root


on_root = replace(glass.changed(rooted), structures=("whole image",))
told = recovery.fit(cropped, "Ridge", device=device, operator=recovery.Operator(psf=psf))
ten = camera.with_pairs(10)
instruments = {
    "lensless": (camera, "one number per wave", by_hand(camera)),
    "lensless, ten pairs": (ten, "one number per wave", by_hand(ten)),
    "lensless, cropped": (cropped, "the true PSF, given to Ridge", told(cropped.test.y)),
    "speckle": (glass, "ridge on √y", recovery.fit(on_root, "Ridge")(on_root.test.y)),
    "k-space": (kspace, "the zero-filled image", zero_filled(kspace.test.y)),
}

# %% tags=["evidence"]
ridges, rows = {}, {}
for name, (task, how, estimate) in instruments.items():
    ridges[name] = recovery.fit(task, "Ridge", device=device), task
    found = recovery.find_instrument(task)
    rows[name] = found.name, psnr(ridges[name][0](task.test.y), task), psnr(estimate, task), how
structures = pd.DataFrame.from_dict(rows, "index", columns=["found", "Ridge", "by hand", "how"])
report.table(
    "instruments",
    structures.rename_axis("instrument"),
    "The kind that ridge regression finds for five simulated instruments, without being told. Its "
    "PSNR in dB stands beside that of a formula written by hand for each.",
    higher_is_better={"Ridge": True, "by hand": True},
)

# %% [markdown]
# ## How does Unrolled work?
#
# Ridge regression's estimate $R(y)$ fits the measurement $y$, but is grainy. `Unrolled` takes it as
# its first estimate $\hat x$, and repeats two steps, for stage $k = 1$ to 6:
#
# 1. **Clean.** A small network $N_k$, which has learned what pictures look like, proposes a change:
#    $z = \hat x + N_k(\hat x)$.
# 2. **Put the data back.** That change may have broken the fit to $y$. So we simulate measuring
#    $z$, and add back what is missing: $\hat x = z + \eta\, \big( R(y) - R(\hat A z) \big)$.
#
# The weight $\eta$ is learned, and is near 1 if the measurements can be trusted. Writing the six
# rounds out as one network, and training them together, is called *unrolling*.

# %% tags=["bookkeeping"]
report.diagram(
    {
        "measurement y": (0, 0, ""),
        "start x̂ = R(y)": (1, 0, "ridge regression"),
        "1. Clean": (2, 0, "z = x̂ + N(x̂)"),
        "2. Put data back": (3, 0, "x̂ = z + η × misfit"),
        "the image": (4, 0, "after six stages"),
        "next stage": (2.5, 0.9, "with its own N"),
    },
    [
        ["measurement y", "start x̂ = R(y)", "1. Clean", "2. Put data back", "the image"],
        ["2. Put data back", "next stage", "1. Clean"],
    ],
    "The loop of Unrolled.",
)


# %% tags=["evidence"]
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
    rows = contest(schedules[kind])
    if kind == "photos" and methods and not data:
        rows.setdefault("Patch-MLP", recovery.Entry("Patch-MLP", design, schedule, False))
    results[kind] = recovery.compare(task, rows, repeats, device, retrain=retrain)
first, ours = results[task_names[0]].task, results[task_names[0]].rows["Unrolled"]

# %% tags=["evidence"]
if measured_light and (both := recovery.measured_tasks("diffuser")):
    brief = replace(schedules["optics"], steps=max(1, steps // 3))
    fixed = replace(brief, fresh=False)  # only Unrolled can make new pairs from measured ones
    rows = contest(brief, []) | {
        "U-Net": recovery.Entry("U-Net", replace(design, pool=False), fixed),
        "TRUST-literal": recovery.Entry("TRUST-literal", design, fixed),
    }
    results["diffuser"] = recovery.compare(both[0], rows, repeats, device, retrain=retrain)
    others["diffuser"] = both[1].test.y

# %% [markdown]
# We take the trained network, record the change that each $N_k$ proposes, and redo the two steps by
# hand.

# %%
model, example = results[task_names[0]].models["Unrolled"], report.pictured(first)
network = copy.deepcopy(model.module.refiner).cpu().requires_grad_(False)
evidence = network.evidence(example.scaled.test.y[:16])  # it begins with R(y)

changes = []
for stage in network.stages:  # each proposes its change in units of ridge's usual error
    stage.register_forward_hook(lambda _, __, out: changes.append(0.5 * network.error * out[0]))
answer = network(evidence)

x = evidence[:, : network.instrument.planes]
states = [x]
for k, change in enumerate(changes, 1):
    z = x + change  # 1. clean
    missing = network.instrument.correction(evidence[:, : evidence.shape[1] - network.shown], z)
    x = z + network.steps[int(k == 6)] * missing  # 2. put back η (R(y) − R(Âz))
    states += [z, x]
assert torch.allclose(network.instrument.image(x), answer, atol=1e-4)

# %% tags=["bookkeeping"]
shown = {
    "start R(y)": 0,
    "stage 1, cleaned": 1,
    "stage 1, data back": 2,
    "stage 3": 6,
    "stage 6": 12,
}
images = {name: network.instrument.image(states[n]) for name, n in shown.items()}
errors = [(v - example.test.x[:16]).square().mean((1, 2, 3)) for v in images.values()]
number = int((errors[0] / errors[-1]).argsort()[3 * len(answer) // 4])
caption = "Some of the steps with their PSNR, on an example that gains more than most. Only the "
caption += "last stage is trained to be right, so an early cleaning may lower the score."
report.show_row(example, images, caption, number=number)
moves = {"the first cleaning": (0, 1), "the first putting back": (1, 2), "all six stages": (0, 12)}
moves = {k: network.instrument.image(states[b] - states[a])[number] for k, (a, b) in moves.items()}
report.figure(
    [plots.image(0.5 + 4 * move, title, (0, 1), width=140) for title, move in moves.items()],
    "What those steps change, magnified four times. Grey is no change.",
    taken_from=example,
)

# %% [markdown]
# ## Is it better?
#
# The rivals are ridge regression and the paper's networks: [U-Net](../terms.md#U-Net),
# [TransUNet](../terms.md#TransUNet), [Restormer](../terms.md#Restormer) and
# [TRUST-literal](../terms.md#TRUST-literal). On photographs we add Patch-MLP, the plain network of
# [that chapter](trust-photos.ipynb). The score is [PSNR](../terms.md#PSNR). All get the same pairs,
# steps and loss, though a step of `Unrolled` takes longer than one of U-Net or TRUST.

# %% tags=["evidence"]
scores = pd.DataFrame({result.task.name: result.table.PSNR for result in results.values()})
caption = f"PSNR in dB, from {counted(repeats, 'training')} of each network, so it can differ from "
caption += "other chapters'. The floor is the best trivial answer, and a dash was not run."
report.table("scores", scores.rename_axis("method"), caption, best=dict.fromkeys(scores, True))
report.describe_task(first)
report.show_origin(*results.values())

rivals = {kind: r.table.PSNR.drop(["Floor", "Unrolled"]).idxmax() for kind, r in results.items()}
leads = {kind: results[kind].effect("Unrolled", rival) for kind, rival in rivals.items()}
is_best = all_of(*(results[kind].lead("Unrolled", rival) for kind, rival in rivals.items()))
report.claim(
    "Unrolled is above its best rival on every task of this run.",
    source="this project",
    ours=" ".join(f"On {k}, over {rivals[k]}: {v.text('+.2f', ' dB')}." for k, v in leads.items()),
    holds=is_best,
    **report.recovery_basis(results[task_names[0]]) | {"evidence": "experiment"},
)

counts = sorted({max(1, round(share * steps)) for share in (*shares, 1)})
rows = {f"{n:,} steps": replace(ours, schedule=replace(ours.schedule, steps=n)) for n in counts}
budgets = recovery.compare(first, rows, 1, device, False, retrain)
above = budgets.table.PSNR.drop("Floor") - results[task_names[0]].table.PSNR.Ridge
report.say(
    "On {name}, its lead over ridge regression is {leads}{stored}.",
    name=first.name,
    leads=[f"{lead:.1f} dB after {budget}" for budget, lead in above.items()],
    stored=", from stored trainings" * bool(budgets.stored),
)

# %% tags=["evidence"]
if kspace_steps:  # the same measurements in two forms, with a smooth random phase in each slice
    scan = recovery.scanner(columns)
    magnitude = heads.through("scanner", lambda x, n: zero_filled(scan(x, n)), aligned=True)
    rows = {"Unrolled": replace(ours, schedule=replace(ours.schedule, steps=kspace_steps))}
    forms = {"magnitude": magnitude, "complex": kspace}
    trained = {form: recovery.compare(task, rows, 1, device) for form, task in forms.items()}
    both = replace(trained["complex"], scores={k: r.scores["Unrolled"] for k, r in trained.items()})
    report.say(
        "On MRI, giving it the scanner's complex numbers instead of the ghosted picture gains "
        "{gain}, in two trainings made for this run.",
        gain=both.effect("complex", "magnitude").text("+.2f", " dB"),
    )

# %% [markdown]
# ## When should I use it, and when not?
#
# **Use it** if your instrument is linear, or is linear but for a final squaring, as with laser
# light, and stays the same from one picture to the next. It is the default of this command:
#
# ```
# illposed train my-pairs/ --out model.safetensors
# ```
#
# **Do not expect much of it** if $y$ is far from linear in $x$, as when each measurement was
# rescaled on its own to run from black to white. Then $\hat A$ is poor, and putting the data back
# cannot help. With little time, `--method Ridge` takes seconds. If you know the instrument and have
# no pairs, use `illposed solve`.
#
# **Do not trust it** once the instrument has changed. It still returns images, and they are wrong.
# So a model measures each estimate again with $\hat A$, and compares that with $y$. It flags a
# measurement that fits worse than its validation pairs did, or that looks unlike them. As a second
# check, it predicts a bound for each pixel's error, from the local contrast. We test both. A dash
# in the table means that we have no second instrument of that kind.

# %% tags=["evidence"]
another = recovery.lensless(recovery.caustic(camera_side, seed + 1), 2 * side)
models = {name: ridges[name] for name in ("lensless", "speckle", "k-space")}
models |= {k: (r.with_checks("Unrolled"), r.task) for k, r in results.items()}
others["lensless"] = another(camera.test.x, 0)
others["speckle"] = recovery.speckle(small.shapes[1][1], 48, seed=1)(glass.test.x, 0)
others["k-space"] = recovery.scanner(recovery.column_mask(size, seed=seed + 1))(kspace.test.x, 0)

# %% tags=["evidence"]
flags = {}
for name, (model, task) in models.items():
    y = task.test.y[:64]
    cases = {"same instrument": task.test.y, "another instrument": others.get(name)}
    cases |= {"sensor moved 1 pixel": y.roll(1, -1), "exposure × 2": 2 * y, "× ½": y / 2}
    known = {case: model.check(v).familiar.mean() for case, v in cases.items() if v is not None}
    flags[name] = 100 - 100 * pd.Series(known).reindex(cases)
flags = pd.DataFrame(flags).T.rename_axis("instrument")
alarms, found = flags["same instrument"].max(), flags["another instrument"].min()

caption = "Percent of the measurements that are flagged. A change of exposure is often missed, "
caption += "since it looks like a brighter or a darker scene. So is a moved sensor, where that "
caption += "looks like a moved scene."
ways = {case: case != "same instrument" for case in flags}
report.table("flags", flags, caption, digits=0, higher_is_better=ways)
report.claim(
    "Our checks flag 90% of another instrument's measurements, and at most 10% of their own.",
    source="this project",
    ours=f"They flag at least {found:.0f}% of another's and at most {alarms:.0f}% of their own.",
    holds=found >= 90 and alarms <= 10,
    evidence="experiment",
    data=", ".join(models),
)

# %% tags=["evidence"]
bounds = {name: recovery.error_map_scores(*models[name]) for name in reversed(models)}
bounds = pd.DataFrame(bounds).T.rename_axis("instrument")
report.table(
    "error-maps",
    bounds,
    "The share of test pixels within their bound, which aims at 90%. Then the AUC of the bound for "
    "the worst tenth of the pixels, and for invented pixels among the bright ones.",
    digits=2,
    higher_is_better={column: True for column in bounds if "AUC" in column},
    folded="The bounds on each pixel's error",
)

# %% tags=["evidence"]
low, high = bounds.coverage.min(), bounds.coverage.max()
report.claim(
    "Our predicted bound on a pixel's error holds for 85% to 95% of the test pixels.",
    source="this project",
    ours=f"It holds for {low:.0%} to {high:.0%}.",
    holds=low >= 0.85 and high <= 0.95,
    evidence="experiment",
    data=", ".join(bounds.index),
)

# %% [markdown]
# A warning means something, but its absence is no guarantee. Neither check can see an invention
# that leaves the measurement unchanged, such as the impostor of [the
# primer](../inverse-problems.ipynb). [The next chapter](hallucination.ipynb) builds a check for
# those.

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
caveat = "Unrolled needs a nearly linear instrument that does not change, and we designed it on "
caveat += "tasks like these"
if unclear := [kind for kind, rival in rivals.items() if not results[kind].lead("Unrolled", rival)]:
    caveat += f"; it has no clear lead on {' or '.join(unclear)}"
report.sum_up_comparison(results[task_names[0]], "Unrolled", caveat + ".")

# %% [markdown]
# **Read on.** [Monga and others](../references.md#Monga-2021) review unrolled networks.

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
