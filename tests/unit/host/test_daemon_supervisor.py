"""A deleted spec file stops no MPS or IMEX daemon. Only the agent's cancellation does."""

import asyncio

import pytest

from stoker.components.mps.agent.daemon_files import MPSDaemonFiles
from stoker.core import imex, mps
from stoker.host import imex_files
from stoker.host.filesystem import HostFilesystem
from stoker.imex import supervisor as imex_supervisor
from stoker.mps import supervisor as mps_supervisor
from tests.support.waiting import run_in_background

POLL_COUNT = 200
"""Iterations of the event loop. With no poll interval, a supervisor polls once in each."""


class DaemonStub:
    """Replaces the daemon's process, and counts its starts and stops."""

    start_count = stop_count = 0

    async def run_until_cancelled(self, *_):
        self.start_count += 1
        try:
            await asyncio.Event().wait()
        finally:
            self.stop_count += 1

    async def get_counts_after_polls(self):
        for _ in range(POLL_COUNT):
            await asyncio.sleep(0)
        return self.start_count, self.stop_count


def set_up_mps(host, stub, monkeypatch):
    monkeypatch.setattr(mps_supervisor, "_POLL_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(mps_supervisor.MPSSupervisor, "_run_daemon", stub.run_until_cancelled)
    files = MPSDaemonFiles(host)
    return (
        mps_supervisor.MPSSupervisor(host, host.resolve_path("/")).run(),
        lambda: files.write_spec("GPU-0", mps.MPSDaemonSpec(devices={})),
        lambda: files.stop_daemon("GPU-0"),
        f"{mps.get_daemon_directory('GPU-0')}/{mps.SPEC_FILE}",
    )


def set_up_imex(host, stub, monkeypatch):
    monkeypatch.setattr(imex_supervisor, "_POLL_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(imex_supervisor.IMEXSupervisor, "_run_daemon", stub.run_until_cancelled)
    files = imex_files.IMEXFiles(host)
    daemon = imex.IMEXDaemonConfig(domain="ml/train", index=0, programs={}, libraries={})
    return (
        imex_supervisor.IMEXSupervisor(
            host, "10.0.0.1", host.resolve_path("/hosts"), host.resolve_path("/")
        ).run(),
        lambda: files.write_spec(imex.IMEXSpec(daemon=daemon)),
        files.stop_daemon,
        imex_files.get_file_path(imex.SPEC_FILE),
    )


@pytest.mark.parametrize("set_up", [set_up_mps, set_up_imex])
async def test_only_cancellation_stops_daemon(set_up, tmp_path, monkeypatch):
    host, stub = HostFilesystem(tmp_path), DaemonStub()
    supervisor, write_spec, stop_daemon, spec_path = set_up(host, stub, monkeypatch)
    write_spec()
    async with run_in_background(supervisor):
        assert await stub.get_counts_after_polls() == (1, 0)
        stop_daemon()  # Reverted before the supervisor's next poll.
        write_spec()

        host.resolve_path(spec_path).unlink()
        assert await stub.get_counts_after_polls() == (1, 0)

        assert not stop_daemon()
        assert await stub.get_counts_after_polls() == (1, 1)
        assert stop_daemon()
