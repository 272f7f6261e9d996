"""Milliseconds for a training step on a GPU: launched from Python, and replayed.

python tests/benchmarks/gpu.py
"""

import time

import torch
from illposed.recovery import Design, Schedule, optimisers, training
from illposed.recovery.methods import build_network
from illposed.recovery.replay import Replayed

SMALL = Design(8, 2, 128), None, "muon", (8, 3, 64, 64)
FULL = Design(16, 12), {"hidden_size": 768, "intermediate_size": 3072}, "adamw", (128, 3, 224, 224)


def milliseconds(name, design, encoder, rule, shape, device, replayed=False, repeats=10):
    y, x = torch.rand(2, *shape, device=device)
    network = build_network(name, (shape[1:], shape[1:]), False, design, encoder)
    training.place(network, device)
    optimiser = optimisers.build(network, rule, 1e-4, 1e-4)
    count = training.part_size(network, (y, x), device)
    step = training._step(network, optimiser, Schedule(), device, count)
    step = Replayed(step, device) if replayed else step
    for count in (5, repeats):  # the first five warm up
        started = time.perf_counter()
        float(sum(step(y, x) for _ in range(count)))
    return 1000 * (time.perf_counter() - started) / repeats


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), f"\n{'':16}{'images':>7}{'launched':>10}{'replayed':>10}")
    cases = [(name, *SMALL) for name in ("U-Net", "TransUNet", "Restormer", "TRUST-literal")]
    for case in (*cases, ("U-Net", *FULL), ("TRUST-literal", *FULL)):
        times = [milliseconds(*case, torch.device("cuda"), way) for way in (False, True)]
        print(f"{case[0]:16}{case[4][0]:7}", *(f"{ms:9.1f}" for ms in times), flush=True)
