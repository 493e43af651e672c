"""GFN2-xTB: the cheap surface for sampling, and a yardstick for imported energies."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from ...core.errors import ResourceError


@contextmanager
def gfn2_xtb(charge: int, spin: int) -> Iterator[Any]:
    """An ASE calculator, held to one thread: on small molecules more are slower."""
    try:
        from tblite.ase import TBLite
    except ImportError as error:
        raise ResourceError("GFN2-xTB needs tblite: pip install tblite. Or pass another ASE calculator.") from error
    with threadpool_limits(1):
        yield TBLite(method="GFN2-xTB", charge=charge, multiplicity=spin + 1, verbosity=0)
