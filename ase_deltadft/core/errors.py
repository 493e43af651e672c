"""The errors that the package raises. Each message names the cause and the remedy."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ase import Atoms


class DeltaDFTError(Exception):
    """Base class of every error that the package raises on purpose.

    Where `predict` fails on some frames, ``finished`` holds the others, with their results.
    """

    finished: Sequence[Atoms] = ()


class OptionError(DeltaDFTError, ValueError):
    """An option is unknown or out of range."""


class StructureError(DeltaDFTError, ValueError):
    """A structure is invalid, or is not a molecule that the model knows."""


class DataError(DeltaDFTError, ValueError):
    """A file or data set cannot be read, written or trusted."""


class BundleError(DeltaDFTError, ValueError):
    """A bundle is missing, damaged, foreign or too new."""


class LevelError(DeltaDFTError, ValueError):
    """A level of theory is unknown, or is not the one that the data or model was made with."""


class ConvergenceError(DeltaDFTError, RuntimeError):
    """An SCF, a coupled-cluster iteration or an optimisation did not converge."""


class ResourceError(DeltaDFTError, RuntimeError):
    """A job needs more memory than there is, or a program that is not installed."""


class ExtrapolationError(DeltaDFTError, RuntimeError):
    """A geometry lies far outside the training data. ``atoms`` is that geometry, ready for labelling."""

    def __init__(self, message: str, atoms: Atoms | None = None) -> None:
        super().__init__(message)
        self.atoms = atoms


class ExtrapolationWarning(UserWarning):
    """A geometry lies outside the training data, and the result there is of DFT quality only."""


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    """Raise an `OptionError` that suggests the nearest spelling, unless ``value`` is among ``choices``."""
    if isinstance(value, str) and value in choices:
        return
    near = difflib.get_close_matches(str(value).lower(), choices, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    raise OptionError(f"Unknown {what} {value!r}; choose from {', '.join(choices)}.{hint}")


def require_positive(**values: float) -> None:
    """Raise an `OptionError` unless every value is finite and above zero."""
    for name, value in values.items():
        if not 0 < value < float("inf"):
            raise OptionError(f"{name} must be a positive number, not {value!r}.")
