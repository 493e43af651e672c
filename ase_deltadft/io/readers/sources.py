"""The files of one import: their structures, each with its energies from the file itself or from a table."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path

import numpy as np
from ase import Atoms

from ...core.errors import DataError, DeltaDFTError, LevelError, OptionError
from ...core.progress import Progress
from ...core.units import energy_factor
from .choosing import Wanted
from .formats import by_number, read_frames
from .labels import Labels, file_labels, holds_energies, settled_energy_unit, stated_forces, with_forces
from .names import basis_key, method_key
from .reading import convert_to_angstrom
from .table import EnergyTable, read_table

logger = logging.getLogger(__name__)

_MOST_REASONS = 5
_STATE_THE_LEVEL = (
    'State their level of theory: --level "CCSD(T)/cc-pVTZ" for the target, or --dft-level for the baseline.'
)


@dataclass
class Source:
    """A file's structures in Å, and their ``labels`` by kind, "cc" or "dft"."""

    path: Path
    structures: list[Atoms]
    labels: dict[str, Labels] = field(default_factory=dict)


def _without_unlabelled(source: Source) -> Source:
    """An output also prints geometries that it has no wanted energy for, such as those of a cheaper optimisation."""
    kept = np.flatnonzero(np.isfinite([labels.energies for labels in source.labels.values()]).any(axis=0)).tolist()
    labels = {
        kind: replace(
            labels,
            energies=labels.energies[kept],
            forces={k: labels.forces[i] for k, i in enumerate(kept) if i in labels.forces},
        )
        for kind, labels in source.labels.items()
    }
    return Source(source.path, [source.structures[index] for index in kept], labels)


def _read_source(path: Path, wanted: Sequence[Wanted] | None, from_table: bool, length_unit: str | None) -> Source:
    source = Source(path, read_frames(path))
    if wanted and any("built_from" in atoms.info or "added_hydrogens" in atoms.info for atoms in source.structures):
        raise DataError(
            f"{path} is a drawing or lacks hydrogens, so it does not hold the geometries that the energies belong "
            "to. Give the 3D structures that were computed."
        )
    if wanted == [] and not from_table and holds_energies(source.structures, path):
        raise OptionError(f"{path} holds energies. {_STATE_THE_LEVEL} To leave them out, use --structures-only.")
    convert_to_angstrom(source.structures, length_unit, path)
    if wanted and not from_table:
        source.labels = {request.kind: file_labels(source.structures, request, path) for request in wanted}
        return _without_unlabelled(source)
    return source


def _table_energies(table: EnergyTable, sources: Sequence[Source]) -> np.ndarray:
    """One energy for each structure of all files: by file name or frame number, and otherwise in order."""
    paths = [source.path for source in sources]
    structures = [atoms for source in sources for atoms in source.structures]
    if len(structures) == len(paths) > 1 and (by_name := table.for_files(paths)) is not None:
        return by_name
    numbers = [atoms.info.get("frame") for atoms in structures]
    ids = [int(float(number)) if isinstance(number, Real) else None for number in numbers]
    if paths != sorted(paths, key=by_number) and paths == sorted(paths) and not (table.ids and None not in ids):
        raise DataError(
            f"The files are in alphabetical order, which puts 10 before 2, so the rows of {table.path} could be "
            "matched wrongly. Add a column with the file names."
        )
    return table.for_frames(ids)


def _label_from_table(sources: Sequence[Source], wanted: Wanted, path: Path) -> None:
    table = read_table(path, wanted)
    unit = settled_energy_unit([table.unit], wanted.energy_unit, None, path)
    energies = _table_energies(table, sources) * energy_factor(unit)
    ends = np.cumsum([len(source.structures) for source in sources])
    for source, of_source in zip(sources, np.split(energies, ends[:-1]), strict=True):
        labels = Labels(of_source, unit, table.heading)
        if wanted.kind == "dft":
            labels = with_forces(labels, source.structures, wanted, source.path)
        source.labels[wanted.kind] = labels


def _check_one_basis(sources: Sequence[Source], wanted: Wanted) -> None:
    """Outputs must agree on their basis set, even where the declared one has a name that no program uses."""
    if basis_key(wanted.level):
        return
    paths = {
        result.basis: source.path
        for source in sources
        for atoms in source.structures
        if "job_step" in atoms.info
        for result in atoms.info["job_step"].results[::-1]
        if method_key(result.method) == method_key(wanted.level) and basis_key(result.basis or "")
    }
    if len({basis_key(basis) for basis in paths}) > 1:
        found = ", ".join(f"{basis} in {path}" for basis, path in paths.items())
        raise LevelError(f"Mixed levels of theory: {found}. Keep each basis set in its own data set.")


def _report_unused_forces(sources: Sequence[Source], from_table: bool) -> None:
    for source in sources:
        first = source.structures[0]
        in_output = "job_step" in first.info and first.info["job_step"].forces is not None
        if ("dft" not in source.labels and stated_forces(first)) or (in_output and from_table):
            logger.warning(
                "The forces in %s are left out: only those read with their DFT energies are used.", source.path
            )
            return


def _read_all(
    paths: Sequence[Path],
    wanted: Sequence[Wanted] | None,
    from_table: bool,
    length_unit: str | None,
    progress: Progress,
) -> list[Source]:
    """Every file is tried, so that one message names all failed jobs."""
    sources, errors = [], []
    for path in progress(paths, "Reading"):
        try:
            sources.append(_read_source(path, wanted, from_table, length_unit))
        except DeltaDFTError as error:
            if len(paths) == 1:
                raise
            errors.append((path, error))
    if errors:
        reasons = "".join(f"\n  {error}" for _, error in errors[:_MOST_REASONS])
        others = ", ".join(str(path) for path, _ in errors[_MOST_REASONS:])
        summary = f"{len(errors)} of {len(paths)} files are refused, so nothing is imported."
        raise type(errors[0][1])(summary + reasons + (f"\n  The others are {others}." if others else ""))
    return sources


def read_sources(
    paths: Sequence[Path],
    wanted: Sequence[Wanted] | None,
    table: Path | None,
    length_unit: str | None,
    progress: Progress,
) -> list[Source]:
    """The files with the ``wanted`` labels. With an empty list they must hold no energies; ``None`` ignores them."""
    if not paths:
        raise OptionError("There are no files to import. Give at least one.")
    if table and not wanted:
        raise OptionError(f"{table} holds energies. {_STATE_THE_LEVEL}")
    sources = _read_all(paths, wanted, table is not None, length_unit, progress)
    for request in wanted or []:
        if table:
            _label_from_table(sources, request, table)
        else:
            _check_one_basis(sources, request)
    for source in sources:
        if len(source.labels) == 2 and source.labels["cc"].name == source.labels["dft"].name:
            raise OptionError(
                f"{table or source.path} has one energy a frame. Declare it with --level or --dft-level, not both."
            )
    if wanted:
        _report_unused_forces(sources, table is not None)
    return sources
