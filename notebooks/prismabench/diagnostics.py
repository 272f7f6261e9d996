# %% [markdown]
# # What do pictures show that scores hide?
#
# One number cannot say where a sharpened satellite image goes wrong. The paper proposes four kinds
# of picture. We draw each, and measure on every scene what the paper reads from them by eye.

# %% [markdown]
# > **The paper says** that some methods change the input aggressively, that many wash out the
# > infrared, and that some are specialists for a few scenes (§4.3, §5.3, §5.4).
# >
# > **You will learn** to read false colour, difference maps, infrared contrast and radar charts.
# > **Running time:** about 30 seconds once [the leaderboard](baselines.ipynb) has run.

# %% tags=["main-parameters"]
# data sets, files, folders or a saved selection {@scenes}
scenes: list[str] = ["indian-pines", "landsat"]
# the methods to look at: names, or your own as FILE.py:NAME {@fusion}
methods: list[str] = ["HySURE", "MF", "BT-H", "HSpeNet", "R-PNN", "rho-PNN"]
colours: list[float] = [850.0, 650.0, 550.0]  # shown as red, green and blue, in nm {100..}
pan_model: str = "ideal"  # how a missing PAN is simulated {ideal, response, noise, blur, realistic}
tile: int = 300  # side of the richest square to use, in PAN pixels; 0 for the whole {0..}
network_steps: int = 200  # the budget of each network that trains in this run {1..}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `colours` to `2200,1600,850`. All three are beyond what the
# [PAN](../terms.md#PAN) sees, so look which methods lose the borders of the fields.

# %% tags=["parameters"]
max_bands: int = 34  # evenly spaced bands to keep; 0 keeps all {0..}
window: list[int] = []  # or a part of your choice: row, column, height, width in HS pixels {0..}
band_preset: str = "paper"  # which bands of a PRISMA product {paper, all}
bands: str = ""  # the bands to use, by number from 1 or by name, as in 1-7,9 {@bands}
nodata: str = ""  # the fill value, for files that do not state it; or none {@nodata}
variable: str = ""  # the arrays' names in a file: CUBE, or CUBE,PAN, or CUBE,PAN,TRUTH
wavelengths: str = ""  # for a cube that states none {@wavelengths}
sensor: str = ""  # for files that do not name theirs {@sensor}
ratio: int = 0  # for files that leave it open; a simulated pair gets 6 {0..}
paper_colours: bool = False  # use the paper's bands 29, 19 and 0 instead
indices: list[str] = []  # your own indices to add, each as FILE.py:NAME {@index}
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

# %% tags=["evidence"]
# Our readings of the paper's words, fixed before we looked.
AGGRESSIVE, CONSERVATIVE = ["BT-H", "MF"], ["HySURE", "rho-PNN"]
SPECIALIST, GENERALISTS = "MF", ["R-PNN", "rho-PNN"]
WASHED_OUT = 0.5  # a fusion that restores less than this share of the contrast
MANY = 1 / 3  # of the methods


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
    return basis | {"ours": ours, "data": chosen.select(used).kinds()}


given = pictures(ps.fuse(scene, "EXP", device=device), scene)
outputs = of_first_scene("pictures", "FR")
if scene.reference is not None:
    outputs["the truth"] = pictures(scene.reference, scene)

# %% [markdown]
# ## How much was changed?
#
# A [fusion](../terms.md#Fusion) $F$ starts from $E$, the coarse [cube](../terms.md#Cube) enlarged
# to the size of the sharp grey [PAN](../terms.md#PAN). The *mean-difference map* $\Delta$ shows how
# far each pixel then moved, averaged over the bands $b$:
#
# $$\Delta = \operatorname{mean}_b |F_b - E_b|$$

# %%
part = studies.with_truth(scene).middle()
E, F = (ps.fuse(part, name, device=device).values for name in ("EXP", "BT-H"))

delta = 100 * np.abs(F - E).mean(axis=0) / abs(E.mean())  # in percent of the mean brightness
assert np.allclose(delta, studies.mean_difference(F, E), rtol=1e-3)

# %% tags=["bookkeeping"]
if changes := {name: maps["change"] for name, maps in outputs.items()}:
    highest = float(np.nanpercentile(np.stack(list(changes.values())), 99)) or 1.0
    report.figure(
        plots.images(changes, (0, highest), cmap="viridis", colorbar=True),
        "**Our PRISMABench Fig. 4.** Δ on {scene}, in percent of the mean brightness.",
        taken_from=scene,
        scene=scene.name,
    )
report.table("change", of_scenes("change", "FR"), "Mean Δ on each scene, in percent.", folded=True)

# %% [markdown]
# The maps light up along edges, where detail was added. The paper calls a method with a bright map
# *aggressive*. A dark map is no virtue, though: doing nothing gives a black one.
#
# The paper says that BT-H and MF change the input more than two other methods do, and more
# pervasively. The first is the mean of Δ. For the second we take its *coverage*, the square of its
# mean over the mean of its square. That is 1 if all pixels change alike, and 0.1 if only a tenth
# do.

# %% tags=["evidence"]
ratios = {}
for column in ("change", "coverage"):
    four = of_scenes(column, "FR").reindex(columns=AGGRESSIVE + CONSERVATIVE)
    bold = four[AGGRESSIVE].prod(axis=1, skipna=False) ** 0.5
    ratios |= {f"{n}'s {column}": effect(bold / four[n], sites, ratio=True) for n in CONSERVATIVE}
ours = "; ".join(f"{each.brief()} times {name}" for name, each in ratios.items())
report.claim(
    "BT-H and MF change the input more, and more pervasively, than HySURE and ρ-PNN do.",
    source="PRISMABench §5.3, Fig. 4",
    holds=all_of(*(each.exceeds(1, matters=0.05) for each in ratios.values())),
    **grounds(f"They have {ours}.", four.sum(axis=1, skipna=False), "all four methods"),
)

# %% [markdown]
# ## What happens where the PAN is blind?
#
# The PAN sees visible light (VIS), and nothing of the short-wave infrared
# ([SWIR](../terms.md#SWIR)), where water is black and minerals differ. The mean of the SWIR bands
# minus that of the visible ones is the *contrast* between them. It shows what only the infrared
# knows. A method that paints the PAN over every band washes it out.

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
caption = (
    "**Our PRISMABench Fig. 6.** The visible bands, the infrared ones and their contrast, on {s}."
)
frames["input"] = frames.pop("input")  # last, so that a fusion is shown first
true = frames.pop("the truth", [])[-1:]
report.figure([*plots.slider("method", frames), *true], caption, taken_from=scene, s=scene.name)

# %% [markdown]
# Any fusion keeps the coarse part of that contrast, since the cube has it. The test is the fine
# part, which $E$ lacks. We fit a line between what a method adds and what the truth would add. Its
# slope is the share *restored*: 1 for the truth, and 0 for $E$. Below one half, we call the
# contrast washed out.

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
    report.say("Here BT-H restores {slope:.0%} of the fine contrast.", slope=slope)

# %% tags=["evidence"]
restored = of_scenes("contrast restored").drop(columns="EXP", errors="ignore").dropna(how="all")
washed = (restored < WASHED_OUT).sum(axis=1) / restored.count(axis=1)
share, fine = effect(washed, sites).within(0, 1), effect(restored.median(axis=1), sites)
each = {name: effect(values, sites) for name, values in restored.items()}
axis = "share of the fine contrast restored"
report.effects("restored", each, axis, "Left of the line, it is washed out.", threshold=WASHED_OUT)

SWIR_NEEDS = "a method that uses the PAN, and a scene with bands in the PAN's range and in the SWIR"
BY_TRUTH = "measured against a truth, not judged by eye"
ours = f"On the average site, the share of methods that wash it out is {share.text('.0%')}."
report.claim(
    "Many methods wash out the contrast between the SWIR and the visible bands.",
    source="PRISMABench §5.4",
    theirs=f"“Many”, which we read as more than {MANY:.0%}",
    holds=share.above(MANY),
    **grounds(ours, washed, SWIR_NEEDS, BY_TRUTH),
)

inside, outside = (of_scenes(f"removed in {part}").reindex_like(restored) for part in parts[:2])
by_part = {"visible": inside, "SWIR": outside, "difference": inside - outside}
removed = {part: effect(table.median(axis=1), sites) for part, table in by_part.items()}
ours = (
    f"The median method removes {removed['visible'].mean:.0%} of E's error in the PAN's bands, "
    f"and {removed['SWIR'].mean:.0%} in the SWIR. Method by method, the median difference is "
    f"{removed['difference'].text('.0%')}."
)
report.claim(
    "Methods do better in the PAN's own bands than in the SWIR.",
    source="PRISMABench §5.3, §5.4",
    holds=removed["difference"].exceeds(0, matters=0.02),
    **grounds(ours, by_part["difference"].median(axis=1), SWIR_NEEDS, BY_TRUTH),
)

# %% [markdown]
# ## Are there specialists?
#
# A *radar chart* has a spoke for each test. On each spoke the worst method lies near the centre and
# the best at the rim, which makes even tiny gaps look large. The paper's spokes are scenes. It does
# not name the score, so we take its overall one, [QNR](../terms.md#QNR).
#
# A *specialist* is near the rim on some [sites](../terms.md#Site) and near the centre on others. We
# measure a method's *unevenness* as its mean distance from its own usual place, where centre to rim
# is 1.

# %% tags=["evidence"]
six = [*AGGRESSIVE, *CONSERVATIVE, *GENERALISTS, "HSpeNet"]
field = list(entries)
if len(field) > 8:  # a radar holds few outlines: keep the paper's methods, and yours
    field = [name for name in field if name in six or name not in ps.METHODS] or field[:8]


loss = -found.table("QNR", "FR").T.reindex(field).dropna(how="all")
by_qnr, scores = studies.merit(loss.dropna(axis=1)), found.summary()  # a place needs them all
each = (found.summary([name]).reindex(scores.index.intersection(field)) for name in found.scenes)
by_index = pd.concat(studies.merit(studies.losses(table).dropna(axis=1)) for table in each)
by_index = by_index.groupby(level=0, sort=False).mean()
made = chosen.facts().simulated
spokes = by_qnr if by_qnr.shape[1] <= 12 else by_qnr.filter(items=made.index[~made][:12])
spokes = spokes if spokes.size else by_qnr.iloc[:, :12]
radars = {"QNR, by scene": spokes.assign(mean=spokes.mean(axis=1)), "By score": by_index}
if by_qnr.size:
    report.figure(
        [plots.radar(table, title) for title, table in radars.items() if table.size],
        "**Our PRISMABench Fig. 5** has a spoke for each scene, of which we draw up to twelve, and "
        "one for their mean. **PRISMABench Fig. 1** has one for each score. Outward is better.",
    )
    report.table("places", by_qnr.T, "Places on the spokes, by QNR.", folded="Every scene's spoke")
    caption = "The mean over those of {names} that allow each score."
    report.score_table("scores", scores, caption, folded="The scores", names=found.scenes)

at_sites = by_qnr.T.groupby(sites, sort=False).mean()
uneven = (at_sites - at_sites.mean()).abs().reindex(columns=[SPECIALIST, *GENERALISTS])
uneven = uneven if len(uneven) > 1 else uneven[:0]
gaps = {name: effect(uneven[SPECIALIST] - uneven[name]) for name in GENERALISTS}
ours = ", and ".join(f"minus {name}'s is {gap.brief('+.2f')}" for name, gap in gaps.items())
three = by_qnr.reindex([SPECIALIST, *GENERALISTS])
measured = three.sum(skipna=False) if all(map(len, gaps.values())) else pd.Series()
is_specialist = all_of(*(gap.exceeds(0, matters=0.1) for gap in gaps.values()))
report.claim(
    "MF is a specialist, and R-PNN and ρ-PNN are generalists: its place varies more.",
    source="PRISMABench §4.3, Fig. 5",
    holds=is_specialist,
    **grounds(f"MF's unevenness {ours}.", measured, "all three, on at least two sites"),
)

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
report.figure(
    [plots.image(v["colour"], name, width=210) for name, v in ({"input": given} | outputs).items()],
    "**Our PRISMABench Fig. A.7.** {scene} in false colour, with {bands} as red, green and blue. "
    "Plants are bright in the near infrared, so with that as red they glow. All panels share one "
    "scale, so a colour cast is the method's own.",
    taken_from=scene,
    scene=scene.name,
    bands=[scene.band_label(band) for band in rgb],
)
verdicts = {True: "we find that too", False: "we find the opposite"}
report.sum_up(
    "The pictures show in which colours a method fails: the median method removes {visible:.0%} "
    "of the blurry input's error in visible light, and {infrared:.0%} in the infrared, which "
    "the sharp camera cannot see.",
    "Of the fine contrast between those two kinds of light, it restores {fine:.0%}.",
    "The paper also reads from a radar chart that one method, MF, is a specialist for a few "
    "scenes, and {verdict}.",
    visible=removed["visible"].mean,
    infrared=removed["SWIR"].mean,
    fine=fine.mean,
    verdict=verdicts.get(is_specialist, "this run cannot confirm that"),
)

# %% [markdown]
# **Read on.** [The next chapter](rank-collapse.ipynb) turns from pictures to ranks. The paper is
# [PRISMABench](../references.md#PRISMABench).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** What contrast do the truth, interpolation, and a [cube](../terms.md#Cube) with the
# PAN in every band restore? And what would the comparison with the input make of them?

# %% tags=["answer"]
with report.answer():
    known = studies.with_truth(scene)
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
