"""A small freestanding program, with helpers to build it and to summarize its debug info."""

from collections import Counter
from pathlib import Path

import numpy as np

from sizetool.binary.dwarf import read_debug_info
from sizetool.snapshot.debug_info import DebugInfoParts, DebugObject, DebugOptions
from tests.support.commands import run_command, write_files

SOURCES = {
    "include/shared.h": """\
extern volatile int sink;
void fail(int) __attribute__((cold, noinline));

inline void note(int value);

template <class T> struct Box {
    T value;
    T twice() const;
};

inline void note(int value) { // note
    sink = value;
    if (__builtin_expect(sink == 77, 0))
        fail(value);
}

template <class T> inline T Box<T>::twice() const { // twice
    note(value);
    note(value + 1);
    return value + sink;
}
""",
    "a.cc": """\
#include "shared.h"
volatile int sink;
int table[4] = {1, 2, 3, 4}; // table
void fail(int code) { sink = -code; }
static inline int helper(int x) { sink = x * 3; return sink; } // helper
int second(long);
int first(int x) __attribute__((noinline));
int first(int x) { // first
    int sum = helper(x);
    for (int i = 0; i < x; i++)
        sum += Box<int>{table[i & 3]}.twice(); // call
    return sum;
}
extern "C" int start() { return first(sink) + second(sink); }
""",
    "b.cc": """\
#include "include/../include/shared.h"
static inline int helper(int x) { sink = x * 5; return sink + 9; } // helper
int second(long) __attribute__((noinline));
int second(long x) {
    return Box<long>{x}.twice() + Box<int>{helper(x)}.twice();
}
""",
}
CLANG, GCC = "clang++-19", "g++"
COMPILE_FLAGS = ["-O2", "-Iinclude", "-fno-exceptions"]
LINK_FLAGS = ["-nostdlib", "-static", "-Wl,-e,start"]


def build_sample(directory, compiler, *flags, sources=SOURCES, output="app"):
    write_files(directory, sources)
    units = [name for name in sources if not name.endswith((".h", ".ld"))]
    run_command(compiler, *COMPILE_FLAGS, *LINK_FLAGS, *flags, *units, "-o", output, cwd=directory)
    return directory / output


def read_sample_debug_info(path, parts=DebugInfoParts.ALL, **options):
    return read_debug_info([DebugObject(path)], parts, DebugOptions(**options))


def find_marker_line(marker, file, sources=SOURCES):
    return next(
        line_number
        for line_number, text in enumerate(sources[file].splitlines(), 1)
        if text.endswith(f"// {marker}")
    )


def read_symbol_ranges(path):
    """Map each symbol name to its address and size, as reported by llvm-nm."""
    rows = (
        line.split() for line in run_command("llvm-nm-19", "-S", "--defined-only", path).stdout.splitlines()
    )
    return {row[3]: (int(row[0], 16), int(row[1], 16)) for row in rows if len(row) == 4}


def summarize_definitions(info):
    """Map each definition's (name, file name, line) to a list of (call site count, self size)."""
    tree, result = info.inlines, {}
    definition = tree.definition[tree.function]
    for index, name in enumerate(tree.name):
        file = Path(tree.files[tree.file[index]]).name if tree.file[index] >= 0 else None
        node_mask = definition == index
        site_count = int(np.count_nonzero(node_mask & (tree.parent >= 0)))
        result.setdefault((name, file, int(tree.line[index])), []).append(
            (site_count, int(tree.exclusive[node_mask].sum()))
        )
    return result


def summarize_debug_info(info):
    """Return the parts of `info` that must not depend on the DWARF encoding or the build directory."""
    assert not info.notes
    tree, size_by_line, declarations = info.inlines, Counter(), info.declarations
    file_names = [Path(file).name for file in info.files] + [None]
    for start, end, file, line in zip(*vars(info.lines).values(), strict=True):
        size_by_line[file_names[file], int(line)] += int(end - start)
    calls = zip(tree.call_file, tree.call_line.tolist(), tree.inclusive.tolist(), strict=True)
    return {
        "definitions": summarize_definitions(info),
        "calls": Counter((file_names[file], line, size) for file, line, size in calls),
        "lines": size_by_line,
        "declarations": Counter(
            zip((file_names[file] for file in declarations.file), declarations.line.tolist(), strict=True)
        ),
        "units": sorted(Path(unit).name for unit in info.units),
    }


def count_covered_bytes(ranges):
    """Return the total size of `ranges`, which must be sorted, disjoint and non-empty."""
    assert (ranges.start < ranges.end).all() and (ranges.end[:-1] <= ranges.start[1:]).all()
    return int((ranges.end - ranges.start).sum())


def find_range_index(ranges, address):
    index = np.searchsorted(ranges.start, np.uint64(address), side="right") - 1
    return index if index >= 0 and address < ranges.end[index] else None
