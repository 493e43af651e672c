"""The Δ map: coupled-cluster less DFT energy, as a sum over atoms of kernels on the potential and on the
predicted density (eq. 3). Of coupled cluster it takes energies only.

Most of Δ is a mixture of the guides: the parts of MP2, which every frame has, with forces. So the few
coupled-cluster energies need only fix the mixture and a small, smooth rest.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from ..maps import Head, Targets, TrainingSet
from ..numerics.regression import NormalEquations, block_variances
from ..numerics.selection import deal, relevant_dimensions
from .density_map import DensityMap
from .energy_map import MOST_DELTA_FRAMES, EnergyMap, Regression
from .examples import CONSTANT, USUAL_MIX, guide_labels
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

    def joined(self, columns: np.ndarray) -> _Features:
        """With exact columns as one more kernel."""
        block = np.append(self.block, np.full(columns.shape[1], self.block.max() + 1))
        return _Features(np.hstack([self.rows, columns]), np.hstack([self.optimism, 0 * columns]), block)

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


def _fit(features: _Features, kernels: list[np.ndarray], targets: Targets, rng: np.random.Generator) -> Head:
    """A head on the features, with each kernel's variance chosen by marginal likelihood. The ``kernels`` are those of
    the frames that select."""
    some = _thinned(len(targets.values), _MOST_SELECTING)
    variances = block_variances(kernels, targets.values[some], targets.constants(1.0)[some])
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
    return replace(head, weights=head.weights * scales[:, None])


def _guided(
    features: _Features, kernels: list[np.ndarray], used: TrainingSet, guide: Regression, rng: np.random.Generator
) -> Head:
    """Fit Δ with the true guides as further columns, then put their own maps in those columns' place."""
    potential, means = np.sum(features.block == 0), np.array([own.means for own in guide.energies[1:]]).T
    maps, constants = np.split(guide.solution.weights[:, 1:], [potential])
    constants = CONSTANT * constants
    columns = features.rows[:, :potential] @ maps + constants[used.molecule]
    for row, frame, molecule in zip(columns, used.frames, used.molecule, strict=True):
        if frame.guided:
            row[:] = guide_labels(frame)[0] - means[molecule]
    targets = Targets.centred([frame.delta for frame in used.frames] - columns @ USUAL_MIX, used.molecule)
    selecting = columns[_thinned(len(used), _MOST_SELECTING)]
    rest = _fit(features.joined(columns), [*kernels, selecting @ selecting.T], targets, rng)
    weights, mix = np.split(rest.weights, [-len(USUAL_MIX)])
    mixture, _ = guide.head(np.append(0, USUAL_MIX + mix[:, 0]), rng)
    # What is left of ``mix`` are the draws of the mixture, which act through the maps too.
    offsets = rest.offsets.copy()
    offsets[:, 0] -= means @ (USUAL_MIX + mix[:, 0])
    offsets[:, 1:] += constants @ mix[:, 1:]
    weights[:potential, 1:] += maps @ mix[:, 1:]
    padded = np.pad(mixture.weights, [(0, len(weights) - potential), (0, 0)])
    return replace(rest, weights=weights, offsets=offsets) + replace(mixture, weights=padded)


def fit_delta_map(
    data: TrainingSet, energy_map: EnergyMap, rng: np.random.Generator
) -> tuple[Head, dict[str, dict[str, float]]]:
    """The head on the energy map's features, and the relevant dimensions of the three energies."""
    used = data.with_cc[_thinned(len(data.with_cc), MOST_DELTA_FRAMES)]
    features, to_density = _features(data, used, energy_map)
    some = _thinned(len(used), _MOST_SELECTING)
    kernels = features[some].kernels()
    head = _fit(features, kernels, used.targets("delta"), rng)
    if energy_map.guide:
        # MP2 can fail, or jump between two Hartree-Fock solutions. The margin allows for the scatter of few errors.
        guided = _guided(features, kernels, used, energy_map.guide, rng)
        head = guided if guided.error < 1.3 * head.error else head
    on_potential, on_density = np.split(head.weights, [len(to_density)])

    labels = ("dft_energy", "cc_energy", "delta")
    dimensions = {name: relevant_dimensions(kernels[0], used.targets(name).values[some]) for name in labels}
    return replace(head, weights=on_potential + to_density @ on_density), dimensions
