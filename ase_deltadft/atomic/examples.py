"""DFT energies and forces as the rows of a regression."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..maps import Targets, TrainingSet
from ..numerics.kernels import Centres
from ..numerics.regression import Fold, NormalEquations
from ..prior import MorsePrior
from .embedding import Embedding
from .sites import Sites, batches, sites_of

ENERGY_WEIGHT = 4.0  # 1/Å; an energy's weight against one component of a gradient
CONSTANT = 30.0  # the size of a composition's own column, against 1 for an atom's features


@dataclass(frozen=True)
class Examples:
    """Frames of one composition, their places in the training set, and targets (frames, 1 + 3 × atoms):
    the energy and then its gradient, both less the prior's. Without forces there is one column."""

    sites: Sites
    targets: np.ndarray
    index: np.ndarray

    def __getitem__(self, frames: np.ndarray) -> Examples:
        return Examples(self.sites[frames], self.targets[frames], self.index[frames])

    def times(self, transform: np.ndarray) -> Examples:
        return Examples(self.sites.times(transform), self.targets, self.index)


class EnergyData:
    """The energy map's training set, and the fold that each frame is held out in, or -1."""

    def __init__(self, data: TrainingSet, elements: np.ndarray, fold: np.ndarray) -> None:
        self.frames, self.fold = data.frames, fold
        self.forced = np.array([frame.dft_forces is not None for frame in data.frames])
        self.rows = 1 + 3 * self.forced * np.array([len(frame.numbers) for frame in data.frames])
        energies = np.array([frame.dft_energy for frame in data.frames])
        for batch in batches(data.frames, elements):
            energies[batch.index] -= MorsePrior(batch.layout.numbers)(batch.positions)[0]
        self.energies = Targets.centred(energies, data.molecule)

    def examples(self, embedding: Embedding, index: np.ndarray, atoms: int = 400) -> Iterator[Examples]:
        """These frames, in batches of about that many atoms."""
        for forced in (True, False):
            chosen = index[self.forced[index] == forced]
            for batch in batches([self.frames[i] for i in chosen], embedding.elements, atoms):
                targets = self.energies.values[chosen[batch.index], None]
                if forced:
                    forces = batch.by_atom([np.asarray(frame.dft_forces) for frame in batch.frames])
                    gradients = -forces - MorsePrior(batch.layout.numbers)(batch.positions)[1]
                    targets = np.hstack([targets, gradients.reshape(len(targets), -1)])
                yield Examples(sites_of(embedding, batch, jacobian=forced), targets, chosen[batch.index])

    def equations(
        self, examples: Iterable[Examples], centres: Sequence[Centres]
    ) -> tuple[NormalEquations, list[Fold], np.ndarray]:
        """The equations of all examples, the folds, and for each held-out row whether it is an energy."""
        constants = self.energies.constants(CONSTANT)
        total = NormalEquations(sum(map(len, centres)) + constants.shape[1])
        held: dict[int, list[tuple[np.ndarray, np.ndarray, np.ndarray]]] = {}
        for batch in examples:
            rows, targets = batch.sites.rows(centres, constants.shape[1]), batch.targets.copy()
            rows[:, 0, -constants.shape[1] :] = constants[batch.index]
            rows[:, 0] *= ENERGY_WEIGHT
            targets[:, 0] *= ENERGY_WEIGHT
            total.add(rows.reshape(targets.size, -1), targets.ravel())
            for place in np.flatnonzero(self.fold[batch.index] >= 0):
                frame = rows[place].copy(), targets[place], np.arange(targets.shape[1]) == 0
                held.setdefault(self.fold[batch.index[place]], []).append(frame)
        folds, is_energy = [], []
        while held:
            rows, targets, flags = map(np.concatenate, zip(*held.popitem()[1], strict=True))
            folds.append(Fold(total.without(rows, targets), rows, targets))
            is_energy.append(flags)
        return total, folds, np.concatenate(is_energy)
