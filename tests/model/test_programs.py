"""A user's calculator runs in the molecule's charge and spin, or is refused. No outside program is started."""

from pathlib import Path

import numpy as np
import pytest
from ase.build import molecule
from ase.calculators.calculator import Calculator
from ase.calculators.espresso import Espresso, EspressoProfile
from ase.calculators.gamess_us import GAMESSUS
from ase.calculators.gaussian import Gaussian
from ase.calculators.nwchem import NWChem
from ase.calculators.orca import ORCA, OrcaProfile
from ase.calculators.qchem import QChem
from tblite.ase import TBLite

import ase_deltadft as dd
from ase_deltadft.model.baseline import CalculatorBaseline

WATER = molecule("H2O")


def orca(**parameters):
    return ORCA(profile=OrcaProfile("orca"), **{"orcasimpleinput": "PBE def2-SVP EnGrad", **parameters})


def espresso(**input_data):
    profile, pseudopotentials = EspressoProfile("pw.x", "."), {"O": "O.upf", "H": "H.upf"}
    return Espresso(profile=profile, pseudopotentials=pseudopotentials, input_data={"tprnfor": True, **input_data})


class Psi4:
    """Stands in for ASE's, which cannot be made without the program."""

    def __init__(self, **parameters):
        self.parameters = parameters


class Toy(Calculator):
    """A calculator that the package does not know. Its energy depends on what it ``reads`` from the atoms."""

    implemented_properties = ["energy", "forces"]

    def __init__(self, reads=(), **parameters):
        super().__init__(**parameters)
        self.reads, self.runs = reads, 0

    def calculate(self, atoms, properties, system_changes):
        super().calculate(atoms)
        self.runs += 1
        self.results = {"energy": float(sum(atoms.arrays.get(name, np.zeros(1)).sum() for name in self.reads))}


@pytest.mark.parametrize(
    "make, state, remedy",
    [
        (orca, (0, 2), "with mult=3"),
        (orca, (1, 1), "with charge=1 and mult=2"),
        (lambda: orca(mult=3), (0, 0), "with mult=1"),
        (lambda: orca(orcasimpleinput="PBE def2-SVP"), (0, 0), "Add EnGrad"),
        (espresso, (1, 1), "tot_charge=1 in input_data and tot_magnetization=1"),
        (lambda: espresso(tprnfor=False), (0, 0), "tprnfor=True"),
        (NWChem, (-1, 1), "with charge=-1"),
        (lambda: NWChem(dft={"mult": 1}), (0, 2), "with mult=3"),
        (GAMESSUS, (1, 1), "icharg=1 in contrl"),
        (QChem, (1, 1), "with charge=1"),
        (lambda: Gaussian(charge=0), (1, 1), "with charge=1"),
        (lambda: Psi4(multiplicity=3), (0, 2), "reference='uks'"),
        (lambda: TBLite(charge=1), (0, 0), "with charge=0"),
        (lambda: Toy(charge=1), (0, 0), "with charge=0"),
    ],
)
def test_a_calculator_in_another_state_or_without_forces_is_refused_at_once(make, state, remedy):
    with pytest.raises(dd.LevelError, match=remedy):
        CalculatorBaseline(make(), *state)


@pytest.mark.parametrize(
    "make, expected",
    [
        (lambda: orca(charge=1, mult=2), ["*xyz 1 2"]),
        (lambda: espresso(system={"tot_charge": 1, "tot_magnetization": 1}), ["tot_charge = 1", "nspin = 2"]),
        (lambda: NWChem(charge=1, xc="PBE"), ["charge 1", "mult 2"]),
        (lambda: GAMESSUS(contrl={"icharg": 1}), ["ICHARG=1", "MULT=2"]),
        (lambda: QChem(charge=1), ["$molecule 1 2"]),
        (Gaussian, [" 1 2 O "]),
    ],
)
def test_an_accepted_calculator_writes_the_cations_input(make, expected):
    calculator = make()
    atoms = CalculatorBaseline(calculator, 1, 1).atoms(WATER.numbers, WATER.positions)
    write = getattr(calculator, "write_inputfiles", None) or calculator.write_input
    write(atoms, ["forces"])
    text = " ".join(word for file in Path().iterdir() if file.is_file() for word in file.read_text().split())
    assert [line for line in expected if line not in text] == []


def test_psi4_gets_no_magnetic_moments_which_would_cost_it_its_multiplicity():
    baseline = CalculatorBaseline(Psi4(multiplicity=3, reference="uks"), 0, 2)
    assert not baseline.atoms(WATER.numbers, WATER.positions).get_initial_magnetic_moments().any()


@pytest.mark.parametrize("reads, ignored", [((), "charge"), (("initial_charges",), "spin")])
def test_an_unknown_calculator_that_ignores_the_state_is_refused(reads, ignored):
    with pytest.raises(dd.LevelError, match=f"does not take the {ignored}"):
        CalculatorBaseline(Toy(reads), 1, 1).run(WATER.numbers, WATER.positions)


def test_an_unknown_calculator_runs_if_it_follows_the_atoms_or_declares_its_state():
    following, declaring = Toy(("initial_charges", "initial_magmoms")), Toy(charge=1, multiplicity=2)
    assert CalculatorBaseline(following, 1, 1).run(WATER.numbers, WATER.positions).energy == 2
    assert CalculatorBaseline(declaring, 1, 1).run(WATER.numbers, WATER.positions).energy == 0


def test_energies_are_kept_where_promised_forces_do_not_come(caplog):
    baseline = CalculatorBaseline(Toy(), 0, 0)
    results = [baseline.run(WATER.numbers, scale * WATER.positions) for scale in (1, 1.01)]
    assert [(result.energy, result.forces) for result in results] == [(0, None)] * 2
    assert baseline.calculator.runs == 2 and caplog.text.count("gave no forces") == 1
