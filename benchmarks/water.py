"""The shipped water model's structure and harmonic frequencies, against its level and against experiment."""

import numpy as np
from ase import units

import ase_deltadft as dd
from ase_deltadft.core.frames import Frame
from ase_deltadft.numerics.minimise import internal_modes
from ase_deltadft.training.labelling.compute import compute

STEP = 0.01  # Å
EXPERIMENT = [1648.5, 3832.2, 3942.5]  # harmonic, in 1/cm


def wavenumbers(hessian, masses):
    weights = np.repeat(masses**-0.5, 3)
    return np.sqrt(np.linalg.eigvalsh(weights[:, None] * hessian * weights)[-3:] / units._amu * units._e) * (
        1e8 / (2 * np.pi * units._c)
    )


def coupled_cluster_hessian(atoms, level):
    """From energies along the three internal directions and their pairs, and the gradient there."""
    axes = internal_modes(np.eye(9), atoms.positions)[1].T
    pairs = [(i, j) for i in range(3) for j in range(i + 1)]
    moves = [np.zeros(9), *(sign * (axes[i] + (i != j) * axes[j]) for i, j in pairs for sign in (1, -1))]
    frames = [Frame(atoms.numbers, atoms.positions + STEP * move.reshape(3, 3), id=k) for k, move in enumerate(moves)]
    done = sorted((frame for frame, _ in compute(frames, level, dd.Workers())), key=lambda frame: frame.id)
    energies = np.array([frame.cc_energy - done[0].cc_energy for frame in done[1:]]).reshape(-1, 2)
    bends, hessian = dict(zip(pairs, energies.sum(axis=1) / STEP**2, strict=True)), np.zeros((3, 3))
    for i, j in pairs:
        hessian[i, j] = hessian[j, i] = bends[i, i] if i == j else (bends[i, j] - bends[i, i] - bends[j, j]) / 2
    gradient = [(up - down) / (2 * STEP) for (i, j), (up, down) in zip(pairs, energies, strict=True) if i == j]
    return axes.T @ hessian @ axes, gradient @ axes


def main():
    atoms = dd.Bundle.load("water").minimum()
    hessian, gradient = coupled_cluster_hessian(atoms, dd.Bundle.load("water").cc)
    away = np.abs(np.linalg.pinv(hessian, 1e-6) @ gradient).max()
    print(f"CCSD(T) {wavenumbers(hessian, atoms.get_masses()).round(1)} 1/cm; its minimum is {away:.0e} Å away")
    for mode in ("delta", "direct"):
        relaxed = dd.optimize("water", mode=mode, fmax=2e-4)
        found = wavenumbers(dd.DeltaDFT("water", mode).get_hessian(relaxed), atoms.get_masses())
        print(
            f"{mode:7} {found.round(1)}, {np.abs(found - EXPERIMENT).mean():.1f} from experiment on average; "
            f"{relaxed.get_distance(0, 1):.4f} Å, {relaxed.get_angle(1, 0, 2):.2f}°"
        )


if __name__ == "__main__":
    main()
