"""Builds small CMake and C projects."""

import json

from tests.support.commands import run_command

NOINLINE = "__attribute__((noinline)) "


def build_with_cmake(source_directory, build_directory, compiler="clang++-19", flags="-O2"):
    # CMAKE_CXX_COMPILER_WORKS skips CMake's test compilations.
    definitions = [
        f"-DCMAKE_CXX_COMPILER={compiler}",
        f"-DCMAKE_CXX_FLAGS={flags}",
        "-DCMAKE_CXX_COMPILER_WORKS=1",
    ]
    run_command("cmake", "-S", source_directory, "-B", build_directory, "-G", "Ninja", *definitions)
    run_command("ninja", "-C", build_directory)
    return build_directory


def compile_c_sources(root, compiler="clang-19", flags=("-O2",)):
    """Build root/app from root/*.c in one command, which compile_commands.json records."""
    command = [compiler, *flags, "-Iinclude", *sorted(path.name for path in root.glob("*.c")), "-o", "app"]
    run_command(*command, cwd=root)
    entry = {"directory": str(root), "arguments": command, "file": "main.c"}
    (root / "compile_commands.json").write_text(json.dumps([entry]))
    return root / "app"


def run_git(root, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    return run_command("git", *identity, *arguments, cwd=root).stdout
