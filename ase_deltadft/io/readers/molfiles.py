"""SDF, MOL, MOL2 and PDB files through RDKit: every record, with the hydrogens that it leaves implicit."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from rdkit import Chem, rdBase

from ...core.bonds import bonded
from ...core.errors import DataError, StructureError
from ...core.geometry import distances
from .drawings import check_valences, embedded, to_atoms
from .text import number, read_lines

_COUNTS_LINE = re.compile(r"^[ \d]{2}\d[ \d]{2}\d(?:[ \d]*(?:V[23]000)?) *$", re.I | re.M)
_SHORTEST_SINGLE_BOND = 0.93  # of the sum of the covalent radii; aromatic and amide bonds are shorter
_RADICAL_MULTIPLICITY = re.compile(r"^M  RAD +1 +\d+ +(\d)|RAD=(\d)", re.M)


def _bond_ratios(molecule: Chem.Mol) -> np.ndarray:
    """Each bond's length over the sum of its covalent radii."""
    atoms = to_atoms(molecule)
    pairs = [[bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()] for bond in molecule.GetBonds()]
    return np.array([atoms.get_distance(*pair) / covalent_radii[atoms.numbers[pair]].sum() for pair in pairs])


def _has_hydrogens(molecule: Chem.Mol) -> bool:
    return any(atom.GetAtomicNum() == 1 for atom in molecule.GetAtoms())


def _is_drawing(molecule: Chem.Mol, dimensions: str) -> bool:
    """A flat record is a drawing if it is marked 2D, or if no real molecule has its shape."""
    positions = molecule.GetConformer().GetPositions()
    if positions[:, 2].any():
        return False
    if dimensions == "2D" or not positions.any() or any(atom.GetDegree() > 3 for atom in molecule.GetAtoms()):
        return True
    return dimensions != "3D" and (not _has_hydrogens(molecule) or any(abs(_bond_ratios(molecule) - 1) > 0.25))


def _check_bond_orders(molecule: Chem.Mol, source: str) -> None:
    """Hydrogens follow from the bond orders. A file that has none lists every bond as single, or lists no bonds."""
    all_single = all(bond.GetBondType() == Chem.BondType.SINGLE for bond in molecule.GetBonds())
    atoms = to_atoms(molecule)
    radii = covalent_radii[atoms.numbers]
    unlisted_bonds = bonded(atoms.numbers, atoms.positions).any() and not molecule.GetNumBonds()
    short_bonds = (distances(atoms.positions) < _SHORTEST_SINGLE_BOND * (radii[:, None] + radii)).any()
    if unlisted_bonds or (all_single and short_bonds):
        raise StructureError(
            f"{source} has neither hydrogens nor bond orders, so the molecule is ambiguous. Add either, or give it as "
            "SMILES. If it has no hydrogens, give it in an xyz file."
        )


def _completed(molecule: Chem.Mol, source: str) -> Atoms:
    """A 3D record with all its hydrogens. They are added where it has none, or none on carbon."""
    lacking = [atom for atom in molecule.GetAtoms() if atom.GetTotalNumHs()]
    bonded_to_hydrogen = {n.GetSymbol() for a in molecule.GetAtoms() if a.GetAtomicNum() == 1 for n in a.GetNeighbors()}
    only_polar_hydrogens = "C" not in bonded_to_hydrogen and all(atom.GetSymbol() == "C" for atom in lacking)
    if lacking and not _has_hydrogens(molecule):
        _check_bond_orders(molecule, source)
    if lacking and (only_polar_hydrogens or not _has_hydrogens(molecule)):
        atoms = to_atoms(Chem.AddHs(molecule, addCoords=True))
        atoms.info["added_hydrogens"] = True
        return atoms
    # One open valence is a radical, whose odd electron count is noticed later. Two could pass as a closed shell.
    if sum(atom.GetTotalNumHs() for atom in lacking) > 1:
        names = ", ".join(f"{atom.GetSymbol()}{atom.GetIdx() + 1}" for atom in lacking[:5])
        raise StructureError(
            f"{source} has some of its hydrogens, but open valences at {names}. Add the hydrogens, correct the bond "
            "orders or mark the radicals. If the atoms are complete, give them in an xyz file."
        )
    return to_atoms(molecule)


def _data_fields(record: str) -> dict[str, object]:
    """The one-line fields under an SDF record. PubChem's are force-field results, and no labels."""
    fields = re.findall(r"^>.*?<(.+?)>.*\n(.+)", record.partition("M  END")[2], re.M)
    values = {name.lower(): text.strip() for name, text in fields if not name.startswith("PUBCHEM")}
    return {name: text if number(text) is None else number(text) for name, text in values.items()}


def _sdf_record(record: str, source: str) -> Atoms:
    # The three header lines are often lost or padded, so the record is found by its line of counts.
    counts = next((m for m in _COUNTS_LINE.finditer(record) if "V" in m[0].upper()), _COUNTS_LINE.search(record))
    molecule = counts and Chem.MolFromMolBlock("\n\n\n" + record[counts.start() :], False, False, False)
    if not counts or molecule is None or not molecule.GetNumAtoms():
        raise DataError(f"{source} is not a whole molfile. Check its counts of atoms and bonds, and its columns.")
    header = re.search(r"([23]D)(?:[\d .]*)$", record[: counts.start()], re.M)
    fields = _data_fields(record)
    if _is_drawing(molecule, header[1] if header else ""):
        check_valences(molecule, source)
        Chem.AssignChiralTypesFromBondDirs(molecule)
        Chem.DetectBondStereochemistry(molecule)
        Chem.AssignStereochemistry(molecule, cleanIt=True, force=True)
        atoms = embedded(molecule, source)
    elif _has_hydrogens(molecule) and (Chem.DetectChemistryProblems(molecule) or not molecule.GetNumBonds()):
        atoms = to_atoms(molecule)  # the atoms are all there, so bonds that break the valence rules do no harm
    else:
        check_valences(molecule, source)
        atoms = _completed(molecule, source)
    marked = _RADICAL_MULTIPLICITY.findall(record)
    if len(marked) == 1 and atoms.info.get("radical_electrons") == 2:
        atoms.info["multiplicity"] = int("".join(marked[0]))
    atoms.info |= fields
    return atoms


def _with_sybyl_type(line: re.Match[str]) -> str:
    """Amber's tools write force-field types, in which ``ho`` is a hydrogen and ``ca`` a carbon."""
    kind = line[2]
    return line[1] + (kind.title() if kind in ("cl", "br") else kind[0].upper())


def _mol2_record(record: str, source: str) -> Atoms:
    record = re.sub(
        r"^( *\d+\s+\S+(?: +|\t)(?:\s*-?\d*\.\d+){3}\s+)([a-z][a-z0-9]?)(?=\s)", _with_sybyl_type, record, flags=re.M
    )
    molecule = Chem.MolFromMol2Block(record + "\n", sanitize=False, removeHs=False, cleanupSubstructures=False)
    if molecule is None or not molecule.GetNumAtoms():
        raise DataError(f"{source} is not a whole MOL2 record. Check its counts of atoms and bonds, and its types.")
    typed = Chem.MolFromMol2Block(record + "\n", removeHs=False)  # with formal charges, if the types allow it
    members = list(molecule.GetAtoms())
    partial = [float(atom.GetProp("_TriposPartialCharge")) for atom in members if atom.HasProp("_TriposPartialCharge")]
    if not _has_hydrogens(molecule):
        molecule = typed or molecule
        for atom in molecule.GetAtoms():
            atom.SetNoImplicit(False)
            atom.SetNumRadicalElectrons(0)
        check_valences(molecule, source)
        return embedded(molecule, source) if _is_drawing(molecule, "") else _completed(molecule, source)
    if typed and _is_drawing(molecule, ""):
        return embedded(typed, source)
    atoms = to_atoms(molecule)
    if any(partial) and abs(sum(partial) - round(sum(partial))) < 0.1:
        charge = round(sum(partial))
    else:
        charge = Chem.GetFormalCharge(typed) if typed else 0
    atoms.info = {"charge": charge} if charge else {}
    return atoms


def _pdb_record(record: str, source: str) -> Atoms:
    molecule = Chem.MolFromPDBBlock(record, sanitize=False, removeHs=False)
    if molecule is None or not molecule.GetNumAtoms():
        raise DataError(f"{source} is not in PDB's fixed columns, or has an unknown element. Check columns 31 to 78.")
    if _has_hydrogens(molecule):
        return to_atoms(molecule)
    check_valences(molecule, source)
    return _completed(molecule, source)


def _read(path: Path, records: list[str], read_record: Callable[[str, str], Atoms]) -> list[Atoms]:
    with rdBase.BlockLogs():
        return [read_record(record, f"Record {index + 1} of {path}") for index, record in enumerate(records)]


def _text(path: Path) -> str:
    return "\n".join(line.rstrip() for line in read_lines(path)) + "\n"


def read_sdf(path: Path) -> list[Atoms]:
    return _read(
        path, [record for record in re.split(r"^\$\$\$\$$", _text(path), flags=re.M) if record.strip()], _sdf_record
    )


def read_mol2(path: Path) -> list[Atoms]:
    heading = "@<TRIPOS>MOLECULE"
    return _read(path, [heading + record for record in _text(path).split(heading)[1:]], _mol2_record)


def read_pdb(path: Path) -> list[Atoms]:
    """One frame a model. The unit cell is ignored."""
    models = re.split(r"^END(?:MDL)?\b.*\n", _text(path), flags=re.M)
    has_atoms = re.compile(r"^(?:ATOM|HETATM)", re.M).search
    shared_bonds = "".join(model for model in models[1:] if "CONECT" in model and not has_atoms(model))
    return _read(path, [model + shared_bonds for model in models if has_atoms(model)], _pdb_record)
