"""Call-site and outline changes keep the hot path inline and preserve semantics."""

import pytest

from sizetool.languages.cxx.transformations.call_sites import CallSiteTransformation
from sizetool.languages.cxx.transformations.outline import OutlineTransformation
from sizetool.protocols.changes import Evidence
from tests.support.cxx_projects import CompiledProject

CALL_SITE_SOURCE = r"""
#include <stdlib.h>
volatile int sink;
inline int mix(int x) { sink = x; sink = x * 3; sink = x * 5; sink = x * 7; sink = x * 9; return sink; }
__attribute__((always_inline)) inline int forced(int x) { return x; }
int main(int n, char **) {
  for (int i = 0; i < n; ++i)
    sink = mix(i);
  if (n == 2) {
    sink = mix(n + 1);
    int declared = mix(n + 2);
    sink = declared;
    abort();
  }
  if (n == 3) throw mix(n + 4);
  if (__builtin_expect(n == 4, 0)) sink = forced(mix(n + 5));
}
"""


def count_copies(definitions, name):
    return sum(call.copy_count for inlined in definitions if inlined.name == name for call in inlined.calls)


def test_call_sites_in_cold_branches_are_marked(tmp_path):
    project = CompiledProject(tmp_path, {"a.cpp": CALL_SITE_SOURCE}, "-std=c++11", "-fno-unroll-loops")
    (change,) = project.list_changes(CallSiteTransformation.kind)
    assert (project["mix"].category, change.category, change.evidence) == (
        "general",
        "error-path",
        Evidence.COLD,
    )
    assert [line for _, line in change.moved_code.locations] == [10, 15]
    assert 0.3 < change.share < 0.7
    assert count_copies(project.inlined_definitions, "mix") == 5
    assert count_copies(project.verify_changes([change], ["gcc", "clang-14", "clang-19"]), "mix") == 3
    assert "  if (n == 3) APP_NOINLINE_CALLS throw mix" in project.render_patched_text([change], "a.cpp")


@pytest.mark.parametrize(
    ("compiler", "standard"), [("gcc", "c++11"), ("clang-14", "c++11"), ("clang-19", "c++98")]
)
def test_call_sites_are_not_marked_where_the_attribute_has_no_effect(tmp_path, compiler, standard):
    assert (
        CompiledProject(
            tmp_path, {"a.cpp": CALL_SITE_SOURCE}, f"-std={standard}", compiler=compiler
        ).list_changes(CallSiteTransformation.kind)
        == []
    )


OUTLINE_SOURCE = r"""
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#define UNLIKELY(x) __builtin_expect(!!(x), 0)
#define WHERE __func__
#define BAIL return -1
#define F __attribute__((hot)) inline int
volatile int sink;
__attribute__((noinline)) int note(const char *s) { return printf("%s\n", s); }
__attribute__((noinline)) int at(const char *s = __builtin_FUNCTION()) { return note(s); }
struct Error { int code; Error(int c) : code(c) {}
               Error(const Error &) { note("copy"); } Error(Error &&) { note("move"); } };
struct Name { Name(const char *s) { note(s); } Name(const Name &) = delete; ~Name() { note("gone"); } };
struct Self { Self *self; Self() : self(this) { note("self"); } };

F throws(int x) {
  if (x > 0) return sink;
  throw Error(note("throws"));
}
F aborts(int x) {
  if (x < -5) {
    note(R"(two
  lines)");
    abort();  // gone
  }
  return sink + x;
}
F refills(int x) {
  if (UNLIKELY(x == 0)) {
    x = note("a") + note("b");
    return x;
  }
  return sink + x;
}
struct Table {
  int size = 1;
  template <class T> int get(T i) const { if (i > size) throw Error(size); return sink; }
};
F once(int x) { static const int value = note("once") + x; return sink + value; }
F object(int) { static const Name name("object"); return sink; }

F jumps(int x) { if (UNLIKELY(x == 0)) { if (note("j")) BAIL; note("k"); } return sink; }
F names(int x) { if (UNLIKELY(x == 0)) { note(WHERE); note("n"); } return sink; }
F asks(int x) { if (UNLIKELY(x == 0)) { at(); note("n"); } return sink; }
F asserts(int x) { if (UNLIKELY(x == 0)) { assert(x == 0); note("a"); note("b"); } return sink; }
F moves(int x) { Error error(x); if (x == 0) throw error; return sink; }
F declares(int x) { if (UNLIKELY(x == 0)) { int y = note("a") + note("b"); return y; } return sink; }
F itself(int) { static Self self; return sink + (self.self == &self); }
constexpr int constant(int x) { return x > 0 ? x * 7 : throw Error(x); }

#define TRY(call) try { printf("%d\n", call); } catch (const Error &) { note("caught"); }
void all(int n) {
  TRY(throws(n)) TRY(aborts(n)) TRY(refills(n)) TRY(Table().get(n + 1)) TRY(once(n)) TRY(object(n))
  TRY(jumps(n)) TRY(names(n)) TRY(asks(n)) TRY(asserts(n)) TRY(moves(n)) TRY(declares(n)) TRY(itself(n))
  TRY(constant(n))
}
int main(int n, char **) { void (*volatile run)(int) = all; run(n); run(n - 1); }
"""
OUTLINED_FUNCTIONS = {"throws", "aborts", "refills", "Table::get", "once"}


@pytest.mark.parametrize(("standard", "also_outlined"), [("c++11", set()), ("c++17", {"object"})])
def test_outlining_preserves_semantics(tmp_path, standard, also_outlined):
    project = CompiledProject(tmp_path, {"a.cpp": OUTLINE_SOURCE}, f"-std={standard}", "-DNDEBUG")
    for name in ("jumps", "names", "asks", "asserts", "moves", "declares", "itself"):
        assert project[name].changes
    changes = {change.definition.name: change for change in project.list_changes(OutlineTransformation.kind)}
    assert changes.keys() == OUTLINED_FUNCTIONS | also_outlined
    assert (changes["aborts"].category, changes["once"].category) == ("error-path", "one-time-init")
    assert all(change.evidence is Evidence.COLD and 0 < change.share < 1 for change in changes.values())
    assert count_copies(project.verify_changes(list(changes.values())), "aborts") == 1
    assert """
  if (x < -5) {
    [&]() APP_NOINLINE APP_COLD APP_NORETURN {
      note(R"(two
  lines)");
      abort();  // gone
    }();
  }
""" in project.render_patched_text([changes["aborts"]], "a.cpp")
    project.verify_changes(
        [*changes.values(), *project.list_changes(), *project.list_changes(CallSiteTransformation.kind)],
        ["clang-19"],
    )


C_OUTLINE_SOURCE = r"""
#include <stdio.h>
#include <stdlib.h>
#define unlikely(x) __builtin_expect(!!(x), 0)
static volatile int sink;

/* Checks an index. */
static inline int checked(const char *name, int i)
{
	int limit = sink + 9;
	if (i > limit) {
		fprintf(stderr, "%s: %d > %d\n",
			name, i, limit);
		abort();
	}
	return sink + i;
}
static inline int logs(int i) { if (unlikely(i == 1)) { puts("a"); printf("%d\n", i); } return sink; }
static inline int assigns(int i) { if (unlikely(i == 1)) { i = puts("a") + puts("b"); } return sink + i; }
static inline int aliased(int i) {
	int *p = &i;
	if (unlikely(i == 1)) { *p = puts("a"); printf("%d\n", i); }
	return sink;
}
int main(int n, char **v) { sink = checked(v[0], n); logs(n); printf("%d\n", assigns(n) > 2); aliased(n); }
"""


def test_outlining_in_c_adds_a_helper_function(tmp_path):
    project = CompiledProject(tmp_path, {"a.c": C_OUTLINE_SOURCE}, "-std=c99")
    assert project["assigns"].changes and project["aliased"].changes
    changes = project.list_changes(OutlineTransformation.kind)
    assert {change.definition.name for change in changes} == {"checked", "logs"}
    assert """
APP_NOINLINE APP_COLD APP_NORETURN
static void checked_cold(const char *name, int i, int limit)
{
	fprintf(stderr, "%s: %d > %d\\n",
		name, i, limit);
	abort();
}

/* Checks an index. */
""" in project.render_patched_text(changes, "a.c")
    assert count_copies(project.verify_changes(changes), "checked") == 1
    project.verify_changes(changes + project.list_changes(), ["gcc"])
