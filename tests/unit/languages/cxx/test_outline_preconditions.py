"""A block or initialiser is outlined only if that preserves its semantics in every configuration."""

import pytest

from sizetool.languages.cxx.transformations.outline import OutlineTransformation
from tests.support.commands import run_command
from tests.support.cxx_projects import CompiledProject

PRELUDE = r"""
#ifdef __cplusplus
extern "C" {
#endif
int printf(const char *, ...);
#ifdef __cplusplus
}
#endif
#define UNLIKELY(x) __builtin_expect(!!(x), 0)
volatile int sink;
__attribute__((noinline)) int note(int value) { return printf("%d ", value); }
"""


def build_project(tmp_path, name, source, *flags):
    return CompiledProject(tmp_path, {name: PRELUDE + source}, "-DNDEBUG", *flags)


def list_outlined(project):
    return {change.definition.name for change in project.list_changes(OutlineTransformation.kind)}


def assert_same_in_debug_build(project, changes):
    """Assert that `changes` do not alter the output at -O0, with assertions and sanitizers enabled."""
    (source,) = project.sources
    outputs = []
    for root in (project.root, project.create_patched_copy(changes)):
        driver, *flags = project.format_compile_command("gcc", source)
        sanitizers = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
        run_command(
            driver,
            *flags,
            "-O0",
            "-UNDEBUG",
            "-Wall",
            "-Werror",
            *sanitizers,
            source,
            "-o",
            "../debug",
            cwd=root,
        )
        environment = {"ASAN_OPTIONS": "detect_stack_use_after_return=1:detect_leaks=0"}
        outputs.append(run_command(root.parent / "debug", env=environment).stdout)
    assert outputs[0] == outputs[1]


def test_only_a_read_only_scalar_is_captured_by_value(tmp_path):
    source = r"""
    const int *kept;
    __attribute__((noinline)) void keep(const int &value) { kept = &value; }
    __attribute__((noinline)) void bump() { ++*const_cast<int *>(kept); }
    #ifdef NDEBUG
    #define WATCH(value) ((void)0)
    #else
    #define WATCH(value) keep(value)
    #endif
    #define BLOCK(x) note(x); note(x + 1);
    inline int reads(int n, int x) { if (UNLIKELY(n)) { note((x)); note(x + 1); } return sink; }
    inline int binds(int n, int x) { if (UNLIKELY(n)) { keep(x); note(1); } return *kept; }
    inline int bound_before(int n, int x) { keep(x); if (UNLIKELY(n)) { bump(); note(x); } return sink; }
    inline int watched(int n, int x) {
      keep(n); WATCH(x);
      if (UNLIKELY(n)) { bump(); note(x); }
      return sink;
    }
    inline int in_macro(int n, int x) { if (UNLIKELY(n)) { (void)(note(x), keep(x)); } return *kept; }
    int main(int n, char **) {
      reads(n, n); note(binds(n, n + 4)); bound_before(n, n); watched(n, n + 7); note(in_macro(n, n + 9));
    }
    """
    project = build_project(tmp_path, "a.cpp", source)
    changes = project.list_changes(OutlineTransformation.kind)
    captures = {each.definition.name: each.delta.edits[0].text.decode().partition("(")[0] for each in changes}
    assert captures == {
        "reads": "[&, x]",
        **dict.fromkeys(["binds", "bound_before", "watched", "in_macro"], "[&]"),
    }
    assert_same_in_debug_build(project, changes)


MACRO_SOURCE = r"""
#ifdef NDEBUG
#define REQUIRE(condition) ((void)0)
#define WHERE 0
#define COUNT() ((void)0)
#define FAIL(code) stop(code)
#define HALTS __attribute__((noreturn))
#else
#define REQUIRE(condition) do { if (!(condition)) return; } while (0)
#define WHERE ((int)sizeof(__func__))
#define COUNT() note(other)
#define FAIL(code) note(code)
#define HALTS
#endif
#ifndef ON_ERROR
#define ON_ERROR() ((void)0)
#endif
#define TWICE(value) do { note(value); note(value); } while (0)
#define BOTH(value) note(note(value)); note(2)
#define NAME(part) __##part##__
__attribute__((noreturn, noinline)) void stop(int code) { note(code); __builtin_abort(); }
HALTS __attribute__((noinline)) void halt(int code) { if (code > 90) stop(code); HALT_TAIL; }
#define F static inline void
F plain(int n) { if (UNLIKELY(n)) { TWICE(n); note(1); } sink = n; }
F ends(int n) { if (n > 9) { note(n); stop(n); } sink = n; }
F returns(int n) { if (UNLIKELY(n)) { REQUIRE(n > 5); note(n); note(1); } note(2); }
F names(int n) { if (UNLIKELY(n)) { note(WHERE); note(1); } sink = n; }
F pastes(int n) { if (UNLIKELY(n)) { note(NAME(func)[0]); note(1); } sink = n; }
F replaceable(int n) { if (UNLIKELY(n)) { ON_ERROR(); note(n); note(1); } sink = n; }
F counts(int n, int other) { if (UNLIKELY(n)) { COUNT(); note(n); note(1); } sink = other; }
F fails(int n) { if (n > 9) { note(n); FAIL(n); } sink = n; }
F halts(int n) { if (n > 9) { note(n); halt(n); } sink = n; }
void run_all(int n) {
  plain(n); ends(n); returns(n); names(n); pastes(n); replaceable(n); counts(n, n + 1); fails(n); halts(n);
}
int main(void) { void (*volatile run)(int) = run_all; run(1); return 0; }
""".replace("HALT_TAIL", "\n#ifdef NDEBUG\nstop(0)\n#endif\n")


@pytest.mark.parametrize(("name", "also_outlined"), [("a.cpp", {"counts"}), ("a.c", set())])
def test_a_macro_must_be_movable_in_each_of_its_definitions(tmp_path, name, also_outlined):
    """A lambda captures the variable that only a debug build uses. A C helper would lack it."""
    project = build_project(tmp_path, name, MACRO_SOURCE)
    assert list_outlined(project) == {"plain", "ends"} | also_outlined
    assert_same_in_debug_build(project, project.list_changes(OutlineTransformation.kind))


def test_macro_definition_in_a_debug_only_header_is_considered(tmp_path):
    source = r"""
    #ifdef NDEBUG
    #define LEAVE() ((void)0)
    #else
    #include "debug.h"
    #endif
    inline void leaves(int n) { if (UNLIKELY(n)) { LEAVE(); note(n); note(1); } note(2); }
    int main(int n, char **) { leaves(n); }
    """
    for body, expected in (("return", set()), ("note(0)", {"leaves"})):
        files = {"a.cpp": PRELUDE + source, "debug.h": f"#define LEAVE() {body}\n"}
        assert list_outlined(CompiledProject(tmp_path / body[:4], files, "-DNDEBUG")) == expected


def test_outlining_a_static_preserves_the_lifetime_of_temporaries(tmp_path):
    source = r"""
    #include <initializer_list>
    struct Text { int *data; explicit Text(int n) : data(new int(note(n))) {}
                  Text(const Text &) = delete; ~Text() { delete data; } };
    struct View { const Text &text; operator int() const { return *text.data; } };
    struct Entry { Text own; const int &code; };
    struct List { Text own; std::initializer_list<int> codes; };
    struct Built { Text own; int code; Built(int n, const int &value) : own(n), code(value) {} };
    inline int by_reference() { static const Entry entry{Text(1), note(2)}; return entry.code; }
    inline int by_list() { static const List list = {Text(3), {note(4)}}; return *list.codes.begin(); }
    inline int converted() { static const int value = View{Text(5)}; return value; }
    inline int constructed() { static const Built built{6, note(7)}; return built.code; }
    inline int computed() { static const int value = *Text(8).data; return value; }
    int main() {
      note(by_reference()); note(by_list()); note(converted()); note(constructed()); note(computed());
    }
    """
    project = build_project(tmp_path, "a.cpp", source, "-std=c++17")
    assert list_outlined(project) == {"constructed", "computed"}
    assert_same_in_debug_build(project, project.list_changes(OutlineTransformation.kind))


def test_a_header_that_is_written_for_c_gets_no_lambda(tmp_path):
    header = r"""
    #ifdef __cplusplus
    extern "C" {
    #endif
    int note(int value);
    static inline int check(int n) {
      if (__builtin_expect(n > 3, 0)) { note(n); note(1); }
      return n;
    }
    #ifdef __cplusplus
    }
    #endif
    """.replace("\n    ", "\n")
    main = '#include "a.h"\nvolatile int sink;\n'
    main += "__attribute__((noinline)) int note(int n) { return sink = n, n; }\n"
    project = CompiledProject(
        tmp_path, {"a.h": header, "a.cpp": main + "int main(int n, char **) { return check(n) - 1; }\n"}
    )
    (change,) = project.list_changes(OutlineTransformation.kind)
    project.verify_changes([change])
    run_command(
        "gcc",
        "-x",
        "c",
        "-Wall",
        "-Werror",
        "-fsyntax-only",
        "a.h",
        cwd=project.create_patched_copy([change]),
    )
