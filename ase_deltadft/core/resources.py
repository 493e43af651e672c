"""How much memory this process may use."""

from collections.abc import Iterator
from pathlib import Path

from .errors import ResourceError

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# By the controller's name, which is empty in cgroup v2: the file with a group's limit, and the entry of its
# memory.stat for what it uses. That leaves out cached files, which the kernel gives back.
_CGROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def _left_in_cgroups() -> Iterator[float]:
    """Under each limit of a container or batch job. SLURM sets its limit on a group above the process's own."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        (limit_file, used_entry), group = _CGROUP_FILES[controller], Path(name.lstrip("/"))
        for folder in (_CGROUP_ROOT / controller / level for level in (group, *group.parents)):
            if (folder / limit_file).exists() and (limit := (folder / limit_file).read_text().strip()) != "max":
                statistics = folder / "memory.stat"
                entries = dict(map(str.split, statistics.read_text().splitlines())) if statistics.exists() else {}
                yield float(limit) - float(entries.get(used_entry, 0))


def _left_under_ulimit() -> Iterator[float]:
    """Under ``ulimit -v`` and ``ulimit -d``, which only Linux enforces."""
    import psutil

    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield float(limit - size)


def available_memory() -> float:
    """Free memory in bytes, or what a container, a batch job or ``ulimit`` leaves where that is less."""
    import psutil

    return max(0.0, min([float(psutil.virtual_memory().available), *_left_in_cgroups(), *_left_under_ulimit()]))


def require_memory(needed: float, job: str, remedy: str, limit_GB: float | None = None) -> None:
    """Refuse a job of ``needed`` bytes that would not fit."""
    have = available_memory() if limit_GB is None else limit_GB * 1e9
    if needed > have:
        raise ResourceError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and {have / 1e9:,.1f} GB is available. {remedy}"
        )
