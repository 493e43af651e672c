"""The Δ map: coupled-cluster less DFT energy, as a sum over atoms of kernels on the potential and on the
predicted density (eq. 3). It is fitted to energies only."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from ..maps import Head, TrainingSet
from ..numerics.regression import NormalEquations, block_variances
from ..numerics.selection import deal, relevant_dimensions
from .density_map import DensityMap
from .energy_map import EnergyMap
from .sites import batches, sites_of

_MOST_SELECTING = 1000  # frames that the kernels' variances are chosen on
_FOLDS = 20


def _density_map(data: TrainingSet, energy_map: EnergyMap) -> DensityMap | None:
    frames = [frame for frame in data.frames if frame.density is not None]
    covered = {int(z) for frame in frames for z in frame.numbers} == set(energy_map.embedding.elements.tolist())
    return DensityMap(frames, energy_map.embedding, energy_map.centres) if covered and len(frames) >= 10 else None


def fit_delta_map(
    data: TrainingSet, energy_map: EnergyMap, rng: np.random.Generator
) -> tuple[Head, dict[str, dict[str, float]]]:
    """The head on the energy map's features, and the relevant dimensions of the three energies."""
    labelled, embedding = data.with_cc, energy_map.embedding
    targets = labelled.targets("delta")
    potential = np.zeros((len(labelled), sum(map(len, energy_map.centres))))
    for batch in batches(labelled.frames, embedding.elements):
        potential[batch.index] = sites_of(embedding, batch).rows(energy_map.centres)[:, 0]

    block = np.zeros(potential.shape[1], int)
    to_density, optimism = np.zeros((potential.shape[1], 0)), np.zeros((len(labelled), 0))
    if density_map := _density_map(data, energy_map):
        to_density = block_diag(*(solution.weights for solution in density_map.solutions))
        optimism = density_map.optimism(labelled.frames)
        block = np.concatenate([block, np.where(density_map.features.linear, 1, 2)])
    rows = np.hstack([potential, potential @ to_density])
    on_density = slice(potential.shape[1], len(block))

    # Densities that the map was fitted to are too good: chosen on those, it would be trusted too much.
    some = np.arange(0, len(labelled), 1 + (len(labelled) - 1) // _MOST_SELECTING)
    unseen = rows[some]
    unseen[:, on_density] += optimism[some]
    kernels = [unseen[:, block == b] @ unseen[:, block == b].T for b in np.unique(block)]
    variances = block_variances(kernels, targets.values[some], targets.constants(1.0)[some])
    scales = np.sqrt(variances)[block]

    constant = 10 * max(float(np.linalg.norm(rows * scales, axis=1).max()), 1.0)
    rows = np.hstack([rows * scales, targets.constants(constant)])
    equations = NormalEquations(rows.shape[1])
    equations.add(rows, targets.values)
    solution = equations.solve(1.0)
    errors, spreads = optimism @ (solution.weights[on_density] * scales[on_density]), np.zeros(len(rows))
    fold = deal(len(rows), _FOLDS)
    for own in (fold == f for f in np.unique(fold)):
        missed, spreads[own] = solution.held_out(rows[own], targets.values[own, None])
        errors[own] += missed[:, 0]
    head, _ = Head.calibrated(solution, targets, constant, errors, spreads, rng)

    weights = head.weights * scales[:, None]
    head = replace(head, weights=weights[: on_density.start] + to_density @ weights[on_density])
    labels = ("dft_energy", "cc_energy", "delta")
    return head, {name: relevant_dimensions(kernels[0], labelled.targets(name).values[some]) for name in labels}
