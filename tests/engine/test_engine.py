import numpy as np
import pytest
from ase import units
from ase.build import molecule as g2
from pyscf import cc, mp, scf
from scipy.stats import ortho_group

from ase_deltadft import CCLevel, ConvergenceError, DFTLevel, LevelError
from ase_deltadft.core.levels import MP2Level
from ase_deltadft.core.units import KCAL_MOL
from ase_deltadft.engine.composite import coupled_cluster_energy
from ase_deltadft.engine.dft import DFTEngine, stock_method
from ase_deltadft.engine.molecule import molecule
from ase_deltadft.engine.mp2 import FITTING_BASIS, mp2_parts


def shaken(name):
    atoms = g2(name)
    return atoms.numbers, atoms.positions + np.random.default_rng(0).normal(0, 0.03, (len(atoms), 3))


@pytest.mark.parametrize(
    "name, level",
    [
        ("H2O", DFTLevel()),
        ("NH2", DFTLevel(spin=1)),
        ("OH", DFTLevel(charge=-1, grid=2)),
        ("H2O", DFTLevel(method="PBE0")),
    ],
)
def test_dft_equals_stock_pyscf(name, level):
    numbers, positions = shaken(name)
    engine = DFTEngine(level)
    engine.run(numbers, 1.01 * positions)  # so that the second SCF starts from this one's density
    result = engine.run(numbers, positions)
    stock = stock_method(molecule(numbers, positions, level), level).run(conv_tol=1e-11)
    assert result.energy / units.Hartree == pytest.approx(stock.e_tot, abs=1e-7)
    gradient = stock.nuc_grad_method().set(grid_response=True).kernel()
    assert result.forces == pytest.approx(-gradient * units.Hartree / units.Bohr, abs=5e-4)
    assert result.dipole == pytest.approx(stock.dip_moment(unit="AU", verbose=0) * units.Bohr, abs=1e-4)


def test_rotation_barely_changes_the_default_dft_energy():
    numbers, positions = shaken("CH3OH")
    turns = ortho_group.rvs(3, 4, random_state=0)
    assert np.ptp([DFTEngine(DFTLevel()).run(numbers, positions @ turn).energy for turn in turns]) < 0.01 * KCAL_MOL


def test_the_sad_baseline_runs_no_scf_and_has_its_own_forces(monkeypatch):
    (numbers, positions), engine = shaken("H2O"), DFTEngine(DFTLevel(method="PBE@SAD"))
    monkeypatch.delattr(DFTEngine, "_converge")
    step = 1e-4 * np.random.default_rng(0).normal(size=(3, 3))
    change = engine.run(numbers, positions + step).energy - engine.run(numbers, positions - step).energy
    assert change == pytest.approx(-2 * np.vdot(engine.run(numbers, positions).forces, step), rel=1e-4)


@pytest.mark.parametrize("name, spin", [("H2O", 0), ("NH2", 1)])
def test_coupled_cluster_equals_stock_pyscf_with_a_frozen_core(name, spin):
    (numbers, positions), level = shaken(name), CCLevel(basis="6-31G", spin=spin)
    stock = cc.CCSD(scf.HF(molecule(numbers, positions, level)).run(), frozen=1).run()
    expected = (stock.e_tot + stock.ccsd_t()) * units.Hartree
    assert coupled_cluster_energy(numbers, positions, level) == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize(
    "name, level",
    [
        ("CH3OH", CCLevel(basis="cc-pVDZ")),
        ("H2O", CCLevel(basis="aug-cc-pVDZ", frozen_core=False)),
        ("C2H2", CCLevel(basis="aug-cc-pVDZ")),  # nearly linearly dependent
        ("HCl", CCLevel(method="CCSD", basis="6-31G", frozen_core=False)),
        ("HCO", CCLevel(basis="sto-3g", charge=-1)),
    ],
)
def test_single_precision_coupled_cluster_equals_stock_pyscf(name, level, monkeypatch):
    numbers, positions = shaken(name)
    stock = coupled_cluster_energy(numbers, positions, level, memory_GB=0.4)  # too little for single precision
    monkeypatch.delattr(cc, "CCSD")
    assert coupled_cluster_energy(numbers, positions, level) == pytest.approx(stock, abs=5e-4 * KCAL_MOL)


@pytest.mark.parametrize("name, spin", [("H2CO", 0), ("NH2", 1), ("H2", 0), ("H2", 2)])
def test_mp2_equals_stock_pyscf_and_has_its_own_forces(name, spin):
    numbers, positions = shaken(name)
    energies, forces = mp2_parts(mol := molecule(numbers, positions, MP2Level(spin=spin)))
    reference = scf.HF(mol).density_fit(FITTING_BASIS).run(conv_tol=1e-11)
    assert energies[0] / units.Hartree == pytest.approx(reference.e_tot, abs=1e-7)
    if mol.nelec[1]:
        stock = mp.MP2(reference).set_frozen().run()
        assert energies[1:] / units.Hartree == pytest.approx([stock.e_corr_os, stock.e_corr_ss], abs=3e-6)
    step = 2e-3 * np.random.default_rng(0).normal(size=positions.shape)
    ahead, behind = (mp2_parts(molecule(numbers, positions + s, MP2Level(spin=spin)))[0] for s in (step, -step))
    assert behind - ahead == pytest.approx(2 * np.tensordot(forces, step), rel=2e-3, abs=2e-5)
    assert forces.sum(axis=1) == pytest.approx(0, abs=1e-4)


def test_failures_name_their_cause(monkeypatch):
    numbers, positions = shaken("H2O")
    with monkeypatch.context() as patch, pytest.raises(ConvergenceError, match="Hartree-Fock"):
        patch.setattr("ase_deltadft.engine.cc.energy.MOST_CYCLES", 1)
        coupled_cluster_energy(numbers, positions, CCLevel())
    monkeypatch.setattr("ase_deltadft.engine.cc.ccsd._SETTLED_STEP", 0)
    with pytest.raises(ConvergenceError, match="CCSD iteration"):
        coupled_cluster_energy(*shaken("N2"), CCLevel(basis="sto-3g"))
    for level, cause in ((DFTLevel(basis="def2-SVPP2"), "basis"), (DFTLevel(method="PEB"), "functional")):
        with pytest.raises(LevelError, match=cause):
            DFTEngine(level).run(numbers, positions)
