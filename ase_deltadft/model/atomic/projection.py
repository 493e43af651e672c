"""The projection of each atom's descriptor to a point in a space of few dimensions, where the kernel acts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .descriptor import DescriptorBasis, Expansion


@dataclass(frozen=True)
class Projection:
    """x = (descriptor − means[element]) @ axes[element]."""

    elements: np.ndarray
    basis: DescriptorBasis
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
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Projection:
        basis = DescriptorBasis(arrays["radial"], len(arrays["elements"]))
        return cls(arrays["elements"], basis, arrays["means"], arrays["axes"])

    def times(self, transform: np.ndarray) -> Projection:
        return Projection(self.elements, self.basis, self.means, self.axes @ transform)

    def place(self, expansion: Expansion) -> np.ndarray:
        """The points (frames, atoms, d)."""
        groups, descriptor = expansion.layout.groups, expansion.descriptor
        return np.concatenate(
            [(descriptor[:, atoms_of_element] - self.means[e]) @ self.axes[e] for e, atoms_of_element in groups], axis=1
        )
