"""The picture and the words that stand for a live chart in print, and wherever no script runs."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from textwrap import fill
from typing import Any

import matplotlib as mpl
import numpy as np
from bokeh import models
from bokeh.models.annotations.geometry import Span
from bokeh.models.renderers.glyph_renderer import GlyphRenderer
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from illposed.plots.pictures import image_tag
from illposed.plots.style import INK, MUTED

_WIDTH = 440  # pixels: half of a page's column
_POINT = 0.75  # of a pixel
_MARKERS = {"square": "s", "triangle": "^", "inverted_triangle": "v", "hex": "h", "diamond": "d"}
_MOST_SERIES = 12  # in words
_UNNEEDED = re.compile(r'font-family: [^;"]*;? ?|(?<=<g) id="[^"]*"| transform="rotate\(-0 [^"]*"')
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "illposed",  # the same chart gives the same bytes
    "font.family": "DejaVu Sans",
    "font.size": 8,
    "text.parse_math": False,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}


@dataclass(frozen=True)
class _Layer:
    plot: Any
    glyph: Any
    data: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        """A property of the glyph: a column, perhaps as colours, or one value for all."""
        spec = getattr(self.glyph, name)
        column = getattr(spec, "field", spec)
        if not (isinstance(column, str) and column in self.data):
            return getattr(spec, "value", spec)
        if isinstance(mapper := getattr(spec, "transform", None), models.ContinuousColorMapper):
            shares = Normalize(mapper.low, mapper.high)(np.asarray(self.data[column], float))
            return ListedColormap(list(mapper.palette))(shares)
        return np.asarray(self.data[column])

    def place(self, axis: str) -> np.ndarray:
        factors = getattr(getattr(self.plot, f"{axis}_range"), "factors", None)
        return np.array([factors.index(v) for v in self[axis]]) if factors else self[axis]

    def each(self, *names: str) -> Any:
        return zip(*np.broadcast_arrays(*(np.atleast_1d(self[n]) for n in names)), strict=True)


def can_draw(plot: Any) -> bool:
    """Whether it holds only what the charts of `illposed.plots` do."""
    return isinstance(plot, models.Plot) and all(
        type(layer.glyph) in _DRAW for layer in _layers(plot)
    )


def as_svg(plot: Any) -> bytes:
    height = plot.height or plot.frame_height + 110
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(width_of(plot) / 96, height / 96), layout="constrained")
        axes = figure.subplots()
        drawn = {id(layer.glyph): _DRAW[type(layer.glyph)](axes, layer) for layer in _layers(plot)}
        for span in sorted(plot.select(Span), key=attrgetter("dimension", "location")):
            rule = axes.axhline if span.dimension == "width" else axes.axvline
            rule(span.location, color=span.line_color, lw=_POINT, ls=_dashes(span.line_dash))
        for name in "xy":
            _set_axis(axes, plot, name)
        figure.suptitle(fill(title_of(plot), 58), x=0.01, ha="left", size=8.5, weight="bold")
        if keys := _legend(plot):
            marks = [drawn[id(renderer.glyph)] for renderer in keys.values()]
            columns = min(3, max(1, 66 // (6 + max(map(len, keys)))))
            figure.legend(marks, list(keys), loc="outside lower left", ncols=columns, frameon=False)
        file = io.BytesIO()
        unnamed = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(file, format="svg", metadata=unnamed, transparent=True)
    return _shortened(file.getvalue().decode()).encode()


def _shortened(svg: str) -> str:
    """Half the bytes: one font for all text, no names for groups, and a hundredth of a point."""

    def tag(found: re.Match) -> str:
        return re.sub(r"(\.\d\d)\d+", r"\1", _UNNEEDED.sub("", found[0]))

    svg = re.sub(r"<[^>]*>", tag, " ".join(svg[svg.index("<svg") :].split()).replace("> <", "><"))
    return svg.replace("<svg ", '<svg font-family="DejaVu Sans, Arial, sans-serif" ', 1)


def width_of(plot: Any) -> int:
    """A matrix of many columns needs the whole column of the page for its numbers."""
    return _WIDTH * (2 if len(getattr(plot.x_range, "factors", ())) > 10 else 1)


def title_of(plot: Any) -> str:
    return getattr(getattr(plot, "title", None), "text", "")


def labels_of(plot: Any) -> list[str]:
    """Of the vertical axis, then of the horizontal one."""
    return [a.axis_label for a in (*plot.yaxis, *plot.xaxis) if a.visible and a.axis_label]


def in_words(plot: Any) -> str:
    names = {id(renderer.glyph): name for name, renderer in _legend(plot).items()}
    layers = _layers(plot)
    shown = [each for each in layers if id(each.glyph) in names] or layers[:1]
    series = [
        f"{names.get(id(each.glyph), 'The values')}: {words}"
        for each in shown[:_MOST_SERIES]
        if (words := _values_in_words(each))
    ]
    texts = [str(t) for e in layers if isinstance(e.glyph, models.Text) for t in e["text"]]
    heading = ", ".join(filter(None, [title_of(plot), " against ".join(labels_of(plot))]))
    labelled = [f"It is labelled {', '.join(filter(None, texts[:60]))}"] if texts else []
    return ". ".join([f"A chart: {heading}" if heading else "A chart", *series, *labelled]) + "."


def _values_in_words(layer: _Layer) -> str:
    if isinstance(layer.glyph, models.HBar):
        return ", ".join(f"{name} {value:.3g}" for name, value in [*layer.each("y", "right")][::-1])
    if not layer.plot.xaxis[0].visible or not isinstance(layer.glyph, models.Line | models.Scatter):
        return ""
    x, y = (np.asarray(layer.place(axis), float) for axis in "xy")
    x, y = (values[np.isfinite(x + y)] for values in (x, y))
    if not len(x):
        return ""
    if isinstance(layer.glyph, models.Line):
        return f"from {y[0]:.3g} at {x[0]:.4g} to {y[-1]:.3g} at {x[-1]:.4g}"
    upward = f", and {y.min():.3g} to {y.max():.3g} up" if layer.plot.yaxis[0].axis_label else ""
    return f"{len(x)} marks, {x.min():.3g} to {x.max():.3g} across{upward}"


def _layers(plot: Any) -> list[_Layer]:
    drawn: Any = (r for r in plot.renderers if isinstance(r, GlyphRenderer))
    return [_Layer(plot, renderer.glyph, renderer.data_source.data) for renderer in drawn]


def _legend(plot: Any) -> dict[str, Any]:
    items = [item for legend in plot.legend if legend.visible for item in legend.items]
    return {i.label.value: i.renderers[0] for i in items if getattr(i.label, "value", None)}


def _set_axis(axes: Any, plot: Any, name: str) -> None:
    theirs, ours = getattr(plot, f"{name}axis")[0], getattr(axes, f"{name}axis")
    span = getattr(plot, f"{name}_range")
    if isinstance(getattr(plot, f"{name}_scale"), models.LogScale):
        axes.set(**{f"{name}scale": "log"})
        ours.set_minor_locator(NullLocator())
        ours.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    else:
        ours.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    if factors := getattr(span, "factors", None):
        ours.set_ticks(range(len(factors)), factors)
        limits = (-0.5, len(factors) - 0.5)
    else:
        if ticks := list(getattr(theirs.ticker, "ticks", ())):
            texts = theirs.major_label_overrides
            ours.set_ticks(ticks, [texts.get(tick, f"{tick:g}") for tick in ticks])
        limits = (span.start, span.end)
    if np.isfinite(limits).all() and limits[0] != limits[1]:
        axes.set(**{f"{name}lim": limits})
    if name == "x" and isinstance(theirs.major_label_orientation, float):
        mpl.artist.setp(ours.get_ticklabels(), rotation=45, ha="right", rotation_mode="anchor")
    ours.set_label_text(fill(theirs.axis_label or "", 52 if name == "x" else 40))
    ours.set_visible(theirs.visible)
    axes.spines["bottom" if name == "x" else "left"].set_visible(theirs.visible)
    if getattr(plot, f"{name}grid")[0].grid_line_color:
        ours.grid(color="#e5e5e5", lw=0.6)


def _dashes(pattern: Any) -> Any:
    return (0, tuple(length / 2 for length in pattern)) if pattern else "-"


def _line(axes: Any, layer: _Layer) -> Any:
    pen = {"color": layer["line_color"], "alpha": layer["line_alpha"]}
    pen |= {"lw": _POINT * layer["line_width"], "ls": _dashes(layer["line_dash"])}
    return axes.plot(layer.place("x"), layer.place("y"), **pen)[0]


def _lines(axes: Any, layer: _Layer) -> None:
    for x, y in zip(layer.data["xs"], layer.data["ys"], strict=True):
        axes.plot(x, y, color=layer["line_color"], lw=_POINT * layer["line_width"])


def _marks(axes: Any, layer: _Layer) -> Any:
    pen = {"color": layer["fill_color"], "alpha": layer["fill_alpha"], "mew": 0}
    pen |= {"marker": _MARKERS.get(layer["marker"], "o"), "ms": _POINT * layer["size"]}
    return axes.plot(layer.place("x"), layer.place("y"), ls="", **pen)[0]


def _bars(axes: Any, layer: _Layer) -> Any:
    pens = [mpl.colors.to_rgba(*pen) for pen in layer.each("fill_color", "fill_alpha")]
    return axes.barh(layer.place("y"), layer["right"], color=pens)


def _cells(axes: Any, layer: _Layer) -> Any:
    return axes.bar(layer.place("x"), 1, 1, layer.place("y") - 0.5, color=layer["fill_color"])


def _texts(axes: Any, layer: _Layer) -> None:
    size = _POINT * 0.9 * float(layer["text_font_size"].removesuffix("px"))
    rows = zip(layer.place("x"), layer.place("y"), layer.each("text", "text_color"), strict=True)
    for x, y, (text, colour) in rows:
        axes.text(x, y, text, color=colour, size=size, ha=layer["text_align"], va="center")


_DRAW: dict[type, Any] = {
    models.Line: _line,
    models.MultiLine: _lines,
    models.Scatter: _marks,
    models.HBar: _bars,
    models.Rect: _cells,
    models.Text: _texts,
}


def still(plot: Any) -> str:
    """HTML for a Bokeh plot. It is empty for a plot of a kind that `illposed.plots` never makes."""
    with suppress(AttributeError, KeyError, TypeError, ValueError):  # a reader's options may be any
        if can_draw(plot):
            name = " ".join([title_of(plot), *labels_of(plot)])
            name = re.sub(r"\W+", "-", name.lower(), flags=re.ASCII).strip("-")[:80] or "chart"
            image = image_tag("svg+xml", as_svg(plot), in_words(plot), width_of(plot))
            return f'<div class="ip-still" data-name="{name}">{image}</div>'
    return ""
