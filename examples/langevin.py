"""Methanol's mean C-O bond length at 300 K, with ASE's thermostat on the direct model."""

import numpy as np
from ase import units
from ase.build import molecule
from ase.md.langevin import Langevin

from ase_deltadft import DeltaDFT

atoms = molecule("CH3OH")
atoms.calc = DeltaDFT("methanol", mode="direct")

# fixcm=True, ASE's default, would give a small molecule the wrong distribution.
rng = np.random.default_rng(0)
dynamics = Langevin(atoms, 0.5 * units.fs, temperature_K=300, friction=0.02 / units.fs, fixcm=False, rng=rng)
dynamics.run(500)
lengths = []
dynamics.attach(lambda: lengths.append(atoms.get_distance(0, 1)), interval=10)
dynamics.run(2000)
print(f"C-O {np.mean(lengths):.3f} ± {np.std(lengths):.3f} Å")
