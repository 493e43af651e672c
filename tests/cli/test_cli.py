import subprocess
import sys
from pathlib import Path

import ase.io
import pytest
from ase.build import molecule
from conftest import ROOT

import ase_deltadft as dd
from ase_deltadft.core.units import KCAL_MOL


def test_optimize_prints_geometry_and_energy(cli):
    printed = cli("optimize", "water", "-o", "water.xyz")
    relaxed = ase.io.read("water.xyz")
    assert f"{relaxed.get_distance(0, 1):.4f} Å" in printed and f"{relaxed.get_potential_energy():.6f} eV" in printed
    assert "CCSD(T)/CBS itself is typically" in printed


@pytest.mark.slow
def test_the_readmes_first_command_finds_anti_and_gauche(cli):
    assert "deltadft conformers ethanol" in (ROOT / "README.md").read_text(encoding="utf-8")
    cli("conformers", "ethanol", "-o", "found.xyz")
    anti, gauche = (conformer.info for conformer in ase.io.read("found.xyz", ":"))
    assert (anti["degeneracy"], gauche["degeneracy"]) == (1, 2)
    assert gauche["relative_energy"] / KCAL_MOL == pytest.approx(0.12, abs=0.05)  # experiment


def test_a_smiles_is_sampled_and_conformers_are_written_as_sdf(cli):
    cli("sample", "--smiles", "[OH-]", "-o", "ion.db", "--frames", 5, "--test-frames", 0)
    assert dd.DataSet("ion.db").theory.charge == -1
    for _ in range(2):  # the second run replaces the first one's file
        cli("conformers", "ethanol", "--mode", "direct", "-o", "found.sdf")
    assert [atoms.get_chemical_formula() for atoms in dd.read_structures("found.sdf")] == ["C2H6O"] * 2


@pytest.mark.slow
def test_from_a_structure_to_a_scored_model(cli):
    molecule("H2O").write("water.xyz")
    assert "Added 17 frames" in cli("sample", "water.xyz", "-o", "water.db", "--frames", 14, "--test-frames", 3)
    levels = ["--dft-level", "PBE/sto-3g", "--cc-level", "CCSD(T)/sto-3g"]
    assert "estimated time" in cli("label", "water.db", "--cc", 10, "--cc-test", 3, *levels)
    assert "14 training frames, 14 with DFT and 10 with" in cli("info", "water.db")
    assert "Wrote 4 frames" in cli("export", "water.db", "-o", "rest.xyz")
    for representation in ("atomic", "fourier"):
        cli("train", "water.db", "-o", "water.joblib", "--representation", representation)
        assert representation in cli("info", "water.joblib")
        assert "3 unseen frames" in cli("evaluate", "water.joblib", "water.db")


def test_jobs_write_their_files(cli):
    assert "methanol" in cli("info")
    cli("md", "methanol", "--method", "direct", "--time", 0.05, "--nve")
    assert "going on from step 100" in cli("md", "methanol", "--method", "direct", "--time", 0.1, "--nve")
    assert "100.0%" in cli("conformers", "methanol", "--mode", "direct", "-o", "conformers.xyz")
    cli("scan", "methanol", "--mode", "direct", "--step", 60)
    cli("predict", "methanol", "md.traj", "--mode", "direct", "-o", "energies.csv")
    cli("density", "water", "--spacing", 0.4)
    assert len(Path("energies.csv").read_text().splitlines()) == 22
    assert all(Path(name).stat().st_size for name in ("md.png", "scan.png", "conformers.xyz", "density.cube"))


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["optimize", "wter"], "Did you mean 'water'"),
        (["optimize", "water", "missing.xyz"], "no file missing.xyz"),
        (["optimize", "water", "ammonia.xyz"], "is H3N"),
        (["optimize", "ammonia.xyz"], "not an ase_deltadft bundle"),
        (["optimize", "water", "far.xyz", "--mode", "direct"], "saved in deltadft.uncertain.xyz"),
        (["optimize", "water", "-o", "result.foo"], "End the name"),
        (["label", "ammonia.xyz"], "not a data set"),
        (["train", "missing.db", "-o", "model.joblib"], "no data set"),
        (["md", "water", "--timestep", 4.5], "resonance"),
        (["predict", "water", "far.xyz", "-o", "far.xyz"], "would be lost"),
        (["build", "ammonia.xyz", "-o", "model.joblib", "--cc-level", "CCSD(T)/cc-pVQQ"], "no basis set"),
        (["build", "ammonia.xyz", "-o", "same.db"], "three names"),
        (["build", "--smiles", "[Na]Cl", "-o", "model.joblib"], "not Na. Name a plain level"),
        (["sample", "ammonia.xyz", "-o", "far.xyz"], "not a data set"),
        (["sample", "ammonia.xyz", "-o", "data.db", "--charge", 1], "--spin 1"),
    ],
)
def test_errors_are_one_clear_line(cli, arguments, cause):
    far = molecule("H2O")
    far.set_distance(0, 1, 2.5, fix=0)
    far.write("far.xyz")
    molecule("NH3").write("ammonia.xyz")
    printed = cli(*arguments, fails=True)
    assert cause in printed and len(printed.splitlines()) == 1


def test_the_direct_mode_imports_nothing_heavy():
    code = (
        "import sys, ase_deltadft as dd; c = dd.DeltaDFT('water', 'direct'); c.get_forces(c.bundle.minimum());"
        "print(*{'pyscf', 'sklearn', 'matplotlib', 'networkx', 'joblib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_the_help_cuts_no_summary_short(cli):
    assert "..." not in cli("--help").split("Commands:")[1]
