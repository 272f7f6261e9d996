"""The table of recovery methods. An entry holds all that is special about its method."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from torch import nn

from illposed._core import user_code
from illposed._core.errors import InputError, unknown
from illposed.recovery import tensor_files, user_methods
from illposed.recovery.instruments.base import Ridge
from illposed.recovery.networks import trust
from illposed.recovery.networks.frame import Frame, Shape
from illposed.recovery.networks.rivals import PatchMLP, Restormer, StemUNet, TransUNet, UNet
from illposed.recovery.networks.trust import Trust
from illposed.recovery.networks.unrolled import Unrolled, held_out_lesson
from illposed.recovery.sparse import Fista, LearnedOmp, Omp, SparseSolver
from illposed.recovery.tasks.task import Task
from illposed.recovery.training import Lesson, Schedule

_SUITED = Schedule(300, 8, 6e-3, 3e-3, optimiser="muon", fresh=True, loss_weight=0.01)


@dataclass(frozen=True)
class Design:
    """The size of a network. Each method reads only the fields that concern it.

    Args:
        channels: At the finest scale; an even number.
        depth: The number of transformer layers.
        width: The length of a token.
        skips: How many of TRUST's three skip connections are used.
        gate: Whether attention weights TRUST's skips.
        pretrained: The name or folder of a ViT for TRUST's encoder, which then sets the width.
        load_weights: If false, that ViT lends only its sizes.
        pool: If false, a network works at the size of measurements that are larger than its images.
        attention: If false, TRUST's tokens never meet.

    Examples:
        >>> recovery.Design(channels=16).depth
        2
    """

    channels: int = 8
    depth: int = 2
    width: int = 256
    skips: int = 3
    gate: bool = True
    pretrained: str = ""
    load_weights: bool = True
    pool: bool = True
    attention: bool = True

    def __post_init__(self) -> None:
        if self.channels < 2 or self.channels % 2:
            raise InputError(f"channels must be an even number of at least 2, not {self.channels}.")
        if self.depth < 0 or self.width < 1 or not 0 <= self.skips <= 3:
            raise InputError(f"depth must be 0 or more, width above 0 and skips 0 to 3: {self}.")


@dataclass(frozen=True)
class About:
    """What a model knows of itself: with its weights, all that is needed to build it again.

    Files before version 3 give no units but `x_scale`.
    """

    method: str
    y_shape: Shape
    x_shape: Shape
    aligned: bool  # as in `Task`, like the next four
    task: str = ""
    x_scale: float = 1.0
    y_scale: float = 1.0
    y_length: int | None = None
    whitened: int = 0
    y_range: tuple[float, float] | None = None  # of the training pairs, in their own units
    y_faintest: float | None = None
    x_range: tuple[float, float] | None = None
    design: Design = Design()
    encoder: dict[str, Any] | None = None  # the sizes of a pretrained ViT
    setting: float = 1  # a sparse solver's
    instrument: dict[str, Any] | None = None  # its form, if the module holds one
    layout: Any = None  # in its place, in an `Unrolled` from before version 5
    holds_targets: bool = False
    code: str | None = None  # the FILE.py:NAME of a reader's network
    schedule: dict[str, Any] | None = None
    seconds: float | None = None

    def record(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    @classmethod
    def of_record(cls, record: dict[str, Any]) -> "About":
        known = {each.name for each in fields(cls)} & record.keys()
        values: Any = {k: tuple(v) if isinstance(v := record[k], list) else v for k in known}
        return cls(**values | {"design": Design(**record.get("design", {}))})

    @property
    def shapes(self) -> tuple[Shape, Shape]:
        return self.y_shape, self.x_shape

    @property
    def working_shapes(self) -> tuple[Shape, Shape]:
        """Of a network's input and output, before the frame shrinks the output to the image."""
        y, x = self.shapes
        return y, x if self.design.pool else (x[0], max(x[1], y[1]), max(x[2], y[2]))


def _whole(network: nn.Module, task: Task) -> Lesson:
    return Lesson(network, task.training.pairs, task.validation.pairs, task.training.more)


@dataclass(frozen=True, eq=False)
class Method:
    """A method is built, then started on the task's pairs; a network then has its lesson."""

    name: str
    is_network: bool
    citation: str
    # From an `About` and the instrument, if it has `maps`. None for a reader's plain function.
    build: Callable[[About, Any], nn.Module] | None = None
    # Returns the fields of `About` that it found, if any.
    start: Callable[[Any, Task, Design], dict[str, Any] | None] = lambda *_: None
    lesson: Callable[[Any, Task], Lesson] = _whole
    sizes: tuple[str, ...] = ()  # the fields of `Design` that count
    maps: tuple[str, ...] = ()  # what it needs of the instrument: "inverse", "operator" or both
    schedule: Schedule = _SUITED  # if the caller gives none
    step_cost: int = 1  # `entries` divides its steps by this
    code: Any = None  # a reader's
    reference: str = ""  # the FILE.py:NAME that the code came from, without its folder

    def counted(self, design: Design) -> Design:
        """The design, with defaults for the fields that do not concern this method."""
        return Design(**{name: getattr(design, name) for name in self.sizes})

    def followed(self, schedule: Schedule) -> Schedule:
        """The schedule, with one rate for a network that has no ViT."""
        has_encoder = "pretrained" in self.sizes
        return schedule if has_encoder else replace(schedule, encoder_rate=schedule.learning_rate)


MethodLike = str | Method | Callable[..., Any]


def _calibrate(network: Frame, task: Task, design: Design) -> None:
    network.calibrate(*task.training.pairs)
    if design.pretrained and design.load_weights and isinstance(network.body, Trust):
        trust.load_encoder(network.body, trust.locate(design.pretrained))
    for name, weight in () if design.attention else network.named_parameters():
        if ".attended." in tensor_files.stored_name(name):  # what attention adds to a token
            weight.requires_grad_(False).zero_()


def _network(name: str, citation: str, body: Any, *sizes: str, step_cost: int = 1) -> Method:
    """A `body(y_shape, x_shape, *sizes)` in the frame that the networks share."""

    def build(about: About, _: None) -> Frame:
        values = [getattr(about.design, size) for size in sizes]
        return Frame(
            body(*about.working_shapes, *values), *about.shapes, about.aligned, about.whitened
        )

    return Method(
        name, True, citation, build, _calibrate, sizes=(*sizes, "pool"), step_cost=step_cost
    )


def _trust(name: str, citation: str, literal: bool) -> Method:
    def build(about: About, _: None) -> Frame:
        design, encoder = about.design, about.encoder
        sizes = (design.channels, design.depth, encoder["hidden_size"] if encoder else design.width)
        gate = design.gate and design.attention
        body = Trust(*about.working_shapes, *sizes, literal, design.skips, gate, encoder)
        return Frame(body, *about.shapes, about.aligned, about.whitened)

    every = tuple(size.name for size in fields(Design))
    return Method(name, True, citation, build, _calibrate, sizes=every)


def _sparse(name: str, citation: str, solver: type[SparseSolver]) -> Method:
    return Method(
        name,
        False,
        citation,
        lambda about, instrument: solver(instrument, about.setting),
        lambda module, task, _: {"setting": module.tune(task.validation.pairs)},
        maps=("operator",),
    )


BUILT_IN = (
    Method(
        "Ridge",
        False,
        "Hoerl and Kennard 1970",
        lambda _, instrument: Ridge(instrument),
        maps=("inverse",),
    ),
    _sparse("OMP", "Pati et al. 1993", Omp),
    _sparse("FISTA", "Beck and Teboulle 2009", Fista),
    _network("U-Net", "Ronneberger et al. 2015", UNet, "channels"),
    _network("TransUNet", "Chen et al. 2021", TransUNet, "channels", "depth"),
    # One of its steps takes about as long as five of the others.
    _network("Restormer", "Zamir et al. 2022", Restormer, "channels", "depth", step_cost=5),
    _trust("TRUST-literal", "TRUST, with bilinear skips", literal=True),
    _trust("TRUST-linear", "TRUST, with this project's linear skips", literal=False),
    _network("U-Net-stem", "this project, as a control", StemUNet, "channels", "width"),
    _network("Patch-MLP", "this project, as a control", PatchMLP, "depth", "width"),
    Method(
        "Unrolled",
        True,
        "this project",
        lambda about, instrument: Unrolled(instrument, about.design.channels, about.aligned),
        lambda network, task, _: network.refiner.calibrate(
            *(v[:32] for v in task.validation.pairs)
        ),
        held_out_lesson,
        sizes=("channels",),
        maps=("inverse", "operator"),
        schedule=Schedule(300, 4, 1e-2, loss="log-l2", optimiser="muon", fresh=True),
        step_cost=2,
    ),
    Method(
        "Dictionary",
        False,
        "Mairal et al. 2009, then OMP",
        lambda about, instrument: LearnedOmp(instrument, about.setting),
        lambda module, task, _: {
            "holds_targets": module.learn(task.training.x),
            "setting": module.tune(task.validation.pairs),
        },
        maps=("operator",),
    ),
)
METHODS = {method.name: method for method in BUILT_IN}
"""The built-in methods by name. Each has a `citation`, `is_network` and its default `schedule`."""
_PAPERS_NAMES = {"TRUST": "TRUST-linear"}  # for counting sizes only: scores name the variant


def find_method(name: MethodLike) -> Method:
    """The method of that name, in any letter case; or an entry for a reader's own code."""
    if isinstance(name, Method):
        return name
    if not isinstance(name, str) or user_code.is_reference(name):
        return _own(name)
    for method in METHODS.values():
        if method.name.casefold() == name.strip().casefold():
            return method
    raise unknown("recovery method", name, METHODS)


def _own(given: Any) -> Method:
    name, code, reference = user_code.note_use(given), given, ""
    if isinstance(given, str):
        code, reference = user_code.load(given), Path(given.strip()).name
    builder = user_methods.network_builder(name, code)
    build = (
        (lambda about, _: user_methods.network(name, builder, about.shapes)) if builder else None
    )
    return Method(name, bool(build), "your own", build, code=code, reference=reference)


def build_network(
    name: MethodLike,
    shapes: tuple[Shape, Shape],
    aligned: bool,
    design: Design,
    encoder: dict[str, Any] | None = None,
) -> nn.Module:
    """A network from y to x, made from shapes alone, as for counting its weights.

    Args:
        name: A network in `METHODS`.
        shapes: The (C, H, W) of a measurement and of an image.
        aligned: Whether a measurement is a blurred picture of its target.
        design: Its size.
        encoder: The sizes of a ViT, as in its `config.json`.

    Examples:
        >>> net = recovery.build_network("U-Net", ((1, 32, 32),) * 2, False, recovery.Design())
        >>> net(torch.zeros(2, 1, 32, 32)).shape
        torch.Size([2, 1, 32, 32])
    """
    method = find_method(_PAPERS_NAMES.get(name, name) if isinstance(name, str) else name)
    if method.maps or not method.build:
        raise InputError(f"{method.name} is built from a task's pairs, not from shapes: use `fit`.")
    return method.build(About(method.name, *shapes, aligned, design=design, encoder=encoder), None)
