"""Physical checks that catch a wrong unit, a wrong order and mixed levels of theory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from ase.data import covalent_radii

from ..core.errors import DataError, LevelError
from ..core.frames import Frame, by_formula
from ..core.geometry import distances
from ..core.levels import DFTLevel
from ..core.units import ENERGY_UNITS, KCAL_MOL, LENGTH_UNITS, force_factor

_COMMON = ("hartree", "ev", "kcal/mol", "kj/mol")
_COMMON_FORCE_UNITS = (
    "eV/angstrom",
    "hartree/bohr",
    "hartree/angstrom",
    "eV/bohr",
    "kcal/mol/angstrom",
    "kJ/mol/angstrom",
    "kJ/mol/nm",
)
_LEAST_FORCE = 0.8  # eV/Å; near a minimum, two methods' forces have nothing in common
_LEAST_SPREAD = 0.03  # eV; below this, two methods need not agree on the order of the frames


def _nearest(units: Mapping[str, float], size: float, within: float) -> str | None:
    name = min(units, key=lambda name: abs(np.log(units[name] / size)))
    return name if abs(np.log(units[name] / size)) < np.log(within) else None


def check_lengths(frames: Sequence[Frame], unit: str, source: object) -> None:
    """Refuse frames, read in ``unit``, whose atoms' nearest neighbours are not about a bond away."""
    ratios = []
    for frame in frames[:: 1 + len(frames) // 200]:
        radii = covalent_radii[frame.numbers]
        ratios += list((distances(frame.positions) / (radii[:, None] + radii)).min(axis=1))
    ratio = float(np.median(ratios))
    if 0 < ratio < 0.65 or 1.5 < ratio < np.inf:
        likely = _nearest(LENGTH_UNITS, LENGTH_UNITS[unit] / ratio, 1.35)
        remedy = f"They fit {likely}: use --length-unit {likely}." if likely else "Check the length unit."
        raise DataError(f"Read in {unit}, the bonds in {source} are {ratio:.2g} times their usual length. {remedy}")


def check_energies(energies: np.ndarray, reference: np.ndarray, unit: str | None, what: str, method: str) -> None:
    """Refuse energies of one molecule that do not vary as those of another ``method`` do. Both are in eV,
    and their zeros may differ. ``unit`` is what the energies were read in, if that is known."""
    if len(energies) < 3 or reference.std() < _LEAST_SPREAD:
        return
    ratio = max(energies.std() / reference.std(), 1e-12)
    # Methods disagree most on small differences, such as those between conformers.
    if abs(np.log(ratio)) < np.log(1.8 if reference.std() > 0.12 else 3.2):
        if len(energies) >= 10 and reference.std() > 0.1 and np.corrcoef(energies, reference)[0, 1] < 0.4:
            raise DataError(
                f"{what} do not rise and fall with the {method} energies of their structures. "
                "Check their sign, and that they are in the order of the structures."
            )
        return
    found = f"{what} vary {ratio:.3g} times as much as the {method} energies of their structures."
    if unit is None:
        pairs = {f"{a} read as {b}": ENERGY_UNITS[b] / ENERGY_UNITS[a] for a in _COMMON for b in _COMMON}
        likely = _nearest(pairs, ratio, 1.3)
        remedy = f"That fits {likely}. Import them again." if likely else "Check their unit and level of theory."
    else:
        likely = _nearest(ENERGY_UNITS, ENERGY_UNITS[unit] / ratio, 1.45)
        remedy = f"They fit {likely}, not {unit}: use --energy-unit {likely}." if likely else "Check the energy unit."
    raise DataError(f"{found} {remedy}")


def check_forces(forces: np.ndarray, reference: np.ndarray, unit: str, method: str) -> None:
    """Refuse forces, read in ``unit``, that are unlike those of another ``method``. Both are flat arrays in eV/Å."""
    if reference.std() < _LEAST_FORCE:
        return
    if not forces.any() or np.corrcoef(forces, reference)[0, 1] < 0.4:
        raise DataError(
            f"The forces do not point as the {method} forces of their structures do. Check that they are forces, "
            "and neither gradients nor velocities. Gradients are read from a column named `gradient`."
        )
    ratio = forces.std() / reference.std()
    if abs(np.log(ratio)) > np.log(1.55):
        likely = _nearest({name: force_factor(name) for name in _COMMON_FORCE_UNITS}, force_factor(unit) / ratio, 1.35)
        remedy = f"They fit {likely}: use --force-unit {likely}." if likely else "Check the force unit."
        raise DataError(f"Read in {unit}, the forces are {ratio:.3g} times as large as the {method} forces. {remedy}")


def _check_one_level(name: str, frames: Sequence[Frame], deltas: np.ndarray, method: str) -> None:
    """One level of theory gives one cloud of Δ values. Two give two clouds, far apart."""
    order = np.argsort(deltas)
    cut = int(np.diff(deltas[order]).argmax()) + 1
    fewer, more = sorted((order[:cut], order[cut:]), key=len)
    gap = deltas[order[cut]] - deltas[order[cut - 1]]
    if len(more) >= 4 and gap > max(0.5, 2 * np.ptp(deltas[more])):
        ids = ", ".join(str(frames[i].id or f"number {i + 1}") for i in sorted(fewer)[:5])
        raise LevelError(
            f"Mixed levels of theory: for {len(fewer)} of {len(frames)} frames of {name} (such as {ids}), the "
            f"energy minus the {method} one lies {gap / KCAL_MOL:.0f} kcal/mol from the others'. They "
            "have another level, program, electronic state or zero of energy. Keep them in a separate data set."
        )


def check_against_dft(
    frames: Sequence[Frame], level: DFTLevel | None, unit: str | None = None, method: str = "DFT"
) -> None:
    """Check the coupled-cluster energies of the frames that have a DFT energy too, of that ``level``."""
    if level and not level.self_consistent:  # energies of superposed atoms vary several times as much
        return
    both = [frame for frame in frames if frame.delta is not None]
    for name, members in by_formula(both).items():
        of_formula = [both[i] for i in members]
        cc, dft = np.array([[frame.cc_energy, frame.dft_energy] for frame in of_formula]).T
        # A wrong unit spreads the Δ values too, but keeps the two energies in step.
        if len(of_formula) > 4 and np.mean((cc - cc.mean()) * (dft - dft.mean())) < 0.9 * cc.std() * dft.std():
            _check_one_level(name, of_formula, cc - dft, method)
        check_energies(cc, dft, unit, f"The energies of {name}", method)
