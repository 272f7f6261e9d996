"""What all figures share."""

import zlib
from collections.abc import Iterable
from functools import cache
from itertools import cycle
from typing import Any

import holoviews as hv
import holoviews.plotting.bokeh  # registers the backend, without the notebook extension's output

from illposed._core.notation import spelled

hv.Store.set_current_backend("bokeh")

# Okabe and Ito's colours, which colour-blind readers can tell apart, then darker companions.
PALETTE = [
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#333333",
    "#882255",
    "#999933",
    "#8c8c8c",
]
INK, MUTED = "#1f2733", "#b4bcc6"


# For the methods, in the order of their tables: neighbours, which are of one family, differ most.
_OF_FUSION = (
    "#8c8c8c", "#d55e00", "#0072b2", "#7b3294", "#808000", "#009e73", "#e7298a", "#56b4e9",
    "#8c510a", "#f4a6a0", "#882255", "#e69f00", "#2b3a8f", "#66c61c", "#00a5b5", "#cc79a7",
    "#556677", "#b39ddb", "#7fcdbb", "#c21717", "#7a5cff", "#c8a47e", "#005a46", "#a01a58",
    "#b8a000",
)  # fmt: skip
_OF_RECOVERY = (
    "#009e73", "#8c510a", "#808000", "#0072b2", "#56b4e9", "#7b3294", "#d55e00", "#e69f00",
    "#2b3a8f", "#cc79a7", "#c21717", "#00a5b5",
)  # fmt: skip
_OF_YOURS = ("#ff00c8", "#00c2ff", "#4b0082", "#ff6f61", "#3d9970", "#85144b", "#b5651d")


@cache
def method_colours() -> dict[str, str]:
    from illposed import pansharpening, recovery

    fusions = dict(zip(pansharpening.METHODS, cycle(_OF_FUSION)))
    recoveries = dict(zip(recovery.METHODS, cycle(_OF_RECOVERY)))
    return fusions | recoveries | {"the truth": "#000000", "Floor": "#8c8c8c"}


def method_colour(name: Any) -> str | None:
    """A variant, such as "U-Net, longer", has the colour of its method."""
    return method_colours().get(str(name).partition(",")[0])


def colours(names: Iterable[Any]) -> dict[Any, str]:
    """A method has one colour everywhere; among methods, so has a reader's own."""
    known = {name: method_colour(name) for name in names}
    if not any(known.values()):
        return dict(zip(known, cycle(PALETTE)))
    result: dict[Any, str] = {}
    for name, colour in known.items():
        first = zlib.crc32(str(name).encode()) % len(_OF_YOURS)
        yours = _OF_YOURS[first:] + _OF_YOURS[:first]
        result[name] = colour or next((c for c in yours if c not in result.values()), yours[0])
    return result


def finish(plot: Any, _: Any) -> None:
    """A HoloViews hook for what its options do not reach."""
    figure = plot.state
    figure.toolbar.logo, figure.toolbar.autohide = None, True
    figure.toolbar.active_scroll = None  # the wheel scrolls the page until its tool is chosen
    figure.toolbar.active_drag = figure.toolbar.active_multi = None  # and so does a swipe
    figure.outline_line_color = figure.border_fill_color = figure.background_fill_color = None
    if figure.frame_width:  # the frame sets the size, and Bokeh warns of a fixed size without one
        figure.sizing_mode = None
    if figure.title:
        figure.title.update(text_font_size="12px", text_font_style="bold", text_color=INK)
    for axis in figure.axis:
        axis.axis_label = spelled(axis.axis_label or "")
        axis.update(axis_label_text_font_style="normal", axis_label_text_font_size="12px")
        axis.update(axis_line_color=MUTED, major_tick_line_color=MUTED, minor_tick_line_color=None)
    for legend in figure.legend:
        legend.update(label_text_font_size="11px", border_line_color=None, padding=0, spacing=6)
        legend.update(ncols=min(3, max(1, len(legend.items))), location="left", margin=4)


def titled(text: str) -> str:
    """HoloViews fills in braces, and Bokeh reads $$ as TeX; a title is plain text."""
    return spelled(text).replace("{", "(").replace("}", ")").replace("$$", "$ $")


def chart_options(title: str, height: int = 320) -> dict[str, Any]:
    return {
        "title": titled(title),
        "responsive": True,
        "height": height,
        "toolbar": "above",
        "hooks": [finish],
    }
