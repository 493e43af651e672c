"""Results as text for the terminal."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from ase import Atoms

from ..core.bonds import bond_list, bonded
from ..core.levels import CCLevel
from ..core.units import KCAL_MOL
from ..model.bundle import Bundle

_MOST_ANGLES = 20


def geometry(atoms: Atoms, level: CCLevel) -> str:
    """The coordinates, bond lengths, angles and energy of a structure with frozen results."""
    names = [f"{symbol}{index}" for index, symbol in enumerate(atoms.symbols)]
    adjacency = bonded(atoms.numbers, atoms.positions)
    lines = ["Geometry (Å)"]
    lines += [f"  {a.symbol:2} {a.x:12.6f} {a.y:12.6f} {a.z:12.6f}" for a in atoms]
    lines += [f"  {names[i]}-{names[j]}  {atoms.get_distance(i, j):.4f} Å" for i, j in bond_list(adjacency)]
    corners = [(i, j, k) for j, row in enumerate(adjacency) for i, k in combinations(np.flatnonzero(row), 2)]
    if len(corners) <= _MOST_ANGLES:
        lines += [f"  {'-'.join(names[a] for a in corner)}  {atoms.get_angle(*corner):.2f}°" for corner in corners]
    energy, deviation = atoms.get_potential_energy(), atoms.info["energy_uncertainty"] / KCAL_MOL
    return "\n".join([*lines, f"Energy  {energy:.6f} eV  (± {deviation:.2g} kcal/mol)", both_errors(level)])


def level_error(level: CCLevel) -> str:
    """What the level itself errs by. It adds to the errors of any fit."""
    if (distance := level.distance_from_limit) is None:
        return f"the distance of {level.name} from the basis-set limit has not been measured"
    return f"{level.name} itself is typically {distance:.2f} kcal/mol from the basis-set limit"


def both_errors(level: CCLevel) -> str:
    return f"Errors are those of the fit to {level.name}; {level_error(level)}."


def diagnostics(summary: dict[str, Any]) -> list[str]:
    """Lines on a `summarise_diagnostics`. There are none for labels that have no diagnostics."""
    medians = ", ".join(f"{name.replace('_', ' ')} {value:.3f}" for name, value in summary["medians"].items())
    lines = [f"median {medians}; {summary['borderline']} of {summary['checked']} labels are borderline"] * bool(medians)
    if summary["failed"]:
        lines.append(f"{summary['failed']} frames failed in coupled cluster, and are left out")
    if summary["flagged"]:
        lines.append(f"BORDERLINE for single-reference coupled cluster: {summary['flagged']}")
    return lines


def table(rows: dict[str, list[str]]) -> str:
    """Each name beside the first of its lines."""
    return "\n".join(f"{name * (not k):18} {line}" for name, lines in rows.items() for k, line in enumerate(lines))


def model_card(bundle: Bundle) -> str:
    errors = {name: value / KCAL_MOL for name, value in bundle.validation.items()}
    forces = f", DFT forces {errors['energy_map_forces']:.3f} kcal/mol/Å" if "energy_map_forces" in errors else ""
    terms, summary = bundle.provenance.get("terms", {}), bundle.provenance.get("diagnostics")
    counts = ", ".join(f"{term['labels']} {name}" for name, term in terms.items())
    return table(
        {
            "Molecules": [", ".join(bundle.formulas)],
            "Charge, spin": [f"{bundle.charge}, {bundle.spin}"],
            "Target": [
                f"{bundle.cc}, {bundle.provenance['cc_labels']} labels",
                *[f"by term: {counts}"] * (len(terms) > 1),
            ],
            "Baseline": [f"{bundle.dft}, {bundle.provenance['dft_labels']} labels"],
            "Diagnostics": diagnostics(summary) if summary else [],
            "Representation": [bundle.maps.name],
            "Validation errors": [
                f"delta {errors['delta']:.3f} and direct {errors['direct']:.3f} kcal/mol{forces}",
                f"(against {bundle.cc.name}, on held-out training frames; `deltadft evaluate` scores test frames)",
            ],
            "Level's own error": [level_error(bundle.cc)],
        }
    )


def evaluation(result: dict[str, Any]) -> str:
    which = "unseen frames" if result["unseen"] else "frames that the model was TRAINED ON, which flatter it"
    lines = [
        f"Errors in kcal/mol against {result['model']['level']}, on {result['frames']} {which}"
        + ", with a constant removed" * result["constant_removed"]
    ]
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
