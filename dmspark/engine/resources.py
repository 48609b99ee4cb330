"""The CPUs and memory that this process may use, including the limits of its container."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
lazy import resource

# Executors import this module, and need not have psutil.
lazy import psutil

CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
#: The fraction of the free address space that one speculative allocation may reserve.
RESERVABLE_FRACTION = 0.125


@cache
def get_cpu_count() -> int:
    """Return the number of CPUs that the affinity mask and the cgroup CPU quota allow."""
    counts = [os.process_cpu_count() or 1]
    for directory in _list_cgroup_directories("cpu"):
        match _read_limits(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota.isdigit():
                counts.append(math.ceil(int(quota) / int(period)))
    return min(counts)


@cache
def get_memory_limit() -> int:
    """Return the minimum of the physical memory and the cgroup memory limits, in bytes."""
    limits = [psutil.virtual_memory().total]
    for directory in _list_cgroup_directories("memory"):
        fields = _read_limits(directory, "memory.max", "memory.high", "memory.limit_in_bytes")
        limits += [int(field) for field in fields if field.isdigit()]
    return min(limits)


def limit_reservation(element_count: int, element_bytes: int) -> int:
    """Reduce the initial capacity of a growable buffer to fit the free address space.

    Untouched pages cost nothing, unless RLIMIT_AS is set, as by `spark.executor.pyspark.memory`.
    """
    if sys.platform != "linux":
        return element_count
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit == resource.RLIM_INFINITY:
        return element_count
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    reservable_count = int((limit - used_bytes) * RESERVABLE_FRACTION) // element_bytes
    return min(element_count, max(reservable_count, 1))


def _list_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's cgroup and its ancestors, in cgroup v1 and v2.

    A container may mount its own cgroup as the root, so not all of them need exist.
    """
    with suppress(OSError):
        for line in CGROUP_MEMBERSHIP_FILE.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount_point = CGROUP_ROOT / controller if controllers else CGROUP_ROOT
                cgroup = PurePosixPath(path.lstrip("/"))
                yield from (mount_point / ancestor for ancestor in (cgroup, *cgroup.parents))


def _read_limits(directory: Path, *file_names: str) -> list[str]:
    """Return the fields of the files that exist. No limit is written as "max" or "-1"."""
    fields = []
    for file_name in file_names:
        with suppress(OSError):
            fields += (directory / file_name).read_text().split()
    return fields
