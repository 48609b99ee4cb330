"""Default workers and memory under cgroup limits."""

import os
import resource

import psutil
import pytest

from dmspark.engine import ExecutionOptions, resources
from tests.engine.inputs import write_files

HOST_CPUS = 64
HOST_MEMORY = psutil.virtual_memory().total
LIMIT = 600 << 20

CGROUP_LAYOUTS = {
    "v2 container": ("0::/", {"cpu.max": "250000 100000", "memory.max": f"{LIMIT}"}, 3, LIMIT),
    "v2 limit on an ancestor": (
        "0::/pod/job",
        {
            "pod/cpu.max": "50000 100000",
            "pod/memory.max": f"{LIMIT}",
            "pod/job/cpu.max": "max 100000",
            "pod/job/memory.max": "max",
        },
        1,
        LIMIT,
    ),
    "v1 container mounted as the root": (
        "4:memory:/docker/id\n2:cpu,cpuacct:/docker/id\n0::/",
        {
            "cpu/cpu.cfs_quota_us": "400000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": f"{LIMIT}",
        },
        4,
        LIMIT,
    ),
    "v1 without limits": (
        "4:memory:/\n2:cpu:/",
        {
            "cpu/cpu.cfs_quota_us": "-1",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "9223372036854771712",
        },
        HOST_CPUS,
        HOST_MEMORY,
    ),
    "no cgroups": (None, {}, HOST_CPUS, HOST_MEMORY),
}


@pytest.mark.parametrize("layout", CGROUP_LAYOUTS)
def test_default_workers_and_memory_follow_the_cgroup(layout, tmp_path, monkeypatch):
    membership, limit_files, expected_workers, expected_memory = CGROUP_LAYOUTS[layout]
    write_files(tmp_path, limit_files | ({"membership": membership} if membership else {}))
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "CGROUP_MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(os, "process_cpu_count", lambda: HOST_CPUS)
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    for name in ("get_cpu_count", "get_memory_limit"):
        uncached = getattr(resources, name).__wrapped__
        monkeypatch.setattr(f"dmspark.engine.options.{name}", uncached)
    with ExecutionOptions().create_engine() as engine:
        assert engine.workers == expected_workers
        assert engine.memory == expected_memory // (2 * expected_workers)


def test_a_reservation_shrinks_only_under_an_address_space_limit(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (resource.RLIM_INFINITY,) * 2)
    assert resources.limit_reservation(1 << 30, 8) == 1 << 30
    free_bytes = 1 << 30
    limit = psutil.Process().memory_info().vms + free_bytes
    monkeypatch.setattr(resource, "getrlimit", lambda _: (limit, limit))
    assert resources.limit_reservation(1000, 8) == 1000
    assert 1000 < resources.limit_reservation(1 << 30, 8) < free_bytes // 8
