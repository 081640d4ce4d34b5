import os
import shutil
import sysconfig

import pytest

from tests.support.commands import REPOSITORY, run_command


@pytest.fixture(scope="module")
def built_project(tmp_path_factory):
    """The example project's directory, and a pristine copy of it."""
    parent_directory = tmp_path_factory.mktemp("manual").resolve()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
        # Otherwise the length of the directory's path would determine which cells are truncated.
        patch.setenv("COLUMNS", "1000")
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        for variable in ("CXX", "CXXFLAGS", "LDFLAGS", "GITHUB_WORKSPACE"):
            patch.delenv(variable, raising=False)
        run_command(REPOSITORY / "examples/make-project", parent_directory / "shapes")
        yield (
            parent_directory / "shapes",
            shutil.copytree(parent_directory / "shapes", parent_directory / "fresh"),
        )


@pytest.fixture
def example_project(built_project, monkeypatch):
    """Each test gets fresh files at one path, so that the build directory and the cache stay valid."""
    directory, pristine_copy = built_project
    shutil.rmtree(directory)
    shutil.copytree(pristine_copy, directory)
    monkeypatch.chdir(directory)
    return directory
