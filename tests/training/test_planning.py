"""The cost of a build comes first, and its limits hold."""

import time
from pathlib import Path

import pytest
from ase.build import molecule

import ase_deltadft as dd
from ase_deltadft.core.frames import Frame
from ase_deltadft.io.dataset import Theory
from ase_deltadft.training.labelling.compute import compute
from ase_deltadft.training.plan import Prices, more_labels

TWO_CORES = dd.Workers(jobs=2, memory_GB=2)


def test_a_dry_run_prints_the_plan_and_writes_nothing(cli):
    printed = cli("build", "--smiles", "CO", "-o", "methanol.joblib", "--dry-run")
    assert all(word in printed for word in ("CCSD(T)/CBS", "from the limit", "MP2/haQZ", "minutes", "GB"))
    assert list(Path().iterdir()) == []


def test_a_plan_is_cut_down_to_the_hours_before_it_is_refused():
    options = {"structure": molecule("CH3CH2OH"), "output": "model.joblib", "dry_run": True, "workers": TWO_CORES}
    usual, short = dd.build(**options), dd.build(**options, hours=0.15)
    assert short.shortened and not usual.shortened and short.seconds <= 540 < usual.seconds
    assert short.frames < usual.frames and short.level == usual.level
    with pytest.raises(dd.ResourceError, match=r'(?s)--hours is 0.01.*"CCSD\(T\)/CBS-fast": about .* from the limit'):
        dd.build(**options, hours=0.01)


def test_what_cannot_fit_the_memory_is_refused_before_sampling():
    with pytest.raises(dd.ResourceError, match="GB of memory"):
        dd.build(molecule("C60"), "model.joblib")
    assert list(Path().iterdir()) == []


def test_refine_starts_no_labels_that_its_hours_cannot_hold():
    benzene, dataset = molecule("C6H6"), dd.DataSet("data.db")
    dataset.add([Frame(benzene.numbers, (1 + k / 500) * benzene.positions) for k in range(12)], Theory())
    with pytest.raises(dd.ResourceError, match="--hours is 0.1"):
        dd.refine("data.db", "model.joblib", hours=0.1, cc_level="CCSD(T)/cc-pVTZ", workers=TWO_CORES)
    assert dataset.theory.cc is None and all(frame.dft_energy is None for frame in dataset.frames())


def test_a_running_label_is_dropped_at_the_deadline():
    ethanol = molecule("CH3CH2OH")
    frames, level = [Frame(ethanol.numbers, ethanol.positions)], dd.CCLevel(basis="cc-pVTZ")
    assert list(compute(frames, level, dd.Workers(jobs=1), deadline=time.monotonic() + 1)) == []


def test_labels_go_to_the_term_that_removes_most_error_for_its_time():
    level = dd.CCLevel()
    cheap, dear, coupled_cluster = level.terms
    prices, have = (
        Prices(level, 9, 1.0, {cheap: 1.0, dear: 8.0, coupled_cluster: 8.0}, 1.0),
        dict.fromkeys(level.terms, 20),
    )
    errors, most = {cheap: 1.0, dear: 0.01, coupled_cluster: 1.0}, dict.fromkeys(level.terms, 1000)
    counts = more_labels(have, errors, 0.0, most, prices, 600)
    assert counts[cheap] > 2 * counts[coupled_cluster] > 4 * counts[dear] and 590 < prices.labels(counts, have) <= 600
    assert more_labels(have, errors, 2.0, most, prices, 600) == have
