"""What `predict` writes for frames that lie outside the training data, or that fail."""

import csv
from pathlib import Path

import ase.db
import ase.io
import numpy as np
import pytest

import ase_deltadft as dd
from ase_deltadft.core.units import KCAL_MOL
from ase_deltadft.engine.dft import DFTEngine

pytestmark = pytest.mark.filterwarnings("ignore::ase_deltadft.ExtrapolationWarning")


@pytest.fixture
def frames(water):
    """The second has a broken bond. They are in frames.xyz too."""
    frames = [water.copy() for _ in range(3)]
    frames[1].set_distance(0, 1, 2.3, fix=0)
    ase.io.write("frames.xyz", frames)
    return frames


def column(path, name):
    with Path(path).open(newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def marks(path):
    if path.endswith((".db", ".json")):
        return [row.outside for row in ase.db.connect(path).select()]
    if path.endswith((".xyz", ".traj")):
        return [atoms.info["outside"] for atoms in ase.io.read(path, ":")]
    return [cell == "True" for cell in column(path if path.endswith(".csv") else f"{path}.outside.csv", "outside")]


@pytest.mark.parametrize(
    "mode, name",
    [
        ("delta", "out.xyz"),
        ("correction", "out.csv"),
        *(("direct", f"out.{ending}") for ending in ("xyz", "traj", "csv", "db", "json", "pdb")),
    ],
)
def test_outside_is_marked_in_every_mode_and_format(frames, cli, mode, name):
    assert "1 of 3 results" in cli("predict", "water", "frames.xyz", "--mode", mode, "--extrapolate", "-o", name)
    assert marks(name) == [False, True, False]


def test_a_table_of_marks_does_not_outlive_its_frames(frames, cli):
    frames[0].write("inside.xyz")
    for source, marked in (("frames.xyz", True), ("inside.xyz", False)):
        cli("predict", "water", source, "--mode", "direct", "--extrapolate", "-o", "out.pdb")
        assert Path("out.pdb.outside.csv").exists() == marked


def test_the_error_bar_covers_the_wall(water):
    stack = np.array([water.positions * scale for scale in np.linspace(1, 3, 60)])
    learned = dd.DeltaDFT("water", "direct").learned(water)
    direct, correction = learned(stack), learned.of("correction")(stack)
    on_wall = direct.extrapolation_grade >= 3
    heights = direct.energy[on_wall] - learned.molecule.ceiling
    assert on_wall.any() and (direct.uncertainty[on_wall] >= np.maximum(heights, 1.0) - 1e-9).all()
    assert correction.uncertainty[on_wall].min() > 5 * KCAL_MOL


def test_an_unconverged_frame_is_named_and_costs_no_other(frames, cli, monkeypatch):
    run = DFTEngine.run

    def impatient(engine, numbers, positions):
        engine.max_cycles = 1 if np.linalg.norm(positions[1] - positions[0]) > 2 else 100
        return run(engine, numbers, positions)

    monkeypatch.setattr(DFTEngine, "run", impatient)
    assert "Error: Frame 2: The PBE" in cli("predict", "water", "frames.xyz", "-o", "out.csv", fails=True)
    assert column("out.csv", "frame") == ["0", "2"]
    expected = dd.predict("water", frames[0], mode="direct")[0].get_potential_energy()
    assert list(map(float, column("out.csv", "energy (eV)"))) == pytest.approx([expected] * 2, abs=0.01)


def test_frames_outside_stop_the_direct_mode_only_for_themselves(frames):
    with pytest.raises(dd.ExtrapolationError, match=r"Frame 2 \(and 1 more: 5\)") as caught:
        dd.predict("water", [*frames, *(atoms[::-1] for atoms in frames)], mode="direct")
    assert [atoms.info["input_index"] for atoms in caught.value.finished] == [0, 2, 3, 5]
    assert caught.value.atoms.positions == pytest.approx(frames[1].positions)
    assert "input_index" not in dd.predict("water", caught.value.finished, mode="direct")[0].info
