"""Other programs' outputs give the declared method's energy at its own geometry, or are refused."""

import uuid
from pathlib import Path

import numpy as np
import pytest
from ase import units
from hypothesis import given
from hypothesis import strategies as st
from program_outputs import CCSD, CCSD_T, GRADIENT, PROGRAMS, WATER, gaussian, molpro, nwchem, orca, psi4

import ase_deltadft as dd
from ase_deltadft.core.structure import resolve_state

LEVEL = "CCSD(T)/cc-pVDZ"
each_program = pytest.mark.parametrize("program", PROGRAMS)


def imported(text, **options):
    Path("job.out").write_bytes(text.encode())
    dataset = dd.DataSet(f"{uuid.uuid4().hex}.db")
    dd.import_data("job.out", dataset.path, **options)
    return dataset


def energies(text, level=LEVEL, **options):
    return [frame.cc_energy / units.Hartree for frame in imported(text, level=level, **options).frames()]


@each_program
def test_units_are_applied_once_whatever_is_declared(program):
    for declared in ({}, {"energy_unit": "hartree", "length_unit": "bohr"}, {"energy_unit": "eV"}):
        [frame] = imported(program().replace("\n", "\r\n"), level=LEVEL, **declared).frames()
        assert frame.cc_energy == pytest.approx(CCSD_T * units.Hartree, abs=1e-6)
        assert frame.positions == pytest.approx(WATER, abs=1e-6)


@each_program
def test_charge_and_multiplicity_are_the_jobs(program):
    theory = imported(program(charge=1), level=LEVEL).theory
    assert (theory.charge, theory.spin) == resolve_state(dd.read_molecule("job.out")) == (1, 1)
    with pytest.raises(dd.StructureError, match="charge is stated as both 0 and 1"):
        imported(program(charge=1), level=LEVEL, charge=0)


@each_program
@given(fraction=st.floats(0, 1))
def test_a_job_that_was_cut_short_is_refused(program, fraction):
    lines = program().splitlines()
    with pytest.raises(dd.DataError):
        energies("\n".join(lines[: round(fraction * (len(lines) - 1))]))


@each_program
def test_each_energy_of_several_jobs_has_its_own_geometry(program):
    first, second = imported(program() + program(1.02 * WATER, -76.2391), level=LEVEL).frames()
    assert [first.cc_energy, second.cc_energy] == pytest.approx(np.array([CCSD_T, -76.2391]) * units.Hartree, abs=1e-6)
    assert second.positions == pytest.approx(1.02 * WATER, abs=1e-6)


def test_a_cheaper_job_before_the_wanted_one_adds_nothing_and_a_killed_one_after_it_is_reported():
    assert energies(gaussian(1.02 * WATER, method="MP2") + gaussian()) == pytest.approx([CCSD_T])
    with pytest.raises(dd.DataError, match="did not terminate normally.*--energies"):
        energies(gaussian() + gaussian(1.02 * WATER).partition(" SCF Done")[0])


@pytest.mark.parametrize(
    "text, level, held",
    [
        (gaussian(method="MP2"), LEVEL, "MP2"),
        (gaussian(), "CCSD(T)/cc-pVTZ", "CC-pVDZ"),
        (gaussian(), "CCSD(T)/CBS", "CC-pVDZ"),
        (orca(keywords="CCSD cc-pVDZ"), LEVEL, "CCSD/"),
        (orca(keywords="DLPNO-CCSD(T) cc-pVDZ cc-pVDZ/C"), LEVEL, "DLPNO"),
        (orca(keywords="DLPNO-CCSD(T)"), "DLPNO-CCSD(T1)", "DLPNO"),
        (orca(keywords="PBE cc-pVDZ"), LEVEL, "PBE"),
        (molpro(lines=(" !CCSD(T)-F12a total energy", " !CCSD(T)-F12b total energy")), "CCSD(T)-F12", "F12a.*F12b"),
    ],
    ids=lambda value: value[:20].strip(),
)
def test_another_level_is_refused_and_named(text, level, held):
    with pytest.raises(dd.LevelError, match=f"job has .*{held}.*--energies"):
        energies(text, level)


def test_local_explicitly_correlated_and_lower_methods_by_name():
    f12 = molpro(lines=(" !RHF-UCCSD(T)-F12a energy", " !RHF-UCCSD(T)-F12b energy"))
    for text, level, expected in (
        (orca(keywords="DLPNO-CCSD(T) TightPNO"), "DLPNO-CCSD(T0)/cc-pVDZ", CCSD_T),
        (orca(keywords="CCSD(T)-F12/RI cc-pVDZ"), "ccsd(t)-f12/cc-pvdz", CCSD_T),
        (psi4(line="  @Total DLPNO-CCSD(T) Energy: "), "DLPNO-CCSD(T)", CCSD_T),
        (f12, "CCSD(T)-F12a", CCSD_T),
        (f12, "UCCSD(T)-F12b", CCSD_T + 0.005),
        (nwchem(), "CCSD", CCSD),
        (nwchem(unit="a.u."), LEVEL, CCSD_T),
    ):
        assert energies(text, level) == pytest.approx([expected], abs=1e-8)


@pytest.mark.parametrize(
    "text, message",
    [
        (gaussian().replace("energy         9.", "energy         4."), "ghost atoms"),
        (gaussian().replace(" Normal", " CCSD(T)= -0.76300000000D+02\n Normal"), "different .* for one geometry"),
        (orca().replace("-76.240000000000", "-76.24 (Wavefunction not fully converged!)"), "not fully converged"),
    ],
    ids=["ghosts", "two energies", "unconverged"],
)
def test_an_energy_that_cannot_be_verified_is_refused(text, message):
    with pytest.raises(dd.DataError, match=f"{message}.*--energies"):
        energies(text)


@pytest.mark.parametrize("text", [orca(keywords="PBE cc-pVDZ EnGrad"), gaussian(method="PBE-PBE")], ids=["orca", "g16"])
def test_dft_outputs_give_forces_for_their_own_functional(text):
    [frame] = imported(text, dft_level="PBE/cc-pVDZ").frames()
    assert frame.dft_energy == pytest.approx(CCSD_T * units.Hartree, abs=1e-6)
    assert frame.dft_forces == pytest.approx(-GRADIENT * units.Hartree / units.Bohr)
    with pytest.raises(dd.LevelError, match="holds no PBE0"):
        imported(text, dft_level="PBE0/cc-pVDZ")


def test_many_outputs_are_imported_whole_or_not_at_all(cli):
    texts = {"job1.log": gaussian(), "job10.log": gaussian(1.01 * WATER, -76.2399), "job2.log": gaussian(method="MP2")}
    for name, text in (texts | {"job3.log": gaussian()[:-30]}).items():
        Path(name).write_text(text)
    message = cli("import", *texts, "job3.log", "-o", "a.db", "--level", LEVEL, fails=True)
    assert "job2.log holds no" in message and "job3.log: the Gaussian job did not" in message
    assert not Path("a.db").exists()
    assert "Read 2 frames" in cli("import", "job1.log", "job10.log", "-o", "a.db", "--level", LEVEL)


def test_a_table_is_matched_to_outputs_by_their_names():
    names = ["job1.log", "job10.log", "job2.log"]
    for name, scale in zip(names, (1.0, 1.010, 1.002), strict=True):
        Path(name).write_text(gaussian(scale * WATER, method="MP2"))
    options = {"level": "W1", "energies": "energies.csv", "energy_unit": "hartree"}
    Path("energies.csv").write_text("-76.3001\n-76.3002\n-76.3010\n")
    with pytest.raises(dd.DataError, match="10 before 2"):
        dd.import_data(names, "a.db", **options)
    Path("energies.csv").write_text("file,energy\nout/job1.log,-76.3001\nout/job2.log,-76.3002\nout/job10.log,-76.3010")
    dd.import_data(names, "a.db", **options)
    stored = [frame.cc_energy / units.Hartree for frame in dd.DataSet("a.db").frames()]
    assert stored == pytest.approx([-76.3001, -76.3010, -76.3002], abs=1e-8)
