"""Relaxed torsion scans."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from ase import Atoms
from ase.geometry import get_dihedrals_derivatives

from ..core.bonds import graph_of
from ..core.errors import ConvergenceError, OptionError, require_positive
from ..core.progress import Progress, silent
from ..model.extrapolation import require_inside
from ..model.learned import LearnedPotential
from ..numerics.minimise import minimise
from .conformers import calculator_of, placed
from .frozen import snapshot
from .torsions import Torsion, find_torsions

_STIFFNESS = 0.03  # eV/degree²; a barrier of 10 kcal/mol bends this restraint by under half a degree


def _chosen(atoms: Atoms, indices: Sequence[int] | None) -> Torsion:
    found = sorted(find_torsions(atoms), key=lambda torsion: torsion.rotor)
    if indices is None and found:
        return found[0]
    graph, listed = (
        graph_of(atoms.numbers, atoms.positions),
        ", ".join(t.label(atoms) for t in found) or "none",
    )
    if indices is not None and len(set(indices)) == len(indices) == 4:
        a, b, c, d = map(int, indices)
        if all(graph.has_edge(*bond) for bond in ((a, b), (b, c), (c, d))):
            torsion = Torsion.about(graph, (a, b, c, d))
            if b not in torsion.moving:
                return torsion
    raise OptionError(
        f"A torsion is four bonded atoms in a row, counted from 0, whose middle bond is not in a ring; found "
        f"{indices}. This molecule's rotatable bonds: {listed}."
    )


def _relaxed(learned: LearnedPotential, torsion: Torsion, positions: np.ndarray, angle: float) -> np.ndarray:
    def restrained(trial: np.ndarray) -> tuple[float, np.ndarray]:
        energy, forces = learned.energy_and_forces(trial)
        off = (torsion.angle(trial) - angle + 180) % 360 - 180
        bonds = np.diff(trial[list(torsion.atoms)], axis=0)[:, None]
        forces[list(torsion.atoms)] -= _STIFFNESS * off * get_dihedrals_derivatives(*bonds)[0]
        return energy + 0.5 * _STIFFNESS * off**2, forces

    start = torsion.turned(positions, angle - float(torsion.angle(positions)))
    result, _, converged = minimise(restrained, start, 1e-3)
    require_inside(learned, result, learned(result[None]).extrapolation_grade[0])
    if not converged:
        raise ConvergenceError(f"The scan did not converge at {angle:.0f} degrees. Start from a minimum.")
    return result


def scan_torsion(
    atoms: Atoms, torsion: Sequence[int] | None = None, *, step: float = 15.0, progress: Progress = silent
) -> list[Atoms]:
    """Turn a torsion (four atom indices; by default the first rotatable bond) from -180 to 180 degrees.

    All else relaxes on the direct model, and ``atoms.calc`` gives each point's frozen energy. Each ``info``
    has "torsion", "angle", "energy_uncertainty" and "dft_energy", which in mode "direct" is the energy map's.
    """
    require_positive(step=step)
    if step < 0.5:
        raise OptionError(f"The step is in degrees, from 0.5; found {step}.")
    learned = calculator_of(atoms, "A torsion scan").learned(atoms)
    chosen, positions, points = _chosen(atoms, torsion), atoms.get_positions(), []
    for angle in progress(np.linspace(-180, 180, 1 + max(1, round(360 / step))), "Scanning"):
        positions = _relaxed(learned, chosen, positions, angle)
        moved = placed(atoms, positions)
        dft = moved.get_potential_energy() - learned.of("correction")(positions[None], forces=False).energy[0]
        points.append(snapshot(moved))
        points[-1].info |= {"torsion": chosen.label(atoms), "angle": float(angle), "dft_energy": float(dft)}
    return points
