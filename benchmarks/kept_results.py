"""Results of the engine for named structures, kept as JSON in benchmarks/labels so that each is computed once."""

import json
from concurrent.futures import as_completed
from dataclasses import asdict
from pathlib import Path

from ase_deltadft import CCLevel
from ase_deltadft.core.files import replacing
from ase_deltadft.core.results import Result
from ase_deltadft.engine.composite import plain_results
from ase_deltadft.training.labelling.workers import LocalWorkers


def add_worker_options(parser):
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--memory", type=float, default=18, help="GB for each job")


def results_by_name(structures, bases, filename, options):
    """For each structure's ``info["name"]``, its results by level, with all the terms of CCSD(T) in these bases."""
    path = Path(__file__).parent / "labels" / filename
    stored = json.loads(path.read_text()) if path.exists() else {}
    with LocalWorkers(options.jobs) as workers:
        futures = {}
        for atoms in sorted(structures, key=lambda atoms: -atoms.numbers.sum()):
            known, state = stored.setdefault(atoms.info["name"], {}), {"charge": int(atoms.info.get("charge", 0))}
            terms = dict.fromkeys(term for basis in bases for term in CCLevel(basis=basis, **state).terms)
            if missing := [term for term in terms if term.key not in known]:
                task = (plain_results, atoms.numbers, atoms.positions, missing)
                futures[workers.submit(*task, threads=1, memory_GB=options.memory)] = known
        for future in as_completed(futures):
            futures[future].update({key: asdict(result) for key, result in future.result().items()})
            with replacing(path) as draft:
                draft.write_text(json.dumps(stored, sort_keys=True))
    return {name: {key: Result(**result) for key, result in own.items()} for name, own in stored.items()}
