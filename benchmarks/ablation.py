"""What the MP2 terms and the density each give: Δ mode's error on ethanol, with and without them.

All fits have the same DFT frames and the same picked coupled-cluster labels, and are scored on the same other frames.
"""

from dataclasses import replace

from fit import score, with_cc_labels
from public_data import load, parser, split

from ase_deltadft.training.train import train_frames

WITHOUT = {"MP2 terms": ["mp2_energies", "mp2_forces"], "density": ["density"]}


def main():
    options = parser(__doc__)
    options.add_argument("--frames", type=int, default=400)
    options.add_argument("--cc-labels", type=int, default=100)
    args = options.parse_args()
    frames, theory, cc_forces = load("ethanol", args.data)
    training, test = split(frames, len(frames) - args.frames, seed=1)
    training = with_cc_labels(training, args.cc_labels, "informative")
    for dropped in ([], ["density"], ["MP2 terms"], ["density", "MP2 terms"]):
        missing = {label: None for name in dropped for label in WITHOUT[name]}
        bundle = train_frames([replace(frame, **missing) for frame in training], theory, energies_only=True)
        energy, force, _ = score(bundle, test, cc_forces)["delta"]
        print(
            f"Without {' and '.join(dropped) or 'nothing':22} {energy:.3f} / {force:.3f} on {len(test)} frames",
            flush=True,
        )


if __name__ == "__main__":
    main()
