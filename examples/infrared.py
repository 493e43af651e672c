"""Methanol's harmonic IR spectrum: frequencies of CCSD(T) quality, intensities of DFT quality."""

from tempfile import TemporaryDirectory

from ase.vibrations import Infrared

from ase_deltadft import DeltaDFT, optimize

atoms = optimize("methanol", mode="direct", fmax=1e-4)
atoms.calc = DeltaDFT("methanol", mode="direct")

# ASE reuses whatever it finds in this folder, even another model's forces.
with TemporaryDirectory() as cache:
    spectrum = Infrared(atoms, name=cache, delta=0.005)
    spectrum.run()
    spectrum.summary()
