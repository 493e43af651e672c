"""A geometry with its labels, and how copies of a geometry are recognised."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from ase import Atoms

from ..structure import fingerprint, formula

SAME_GEOMETRY = 2e-4  # Å in every distance: wide enough for coordinates rounded to four decimals


@dataclass(frozen=True)
class DFTResult:
    """What one DFT calculation gives, in the units and layout of a `Frame`."""

    energy: float
    forces: np.ndarray | None = None
    dipole: np.ndarray | None = None
    density: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Frame:
    """In eV and Å. A label that is missing is ``None``; a ``test`` frame is never trained on.

    ``density`` holds the DFT density's coefficients in def2-universal-jfit, in PySCF's order.
    ``mp2_energies`` are the Hartree-Fock, opposite-spin and like-spin parts of the MP2/cc-pVDZ energy, and
    ``mp2_forces`` (3, atoms, 3) their forces. Some data sets hold ``hf_energy``, the Hartree-Fock energy of the
    DFT orbitals, which no fit uses.
    """

    numbers: np.ndarray
    positions: np.ndarray
    test: bool = False
    dft_energy: float | None = None
    dft_forces: np.ndarray | None = None
    dft_dipole: np.ndarray | None = None
    density: np.ndarray | None = None
    cc_energy: float | None = None
    id: int = 0
    hf_energy: float | None = None
    mp2_energies: np.ndarray | None = None
    mp2_forces: np.ndarray | None = None

    @property
    def formula(self) -> str:
        return formula(self.numbers)

    @property
    def delta(self) -> float | None:
        """The coupled-cluster energy less the DFT one, where the frame has both."""
        return None if self.cc_energy is None or self.dft_energy is None else self.cc_energy - self.dft_energy

    @property
    def guided(self) -> bool:
        """Whether it has what the Δ map's guide is fitted to."""
        return self.mp2_forces is not None and self.dft_forces is not None

    @property
    def lacks_mp2(self) -> bool:
        """Whether training could use an MP2 label that it does not have."""
        return not self.test and self.mp2_forces is None and self.dft_forces is not None

    def with_dft(self, result: DFTResult) -> Frame:
        labels = {"dft_energy": result.energy, "dft_forces": result.forces, "dft_dipole": result.dipole}
        return replace(self, density=result.density, **labels)  # type: ignore[arg-type]

    def to_atoms(self) -> Atoms:
        return Atoms(self.numbers, self.positions)


def by_atom_order(numbers: Iterable[np.ndarray]) -> list[list[int]]:
    """The indices of equal lists of atomic numbers, in the order that each first appears."""
    groups = defaultdict(list)
    for index, own in enumerate(numbers):
        groups[own.astype(int).tobytes()].append(index)
    return list(groups.values())


def by_formula(frames: Sequence[Frame]) -> dict[str, list[int]]:
    """The indices of the frames of each composition."""
    groups = by_atom_order(np.sort(frame.numbers) for frame in frames)
    return {frames[members[0]].formula: members for members in groups}


def first_copies(frames: Sequence[Frame], tolerance: float = SAME_GEOMETRY) -> np.ndarray:
    """For each frame, the index of the first one with its geometry, however turned, mirrored or ordered."""
    from scipy.spatial import KDTree

    first = np.arange(len(frames))
    for members in map(np.array, by_formula(frames).values()):
        prints = np.array([fingerprint(frames[i].numbers, frames[i].positions) for i in members])
        # A few of the distances find the candidates quickly; all of them decide.
        coarse = prints[:, :: max(1, prints.shape[1] // 8)]
        tree = KDTree(coarse)
        taken = np.zeros(len(members), bool)
        for k in range(len(members)):
            if not taken[k]:
                near = np.array(tree.query_ball_point(coarse[k], tolerance, p=np.inf))
                near = near[~taken[near] & (np.abs(prints[near] - prints[k]).max(axis=1) <= tolerance)]
                taken[near] = True
                first[members[near]] = members[k]
    return first
