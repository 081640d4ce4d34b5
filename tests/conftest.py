import pytest

import sizetool  # noqa: F401  (rebuilds an editable install once, before the xdist workers start)
from tests.support.git_history import GitHistoryFixture


def pytest_ignore_collect(collection_path):
    """Collects tests/unit/build. By default, pytest ignores every directory named `build`."""
    return False if collection_path.name == "build" else None


@pytest.fixture(autouse=True, scope="session")
def isolated_cache(tmp_path_factory):
    """Keeps the tests from reading or writing the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SIZETOOL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def git_history_factory(tmp_path_factory):
    """A function from a compiler to its GitHistoryFixture, which is built on first use."""
    histories = {}

    def get_git_history(compiler):
        if compiler not in histories:
            histories[compiler] = GitHistoryFixture(tmp_path_factory.mktemp("history"), compiler)
        return histories[compiler]

    return get_git_history


@pytest.fixture
def git_history(git_history_factory):
    return git_history_factory("clang++-19")


@pytest.fixture
def temporary_working_directory(tmp_path, monkeypatch):
    """Runs the test in `tmp_path`. `check` reads the sizetool.toml and the HEAD of the working directory."""
    monkeypatch.chdir(tmp_path)
