"""Jobs are sized to the memory that they may use, not to the machine's."""

import subprocess
import sys
from pathlib import Path

import pytest
from distributed import LocalCluster

import ase_deltadft as dd
from ase_deltadft.core import resources
from ase_deltadft.training.labelling.workers import dask_workers

SLURM_V2 = {
    "own": "0::/slurm/job_7/step_0/task_0",
    "slurm/job_7/step_0/task_0/memory.max": "max",
    "slurm/job_7/memory.max": "300000000",
    "slurm/job_7/memory.stat": "anon 100000000\nfile 150000000",
    "slurm/memory.max": "900000000",
}
SLURM_V1 = {
    "own": "5:cpu,cpuacct:/\n4:memory:/slurm/job_7/step_0",
    "memory/slurm/job_7/step_0/memory.limit_in_bytes": "9223372036854771712",
    "memory/slurm/job_7/memory.limit_in_bytes": "300000000",
    "memory/slurm/job_7/memory.stat": "rss 0\ntotal_rss 100000000",
}
CONTAINER = {"own": "4:memory:/docker/not-mounted-here", "memory/memory.limit_in_bytes": "200000000"}


@pytest.mark.parametrize("files", [SLURM_V2, SLURM_V1, CONTAINER])
def test_the_tightest_cgroup_counts(files, monkeypatch):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    monkeypatch.setattr(resources, "_OWN_CGROUPS", Path("own"))
    monkeypatch.setattr(resources, "_CGROUP_ROOT", Path())
    assert resources.available_memory() == 2e8


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces it.")
def test_ulimit_counts():
    code = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (400_000_000, 400_000_000));"
        "from ase_deltadft.core.resources import available_memory; print(available_memory())"
    )
    assert 2e8 < float(subprocess.check_output([sys.executable, "-c", code])) < 4e8


def test_running_out_of_memory_is_one_line(cli, monkeypatch):
    monkeypatch.setattr(dd.Bundle, "load", lambda model: bytearray(2**60))
    assert cli("optimize", "water", fails=True).startswith("Error: The job ran out of memory")


def test_dask_workers_that_would_be_killed_are_refused():
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(memory_limit="4GB", **options) as cluster:
        with pytest.raises(dd.ResourceError, match="--memory-limit"), dask_workers(cluster.scheduler_address, 30):
            pass
        with dask_workers(cluster.scheduler_address, 1) as executor:
            assert executor.submit(abs, -1).result() == 1
