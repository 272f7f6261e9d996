"""Cutting many small targets from a few large pictures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from torch import Tensor
from torch.nn.functional import interpolate

from illposed._core import spilling
from illposed.recovery.tasks import cleaning
from illposed.recovery.tasks.task import Split, held_out_counts

Pictures = Mapping[str, Sequence[Tensor]]  # the (C, H, W) pictures of each source
_ATTEMPTS = 20


def resized(picture: Tensor, shape: Sequence[int]) -> Tensor:
    return interpolate(picture[None], tuple(shape), mode="bilinear", antialias=True)[0]


def with_short_side(picture: Tensor, side: int) -> Tensor:
    scale = side / min(picture.shape[1:])
    return resized(picture, [round(length * scale) for length in picture.shape[1:]])


def random_crops(
    pictures: Pictures,
    count: int,
    size: int | Sequence[int],
    seed: int,
    turn: bool = False,
    least_mean: float = 0,
) -> tuple[Tensor, list[str]]:
    """Crops from each source in turn, mirrored at random, and if `turn` rotated too.

    A crop darker than `least_mean` is drawn again, a limited number of times.
    """
    random, names = np.random.default_rng(seed), list(pictures)
    sources = [names[n % len(names)] for n in range(count)]
    height, width = np.broadcast_to(size, 2)

    def drawn(source: str) -> Tensor:
        for _ in range(_ATTEMPTS):
            picture = pictures[source][int(random.integers(len(pictures[source])))]
            top, left = map(random.integers, np.subtract(picture.shape[1:], (height, width)) + 1)
            crop = picture[None, :, top : top + height, left : left + width]
            if not least_mean or crop.mean() >= least_mean:
                break
        crop = crop.flip(3) if random.random() < 0.5 else crop
        return crop.rot90(int(random.integers(4)), (2, 3)) if turn else crop

    return spilling.gathered(map(drawn, sources), count).contiguous(), sources


@dataclass(frozen=True, eq=False)
class Crops:
    """An endless supply of pairs. `measure` takes targets, and a seed for its noise.

    Args:
        pictures: For each source, its (C, H, W) pictures.
        size: The side of a crop in pixels, or its height and width.
        measure: The simulated instrument.
        turn: Whether crops are rotated, and not only mirrored.
        least_mean: A darker crop is drawn again.
        enlarged: The side that crops are enlarged to, if any.

    Examples:
        >>> crops = recovery.Crops(recovery.other_photos(32, False, 2), 32, task.measure)
        >>> crops.split(6, seed=0).x.shape
        torch.Size([6, 1, 32, 32])
    """

    pictures: Pictures
    size: int | Sequence[int]
    measure: Callable[[Tensor, int], Tensor]
    turn: bool = False
    least_mean: float = 0
    enlarged: int = 0

    def __call__(self, count: int, seed: int) -> tuple[Tensor, Tensor]:
        names = np.random.default_rng(seed).permutation(list(self.pictures))
        shuffled = replace(self, pictures={name: self.pictures[name] for name in names})
        return shuffled.split(count, seed).pairs

    def split(self, count: int, seed: int) -> Split:
        """That many pairs, from each source in turn."""
        x, sources = random_crops(self.pictures, count, self.size, seed, self.turn, self.least_mean)
        at_once = max(1, spilling.MOST_VALUES // max(x[0].numel(), self.enlarged**2))
        if self.enlarged > x.shape[3]:
            larger = (
                interpolate(part, self.enlarged, mode="bilinear") for part in x.split(at_once)
            )
            x = spilling.gathered(larger, count)
        parts = enumerate(x.split(at_once))  # the splits' own seeds are neighbours
        y = spilling.gathered((self.measure(part, seed + 1000 * n) for n, part in parts), count)
        return Split(y, x, sources, more=self)


def cropped_splits(
    crops: Crops, parts: Sequence[Sequence[str]], pairs: int, seed: int = 0
) -> list[Split]:
    """Training, validation and test pairs, each from its own sources."""
    owns = (replace(crops, pictures={n: crops.pictures[n] for n in names}) for names in parts)
    counted = zip(owns, held_out_counts(pairs), strict=True)
    training, *held_out = (own.split(n, 3 * seed + part) for part, (own, n) in enumerate(counted))
    return [training, *map(_lit, held_out)]


def _lit(split: Split) -> Split:
    blank = cleaning.blank(split.x)
    if blank.all() or not blank.any():  # a copy would bring a large set back into memory
        return split
    sources = list(compress(split.sources, ~blank))
    return replace(split, y=split.y[~blank], x=split.x[~blank], sources=sources)
