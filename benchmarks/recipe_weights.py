"""Choose how the default recipe carries δ = CCSD(T) − MP2 from haDZ to the basis-set limit.

The reference is δ extrapolated from haTZ and haQZ, for small molecules of ASE's G2 set. Each is taken at its minimum
and at a shaken geometry. No benchmark energy and no experiment enters. Each candidate is a linear model, and is
scored on molecules that it was not fitted to.
"""

import argparse
from itertools import combinations

import numpy as np
from ase.build import molecule
from kept_results import add_worker_options, results_by_name

from ase_deltadft.core.units import KCAL_MOL

HYDRIDES = ["H2", "CH4", "NH3", "H2O", "HF", "SH2", "HCl"]
OTHERS = ["N2", "CO", "F2", "C2H2", "HCN", "H2CO", "H2O2", "CH2_s1A1d", "ClF", "CS", "Cl2"]
SHAKE, GEOMETRIES = 0.05, 2  # Å
CANDIDATES = ["opposite-spin basis effect", "same-spin basis effect", "δ", "(T)"]


def structures():
    for name in HYDRIDES + OTHERS:
        for index in range(1 if name == "H2O" else GEOMETRIES):  # water's surface is one of the reported results
            atoms = molecule(name)
            atoms.positions += np.random.default_rng(index).normal(0, SHAKE * (index > 0), atoms.positions.shape)
            atoms.info["name"] = f"{name} {index}"
            yield atoms


def row(results):
    """The candidate columns, and last what δ gains from haDZ to the limit, in kcal/mol."""
    double, triple, quadruple = (results[f"ccsd(t)/ha{x}z"].part_vector for x in "dtq")
    limit = (64 * quadruple - 27 * triple) / 37
    return np.array([*(limit - double)[1:3], double[3:].sum(), double[4], (limit - double)[3:].sum()]) / KCAL_MOL


def differences(rows):
    """Each with its molecule: distortions from the minimum, and the reactions with H2 to hydrides."""
    counts = {name: np.bincount(molecule(name).numbers, minlength=18) for name in HYDRIDES + OTHERS}
    hydrides = np.transpose([counts[name] for name in HYDRIDES])
    for key in rows:
        name, index = key.split()
        if index != "0":
            yield name, "distortion", rows[key] - rows[f"{name} 0"]
        elif name in OTHERS:
            amounts = np.linalg.lstsq(hydrides, counts[name], rcond=None)[0]
            yield name, "reaction", rows[key] - amounts @ [rows[f"{hydride} 0"] for hydride in HYDRIDES]


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    add_worker_options(arguments)
    chosen = list(structures())
    results = results_by_name(chosen, ["haDZ", "haTZ", "haQZ"], "recipe.json", arguments.parse_args())
    rows = {atoms.info["name"]: row(results[atoms.info["name"]]) for atoms in chosen}
    names, kinds, table = map(np.array, zip(*differences(rows), strict=True))
    unchanged = {kind: np.abs(table[kinds == kind, -1]).mean() for kind in ("distortion", "reaction")}
    print("Mean absolute errors in kcal/mol, on distortions and on reactions")
    print(*(f"{error:.3f}" for error in unchanged.values()), "δ/haDZ as it is")
    for columns in (list(chosen) for size in range(1, 5) for chosen in combinations(range(4), size)):
        errors = table[:, -1].copy()
        for held_out in (names == name for name in set(names)):
            weights = np.linalg.lstsq(table[~held_out][:, columns], table[~held_out, -1], rcond=None)[0]
            errors[held_out] -= table[held_out][:, columns] @ weights
        weights = np.linalg.lstsq(table[:, columns], table[:, -1], rcond=None)[0]
        model = ", ".join(f"{weight:+.3f} × {CANDIDATES[i]}" for i, weight in zip(columns, weights, strict=True))
        print(*(f"{np.abs(errors[kinds == kind]).mean():.3f}" for kind in unchanged), model)


if __name__ == "__main__":
    main()
