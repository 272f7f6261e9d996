# %% [markdown]
# # Which fusion method is best?
#
# Many methods join a satellite's coarse colour image and its sharp grey one. We build one from each
# of four families, and then rank them all on one leaderboard, beside the paper's six.

# %% [markdown]
# > **The paper says** that among its six methods no one wins everywhere: ρ-PNN keeps the colours
# > best, R-PNN has the best overall score, and MF follows the [PAN](../terms.md#PAN) most closely
# > (§5.1, Tables 2, 4 and 5).
# >
# > **You will learn** how the four families of methods work, how they compare, and how to add your
# > own. **Running time:** under a minute.

# %% tags=["main-parameters"]
# data sets, files, folders or a saved selection {@scenes}
scenes: list[str] = ["indian-pines", "landsat"]
# the methods to compare: names, or your own as FILE.py:NAME {@fusion}
methods: list[str] = [
    "HySURE", "MF", "BT-H", "HSpeNet", "R-PNN", "rho-PNN", "EXP", "GSA", "BDSD-PC", "PRACS", "AWLP",
    "MTF-GLP-FS", "MTF-GLP-HPM", "MTF-GLP-HPM-R", "SR-D", "TV", "HyperPNN", "Hyper-DSNet",
    "Regression", "Consistent",
]  # fmt: skip
ratio: int = 0  # for files that leave it open; a simulated pair gets 6 {0..}
# how a missing PAN is simulated {ideal, response, noise, blur, realistic}
pan_model: str = "ideal"
network_steps: int = 200  # the budget of each network that trains in this run {1..}
tile: int = 300  # side of the richest square to use, in PAN pixels; 0 for the whole {0..}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `pan_model` to `realistic`. The simulated PAN gets a blur and noise, so look
# which methods fall on the leaderboard.

# %% tags=["parameters"]
max_bands: int = 34  # evenly spaced bands to keep; 0 keeps all {0..}
window: list[int] = []  # or a part of your choice: row, column, height, width in HS pixels {0..}
band_preset: str = "paper"  # which bands of a PRISMA product {paper, all}
bands: str = ""  # the bands to use, by number from 1 or by name, as in 1-7,9 {@bands}
nodata: str = ""  # the fill value, for files that do not state it; or none {@nodata}
variable: str = ""  # the arrays' names in a file: CUBE, or CUBE,PAN, or CUBE,PAN,TRUTH
wavelengths: str = ""  # for a cube that states none {@wavelengths}
sensor: str = ""  # for files that do not name theirs {@sensor}
indices: list[str] = []  # your own indices to add, each as FILE.py:NAME {@index}
reduced_only: list[str] = []  # further methods, which are too slow to run under FR {@fusion}
retrain: bool = False  # train supervised networks on each scene, instead of using stored weights
published: bool = False  # train on the published schedules instead, which takes hours
scheduler: str = ""  # the address of a Dask scheduler; empty to compute here
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
import numpy as np
import pandas as pd
import torch
from illposed import pansharpening as ps
from illposed import plots, report
from illposed.evidence import all_of, counted, effect
from illposed.pansharpening import studies
from scipy import ndimage, stats
from torch import nn

report.begin(seed)
reading = {"max_bands": max_bands, "tile": tile, "window": window, "band_preset": band_preset}
reading |= {"bands": bands, "nodata": nodata, "variable": variable, "pan_model": pan_model}
reading["align"] = False  # each method is judged as published
chosen = ps.load_scenes(scenes, **reading, wavelengths=wavelengths, sensor=sensor, ratio=ratio)
running = {"network_steps": network_steps, "published": published, "device": device, "seed": seed}
running["pretrained"] = not retrain
budget = "the published schedules" if published else f"at most {network_steps:,} steps"
report.describe_scenes(chosen)
part = studies.with_truth(chosen.first()).middle()
middle = len(part.hs) // 2


def agrees(F, method, **options):
    """With the library's fusion, to within 2% of the detail that it adds."""
    theirs = ps.fuse(part, method, device=device, **options).values
    detail = np.std(theirs - ps.fuse(part, "EXP", device=device).values)
    return np.std(F.numpy() - theirs) <= 0.02 * detail + 1e-4 * np.abs(theirs).mean()


def cov(images, image):
    """Of each band with one image, shaped to multiply a cube."""
    first, second = (v - v.mean(dim=(-2, -1), keepdim=True) for v in (images, image))
    return (first * second).mean(dim=(-2, -1), keepdim=True)


# %% [markdown]
# ## Where does the detail come from?
#
# The inputs are a coarse [cube](../terms.md#Cube) $Y$ of many bands and the sharp grey PAN $P$.
# Most methods first enlarge the cube to the PAN's size, which gives the blurry $E$. Then they add
# detail to each band $b$:
#
# $$F_b = E_b + g_b \, (P - I)$$
#
# $I$ is what the PAN would look like without its fine detail, so $P - I$ is that detail. The gain
# $g_b$ says how much of it the band gets. The families differ in where they get $I$ and $g$.
#
# **Multiresolution analysis** makes $I$ by blurring the PAN as the colour camera would. A band's
# gain is large if it varies together with the PAN, which their covariance measures. This is the
# method MTF-GLP-FS:

# %%
Y, P = torch.from_numpy(part.hs.values), torch.from_numpy(part.pan.values)
R, G, phase = part.ratio, part.sensor.mtf_gain, part.phase  # the sensor's grid and blur
E = ps.interpolate(Y, R, phase)  # (band, y, x)

seen = ps.degrade(P, R, G, phase)  # the PAN, as coarse as the cube
I = ps.interpolate(seen, R, phase)
shrunk = ps.restrict(P, R, phase)  # covariances are cheaper on the coarse grid
g = cov(Y, shrunk) / cov(seen, shrunk)
by_hand = {"multiresolution": E + g * (P - I)}

assert agrees(by_hand["multiresolution"], "MTF-GLP-FS")

# %% [markdown]
# **Component substitution** makes $I$ from the cube instead, as the mixture of bands that best
# imitates the PAN. GSA and BT-H are of this kind. They still look sharp if the two cameras are
# shifted, but change the colours more.
#
# **Model-based methods**, such as TV and HySURE, search for a cube that explains both inputs. Many
# cubes do, so they add a [prior](../terms.md#Prior), such as a liking for flat areas with sharp
# borders.
#
# **[Networks](../terms.md#Network)** are functions with many adjustable numbers, which are tuned
# step by step until they draw good detail. *Supervised* ones, such as HSpeNet, learn from examples
# with a truth. *Zero-shot* ones, such as R-PNN and ρ-PNN, train on the pair itself, one band after
# another. They are rewarded for the very scores that will judge them.

# %% tags=["evidence"]
order = 8 * int(np.ceil(np.log2(R)))  # GSA smooths the PAN with a binomial filter
taps = stats.binom.pmf(np.arange(order + 1), order, 0.5)
coarse_pan = ps.sample(torch.from_numpy(ndimage.convolve(P, np.outer(taps, taps))), R, phase)
spectra = Y.flatten(1).T.double()  # (pixel, band)
w = (
    torch.linalg.pinv(spectra - spectra.mean(dim=0), rtol=1e-6) @ coarse_pan.flatten().double()
).float()

I_coarse = torch.einsum("b,byx->yx", w, Y)
I = ps.interpolate(I_coarse - I_coarse.mean(), R, phase) + P.mean()
g = cov(Y, I_coarse) / cov(I_coarse, I_coarse)
by_hand["substitution"] = E + g * (P - I)
assert agrees(by_hand["substitution"], "GSA")

# Model-based, without a prior: gradient descent on the misfit to both inputs.
w = (Y * seen).sum(dim=(1, 2), keepdim=True).clamp_min(0)
w = w / w.sum()
pan = P * (w * Y).sum(dim=0).mean() / seen.mean()  # in the cube's units
rate = 1 / max(0.75, 0.6 * (1 + float(w.square().sum())))


def descend(F, steps):
    for _ in range(steps):
        misfit = ps.interpolate(Y - ps.restrict(F, R, phase, True), R, phase, bilinear=True)
        F = F + rate * (misfit + w * (pan - (w * F).sum(dim=0)))
    return F


by_hand["model-based, no prior"] = descend(torch.zeros_like(E), 50)
# The library's first step smooths, however weak its prior is, so the check starts after it.
first = ps.fuse(part, "TV", device=device, variation=1e-12, iterations=1).values
assert agrees(descend(torch.from_numpy(first), 49), "TV", variation=1e-12)

# A zero-shot network for one band, with the loss of R-PNN.
y, e = ((v[middle] - Y[middle].mean()) / (Y[middle].std() + 1e-20) for v in (Y, E))
inputs = torch.stack([e, (P - P.mean()) / P.std()])
net = nn.Sequential(nn.Conv2d(2, 8, 5, padding=2), nn.ReLU(), nn.Conv2d(8, 1, 5, padding=2))
optimiser = torch.optim.Adam(net.parameters(), 0.01)
for _ in range(min(100, network_steps)):
    f = e + net(inputs)[0]
    spectral = (ps.degrade(f, R, G, phase) - y).abs().mean()
    spatial = 1 - ps.local_correlation(f, inputs[1], R // 2, "replicate").mean()
    optimiser.zero_grad()
    (spectral + 0.25 * spatial).backward()
    optimiser.step()

colours = {name: studies.false_colour(F, part) for name, F in ({"E": E} | by_hand).items()}
report.figure(
    [plots.image(v, n, width=170) for n, v in (colours | {"network, one band": f}).items()],
    "The enlarged cube, and one fusion of each family, written out in this notebook.",
    taken_from=part,
)

# %% [markdown]
# ## The leaderboard
#
# Every method now fuses every [scene](../terms.md#Scene). Its error is [ERGAS](../terms.md#ERGAS),
# which needs a truth. A real pair has none, so it is first blurred and shrunk, and the observed
# cube serves as the truth ([RR](../terms.md#RR)). We divide each error by that of
# [EXP](../terms.md#EXP), plain enlargement, since some scenes are far harder than others. Below 1,
# a method helps.
#
# The real pairs are also fused as they are ([FR](../terms.md#FR)), and scored by
# [QNR](../terms.md#QNR) and the paper's
# [$D_\rho^{\mathrm{PAN}}$](../terms.md#Correlation-distortion), which need no truth. [The previous
# chapter](metrics.ipynb) shows how those can mislead.

# %% tags=["evidence"]
entries, count = ps.find_methods([*methods, *reduced_only]), len(ps.find_methods(methods))
listed, slow = list(entries.values()), list(entries)[count:]
found = studies.run(
    chosen, listed[:count], [studies.scores, studies.curves], studies.PROTOCOLS,
    indices=indices, scheduler=scheduler, **running,
)  # fmt: skip
assert found.rows.D_lambda.dropna().between(-1e-4, 1).all()
others = ["EXP", *listed[count:]]
reduced = studies.run(chosen, others, conditions={"RR": studies.with_truth}, **running)
errors = reduced.table("ERGAS").reindex(found.scenes)
shares = found.table("ERGAS").join(errors.drop(columns="EXP")).div(errors.EXP, axis=0)


def mean_ranks(results, names):
    """Only the methods that ran on all these scenes are ranked, so every rank means the same."""
    complete = results.summary(names).index
    each = [studies.losses(results.summary([name]).reindex(complete)).rank() for name in names]
    return pd.concat(each).groupby(level=0, sort=False).mean().dropna(axis=1, how="all")


def pooled(names):
    """The geometric mean over sites, of the methods that finished on all these scenes."""
    complete = shares.loc[names].dropna(how="all").dropna(axis=1)
    return pd.Series({m: effect(v, chosen.sites, ratio=True).mean for m, v in complete.items()})


is_simulated = chosen.facts().simulated[found.scenes]
kinds = {"real": ~is_simulated, "simulated": is_simulated}
kinds = {kind: list(mask.index[mask]) for kind, mask in kinds.items() if mask.any()}
places = {kind: mean_ranks(found, names).add_prefix("rank by ") for kind, names in kinds.items()}
kind, compared = next(iter(kinds.items()))  # the real pairs, if there are any

board = pd.DataFrame({"family": {m.name: m.family for m in listed}, "error": pooled(found.scenes)})
for label, names in kinds.items() if len(kinds) > 1 else ():
    board[f"error, {label} PAN"] = pooled(names)
board = board.join(places[kind].filter(["rank by QNR", "rank by D_rho_PAN"]))
board = board.join(found.summary().seconds).sort_values("error").rename_axis("method")

# %% tags=["bookkeeping"]
report.left_out(found.failures | (reduced.failures if slow else {}))
report.table(
    "leaderboard",
    board,
    "The error as a share of plain enlargement's, over {count}. A network that trains in this "
    "run gets {budget}. The ranks are means over the pairs with a {kind} PAN, where 1 is best. "
    "The seconds are only a rough guide: a result from the cache keeps the time that it first "
    "took, perhaps on another processor. {slow}{absent}",
    digits=2,
    best={column: False for column in board if column.startswith(("error", "rank"))},
    count=counted(len(found.scenes), "scene"),
    budget=budget,
    kind=kind,
    slow=f"Too slow for the real pairs at full size, and so not ranked: {', '.join(slow)}. "
    * bool(slow),
    absent="Not in this run, but in the profile “thorough”: " + ", ".join(absent) + "."
    if (absent := [name for name in ps.METHODS if name not in board.index])
    else "",
)
about = pd.DataFrame({m.name: {"family": m.family, "after": m.citation} for m in listed}).T
caption = "The methods of this run, which by default include the six of **PRISMABench Table 4**."
report.table("methods", about.rename_axis("method"), caption, folded="Who made each method")
for label, table in places.items():
    caption, title = "The mean rank over {names}; 1 is best.", f"Ranks by every index, {label} PAN"
    report.table(f"ranks-{label}", table, caption, digits=1, folded=title, names=kinds[label])
caption = "The plain mean over those of {names} that allow each index."
report.score_table("average", found.summary(), caption, folded="Mean scores", names=found.scenes)
each = pd.concat({name: found.summary([name]) for name in found.scenes}, names=["scene"])
ways = found.directions
report.table("scenes", each, digits=4, higher_is_better=ways, folded="Scores on each scene")

report.describe_training(found)
networks = found.rows[found.rows.index.isin([m.name for m in listed if m.is_network], "method")]
if len(networks):
    report.note(
        "Of the networks' {runs}, {done} had finished learning. In the rest, the second half of "
        "the training still gained 5% or more, so they might rank higher with more of it.",
        done=int(networks.converged.sum()),
        runs=counted(len(networks), "run"),
    )
    runs = networks.filter(["steps", "converged", "why_not_converged"]).dropna(axis=1, how="all")
    caption = "For stored weights, the steps are those of their own, earlier training."
    report.table("convergence", runs, caption, folded="Each network's training")
scene, histories = chosen.first(), found.rows.get("history", pd.Series()).dropna()
if own := [
    plots.lines(history.set_index(history.get("step", history.index))[["loss"]], "loss", name)
    for (*run, name), history in histories.items()
    if run == ["FR", scene.name] and name not in ps.METHODS and "loss" in history and len(history)
]:
    report.figure(own, "How your own methods trained on {scene}.", scene=scene.name)

# %% [markdown]
# [Consistent](../terms.md#Consistent) is our own method. Its constants were fitted on six of the
# open scenes, which flatters it here; [its chapter](better-fusion.ipynb#Which-method-for-my-scene?)
# tests it on the others, and says which method to use on a scene of yours. Before you trust any
# score, look at the result:

# %% tags=["bookkeeping"]
theirs = ["HySURE", "MF", "BT-H", "HSpeNet", "R-PNN", "rho-PNN"]
finished = [name for name in board.index if (scene.name, name) in found["FR"].index]
shown = [n for n in finished if n in (finished[0], *theirs, "EXP") or n not in ps.METHODS]
viewed = scene
if np.prod(scene.shape) * len(shown) > 2**28:  # too much to hold, so a part is fused again
    viewed, shown = scene.middle(64), [name for name in shown if not entries[name].is_slow]
cubes = {name: studies.Trial(viewed, entries[name], **running).fused for name in shown}
if cubes:
    report.compare_cubes(cubes, viewed, "{name}.", name=scene.name)

# %% [markdown]
# ## Do the paper's winners win here?
#
# The paper names a winner among its six methods for each of three indices. We take each winner's
# lead over its five rivals, [site](../terms.md#Site) by site. The claim holds if all those leads
# are above 0, and fails if any is below. With fewer than four sites we give no verdict.
#
# Our pairs mostly have far fewer bands than the paper's. Six of the eleven open real pairs come
# from Landsat 7, whose noisy PAN may be hard on R-PNN and ρ-PNN. Our MF and HySURE also have faults
# of the reference code repaired.

# %% tags=["evidence"]
ours = found.summary(compared)
printed = {
    n: report.printed("prismabench", f"table_{n}").rename({"ρ-PNN": "rho-PNN"}) for n in (2, 5)
}
for number, label in {2: "PRISMABench Table 2", 5: "PRISMABench Table 5"}.items():
    table = printed[number]
    mine = ours.reindex(index=table.index, columns=[*table, "converged"])
    report.table(
        f"table-{number}",
        pd.concat({"paper": table, "ours": mine}, names=["source"]).swaplevel().loc[table.index],
        "**{label}**, and our plain mean over {names}. The scenes differ, so compare the order.",
        higher_is_better=found.directions,
        digits=4,
        folded=number == 2 and f"{label} beside ours",
        label=label,
        names=compared if len(compared) < 4 else f"{len(compared)} pairs with a {kind} PAN",
    )

winners = {"D_lambda": "rho-PNN", "QNR": "R-PNN", "D_rho_PAN": "MF"}
said, outcomes, used = [], [], set()
for index, winner in winners.items():
    scores = found.table(index).reindex(index=compared, columns=theirs).dropna()
    scores = scores if ps.INDICES[index].higher_is_better else -scores
    leads = {n: effect(scores[winner] - scores[n], chosen.sites) for n in theirs if n != winner}
    outcomes += [lead.exceeds(0, matters=0.002) for lead in leads.values()]
    rival = min(leads, key=lambda name: np.nan_to_num(leads[name].mean))
    if len(scores):
        said.append(f"In {index}, {winner} against {rival}: {leads[rival].brief('+.3f')}.")
        used |= set(scores.index)
report.claim(
    "Of the six methods, rho-PNN has the best D_lambda, R-PNN the best QNR, and MF the best "
    "D_rho_PAN.",
    source="PRISMABench Table 5",
    ours=" ".join([*said, "A minus sign is a loss."])
    if said
    else "No scene gave these indices for all six methods.",
    holds=all_of(*outcomes),
    **report.fusion_basis(chosen.select(sorted(used)), network_steps, published),
)

# %% [markdown]
# ## How do I add my own?
#
# A method is a function from a scene to a `(band, y, x)` array. This one gives every band the same
# relative detail. To put yours on the leaderboard, save it in a file and add `FILE.py:NAME` to
# `methods`. A PyTorch module with `forward(interpolated, pan)` works too.


# %%
def my_method(scene):
    E, P = ps.fuse(scene, "EXP", device=device).values, scene.pan.values
    I = E.mean(axis=0)
    matched = (P - np.nanmean(P)) / np.nanstd(P) * np.nanstd(I) + np.nanmean(I)
    return E * (1 + 0.5 * (matched - I) / np.nanmean(I))


mine = ps.score(my_method(part), part, ["ERGAS", "QNR"], device=device).dropna()
report.say(
    "It scores {scores}.", scores=[f"{value:.3f} in {index}" for index, value in mine.items()]
)

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
errors = board.error.dropna()
if len(errors):
    known = studies.with_truth(scene).middle(48)
    fast = [name for name in errors.index if not entries[name].is_slow and name != "EXP"]
    fast = fast or ["EXP"]
    made = {n: ps.fuse(known, entries.get(n, n), device=device) for n in ("EXP", fast[-1], fast[0])}
    made["the truth"] = known.reference
    report.figure(
        [plots.image(studies.false_colour(c, known), n, width=215) for n, c in made.items()],
        "Plain enlargement (EXP), and the worst and the best of the fast methods, on {name}.",
        taken_from=scene,
        name=scene.name,
    )
by_qnr = board.loc[errors.index].get("rank by QNR", pd.Series()).dropna()
favourite = by_qnr.idxmin() if len(by_qnr) else None
report.sum_up(
    "Of {count}, {best} has the least error on the scenes of this run: {share:.0%} of the error "
    "of plain enlargement.",
    "The usual score that needs no truth, QNR, would choose {favourite}, which is number {place} "
    "by error.",
    "The order may differ on your data, since our scenes are small{networks}{own}.",
    count=counted(len(errors), "method"),
    best=errors.index[0] if len(errors) else None,
    share=errors.min(),
    favourite=favourite,
    place=favourite and errors.index.get_loc(favourite) + 1,
    networks=", the networks train briefly" if len(networks) and not published else "",
    own=", and Consistent is ours and was designed on some open scenes" * ("Consistent" in errors),
)

# %% [markdown]
# **Read on.** [The next chapter](diagnostics.ipynb) shows where each method errs. [Ciotola and
# others](../references.md#Ciotola-2024) review them all; the zero-shot ones are from Guarino and
# others, [2024](../references.md#Guarino-2024) and [2025](../references.md#Guarino-2025).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** The paper averages [QNR](../terms.md#QNR) over scenes. Is that the QNR of its
# averaged $D_\lambda$ and $D_s$?

# %% tags=["answer"]
with report.answer():
    table = printed[5]
    gap = (table.QNR - (1 - table.D_lambda) * (1 - table.D_s)).abs()
    report.say(
        "Nearly: the largest gap is {gap:.4f}, for {name}. The mean of a product is not the "
        "product of the means, so a small gap is no error.",
        gap=gap.max(),
        name=gap.idxmax(),
    )

# %% [markdown]
# **2. Implement.** The *Brovey transform* scales each spectrum so that its mean over the bands
# becomes the PAN: $F_b = E_b\, P / I$. Write it, for `E` of (band, y, x). What does it do to
# [SAM](../terms.md#SAM)?


# %% tags=["exercise"]
def brovey(E, P):
    ### BEGIN SOLUTION
    return E * P / E.mean(axis=0)  # no spectrum turns, so SAM stays that of E
    ### END SOLUTION


# %% tags=["check"]
passed = report.check(
    lambda: brovey(np.array([[[1.0, 2]], [[3, 6]]]), np.array([[4.0, 2]])),
    [[[2, 1]], [[6, 3]]],
    ([[[1, 0.5]], [[3, 1.5]]], "You divided by the sum of the bands. I is their mean."),
    ([[[4 / 3, 4 / 3]], [[4, 4]]], "I must be an image: take the mean over `axis=0` alone."),
    hint="I is the mean of E over its first axis.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** Blend [EXP](../terms.md#EXP) and BT-H. Does the error prefer the same share of
# BT-H as $D_\rho$ does?

# %% tags=["answer"]
with report.answer():
    known = studies.with_truth(scene)
    smooth, sharp = (ps.fuse(known, name, device=device) for name in ("EXP", "BT-H"))
    blends = pd.DataFrame(
        {
            share: ps.score(
                smooth + share * (sharp - smooth), known, ["ERGAS", "D_rho"], device=device
            )
            for share in np.linspace(0, 1, 6).round(1)
        }
    ).T.rename_axis("share of BT-H")
    report.table(
        "blends",
        blends,
        "ERGAS is best at {a}, and D_ρ at {b}.",
        higher_is_better=found.directions,
        a=blends.ERGAS.idxmin(),
        b=blends.D_rho.idxmin(),
    )
