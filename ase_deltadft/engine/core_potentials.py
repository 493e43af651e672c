"""The effective core potential that belongs to a valence basis set."""

from __future__ import annotations

import re
import warnings
from functools import cache

from ase.data import chemical_symbols
from pyscf import gto
from scipy.linalg import eigh

from ..core.errors import LevelError

# The basis sets whose potential PySCF files under another name. Names are in lower case, without hyphens.
_POTENTIAL_NAMES = {
    r"(ccecp(he|reg|28|36)?)(aug)?ccpv.z": r"\1",
    r"bfdv.z": "bfd",
    r"(aug)?ccp(wc)?v(.)zpp": r"ccpv\3zpp",
    r"qavgvszps": "ecpqvszp",
}
# An all-electron basis set, even a minimal one, binds a 1s electron with more than this share of Z²/2.
_LEAST_BINDING = 0.9


def _stored_potential(basis: str, symbol: str) -> list:
    name = re.sub(r"[-_ ]", "", basis.lower())
    for pattern, potential in _POTENTIAL_NAMES.items():
        if match := re.fullmatch(pattern, name):
            name = match.expand(potential)
    try:
        with warnings.catch_warnings(action="ignore"):
            return gto.basis.load_ecp(name, symbol)
    except (RuntimeError, OSError, TypeError):  # how PySCF says that it has none, by the kind of basis file
        return []


def _describes_the_core(basis: str, number: int) -> bool:
    atom = gto.M(atom=[(number, (0, 0, 0))], basis=basis, spin=None, verbose=0)
    lowest = eigh(atom.intor("int1e_kin") + atom.intor("int1e_nuc"), atom.intor("int1e_ovlp"), eigvals_only=True)[0]
    return bool(-lowest > _LEAST_BINDING * number**2 / 2)


@cache
def core_potential(basis: str, number: int) -> list:
    """An element's potential in PySCF's layout, or an empty list in an all-electron basis set.

    A valence basis set whose potential is unknown is refused, since all electrons in it would give nonsense.
    """
    symbol = chemical_symbols[number]
    potential = _stored_potential(basis, symbol)
    if not potential and ("gth" in basis.lower() or (number > 2 and not _describes_the_core(basis, number))):
        raise LevelError(
            f"{basis} has no functions for the core of {symbol}, and no core potential comes with it. Use an "
            "all-electron basis set such as def2-SVP, or one with its own potential, such as LANL2DZ or ccECP-cc-pVDZ."
        )
    return potential
