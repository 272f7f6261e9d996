# %% [markdown]
# # Does TRUST unscramble photographs best?
#
# In TRUST's first experiment, every patch of a photograph is mixed by one unknown matrix, and only
# some of the results are kept. We compare the paper's four networks, and add a simple formula that
# the paper does not try.

# %% [markdown]
# > **The paper says** that TRUST recovers scrambled photographs better than the networks
# > [U-Net](../terms.md#U-Net), [TransUNet](../terms.md#TransUNet) and
# > [Restormer](../terms.md#Restormer), and carries over to other kinds of picture (§4.2).
# >
# > **You will learn** how an unknown instrument is learned from examples by one formula, and how
# > the networks compare with it. **Running time:** under a minute.

# %% tags=["main-parameters"]
noise: float = 0.0  # on the test measurements alone, as a share of their deviation {0..10}
picture: str = ""  # a picture of yours, to measure and to recover {@path}
keep: list[float] = [0.25]  # the shares of each patch's measurements {@keep}
# names or FILE.py:NAME to compare; ridge regression and the floor always join them {@recovery}
methods: list[str] = ["U-Net", "TransUNet", "Restormer", "TRUST-literal"]
data: str = ""  # a folder of pictures, your own pairs, or imagenet; empty for open photos {@data}
steps: int = 6000  # training steps of a network {1..}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `noise` to `0.1`. The networks were trained without noise and are not trained
# again, so look which method loses most.

# %% tags=["parameters"]
scaling: str = "global"  # what happens to y before use {global, per-image, clipped, 8-bit}
colour: bool = True  # three channels instead of grey
more_data: bool = True  # also use the open data from beyond PyPI, where they can be had
control: bool = True  # also score Patch-MLP, where least is kept
size: int = 64  # side of an image, in pixels {@size}
pairs: int = 2000  # training pairs {8..}
fresh: bool = True  # networks get new crops of the training pictures at every step
batch_size: int = 8  # pairs in one step {1..}
optimiser: str = "muon"  # the rule for a step {muon, adamw}
learning_rate: float = 0.003  # at its peak {1e-9..}
encoder_rate: float = 0.0015  # the same, for TRUST's transformer {1e-9..}
rate_factors: list[float] = [1.0]  # multiples of those rates, to choose from {1e-9..}
loss_weight: float = 0.01  # of the loss's second term, beside the squared error {1e-9..}
equal_steps: bool = True  # if false, Restormer gets as much time as the others, and fewer steps
stretched: bool = False  # train U-Net and TRUST again on measurements that were stretched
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
from illposed import recovery, report
from illposed.evidence import effect

report.begin(seed)
design = recovery.Design(channels, depth, width, pretrained=pretrained)
training = {"seed": seed, "optimiser": optimiser, "fresh": fresh, "loss_weight": loss_weight}
schedule = recovery.Schedule(steps, batch_size, learning_rate, encoder_rate, **training)

# %% [markdown]
# ## What is measured?
#
# Each 16×16 patch $x_p$ of the picture is measured alone, always by the same matrix:
#
# $$y_p = S\, Q\, x_p$$
#
# $Q$ is a random rotation of the 256 pixels, and $S$ keeps some of the results, such as a quarter,
# which we call "photos 25%". No method is told $Q$. Each gets only example pairs of $x$ and $y$.

# %% tags=["evidence"]
options = {"size": size, "pairs": pairs, "scaling": scaling, "colour": colour, "data_seed": seed}
options["more_data"] = more_data
tasks = {n: recovery.standard_task("photos", data, keep=n, **options) for n in sorted(keep)}
tasks = {n: task.with_noise(noise, seed) for n, task in tasks.items()}
hardest = tasks[min(keep)]
if hardest.measure is None:  # your own pairs: nothing is simulated
    tasks = {None: hardest}
report.describe_task(hardest)

# %% [markdown]
# ## Can a formula learn the way back?
#
# The best *linear* way back has a formula. Put the training patches in the rows of $X$ and their
# measurements in the rows of $Y$, each with its mean taken off. With a small penalty $\lambda$
# against noise,
#
# $$W = (Y^\top Y + \lambda I)^{-1} Y^\top X, \qquad \hat x_p = W^\top y_p$$
#
# This is [ridge regression](../terms.md#Ridge-regression). What it knows about pictures, its
# [prior](../terms.md#Prior), is only that neighbouring pixels are alike.

# %% tags=["bookkeeping"]
lesson = recovery.load_task("photos", data if hardest.patch_floor else "", size=64, pairs=200)
shown = report.pictured(lesson)


def patches(images):
    return recovery.to_blocks(images, (4, 4)).double()


def assembled(rows):
    return recovery.from_blocks(rows, (4, 4), (1, 64, 64)).float()


# %%
Y, X = patches(lesson.training.y), patches(lesson.training.x)  # (patch, 64) and (patch, 256)
Y0, X0 = Y - Y.mean(dim=0), X - X.mean(dim=0)

W = torch.linalg.solve(Y0.T @ Y0 + 1e-6 * torch.eye(64), Y0.T @ X0)

y = patches(shown.test.y[:1]) - Y.mean(dim=0)
by_ridge = assembled(y @ W + X.mean(dim=0))

library = recovery.fit(replace(lesson, structures=("patches",)), "Ridge", device=device)
assert abs(library(shown.test.y[:1]) - by_ridge.numpy()).mean() < 0.01


# %% [markdown]
# The classical answer, **TRUST Eq. 1**, is a *sparse* prior instead. It takes a patch to be a sum
# of only a few cosine patterns, and looks for the fewest that explain $y_p$. [OMP](../terms.md#OMP)
# picks them one at a time. [ISTA](../terms.md#ISTA) starts with all of them, and shrinks their
# amounts until most vanish.

# %% tags=["evidence"]
A = torch.linalg.lstsq(X0, Y0).solution.T  # (64, 256)
cosines = recovery.cosine_atoms((1, 16, 16)).double()  # (pattern, pixel)
D = A @ cosines.T


def omp(y, count=8):
    taken, code = [], torch.zeros(256).double()
    for _ in range(count):
        taken.append(int((D.T @ (y - D @ code)).abs().argmax()))
        code[taken] = torch.linalg.lstsq(D[:, taken], y[:, None]).solution[:, 0]
    return code


greedy = torch.stack([omp(row) for row in y])
assert torch.allclose(greedy, recovery.omp(D.T @ D, y @ D, 8), atol=1e-3)

# %% tags=["evidence"]
penalty, rate = 0.02, 1 / torch.linalg.matrix_norm(D, 2) ** 2

c = torch.zeros(len(y), 256).double()
for _ in range(5000):
    c = c + rate * (y - c @ D.T) @ D
    c = c.sign() * (c.abs() - rate * penalty).clamp_min(0)

assert (c - recovery.fista(D.T @ D, y @ D, penalty, 1000)).abs().mean() < 1e-3
by_omp, by_ista = (assembled(code @ cosines + X.mean(dim=0)) for code in (greedy, c))
priors = {"ridge": by_ridge, "OMP": by_omp, "ISTA": by_ista}
caption = "From a quarter of the numbers, and no network. The sparse priors draw false textures, "
caption += "since they do not know that slow patterns are likelier than fast ones."
report.show_row(shown, priors, caption, with_measurement=True)

# %% [markdown]
# ## Do networks do better?
#
# U-Net is a convolutional network, and TransUNet and Restormer add
# [attention](../terms.md#Attention) to one. [TRUST-literal](../terms.md#TRUST-literal) is the
# paper's network. *Patch-MLP* is our control: a plain network that sees one whole patch at a time.
# The profile “thorough” includes the sparse solvers: [FISTA](../terms.md#FISTA) is a faster ISTA,
# and *Dictionary* is OMP with patterns that it learns from the training pictures. The scores are
# [PSNR](../terms.md#PSNR), [SSIM](../terms.md#SSIM), which compares local patterns, and
# [FPR](../terms.md#FPR), the share of pixels that are invented.
#
# Look at the colours too. Our small U-Net and TransUNet draw a bright green as olive or brown,
# which lowers their scores. They also learn so slowly that more measurements need not help them.

# %% tags=["evidence"]
results = {}
for share, task in tasks.items():
    rows = recovery.tuned(
        task, recovery.entries(methods, design, schedule, equal_steps), rate_factors, device
    )
    if control and task is hardest:
        rows.setdefault("Patch-MLP", recovery.Entry("Patch-MLP", design, schedule, False))
    results[share] = recovery.compare(task, rows, repeats, device, task is hardest, retrain)
result = next(iter(results.values()))
assert np.isfinite(result.table.PSNR).all()

# %% tags=["bookkeeping"]
report.show_estimates(result, label="**Our TRUST Fig. 6.**")
report.show_picture(result, picture)
for share, each in results.items():
    name = "scores" if share is None else f"scores-{round(100 * share)}"
    report.show_scores(name, each, "**Our TRUST Table 1.**")
report.show_training("scores", result)
report.save_network(result, "photos")

# %% [markdown]
# ## Does the paper's order hold?
#
# With every measurement kept, nothing is lost at all: $Q$ can be undone, and ridge regression is
# exact up to rounding. So the real test is the one with a quarter.

# %% tags=["evidence"]
ours, rivals, source = "TRUST-literal", ["U-Net", "TransUNet", "Restormer"], "TRUST §4.2, Table 1"
for share in (0.25, 1.0):
    label = f"photos {share:.0%}"
    text = f"TRUST has a higher PSNR and SSIM than U-Net, TransUNet and Restormer on {label}."
    if share not in results:
        report.claim(text, source=source, ours=f"This run has no {label}.", evidence="none")
        continue
    theirs = report.show_beside_paper(f"photos_{round(100 * share)}", results[share]).PSNR
    said = f"{theirs['TRUST']:.2f} dB, against {theirs.drop('TRUST').max():.2f} for the next"
    scores = ["PSNR", "SSIM"]
    report.claim_lead(results[share], text, ours, rivals, scores, source=source, theirs=said)

if 0.25 in results:
    text = "Ridge regression has a higher PSNR than the paper's TRUST on photos 25%."
    source = "this project; the paper has no such baseline"
    report.claim_lead(results[0.25], text, "Ridge", ["TRUST-literal"], source=source)
    text = "A network that sees whole patches, and has no attention, beats the paper's TRUST."
    report.claim_lead(results[0.25], text, "Patch-MLP", ["TRUST-literal"], source="this project")

# %% tags=["evidence"]
whole, quarter = (report.printed("trust", f"table_photos_{n}") for n in (100, 25))
same = (whole.loc["TRUST"] == whole.loc["Restormer"]).iloc[:8]
report.say(
    "In the paper's own table, the rows of TRUST and Restormer at 100% agree in {count} of 8 "
    "figures, which is most unlikely for two different networks.",
    count=same.sum(),
)
report.claim(
    "At 25%, TRUST has the best SSIM, as the table's highlighting says.",
    source="TRUST Table 1",
    ours=f"The paper prints {quarter.SSIM['TRUST']} for TRUST and {quarter.SSIM.max()} for "
    f"{quarter.SSIM.idxmax()}.",
    holds=quarter.SSIM.idxmax() == "TRUST",
    evidence="arithmetic",
)

# %% [markdown]
# The paper does not say how $y$ was stored. If each measurement was *stretched*, so that its values
# run from black to white, its brightness and contrast are lost, which could explain the paper's low
# scores.

# %% tags=["evidence"]
lean = hardest if stretched else hardest.with_pairs(400)
lean = replace(lean, structures=("patches",)) if hardest.patch_floor else hardest


def stored_as(kind):
    return lean.changed(lambda s: replace(s, y=recovery.rescale(s.y, kind), more=None))


yours = [name for name in result.models if name not in recovery.METHODS]
again = ["Ridge", *(["U-Net", "TRUST-literal"] if stretched else []), *yours]
again = {name: result.rows[name] for name in again if name in result.rows}
rows = {"as above": result.table.PSNR}
for kind in ("8-bit", "clipped", "per-image"):
    tried = again if kind == "per-image" else {"Ridge": again["Ridge"]}
    rows[kind] = recovery.compare(stored_as(kind), tried, 1, device).table.PSNR
after = rows["per-image"]

# %% tags=["bookkeeping"]
by_storage = pd.DataFrame(rows).loc[["Floor", *again]]
report.table(
    "scaling",
    by_storage,
    "PSNR on {name}, by how y is stored. The changed ones had {pairs} training pairs.",
    folded="Other ways to store y",
    pairs=len(lean.training.x),
    higher_is_better=True,
    name=hardest.name,
)
report.say(
    "Stretching each measurement takes ridge regression from {before:.1f} to {after:.1f} dB.",
    before=result.table.PSNR.Ridge,
    after=after.Ridge,
)

# %% [markdown]
# ## Does it work on other pictures?
#
# The paper shows that a network trained on cats and dogs recovers other things too. We train on
# many kinds of picture, and keep cats for this test. Cats may simply be easier or harder, so we
# measure TRUST's gap to a ridge regression that was fitted on cats, and see whether that gap
# widens.

# %% tags=["evidence"]
if hardest.measure is not None:
    cats = recovery.other_photos(size, colour, 30, like=hardest)
    cat_splits = [
        recovery.Crops(dict(list(cats.items())[part]), size, hardest.measure).split(count, seed)
        for part, count in ((slice(16), min(pairs, 400)), (slice(16, 18), 16), (slice(18, 30), 96))
    ]
    on_cats = replace(
        lean, **dict(zip(("training", "validation", "test"), cat_splits, strict=True))
    )
    y, x = on_cats.test.pairs
    native = recovery.score_each(recovery.fit(on_cats, "Ridge", device=device)(y), x).PSNR.clip(
        upper=200
    )
    kept = ("Ridge", *yours, "TRUST-linear", "TRUST-literal")
    models = {name: result.models[name] for name in kept if name in result.models}
    leads = {
        name: recovery.score_each(model(y), x).PSNR.clip(upper=200) - native
        for name, model in models.items()
    }

# %% tags=["bookkeeping"]
if hardest.measure is None:
    report.note("Your instrument cannot be simulated, so no other pictures can be measured.")
else:
    usual = result.table.PSNR[list(models)] - result.table.PSNR.Ridge
    both = pd.DataFrame({"test images": usual, "cats": pd.DataFrame(leads).mean()})
    report.table(
        "categories",
        both,
        "PSNR less that of the category's own ridge regression.",
        higher_is_better=True,
        folded="The gaps to ridge regression",
    )
    origin = "photos" if report.may_picture("photos") else "free-photos"
    large = (
        next(iter(cats.values()))[0]
        if origin == "photos"
        else report.free_photo("chelsea", size, colour)
    )
    label = "**Our TRUST Fig. 13** and **TRUST Fig. 14.**"
    report.show_picture(replace(result, models=models), large, origin, label)

# %% tags=["evidence"]
if hardest.measure is not None and "TRUST-literal" in leads:
    change = (leads["TRUST-literal"] - usual["TRUST-literal"]).set_axis(on_cats.test.sources)
    change = effect(change, unit="picture")
    report.claim(
        "The trained model also recovers other categories, losing less than 1 dB.",
        source="TRUST §4.2, Figs 13, 14",
        ours=f"On cats, its gap to ridge regression moves by {change.text('+.2f', ' dB')}. A minus "
        "sign means that it falls behind.",
        holds=change.above(-1),
        **report.recovery_basis(result),
    )

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
caveat = "Our networks are far smaller than the paper's and see other pictures, so this cannot "
report.sum_up_comparison(result, "TRUST-literal", caveat + "refute its own measurements.")

# %% [markdown]
# **Read on.** [Which parts of TRUST matter?](trust-ablations.ipynb) takes the network apart. OMP is
# analysed by [Tropp and Gilbert](../references.md#Tropp-2007), and ISTA's faster form,
# [FISTA](../terms.md#FISTA), is from [Beck and Teboulle](../references.md#Beck-2009).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** How many training pairs does ridge regression need? Each image holds many patches.

# %% tags=["answer"]
with report.answer():
    counts = sorted({min(n, len(lean.training.x)) for n in (4, 16, 64, 256)})
    few = {
        n: recovery.compare(
            lean.with_pairs(n), recovery.entries([], design, schedule), 1, device
        ).table.PSNR.Ridge
        for n in counts
    }
    report.table(
        "few-pairs",
        pd.Series(few, name="PSNR").rename_axis("pairs"),
        "Ridge regression alone.",
        higher_is_better=True,
    )

# %% [markdown]
# **2. Implement.** ISTA shrinks all coefficients. Its greedy cousin keeps the `count` largest as
# they are, whatever their sign, and sets the others to 0. Write that.


# %% tags=["exercise"]
def keep_largest(c, count):
    ### BEGIN SOLUTION
    return np.where(np.abs(c) >= np.sort(np.abs(c))[-count], c, 0)
    ### END SOLUTION


# %% tags=["check"]
passed = report.check(
    lambda: keep_largest(np.array([0.5, -3, 1, 2]), 2),
    [0, -3, 0, 2],
    ([0, 0, 1, 2], "−3 is large too: compare the absolute values."),
    ([0, 3, 0, 2], "Keep the signs."),
    hint="Sort the absolute values to find the smallest one that stays.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** Add a method of your own: answer with the target of the nearest training
# measurement. A function like this, an `nn.Module` or its class can also stand in the parameter
# `methods`.

# %% tags=["answer"]
with report.answer():

    def nearest_neighbour(training, validation):
        known = training.y.flatten(1)
        return lambda y: training.x[torch.cdist(y.flatten(1), known).argmin(dim=1)]

    own = recovery.compare(lean, recovery.entries([nearest_neighbour], design, schedule), 1, device)
    report.table(
        "own-method",
        own.table[["PSNR", "SSIM"]],
        "Remembering is not recovering.",
        higher_is_better=True,
    )
