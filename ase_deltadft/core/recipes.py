"""Composite recipes for the basis-set limit, and how far each built-in level lies from that limit.

A recipe is a weighted sum of the energy parts of plain calculations. ``haXZ`` is aug-cc-pVXZ, with cc-pVXZ on
hydrogen and one more tight d function on aluminium to argon.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import exp, sqrt
from typing import Any

MP2, COUPLED_CLUSTER = "MP2", "CC"


@dataclass(frozen=True)
class Term:
    """One calculation of a recipe, with the weights of the parts of its energy.

    ``method`` is "MP2" (density-fitted) or "CC"."""

    method: str
    basis: str
    hartree_fock: float = 0.0
    opposite_spin: float = 0.0
    same_spin: float = 0.0
    ccsd_minus_mp2: float = 0.0
    triples: float = 0.0


@dataclass(frozen=True)
class Recipe:
    """``name`` stands where a plain level has its basis. The cheapest term comes first, and coupled cluster last."""

    name: str
    formula: str
    terms: tuple[Term, ...]

    @classmethod
    def fromdict(cls, stored: dict[str, Any]) -> Recipe:
        return cls(stored["name"], stored["formula"], tuple(Term(**term) for term in stored["terms"]))


def _extrapolation(triple_zeta_error: float, quadruple_zeta_error: float) -> float:
    """The c of E(limit) = E(QZ) + c [E(QZ) − E(TZ)], for errors in this proportion."""
    return round(quadruple_zeta_error / (triple_zeta_error - quadruple_zeta_error), 6)


# The Hartree-Fock error falls as exp(−5.46 √X) with the cardinal number X, and the correlation error as 1 / X³.
_HARTREE_FOCK = _extrapolation(exp(-5.46 * sqrt(3)), exp(-5.46 * sqrt(4)))
_CORRELATION = _extrapolation(1 / 3**3, 1 / 4**3)
# δ = CCSD(T) − MP2 still changes from haDZ to the limit: by this share of what MP2's opposite-spin energy gains on
# that way, and by this share of itself. benchmarks/recipe_weights.py fits both to δ in larger basis sets.
_OF_OPPOSITE_SPIN, _OF_ITSELF = 0.17, -0.043


def _towards_the_limit(basis: str, hartree_fock: float, correlation: float) -> Term:
    return Term(MP2, basis, hartree_fock, (1 + _OF_OPPOSITE_SPIN) * correlation, correlation)


_LIMIT = Recipe(
    "CBS",
    "MP2/ha[TQ]Z + δ/haDZ",
    (
        _towards_the_limit("haTZ", -_HARTREE_FOCK, -_CORRELATION),
        _towards_the_limit("haQZ", 1 + _HARTREE_FOCK, 1 + _CORRELATION),
        Term(
            COUPLED_CLUSTER,
            "haDZ",
            opposite_spin=-_OF_OPPOSITE_SPIN,
            ccsd_minus_mp2=1 + _OF_ITSELF,
            triples=1 + _OF_ITSELF,
        ),
    ),
)
_FAST = Recipe(
    "CBS-fast",
    "MP2/haTZ + δ/cc-pVDZ",
    (Term(MP2, "haTZ", 1.0, 1.0, 1.0), Term(COUPLED_CLUSTER, "cc-pVDZ", ccsd_minus_mp2=1.0, triples=1.0)),
)
RECIPES = {recipe.name.lower(): recipe for recipe in (_LIMIT, _FAST)}

# Mean absolute errors of CCSD(T) in kcal/mol, on 62 energy differences of GSCDB137: benchmarks/basis_limit.py.
DISTANCE_FROM_LIMIT = {"cbs": 0.18, "cbs-fast": 0.47, "cc-pvdz": 2.84, "hadz": 0.77}
