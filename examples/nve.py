"""One picosecond of methanol at constant energy, on the direct model."""

import numpy as np
from ase import units
from ase.md.verlet import VelocityVerlet

from ase_deltadft import Bundle, DeltaDFT

atoms = Bundle.load("methanol").minimum()
atoms.rattle(0.03, seed=1)
atoms.calc = DeltaDFT("methanol", mode="direct")

energies = []
dynamics = VelocityVerlet(atoms, 0.5 * units.fs)
dynamics.attach(lambda: energies.append(atoms.get_total_energy()), interval=10)
dynamics.run(2000)
print(f"The total energy varies by {1000 * np.std(energies):.2f} meV")
