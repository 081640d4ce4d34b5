"""Every byte's inline stack and line agree with a pyelftools walk."""

import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support.commands import REPOSITORY, run_command, write_files
from tests.support.dwarf_samples import (
    CLANG,
    GCC,
    SOURCES,
    build_sample,
    count_covered_bytes,
    find_marker_line,
    read_sample_debug_info,
    summarize_definitions,
)
from tests.unit.binary.dwarf import oracle

VECTOR_SOURCE = """\
#include <vector>
int NAME(int count) {
    std::vector<long> values;
    for (int i = 0; i < count; i++) values.push_back(i);
    std::vector<long> copy = values;
    auto last = [&] { return copy.at(count / 2); };
    return last();
}
"""


def assert_matches_oracle(path):
    stacks, site_counts, lines = oracle.read_reference_tables(path)
    info = read_sample_debug_info(path)
    tree = info.inlines

    def build_stack(node):
        frame = (tree.symbol[tree.function[node]], tree.call_line[node], tree.call_column[node])
        return (*(build_stack(tree.parent[node]) if tree.parent[node] >= 0 else ()), frame)

    ranges = zip(*(column.tolist() for column in vars(info.node_ranges).values()), strict=True)
    assert {
        address: node_stack
        for start, end, node in ranges
        for node_stack in [build_stack(node)]
        for address in range(start, end)
    } == stacks
    assert Counter(tree.symbol[function] for function in tree.function[tree.parent >= 0]) == site_counts
    assert site_counts.total() >= 10

    self_sizes, inclusive_sizes = Counter(), Counter()
    for node, function in enumerate(tree.function):
        self_sizes[tree.symbol[function]] += tree.exclusive[node]
        inclusive_sizes[tree.symbol[function]] += tree.inclusive[node]
    assert +self_sizes == Counter(frames[-1][0] for frames in stacks.values())
    assert inclusive_sizes == Counter(frame[0] for frames in stacks.values() for frame in frames)
    assert count_covered_bytes(info.node_ranges) == len(stacks)

    rows = zip(*(column.tolist() for column in vars(info.lines).values()), strict=True)
    assert {
        address: (Path(info.files[file_index]).name, line)
        for start, end, file_index, line in rows
        for address in range(start, end)
    } == lines
    assert count_covered_bytes(info.lines) == len(lines)

    open_nodes = []  # preorder: a node's parent is always among the nodes still open
    for node, parent in enumerate(tree.parent):
        open_nodes = [*open_nodes[: open_nodes.index(parent) + 1], node] if parent >= 0 else [node]


@pytest.mark.parametrize("compiler", [CLANG, GCC])
def test_sample_matches_the_oracle(sample_binary, compiler):
    assert_matches_oracle(sample_binary(compiler))


@pytest.mark.parametrize(
    "flags",
    [
        "-gdwarf-2",
        "-gdwarf-3",
        "-gdwarf-4 -ffunction-sections -fdebug-ranges-base-address",
        "-g -ffunction-sections",
    ],
)
def test_clang_flag_variants_match_the_oracle(tmp_path, flags):
    assert_matches_oracle(build_sample(tmp_path, CLANG, *flags.split()))


@pytest.mark.parametrize(("compiler", "version"), [(CLANG, 4), (GCC, 5)])
def test_standard_library_code_matches_the_oracle(tmp_path, compiler, version):
    write_files(
        tmp_path, {"a.cc": VECTOR_SOURCE.replace("NAME", "a"), "b.cc": VECTOR_SOURCE.replace("NAME", "b")}
    )
    run_command(
        compiler,
        "-O2",
        f"-gdwarf-{version}",
        "-shared",
        "-fPIC",
        "a.cc",
        "b.cc",
        "-o",
        "lib.so",
        cwd=tmp_path,
    )
    assert_matches_oracle(tmp_path / "lib.so")


@pytest.mark.parametrize(
    ("target", "version"),
    [("i386-linux", 5), ("powerpc-linux", 4), ("powerpc64-linux", 5), ("aarch64-linux", 5)],
)
def test_other_address_sizes_and_byte_orders_match_the_oracle(tmp_path, target, version):
    flags = ["-mabi=elfv2"] if target.startswith("powerpc64") else []
    assert_matches_oracle(
        build_sample(tmp_path, CLANG, f"--target={target}", f"-gdwarf-{version}", "-fuse-ld=lld", *flags)
    )


@pytest.mark.parametrize(("compiler", "flags"), [(CLANG, ["-fuse-ld=lld"]), (GCC, [])])
def test_lto_references_across_units_are_resolved(tmp_path, compiler, flags):
    # The two units have different file tables, so an index resolved in the wrong unit fails the test.
    sources = {
        name: text.replace("int second(long) __attribute__((noinline));", "")
        for name, text in SOURCES.items()
    }
    sources["b.cc"] = sources["b.cc"].replace("int second", "__attribute__((always_inline)) int second")
    binary = build_sample(tmp_path, compiler, "-g", "-flto", *flags, sources=sources)
    assert "DW_FORM_ref_addr" in run_command("llvm-dwarfdump-19", "--debug-abbrev", binary).stdout
    assert_matches_oracle(binary)
    info = read_sample_debug_info(binary)
    definition_rows = summarize_definitions(info)
    assert definition_rows["second", "b.cc", 4][0][0] == 1
    assert definition_rows["Box::twice", "shared.h", find_marker_line("twice", "include/shared.h")][0][0] == 3
    assert {Path(info.units[unit]).name for unit in [*info.unit_ranges.row, *info.inlines.unit]} == {"a.cc"}


def test_llvm_symbolizer_agrees(sample_binary):
    command = [sys.executable, "-m", "benchmarks", "symbolizer", sample_binary(GCC), "--addresses", 500]
    lines = run_command(*command, cwd=REPOSITORY).stdout.splitlines()
    address_count, outcome = lines[1].split(maxsplit=1)
    assert outcome == "the same" and int(address_count) > 400
