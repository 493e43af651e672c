"""An MD run on disk. Each saved frame holds all that is needed to go on from it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms, units
from ase.io import Trajectory, write
from ase.md.velocitydistribution import Stationary, ZeroRotation

from ..calculator import DeltaDFT
from ..core.errors import ExtrapolationError, OptionError, require_choice, require_positive
from ..core.files import PathLike, sole_writer
from ..core.progress import Progress, silent
from ..io.outputs import MD_RUN, STRUCTURES, check_output
from ..io.writing import uncertain_file, with_frame_saved
from ..model.bundle import Bundle
from .frozen import snapshot
from .respa import RESPA
from .restart import Settings, resume
from .stability import SAFE_STEP, UNSTABLE_STEP, fastest_period, too_long
from .verlet import Verlet, thermalise

METHODS = ("respa", "direct", "delta")


@dataclass(frozen=True)
class MDResult:
    """The last frame, and the file of frames that the direct model was unsure of, if there were any."""

    atoms: Atoms
    steps: int
    time_fs: float
    resumed_from: int
    uncertain: Path | None


def _start(atoms: Atoms, settings: Settings, rng: np.random.Generator) -> Atoms:
    """A copy, with momenta at the run's temperature if it had none."""
    atoms = atoms.copy()
    if not atoms.get_momenta().any() and settings.temperature_K > 0:
        thermalise(atoms, settings.temperature_K, rng)
        if not settings.thermostat:
            Stationary(atoms)
            ZeroRotation(atoms)
    return atoms


def _integrator(atoms: Atoms, settings: Settings, rng: np.random.Generator, allow_resonance: bool) -> Verlet:
    options: dict[str, Any] = {"rng": rng}
    if settings.thermostat:
        options |= {"temperature_K": settings.temperature_K, "friction": settings.friction_per_fs / units.fs}
    if settings.method == "respa":
        timestep = settings.timestep_fs and settings.timestep_fs * units.fs
        return RESPA(atoms, timestep, settings.substeps, allow_resonance=allow_resonance, **options)
    dynamics = Verlet(atoms, (settings.timestep_fs or 0.5) * units.fs, **options)
    period = fastest_period(atoms, DeltaDFT(atoms.calc.bundle, "direct"))
    if dynamics.dt > SAFE_STEP * period:
        remedy = f"Use {0.7 * SAFE_STEP * period / units.fs:.1f} fs or less, or constrain the stiff bonds."
        dynamics.long_step = too_long("time step", dynamics.dt, period, remedy)
    if dynamics.dt > UNSTABLE_STEP * period and not allow_resonance:
        raise OptionError(f"The run would blow up. {dynamics.long_step}")
    return dynamics


def _take_steps(dynamics: Verlet, steps: Iterable[int], uncertain: Path) -> Iterable[int]:
    """Yield the step count after each, and collect in a file the frames that the direct model is unsure of."""
    for _ in steps:
        try:
            dynamics.step()
        except ExtrapolationError as error:
            raise with_frame_saved(error, uncertain) from error
        dynamics.nsteps += 1
        while isinstance(dynamics, RESPA) and dynamics.uncertain_frames:
            write(uncertain, dynamics.uncertain_frames.popleft(), append=True)
        yield dynamics.nsteps


def _run(dynamics: Verlet, settings: Settings, path: Path, time_ps: float, progress: Progress) -> MDResult:
    """From the start, or from the last frame in ``path``."""
    atoms, uncertain = dynamics.atoms, uncertain_file(path)
    saved_step = resume(path, atoms, settings, dynamics.rng)
    dynamics.nsteps = first = saved_step or 0
    last = max(1, round(1000 * time_ps * units.fs / dynamics.dt))
    atoms.get_forces()
    with Trajectory(path, "w" if saved_step is None else "a") as trajectory:

        def save() -> None:
            frame = snapshot(atoms)
            frame.info |= {"step": dynamics.nsteps, "time_fs": dynamics.get_time() / units.fs}
            frame.info["md"] = settings.record(dynamics.rng)
            trajectory.write(frame)

        if saved_step is None:
            save()
        for step in _take_steps(dynamics, progress(range(first, last), "MD"), uncertain):
            if step % settings.interval == 0 or step == last:
                save()
    time_fs = dynamics.get_time() / units.fs
    return MDResult(snapshot(atoms), dynamics.nsteps, time_fs, first, uncertain if uncertain.exists() else None)


def run_md(
    model: Bundle | PathLike,
    atoms: Atoms | None,
    output: PathLike,
    *,
    time_ps: float = 1.0,
    method: str = "respa",
    temperature_K: float = 300.0,
    thermostat: bool = True,
    friction_per_fs: float = 0.01,
    timestep_fs: float | None = None,
    substeps: int | None = None,
    interval: int | None = None,
    allow_resonance: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> MDResult:
    """Run MD until ``time_ps`` into an ASE trajectory. If ``output`` holds a part of this run, go on from it.

    ``atoms`` defaults to the bundle's minimum, and gets momenta at ``temperature_K`` if it has none. A
    frame is saved every ``interval`` steps: by default 10 for the direct model, and otherwise 1.
    """
    require_choice("method", method, METHODS)
    interval = (10 if method == "direct" else 1) if interval is None else interval
    require_positive(time_ps=time_ps, interval=interval, timestep_fs=1.0 if timestep_fs is None else timestep_fs)
    if substeps is not None and method != "respa":
        raise OptionError(f"substeps belongs to the method 'respa', not {method!r}.")
    if not temperature_K >= 0:
        raise OptionError(f"temperature_K cannot be negative: found {temperature_K}.")
    bundle, path, rng = Bundle.load(model), Path(output), np.random.default_rng(seed)
    if path.suffix != ".traj":
        raise OptionError(f"MD is saved as an ASE trajectory: end {path.name} in .traj. `ase convert` makes xyz of it.")
    check_output(path, MD_RUN, [model])
    check_output(uncertain_file(path), STRUCTURES)
    settings = Settings(
        model=bundle.identifier,
        method=method,
        thermostat=thermostat,
        temperature_K=temperature_K,
        friction_per_fs=friction_per_fs,
        timestep_fs=timestep_fs,
        substeps=substeps,
        interval=interval,
        seed=seed,
    )
    atoms = _start(bundle.minimum() if atoms is None else atoms, settings, rng)
    atoms.calc = DeltaDFT(bundle, "direct" if method == "direct" else "delta")
    dynamics = _integrator(atoms, settings, rng, allow_resonance)
    with sole_writer(path):
        return _run(dynamics, settings, path, time_ps, progress)
