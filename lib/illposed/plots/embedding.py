"""HoloViews objects as HTML that needs no kernel and no network; `figures.js` brings it to life.

A picture is a plain image. Any other panel is a Bokeh root of its own, so that the browser can wrap
a row at any width.
"""

import base64
import html
import json
import zlib
from typing import Any

import holoviews as hv
from bokeh.core.json_encoder import serialize_json
from bokeh.embed.util import OutputDocumentFor, standalone_docs_json

from illposed._core.notation import spelled
from illposed.plots import pictures


def embed(panels: Any, with_stills: bool = False) -> str:
    """All HoloMaps follow one slider."""
    roots: list[Any] = []
    maps: list[hv.HoloMap] = []

    def shown(panel: Any) -> str:
        if isinstance(panel, tuple):
            return f'<div class="ip-group">{"".join(map(shown, panel))}</div>'
        if isinstance(panel, hv.HoloMap):
            maps.append(panel)
            first, *later = map(shown, panel.values())
            frames = "".join(f"<div hidden>{frame}</div>" for frame in later)
            return f'<div class="ip-frames"><div>{first}</div>{frames}</div>'
        if pictures.is_picture(panel):
            return f'<div class="ip-picture">{pictures.as_html(panel)}</div>'
        roots.append(plot := hv.render(panel, backend="bokeh"))
        still = _still(plot) if with_stills else ""
        return f'<div class="ip-{_kind(panel, plot)}" data-root="{plot.id}">{still}</div>'

    content = f'<div class="ip-panels">{"".join(map(shown, _listed(panels)))}</div>'
    if maps and len(maps[0]) > 1:
        content += _slider(maps[0].kdims[0].label, list(map(spelled, maps[0].keys())))
    if not roots:
        return f"<ip-live>{content}</ip-live>"
    with OutputDocumentFor(roots):
        document = serialize_json(standalone_docs_json(roots))
    return f'<ip-live data-packed="{packed(document.encode())}">{content}</ip-live>'


def packed(content: bytes) -> str:
    """As `illposedUnpack` reads it."""
    return base64.b64encode(zlib.compress(content)).decode()


def has_images(panels: Any) -> bool:
    return any(
        has_images(panel)
        if isinstance(panel, tuple)
        else panel.traverse(specs=[hv.Raster, hv.QuadMesh])
        for panel in _listed(panels)
    )


def _listed(panels: Any) -> list[Any]:
    return list(panels) if isinstance(panels, list | tuple | hv.Layout) else [panels]


def _still(plot: Any) -> str:
    from illposed.plots.stills import still  # Matplotlib is slow to import

    return still(plot)


def _kind(panel: Any, plot: Any) -> str:
    """A chart fills the width. It and a drawing are inverted for a dark theme; a raster is not."""
    if plot.sizing_mode == "stretch_width":
        return "chart"
    return "raster" if has_images(panel) else "drawing"


def _slider(label: str, names: list[str]) -> str:
    return (
        f'<label class="ip-steps"><input type="range" max="{len(names) - 1}" value="0" '
        f'autocomplete="off" data-names="{html.escape(json.dumps(names))}">'
        f"<span>{html.escape(label)}: <output>{html.escape(names[0])}</output></span></label>"
    )
