"""Write out the frames that need a label, for another program to compute."""

from __future__ import annotations

from ...core.errors import DataError, OptionError
from ...core.files import PathLike
from ...io.dataset import DataSet
from ...io.writing import check_frames_output, write_frames
from .select import cc_frames


def export_frames(
    data: PathLike,
    output: PathLike,
    *,
    cc: int | None = None,
    cc_test: int = 0,
    dft: bool = False,
    seed: int = 0,
) -> int:
    """Write the frames without a coupled-cluster energy, and return their number.

    With ``cc``, only those that `label` would pick to reach that total. With ``dft``, those without a DFT
    energy instead. Each frame carries its row id as ``frame``, which a table of energies may refer to.
    """
    if dft and (cc is not None or cc_test):
        raise OptionError("Export the frames for DFT or for coupled cluster, one kind at a time.")
    check_frames_output(output, False, [data])
    dataset = DataSet(data)
    theory, frames = dataset.theory, [frame for frame in dataset.frames() if not frame.cc_failure]
    if cc is None and not cc_test:
        due = [frame for frame in frames if (frame.dft_energy if dft else frame.cc_energy) is None]
    else:
        due = sorted(cc_frames(frames, cc or 0, cc_test, "informative", seed), key=lambda frame: frame.id)
    if not due:
        raise DataError(f"{data} already has those labels, so there is nothing to export.")
    structures = [frame.to_atoms() for frame in due]
    for frame, atoms in zip(due, structures, strict=True):
        atoms.info = {"frame": frame.id, "charge": theory.charge, "multiplicity": theory.spin + 1}
    write_frames(output, structures, keep=[data])
    return len(due)
