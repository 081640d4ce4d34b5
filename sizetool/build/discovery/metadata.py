"""Reads a project's name and installed files from the metadata of CMake and Meson."""

import re
from collections.abc import Iterator
from pathlib import Path

from sizetool.build.discovery.build_systems import BuildDatabase, read_json, read_text
from sizetool.build.discovery.commands import resolve_path

_INSTALL_RULE = re.compile(
    r'file\(INSTALL DESTINATION "[^"]*" TYPE (?:FILE|DIRECTORY)\b[^"]*?FILES((?:\s+"[^"]*")+)'
)
_NESTED_SCRIPT = re.compile(r'include\("([^"]*/cmake_install\.cmake)"\)')


def read_project_name(build: BuildDatabase) -> str:
    """Empty if the build system records none."""
    if (cache := build.directory / "CMakeCache.txt").is_file():
        name = re.search(r"^CMAKE_PROJECT_NAME:\w+=(.*)", read_text(cache), re.MULTILINE)
        return name[1] if name and name[1] != "Project" else ""
    if (info := build.directory / "meson-info/intro-projectinfo.json").is_file():
        match read_json(info):
            case {"descriptive_name": str(meson_name)}:
                return meson_name
    return ""


def read_installed_paths(build: BuildDatabase) -> list[str]:
    """The files and directories that `install` copies."""
    paths = list(_iter_cmake_paths(build.directory / "cmake_install.cmake", set()))
    if (install_plan := build.directory / "meson-info/intro-installed.json").is_file():
        match read_json(install_plan):
            case dict(destinations):
                paths += destinations
    return sorted({resolve_path(str(build.directory), path) for path in paths})


def _iter_cmake_paths(script: Path, seen: set[Path]) -> Iterator[str]:
    if script not in seen and script.is_file():
        seen.add(script)
        text = read_text(script)
        for file_list in _INSTALL_RULE.findall(text):
            yield from re.findall(r'"([^"]*)"', file_list)
        for nested_script in _NESTED_SCRIPT.findall(text):
            yield from _iter_cmake_paths(Path(nested_script), seen)
