"""Which of a file's keys, columns or arrays hold the energies and the forces that the user means.

The one that names the declared method is taken, and so is the only one that there is. Otherwise the user is asked.
"""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ...core.errors import DataError
from .names import closeness, names_a_method, names_an_energy, names_another_quantity, qualifier

logger = logging.getLogger(__name__)

_SIMILAR_SIZE = 0.05  # total energies of one molecule by two methods differ by less than this fraction


@dataclass(frozen=True)
class Wanted:
    """The energies to read: their ``level`` of theory, its ``kind``, "cc" or "dft", and what the user declares."""

    level: str = ""
    kind: str = "cc"
    energy_key: str | None = None
    energy_unit: str | None = None
    force_key: str | None = None
    force_unit: str | None = None


def _listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, names))


def energy_candidates(examples: Mapping[str, float], fallback: Collection[str]) -> list[str]:
    """The names that could be an energy, given one value of each.

    A value counts if its name says so, or if it is about as large as one whose name does. Where no name says so,
    those in ``fallback`` count.
    """
    possible = {name: value for name, value in examples.items() if not names_another_quantity(name)}
    # A whole number is a count, such as scf_cycles, unless it is plainly called an energy.
    possible = {
        name: value for name, value in possible.items() if value % 1 or "energy" in name or name in ("e", *fallback)
    }
    named = [value for name, value in possible.items() if names_an_energy(name)]
    if not named:
        return [name for name in possible if name in fallback]
    return [
        name
        for name, value in possible.items()
        if names_an_energy(name) or any(e < 0 and abs(value - e) < _SIMILAR_SIZE * -e for e in named)
    ]


def choose_energy(candidates: Collection[str], wanted: Wanted, source: object) -> str | None:
    """The name of the wanted energy, or ``None`` if there are no candidates."""
    if not candidates:
        return None
    ranks = {name: closeness(name, wanted.level, wanted.kind) if wanted.level else 0 for name in candidates}
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise DataError(
            f"{source} has several values that could be the {wanted.level or 'total'} energy: {_listed(best)}. "
            "Choose one with --energy-key: its name, or the place of a value without a name, counted from 1."
        )
    if wanted.level and not ranks[best[0]] and names_a_method(best[0]):
        raise DataError(
            f"The only energy in {source} is named {best[0]!r}, which is not {wanted.level}. Declare its own level "
            f"of theory, or confirm it with --energy-key {best[0]!r}."
        )
    return best[0]


def choose_forces(
    candidates: Collection[str], energy: str | None, other_energies: Collection[str], wanted: Wanted, source: object
) -> str | None:
    """The name of the forces that belong to the chosen ``energy``, as ``REF_forces`` belong to ``REF_energy``."""
    if wanted.force_key is not None:
        if wanted.force_key.lower() not in candidates:
            raise DataError(
                f"{source} has no forces named {wanted.force_key!r}, only: {_listed(candidates) or 'none'}."
            )
        return wanted.force_key.lower()
    taken = {qualifier(name) for name in other_energies}
    matching = [name for name in candidates if energy and qualifier(energy) and qualifier(name) == qualifier(energy)]
    matching = matching or [name for name in candidates if closeness(name, wanted.level, wanted.kind)]
    matching = matching or [name for name in candidates if qualifier(name) not in taken and not names_a_method(name)]
    if len(matching) > 1:
        raise DataError(f"{source} has several sets of forces: {_listed(matching)}. Choose one with --force-key.")
    if candidates and not matching:
        logger.warning(
            "The forces %s in %s seem to belong to other energies, and are left out. If they are the %s forces, "
            "name them with --force-key.",
            *(_listed(candidates), source, wanted.level),
        )
    return matching[0] if matching else None
