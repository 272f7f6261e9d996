"""HoloViews objects as HTML that needs no kernel and no network; `figures.js` brings it to life.

Each panel is a root of its own, so that the browser can wrap a row at any width.
"""

import base64
import html
import zlib
from itertools import islice
from typing import Any

import holoviews as hv
from bokeh.core.json_encoder import serialize_json
from bokeh.embed.util import OutputDocumentFor, standalone_docs_json
from bokeh.models import ColumnDataSource, CustomJS, CustomJSTickFormatter
from bokeh.models.widgets import Slider

from illposed._core.notation import spelled
from illposed.plots import style  # noqa: F401 (sets the backend)

_SHOW_FRAME = """
for (const {shown, frames, title, titles} of panels) {
  shown.forEach((source, n) => { source.data = {...frames[cb_obj.value][n].data} })
  if (title) title.text = titles[cb_obj.value]
}
"""


def embed(panels: Any, with_stills: bool = False) -> str:
    """Images of one size zoom together. All HoloMaps follow one slider."""
    groups = _groups(panels)
    listed = [panel for group in groups for panel in group]
    firsts = [panel.values()[0] if isinstance(panel, hv.HoloMap) else panel for panel in listed]
    figures = [hv.render(first, backend="bokeh") for first in firsts]
    leaders: dict[tuple, Any] = {}
    for first, figure in zip(firsts, figures, strict=True):
        if isinstance(first, hv.Image):
            leader = leaders.setdefault(first.bounds.lbrt(), figure)
            figure.x_range, figure.y_range = leader.x_range, leader.y_range
    maps = [pair for pair in zip(listed, figures, strict=True) if isinstance(pair[0], hv.HoloMap)]
    controls = [_slider(maps)] if maps and len(maps[0][0]) > 1 else []
    roots = [*figures, *controls]
    with OutputDocumentFor(roots):
        document = serialize_json(standalone_docs_json(roots))
    stills = [""] * len(figures)
    if with_stills:
        from illposed.plots.stills import still

        stills = list(map(still, figures))
    kinds = map(_kind, firsts, figures)
    cells = map('<div class="ip-{}" data-root="{.id}">{}</div>'.format, kinds, figures, stills)
    row = "".join(
        f'<div class="ip-group">{"".join(islice(cells, len(group)))}</div>'
        if group[1:]
        else next(cells)
        for group in groups
    )
    below = ""
    if controls:
        first = maps[0][0]
        place = f"{first.kdims[0].label}: {spelled(first.keys()[0])}, the first of {len(first)}."
        said = f'<small class="ip-still">{html.escape(place)}</small>'
        below = f'<div class="ip-slider" data-root="{controls[0].id}">{said}</div>'
    return (
        f'<ip-live data-packed="{packed(document.encode())}">'
        f'<div class="ip-panels">{row}</div>{below}</ip-live>'
    )


def packed(content: bytes) -> str:
    """As `illposedUnpack` reads it."""
    return base64.b64encode(zlib.compress(content)).decode()


def has_images(panels: Any) -> bool:
    rasters = [hv.Raster, hv.QuadMesh]
    return any(panel.traverse(specs=rasters) for group in _groups(panels) for panel in group)


def _kind(panel: Any, figure: Any) -> str:
    """A chart fills the width. A drawing has a fixed size like a picture, but suits any theme."""
    if figure.sizing_mode == "stretch_width":
        return "chart"
    return "picture" if has_images(panel) else "drawing"


def _groups(panels: Any) -> list[tuple]:
    given = list(panels) if isinstance(panels, list | tuple | hv.Layout) else [panels]
    return [item if isinstance(item, tuple) else (item,) for item in given]


def _slider(maps: list[tuple[hv.HoloMap, Any]]) -> Slider:
    panels = []
    for holomap, figure in maps:
        frames = [figure, *(hv.render(frame, backend="bokeh") for frame in holomap.values()[1:])]
        panels.append(
            {
                "shown": [renderer.data_source for renderer in figure.renderers],
                "frames": [
                    [ColumnDataSource(dict(r.data_source.data)) for r in f.renderers]
                    for f in frames
                ],
                "title": figure.title,
                "titles": [frame.title.text if frame.title else "" for frame in frames],
            }
        )
    first = maps[0][0]
    names = CustomJSTickFormatter(
        args={"names": list(map(spelled, first.keys()))}, code="return names[tick]"
    )
    slider = Slider(start=0, end=len(first) - 1, value=0, step=1, format=names, tooltips=False)
    slider.update(title=first.kdims[0].label, sizing_mode="stretch_width")
    slider.js_on_change("value", CustomJS(args={"panels": panels}, code=_SHOW_FRAME))
    return slider
