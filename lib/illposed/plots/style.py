"""What all figures share."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import holoviews as hv
import holoviews.plotting.bokeh  # registers the backend, without the notebook extension's output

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


def colours(names: Iterable[Any]) -> dict[Any, str]:
    return dict(zip(names, cycle(PALETTE), strict=False))


def finish(plot: Any, _: Any) -> None:
    """A HoloViews hook for what its options do not reach."""
    figure = plot.state
    figure.toolbar.logo, figure.toolbar.autohide = None, True
    figure.toolbar.active_scroll = None  # the wheel scrolls the page until its tool is chosen
    figure.outline_line_color = None
    if figure.frame_width:  # the frame sets the size, and Bokeh warns of a fixed size without one
        figure.sizing_mode = None
    if figure.title:
        figure.title.update(text_font_size="12px", text_font_style="bold", text_color=INK)
    for axis in figure.axis:
        axis.update(axis_label_text_font_style="normal", axis_label_text_font_size="12px")
        axis.update(axis_line_color=MUTED, major_tick_line_color=MUTED, minor_tick_line_color=None)
    for legend in figure.legend:
        legend.update(label_text_font_size="11px", border_line_color=None, padding=0, spacing=6)
        legend.update(ncols=min(3, max(1, len(legend.items))), location="left", margin=4)


def titled(text: str) -> str:
    """HoloViews fills in braces, and Bokeh reads $$ as TeX; a title is plain text."""
    return text.replace("{", "(").replace("}", ")").replace("$$", "$ $")


def chart_options(title: str, height: int = 320) -> dict[str, Any]:
    return {
        "title": titled(title),
        "responsive": True,
        "height": height,
        "toolbar": "above",
        "hooks": [finish],
    }
