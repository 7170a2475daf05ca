import pytest

from stoker.host.filesystem import HostFilesystem


@pytest.fixture
def host(tmp_path):
    (tmp_path / "host").mkdir()
    return HostFilesystem(tmp_path / "host")
