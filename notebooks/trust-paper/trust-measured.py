# %% [markdown]
# # Light that was really measured
#
# Simulations only hold what we thought of. Two open sets of real measurements let us ask TRUST's
# central question of real light: does attention help when an instrument scrambles the whole image?
#
# > **The paper says** that [attention](../terms.md#Attention) sees the long-range structure which
# > convolutions miss, and that adaptive pooling makes the decoding more precise (§3.1, §3.3, §3.4).
# >
# > **You will learn** how to test on very few pictures, how to check a pairing that was only
# > inferred, and what happens when the instrument changes. **Running time:** under a minute, and a
# > 2 MB download.

# %% tags=["parameters"]
diffusers: bool = False  # also use the two diffusers, which are a download of 316 MB
simulated: bool = False  # download nothing, and run the same cells on simulated instruments
# to TRUST-literal, behind glass {no attention, no transformer, no pooling}
changes: list[str] = ["no attention", "no pooling"]
block_steps: int = 0  # of training, in each of the block camera's rounds; 0 for ridge alone {0..}
# names or FILE.py:NAME to compare; ridge regression and the floor always join them {@recovery}
methods: list[str] = ["U-Net", "TRUST-literal"]
steps: int = 2000  # training steps of a network on the diffuser {1..}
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

import numpy as np
import pandas as pd
import torch
from illposed import plots, recovery, report
from illposed.evidence import effect

report.begin(seed)
LITERAL = "TRUST-literal"
design = recovery.Design(channels, depth, width, pretrained=pretrained)
training = {"seed": seed, "optimiser": optimiser, "loss_weight": loss_weight}
schedule = recovery.Schedule(steps, batch_size, learning_rate, encoder_rate, **training)
if simulated:
    report.note("**Nothing on this page was measured.** Both instruments are simulated.")
ridge_alone = recovery.entries([], design, schedule)

# %% [markdown]
# ## How do you test on six pictures?
#
# This compressive camera (Kerviche, Zhu and Ashok 2014; Kulkarni and others 2016) looks at a
# screen through a mask. For each block of 33×33 pixels it records 109 numbers, a tenth as many,
# and each number mixes the whole block.
#
# There are only six pictures. Blocks of one picture resemble each other, so a fair test must hold a
# whole picture out. We go round six times: one picture is tested, one chooses the settings, and
# four train. That is *cross-validation*. The methods and scores are those of [Scrambled
# photographs](trust-photos.ipynb).

# %% tags=["bookkeeping"]
rounds = recovery.measured_tasks("block camera", simulated)
for y, x in (task.test.pairs for task in rounds[:1]):
    pairs = [
        (plots.image(x[n], "a block x", (0, 1)), plots.image(y[n], "its numbers y"))
        for n in (18, 27, 28, 36)
    ]
    report.figure(
        pairs,
        "The 109 numbers are laid out as a square, and the rest is filled with 0.",
        taken_from="block-camera",
    )

# %%
brief = ridge_alone
if block_steps:
    brief = recovery.entries(methods, design, replace(schedule, steps=block_steps), equal_steps)

results = []
for task in rounds:
    assert not set(task.test.sources) & set(task.training.sources)
    results.append(
        recovery.compare(task, recovery.tuned(task, brief, rate_factors, device), repeats, device)
    )
blocks = recovery.joined(results) if rounds else None

# %% tags=["bookkeeping"]
if rounds:
    report.show_scores("block-camera", blocks)
    whole = {"target": blocks.task.test.x} | blocks.estimates
    whole = {name: x.flatten(1) for name, x in whole.items() if name != "Floor"}
    whole = {name: recovery.from_blocks(x, (8, 8), (1, 264, 264)) for name, x in whole.items()}
    scored = {name: recovery.score_each(x, whole["target"]).PSNR for name, x in whole.items()}
    frames = {
        picture: [
            plots.image(
                x[n],
                name if name == "target" else f"{name}: {scored[name][n]:.1f} dB",
                (0, 1),
                width=240,
            )
            for name, x in whole.items()
        ]
        for n, picture in enumerate(task.test.sources[0] for task in rounds)
    }
    report.figure(
        plots.slider("picture", frames),
        "Each picture, from the round that held it out.",
        taken_from="block-camera",
    )
    report.show_curves(blocks)
else:
    report.note("**The block camera could not be fetched**, so this run has no results on it.")


# %% [markdown]
# Six pictures are too few for a verdict, so we make no claim from this camera.

# %% [markdown]
# ## Does attention help behind ground glass?
#
# A *diffuser* is a rough piece of glass. Laser light that has passed through it arrives as
# *speckle*, a grain in which every point of the object has a share everywhere. This is the global
# scrambling that TRUST was made for. Cheng Zheng (2021) recorded 600 handwritten digits through
# each of two diffusers.
#
# The speckle has 64×64 pixels and a digit 28×28, so here TRUST's adaptive pooling has work to do.
# The other networks see the speckle at its full size, and only their result is shrunk.

# %%
glass = recovery.measured_tasks("diffuser", simulated, seed) if simulated or diffusers else []
if glass:
    rows = recovery.entries(methods, replace(design, pool=False), schedule, equal_steps)
    rows |= {name: replace(rows[name], design=design) for name in rows if name.startswith("TRUST")}
    rows = recovery.tuned(glass[0], rows, rate_factors, device)
    rows |= recovery.ablated(rows[LITERAL], changes) if LITERAL in rows else {}
    result = recovery.compare(glass[0], rows, repeats, device, retrain=retrain)

# %% tags=["bookkeeping"]
if glass:
    report.describe_task(glass[0])
    report.show_scores("diffuser", result)
    report.show_estimates(result)
    report.show_training("diffuser", result)

# %%
why = "The diffusers could not be fetched." if diffusers else "Set diffusers to true to test it."
for text, source, rivals in (
    ("TRUST beats U-Net where the scrambling is global.", "§3.1", ["U-Net"]),
    ("Attention helps where the scrambling is global.", "§3.3", [f"{LITERAL}, no attention"]),
    ("Adaptive pooling makes the decoding more precise.", "§3.4", [f"{LITERAL}, no pooling"]),
):
    if glass:
        report.claim_lead(result, text, LITERAL, rivals, ["PSNR", "SSIM"], source=f"TRUST {source}")
    else:
        report.claim(text, source=f"TRUST {source}", ours=why, evidence="none")

# %% [markdown]
# ## Are the pairs right?
#
# Neither set says which target belongs to which measurement, so we inferred it. For the diffusers
# we take frame $k$ to show the $k$-th training digit of MNIST. A wrong guess leaves nothing to
# learn, which gives a control: shift the targets by one place, and fit again. The shifted pairs
# must fall to the [floor](../terms.md#Floor). The block camera's pairing was chosen on these same
# pictures, so its control is the weaker one.


# %%
def mispaired(task, shift):
    return task.changed(lambda split: replace(split, x=split.x.roll(-shift, 0)))


pairing = {}
for tasks in filter(None, (rounds, glass[:1])):
    for shift, label in enumerate(("as inferred", "shifted by one")):
        fitted = recovery.joined(
            [recovery.compare(mispaired(task, shift), ridge_alone) for task in tasks]
        )
        pairing[tasks[0].name, label] = fitted.table.PSNR

# %% tags=["bookkeeping"]
if pairing:
    control = pd.DataFrame(pairing).T.rename_axis(["instrument", "pairs"])
    report.table(
        "pairing",
        control,
        "PSNR. Neighbouring blocks are a little alike; digits are not.",
        higher_is_better=True,
    )

# %% [markdown]
# ## What if the glass is changed?
#
# A model learns one instrument. We give those trained on the first diffuser the speckle of the
# second, which shows the very same test digits.

# %%
if glass:
    y, x = glass[1].test.pairs
    elsewhere = {name: model(y) for name, model in result.models.items()}
    psnr = pd.DataFrame(
        {name: recovery.score_each(images, x).PSNR for name, images in elsewhere.items()}
    )

# %% tags=["bookkeeping"]
if glass:
    both = pd.DataFrame({"own diffuser": result.table.PSNR, "other diffuser": psnr.mean()})
    both.loc["Floor"] = result.table.PSNR["Floor"]
    report.table(
        "other-diffuser",
        both.loc[["Floor", *psnr]].rename_axis("method"),
        "PSNR.",
        higher_is_better=True,
    )
    first = {"target": x[0]} | {name: images[0] for name, images in elsewhere.items()}
    report.figure(
        plots.images(first, (0, 1), width=135),
        "The first test image, through the other.",
        taken_from=glass[1],
    )

# %%
if glass:
    best = psnr.mean().idxmax()
    lead = effect(psnr[best] - result.scores["Floor"][0].PSNR, unit="image")
    report.say(
        "Through the other diffuser, the best model is {best}, at {lead} from the floor.",
        best=best,
        lead=lead.text("+.2f", " dB"),
    )

# %% [markdown]
# ## What we found

# %% tags=["bookkeeping"]
report.sum_up()

# %% [markdown]
# **Read on.** [Learn the operator, then use it](better-recovery.ipynb) teaches a model to notice
# the other glass. The paper is [TRUST](../references.md#TRUST).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** What would a method score that knew each block's brightness, and nothing else?

# %% tags=["answer"]
with report.answer():
    if rounds:
        x = blocks.task.test.x
        flat = recovery.score_each(x.mean((2, 3), keepdim=True).expand_as(x), x).PSNR.mean()
        report.say("{flat:.1f} dB. Only what lies above that is detail.", flat=flat)

# %% [markdown]
# **2. Implement.** The simplest model predicts a mean. Cross-validate it: for each value, return
# the mean of the values from all *other* pictures.


# %% tags=["exercise"]
def held_out_means(values, pictures):
    ### BEGIN SOLUTION
    return [values[pictures != picture].mean() for picture in pictures]
    ### END SOLUTION


# %% tags=["check"]
passed = report.check(
    lambda: held_out_means(np.array([1.0, 3, 8, 4]), np.array(["a", "a", "b", "c"])),
    [6, 6, 8 / 3, 4],
    ([2, 2, 8, 4], "Those are the means of each value's own picture, which must be left out."),
    ([5, 13 / 3, 8 / 3, 4], "You left out one value. Its neighbour in that picture leaks too."),
    hint="`values[pictures != picture]` are the values that may be used.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** How alike are two blocks' measurements, compared with the blocks themselves?

# %% tags=["answer"]
with report.answer():
    if rounds:
        apart = [torch.pdist(side.flatten(1)) for side in blocks.task.test.pairs]
        report.say(
            "Their distances correlate at {r:.2f}. An instrument that kept them would give 1.",
            r=float(torch.corrcoef(torch.stack(apart))[0, 1]),
        )
