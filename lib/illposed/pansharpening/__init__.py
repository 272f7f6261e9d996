"""Hyperspectral pansharpening: scenes, the sensor model, methods and quality indices.

Names are imported on first use, so that importing the package costs nothing.
"""

from typing import TYPE_CHECKING

from illposed.lazy import exports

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
__getattr__, __dir__ = exports(
    __name__,
    fusion=["fuse", "fuse_rows"],
    indices=["INDICES"],
    loading=["open_scene"],
    methods=["METHODS"],
    scene=["Scene"],
    scoring=["score"],
    sensor=["SENSORS", "Sensor"],
    simulation=["reduce_scene", "simulate_scene"],
    sources=["load_scenes"],
)
