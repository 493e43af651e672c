"""The paper's method written plainly: the potential on a grid, 125,000 Fourier coefficients, every symmetry copy
as a training frame of its own, and forces by finite differences.

It is the tests' oracle and the speed baseline. From the product it takes the settings, the alignment and the
training densities' coefficients, each of which the tests check apart from this.
"""

import numpy as np
from scipy.spatial.distance import cdist

from ase_deltadft.engine.fourier_transform import FREQUENCIES, FourierBasis
from ase_deltadft.model.fourier.alignment import Aligner
from ase_deltadft.model.fourier.densities import Density, coefficients
from ase_deltadft.model.fourier.energy_maps import CONSTANT


class Kernel:
    def __init__(self, points, sigma):
        self.points, self.norms, self.sigma = points, np.einsum("ij,ij->i", points, points), sigma

    def __call__(self, points):
        distances = np.einsum("ij,ij->i", points, points)[:, None] + self.norms - 2 * points @ self.points.T
        return np.exp(-distances / (2 * self.sigma**2))


class PlainFourier:
    """One energy map ("dft_energy", "cc_energy" or "delta") of a bundle that was trained on these frames."""

    def __init__(self, bundle, frames, label):
        settings, operations = bundle.provenance["settings"], bundle.maps.scaffold.operations
        self.numbers, self.align, self.gamma = frames[0].numbers, Aligner(bundle.maps.scaffold), settings["gamma"]
        aligned = [Density.aligned(f.numbers, self.align(f.numbers, f.positions), f.density) for f in frames]
        copies = [density.moved_by(operation) for operation in operations for density in aligned]

        spacing, reach = (
            0.6 * self.gamma,
            np.abs([copy.positions for copy in copies]).max(axis=(0, 1)) + 4.5 * self.gamma,
        )
        self.grid = np.reshape(np.meshgrid(*(np.arange(-r, r, spacing) for r in reach)), (3, -1)).T
        self.unit = (spacing / (np.pi**0.5 * self.gamma)) ** 1.5  # gives the sums the scale of the product's σ
        potentials = self.potentials([copy.positions for copy in copies])
        self.potential_kernel = Kernel(potentials, settings["sigma"])

        densities, own = (
            np.zeros((len(copies), (2 * FREQUENCIES) ** 3)),
            coefficients(FourierBasis(settings["box"]), copies),
        )
        densities[:, : own.shape[1]] = own - own.mean(axis=0)  # the others are zero: the cube's corners are faded out
        kernel = self.potential_kernel(potentials)
        self.beta = np.linalg.solve(kernel + settings["ridge"] * np.eye(len(copies)), densities)

        energy_map, energies = settings["energy_maps"][label], np.array([getattr(frame, label) for frame in frames])
        predicted = kernel @ self.beta
        self.density_kernel, self.mean = Kernel(predicted, energy_map["sigma"]), energies.mean()
        kernel = (
            self.density_kernel(predicted) + CONSTANT**2 + len(operations) * energy_map["ridge"] * np.eye(len(copies))
        )
        self.alpha = np.linalg.solve(kernel, np.tile(energies - self.mean, len(operations)))

    def potentials(self, geometries):
        gaussians = (np.exp(-cdist(x, self.grid, "sqeuclidean") / (2 * self.gamma**2)) for x in geometries)
        return self.unit * np.array([self.numbers @ own for own in gaussians])

    def energies(self, geometries):
        potentials = self.potentials([self.align(self.numbers, x).positions for x in geometries])
        kernel = self.density_kernel(self.potential_kernel(potentials) @ self.beta)
        return self.mean + kernel @ self.alpha + CONSTANT**2 * self.alpha.sum()

    def energy_and_forces(self, positions, step=1e-3):
        moves = step * np.eye(positions.size).reshape(-1, *positions.shape)
        energies = self.energies([positions, *(positions + moves), *(positions - moves)])
        raised, lowered = np.split(energies[1:], 2)
        return energies[0], (lowered - raised).reshape(-1, 3) / (2 * step)
