"""The Δ map's error with the product's choice of coupled-cluster frames, against random choices.

    python benchmarks/picks.py

Water picks from 110 of its shipped labels and ethanol from 148 frames. Each is scored on all the others.
"""

from dataclasses import replace

import numpy as np
from fit import with_cc_labels
from public_data import HERE, load, parser, split

import ase_deltadft as dd
from ase_deltadft.training.evaluation.scores import errors
from ase_deltadft.training.train import train_frames

RANDOM_DRAWS = 5


def compare(name, pool, test, theory, count):
    def error(strategy, seed):
        bundle = train_frames(with_cc_labels(pool, count, strategy, seed), theory, energies_only=True)
        return np.abs(errors(bundle, test, shift=False)["delta"][0]).mean()

    picked, random = error("informative", 0), [error("random", seed) for seed in range(RANDOM_DRAWS)]
    print(
        f"{name}, {count} labels: picked {picked:.4f}, random {np.mean(random):.4f} ± {np.std(random):.4f}", flush=True
    )


def main():
    data, dataset = parser(__doc__).parse_args().data, dd.DataSet(HERE.parent / "models/water.db")
    labelled = [replace(frame, results={}) for frame in dataset.frames() if frame.cc_energy is not None]
    compare("water", *split(labelled, 50), dataset.theory, 20)
    frames, theory, _ = load("ethanol", data)
    pool, test = split(frames, 700)
    compare("ethanol", pool, test, theory, 50)


if __name__ == "__main__":
    main()
