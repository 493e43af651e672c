import numpy as np
import pytest

import ase_deltadft as dd
from ase_deltadft.engine.dft import DFTEngine


@pytest.mark.parametrize("mode", ["direct", "correction", "delta"])
def test_a_batch_equals_single_calls_of_the_calculator(water, mode):
    batch = water.positions + np.random.default_rng(1).normal(0, 0.02, (2, 3, 3))
    prediction = dd.DeltaDFT("water", mode).potential(water)(batch)
    water.calc = dd.DeltaDFT("water", mode)
    for positions, energy, forces in zip(batch, prediction.energy, prediction.forces, strict=True):
        water.positions = positions
        assert water.get_potential_energy() == pytest.approx(energy, abs=1e-5)
        assert water.get_forces() == pytest.approx(forces, abs=1e-3)


def test_each_replica_has_its_own_scf_history_and_is_run_only_when_it_moves(water, monkeypatch):
    engines, run = [], DFTEngine.run
    monkeypatch.setattr(DFTEngine, "run", lambda engine, *atoms: engines.append(engine) or run(engine, *atoms))
    calculator, batch = dd.DeltaDFT("water"), np.array([water.positions, 1.02 * water.positions])
    calculator.potential(water)(batch)
    batch[1] *= 1.001
    calculator.potential(water)(batch)
    assert calculator.dft_calls == 3 and engines[0] is not engines[1] is engines[2]
