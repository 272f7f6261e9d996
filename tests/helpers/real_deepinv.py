"""deepinv, which `make test` installs apart. Import this only in a process of its own.

It needs torchvision, whose wheel on PyPI is built for CUDA. Beside torch's CPU build that lacks
its compiled operators, which deepinv does not use, and it would stop transformers from loading.
"""

import importlib
import sys
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[2] / ".venv/deepinv"))
try:
    importlib.import_module("torchvision")
except RuntimeError:  # it registers shapes for two operators that are not there
    for name in ("nms", "qnms"):
        torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
    for name in [name for name in sys.modules if name.startswith("torchvision")]:
        del sys.modules[name]

deepinv = importlib.import_module("deepinv")
