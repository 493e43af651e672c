"""Bring structures, energies and densities from other programs into a data set."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.calculators.calculator import CalculatorError

from ..baseline import CalculatorBaseline
from ..data.checks import check_against_dft, check_energies, check_lengths
from ..data.dataset import DataSet, Theory, distinct, merged
from ..data.frames import Frame, by_formula, first_copies
from ..data.reading import cube_files, forces_of, read_frames, stated_energy, stated_unit
from ..data.table import read_table
from ..errors import DataError, LevelError, OptionError, ResourceError, StructureError
from ..files import PathLike
from ..levels import EXTERNAL, CCLevel, DFTLevel
from ..progress import Progress, silent
from ..structure import check_structure, resolve_state
from ..units import energy_factor, length_factor
from ..xtb import gfn2_xtb

_LEVEL_KEYS = ("level", "theory", "level_of_theory", "method", "basis")
_XTB_FRAMES = 24


@dataclass(frozen=True)
class Imported:
    """Counts: frames read, those that were new to the data set, and those with each kind of label."""

    frames: int
    new: int
    cc: int
    dft: int
    densities: int


def _words(level: str) -> set[str]:
    return set(re.findall(r"[a-z0-9()+*-]+", level.lower()))


def _check_stated_levels(structures: Sequence[Atoms], declared: str, source: object) -> None:
    """A file's own note of its level may name the program or leave out the basis, but not differ."""
    notes = {" ".join(str(a.info[key]) for key in _LEVEL_KEYS if key in a.info) for a in structures}
    stated = {frozenset(_words(note)): note for note in sorted(notes - {"", "unknown"})}
    if len(stated) > 1:
        raise LevelError(f"Mixed levels of theory: {source} holds {list(stated.values())}. Split the file by level.")
    for words, note in stated.items():
        if not (_words(declared) <= words or words <= _words(declared)):
            raise LevelError(f"{source} states its level of theory as {note!r}, not {declared!r}. Declare that level.")


def _energy_columns(
    structures: list[Atoms], source: object, key: str | None, table: PathLike | None
) -> dict[str, np.ndarray]:
    """The file's "energy", "cc_energy" and "dft_energy" that it has, NaN where a frame lacks one."""
    if table is not None:
        if not Path(table).is_file():
            raise DataError(f"There is no file {table}.")
        read = read_table(Path(table), key)
        for atoms in structures:
            atoms.info = {k: v for k, v in atoms.info.items() if not k.endswith("energy_unit")}
            atoms.info |= {"energy_unit": read.unit} if read.unit else {}
        ids = [atoms.info.get("frame") for atoms in structures]
        return {"energy": read.for_frames([int(i) if isinstance(i, int | float | np.number) else None for i in ids])}
    in_arrays = "usual_length_unit" not in structures[0].info  # their reader has already applied the key
    columns = {
        name: np.array([stated_energy(a, own, f"Frame {i + 1} of {source}") for i, a in enumerate(structures)])
        for name, own in (("energy", None if in_arrays else key), ("cc_energy",) * 2, ("dft_energy",) * 2)
        if key is None or name == "energy"
    }
    columns = {name: values for name, values in columns.items() if not np.isnan(values).all()}
    if key is not None and not columns:
        raise DataError(f"No frame of {source} has an energy named {key!r}.")
    for values in columns.values():
        if not np.isfinite(values).all():
            raise DataError(
                f"Frame {np.isfinite(values).argmin() + 1} of {source} has no energy, and {np.isfinite(values).sum()} "
                "others have one. Remove those without, or give the energies in a table with nan for them."
            )
    return columns


def _assign(columns: dict[str, np.ndarray], level: str | None, dft_level: str | None, source: object) -> dict:
    """The columns that the declared levels ask for, by the label that they become."""
    if "energy" in columns and len(columns) == 1 and level and dft_level:
        raise OptionError(f"{source} has one energy a frame. Declare it with --level or --dft-level, not both.")
    labels = {}
    for label, declared in (("cc_energy", level), ("dft_energy", dft_level)):
        if declared:
            if (values := columns.get(label, columns.get("energy"))) is None:
                raise DataError(
                    f"Found no {declared} energies in {source}. Name them with --energy-key, give them in a table "
                    "with --energies, or leave out the level to import the structures alone."
                )
            labels[label] = values
    if columns and not labels:
        raise OptionError(
            f'{source} holds energies. State their level of theory: --level "CCSD(T)/cc-pVTZ" for the target, or '
            "--dft-level for the baseline. To leave them out, use --structures-only."
        )
    return labels


def _state(structures: Sequence[Atoms], charge: int | None, spin: int | None, source: object) -> tuple[int, int]:
    states = set()
    for index, atoms in enumerate(structures):
        try:
            check_structure(atoms)
            states.add(resolve_state(atoms, charge, spin))
        except StructureError as error:
            remedy = " On import, --isolated drops the cell." if atoms.pbc.any() else ""
            raise StructureError(f"Frame {index + 1} of {source}: {error}{remedy}") from error
    if len(states) > 1:
        raise StructureError(f"{source} mixes charges or spins: {sorted(states)}. Keep each state in its own data set.")
    return states.pop()


def _check_against_xtb(frames: Sequence[Frame], theory: Theory, unit: str) -> None:
    """Before there are DFT labels, a few GFN2-xTB calculations stand in for them."""
    with suppress(ResourceError, CalculatorError), gfn2_xtb(theory.charge, theory.spin) as calculator:
        cheap = CalculatorBaseline(calculator, theory.charge, theory.spin)
        for label in ("cc_energy", "dft_energy"):
            labelled = [frame for frame in frames if getattr(frame, label) is not None]
            for members in list(by_formula(labelled).values())[:5]:
                some = [labelled[i] for i in members[:: 1 + len(members) // _XTB_FRAMES]]
                pairs = [(frame, cheap.run(frame.numbers, frame.positions)) for frame in some]
                stand_ins = [replace(f, cc_energy=getattr(f, label), dft_energy=r.energy) for f, r in pairs]
                check_against_dft(stand_ins, None, unit, "GFN2-xTB")
                if forces := [(f.dft_forces, r.forces) for f, r in pairs if f.dft_forces is not None]:
                    own, rough = np.array(forces).swapaxes(0, 1).reshape(2, -1)
                    if rough.std() > 0.5:  # near a minimum, two methods' forces have nothing in common
                        check_energies(own, rough, None, "The forces", "GFN2-xTB")


def _check_energies(frames: list[Frame], dataset: DataSet, theory: Theory, unit: str) -> None:
    stored = dataset.frames() if dataset.exists else []
    first = first_copies([*stored, *frames])[len(stored) :]
    joined = [merged(stored[i], f) if i < len(stored) else f for i, f in zip(first, frames, strict=True)]
    check_against_dft(joined, theory.dft, unit)
    if sum(frame.delta is not None for frame in joined) < 3 or frames[0].dft_energy is not None:
        _check_against_xtb(frames, theory, unit)
    if stored:
        check_against_dft(distinct([*stored, *frames]), theory.dft)


def _with_densities(frames: list[Frame], place: Path, required: bool, charge: int, progress: Progress) -> list[Frame]:
    cubes, coefficients = cube_files(place), place / "densities.npy"
    if cubes or coefficients.is_file():
        from ..data.cubes import with_cube_densities, with_fourier_densities

        if cubes:
            return with_cube_densities(frames, cubes, progress)
        return with_fourier_densities(frames, coefficients, charge, progress)
    if required:
        raise DataError(f"There are no cube files in {place}.")
    return frames


def import_data(
    source: PathLike,
    data: PathLike,
    *,
    level: str | None = None,
    dft_level: str | None = None,
    energy_unit: str | None = None,
    length_unit: str | None = None,
    energies: PathLike | None = None,
    energy_key: str | None = None,
    densities: PathLike | None = None,
    charge: int | None = None,
    spin: int | None = None,
    test: bool = False,
    structures_only: bool = False,
    isolated: bool = False,
    progress: Progress = silent,
) -> Imported:
    """Add a file's frames to a data set: all of them, or none. Known geometries gain the new labels.

    ``level`` declares the file's energies as the target, and ``dft_level`` as the baseline, with its forces.
    ``energies`` is a table to take them from, and ``energy_key`` picks a key or column. ``densities`` is a
    folder of cube files. ``test`` keeps the frames out of training; ``isolated`` drops a periodic cell.
    """
    if structures_only and (level or dft_level or energies):
        raise OptionError("--structures-only imports no energies. Leave it out, or the level and the table.")
    dataset, structures = DataSet(data), read_frames(source, None if energies else energy_key)
    columns = {} if structures_only else _energy_columns(structures, source, energy_key, energies)
    labels = _assign(columns, level, dft_level, source)
    if labels and energies is None:
        _check_stated_levels(structures, level or dft_level or "", source)
    length_unit = stated_unit(structures, "length", length_unit, source)
    energy_unit = stated_unit(structures, "energy", energy_unit, energies or source) if labels else "ev"
    to_ev, to_angstrom = energy_factor(energy_unit), length_factor(length_unit)

    frames = []
    for index, atoms in enumerate(progress(structures, "Reading")):
        own = {name: float(values[index] * to_ev) for name, values in labels.items() if np.isfinite(values[index])}
        forces = forces_of(atoms) if "dft_energy" in own and energies is None else None
        if forces is not None and not np.isfinite(forces).all():
            raise DataError(f"Frame {index + 1} of {source} has NaN forces. Remove it.")
        atoms.positions *= to_angstrom
        atoms.pbc &= not isolated
        frame = Frame(atoms.numbers.astype(int), atoms.get_positions(), test, own.get("dft_energy"))
        forces = None if forces is None else np.array(forces, float) * to_ev / to_angstrom
        frames.append(replace(frame, dft_forces=forces, cc_energy=own.get("cc_energy")))
    check_lengths(frames, length_unit, source)

    known = dataset.theory if dataset.exists else None
    if known and (known.charge or known.spin) and charge is None and spin is None:
        charge, spin = known.charge, known.spin
    charge, spin = _state(structures, charge, spin, source)
    state = {"charge": charge, "spin": spin, "program": EXTERNAL}
    dft = DFTLevel.parse(dft_level, **state) if dft_level else None
    theory = Theory(charge, spin, dft, CCLevel.parse(level, **state) if level else None)
    theory = known.joined(theory, data) if known else theory
    if labels:
        _check_energies(frames, dataset, theory, energy_unit)
    if not structures_only:
        frames = _with_densities(frames, Path(densities or source), densities is not None, charge, progress)
    counts = (
        sum(getattr(frame, name) is not None for frame in frames) for name in ("cc_energy", "dft_energy", "density")
    )
    return Imported(len(frames), dataset.add(frames, theory), *counts)
