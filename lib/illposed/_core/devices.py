"""Where torch computes, and whether a job fits in that memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from illposed._core.errors import InputError, unknown

NAMES = ("auto", "cpu", "cuda", "mps")

_CGROUP = Path("/sys/fs/cgroup")


def resolve(device: str | torch.device = "auto") -> torch.device:
    """`auto` is CUDA where there is one, else the CPU; MPS lacks float64, so it is opt-in."""
    name = str(device)
    kind = name.partition(":")[0]
    if kind not in NAMES:
        raise unknown("device", name, NAMES)
    if kind == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if kind != "cpu" and not getattr(torch, kind).is_available():
        raise InputError(
            f"Device {name!r} is not available to this build of torch ({torch.__version__}) "
            "on this machine. Use 'cpu' or 'auto'."
        )
    return torch.device(name)


def with_float64(device: torch.device) -> torch.device:
    """Where to do the few sums that need float64: on that device, or for MPS on the CPU."""
    return torch.device("cpu") if device.type == "mps" else device


@contextmanager
def exact_float32() -> Iterator[None]:
    """CUDA convolves float32 as TF32, which keeps three digits, and a program may ask for more."""
    backends: Any = torch.backends
    settings = (
        backends.cudnn.conv,
        backends.cuda.matmul,
        backends.mkldnn.conv,
        backends.mkldnn.matmul,
    )
    rough = [(s, s.fp32_precision) for s in settings if s.fp32_precision not in ("ieee", "none")]
    for setting, _ in rough:
        setting.fp32_precision = "ieee"
    try:
        yield
    finally:
        for setting, before in rough:
            setting.fp32_precision = "none"  # a value that was inherited goes on being inherited
            if setting.fp32_precision != before:
                setting.fp32_precision = before


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 is native there. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def fast_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    """A context in which networks compute in bfloat16, where that is native."""
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and has_bfloat16(device))


def allocate(shape: Sequence[int], device: torch.device) -> Tensor:
    """An uninitialised float32 tensor.

    NumPy asks the kernel for huge pages and torch does not. Touching a fresh cube for the first
    time costs more than most methods' arithmetic, and huge pages make it several times cheaper.
    """
    if device.type == "cpu":
        return torch.from_numpy(np.empty(tuple(shape), np.float32))
    return torch.empty(tuple(shape), dtype=torch.float32, device=device)


def require_memory(
    needed: float, job: str, remedy: str, device: torch.device | None = None
) -> None:
    """Refuse a job that needs more bytes than are free, on the host or on the given device."""
    free = available_memory(device)
    if needed > free:
        place = " on the GPU" if device is not None and device.type == "cuda" else ""
        raise InputError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory{place}, "
            f"and {free / 1e9:,.1f} GB are free. {remedy}"
        )


def available_memory(device: torch.device | None = None) -> int:
    if device is not None and device.type == "cuda":
        reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + reusable
    free = psutil.virtual_memory().available
    try:  # a container may be allowed less than its host has
        limit = int((_CGROUP / "memory.max").read_text())
        usage = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())
        return min(free, limit - int(usage["anon"]))
    except (OSError, ValueError, KeyError):
        return free
