# %% [markdown]
# # Looking at a fusion
#
# One number hides where a method goes wrong. The paper proposes four kinds of picture; this
# chapter draws them for the first scene, and measures on every scene what each one shows.
#
# > **The paper says** that pictures reveal what scores hide: some methods change the input
# > aggressively, many wash out the infrared, and some are specialists for a few scenes (§4.3, §5.3,
# > §5.4, A.3, A.4).
# >
# > **You will learn** to read difference maps, infrared contrast, false colour and radar charts.
# > **Running time:** about 30 seconds once *The methods* has run.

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
pan_model: str = "ideal"  # how a missing PAN is simulated {ideal, response, noise, blur, realistic}
# the methods to look at: names, or your own as FILE.py:NAME {@fusion}
methods: list[str] = ["HySURE", "MF", "BT-H", "HSpeNet", "R-PNN", "rho-PNN"]
colours: list[float] = [850.0, 650.0, 550.0]  # shown as red, green and blue, in nm {100..}
paper_colours: bool = False  # use the paper's bands 29, 19 and 0 instead
indices: list[str] = []  # your own indices to add, each as FILE.py:NAME {@index}
network_steps: int = 200  # the budget of each network that trains in this run {1..}
retrain: bool = False  # train supervised networks on each scene, instead of using stored weights
published: bool = False  # train on the published schedules instead, which takes hours
scheduler: str = ""  # the address of a Dask scheduler; empty to compute here
device: str = "auto"  # where torch computes {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
import numpy as np
import pandas as pd
from illposed import InputError, plots, report
from illposed import pansharpening as ps
from illposed.evidence import all_of, counted, effect
from illposed.pansharpening import studies

report.begin(seed)
reading = {"max_bands": max_bands, "tile": tile, "window": window, "band_preset": band_preset}
reading |= {"bands": bands, "nodata": nodata, "variable": variable, "pan_model": pan_model}
reading["align"] = False  # each method is judged as published
chosen = ps.load_scenes(scenes, **reading, wavelengths=wavelengths, sensor=sensor, ratio=ratio)
report.describe_scenes(chosen)
scene, sites, entries = chosen.first(), chosen.sites, ps.find_methods(methods)
rgb = scene.nearest_bands(colours)
rgb = report.printed("prismabench", "false_colour_bands") if paper_colours else rgb
if len(rgb) != 3 or max(rgb) >= scene.shape[0]:
    raise InputError("Give three `colours`, or a scene of at least 30 bands for `paper_colours`.")

# %% [markdown]
# ## What would count?
#
# The paper reads its pictures by eye. To test it we must turn its words into numbers, before we
# look. These are our readings. The methods are those of [the last chapter](baselines.ipynb).

# %%
AGGRESSIVE, CONSERVATIVE = ["BT-H", "MF"], ["HySURE", "rho-PNN"]  # its Fig. 4
SPECIALIST, GENERALISTS = "MF", ["R-PNN", "rho-PNN"]  # its Fig. 5
WASHED_OUT = 0.5  # a fusion that restores less than this share of the contrast
MANY = 1 / 3  # of the methods


# %%
def pictures(cube, pair):
    smooth = ps.fuse(pair, "EXP", device=device)
    maps = {"colour": studies.false_colour(cube, pair, rgb), **studies.group_maps(cube, pair)}
    return maps | {"change": studies.mean_difference(cube, smooth)}


def drawn(trial):
    """A measure of our own: the pictures of the first scene, at full resolution."""
    is_first = (trial.scene.name, trial.scene.shape) == (scene.name, scene.shape)
    return {"pictures": pictures(trial.fused, trial.scene)} if is_first else {}


running = {"network_steps": network_steps, "published": published, "device": device, "seed": seed}
running["pretrained"] = not retrain
found = studies.run(
    chosen, entries.values(), [studies.scores, studies.diagnose, drawn], studies.PROTOCOLS,
    indices=indices, scheduler=scheduler, **running,
)  # fmt: skip
report.left_out(found.failures)
report.describe_training(found)

# %% tags=["bookkeeping"]
networks = [name for name, method in entries.items() if method.is_network]
steps = network_steps if networks else None
if len(trained := found["FR"].converged.loc[lambda runs: runs.index.isin(networks, "method")]):
    report.note(
        "Of {all} by networks at full resolution, {n} converged. A network that stops early may "
        "look conservative only because it has learnt little.",
        all=counted(len(trained), "fusion"),
        n=int(trained.sum()),
    )


def of_scenes(column, protocol="RR"):
    """A row for each scene on which that number is defined, and a column for each method."""
    return found.table(column, protocol).dropna(how="all")


def of_first_scene(column, protocol):
    values = found[protocol].reindex(columns=[column])[column].dropna()
    return {method: value for (name, method), value in values.items() if name == scene.name}


def grounds(ours, measured, needs, *departures):
    """A claim's figures and basis, from the scenes on which it was `measured`."""
    if not (used := list(measured.dropna().index)):
        return {"ours": f"It needs {needs}.", "evidence": "none"}
    basis = report.fusion_basis(chosen.select(used), steps, published)
    if departures:
        basis |= {"evidence": "stand-in", "departures": [*basis["departures"], *departures]}
    return basis | {"ours": f"{ours} It rests on {chosen.select(used).kinds()}."}


# %% [markdown]
# ## How do you look at a hundred bands?
#
# Any three bands can be shown as red, green and blue. With near infrared as red, plants glow. We
# choose bands by wavelength, since the paper's positions 29, 19 and 0 mean something only in its
# own list of 159. All panels share one stretch, so a colour cast is the method's own.

# %% tags=["bookkeeping"]
given = pictures(ps.fuse(scene, "EXP", device=device), scene)
outputs = of_first_scene("pictures", "FR")
if scene.reference is not None:
    outputs["the truth"] = pictures(scene.reference, scene)
report.figure(
    [plots.image(v["colour"], name, width=240) for name, v in ({"input": given} | outputs).items()],
    "{scene}: {bands}.",
    taken_from=scene,
    scene=scene.name,
    bands=[scene.band_label(band) for band in rgb],
)

# %% [markdown]
# ## How much was changed?
#
# The *mean-difference heatmap* shows how far each pixel moved from the interpolated input $E$:
#
# $$\Delta = \frac1B \sum_b |F_b - E_b|$$
#
# Here it is for one method.

# %%
part = studies.with_truth(scene).middle()
E, F = (ps.fuse(part, name, device=device).values for name in ("EXP", "BT-H"))

delta = 100 * np.abs(F - E).mean(axis=0) / abs(E.mean())  # in percent of the mean brightness

assert np.allclose(delta, studies.mean_difference(F, E), rtol=1e-3)
report.figure(
    [
        plots.image(studies.false_colour(E, part), "E", width=240),
        plots.image(studies.false_colour(F, part), "F, by BT-H", width=240),
        plots.image(delta, "Δ", cmap="viridis", colorbar=True, width=240),
    ],
    taken_from=part,
)

# %% [markdown]
# The map lights up along the edges, where detail was added. The paper calls a method with a bright
# map *aggressive*, and one with a dark map *conservative*. Such maps can be compared only on one
# colour scale. A dark map is not a virtue: interpolation's is zero everywhere.

# %% tags=["bookkeeping"]
if changes := {name: maps["change"] for name, maps in outputs.items()}:
    highest = float(np.nanpercentile(np.stack(list(changes.values())), 99)) or 1.0
    report.figure(
        plots.images(changes, (0, highest), cmap="viridis", colorbar=True),
        "Δ on {scene}, in percent of the mean brightness.",
        taken_from=scene,
        scene=scene.name,
    )
report.table("change", of_scenes("change", "FR"), "Mean Δ on each scene, in percent.", folded=True)

# %% [markdown]
# The paper says two things of BT-H and MF: they change the input *more* than HySURE and ρ-PNN, and
# *more pervasively*, where those make local adjustments. The first is the mean of Δ. For the
# second we take its *coverage*, $\overline{\Delta}^2 / \overline{\Delta^2}$. That is 1 if all
# pixels change alike and 0.1 if only a tenth do, however large the change.

# %%
said, outcomes = [], []
for column, how in {"change": "more", "coverage": "more pervasively"}.items():
    four = of_scenes(column, "FR").reindex(columns=AGGRESSIVE + CONSERVATIVE)
    bold = four[AGGRESSIVE].prod(axis=1, skipna=False) ** 0.5
    ratios = {name: effect(bold / four[name], sites, ratio=True) for name in CONSERVATIVE}
    caption = "The geometric mean of BT-H and MF over each. Above 1, they change the input {how}."
    report.effects(
        f"{column}-ratios", ratios, f"ratio of {column}", caption, threshold=1, logx=True, how=how
    )
    ours = ", and ".join(f"{name}'s times {each.text()}" for name, each in ratios.items())
    said.append(f"Their {column} is {ours}.")
    outcomes += [each.exceeds(1, matters=0.05) for each in ratios.values()]
report.claim(
    "BT-H and MF change the input more, and more pervasively, than HySURE and ρ-PNN do.",
    source="PRISMABench §5.3, Fig. 4",
    holds=all_of(*outcomes),
    **grounds(" ".join(said), four.sum(axis=1, skipna=False), "all four methods"),
)

# %% [markdown]
# ## What happens where the PAN is blind?
#
# The [PAN](../terms.md#PAN) sees visible light (VIS) and nothing of the short-wave infrared
# ([SWIR](../terms.md#SWIR)), where water is black and minerals differ. The difference of the two
# group means, $C$, shows what only the infrared knows. A method that paints the PAN over every band
# should wash that map out.

# %% tags=["bookkeeping"]
parts = ("VIS", "SWIR", "SWIR − VIS")
shown = {"input": given} | outputs
limits = {p: tuple(np.nanpercentile([m[p] for m in shown.values()], [1, 99])) for p in parts}
frames = {
    name: [plots.image(maps[part], f"{name}: {part}", limits[part]) for part in parts]
    for name, maps in shown.items()
}
if not studies.band_groups(scene)[2]:
    report.note(
        "{scene} is not known to have both VIS and SWIR bands. Its first and last third stand in "
        "for them in these pictures, and it enters none of the figures below.",
        scene=scene.name,
    )
report.figure(frames.pop("input"), taken_from=scene)
if frames:
    report.figure(
        plots.slider("method", frames), "Input and output, on {s}.", taken_from=scene, s=scene.name
    )

# %% [markdown]
# Comparing the output's map with the input's would be too easy a test: interpolation keeps most
# of that contrast, and restores nothing. So we compare with the truth $X$, at full resolution. The
# *contrast restored* is the slope of $C_F - C_E$ on $C_X - C_E$: 1 for the truth, and 0 for
# interpolation, which therefore fails, and is not counted among the methods. Above 1 the contrast
# is exaggerated. A scene without a truth is first degraded by [Wald's protocol](../terms.md#RR).

# %%
visible, infrared, _ = studies.band_groups(part)


def contrast(cube):
    swir, vis = (cube[b].mean(axis=0) / abs(part.hs.values[b].mean()) for b in (infrared, visible))
    return swir - vis


missing = contrast(part.reference.values) - contrast(E)  # what interpolation lacks
added = contrast(F) - contrast(E)
if missing.any():
    slope = np.polyfit(missing.ravel().astype(float), added.ravel(), 1)[0]
    assert np.isclose(slope, studies.contrast_restored(F, E, part), atol=1e-3)
    maps = {"missing from E": missing, "added by BT-H": added}
    report.figure(
        plots.images(maps, cmap="RdBu", width=240),
        "The slope is {s:.2f}.",
        taken_from=part,
        s=slope,
    )

# %% [markdown]
# If the second map were a copy of the first, the slope would be 1. The paler it is, or the less
# alike, the more is washed out. Now for every method and scene.

# %%
restored = of_scenes("contrast restored").drop(columns="EXP", errors="ignore").dropna(how="all")
washed = (restored < WASHED_OUT).sum(axis=1) / restored.count(axis=1)
kept = of_scenes("contrast kept", "FR").reindex_like(restored).median(axis=1)
shares = {
    "methods that wash out": effect(washed, sites).within(0, 1),
    "fine contrast restored": effect(restored.median(axis=1), sites),
    "input's contrast kept": effect(kept, sites),
}

# %% tags=["bookkeeping"]
if len(restored):
    report.figure(plots.heatmap(restored, "Contrast restored"), "Scenes with SWIR bands.")
    report.table("restored", restored, "The contrast restored.", folded=True)
caption = (
    "The share of methods that wash out, with a line at “many”, and the median method's slopes."
)
report.effects("wash-out", shares, "share", caption, threshold=MANY)
report.source(studies.contrast_restored, studies.contrast_kept)

# %%
share, fine, coarse = (each.text(".0%") for each in shares.values())
ours = (
    f"Of {counted(restored.shape[1], 'method')}, the share that restores under {WASHED_OUT:.0%} "
    f"of the contrast that interpolation lacks is {share}. The median method restores {fine}. Of "
    f"the input's own, coarse contrast it keeps {coarse}."
)
SWIR_NEEDS = "a method that uses the PAN, and a scene with bands in the PAN's range and in the SWIR"
BY_TRUTH = "measured against a truth, not judged by eye"
report.claim(
    "Many methods wash out the contrast between the SWIR and the visible bands.",
    source="PRISMABench §5.4",
    theirs=f"“Many”, which we read as more than {MANY:.0%}",
    holds=shares["methods that wash out"].above(MANY),
    **grounds(ours, washed, SWIR_NEEDS, BY_TRUTH),
)

# %% [markdown]
# ## Which bands does the PAN help?
#
# Where the truth is known, we can look at the error itself. Bands differ in how hard they are, so
# we ask what share of interpolation's error a method removes in each.

# %% tags=["bookkeeping"]
known = studies.with_truth(scene)
errors = {"EXP": studies.diagnose(studies.Trial(known, "EXP", **running))["error by band"]}
errors |= of_first_scene("error by band", "RR")
errors = pd.DataFrame(errors).rename_axis("band")
if known.wavelengths is not None:
    errors = errors.set_axis(pd.Index(known.wavelengths, name="wavelength (nm)")).sort_index()
report.figure(
    plots.lines(errors, "RMS error, % of the band's mean"),
    "{s}. EXP ignores the PAN.",
    s=scene.name,
)

# %%
inside, outside = (of_scenes(f"removed in {part}").reindex_like(restored) for part in parts[:2])
by_part = {"PAN's bands": inside, "SWIR": outside, "difference": inside - outside}
removed = {part: effect(table.median(axis=1), sites) for part, table in by_part.items()}
report.effects(
    "removed", removed, "share of interpolation's error removed", "The median method.", threshold=0
)
ours = (
    "The median method removes {} of interpolation's error in the PAN's bands, and {} in the SWIR. "
    "The median difference is {}."
).format(*(part.text(".0%") for part in removed.values()))
report.claim(
    "Methods do better in the PAN's own bands than in the SWIR.",
    source="PRISMABench §5.3, §5.4",
    holds=removed["difference"].exceeds(0, matters=0.02),
    **grounds(ours, by_part["difference"].median(axis=1), SWIR_NEEDS, BY_TRUTH),
)

# %% [markdown]
# ## Are there specialists?
#
# The spokes of the paper's radar chart are scenes. It does not name the index; we take
# [QNR](../terms.md#QNR), its overall score. A method's *standing* on a spoke runs from 0 for the
# worst method, near the centre, to 1 for the best, at the rim. That also makes tiny gaps look
# large: read the tables too.
#
# We call a method a *specialist* if its standing varies from site to site, and a *generalist* if
# it stays level. Its *unevenness* at a site is the distance from its own mean standing.

# %%
six = [*AGGRESSIVE, *CONSERVATIVE, *GENERALISTS, "HSpeNet"]
field = list(entries)
if len(field) > 8:  # a radar holds few outlines: keep the paper's methods, and yours
    field = [name for name in field if name in six or name not in ps.METHODS] or field[:8]


def standing(protocol, index):
    loss = found.table(index, protocol).T * (-1 if found.directions[index] else 1)
    loss = loss.reindex(field).dropna(how="all")
    return studies.merit(loss.dropna(axis=1))  # a standing needs the whole field


by_qnr = standing("FR", "QNR")

# %% tags=["bookkeeping"]
spokes, made = {"QNR": found.scenes}, chosen.facts().simulated
if len(found.scenes) > 12:
    spokes = {"QNR, simulated pairs": made.index[made], "QNR, real pairs": made.index[~made]}
radars = {title: by_qnr.filter(items=names) for title, names in spokes.items()}
if radars := {title: t.assign(mean=t.mean(axis=1)) for title, t in radars.items() if t.size}:
    report.figure([plots.radar(t, title) for title, t in radars.items()], "Outward is better.")
    report.table(
        "standing", by_qnr.T, "Each method's standing by QNR.", higher_is_better=True, folded=True
    )

# %%
gaps = {}
for index, table in {"QNR": by_qnr, "ERGAS": standing("RR", "ERGAS")}.items():
    at_sites = table.T.groupby(sites, sort=False).mean()
    uneven = (at_sites - at_sites.mean()).abs().reindex(columns=[SPECIALIST, *GENERALISTS])
    if len(at_sites) > 1:
        gaps |= {f"{g}, by {index}": effect(uneven[SPECIALIST] - uneven[g]) for g in GENERALISTS}
caption = "Above 0, MF is the more uneven. QNR decides the claim, and ERGAS is a check."
report.effects("unevenness", gaps, "MF's unevenness less the other's", caption, threshold=0)

judged = {name: gaps.get(f"{name}, by QNR", effect({})) for name in GENERALISTS}
three = by_qnr.reindex([SPECIALIST, *GENERALISTS])
ours = "MF's unevenness less " + "; less ".join(
    f"{n}'s: {e.text('+.2f')}" for n, e in judged.items()
)
ours += f". Among {len(by_qnr)} methods, MF leads on {counted(three.iloc[0].eq(1).sum(), 'scene')}."
measured = three.sum(skipna=False) if all(map(len, judged.values())) else pd.Series()
report.claim(
    "MF is a specialist, and R-PNN and ρ-PNN are generalists: its standing varies more.",
    source="PRISMABench §4.3, Fig. 5",
    holds=all_of(*(gap.exceeds(0, matters=0.1) for gap in judged.values())),
    **grounds(ours, measured, "all three methods, on at least two sites"),
)

# %% [markdown]
# The spokes can also be indices. This chart shows whether one method leads on all of them. It
# averages standings over the scenes, since one scene's errors can dwarf all the others'.

# %% tags=["bookkeeping"]
scores = found.summary()
each = (found.summary([name]).reindex(scores.index.intersection(field)) for name in found.scenes)
by_index = pd.concat(studies.merit(studies.losses(table).dropna(axis=1)) for table in each)
by_index = by_index.groupby(level=0, sort=False).mean()
if by_index.size:
    leaders = by_index.idxmax().unique().tolist()
    report.figure(plots.radar(by_index, "Across indices"), "Leading on some index: {n}.", n=leaders)
    report.score_table("scores", scores, "The mean over {names}.", names=found.scenes)
    entered = found["FR"].D_rho_PAN.dropna().index.unique("scene").tolist()
    if 0 < len(entered) < len(found.scenes):
        report.note("D_ρ^PAN is defined only on {names}, and is their mean.", names=entered)
    report.table(
        "runs",
        found.rows.reindex(columns=[*scores])
        .join(made)
        .rename_axis(["protocol", "scene", "method"]),
        "The scores behind those means.",
        higher_is_better=found.directions,
        folded=True,
    )

# %% [markdown]
# ## What we found

# %% tags=["bookkeeping"]
report.sum_up()

# %% [markdown]
# **Read on.** [Do the two protocols agree?](rank-collapse.ipynb) turns from pictures to ranks. The
# paper is [PRISMABench](../references.md#PRISMABench).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** What contrast do the truth, interpolation, and a [cube](../terms.md#Cube) with the
# PAN in every band restore? And what would the comparison with the input make of them?

# %% tags=["answer"]
with report.answer():
    plain = ps.fuse(known, "EXP", device=device)
    grey = known.pan.values * np.nanmean(known.hs.values, axis=(1, 2), keepdims=True)
    cubes = {
        "the truth": known.reference,
        "EXP": plain,
        "the PAN": grey / np.nanmean(known.pan.values),
    }
    controls = {
        "contrast restored": {
            k: studies.contrast_restored(c, plain, known) for k, c in cubes.items()
        },
        "input's contrast kept": {k: studies.contrast_kept(c, known) for k, c in cubes.items()},
    }
    if (controls := pd.DataFrame(controls).dropna()).empty:
        report.say("This scene has no contrast between its bands to lose.")
    else:
        c_true, c_plain, c_pan = (studies.group_maps(c, known)[parts[2]] for c in cubes.values())
        valid = np.isfinite(c_true + c_plain + c_pan)
        slope = np.polyfit((c_true - c_plain)[valid].astype(float), (c_pan - c_plain)[valid], 1)[0]
        assert np.isclose(slope, controls.loc["the PAN", "contrast restored"], rtol=1e-3, atol=1e-3)
        report.table("controls", controls.rename_axis("cube"), "On {scene}.", scene=scene.name)

# %% [markdown]
# **2. Implement.** Write the *coverage* $\overline{\Delta}^2 / \overline{\Delta^2}$ of a map.


# %% tags=["exercise"]
def coverage(delta):
    ### BEGIN SOLUTION
    return delta.mean() ** 2 / np.mean(delta**2)
    ### END SOLUTION


# %% tags=["check"]
passed = report.check(
    lambda: [coverage(np.array([3.0, 0, 0, 0])), coverage(np.full(5, 2.0))],
    [0.25, 1],
    ([4, 1], "It is upside down: the square of the mean goes on top."),
    hint="Above the line, average and then square. Below it, square and then average.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** Do the methods at least change the right pixels? Correlate each Δ map with the
# truth's.

# %% tags=["answer"]
with report.answer():
    if (where := of_scenes("right places")).empty:
        report.say("No method here changes anything.")
    else:
        report.table("where", where, "1 would mean a change in exactly the pixels that need it.")
