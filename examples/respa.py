"""Water on the Δ-DFT surface, with one DFT calculation every 3 fs."""

import numpy as np
from ase import units
from ase.build import molecule

from ase_deltadft import RESPA, DeltaDFT

atoms = molecule("H2O")
atoms.calc = DeltaDFT("water")

thermostat = {"temperature_K": 350, "friction": 0.01 / units.fs, "rng": np.random.default_rng(0)}
with RESPA(atoms, timestep=3 * units.fs, substeps=6, trajectory="water.traj", logfile="-", **thermostat) as dynamics:
    dynamics.run(10)
print(f"{dynamics.get_time() / units.fs:.1f} fs took {atoms.calc.dft_calls} DFT calculations")
