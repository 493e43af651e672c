"""Train a model on a public data set at default settings.

    python benchmarks/fit.py ethanol --cc-labels 848 --output ethanol.joblib

All frames lend their DFT and MP2 labels, and the product picks the coupled-cluster ones. With --holdout, that many
random frames are kept out, and the model is scored on them.
"""

import resource
import time
from dataclasses import replace

import numpy as np
from public_data import further_ethanol, load, parser, split

from ase_deltadft.cli.printing import model_card
from ase_deltadft.cli.shell import bar
from ase_deltadft.core.units import KCAL_MOL
from ase_deltadft.model.learned import LearnedPotential
from ase_deltadft.training.labelling.select import STRATEGIES, pick_frames
from ase_deltadft.training.train import train_frames


def with_cc_labels(frames, count, strategy="informative", seed=0):
    bare = [replace(frame, cc_energy=None) for frame in frames]
    picked = {frame.id for frame in pick_frames(bare, count, np.random.default_rng(seed), strategy)}
    return [frame if frame.id in picked else other for frame, other in zip(frames, bare, strict=True)]


def score(bundle, frames, cc_forces):
    """By mode: the mean absolute errors of energy and force, and the share of energies within two deviations."""
    learned, positions = LearnedPotential(bundle, frames[0].to_atoms()), np.array([frame.positions for frame in frames])
    energies, forces, figures = np.array([f.cc_energy for f in frames]), cc_forces[[f.id for f in frames]], {}
    baseline = np.array([f.dft_energy for f in frames]), np.array([f.dft_forces for f in frames])
    for mode, target, (energy, force) in (("delta", "correction", baseline), ("direct", "direct", (0, 0))):
        result = learned.of(target)(positions)
        errors = np.abs(energy + result.energy - energies)
        figures[mode] = (
            errors.mean() / KCAL_MOL,
            np.abs(force + result.forces - forces).mean() / KCAL_MOL,
            np.mean(errors < 2 * result.uncertainty),
        )
    return figures


def peak_memory_GB():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main():
    options = parser(__doc__)
    options.add_argument("molecule", choices=["ethanol", "malonaldehyde"])
    options.add_argument("--cc-labels", type=int, default=10**6, help="default: all")
    options.add_argument("--pick", choices=STRATEGIES, default=STRATEGIES[0])
    options.add_argument("--holdout", type=int, default=0)
    options.add_argument("--further", action="store_true", help="add the project's own DFT frames of ethanol")
    options.add_argument("--output")
    args = options.parse_args()
    if args.further and args.molecule != "ethanol":
        options.error("There are further frames of ethanol only.")
    further = further_ethanol() if args.further else []
    frames, theory, cc_forces = load(args.molecule, args.data)
    training, test = split(frames, args.holdout)
    start = time.perf_counter()
    bundle = train_frames(with_cc_labels(training, args.cc_labels, args.pick) + further, theory, progress=bar)
    print(f"{model_card(bundle)}\nTraining took {time.perf_counter() - start:.0f} s and {peak_memory_GB():.1f} GB")
    if args.output:
        bundle.save(args.output)
    for mode, figures in score(bundle, test, cc_forces).items() if test else ():
        print("{} mode, {} held-out frames: {:.3f} / {:.3f}, {:.0%} within 2σ".format(mode, len(test), *figures))


if __name__ == "__main__":
    main()
