"""From a functional's name, as chemists write it, to PySCF's settings for it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pyscf import dft, gto

from ..core.errors import LevelError
from ..core.levels import COMPOSITE_BASIS, DFTLevel

# A composite method's corrections are fitted to one basis set.

# Endings, without their brackets and hyphens, to PySCF's names. A bare D3 is the original, with zero damping.
_DISPERSION = {
    **dict.fromkeys(["d3", "d30", "d3zero"], "d3zero"),
    **dict.fromkeys(["d3m", "d3m0", "d3mzero", "d3zerom"], "d3zerom"),
    **dict.fromkeys(["d3mbj", "d3bjm"], "d3bjm"),
    **dict.fromkeys(["d3atm", "d30atm", "d3zeroatm"], "d3zeroatm"),
    **{name: name for name in ("d3bj", "d3bj2b", "d3bjatm", "d3op", "d3cso", "d4")},
}
_ENDING = re.compile(r"(?P<stem>.+?)[-+_ ]*g?(?P<ending>d[34].*)")


@dataclass(frozen=True)
class Functional:
    """``xc``, ``disp`` and ``nlc`` of a PySCF Kohn-Sham object. ``nlc=False`` leaves out the VV10 term."""

    xc: str
    disp: str | None = None
    nlc: str | bool = ""


# These were refitted with their dispersion term, so they are not the functional before the hyphen plus a correction.
_REFITTED = {
    ("b97", "d3"): Functional("gga_xc_b97_d", "d3bj:b97d"),
    ("b97", "d3bj"): Functional("gga_xc_b97_d", "d3bj:b97d"),
    ("b97", "d3zero"): Functional("gga_xc_b97_d", "d3zero:b97d"),
    ("wb97x", "d3zero"): Functional("hyb_gga_xc_wb97x_d3", "d3zero:wb97x"),
    **{
        (stem, version): Functional(f"{stem}_v", f"{version}:{stem}", nlc=False)
        for stem in ("wb97x", "wb97m", "b97m")
        for version in ("d3bj", "d4")
    },
}
# The functionals whose dispersion parameters are filed under another name.
_PARAMETER_NAMES = {"bp86": "bp", "pbe1pbe": "pbe0", "b3lyp5": "b3lyp", "b3lypg": "b3lyp"}


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _composite(name: str, basis: str) -> Functional:
    if name not in COMPOSITE_BASIS:
        raise LevelError(f"Of the composite methods, the built-in DFT runs r2SCAN-3c and B97-3c, not {name}.")
    if _letters(basis) != _letters(COMPOSITE_BASIS[name]):
        raise LevelError(f"{name} is defined with its own basis set, not {basis}. Use {name}/{COMPOSITE_BASIS[name]}.")
    return Functional(name)


def parse_functional(level: DFTLevel) -> Functional:
    """Read the dispersion correction off the end of the name: -D3, -D3(BJ), -D3BJ, -GD3BJ, -D4 and the like."""
    name = level.functional.lower().replace("ω", "w").replace("²", "2")
    if name.endswith(("-3c", "_3c")):
        return _composite(name.replace("_", "-"), level.basis)
    # Libxc has some of these, but only the part without the dispersion term.
    if re.search(r"([-_+ ]g?d2?|b97x?d2?|apfd)$", name):
        raise LevelError(
            f"PySCF lacks the older dispersion term of {level.functional}. Use a functional with -D3(BJ) or -D4, "
            "such as wB97X-D3(BJ), or pass your own DFT program as the baseline."
        )
    if not (parts := _ENDING.fullmatch(name)):
        return Functional(name)
    stem, ending = parts["stem"], _letters(parts["ending"])
    if ending not in _DISPERSION:
        raise LevelError(
            f"The dispersion correction of {level.functional} is unknown. Use -D3, -D3(BJ), -D3M(BJ) or -D4."
        )
    version, key = _DISPERSION[ending], _letters(stem)
    refitted = _REFITTED.get((key, ending)) or _REFITTED.get((key, version))
    return refitted or Functional(stem, f"{version}:{_PARAMETER_NAMES.get(key, key)}")


def kohn_sham(mol: gto.Mole, level: DFTLevel) -> dft.rks.KohnShamDFT:
    """A Kohn-Sham object with the level's functional, after refusing one that could not run."""
    functional = parse_functional(level)
    try:
        needs_laplacian = dft.libxc.needs_laplacian(functional.xc)
    except (KeyError, ValueError, IndexError, NotImplementedError) as error:
        raise LevelError(f"PySCF has no functional {level.functional!r}. Check the spelling.") from error
    if needs_laplacian:
        raise LevelError(f"{level.functional} needs the density's Laplacian, which PySCF lacks. Choose another.")
    method = (dft.UKS if mol.spin else dft.RKS)(mol, xc=functional.xc).set(disp=functional.disp, nlc=functional.nlc)
    try:
        method.get_dispersion()
    except (RuntimeError, ValueError) as error:
        raise LevelError(
            f"There are no parameters for the dispersion correction of {level.functional}. Choose another "
            "correction, such as -D3 or -D4, or another functional."
        ) from error
    return method
