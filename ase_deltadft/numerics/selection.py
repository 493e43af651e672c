"""Model selection: folds, subsets of rows, and searches for settings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np


def assign_folds(size: int, folds: int) -> np.ndarray:
    """The fold of each row. Neighbours stay together, because in a trajectory they are alike."""
    return np.arange(size) // max(1, size // (6 * folds)) % folds


def k_means_subset(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The indices of the points nearest to ``count`` k-means centres, in ascending order."""
    from sklearn.cluster import KMeans

    if count >= len(points):
        return np.arange(len(points))
    distances = KMeans(count, n_init=1, random_state=int(rng.integers(2**31))).fit_transform(points)
    chosen: list[int] = []
    for column in distances.T:
        column[chosen] = np.inf
        chosen.append(int(column.argmin()))
    return np.sort(chosen)


def most_informative(kernel: np.ndarray, known: Sequence[int], count: int, noise: float) -> list[int]:
    """Greedily, the rows whose targets would most lower the summed posterior variance of all rows."""
    covariance, taken = kernel.copy(), list(known)
    if taken:
        cross = covariance[taken]
        covariance -= cross.T @ np.linalg.solve(cross[:, taken] + noise * np.eye(len(taken)), cross)
    for _ in range(min(count, len(kernel) - len(taken))):
        gains = np.einsum("ij,ij->i", covariance, covariance) / (covariance.diagonal() + noise)
        gains[taken] = -np.inf
        taken.append(best := int(gains.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / (covariance[best, best] + noise))
    return taken[len(known) :]


def relevant_dimensions(kernel: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """Relevant dimensionality estimation: how many kernel principal components carry the targets.

    The components' coefficients are split into a leading group and a noise floor, where two Gaussians
    explain them best. The signal-to-noise ratio is that of the two groups' summed squares.
    """
    size = len(targets)
    centring = np.eye(size) - 1 / size
    axes = np.linalg.eigh(centring @ kernel @ centring)[1][:, :0:-1]
    squares = (axes.T @ (targets - targets.mean())) ** 2 + 1e-30
    counts = np.arange(1, max(2, size // 2))
    signal, noise = np.cumsum(squares)[counts - 1], np.cumsum(squares[::-1])[::-1][counts]
    rest = len(squares) - counts
    best = np.argmin(counts * np.log(signal / counts) + rest * np.log(noise / rest))
    return {"dimensions": int(counts[best]), "signal_to_noise": float(signal[best] / noise[best])}


def descend(
    cost: Callable[..., float], axes: Sequence[Sequence[float]], start: Sequence[int], moves: Sequence[Sequence[int]]
) -> list[float]:
    """Walk on a grid of settings, from the indices ``start``, until no move forth or back gains half a percent."""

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
