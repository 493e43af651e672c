"""What is settled before any long calculation: the levels of theory, and whether they can run and make sense."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from ...core.errors import LevelError, ResourceError, StructureError
from ...core.files import PathLike
from ...core.frames import Frame
from ...core.levels import PYSCF, CCLevel, DFTLevel, MP2Level
from ...core.resources import require_memory
from ...core.units import KCAL_MOL
from ...io.dataset import Theory
from .compute import Workers, compute, estimate

logger = logging.getLogger(__name__)
AnyLevel = TypeVar("AnyLevel", DFTLevel, CCLevel)

_WRONG_SPIN = 12 * KCAL_MOL  # singlet carbenes lie less than this above their triplets, and O2 three times as far


def level_for(
    kind: type[AnyLevel],
    asked: AnyLevel | str | None,
    stored: AnyLevel | None,
    theory: Theory,
    program: str = PYSCF,
) -> AnyLevel:
    """The level that was asked for, or else the data set's, or else the default. A name that the data set knows
    means the level as it is stored there."""
    state: dict[str, Any] = {"charge": theory.charge, "spin": theory.spin, "program": program}
    if isinstance(asked, str):
        name, known = asked.lower().replace(" ", ""), (stored, *theory.earlier)
        same = (level for level in known if isinstance(level, kind) and level.name.lower() == name)
        return next(same, None) or kind.parse(asked, **state)
    return replace(asked, **state) if asked else stored or kind(**state)


def require_built_in(level: DFTLevel | CCLevel, data: PathLike, flag: str) -> None:
    if level.program != PYSCF:
        raise LevelError(
            f"The {level.name} labels in {data} came from another program, and PySCF's would not match them. Write "
            f"the frames out with `deltadft export {flag}`, compute them with that program, and import the energies."
        )


def can_add_mp2(frames: Sequence[Frame], level: MP2Level, asked: bool, workers: Workers) -> bool:
    """A model can do without these labels, so unless they are ``asked`` for, nothing here is an error."""
    try:
        needed = estimate(frames, level, workers)[1]
        have = workers.sized(len(frames), needed).memory_GB
        require_memory(1e9 * needed, "An MP2 label", "Use fewer jobs, or give each more memory.", have)
    except (LevelError, ResourceError) as error:
        if asked:
            raise
        logger.info("No MP2 labels are made, so the model will need more coupled-cluster ones. %s", error)
        return False
    return True


def require_ground_state(frame: Frame, state: Theory, workers: Workers) -> None:
    """Refuse a spin that lies far above the next higher one. The amplitudes do not show this: those of closed-shell
    O2 are no larger than those of F2."""
    bare, energies = [Frame(frame.numbers, frame.positions)], []
    for spin in (state.spin, state.spin + 2) if frame.numbers.sum() - state.charge >= state.spin + 2 else ():
        level = MP2Level(charge=state.charge, spin=spin)  # DFT often does not converge for the wrong spin
        with suppress(LevelError, ResourceError):
            energies += [
                new.mp2_energies.sum() for new, _ in compute(bare, level, workers) if new.mp2_energies is not None
            ]
    if len(energies) == 2 and (gap := energies[0] - energies[1]) > _WRONG_SPIN:
        raise StructureError(
            f"{frame.formula} with {state.spin} unpaired electrons lies {gap / KCAL_MOL:.0f} kcal/mol above "
            f"the state with {state.spin + 2}, by MP2, and coupled cluster cannot describe such an excited state. "
            f"Start a new data set with --spin {state.spin + 2}."
        )
