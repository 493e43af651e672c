"""Relax a structure to a minimum of a model."""

from __future__ import annotations

import logging

import numpy as np
from ase import Atoms
from ase.optimize import BFGS

from ..calculator import DeltaDFT
from ..core.errors import ConvergenceError, require_choice, require_positive
from ..core.files import PathLike
from ..core.progress import Progress, silent
from ..model.bundle import Bundle
from ..model.potential import through_calculator
from ..numerics.minimise import step_off_saddle, stepwise_hessian
from .frozen import snapshot

logger = logging.getLogger(__name__)

_LEAST_DESCENT = 1e-5  # eV; a step off a saddle point that gains less was a step along a flat direction


def _curvature(atoms: Atoms, surface: DeltaDFT) -> np.ndarray:
    """The Hessian among the motions that the constraints allow."""

    def evaluate(positions: np.ndarray) -> tuple[float, np.ndarray]:
        probe = atoms.copy()  # constraints measure each displacement from the undisplaced atoms
        probe.calc = surface
        return through_calculator(probe)(positions)

    return stepwise_hessian(evaluate, atoms.positions)


def optimize(
    model: Bundle | PathLike,
    atoms: Atoms | None = None,
    *,
    mode: str = "delta",
    fmax: float = 0.002,
    steps: int = 500,
    progress: Progress = silent,
) -> Atoms:
    """A relaxed copy of ``atoms``, or of the bundle's own minimum, with its results frozen. ``fmax`` is in eV/Å.

    Forces alone cannot lead off a saddle point that symmetry holds the atoms on. So wherever they vanish and the
    Hessian has a negative eigenvalue, the relaxation goes on down that mode, as far as constraints allow.
    """
    require_choice("mode", mode, ("delta", "direct"))
    require_positive(fmax=fmax, steps=steps)
    calculator = DeltaDFT(model, mode)
    atoms = calculator.bundle.minimum() if atoms is None else atoms.copy()
    direct, saddle, steps_left = DeltaDFT(calculator.bundle, "direct", extrapolate=True), None, steps
    while True:
        atoms.calc = calculator
        optimiser = BFGS(atoms, logfile=None)
        if not list(progress(optimiser.irun(fmax=fmax, steps=max(steps_left, 1)), "Optimising"))[-1] or steps_left < 1:
            raise ConvergenceError(
                f"No minimum with forces under {fmax} eV/Å was reached in {steps} steps. Allow more."
            )
        relaxed, steps_left = snapshot(atoms), steps_left - optimiser.nsteps - 1
        if saddle is not None:
            if relaxed.get_potential_energy() > saddle.get_potential_energy() - _LEAST_DESCENT:
                return saddle
            logger.info("The forces vanished at a saddle point, so the relaxation went on down from it.")
        # Within its data, the direct model finds the way down at no cost in SCFs.
        atoms.calc = calculator if relaxed.info["outside"] else direct
        if (step := step_off_saddle(_curvature(atoms, atoms.calc), atoms.positions, relaxed.get_forces())) is None:
            return relaxed
        saddle = relaxed
        atoms.set_positions(atoms.positions + step)
        if atoms.calc is direct:
            BFGS(atoms, logfile=None).run(fmax=fmax, steps=steps)
