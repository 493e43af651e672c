import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import molecule
from ase.calculators.fd import calculate_numerical_forces
from ase.io.cube import write_cube
from conftest import ROOT, xtb
from hypothesis import given
from hypothesis import strategies as st
from pyscf.gto.ft_ao import ft_ao
from scipy.stats import ortho_group

import ase_deltadft as dd
from ase_deltadft.core.frames import Frame
from ase_deltadft.core.units import KCAL_MOL
from ase_deltadft.engine.atomic_densities import superposed
from ase_deltadft.engine.density import density_at
from ase_deltadft.engine.dft import DFTEngine
from ase_deltadft.engine.fourier_transform import FourierBasis, turned
from ase_deltadft.engine.molecule import DENSITY_BASIS, with_basis
from ase_deltadft.io.dataset import Theory
from ase_deltadft.model.fourier.scaffold import Scaffold
from ase_deltadft.training.evaluation.scores import errors
from ase_deltadft.training.train import train_frames

EXTERNAL = Theory(dft=dd.DFTLevel.parse("GFN1", program="external"), cc=dd.CCLevel.parse("GFN2", program="external"))


def fourier(frames, theory, **options):
    return train_frames(frames, theory, representation="fourier", energies_only=True, **options)


def mae(bundle, frames, mode):
    return np.abs(errors(bundle, frames, shift=False)[mode][0]).mean()


def shaken(name, count, size=0.03, seed=0):
    """Frames in random orientations and atom orders, with xTB energies and superposed atomic densities."""
    rng, base, low, high, frames = np.random.default_rng(seed), molecule(name), xtb("GFN1-xTB"), xtb(), []
    for _ in range(count):
        atoms = base[rng.permutation(len(base))]
        atoms.positions = (atoms.positions + rng.normal(0, size, (len(base), 3))) @ ortho_group.rvs(3, random_state=rng)
        low.reset(), high.reset()
        labels = {"dft_energy": low.get_potential_energy(atoms), "cc_energy": high.get_potential_energy(atoms)}
        frames.append(Frame(atoms.numbers, atoms.positions, density=superposed(atoms.numbers).sum(axis=0), **labels))
    return frames


@pytest.fixture(scope="module")
def bundle(near_minimum, water_labels):
    return fourier(near_minimum[:32], water_labels[1])


def test_it_agrees_with_the_plain_method(bundle, near_minimum):
    plain = runpy.run_path(ROOT / "benchmarks/plain_fourier.py")["PlainFourier"]
    for mode, label in (("direct", "cc_energy"), ("correction", "delta")):
        oracle, calculator = plain(bundle, near_minimum[:32], label), dd.DeltaDFT(bundle, mode)
        for frame in near_minimum[32:35]:
            energy, forces = oracle.energy_and_forces(frame.positions)
            assert calculator.get_potential_energy(frame.to_atoms()) == pytest.approx(energy, abs=1e-4)
            assert calculator.get_forces() == pytest.approx(forces, abs=3e-3)


def test_coefficients_equal_pyscfs_after_any_rotation(near_minimum):
    frame, turn, basis = near_minimum[0], ortho_group.rvs(3, random_state=1), FourierBasis(10.0)
    ours = basis(frame.numbers, frame.positions[None] @ turn, turned(frame.numbers, frame.density, turn)[None])
    waves = basis.indices[::50] * (2 * np.pi * units.Bohr / 10) @ turn.T
    valence = frame.density - superposed(frame.numbers)[0]
    expected = ft_ao(with_basis(frame.numbers, frame.positions, DENSITY_BASIS), waves) @ valence
    assert ours.view(complex)[0, ::50] == pytest.approx(expected * basis.fade[::50], abs=1e-6)


@pytest.mark.parametrize(
    "name, order",
    [("H2O", 4), ("CH3CH2OH", 2), ("C6H6", 24), ("NH3", 6), ("CH4", 24), ("C2H4", 8), ("CH3OH", 2), ("C5H5N", 4)],
)
def test_point_groups_of_noisy_frames(name, order):
    assert len(Scaffold.find(shaken(name, 8, 0.01)).operations) == order


@pytest.fixture(scope="module", params=["HF", "CO2", "C2H2", "H2CO", "NH3", "CH3OH"])
def small(request):
    return molecule(request.param), dd.DeltaDFT(
        fourier(shaken(request.param, 25), EXTERNAL), "direct", extrapolate=True
    )


@given(st.integers(0, 10**6).map(np.random.default_rng))
def test_linear_planar_and_solid_molecules_are_invariant_with_true_forces(small, rng):
    atoms, calculator = small[0].copy(), small[1]
    atoms.positions += rng.normal(0, 0.02, (len(atoms), 3))
    atoms.calc, order = calculator, rng.permutation(len(atoms))
    moved = Atoms(atoms.numbers[order], atoms.positions[order] @ ortho_group.rvs(3, random_state=rng) + 3)
    assert calculator.get_potential_energy(moved) == pytest.approx(atoms.get_potential_energy(), abs=2e-6)
    forces = atoms.get_forces()
    assert calculate_numerical_forces(atoms, 5e-4) == pytest.approx(forces, abs=3e-3)
    assert np.abs([forces.sum(axis=0), np.cross(atoms.positions, forces).sum(axis=0)]).max() < 1e-6


def test_an_exactly_linear_geometry_has_no_sideways_force():
    atoms = molecule("CO2")
    atoms.calc = dd.DeltaDFT(fourier(shaken("CO2", 25), EXTERNAL), "direct")
    assert atoms.get_forces()[:, :2] == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("density, limit", [("learned", 0.03), ("scf", 0.03), ("sad", 0.1)])
def test_the_three_density_inputs(near_minimum, water_labels, density, limit):
    fourier(near_minimum[:32], water_labels[1], density=density).save("model.joblib")
    assert mae(dd.Bundle.load("model.joblib"), near_minimum[32:36], "delta") < limit
    atoms = near_minimum[33].to_atoms()
    forces = dd.DeltaDFT("model.joblib", "correction").get_forces(atoms)
    assert forces == pytest.approx(dd.DeltaDFT("water", "correction").get_forces(atoms), abs=0.05)


def test_delta_sad_needs_no_scf(near_minimum, water_labels, monkeypatch):
    monkeypatch.delattr(DFTEngine, "_converge")
    engine = DFTEngine(dd.DFTLevel(method="PBE@SAD"))
    frames = [frame.with_dft(engine.run(frame.numbers, frame.positions)) for frame in near_minimum[:24]]
    calculator = dd.DeltaDFT(fourier(frames, replace(water_labels[1], dft=engine.level), density="sad"))
    frame = near_minimum[40]
    assert calculator.get_potential_energy(frame.to_atoms()) == pytest.approx(frame.cc_energy, abs=0.5 * KCAL_MOL)


def test_symmetry_helps(bundle, near_minimum, water_labels):
    without = fourier(near_minimum[:32], water_labels[1], symmetry=False)
    assert without.provenance["settings"]["operations"] == 1 and bundle.provenance["settings"]["operations"] == 4
    assert mae(bundle, near_minimum[32:], "direct") < mae(without, near_minimum[32:], "direct")


@pytest.mark.parametrize("length", [0.55, 1.6, 3.0, 20.0])
def test_far_from_the_data_both_representations_stop(bundle, water, length):
    water.set_distance(0, 1, length, fix=0)
    for model in (bundle, "water") if length > 2 else (bundle,):
        with pytest.raises(dd.ExtrapolationError):
            dd.DeltaDFT(model, "direct").get_potential_energy(water)


def test_densities_can_be_added_to_imported_dft_energies(near_minimum):
    bare = [
        Frame(f.numbers, f.positions, dft_energy=f.dft_energy + 9, cc_energy=f.cc_energy) for f in near_minimum[:10]
    ]
    dd.DataSet("own.db").add(bare, EXTERNAL)
    with pytest.raises(dd.DataError, match="--densities"):
        dd.train("own.db", representation="fourier")
    dd.label("own.db", densities=True)
    frame = dd.DataSet("own.db").frames()[3]
    assert frame.dft_energy == bare[3].dft_energy and frame.density == pytest.approx(near_minimum[3].density, abs=1e-3)


def test_respa_runs_on_it(bundle, water):
    water.calc = dd.DeltaDFT(bundle)
    start = water.get_total_energy()
    dd.RESPA(water).run(4)
    assert water.get_total_energy() == pytest.approx(start, abs=0.1 * KCAL_MOL) and water.get_kinetic_energy() > 0


@pytest.mark.parametrize(
    "options", [{}, {"representation": "fourier"}, {"representation": "fourier", "density_maps": "combined"}]
)
def test_several_molecules_in_one_bundle(options):
    names = ("CO2", "HCOOH")
    frames = [shaken(name, 50, 0.02) for name in names]
    bundle = train_frames(frames[0][:40] + frames[1][:40], EXTERNAL, **options)
    for own in frames:
        spread = np.std([frame.cc_energy for frame in own]) / KCAL_MOL
        assert mae(bundle, own[40:], "direct") < 0.5 * spread
    with pytest.raises(dd.OptionError, match="Name one"):
        bundle.minimum()


def on_grid(frame, origin, shape, spacing, valence):
    points = origin + spacing * np.indices(shape).reshape(3, -1).T
    density = frame.density - valence * superposed(frame.numbers)[0]
    return density_at(frame.numbers, frame.positions, density, points).reshape(shape) * units.Bohr**3


def bonding_missed(frame, other):
    """Outside the core, how much of the density's difference from superposed atoms another density gets wrong."""
    points = frame.positions[0] + np.random.default_rng(0).normal(0, 0.8, (3000, 3))
    points = points[np.linalg.norm(points - frame.positions[0], axis=1) > 0.5]
    gaps = (frame.density - n for n in (other, superposed(frame.numbers).sum(axis=0)))
    return np.divide(*(np.abs(density_at(frame.numbers, frame.positions, gap, points)).sum() for gap in gaps))


@pytest.mark.parametrize("valence", [False, True])
def test_own_dft_from_cube_files(near_minimum, valence):
    frames = near_minimum[:14]
    Path("cubes").mkdir()
    for index, frame in enumerate(frames):
        with Path(f"cubes/frame{index}.cube").open("w") as file:
            atoms = Atoms(frame.numbers, frame.positions, cell=[6.4] * 3)
            write_cube(file, atoms, on_grid(frame, -3.05, (32,) * 3, 0.2, valence), np.full(3, -3.05))
    for label, level in (("dft_energy", {"dft_level": "PBE/mine"}), ("cc_energy", {"level": "CCSD(T)/mine"})):
        np.savetxt("energies.txt", [getattr(frame, label) for frame in frames])
        dd.import_data("cubes", "own.db", energies="energies.txt", energy_unit="eV", **level)
    assert bonding_missed(frames[11], dd.DataSet("own.db").frames()[11].density) < 0.1
    assert mae(dd.train("own.db", representation="fourier"), near_minimum[30:], "delta") < 0.15


def test_densities_in_the_papers_folder(near_minimum):
    frame = replace(near_minimum[0], positions=near_minimum[0].positions + 10 * units.Bohr)
    values = on_grid(frame, 0.0, (100,) * 3, 0.2 * units.Bohr, valence=True)
    for axis in (2, 1, 0):
        waves = np.fft.rfft(values, axis=axis).take(range(25), axis)
        values = np.concatenate([waves.real, waves.imag], axis)
    Path("water").mkdir()
    for name, array in (
        ("structures", [frame.positions]),
        ("atom_types", frame.numbers),
        ("densities", [values.ravel()]),
    ):
        np.save(f"water/{name}.npy", array)
    dd.import_data("water", "own.db", length_unit="angstrom")
    assert bonding_missed(frame, dd.DataSet("own.db").frames()[0].density) < 0.3
