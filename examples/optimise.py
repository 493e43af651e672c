"""Optimise water at CCSD(T) quality, for the price of DFT."""

from ase.build import molecule
from ase.optimize import BFGS

from ase_deltadft import DeltaDFT

atoms = molecule("H2O")
atoms.calc = DeltaDFT("water")
BFGS(atoms).run(fmax=0.001)
print(f"O-H {atoms.get_distance(0, 1):.4f} Å, H-O-H {atoms.get_angle(1, 0, 2):.2f}°")
