"""Write the geometries of the water model to a data set: python models/water_geometries.py water.db

A Sobol sequence fills O-H lengths of 0.67 to 1.29 Å and angles of 70 to 180 degrees. The box is a little
wider than the range that the model is for, and a third of the frames lie near the minimum.
"""

import sys

import numpy as np
from scipy.stats import qmc

from ase_deltadft.core.frames import Frame
from ase_deltadft.io.dataset import DataSet, Theory


def box(count, lengths, angles, seed, test=False):
    lower, upper = zip(lengths, lengths, angles, strict=True)
    for a, b, angle in qmc.scale(qmc.Sobol(3, seed=seed).random(count), lower, upper):
        x, y = np.cos(np.radians(angle)), np.sin(np.radians(angle))
        yield Frame(np.array([8, 1, 1]), np.array([[0, 0, 0], [a, 0, 0], [b * x, b * y, 0]]), test)


if __name__ == "__main__":
    frames = [
        *box(256, (0.67, 1.29), (70, 180), seed=0),
        *box(128, (0.85, 1.10), (85, 125), seed=1),
        *box(16, (0.70, 1.25), (75, 175), seed=2, test=True),
    ]
    DataSet(sys.argv[1]).add(frames, Theory())
