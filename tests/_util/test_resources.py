"""ttalg respects the memory and CPU limits of its process."""

import subprocess
import sys

import pytest
from threadpoolctl import threadpool_limits

from ttalg._util import resources, threads
from ttalg._util.memory import require_memory

ALLOCATE_BEYOND_THE_ADDRESS_SPACE = """
import psutil, resource
from ttalg import TensorTrain

limit = psutil.Process().memory_info().vms + 2**28
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
TensorTrain.ones((2**13, 2**13)).full()
"""


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        pytest.param(
            "0::/jobs/7",
            {"jobs/memory.max": "1048576", "jobs/7/memory.max": "max", "jobs/7/cpu.max": "50000 100000"},
            id="version 2, limit on a parent",
        ),
        pytest.param(
            "0::/seen/from/outside",
            {"memory.max": "1048576\n", "cpu.max": "100000 100000\n"},
            id="version 2, group mounted as the root",
        ),
        pytest.param(
            "4:memory:/a\n2:cpu,cpuacct:/a",
            {
                "memory/a/memory.limit_in_bytes": "1048576",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/a/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/a/cpu.cfs_period_us": "100000",
            },
            id="version 1",
        ),
    ],
)
def test_cgroup_limits_are_respected(memberships, files, tmp_path, monkeypatch):
    """Each case grants one CPU and one MiB of memory."""
    (tmp_path / "memberships").write_text(memberships)
    for name, text in files.items():
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setattr(resources, "_CGROUP_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    # Bypass the caches, which hold the limits of the real process.
    monkeypatch.setattr(resources, "_memory_limit", resources._memory_limit.__wrapped__)
    monkeypatch.setattr(threads, "usable_cpus", resources.usable_cpus.__wrapped__)

    with threadpool_limits(2, "blas"):
        batch_sizes = threads.map_batches(len, range(100))
    assert batch_sizes == [100]
    require_memory(2**20, "This")
    with pytest.raises(MemoryError, match="This needs"):
        require_memory(2**20 + 1, "This")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces this limit.")
def test_a_limit_on_the_address_space_is_respected():
    command = [sys.executable, "-c", ALLOCATE_BEYOND_THE_ADDRESS_SPACE]
    process = subprocess.run(command, capture_output=True, text=True)
    assert "needs 0.5" in process.stderr
