"""Take an energy from a program's output only if the output shows it to be the declared one."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np
from ase import Atoms

from ...core.errors import DataError, LevelError
from .jobs import Result, Step
from .names import basis_key, method_key

logger = logging.getLogger(__name__)

_SAME_ENERGY = 1e-5  # hartree; an SCF that is repeated with other thresholds agrees this well
_OR_A_TABLE = "or give the energies in a table with --energies"


def _of_level(results: Sequence[Result], level: str) -> list[Result]:
    method, _, basis = level.partition("/")
    declared = basis_key(basis)
    of_method = [result for result in results if method_key(result.method) == method_key(method)]
    return [result for result in of_method if declared is None or basis_key(result.basis or "") in (None, declared)]


def _refuse_missing_level(steps: Sequence[Step], level: str, source: object) -> None:
    if _of_level([result for step in steps for result in step.unplaced], level):
        raise DataError(
            f"The nuclear repulsion in {source} is not that of the geometry that it prints. The job may have ghost "
            f"atoms or core potentials. Run it without them, {_OR_A_TABLE}."
        )
    held = dict.fromkeys("/".join(filter(None, (r.method, r.basis))) for step in steps for r in step.results)
    raise LevelError(
        f"{source} holds no {level} energy. This {steps[0].program} job has {', '.join(held) or 'no total energy'}. "
        f"Declare the level that it ran, {_OR_A_TABLE}."
    )


def verified_energies(frames: Sequence[Atoms], level: str, source: object) -> np.ndarray:
    """The energy of each frame of an output at ``level``, in hartree. It is NaN where the job computed none."""
    steps: list[Step] = [atoms.info["job_step"] for atoms in frames]
    if steps[0].fault:
        raise DataError(f"No energy is taken from {source}: {steps[0].fault}. Leave the file out, {_OR_A_TABLE}.")
    energies = np.full(len(frames), np.nan)
    for index, (atoms, step) in enumerate(zip(frames, steps, strict=True)):
        if not (found := [result.energy for result in _of_level(step.results, level)]):
            continue
        if np.ptp(found) > _SAME_ENERGY:
            raise DataError(
                f"{source} has different {level} energies for one geometry, from {min(found):.6f} to {max(found):.6f} "
                f"hartree. Run one calculation a geometry, {_OR_A_TABLE}."
            )
        if not {"charge", "multiplicity"} <= set(atoms.info):
            raise DataError(
                f"{source} does not print its charge and multiplicity. Raise its print level, {_OR_A_TABLE}."
            )
        energies[index] = found[0]
    if np.isnan(energies).all():
        _refuse_missing_level(steps, level, source)
    if unplaced := _of_level([result for step in steps for result in step.unplaced], level):
        logger.warning("%d energies in %s are left out, as they belong to other geometries.", len(unplaced), source)
    return energies


def verified_forces(atoms: Atoms, level: str) -> np.ndarray | None:
    """In hartree/bohr. A gradient belongs to the last method that the job ran at its geometry."""
    step: Step = atoms.info["job_step"]
    return step.forces if _of_level(step.results[-1:], level) else None
