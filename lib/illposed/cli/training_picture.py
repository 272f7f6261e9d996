"""The picture that `illposed train` writes beside its model."""

from pathlib import Path

import pandas as pd
import torch
from PIL import Image, UnidentifiedImageError

from illposed.plots import manuscript
from illposed.recovery.appraisal import Appraisal
from illposed.recovery.comparison import FLOOR, trivial_answers
from illposed.recovery.instruments.base import Ridge
from illposed.recovery.instruments.search import find_instrument
from illposed.recovery.training import validation_psnr

_EXAMPLES = 6


def is_ours(path: Path) -> bool:
    try:
        with Image.open(path) as picture:
            return picture.info.get("Software") == "illposed"
    except (OSError, UnidentifiedImageError):
        return False


def drawn(appraisal: Appraisal) -> bytes:
    """The first held-out results, the operator, and the learning curve."""
    task, model = appraisal.task.scaled, appraisal.model
    instrument, first = find_instrument(appraisal.task), slice(_EXAMPLES)
    y = task.test.y[first]
    y = y if y.shape[1] in (1, 3) else y.norm(dim=1, keepdim=True).sqrt()
    rows = {"measurement": y, "target": task.test.x[first]}
    rows |= {name: x[first] for name, x in appraisal.estimates.items() if name != FLOOR}
    black, white = min(0, float(rows["target"].min())), float(rows["target"].max())
    rows = {name: (x - black) / max(white - black, 1e-12) for name, x in rows.items()}
    rows["measurement"] = (y - y.min()) / (y.max() - y.min()).clamp_min(1e-30)
    floor = trivial_answers(task)[appraisal.floor](task.validation)
    levels = {
        "ridge": validation_psnr(Ridge(instrument), *task.validation.pairs),
        "floor": validation_psnr(torch.nn.Identity(), floor, task.validation.x),
    }
    curve = {point["step"]: point["validation PSNR"] for point in model.curve}
    title, picture = instrument.picture()
    figure = manuscript.results_sheet(
        {name: x.detach().numpy() for name, x in rows.items()},
        (title, picture.numpy()),
        pd.Series(curve, name=model.about["method"], dtype=float),
        levels,
    )
    return manuscript.encoded(figure, "png")
