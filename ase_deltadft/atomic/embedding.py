"""Each atom's invariants as a point in a small space."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .potential import Expansion, PotentialBasis


@dataclass(frozen=True)
class Embedding:
    """x = (invariants - means[element]) @ axes[element]."""

    elements: np.ndarray
    basis: PotentialBasis
    means: np.ndarray
    axes: np.ndarray

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "elements": self.elements,
            "radial": self.basis.radial,
            "means": self.means,
            "axes": self.axes,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Embedding:
        basis = PotentialBasis(arrays["radial"], len(arrays["elements"]))
        return cls(arrays["elements"], basis, arrays["means"], arrays["axes"])

    def times(self, transform: np.ndarray) -> Embedding:
        return Embedding(self.elements, self.basis, self.means, self.axes @ transform)

    def place(self, expansion: Expansion) -> np.ndarray:
        """The points (frames, atoms, d)."""
        groups, invariants = expansion.layout.groups, expansion.invariants
        return np.concatenate([(invariants[:, own] - self.means[e]) @ self.axes[e] for e, own in groups], axis=1)
