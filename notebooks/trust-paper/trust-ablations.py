# %% [markdown]
# # Which parts of TRUST matter?
#
# To learn what a part of a network is worth, remove it and train again. That is called an
# *ablation*. The paper does so for its measure of error in training (the *loss*), its shortcuts
# between layers (the *skips*), and its head start from other pictures (*pretraining*). We do the
# same on a small copy of its network, and remove its attention too.

# %% [markdown]
# > **The paper says** that its loss, each of its skips and its pretrained encoder all improve the
# > result (§4.5).
# >
# > **You will learn** why a gap between two scores needs an [interval](../terms.md#Interval) beside
# > it. **Running time:** under a minute.

# %% tags=["main-parameters"]
# to try {l2, l2+l1, two skips, one skip, no skips, no gate, no attention, no transformer}
changes: list[str] = ["l2", "l2+l1", "two skips", "one skip", "no skips", "no gate", "no attention"]
repeats: int = 3  # seeds for each network {1..}
# a ViT's name or folder for the pretraining ablation; empty to leave that out {@model}
pretrained: str = ""
task_name: str = "optics"  # as in the paper {@task}
data: str = ""  # your own pictures, volumes or pairs; empty for the open data {@data}
steps: int = 6000  # training steps of a network {1..}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `repeats` to `1`. Each variant then counts only one of its trainings, so look
# which gaps can no longer be told from luck.

# %% tags=["parameters"]
more_data: bool = True  # also use the open data from beyond PyPI, where they can be had
pretrained_steps: int = 6000  # for the pretraining ablation, whose encoder is slower {1..}
always_pretrained: bool = False  # use that ViT in the other ablations too, as the paper does
size: int = 64  # side of an image, in pixels {@size}
pairs: int = 2000  # training pairs {8..}
fresh: bool = True  # networks get new crops of the training pictures at every step
batch_size: int = 8  # pairs in one step {1..}
optimiser: str = "muon"  # the rule for a step {muon, adamw}
learning_rate: float = 0.006  # at its peak {1e-9..}
encoder_rate: float = 0.003  # the same, for TRUST's transformer {1e-9..}
rate_factors: list[float] = [1.0]  # multiples of those rates, to choose from {1e-9..}
loss_weight: float = 0.01  # of the loss's second term, beside the squared error {1e-9..}
channels: int = 8  # of a network's finest scale {@channels}
depth: int = 2  # transformer layers {1..}
width: int = 128  # of TRUST's tokens, unless it is pretrained {4..}
retrain: bool = False  # train here, even where the package has the very same training
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
from dataclasses import replace

import numpy as np
import pandas as pd
from illposed import InputError, recovery, report
from illposed.evidence import effect
from scipy import stats

report.begin(seed)
LITERAL = "TRUST-literal"
encoder = report.available(pretrained) if always_pretrained else ""
design = recovery.Design(channels, depth, width, pretrained=encoder)
training = {"seed": seed, "optimiser": optimiser, "fresh": fresh, "loss_weight": loss_weight}
schedule = recovery.Schedule(steps, batch_size, learning_rate, encoder_rate, **training)
theirs = report.printed("trust", "table_ablations")

# %% [markdown]
# ## How do we tell a gap from luck?
#
# We change [TRUST-literal](../terms.md#TRUST-literal), the paper's network, and train each variant
# just as the whole one, on [the simulated endoscope](trust-optics.ipynb). The score is
# [PSNR](../terms.md#PSNR).
#
# Pictures differ from each other far more than two networks do. So we compare the networks on each
# picture, and average those differences $d$. With $n$ independent [source](../terms.md#Source)
# pictures, the 95% interval is
#
# $$\bar d \pm t\, \frac{\operatorname{sd}(d)}{\sqrt n}$$
#
# where $\bar d$ is the mean, $\operatorname{sd}$ the standard deviation, and $t$ a factor of about
# 2.

# %% tags=["evidence"]
options = {"size": size, "pairs": pairs, "more_data": more_data, "data_seed": seed}
task = recovery.standard_task(task_name, data, **options)
rows = {LITERAL: recovery.Entry(LITERAL, design, schedule)}
rows = recovery.tuned(task, rows, rate_factors, device)
rows |= recovery.ablated(rows[LITERAL], changes)
result = recovery.compare(task, rows, repeats, device, retrain=retrain)
assert result.table.steps.nunique() == 1

# %%
full, other = LITERAL, result.table.PSNR.drop(LITERAL).idxmax()
psnr = pd.DataFrame({name: result.scores[name][0].PSNR for name in (full, other)})
psnr = psnr.groupby(np.array(task.test.sources)).mean()  # crops of one picture count once

d = psnr[full] - psnr[other]
if (n := len(d)) >= 4:
    reach = stats.t.ppf(0.975, n - 1) * d.std() / np.sqrt(n)
    assert np.allclose([d.mean() - reach, d.mean() + reach], effect(d).interval)
    report.say(
        "The pictures' PSNR varies by ±{spread:.1f} dB. Yet between one training of the whole "
        "network and one of “{other}”, the gap of {gap:+.2f} dB is known to ±{reach:.2f}.",
        other=other,
        spread=psnr[full].std(),
        gap=d.mean(),
        reach=reach,
    )

# %% [markdown]
# Two trainings that differ only in their random [seed](../terms.md#Seed) do not score the same
# either. So the intervals below also allow for the spread over seeds.
#
# ## What does each part add?
#
# - The *loss* is what training makes small. The paper's is the squared error plus a term for
#   [SSIM](../terms.md#SSIM), which compares local patterns. `l2` is the squared error alone, and
#   `l2+l1` adds the absolute error.
# - *Skips* carry early layers' results straight to the decoder. There are three, and `two skips`
#   keeps the finest two.
# - The *gate* weights each skip by the [attention](../terms.md#Attention) that a patch received.
# - With *no attention* the layers stay, but no patch sees another.

# %% tags=["bookkeeping"]
report.describe_task(task)
label = "**Our TRUST Table 2** and **TRUST Table 3.**"
report.show_scores("ablations", result, label)

# %% tags=["evidence"]
for text, source, names in (
    ("The loss with SSIM is better than ℓ2 and ℓ2 + ℓ1.", "Table 2", ["l2", "l2+l1"]),
    (
        "Removing any skips makes the result worse.",
        "Table 3",
        ["two skips", "one skip", "no skips"],
    ),
    ("Guiding the skips by attention helps.", "§3.2", ["no gate"]),
    ("Attention improves the result.", "§3.3, §5", ["no attention"]),
):
    printed = (theirs.PSNR.full - theirs.PSNR.reindex(names)).dropna()
    report.claim_lead(
        *(result, text, LITERAL, [f"{LITERAL}, {name}" for name in names], ["PSNR", "SSIM"]),
        source=f"TRUST {source}",
        theirs=", ".join(f"its lead over {name}: {gap:+.1f} dB" for name, gap in printed.items()),
    )

# %% [markdown]
# ## Does pretraining help?
#
# This needs another network, with an encoder as wide as the paper's. It trains at a gentler pace
# and scores lower, so compare its two rows only with each other. The encoder starts once from
# weights that were learned on ordinary photographs, and once from random ones. Both have only two
# layers here. This part runs if `pretrained` names a model, such as `google/vit-base-patch16-224`.

# %% tags=["evidence"]
started = result
if pretrained:
    wide = replace(design, pretrained=pretrained)
    rates = {"learning_rate": min(learning_rate, 1e-3), "encoder_rate": 1e-4}
    gentle = replace(schedule, steps=pretrained_steps, optimiser="adamw", **rates)
    starts = {
        f"{LITERAL}, {start}": recovery.Entry(LITERAL, replace(wide, load_weights=loaded), gentle)
        for start, loaded in (("pretrained", True), ("from scratch", False))
    }
    try:
        started = recovery.compare(task, starts, repeats, device, False, retrain)
    except InputError as error:  # the encoder's weights cannot be fetched
        report.note("**The pretraining ablation is left out.** {why}", why=error)

# %% tags=["bookkeeping"]
if started is not result:
    report.show_scores("pretraining", started, "**Our TRUST Table 4.**")

# %% tags=["evidence"]
report.claim_lead(
    started,
    "A pretrained encoder is better than one trained from scratch.",
    *(f"{LITERAL}, pretrained", [f"{LITERAL}, from scratch"], ["PSNR", "SSIM"]),
    source="TRUST Table 4",
    theirs=f"{theirs.PSNR.full - theirs.PSNR['from scratch']:+.1f} dB",
)

# %% [markdown]
# ## Can the paper's tables be true?
#
# Two facts hold for any images with values between 0 and 1. Averaging their PSNRs never gives less
# than averaging their squared errors first, into the [MSE](../terms.md#MSE), and taking the PSNR of
# that. And a quantity between 0 and 1 with mean $m$ has a standard deviation of at most
# $\sqrt{m (1 - m)}$. We assume that the paper's PSNR is 48 dB too high, as [the endoscope's
# table](trust-optics.ipynb) suggests.

# %%
check = theirs[["PSNR", "MSE", "MSE sd"]].rename(columns={"MSE sd": "printed deviation"})
check["least PSNR"] = 10 * np.log10(255**2 / theirs.MSE)
check["largest deviation"] = np.sqrt(theirs.MSE * (1 - theirs.MSE))

# %% tags=["bookkeeping"]
report.table("consistency", check, "The paper's figures, and their limits.", digits=4, folded=True)

# %% tags=["evidence"]
too_low = check[check["least PSNR"] - 0.05 > check.PSNR]
too_wide = check[check["printed deviation"] > check["largest deviation"]]
report.claim(
    "The PSNR, the MSE and its deviation in Tables 2–4 can all be true together.",
    source="TRUST Tables 2–4",
    ours=f"PSNR is below its least possible value for: {', '.join(too_low.index) or 'none'}. The "
    f"deviation is above its largest for: {', '.join(too_wide.index) or 'none'}.",
    holds=too_low.empty and too_wide.empty,
    evidence="arithmetic",
)

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
tried = [change for change in changes if f"{LITERAL}, {change}" in result.table.index]
gaps = {change: result.effect(LITERAL, f"{LITERAL}, {change}") for change in tried}
helps = [change for change in tried if result.lead(LITERAL, f"{LITERAL}, {change}")]
if started is not result:
    both = f"{LITERAL}, pretrained", f"{LITERAL}, from scratch"
    gaps["no pretraining"] = started.effect(*both)
    helps += ["no pretraining"] * bool(started.lead(*both))
caption = "Each row removes a part, or trains with a plainer measure of error (l2, l2+l1). Right "
caption += "of the line, that makes the network worse. The intervals allow for luck in training."
caption += " Pretraining is tested on a wider network." * (started is not result)
report.effects("gaps", gaps, "PSNR lost by the change (dB)", caption, threshold=0)
costs = pd.Series({change: gap.mean for change, gap in gaps.items()}, dtype=float)
report.sum_up(
    "Of {count} changes, {clear} clearly make the network worse, and the costliest, “{worst}”, "
    "loses {most:.1f} dB of [PSNR](../terms.md#PSNR).",
    "No clear loss comes from {others}.",
    "The network is small, so a part may matter more, or less, at the paper's size.",
    count=len(gaps),
    clear=len(helps),
    worst=costs.idxmax() if len(costs) else None,
    most=costs.max(),
    others=[f"“{change}”" for change in gaps if change not in helps] or None,
)

# %% [markdown]
# **Read on.** [The next chapter](trust-full-size.ipynb) asks how large the paper's network is. The
# paper is [TRUST](../references.md#TRUST).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** In the paper's Table 3, does each further skip that is removed make things worse?

# %% tags=["answer"]
with report.answer():
    order = theirs.PSNR[["full", "two skips", "one skip", "no skips"]]
    report.say(
        "{answer}: the PSNR goes {values:.2f}. With one training each, we cannot say which of "
        "these gaps are real.",
        answer="Yes" if order.is_monotonic_decreasing else "No",
        values=order.tolist(),
    )

# %% [markdown]
# **2. Implement.** Write the *standard error* $\operatorname{sd}(d) / \sqrt n$ of the gap between
# two methods' scores on the same pictures. The deviation divides by $n - 1$.


# %% tags=["exercise"]
def standard_error(first, second):
    ### BEGIN SOLUTION
    return np.std(first - second, ddof=1) / np.sqrt(len(first))
    ### END SOLUTION


# %% tags=["check"]
example = np.array([20.0, 30, 40, 50])
passed = report.check(
    lambda: [standard_error(example + gaps, example) for gaps in ([1, 1, 1, 3], 2)],
    [0.5, 0],
    ([0.433, 0], "NumPy divides by n unless you pass `ddof=1`."),
    ([9.412, 9.129], "That treats the two as unrelated. Subtract them picture by picture first."),
    hint="Take the differences, and then their deviation over the root of their number.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** How far apart do the seeds of one network lie, beside the gaps between networks?

# %% tags=["answer"]
with report.answer():
    apart = pd.DataFrame(
        {"gap to the full network": result.table.PSNR - result.table.PSNR[LITERAL]}
    )
    apart["range over seeds"] = result.table["seed spread"]
    caption = "In dB. With one seed each, a gap within that range could have either sign."
    report.table("seeds", apart.drop("Floor"), caption, digits=2)
