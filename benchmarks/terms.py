"""Whether giving each term of the recipe its own number of labels beats labelling all terms on the same frames.

    python benchmarks/terms.py models/methanol.db 30,30,30 90,20,20

Each triple is the number of MP2/haTZ, MP2/haQZ and coupled-cluster labels. They are drawn at random, several times,
from a data set's training frames, and scored in Δ mode on other training frames. Labels of earlier targets are left
out. The time is the estimate for one core.
"""

import argparse
from dataclasses import replace
from unittest.mock import patch

import numpy as np

import ase_deltadft as dd
from ase_deltadft.core.units import KCAL_MOL
from ase_deltadft.model.atomic import fit
from ase_deltadft.training.evaluation.scores import errors
from ase_deltadft.training.plan import Prices
from ase_deltadft.training.train import train_frames

HELD_OUT, DRAWS = 40, 4


def main():
    arguments = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    arguments.add_argument("data")
    arguments.add_argument("triples", nargs="+")
    options = arguments.parse_args()
    dataset, rng = dd.DataSet(options.data), np.random.default_rng(0)
    theory, frames = dataset.theory, [frame for frame in dataset.frames() if not frame.test]
    held = list(rng.choice([frame for frame in frames if frame.cc_energy is not None], HELD_OUT, replace=False))
    frames = [frame for frame in frames if frame not in held]
    prices, terms = Prices.of(frames[0], theory.dft, theory.cc, dd.Workers(jobs=1)), theory.cc.terms
    # Frames with whole labels come first, so that every term's frames are among those of a term with more.
    ranks = [np.argsort(np.argsort([rng.random() - sum(map(f.has, terms)) for f in frames])) for _ in range(DRAWS)]

    def with_labels(counts, rank):
        for frame, place in zip(frames, rank, strict=True):
            kept = {term.key: frame.results[term.key] for term in terms if place < counts[term]}
            yield replace(frame, results=kept).at(theory.cc)

    energy_maps, fit_energy_map = [], fit.fit_energy_map

    def fitted_once(*settings):
        """The energy map does not depend on these labels."""
        energy_maps.append(energy_maps[0] if energy_maps else fit_energy_map(*settings))
        return energy_maps[0]

    for triple in options.triples:
        counts = dict(zip(terms, map(int, triple.split(",")), strict=True))
        with patch.object(fit, "fit_energy_map", fitted_once):
            bundles = [train_frames(list(with_labels(counts, rank)), theory, energies_only=True) for rank in ranks]
        mean_errors = [np.abs(errors(bundle, held, shift=False)["delta"][0]).mean() for bundle in bundles]
        fitted = [bundle.provenance["terms"] for bundle in bundles if bundle.provenance["terms"]]
        by_term = np.mean([[term["error"] for term in own.values()] for own in fitted], axis=0) / KCAL_MOL
        mean, scatter = np.mean(mean_errors), np.std(mean_errors) / DRAWS**0.5
        print(
            f"{triple:12} {prices.labels(counts):5.0f} s: {mean:.4f} ± {scatter:.4f} kcal/mol; "
            f"the terms' own estimates {by_term.round(4)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
