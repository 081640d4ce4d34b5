"""The files of definitions whose DW_AT_decl_file or DW_AT_location does not give them directly."""

from pathlib import Path

import pytest

from tests.support.dwarf_samples import (
    build_sample,
    read_sample_debug_info,
    read_symbol_ranges,
    summarize_definitions,
)

C_SOURCES = {
    "system/codec.h": """\
extern int codec_table[];
extern volatile int codec_state;
int codec_encode(int value);
void codec_reset(void);
static inline void codec_touch(void) { codec_state = 5; }
void codec_flush(void) { codec_state = 9; }
int codec_default = 7;
""",
    "codec.c": """\
#include <codec.h>
int codec_table[8] = {1};
volatile int codec_state;
int codec_encode(int value) { return codec_table[value] * codec_state; }
void codec_reset(void) { codec_touch(); codec_state = codec_default; }
int start(int value) { codec_reset(); return codec_encode(value); }
""",
}
CONSTANTS_SOURCE = """\
namespace {{ const int weights[] = {{{0}, 2, 3, 4}}; }}
namespace {1} {{ extern const int limits[] = {{{0}, 6, 7, 8}}; }}
struct {1}_table {{ static constexpr int values[] = {{{0}, 9, 9, 9}}; }};
int read_{1}(int index) {{ return weights[index] + {1}_table::values[index]; }}
"""


def read_locations(binary):
    """Return the (path relative to `binary`, line) of each declaration, by address."""
    info = read_sample_debug_info(binary)
    assert not info.notes
    declarations = info.declarations
    return {
        start: (str(Path(info.files[file]).relative_to(binary.parent)), line)
        for start, file, line in zip(
            declarations.start.tolist(), declarations.file, declarations.line.tolist(), strict=True
        )
    }


@pytest.mark.parametrize("flags", ["-g", "-gdwarf-4 -gsplit-dwarf", "-g -flto -Wl,--export-dynamic -no-pie"])
def test_definition_is_not_located_at_its_system_prototype(tmp_path, flags):
    keep_flags = [f"-Wl,-u,codec_{name}" for name in ("table", "encode", "reset", "flush", "default")]
    binary = build_sample(
        tmp_path, "gcc", "-isystem", "system", *flags.split(), *keep_flags, sources=C_SOURCES
    )
    locations, symbols = read_locations(binary), read_symbol_ranges(binary)
    expected = {
        "codec_table": ("codec.c", 0),
        "codec_encode": ("codec.c", 4),
        "codec_reset": ("codec.c", 5),
        "codec_flush": ("system/codec.h", 6),
        "codec_default": ("system/codec.h", 7),
    }
    assert {name: locations[symbols[name][0]] for name in expected} == expected
    definitions = summarize_definitions(read_sample_debug_info(binary))
    for key in (("codec_encode", "codec.c", 4), ("codec_reset", "codec.c", 5)):
        [(site_count, _)] = definitions[key]
        assert site_count == 1
    assert ("codec_touch", "codec.h", 5) in definitions


def test_trailing_line_rows_of_the_previous_function_are_ignored(tmp_path):
    sources = {
        "system/api.h": "void last(void);\nextern volatile int state;\n",
        "first.h": "void first(void) { state = 2; __builtin_unreachable(); }\n",
        "third.h": "void start(void) { state = 4; }\n",
        "api.c": '#include <api.h>\n#include "first.h"\n'
        "void last(void) { state = 3; __builtin_unreachable(); }\n"
        '#include "third.h"\nvolatile int state;\n',
    }
    flags = ["-g", "-Os", "-isystem", "system", "-fno-toplevel-reorder", "-fno-reorder-functions"]
    binary = build_sample(tmp_path, "gcc", *flags, sources=sources)
    locations, symbols = read_locations(binary), read_symbol_ranges(binary)
    assert sum(symbols["first"]) == symbols["last"][0] and sum(symbols["last"]) == symbols["start"][0]
    assert [locations[symbols[name][0]][0] for name in ("first", "last", "start")] == [
        "first.h",
        "api.c",
        "third.h",
    ]


def test_constants_without_a_location_are_matched_to_their_symbols(tmp_path):
    sources = {f"{name}/table.cc": CONSTANTS_SOURCE.format(value, name) for value, name in enumerate("ab")}
    binary = build_sample(tmp_path, "g++", "-g", "-std=c++17", sources=sources)
    locations, symbols = read_locations(binary), read_symbol_ranges(binary)
    assert locations[symbols["_ZN1b6limitsE"][0]] == ("b/table.cc", 2)
    assert locations[symbols["_ZN7a_table6valuesE"][0]] == ("a/table.cc", 3)
    assert [location for _, location in sorted(locations.items()) if location[1] == 1] == [
        ("a/table.cc", 1),
        ("b/table.cc", 1),
    ]


def test_variables_that_clang_splits_or_shrinks_are_located(tmp_path):
    source = """\
static struct { int first, second; } pair;
static int mode;
void set(int value) { pair.first += value; pair.second ^= value; mode = 42; }
int start(void) { return pair.first * pair.second + mode; }
"""
    binary = build_sample(tmp_path, "clang-19", "-g", sources={"state.c": source})
    locations, symbols = read_locations(binary), read_symbol_ranges(binary)
    assert symbols["mode"][1] == 1
    assert [locations[symbols[name][0]][1] for name in ("pair.0", "pair.1", "mode")] == [1, 1, 2]
