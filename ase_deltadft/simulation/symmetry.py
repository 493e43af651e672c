"""When two conformers are the same, and how many copies each one has."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from ase import Atoms
from rdkit import Chem

from ..core.bonds import single_bonded
from ..numerics.kernels import squared_distances

_TOLERANCE = 0.15  # Å


def _axes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    x = first / np.linalg.norm(first)
    y = second - (second @ x) * x
    y /= np.linalg.norm(y)
    return np.array([x, y, np.cross(x, y)])


def superpositions(numbers: np.ndarray, a: np.ndarray, b: np.ndarray) -> Iterator[int]:
    """The determinant of each rotation or reflection that lays structure ``a`` on ``b``, like on like."""
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    radii, other_radii = np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1)
    if np.abs(np.sort(radii) - np.sort(other_radii)).max() > _TOLERANCE:
        return
    i = int(radii.argmax())
    off_axis = np.linalg.norm(np.cross(a, a[i] / radii[i]), axis=1)
    if off_axis.max() < _TOLERANCE:  # a linear molecule has one conformer, and it is its own mirror image
        yield from (1, -1)
        return
    j, unlike = int(off_axis.argmax()), numbers[:, None] != numbers
    first, second = (np.flatnonzero(~unlike[k] & (np.abs(other_radii - radii[k]) < _TOLERANCE)) for k in (i, j))
    local = a @ _axes(a[i], a[j]).T
    for k, m in ((k, m) for k in first for m in second):
        if k != m and abs(np.linalg.norm(b[k] - b[m]) - np.linalg.norm(a[i] - a[j])) < 2 * _TOLERANCE:
            for sign in (1, -1):
                gaps = squared_distances(local * (1, 1, sign) @ _axes(b[k], b[m]), b) + 1e3 * unlike
                if gaps.min(axis=1).max() < (2 * _TOLERANCE) ** 2:
                    yield sign


def is_own_enantiomer(numbers: np.ndarray, positions: np.ndarray) -> bool:
    """Whether the mirror image has the same stereocentres, so that turning bonds can reach it."""
    images = [single_bonded(Atoms(numbers, sign * positions)) for sign in (1, -1)]
    for image in images:
        Chem.AssignStereochemistryFrom3D(image)
    return len({Chem.MolToSmiles(image) for image in images}) == 1


def degeneracies(numbers: np.ndarray, conformers: list[np.ndarray]) -> list[int]:
    """Each conformer's statistical weight: inversely as its symmetry number, and doubled if it is chiral
    and its mirror image is the same molecule."""
    signs = [list(superpositions(numbers, positions, positions)) for positions in conformers]
    common, mirrored = (
        int(np.lcm.reduce([operations.count(1) for operations in signs])),
        is_own_enantiomer(numbers, conformers[0]),
    )
    return [common // operations.count(1) * (2 if mirrored and -1 not in operations else 1) for operations in signs]
