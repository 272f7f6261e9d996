"""The table of quality indices.

An index is measured by a `Meter`, which sees the fused cube one `Piece` after another. So a
cube of any size is scored in little memory, and in a single pass over its file.
"""

from collections.abc import Callable
from dataclasses import dataclass

from illposed.errors import unknown
from illposed.pansharpening.indices import no_reference, with_reference
from illposed.pansharpening.indices.piece import Meter, Setting

RR, FR = "RR", "FR"


@dataclass(frozen=True)
class Index:
    """RR indices need the truth; FR indices need only the two observations.

    Indices that name the same `meter` share one pass.
    """

    name: str
    label: str
    protocol: str
    higher_is_better: bool
    citation: str
    meters: tuple[Callable[[Setting], Meter], ...]


_SPECTRAL, _SPATIAL = no_reference.SpectralDistortion, no_reference.SpatialDistortion
_CORRELATION = no_reference.CorrelationDistortion

INDICES = {
    index.name: index
    for index in (
        Index("ERGAS", "ERGAS", RR, False, "Wald 2002", (with_reference.Ergas,)),
        Index("SAM", "SAM", RR, False, "Yuhas et al. 1992", (with_reference.SpectralAngle,)),
        Index("Q2n", "Q2ⁿ", RR, True, "Garzelli and Nencini 2009", (with_reference.Quality,)),
        Index("D_lambda", "D_λ", FR, False, "Khan et al. 2009", (_SPECTRAL,)),
        Index("D_s", "D_s", FR, False, "Alparone et al. 2018", (_SPATIAL,)),
        Index("QNR", "QNR", FR, True, "Alparone et al. 2008", (_SPECTRAL, _SPATIAL)),
        Index("D_rho", "D_ρ", FR, False, "Scarpa and Ciotola 2022", (_CORRELATION,)),
        Index("D_rho_PAN", "D_ρ^PAN", FR, False, "PRISMABench", (_CORRELATION,)),
    )
}


def find_index(name: str) -> Index:
    """The index of that name or label, in any letter case."""
    for index in INDICES.values():
        if str(name).strip().casefold() in (index.name.casefold(), index.label.casefold()):
            return index
    raise unknown("index", str(name), list(INDICES))


def names(protocol: str) -> list[str]:
    return [index.name for index in INDICES.values() if index.protocol == protocol]
