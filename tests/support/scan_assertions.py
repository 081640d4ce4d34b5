"""Invariants of every scan, and helpers to build a binary and query its scan."""

from elftools.elf.elffile import ELFFile

import sizetool
from sizetool.analysis.grouping.keys import GROUPING_KEYS
from tests.support.commands import read_binutils_size, run_command, write_files

CC, CXX = "clang-19", "clang++-19"
NO_STDLIB_FLAGS = ("-nostdlib", "-fuse-ld=lld")
SIZE_FIELDS = ("size", "file_size", "vm_size", "ram")


def build_binary(directory, files, *command, output="out"):
    """Write `files`, and pass all but the headers and linker scripts to `command`."""
    write_files(directory, files)
    sources = [name for name in files if not name.endswith((".h", ".ld", ".map"))]
    run_command(*command, *sources, "-o", output, cwd=directory)
    return directory / output


def assert_sums(parent, rows):
    for name in SIZE_FIELDS:
        assert sum(getattr(row, name) for row in rows) == getattr(parent, name), (parent.name, name)
    for row in rows:
        assert min(getattr(row, name) for name in SIZE_FIELDS) >= 0
        if row.children:
            assert_sums(row, row.children)


def scan_and_assert_sums(*paths, size=None, file_size=None):
    """Scan `paths`, and assert that the rows of every key sum to the file size and to binutils' size."""
    result = sizetool.scan(*paths)
    assert result.size == (sum(map(read_binutils_size, paths)) if size is None else size)
    assert result.file_size == (file_size or sum(path.stat().st_size for path in paths))
    for key in [*GROUPING_KEYS, "member,file,template,inline"]:
        view = result.view(key, waste=True)
        assert_sums(view.whole, view.rows)
    return result


def get_rows_by_name(result, *keys, **options):
    view_rows = result.view(*keys, **options).rows
    assert len({row.name for row in view_rows}) == len(view_rows) or "inline" in keys
    return {row.name: row for row in view_rows}


def get_symbol_breakdown(result, symbol, key="section", measure="size"):
    """Return the nonzero `measure` values of `symbol`, grouped by `key`."""
    children = get_rows_by_name(result, "symbol", key)[symbol].children
    return {row.name: getattr(row, measure) for row in children if getattr(row, measure)}


def sum_bracketed_rows(result):
    return sum(row.size for row in result.view("symbol").rows if row.name.startswith("["))


def read_symbol_sizes(path):
    """Map each symbol name to its st_size, as read by pyelftools."""
    with path.open("rb") as file:
        return {
            each.name: each["st_size"] for each in ELFFile(file).get_section_by_name(".symtab").iter_symbols()
        }


def read_section_sizes(path):
    with path.open("rb") as file:
        return {each.name: each["sh_size"] for each in ELFFile(file).iter_sections()}
