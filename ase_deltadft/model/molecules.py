"""What a bundle records of each composition that it was trained on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.bonds import bond_graph, bond_list, bonded, within
from ..core.frames import Frame
from ..core.structure import formula


@dataclass(frozen=True)
class Reference:
    """A geometry with its DFT labels, against which a user's own baseline is checked."""

    positions: list[list[float]]
    energy: float
    forces: list[list[float]] | None


@dataclass(frozen=True)
class Molecule:
    """In eV and Å, with the atoms in one order throughout.

    ``bonds`` lists each bond pattern of the training frames. ``offsets`` are added to the maps' columns.
    Far from the data, Δ tends to ``mean_delta``, and the direct energy stays above ``ceiling``.
    """

    numbers: list[int]
    bonds: list[list[list[int]]]
    offsets: list[float]
    mean_delta: float
    mean_prior: float
    ceiling: float
    minimum: list[list[float]]
    references: list[Reference]

    @property
    def formula(self) -> str:
        return formula(self.numbers)

    @classmethod
    def fromdict(cls, stored: dict) -> Molecule:
        return replace(cls(**stored), references=[Reference(**entry) for entry in stored["references"]])

    def admits(self, numbers: np.ndarray, adjacency: np.ndarray) -> bool:
        """Whether a structure has no bond that the training frames lacked."""
        bonds = bond_list(adjacency)
        if numbers.tolist() == self.numbers and bonds in self.bonds:
            return True
        graph = bond_graph(numbers, bonds)
        return any(within(graph, bond_graph(self.numbers, known)) for known in self.bonds)


def in_order(numbers: np.ndarray, frame: Frame) -> np.ndarray:
    """The permutation that gives a frame's atoms this sequence of elements."""
    return np.argsort(frame.numbers, kind="stable")[np.argsort(np.argsort(numbers, kind="stable"))]


def bond_patterns(numbers: np.ndarray, frames: Sequence[Frame]) -> list[list[list[int]]]:
    """The frames' bond patterns, without those that are part of another."""
    matrices = (bonded(numbers, frame.positions[in_order(numbers, frame)]) for frame in frames)
    distinct = {matrix.tobytes(): matrix for matrix in matrices}.values()
    kept: list[list[list[int]]] = []
    for bonds in sorted(map(bond_list, distinct), key=len, reverse=True):
        if not any(within(bond_graph(numbers, bonds), bond_graph(numbers, known)) for known in kept):
            kept.append(bonds)
    return kept


def references(numbers: np.ndarray, frames: Sequence[Frame]) -> list[Reference]:
    """Frames of low, middle and high energy. Levels of theory differ most between those."""
    ranked = sorted([f for f in frames if f.dft_forces is not None] or frames, key=lambda f: f.dft_energy or 0.0)
    result = []
    for frame in (ranked[int(share * (len(ranked) - 1))] for share in (0.0, 0.5, 0.85)):
        order = in_order(numbers, frame)
        forces = None if frame.dft_forces is None else frame.dft_forces[order].tolist()
        result.append(Reference(frame.positions[order].tolist(), float(frame.dft_energy or 0.0), forces))
    return result
