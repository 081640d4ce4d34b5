"""A function's category is determined by its structure first, and by its name only as a fallback."""

import pytest

from sizetool.config import Config
from sizetool.errors import InputError
from sizetool.languages.cxx.language import CxxLanguage
from sizetool.languages.cxx.patterns import NamePatterns
from sizetool.languages.cxx.transformations.cold import ColdTransformation
from sizetool.protocols.changes import Evidence
from tests.support.cxx_projects import CompiledProject

HEADER = r"""
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <exception>
#define SELDOM(x) __builtin_expect(!!(x), 0)
extern volatile int sink;
[[noreturn]] void give_up(int);
int compute();
struct text_ostream { text_ostream &operator<<(int x) { sink = x; return *this; } };
struct Point { int x; };

inline void throws(int x) { throw x; }
inline void aborts(int x) { sink = x; give_up(x); }
struct Trouble : std::exception { int code; explicit Trouble(int x) : code(sink + x) {} };
inline int checks(int x) { if (x < 0) throw x; return sink + x; }
inline void complains(int x) { fprintf(stderr, "bad %d\n", x); }
inline void shows(int x) { printf("%d\n", x); }
inline text_ostream &operator<<(text_ostream &out, Point p) { return out << p.x; }
inline int cached() { static int value = compute(); return value; }
inline int counts() { static int calls = 0; return sink + ++calls; }
inline int scales(int x) { static int by = compute(); while (x < 9) x += sink + by; return x; }
template <class T> const char *label() { return sink ? "" : __PRETTY_FUNCTION__; }
inline void registerHandlers(int x) { sink = x + compute(); }
inline int print_width() { return sink = 4, 4; }
inline int logical(int x) { return compute() + x; }

struct Buffer { void *p = nullptr; ~Buffer() { if (p) free(p); } };
struct Owner { Buffer a, b, c, d, e; };
struct Stores { volatile long a, b, c, d, e, f, g, h;
                Stores() : a(1), b(2), c(3), d(4), e(5), f(6), g(7), h(8) {} };
void fill(Owner &);

#define HELPER(name) inline int name(int x) { return sink + x; }
inline int before_abort(int x) { return sink + x; }
inline int in_catch(int x) { return sink + x; }
inline int in_unlikely(int x) { return sink + x; }
inline int in_failure(int x) { return sink + x; }
inline int in_condition(int x) { return sink + x; }
inline int in_loop(int x) { return sink + x; }
inline int in_both(int x) { return sink + x; }
inline int may_return(int x) { return sink + x; }
inline int before_exit(int x) { return sink + x; }
"""
MAIN = r"""
#include "lib.h"
#include <errno.h>
int paths(int n) {
  if (n == 2) { sink = before_abort(n); give_up(n); }
  try { compute(); } catch (...) { sink = in_catch(n); }
  if (SELDOM(n == 3)) sink = in_unlikely(n);
  if (n == 4) { sink = in_failure(n) + in_both(n); return -EINVAL; }
  if (in_condition(n) == 5) abort();
  if (n == 6) { while (sink) in_loop(n); exit(0); }
  if (n == 7) { if (sink) return may_return(n); abort(); }
  return in_both(n);
}
void (*volatile table[])(int) = {
  [](int n) { throws(n); }, [](int n) { aborts(n); }, [](int n) { sink = Trouble(n).code; },
  [](int n) { complains(n); }, [](int n) { shows(n); }, [](int n) { text_ostream out; out << Point{n}; },
  [](int n) { sink = checks(n) + cached() + counts() + scales(n); },
  [](int n) { sink = *label<int>() + print_width() + logical(n); },
  [](int n) { registerHandlers(n); Owner owner; fill(owner); Stores stores; },
};
int main(int n, char **) { sink = before_exit(n); exit(0); }
"""
OTHER_UNIT = r"""
#include "lib.h"
volatile int sink;
void give_up(int) { abort(); }
int compute() { return 1; }
void fill(Owner &) {}
void unparsed(int n) { if (n) { sink = before_abort(n); give_up(n); } }
"""
NAMES_BY_CATEGORY = {
    "error-path": "throws aborts Trouble::Trouble before_abort in_catch in_unlikely in_failure",
    "diagnostic": "complains",
    "printing": "shows",
    "one-time-init": "cached",
    "type-id": "label",
    "registration": "registerHandlers",
    "lifetime": "~Owner",
    "general": "checks counts scales print_width logical ~Buffer Stores::Stores text_ostream::operator<< "
    "in_condition in_loop in_both may_return before_exit",
}


@pytest.fixture(scope="module")
def category_project(tmp_path_factory):
    return CompiledProject(
        tmp_path_factory.mktemp("categories"), {"lib.h": HEADER, "a.cpp": MAIN, "b.cpp": OTHER_UNIT}
    )


def test_each_function_gets_the_expected_category(category_project):
    expected = {name: category for category, names in NAMES_BY_CATEGORY.items() for name in names.split()}
    assert {name: category_project[name].category for name in expected} == expected
    assert {proposal.category for proposal in category_project.find_proposals("operator<<")} == {
        "printing",
        "general",
    }


def test_cold_is_proposed_only_for_diagnostics_and_error_paths(category_project):
    for proposal in category_project.proposals:
        if not proposal.refusal:
            changes_by_kind = {change.kind: change for change in proposal.changes}
            assert (ColdTransformation.kind in changes_by_kind) == (
                proposal.category in ("diagnostic", "error-path")
            )
    category_project.verify_changes(category_project.list_changes(ColdTransformation.kind))


def test_only_control_flow_makes_code_cold(category_project):
    cold_names = {
        change.definition.name
        for change in category_project.list_changes()
        if change.evidence is Evidence.COLD
    }
    assert cold_names == {
        "give_up",
        "throws",
        "aborts",
        "Trouble::Trouble",
        "before_abort",
        "in_catch",
        "in_unlikely",
    }
    for name in ("registerHandlers", "complains", "in_failure"):
        assert category_project.list_changes(names=[name])[0].evidence is Evidence.OUTSIDE_LOOPS
    assert {
        change.definition.name
        for change in category_project.list_changes(ColdTransformation.kind)
        if not change.speed_risk
    } == cold_names


def test_configured_patterns_override_categories(category_project):
    config = Config(sections={"patterns": {"diagnostic": ["Logical"], "general": ["throw*"]}})
    proposals = CxxLanguage(
        category_project.root, category_project.units, lambda path: False, config
    ).propose_changes(category_project.inlined_definitions)
    categories = {
        inlined.name: proposal.category
        for inlined, proposal in zip(category_project.inlined_definitions, proposals, strict=True)
    }
    assert (categories["logical"], categories["throws"], categories["aborts"]) == (
        "diagnostic",
        "general",
        "error-path",
    )


def test_pattern_with_too_many_wildcards_is_rejected():
    with pytest.raises(InputError, match="over 6 wildcards"):
        NamePatterns(Config(sections={"patterns": {"general": ["**::*a" * 20]}}))


def test_patterns_compare_words():
    custom_patterns = ["Ns::**::EmitNote", "Sink::*", r"Grid::operator\*"]
    patterns = NamePatterns(Config(sections={"patterns": {"diagnostic": custom_patterns}}))
    for name in ("ns::emit_note", "x::ns::a::b::EMIT_NOTE", "app::Sink::put", "Grid::operator*"):
        assert patterns.find_category(name) == "diagnostic", name
    for name in ("emitNote", "HeatSink::put", "Sink::Node::put", "Grid::operator+", "hasTrait", "push_back"):
        assert patterns.find_category(name) is None, name
    assert patterns.find_category("mlir::TypeID::get") == "type-id"
    assert (
        NamePatterns(Config(sections={"patterns": {"presets": []}})).find_category("mlir::TypeID::get")
        is None
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"diagnostics": []}, "did you mean 'diagnostic'"),
        ({"printing": "show*"}, "must be a list of strings"),
        ({"presets": ["qt"]}, "unknown preset 'qt'.*use llvm"),
    ],
)
def test_invalid_patterns_raise_input_error(table, message):
    with pytest.raises(InputError, match=message):
        NamePatterns(Config(sections={"patterns": table}))
