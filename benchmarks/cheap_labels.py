"""Remake the project's own labels in benchmarks/labels. They take some ten minutes each.

python benchmarks/cheap_labels.py ethanol-mp2|malonaldehyde-mp2   # of the public frames, by row
python benchmarks/cheap_labels.py ethanol-further                 # DFT and MP2, of frames from the shipped model's MD
"""

import numpy as np
from public_data import ETHANOL_DFT, HERE, SOURCES, computed, parser

import ase_deltadft as dd
from ase_deltadft.core.frames import Frame
from ase_deltadft.core.levels import MP2Level
from ase_deltadft.core.progress import silent
from ase_deltadft.io.readers.reading import read_frames
from ase_deltadft.training.sampling.explore import Explorer, spread_out

FURTHER_FRAMES, TEMPERATURE_K = 1000, 550


def further_frames():
    atoms, rng = dd.Bundle.load("ethanol").minimum(), np.random.default_rng(0)
    atoms.calc = dd.DeltaDFT("ethanol", "direct", extrapolate=True)
    explorer = Explorer(atoms, rng)
    starts = explorer.minima(20, silent) * 20
    pool = [p for start in starts for p in explorer.trajectory(start, TEMPERATURE_K, FURTHER_FRAMES // 10, 20)]
    return [Frame(atoms.numbers, pool[i]) for i in spread_out(atoms.numbers, pool, FURTHER_FRAMES, rng)]


def main():
    options = parser(__doc__)
    options.add_argument("labels", choices=["ethanol-mp2", "malonaldehyde-mp2", "ethanol-further"])
    args, fields = options.parse_args(), ["mp2_energies", "mp2_forces"]
    if args.labels == "ethanol-further":
        frames = computed(further_frames(), ETHANOL_DFT)
        fields += ["numbers", "positions", "dft_energy", "dft_forces"]
    else:
        structures = read_frames(args.data / SOURCES[args.labels.removesuffix("-mp2")][0])
        frames = [Frame(atoms.numbers, atoms.positions) for atoms in structures]
    frames = computed(frames, MP2Level())
    arrays = {name: np.array([getattr(frame, name) for frame in frames]) for name in fields}
    arrays |= {name: array.astype(np.float32) for name, array in arrays.items() if name.endswith("forces")}
    np.savez_compressed(HERE / "labels" / f"{args.labels}.npz", **arrays)


if __name__ == "__main__":
    main()
