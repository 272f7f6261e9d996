# %% [markdown]
# # Which parts of TRUST matter?
#
# An ablation removes one part and trains again. The paper does so for the loss, the skips and the
# pretraining. We repeat those on the paper's network, and remove its attention too.
#
# > **The paper says** that its loss, each of its skips and its pretrained encoder all improve the
# > result (§4.5, Tables 2–4).
# >
# > **You will learn** why a gap needs an [interval](../terms.md#Interval) beside it.
# > **Running time:** under a minute.

# %% tags=["parameters"]
task_name: str = "optics"  # as in the paper {@task}
data: str = ""  # your own pictures, volumes or pairs; empty for the open data {@data}
more_data: bool = True  # also use the open data from beyond PyPI, where they can be had
# to try {l2, l2+l1, two skips, one skip, no skips, no gate, no attention, no transformer}
changes: list[str] = ["l2", "l2+l1", "two skips", "one skip", "no skips", "no gate", "no attention"]
pretrained_steps: int = 6000  # for the pretraining ablation, whose encoder is slower {1..}
always_pretrained: bool = False  # use that ViT in the other ablations too, as the paper does
size: int = 64  # side of an image, in pixels {@size}
pairs: int = 2000  # training pairs {8..}
fresh: bool = True  # networks get new crops of the training pictures at every step
steps: int = 6000  # training steps of a network {1..}
batch_size: int = 8  # pairs in one step {1..}
optimiser: str = "muon"  # the rule for a step {muon, adamw}
learning_rate: float = 0.006  # at its peak {1e-9..}
encoder_rate: float = 0.003  # the same, for TRUST's transformer {1e-9..}
rate_factors: list[float] = [1.0]  # multiples of those rates, to choose from {1e-9..}
loss_weight: float = 0.01  # of the loss's second term, beside the squared error {1e-9..}
channels: int = 8  # of a network's finest scale {@channels}
depth: int = 2  # transformer layers {1..}
width: int = 128  # of TRUST's tokens, unless it is pretrained {4..}
# a ViT's name or folder for the pretraining ablation; empty to leave that out {@model}
pretrained: str = ""
repeats: int = 3  # seeds for each network {1..}
retrain: bool = False  # train here, even where the package has the very same training
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
from dataclasses import replace

import numpy as np
import pandas as pd
from illposed import InputError, plots, recovery, report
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
# ## What does each part add?
#
# Two runs that differ only in their random [seed](../terms.md#Seed) do not score the same. A part
# matters only if removing it costs more than that. The paper's ± is the spread over *images*, which
# is another thing.
#
# We change [TRUST-literal](../terms.md#TRUST-literal), the paper's network, and train each variant
# just as the whole one.
#
# The three losses are $\ell_2$, $\ell_2 + w\, \ell_1$ and $\ell_2 + w\,(1 - \mathrm{SSIM})$; the
# weight $w$ is ours. Skips are removed from the coarsest on, so *one skip* keeps the finest. With
# *no [attention](../terms.md#Attention)* the layers stay, but no [token](../terms.md#Token) sees
# another. The pooling has nothing to do here, and is ablated on [the
# diffusers](trust-measured.ipynb).

# %%
options = {"size": size, "pairs": pairs, "more_data": more_data, "data_seed": seed}
task = recovery.standard_task(task_name, data, **options)
rows = {LITERAL: recovery.Entry(LITERAL, design, schedule)}
rows = recovery.tuned(task, rows, rate_factors, device)
rows |= recovery.ablated(rows[LITERAL], changes)
result = recovery.compare(task, rows, repeats, device, retrain=retrain)
assert result.table.steps.nunique() == 1

# %% [markdown]
# Pictures differ from each other far more than two networks do. So we compare the networks on each
# picture, and average those differences $d$. With $n$ source pictures, the 95% interval is
#
# $$\bar d \pm t_{n-1}\, \frac{\operatorname{sd}(d)}{\sqrt n}$$
#
# where $t$ is Student's factor, about 2.

# %%
full, other = LITERAL, result.table.PSNR.drop(LITERAL).idxmax()
psnr = pd.DataFrame({name: result.scores[name][0].PSNR for name in (full, other)})
psnr = psnr.groupby(np.array(task.test.sources)).mean()  # crops of one picture count once

d = psnr[full] - psnr[other]
if (n := len(d)) >= 4:
    reach = stats.t.ppf(0.975, n - 1) * d.std() / np.sqrt(n)
    assert np.allclose([d.mean() - reach, d.mean() + reach], effect(d).interval)
    report.figure(
        plots.scatter(psnr.reset_index(drop=True), other, full),
        "Each point is a picture. Their PSNR varies by ±{spread:.1f} dB, yet the gap of "
        "{gap:+.2f} dB is known to ±{reach:.2f}, for these two trained networks.",
        spread=psnr[full].std(),
        gap=d.mean(),
        reach=reach,
    )

# %% [markdown]
# Another seed would give two other networks. So the tables add the spread over seeds, or with one
# seed a fixed allowance.

# %% tags=["bookkeeping"]
report.describe_task(task, examples=0)
report.show_scores("ablations", result)
if tried := [change for change in changes if f"{LITERAL}, {change}" in result.table.index]:
    gaps = {change: result.effect(f"{LITERAL}, {change}", LITERAL) for change in tried}
    caption = "Each change's cost, with its 95% interval over sources and seeds."
    report.effects("gaps", gaps, "PSNR against the full network (dB)", caption, threshold=0)

# %%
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
        theirs=", ".join(f"against {name}: {gap:+.1f} dB" for name, gap in printed.items()),
    )

# %% [markdown]
# ## Does pretraining help?
#
# The same encoder, as wide as ViT-base, starts once from weights learned on ordinary photographs
# and once from random ones. Its matrices are too large for [Muon](../terms.md#Muon) on a CPU, so it
# trains with AdamW.

# %%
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
    report.show_scores("pretraining", started)
    report.show_curves(started)

# %%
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
# Two facts hold for any images with values between 0 and 1. The mean [PSNR](../terms.md#PSNR) is
# never below the PSNR of the mean [MSE](../terms.md#MSE), because the logarithm is concave. And a
# quantity in $[0, 1]$ with mean $m$ has a deviation of at most $\sqrt{m (1 - m)}$. We grant the
# peak of 255 that [the endoscope's table](trust-optics.ipynb) suggests.

# %%
check = theirs[["PSNR", "MSE", "MSE sd"]].rename(columns={"MSE sd": "printed deviation"})
check["least PSNR"] = 10 * np.log10(255**2 / theirs.MSE)
check["largest deviation"] = np.sqrt(theirs.MSE * (1 - theirs.MSE))

# %% tags=["bookkeeping"]
report.table("consistency", check, "The paper's printed figures, and their limits.", digits=4)


# %%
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

# %% [markdown]
# ## What we found

# %% tags=["bookkeeping"]
report.sum_up()

# %% [markdown]
# **Read on.** [TRUST at its real size](trust-full-size.ipynb) asks whether our network was just too
# small. The paper is [TRUST](../references.md#TRUST).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** In the paper's Table 3, does each further skip that is removed make things worse?

# %% tags=["answer"]
with report.answer():
    order = theirs.PSNR[["full", "two skips", "one skip", "no skips"]]
    report.say(
        "{answer}: the PSNR goes {values:.2f}. Without a seed spread, we cannot say which of these "
        "gaps are real.",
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
