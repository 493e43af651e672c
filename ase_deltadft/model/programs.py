"""Where the ASE calculators of other programs take their charge and spin from, and what they need to give forces.

ASE has no common way to state either, and a calculator that is told nothing runs a neutral singlet.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..core.errors import LevelError


@dataclass(frozen=True)
class Setting:
    """The parameter of a calculator that holds its charge or its spin.

    ``usage`` shows how to pass it. Where it is not passed, a calculator either ``reads_atoms`` (their initial
    charges or magnetic moments) or takes zero. A multiplicity has an ``offset`` of 1 from the unpaired electrons.
    """

    key: str
    usage: str = "{key}={value}"
    reads_atoms: bool = False
    offset: int = 0


_CHARGE, _CHARGE_OR_ATOMS = Setting("charge"), Setting("charge", reads_atoms=True)
_MULT, _MULT_OR_ATOMS = Setting("mult", offset=1), Setting("mult", reads_atoms=True, offset=1)
_MULTIPLICITY = Setting("multiplicity", offset=1)
_MULTIPLICITY_OR_ATOMS = Setting("multiplicity", reads_atoms=True, offset=1)
_IN_INPUT_DATA = "{key}={value} in input_data"

# By the name of the calculator's class: the settings of the charge and of the spin.
_PROGRAMS = {
    "CP2K": (_CHARGE, _MULTIPLICITY),
    "Espresso": (Setting("tot_charge", _IN_INPUT_DATA), Setting("tot_magnetization", _IN_INPUT_DATA)),
    "GAMESSUS": (Setting("icharg", "{key}={value} in contrl"), _MULT_OR_ATOMS),
    "Gaussian": (_CHARGE_OR_ATOMS, _MULT_OR_ATOMS),
    "MOPAC": (_CHARGE_OR_ATOMS, _MULT_OR_ATOMS),
    "NWChem": (_CHARGE, _MULT_OR_ATOMS),
    "ORCA": (_CHARGE, _MULT),
    "Psi4": (_CHARGE, _MULTIPLICITY),
    "QChem": (_CHARGE, _MULTIPLICITY_OR_ATOMS),
    "TBLite": (_CHARGE_OR_ATOMS, _MULTIPLICITY_OR_ATOMS),
}


def program_of(calculator: Any) -> str | None:
    """The name of the known calculator that this one is, or derives from."""
    return next((base.__name__ for base in type(calculator).__mro__ if base.__name__ in _PROGRAMS), None)


def _flattened(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are set, in lower case, with those of nested blocks such as NWChem's ``dft``."""
    found: dict[str, Any] = {}
    for key, value in parameters.items():
        if isinstance(value, Mapping):
            found |= _flattened(value)
        elif value is not None:
            found[str(key).lower()] = value
    return found


def _parameters(calculator: Any) -> dict[str, Any]:
    parameters = getattr(calculator, "parameters", None)
    return _flattened(parameters) if isinstance(parameters, Mapping) else {}


def check_state(calculator: Any, charge: int, spin: int) -> list[str]:
    """Refuse a calculator whose parameters give another charge or spin.

    Returns those of "charge" and "spin" that cannot be told from them: a calculator that is not known here may
    or may not read what they leave open from the atoms.
    """
    program, parameters = program_of(calculator), _parameters(calculator)
    guessed = (_CHARGE, _MULT if "mult" in parameters else _MULTIPLICITY)
    unverified, corrections = [], []
    for what, wanted, setting in zip(
        ("charge", "spin"), (charge, spin), _PROGRAMS[program] if program else guessed, strict=True
    ):
        if setting.key in parameters:
            found = float(parameters[setting.key]) - setting.offset
        elif program:
            found = wanted if setting.reads_atoms else 0
        else:
            unverified.append(what)
            continue
        if found != wanted:
            corrections.append(setting.usage.format(key=setting.key, value=wanted + setting.offset))
    if program == "Psi4" and spin and parameters.get("reference", "rhf").lower() in ("rhf", "rks"):
        corrections.append("reference='uks'")
    if corrections:
        raise LevelError(
            f"The molecule has charge {charge} and {spin} unpaired electrons, and this {type(calculator).__name__} "
            f"calculator would run another state. Make it with {' and '.join(corrections)}."
        )
    return unverified


def check_forces(calculator: Any) -> None:
    """Refuse a calculator that offers forces, but would not ask its program for them."""
    program, parameters = program_of(calculator), _parameters(calculator)
    orca_input = f"{parameters.get('orcasimpleinput')} {parameters.get('orcablocks')}".lower()
    if program == "ORCA" and not any(word in orca_input for word in ("engrad", "numgrad", "gradient")):
        raise LevelError("This ORCA calculator would compute no forces. Add EnGrad to its orcasimpleinput.")
    if program == "Espresso" and not parameters.get("tprnfor"):
        raise LevelError("This Espresso calculator would compute no forces. Set tprnfor=True in its input_data.")
