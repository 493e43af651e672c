"""Electronic structure through PySCF. No other part of the package imports it, and this part is
imported only when a calculation is due."""

from importlib.util import find_spec

from ..core.errors import ResourceError

if find_spec("pyscf") is None:
    raise ResourceError(
        "This job needs PySCF: pip install pyscf (on Windows, inside WSL). "
        "Without it, use mode='direct', or pass your own DFT calculator as the baseline."
    )
