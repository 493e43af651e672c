"""Relax a structure with a model."""

from __future__ import annotations

from ase import Atoms
from ase.optimize import BFGS

from ..calculator import DeltaDFT
from ..dynamics.run import snapshot
from ..errors import ConvergenceError, require_choice, require_positive
from ..files import PathLike
from ..model.bundle import Bundle
from ..progress import Progress, silent


def optimize(
    model: Bundle | PathLike,
    atoms: Atoms | None = None,
    *,
    mode: str = "delta",
    fmax: float = 0.002,
    steps: int = 500,
    progress: Progress = silent,
) -> Atoms:
    """A relaxed copy of ``atoms``, or of the bundle's own minimum, with its results frozen. ``fmax`` is in eV/Å."""
    require_choice("mode", mode, ("delta", "direct"))
    require_positive(fmax=fmax, steps=steps)
    calculator = DeltaDFT(model, mode)
    atoms = calculator.bundle.minimum() if atoms is None else atoms.copy()
    atoms.calc = calculator
    if not list(progress(BFGS(atoms, logfile=None).irun(fmax=fmax, steps=steps), "Optimising"))[-1]:
        raise ConvergenceError(f"The forces are still above {fmax} eV/Å after {steps} steps. Allow more steps.")
    return snapshot(atoms)
