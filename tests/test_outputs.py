"""No output takes the place of a file that the user would miss."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import joblib
import pytest
from ase.build import molecule

import ase_deltadft as dd
from ase_deltadft.data.dataset import Theory
from ase_deltadft.data.frames import Frame
from ase_deltadft.data.outputs import DATA_SET, check_output, check_report_folder
from ase_deltadft.files import sole_writer
from ase_deltadft.model.replacement import bundle_kind


def frames_of(*names):
    return [Frame(atoms.numbers, atoms.positions) for atoms in map(molecule, names)]


def folder_contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".lock"}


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
    code = "from ase_deltadft.files import sole_writer\nwith sole_writer('run.traj'): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(dd.DataError, match="Another job"), sole_writer("run.traj"):
            pass
        holder.kill()
        with sole_writer("run.traj", wait=True):
            assert holder.wait(10) != 0
