# %% [markdown]
# # How does TRUST work?
#
# TRUST is a network that turns a scrambled measurement back into an image. We take a small one,
# trained on a simulated endoscope, and follow one image through every stage.

# %% [markdown]
# > **The paper says** that TRUST's [attention](../terms.md#Attention) finds the object in the raw
# > measurement, and that its decoder refines the image stage by stage (§3.2–3.5).
# >
# > **You will learn** to draw the network, and to compute attention by hand. **Running time:**
# > under a minute.

# %% tags=["main-parameters"]
steps: int = 6000  # training steps {1..}
depth: int = 2  # transformer layers; the paper has 12 {1..}
width: int = 128  # of a token, unless the encoder is pretrained {4..}
channels: int = 8  # of the decoder's finest scale {@channels}
data: str = ""  # a folder of pictures, or your own pairs; empty for the open neurons {@path}
seed: int = 0  # of every random choice {0..}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `steps` to `100`. That trains a new network, for a moment only, so look how
# little its decoder draws, and whether its attention finds the object.

# %% tags=["parameters"]
more_data: bool = True  # also use the open data from beyond PyPI, where they can be had
size: int = 64  # side of an image, in pixels {32..}
pairs: int = 2000  # training pairs {8..}
batch_size: int = 8  # pairs in one step {1..}
optimiser: str = "muon"  # the rule for a step {muon, adamw}
learning_rate: float = 0.006  # at its peak {1e-9..}
pretrained: str = ""  # a ViT's name or folder; empty to start from random weights {@model}
retrain: bool = False  # train here, even where the package has the very same training
device: str = "auto"  # where torch computes {@device}

# %% tags=["setup"]
import copy

import numpy as np
import pandas as pd
import torch
from illposed import plots, recovery, report
from illposed.evidence import all_of, effect
from torch.nn.functional import adaptive_avg_pool2d, interpolate, layer_norm, unfold

report.begin(seed)
LITERAL = "TRUST-literal"
pretrained = report.available(pretrained)

# %% [markdown]
# ## What does the network look like?
#
# TRUST has two halves. The *encoder* is a vision transformer ([ViT](../terms.md#ViT)). It cuts the
# measurement $y$ into patches, and lets each look at all the others. The *decoder* is the second
# half of a [U-Net](../terms.md#U-Net). It enlarges the result step by step into an image $\hat x$.
# [TRUST-literal](../terms.md#TRUST-literal) is our name for the network as the paper describes it.

# %% tags=["evidence"]
options = {"size": size, "pairs": pairs, "more_data": more_data, "data_seed": seed}
task = recovery.standard_task("optics", data, **options)
design = recovery.Design(channels, depth, width, pretrained=pretrained)
rates = learning_rate, learning_rate / (10 if pretrained else 2)
training = {"seed": seed, "optimiser": optimiser, "fresh": True, "loss_weight": 0.01}
schedule = recovery.Schedule(steps, batch_size, *rates, **training)
rows = {LITERAL: recovery.Entry(LITERAL, design, schedule)}
result = recovery.compare(task, rows, 1, device, retrain=retrain)

# %% tags=["bookkeeping"]
trained = result.models[LITERAL].module
network = copy.deepcopy(trained).cpu().requires_grad_(False)
body, vit = network.body, network.body.vit
weights = {
    k.removeprefix("body.encoder."): v.cpu() for k, v in result.models[LITERAL].weights().items()
}
shown = report.pictured(task)
is_sparse = shown.test.x.flatten(1).quantile(0.7, dim=1) < 0.1
busiest = int(((shown.test.x > 0.25).diff(dim=2).sum(dim=(1, 2, 3)) * is_sparse).argmax())
y, x = shown.scaled.test.y[[busiest]], shown.test.x[busiest]


def show(caption, cmap="gray", **maps):
    panels = [plots.image(v, k.replace("_", " "), cmap=cmap, width=160) for k, v in maps.items()]
    report.figure(panels, caption, taken_from=shown)


def shape(tensor):
    return " × ".join(map(str, tensor.shape))


report.show_network(network, y)
report.describe_task(task)
report.show_origin(result)

# %% [markdown]
# ## How does a picture become tokens?
#
# On the [endoscope](trust-optics.ipynb), $y$ is a broad glow with faint ripples that hold the
# detail. So it is first *whitened*, which turns the glow down. Then it is cut into patches $p_i$ of
# 16×16 pixels, and one matrix $W$ turns each into a vector, its [token](../terms.md#Token). A
# learned vector $b$ is added to all tokens, and another, $e_i$, tells each where it came from:
#
# $$t_i = W p_i + b + e_i$$

# %%
z = network.prepare(y)  # (1, channel, rows, columns)
patches = unfold(z, 16, stride=16)[0].T  # (patch, pixel)

W, b = weights["patches.weight"].flatten(1), weights["patches.bias"]
tokens = patches @ W.T + b + weights["positions"][0, 1:]  # (patch, width)

last, layers, received = body.encode(z)  # the library's own pass
assert torch.allclose(tokens, layers[0][0, 1:], atol=1e-3)
show(f"{shape(patches)} pixels become {shape(tokens)} numbers.", x=x, y=y[0], whitened_y=z[0])


# %% [markdown]
# ## How do tokens look at each other?
#
# One branch of a neuron casts ripples on many patches, so no token can be decoded alone. Each token
# makes three vectors: a *query* $q$ for what it seeks, a *key* $k$ for what it offers, and a
# *value* $v$ to hand over. Token $i$ collects the values of all tokens, weighted by how well their
# keys match its query. That is attention, **TRUST Eq. 2**:
#
# $$a_{ij} = \operatorname{softmax}_j \frac{q_i \cdot k_j}{\sqrt d}, \qquad \text{collected}_i =
# \sum_j a_{ij}\, v_j$$
#
# The softmax turns a row of scores into positive weights that sum to 1, and $d$ is the number of
# entries in a key. Several *heads* do this side by side. A small network then works on each token
# alone. Together that is one *layer*, and the encoder has several.

# %%
t = layers[0][0]  # (1 + patch, width)
scale, shift = weights["0.norm_first.weight"], weights["0.norm_first.bias"]
t = layer_norm(t, t.shape[1:], scale, shift, vit.config.layer_norm_eps)


def project(name):
    vectors = t @ weights[f"0.{name}.weight"].T + weights[f"0.{name}.bias"]
    return vectors.view(len(t), vit.config.num_attention_heads, -1).transpose(0, 1)


q, k, v = project("query"), project("key"), project("value")  # (head, token, d)
a = torch.softmax(q @ k.mT / q.shape[2] ** 0.5, dim=2)  # (head, token, token)
collected = a @ v

assert torch.allclose(a, vit(z, output_attentions=True).attentions[0][0], atol=1e-3)
first = a[0, 1:, 1:]  # a ViT puts one extra token in front, which belongs to no patch
caption = "Row i says where patch i looks. On the right, one row is laid out on the image."
show(caption, "viridis", one_head=first, its_first_row=first[0].view(body.token_grid))

# %% [markdown]
# ## How do tokens become a picture again?
#
# The last tokens are laid out on their grid, as a tiny image with many channels. *Adaptive pooling*
# (**TRUST Fig. 4**, which we do not draw) averages that grid down to one place for each patch of
# the output. Here $y$ and $x$ have one size, so it changes nothing.
#
# Each stage of the decoder then doubles the resolution and applies two
# [convolutions](../terms.md#Convolution). Three stages also get a *skip*: the tokens of an earlier
# layer, enlarged, and weighted by the attention that each patch received. The figure at the top of
# the page shows the stages.

# %%
pooled = body.pool(last)  # (1, width, patches down, patches across)
attention = adaptive_avg_pool2d(received.mean(dim=1, keepdim=True), body.pooled_grid)

maps, stages = body.bottleneck(pooled), {}
for stage, convolve in enumerate(body.stages):
    maps = interpolate(maps, scale_factor=2, mode="bilinear")
    if stage > 0:
        skip = body.skips[str(stage)](body.pool(layers[body.sources[stage]]), attention)
        maps = torch.cat([maps, skip], dim=1)
    maps = convolve(maps)
    stages[f"stage {stage + 1}"] = maps[0].mean(dim=0)

change = body.head(maps)[..., : x.shape[1], : x.shape[2]]
estimate = (y if task.aligned else network.x_mean) + network.x_spread * change
assert torch.allclose(estimate, network(shown.test.y[[busiest]]), atol=1e-3)


# %% [markdown]
# A token covers 16×16 pixels, so an enlarged skip is only a smooth wash, with nothing finer than a
# patch. The paper does not say how a token should reach a finer scale, and this is the plain
# reading. To put a number on "refines", we measure how much of the true image $x$ a weighted sum of
# each stage's channels can explain. Early stages have more channels, which favours them.


# %% tags=["evidence"]
def explained_by(features, x):
    """The share of x's variance that a linear read-out of the enlarged feature maps gives back."""
    enlarged = interpolate(features, x.shape[2:], mode="bilinear")
    inputs, outputs = (t.movedim(1, -1).flatten(0, 2)[::3].double() for t in (enlarged, x))
    inputs, outputs = inputs - inputs.mean(dim=0), outputs - outputs.mean(dim=0)
    weights = torch.linalg.pinv(inputs.T @ inputs, hermitian=True) @ (inputs.T @ outputs)
    return float(1 - (outputs - inputs @ weights).square().sum() / outputs.square().sum())


targets, sources = task.test.x[:64], pd.Series(task.test.sources[:64])
decoded = body.decode(network.prepare(task.test.y[:64]))[:-1]
explained = pd.DataFrame(
    {
        source: [explained_by(stage[rows], targets[rows]) for stage in decoded]
        for source, rows in sources.groupby(sources).indices.items()
    }
).T
assert (explained.fillna(0) > -1e-6).all(axis=None)

# %% tags=["evidence"]
gains = [effect(explained[n + 1] - explained[n], unit="source") for n in range(3)]
report.claim(
    "The decoder refines the image stage by stage.",
    source="TRUST §3.5, Fig. 5",
    ours="The stages explain "
    + ", ".join(f"{share:.0%}" for share in explained.mean())
    + " of x's variance.",
    holds=all_of(*(gain.exceeds(0, matters=0.005) for gain in gains)),
    **report.recovery_basis(result),
)

# %% [markdown]
# ## Does attention find the object?
#
# The paper shows one attention map, computed on $y$, that resembles $x$. We call a patch *occupied*
# if it holds a bright part of $x$. The [AUC](../terms.md#AUC) is the chance that an occupied patch
# receives more attention than an empty one, so 0.5 is guessing. Objects and attention might both
# just favour the middle. So as a control, we also score the mean map of the *other* images.

# %% tags=["evidence"]
torch.manual_seed(seed)
before = recovery.untrained(task, LITERAL, design)
heads = recovery.attention_maps(trained, task.test.y)
maps = {
    "attention before training": recovery.attention_maps(before, task.test.y).mean(dim=1),
    "attention after training": heads.mean(dim=1),
    "brightness of y": adaptive_avg_pool2d(task.test.y, heads.shape[2:]).mean(dim=1),
}
found = {name: recovery.support_found(each, task.test) for name, each in maps.items()}
found = {n: {k: effect(v, unit="source") for k, v in t.items()} for n, t in found.items()}
auc, _, gain = found["attention after training"].values()

report.show_attention(trained, task)
means = pd.DataFrame({n: {k: e.mean for k, e in row.items()} for n, row in found.items()})
caption = "How well each map finds the occupied patches. The gain is its AUC minus the control's."
report.table("attention", means.T, caption, higher_is_better={"AUC": True, "gain": True})
finds = all_of(auc.exceeds(0.5, matters=0.02), gain.exceeds(0, matters=0.02))
report.claim(
    "Attention computed on y highlights where the object is, in a small encoder.",
    source="TRUST §3.3, Fig. 3",
    ours=f"The AUC is {auc.text()}, and the gain over the control {gain.text('+.2f')}.",
    holds=finds,
    **report.recovery_basis(result),
)

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
steps_of = {"measurement y": y[0], **stages, "estimate": estimate[0], "the truth x": x}
report.figure(
    [plots.image(image, name, width=121) for name, image in steps_of.items()],
    "**Our TRUST Fig. 5.** A neuron's way through the decoder. A stage holds many images, called "
    "channels, and we show their mean.",
    taken_from=shown,
)
verdicts = {True: "does find", False: "does not find"}
report.sum_up(
    "A transformer lets every patch of the measurement gather clues from all the others, and a "
    "decoder then draws the image from coarse to fine.",
    "From its first stage, a weighted sum can rebuild {first:.0%} of the true image's variation, "
    "and from its last {last:.0%}.",
    "In our small network, attention {verdict} the object: it prefers an occupied patch to an "
    "empty one {auc:.0%} of the time, where 50% is guessing, but simply picking the brighter "
    "patch of the measurement gives {plain:.0%}.",
    first=explained.mean().iloc[0],
    last=explained.mean().iloc[-1],
    verdict=verdicts.get(finds, "is not shown to find"),
    auc=auc.mean,
    plain=means["brightness of y"].iloc[0],
)

# %% [markdown]
# **Read on.** [Scrambled photographs](trust-photos.ipynb) puts the network to the test. Its halves
# are from [Dosovitskiy and others](../references.md#Dosovitskiy-2020) and [Ronneberger and
# others](../references.md#Ronneberger-2015).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** Attention compares every token with every other. How many pairs is that here, and
# how many at the paper's 224 pixels?

# %% tags=["answer"]
with report.answer():
    tokens = int(np.prod(trained.body.token_grid))
    report.say("{here:,} here, and {paper:,} there.", here=tokens**2, paper=(224 // 16) ** 4)

# %% [markdown]
# **2. Implement.** Cut a square image into patches of `side` pixels, without `unfold`: one row for
# each patch, from left to right and then down.


# %% tags=["exercise"]
def cut(image, side):
    ### BEGIN SOLUTION
    count = len(image) // side
    return image.reshape(count, side, count, side).swapaxes(1, 2).reshape(count**2, -1)
    ### END SOLUTION


# %% tags=["check"]
passed = report.check(
    lambda: cut(np.arange(16).reshape(4, 4), 2),
    [[0, 1, 4, 5], [2, 3, 6, 7], [8, 9, 12, 13], [10, 11, 14, 15]],
    (np.arange(16).reshape(4, 4), "Those are the image's rows. Swap two axes before you flatten."),
    hint="Reshape to (patches down, side, patches across, side), and bring the two sides together.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** A skip's gate is $2 \operatorname{sigmoid}(\alpha \log a + \beta)$, with $a$ the
# attention received. It starts at $\alpha = \beta = 0$, and lets everything through. How much does
# the trained one favour a patch with twice the usual attention?

# %% tags=["answer"]
with report.answer():
    slope, offset = trained.body.skips["3"].gate.detach().cpu()
    favour = torch.sigmoid(slope * np.log(2) + offset) / torch.sigmoid(offset)
    report.say(
        "By a factor of {favour:.3f}; 1 means that attention does not steer the skip.",
        favour=float(favour),
    )
