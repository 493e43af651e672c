"""Levels of theory. A Δ map belongs to one pair of them, charge and spin included."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

from .errors import LevelError

PYSCF = "pyscf"
EXTERNAL = "external"


@dataclass(frozen=True, kw_only=True)
class Level:
    """What every level states.

    ``spin`` counts unpaired electrons. ``program`` is ``"pyscf"`` where the built-in engine makes the
    labels, and ``"external"`` where they come from a file or from the user's own calculator.
    """

    method: str
    basis: str
    charge: int = 0
    spin: int = 0
    program: str = PYSCF

    @classmethod
    def parse(cls, text: str, **settings: Any) -> Self:
        """Read ``"method/basis"``. An external level may leave out the basis."""
        method, _, basis = (part.strip() for part in text.partition("/"))
        if not method or (not basis and settings.get("program") != EXTERNAL):
            raise LevelError(f"Write a level of theory as method/basis, like CCSD(T)/cc-pVTZ, not {text!r}.")
        return cls(method=method, basis=basis, **settings)

    @property
    def name(self) -> str:
        return f"{self.method}/{self.basis}" if self.basis else self.method

    def matches(self, other: Level) -> bool:
        """Whether both are the same level, letter case aside."""
        first, second = (replace(x, method=x.method.lower(), basis=x.basis.lower()) for x in (self, other))
        return first == second

    def _settings(self) -> list[str]:
        return []

    def __str__(self) -> str:
        settings = self._settings() if self.program == PYSCF else ["external program"]
        return f"{self.name} ({', '.join([*settings, f'charge {self.charge}', f'spin {self.spin}'])})"


@dataclass(frozen=True, kw_only=True)
class DFTLevel(Level):
    """The baseline.

    ``grid`` is one of PySCF's levels, 0 to 9, or ``"standard"``, which has fewer points than level 3 and
    a fifth of its dependence on orientation. ``auxbasis`` is the fitting basis, or ``None`` for exact
    integrals; ``"auto"`` takes def2-universal-jfit, or -jkfit for a hybrid functional. A method such as
    "PBE@SAD" evaluates the functional once, on superposed atomic densities, and runs no SCF.
    """

    method: str = "PBE"
    basis: str = "def2-SVP"
    auxbasis: str | None = "auto"
    grid: int | str = "standard"

    def __post_init__(self) -> None:
        if self.grid not in ("standard", *range(10)):
            raise LevelError(f"The DFT grid is 'standard' or a PySCF level from 0 to 9, not {self.grid!r}.")

    @property
    def self_consistent(self) -> bool:
        return not self.method.upper().endswith("@SAD")

    @property
    def functional(self) -> str:
        return self.method if self.self_consistent else self.method[: -len("@SAD")]

    def _settings(self) -> list[str]:
        fitting = {None: "exact integrals", "auto": "density fitting"}.get(self.auxbasis)
        return ["PySCF", fitting or f"fitted in {self.auxbasis}", f"grid {self.grid}"]


@dataclass(frozen=True, kw_only=True)
class CCLevel(Level):
    """The target. The built-in engine runs CCSD(T) or CCSD, unrestricted for open shells."""

    method: str = "CCSD(T)"
    basis: str = "cc-pVDZ"
    frozen_core: bool = True

    def __post_init__(self) -> None:
        if self.program == PYSCF and self.method.upper() not in ("CCSD(T)", "CCSD"):
            raise LevelError(
                f"The built-in engine runs CCSD(T) or CCSD, not {self.method}. "
                "For another method, export the frames and import the energies."
            )

    def _settings(self) -> list[str]:
        return ["PySCF", "frozen core" if self.frozen_core else "all electrons"]


@dataclass(frozen=True, kw_only=True)
class MP2Level(Level):
    """The cheap calculation that guides the Δ map. It is the same for all baselines and targets."""

    method: str = "MP2"
    basis: str = "cc-pVDZ"
