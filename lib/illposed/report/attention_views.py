"""Whether TRUST's attention, computed on y, finds where x has structure."""

from typing import Any

import pandas as pd
from torch import Tensor

from illposed import plots
from illposed.evidence import Effect, all_of, effect
from illposed.recovery.inspection import attention_maps, support_found
from illposed.recovery.networks.frame import Frame, shrink
from illposed.recovery.tasks.task import Split, Task
from illposed.report.claims import claim
from illposed.report.display import figure
from illposed.report.showcase import pictured
from illposed.report.tables import table


def judged(maps: Tensor, test: Split) -> dict[str, Effect]:
    """The AUC of each (y, x) map, and its gain over the maps of the other test images."""
    others = (maps.sum(dim=0) - maps) / max(1, len(maps) - 1)
    own, control = support_found(maps, test.x), support_found(others, test.x)
    values = {"AUC": own, "control": control, "gain": own - control}
    return {name: effect(pd.Series(v, test.sources), unit="source") for name, v in values.items()}


def show_attention(before: Any, after: Any, task: Task, encoder: str, **basis: Any) -> None:
    """The paper's Fig. 3 and its claim, for one network before and after training."""
    assert isinstance(after, Frame)
    _show_maps(after, pictured(task))
    test, y = task.test, task.test.y
    heads = attention_maps(after, y)
    maps = {
        "attention before training": attention_maps(before, y).mean(dim=1),
        "attention after training": heads.mean(dim=1),
        "brightness of y": shrink(y, (heads.shape[2], heads.shape[3])).mean(dim=1),
    }
    found = {name: judged(values, test) for name, values in maps.items()}
    means = {name: {key: e.mean for key, e in row.items()} for name, row in found.items()}
    caption = "How well each map finds the occupied patches."
    table("attention", pd.DataFrame(means).T, caption, higher_is_better={"AUC": True, "gain": True})
    trained = found["attention after training"]
    claim(
        f"Attention computed on y highlights the support of x, in {encoder}.",
        source="TRUST §3.3, Fig. 3",
        ours=f"The AUC is {trained['AUC'].text()}, and the gain over the control "
        f"{trained['gain'].text('+.2f')}.",
        holds=all_of(trained["AUC"].above(0.5), trained["gain"].above(0)),
        **basis,
    )


def _show_maps(network: Frame, task: Task) -> None:
    y, x = task.test.y[:5], task.test.x[:5]
    heads = attention_maps(network, y)
    frames = {
        n + 1: [
            plots.image(y[n], "y"),
            plots.image(heads[n, 0], "one head", (0, 3), "viridis"),
            plots.image(heads[n].mean(dim=0), "all heads", (0, 3), "viridis"),
            plots.image(x[n], "x", (0, 1)),
        ]
        for n in range(len(x))
    }
    figure(
        plots.slider("test image", frames),
        "Our Fig. 3. An equal share is 1, and yellow is 3.",
        taken_from=task,
    )
