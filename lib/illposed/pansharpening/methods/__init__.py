"""The table of fusion methods, and a reader's own code as an entry of it.

To add a method, write its function in this package and add a line to `METHODS`. Its module is
imported only when it is used. The table's peaks of memory are measured with 159 bands in float32,
and `tests/benchmarks/scale.py` compares them with a run, the published ones aside.
"""

import functools
import inspect
import math
import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from illposed._core import user_code
from illposed._core.errors import InputError, unknown
from illposed._core.paths import bundled
from illposed.io import guards

SHORT_BUDGET = 1000  # steps


TRAINED = re.compile(r"(.*?\.py:\w+|[^@/\\]+)@(.+)")  # METHOD@WEIGHTS
FAMILY = "your own"
CONVENTION = (
    "Write `forward(self, interpolated, pan)`: from (batch, band, y, x) and (batch, 1, y, x) "
    "tensors of any size, to a tensor shaped like the first."
)

INTERPOLATION = "interpolation"
SUBSTITUTION = "component substitution"
MULTIRESOLUTION = "multiresolution"
MODEL_BASED = "model-based"
SUPERVISED = "supervised network"
ZERO_SHOT = "zero-shot network"
GENERATIVE = "generative prior"
SELF_SUPERVISED = "self-supervised features"


@dataclass(frozen=True)
class Peak:
    """One of a method's fullest moments: `cubes` times its output, and `images` of one window."""

    cubes: float
    images: int = 0
    side: float = math.inf  # of the window, or of a square as large as a batch
    on_hs_grid: bool = False
    published: bool = False  # only when training follows the published schedule


@dataclass(frozen=True)
class Method:
    """`target` is "module:function" in this package. The family is only a label.

    takes: the function's first argument. Given an `Observation` it returns a tensor or a `Fusion`;
        given `Strips` it returns a `Rule`, and streams; given a `Scene` it returns an array.
    is_network: whether it trains, on a budget of `steps` or on its `published` schedule.
    converges_from: the least budget on which it can converge, if that is very large. A study with
        less spends only `SHORT_BUDGET` on it, and keeps its time for networks that can.
    peaks: where it holds much more than its result; see `footprints`.
    errors: like `target`, a function (scene, device, **options) that yields an error map.
    options: those that a `variant` has set.
    """

    name: str
    family: str
    citation: str
    target: str
    takes: Literal["observation", "strips", "scene"] = "observation"
    is_network: bool = False
    peaks: tuple[Peak, ...] = ()
    errors: str = ""
    converges_from: int = 0
    options: tuple[tuple[str, Any], ...] = ()

    @property
    def module(self) -> str:
        return f"{__package__}.{self.target.partition(':')[0]}"

    @property
    def streams(self) -> bool:
        return self.takes == "strips"

    @property
    def is_slow(self) -> bool:
        return self.is_network or self.family == GENERATIVE

    def load(self) -> Callable:
        return getattr(import_module(self.module), self.target.partition(":")[2])

    def variant(self, name: str, **options: Any) -> "Method":
        """The same method under another name, with these options wherever it is used."""
        known = inspect.signature(self.load()).parameters
        changed = {k: v for k, v in options.items() if k not in known or v != known[k].default}
        return replace(self, name=name, options=tuple(sorted(changed.items())))

    def weights_for(self, scene: Any) -> Path:
        """Where `make models` puts the weights that it trains, on other sites, for that scene."""
        centres = [] if scene.wavelengths is None else scene.wavelengths.round().tolist()
        kind = repr([centres, scene.ratio, scene.sensor.name, scene.simulated_pan])
        name = ",".join([self.target.partition(":")[2], *(f"{k}={v}" for k, v in self.options)])
        folder = f"{scene.name}-{zlib.crc32(kind.encode()):08x}"
        return bundled("models") / "fusion" / folder / f"{name}.safetensors"

    def load_errors(self) -> Callable:
        module, _, name = self.errors.partition(":")
        return getattr(import_module(f"{__package__}.{module}"), name)

    def budget(self, steps: int, published: bool) -> dict[str, Any]:
        """The options that give it a training budget."""
        if not self.is_network:
            return {}
        if steps < self.converges_from:
            steps = min(steps, SHORT_BUDGET)
        return {"published": True} if published else {"steps": steps}


@dataclass(frozen=True, kw_only=True)
class OwnMethod(Method):
    """Never cached, since nobody can know all the code and files that it depends on."""

    code: str | Callable  # a reference stays text, so that each run and each worker loads it anew
    budgets: frozenset[str]  # which of `steps` and `published` it takes

    def load(self) -> Callable:
        code = user_code.load(self.code) if isinstance(self.code, str) else self.code
        if self.takes == "scene":
            return _explaining(self.name, code) if hasattr(code, "forward") else code
        from illposed.pansharpening.methods.networks.supervised import as_method

        return as_method(self.name, code)

    def budget(self, steps: int, published: bool) -> dict[str, Any]:
        wanted = super().budget(steps, published and "published" in self.budgets)
        return {option: value for option, value in wanted.items() if option in self.budgets}


def own_method(code: str | Callable) -> OwnMethod:
    found, origin = code, "your code"
    if isinstance(code, str):
        file, name = user_code.locate(code)
        guards.note_input(file)
        code, origin = f"{file}:{name}", file.name
        found = user_code.load(code)
    is_module = _is_network(found)
    budgets = frozenset({"steps", "published"})
    budgets = budgets - _bound(found) if is_module else budgets & open_options(found)
    takes: Any = "observation" if is_module else "scene"
    trains = is_module or "steps" in budgets
    return OwnMethod(
        user_code.note_use(code), FAMILY, origin, "", takes, trains, code=code, budgets=budgets
    )


def _explaining(name: str, module: Callable) -> Callable:
    """A module that is given a scene was, if it fails on that, probably written for tensors."""

    def call(scene: Any, **options: Any) -> Any:
        try:
            return module(scene, **options)
        except (TypeError, AttributeError) as error:
            if "Scene" not in str(error):
                raise
            raise InputError(f"{name} cannot take a scene. {CONVENTION}") from error

    return call


def open_options(function: Any) -> set[str]:
    """The options that a function names, less those that a partial has already set."""
    return set(list(inspect.signature(function).parameters)[1:]) - _bound(function)


def _bound(code: Any) -> set[str]:
    return set(code.keywords) if isinstance(code, functools.partial) else set()


def _is_network(code: Any) -> bool:
    """A module whose `forward` takes one thing, or a `scene`, is a function like any other."""
    from torch import nn

    code = code.func if isinstance(code, functools.partial) else code
    if not isinstance(code, nn.Module):
        return isinstance(code, type) and issubclass(code, nn.Module)
    names = list(inspect.signature(code.forward).parameters)
    return len(names) != 1 and names[:1] != ["scene"]


AnyMethod = str | Callable | Method  # a name, FILE.py:NAME, a function, an nn.Module or an entry

_streaming = partial(Method, takes="strips")
_network = partial(Method, is_network=True)
_WALD_BATCH = (Peak(0, 3500, 1536, on_hs_grid=True, published=True),)

# fmt: off
METHODS = {
    method.name: method
    for method in (
        _streaming("EXP", INTERPOLATION, "Aiazzi et al. 2002", "multiresolution:exp"),
        _streaming("BT-H", SUBSTITUTION, "Lolli et al. 2017", "substitution:bt_h"),
        _streaming("GSA", SUBSTITUTION, "Aiazzi et al. 2007", "substitution:gsa"),
        _streaming("BDSD-PC", SUBSTITUTION, "Vivone 2019", "substitution:bdsd_pc"),
        _streaming("PRACS", SUBSTITUTION, "Choi et al. 2011", "substitution:pracs"),
        _streaming("MF", MULTIRESOLUTION, "Restaino et al. 2016", "multiresolution:mf"),
        _streaming("AWLP", MULTIRESOLUTION, "Otazu et al. 2005", "multiresolution:awlp"),
        _streaming("MTF-GLP-FS", MULTIRESOLUTION, "Vivone et al. 2018", "multiresolution:glp_fs"),
        _streaming("MTF-GLP-HPM", MULTIRESOLUTION, "Aiazzi et al. 2006", "multiresolution:glp_hpm"),
        _streaming("MTF-GLP-HPM-R", MULTIRESOLUTION, "Vivone et al. 2018",
                   "multiresolution:glp_hpm_r"),
        _streaming("Regression", MULTIRESOLUTION, "Selva et al. 2015",
                   "multiresolution:regression"),
        Method("HySURE", MODEL_BASED, "Simões et al. 2015", "hysure:hysure", peaks=(Peak(0, 90),)),
        Method("SR-D", MODEL_BASED, "Vicinanza et al. 2015", "sr_d:sr_d"),
        Method("TV", MODEL_BASED, "Palsson et al. 2014", "tv:tv", peaks=(Peak(1, 560, 768),)),
        _network("HyperPNN", SUPERVISED, "He et al. 2019", "networks.supervised:hyperpnn",
                 peaks=_WALD_BATCH),
        _network("HSpeNet", SUPERVISED, "He et al. 2020", "networks.supervised:hspenet",
                 peaks=_WALD_BATCH),
        _network("Hyper-DSNet", SUPERVISED, "Zhuo et al. 2022", "networks.supervised:hyper_dsnet",
                 peaks=_WALD_BATCH),
        _network("DHP-DARN", SUPERVISED, "Zheng et al. 2020", "networks.deep_prior:dhp_darn",
                 converges_from=20_480,
                 peaks=(Peak(1.25, 900, 1184), Peak(2.1), Peak(1.25, 3200, 1200, published=True),
                        Peak(1, 3000, 1536, on_hs_grid=True, published=True))),
        _network("DIP-HyperKite", SUPERVISED, "Bandara et al. 2022",
                 "networks.deep_prior:dip_hyperkite", converges_from=20_480,
                 peaks=(Peak(1.05, 700, 1184), Peak(2.1), Peak(1.05, 2500, 1200, published=True),
                        Peak(1, 56_000, 272, on_hs_grid=True, published=True))),
        _network("R-PNN", ZERO_SHOT, "Guarino et al. 2024", "networks.zero_shot:r_pnn",
                 peaks=(Peak(1, 400, 1200, published=True),)),
        _network("rho-PNN", ZERO_SHOT, "Guarino et al. 2025", "networks.zero_shot:rho_pnn",
                 peaks=(Peak(1, 400, 600, published=True),)),
        _network("PCA-Z-PNN", ZERO_SHOT, "Guarino et al. 2023", "networks.zero_shot:pca_z_pnn",
                 peaks=(Peak(1, 400, 1200, published=True),)),
        _streaming("Consistent", MODEL_BASED, "this project", "consistent:consistent",
                   errors="consistent:error_rows"),
        Method("Diffusion", GENERATIVE, "after Rui et al. 2024", "diffusion:diffusion",
               peaks=(Peak(2.1),)),
        _network("ViT-head", SELF_SUPERVISED, "after Oquab et al. 2024",
                 "networks.vit_head:vit_head", peaks=(Peak(1.1, 34), *_WALD_BATCH)),
    )
}
"""The fusion methods by name. Each has a `family`, a `citation`, `is_network` and `streams`.

`METHODS[name].variant(new_name, **options)` gives an entry for a study, with those options set.
"""
# fmt: on
FAST = [name for name, method in METHODS.items() if method.streams]  # the default of `compare`


def find_method(name: AnyMethod) -> Method:
    """The entry for a reader's code, or for a name in any case, with _ for - or ρ for rho."""
    if isinstance(name, Method):
        return name
    if isinstance(name, str) and (trained := TRAINED.fullmatch(name.strip())):
        from illposed.pansharpening.training import with_weights

        return own_method(with_weights(*trained.groups()))
    if callable(name) or user_code.is_reference(name):
        return own_method(name)
    for method in METHODS.values():
        if _plain(method.name) == _plain(str(name)):
            return method
    raise unknown("method", str(name), list(METHODS))


def find_methods(methods: Iterable[AnyMethod]) -> dict[str, Method]:
    """The entries by the names of their rows. A reader's never takes a built-in's or another's.

    Args:
        methods: Anything that `fuse` takes as a method.

    Examples:
        >>> list(ps.find_methods(["gsa", "bt_h"]))
        ['GSA', 'BT-H']
    """
    found: dict[str, Method] = {}
    seen: list[Method] = []
    for entry in map(find_method, methods):
        if entry not in seen:
            seen.append(entry)
            if entry.name in found or replace(entry, options=()) not in METHODS.values():
                entry = replace(
                    entry, name=user_code.distinct([*(METHODS | found), entry.name])[-1]
                )
            found[entry.name] = entry
    return found


def _plain(name: str) -> str:
    return name.strip().casefold().replace("_", "-").replace("ρ", "rho")
