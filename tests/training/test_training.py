import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from scipy.stats import ortho_group

import ase_deltadft as dd
from ase_deltadft.core.frames import Frame
from ase_deltadft.training.evaluation.scores import errors
from ase_deltadft.training.labelling.select import pick_frames
from ase_deltadft.training.train import train_frames


def mae(bundle, frames):
    return {mode: np.abs(error).mean() for mode, (error, _) in errors(bundle, frames, shift=False).items()}


def fit(frames, theory, **options):
    return train_frames(frames, theory, energies_only=True, **options)


@pytest.mark.parametrize("name", list(dd.shipped_models()))
def test_shipped_models_on_their_test_frames(name):
    path = dd.shipped_models()[name]
    result = dd.evaluate(name, ROOT / "models" / f"{name}.db")
    assert result["unseen"] and path.stat().st_size < 5e6
    delta, direct = (result["errors"][mode]["mae"] for mode in ("delta", "direct"))
    assert delta < 0.05 and direct < 0.1
    page = (ROOT / "docs/models.md").read_text(encoding="utf-8")
    (card,) = (line.split("|")[3:-1] for line in page.splitlines() if line.startswith(f"| `{name}`"))
    assert list(map(int, card[:3])) == [result["model"]["dft_labels"], result["model"]["cc_labels"], result["frames"]]
    assert list(map(float, card[-2:])) == pytest.approx([delta, direct], abs=1e-3)


def test_ten_frames_are_enough_and_more_are_better(near_minimum, water_labels):
    few, more = (mae(fit(near_minimum[:n], water_labels[1]), near_minimum[32:]) for n in (10, 32))
    assert more["delta"] < few["delta"] < few["dft"] / 10
    assert more["direct"] < few["direct"] < few["dft"] / 5


def test_dft_frames_without_forces_or_densities_still_train(near_minimum, water_labels):
    bare = [Frame(f.numbers, f.positions, dft_energy=f.dft_energy, cc_energy=f.cc_energy) for f in near_minimum]
    for frames in (bare[:32], bare[:16] + near_minimum[16:32]):
        assert mae(train_frames(frames, water_labels[1]), near_minimum[32:])["direct"] < 0.2


def test_mp2_labels_stand_in_for_coupled_cluster_ones_even_if_a_few_are_missing():
    dataset = dd.DataSet(ROOT / "models/methanol.db")
    training, test = ([replace(f, results={}) for f in dataset.frames() if f.test == kind] for kind in (False, True))
    labelled, others = ([f for f in training if (f.cc_energy is None) == bare] for bare in (False, True))
    frames = labelled[::6] + others[:60]

    def error(missing):
        bare = [replace(frame, mp2_energies=None, mp2_forces=None) for frame in frames[:missing]]
        return mae(fit(bare + frames[missing:], dataset.theory, centres=700), test + labelled[1::6])["delta"]

    assert max(error(0), error(3)) < 0.4 * error(len(frames))


def test_erratic_mp2_labels_are_not_followed(near_minimum, water_labels):
    """Half the frames are on another Hartree-Fock solution, which the correlation makes up for."""
    jump = np.array([1.2, -1.0, 0.0])
    frames = [replace(f, mp2_energies=f.mp2_energies + i % 2 * jump) for i, f in enumerate(near_minimum[:32])]
    assert mae(fit(frames, water_labels[1]), near_minimum[32:])["delta"] < 0.02


def test_copies_of_a_frame_never_straddle_a_split(near_minimum, water_labels):
    turn = ortho_group.rvs(3, random_state=0)
    copies = [Frame(f.numbers[::-1], f.positions[::-1] @ turn, dft_energy=f.dft_energy) for f in near_minimum[:20]]
    once, twice = fit(near_minimum[:20], water_labels[1]), fit(near_minimum[:20] + copies, water_labels[1])
    assert twice.validation == once.validation
    held = fit(near_minimum[:20] + [replace(frame, test=True) for frame in copies[:5]], water_labels[1])
    assert list(held.has_seen(near_minimum[:20])) == [False] * 5 + [True] * 15


def test_a_metric_is_learned_where_there_are_enough_frames(water_labels):
    bundle = fit(water_labels[0][:200], water_labels[1], centres=200)
    assert bundle.provenance["settings"]["metric"] == "learned"


def test_relative_energies_give_the_same_model(near_minimum, water_labels):
    shifted = [replace(frame, cc_energy=frame.cc_energy + 2077) for frame in near_minimum]
    expected = mae(fit(near_minimum[:30], water_labels[1]), near_minimum[30:])
    assert mae(fit(shifted[:30], water_labels[1]), shifted[30:]) == pytest.approx(expected, abs=1e-4)


def test_what_cannot_be_trained_says_why(near_minimum, water_labels):
    theory = water_labels[1]
    with pytest.raises(dd.ResourceError, match="needs about .* GB"):
        fit(near_minimum, theory, memory_GB=0.01)
    with pytest.raises(dd.DataError, match="deltadft label"):
        fit(near_minimum[:9], theory)
    with pytest.raises(dd.DataError, match="--cc"):
        fit([replace(frame, cc_energy=None) for frame in near_minimum], theory)
    with pytest.raises(dd.LevelError, match="Mixed levels"):
        fit([replace(f, cc_energy=f.cc_energy + 2 * (f.id % 4 == 0)) for f in near_minimum], theory)
    with pytest.raises(dd.DataError, match="hartree read as ev"):
        fit([replace(f, cc_energy=f.cc_energy / 27.2114) for f in near_minimum], theory)
    with pytest.raises(dd.OptionError, match="no option 'density'"):
        fit(near_minimum, theory, density="sad")


def test_training_never_overwrites_a_data_set(near_minimum, water_labels):
    dd.DataSet("water.db").add(near_minimum, water_labels[1])
    with pytest.raises(dd.BundleError, match="not a bundle"):
        dd.train("water.db", "water.db")
    assert len(dd.DataSet("water.db").frames()) == len(near_minimum)


def test_informative_picks_beat_random_ones(water_labels):
    pool = [frame for frame in water_labels[0] if frame.cc_energy is not None][:96]
    bare = [replace(frame, cc_energy=None) for frame in pool]

    def error(strategy, seed):
        picked = {frame.id for frame in pick_frames(bare, 20, np.random.default_rng(seed), strategy)}
        frames = [f if f.id in picked else other for f, other in zip(pool, bare, strict=True)]
        return mae(fit(frames, water_labels[1], centres=200), pool)["delta"]

    assert error("informative", 0) < np.mean([error("random", seed) for seed in range(3)])


def test_uncertainty_is_calibrated_on_unseen_frames(ethanol_data):
    dataset = dd.DataSet(ethanol_data)
    frames = [frame for frame in dataset.frames() if not frame.test]
    frames = [frames[i] for i in np.random.default_rng(0).permutation(len(frames))]
    error, deviation = errors(fit(frames[:95], dataset.theory, centres=600), frames[95:], shift=False)["direct"]
    assert np.mean(np.abs(error) < 2 * deviation) >= 0.85
    assert np.mean(np.abs(error) < 0.5 * deviation) < 0.75


def test_a_refit_of_water_is_no_surer_than_its_labels(water_labels):
    """Its errors are at the labels' numerical noise, which the posterior knows nothing of."""
    frames, theory = water_labels
    unseen = [frame for frame in frames if frame.cc_energy is not None][::3]
    error, deviation = errors(fit([f for f in frames if f not in unseen], theory), unseen, shift=False)["delta"]
    assert np.mean(np.abs(error) < 2 * deviation) >= 0.9 and np.mean(np.abs(error) < 0.5 * deviation) < 0.75


def test_the_report_is_one_page_and_keeps_users_text_as_text(near_minimum, water_labels):
    level = dd.CCLevel(method="<script>CC", basis="x", program="external")
    frames = near_minimum[:40] + [replace(frame, test=True) for frame in near_minimum[40:]]
    dd.DataSet("water.db").add(frames, replace(water_labels[1], cc=level))
    result = dd.evaluate(dd.train("water.db"), "water.db", report="report", md_ps=0.2)
    page = Path("report/report.html").read_text(encoding="utf-8")
    assert (
        page.count("data:image/png") == page.count("<img") == 4 and "<script>" not in page and "&lt;script&gt;" in page
    )
    assert json.loads(Path("report/report.json").read_text()) == result
    assert [point["cc_labels"] for point in result["learning_curve"]] == [10, 20, 40]
    assert result["frames"] == 8 and result["md"][0]["stopped"] is None


def test_evaluation_flags_seen_frames_and_other_programs(near_minimum, water_labels):
    theory = water_labels[1]
    dd.DataSet("seen.db").add(near_minimum[:5], theory)
    assert not dd.evaluate("water", "seen.db")["unseen"]
    shifted = [Frame(f.numbers, f.positions, cc_energy=f.cc_energy + 1) for f in water_labels[0][-4:]]
    dd.DataSet("orca.db").add(shifted, replace(theory, dft=None, cc=replace(theory.cc, program="external")))
    result = dd.evaluate("water", "orca.db")
    assert result["constant_removed"] and result["errors"]["delta"]["mae"] < 0.05
    dd.DataSet("other.db").add(shifted, replace(theory, cc=dd.CCLevel(basis="cc-pVDZ")))
    with pytest.raises(dd.LevelError, match="cc-pVDZ"):
        dd.evaluate("water", "other.db")
