"""Packaging: the sdist, the wheel that is built from it, and the cibuildwheel configuration."""

import os
import re
import shutil
import sys
import sysconfig
import zipfile
from importlib import import_module

import pytest

from tests.support.cmake_projects import run_git
from tests.support.commands import REPOSITORY, run_command


def copy_checkout(destination):
    """Copy the package and the top-level files to a new Git repository: Meson makes an sdist from HEAD."""
    ignore = shutil.ignore_patterns(".*", "__pycache__")
    shutil.copytree(REPOSITORY / "sizetool", destination / "sizetool", ignore=ignore)
    for path in REPOSITORY.iterdir():
        if path.is_file() and path.name != ".git":
            shutil.copy(path, destination)
    run_git(destination, "init", "-q")
    run_git(destination, "add", ".")
    run_git(destination, "commit", "-q", "-m", "Import")
    return destination


def create_venv(directory):
    """Create an environment with the dependencies of this one, but without its editable sizetool."""
    run_command(sys.executable, "-m", "venv", "--without-pip", directory)
    site_packages = next(directory.glob("lib/*/site-packages"))
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return directory / "bin/python"


@pytest.fixture(scope="module")
def dist_directory(tmp_path_factory):
    """`build` creates the wheel from the sdist, so these tests detect a file that the sdist lacks."""
    directory = tmp_path_factory.mktemp("dist")
    run_command(sys.executable, "-m", "build", "--outdir", directory, copy_checkout(directory / "checkout"))
    return directory


def test_the_wheel_contains_the_package_and_the_licence(dist_directory):
    names = set(zipfile.ZipFile(next(dist_directory.glob("*.whl"))).namelist())
    files = (path for path in (dist_directory / "checkout/sizetool").rglob("*") if path.is_file())
    assert {str(path.relative_to(dist_directory / "checkout")) for path in files} <= names
    assert {name.partition("/")[0].partition("-")[0] for name in names} == {"sizetool"}
    assert any(name.endswith("/licenses/LICENSE") for name in names)
    assert not any(name.endswith(".c") for name in names)


def test_the_installed_wheel_passes_check_install(dist_directory):
    venv_directory = dist_directory / "venv"
    python = create_venv(venv_directory)
    run_command(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        next(dist_directory.glob("*.whl")),
    )
    assert run_command(
        python, "-c", "import sizetool; print(sizetool.__file__)", cwd=dist_directory
    ).stdout.startswith(str(venv_directory))
    environment = {**os.environ, "PATH": f"{venv_directory}/bin:{os.environ['PATH']}", "CXX": "g++"}
    assert "as sizetool said" in run_command(REPOSITORY / "scripts/check-install", env=environment).stdout


def test_every_python_file_can_be_imported():
    for path in (REPOSITORY / "sizetool").rglob("*.py"):
        if path.stem != "__main__":
            name = ".".join(path.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__")
            assert import_module(name).__name__ == name


def test_every_cython_source_is_compiled():
    sources = [
        path
        for path in (REPOSITORY / "sizetool").rglob("*.py*")
        if path.read_bytes().startswith(b"# cython:")
    ]
    assert sources
    for path in sources:
        module = import_module(".".join(path.relative_to(REPOSITORY).with_suffix("").parts))
        assert module.__file__.endswith(".so"), f"add {path} to meson.build"


def test_every_include_file_is_a_build_dependency():
    """Otherwise an editable install would not rebuild after an edit to it."""
    include_files = {str(path.relative_to(REPOSITORY)) for path in (REPOSITORY / "sizetool").rglob("*.pxi")}
    assert include_files
    assert include_files == set(re.findall(r"'(\S+\.pxi)'", (REPOSITORY / "meson.build").read_text()))


def test_cibuildwheel_accepts_the_configuration():
    command = (sys.executable, "-m", "cibuildwheel", "--platform", "linux", "--print-build-identifiers")
    builds = run_command(*command, "--archs", "all", cwd=REPOSITORY).stdout.split()
    assert {"cp315-manylinux_x86_64", "cp315-manylinux_aarch64"} <= set(builds)
    assert all(build.endswith(("-manylinux_x86_64", "-manylinux_aarch64")) for build in builds)
    assert not any(build.startswith("cp314") or "t-" in build for build in builds)
