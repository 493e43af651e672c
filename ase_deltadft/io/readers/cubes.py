"""Densities from other programs: cube files, and the Fourier coefficients of the paper's folder layout."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from ase import units
from ase.io.cube import read_cube

from ...core.errors import DataError
from ...core.frames import Frame
from ...core.progress import Progress
from ...engine.atomic_densities import valence_electrons
from ...engine.grid_density import fit_grid_density

_AUTHORS_BOX, _AUTHORS_FREQUENCIES, _AUTHORS_GRID = 20 * units.Bohr, 25, 80


def _with_grid(frame: Frame, values: np.ndarray, cell: np.ndarray, origin: np.ndarray, source: object) -> Frame:
    """Points are taken at their periodic image nearest the molecule, which a plane-wave code may have wrapped."""
    middle = (frame.positions.min(axis=0) + frame.positions.max(axis=0)) / 2
    fractions = np.indices(values.shape).reshape(3, -1).T / values.shape + np.linalg.solve(cell.T, origin - middle)
    points = (fractions - fractions.round()) @ cell + middle
    return replace(frame, density=fit_grid_density(frame.numbers, frame.positions, points, values.ravel(), source))


def with_cube_densities(frames: Sequence[Frame], cubes: Sequence[Path], progress: Progress) -> list[Frame]:
    """The frames, each with the density of its cube file. A cube's molecule may be shifted, but not turned."""
    if len(cubes) != len(frames):
        raise DataError(f"There are {len(cubes)} cube files for {len(frames)} structures. Give one a structure.")
    result = []
    for index, (frame, path) in enumerate(progress(list(zip(frames, cubes, strict=True)), "Fitting densities")):
        try:
            with path.open(errors="replace") as file:
                cube = read_cube(file)
        except (ValueError, IndexError) as error:
            raise DataError(f"{path} is damaged, or is not a cube file ({error}).") from error
        atoms = cube["atoms"]
        if (
            not np.array_equal(atoms.numbers, frame.numbers)
            or np.ptp(atoms.positions - frame.positions, 0).max() > 2e-3
        ):
            raise DataError(
                f"{path} does not hold structure {index + 1}, with its atom order and orientation. The cube files are "
                "taken in the order of the numbers in their names."
            )
        origin = cube["origin"] + (frame.positions - atoms.positions).mean(axis=0)
        result.append(_with_grid(frame, cube["data"], atoms.cell.array, origin, path))
    return result


def with_fourier_densities(frames: Sequence[Frame], path: Path, charge: int, progress: Progress) -> list[Frame]:
    """From rows of 50³ numbers: along each axis of a 20 bohr cube, the real and then the imaginary parts of the
    valence density's 25 lowest frequencies. Their scale is set by the number of valence electrons."""
    rows, size = np.load(path, mmap_mode="r"), 2 * _AUTHORS_FREQUENCIES
    if rows.shape != (len(frames), size**3):
        raise DataError(f"{path} has the shape {rows.shape}; expected {size**3} Fourier coefficients a structure.")
    result = []
    for frame, row in zip(progress(frames, "Fitting densities"), rows, strict=True):
        values = row.reshape(size, size, size).astype(float)
        for axis in range(3):
            real, imaginary = np.split(values, 2, axis)
            values = np.fft.irfft(real + 1j * imaginary, _AUTHORS_GRID, axis)
        values *= (valence_electrons(frame.numbers) - charge) / (values.mean() * (_AUTHORS_BOX / units.Bohr) ** 3)
        result.append(_with_grid(frame, values, _AUTHORS_BOX * np.eye(3), np.zeros(3), path))
    return result
