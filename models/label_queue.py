"""Add CCSD(T)/CBS results to the data sets of shipped models that are still at another level.

    nice -n 19 python models/label_queue.py benzene phenol resorcinol

It may be stopped at any time, and goes on where it was. The targets stay as they are, so that each data set still
gives its model. Every frame gets the cheapest term, and the frames with a label of today's target get all terms.
"""

import sys
from pathlib import Path

from ase_deltadft import CCLevel, DataSet, Workers
from ase_deltadft.training.labelling.compute import compute


def fill(dataset, frames, terms):
    theory, due = dataset.theory, [frame for frame in frames if not all(map(frame.has, terms))]
    for frame, failure in compute(due, terms, Workers()):
        if failure:
            raise failure
        dataset.store(frame, theory)


if __name__ == "__main__":
    terms = CCLevel().terms
    for name in sys.argv[1:]:
        dataset = DataSet(Path(__file__).with_name(f"{name}.db"))
        fill(dataset, [frame for frame in dataset.frames() if frame.cc_energy is not None], terms)
        fill(dataset, [frame for frame in dataset.frames() if not frame.test], terms[:1])
