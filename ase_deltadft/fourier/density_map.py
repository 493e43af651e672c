"""The ML-HK map (eq. 6): kernel ridge regression from the potential to the density's coefficients.

It predicts the densities' principal components, since the energy maps need only distances between densities.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy.linalg import LinAlgError

from ..numerics.group import PointGroup
from ..numerics.selection import deal
from .potential import Potentials

FOLDS = 5
_GAMMAS = (0.1, 0.14, 0.2, 0.28, 0.4, 0.56, 0.8, 1.1)  # Å
_WIDTHS = tuple(2.0**power for power in range(-2, 8))  # in root mean square distances between potentials
_RIDGES = tuple(10.0**power for power in range(-13, -1))
_MOST_COPIES = 4000  # of frames, in the search for settings


@dataclass(frozen=True)
class DensityMap:
    """The settings, each composition's mean, the dual weights (frames, p), and the predictions for the training
    frames: ``seen`` by this map, and ``unseen`` by one that was fitted without their fold."""

    gamma: float
    sigma: float
    ridge: float
    means: np.ndarray
    weights: np.ndarray
    seen: np.ndarray
    unseen: np.ndarray


def _descend(cost: Callable[..., float], axes: Sequence[Sequence[float]], start: Sequence[int]) -> list[float]:
    """Walk on a grid, diagonals of the last two axes included, until no neighbour is better."""
    moves = [(1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 1, -1), (0, 1, -2)]

    @cache
    def at(point: tuple[int, ...]) -> float:
        inside = all(0 <= i < len(axis) for i, axis in zip(point, axes, strict=True))
        return cost(*(axis[i] for i, axis in zip(point, axes, strict=True))) if inside else np.inf

    best, previous = tuple(start), None
    while best != previous:
        previous = best
        for move in (sign * np.array(move) for move in moves for sign in (1, -1)):
            while at(step := tuple((best + move).tolist())) < 0.995 * at(best):
                best = step
    return [axis[i] for i, axis in zip(best, axes, strict=True)]


def fit_density_map(
    charges: np.ndarray,
    positions: np.ndarray,
    molecule: np.ndarray,
    copies: np.ndarray,
    operations: np.ndarray,
    combined: bool,
) -> DensityMap:
    """``copies`` (operations, frames, p) are the densities. γ, σ and the ridge are chosen by fivefold
    cross-validation. Unless the map is ``combined``, frames of different compositions do not inform each other."""
    group, fold = PointGroup(operations), deal(len(molecule), FOLDS)
    means = np.array([copies[:, molecule == m].mean(axis=(0, 1)) for m in range(molecule.max() + 1)])
    targets, related = copies - means[molecule], combined | (molecule[:, None] == molecule)

    def fitter(index: np.ndarray) -> Callable[[float, float, float], tuple[float, np.ndarray, np.ndarray]]:
        own, pairs = targets[:, index], related[np.ix_(index, index)]

        @lru_cache(maxsize=3)
        def distances(gamma: float) -> np.ndarray:
            return Potentials(charges[index], positions[index], gamma, operations).mutual_distances()

        def fit(gamma: float, width: float, ridge: float) -> tuple[float, np.ndarray, np.ndarray]:
            sigma = width * float(np.sqrt(distances(gamma)[:, pairs].mean()))
            return sigma, *group.ridge_fit(np.exp(distances(gamma) / (-2 * sigma**2)) * pairs, own, ridge, fold[index])

        return fit

    trial = fitter(np.arange(0, len(molecule), 1 + len(molecule) * group.order // _MOST_COPIES))

    def cost(*settings: float) -> float:
        try:
            return float(np.linalg.norm(trial(*settings)[2], axis=1).mean())
        except LinAlgError:
            return np.inf

    gamma, width, ridge = _descend(cost, (_GAMMAS, _WIDTHS, _RIDGES), (4, 4, 5))
    ridge = max(ridge, 1e-14 * copies.shape[0] * copies.shape[1])  # clear of the full set's round-off
    sigma, weights, missed = fitter(np.arange(len(molecule)))(gamma, width, ridge)
    return DensityMap(gamma, sigma, ridge, means, weights, copies[0] - ridge * weights, copies[0] - missed)
