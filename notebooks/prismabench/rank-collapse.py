# %% [markdown]
# # Does a simulated test predict the real ranking?
#
# Methods for sharpening satellite images are tested twice: on a simulation, where the truth is
# known, and on real data, where it is not. The paper's central finding is that the two rankings
# hardly agree. It calls that *rank collapse*.

# %% [markdown]
# > **The paper says** that the two rankings of 21 methods correlate at only 0.22, a near-complete
# > collapse, and blames the gap between simulated and real data (§5.2, Fig. 3, Table 2).
# >
# > **You will learn** what a rank correlation is, how uncertain one is for 21 methods, and whether
# > the data or the score is to blame. **Running time:** about 30 seconds once [the
# > leaderboard](baselines.ipynb) has run.

# %% tags=["main-parameters"]
# data sets, files, folders or a saved selection {@scenes}
scenes: list[str] = ["indian-pines", "landsat"]
# the methods to compare: names, or your own as FILE.py:NAME {@fusion}
methods: list[str] = [
    "HySURE", "MF", "BT-H", "HSpeNet", "R-PNN", "rho-PNN", "EXP", "GSA", "BDSD-PC", "PRACS", "AWLP",
    "MTF-GLP-FS", "MTF-GLP-HPM", "MTF-GLP-HPM-R", "SR-D", "TV", "HyperPNN", "Hyper-DSNet",
]  # fmt: skip
# ranks them under FR {D_lambda, D_s, QNR, D_rho, D_rho_PAN, FILE.py:NAME}
full_index: str = "D_lambda"
reduced_index: str = "ERGAS"  # ranks the methods under RR {ERGAS, SAM, Q2n, FILE.py:NAME}
scores_file: str = ""  # a CSV file of your own scores, with a row for each method {@path}
network_steps: int = 200  # the budget of each network that trains in this run {1..}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `full_index` to `QNR`. The real data are now ranked by another score, so look
# how far the points of the first figure move.

# %% tags=["parameters"]
max_bands: int = 34  # evenly spaced bands to keep; 0 keeps all {0..}
tile: int = 300  # side of the richest square to use, in PAN pixels; 0 for the whole {0..}
window: list[int] = []  # or a part of your choice: row, column, height, width in HS pixels {0..}
band_preset: str = "paper"  # which bands of a PRISMA product {paper, all}
bands: str = ""  # the bands to use, by number from 1 or by name, as in 1-7,9 {@bands}
nodata: str = ""  # the fill value, for files that do not state it; or none {@nodata}
variable: str = ""  # the arrays' names in a file: CUBE, or CUBE,PAN, or CUBE,PAN,TRUTH
wavelengths: str = ""  # for a cube that states none {@wavelengths}
sensor: str = ""  # for files that do not name theirs {@sensor}
ratio: int = 0  # for files that leave it open; a simulated pair gets 6 {0..}
# how a missing PAN is simulated {ideal, response, noise, blur, realistic}
pan_model: str = "ideal"
indices: list[str] = []  # your own indices to add, each as FILE.py:NAME {@index}
retrain: bool = False  # train supervised networks on each scene, instead of using stored weights
published: bool = False  # train on the published schedules instead, which takes hours
resamples: int = 4999  # for p-values and intervals {99..}
scheduler: str = ""  # the address of a Dask scheduler; empty to compute here
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd
from illposed import InputError, plots, report
from illposed import pansharpening as ps
from illposed.evidence import all_of, counted, opposite
from illposed.pansharpening import studies

report.begin(seed)
reading = {"max_bands": max_bands, "tile": tile, "window": window, "band_preset": band_preset}
reading |= {"bands": bands, "nodata": nodata, "variable": variable, "pan_model": pan_model}
reading["align"] = False  # each method is judged as published
chosen = ps.load_scenes(scenes, **reading, wavelengths=wavelengths, sensor=sensor, ratio=ratio)
report.describe_scenes(chosen)
indices = [*indices, reduced_index, full_index]
reduced_index, full_index = list(map(ps.index_names(indices).get, (reduced_index, full_index)))
own_scores = studies.read_scores(scores_file) if scores_file else None
if own_scores is not None and not {reduced_index, full_index} <= set(own_scores):
    raise InputError(
        f"{scores_file} has the indices {', '.join(own_scores)}, but {reduced_index} and "
        f"{full_index} are needed. Add them, or set `reduced_index` and `full_index`."
    )

# %% [markdown]
# ## When do two rankings agree?
#
# The simulated test is called [RR](../terms.md#RR), for reduced resolution. It shrinks both images,
# sharpens them again, and measures the true error, [ERGAS](../terms.md#ERGAS). The real test is
# called [FR](../terms.md#FR), for full resolution. It has no truth, so it uses
# [$D_\lambda$](../terms.md#Spectral-distortion), which asks only whether the result still agrees
# with the coarse input.
#
# Rank $n$ methods by each test, and let $d_i$ be the difference between the two ranks of method
# $i$. The *rank correlation* $\rho$ is 1 for the same order, −1 for the reverse, and near 0 for
# unrelated orders:
#
# $$\rho = 1 - \frac{6 \sum_i d_i^2}{n (n^2 - 1)}$$
#
# The $\rho$ in the names ρ-PNN and $D_\rho$ has nothing to do with it. The paper prints the scores
# of four methods, so we can try the formula on those.

# %%
four = report.printed("prismabench", "table_2")
ranks = pd.DataFrame({"RR: ERGAS": four.ERGAS.rank(), "FR: D_lambda": four.D_lambda.rank()})

d, n = ranks.iloc[:, 0] - ranks.iloc[:, 1], len(ranks)
rho = 1 - 6 * (d**2).sum() / (n * (n**2 - 1))

assert np.isclose(rho, studies.correlate(four.ERGAS, four.D_lambda).value)
caption = "**PRISMABench Table 2** as ranks. Each crossing is a disagreement, and ρ = {rho:.1f}."
report.figure(plots.slopes(ranks), caption, rho=rho)

# %% tags=["evidence"]
wins = studies.losses(four).rank() == 1
under_rr, under_fr = wins.iloc[:, :3].sum(axis=1), wins.iloc[:, 3:].sum(axis=1)
leader, other = under_rr.idxmax(), under_fr.idxmax()
report.claim(
    "In Table 2, the method that wins most RR scores is not the one that wins most FR scores.",
    source="PRISMABench §3, Table 2",
    theirs="HSpeNet leads under RR, and PRACS is among the best under FR.",
    ours=f"{leader} wins {under_rr[leader]} of the three RR indices and {under_fr[leader]} under "
    f"FR, where {other} wins {under_fr[other]}. The chart shows only one score of each kind.",
    holds=leader != other,
    evidence="arithmetic",
)

# %% [markdown]
# ## What does ρ = 0.22 prove?
#
# The paper's 21 scores are not printed, so we cannot recompute its $\rho$. But we can ask how much
# such a number wobbles by chance. We read "collapse" as a true correlation below 0.5. So we draw 21
# made-up methods whose two scores really correlate at 0.5, take their $\rho$, and repeat.

# %%
POOR = 0.5
random = np.random.default_rng(seed)
scores = random.multivariate_normal([0, 0], [[1, POOR], [POOR, 1]], size=(5000, 21))
d = np.diff(scores.argsort(axis=1).argsort(axis=1), axis=2)[..., 0]  # (draw, method)
rhos = 1 - 6 * (d**2).sum(axis=1) / (21 * (21**2 - 1))

report.say("{share:.0%} of the draws give 0.22 or less.", share=np.mean(rhos <= 0.22))

# %% [markdown]
# So a test that predicts moderately well would still give the paper's figure now and then. The 95%
# [interval](../terms.md#Interval) says which true values could have given 0.22. The paper's
# abstract words the finding more weakly, as a "limited" predictor, which we read as explaining less
# than half of the ranks' variance, or a true correlation below 0.71.

# %% tags=["evidence"]
LIMITED = 0.5**0.5  # it explains less than half of the variance of the ranks
stated = report.printed("prismabench", "rank_collapse")
theirs = studies.Correlation.from_printed(stated["spearman"], stated["methods"])
report.claim(
    "A ρ of 0.22 over 21 methods shows a near-complete collapse.",
    source="PRISMABench §5.2",
    ours=f"{theirs.n} methods allow anything from {theirs.low:.2f} to {theirs.high:.2f}.",
    holds=theirs.below(POOR),
    evidence="arithmetic",
)
report.claim(
    "A ρ of 0.22 over 21 methods shows that the RR rank is a limited predictor.",
    source="PRISMABench abstract",
    ours=f"The interval ends at {theirs.high:.2f}, against a threshold of {LIMITED:.2f}.",
    holds=theirs.below(LIMITED),
    evidence="arithmetic",
)
report.claim(
    "TV ranks 13th under RR and first under FR; Hyper-DSNet goes from first to 8th.",
    source="PRISMABench §5.2",
    ours="These ranks come from a table of Guarino et al. 2025 that we do not have.",
    evidence="none",
)

# %% [markdown]
# ## Does it collapse on our scenes?
#
# We repeat the analysis on our real pairs, with published methods only. As in the paper, each
# method's scores are averaged over the [sites](../terms.md#Site), and then ranked. For the interval
# we draw both the sites and the methods again at random, thousands of times, and see how far $\rho$
# moves. That needs at least four sites.
#
# A network that has not finished training can be bad in both tests, which alone would raise $\rho$.
# So the claim counts only *fully trained* methods: those that need no training, and networks that
# converged on nine scenes in ten.

# %% tags=["evidence"]
entries, sites = ps.find_methods(methods), chosen.sites
running = {"network_steps": network_steps, "published": published, "device": device, "seed": seed}
running["pretrained"] = not retrain
running |= {"indices": indices, "scheduler": scheduler}
runs = studies.run(chosen, entries.values(), conditions=studies.PROTOCOLS, **running)

# A row for each (scene, method), and columns such as "RR ERGAS". Lower is better in all.
real = [name for name in runs.scenes if not chosen.facts().has_truth[name]]
rows = {p: runs[p].reindex(columns=[*runs.indices, "converged"]) for p in ("FR", "RR")}
rows = {p: table[table.index.isin(real, "scene")] for p, table in rows.items()}
loss = (
    studies.losses(rows["FR"]).add_prefix("FR ").join(studies.losses(rows["RR"]).add_prefix("RR "))
)

classical = [name for name, entry in entries.items() if not entry.is_network]
in_both = (rows["FR"].converged.eq(True) & rows["RR"].converged.eq(True)).groupby("method").sum()
converged = [n for n in entries if n not in classical and in_both.get(n, -1) >= 0.9 * len(real)]
trained = list(entries) if published else classical + converged
report.left_out(runs.failures)
report.describe_training(runs)

agreement = partial(studies.rank_agreement, sites=sites, resamples=resamples, seed=seed)
both = (f"RR {reduced_index}", f"FR {full_index}")
found, of_all = (agreement(loss, both, methods=m, of_means=True) for m in (trained, [*entries]))
sets = {"fully trained methods": found} | (
    {"all methods": of_all} if len(trained) < len(entries) else {}
)
axis = f"ρ between {both[0]} and {both[1]}"
caption = "Left of the line is a collapse. The pooled ρ is that of the averaged scores."
report.effects("rho-of-means", sets, axis, caption, threshold=POOR)

ours = "It needs a real pair without a truth, and three trained methods that it ranks."
basis = {"evidence": "none"}
if len(found):
    ours = f"ρ = {found.text()}."
    steps = network_steps if set(found.methods) - set(classical) else None
    built_in = len(set(found.methods) & set(ps.METHODS))
    basis = report.fusion_basis(chosen.select(found.scenes), steps, published, built_in)
is_theirs = (reduced_index, full_index) == (stated["reduced_index"], stated["full_index"])
report.claim(
    "A method's RR rank is a poor predictor of its FR rank.",
    source="PRISMABench §5.2" if is_theirs else "Other indices than the paper's",
    theirs=f"ρ = 0.22 for ERGAS against D_λ. Our reading: ρ is below {POOR:.2f}.",
    ours=ours,
    holds=found.below(POOR),
    **basis,
)
shown = real or runs.scenes
caption = "The mean over those of {names} that allow each score."
report.score_table("scores", runs.summary(shown), caption, folded="The scores", names=shown)

# %% [markdown]
# ## Is it the data, or the score?
#
# The paper's comparison changes two things at once: the simulated pair becomes the real one, and
# ERGAS becomes $D_\lambda$. But $D_\lambda$ can score the simulated results too, so we can change
# one thing at a time. A change that did no harm would keep the ranking, with $\rho = 1$. The
# further $\rho$ falls below 1, the more that change is to blame.

# %% tags=["evidence"]
middle = f"RR {full_index}"
legs = {"only the score": (both[0], middle), "only the data": (middle, both[1]), "both": both}
parts = {name: agreement(loss, pair, methods=trained) for name, pair in legs.items()}
caption = "What is changed between the two rankings. Here the sites' own ρ are averaged."
report.effects("steps", parts, "ρ", caption)
lead = agreement(loss, legs["only the data"], less=legs["only the score"], methods=trained)
if len(lead):
    blamed = {True: "So the score is more to blame.", False: "So the data are more to blame."}
    report.say(
        "Changing only the score gives ρ = {score}, and changing only the data {data}. {verdict}",
        score=parts["only the score"].brief(),
        data=parts["only the data"].brief(),
        verdict=blamed.get(lead.above(0), "That does not decide which is more to blame."),
    )

# %% [markdown]
# ## Would the paper's new score rank better?
#
# The paper offers [$D_\rho^{\mathrm{PAN}}$](../terms.md#Correlation-distortion) as a better measure
# of fine detail. Where the truth is known, we can rank the methods by their true error in fine
# detail, and see which score gives that ranking. We say that a score *measures* the error if $\rho$
# is above 0.5. The new score has two chances, as written and with the coarse shapes filtered out
# first ("high-passed").

# %% tags=["evidence"]
DETAIL, READINGS = "detail error", ["D_rho_PAN", "D_rho_PAN, high-passed"]
judged, measures = [], [studies.scores, studies.detail_scores]
for name, group in chosen.by_pan().items():
    if name != "ideal PAN":  # each site counts once, with its real PAN or else a realistic one
        some = [entries[method] for method in (trained if name == "real PAN" else classical)]
        known = studies.run(
            group, some, measures, {"RR": studies.with_truth}, may_be_empty=True, **running
        )
        failures = known.failures.items()
        report.left_out({k: v for k, v in failures if v not in runs.failures.values()})
        judged.append(studies.losses(known["RR"]))
pooled = pd.concat(judged)
tracking = {
    n: agreement(pooled, (n, DETAIL)) for n in dict.fromkeys([*runs.names("FR"), *READINGS])
}
report.effects(
    "tracking",
    tracking,
    "ρ with the true error in fine detail",
    "Right of the line, a score measures it.",
    threshold=POOR,
)


def either_reading(threshold, rival=None):
    """The better of the two readings, and whether either is above the threshold."""
    each = [agreement(pooled, (r, DETAIL), less=rival and (rival, DETAIL)) for r in READINGS]
    holds = opposite(all_of(*(opposite(one.exceeds(threshold, 0.05)) for one in each)))
    return max(each, key=lambda one: one.mean), holds


(own, is_measure), basis = either_reading(POOR), {"evidence": "none"}
leads = {rival: either_reading(0, rival) for rival in ("D_rho", "D_s", "QNR")}
said = ["It needs three methods, and bands in the PAN's range."] * 2
if len(own):
    steps = network_steps if set(own.methods) - set(classical) else None
    basis = report.fusion_basis(chosen.select(own.scenes), steps, published, len(own.methods))
    gaps = "; ".join(
        f"minus that of {name} is {gap.brief('+.2f')}" for name, (gap, _) in leads.items()
    )
    said = [f"In its better reading, ρ = {own.text()}.", f"Its ρ {gaps}."]
text = "D_ρ^PAN measures how well a fusion restores the detail in the PAN's bands."
report.claim(text, source="PRISMABench §4.2", ours=said[0], holds=is_measure, **basis)
text = "D_ρ^PAN is a more reliable measure of that detail than D_ρ, D_s and QNR."
holds = all_of(*(outcome for _, outcome in leads.values()))
report.claim(text, source="PRISMABench §1, §4.2", ours=said[1], holds=holds, **basis)

# %% tags=["bookkeeping"]
if own_scores is not None:
    first, second = (studies.losses(own_scores)[index] for index in (reduced_index, full_index))
    yours = {
        kind: asdict(studies.correlate(first, second, kind, resamples=resamples, seed=seed))
        for kind in ("spearman", "kendall")
    }
    report.score_table("your-scores", own_scores, "Your table, as it was read.")
    report.table("your-correlations", pd.DataFrame(yours).T, "Its RR rank against its FR rank.")

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
means = studies.losses(runs.summary(shown))[[reduced_index, full_index]]
if len(found):  # just what the claim counts
    rows = loss.loc[list(found.scenes), list(both)].reset_index()
    rows = rows[rows.method.isin(found.methods)].set_index("scene")
    means = rows.groupby([sites, "method"]).mean().groupby("method").mean()
    assert np.isclose(means.corr("spearman").iloc[0, 1], found.mean)
axes = f"rank in the simulated test, by {reduced_index}", f"rank in the real test, by {full_index}"
places = means.dropna().rank().set_axis(axes, axis=1)
if len(places) > 2:
    title = f"ρ = {places.corr().iloc[0, 1]:.2f}"
    report.figure(
        plots.scatter(places, *axes, title, named=True, diagonal=True),
        "**Our PRISMABench Fig. 3**, on our scenes. Rank 1 is best. If the two tests agreed, every "
        "method would lie on the dashed line.",
    )
verdicts = {True: "That confirms a collapse.", False: "That rules out a collapse on our scenes."}
report.sum_up(
    "The paper finds a rank correlation of 0.22, where 1 would be the same order and 0 no "
    "relation, but with only 21 methods the true value could be anything from {low:.2f} to "
    "{high:.2f}.",
    "On {pairs}, we find {ours}." if len(found) else "This run has no real pair to repeat it on.",
    verdicts.get(found.below(POOR), "That is too uncertain to confirm or to refute a collapse."),
    low=theirs.low,
    high=theirs.high,
    pairs=counted(len(found.scenes), "real pair"),
    ours=found.text(),
)

# %% [markdown]
# **Read on.** [The stress tests](stress-tests.ipynb) try to cause the gap on purpose. The 21
# methods' scores are those of [Guarino and others](../references.md#Guarino-2025).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** Two judges rank five methods 1, 2, 3, 4, 5 and 2, 1, 3, 5, 4. Work out $\rho$ by
# hand. Also find *Kendall's* $\tau$: the share of pairs of methods that they order alike, minus the
# share that they do not.

# %% tags=["answer"]
with report.answer():
    first, second = np.array([1, 2, 3, 4, 5]), np.array([2, 1, 3, 5, 4])
    rho, tau = (studies.correlate(first, second, kind).value for kind in ("spearman", "kendall"))
    assert np.allclose([rho, tau], [1 - 6 * 4 / (5 * 24), (8 - 2) / 10])
    report.say(
        "Σd² = 4, so ρ = {rho:.1f}. Two of ten pairs are swapped, so τ = {tau:.1f}.",
        rho=rho,
        tau=tau,
    )

# %% [markdown]
# **2. Implement.** Write Kendall's $\tau$ for two arrays without ties.


# %% tags=["exercise"]
def kendall(a, b):
    ### BEGIN SOLUTION
    signs = np.sign(a[:, None] - a) * np.sign(b[:, None] - b)  # each pair appears twice
    return signs.sum() / (len(a) * (len(a) - 1))
    ### END SOLUTION


# %% tags=["check"]
example = np.arange(4)
passed = report.check(
    lambda: [kendall(example, np.array([1, 0, 2, 3])), kendall(example, -example)],
    [2 / 3, -1],
    ([5 / 6, 0], "That is the share of pairs alike. Subtract the share of those that are unlike."),
    ([1 / 2, -3 / 4], "You counted each method as a pair with itself."),
    hint="A pair (i, j) is alike if a[i] − a[j] and b[i] − b[j] have one sign.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** How many methods would it take for $\rho = 0.22$ to rule out 0.5?

# %% tags=["answer"]
with report.answer():
    needed = next(
        n for n in range(5, 500) if studies.Correlation.from_printed(theirs.value, n).below(0.5)
    )
    report.say("{needed}, if they were independent of each other.", needed=needed)
