"""Arrays that would crowd the memory live in a file, which the system pages in as needed."""

import math
import shutil
import tempfile
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from illposed._core.errors import InputError
from illposed._core.paths import cache_root

MOST_VALUES = 2**27  # that stay in memory


def gathered(parts: Iterable[Tensor], count: int) -> Tensor:
    """The float32 parts one after another, which make `count` rows in all."""
    whole, filled = torch.empty(0), 0
    for part in parts:
        if len(part) == count:
            return part
        whole = whole if filled else _empty((count, *part.shape[1:]), part.device)
        whole[filled : filled + len(part)] = part
        filled += len(part)
    return whole[:filled]


def _empty(shape: tuple[int, ...], device: torch.device) -> Tensor:
    if math.prod(shape) <= MOST_VALUES:
        return torch.empty(shape, device=device)
    cache_root().mkdir(parents=True, exist_ok=True)  # the system's own folder may lie in memory
    needed, free = 4 * math.prod(shape), shutil.disk_usage(cache_root()).free
    if needed > free:  # writing to the mapping would kill the process
        raise InputError(
            f"So many pairs need about {needed / 1e9:,.1f} GB in {cache_root()}, and "
            f"{free / 1e9:,.1f} GB are free. Lower `pairs` or `size`, or set ILLPOSED_CACHE."
        )
    with tempfile.TemporaryFile(dir=cache_root()) as file:  # it lasts as long as its mapping
        return torch.from_numpy(np.memmap(file, np.float32, "w+", shape=shape))
