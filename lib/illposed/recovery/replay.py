"""A training step that CUDA records once, and then repeats without Python.

Launching a small network's kernels one by one takes many times as long as running them.
"""

from collections.abc import Callable

import torch
from torch import Tensor

_WARM_UP = 3  # ordinary steps, in which the optimiser and the libraries allocate what they keep


class Replayed:
    """`step` takes a batch, always of the same shapes, and returns its loss."""

    def __init__(self, step: Callable[[Tensor, Tensor], Tensor], device: torch.device) -> None:
        self.step, self.calls = step, 0
        self.stream, self.graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()

    def __call__(self, y: Tensor, x: Tensor) -> Tensor:
        self.calls += 1
        if self.calls == 1:
            self.batch = [torch.empty_like(side, device=self.stream.device) for side in (y, x)]
        for held, side in zip(self.batch, (y, x), strict=True):
            held.copy_(side, non_blocking=True)
        if self.calls <= _WARM_UP:
            usual = torch.cuda.current_stream(self.stream.device)
            self.stream.wait_stream(usual)
            with torch.cuda.stream(self.stream):
                loss = self.step(*self.batch)
            usual.wait_stream(self.stream)
            return loss
        if self.calls == _WARM_UP + 1:
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.loss = self.step(*self.batch)
        self.graph.replay()
        return self.loss.clone()
