"""The parts of a recovery network's training step, in float32 on one thread.

python tests/benchmarks/steps.py
"""

import time

import numpy as np
import torch
from illposed.recovery import Design, optimisers
from illposed.recovery.methods import build_network
from illposed.recovery.training import loss_of, place


def parts(name, width, repeats=20):
    """Median milliseconds for the forward pass, the backward pass and Muon."""
    y, x = torch.rand(2, 8, 1, 64, 64)
    network = build_network(name, (y.shape[1:], x.shape[1:]), False, Design(8, 2, width))
    place(network, torch.device("cpu"))
    optimiser = optimisers.build(network, "muon", 1e-4, 1e-4)
    marks = []
    for _ in range(repeats):
        started = time.perf_counter()
        loss, forward = loss_of(network(y), x, "l2"), time.perf_counter()
        loss.backward()
        backward = time.perf_counter()
        optimiser.step()
        optimiser.zero_grad()
        marks.append((started, forward, backward, time.perf_counter()))
    return 1000 * np.median(np.diff(marks), axis=0)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(f"{'':12}{'width':>6}{'forward':>9}{'backward':>9}{'Muon':>9}")
    cases = [(name, 128) for name in ("U-Net", "TransUNet", "Restormer", "TRUST")]
    for name, width in (*cases, ("TRUST", 256)):
        print(f"{name:12}{width:6}", *(f"{ms:8.0f}" for ms in parts(name, width)))
