"""Charts of pandas tables and of effects. Axis labels come from the index and the columns."""

from collections.abc import Collection, Mapping
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from illposed._core.notation import spelled
from illposed.evidence import Effect
from illposed.plots.style import INK, MUTED, PALETTE, chart_options, colours, method_colour, titled

_DASHES = ("solid", "dashed", "dotted", "dotdash")  # for lines of one colour

_HOVER = {"tools": ["hover"], "hover_tooltips": [("", "@name"), ("value", "@x")]}


def lines(frame: pd.DataFrame, ylabel: str, title: str = "", **options: Any) -> hv.Overlay:
    """One line for each column, against the index.

    Args:
        frame: The name of its index labels the horizontal axis.
        ylabel: Labels the vertical one.
        title: Plain text.
        **options: HoloViews', such as `logy`.

    Examples:
        >>> report.figure(plots.lines(pd.DataFrame({"loss": [3, 2, 1]}), "loss", logy=True))
    """
    layers = []
    used: list[str] = []
    for name, colour in colours(frame.columns).items():
        series = frame[name].dropna()
        points = pd.DataFrame(
            {"x": series.index, "y": series.to_numpy(float), "name": spelled(name)}
        )
        dash = _DASHES[used.count(colour) % len(_DASHES)]
        used.append(colour)
        hover = {"tools": ["hover"], "hover_tooltips": [("", "@name"), ("x", "@x"), ("y", "@y")]}
        curve = hv.Curve(points, "x", ["y", "name"], label=titled(str(name)))
        layers.append(curve.opts(color=colour, line_dash=dash, line_width=2, **hover))
        if len(points) <= 12:
            layers.append(
                hv.Scatter(points, "x", "y", label=curve.label).opts(color=colour, size=5)
            )
    legend_rows = -(-frame.shape[1] // 3)
    settings = chart_options(title, 240 + 22 * legend_rows) | {"show_grid": True}
    settings["legend_limit"] = 2 * len(layers)
    if options.get("logx") and len(frame) <= 12:  # Bokeh crowds a short logarithmic axis
        settings["xticks"] = [(float(x), f"{x:g}") for x in frame.index]
        # A tick at the very end of the axis can be lost to rounding.
        settings["xlim"] = (frame.index.min() / 1.1, frame.index.max() * 1.1)
    settings |= {
        "xlabel": str(frame.index.name or ""),
        "ylabel": ylabel,
        "legend_position": "bottom",
    }
    return hv.Overlay(layers).opts(**settings | {"show_legend": frame.shape[1] > 1} | options)


def bars(values: pd.Series, title: str = "", marked: Collection = ()) -> hv.Bars:
    """Horizontal bars from the top down, with the `marked` ones standing out.

    Args:
        values: Its index names the bars, and its name the axis.
        title: Plain text.
        marked: Names in the index.

    Examples:
        >>> report.figure(plots.bars(pd.Series({"EXP": 4.1, "GSA": 3.0}, name="ERGAS")))
    """
    frame = pd.DataFrame({"name": values.index.map(spelled), "value": values.to_numpy(float)})
    frame["colour"], frame["alpha"] = zip(*_pens(values.index, marked).values(), strict=True)
    return hv.Bars(frame[::-1], "name", ["value", "colour", "alpha"]).opts(
        color="colour",
        fill_alpha="alpha",
        line_color=None,
        invert_axes=True,
        xlabel="",
        ylabel=str(values.name or ""),
        tools=["hover"],
        hover_tooltips=[("", "@name"), ("value", "@value")],
        **chart_options(title, 100 + 19 * len(frame)),
    )


def scatter(
    frame: pd.DataFrame,
    x: str,
    y: str,
    title: str = "",
    by: str = "",
    named: bool = False,
    diagonal: bool = False,
    **options: Any,
) -> hv.Overlay:
    """A point for each row, named by its index on hover, and coloured by the column `by`.

    Args:
        frame: The points.
        x: The column across.
        y: The column upward.
        title: Plain text.
        by: A column of group names.
        named: Write each point's name beside it.
        diagonal: Draw the line on which x equals y.
        **options: HoloViews'.

    Examples:
        >>> report.figure(plots.scatter(pd.DataFrame({"a": [1, 2], "b": [3, 5]}), "a", "b"))
    """
    groups = dict(list(frame.groupby(by, sort=False))) if by else {"": frame}
    layers = [
        hv.Scatter(
            pd.DataFrame(
                {
                    "x": part[x].to_numpy(float),
                    "y": part[y].to_numpy(float),
                    "name": list(map(spelled, part.index)),
                }
            ),
            "x",
            ["y", "name"],
            label=titled(str(name)),
        ).opts(
            color=colour,
            size=8 if len(frame) < 60 else 5,
            alpha=0.8,
            tools=["hover"],
            hover_tooltips=[("", "@name"), ("x", "@x"), ("y", "@y")],
        )
        for (name, part), colour in zip(groups.items(), colours(groups).values(), strict=True)
    ]
    settings = chart_options(title, 300 + 120 * named) | {"xlabel": x, "ylabel": y}
    ends = np.nanpercentile(frame[[x, y]].to_numpy(float), [0, 100]) if len(frame) else [0, 1]
    if diagonal:
        layers.append(hv.Curve((ends, ends), "x", "y").opts(color=MUTED, line_dash="dashed"))
    if named:
        texts = hv.Labels(
            (frame[x], frame[y], [f"\xa0\xa0{spelled(n)}" for n in frame.index]), vdims="t"
        )
        layers.append(texts.opts(text_align="left", text_font_size="11px", text_color=INK))
        settings["padding"] = ((0.05, 0.25), 0.05)
    return hv.Overlay(layers).opts(
        **settings
        | {"show_grid": True, "legend_position": "bottom", "show_legend": bool(by)}
        | options
    )


def heatmap(
    frame: pd.DataFrame, title: str = "", limits: tuple[float, float] = (-1, 1)
) -> hv.Overlay:
    """A matrix with its numbers written in, red for negative and blue for positive.

    Args:
        frame: The matrix, with its labels.
        title: Plain text.
        limits: The values at the ends of the colour scale.

    Examples:
        >>> report.figure(plots.heatmap(pd.DataFrame({"a": [1, 2, 3], "b": [3, 5, 4]}).corr()))
    """
    cells = [
        (spelled(c), spelled(r), float(frame.loc[r, c]))
        for r in frame.index[::-1]
        for c in frame.columns
    ]
    texts = [
        (c, r, "" if np.isnan(v) else f"{v:.2f}", "white" if abs(v) > 0.65 * limits[1] else "black")
        for c, r, v in cells
    ]
    colour = hv.HeatMap(cells, ["column", "row"], "value").opts(
        cmap="RdBu", clim=limits, tools=["hover"]
    )
    numbers = hv.Labels(texts, ["column", "row"], ["text", "ink"]).opts(
        text_font_size="10px", text_color="ink"
    )
    return (colour * numbers).opts(
        xlabel="", ylabel="", xrotation=45, **chart_options(title, 130 + 28 * len(frame))
    )


def radar(merit: pd.DataFrame, title: str = "") -> hv.Overlay:
    """One outline for each row, and one spoke for each column. Values run from 0 to 1, outward.

    Args:
        merit: The values, as `studies.merit` gives them.
        title: Plain text.

    Examples:
        >>> report.figure(plots.radar(pd.DataFrame([[1, 0.5, 0]], ["GSA"], ["a", "b", "c"])))
    """
    angles = np.pi / 2 - 2 * np.pi * np.arange(merit.shape[1]) / merit.shape[1]
    spokes = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    around = [*range(len(spokes)), 0]
    web = [level * spokes[around] for level in (0.2, 0.6, 1)] + [
        np.stack([0 * s, s]) for s in spokes
    ]
    layers = [hv.Path(web).opts(color=MUTED, line_width=0.7)]
    for name, colour in colours(merit.index).items():
        values = merit.loc[name].to_numpy(float)
        x, y = ((0.2 + 0.8 * values)[:, None] * spokes)[around].T  # the worst stays off the centre
        outline = hv.Curve(
            (x, y, values[around], [str(name)] * len(x)),
            "x",
            ["y", "merit", "name"],
            label=titled(str(name)),
        )
        tips = [("", "@name"), ("merit", "@merit")]
        layers.append(
            outline.opts(color=colour, line_width=2, tools=["hover"], hover_tooltips=tips)
        )
    places = spokes * [1.32, 1.16]
    names = [spelled(name).replace("-", "-\n", 1) for name in merit]  # narrow, to clear the web
    layers.append(
        hv.Labels((*places.T, names), vdims="text").opts(text_font_size="11px", text_color=INK)
    )
    size = {"responsive": False, "height": None, "frame_width": 330, "frame_height": 270}
    limits = {"xlim": (-1.65, 1.65), "ylim": (-1.35, 1.35), "xaxis": None, "yaxis": None}
    return hv.Overlay(layers).opts(**chart_options(title) | size | limits, legend_position="bottom")


def slopes(ranks: pd.DataFrame, title: str = "", marked: Collection = ()) -> hv.Overlay:
    """Each row's rank in the first column, joined to its rank in the second. Rank 1 is on top.

    Args:
        ranks: Two columns.
        title: Plain text.
        marked: The rows that stand out.

    Examples:
        >>> report.figure(plots.slopes(pd.DataFrame({"RR": [1, 2], "FR": [2, 1]}, ["A", "B"])))
    """
    places = ranks.rank(method="first")  # tied names must not be written over each other
    pens = _pens(ranks.index, marked)
    layers = [
        hv.Curve(([0, 1], row.to_numpy(float))).opts(
            color=pens[name][0], alpha=pens[name][1], line_width=2
        )
        for name, row in places.iterrows()
    ]
    for side, (x, align) in enumerate(((-0.04, "right"), (1.04, "left"))):
        names = hv.Labels(
            ([x] * len(ranks), places.iloc[:, side], list(map(spelled, ranks.index))), vdims="text"
        )
        layers.append(names.opts(text_align=align, text_font_size="11px", text_color=INK))
    axes = {"xlim": (-0.9, 1.9), "ylim": (0.3, len(ranks) + 0.7), "invert_yaxis": True}
    labels = {
        "xticks": list(enumerate(map(spelled, ranks.columns))),
        "xlabel": "",
        "ylabel": "rank",
    }
    return hv.Overlay(layers).opts(
        **chart_options(title, 110 + 17 * len(ranks)), **axes, **labels, show_legend=False
    )


def _pens(names: pd.Index, marked: Collection) -> dict[Any, tuple[str, float]]:
    """Colour and opacity. Methods keep their colours, so among them the unmarked are pale."""
    if not any(map(method_colour, names)):
        return {name: (PALETTE[name in marked], 1.0) for name in names}
    pale = {name for name in names if len(marked) and name not in marked}
    return {name: (colour, 0.3 if name in pale else 1.0) for name, colour in colours(names).items()}


def forest(
    effects: Mapping[str, Effect],
    label: str,
    title: str = "",
    *,
    threshold: float | None = None,
    logx: bool = False,
) -> hv.Overlay:
    """A row for each effect: a dot for each site or other unit, their mean, and its interval.

    Args:
        effects: By their names.
        label: The axis's.
        title: Plain text.
        threshold: Where a dashed line is drawn.
        logx: Use a logarithmic axis, as suits ratios.

    Examples:
        >>> report.figure(plots.forest({"mine": evidence.effect({"a": 1, "b": 2})}, "gain"))
    """
    layers, reached = [], []
    if threshold is not None:
        layers.append(hv.VLine(threshold).opts(color=INK, line_dash="dashed", line_width=1))
        reached.append(threshold)
    for row, (name, effect) in enumerate(effects.items()):
        colour = method_colour(name) or PALETTE[0]
        points = [(x, row - 0.25, str(unit)) for unit, x in effect.values.items()]
        dots = hv.Scatter(points, "x", ["y", "name"])
        layers.append(dots.opts(color=colour, size=5, alpha=0.45, **_HOVER))
        if effect.interval:
            layers.append(hv.Curve((effect.interval, [row, row]), "x", "y").opts(color=colour))
        centre = hv.Scatter([(effect.mean, row, f"{name}, pooled")], "x", ["y", "name"])
        layers.append(centre.opts(color=colour, size=12, marker="diamond", **_HOVER))
        reached += [*effect.values, *(effect.interval or ())]
    return hv.Overlay(layers).opts(
        **chart_options(title, 90 + 26 * len(effects)),
        **_axis(reached, logx),
        ylim=(-0.7, len(effects) - 0.5),
        invert_yaxis=True,
        yticks=[(row, titled(str(name))) for row, name in enumerate(effects)],
        xlabel=titled(label),
        ylabel="",
        show_grid=True,
        show_legend=False,
    )


def _axis(values: list[float], logx: bool) -> dict:
    """Limits that hold the threshold too, which as an annotation would not stretch them."""
    logx = logx and min(values) > 0 and max(values) > 2 * min(values)  # else it has too few ticks
    low, high = np.log([min(values), max(values)]) if logx else (min(values), max(values))
    margin = 0.06 * (high - low) or 0.1
    limits = np.array([low - margin, high + margin])
    if not logx:
        return {"xlim": tuple(limits)}
    step = (high - low) / 5  # counted from a ratio of 1, so that it has a tick
    places = step * np.arange(np.ceil(low / step), high / step + 0.01)
    ticks = sorted({float(f"{x:.2g}") for x in np.exp(places)})
    return {"xlim": tuple(np.exp(limits)), "logx": True, "xticks": [(x, f"{x:g}") for x in ticks]}
