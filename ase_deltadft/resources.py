"""How much memory this process may use."""

from pathlib import Path

from .errors import ResourceError

_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> float:
    """Free memory in bytes, or a container's limit where that is lower."""
    import psutil

    limit = _CGROUP_LIMIT.read_text().strip() if _CGROUP_LIMIT.exists() else "max"
    return min(float(psutil.virtual_memory().available), float("inf" if limit == "max" else limit))


def require_memory(needed: float, job: str, remedy: str, limit_GB: float | None = None) -> None:
    """Refuse a job of ``needed`` bytes that would not fit."""
    have = available_memory() if limit_GB is None else limit_GB * 1e9
    if needed > have:
        raise ResourceError(
            f"{job} needs about {needed / 1e9:.2g} GB of memory, and {have / 1e9:.2g} GB is available. {remedy}"
        )
