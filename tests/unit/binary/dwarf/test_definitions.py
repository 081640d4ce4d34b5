"""What counts as one function, and as one source definition."""

from pathlib import Path

import numpy as np
import pytest

from sizetool.snapshot.debug_info import DebugInfoParts
from tests.support.dwarf_samples import (
    CLANG,
    GCC,
    SOURCES,
    build_sample,
    find_marker_line,
    find_range_index,
    read_sample_debug_info,
    read_symbol_ranges,
    summarize_definitions,
)

BUILD_CONFIGURATIONS = [(CLANG, "-g"), (CLANG, "-gline-tables-only -fdebug-info-for-profiling"), (GCC, "-g")]
EDGE_CASE_SOURCES = {
    "a.cc": """\
volatile int sink;
struct Part {
    Part() { sink = 1; }
    Part(const Part &) { sink = 2; }
    Part(Part &&) { sink = 3; }
    ~Part() { sink = 4; }
};
struct Whole { Part a, b; int get() { return sink = 9; } }; // whole
inline int outer() { auto f = [] { sink = 5; }; auto g = [] { sink = 6; }; f(); g(); return sink; } // outer
template <class T> inline int each(T x) { return [&](T y) { sink = y; return sink; }(x); } // each
template <class T> struct Holder {
    Holder(const T &) { sink = 7; } // holder
    operator T *() { sink = 8; return 0; } // conversion
};
template <class T> inline bool operator<(Part &, T) { return sink; } // less
template <class T> inline bool operator<<(Part &, T) { return sink; } // shift
template <class T> int early(T);
namespace space { namespace { struct Hidden { int peek() { return sink * 3; } }; } } // hidden
template <class T> int early(T x) { sink = x; return sink; } // early
extern "C" int start() {
    Whole one, two = one, three = static_cast<Whole &&>(two);
    Holder<int> i(1);
    Holder<Part> p(one.a);
    int sum = outer() + each(1) + each('c') + three.get() + !(int *)i + !(Part *)p + early(1) + early(2L);
    return sum + (one.a < 1) + (one.a < 'c') + (one.a << 1) + (one.a << 'c') + space::Hidden().peek();
}
"""
}


@pytest.mark.parametrize(("compiler", "flags"), BUILD_CONFIGURATIONS)
def test_definitions_are_merged_across_units(tmp_path, compiler, flags):
    info = read_sample_debug_info(build_sample(tmp_path, compiler, *flags.split()))
    tree, definition_rows = info.inlines, summarize_definitions(info)
    assert not info.notes
    # Both are declared before they are defined, and the header is included through two different paths.
    [(site_count, _)] = definition_rows[
        "Box::twice", "shared.h", find_marker_line("twice", "include/shared.h")
    ]
    assert site_count == 3
    [(site_count, _)] = definition_rows["note", "shared.h", find_marker_line("note", "include/shared.h")]
    assert site_count == 6
    assert ("first", "a.cc", find_marker_line("first", "a.cc")) in definition_rows
    assert sorted(name for name in tree.symbol if "twice" in name) == [
        "_ZNK3BoxIiE5twiceEv",
        "_ZNK3BoxIlE5twiceEv",
    ]
    assert sum("helper" in name for name in tree.symbol) == 2
    assert {key for key in definition_rows if key[0] == "helper"} == {
        ("helper", f, find_marker_line("helper", f)) for f in ("a.cc", "b.cc")
    }
    assert str(tmp_path / "include/shared.h") in info.files
    assert info.units == [str(tmp_path / "a.cc"), str(tmp_path / "b.cc")]

    [site_index] = np.flatnonzero(
        (tree.call_line == find_marker_line("call", "a.cc"))
        & (tree.unit == 0)
        & (tree.call_file == info.files.index(info.units[0]))
    )
    source_line = SOURCES["a.cc"].splitlines()[tree.call_line[site_index] - 1]
    assert source_line[tree.call_column[site_index] - 1 :].startswith("twice" if compiler == CLANG else "()")


@pytest.mark.parametrize(("compiler", "flags"), BUILD_CONFIGURATIONS)
def test_definitions_are_distinct_per_line_and_merged_across_instantiations(tmp_path, compiler, flags):
    definition_rows = summarize_definitions(
        read_sample_debug_info(build_sample(tmp_path, compiler, *flags.split(), sources=EDGE_CASE_SOURCES))
    )

    def count_sites(marker):
        line = find_marker_line(marker, "a.cc", EDGE_CASE_SOURCES)
        return {
            name: [row[0] for row in rows]
            for (name, _, definition_line), rows in definition_rows.items()
            if definition_line == line
        }

    assert count_sites("whole") == {"Whole::Whole": [1, 1, 1], "Whole::~Whole": [3], "Whole::get": [1]}
    assert count_sites("outer") == {"outer": [1], "outer::{lambda}::operator()": [1, 1]}
    assert count_sites("each") == {"each": [2], "each::{lambda}::operator()": [2]}
    assert count_sites("holder") == {"Holder::Holder": [2]}
    assert list(count_sites("conversion").values()) == [[2]]
    assert count_sites("less") == {"operator<": [2]}
    assert count_sites("shift") == {"operator<<": [2]}
    assert count_sites("early") == {"early": [2]}
    assert count_sites("hidden") == {"space::(anonymous namespace)::Hidden::peek": [1]}


def test_definition_is_merged_across_compilers(tmp_path):
    build_sample(
        tmp_path,
        CLANG,
        "-g",
        "-c",
        sources={name: SOURCES[name] for name in ("include/shared.h", "b.cc")},
        output="b.o",
    )
    info = read_sample_debug_info(build_sample(tmp_path, GCC, "-g", "b.o", sources={"a.cc": SOURCES["a.cc"]}))
    assert (
        summarize_definitions(info)["Box::twice", "shared.h", find_marker_line("twice", "include/shared.h")][
            0
        ][0]
        == 3
    )
    assert list(info.inlines.symbol).count("_Z4notei") == 1
    assert ["clang" in info.producers[0], "GNU C++" in info.producers[1], "-O2" in info.producers[1]] == [
        True
    ] * 3


@pytest.mark.parametrize("compiler", [CLANG, GCC])
def test_declarations_and_units_are_found_by_address(tmp_path, compiler):
    sources = {
        **SOURCES,
        "c.cc": "\n__thread int mine = 1;\n__thread int yours = 2;\n"
        "int *own() {\nstatic int count;\nreturn &count; }",
    }
    binary = build_sample(tmp_path, compiler, "-g", sources=sources)
    info, symbol_table = (
        read_sample_debug_info(binary, DebugInfoParts.DECLARATIONS),
        read_symbol_ranges(binary),
    )
    assert info.inlines is info.lines is info.node_ranges is None
    rows = zip(*vars(info.declarations).values(), strict=True)
    declarations = {
        (int(start), bool(is_tls)): (int(end - start), Path(info.files[file_index]).name, line, unit)
        for start, end, file_index, line, unit, is_tls in rows
    }
    assert declarations[symbol_table["table"][0], False] == (0, "a.cc", find_marker_line("table", "a.cc"), 0)
    assert declarations[symbol_table["_Z5firsti"][0], False] == (
        symbol_table["_Z5firsti"][1],
        "a.cc",
        find_marker_line("first", "a.cc"),
        0,
    )
    assert declarations[symbol_table["_ZZ3ownvE5count"][0], False] == (0, "c.cc", 5, 2)
    assert declarations[symbol_table["mine"][0], True] == (0, "c.cc", 2, 2)
    assert declarations[symbol_table["yours"][0], True] == (0, "c.cc", 3, 2)
    assert info.unit_ranges.row[find_range_index(info.unit_ranges, symbol_table["_Z6secondl"][0])] == 1


def test_clang_g1_keeps_unqualified_names_and_recommends_a_flag(tmp_path, expected_summary):
    info = read_sample_debug_info(build_sample(tmp_path, CLANG, "-g1"))
    expected_rows = expected_summary(CLANG)["definitions"][
        "note", "shared.h", find_marker_line("note", "include/shared.h")
    ]
    assert summarize_definitions(info)["note", None, 0] == expected_rows
    [note] = info.notes
    assert "-fdebug-info-for-profiling" in note


def test_gcc_g1_has_definition_locations(tmp_path, expected_summary):
    info = read_sample_debug_info(build_sample(tmp_path, GCC, "-g1"))
    definition_rows = summarize_definitions(info)
    assert [note.endswith("use -g") for note in info.notes] == [True]
    assert {key[1:]: rows for key, rows in definition_rows.items()} == {
        key[1:]: rows for key, rows in expected_summary(GCC)["definitions"].items()
    }


def test_missing_debug_info_gives_empty_tables_and_a_note(tmp_path):
    info = read_sample_debug_info(build_sample(tmp_path, GCC))
    assert (
        len(info.inlines.parent)
        == len(info.lines.start)
        == len(info.declarations.start)
        == len(info.units)
        == 0
    )
    [note] = info.notes
    assert "no debug info" in note and "-g" in note
