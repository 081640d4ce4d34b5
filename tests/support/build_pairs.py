"""Builds an old and a new version of a small program, for diff tests."""

from tests.support.commands import run_command, write_files


def build_app(directory, files, *flags, compiler="clang++-19"):
    """Write `files`, compile the sources among them, and return the path of the binary `app`."""
    write_files(directory, files)
    sources = [name for name in files if name.endswith((".c", ".cpp"))]
    run_command(compiler, "-O2", "-g", *flags, *sources, "-o", "app", cwd=directory)
    return directory / "app"


def build_old_and_new(directory, old, new, *flags, **options):
    """Build `old` and `new` in separate directories. Each is one C++ source, or a dictionary of files."""
    files_by_version = {"old": old, "new": new}
    return [
        build_app(
            directory / version, files if isinstance(files, dict) else {"a.cpp": files}, *flags, **options
        )
        for version, files in files_by_version.items()
    ]


def get_named_rows(result):
    """Assert that the rows of a diff sum to its total, and return those without a bracketed name."""
    assert sum(row.delta for row in result.rows) == result.total.delta
    return [row for row in result.rows if not row.name.startswith("[")]
