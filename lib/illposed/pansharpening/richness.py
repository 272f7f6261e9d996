"""PRISMABench's richness score (A.2), by which it chooses scenes.

The paper describes its four measures in words only. We divide the variance and the deviation by
the scene's brightness, so that scenes in DN and in reflectance can be compared.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.special import entr

from illposed._core.windows import spans
from illposed.pansharpening.nodata import shrink_mask
from illposed.pansharpening.scene import Scene

MEASURES = ["spectral_variance", "spectral_entropy", "pan_entropy", "pan_deviation"]
_LEVELS = 256
_PIXELS = 40_000  # enough for a histogram of 256 levels

_OVERVIEW_BANDS = 16
_POSITIONS = 6  # candidates along each axis


def richness_measures(hs: np.ndarray, pan: np.ndarray) -> dict[str, float]:
    """The four measures of a (band, y, x) cube and its PAN. NaN is left out.

    Args:
        hs: The cube's values.
        pan: The PAN's (y, x) values.

    Examples:
        >>> ps.richness_measures(np.ones((1, 1, 2)), np.array([[0.0, 2.0]]))["pan_entropy"]
        1.0
    """
    spectra, grey = _sample(hs), _sample(pan[None])[0]
    if not spectra.size or not grey.size:
        return dict.fromkeys(MEASURES, np.nan)
    return {
        "spectral_variance": float(spectra.var(axis=1).mean() / (spectra.mean() ** 2 or 1)),
        "spectral_entropy": float(np.mean([_entropy(band) for band in spectra])),
        "pan_entropy": _entropy(grey),
        "pan_deviation": float(grey.std() / (abs(grey.mean()) or 1)),
    }


def _entropy(values: np.ndarray) -> float:
    """Shannon's entropy in bits, of a histogram with 256 levels between the extremes."""
    levels = (values - values.min()) * _LEVELS / (np.ptp(values) or 1)
    counts = np.bincount(levels.astype(int).clip(max=_LEVELS - 1))  # np.histogram is far slower
    return float(entr(counts / values.size).sum() / np.log(2))


def richness_score(table: pd.DataFrame, urban: Collection = (), boost: float = 1.5) -> pd.Series:
    """Equations 3 and 4: the mean of the measures, each over its largest in the table.

    Args:
        table: The `richness_measures`, with a row for each scene.
        urban: The names of the rows that get the boost.
        boost: What their scores are multiplied by.

    Examples:
        >>> table = pd.DataFrame([ps.richness_measures(scene.hs.values, scene.pan.values)])
        >>> ps.richness_score(table).tolist()
        [1.0]
    """
    values = table[MEASURES]
    scaled = (values / values.max()).fillna(0)
    score = scaled.mean(axis=1).where(values.notna().all(axis=1))
    return score.where(~table.index.isin(list(urban)), boost * score).rename("richness")


def _sample(images: np.ndarray) -> np.ndarray:
    step = max(1, int(np.sqrt(images[0].size / _PIXELS)))
    values = images[:, ::step, ::step].reshape(len(images), -1).astype(float)
    return values[:, np.isfinite(values).all(axis=0)]


def candidate_tiles(scene: Scene, side: int) -> pd.DataFrame:
    """Tiles of `side` HS pixels with their richness, the richest first.

    Only the positions with the fewest nodata pixels compete. The columns `row`, `column`,
    `height` and `width` are a window, in HS pixels.

    Args:
        scene: It may be lazy.
        side: In HS pixels.

    Examples:
        >>> int(ps.candidate_tiles(scene, 8).height[0])
        8
    """
    hs, pan, valid = _overview(scene)
    height, width = (min(side, length) for length in valid.shape)
    total = np.pad(valid, ((1, 0), (1, 0))).cumsum(axis=0).cumsum(axis=1)
    rows = total[height:] - total[:-height]
    counts = rows[:, width:] - rows[:, :-width]
    best = np.argwhere(counts == counts.max())
    cells = (best - best.min(axis=0)) * _POSITIONS // (np.ptp(best, axis=0) + 1)
    tiles = []
    for row, column in best[np.unique(cells, axis=0, return_index=True)[1]].tolist():
        window = (..., slice(row, row + height), slice(column, column + width))
        place = {"row": row, "column": column, "height": height, "width": width}
        tiles.append(
            place | {"valid": valid[window].mean()} | richness_measures(hs[window], pan[window])
        )
    table = pd.DataFrame(tiles)
    ranked = table.assign(richness=richness_score(table))
    return ranked.sort_values("richness", ascending=False, kind="stable", ignore_index=True)


def _overview(scene: Scene) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A few bands, one PAN pixel for each HS pixel, and where all of them have data."""
    bands, height, _ = scene.hs.shape
    few, ratio = scene.select_bands(slice(0, None, -(-bands // _OVERVIEW_BANDS))), scene.ratio
    cubes, pans, masks = [], [], []
    for rows in spans(height, 64):
        part, _ = few.strip(rows)
        cube, pan = part.hs.values, part.pan.values
        cubes.append(cube)
        pans.append(pan[ratio // 2 :: ratio, ratio // 2 :: ratio].copy())
        masks.append(np.isfinite(cube).all(axis=0) & shrink_mask(np.isfinite(pan), ratio))
    return np.concatenate(cubes, axis=1), np.concatenate(pans), np.concatenate(masks)
