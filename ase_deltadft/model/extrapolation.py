"""What happens at a geometry outside the training data. Every interface follows this one policy."""

from __future__ import annotations

import warnings

import numpy as np
from ase import Atoms

from ..core.errors import ExtrapolationError, ExtrapolationWarning
from ..core.units import KCAL_MOL
from .learned import LearnedPotential


def require_inside(learned: LearnedPotential, positions: np.ndarray, grade: float) -> None:
    """Raise the error that stops the direct mode, if the extrapolation ``grade`` of this geometry is above 1."""
    if grade > 1:
        limit = learned.bundle.uncertainty.limit / KCAL_MOL
        raise ExtrapolationError(
            f"The geometry is outside the model's training data: its uncertainty is {grade * limit:.3g} kcal/mol, "
            f"and the limit is {limit:.2g}. Use mode 'delta', or extend the model with "
            "`deltadft refine DATA.db -o MODEL --start FRAME`. The error's `atoms` is that frame.",
            Atoms(learned.numbers, positions),
        )


class ExtrapolationPolicy:
    """The direct mode stops, unless it may ``extrapolate``. The other modes have DFT to fall back on, and warn once."""

    def __init__(self, mode: str, extrapolate: bool) -> None:
        self.direct, self.extrapolate, self._warned = mode == "direct", extrapolate, False

    def apply(self, learned: LearnedPotential, positions: np.ndarray, grade: float) -> None:
        if self.direct and not self.extrapolate:
            require_inside(learned, positions, grade)
        elif grade > 1 and not self.direct and not self._warned:
            self._warned = True
            message = (
                "A geometry lies outside the model's training data, and is marked `outside`. There the Δ correction "
                "fades to a constant, so results are of DFT quality. Extend the model with `deltadft refine`. This is "
                "said only once."
            )
            warnings.warn(message, ExtrapolationWarning, stacklevel=2)
