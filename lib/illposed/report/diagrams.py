"""Diagrams of boxes and arrows, and that of TRUST with the shapes of one network."""

import html
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from illposed.recovery.networks.frame import Frame
from illposed.recovery.networks.trust import Trust
from illposed.report import prose
from illposed.report.display import publish

_SIZE, _PITCH = np.array([126, 50]), np.array([150, 92])  # of a box, and from one to the next


def diagram(
    boxes: Mapping[str, tuple[float, float, str]], paths: Sequence[Sequence[str]], caption: str
) -> None:
    """Boxes on a grid, joined by arrows. Those where a path only begins or only ends are grey.

    Args:
        boxes: For each name, its column, its row and a second line of text.
        paths: Names to join, in the order of the arrows.
        caption: Markdown.

    Examples:
        >>> report.diagram({"y": (0, 0, "data"), "x": (1, 0, "image")}, [["y", "x"]], "A method.")
    """
    corners = {name: _PITCH * box[:2] for name, box in boxes.items()}
    arrows = [pair for path in paths for pair in pairwise(path)]
    inner = {start for start, _ in arrows} & {end for _, end in arrows}
    parts = []
    for name, (left, top) in corners.items():
        text = f'<text text-anchor="middle" x="{left + _SIZE[0] / 2:g}" y='
        parts.append(
            f'<rect x="{left:g}" y="{top:g}" width="{_SIZE[0]}" height="{_SIZE[1]}" rx="6" '
            f'fill="{"#0072b22a" if name in inner else "#8888882a"}"/>'
            f'{text}"{top + 21:g}">{html.escape(name)}</text>'
            f'{text}"{top + 39:g}" font-size="11">{html.escape(boxes[name][2])}</text>'
        )
    for start, end in arrows:
        way = corners[end] - corners[start]
        inside = way / (abs(way) / (_SIZE / 2)).max()  # from a box's middle to its edge
        ends = (*(corners[start] + _SIZE / 2 + inside), *(corners[end] + _SIZE / 2 - inside))
        line = "M{:.0f} {:.0f}L{:.0f} {:.0f}".format(*ends)
        parts.append(f'<path d="{line}" stroke="currentColor" marker-end="url(#ip-tip)"/>')
    width, height = np.max([*corners.values()], axis=0) + _SIZE
    words = "A diagram: " + "; ".join(", then ".join(path) for path in paths)
    publish(
        '<figure class="ip-figure"><div class="ip-scroll"><svg class="ip-diagram" role="img" '
        f'aria-label="{html.escape(words)}" viewBox="0 0 {width:g} {height:g}" fill="currentColor">'
        '<marker id="ip-tip" orient="auto" markerWidth="7" markerHeight="6" refX="7" refY="3">'
        f'<path d="M0 0L7 3L0 6z"/></marker>{"".join(parts)}</svg></div>'
        f"<figcaption>{prose.markdown(caption)}</figcaption></figure>",
        words,
    )


@torch.no_grad()
def show_network(network: Frame, y: Tensor) -> None:
    """The encoder runs to the right and the decoder back to the left, with the skips between.

    Args:
        network: A TRUST, as `model.module`.
        y: An (N, C, H, W) tensor of measurements, which sets the shapes.

    Examples:
        >>> network = recovery.untrained(task, "TRUST-literal", recovery.Design())
        >>> report.show_network(network, task.test.y)
    """
    body = network.body
    assert isinstance(body, Trust)
    z = network.prepare(y[:1])
    last, layers, _ = body.encode(z)
    tokens = f"{last.shape[1] - 1} × {last.shape[2]}"
    taps = {0: "patches → tokens"}  # the boxes from which a skip can leave, by their last layer
    for first, final in pairwise(sorted({0, body.sources[2], body.sources[1], len(layers) - 1})):
        taps[final] = (
            f"attention {final}" if final == first + 1 else f"attention {first + 1}–{final}"
        )
    upper = {"measurement y": _shape(y)} | dict.fromkeys(taps.values(), tokens)
    upper["pooling"] = _shape(body.pool(last))
    *stages, output = body.decode(z)
    lower = {f"decoder stage {n}": _shape(stage) for n, stage in enumerate(stages, 1)}
    lower["estimate x̂"] = _shape(output)
    right = max(len(upper), len(lower)) - 1
    boxes = {
        name: (n * right / (len(upper) - 1), 0.0, shape)
        for n, (name, shape) in enumerate(upper.items())
    }
    boxes |= {name: (right - n, 1.3, shape) for n, (name, shape) in enumerate(lower.items())}
    skips = [(taps[body.sources[int(n)]], f"decoder stage {int(n) + 1}") for n in body.skips]
    caption = (
        "**Our TRUST Fig. 2**, for the network of this run. The encoder is on top and the decoder "
        "below, and the arrows into its later stages are the skips. Sizes are channels × rows × "
        "columns, or the number of tokens × their length."
    )
    diagram(boxes, [[*upper, *lower], *skips], caption)


def _shape(batch: Tensor) -> str:
    return " × ".join(map(str, batch.shape[1:]))
