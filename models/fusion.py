"""The supervised fusion networks: for each open scene, trained on the other sites."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
from illposed import pansharpening as ps
from illposed.pansharpening.methods import Method

MAX_BANDS = 34  # as in the chapters
STEPS, BATCH = 1000, 4
NEAR = 30.0  # nm: another site can lend a band that lies this close
SIDE = 96  # of the part of a simulated site that is used
NETWORKS = [ps.METHODS[name] for name in ("HSpeNet", "HyperPNN", "Hyper-DSNet")]
HEADS = [ps.METHODS["ViT-head"], ps.METHODS["ViT-head"].variant("control", shuffled=True)]


def jobs() -> Iterator[tuple[Path, Callable[[Path], object]]]:
    scenes = ps.load_scenes(["sites", "pairs"], align=False)
    whole = list(scenes)
    if scenes.missing:
        raise SystemExit(f"Training needs every open scene: {', '.join(scenes.missing)}.")
    scored = list(ps.load_scenes(scenes.names, max_bands=MAX_BANDS, align=False))
    for method in (*HEADS, *NETWORKS):
        for scene in scored:
            donors = [other for other in whole if can_lend(other, scene)]
            if donors and (scene.simulated_pan or method in NETWORKS):
                yield method.weights_for(scene), partial(train, method, donors, scene)


def distances(donor: ps.Scene, scene: ps.Scene) -> np.ndarray:
    """In nm, from each of the scene's bands to each of the donor's."""
    return np.abs(np.subtract.outer(np.asarray(scene.wavelengths), np.asarray(donor.wavelengths)))


def can_lend(donor: ps.Scene, scene: ps.Scene) -> bool:
    """Another site, seen by the same kind of instrument, that has nine in ten of its bands."""
    kinds = {(each.ratio, each.sensor.name, each.simulated_pan) for each in (donor, scene)}
    shared = np.mean(distances(donor, scene).min(axis=1) <= NEAR)
    return donor.name != scene.name and len(kinds) == 1 and shared >= 0.9


@cache
def views(donor: ps.Scene) -> list[ps.Scene]:
    """A simulated site is observed in each of its eight turns and mirror images."""
    if donor.reference is None:
        return [donor]
    truth = donor.reference.values
    turned = [np.rot90(cube, n, (1, 2)) for cube in (truth, truth.mT) for n in range(4)]
    seen = partial(ps.simulate_scene, ratio=donor.ratio, sensor=donor.sensor, name=donor.name)
    return [seen(cube[:, :SIDE, :SIDE].copy(), donor.wavelengths) for cube in turned]


def train(method: Method, donors: list[ps.Scene], scene: ps.Scene, out: Path) -> None:
    examples = [
        view.select_bands(distances(view, scene).argmin(axis=1))
        for donor in donors
        for view in views(donor)
    ]
    ps.train(examples, method, out, steps=STEPS, batch_size=BATCH)
