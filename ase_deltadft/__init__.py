"""Coupled-cluster accuracy in ASE for the price of DFT or far less.

Names are imported on first use, so that a direct calculation does not pay for PySCF or scikit-learn.
"""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

_MODULES = {
    "calculator": ["DeltaDFT"],
    "conformers.scan": ["scan_torsion"],
    "conformers.search": ["search_conformers"],
    "data.dataset": ["DataSet"],
    "data.drawings": ["structure_from_smiles"],
    "data.reading": ["read_molecule", "read_structures"],
    "dynamics.respa": ["RESPA"],
    "dynamics.run": ["run_md"],
    "errors": [
        *("BundleError", "ConvergenceError", "DataError", "DeltaDFTError", "ExtrapolationError"),
        *("ExtrapolationWarning", "LevelError", "OptionError", "ResourceError", "StructureError"),
    ],
    "levels": ["CCLevel", "DFTLevel"],
    "model.bundle": ["Bundle", "shipped_models"],
    "workflows.build": ["build"],
    "workflows.compute": ["Workers"],
    "workflows.evaluate": ["evaluate"],
    "workflows.export": ["export_frames"],
    "workflows.importing": ["import_data"],
    "workflows.label": ["label"],
    "workflows.optimize": ["optimize"],
    "workflows.predict": ["predict", "write_density"],
    "workflows.refine": ["refine"],
    "workflows.sample": ["sample"],
    "workflows.train": ["train"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
