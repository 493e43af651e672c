"""Results as text for the terminal."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from ase import Atoms

from ..graph import bond_list, bonded
from ..model.bundle import Bundle
from ..units import KCAL_MOL

_MOST_ANGLES = 20


def geometry(atoms: Atoms) -> str:
    """The coordinates, bond lengths, angles and energy of a structure with frozen results."""
    names = [f"{symbol}{index}" for index, symbol in enumerate(atoms.symbols)]
    adjacency = bonded(atoms.numbers, atoms.positions)
    lines = ["Geometry (Å)"]
    lines += [f"  {a.symbol:2} {a.x:12.6f} {a.y:12.6f} {a.z:12.6f}" for a in atoms]
    lines += [f"  {names[i]}-{names[j]}  {atoms.get_distance(i, j):.4f} Å" for i, j in bond_list(adjacency)]
    corners = [(i, j, k) for j, row in enumerate(adjacency) for i, k in combinations(np.flatnonzero(row), 2)]
    if len(corners) <= _MOST_ANGLES:
        lines += [f"  {'-'.join(names[a] for a in own)}  {atoms.get_angle(*own):.2f}°" for own in corners]
    energy, deviation = atoms.get_potential_energy(), atoms.info["energy_uncertainty"] / KCAL_MOL
    return "\n".join([*lines, f"Energy  {energy:.6f} eV  (± {deviation:.2g} kcal/mol)"])


def model_card(bundle: Bundle) -> str:
    errors = {name: value / KCAL_MOL for name, value in bundle.validation.items()}
    forces = f", DFT forces {errors['energy_map_forces']:.3f} kcal/mol/Å" if "energy_map_forces" in errors else ""
    rows = {
        "Molecules": ", ".join(bundle.formulas),
        "Charge, spin": f"{bundle.charge}, {bundle.spin}",
        "Target": f"{bundle.cc}, {bundle.provenance['cc_labels']} labels",
        "Baseline": f"{bundle.dft}, {bundle.provenance['dft_labels']} labels",
        "Representation": bundle.maps.name,
        "Validation errors": f"delta {errors['delta']:.3f} and direct {errors['direct']:.3f} kcal/mol{forces}",
        "": "(on held-out training frames; `deltadft evaluate` scores test frames)",
    }
    return "\n".join(f"{name:18} {text}" for name, text in rows.items())


def evaluation(result: dict[str, Any]) -> str:
    which = "unseen frames" if result["unseen"] else "frames that the model was TRAINED ON, which flatter it"
    lines = [f"Errors in kcal/mol on {result['frames']} {which}" + ", less a constant" * result["constant_removed"]]
    lines.append(f"{'':8}{'MAE':>8}{'RMSE':>8}{'max':>8}  within 2σ")
    for mode, row in result["errors"].items():
        share = f"{row['within_two_sigma']:11.0%}" if "within_two_sigma" in row else ""
        lines.append(f"{mode:8}{row['mae']:8.3f}{row['rmse']:8.3f}{row['max']:8.3f}{share}")
    for run in result.get("md", []):
        lines.append(f"Direct MD of {run['formula']}: {run['stopped'] or 'no stop'}")
    return "\n".join(lines)


def conformer_table(conformers: Sequence[Atoms], temperature_K: float) -> str:
    torsions = " ".join(conformers[0].info["torsions"])
    lines = [f"  #  Energy (kcal/mol)  Degeneracy  Population at {temperature_K:.0f} K  {torsions}"]
    notes = []
    for index, info in enumerate(conformer.info for conformer in conformers):
        energy = f"{info['relative_energy'] / KCAL_MOL:.3f} ± {info['energy_uncertainty'] / KCAL_MOL:.3f}"
        angles = " ".join(f"{angle:{len(name)}.0f}" for name, angle in info["torsions"].items())
        lines.append(f"{index + 1:3}  {energy:>17}  {info['degeneracy']:10}  {info['population']:19.1%}  {angles}")
        if later := ", ".join(str(other + 1) for other in info["within_error_of"] if other > index):
            notes.append(f"Conformer {index + 1} lies within the error of {later}: their order is not certain.")
    return "\n".join(lines + notes)
