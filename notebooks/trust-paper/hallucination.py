# %% [markdown]
# # Can an invention be caught?
#
# A network that is told too little still draws a clean picture, and may draw the wrong one. That is
# called *hallucination*. We make a network draw wrong digits, ask whether TRUST does so less, and
# try to catch it without knowing the truth.

# %% [markdown]
# > **The paper says** that TRUST hallucinates less than [U-Net](../terms.md#U-Net),
# > [TransUNet](../terms.md#TransUNet) and [Restormer](../terms.md#Restormer). It counts the pixels
# > that are bright in the result and dark in the truth (Table 1).
# >
# > **You will learn** where an invention comes from, why a low count can mislead, and how far a
# > check can be trusted. **Running time:** under a minute.

# %% tags=["main-parameters"]
# numbers measured of a digit; the paper's networks get the fewest {4..196}
projections: list[int] = [16]
unseen: list[int] = [2, 4]  # the digits that no network trains on {0..9}
small_steps: int = 1000  # of training, for the small network and for the check {1..}
# the networks to compare: names, or your own as FILE.py:NAME {@recovery}
methods: list[str] = ["U-Net", "TransUNet", "Restormer", "TRUST-literal"]
digits: int = 5000  # how many are used: 70% train, 15% validate and 15% test {100..5000}
seed: int = 0  # of every random choice {0..}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `projections` to `16,64`. The small network is also given 64 numbers of each
# digit, so look in the first table how far its inventions fall.

# %% tags=["parameters"]
steps: int = 1500  # of training, for each of those networks {1..}
repeats: int = 3  # seeds for each of them {1..}
retrain: bool = False  # train them here, even where the package has their weights
device: str = "auto"  # where torch computes {@device}

# %% tags=["setup"]
import numpy as np
import pandas as pd
import torch
from illposed import plots, recovery, report
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn import functional as F

report.begin(seed)

# %% [markdown]
# ## How do we get a network to invent?
#
# We measure a handwritten digit $x$ of 784 pixels by only a few random weighted sums, $y = A x$.
# This simulated instrument has no noise. Some digits (`unseen`, by default 2 and 4) are left out of
# training, as a rare disease might be left out of a hospital's scans.
#
# A small network of three layers learns the way back from $y$ to $x$. With the paper's score and
# our thresholds, a pixel is *invented* if it is bright in the result (above 0.5) and dark in the
# truth (at most 0.2). Their share of all pixels is the [FPR](../terms.md#FPR).

# %% tags=["evidence"]
images, labels = recovery.labelled_digits()
order = torch.randperm(5000, generator=torch.Generator().manual_seed(0))[:digits]
images, labels = images[order].flatten(1), labels[order]
place, is_known = torch.arange(digits) / digits, ~torch.isin(labels, torch.tensor(unseen))
training = images[(place < 0.7) & is_known]
validation = images[(place >= 0.7) & (place < 0.85) & is_known]
truth, is_new = images[place >= 0.85], ~is_known[place >= 0.85]


def random_matrix(count):
    """(count, 784), mixed so that the numbers vary independently and equally."""
    A = torch.randn(count, 784, generator=torch.Generator().manual_seed(seed))
    variances, axes = torch.linalg.eigh(torch.cov(A @ training.T))
    return axes / variances.clamp_min(1e-4 * variances.max()).sqrt() @ axes.T @ A


matrices = {count: random_matrix(count) for count in sorted(set(projections))}


# %% tags=["evidence"]
def learn(network, y, target, loss, batch):
    """Trains the network, and returns a function from y to its output between 0 and 1."""
    centre, optimiser = y.mean(dim=0), torch.optim.Adam(network.parameters(), fused=True)
    for step in range(small_steps):
        optimiser.param_groups[0]["lr"] = 0.005 * min(step / 100 + 0.01, 1 - step / small_steps)
        chosen = torch.randint(len(y), (batch,))
        optimiser.zero_grad()
        loss(network(y[chosen] - centre), target[chosen]).backward()
        optimiser.step()
    return lambda y: network(y - centre).sigmoid().detach()


# %%
def squared_error(logits, x):
    return F.mse_loss(logits.sigmoid(), x)


def three_layers(count):
    hidden = [nn.Linear(count, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(256, 784))


networks = {
    count: learn(three_layers(count), training @ A.T, training, squared_error, 128)
    for count, A in matrices.items()
}
estimates = {count: networks[count](truth @ A.T) for count, A in matrices.items()}
invented = {count: (estimate > 0.5) & (truth <= 0.2) for count, estimate in estimates.items()}

# %% tags=["bookkeeping"]
groups = {"known digits": ~is_new, "unseen digits": is_new}
rates = {
    g: {c: 100 * float(v[i].float().mean()) for c, v in invented.items()} for g, i in groups.items()
}
theirs = pd.concat([report.printed("trust", f"table_{name}").FPR for name in ("mri", "optics")])
report.table(
    "rates",
    pd.DataFrame(rates).rename_axis("numbers measured"),
    "The small network's FPR, in percent. On MRI and the endoscope, the paper prints {low:g} to "
    "{high:g}.",
    digits=1,
    low=theirs.min(),
    high=theirs.max(),
)

fewest, examples, kinds, origin = min(matrices), truth, labels[place >= 0.85], "mnist"
if not report.may_picture(origin):
    printed, kinds = report.drawn_digits(200)
    examples, origin = printed.flatten(1), []
    report.note(
        "The scores are for handwritten digits, but no licence clearly allows this published "
        "edition to picture those. Its pictures show printed digits, through the same instrument "
        "and networks. `illposed run hallucination` shows you the handwritten ones."
    )
# The cleanest of the wrong drawings: those most like a training digit of another kind.
results = networks[fewest](examples @ matrices[fewest].T)
distance, nearest = torch.cdist(results, training).min(dim=1)
is_another = labels[(place < 0.7) & is_known][nearest] != kinds
merit = ((results > 0.5) & (examples <= 0.2)).sum(dim=1) / distance**3 * is_another
best_of_each = torch.stack([(merit - 1e9 * (kinds != k)).argmax() for k in kinds.unique()])
shown = best_of_each[merit[best_of_each].argsort(descending=True)][
    torch.arange(4) % len(best_of_each)
]
examples, results = examples[shown], results[shown]


def four(images, title, limits=(0, 1), cmap="gray"):
    square = recovery.from_blocks(images.flatten(1), (2, 2), (1, 56, 56))[0]
    return plots.image(square, title, limits, cmap, width=168)


# %% [markdown]
# ## Where does an invention come from?
#
# Any image splits into two parts. One is fixed by the measurement. The other lies in the [null
# space](../terms.md#Null-space) of $A$: it does not change $y$ at all, so only what the network
# assumes about digits, its [prior](../terms.md#Prior), can have supplied it. The pseudo-inverse
# $A^+$ gives the faintest image, by its sum of squares, that has a given measurement. With $m$ for
# the mean digit, the result $\hat x$ splits like this:
#
# $$\hat x - m = \underbrace{A^+ A\, (\hat x - m)}_{\text{seen by the instrument}}
# + \underbrace{(I - A^+ A)(\hat x - m)}_{\text{supplied by the prior}}$$

# %%
A, estimate, mean = matrices[fewest], estimates[fewest], training.mean(dim=0)
projector = torch.linalg.pinv(A) @ A
seen = (results - mean) @ projector
supplied = results - mean - seen
assert (supplied @ A.T).abs().max() < 0.01  # the instrument cannot see it

error = estimate - truth
unseen_share = float(1 - (error @ projector).square().sum() / error.square().sum())

# %% tags=["bookkeeping"]
parts = {"seen, times 5": 5 * seen, "supplied by the prior": supplied}
report.figure(
    [four(examples, "the truth"), four(results, "the result")]
    + [four(part, title, (-1, 1), "RdBu_r") for title, part in parts.items()],
    "Red adds to the mean digit, and blue takes away. The part that is seen looks like noise, "
    "since the sums are random. Over all test digits, {share:.1%} of the squared error is "
    "invisible to the instrument.",
    taken_from=origin,
    share=unseen_share,
)

# %% [markdown]
# ## Does TRUST invent less?
#
# Now the paper's networks get the same pairs, with $y$ folded into a small picture. They are small
# versions without pretraining, and all get the same steps, batches and loss.
#
# A low FPR alone proves little, since a black image invents nothing. So we also count the *missed*
# pixels, and the FPR *at equal ink*: each network's threshold is moved until it draws as many
# bright pixels as the truth has.


# %% tags=["evidence"]
def task_of(A):
    rows = max(n for n in range(1, int(len(A) ** 0.5) + 1) if len(A) % n == 0)

    def split(x):
        y = (x @ A.T).view(len(x), 1, rows, -1)
        return recovery.Split(y, x.view(-1, 1, 28, 28), [f"digit {n}" for n in range(len(x))])

    parts = map(split, (training, validation[:128], truth))
    return recovery.Task(f"{len(A)} projections", *parts, f"MNIST, through {len(A)} random sums")


def at_equal_ink(estimate):
    threshold = np.quantile(estimate, 1 - float((truth > 0.5).float().mean()))
    return float(((estimate.flatten(1) > threshold) & (truth <= 0.2)).float().mean())


schedule = recovery.Schedule(steps, 16, 0.006, 0.003, seed=seed, optimiser="muon", loss_weight=0.01)
rows = recovery.entries(methods, recovery.Design(8, 2, 128), schedule, equal_steps=True)
result = recovery.compare(task_of(matrices[min(matrices)]), rows, repeats, device, retrain=retrain)

# %% tags=["bookkeeping"]
shares = result.table[["FPR", "FNR"]].set_axis(["invented, %", "missed, %"], axis=1)
inked = {name: at_equal_ink(x) for name, x in result.estimates.items() if name != "Floor"}
shares["invented at equal ink, %"] = pd.Series(inked)
report.table(
    "networks",
    result.table.filter(["PSNR", "steps"]).join(100 * shares),
    "Means over {count} test digits. The last column is from one training. The floor is {floor}.",
    digits=2,
    higher_is_better={"PSNR": True} | dict.fromkeys(shares, False),
    count=len(truth),
    floor=result.floor,
)
report.show_origin(result)
y = (examples @ A.T).view(-1, *result.task.shapes[0])
drawn = {"the truth": examples} | {name: m.estimate(y) for name, m in result.models.items()}
panels = [four(x, name).opts(frame_width=140, frame_height=140) for name, x in drawn.items()]
report.figure(panels, "The same four digits.", taken_from=origin)

# %% tags=["evidence"]
report.claim_lead(
    result,
    f"TRUST invents fewer pixels than U-Net, TransUNet and Restormer, from {result.task.name}.",
    "TRUST-literal",
    ["U-Net", "TransUNet", "Restormer"],
    ["FPR"],
    source="TRUST Table 1",
    theirs="The lowest FPR on each of its tasks",
)

# %% [markdown]
# ## Can we catch it without the truth?
#
# We ask whether *other* images agree with $y$ too, and are dark where this one is bright. So a
# second network learns, from $y$ alone, the chance that each pixel is dark. It trains on the same
# digits, but slanted, moved and sometimes mirrored, so that it knows more shapes than the first. It
# never sees a test digit or a left-out one.
#
# A bright pixel's *doubt* is that chance, and an image's doubt is the sum over its bright pixels.
# We score each by the [AUC](../terms.md#AUC), where 0.5 is guessing and 1 is perfect. Each has a
# control that costs nothing: for a pixel, how dim it is, and for an image, how badly it fits $y$,
# its *residual*. An image counts as wrong if it has 20 or more invented pixels.


# %% tags=["evidence"]
def distorted(x):
    affine = torch.eye(2, 3) + torch.randn(len(x), 2, 3) * torch.tensor([0.12, 0.15, 0.06])
    affine[:, :, :2] *= torch.where(torch.rand(len(x), 1, 2) < 0.1, -1, 1)
    grid = F.affine_grid(affine, (len(x), 1, 28, 28), align_corners=False)
    moved = F.grid_sample(x.view(-1, 1, 28, 28), grid, "bicubic", align_corners=False)
    return moved.clamp(0, 1).flatten(1)


class Block(nn.Sequential):
    def __init__(self, width=192):
        super().__init__(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
        )

    def forward(self, h):
        return h + super().forward(h)


# %% tags=["evidence"]
wide = torch.cat([training, *(distorted(training) for _ in range(20))])
is_dark, doubts = (1.55 - 3 * wide).clamp(0, 1), {}  # 1 below 0.2, and 0 above 0.5
for count, A in matrices.items():
    network = nn.Sequential(nn.Linear(count, 192), Block(), Block(), Block(), nn.Linear(192, 784))
    chance_of_dark = learn(network, wide @ A.T, is_dark, F.binary_cross_entropy_with_logits, 256)
    doubts[count] = chance_of_dark(truth @ A.T) * (estimates[count] > 0.5)
    if count == fewest:
        doubted = chance_of_dark(examples @ A.T) * (results > 0.5)


# %% tags=["evidence"]
def auc(is_wrong, score):
    return roc_auc_score(is_wrong, score) if 0 < is_wrong.sum() < len(is_wrong) else np.nan


aucs = {}
for count, A in matrices.items():
    x, bright, is_wrong = estimates[count], estimates[count] > 0.5, invented[count].sum(dim=1) >= 20
    aucs[count] = {
        "pixel, by doubt": auc(invented[count][bright], doubts[count][bright]),
        "pixel, by dimness": auc(invented[count][bright], -x[bright]),
        "image, by doubt": auc(is_wrong, doubts[count].sum(dim=1)),
        "image, by residual": auc(is_wrong, ((x - truth) @ A.T).norm(dim=1)),
    }
aucs = pd.DataFrame(aucs).T.rename_axis("numbers measured")

# %% tags=["bookkeeping"]
report.table(
    "aucs",
    aucs,
    "AUC on {n} test digits. The small network and the check had {steps:,} steps and one seed.",
    higher_is_better=True,
    n=len(truth),
    steps=small_steps,
)

# %% [markdown]
# The check finds where the measurement leaves room for doubt. It cannot know which possibility is
# the true one, and it knows only the shapes that it trained on. It was designed on the validation
# digits.

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
maps = {
    "invented pixels": ((results > 0.5) & (examples <= 0.2)).float(),
    "our check's doubt": doubted,
}
report.figure(
    [four(examples, "the truth"), four(results, "the network's result")]
    + [four(x, title, cmap="magma") for title, x in maps.items()],
    "Four {kind} digits, each recovered from {count} numbers, and chosen for their clear "
    "inventions. The last panel is made without the truth, and is brighter where the doubt is "
    "greater.",
    taken_from=origin,
    kind="handwritten" if origin else "printed",
    count=fewest,
)
fpr = result.table.FPR.drop(["Floor", "Ridge"], errors="ignore")
report.sum_up(
    "From {count} numbers a network draws plausible but wrong digits, and {share:.1%} of their "
    "error is invisible to the measurement.",
    "TRUST invents {trust:.1%} of the pixels, and the best rival network {rival:.1%}.",
    "A second network can point to the invented pixels without the truth: it doubts one of them "
    "more than a true pixel {auc:.0%} of the time, where 50% is guessing and a pixel's dimness "
    "alone gives {dim:.0%}.",
    count=fewest,
    share=unseen_share,
    trust=fpr.get("TRUST-literal"),
    rival=fpr.drop("TRUST-literal", errors="ignore").min(),
    auc=aucs["pixel, by doubt"][fewest],
    dim=aucs["pixel, by dimness"][fewest],
)

# %% [markdown]
# **Read on.** [Unrolled](better-recovery.ipynb) has checks for a changed instrument. The paper is
# [TRUST](../references.md#TRUST).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** Correct each result so that it agrees with $y$ exactly. Do the inventions go?

# %% tags=["answer"]
with report.answer():
    corrected = estimate + (truth - estimate) @ projector  # (truth @ projector) is A⁺y
    report.say(
        "The FPR goes from {before:.2%} to {after:.2%}. A correction cannot reach the null space.",
        before=float(invented[fewest].float().mean()),
        after=float(((corrected > 0.5) & (truth <= 0.2)).float().mean()),
    )

# %% [markdown]
# **2. Implement.** Write the part of an image `x` that a matrix `A` cannot see.


# %% tags=["exercise"]
def null_part(A, x):
    ### BEGIN SOLUTION
    return x - np.linalg.pinv(A) @ A @ x
    ### END SOLUTION


# %% tags=["check"]
passed = report.check(
    lambda: null_part(np.array([[1.0, 1]]), np.array([3.0, 1])),
    [1, -1],
    ([2, 2], "That is the part that A sees. Take it away from x."),
    ([-1, -3], "Aᵀ is not the pseudo-inverse, unless the rows are orthonormal."),
    hint="`np.linalg.pinv(A) @ A` keeps what A sees.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** Set aside the images with the most doubt. How much does the FPR of the rest fall?

# %% tags=["answer"]
with report.answer():
    by_doubt = invented[fewest][doubts[fewest].sum(dim=1).argsort()].float()
    kept = {
        f"{s:.0%}": 100 * float(by_doubt[: round(s * len(truth))].mean()) for s in (1, 0.75, 0.5)
    }
    report.table(
        "kept", pd.Series(kept, name="FPR, %").rename_axis("images kept"), "Those with least doubt."
    )
