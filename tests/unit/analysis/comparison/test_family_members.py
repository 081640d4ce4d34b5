"""A row with several overloads or instantiations names the ones that changed."""

import pytest

from sizetool.api.diff import diff
from tests.support.build_pairs import build_old_and_new, get_named_rows

SOURCE = """volatile long v[9];
#define KEEP __attribute__((noinline))
struct Pen { Pen(int); Pen(double); int get(); int get() const; bool operator<(int); bool operator<(char); };
Pen::Pen(int x) { v[0] = x; }
Pen::Pen(double) { v[1] = 1; EDIT(1) }
int Pen::get() { return v[2]; }
int Pen::get() const { EDIT(2) return v[3]; }
bool Pen::operator<(int x) { EDIT(3) return v[4] < x; }
bool Pen::operator<(char x) { return v[5] < x; }
template <class T> KEEP void draw(T x) { v[0] = x; }
KEEP void draw(const char* x) { v[1] = *x; EDIT(4) }
template <class T> KEEP void fill(T x) { v[2] = x; EDIT(5) }
KEEP void fill(const char* x) { v[3] = *x; }
template <int N> KEEP void scale() { v[4] = N; }
template <> KEEP void scale<2>() { v[5] = 2; EDIT(6) }
template <class T> struct Slot {
  KEEP void set(T x) { v[6] = x; }
  KEEP void set(T* x) { v[7] = *x; EDIT(7) }
};
template struct Slot<int>;
template struct Slot<char>;
void clip(int) { v[0] = 20; }
void clip(short) { v[0] = 21; EDIT(8) EDIT(9) }
void clip(long) { v[0] = 22; EDIT(10) }
inline void mark(int x) { v[8] = x; }
inline void mark(long x) { v[7] = x; EDIT(11) }
void first(int x) { mark(x); mark(x + 1); mark(x + 2); v[0] = 1; }
void second(long x) { mark(x); v[0] = 2; }
void (*handlers[2])(int);
void install() {
  handlers[0] = [](int x) { v[0] = x + 30; };
  handlers[1] = [](int x) { v[0] = x + 31; EDIT(12) };
}
void open(int) { v[0] = 40; }
#if IS_NEW
void open(Slot<int>*) { v[0] = 41; }
#else
void close(char) { v[0] = 42; }
#endif
void close(int) { v[0] = 43; }
int main(int count, char** words) {
  draw(count); draw(1L * count); fill(count); fill(1L * count); scale<1>(); scale<2>(); scale<3>();
}
"""
OLD = "#define IS_NEW 0\n#define EDIT(n)\n" + SOURCE
NEW = "#define IS_NEW 1\n#define EDIT(n) v[1] = v[2] * n; v[3] = v[4] * v[5] + n;\n" + SOURCE


@pytest.fixture(scope="module", params=["clang++-19", "g++"])
def rows(request, tmp_path_factory):
    binaries = build_old_and_new(tmp_path_factory.mktemp("overloads"), OLD, NEW, compiler=request.param)
    return {row.name: row for row in get_named_rows(diff(*binaries))}


def find_line(text):
    return NEW[: NEW.index(text)].count("\n") + 1


@pytest.mark.parametrize(
    ("name", "signature", "source_text"),
    [
        ("Pen::Pen", "Pen::Pen(double)", "EDIT(1)"),
        ("Pen::get", "Pen::get() const", "EDIT(2)"),
        ("Pen::operator<", "Pen::operator<(int)", "EDIT(3)"),
        ("draw", "draw(char const*)", "EDIT(4)"),
        ("scale", "void scale<2>()", "EDIT(6)"),
    ],
)
def test_one_member_that_grew_is_named_with_its_own_sizes(rows, name, signature, source_text):
    row = rows[name]
    named_signature, _, sizes = row.detail.rpartition(", ")
    old_size, new_size = map(int, sizes.removesuffix(" bytes").split(" to "))
    assert (row.why, named_signature, row.line) == ("grew", signature, find_line(source_text))
    assert new_size - old_size == row.delta and old_size < row.old


def test_non_template_overload_is_not_counted_as_an_instantiation(rows):
    assert rows["fill"].why == "bigger instantiations" and rows["fill"].detail.startswith("2 copies, ")


def test_overload_of_a_class_template_is_averaged_without_its_siblings(rows):
    row = rows["Slot::set"]
    assert row.why == "bigger instantiations"
    assert row.detail.startswith("2 of 4 copies, ") and row.detail.endswith("*)")


def test_several_overloads_that_grew_are_listed_largest_first(rows):
    signatures = [item.split()[0] for item in rows["clip"].detail.split(", ")]
    assert (rows["clip"].why, signatures) == ("grew", ["clip(short)", "clip(long)"])


def test_added_and_removed_overloads_are_named(rows):
    assert (rows["open"].why, rows["open"].detail) == ("new code", "open(Slot<int>*)")
    assert (rows["close"].why, rows["close"].detail) == ("removed", "close(char)")


def test_inlined_overload_with_one_caller_is_the_cause(rows):
    assert rows["mark"].why == "inlined body grew" and rows["mark"].detail.startswith("mark(long), 1 site, ")
    assert "second" not in rows


def test_one_lambda_that_grew_is_not_averaged_with_the_others(rows):
    row = rows["install::{lambda}::operator()"]
    assert row.line == find_line("EDIT(12)") and ", 1 site, " in row.detail


def test_static_function_is_matched_by_file_when_its_name_becomes_ambiguous(tmp_path):
    source = "extern volatile int v; __attribute__((used)) static void reset(void) { %s }\n"
    main = {"main.c": "volatile int v; int main(void) {}\n"}
    old = main | {"b.c": source % "v = 1;"}
    new = main | {"a.c": source % "v = 2;", "b.c": source % "v = 1; v = 3; v = 4;"}
    result = diff(*build_old_and_new(tmp_path, old, new, compiler="gcc"))
    reasons = {row.name: row.why for row in get_named_rows(result)}
    assert reasons == {"reset (a.c)": "new code", "reset (b.c)": "grew"}


def test_copies_of_a_static_function_in_a_header_are_not_instantiations(tmp_path):
    header = "extern volatile int v; __attribute__((used)) static void reset(void) { v = 1; }\n"
    include = '#include "reset.h"\n'
    old = {"reset.h": header, "main.c": include + "volatile int v; int main(void) {}\n", "a.c": include}
    (row,) = get_named_rows(diff(*build_old_and_new(tmp_path, old, old | {"b.c": include}, compiler="gcc")))
    assert (row.name, row.why, row.detail) == ("reset", "new code", "reset (b.c)")
