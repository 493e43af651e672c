import numpy as np
import pytest
from ase import units
from ase.build import molecule as g2
from pyscf import cc, scf
from scipy.stats import ortho_group

from ase_deltadft import CCLevel, ConvergenceError, DFTLevel, LevelError
from ase_deltadft.engine.cc.energy import coupled_cluster_energy
from ase_deltadft.engine.dft import DFTEngine, stock_method
from ase_deltadft.engine.molecule import molecule
from ase_deltadft.units import KCAL_MOL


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
    engine = DFTEngine(level, labelling=True)
    engine.run(numbers, 1.01 * positions)  # so that the second SCF starts from this one's density
    result = engine.run(numbers, positions)
    stock = stock_method(molecule(numbers, positions, level), level).run(conv_tol=1e-11)
    assert result.energy / units.Hartree == pytest.approx(stock.e_tot, abs=1e-7)
    gradient = stock.nuc_grad_method().set(grid_response=True).kernel()
    assert result.forces == pytest.approx(-gradient * units.Hartree / units.Bohr, abs=5e-4)
    assert result.dipole == pytest.approx(stock.dip_moment(unit="AU", verbose=0) * units.Bohr, abs=1e-4)
    hartree_fock = scf.HF(stock.mol).density_fit("def2-universal-jfit").energy_tot(stock.make_rdm1())
    assert result.hf_energy / units.Hartree == pytest.approx(hartree_fock, abs=1e-4)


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


def test_failures_name_their_cause():
    numbers, positions = shaken("H2O")
    with pytest.raises(ConvergenceError, match="Hartree-Fock"):
        coupled_cluster_energy(numbers, positions, CCLevel(), max_cycles=2)
    for level, cause in ((DFTLevel(basis="def2-SVPP2"), "basis"), (DFTLevel(method="PEB"), "functional")):
        with pytest.raises(LevelError, match=cause):
            DFTEngine(level).run(numbers, positions)
