"""An MD run on disk. Each saved frame holds all that is needed to go on from it."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms, units
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io import Trajectory, write
from ase.md.velocitydistribution import Stationary, ZeroRotation

from ..calculator import DeltaDFT
from ..errors import DataError, ExtrapolationError, OptionError, require_choice, require_positive
from ..files import PathLike
from ..model.bundle import Bundle
from ..progress import Progress, silent
from .respa import RESPA
from .verlet import Verlet, thermalise

METHODS = ("respa", "direct", "delta")


@dataclass(frozen=True)
class _Settings:
    """What a restart must share with the run that it continues."""

    model: str
    method: str
    thermostat: bool
    temperature_K: float
    friction_per_fs: float
    timestep_fs: float | None
    substeps: int | None
    interval: int
    seed: int


@dataclass(frozen=True)
class MDResult:
    """The last frame, and the file of frames that the direct model was unsure of, if there were any."""

    atoms: Atoms
    steps: int
    time_fs: float
    resumed_from: int
    uncertain: Path | None


def _saved_frames(path: Path) -> list[Atoms]:
    """The last whole frame, if there is one."""
    if not path.exists() or not path.stat().st_size:
        return []
    try:
        with Trajectory(path) as trajectory:
            return [trajectory[-1]] if len(trajectory) else []
    except (OSError, ValueError, AssertionError) as error:
        raise DataError(f"{path} exists and is not a trajectory. Choose another name.") from error


def _resume(last: Atoms, start: Atoms, settings: _Settings, path: Path, rng: np.random.Generator) -> None:
    stored = json.loads(last.info.get("md", "{}"))
    changed = [name for name, value in asdict(settings).items() if stored.get(name) != value]
    if not changed and not (
        np.array_equal(last.numbers, start.numbers) and stored["start"] == start.positions.tolist()
    ):
        changed = ["starting structure"]
    if changed:
        raise OptionError(
            f"{path} holds a run with another {changed[0]}. To go on with it, give the same options; for a new "
            "run, choose another name."
        )
    rng.bit_generator.state = stored["rng"]


def _integrator(atoms: Atoms, settings: _Settings, rng: np.random.Generator, allow_resonance: bool) -> Verlet:
    options: dict[str, Any] = {"rng": rng}
    if settings.thermostat:
        options |= {"temperature_K": settings.temperature_K, "friction": settings.friction_per_fs / units.fs}
    if settings.method != "respa":
        return Verlet(atoms, (settings.timestep_fs or 0.5) * units.fs, **options)
    timestep = settings.timestep_fs and settings.timestep_fs * units.fs
    return RESPA(atoms, timestep, settings.substeps, allow_resonance=allow_resonance, **options)


def snapshot(atoms: Atoms) -> Atoms:
    """A copy that keeps the present results, with the uncertainties in ``info``, where files store them."""
    frozen, results = atoms.copy(), atoms.calc.results
    frozen.info |= {name: results[name] for name in ("energy_uncertainty", "force_uncertainty")}
    frozen.calc = SinglePointCalculator(
        frozen, **{n: results[n] for n in ("energy", "forces", "dipole") if n in results}
    )
    return frozen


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
    start = bundle.minimum() if atoms is None else atoms.copy()
    settings = _Settings(
        bundle.identifier,
        method,
        thermostat,
        temperature_K,
        friction_per_fs,
        timestep_fs,
        substeps,
        interval,
        seed,
    )
    atoms = start.copy()
    if not atoms.get_momenta().any() and temperature_K > 0:
        thermalise(atoms, temperature_K, rng)
        if not thermostat:
            Stationary(atoms)
            ZeroRotation(atoms)
    atoms.calc = DeltaDFT(bundle, "direct" if method == "direct" else "delta")
    dynamics = _integrator(atoms, settings, rng, allow_resonance)
    if saved := _saved_frames(path):
        _resume(saved[0], start, settings, path, rng)
        atoms.positions, atoms.arrays["momenta"][:] = saved[0].positions, saved[0].get_momenta()
        dynamics.nsteps = saved[0].info["step"]
    first, last = dynamics.nsteps, max(1, round(1000 * time_ps * units.fs / dynamics.dt))
    uncertain, fixed = (
        path.with_suffix(".uncertain.xyz"),
        asdict(settings) | {"start": start.positions.tolist()},
    )

    atoms.get_forces()
    path.parent.mkdir(parents=True, exist_ok=True)
    with Trajectory(path, "a" if saved else "w") as trajectory:

        def save() -> None:
            frame = snapshot(atoms)
            frame.info |= {"step": dynamics.nsteps, "time_fs": dynamics.get_time() / units.fs}
            frame.info["md"] = json.dumps(fixed | {"rng": rng.bit_generator.state})
            trajectory.write(frame)

        if not saved:
            save()
        for _ in progress(range(first, last), "MD"):
            try:
                dynamics.step()
            except ExtrapolationError as error:
                write(uncertain, error.atoms, append=True)
                raise ExtrapolationError(f"{error} It is saved in {uncertain}.", error.atoms) from error
            dynamics.nsteps += 1
            while isinstance(dynamics, RESPA) and dynamics.uncertain_frames:
                write(uncertain, dynamics.uncertain_frames.popleft(), append=True)
            if dynamics.nsteps % interval == 0 or dynamics.nsteps == last:
                save()
    time_fs = dynamics.get_time() / units.fs
    return MDResult(snapshot(atoms), dynamics.nsteps, time_fs, first, uncertain if uncertain.exists() else None)
