"""Declaring an implicit special member preserves the class's traits and layout."""

import re

import pytest

from sizetool.protocols.changes import merge_changes
from tests.support.cxx_projects import CompiledProject

CLASSES = r"""
extern "C" int printf(const char *, ...);
#define LOG(x) printf("%s", x)
struct Loud {
  Loud() { LOG("n"); }
  Loud(const Loud &) { LOG("c"); }
  Loud(Loud &&) noexcept { LOG("m"); }
  Loud &operator=(const Loud &) { return LOG("C"), *this; }
  Loud &operator=(Loud &&) noexcept { return LOG("M"), *this; }
  ~Loud() { LOG("d"); }
};
struct Unique { Unique() {} Unique(Unique &&) {} Unique &operator=(Unique &&) { return *this; } };
struct Pinned { Pinned() {} Pinned(const Pinned &) = delete; void operator=(const Pinned &) = delete; };
template <class T> struct Wrapper { T value; };
struct NoDefault { NoDefault(int) {} };
struct Throwing { ~Throwing() noexcept(false) { LOG("t"); } };
struct Base { virtual ~Base() {} Base() = default; Base(const Base &) = default;
              Base &operator=(const Base &) = default; };

struct Aggregate { Loud a, b; };
struct Copyable { Loud a, b;
                  Copyable(int) {} };
class MoveOnly {
  Loud a;
  Unique u;
};
struct Immovable { Loud a; Pinned p; };
struct Referring { Loud a; int &r;
                   Referring(int &value) : r(value) {} };
class Constant { Loud a; public: const int c = 1; };
struct NeedsValue { Loud a; NoDefault n;
                    NeedsValue(int value) : n(value) {} };
class Throws { Throwing t; };
struct Derived final : Base { Loud a; };
class Private {
  Loud a;
};
class Constructed {
public:
  explicit Constructed(int) {}  // from a number

private:
  Loud a;
};
struct OwnCopy { Loud a; OwnCopy() {} OwnCopy(const OwnCopy &o) : a(o.a) {}
                 OwnCopy &operator=(const OwnCopy &) = default; };
template <class T> class Template { Loud a; Wrapper<T> t; };
template <class T> class Generic { Loud a; T t; };
"""
TRAITS = r"""
template <class T> T &some() noexcept;
template <class T> void traits() {
  printf(" %d%d%d%d%d%d%d%d%d%d\n", __is_constructible(T), __is_constructible(T, const T &),
         __is_constructible(T, T &&), __is_assignable(T &, const T &), __is_assignable(T &, T &&),
         __is_aggregate(T), __has_virtual_destructor(T), noexcept(some<T>().~T()),
         __is_nothrow_constructible(T, T &&), int(sizeof(T)));
}
template <class T> __attribute__((noinline)) void moves(T &x) { T y(static_cast<T &&>(x)); (void)y; }
int main(int n, char **) {
  { Aggregate a = {Loud(), Loud()}; moves(a); Aggregate b(a); b = a; traits<Aggregate>(); }
  { Copyable a(n); moves(a); Copyable b(a); b = a; traits<Copyable>(); }
  { Generic<Loud> a; traits<Generic<Loud>>(); }
  { MoveOnly a; moves(a); traits<MoveOnly>(); }
  { Immovable a; traits<Immovable>(); }
  { Referring a(n); moves(a); traits<Referring>(); }
  { Constant a; moves(a); traits<Constant>(); }
  { NeedsValue a(1); moves(a); traits<NeedsValue>(); }
  { Throws a; traits<Throws>(); }
  { Derived a; moves(a); traits<Derived>(); }
  { Private a; moves(a); traits<Private>(); }
  { Constructed a(n); moves(a); traits<Constructed>(); }
  { OwnCopy a; moves(a); traits<OwnCopy>(); }
  { Template<Unique> a; moves(a); traits<Template<Unique>>(); traits<Template<Pinned>>(); }
}
"""
CLASS_NAMES = re.findall(
    r"^(?:template <class T> )?(?:struct|class) (\w+)", CLASSES.partition("\n\n")[2], re.M
)
REJECTION_REASONS = {"Aggregate": "no aggregate", "Generic": "depends on a template argument"}
DESTRUCTORS = [f"~{name}" for name in CLASS_NAMES if name not in REJECTION_REASONS]


def build_project(directory, standard):
    return CompiledProject(
        directory, {"a.cpp": CLASSES + TRAITS}, standard, "-Wdeprecated", "-Wdeprecated-copy-dtor"
    )


@pytest.fixture(scope="module")
def cxx11_project(tmp_path_factory):
    return build_project(tmp_path_factory.mktemp("members"), "-std=c++11")


def test_destructors_keep_every_trait_and_every_move(cxx11_project):
    changes = cxx11_project.list_changes(names=DESTRUCTORS)
    assert len(changes) == len(DESTRUCTORS)
    cxx11_project.verify_changes(changes)


def test_changes_to_several_members_of_a_class_combine(cxx11_project):
    remaining = {
        each.name.partition("::")[0] for each in cxx11_project.verify_changes(cxx11_project.list_changes())
    }
    # Only the destructor can be declared in an aggregate.
    assert remaining - {"Wrapper"} == {*REJECTION_REASONS, "Immovable"}


def test_only_what_is_needed_is_declared(cxx11_project):
    def list_added_lines(name):
        last_hunk = (
            cxx11_project.language.format_diff(merge_changes(cxx11_project.list_changes(names=[name])))
            .decode()
            .rpartition("@@")[2]
        )
        return [line[1:].replace("APP_NOINLINE", "@") for line in last_hunk.splitlines() if line[:1] == "+"]

    assert list_added_lines("~MoveOnly") == [
        "",
        "public:",
        "  MoveOnly() = default;",
        "  MoveOnly(MoveOnly &&) = default;",
        "  MoveOnly &operator=(MoveOnly &&) = default;",
        "  @ ~MoveOnly() = default;",
    ]
    assert list_added_lines("~Private")[:3] == ["", "public:", "  Private() = default;"]
    assert [line.strip() for line in list_added_lines("~OwnCopy")] == ["@ ~OwnCopy() = default;"]
    assert "  @ ~Derived() override = default;" in list_added_lines("~Derived")
    text = cxx11_project.render_patched_text(cxx11_project.list_changes(names=["~Constructed"]), "a.cpp")
    assert "// from a number\n  Constructed(const Constructed &) = default;\n" in text


@pytest.mark.parametrize("standard", ["-std=c++11", "-std=c++20"])
def test_aggregate_remains_an_aggregate_in_every_standard(tmp_path, standard):
    project = build_project(tmp_path, standard)
    assert {name for name in CLASS_NAMES if project[f"~{name}"].refusal} == REJECTION_REASONS.keys()
    assert all(reason in project[f"~{name}"].refusal for name, reason in REJECTION_REASONS.items())
    project.verify_changes(project.list_changes())


def test_tail_padding_is_reused_as_before(tmp_path):
    source = """
    extern "C" int printf(const char *, ...);
    volatile int sink;
    struct Loud { ~Loud() { sink = 1; } };
    template <class T> struct Box { T value; };
    template <class T> struct Open { Open() = default; Box<T> box; int number; char tag; };
    template <class T> struct Built { Built() {} Box<T> box; int number; char tag; };
    struct AfterOpen : Open<int> { char more; };
    struct AfterBuilt : Built<int> { char more; };
    int main() { Open<Loud> open; Built<Loud> built;
                 printf("%zu %zu", sizeof(AfterOpen), sizeof(AfterBuilt)); }
    """
    project = CompiledProject(tmp_path, {"a.cpp": source}, "-std=c++17")
    assert "tail padding" in project["~Open"].refusal
    changes = project.list_changes(names=["~Built"])
    assert [change.declaration_count for change in changes] == [5]
    for compiler in ("gcc", "clang-14", "clang-22"):
        assert project.build_and_run(project.create_patched_copy(changes), compiler) == project.build_and_run(
            project.root, compiler
        )


def test_classes_that_cannot_take_a_declaration_are_rejected(tmp_path):
    source = """
    volatile int sink;
    struct Loud { ~Loud() { sink = 1; } };
    #ifdef STRICT
    #define LIMIT_COPIES(name) name(const name &) = delete;
    #else
    #define LIMIT_COPIES(name)
    #endif
    class Limited { Loud a; LIMIT_COPIES(Limited) };
    class Varies {
      Loud a;
    #ifdef TRACE
      ~Varies() { sink = 2; }
    #endif
    };
    struct Plain { Loud a; };
    int main() { Varies v; Plain p; Limited l; }
"""
    project = CompiledProject(tmp_path / "new", {"a.cpp": source})
    assert "under #if" in project["~Varies"].refusal
    assert "LIMIT_COPIES may declare" in project["~Limited"].refusal
    assert (
        "needs C++11" in CompiledProject(tmp_path / "old", {"a.cpp": source}, "-std=c++98")["~Plain"].refusal
    )


def test_a_virtual_destructor_whose_vtable_is_elsewhere_gets_a_body(tmp_path):
    header = """
    extern volatile int sink;
    struct Base { virtual ~Base() { sink = sink + 1; } Base() {} Base(const Base &) = delete; };
    struct Implicit : Base { virtual void key(); Base part; };
    struct Defaulted : Base { virtual void key(); Base part; ~Defaulted() override = default; };
    struct Later;
    template <class T> struct Owner { T *p = nullptr; ~Owner() { delete p; } };
    struct Early : Base { virtual void key(); Owner<Later> owner; };
    struct Later { int x; };
    """
    files = {
        "a.h": header,
        "a.cpp": '#include "a.h"\nint main() { Implicit i; Defaulted d; Early e; }\n',
        "b.cpp": '#include "a.h"\nvolatile int sink;\n'
        "void Implicit::key() {}\nvoid Defaulted::key() {}\nvoid Early::key() {}\n",
    }
    project = CompiledProject(tmp_path, files)
    assert "incomplete" in project["~Early"].refusal
    changes = project.list_changes(names=["~Implicit", "~Defaulted"])
    text = project.render_patched_text(changes, "a.h")
    assert "~Implicit() {}" in text and "~Defaulted() override {}" in text
    project.verify_changes(changes)


def test_override_is_not_added_to_a_template_that_does_not_use_it(tmp_path):
    source = """
    volatile int sink;
    struct Loud { ~Loud() { sink = 1; } };
    struct Service { virtual ~Service() {} virtual void stop() = 0; };
    template <class T> struct Keyed : Service {};
    struct Other { virtual ~Other() {} };
    template <class T> struct Resolver : Keyed<T>, Other { void stop() { sink = 2; } Loud loud; };
    int main() { Resolver<int> one; one.stop(); }
    """
    project = CompiledProject(tmp_path, {"a.cpp": source})
    changes = project.list_changes(names=["Resolver::~Resolver"])
    assert "~Resolver() = default;" in project.render_patched_text(changes, "a.cpp")
    project.verify_changes(changes)
