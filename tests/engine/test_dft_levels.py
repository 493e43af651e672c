"""Dispersion corrections and core potentials, against stock PySCF."""

import pytest
from ase import units
from ase.build import molecule as named_molecule
from pyscf import dft, gto

import ase_deltadft as dd
from ase_deltadft.core.frames import Frame
from ase_deltadft.engine.dft import DFTEngine, stock_method
from ase_deltadft.engine.molecule import molecule
from ase_deltadft.training.labelling.compute import estimate


def reference(atoms, xc, basis, ecp=None):
    mol = gto.M(atom=list(zip(atoms.symbols, atoms.positions, strict=True)), basis=basis, ecp=ecp or {}, verbose=0)
    return dft.RKS(mol, xc=xc)


@pytest.mark.parametrize(
    "spelling, in_pyscf",
    [
        *((name, "b3lyp-d3bj") for name in ("B3LYP-D3BJ", "B3LYP-D3(BJ)", "b3lyp d3bj", "B3LYP-GD3BJ", "B3LYP+D3-BJ")),
        *((name, "pbe-d3zero") for name in ("PBE-D3", "PBE-D3(0)")),
        ("PBE-D4", "pbe-d4"),
        ("BLYP-D3M(BJ)", "blyp-d3bjm"),
        ("M06-2X-D3", "m062x-d3zero"),
        ("ωB97X-D3(BJ)", "wb97x-d3bj"),
        ("wB97M-D4", "wb97m-d4"),
    ],
)
def test_the_usual_spellings_of_a_dispersion_correction(spelling, in_pyscf):
    atoms, level = named_molecule("C2H6"), dd.DFTLevel(method=spelling)
    method, expected = (
        stock_method(molecule(atoms.numbers, atoms.positions, level), level),
        reference(atoms, in_pyscf, "sto-3g"),
    )
    assert method.get_dispersion() == pytest.approx(expected.get_dispersion(), rel=1e-8) and method.get_dispersion() < 0
    assert dft.libxc.parse_xc(method.xc) == dft.libxc.parse_xc(in_pyscf) and not method.do_nlc()


@pytest.mark.parametrize(
    "name, level, xc, ecp",
    [
        ("H2O", "PBE-D3(BJ)/6-31G", "pbe-d3bj", None),
        ("H2O", "B3LYP-D4/6-31G", "b3lyp-d4", None),
        ("H2O", "r2SCAN-3c/def2-mTZVPP", "r2scan-3c", None),
        ("H2O", "B97-3c/def2-mTZVP", "b97-3c", None),
        ("HCl", "PBE/LANL2DZ", "pbe", {"Cl": "lanl2dz"}),
        ("HCl", "PBE0/ccECP-cc-pVDZ", "pbe0", "ccecp"),
    ],
)
def test_energy_forces_and_dipole_are_stock_pyscfs(name, level, xc, ecp):
    atoms, level = named_molecule(name), dd.DFTLevel.parse(level, grid=2, auxbasis="def2-universal-jkfit")
    result = DFTEngine(level).run(atoms.numbers, atoms.positions)
    expected = reference(atoms, xc, level.basis, ecp).density_fit(level.auxbasis)
    expected.grids.level = 2
    assert result.energy / units.Hartree == pytest.approx(expected.kernel(), abs=1e-7)
    gradient = expected.nuc_grad_method().set(grid_response=True).kernel()
    assert result.forces == pytest.approx(-gradient * units.Hartree / units.Bohr, abs=3e-4)
    assert result.dipole == pytest.approx(expected.dip_moment(verbose=0) * units.Debye, abs=1e-4)
    assert (result.density is None) == bool(ecp)


@pytest.mark.parametrize(
    "level, cause",
    [
        ("wB97X-D/def2-SVP", "older dispersion term"),
        ("wB97XD/def2-SVP", "older dispersion term"),
        ("B97-D/def2-SVP", "older dispersion term"),
        ("M06-2X-D3(BJ)/def2-SVP", "no parameters"),
        ("PBE-D3(XY)/def2-SVP", "is unknown"),
        ("PBEE-D3/def2-SVP", "no functional"),
        ("SCANL/def2-SVP", "Laplacian"),
        ("PBEh-3c/def2-SVP", "composite methods"),
        ("r2SCAN-3c/def2-SVP", "def2-mTZVPP"),
        ("PBE/gth-dzvp", "no core potential"),
        ("PBE/def2-universal-jfit", "no core potential"),
        ("PBE@SAD/LANL2DZ", "all-electron"),
    ],
)
def test_a_level_that_cannot_run_is_refused_before_any_scf(level, cause):
    atoms = named_molecule("HCl")
    with pytest.raises(dd.LevelError, match=cause):
        estimate([Frame(atoms.numbers, atoms.positions)], dd.DFTLevel.parse(level), dd.Workers())
