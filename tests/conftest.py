"""Shared models. Water runs on real PySCF; ethanol learns GFN2-xTB from GFN1-xTB, which takes seconds."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ase.build import molecule
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from tblite.ase import TBLite
from threadpoolctl import threadpool_limits

import ase_deltadft as dd
from ase_deltadft.cli import main
from ase_deltadft.io.dataset import Theory

ROOT = Path(__file__).parents[1]

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=20,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def xtb(method="GFN2-xTB"):
    return TBLite(method=method, verbosity=0, accuracy=0.01)


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """On systems this small, more threads only wait for each other."""
    import pyscf  # noqa: F401  (its libraries must be loaded to be limited)

    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def water_bundle():
    return dd.Bundle.load("water")


@pytest.fixture
def water(water_bundle):
    """A water molecule away from its minimum and from any symmetry."""
    atoms = water_bundle.minimum()
    atoms.positions += np.random.default_rng(0).normal(0, 0.03, (3, 3))
    return atoms


@pytest.fixture(scope="session")
def water_labels():
    """The shipped model's frames and theory. Each ``cc_energy`` is a bare number, which a test may change."""
    dataset = dd.DataSet(ROOT / "models/water.db")
    return [replace(frame, results={}) for frame in dataset.frames()[:400]], replace(dataset.theory, earlier=())


@pytest.fixture(scope="session")
def near_minimum(water_labels):
    """48 of them, with all labels."""
    return [frame for frame in water_labels[0][256:384] if frame.cc_energy is not None][:48]


@pytest.fixture(scope="session")
def ethanol_data(tmp_path_factory):
    dataset = dd.DataSet(tmp_path_factory.mktemp("ethanol") / "ethanol.db")
    dd.sample(molecule("CH3CH2OH"), dataset.path, frames=145, test_frames=20)
    dd.label(dataset.path, baseline=xtb("GFN1-xTB"), dft_level="GFN1-xTB")
    target = xtb()
    frames = [replace(frame, cc_energy=target.get_potential_energy(frame.to_atoms())) for frame in dataset.frames()]
    dataset.add(frames, Theory(cc=dd.CCLevel.parse("GFN2-xTB", program="external")))
    return dataset.path


@pytest.fixture(scope="session")
def ethanol_bundle(ethanol_data):
    return dd.train(ethanol_data, centres=1500)


@pytest.fixture
def ethanol(ethanol_bundle):
    atoms = ethanol_bundle.minimum()
    atoms.calc = dd.DeltaDFT(ethanol_bundle, baseline=xtb("GFN1-xTB"))
    return atoms


@pytest.fixture
def cli():
    """Runs a command, checks that it ends as expected and without a traceback, and returns what it printed."""

    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result.output

    return run
