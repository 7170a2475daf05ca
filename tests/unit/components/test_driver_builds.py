from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.api.driver import Driver, DriverConfig
from stoker.api.parse import parse_spec
from stoker.api.rollout import Rollout, Window
from stoker.components.driver import builds
from stoker.components.driver.installer_pods import InstallerPod
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.gpu_pods import GPUPod
from stoker.fleet.disruption import maintenance_windows
from stoker.fleet.disruption.waits import find_endless_wait
from tests.support.rollout_simulation import GB10, H100, M4000, NEW, make_build

NVIDIA = "nvcr.io/nvidia/driver"


@pytest.mark.parametrize(
    ("driver", "node", "image", "module_type"),
    [
        ({}, {}, f"{NVIDIA}:{NEW}-ubuntu24.04", "Open"),
        ({}, {"pci_devices": [M4000, H100]}, f"{NVIDIA}:{NEW}-ubuntu24.04", "Proprietary"),
        ({"version": "550.54.15"}, {}, f"{NVIDIA}:550.54.15-ubuntu24.04", "Proprietary"),
        ({}, {"distribution": "rhel", "release": "9.4"}, f"{NVIDIA}:{NEW}-rhel9", "Open"),
        ({"version": "580"}, {}, f"{NVIDIA}:{builds.DEFAULT_VERSION}-ubuntu24.04", "Open"),
        (
            {"precompiled": True},
            {"secure_boot": True},
            f"{NVIDIA}:580-6.8.0-51-generic-ubuntu24.04",
            "Open",
        ),
        (
            {"image": "mine/driver:{branch}-{kernel}-{arch}"},
            {"distribution": "buildroot", "kernel": "6.6+/../evil@x"},
            "mine/driver:580-6.6__.._evil_x-amd64",
            "Open",
        ),
    ],
)
def test_build_selects_image_by_os_and_module_type_by_gpu(driver, node, image, module_type):
    build = make_build(driver, **node)

    assert (build.image, build.module_type) == (image, module_type)


@pytest.mark.parametrize(
    ("driver", "node", "reason", "expected_message"),
    [
        ({}, {"distribution": "buildroot", "release": "2025.02"}, "NoDriverImage", "buildroot"),
        ({}, {"secure_boot": True}, "SecureBootOn", "precompiled"),
        ({"version": "570"}, {}, "DriverVersionIncomplete", "580.95.05"),
        ({"version": "570.195.03"}, {"pci_devices": [GB10]}, "RecipeUnsuitable", "too old"),
        ({"version": "590.48.01"}, {"pci_devices": [M4000]}, "RecipeUnsuitable", "too new"),
        ({"module_type": "Proprietary"}, {"pci_devices": [GB10]}, "RecipeUnsuitable", "open"),
        ({}, {"pci_devices": [M4000, GB10]}, "RecipeUnsuitable", "GB10 GPUs need"),
        ({"rdma": "DMABuf"}, {"kernel": "5.4.0-90"}, "RecipeUnsuitable", "Linux 5.12"),
        (
            {"rdma": "DMABuf"},
            {"pci_devices": [M4000]},
            "RecipeUnsuitable",
            "DMA-BUF needs the open",
        ),
    ],
)
def test_incompatible_driver_is_rejected_before_install(driver, node, reason, expected_message):
    diagnostic = make_build(driver, **node)

    assert (diagnostic.reason.name, expected_message in diagnostic.message) == (reason, True)


def test_build_changes_only_with_settings_that_affect_driver():
    access = {"image_pull_secrets": ["a"], "proxy": {"no_proxy": "b"}, "ca_config_map": "c"}

    assert make_build({"access": access}) == make_build()
    assert make_build({"module_parameters": {"nvidia": ["a=1"]}}).revision != make_build().revision
    assert make_build({"precompiled": True}) == make_build(
        {"precompiled": True, "version": "580.1.1"}
    )
    assert (
        builds.resolve_target(Driver(version="570"), DriverConfig(version="570.1.2")).version
        == "570.1.2"
    )


def test_pool_overrides_only_driver_fields_that_it_sets():
    pool = {"name": "a", "nodeSelector": {"x": "y"}, "driver": {"precompiled": False}}
    pool["driver"]["access"] = {"proxy": {"noProxy": "here"}}
    driver = {"version": "580", "precompiled": True, "access": {"proxy": {"httpProxy": "http://p"}}}
    policy = EffectivePolicy(parse_spec({"driver": driver, "pools": [pool]}))

    inside, outside = policy.get_node_spec({"x": "y"}), policy.get_node_spec({"x": "z"})

    assert (inside.pool, inside.driver.version, inside.driver.precompiled) == ("a", "580", False)
    assert inside.driver.access.proxy.to_wire() == {"httpProxy": "http://p", "noProxy": "here"}
    assert (outside.pool, outside.driver.precompiled) == (None, True)


@pytest.mark.parametrize(
    ("now", "window_start"),
    [
        ("2026-03-28T20:59", "2026-03-28T21:00"),  # A Saturday, in winter time.
        ("2026-03-29T01:59", None),  # The clocks have gone forward.
        ("2026-03-29T02:00", "2026-04-04T20:00"),
    ],
)
def test_window_uses_wall_clock_and_spans_midnight(now, window_start):
    night = Window(days=["Sat"], start="22:00", end="04:00", time_zone="Europe/Berlin")

    actual = maintenance_windows.get_next_window_start([night], datetime.fromisoformat(f"{now}Z"))

    assert actual == (window_start and datetime.fromisoformat(f"{window_start}Z"))


clock_times = st.times().map(lambda time: f"{time:%H:%M}")


@given(
    clock_times,
    clock_times,
    st.sampled_from(["Mon", "Sun"]),
    st.datetimes(datetime(2026, 1, 1), datetime(2027, 1, 1)),
)
def test_closed_window_opens_at_reported_time_within_a_week(start, end, day, now):
    weekly, now = (
        [Window(days=[day], start=start, end=end, time_zone="Asia/Tokyo")],
        now.replace(tzinfo=UTC),
    )

    if window_start := maintenance_windows.get_next_window_start(weekly, now):
        assert now < window_start <= now + timedelta(days=7)
    assert maintenance_windows.get_next_window_start(weekly, window_start or now) is None


@pytest.mark.parametrize(
    ("restart", "metadata", "job"),
    [
        ("Always", {}, False),
        ("OnFailure", {}, True),
        ("Always", {"ownerReferences": []}, True),
        ("Always", {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, True),
    ],
)
def test_pod_is_job_if_eviction_would_lose_work(restart, metadata, job):
    gpu_container = {"resources": {"limits": {"nvidia.com/gpu": "1"}}}
    owned = {"namespace": "a", "name": "b", "uid": "c", "ownerReferences": [{"controller": True}]}
    pod = {"metadata": owned | metadata, "spec": {"restartPolicy": restart, "containers": [{}]}}
    assert GPUPod.from_object(pod) is None

    pod["spec"]["initContainers"] = [gpu_container]

    assert GPUPod.from_object(pod).is_job is job


@pytest.mark.parametrize(
    ("value", "age_seconds", "expected_job"),
    [
        ("48h", 172799, True),
        ("48h", 172800, False),
        ("1h30m", 5399, True),
        ("+1.5h", 5400, False),
        ("90000ms", 89, True),
        ("48h", None, True),
        ("true", 10**9, True),
        *((value, 0, False) for value in ("false", "2d", "-1h", "0s", "48", "9" * 400 + "h")),
    ],
)
def test_do_not_disrupt_duration_protects_a_pod_from_its_start_time(
    value, age_seconds, expected_job
):
    now = datetime(2026, 1, 1, tzinfo=UTC)
    metadata = {
        "namespace": "a",
        "name": "b",
        "uid": "c",
        "ownerReferences": [{"controller": True}],
    }
    container = {"resources": {"limits": {"nvidia.com/gpu": "1"}}}
    pod = {
        "metadata": metadata | {"annotations": {"karpenter.sh/do-not-disrupt": value}},
        "spec": {"restartPolicy": "Always", "containers": [container]},
    }
    if age_seconds is not None:
        pod["status"] = {"startTime": (now - timedelta(seconds=age_seconds)).isoformat()}

    assert GPUPod.from_object(pod).expire_deadlines(now).is_job is expected_job


def make_installer_pod(state, last_exit=None, restarts=0, init_finished_at="2026-01-01T10:00:00Z"):
    init_state = (
        {"terminated": {"finishedAt": init_finished_at}} if init_finished_at else {"running": {}}
    )
    main = {"name": "driver", "image": "d:1", "state": state, "restartCount": restarts}
    status = {
        "initContainerStatuses": [{"state": init_state}],
        "containerStatuses": [main | {"lastState": {"terminated": last_exit} if last_exit else {}}],
    }
    metadata = {"name": "p", "uid": "u", "labels": {"stoker.dev/driver": "r"}}
    spec = {"nodeName": "n", "containers": [{"name": "driver"}]}
    return InstallerPod.from_object({"metadata": metadata, "spec": spec, "status": status})


def test_installer_fails_on_second_exit_and_quotes_error():
    log = "Installing...\nERROR: no compiler\nUnloading..."
    exit_ = {"exitCode": 1, "finishedAt": "2026-01-01T11:00:00Z", "message": log}
    backing_off, running = {"waiting": {"reason": "CrashLoopBackOff"}}, {"running": {}}

    assert make_installer_pod(backing_off, exit_).error is None
    assert make_installer_pod(running, exit_, restarts=1).error is None
    assert make_installer_pod(backing_off, exit_, 1).error.detail.endswith(
        "says: ERROR: no compiler"
    )
    assert make_installer_pod(running, exit_, 2).is_crashing
    for since_reboot in (None, "2026-01-01T12:00:00Z"):
        assert make_installer_pod(running, exit_, 5, init_finished_at=since_reboot).error is None


@pytest.mark.parametrize(
    ("restart_policy", "age_seconds", "is_endless"),
    [("Never", 29, False), ("Never", 30, True), ("Always", 0, True)],
)
def test_new_bare_pod_does_not_block_drain(restart_policy, age_seconds, is_endless):
    scheduled_at = "2026-12-01T09:00:00Z"
    container = {"resources": {"limits": {"nvidia.com/gpu": "1"}}}
    pod = {
        "metadata": {"namespace": "ml", "name": "task", "uid": "1"},
        "spec": {"restartPolicy": restart_policy, "containers": [container]},
        "status": {"conditions": [{"type": "PodScheduled", "lastTransitionTime": scheduled_at}]},
    }
    now = datetime.fromisoformat(scheduled_at) + timedelta(seconds=age_seconds)

    diagnostic = find_endless_wait([GPUPod.from_object(pod).expire_deadlines(now)], Rollout())

    assert (diagnostic is not None) == is_endless
