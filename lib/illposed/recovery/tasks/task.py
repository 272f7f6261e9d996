"""A recovery task: pairs to learn from, to choose with and to be tested on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from illposed._core.cache import fingerprint
from illposed._core.errors import InputError
from illposed.io.images.pairs import pairs_of_arrays
from illposed.recovery.given import Operator
from illposed.recovery.networks.frame import Shape

if TYPE_CHECKING:
    from illposed.recovery.tasks.crops import Crops


@dataclass(frozen=True, eq=False)
class Split:
    """Measurements y and targets x, (N, C, H, W), with the source that each pair came from.

    Args:
        y: The measurements, as a tensor.
        x: The targets, which mostly lie from 0 to 1.
        sources: For each pair, the picture, volume or specimen. Sources are the units of evidence.
        data_range: For PSNR: one number, or one for each pair.
        more: Where the instrument is simulated, what draws new pairs from the same sources.

    Examples:
        >>> task.test.y.shape[1:], task.test.x.shape[1:]
        (torch.Size([1, 16, 16]), torch.Size([1, 32, 32]))
    """

    y: Tensor
    x: Tensor
    sources: list[str]
    data_range: Tensor | float = 1.0
    more: "Crops | None" = None

    @property
    def pairs(self) -> tuple[Tensor, Tensor]:
        """(y, x)"""
        return self.y, self.x


@dataclass(frozen=True, eq=False)
class Task:
    """Pairs to learn from, to choose with and to be tested on. No source is in two of the three.

    Make one with `Task.from_arrays` or `load_task`.

    Args:
        name: For tables and captions.
        training: The pairs that methods learn from.
        validation: Those on which they choose their settings and their best step.
        test: Those that only scores see.
        description: What the pairs are, in words.
        aligned: Whether a measurement is already a blurred picture of its target.
        measure: The simulated instrument, from targets to measurements. A seed for its noise may
            follow them. No method is given it.
        patch_floor: Whether the floor is each patch's true mean.
        x_scale: What the targets were divided by.
        notes: What was found in the pairs, or done to them.
        y_scale: What methods divide the measurements by.
        y_length: How many numbers a measurement had, if it was a vector.
        whole_volumes: Whether the test pairs are every slice of their volumes.
        dataset: The name in the manifest, where the data are the paper's own.
        whitened: How many of y's strongest directions a network should turn down.
        structures: The only structures that ridge regression may consider.
        operator: If it is known. The methods that use one then take it.
        is_through_operator: Whether the pairs were simulated with it, so that it needs no test.

    Examples:
        >>> x = np.random.default_rng(0).random((30, 16, 16))
        >>> len(recovery.Task.from_arrays(x[:, ::2, ::2], x).training.x)
        21
    """

    name: str
    training: Split
    validation: Split
    test: Split
    description: str
    aligned: bool = False
    measure: Callable[..., Tensor] | None = None
    patch_floor: bool = False
    x_scale: float = 1.0
    notes: tuple[str, ...] = ()
    y_scale: float = 1.0
    y_length: int | None = None
    whole_volumes: bool = False
    dataset: str = ""
    whitened: int = 0
    structures: tuple[str, ...] = ()
    operator: Operator | None = None
    is_through_operator: bool = False

    @classmethod
    def from_arrays(cls, measurements: Any, targets: Any, groups: Any = None) -> "Task":
        """Check your own pairs and split them 70/10/20, exactly as `illposed train` does a file's.

        Args:
            measurements: (N, H, W), (N, C, H, W), (N, H, W, C) or (N, M) numbers, real or complex,
                as an array or a tensor, in any units.
            targets: The N images, in any units.
            groups: A label for each pair, such as its specimen. A group stays on one side of the
                split, and so do copies of a target.
        """
        from illposed.recovery.tasks.own_pairs import task_of  # which imports this module

        return task_of(pairs_of_arrays(measurements, targets, groups), "your arrays")

    @property
    def shapes(self) -> tuple[Shape, Shape]:
        """The (C, H, W) of a measurement and of a target."""
        (_, *y_shape), (_, *x_shape) = self.training.y.shape, self.training.x.shape
        return (y_shape[0], y_shape[1], y_shape[2]), (x_shape[0], x_shape[1], x_shape[2])

    @cached_property
    def identity(self) -> str:
        """What a fitted model depends on. The test pairs are not part of it."""
        arrays = [images.numpy() for images in (*self.training.pairs, *self.validation.pairs)]
        if more := self.training.more:
            arrays += [picture.numpy() for each in more.pictures.values() for picture in each]
        hints = [self.aligned, self.whitened, self.structures]
        return fingerprint([self.name, arrays, hints, self.x_scale, self.y_scale, self.y_length])

    @property
    def scaled(self) -> "Task":
        """The task as methods see it."""
        return self if self.y_scale == 1 else self._divided

    @cached_property
    def _divided(self) -> "Task":
        """Kept, since the linear maps of a task last as long as it does."""

        def divided(split: Split) -> Split:
            if more := split.more:
                measure = more.measure
                more = replace(more, measure=lambda x, seed: measure(x, seed) / self.y_scale)
            return replace(split, y=split.y / self.y_scale, more=more)

        return replace(self.changed(divided), y_scale=1.0)

    def changed(self, change: Callable[[Split], Split]) -> "Task":
        """The same task, with that done to each of its three splits."""
        training, validation, test = map(change, (self.training, self.validation, self.test))
        return replace(self, training=training, validation=validation, test=test)

    def through(
        self, name: str, measure: Callable[[Tensor, int], Tensor], aligned: bool = False
    ) -> "Task":
        """The same targets, measured by a function of (N, C, H, W) images and a seed."""

        def again(split: Split, seed: int) -> Split:
            more = split.more and replace(split.more, measure=measure)
            return replace(split, y=measure(split.x, seed), more=more)

        training, validation, test = map(
            again, (self.training, self.validation, self.test), range(3)
        )
        what = f"{self.description.partition(', through')[0]}, through a simulated {name}"
        return Task(name, training, validation, test, what, aligned, lambda x, n=3: measure(x, n))

    def with_noise(self, share: float, seed: int = 0) -> "Task":
        """The same training pairs, with Gaussian noise on all that is measured after them.

        Its deviation is that share of the test measurements'.
        """
        if not share:
            return self
        level, clean = share * float(self.test.y.std()), self.measure

        def noisy(y: Tensor, n: int = 0) -> Tensor:
            random = torch.Generator().manual_seed(seed + n)
            return y + level * torch.randn(y.shape, generator=random)

        return replace(
            self,
            test=replace(self.test, y=noisy(self.test.y)),
            measure=(lambda x, n=0: noisy(clean(x, n), n)) if clean else None,
            notes=(*self.notes, f"The test pairs alone got {100 * share:g}% of noise."),
        )

    def with_pairs(self, count: int) -> "Task":
        """The same task with only the first training pairs."""
        first = self.training
        return replace(
            self, training=Split(first.y[:count], first.x[:count], first.sources[:count])
        )


def split_sources(sources: Sequence[str], what: str) -> tuple[list[str], list[str], list[str]]:
    """Training, validation and test sources, 70/10/20. The split never depends on a run's seed."""
    names = sorted(set(sources))
    if len(names) < 3:
        raise InputError(
            f"{what} has {len(names)} independent source(s). Training, validation and test "
            "must not share one, so give at least three pictures, volumes or specimens."
        )
    order = [names[n] for n in np.random.default_rng(0).permutation(len(names))]
    tests, checks = max(1, round(0.2 * len(names))), max(1, round(0.1 * len(names)))
    return order[tests + checks :], order[tests : tests + checks], order[:tests]


def held_out_counts(pairs: int) -> tuple[int, int, int]:
    """How many training, validation and test pairs a simulated task gets."""
    if pairs >= 10_000:  # as in TRUST
        return pairs, 1000, 1000
    return pairs, min(64, max(8, pairs // 8)), min(256, max(8, pairs // 16))


def as_images(measurements: Tensor) -> Tensor:
    """(N, C, H, W) from grey pictures too, and from vectors, which are folded into squares.

    A complex channel becomes two: its real part, and its imaginary part.
    """
    if measurements.is_complex():
        parts = as_images(measurements.real), as_images(measurements.imag)
        return torch.stack(parts, dim=2).flatten(1, 2)
    if measurements.ndim == 3:
        return measurements[:, None]
    if measurements.ndim != 2:
        return measurements.flatten(1, -3)
    side = math.ceil(math.sqrt(measurements.shape[1]))
    padded = torch.nn.functional.pad(measurements, (0, side**2 - measurements.shape[1]))
    return padded.view(-1, 1, side, side)


def as_complex(images: Tensor) -> Tensor:
    """The reverse of `as_images`."""
    return torch.complex(images[:, 0::2], images[:, 1::2])
