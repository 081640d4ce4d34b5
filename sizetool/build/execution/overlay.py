"""Gives a compiler patched files under their original paths, so that `__FILE__` and sizes stay exact."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from sizetool.build.discovery.commands import resolve_path
from sizetool.build.discovery.steps import CompileStep
from sizetool.build.toolchain import flags
from sizetool.build.toolchain.compilers import identify_compiler
from sizetool.build.toolchain.flags import Option

_ABSOLUTE_INCLUDE = re.compile(rb'(^[ \t]*#[ \t]*include[ \t]*["<])(?=/)', re.MULTILINE)
_PREFIX_MAP = re.compile(r"(-f(?:file|macro|debug)-prefix-map=)(/.*)")


def create_clang_overlay(
    step: CompileStep, inputs: Iterable[str], files: Mapping[str, bytes], directory: Path
) -> CompileStep:
    """Return `step` reading `files` through a VFS overlay. `inputs` are named as in its dependency file."""
    copies = {path: directory / f"patched-{number}" for number, path in enumerate(sorted(files))}
    for path, copy in copies.items():
        copy.write_bytes(files[path])
    names = {
        os.path.normpath(os.path.join(step.directory, name)): resolve_path(step.directory, name)
        for name in inputs
    }
    names.update((path, path) for path in files)
    roots = [
        {"type": "file", "name": name, "external-contents": str(copies[path])}
        for name, path in sorted(names.items())
        if path in files
    ]
    description = json.dumps({"version": 0, "use-external-names": False, "roots": roots}, ensure_ascii=False)
    (directory / "overlay.yaml").write_bytes(os.fsencode(description))
    return replace(step, options=(*step.options, ("-ivfsoverlay", str(directory / "overlay.yaml"))))


def create_gcc_mirror(
    step: CompileStep, inputs: Iterable[str], files: Mapping[str, bytes], directory: Path
) -> CompileStep:
    """Return `step` reading a symlink tree in `directory` that has `files` and maps to the real paths.

    The tree has no .gch files, so a precompiled header is read from its source.
    """
    mirror = str(directory)
    names = [os.path.join(step.directory, name) for name in inputs]
    # Other relative files, such as specs or profiles, must be found from the mirrored working directory.
    values = (option[-1].rpartition("=")[2] for option in step.options)
    names += filter(os.path.isfile, (os.path.join(step.directory, v) for v in values if v[:1] not in "/-"))
    input_paths = [os.path.normpath(name) for name in names if not name.endswith(".gch")]
    for name in names:
        os.makedirs(mirror + os.path.dirname(name), exist_ok=True)  # unnormalised: `a/../b` needs `a`
    contents = {
        path: _read_mirrored_text(path, files, mirror)
        for path in {resolve_path("", name) for name in input_paths}
    }
    for name in set(input_paths):
        path = resolve_path("", name)
        link = Path(mirror + name)
        if (text := contents[path]) is None:
            link.symlink_to(path)
        else:
            link.write_bytes(text)
            os.utime(link, (0, 0))  # `#pragma once` identifies files by mtime and contents
    patched_paths = [
        os.path.normpath(name) for name in names if contents.get(resolve_path("", name)) is not None
    ]

    def map_to_mirror(path: str) -> str:
        # A system directory is not mirrored, or gcc would no longer treat it as one.
        if path.startswith("/") and (
            not path.startswith(("/usr/include", "/usr/lib/gcc"))
            or any(p.startswith(path) for p in patched_paths)
        ):
            return mirror + path
        return path

    os.makedirs(mirror + step.directory, exist_ok=True)
    # gcc applies the last matching prefix map: the mirror's comes first, then the user's, rebased onto it.
    options: list[Option] = (
        [(f"-ffile-prefix-map={mirror}=",)] if identify_compiler(step.program).has_file_prefix_map else []
    )
    for option in step.options:
        flag, path = flags.parse_search_path(option)
        if path:
            if flag in flags.SEARCH_DIRECTORY_FLAGS and os.path.isdir(os.path.join(step.directory, path)):
                os.makedirs(mirror + os.path.join(step.directory, path), exist_ok=True)
            # gcc lists a system header by its real path, so the mirror may lack the path that is searched.
            keeps_real_path = (
                flag in ("-isystem", "-idirafter")
                and path.startswith("/")
                and not any(name.startswith(os.path.realpath(path)) for name in files)
            )
            options.append((flag, path if keeps_real_path else map_to_mirror(path)))
        elif mapping := _PREFIX_MAP.fullmatch(option[0]):
            options += [option, (mapping[1] + mirror + mapping[2],)]
        else:
            options.append(option)
    return replace(
        step, directory=mirror + step.directory, options=tuple(options), source=map_to_mirror(step.source)
    )


def _read_mirrored_text(path: str, files: Mapping[str, bytes], mirror: str) -> bytes | None:
    """None if a symlink suffices. Unity files and CMake's precompiled headers include by absolute path."""
    text = files[path] if path in files else Path(path).read_bytes()
    if b'"/' in text or b"</" in text:
        rewritten, count = _ABSOLUTE_INCLUDE.subn(lambda include: include[1] + os.fsencode(mirror), text)
        if count:
            return rewritten
    return files.get(path)
