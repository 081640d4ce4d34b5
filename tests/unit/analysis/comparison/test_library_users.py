"""A row of new library code names the project functions that need it, and no others."""

import json
from dataclasses import replace

import pytest

import sizetool
from tests.support.build_pairs import build_old_and_new
from tests.support.commands import run_sizetool

LIBRARY = """#define KEEP __attribute__((noinline))
extern volatile long v[9];
namespace lib {
template <int N> KEEP void leaf(long x) { v[0] = x * N; }
template <int N> KEEP void branch(long x) { leaf<N>(x); v[1] = N; }
template <int N> inline void enter(long x) { if (v[2]) branch<N>(x); v[3] = N; }
struct Base { virtual void run() = 0; };
template <int N> struct Task : Base { void run() override { v[4] = N; } };
template <class F> KEEP void apply(F function) { function(); v[5] = 1; }
template <int N> OUTLINE void moved(long x) { v[6] = x * N; v[7] = x; }
template <int N> KEEP void detail() { v[8] = N; }
template <int N> KEEP void existing() { v[0] = N; if (IS_NEW) detail<N>(); }
template <int N> inline void tiny(long x) { v[1] = x + N; v[2] = x * N; }
}
"""
SOURCE = """#include "third_party/lib.h"
volatile long v[9];
void unchanged(long x) { lib::enter<1>(x); lib::existing<1>(); }
void old_user(long x) { lib::moved<1>(x); v[0] = 1; }
static inline void helper(long x) {
  if (IS_NEW) lib::enter<2>(x);
}
void outer(long x) { helper(x); v[0] = 2; }
#if IS_NEW
void new_user(long x) { lib::moved<1>(x); v[0] = 3; }
lib::Base* create() { return new lib::Task<2>; }
void visit(long x) { lib::apply([x] { v[0] = x; }); v[0] = 4; }
#endif
void a(long x) { v[0] = 5; if (IS_NEW) lib::tiny<1>(x); }
void b(long x) { v[0] = 6; if (IS_NEW) lib::tiny<1>(x); }
void c(long x) { v[0] = 7; if (IS_NEW) lib::tiny<1>(x); }
void d(long x) { v[0] = 8; if (IS_NEW) lib::tiny<1>(x); }
int main() {}
"""


def build_versions(directory, compiler, *flags):
    old, new = (
        {
            "third_party/lib.h": f"#define IS_NEW {is_new}\n#define OUTLINE {outline}\n{LIBRARY}",
            "a.cpp": SOURCE,
        }
        for is_new, outline in ((0, "inline"), (1, "KEEP"))
    )
    return build_old_and_new(directory, old, new, *flags, compiler=compiler)


def get_users(result):
    return {row.name: row.detail.partition("needed by ")[2] for row in result.rows}


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    return build_versions(tmp_path_factory.mktemp("library"), "clang++-19")


@pytest.mark.parametrize(
    "command",
    [
        "g++",
        "g++ -c",
        "g++ -fno-pic -no-pie",
        "clang++-19",
        "clang++-19 -fPIC -shared",
        "clang++-19 --target=aarch64-linux-gnu -c",
    ],
)
def test_new_instantiations_name_only_the_functions_that_added_them(tmp_path, command):
    users = get_users(sizetool.diff(*build_versions(tmp_path, *command.split())))
    assert users["lib::branch"] == users["lib::leaf"] == "helper (a.cpp:6)"
    assert users["lib::Task::run"] == "create (a.cpp:11)"
    assert users["lib::apply"] == "visit (a.cpp:12)"
    assert users["lib::tiny"] == "a (a.cpp:14), b (a.cpp:15), c (a.cpp:16) and 1 more"
    assert users["lib::moved"] == "new_user (a.cpp:10)"
    assert users["lib::detail"] == users["new_user"] == ""


def test_saved_snapshots_give_the_same_rows_as_binaries(tmp_path, binaries):
    paths = [tmp_path / "old.size", tmp_path / "new.size"]
    for binary, path in zip(binaries, paths, strict=True):
        sizetool.scan(binary).save(path)
    assert sizetool.diff(*paths).rows == sizetool.diff(*binaries).rows


def test_snapshots_without_references_name_no_caller(binaries):
    old, new = (sizetool.scan(binary).snapshot for binary in binaries)
    assert get_users(sizetool.diff(replace(old, references=None), new))["lib::leaf"] == "helper (a.cpp:6)"
    assert get_users(sizetool.diff(old, replace(new, references=None)))["lib::leaf"] == ""


def test_json_row_has_the_location_of_the_user(binaries):
    rows = json.loads(run_sizetool("diff", *binaries, "--format", "json", "-n", "0").stdout)["rows"]
    row = next(row for row in rows if row["name"] == "lib::leaf")
    assert (row["why"], row["detail"]) == ("more instantiations", "1 to 2; needed by helper (a.cpp:6)")
    assert (row["path"], row["line"]) == (str(binaries[1].parent / "a.cpp"), 6)


def test_annotation_is_at_the_line_of_the_user(binaries):
    arguments = ("check", *binaries, "--max-growth", "0", "--annotations")
    lines = run_sizetool(*arguments, cwd=binaries[1].parent, status=1).stderr.splitlines()
    assert any("file=a.cpp,line=11," in line and "needed by create (a.cpp:11)" in line for line in lines)


@pytest.mark.parametrize("debug_flags", [["-g0"], ["-g0", "-gline-tables-only"]])
def test_standard_library_is_recognised_without_declarations(tmp_path, debug_flags):
    old = "#include <vector>\nvoid add_int(std::vector<int>& rows, int& x) { rows.push_back(x); }\n"
    new = old + "void add_long(std::vector<long>& rows, long& x) { rows.push_back(x); }\n"
    result = sizetool.diff(*build_old_and_new(tmp_path, old, new, *debug_flags, "-Os", "-c"))
    assert {user for user in get_users(result).values() if user} == {"add_long"}
