"""The table of quality indices.

An index is measured by a `Meter`, which sees the fused cube one `Piece` after another. So a
cube of any size is scored in little memory, and in a single pass over its file.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from illposed._core import user_code
from illposed._core.errors import unknown
from illposed.io import guards
from illposed.pansharpening.indices import no_reference, on_request, with_reference
from illposed.pansharpening.indices.piece import Meter, Setting
from illposed.pansharpening.scene import Scene

RR, FR = "RR", "FR"
_OTHER_COLUMNS = ("steps", "converged", "seconds", "pretrained", "simulated")  # in tables of scores


def _all_alike(scene: Scene) -> str:
    return "the pixels that it counts are missing or all alike."


@dataclass(frozen=True)
class Index:
    """RR indices need the truth; FR indices need only the two observations.

    Indices that name the same meter share one pass. The value is the one that a meter gives under
    the index's name, or what `combine` makes of them all. A reader's index has `code` instead.
    """

    name: str
    label: str
    protocol: str
    higher_is_better: bool
    citation: str
    meters: tuple[Callable[[Setting], Meter], ...]
    combine: Callable[[Mapping[str, float]], float] | None = None
    why_undefined: Callable[[Scene], str] = _all_alike
    code: str | Callable | None = None
    unit: str = ""

    def allows(self, scene: Scene) -> bool:
        return self.protocol == FR or scene.reference is not None


AnyIndex = str | Callable | Index  # a name, FILE.py:NAME, a function or an entry

_SPECTRAL, _SPATIAL = no_reference.SpectralDistortion, no_reference.SpatialDistortion
_CORRELATION = no_reference.CorrelationDistortion

INDICES = {
    index.name: index
    for index in (
        Index("ERGAS", "ERGAS", RR, False, "Wald 2002", (with_reference.Ergas,)),
        Index(
            "SAM",
            "SAM",
            RR,
            False,
            "Yuhas et al. 1992",
            (with_reference.SpectralAngle,),
            unit="degrees",
        ),
        Index("Q2n", "Q2ⁿ", RR, True, "Garzelli and Nencini 2009", (with_reference.Quality,)),
        Index("D_lambda", "D_λ", FR, False, "Khan et al. 2009", (_SPECTRAL,)),
        Index("D_s", "D_s", FR, False, "Alparone et al. 2018", (_SPATIAL,)),
        Index(
            "QNR", "QNR", FR, True, "Alparone et al. 2008", (_SPECTRAL, _SPATIAL), no_reference.qnr
        ),
        Index("D_rho", "D_ρ", FR, False, "Scarpa and Ciotola 2022", (_CORRELATION,)),
        Index(
            "D_rho_PAN",
            "D_ρ^PAN",
            FR,
            False,
            "PRISMABench",
            (_CORRELATION,),
            why_undefined=no_reference.why_no_pan_bands,
        ),
    )
}
"""The default indices by name. Each has a `label`, a `protocol` and `higher_is_better`."""

_ON_REQUEST = (
    Index(
        "HQNR",
        "HQNR",
        FR,
        True,
        "Aiazzi et al. 2014",
        (_SPECTRAL, on_request.QualityDistortion),
        on_request.hqnr,
    ),
    Index("SCC", "SCC", RR, True, "Zhou et al. 1998", (on_request.SpatialCorrelation,)),
    Index("PSNR", "PSNR", RR, True, "", (on_request.PeakSignalToNoise,), unit="dB"),
    Index("SSIM", "SSIM", RR, True, "Wang et al. 2004", (on_request.StructuralSimilarity,)),
)


def find_index(name: AnyIndex) -> Index:
    """The entry for a reader's code, or for a name or label in any letter case."""
    if isinstance(name, Index):
        return name
    if callable(name) or user_code.is_reference(name):
        return _own_index(name)
    known = [*INDICES.values(), *_ON_REQUEST]
    for index in known:
        if str(name).strip().casefold() in (index.name.casefold(), index.label.casefold()):
            return index
    raise unknown("index", str(name), [index.name for index in known])


def find_indices(indices: AnyIndex | Iterable[AnyIndex], taken: Iterable[str] = ()) -> list[Index]:
    """Each entry once. A reader's gets a name that no other has, and that is not `taken`."""
    listed = [indices] if isinstance(indices, str | Index) or callable(indices) else indices
    entries = [find_index(index) for index in listed]
    used = {*taken, *(index.name for index in entries if index.code is None)}
    found = []
    for place, index in enumerate(entries):
        if index not in entries[:place]:
            if index.code is not None:
                name = user_code.distinct([*used, index.name])[-1]
                used.add(name)
                index = replace(index, name=name, label=name)
            found.append(index)
    return found


def own_indices(indices: AnyIndex | Iterable[AnyIndex]) -> list[Index]:
    """Those that are not in `INDICES`, named for a table that holds all of these too."""
    found = find_indices(indices, [*INDICES, *_OTHER_COLUMNS])
    return [index for index in found if index.name not in INDICES]


def index_names(indices: Iterable[AnyIndex]) -> dict[AnyIndex, str]:
    """The name of each index's column, in a table that holds them all and the built-in ones.

    Args:
        indices: Names or labels of `INDICES`, functions, or "FILE.py:NAME".

    Examples:
        >>> ps.index_names(["d_λ", studies.detail_error]).values()
        dict_values(['D_lambda', 'detail_error'])
    """
    entries = {index: find_index(index) for index in indices}
    added: dict[Any, str] = {i.code: i.name for i in own_indices(entries.values()) if i.code}
    return {index: added.get(entry.code, entry.name) for index, entry in entries.items()}


def _own_index(code: str | Callable) -> Index:
    """The function's attributes `higher_is_better` and `needs_truth` are false unless set."""
    function: Any = code
    if isinstance(code, str):
        file, name = user_code.locate(code)
        guards.note_input(file)
        code = f"{file}:{name}"
        function = user_code.load(code)
    inner = function.func if isinstance(function, functools.partial) else function
    higher, needs_truth = (
        bool(getattr(function, key, getattr(inner, key, False)))
        for key in ("higher_is_better", "needs_truth")
    )
    name = user_code.note_use(code)
    return Index(name, name, RR if needs_truth else FR, higher, "your code", (), code=code)


def names(protocol: str) -> list[str]:
    return [index.name for index in INDICES.values() if index.protocol == protocol]
