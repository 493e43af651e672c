"""The ML-HK map (eq. 6): kernel ridge regression from the potential to the density's coefficients.

It predicts the densities' principal components, since the energy maps need only distances between densities.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgError

from ...numerics.group import PointGroup
from ...numerics.selection import assign_folds, descend
from .potential import Potentials

FOLDS = 5
_WIDTHS = tuple(2.0**power for power in range(-2, 4))  # in root mean square distances between potentials
_RIDGES = tuple(10.0**power for power in range(-9, -1))  # with less, round-off shows in the forces
_MOST_COPIES = 4000  # of frames, in the search for settings


@dataclass(frozen=True)
class DensityMap:
    """The settings, each composition's mean, the dual weights (frames, p), and the predictions for the training
    frames: ``seen`` by this map, and ``unseen`` by one that was fitted without their fold."""

    sigma: float
    ridge: float
    means: np.ndarray
    weights: np.ndarray
    seen: np.ndarray
    unseen: np.ndarray


def fit_density_map(
    potentials: Potentials, molecule: np.ndarray, points: np.ndarray, turns: np.ndarray, combined: bool
) -> DensityMap:
    """``points`` (frames, p) are the densities. σ and the ridge are chosen by fivefold cross-validation. Unless
    the map is ``combined``, frames of different compositions do not inform each other."""
    group, fold, copies = PointGroup(potentials.operations), assign_folds(len(molecule), FOLDS), points @ turns
    means = np.array([copies[:, molecule == m].mean(axis=(0, 1)) for m in range(molecule.max() + 1)])
    targets, related = copies - means[molecule], combined | (molecule[:, None] == molecule)
    distances = potentials.mutual_distances()
    scale = float(np.sqrt(np.mean(distances, where=related)))

    def fit(width: float, ridge: float, some: slice) -> tuple[np.ndarray, np.ndarray]:
        kernel = np.exp(distances[:, some, some] / (-2 * (width * scale) ** 2)) * related[some, some]
        return group.ridge_fit(kernel, targets[:, some], ridge, fold[some])

    def cost(width: float, ridge: float) -> float:
        some = slice(None, None, 1 + len(molecule) * group.order // _MOST_COPIES)
        try:
            return float(np.linalg.norm(fit(width, ridge, some)[1], axis=1).mean())
        except LinAlgError:
            return np.inf

    width, ridge = descend(cost, (_WIDTHS, _RIDGES), (4, 1), [(1, 0), (0, 1), (1, -1), (1, -2)])
    weights, missed = fit(width, ridge, slice(None))
    # One copy's weights give all the others. Their mean does so without the round-off that a small ridge inflates.
    weights = np.mean(weights @ turns.transpose(0, 2, 1), axis=0)
    return DensityMap(width * scale, ridge, means, weights, points - ridge * weights, points - missed)
