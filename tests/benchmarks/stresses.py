"""Consistent under the stresses of `stress-tests`, against interpolation and the best rival.

python tests/benchmarks/stresses.py [--seed N]... [--align] [--fast] [SCENE...]

Each rival runs with the stated sensor and with the calibrated one, and its better score counts.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from illposed import pansharpening as ps
from illposed.pansharpening.observation import observe
from illposed.pansharpening.registration.alignment import aligned
from illposed.pansharpening.registration.calibration import calibrate
from illposed.pansharpening.studies.stress import Stress, stressed

KINDS = Stress(0.2, 0.5, 0.5, 0.5, 0.2, 0.5).each_and_all()


def ergas(scene, method):
    return ps.score(ps.fuse(scene, method, align=False), scene, "ERGAS").ERGAS


def against_rivals(scene, rivals):
    ours, helped = ergas(scene, "Consistent"), replace(scene, sensor=calibrate(observe(scene)))
    errors = {name: min(ergas(scene, name), ergas(helped, name)) for name in rivals}
    best = min(errors, key=errors.get)
    return {"over EXP": ours / ergas(scene, "EXP"), "over best": ours / errors[best], "best": best}


def measure(scenes, seeds, align, fast):
    classical = [name for name, method in ps.METHODS.items() if not method.is_slow]
    rivals = [n for n in classical if n != "Consistent" and (ps.METHODS[n].streams or not fast)]
    rows = {}
    for source in ps.load_scenes(scenes, max_bands=34, tile=600).sources:
        clear = source.open()
        for seed in seeds:
            for kind, stress in KINDS.items():
                scene = stressed(clear, stress, seed)
                scene = aligned(replace(scene, shift=None)) if align else scene
                rows[source.name, kind, seed] = against_rivals(scene, rivals)
    return pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenes", nargs="*", default=["sites", "pairs"])
    parser.add_argument("--seed", type=int, action="append")
    parser.add_argument("--align", action="store_true", help="align the pair first, as fuse does")
    parser.add_argument("--fast", action="store_true", help="leave out HySURE, SR-D and TV")
    given = parser.parse_args()
    table = measure(given.scenes, given.seed or [0], given.align, given.fast)
    ratios = table[["over EXP", "over best"]]
    print("Geometric means:", np.exp(np.log(ratios).groupby(level=1).mean()).round(2), sep="\n")
    behind = table[(table["over EXP"] > 1) | (table["over best"] > 1.1)]
    print(f"Worse than EXP or over 10% behind, in {len(behind)} of {len(table)} settings:")
    print(behind.round(2).to_string())
