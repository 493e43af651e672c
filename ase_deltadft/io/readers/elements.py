"""Elements and isotopes as files label them."""

from __future__ import annotations

from collections.abc import Sequence

from ase import Atoms
from ase.data import atomic_numbers, chemical_symbols

from ...core.errors import DataError

HYDROGEN_ISOTOPES = {"D": 2.01410177812, "T": 3.0160492779}  # masses in u


def element_of(label: str) -> tuple[str, float | None] | None:
    """The element of a label such as ``C12``, ``cl``, ``8`` or ``D``, and its mass if the label names an isotope."""
    if label.isdecimal():
        return (chemical_symbols[int(label)], None) if int(label) < len(chemical_symbols) else None
    symbol = label.rstrip("0123456789_").title()
    if symbol in HYDROGEN_ISOTOPES:
        return "H", HYDROGEN_ISOTOPES[symbol]
    return (symbol, None) if symbol in atomic_numbers else None


def isotope_mass(symbol: str, stated: float) -> float:
    """The mass in u of an isotope that is stated by its mass number, or by the mass itself."""
    if stated != round(stated):
        return stated
    from rdkit.Chem import GetPeriodicTable

    if not (mass := GetPeriodicTable().GetMassForIsotope(symbol, round(stated))):
        raise DataError(f"{symbol} has no isotope of mass number {stated:.0f}. Correct it, or give the mass in u.")
    return float(mass)


def set_isotopes(atoms: Atoms, masses: Sequence[float | None]) -> None:
    """Give the atoms these masses, and leave an atom's own where it is ``None``."""
    if any(masses):
        atoms.set_masses([mass or usual for mass, usual in zip(masses, atoms.get_masses(), strict=True)])
