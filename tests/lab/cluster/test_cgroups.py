from pathlib import Path

import pytest

from stoker_lab.cluster.cgroups import Cgroup, locate_cgroups
from stoker_lab.errors import LabError

HYBRID = """\
25 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw
30 24 0:26 / /sys/fs/cgroup ro shared:9 - tmpfs tmpfs ro,mode=755
31 30 0:27 / /sys/fs/cgroup/unified rw shared:10 - cgroup2 cgroup2 rw,nsdelegate
32 30 0:28 / /sys/fs/cgroup/systemd rw shared:11 - cgroup cgroup rw,xattr,name=systemd
33 30 0:29 / /sys/fs/cgroup/cpu,cpuacct rw shared:12 - cgroup cgroup rw,cpu,cpuacct
34 30 0:30 / /sys/fs/cgroup/cpuset rw shared:13 - cgroup cgroup rw,cpuset
"""


def test_hybrid_host_nests_lab_under_caller_in_each_hierarchy():
    membership = "4:rdma:/\n3:cpuset:/\n2:cpu,cpuacct:/a:b\n1:name=systemd:/user.slice\n0::/x\n"
    assert locate_cgroups("lab", HYBRID, membership) == [
        Cgroup(Path("/sys/fs/cgroup/systemd/user.slice/lab"), "name=systemd"),
        Cgroup(Path("/sys/fs/cgroup/cpu,cpuacct/a:b/lab"), "cpu,cpuacct"),
        Cgroup(Path("/sys/fs/cgroup/cpuset/lab"), "cpuset"),
    ]


def test_path_is_relative_to_mounted_subtree():
    mounts = "33 30 0:29 /box /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
    assert locate_cgroups("lab", mounts, "1:memory:/box/shell\n") == [
        Cgroup(Path("/sys/fs/cgroup/memory/shell/lab"), "memory")
    ]


def test_cgroup_v2_lab_is_child_of_root():
    mounts = "30 24 0:26 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"
    assert locate_cgroups("lab", mounts, "0::/user.slice/session-1.scope\n") == [
        Cgroup(Path("/sys/fs/cgroup/lab"), None)
    ]


def test_missing_cgroups_error_gives_mount_command():
    with pytest.raises(LabError, match="mount -t cgroup2"):
        locate_cgroups("lab", "25 1 8:1 / / rw - ext4 /dev/sda1 rw\n", "0::/\n")
