# %% [markdown]
# # How large is TRUST really?
#
# The other chapters shrink the network until an ordinary computer can train it. Here we build it at
# the paper's size, and count its *parameters*, the numbers that are adjusted during training.

# %% [markdown]
# > **The paper says** that TRUST has a pretrained ViT-base as its encoder, and about 9 million
# > parameters in all (§4, §4.2, App. D).
# >
# > **You will learn** how large the network really is. **Running time:** seconds; with
# > `photo_steps` at 400, one to two hours and a 350 MB download.

# %% tags=["main-parameters"]
photo_steps: int = 0  # training steps on photographs; 0 to leave that out {0..}
encoder: str = "google/vit-base-patch16-224"  # a ViT's name or folder; empty for none {@model}
encoder_layers: int = 12  # how many of its layers to use {1..}
side: int = 224  # of an image, in pixels; a multiple of 16 {32..}
batch_size: int = 8  # pairs in one step {1..}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `photo_steps` to `10`. That downloads 350 MB and trains the full network for ten
# steps, which takes minutes without a graphics card, so look how far it is from recovering
# anything.

# %% tags=["parameters"]
fixed_pairs: int = 600  # for ridge regression; the networks get new crops at every step {8..}
more_data: bool = True  # also use the open data from beyond PyPI, where they can be had
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from illposed import plots, recovery, report

report.begin(seed)
LITERAL = "TRUST-literal"
weights = report.available(encoder) if photo_steps else ""
if encoder and not weights:  # without them, an hour would be spent on another network
    photo_steps = 0
design = recovery.Design(16, encoder_layers, pretrained=weights)
options = {"size": side, "pairs": fixed_pairs, "more_data": more_data, "data_seed": seed}
schedule = recovery.Schedule(1, batch_size, 1e-3, 1e-4, seed=seed, fresh=True, loss_weight=0.01)

# %% [markdown]
# ## How many parameters does it have?
#
# The paper says that its encoder is ViT-base, a standard vision transformer with twelve layers of
# width $d = 768$. A layer has four $d \times d$ matrices for [attention](../terms.md#Attention),
# and two $d \times 4d$ ones after it:
#
# $$12 \times (4 + 8)\, d^2 \approx 85 \text{ million}$$
#
# We build all four networks at full size, and count. The paper does not state the widths of the
# other three, so those are ours.

# %%
shapes, base = ((3, 224, 224), (3, 224, 224)), {"hidden_size": 768, "intermediate_size": 3072}
stated = pd.Series(report.printed("trust", "parameters"), name="paper's")
with torch.device("meta"):  # shapes without memory
    full = {
        name: recovery.build_network(name, shapes, False, recovery.Design(16, 12), base)
        for name in stated.index
    }
counts = pd.Series(
    {name: sum(p.numel() for p in net.parameters()) / 1e6 for name, net in full.items()}
)
alone = sum(p.numel() for p in full["TRUST"].body.vit.parameters()) / 1e6

assert np.isclose(alone, 12 * (4 + 8) * 768**2 / 1e6, rtol=0.02)


# %% tags=["bookkeeping"]
report.table(
    "sizes", pd.concat([stated, counts.rename("ours")], axis=1), "Millions of parameters.", digits=2
)

# %% tags=["evidence"]
report.claim(
    "TRUST, with its ViT-base encoder, has about 9 million parameters.",
    source="TRUST App. D",
    theirs=f"{stated['TRUST']} million",
    ours=f"ViT-base alone has {alone:.1f} million, and our TRUST {counts['TRUST']:.1f} million.",
    holds=alone < 1.5 * stated["TRUST"],
    evidence="arithmetic",
)

times = pd.DataFrame(
    {
        n: report.printed("trust", f"table_{n}").ms
        for n in ("photos_100", "photos_25", "mri", "optics")
    }
)
slower = times.loc["TRUST"] / times.loc["U-Net"]
report.say(
    "The paper's Appendix D gives U-Net 6 ms for an image, and TRUST 13, which is 2.2 times as "
    "long. Yet in its Table 1, TRUST takes {low:.1f} to {high:.1f} times as long as U-Net.",
    low=slower.min(),
    high=slower.max(),
)

# %% [markdown]
# ## Does it beat U-Net at that size?
#
# The test is on the task of [the scrambled photographs](trust-photos.ipynb), with a quarter of the
# measurements. [U-Net](../terms.md#U-Net) would see the very same samples in the same order. A real
# training at this size needs a graphics card, so it runs only if `photo_steps` is set.

# %% tags=["evidence"]
if photo_steps:
    photos = recovery.standard_task("photos", colour=True, **options)
    rows = recovery.entries(["U-Net", LITERAL], design, replace(schedule, steps=photo_steps))
    result = recovery.compare(photos, rows, 1, device)

# %% tags=["bookkeeping"]
budget = report.printed("trust", "experiments")["imagenet"]["at_least"]
theirs = budget["training pairs"] * budget["epochs"]
if photo_steps:
    report.describe_task(photos)
    report.show_scores("scores", result)
    report.say(
        "Each network saw {seen:,} images. The paper's 50 epochs of 10,000 pairs are {theirs:,}, "
        "so this is {share:.1%} of its training.",
        seen=photo_steps * batch_size,
        theirs=theirs,
        share=photo_steps * batch_size / theirs,
    )
    report.show_estimates(result, examples=2)
    report.show_curves(result)

# %% tags=["evidence"]
text = "At its real size, TRUST has a higher PSNR and SSIM than U-Net on photos 25%."
if photo_steps:
    report.claim_lead(
        result, text, LITERAL, ["U-Net"], ["PSNR", "SSIM"], source="TRUST §4.2, Table 1"
    )
else:
    report.claim(text, source="TRUST §4.2, Table 1", ours="It was not trained.", evidence="none")

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
sizes = {"TRUST, as the paper states": stated["TRUST"], "its encoder alone": alone}
sizes["TRUST, built as the paper describes"] = counts["TRUST"]
report.figure(plots.bars(pd.Series(sizes, name="millions of parameters")), "The size of TRUST.")
report.sum_up(
    "Built as the paper describes it, TRUST has {ours:.0f} million parameters, nearly all of them "
    "in its encoder.",
    "The paper states {stated:g} million, which cannot be true of that encoder.",
    "After {steps:,} steps at that size, its lead over U-Net is {lead:+.1f} dB."
    if photo_steps
    else "We have not trained the large one, so this book's other results are for a small TRUST.",
    ours=counts["TRUST"],
    stated=stated["TRUST"],
    steps=photo_steps,
    lead=photo_steps and result.gap(LITERAL, "U-Net"),
)

# %% [markdown]
# **Read on.** [Unrolled](better-recovery.ipynb) is a far smaller network. ViT-base is from
# [Dosovitskiy and others](../references.md#Dosovitskiy-2020).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** The paper trains for 50 passes over 10,000 pairs. At three images a second, how
# long would that take?

# %% tags=["answer"]
with report.answer():
    report.say("{hours:.0f} hours, for one network on one task.", hours=theirs / 3 / 3600)

# %% [markdown]
# **2. Implement.** Count a layer exactly. Each of its six matrices has a bias for each output, and
# each of its two normalisations a scale and a shift for each of the $d$ numbers.


# %% tags=["exercise"]
def layer_size(d):
    ### BEGIN SOLUTION
    return 12 * d**2 + 9 * d + 4 * d
    ### END SOLUTION


# %% tags=["check"]
passed = report.check(
    lambda: [layer_size(1), layer_size(10)],
    [25, 1330],
    ([12, 1200], "Those are the matrices alone. Add the biases and the normalisations."),
    ([22, 1300], "The first of the two wide matrices has 4d outputs, and so 4d biases."),
    hint="The six matrices have d, d, d, d, 4d and d outputs.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** How wide could twelve layers be, if they had to fit into 9 million parameters?

# %% tags=["answer"]
with report.answer():
    widest = int(np.sqrt(stated["TRUST"] * 1e6 / (12 * 12)))
    report.say("{d}, about a third of ViT-base's 768, with nothing left for a decoder.", d=widest)
