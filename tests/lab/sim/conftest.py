import pytest

from stoker_lab.sim import cuda_check_program


@pytest.fixture(scope="session")
def cuda_check():
    return str(cuda_check_program())
