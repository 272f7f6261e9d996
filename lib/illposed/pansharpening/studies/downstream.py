"""What a map-maker does with a fused cube: classify its pixels, or look for anomalies."""

import math
from typing import Any

import numpy as np
from scipy import ndimage

from illposed._core import cache
from illposed.pansharpening.scene import Scene

BLOCK = 4  # HS pixels a side
MOST_LEARNED, MOST_TESTED = 1000, 10_000  # pixels, for each part


def classify(cube: Any, scene: Scene, in_blocks: bool = True) -> np.ndarray:
    """The (y, x) classes that a support vector machine gives to the scene's labelled pixels.

    The pixels are split into four parts, and each is classified after learning from the others. A
    pixel that was not tested has 0: of a large map, a fixed sample is.

    Args:
        cube: A (band, y, x) fusion.
        scene: With `labels`.
        in_blocks: The parts are made of squares, four HS pixels a side, and no pixel is learned
            from within one HS pixel of a tested one. Otherwise they are drawn at random.

    Examples:
        >>> pines = ps.open_scene("indian-pines", max_bands=8, label_map=True)
        >>> studies.classify(pines.reference, pines).shape
        (144, 144)
    """
    given = np.asarray(cube), np.asarray(scene.labels), scene.ratio, in_blocks
    return cache.remember("classes", given, lambda: _classified(*given), [classify])


def _classified(cube: np.ndarray, labels: np.ndarray, ratio: int, in_blocks: bool) -> np.ndarray:
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    spectra, random = np.moveaxis(cube, 0, -1), np.random.default_rng(0)
    labels = np.where(np.isfinite(spectra).all(axis=-1), labels, 0)
    rows, columns = np.indices(labels.shape) // (BLOCK * ratio)
    parts = rows % 2 * 2 + columns % 2 if in_blocks else random.integers(4, size=labels.shape)

    def some(mask: np.ndarray, most: int) -> tuple[np.ndarray, ...]:
        return tuple(random.permutation(np.argwhere(mask & (labels > 0)))[:most].T)

    found = np.zeros_like(labels)
    for part in (parts == number for number in range(4)):
        near = ndimage.maximum_filter(part, 2 * ratio + 1) if in_blocks else part
        learned, tested = some(~near, MOST_LEARNED), some(part, MOST_TESTED)
        if len(set(labels[learned])) > 1 and len(tested[0]):
            machine = make_pipeline(StandardScaler(), SVC(C=100))
            found[tested] = machine.fit(spectra[learned], labels[learned]).predict(spectra[tested])
    return found


def accuracy(fused: Any, scene: Scene) -> float:
    """An index: the share of pixels that `classify` gets right. It needs at least two classes.

    Args:
        fused: A (band, y, x) fusion.
        scene: With `labels`. Without them, the result is NaN.

    Examples:
        >>> pines = ps.open_scene("indian-pines", max_bands=8, label_map=True)
        >>> studies.accuracy(pines.reference, pines) > 0.4
        True
    """
    if scene.labels is None or not (tested := (found := classify(fused, scene)) > 0).any():
        return math.nan
    return float(np.mean(found[tested] == scene.labels.values[tested]))


def anomaly_auc(fused: Any, scene: Scene) -> float:
    """An index: how well the RX detector finds the pixels of a label map that has just one class.

    RX (Reed and Yu 1990) is each spectrum's Mahalanobis distance from the mean. The result is the
    area under its ROC curve: 1 is perfect, and 0.5 is chance.

    Args:
        fused: A (band, y, x) fusion.
        scene: With `labels` that mark the anomalies. With any others, the result is NaN.

    Examples:
        >>> studies.anomaly_auc(scene.reference, scene)
        nan
    """
    from sklearn.covariance import EmpiricalCovariance
    from sklearn.metrics import roc_auc_score

    if scene.labels is None:
        return math.nan
    valid = np.isfinite(np.asarray(fused)).all(axis=0)
    spectra, labels = np.asarray(fused)[:, valid].T.astype(float), scene.labels.values[valid]
    if len(np.unique(labels)) != 2 or labels.all():
        return math.nan
    return float(roc_auc_score(labels > 0, EmpiricalCovariance().fit(spectra).mahalanobis(spectra)))


for _index in (accuracy, anomaly_auc):
    vars(_index)["higher_is_better"] = True
