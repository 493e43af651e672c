"""Units that users may declare. Inside the package all is eV, Å and ASE time."""

from ase import units

from .errors import require_choice

KCAL_MOL: float = units.kcal / units.mol

ENERGY_UNITS: dict[str, float] = {
    "ev": 1.0,
    "kcal/mol": KCAL_MOL,
    "kj/mol": units.kJ / units.mol,
    "hartree": units.Hartree,
    "rydberg": units.Rydberg,
    "mev": 1e-3,
    "cm-1": units.invcm,
}
LENGTH_UNITS: dict[str, float] = {"angstrom": 1.0, "bohr": units.Bohr, "nm": 10.0, "pm": 0.01}

_SPELLINGS = {
    **dict.fromkeys(["ha", "eh", "hartrees"], "hartree"),
    **dict.fromkeys(["kcal", "kcalmol", "kcalmol-1", "kcal_mol"], "kcal/mol"),
    **dict.fromkeys(["kj", "kjmol", "kjmol-1", "kj_mol"], "kj/mol"),
    **dict.fromkeys(["a", "å", "ang", "angstroms", "ångström"], "angstrom"),
    "ry": "rydberg",
    "a0": "bohr",
}


def canonical_unit(name: str) -> str:
    """The spelling of a unit that the tables above use."""
    plain = name.lower().replace(" ", "")
    return _SPELLINGS.get(plain, plain)


def energy_factor(unit: str) -> float:
    """The size of an energy unit in eV."""
    require_choice("energy unit", canonical_unit(unit), ENERGY_UNITS)
    return ENERGY_UNITS[canonical_unit(unit)]


def length_factor(unit: str) -> float:
    """The size of a length unit in Å."""
    require_choice("length unit", canonical_unit(unit), LENGTH_UNITS)
    return LENGTH_UNITS[canonical_unit(unit)]
