"""The geometries in a quantum chemistry program's output, each with the energies that were computed for it."""

from __future__ import annotations

import io
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
from ase import Atoms, units

from ...core.errors import DataError
from ...core.geometry import distances
from .programs import Program, matches, orca_basis, orca_method
from .text import number

_NUCLEAR_REPULSION = re.compile(r"nuclear repulsion(?! after)[^\d\n]{0,40}(\d+\.\d{5,})", re.I)
_DOUBLE_HYBRID = re.compile(r"2.?P-?LYP|DSD|XYG|PWPB95|DH|MP2|CC|CI|-2$|\(2\)", re.I)


@dataclass(frozen=True)
class Result:
    """A total energy in hartree, under the names that the program gives its method and basis set."""

    method: str
    basis: str | None
    energy: float


@dataclass
class Step:
    """What a job computed at one geometry. Forces are in hartree/bohr.

    ``fault`` says why nothing in the file can be trusted. ``unplaced`` are results that followed this geometry in
    the output, but belong to another one.
    """

    program: str
    results: list[Result] = field(default_factory=list)
    unplaced: list[Result] = field(default_factory=list)
    forces: np.ndarray | None = None
    fault: str | None = None


def _parse(job: str, program: Program) -> Iterator[tuple[int, Any]]:
    """cclib's parser after each section of the output, with the position that it has reached.

    cclib's own loop gives up the whole file at the first section that it cannot read, such as ORCA 6's SCF
    iterations, and does not say which energy belongs to which geometry.
    """
    import cclib.parser

    stream = io.StringIO(job)
    parser = getattr(cclib.parser, program.parser)(stream, loglevel=logging.CRITICAL)
    parser.fupdate = parser.cupdate = 0.0  # the steps of a progress bar, which its own loop sets
    parser.before_parsing()
    for line in parser.inputfile:
        with suppress(Exception):  # a geometry that is missed here fails the check of the nuclear repulsion
            parser.extract(parser.inputfile, line)
        yield stream.tell(), parser


def _latest(parser: Any, *attributes: str) -> Any:
    """The last entry of the first of these lists that the parser has filled."""
    return next((values[-1] for name in attributes if len(values := getattr(parser, name, []))), None)


def _state(parser: Any, program: Program, text: str, protons: int) -> dict[str, int]:
    """The charge and multiplicity in force at the end of ``text``."""
    charge, multiplicity = getattr(parser, "charge", None), getattr(parser, "mult", None)
    if found := [match for pattern in program.states for match in matches(pattern, text)]:
        counts = {name: int(value) for name, value in max(found, key=re.Match.start).groupdict().items()}
        if "alpha" in counts:
            counts = {"electrons": counts["alpha"] + counts["beta"], "unpaired": abs(counts["alpha"] - counts["beta"])}
        charge = protons - counts["electrons"] if "electrons" in counts else charge
        multiplicity = counts["unpaired"] + 1
    stated = {"charge": charge, "multiplicity": multiplicity}
    return {name: int(value) for name, value in stated.items() if value is not None}


def _result(line: re.Match[str], parser: Any, program: Program) -> Result:
    energy, named = number(line["energy"]) or 0.0, line.groupdict()
    if program.name == "ORCA":
        step = line.string[: line.start()].rpartition("FINAL SINGLE POINT ENERGY")[2]
        return Result(orca_method(line.string, step), orca_basis(line.string), energy)
    functional = named.get("functional") or parser.metadata.get("functional", "HF").upper()
    scf_method = f"the SCF part of {functional}" if _DOUBLE_HYBRID.search(functional) else functional
    method = named.get("method", scf_method)
    if re.search(r"Use frozen natural orbitals\? +yes", line.string):  # Psi4 prints this energy as the canonical one
        method = f"FNO-{method}"
    return Result(method, parser.metadata.get("basis_set"), energy)


def _length_scale(text: str) -> float:
    """cclib takes NWChem's coordinates to be in Å, even where the last ones in ``text`` are in bohr."""
    return units.Bohr if text.rpartition("Output coordinates in ")[2].startswith("a.u.") else 1.0


def _is_geometry_of(atoms: Atoms, text: str) -> bool:
    """Whether the last nuclear repulsion in ``text`` is that of these atoms. Ghost atoms, core potentials and
    displaced geometries change it."""
    printed = _NUCLEAR_REPULSION.findall(text)
    repulsion = (np.outer(atoms.numbers, atoms.numbers) / distances(atoms.positions / units.Bohr)).sum() / 2
    return not printed or bool(np.isclose(repulsion, float(printed[-1]), rtol=1e-5))


def _read_job(job: str, program: Program) -> list[Atoms]:
    """One frame for each geometry and electronic state, with its `Step` in ``info["job_step"]``."""
    lines = sorted((line for pattern in program.energies for line in matches(pattern, job)), key=re.Match.end)
    frames: list[Atoms] = []
    coordinates, gradient, geometry_start = None, None, 0
    for position, parser in _parse(job, program):
        while lines and lines[0].end() <= position:
            line = lines.pop(0)
            if frames:
                _add_result(frames, line, parser, program, geometry_start)
        if (latest := _latest(parser, "inputcoords", "atomcoords")) is not coordinates:
            coordinates, geometry_start = latest, position
            if latest is not None and len(latest) == len(getattr(parser, "atomnos", ())):
                scale = _length_scale(job[:position]) if program.name == "NWChem" else 1.0
                atoms = Atoms(parser.atomnos, scale * np.array(latest), info={"job_step": Step(program.name)})
                frames += [] if frames and _same_geometry(atoms, frames[-1]) else [atoms]
        if frames and (latest := _latest(parser, "grads")) is not gradient:
            gradient = latest
            if _is_geometry_of(frames[-1], job[geometry_start:position]):
                _add_forces(frames[-1], parser, program)
    for atoms in frames:
        if not atoms.info["job_step"].results:
            atoms.info |= _state(parser, program, job, atoms.numbers.sum())
    return frames


def _add_result(frames: list[Atoms], line: re.Match[str], parser: Any, program: Program, geometry_start: int) -> None:
    """Put the energy on the latest frame, or on a copy of it if the electronic state has changed."""
    atoms, result = frames[-1], _result(line, parser, program)
    if not _is_geometry_of(atoms, line.string[geometry_start : line.end()]):
        atoms.info["job_step"].unplaced.append(result)
        return
    state = _state(parser, program, line.string[: line.start()], atoms.numbers.sum())
    if any(atoms.info.get(name, value) != value for name, value in state.items()):
        frames.append(Atoms(atoms.numbers, atoms.positions, info={"job_step": Step(program.name)}))
    frames[-1].info |= state
    frames[-1].info["job_step"].results.append(result)


def _add_forces(atoms: Atoms, parser: Any, program: Program) -> None:
    gradient = np.array(_latest(parser, "grads"))
    same_axes = program.name != "Gaussian" or hasattr(parser, "inputcoords")  # its forces are in the input's axes
    if same_axes and gradient.shape == atoms.positions.shape:
        atoms.info["job_step"].forces = program.force_sign * gradient


def _same_geometry(first: Atoms, second: Atoms) -> bool:
    return np.array_equal(first.numbers, second.numbers) and np.allclose(first.positions, second.positions, 0, 1e-7)


def _add_gamess_forces(job: str, atoms: Atoms) -> None:
    """cclib reads no gradient from GAMESS. ASE reads the last one."""
    with suppress(ValueError, IndexError, AttributeError, RuntimeError):
        last = ase.io.read(io.StringIO(job), format="gamess-us-out")
        if np.allclose(last.positions, atoms.positions, 0, 1e-5):
            atoms.info["job_step"].forces = last.get_forces() * units.Bohr / units.Hartree


def read_output(path: Path, text: str, program: Program) -> list[Atoms]:
    """The geometries of all jobs in the file, in Å, with the charge, multiplicity and `Step` in ``info``."""
    ends = [0, *(match.end() for match in matches(program.normal_end, text))]
    frames = []
    for start, end in zip(ends, ends[1:], strict=False):
        frames += (job_frames := _read_job(text[start:end], program))
        if program.name == "GAMESS" and job_frames and "GRADIENT OF THE ENERGY" in text[start:end]:
            _add_gamess_forces(text[start:end], job_frames[-1])
    frames += (unfinished := _read_job(text[ends[-1] :], program))
    if not frames:
        raise DataError(
            f"{path} is an output of {program.name}, but no geometry can be read from it. The job may have stopped "
            "early, or have ghost atoms. Give the structure in an xyz file, and its energy with --energies."
        )
    fault = None
    if unfinished or "Proceeding to internal job step" in text[ends[-1] :]:
        fault = f"the {program.name} job did not terminate normally"
    elif trouble := matches(program.trouble, text):
        fault = f"{program.name} reports {trouble[0][0].strip()!r}"
    for atoms in frames:
        atoms.info["job_step"].fault = fault
    return frames


def read_other_output(text: str) -> list[Atoms]:
    """The geometries in the output of any other program that cclib knows. Its energies are not verified."""
    from cclib.io.ccio import guess_filetype

    parser: Any = guess_filetype(io.StringIO(text))
    if parser is None:
        return []
    try:
        parsed = parser(io.StringIO(text), loglevel=logging.CRITICAL).parse()
        state = {"charge": int(parsed.charge), "multiplicity": int(parsed.mult)}
        name = parsed.metadata["package"]
        step = Step(name, fault=f"the method of this {name} job cannot be verified")
        return [Atoms(parsed.atomnos, positions, info={**state, "job_step": step}) for positions in parsed.atomcoords]
    except Exception:  # cclib's parsers raise nearly anything on a file that is not theirs
        return []
