"""The shipped models against real CCSD(T), and in long MD. Errors are in kcal/mol.

python benchmarks/shipped.py errors NAME...   # on the test frames in models/NAME.db
python benchmarks/shipped.py md NAME...       # 100 ps at 350 K and 20 ps at 500 K, in the direct mode
python benchmarks/shipped.py gauche           # ethanol's conformers
"""

import argparse

import numpy as np
from ase import units
from public_data import HERE

import ase_deltadft as dd
from ase_deltadft.data.dataset import Theory
from ase_deltadft.data.frames import Frame, first_copies
from ase_deltadft.dynamics.verlet import Verlet, thermalise
from ase_deltadft.units import KCAL_MOL
from ase_deltadft.workflows.compute import compute

MODELS = HERE.parent / "models"


def real_energies(structures, level):
    """Coupled-cluster energies in eV. They take long, so benchmarks/labels keeps them by geometry."""
    cache, theory = dd.DataSet(HERE / f"labels/checks-{level.basis}.db"), Theory(cc=level)
    frames = [Frame(atoms.numbers, atoms.get_positions()) for atoms in structures]
    cache.add(frames, theory)

    def cached():
        stored = cache.frames()
        return [stored[first] for first in first_copies(stored + frames)[len(stored) :]]

    for frame, failure in compute([f for f in cached() if f.cc_energy is None], level, dd.Workers()):
        if failure:
            raise failure
        cache.store(frame, theory)
    return np.array([frame.cc_energy for frame in cached()])


def errors(name):
    found, counts = dd.evaluate(name, MODELS / f"{name}.db"), dd.Bundle.load(name).provenance
    figures = ", ".join(f"{mode} {own['mae']:.3f}" for mode, own in found["errors"].items())
    print(f"{name}: {counts['dft_labels']} DFT and {counts['cc_labels']} CC labels; {figures}", flush=True)


def md(name):
    """A frame outside the model's range raises."""
    for temperature_K, time_ps in ((500, 20), (350, 100)):
        calculator, rng = dd.DeltaDFT(name, "direct"), np.random.default_rng(0)
        atoms, worst = calculator.bundle.minimum(), 0.0
        atoms.calc = calculator
        thermalise(atoms, 2 * temperature_K, rng)
        dynamics = Verlet(atoms, 0.5 * units.fs, temperature_K=temperature_K, rng=rng)
        for _ in range(2000 * time_ps):
            dynamics.step()
            worst = max(worst, calculator.results["energy_uncertainty"] / KCAL_MOL)
        print(f"{name}: {time_ps} ps at {temperature_K} K without a stop; largest uncertainty {worst:.2f}", flush=True)


def gauche():
    atoms = dd.Bundle.load("ethanol").minimum()
    atoms.calc = dd.DeltaDFT("ethanol")
    found, direct = dd.search_conformers(atoms), dd.DeltaDFT("ethanol", "direct")
    print("conformers:", *(conformer.info["torsions"] for conformer in found))
    for name, energies in (
        ("Δ mode", [conformer.get_potential_energy() for conformer in found]),
        ("direct mode", [direct.get_potential_energy(conformer) for conformer in found]),
        (direct.bundle.cc.name, real_energies(found, direct.bundle.cc)),
    ):
        print(f"{name:16} second above first: {(energies[1] - energies[0]) / KCAL_MOL:+.3f}")


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("study", choices=["errors", "md", "gauche"])
    options.add_argument("names", nargs="*", default=list(dd.shipped_models()))
    args = options.parse_args()
    if args.study == "gauche":
        gauche()
    else:
        for name in args.names:
            globals()[args.study](name)
