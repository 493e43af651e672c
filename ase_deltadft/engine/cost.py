"""Rough time and memory of one label on one core. The constants are fitted to water, ethanol and resorcinol."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from pyscf.data.elements import chemcore

from ..levels import CCLevel, DFTLevel
from .dft import stock_method
from .fitted_gga import FittedGGA
from .molecule import molecule


@dataclass(frozen=True)
class Cost:
    seconds: float
    memory_GB: float


def label_cost(numbers: np.ndarray, positions: np.ndarray, level: DFTLevel | CCLevel) -> Cost:
    """Raises the errors of a misspelt level, before anything long starts."""
    mol = molecule(numbers, positions, level)
    size = float(mol.nao)
    if isinstance(level, DFTLevel):
        slower = (1 if FittedGGA.covers(stock_method(mol, level)) else 5) * (1.6 if mol.spin else 1)
        return Cost(slower * (0.2 + 1.7e-5 * size**2 * mol.natm), 0.3 + 4e-4 * size * mol.natm)
    occupied, virtual = mol.nelectron / 2 - level.frozen_core * chemcore(mol), size - mol.nelectron / 2
    triples = 1.2e-10 * occupied**3 * virtual**4 * (level.method.upper() == "CCSD(T)")
    seconds = (0.7 + 3.5e-9 * occupied**2 * virtual**4 + triples) * (4 if mol.spin else 1)
    words = size**4 / 8 + virtual**4 / 4 + 2 * occupied * virtual**3
    return Cost(seconds, 0.3 + 1e-8 * words * (3 if mol.spin else 1))
