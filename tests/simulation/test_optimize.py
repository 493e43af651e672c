"""`optimize` ends at a minimum, whatever symmetry its start has."""

import numpy as np
import pytest
from ase import Atoms
from ase.constraints import FixAtoms, FixInternals

import ase_deltadft as dd

TORSION = (2, 1, 0, 3)


@pytest.fixture
def eclipsed_methanol():
    """With an exact mirror plane, so that no force turns the hydroxyl group."""
    in_plane = [(0, 0, 0), (1.41, 0, 0), (1.70, 0.92, 0), (-0.37, 1.04, 0)]
    return Atoms("COH4", [*in_plane, (-0.39, -0.5, 0.9), (-0.39, -0.5, -0.9)])


def from_staggered(atoms):
    return abs(atoms.get_dihedral(*TORSION) % 120 - 60)


@pytest.mark.parametrize("mode", ["direct", pytest.param("delta", marks=pytest.mark.slow)])
def test_it_steps_off_a_saddle_point(eclipsed_methanol, mode):
    relaxed = dd.optimize("methanol", eclipsed_methanol, mode=mode)
    lowest = dd.optimize("methanol", mode="direct").get_potential_energy()
    assert from_staggered(relaxed) < 4 and relaxed.get_potential_energy() == pytest.approx(lowest, abs=5e-3)
    assert np.abs(relaxed.get_forces()).max() < 0.002


@pytest.mark.parametrize(
    "constraint, expected", [(FixAtoms([0, 1]), 0), (FixInternals(dihedrals_deg=[[0.0, list(TORSION)]]), 60)]
)
def test_it_steps_off_only_where_the_constraints_allow(eclipsed_methanol, constraint, expected):
    eclipsed_methanol.set_constraint(constraint)
    assert from_staggered(dd.optimize("methanol", eclipsed_methanol, mode="direct")) == pytest.approx(expected, abs=4)


@pytest.mark.filterwarnings("ignore::ase_deltadft.ExtrapolationWarning")
def test_linear_water_bends():
    relaxed = dd.optimize("water", Atoms("OH2", [(0, 0, 0), (0, 0, 0.95), (0, 0, -0.95)]))
    assert relaxed.get_angle(1, 0, 2) == pytest.approx(104.5, abs=1) and not relaxed.info["outside"]


def test_running_out_of_steps_is_an_error(eclipsed_methanol):
    with pytest.raises(dd.ConvergenceError, match="in 3 steps"):
        dd.optimize("methanol", eclipsed_methanol, mode="direct", steps=3)
