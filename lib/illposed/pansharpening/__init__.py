"""Hyperspectral pansharpening: scenes, the sensor model, methods and quality indices.

Names are imported on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from illposed.pansharpening.fusion import fuse, fuse_rows
    from illposed.pansharpening.indices import INDICES
    from illposed.pansharpening.loading import open_scene
    from illposed.pansharpening.methods import METHODS
    from illposed.pansharpening.scene import Scene
    from illposed.pansharpening.scoring import score
    from illposed.pansharpening.sensor import SENSORS, Sensor
    from illposed.pansharpening.simulation import reduce_scene, simulate_scene
    from illposed.pansharpening.sources import load_scenes

_HOMES = {
    "INDICES": "indices",
    "METHODS": "methods",
    "SENSORS": "sensor",
    "Scene": "scene",
    "Sensor": "sensor",
    "fuse": "fusion",
    "fuse_rows": "fusion",
    "load_scenes": "sources",
    "open_scene": "loading",
    "reduce_scene": "simulation",
    "score": "scoring",
    "simulate_scene": "simulation",
}
__all__ = [
    "INDICES",
    "METHODS",
    "SENSORS",
    "Scene",
    "Sensor",
    "fuse",
    "fuse_rows",
    "load_scenes",
    "open_scene",
    "reduce_scene",
    "score",
    "simulate_scene",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
