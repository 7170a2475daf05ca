"""`python -m stoker_lab.sim.exec_with_seccomp DIRECTORY COMMAND...`, on a node with DRM devices.

A command that enters the node from outside has not inherited the seccomp filter for their ioctls.
"""

import sys
from pathlib import Path

from stoker_lab.sim.enter import exec_command
from stoker_lab.sim.host import SimulatedHost

if __name__ == "__main__":
    SimulatedHost(Path(sys.argv[1])).answer_ioctls()
    exec_command(sys.argv[2:])
