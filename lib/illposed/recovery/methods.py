"""The table of recovery methods, and how the networks among them are built."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from illposed.errors import InputError, unknown
from illposed.recovery.networks.frame import Frame, Shape
from illposed.recovery.networks.restormer import Restormer
from illposed.recovery.networks.trust import Trust
from illposed.recovery.networks.unet import TransUNet, UNet


@dataclass(frozen=True)
class Method:
    name: str
    is_network: bool
    citation: str


METHODS = {
    method.name: method
    for method in (
        Method("Ridge", False, "Hoerl and Kennard 1970"),
        Method("OMP", False, "Pati et al. 1993"),
        Method("FISTA", False, "Beck and Teboulle 2009"),
        Method("U-Net", True, "Ronneberger et al. 2015"),
        Method("TransUNet", True, "Chen et al. 2021"),
        Method("Restormer", True, "Zamir et al. 2022"),
        Method("TRUST-literal", True, "TRUST, with bilinear skips"),
        Method("TRUST-linear", True, "TRUST, with this project's linear skips"),
        Method("Unrolled", True, "this project"),
    )
}


@dataclass(frozen=True)
class Design:
    """The size of a network: `channels` at its finest scale, and a transformer's depth and width.

    `skips`, `gate` and `pretrained` concern TRUST alone. `pretrained` names a ViT or its folder,
    which then sets the width; with `load_weights` off it lends only its sizes.
    """

    channels: int = 8
    depth: int = 2
    width: int = 256
    skips: int = 3
    gate: bool = True
    pretrained: str = ""
    load_weights: bool = True

    def __post_init__(self) -> None:
        if self.channels < 2 or self.channels % 2:
            raise InputError(f"channels must be an even number of at least 2, not {self.channels}.")
        if self.depth < 0 or self.width < 1 or not 0 <= self.skips <= 3:
            raise InputError(f"depth must be 0 or more, width above 0 and skips 0 to 3: {self}.")


def find_method(name: str) -> Method:
    """The method of that name, in any letter case."""
    for method in METHODS.values():
        if method.name.casefold() == str(name).strip().casefold():
            return method
    raise unknown("recovery method", name, METHODS)


def build_network(
    name: str,
    shapes: tuple[Shape, Shape],
    aligned: bool,
    design: Design,
    encoder: dict[str, Any] | None = None,
) -> Frame:
    """An untrained network from y to x. `encoder` holds the sizes of a pretrained ViT."""
    body: nn.Module
    if name == "U-Net":
        body = UNet(*shapes, design.channels)
    elif name == "TransUNet":
        body = TransUNet(*shapes, design.channels, design.depth)
    elif name == "Restormer":
        body = Restormer(*shapes, design.channels, design.depth)
    else:
        width = encoder["hidden_size"] if encoder else design.width
        sizes = (design.channels, design.depth, width)
        body = Trust(*shapes, *sizes, name == "TRUST-literal", design.skips, design.gate, encoder)
    return Frame(body, *shapes, aligned)
