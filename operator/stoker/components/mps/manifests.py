"""The DaemonSet that runs MPS control daemons."""

from stoker.api import names
from stoker.components.daemon_set import DaemonSetTemplate

build_mps_daemon_sets = DaemonSetTemplate(
    "mps",
    names.MPS_LABEL,
    {"hostPID": True},  # The MPS server identifies its clients by pid.
    directories={"shm": (names.MPS_SHARED_MEMORY, "/dev/shm")},
).build_daemon_sets
