import pytest

from tests.support.fault_projects import FaultWorkspace


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    return FaultWorkspace(tmp_path_factory.mktemp("workspace").resolve())
