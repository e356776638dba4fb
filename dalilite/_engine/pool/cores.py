"""How many cores a process has to itself."""

import functools
import math
import operator
import os
from pathlib import Path, PurePosixPath

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_LOCAL_RANK_COUNTS = (
    "LOCAL_WORLD_SIZE",  # torchrun, Accelerate and DeepSpeed.
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_STEP_TASKS_PER_NODE",
)


def usable_cores() -> int:
    """The cores that this process may run on, within its share of the node and of any quota."""
    own = _allowed_cores(0)
    ranks = _local_ranks()
    # A launcher may have bound each rank to its own cores. The launcher's set is what all share.
    shared = max(own, _allowed_cores(os.getppid())) if ranks > 1 else own
    fair_share = int(min(shared, _quota_cores()) // ranks)
    return max(min(own, fair_share), 1)


def thread_count(num_threads: int | None) -> int:
    """A `num_threads` option, checked. None stands for all usable cores."""
    count = usable_cores() if num_threads is None else operator.index(num_threads)
    if count < 1:
        raise ValueError(f"expected at least one thread, got num_threads={num_threads}")
    return count


def _allowed_cores(process: int) -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(process))
    return os.cpu_count() or 1


def _local_ranks() -> int:
    """How many ranks of a distributed job run on this node."""
    names = list(_LOCAL_RANK_COUNTS)
    if os.environ.get("MASTER_ADDR") in ("localhost", "127.0.0.1", "::1"):
        names.append("WORLD_SIZE")  # Lightning's own launcher tells no more than that.
    for name in filter(os.environ.__contains__, names):
        # Slurm lists its nodes, as in "4(x2),3".
        count = os.environ[name].replace("(", ",").partition(",")[0]
        if count.isdecimal() and int(count) > 0:
            return int(count)
    return 1


@functools.cache
def _quota_cores() -> float:
    """The tightest CPU quota of this process's control group and its ancestors, rounded up."""
    quotas = [math.inf]
    for line in _words_of(_OWN_CGROUPS):
        # A line is "hierarchy:controllers:path". Under cgroup v2, it names no controllers.
        _, _, place = line.partition(":")
        controllers, _, path = place.partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (_CGROUPS / controllers / one for one in (group, *group.parents)):
            if controllers:
                limit = _words_of(folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us")
            else:
                limit = _words_of(folder / "cpu.max")
            if len(limit) == 2 and limit[0].isdecimal():  # No quota is "max", or -1.
                quota, period = map(int, limit)
                quotas.append(math.ceil(quota / period))
    return min(quotas)


def _words_of(*files: Path) -> list[str]:
    """The words of some files; none if a file is missing, as on other systems than Linux."""
    try:
        return [word for file in files for word in file.read_text().split()]
    except OSError:
        return []
