"""Bring structures, energies and densities from other programs into a data set."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from ase.calculators.calculator import CalculatorError

from ...core.errors import DataError, OptionError, ResourceError, StructureError
from ...core.files import PathLike
from ...core.frames import Frame, by_formula, first_copies
from ...core.levels import EXTERNAL, CCLevel, DFTLevel
from ...core.progress import Progress, silent
from ...core.structure import check_structure, resolve_state
from ...io.checks import check_against_dft, check_forces, check_lengths
from ...io.dataset import DataSet, Theory, distinct, merged
from ...io.outputs import DATA_SET, check_output
from ...io.readers.choosing import Wanted
from ...io.readers.formats import cube_files
from ...io.readers.labels import Labels
from ...io.readers.sources import Source, read_sources
from ...model.baseline import CalculatorBaseline
from ..sampling.xtb import gfn2_xtb

_XTB_FRAMES = 24


@dataclass(frozen=True)
class Imported:
    """Counts: frames read, those that were new to the data set, and those with each kind of label."""

    frames: int
    new: int
    cc: int
    dft: int
    densities: int


def _frames(source: Source, test: bool) -> list[Frame]:
    frames = [Frame(atoms.numbers.astype(int), atoms.get_positions(), test=test) for atoms in source.structures]
    if cc := source.labels.get("cc"):
        frames = [replace(frame, cc_energy=cc.energy(index)) for index, frame in enumerate(frames)]
    if dft := source.labels.get("dft"):
        frames = [
            replace(frame, dft_energy=dft.energy(i), dft_forces=dft.forces.get(i)) for i, frame in enumerate(frames)
        ]
    check_lengths(frames, source.structures[0].info["file_length_unit"], source.path)
    return frames


def _state(sources: Sequence[Source], charge: int | None, spin: int | None) -> tuple[int, int]:
    """The one charge and spin of all structures."""
    first_seen: dict[tuple[int, int], Path] = {}
    for source in sources:
        for index, atoms in enumerate(source.structures):
            try:
                check_structure(atoms)
                first_seen.setdefault(resolve_state(atoms, charge, spin), source.path)
            except StructureError as error:
                remedy = " On import, --isolated drops the cell." if atoms.pbc.any() else ""
                raise StructureError(f"Frame {index + 1} of {source.path}: {error}{remedy}") from error
    if len(first_seen) > 1:
        found = "; ".join(f"charge {state[0]} and spin {state[1]} in {path}" for state, path in first_seen.items())
        raise StructureError(f"The input mixes charges or spins: {found}. Keep each state in its own data set.")
    return next(iter(first_seen))


def _check_against_xtb(frames: Sequence[Frame], theory: Theory, labels: dict[str, Labels]) -> None:
    """Before there are DFT labels, a few GFN2-xTB calculations stand in for them."""
    with suppress(ResourceError, CalculatorError), gfn2_xtb(theory.charge, theory.spin) as calculator:
        cheap = CalculatorBaseline(calculator, theory.charge, theory.spin)
        for kind, read in labels.items():
            labelled = [frame for frame in frames if getattr(frame, f"{kind}_energy") is not None]
            for members in list(by_formula(labelled).values())[:5]:
                some = [labelled[i] for i in members[:: 1 + len(members) // _XTB_FRAMES]]
                pairs = [(frame, cheap.run(frame.numbers, frame.positions)) for frame in some]
                stand_ins = [replace(f, cc_energy=getattr(f, f"{kind}_energy"), dft_energy=r.energy) for f, r in pairs]
                check_against_dft(stand_ins, None, read.energy_unit, "GFN2-xTB")
                if read.force_unit and (
                    forces := [(f.dft_forces, r.forces) for f, r in pairs if f.dft_forces is not None]
                ):
                    imported, rough = np.array(forces).swapaxes(0, 1).reshape(2, -1)
                    check_forces(imported, rough, read.force_unit, "GFN2-xTB")


def _check_energies(frames: list[Frame], dataset: DataSet, theory: Theory, labels: dict[str, Labels]) -> None:
    stored = [frame.at(theory.cc) for frame in dataset.frames()] if dataset.exists else []
    first = first_copies([*stored, *frames])[len(stored) :]
    joined = [merged(stored[i], f) if i < len(stored) else f for i, f in zip(first, frames, strict=True)]
    check_against_dft(joined, theory.dft, next(iter(labels.values())).energy_unit)
    if sum(frame.delta is not None for frame in joined) < 3 or "dft" in labels:
        _check_against_xtb(frames, theory, labels)
    if stored:
        check_against_dft(distinct([*stored, *frames]), theory.dft)


def _with_densities(
    frames: list[Frame], places: list[Path], required: bool, charge: int, progress: Progress
) -> list[Frame]:
    cubes, coefficients = [cube for place in places for cube in cube_files(place)], places[0] / "densities.npy"
    if cubes or coefficients.is_file():
        from ...io.readers.cubes import with_cube_densities, with_fourier_densities

        if cubes:
            return with_cube_densities(frames, cubes, progress)
        return with_fourier_densities(frames, coefficients, charge, progress)
    if required:
        raise DataError(f"There are no cube files in {places[0]}.")
    return frames


def _theory(
    sources: Sequence[Source],
    dataset: DataSet,
    level: str | None,
    dft_level: str | None,
    charge: int | None,
    spin: int | None,
    new_target: bool,
) -> Theory:
    """The declared levels in the structures' charge and spin, which default to the data set's."""
    known = dataset.theory if dataset.exists else None
    if known and (known.charge or known.spin) and charge is None and spin is None:
        charge, spin = known.charge, known.spin
    charge, spin = _state(sources, charge, spin)
    state = {"charge": charge, "spin": spin, "program": EXTERNAL}
    dft = DFTLevel.parse(dft_level, **state) if dft_level else None
    theory = Theory(charge, spin, dft, CCLevel.parse(level, **state) if level else None)
    if known and theory.cc and new_target:
        known = known.with_target(theory.cc)
    return known.joined(theory, dataset.path) if known else theory


def import_data(
    source: PathLike | Sequence[PathLike],
    data: PathLike,
    *,
    level: str | None = None,
    dft_level: str | None = None,
    energy_unit: str | None = None,
    length_unit: str | None = None,
    force_unit: str | None = None,
    energies: PathLike | None = None,
    energy_key: str | None = None,
    force_key: str | None = None,
    densities: PathLike | None = None,
    charge: int | None = None,
    spin: int | None = None,
    test: bool = False,
    structures_only: bool = False,
    isolated: bool = False,
    new_target: bool = False,
    progress: Progress = silent,
) -> Imported:
    """Add the frames of one or more files to a data set: all of them, or none. Known geometries gain the new labels.

    ``level`` declares the energies as the target, and ``dft_level`` as the baseline, with its forces. ``energies``
    is a table to take them from. ``energy_key`` and ``force_key`` pick among several keys or columns. ``densities``
    is a folder of cube files. ``test`` keeps the frames out of training; ``isolated`` drops a periodic cell.
    ``new_target`` makes ``level`` the target of a data set that has another, whose labels are kept.
    """
    if structures_only and (level or dft_level or energies):
        raise OptionError("--structures-only imports no energies. Leave it out, or the level and the table.")
    paths = [Path(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]
    check_output(data, DATA_SET, [*paths, energies])
    wanted = [Wanted(level, "cc", energy_key, energy_unit)] if level else []
    if dft_level:
        wanted.append(Wanted(dft_level, "dft", None if level else energy_key, energy_unit, force_key, force_unit))
    table = Path(energies) if energies else None
    sources = read_sources(paths, None if structures_only else wanted, table, length_unit, progress)
    for atoms in (atoms for file in sources for atoms in file.structures):
        atoms.pbc &= not isolated
    dataset, frames = DataSet(data), [frame for file in sources for frame in _frames(file, test)]
    theory = _theory(sources, dataset, level, dft_level, charge, spin, new_target)
    if wanted:
        _check_energies(frames, dataset, theory, sources[0].labels)
    if not structures_only:
        frames = _with_densities(
            frames, [Path(densities)] if densities else paths, bool(densities), theory.charge, progress
        )
    counts = (
        sum(getattr(frame, name) is not None for frame in frames) for name in ("cc_energy", "dft_energy", "density")
    )
    return Imported(len(frames), dataset.add(frames, theory, new_target=new_target), *counts)
