"""Write structures as SDF, with the bonds that RDKit finds in them."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from pathlib import Path

from ase import Atoms
from rdkit import Chem, rdBase
from rdkit.Chem import rdDetermineBonds

from ..core.bonds import single_bonded
from ..core.files import PathLike
from ..core.structure import STATE_KEYS, formula, stated_state


def _with_bond_orders(atoms: Atoms, charge: int, spin: int) -> Chem.Mol:
    """A Lewis structure where RDKit finds one, and otherwise single bonds."""
    molecule = single_bonded(atoms)
    try:
        rdDetermineBonds.DetermineBondOrders(molecule, charge=charge, allowChargedFragments=spin == 0)
        Chem.SanitizeMol(molecule)
    except (ValueError, IndexError, RuntimeError):
        molecule = single_bonded(atoms)
    return molecule


def _record(atoms: Atoms) -> str:
    stated_charge, stated_spin = stated_state(atoms)
    charge = stated_charge or 0
    spin = (int(atoms.numbers.sum()) - charge) % 2 if stated_spin is None else stated_spin
    molecule = _with_bond_orders(atoms, charge, spin)
    molecule.SetProp("_Name", formula(atoms.numbers))
    fields: dict[str, object] = {
        k: v for k, v in atoms.info.items() if isinstance(v, Real | str) and k not in STATE_KEYS
    }
    fields |= {"charge": charge, "multiplicity": spin + 1}
    if atoms.calc is not None and "energy" in atoms.calc.results:
        fields |= {"energy": atoms.calc.results["energy"], "energy_unit": "eV"}
    return Chem.MolToMolBlock(molecule) + "".join(f"> <{k}>\n{v}\n\n" for k, v in fields.items()) + "$$$$\n"


def write_sdf(path: PathLike, frames: Sequence[Atoms]) -> None:
    """One record a frame. The energy in eV, the charge, the multiplicity and ``info`` become data fields."""
    with rdBase.BlockLogs():
        Path(path).write_text("".join(map(_record, frames)), encoding="utf-8")
