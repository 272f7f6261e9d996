# %% [markdown]
# # Do the two protocols agree?
#
# The paper's central finding is that a method's rank in the synthetic test says little about its
# rank on real data. This chapter asks how sure that number is, repeats it with our own runs, and
# asks whether the data or the index causes the disagreement.
#
# > **The paper says** that the ranks of 21 methods under the two protocols correlate at only 0.22,
# > a near-complete collapse, and blames the gap between synthetic and real data (§5.2, Fig. 3,
# > Table 2).
# >
# > **You will learn** rank correlation, how wide its uncertainty is for 21 methods, and which
# > no-reference index follows the true error. **Running time:** about 30 seconds once *The methods*
# > has run.

# %% tags=["parameters"]
# data sets, files, folders or a saved selection {@scenes}
scenes: list[str] = ["indian-pines", "landsat"]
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
# the methods to compare: names, or your own as FILE.py:NAME {@fusion}
methods: list[str] = [
    "HySURE", "MF", "BT-H", "HSpeNet", "R-PNN", "rho-PNN", "EXP", "GSA", "BDSD-PC", "PRACS", "AWLP",
    "MTF-GLP-FS", "MTF-GLP-HPM", "MTF-GLP-HPM-R", "SR-D", "TV", "HyperPNN", "Hyper-DSNet",
]  # fmt: skip
indices: list[str] = []  # your own indices to add, each as FILE.py:NAME {@index}
network_steps: int = 200  # the budget of each network that trains in this run {1..}
retrain: bool = False  # train supervised networks on each scene, instead of using stored weights
published: bool = False  # train on the published schedules instead, which takes hours
scores_file: str = ""  # a CSV file of your own scores, with a row for each method {@path}
reduced_index: str = "ERGAS"  # ranks the methods under RR {ERGAS, SAM, Q2n, FILE.py:NAME}
# ranks them under FR {D_lambda, D_s, QNR, D_rho, D_rho_PAN, FILE.py:NAME}
full_index: str = "D_lambda"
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
from illposed.evidence import all_of, opposite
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
# Under [RR](../terms.md#RR) a method is scored against a truth, one scale down; under
# [FR](../terms.md#FR) it is scored on the real pair, without one. [Judging a fusion](metrics.ipynb)
# builds both.
#
# Rank $n$ methods twice, and let $d_i$ be the difference between method $i$'s two ranks.
# *Spearman's* $\rho$ is 1 for the same order, −1 for the reverse, and near 0 for unrelated orders.
# *Kendall's* $\tau$ counts the pairs of methods that both rankings order alike.
#
# $$\rho = 1 - \frac{6 \sum_i d_i^2}{n (n^2 - 1)}, \qquad
# \tau = \frac{\text{pairs alike} - \text{pairs unlike}}{\text{all pairs}}$$
#
# The paper prints the scores of four methods in its Table 2, so we can try it on those.

# %%
four = report.printed("prismabench", "table_2")
ranks = pd.DataFrame({"RR: ERGAS": four.ERGAS.rank(), "FR: D_lambda": four.D_lambda.rank()})

d, n = ranks.iloc[:, 0] - ranks.iloc[:, 1], len(ranks)
rho = 1 - 6 * (d**2).sum() / (n * (n**2 - 1))

assert np.isclose(rho, studies.correlate(four.ERGAS, four.D_lambda).value)
report.figure(plots.slopes(ranks), "The paper's Table 2, where ρ = {rho:.1f}.", rho=rho)

# %% [markdown]
# Each crossing of two lines is a pair of methods on which the protocols disagree.
#
# ## What does ρ = 0.22 allow?
#
# The paper ranks 21 methods by [ERGAS](../terms.md#ERGAS) under RR and by
# [$D_\lambda$](../terms.md#Spectral-distortion) under FR. The scores come from another study and
# are not printed, so we cannot recompute them. But $\rho$ and $n$ alone give an
# [interval](../terms.md#Interval).
#
# The paper words its finding in two strengths, and gives no thresholds. Our reading: a *limited*
# predictor explains less than half of the variance of the ranks, so $\rho < 0.71$. A *poor* one, or
# a *collapse*, has $\rho < 0.5$.
#
# How much does such a number wobble? Draw 21 made-up methods whose two scores really correlate at
# 0.5, take $\rho$, and repeat.

# %%
LIMITED, POOR = 0.5**0.5, 0.5

random = np.random.default_rng(seed)
scores = random.multivariate_normal([0, 0], [[1, POOR], [POOR, 1]], size=(5000, 21))
d = np.diff(scores.argsort(axis=1).argsort(axis=1), axis=2)[..., 0]  # (draw, method)
rhos = 1 - 6 * (d**2).sum(axis=1) / (21 * (21**2 - 1))

counts, edges = np.histogram(rhos, 30, (-0.5, 1))
drawn = pd.DataFrame({"draws": counts}, pd.Index(edges[:-1] + 0.025, name="ρ of 21 methods"))
report.figure(
    plots.lines(drawn, "draws"), "{p:.0%} of the draws give 0.22 or less.", p=np.mean(rhos <= 0.22)
)

# %% [markdown]
# So a protocol that predicts moderately well would still give the paper's figure now and then. The
# interval says the same thing from the other side: which true values could have given 0.22.

# %%
stated = report.printed("prismabench", "rank_collapse")
theirs = studies.Correlation.from_printed(stated["spearman"], stated["methods"])

# %% tags=["bookkeeping"]
counts = pd.Index([6, 10, 15, 21, 30, 50, 100, 200], name="number of methods")
widths = pd.DataFrame(
    [asdict(studies.Correlation.from_printed(theirs.value, n)) for n in counts], counts
)
report.figure(
    plots.lines(widths[["high", "value", "low"]], "ρ", logx=True),
    "The 95% interval around the paper's ρ, for other numbers of methods.",
)

# %%
report.claim(
    "A ρ of 0.22 over 21 methods shows a near-complete collapse.",
    source="PRISMABench §5.2",
    theirs=f"ρ = 0.22, p > 0.05. Our reading: the true ρ is below {POOR:.2f}.",
    ours=f"It is indeed not significant: {theirs}. But {theirs.n} methods allow anything from "
    f"{theirs.low:.2f} to {theirs.high:.2f}.",
    holds=theirs.below(POOR),
    evidence="arithmetic",
)
report.claim(
    "A ρ of 0.22 over 21 methods shows that the RR rank is a limited predictor.",
    source="PRISMABench abstract",
    theirs=f"ρ = 0.22. Our reading: the true ρ is below {LIMITED:.2f}.",
    ours=f"The interval ends at {theirs.high:.2f}.",
    holds=theirs.below(LIMITED),
    evidence="arithmetic",
)

# %% tags=["bookkeeping"]
report.claim(
    "TV ranks 13th under RR and first under FR; Hyper-DSNet goes from first to 8th.",
    source="PRISMABench §5.2",
    ours="These ranks come from a table of Guarino et al. 2025 that we do not have.",
    evidence="none",
)

# %% [markdown]
# ## Does it collapse on our scenes?
#
# Now the same analysis on each real pair. Two things could have been chosen otherwise: the sites
# and the methods. So each resample of the *crossed bootstrap* draws both again, with replacement.
# It needs four sites and five methods. Methods of one family are near copies of each other, which
# it cannot know.
#
# An unfinished network can be bad under both protocols, which alone would raise $\rho$. So we
# compare sets of methods. A network counts as *converged* if it did so under both protocols on
# nine scenes in ten. Methods that do not train count as *classical*.

# %%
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
sets = {"classical": classical}
if len(converged) >= 3:
    sets["converged networks"] = converged
if converged:
    sets["classical and converged"] = classical + converged
if len(classical + converged) < len(entries):
    sets["all"] = list(entries)

# %% tags=["bookkeeping"]
report.left_out(runs.failures)
report.describe_training(runs)
if not real:
    report.note("No scene here is a real pair without a truth, so RR and FR see the same cubes.")
if real and len(classical) < len(entries):
    report.say("Networks that converged on the real pairs: {names}.", names=converged)

# %% [markdown]
# There are two ways to pool. The mean of the sites' $\rho$ says what to expect on one scene. The
# paper first averages each score over its scenes, and then takes one $\rho$. That removes what is
# peculiar to a scene, but gives more weight to scenes with large scores.

# %%
agreement = partial(studies.rank_agreement, sites=sites, resamples=resamples, seed=seed)
both = (f"RR {reduced_index}", f"FR {full_index}")
axis = f"ρ between {both[0]} and {both[1]}"
by_site, of_means = (
    {name: agreement(loss, both, methods=some, of_means=means) for name, some in sets.items()}
    for means in (False, True)
)
report.effects("rho-by-site", by_site, axis, "Pooled as the mean of the sites' ρ.", threshold=POOR)
caption = "The same sites, pooled as in the paper: one ρ of the averaged scores."
report.effects("rho-of-means", of_means, axis, caption, threshold=POOR)

# %% [markdown]
# The paper's statistic decides, over the methods that are fully trained: all of them on the
# published schedules, and otherwise the classical and the converged ones.

# %%
trained = list(entries) if published else classical + converged
found, typical = (agreement(loss, both, methods=trained, of_means=m) for m in (True, False))
ours = "It needs a real pair without a truth, and three trained methods that it ranks."
basis = {"evidence": "none"}
if len(found):
    ours = f"{both[0]} against {both[1]}: ρ = {found.text()}. The mean of the sites' ρ is "
    ours += f"{typical.text()}. The pairs: {chosen.select(found.scenes).kinds()}."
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

# %% tags=["bookkeeping"]
shown = real or runs.scenes
scores = runs.summary(shown)
places = studies.losses(scores).rank()[[reduced_index, full_index]].add_suffix(" rank").dropna()
if len(places) > 1:
    jumps = (places.iloc[:, 0] - places.iloc[:, 1]).abs().nlargest(4)
    families = places.assign(family=[entries[name].family for name in places.index])
    report.figure(
        [
            plots.slopes(places, marked=jumps.index[jumps > 0]),
            plots.scatter(families, *places.columns, by="family"),
        ],
        "The largest moves are in full colour. The second chart is our version of the paper's "
        "Fig. 3.",
    )
caption = "The scores behind the ranks: the mean over {names}, where the scene allows the index."
report.score_table("scores", scores, caption, names=shown)
if len(scores) >= 3:
    report.figure(
        plots.heatmap(studies.losses(scores).dropna(axis=1, how="all").corr("spearman", 3)),
        "Spearman's ρ between each two columns of that table. Blue is agreement.",
    )

# %% [markdown]
# ## Is it the index, or the data?
#
# The paper's comparison changes two things at once: the reduced pair becomes the real one, and
# ERGAS becomes $D_\lambda$. But an FR index can score the reduced [fusions](../terms.md#Fusion)
# too. So we can take the two steps one at a time:
#
# $$\text{RR ERGAS} \xrightarrow{\text{index alone}} \text{RR } D_\lambda
# \xrightarrow{\text{scale and data alone}} \text{FR } D_\lambda$$
#
# In the first step both indices judge the very same [cubes](../terms.md#Cube). No gap between
# synthetic and real can explain a disagreement there.

# %%
middle = f"RR {full_index}"
legs = {"index alone": (both[0], middle), "data alone": (middle, both[1]), "both": both}
parts = {name: agreement(loss, pair, methods=trained) for name, pair in legs.items()}
lead = agreement(loss, legs["data alone"], less=legs["index alone"], methods=trained)
report.effects("steps", parts, "ρ", "Agreement over each step. What it lacks of 1 is its cost.")
caption = "Right of the line, the change of index costs more agreement than the change of data."
report.effects("steps-lead", {"difference": lead}, "data's ρ less index's ρ", caption, threshold=0)
if len(lead):
    said = " ".join(f"{name.capitalize()}: ρ = {part.text()}." for name, part in parts.items())
    report.say("{said} The data's ρ less the index's is {lead}.", said=said, lead=lead.text("+.2f"))

# %% [markdown]
# On a real pair, the second step can only show whether an FR index carries over, not whether true
# quality does. A simulated site can show that too. There we change the data by changing the
# [PAN](../terms.md#PAN): from the *ideal* one, the mean of some bands, to a *realistic* one with a
# response curve, a blur and noise. The scale stays the same. To save time, only the classical
# methods run.

# %%
judged, measures = {}, [studies.scores, studies.detail_scores]
for name, group in chosen.by_pan().items():
    some = [entries[method] for method in (trained if name == "real PAN" else classical)]
    known = studies.run(
        group, some, measures, {"RR": studies.with_truth}, may_be_empty=True, **running
    )
    report.left_out({k: v for k, v in known.failures.items() if v not in runs.failures.values()})
    judged[name] = studies.losses(known["RR"])

if "ideal PAN" in judged:
    pans = {"ideal": judged["ideal PAN"], "realistic": judged["realistic PAN"]}
    pans = pd.concat([table.add_prefix(f"{name} ") for name, table in pans.items()], axis=1)
    legs = {
        "index alone, ideal PAN": (f"ideal {reduced_index}", f"ideal {full_index}"),
        "index alone, realistic PAN": (f"realistic {reduced_index}", f"realistic {full_index}"),
        "PAN alone": (f"ideal {reduced_index}", f"realistic {reduced_index}"),
        "both": (f"ideal {reduced_index}", f"realistic {full_index}"),
    }
    caption = "The simulated sites. “PAN alone” ranks by {index} under both PANs."
    parts = {name: agreement(pans, pair) for name, pair in legs.items()}
    report.effects("steps-simulated", parts, "ρ", caption, index=reduced_index)

# %% [markdown]
# ## Which index follows the true error?
#
# Where the truth is known, each FR index can be held against a true error of the same cubes. ERGAS
# is the overall error. But [$D_\rho^{\mathrm{PAN}}$](../terms.md#Correlation-distortion) sets out
# to judge less: the detail in the PAN's bands. So we also use the *detail error*, and both readings
# of Eq. 2, as [Judging a fusion](metrics.ipynb) defines them. The real pairs enter under [Wald's
# protocol](../terms.md#RR), with their trained networks.

# %%
DETAIL, READINGS = "detail error", ["D_rho_PAN", "D_rho_PAN, high-passed"]
candidates = sorted(
    [*runs.names("FR"), READINGS[1]], key=lambda n: n not in [*ps.INDICES, *READINGS]
)
for error in (DETAIL, "ERGAS"):
    for name, table in judged.items():
        report.effects(
            f"tracking-{error.split()[0]}-{name.split()[0]}",
            {index: agreement(table, (index, error)) for index in candidates},
            f"ρ with {error}, {name}",
            "How well each index ranks the methods by their {error}: {name}.",
            error=error,
            name=name,
        )

# %% [markdown]
# The claims count each site once, with its real PAN or else the realistic one, and use the methods
# that ran on all of them. Our reading: an index *measures* an error if $\rho$ is above 0.5, and
# is *more reliable* than another if its $\rho$ is higher. Either reading of Eq. 2 may meet that.

# %%
pooled = pd.concat([table for name, table in judged.items() if name != "ideal PAN"])


def follows_detail(name, threshold, rival=None):
    less, axis = rival and (rival, DETAIL), "ρ with the detail error"
    axis += f", less that of {rival}" if rival else ""
    found = {r: agreement(pooled, (r, DETAIL), less=less) for r in READINGS}
    report.effects(name, found, axis, "Right of the line, the claim holds.", threshold=threshold)
    first, ours = found["D_rho_PAN"], "It needs three methods, and bands in the PAN's range."
    basis = {"evidence": "none"}
    if len(first):
        ours = f"{axis}. " + " ".join(f"{r}: {each.text()}." for r, each in found.items())
        for group, table in judged.items():
            if len(alone := agreement(table, ("D_rho_PAN", DETAIL), less=less)):
                ours += f" D_rho_PAN with the {group} alone: {alone.text()}."
        steps = network_steps if set(first.methods) - set(classical) else None
        basis = report.fusion_basis(
            chosen.select(first.scenes), steps, published, len(first.methods)
        )
    holds = opposite(all_of(*(opposite(each.exceeds(threshold, 0.05)) for each in found.values())))
    return {"ours": ours, "holds": holds, **basis}


# %%
text = "D_ρ^PAN measures how well a fusion restores the detail in the PAN's bands."
report.claim(text, source="PRISMABench §4.2", **follows_detail("follows-detail", POOR))
against = [follows_detail(f"follows-against-{n}", 0, n) for n in ("D_rho", "D_s", "QNR")]
together = {"ours": " ".join(dict.fromkeys(each["ours"] for each in against))}
together["holds"] = all_of(*(each["holds"] for each in against))
text = "D_ρ^PAN is a more reliable measure of that detail than D_ρ, D_s and QNR."
report.claim(text, source="PRISMABench §1, §4.2", **against[0] | together)

# %% [markdown]
# ## What does Table 2 show, or a table of yours?
#
# Table 2 is offered as an example of the gap, not as a test. Its four methods can be ordered in
# only 24 ways, so even perfect agreement would have $p = 2/24$. The p-value is the share of
# shuffles that agree as strongly.


# %% tags=["bookkeeping"]
def correlated(scores, kind="spearman", first=reduced_index, second=full_index):
    loss = studies.losses(scores)
    return studies.correlate(loss[first], loss[second], kind, resamples=resamples, seed=seed)


pairs = {
    (a, b): correlated(four, first=a, second=b) for a in four.columns[:3] for b in four.columns[3:]
}
summary = pd.DataFrame.from_dict({k: asdict(v) for k, v in pairs.items()}, "index")
report.table(
    "table-2", summary[["value", "p_value"]].rename_axis(["RR", "FR"]), "From the printed scores."
)

# %%
wins = studies.losses(four).rank() == 1
under_rr, under_fr = wins.iloc[:, :3].sum(axis=1), wins.iloc[:, 3:].sum(axis=1)
leader, other = under_rr.idxmax(), under_fr.idxmax()
report.claim(
    "In Table 2, the best method under RR is not the best under FR.",
    source="PRISMABench §3, Table 2",
    theirs="HSpeNet leads under RR, and PRACS is among the best under FR.",
    ours=f"{leader} wins {under_rr[leader]} of the three RR indices and {under_fr[leader]} under "
    f"FR, where {other} wins {under_fr[other]}.",
    holds=leader != other,
    evidence="arithmetic",
)


# %% tags=["bookkeeping"]
if own_scores is None:
    report.say("To analyse a table of your own, run with `-p scores_file scores.csv`.")
else:
    yours = {kind: asdict(correlated(own_scores, kind)) for kind in ("spearman", "kendall")}
    report.score_table("your-scores", own_scores, "Your table, as it was read.")
    report.table("your-correlations", pd.DataFrame(yours).T, "Its RR rank against its FR rank.")

# %% [markdown]
# ## What we found

# %% tags=["bookkeeping"]
report.sum_up()

# %% [markdown]
# **Read on.** [Stress tests](stress-tests.ipynb) tries to cause the gap on purpose. The 21 methods'
# scores are those of [Guarino and others](../references.md#Guarino-2025).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** Two judges rank five methods 1, 2, 3, 4, 5 and 2, 1, 3, 5, 4. Work out $\rho$ and
# $\tau$ by hand.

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
