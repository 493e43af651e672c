"""Among several keys or columns the declared method's is taken, and forces have a unit of their own."""

import uuid
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import units
from hypothesis import given
from hypothesis import strategies as st

import ase_deltadft as dd
from ase_deltadft.core.units import KCAL_MOL, force_factor
from ase_deltadft.io.readers.choosing import Wanted
from ase_deltadft.io.readers.labels import stored_dft
from ase_deltadft.io.readers.table import read_table

CC, DFT = "CCSD(T)/aug-cc-pVTZ", "PBE/def2-SVP"
ATOMIC_FORCE = units.Hartree / units.Bohr
ATOMS = "Properties=species:S:1:pos:R:3"


@pytest.fixture
def frames(water_labels):
    """With forces that are large enough to be checked."""
    return [f for f in water_labels[0] if f.cc_energy is not None and 1 < f.dft_forces.std() < 2][:4]


def write_xyz(frames, comment, *force_scales, energy_unit=1.0):
    lines = []
    for frame in frames:
        lines += ["3", comment.format(cc=frame.cc_energy / energy_unit, dft=frame.dft_energy / energy_unit)]
        columns = np.hstack([frame.positions, *(scale * frame.dft_forces for scale in force_scales)])
        lines += [
            f"{a.symbol} {' '.join(f'{x:.9f}' for x in row)}" for a, row in zip(frame.to_atoms(), columns, strict=True)
        ]
    Path("water.xyz").write_text("\n".join(lines))


def imported(source="water.xyz", **options):
    dataset = dd.DataSet(f"{uuid.uuid4().hex}.db")
    dd.import_data(source, dataset.path, **options)
    return dataset.frames()


@given(
    right=st.sampled_from(["CCSD(T)", "E_CCSD(T)", "E(CCSD(T))/Eh", "ccsd_t_energy", "CCSD(T)/aug-cc-pVTZ (hartree)"]),
    others=st.lists(st.sampled_from(["energy", "E_HF", "E", "CCSD", "MP2", "CCSD(T) corr", "W1"]), unique=True),
    place=st.integers(0, 7),
    separator=st.sampled_from(",;\t"),
)
def test_the_column_that_names_the_method_is_taken_wherever_it_is(right, others, place, separator):
    headings = [*others[:place], right, *others[place:]]
    rows = [[f"{-76.0 - 0.3 * (name == right) - 0.01 * row:.3f}" for name in headings] for row in range(2)]
    Path("energies.csv").write_text("\n".join(separator.join(row) for row in [headings, *rows]))
    assert list(read_table(Path("energies.csv"), Wanted(CC)).energies) == [-76.3, -76.31]


@pytest.mark.parametrize("headings", ["E_HF,energy", "energy,W1", "energy,energy", "E_HF,CCSD", "E_HF,angle"])
def test_no_column_is_taken_by_position_or_habit(headings):
    second = 104.5 if "angle" in headings else -76.3
    Path("energies.csv").write_text(f"{headings}\n-76.01,{second}\n-76.02,{second}\n")
    with pytest.raises(dd.DataError, match="--energy-key"):
        read_table(Path("energies.csv"), Wanted(CC))
    assert list(read_table(Path("energies.csv"), Wanted(CC, energy_key="2")).energies) == [second, second]


def test_headings_survive_an_empty_column_a_row_of_units_and_a_bad_first_row():
    Path("energies.csv").write_text("E_HF,CCSD(T)\n-76.01,\n-76.02,\n")
    with pytest.raises(dd.DataError, match="named 'e_hf'"):
        read_table(Path("energies.csv"), Wanted(CC))
    Path("energies.csv").write_text("E_HF,CCSD(T)\n(eV),(Eh)\n#DIV/0!,-76.31\n-2068.1,-76.32\n-2068.2,-76.33\n")
    table = read_table(Path("energies.csv"), Wanted(CC))
    assert (list(table.energies), table.unit) == ([-76.31, -76.32, -76.33], "hartree")


@pytest.mark.parametrize(
    "comment",
    [
        "energy={dft} ccsdt_energy={cc} energy_unit=eV",
        "HF energy = {dft} eV, CCSD(T) energy = {cc} eV",
        "e_pbe_hartree=-76.27 E(CCSD(T))={cc}eV",
        "energy={cc} free_energy={cc} energy_uncertainty=0.001 scf_cycles=9 force_unit=hartree/bohr units=eV",
    ],
)
def test_the_key_that_names_the_method_is_taken_with_its_own_unit(frames, comment):
    write_xyz(frames, comment)
    assert [f.cc_energy for f in imported(level=CC)] == pytest.approx([f.cc_energy for f in frames], abs=1e-6)


@pytest.mark.parametrize("comment", ["energy={dft} REF_energy={cc}", "mp2_energy={dft}", "E={dft} E={cc}"])
def test_no_key_is_taken_by_habit(frames, comment):
    write_xyz(frames, comment)
    with pytest.raises(dd.DataError, match="--energy-key"):
        imported(level=CC, energy_unit="eV")


def test_arrays_are_chosen_by_name_too(frames):
    cc, dft, forces = (
        np.array([getattr(f, name) for f in frames]) for name in ("cc_energy", "dft_energy", "dft_forces")
    )
    arrays = {"z": frames[0].numbers, "R": [f.positions for f in frames], "r_unit": "Ang", "e_unit": "eV"}
    np.savez("water.npz", **arrays, E=dft + 1, F=2 * forces, ccsdt_energies=cc, E_PBE=dft, pbe_gradient=-forces)
    first = imported("water.npz", level=CC, dft_level=DFT)[0]
    assert (first.cc_energy, first.dft_energy) == (cc[0], dft[0])
    assert first.dft_forces == pytest.approx(forces[0])


@pytest.mark.parametrize(
    "comment, scales",
    [
        (ATOMS + ":REF_forces:R:3 REF_energy={dft}", [1]),
        (ATOMS + ":dft_forces:R:3 energy={dft}", [1]),
        (ATOMS + ":forces:R:3:dft_forces:R:3 energy={cc} dft_energy={dft}", [2, 1]),
        (ATOMS + ":gradient:R:3 energy={dft}", [-1]),
        (ATOMS + ":forces:R:3 energy={dft} force_unit=Eh/a0", [1 / ATOMIC_FORCE]),
        ("{dft}", [1]),
    ],
)
def test_forces_are_stored_under_any_name(frames, comment, scales):
    write_xyz(frames, comment, *scales)
    assert imported(dft_level=DFT, energy_unit="eV")[0].dft_forces == pytest.approx(frames[0].dft_forces, abs=1e-6)


def test_forces_beside_hartree_and_angstrom_need_their_unit(frames):
    write_xyz(frames, ATOMS + ":forces:R:3 energy={dft}", 1 / ATOMIC_FORCE, energy_unit=units.Hartree)
    options = {"dft_level": DFT, "energy_unit": "hartree"}
    with pytest.raises(dd.DataError, match="does not state its force unit"):
        imported(**options)
    with pytest.raises(dd.DataError, match="--force-unit hartree/bohr"):
        imported(**options, force_unit="eV/Å")
    assert imported(**options, force_unit="au")[0].dft_forces == pytest.approx(frames[0].dft_forces, abs=1e-6)


def test_gradients_are_not_stored_as_forces(frames):
    write_xyz(frames, "{dft}", -1)
    with pytest.raises(dd.DataError, match="gradients"):
        imported(dft_level=DFT, energy_unit="eV")


def test_forces_are_never_left_out_in_silence(frames, caplog):
    write_xyz(frames, ATOMS + ":forces:R:3 energy={cc} dft_energy={dft}", 1)
    assert imported(dft_level=DFT, energy_unit="eV")[0].dft_forces is None
    assert "--force-key" in caplog.text
    assert imported(dft_level=DFT, energy_unit="eV", force_key="forces")[0].dft_forces is not None
    imported(level=CC, energy_unit="eV", energy_key="energy")
    assert "forces in water.xyz are left out" in caplog.text


def test_forces_are_stored_with_energies_from_a_table(frames):
    write_xyz(frames, "water", 1)
    np.savetxt("energies.txt", [f.dft_energy for f in frames])
    first = imported(dft_level=DFT, energy_unit="eV", energies="energies.txt")[0]
    assert first.dft_forces == pytest.approx(frames[0].dft_forces, abs=1e-6)


@pytest.mark.parametrize("note, unit", [("", 1.0), ("energy_unit=kcal/mol", KCAL_MOL)])
def test_stored_dft_results_are_read_as_import_reads_them(frames, note, unit):
    write_xyz(frames, ATOMS + ":forces:R:3 energy={dft} " + note, 1 / unit, energy_unit=unit)
    energies, forces = stored_dft(dd.read_structures("water.xyz"), DFT)
    assert energies == pytest.approx([f.dft_energy for f in frames], abs=1e-6)
    assert forces[1] == pytest.approx(frames[1].dft_forces, abs=1e-6)


def test_spellings_of_force_units():
    for name in ("kcal/mol/Ang", "kcal/(mol Å)", "kcal/mol per angstrom"):
        assert force_factor(name) == pytest.approx(KCAL_MOL)
    with pytest.raises(dd.OptionError, match="energy over a length"):
        force_factor("hartree")


def test_the_energies_of_an_md_run_are_imported_beside_its_other_keys(cli):
    cli("md", "water", "--method", "direct", "--time", 0.02, "-o", "run.traj")
    expected = [atoms.get_potential_energy() for atoms in ase.io.read("run.traj", ":")]
    stored = imported("run.traj", level=CC, test=True)
    assert [frame.cc_energy for frame in stored] == expected and all(frame.test for frame in stored)
