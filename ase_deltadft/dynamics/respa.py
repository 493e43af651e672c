"""Multiple-time-step dynamics: the direct model on the inner steps, Δ-DFT on the outer one."""

from __future__ import annotations

import inspect
import logging
from collections import deque
from math import ceil
from typing import Any

import numpy as np
from ase import Atoms, units

from ..calculator import DeltaDFT
from ..errors import ExtrapolationError, OptionError, StructureError, require_choice, require_positive
from ..numerics.minimise import hessian, minimise
from .verlet import Verlet

logger = logging.getLogger(__name__)

# As shares of the fastest vibration's period. Resonance is at one half, and Verlet's own limit at 1 / π.
_DEFAULT_OUTER, _LONGEST_OUTER, _LONGEST_INNER = 0.36, 0.4, 0.25
_TRUSTED_DOUBT = 0.25
_OPTIONS = list(inspect.signature(Verlet).parameters)[2:]


class _Untrusted(Exception):
    """The fast surface met a geometry that it should not be used on."""


def _fastest_period(atoms: Atoms, fast: Any) -> float:
    """At the nearest minimum of the fast surface, among the motions that the constraints allow."""
    probe = atoms.copy()

    def evaluate(positions: np.ndarray) -> tuple[float, np.ndarray]:
        if isinstance(fast, DeltaDFT) and fast.mode == "direct":
            return fast.predictor(atoms).energy_and_forces(positions)
        probe.positions = positions
        return fast.get_potential_energy(probe), fast.get_forces(probe)

    minimum = minimise(evaluate, atoms.get_positions(), 0.05, steps=100)[0]
    curvature = hessian(lambda stack: np.array([evaluate(p)[1] for p in stack]), minimum, step=5e-3)
    roots = np.repeat(atoms.get_masses() ** 0.5, 3)
    probe.positions, allowed = minimum, []
    for momenta in np.diag(roots):
        probe.set_momenta(momenta.reshape(-1, 3))
        allowed.append(probe.get_momenta().ravel() / roots**2)
    highest = np.linalg.eigvalsh(np.array(allowed) @ curvature @ np.transpose(allowed))[-1]
    return float(2 * np.pi / np.sqrt(max(highest, 1e-6)))


class RESPA(Verlet):
    """Reversible RESPA. One step is one outer step of ``timestep``, and costs one call of ``atoms.calc``.

    The ``substeps`` inner steps run on ``fast``: by default, the direct mode of the `DeltaDFT` on the
    atoms. The slow force is the difference between the two surfaces. ``timestep`` defaults to 3 fs, or less
    for a very stiff molecule, and ``substeps`` to inner steps of 0.5 fs. Steps near resonance are refused
    unless ``allow_resonance`` is set. With ``temperature_K``, the inner steps carry a Langevin thermostat.

    Where the direct model turns uncertain, the outer step is redone as ``substeps`` short steps on the full
    surface, and the frame is kept in ``uncertain_frames`` (the last 1000). Other options are `Verlet`'s:
    ``friction``, ``rng``, ``trajectory``, ``logfile``, ``loginterval`` and ``append_trajectory``.
    """

    def __init__(
        self,
        atoms: Atoms,
        timestep: float | None = None,
        substeps: int | None = None,
        *,
        fast: Any = None,
        allow_resonance: bool = False,
        **options: Any,
    ) -> None:
        for name in options:
            require_choice("option", name, _OPTIONS)
        if fast is None:
            if not isinstance(atoms.calc, DeltaDFT) or atoms.calc.mode != "delta":
                raise OptionError(
                    "RESPA takes both surfaces from a DeltaDFT in mode 'delta' on the atoms. Attach one, or pass "
                    "a cheap ASE calculator as `fast`."
                )
            fast = DeltaDFT(atoms.calc.bundle, "direct", extrapolate=True)
        if atoms.calc is None or atoms.calc is fast:
            raise OptionError("RESPA needs the full surface as atoms.calc, and another calculator as `fast`.")
        if substeps is not None and (substeps != int(substeps) or substeps < 1):
            raise OptionError(f"substeps must be a whole number from 1, not {substeps!r}.")
        if isinstance(fast, DeltaDFT):
            fast.predictor(atoms).check(atoms.positions)
        period = np.inf if allow_resonance and timestep is not None else _fastest_period(atoms, fast)
        if timestep is None:
            timestep = min(3.0, np.floor(4 * _DEFAULT_OUTER * period / units.fs) / 4) * units.fs
        require_positive(timestep=timestep)
        self.fast, self.substeps = fast, int(substeps or ceil(timestep / (0.5 * units.fs) - 1e-9))
        if not allow_resonance:
            self._refuse_resonance(timestep / units.fs, period / units.fs)
        self.uncertain_frames: deque[Atoms] = deque(maxlen=1000)
        self.shortened_steps = 0
        super().__init__(atoms, timestep, **options)

    def _refuse_resonance(self, outer: float, period: float) -> None:
        if outer > _LONGEST_OUTER * period:
            raise OptionError(
                f"An outer step of {outer:.3g} fs is near or past resonance with the fastest vibration, whose "
                f"period is {period:.2f} fs: the energy would drift. Use {_DEFAULT_OUTER * period:.1f} fs or less "
                "(timestep=3 * units.fs is 3 fs), constrain the stiff bonds, or set allow_resonance=True."
            )
        if outer / self.substeps > _LONGEST_INNER * period:
            raise OptionError(
                f"An inner step of {outer / self.substeps:.3g} fs cannot follow the fastest vibration, whose "
                f"period is {period:.2f} fs. Use more substeps, or set allow_resonance=True."
            )

    def todict(self) -> dict[str, Any]:
        return super().todict() | {"substeps": self.substeps}

    def _fast_forces(self) -> np.ndarray:
        try:
            forces = np.array(self.fast.get_forces(self.atoms))
        except (ExtrapolationError, StructureError) as error:
            raise _Untrusted from error
        if isinstance(self.fast, DeltaDFT):
            if self.fast.results["energy_uncertainty"] > _TRUSTED_DOUBT * self.fast.bundle.uncertainty.limit:
                raise _Untrusted
        elif not np.isfinite(forces).all():
            raise _Untrusted
        # Restraints may be stiff, so they go on the inner steps. They cancel in the slow force.
        for constraint in self.atoms.constraints:
            if hasattr(constraint, "adjust_potential_energy"):
                constraint.adjust_forces(self.atoms, forces)
        return forces

    def step(self) -> None:
        atoms, inner, noise = self.atoms, self.dt / self.substeps, self._noise(self.substeps)
        start, full = (atoms.get_positions(), atoms.get_momenta()), self._forces()
        try:
            if self.substeps > 1:
                forces = self._fast_forces()
                atoms.set_momenta(start[1] + 0.5 * self.dt * (full - forces))
                for kick in noise:
                    forces = self._advance(self._fast_forces, forces, inner, kick)
                atoms.set_momenta(atoms.get_momenta() + 0.5 * self.dt * (self._forces() - forces))
                return
        except _Untrusted:
            if not self.shortened_steps:
                logger.warning("The fast surface is uncertain here. Such steps run on the full surface instead.")
            self.shortened_steps += 1
            self.uncertain_frames.append(Atoms(atoms.numbers, atoms.positions, info=atoms.info))
            atoms.positions, atoms.arrays["momenta"][:] = start
        for kick in noise:
            full = self._advance(self._forces, full, inner, kick)
