import shutil

import pytest

from tests.support.commands import FIXTURES


@pytest.fixture(autouse=True)
def mlir_working_directory(tmp_path, monkeypatch):
    """Run each test in its own directory, on copies of the fixtures."""
    shutil.copytree(FIXTURES / "mlir", tmp_path / "work")
    monkeypatch.setenv("SIZETOOL_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path / "work")
