"""How far each built-in level lies from the basis-set limit, on 62 closed-shell energy differences of GSCDB137."""

import csv

import ase.io
import numpy as np
from kept_results import add_worker_options, results_by_name
from public_data import parser

from ase_deltadft import CCLevel
from ase_deltadft.core.results import result_at
from ase_deltadft.core.units import KCAL_MOL

BASES = ["CBS", "CBS-fast", "cc-pVDZ", "haDZ", "cc-pVTZ"]
SUBSETS = ["BHROT27", "A24"]


def error(reaction, basis, results):
    """In kcal/mol. A structure that fails the diagnostics raises: all of these are single-reference."""
    terms = (term.split("*") for term in reaction["stoichiometry"].split(";"))
    energy = sum(float(factor) * result_at(CCLevel(basis=basis), results[name]).energy for factor, name in terms)
    return energy / KCAL_MOL - float(reaction["reference_kcal_mol"])


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--bases", nargs="+", default=BASES)
    add_worker_options(arguments)
    options = arguments.parse_args()
    structures = ase.io.read(options.data / "gscdb/structures.xyz", ":")
    with (options.data / "gscdb/reactions.csv").open() as file:
        reactions = list(csv.DictReader(file))
    subset = np.array([reaction["subset"] for reaction in reactions])

    print(f"| Mean absolute error, kcal/mol | All {len(reactions)} | {' | '.join(SUBSETS)} | Largest |")
    for basis in options.bases:
        results = results_by_name(structures, [basis], "gscdb.json", options)
        errors = np.abs([error(reaction, basis, results) for reaction in reactions])
        means = " | ".join(f"{errors[subset == name].mean():.3f}" for name in SUBSETS)
        print(f"| CCSD(T)/{basis} | {errors.mean():.3f} | {means} | {errors.max():.2f} |", flush=True)


if __name__ == "__main__":
    main()
