"""No output takes the place of a file that the user would miss."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import joblib
import pytest
from ase import units
from ase.build import molecule
from ase.md.verlet import VelocityVerlet

import ase_deltadft as dd
from ase_deltadft.core.files import sole_writer
from ase_deltadft.core.frames import Frame
from ase_deltadft.io.dataset import Theory
from ase_deltadft.io.outputs import DATA_SET, check_output, check_report_folder
from ase_deltadft.model.replacement import bundle_kind


def frames_of(*names):
    return [Frame(atoms.numbers, atoms.positions) for atoms in map(molecule, names)]


def folder_contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".lock"}


@pytest.fixture
def users_files(water):
    """One file of each kind that a command could be pointed at by mistake."""
    water.write("water.xyz")
    water.write("water.cube")
    dd.run_md("water", None, "run.traj", method="direct", time_ps=0.01)
    water.calc = dd.DeltaDFT("water", "direct")
    water.get_forces()
    water.write("labels.xyz")
    with VelocityVerlet(water, 0.5 * units.fs, trajectory="ase.traj") as dynamics:
        dynamics.run(3)
    dd.DataSet("data.xyz").add(frames_of("H2O"), Theory())
    for name in ("notes.xyz", "notes.traj", "prices.csv", "photo.png", "settings.json"):
        Path(name).write_text("mine")
    Path("folder.xyz").mkdir()
    return folder_contents()


@pytest.mark.parametrize(
    "command, cause",
    [
        ("optimize water water.xyz -o ./water.xyz", "an input"),
        ("optimize water -o run.traj", "holds an MD run"),
        ("optimize water -o settings.json", "not a file of structures"),
        ("optimize water -o folder.xyz", "a folder"),
        ("conformers water -o ase.traj", "holds an MD run"),
        ("conformers water -o labels.xyz", "results of another calculation"),
        ("conformers water -o data.xyz", "a data set"),
        ("scan methanol -o notes.xyz", "not a file of structures"),
        ("scan methanol -o photo.xyz", "not a plot"),
        ("predict water water.xyz -o prices.csv", "not a table"),
        ("predict water water.xyz -o notes.xyz/out.xyz", "Cannot write"),
        (f"predict water water.xyz -o {'x' * 250}.xyz", "Cannot write"),
        ("md water -o ase.traj", "not a run of"),
        ("md water -o notes.traj", "not a trajectory"),
        ("md water -o photo.traj", "not a plot"),
        ("md water run.traj -o run.traj", "an input"),
        ("density water -o water.cube", "not a cube file of this program"),
    ],
    ids=lambda text: text[:45],
)
def test_a_command_refuses_before_any_work_and_changes_nothing(users_files, cli, monkeypatch, command, cause):
    monkeypatch.setattr(dd.DeltaDFT, "calculate", lambda *_: pytest.fail("The work began."))
    assert cause in cli(*command.split(), fails=True)
    assert folder_contents() == users_files


@pytest.mark.parametrize("name", ["out.xyz", "out.xyz.gz", "out.traj", "out.csv", "out.json", "new/out.pdb"])
def test_a_command_replaces_its_own_earlier_output(users_files, cli, name):
    for _ in range(2):
        assert f"Wrote {name}" in cli("predict", "water", "run.traj", "--mode", "direct", "-o", name)


def test_a_bundle_replaces_only_a_model_of_the_same_molecules():
    dd.Bundle.load("ethanol").save("old.joblib")
    joblib.dump({"weights": [1, 2, 3]}, "foreign.joblib")
    check_output("old.joblib", bundle_kind(frames_of("H2O", "CH3CH2OH"), 0, 0))
    for path, kind, cause in [
        ("old.joblib", bundle_kind(frames_of("H2O"), 0, 0), "another molecule, C2H6O"),
        ("old.joblib", bundle_kind(frames_of("CH3OCH3"), 0, 0), "another isomer"),
        ("old.joblib", bundle_kind(frames_of("CH3CH2OH"), 1, 1), "charge 0"),
        ("foreign.joblib", bundle_kind(frames_of("H2O"), 0, 0), "not a bundle"),
    ]:
        with pytest.raises(dd.BundleError, match=cause):
            check_output(path, kind)


def test_a_data_set_is_added_to_only_if_it_is_one():
    dd.DataSet("data.db").add(frames_of("H2O"), Theory())
    check_output("data.db", DATA_SET)
    Path("notes.db").write_text("notes")
    with closing(sqlite3.connect("addresses.db")) as database:
        database.execute("CREATE TABLE people (name)")
    for name in ("notes.db", "addresses.db"):
        with pytest.raises(dd.DataError, match="not a data set"):
            check_output(name, DATA_SET)
    Path("link.db").symlink_to("data.db")
    with pytest.raises(dd.OptionError, match="an input"):
        check_output("link.db", DATA_SET, [molecule("H2O"), None, Path("data.db")])


def test_a_check_leaves_nothing_behind_and_spares_another_report():
    check_report_folder("new/report")
    assert not list(Path().iterdir())
    Path("report.html").write_text("<title>My thesis</title>")
    with pytest.raises(dd.DataError, match="not a report"):
        check_report_folder(".")


def test_a_lock_holds_against_another_process_and_ends_when_that_is_killed():
    code = "from ase_deltadft.core.files import sole_writer\nwith sole_writer('run.traj'): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(dd.DataError, match="Another job"), sole_writer("run.traj"):
            pass
        holder.kill()
        with sole_writer("run.traj", wait=True):
            assert holder.wait(10) != 0
