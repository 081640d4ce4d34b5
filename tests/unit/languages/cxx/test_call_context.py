"""No edit changes the frame, section, instrumentation or symbol that code depends on."""

import pytest

from sizetool.languages.cxx.transformations.noinline import NoinlineTransformation
from sizetool.languages.cxx.transformations.unforce import UnforceTransformation
from tests.support.cxx_projects import CompiledProject

BODY = "{ sink = n; sink = n * 3; return sink; }"


def get_refusals(project):
    return {
        inlined.name: proposal.refusal
        for inlined, proposal in zip(project.inlined_definitions, project.proposals, strict=True)
        if not proposal.changes
    }


def test_code_that_observes_its_frame_or_caller_is_not_changed(tmp_path):
    source = r"""
    #include <alloca.h>
    volatile long sink;
    #define FORCE static inline __attribute__((always_inline))
    #ifdef TRACE
    #define CALLER() (long)__builtin_return_address(0)
    #else
    #define CALLER() 0
    #endif
    __attribute__((noinline)) long track(void) { return (long)__builtin_return_address(0); }
    FORCE long by_builtin(void) { return sink = (long)__builtin_frame_address(0); }
    FORCE long by_macro(void) { return sink = CALLER(); }
    FORCE long allocates(int n) { return sink = (long)alloca(n); }
    FORCE long unknown(void) { __builtin_unwind_init(); return sink = 1; }
    static inline long nested(void) { return sink = 2, by_builtin(); }
    static inline long tracked(void) { return sink = track(); }
    static inline long reads_stack(void) { long sp; __asm__("mov %%rsp, %0" : "=r"(sp)); return sink = sp; }
    static inline long pauses(void) { __asm__ volatile("nop"); return sink = 3; }
    static inline long counts(int n) { return sink = __builtin_popcount(n); }
    FORCE long plain(int n) { return sink = n; }
    int main(int n, char **v) {
      (void)v;
      by_macro(); allocates(n); unknown(); nested(); tracked(); reads_stack(); pauses(); counts(n); plain(n);
    }
"""
    project = CompiledProject(tmp_path, {"a.c": source})
    refusals = get_refusals(project)
    assert {name: reason.partition("uses ")[2].partition(",")[0] for name, reason in refusals.items()} == {
        "by_builtin": "__builtin_frame_address",
        "by_macro": "__builtin_return_address",
        "allocates": "__builtin_alloca",
        "unknown": "__builtin_unwind_init",
        "nested": "by_builtin",
        "tracked": "track",
        "reads_stack": "inline assembly with rsp",
    }
    changes = project.list_changes() + project.list_changes(UnforceTransformation.kind)
    assert {change.definition.name for change in changes} == {"pauses", "counts", "plain"}
    project.verify_changes(changes)


CALLERS = {
    "section": '__attribute__((section(".fast"))) int call(int n) { return special(n); }',
    "target": '__attribute__((target("sse4.2"))) int call(int n) { return special(n); }',
    "no_instrument_function": "ATTRIBUTE(no_instrument_function)\nint call(int n) { return special(n); }",
    "no_sanitize": "UNCHECKED int call(int n) { return special(n); }",
    "no_stack_protector": "int call(int) __attribute__((no_stack_protector));\n\n"
    "int call(int n) { return special(n); }",
    "interrupt": '__attribute__((interrupt, target("general-regs-only")))\n'
    "void handle(void *frame) { special(frame != 0); }",
    "pragma": '#pragma GCC push_options\n#pragma GCC target("sse4.2")\n'
    "int call(int n) { return special(n); }\n#pragma GCC pop_options",
}


@pytest.mark.parametrize("attribute", CALLERS)
def test_a_callers_attributes_keep_its_callees_inline(tmp_path, attribute):
    source = f"""#include <stdlib.h>
#define ATTRIBUTE(name) __attribute__((name))
#ifdef __SANITIZE_ADDRESS__
#define UNCHECKED ATTRIBUTE(no_sanitize("address"))
#else
#define UNCHECKED
#endif
volatile int sink;
static inline int nested(int n) {BODY}
static inline int special(int n) {{ return sink = 1, nested(n); }}
static inline int ordinary(int n) {BODY}
{CALLERS[attribute]}
__attribute__((cold, visibility("hidden"))) int other(int n) {{ return ordinary(n); }}
int main(void) {{ return 0; }}
"""
    flags = ["-mgeneral-regs-only"] if attribute == "interrupt" else []
    project = CompiledProject(tmp_path, {"a.c": source}, *flags, compiler="gcc")
    refusals = get_refusals(project)
    assert refusals.keys() == {"special", "nested"}
    assert all(attribute in reason for reason in refusals.values())
    project.verify_changes(project.list_changes(names=["ordinary"]), ["gcc"])


def test_a_function_in_its_callers_section_is_marked_but_not_split(tmp_path):
    source = """
    #define FAST __attribute__((section(".fast")))
    volatile int sink;
    __attribute__((noinline)) int note(int n) { return sink = n; }
    FAST static inline int same(int n) { if (__builtin_expect(n, 0)) { note(n); note(1); } return sink; }
    FAST static inline int moved(int n) { return sink = n; }
    FAST __attribute__((noinline)) int call(int n) { return same(n); }
    int main(void) { return moved(call(0)); }
"""
    project = CompiledProject(tmp_path, {"a.c": source})
    assert [change.kind for change in project["same"].changes] == [NoinlineTransformation.kind]
    assert "its inlined copy in main" in project["moved"].refusal
    project.verify_changes(project.list_changes())


@pytest.mark.parametrize(
    ("flags", "expected_rejections"),
    [((), set()), (("-fPIC", "-fvisibility=hidden"), set()), (("-fPIC",), {"local", "Local::get"})],
)
def test_a_source_local_function_does_not_become_interposable(tmp_path, flags, expected_rejections):
    source = f"""#include "a.h"
    volatile int sink;
    inline int local(int n) {BODY}
    struct Local {{ int get(int n) {BODY} }};
    static inline int internal(int n) {BODY}
    namespace {{ int unnamed(int n) {BODY} }}
    int main(int n, char **) {{ sink = local(n) + Local().get(n) + internal(n) + unnamed(n) + shared(n); }}
    """
    header = f"extern volatile int sink;\ninline int shared(int n) {BODY}\n"
    project = CompiledProject(tmp_path, {"a.cpp": source, "a.h": header}, *flags)
    refusals = get_refusals(project)
    assert refusals.keys() == expected_rejections
    assert all("interposable" in reason for reason in refusals.values())
    assert len(project.list_changes()) == 5 - len(expected_rejections)


def test_copies_that_differ_between_units_are_not_merged(tmp_path):
    header = """
    extern volatile int sink;
    static int count;
    static const int step = 3;
    inline int tagged(int n) { return sink = n + TAG, sink; }
    inline int counted(int n) { return sink = count += n, sink; }
    inline int same(int n) { return sink = n + step, sink; }
    """
    calls = "tagged(n) + counted(n) + same(n) + helper(n)"
    files = {
        "a.h": header,
        "a.cpp": f'#define TAG 1\n#include "a.h"\ninline int helper(int n) {BODY}\n'
        f"int main(int n, char **) {{ sink = {calls}; }}\n",
        "b.cpp": '#define TAG 2\n#include "a.h"\nvolatile int sink;\n'
        f"inline int helper(int n) {{ return sink - n; }}\nint other(int n) {{ return {calls}; }}\n",
    }
    refusals = get_refusals(CompiledProject(tmp_path, files))
    assert refusals.keys() == {"tagged", "counted", "helper"}
    assert "the macro TAG" in refusals["tagged"]
    assert "the static variable count" in refusals["counted"]
    assert "defines helper too" in refusals["helper"]
