"""What a correlated calculation gives, whether it can be trusted, and how a recipe adds such results up."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from .levels import CCLevel
from .recipes import Term

PARTS = ("hartree_fock", "opposite_spin", "same_spin", "ccsd_minus_mp2", "triples")


@dataclass(frozen=True)
class Limits:
    """Above ``borderline`` a diagnostic is worth a note, and above ``failed`` the energy is not used."""

    borderline: float
    failed: float


# T1 and D1 measure the single excitations, and D2 the double ones. ``spin_contamination`` is ⟨S²⟩ − S(S + 1) of an
# unrestricted reference. docs/levels.md gives the molecules that lie on either side of each limit.
LIMITS = {
    "T1": Limits(0.03, 0.09),
    "D1": Limits(0.08, 0.30),
    "D2": Limits(0.22, 0.32),
    "spin_contamination": Limits(0.1, 0.9),
}


@dataclass(frozen=True)
class Result:
    """One level's total ``energy`` for one frame, in eV, or ``None`` with the cause in ``failure``.

    ``parts`` add up to the energy: Hartree-Fock, MP2's opposite-spin and same-spin correlation, what CCSD adds
    to MP2, and (T). Energies of other programs and of version 1 data sets have no parts and no diagnostics.
    """

    energy: float | None
    parts: Mapping[str, float] = field(default_factory=dict)
    diagnostics: Mapping[str, float] = field(default_factory=dict)
    failure: str | None = None

    @classmethod
    def of_parts(cls, parts: Mapping[str, float], diagnostics: Mapping[str, float] | None = None) -> Result:
        """The sum of the parts, unless the diagnostics rule it out."""
        diagnostics = diagnostics or {}
        if beyond := _beyond(diagnostics, "failed"):
            return cls(None, {}, diagnostics, f"multireference: {beyond}")
        return cls(sum(parts.values()), parts, diagnostics)

    @property
    def borderline(self) -> str:
        """The diagnostics that are high for a single-reference molecule, in words. Empty if there are none."""
        return "" if self.failure else _beyond(self.diagnostics, "borderline")

    @property
    def part_vector(self) -> np.ndarray:
        """The parts in the order of `PARTS`, with zero for those that the level does not have."""
        return np.array([self.parts.get(name, 0.0) for name in PARTS])


def _beyond(diagnostics: Mapping[str, float], which: str) -> str:
    limits = {name: getattr(LIMITS[name], which) for name in diagnostics}
    return ", ".join(
        f"{name.replace('_', ' ')} = {value:.3f} (limit {limits[name]:g})"
        for name, value in diagnostics.items()
        if value > limits[name]
    )


def part_weights(term: Term) -> np.ndarray:
    """The term's weight on each of `PARTS`."""
    return np.array([getattr(term, name) for name in PARTS])


def result_at(level: CCLevel, results: Mapping[str, Result]) -> Result | None:
    """The result at a plain or composite level, or ``None`` if a calculation that it needs is still missing."""
    if level.key in results or level.recipe is None:
        return results.get(level.key)
    found = [results.get(term.key) for term in level.terms]
    if failed := next((result for result in found if result and result.failure), None):
        return failed
    complete = [result for result in found if result and result.parts]
    if len(complete) < len(found):
        return None
    pairs = zip(level.recipe.terms, complete, strict=True)
    parts = np.sum([part_weights(term) * result.part_vector for term, result in pairs], axis=0)
    return Result(float(parts.sum()), dict(zip(PARTS, parts.tolist(), strict=True)), complete[-1].diagnostics)
