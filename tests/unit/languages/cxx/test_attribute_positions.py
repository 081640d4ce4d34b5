"""The attribute is inserted where both clang and gcc accept it, and applies to every inlined copy."""

import pytest

from sizetool.languages.cxx.transformations.unforce import UnforceTransformation
from tests.support.commands import run_command
from tests.support.cxx_projects import CompiledProject

CXX11_SOURCE = r"""
extern "C" int printf(const char *, ...);
volatile int sink;
#define WORK(x) (sink = sink + (x), sink + 0)
#define API
#define TEMPLATE_HEAD template <class T>
#define DEPRECATED_NOT [[gnu::warn_unused_result]]
#define RENAMED real_name

template <class T, int N = (3 > 2), bool B = N < 4> T after_template(T x) { return WORK(x); }
template <class T> struct Box { typedef T type; };
template <class T, class U = Box<Box<T>>> T nested_angles(T x) { return WORK(x); }
template <> inline char after_template<char>(char x) { return WORK(x) > 0; }
template <class... T> int pack(T... x) { return WORK(sizeof...(x)); }
extern "C" inline int with_linkage(int x) { return WORK(x); }
[[gnu::warn_unused_result]] inline int after_attribute(int x) { return WORK(x); }
template <class T> [[gnu::warn_unused_result]] inline T after_both(T x) { return WORK(x); }
template <class T> DEPRECATED_NOT API inline T after_macros(T x) { return WORK(x); }
TEMPLATE_HEAD
T macro_head(T x) { return WORK(x); }
inline auto trailing(int x) -> int { return WORK(x); }
inline int (*pointer_result(int x))(int) { return WORK(x) ? trailing : with_linkage; }
inline int RENAMED(int x) { return WORK(x); }
inline int one_line(int x) { return WORK(x); } inline int one_line(long x) { return WORK(int(x) + 1); }

struct Loud { Loud() { sink = 1; } Loud(const Loud &) { sink = 2; } ~Loud() { sink = 3; } };
struct Class {
  Loud loud;
  Class() = default;
  explicit Class(int x) : loud() { sink = x; }
  ~Class() = default;
  int operator()(int x) const { return WORK(x); }
  int operator<<(int x) const { return WORK(x); }
  explicit operator bool() const { return WORK(1); }
  template <class T> operator Box<T>() const { return sink = 4, Box<T>(); }
  friend int befriended(const Class &, int x) { return WORK(x); }
  template <class T> friend int friend_template(const Class &, T);
  static constexpr int constant(int x) { return x > 9 ? x * 7 : x; }
  int outside(int x);
  inline int inline_inside(int x);
  template <class T> T member_template(T x);
};
inline int Class::outside(int x) { return WORK(x); }
int Class::inline_inside(int x) { return WORK(x); }
inline int declared_inline(int x);
template <class T> struct Outer {
  Outer();
  T plain(T x);
  static constexpr T folded(T x);
  template <class U> U twice(U x);
  template <class U> Outer(Box<U>) { sink = 5; }
};
constexpr int constant(int x);
template <class T> constexpr T generic_constant(T x);
template <class T> T used_early(T x);
template <class T> inline T early_inline(T x);

int early(int x) {
  Outer<int> outer, other = Box<int>();
  return used_early(x) + early_inline(x) + declared_inline(x) + outer.plain(x) + other.twice(x) +
         Class().member_template(x) + friend_template(Class(), x);
}
template <class T> inline T used_early(T x) { return WORK(x); }
template <class T> T early_inline(T x) { return WORK(x); }
inline int declared_inline(int x) { return WORK(x); }
template <class T> inline Outer<T>::Outer() { sink = 6; }
template <class T> T Outer<T>::plain(T x) { return WORK(x); }
template <class T>
template <class U>
inline U Outer<T>::twice(U x) { return WORK(x); }
template <class T> inline T Class::member_template(T x) { return WORK(x); }
template <class T> int friend_template(const Class &, T x) { return WORK(x); }
constexpr int constant(int x) { return x > 9 ? sink + x * 7 : x; }
template <class T>
constexpr T Outer<T>::folded(T x) { return x > 8 ? sink + x * 5 : x; }
template <class T> constexpr T generic_constant(T x) { return x > 7 ? sink + x * 3 : x; }

int main(int n, char **) {
  auto lambda = [](int x) { return WORK(x); };
  auto bare = [&] { return WORK(n); };
  auto typed = [](int x) -> long { return WORK(x); };
  Class c(n);
  Box<int> box = c;
  (void)box;
  long sum = early(n) + constant(n) + Outer<int>::folded(n) + generic_constant(n);
  sum += after_template(n); sum += after_template('a'); sum += nested_angles(n); sum += pack(n, n);
  sum += with_linkage(n); sum += after_attribute(n); sum += after_both(n); sum += after_macros(n);
  sum += macro_head(n); sum += pointer_result(n)(n); sum += RENAMED(n);
  sum += one_line(n); sum += one_line(2L);
  sum += c(n); sum += c << n; sum += bool(c); sum += befriended(c, n); sum += Class::constant(n);
  sum += c.outside(n); sum += c.inline_inside(n); sum += lambda(n); sum += bare(); sum += typed(n);
  printf("%d\n", sum > 0);
}
"""


@pytest.fixture(scope="module", params=["clang-19", "gcc"])
def cxx11_project(request, tmp_path_factory):
    return CompiledProject(
        tmp_path_factory.mktemp("cxx"), {"a.cpp": CXX11_SOURCE}, "-std=c++11", compiler=request.param
    )


def test_every_form_is_marked_for_both_compilers(cxx11_project):
    assert len(cxx11_project.inlined_definitions) >= 35
    assert [
        (inlined.name, proposal.refusal)
        for inlined, proposal in zip(cxx11_project.inlined_definitions, cxx11_project.proposals, strict=True)
        if proposal.refusal
    ] == []
    assert cxx11_project.verify_changes(cxx11_project.list_changes()) == []


def test_attribute_follows_template_heads_linkage_and_standard_attributes(cxx11_project):
    text = (
        cxx11_project.render_patched_text(cxx11_project.list_changes(), "a.cpp")
        .replace("APP_NOINLINE", "@")
        .replace("@\n", "@ ")
    )
    for expected in (
        "bool B = N < 4> @ T after_template",
        "Box<Box<T>>> @ T nested_angles",
        'extern "C" @ inline int with_linkage',
        "[[gnu::warn_unused_result]] @ inline T after_both",
        "DEPRECATED_NOT API @ inline T",
        "TEMPLATE_HEAD\n@ T macro_head",
        "  @ Class() = default;",
        "@ friend int befriended",
        "[&]() @ {",
        "[](int x) @ -> long",
    ):
        assert expected in text


def test_a_template_used_early_is_marked_at_its_first_declaration(cxx11_project):
    text = cxx11_project.render_patched_text(cxx11_project.list_changes(names=["used_early"]), "a.cpp")
    assert "APP_NOINLINE T used_early(T x);" in text
    assert "APP_NOINLINE inline T used_early(T x) {" in text


def test_constrained_templates_and_generic_lambdas_are_marked(tmp_path):
    source = """
    volatile int sink;
    namespace n { template <class T> concept Small = sizeof(T) < 9; }
    template <class T> requires n::Small<T> && (sizeof(T) > 1) T first(T x) { return sink = x, x; }
    template <class T> requires requires(T x) { x + 1; } [[nodiscard]] T second(T x) { return sink = x, x; }
    template <n::Small T> T third(T x) requires(sizeof(T) > 1) { return sink = x, x; }
    inline auto fourth(n::Small auto x) { return sink = x, x; }
    int main(int c, char **) {
      auto generic = []<class T>(T x) { return sink = x, x; };
      auto changing = [c]() mutable { return sink = ++c, c; };
      return first(c) + second(c) + third(c) + fourth(c) + generic(c) + changing() - 7;
    }
    """
    project = CompiledProject(tmp_path, {"a.cpp": source}, "-std=c++20")
    assert [proposal.refusal for proposal in project.proposals if proposal.refusal] == [
        "before C++23, clang and gcc agree on no place for an attribute on a mutable lambda"
    ]
    assert len(project.verify_changes(project.list_changes())) == 1
    cxx23_project = CompiledProject(tmp_path / "later", {"a.cpp": source}, "-std=c++2b")
    assert cxx23_project.verify_changes(cxx23_project.list_changes(), ["clang-19"]) == []
    # gcc 12 accepts the attribute in this position, and ignores it.
    cxx23_project.build_and_run(cxx23_project.create_patched_copy(cxx23_project.list_changes()), "gcc")


def test_members_of_a_template_with_deduced_arguments_are_marked(tmp_path):
    source = """
    volatile int sink;
    template <class T> struct Pair {
      struct Cursor { int step(int x) { return sink = x, x; } };
      template <class U> Pair(T x, U) { sink = x; }
      int operator<<(int x) { return [=] { return sink = x, x; }(); }
    };
    int main(int n, char **) { Pair pair(n, 'a'); return (pair << n) - Pair<int>::Cursor().step(n); }
    """
    project = CompiledProject(tmp_path, {"a.cpp": source}, "-std=c++17")
    assert len(project.list_changes()) == 4
    assert project.verify_changes(project.list_changes()) == []


C_FILES = {
    "lib.h": """
extern volatile int sink;
#define STATIC_INLINE static inline
static inline int in_header(int first,
                            int second) { return sink = first, first + second; }
STATIC_INLINE int by_macro(int x) { return sink = x, x; }
inline int plain_inline(int x) { return sink = x, x; }
#ifdef __cplusplus
struct Wrapper { int get(int x); };
inline int Wrapper::get(int x) { return sink = x, x; }
#endif
""",
    "a.c": """
#include "lib.h"
volatile int sink;
extern int plain_inline(int x);
static inline int declared(int x);
static int local(int x) { return sink = x, x; }
int main(int n, char **v) {
  (void)v;
  return in_header(n, n) + by_macro(n) + plain_inline(n) + declared(n) + local(n) - 6;
}
static inline int declared(int x) { return sink = x, x; }
""",
    "calls_none.c": '#include "lib.h"\nint other(void) { return 0; }\n',
    "b.cpp": 'extern "C" {\n#include "lib.h"\n}\nint wrap(int x) { return Wrapper().get(x); }\n',
}


@pytest.mark.parametrize("compiler", ["clang-19", "gcc"])
def test_c_static_inline_drops_inline_and_c99_inline_is_rejected(tmp_path, compiler):
    project = CompiledProject(tmp_path, C_FILES, "-std=c99", "-std=c++11", compiler=compiler)
    assert "C99 inline" in project["plain_inline"].refusal
    assert [each.name for each in project.verify_changes(project.list_changes())] == ["plain_inline"]
    header = project.render_patched_text(project.list_changes(), "lib.h")
    assert "APP_NOINLINE_MAYBE_UNUSED\nstatic int in_header(int first,\n" in header
    assert "\n" + " " * len("static int in_header(") + "int second)" in header
    assert "APP_NOINLINE inline int Wrapper::get" in header
    assert "unused" not in project.render_patched_text(project.list_changes(), "a.c")


def test_forced_functions_only_lose_always_inline(tmp_path):
    source = """
volatile int sink;
#define FORCE inline __attribute__((always_inline))
#define ATTRIBUTE(x) __attribute__((x))
#define ONLY ATTRIBUTE(__always_inline__)
template <class T> FORCE T by_macro(T x) { return sink = x, x; }
ONLY
static inline int nested(int x) { return sink = x, x; }
__attribute__((nothrow, always_inline)) inline int listed(int x) { return sink = x, x; }
[[gnu::always_inline]] inline int standard(int x) { return sink = x, x; }
inline int declared(int x) __attribute__((always_inline));
inline int declared(int x) { return sink = x, x; }
int main(int n, char **) {
  auto lambda = [](int x) __attribute__((always_inline)) { return sink = x, x; };
  return by_macro(n) + nested(n) + listed(n) + standard(n) + declared(n) + lambda(n) - 6;
}
"""
    project = CompiledProject(tmp_path, {"a.cpp": source}, "-std=c++11")
    for proposal in project.proposals:
        assert [change.kind for change in proposal.changes] == [UnforceTransformation.kind]
        assert proposal.category == "general" and "always_inline" in proposal.reason
    changes = project.list_changes(UnforceTransformation.kind)
    assert project.render_patched_text(changes, "a.cpp").splitlines()[5:13] == [
        "template <class T> inline T by_macro(T x) { return sink = x, x; }",
        "static inline int nested(int x) { return sink = x, x; }",
        "__attribute__((nothrow)) inline int listed(int x) { return sink = x, x; }",
        "inline int standard(int x) { return sink = x, x; }",
        "inline int declared(int x);",
        "inline int declared(int x) { return sink = x, x; }",
        "int main(int n, char **) {",
        "  auto lambda = [](int x) { return sink = x, x; };",
    ]
    project.verify_changes(changes)


def test_optionally_header_only_library_still_builds_separately(tmp_path):
    header = """\
#ifdef SEPARATE
#define DECL
#else
#define DECL inline
#endif
extern volatile int sink;
struct Timer { DECL int start(int x); };
extern DECL int stop(int x);
#ifndef SEPARATE
#include "lib.ipp"
#endif
"""
    bodies = "int Timer::start(int x) { return sink = x, x; }\n"
    bodies += "int stop(int x) {\n#ifdef TRACE\n  sink = 0;\n#endif\n  return sink = x, x;\n}\n"
    main = '#include "lib.h"\nvolatile int sink;\n'
    main += "int main(int n, char **) { return Timer().start(n) - stop(n); }\n"
    project = CompiledProject(tmp_path, {"lib.h": header, "lib.ipp": bodies, "a.cpp": main})
    changes = project.list_changes(names=["start", "stop"])
    assert len(changes) == 2
    project.verify_changes(changes)
    patched_root = project.create_patched_copy(changes)
    (patched_root / "lib.cpp").write_text('#include "lib.h"\n#include "lib.ipp"\n')
    run_command("g++", "-O2", "-Wall", "-Werror", "-DSEPARATE", "a.cpp", "lib.cpp", cwd=patched_root)


def test_undefined_macros_and_out_of_line_defaulted_members_are_handled(tmp_path):
    source = """\
#define NODISCARD [[nodiscard]]
#define GETTER NODISCARD __attribute__((unused))
volatile int sink;
struct Loud { Loud() { sink = 1; } Loud(const Loud &) { sink = 2; } ~Loud() { sink = 3; } };
struct Node {
  Node();
  Node(const Node &);
  ~Node();
  GETTER int get(int x) const { return sink = x, x; }
  Loud loud;
};
inline Node::Node() = default;
inline Node::Node(const Node &) = default;
inline Node::~Node() = default;
#undef GETTER
#undef NODISCARD
int main(int n, char **) { Node one, two(one); return two.get(n) - 1; }
"""
    project = CompiledProject(tmp_path / "plain", {"a.cpp": source}, "-std=c++17")
    changes = project.list_changes(names=["get", "Node::Node", "~Node"])
    text = project.render_patched_text(changes, "a.cpp")
    assert "GETTER APP_NOINLINE int get" in text
    assert text.count("  APP_NOINLINE inline ") == 2
    project.verify_changes(changes)

    source = "#define DECL inline\n" + source.replace("inline Node", "DECL Node")
    project = CompiledProject(tmp_path / "macro", {"a.cpp": source}, "-std=c++17")
    changes = project.list_changes(names=["Node::Node", "~Node"])
    text = project.render_patched_text(changes, "a.cpp")
    assert "DECL Node::Node() {}" in text and "DECL Node::~Node() {}" in text
    assert "\nDECL Node::Node(const Node &) = default;" in text
    project.verify_changes(changes, ["clang-19"])
    assert project.build_and_run(project.create_patched_copy(changes), "gcc") == project.expected_stdout
