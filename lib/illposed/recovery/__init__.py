"""Recovering images when the sensing operator is unknown: tasks, methods and scores.

Names are imported on first use, so that importing the package costs nothing.
"""

from typing import TYPE_CHECKING

from illposed.lazy import exports

if TYPE_CHECKING:
    from illposed.recovery.fitting import fit
    from illposed.recovery.methods import METHODS, Design
    from illposed.recovery.scores import score
    from illposed.recovery.storage import load_model, save_model
    from illposed.recovery.tasks import load_task
    from illposed.recovery.training import Schedule

__all__ = ["METHODS", "Design", "Schedule", "fit", "load_model", "load_task", "save_model", "score"]
__getattr__, __dir__ = exports(
    __name__,
    fitting=["fit"],
    methods=["METHODS", "Design"],
    scores=["score"],
    storage=["load_model", "save_model"],
    tasks=["load_task"],
    training=["Schedule"],
)
