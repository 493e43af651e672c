"""The Δ map: coupled-cluster less DFT energy, as a sum over atoms of kernels on the potential and on the
predicted density (eq. 3). It is fitted to energies only.

Much of Δ is a multiple of the exchange gap, which every DFT frame has. So that is learned from all of them,
and the few coupled-cluster energies need only fix the multiple and the smoother rest.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from ..maps import Head, Targets, TrainingSet
from ..numerics.regression import NormalEquations, block_variances
from ..numerics.selection import deal, relevant_dimensions
from .density_map import DensityMap
from .energy_map import MOST_DELTA_FRAMES, EnergyMap
from .sites import batches, sites_of

_MOST_SELECTING = 1000  # frames that the kernels' variances are chosen on
_FOLDS = 20


def _thinned(count: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


@dataclass(frozen=True)
class _Features:
    """Each frame's summed features (frames, columns), and which kernel each column belongs to.

    ``optimism`` is how the columns would change had the maps that predict them not seen the frame.
    """

    rows: np.ndarray
    optimism: np.ndarray
    block: np.ndarray

    def __getitem__(self, frames: np.ndarray) -> _Features:
        return _Features(self.rows[frames], self.optimism[frames], self.block)

    def joined(self, column: np.ndarray, optimism: np.ndarray) -> _Features:
        rows, changes = np.column_stack([self.rows, column]), np.column_stack([self.optimism, optimism])
        return _Features(rows, changes, np.append(self.block, self.block.max() + 1))

    def kernels(self) -> list[np.ndarray]:
        """As they are for frames that are new to the maps. On seen frames, a prediction would be trusted too much."""
        unseen = self.rows.copy()
        unseen[:, np.sum(self.block == 0) :] += self.optimism
        return [unseen[:, self.block == b] @ unseen[:, self.block == b].T for b in np.unique(self.block)]


def _features(data: TrainingSet, used: TrainingSet, energy_map: EnergyMap) -> tuple[_Features, np.ndarray]:
    """Those of the ``used`` frames, and the density map: the matrix from the first kind of column to the others."""
    embedding, centres = energy_map.embedding, energy_map.centres
    potential = np.zeros((len(used), sum(map(len, centres))))
    for batch in batches(used.frames, embedding.elements):
        potential[batch.index] = sites_of(embedding, batch).rows(centres)[:, 0]
    block = np.zeros(potential.shape[1], int)
    frames = [frame for frame in data.frames if frame.density is not None]
    if len(frames) < 10 or {int(z) for frame in frames for z in frame.numbers} != set(embedding.elements.tolist()):
        return _Features(potential, np.zeros((len(used), 0)), block), np.zeros((len(block), 0))
    density_map = DensityMap(frames, embedding, centres)
    to_density = block_diag(*(solution.weights for solution in density_map.solutions))
    block = np.concatenate([block, np.where(density_map.features.linear, 1, 2)])
    rows = np.hstack([potential, potential @ to_density])
    return _Features(rows, density_map.optimism(used.frames), block), to_density


def _fit(features: _Features, targets: Targets, rng: np.random.Generator) -> tuple[Head, np.ndarray]:
    """A head on the features, with each kernel's variance chosen by marginal likelihood, and its held-out errors."""
    some = _thinned(len(targets.values), _MOST_SELECTING)
    variances = block_variances(features[some].kernels(), targets.values[some], targets.constants(1.0)[some])
    scales = np.sqrt(variances)[features.block]
    rows = features.rows * scales
    constant = 10 * max(float(np.sqrt(np.einsum("fc,fc->f", rows, rows).max())), 1.0)
    rows = np.hstack([rows, targets.constants(constant)])
    equations = NormalEquations(rows.shape[1])
    equations.add(rows, targets.values)
    solution = equations.solve(1.0)
    errors = features.optimism @ (solution.weights[: len(scales)] * scales)[np.sum(features.block == 0) :]
    spreads, fold = np.zeros(len(rows)), deal(len(rows), _FOLDS)
    for own in (fold == f for f in np.unique(fold)):
        missed, spreads[own] = solution.held_out(rows[own], targets.values[own, None])
        errors[own] += missed[:, 0]
    head, _ = Head.calibrated(solution, targets, constant, errors, spreads, rng, noise=1.0)
    return replace(head, weights=head.weights * scales[:, None]), errors


def _with_exchange_gap(features: _Features, used: TrainingSet, labelled: np.ndarray, rng: np.random.Generator) -> Head:
    """Fit Δ with the true gap as one more column, then put the gap's own map in that column's place."""
    gaps = used.targets("exchange_gap")
    gap, errors = _fit(features, gaps, rng)
    head, _ = _fit(features.joined(gaps.values, errors)[labelled], used[labelled].targets("delta"), rng)
    multiple = head.weights[-1]
    weights = head.weights[:-1] + np.outer(gap.weights[:, 0], multiple)
    return replace(head, weights=weights, offsets=head.offsets + np.outer(gap.offsets[:, 0] - gaps.means, multiple))


def fit_delta_map(
    data: TrainingSet, energy_map: EnergyMap, rng: np.random.Generator
) -> tuple[Head, dict[str, dict[str, float]]]:
    """The head on the energy map's features, and the relevant dimensions of the three energies."""
    has_cc = np.array([frame.cc_energy is not None for frame in data.frames])
    index = np.flatnonzero(has_cc)[_thinned(has_cc.sum(), MOST_DELTA_FRAMES)]
    labelled, others = np.arange(len(index)), np.flatnonzero(~has_cc)
    others = others[_thinned(len(others), min(3000, MOST_DELTA_FRAMES - len(index)))]
    use_gap = len(others) > len(index) / 5 and all(frame.hf_energy is not None for frame in data.frames)
    index = np.concatenate([index, others]) if use_gap else index
    used = data[index]
    features, to_density = _features(data, used, energy_map)
    if use_gap:
        head = _with_exchange_gap(features, used, labelled, rng)
    else:
        head, _ = _fit(features, used.targets("delta"), rng)
    on_potential, on_density = np.split(head.weights, [len(to_density)])

    some = _thinned(len(labelled), _MOST_SELECTING)
    kernel, labels = features[some].kernels()[0], ("dft_energy", "cc_energy", "delta")
    dimensions = {name: relevant_dimensions(kernel, used[labelled].targets(name).values[some]) for name in labels}
    return replace(head, weights=on_potential + to_density @ on_density), dimensions
