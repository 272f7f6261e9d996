# %% [markdown]
# # Does TRUST work on real light?
#
# A simulation holds only what we thought of. Two open sets of real measurements let us test the
# methods on light that went through real optics: a camera that records a tenth of the numbers, and
# a piece of ground glass.

# %% [markdown]
# > **The paper says** that [attention](../terms.md#Attention) sees the long-range structure which
# > convolutions miss, and that its pooling step makes the decoding more precise (§3.1, §3.3, §3.4).
# >
# > **You will learn** how to test on very few pictures, and what happens when the instrument
# > changes. **Running time:** under a minute, and a 2 MB download.

# %% tags=["main-parameters"]
diffusers: bool = False  # also use the two diffusers, which are a download of 316 MB
block_steps: int = 0  # of training, in each of the block camera's rounds; 0 for ridge alone {0..}
# names or FILE.py:NAME to compare; ridge regression and the floor always join them {@recovery}
methods: list[str] = ["U-Net", "TRUST-literal"]
# to TRUST-literal, behind glass {no attention, no transformer, no pooling}
changes: list[str] = ["no attention", "no pooling"]
steps: int = 2000  # training steps of a network on the diffuser {1..}
simulated: bool = False  # download nothing, and run the same cells on simulated instruments

# %% [markdown] tags=["rerun"]
# **Try this.** Set `diffusers` to `true`. That downloads 316 MB and shows the real speckle, so look
# whether you can read the digits that each method recovers.

# %% tags=["parameters"]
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
from torch.nn.functional import interpolate, unfold

report.begin(seed)
LITERAL = "TRUST-literal"
design = recovery.Design(channels, depth, width, pretrained=pretrained)
training = {"seed": seed, "optimiser": optimiser, "loss_weight": loss_weight}
schedule = recovery.Schedule(steps, batch_size, learning_rate, encoder_rate, **training)
if simulated:
    report.note("**Nothing on this page was measured.** Both instruments are simulated.")
ridge_alone = recovery.entries([], design, schedule)
is_pictured = report.may_picture(["block-camera", "diffuser-1", "mnist"])

# %% [markdown]
# ## What does a block camera measure?
#
# This camera (Kerviche, Zhu and Ashok 2014; Kulkarni and others 2016) looks at a screen through a
# mask. For each block of 33×33 pixels it records only 109 numbers, and each is a weighted sum of
# the whole block. We first **simulate** such a camera, and learn the way back by [ridge
# regression](../terms.md#Ridge-regression), a linear formula.


# %%
def blocks_of(name, stride):
    picture = interpolate(report.free_photo(name, 128, False)[None], (264, 264), mode="area")
    return unfold(picture, 33, stride=stride)[0].T  # (block, pixel)


A = torch.randn(33 * 33, 109, generator=torch.Generator().manual_seed(seed)) / 33
X = torch.cat([blocks_of(name, 7) for name in ("camera", "astronaut", "coffee")]).double()
Y = X @ A.double()
W = torch.linalg.solve(Y.T @ Y + 0.01 * torch.eye(109), Y.T @ X).float()

cat = blocks_of("chelsea", 33)
recovered = cat @ A @ W


# %% tags=["bookkeeping"]
def three_steps(x, y, estimate):
    return [
        plots.image(x, "the object", (0, 1), width=230),
        plots.image(y, "what is measured", width=230),
        plots.image(estimate, "recovered by a linear formula", (0, 1), width=230),
    ]


def tiled(rows, side):
    """The first numbers of each of the 64 rows as a square, in the place of its block."""
    return recovery.from_blocks(rows.flatten(1)[:64, : side**2], (8, 8), (1, 8 * side, 8 * side))[0]


simulated_camera = three_steps(tiled(cat, 33), tiled(cat @ A, 10), tiled(recovered, 33))
report.figure(simulated_camera, "**A simulation** of the block camera.", taken_from="free-photos")

# %% [markdown]
# The real camera recorded only six pictures. Blocks of one picture resemble each other, so a fair
# test must hold a whole picture out. We go round six times: one picture is tested, one chooses the
# settings, and four train. That is *cross-validation*. The score is [PSNR](../terms.md#PSNR). Each
# block counts as a test image. Four training pictures are too few for a network, so we make no
# claim from this camera.

# %% tags=["evidence"]
rounds, brief = recovery.measured_tasks("block camera", simulated), ridge_alone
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
    frames = {
        task.test.sources[0]: plots.images({k: x[n] for k, x in whole.items()}, (0, 1), width=264)
        for n, task in enumerate(rounds)
    }
    caption = "Each picture, from the round that held it out."
    report.figure(plots.slider("picture", frames), caption, taken_from="block-camera")
else:
    report.note("**The block camera could not be fetched**, so this run has no results on it.")

# %% [markdown]
# ## Does attention help behind ground glass?
#
# A *diffuser* is a rough piece of glass. Laser light that has passed through it arrives as
# *speckle*, a grain in which every point of the object has a share everywhere. This is the global
# scrambling that TRUST was made for. A **simulated** diffuser is a random matrix $A$ of complex
# numbers, and $y = |Ax|^2$ is the brightness that the camera records.

# %%
digits = report.drawn_digits(200)[0].flatten(1)  # (digit, pixel)
scatter = torch.randn(28 * 28, 64 * 64, dtype=torch.complex64)
speckle = (digits.to(scatter.dtype) @ scatter).abs().square()
way_back = torch.linalg.pinv(speckle[10:]) @ digits[10:]  # learnt without the first ten

# %% tags=["bookkeeping"]
simulated_glass = [
    three_steps(x.view(28, 28), y.view(64, 64), (y @ way_back).view(28, 28))
    for x, y in zip(digits[2:4], speckle[2:4], strict=True)
]
ON_PRINT = "**A simulation** of ground glass, on printed digits, which are easier than handwriting."
report.figure(simulated_glass[0], ON_PRINT, taken_from=[])

# %% [markdown]
# Cheng Zheng (2021) recorded 600 handwritten digits through each of two real diffusers. With
# `diffusers` set to true, we use those to compare [U-Net](../terms.md#U-Net) with the paper's
# network, [TRUST-literal](../terms.md#TRUST-literal), which we also train without its attention and
# without its pooling. The speckle has 64×64 pixels and a digit 28×28, so here the pooling has work
# to do. The second score is [SSIM](../terms.md#SSIM), and a claim holds only if both scores clearly
# say so.

# %% tags=["evidence"]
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
    if is_pictured:
        report.show_estimates(result)
    else:
        report.note(
            "This published edition shows no real speckle, because no licence clearly allows "
            "pictures of it. `illposed run trust-measured -p diffusers true` shows it to you."
        )
    report.show_scores("diffuser", result)
    report.show_training("diffuser", result)

# %% tags=["evidence"]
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
# ## Can the results be trusted?
#
# Neither set says which target belongs to which measurement, so we inferred that. Wrong pairs would
# leave nothing to learn. So as a check, we mismatch the pairs on purpose and fit again, and the
# score must then be no better than the [floor](../terms.md#Floor), that of a trivial answer. For
# the block camera the floor is high, since it is told each block's true brightness. The block
# camera's pairing was chosen on these same pictures, so its control is the weaker one.
#
# A model also learns just one instrument. So with `diffusers`, we also give the models of the first
# diffuser the speckle of the second, which shows the very same digits.


# %% tags=["evidence"]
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
        "PSNR, with the right and with wrong pairs.",
        higher_is_better=True,
    )

# %% tags=["evidence"]
if glass:
    y, x = glass[1].test.pairs
    psnr = pd.DataFrame({n: recovery.score_each(m(y), x).PSNR for n, m in result.models.items()})
    both = pd.DataFrame({"own diffuser": result.table.PSNR, "other diffuser": psnr.mean()})
    both = both.dropna().rename_axis("method")
    report.table("other-diffuser", both, "PSNR.", higher_is_better=True, folded="Each model")
    best = psnr.mean().idxmax()
    lead = effect(psnr[best] - result.scores["Floor"][0].PSNR, unit="image")
    report.say(
        "Through the other diffuser, even the best model, {best}, differs from the trivial answer "
        "by {lead}. Near 0, it recovers nothing.",
        best=best,
        lead=lead.text("+.2f", " dB"),
    )

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
is_real = is_pictured and not simulated
if glass and is_real:
    panels = three_steps(glass[0].test.x[0], glass[0].test.y[0], result.estimates["Ridge"][0])
    report.figure(panels, "**Real light**, through ground glass.", taken_from=glass[0])
elif glass:
    report.figure(simulated_glass[1], ON_PRINT, taken_from=[])
elif rounds and is_real:
    panels = three_steps(whole["target"][0], tiled(blocks.task.test.y, 10), whole["Ridge"][0])
    report.figure(panels, "**Real light**, through the block camera.", taken_from="block-camera")
else:
    report.figure(simulated_camera, "**A simulation** of the camera.", taken_from="free-photos")
camera = blocks.table.PSNR if rounds else pd.Series()
behind = result.table.PSNR if glass else pd.Series()
report.sum_up(
    "Behind {kind} ground glass, TRUST has a [PSNR](../terms.md#PSNR) of {trust:.1f} dB, where "
    "higher is better, against {unet:.1f} for U-Net and {ridge:.1f} for a plain linear formula."
    if glass
    else "From a tenth of the numbers of a {kind} camera, a linear formula recovers pictures at a "
    "[PSNR](../terms.md#PSNR) of {block:.1f} dB, against {floor:.1f} for filling each block with "
    "its true brightness.",
    "Without its attention TRUST has {blind:.1f} dB."
    if glass
    else "This run does not test TRUST itself: for that, set `diffusers` to true.",
    "These sets are small, and we had to infer which measurement shows which picture.",
    kind="simulated" if simulated else "real",
    trust=behind.get(LITERAL),
    unet=behind.get("U-Net"),
    ridge=behind.get("Ridge"),
    blind=behind.get(f"{LITERAL}, no attention"),
    block=camera.get("Ridge"),
    floor=camera.get("Floor"),
)

# %% [markdown]
# **Read on.** [Unrolled](better-recovery.ipynb) comes with a check that notices another instrument.
# The paper is [TRUST](../references.md#TRUST).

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
