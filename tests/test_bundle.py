import os
import pickle
import shutil
from pathlib import Path

import joblib
import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

import ase_deltadft as dd
from ase_deltadft.model import storage

STORED = ROOT / "tests/data"
STORED_LABELS = ("dft_energy", "dft_forces", "dft_dipole", "density", "hf_energy", "cc_energy")


def direct(model, atoms):
    return dd.DeltaDFT(model, "direct").get_potential_energy(atoms)


def test_a_saved_bundle_is_the_same_model_and_plain_joblib(water_bundle, water):
    water_bundle.save("copy.joblib")
    loaded = dd.Bundle.load(Path("copy.joblib"))
    assert direct(loaded, water) == direct(water_bundle, water)
    assert (loaded.formulas, loaded.charge, loaded.spin, loaded.cc.name) == (["H2O"], 0, 0, "CCSD(T)/aug-cc-pVTZ")
    assert {type(value) for value in joblib.load("copy.joblib").values()} == {str, int, bytes}


@pytest.mark.parametrize("representation", ["atomic", "fourier"])
def test_files_of_format_1_open_whole(representation):
    """These files are never rewritten. A change of format needs a new version, a migration and a new file."""
    frames = dd.DataSet(STORED / "water-1.db").frames()
    assert len(frames) == 16 and all(getattr(frame, name) is not None for frame in frames for name in STORED_LABELS)
    bundle = dd.Bundle.load(STORED / f"water-{representation}-1.joblib")
    for frame in frames:
        atoms = frame.to_atoms()
        atoms.calc = dd.DeltaDFT(bundle, "direct")
        assert atoms.get_potential_energy() == pytest.approx(frame.cc_energy, abs=5e-3)
        assert atoms.get_dipole_moment() == pytest.approx(frame.dft_dipole, abs=2e-3)


def test_a_released_data_set_takes_new_labels_and_keeps_its_own():
    before = dd.DataSet(shutil.copy(STORED / "water-1.db", "water.db")).frames()
    assert dd.label("water.db").mp2 == sum(not frame.test for frame in before)
    for old, new in zip(before, dd.DataSet("water.db").frames(), strict=True):
        assert all(np.array_equal(getattr(old, name), getattr(new, name)) for name in STORED_LABELS)


@pytest.mark.parametrize("representation", ["atomic", "fourier"])
def test_new_bundles_have_the_layout_of_their_format_version(representation):
    dd.train(STORED / "water-1.db", "new.joblib", representation=representation)
    old, new = storage.read(STORED / f"water-{representation}-1.joblib"), storage.read(Path("new.joblib"))
    assert storage.FORMAT_VERSION == 1
    assert {name: array.ndim for name, array in new[1].items()} == {name: array.ndim for name, array in old[1].items()}
    for part in (lambda m: m, lambda m: m["molecules"][0], lambda m: m["uncertainty"], lambda m: m["dft"]):
        assert part(new[0]).keys() == part(old[0]).keys()


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7))
def test_a_flipped_bit_or_a_cut_is_noticed(place, bit):
    content = bytearray((STORED / "water-atomic-1.joblib").read_bytes())
    index = 200 + int(place * (len(content) - 400))
    Path("cut.joblib").write_bytes(content[:index])
    content[index] ^= 1 << bit
    Path("flipped.joblib").write_bytes(content)
    for name in ("cut.joblib", "flipped.joblib"):
        with pytest.raises(dd.BundleError, match="damaged"):
            dd.Bundle.load(name)


def test_loading_runs_no_code():
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    Path("model.joblib").write_bytes(pickle.dumps({"format": storage.FORMAT, "arrays": Payload()}))
    with pytest.raises(dd.BundleError, match="not an ase_deltadft bundle"):
        dd.Bundle.load("model.joblib")
    assert not Path("ran").exists()


def test_foreign_newer_and_missing_bundles():
    joblib.dump({"weights": np.ones(3)}, "foreign.joblib")
    joblib.dump(joblib.load(STORED / "water-atomic-1.joblib") | {"version": 99}, "newer.joblib")
    for name, cause in (("foreign.joblib", "not an ase_deltadft"), ("newer.joblib", "Upgrade"), ("watr", "'water'")):
        with pytest.raises(dd.BundleError, match=cause):
            dd.Bundle.load(name)


def test_a_failed_save_keeps_the_old_file(water_bundle, monkeypatch):
    def full_disk(content, file, protocol):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    water_bundle.save("model.joblib")
    monkeypatch.setattr(joblib, "dump", full_disk)
    with pytest.raises(dd.BundleError, match="No space left"):
        water_bundle.save("model.joblib")
    assert list(Path().iterdir()) == [Path("model.joblib")] and dd.Bundle.load("model.joblib").formulas == ["H2O"]
