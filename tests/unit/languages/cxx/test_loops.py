"""A default change adds no call to a tight loop, and its `evidence` records what the analysis proved."""

import pytest

from sizetool.languages.cxx.transformations.noinline import NoinlineTransformation
from sizetool.languages.cxx.transformations.outline import OutlineTransformation
from sizetool.protocols.changes import Evidence
from tests.support.cxx_projects import CompiledProject

# Each function is called once, where the text has `@`.
CALLERS = {
    "in_for": "for (int i = 0; i < n; ++i) @;",
    "in_condition": "while (@ < n) sink = n;",
    "in_do": "do { if (sink) @; } while (sink);",
    "in_macro_loop": "each_index(i, n) { @; }",
    "in_macro_argument": "REPEAT(@);",
    "in_goto_loop": "again: @; if (sink) goto again;",
    "in_outer_frame": "repeat(n, [&] { @; });",
    "in_switch": 'while (sink) switch (sink) { case 1: @; break; default: printf("%d", n); }',
    "beside_rare_output": 'while (sink) { @; if (n == 9) printf("%d", n); }',
    "before_continue": "while (sink) { @; if (sink) continue; return; }",
    "beside_debug_output": 'while (sink) { @;\n#ifdef TRACE\nprintf("%d", n);\n#endif\n}',
    "before_debug_abort": "while (sink) if (sink == n) { @;\n#ifdef TRACE\nabort();\n#endif\n}",
    "beside_stream_argument": "while (sink) { @; sink = fileno(stderr); }",
    "after_loop": "while (sink) sink = n; @;",
    "in_initialiser": "for (int i = @; i < n; ++i) sink = i;",
    "in_do_once": "do { @; } while (0);",
    "before_return": "while (sink) if (sink == n) { @; return; }",
    "before_break": "while (sink) if (sink == n) { @; break; }",
    "propagated": "while (sink) if (failed([&] { if (sink == n) { @; return -EINVAL; } return 0; }()))"
    " return failure();",
    "beside_output": 'while (sink) { @; printf("%d", n); }',
    "beside_inner_loop": "while (sink) { @; for (int i = 0; i < 500; ++i) sink = i; }",
    "beside_short_loop": "while (sink) { @; for (int i = 0; i < 5; ++i) sink = i; }",
    "in_unlikely": "while (sink) if (__builtin_expect(sink == n, 0)) @;",
    "before_abort": "while (sink) if (sink == n) { @; abort(); }",
}
NAMES_BY_EVIDENCE = {
    Evidence.OUTSIDE_LOOPS: "after_loop in_initialiser in_do_once before_return before_break propagated",
    Evidence.AMORTISED: "beside_output beside_inner_loop",
    Evidence.COLD: "in_unlikely before_abort",
}
PRELUDE = """
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
volatile int sink;
#define each_index(i, n) for (int i = 0; i < n; ++i)
#define REPEAT(code) do { code; } while (sink)
template <class F> inline void repeat(int n, F f) { while (n--) f(); }
bool failed(int code) { return code < 0; }
void failure() {}
"""


@pytest.mark.parametrize("compiler", ["clang-19", "gcc"])
def test_evidence_follows_the_loops_up_the_inline_chain(tmp_path, compiler):
    source = PRELUDE + "int main() {}\n"
    for multiplier, (name, code) in enumerate(CALLERS.items(), 3):
        source += f"inline int {name}(int n) {{ sink = n; sink = n * {multiplier}; return sink; }}\n"
        source += f"void call_{name}(int n) {{\n  {code.replace('@', f'{name}(n)')}\n}}\n"
    project = CompiledProject(tmp_path, {"a.cpp": source}, "-Wno-misleading-indentation", compiler=compiler)
    changes = {change.definition.name: change for change in project.list_changes(names=CALLERS)}
    expected = {name: evidence for evidence, names in NAMES_BY_EVIDENCE.items() for name in names.split()}
    assert {name: each.evidence for name, each in changes.items()} == dict.fromkeys(
        CALLERS, Evidence.NONE
    ) | expected
    assert {
        name for name, each in changes.items() if "tight loop at a.cpp" not in str(each.speed_risk)
    } == expected.keys()


def test_names_constructors_and_statics_have_speed_risk_in_a_tight_loop(tmp_path):
    source = """
    #include <stdio.h>
    volatile int sink;
    __attribute__((noinline)) int compute() { return sink; }
    inline void log_error(int n) { sink = n; sink = n * 3; }
    inline void log_warning(int n) { fprintf(stderr, "%d", n); }
    struct Guard { Guard() { compute(); } ~Guard() { compute(); } };
    inline int get_limit() { static const int limit = compute(); return limit; }
    int main(int n, char **) {
      while (--n) { Guard guard; log_error(get_limit()); }
      while (sink) log_warning(n);
    }
    """
    project = CompiledProject(tmp_path, {"a.cpp": source})
    changes = [change for proposal in project.proposals for change in proposal.changes]
    assert {(each.definition.name, each.kind, each.evidence) for each in changes if not each.speed_risk} == {
        ("log_warning", NoinlineTransformation.kind, Evidence.AMORTISED),
        ("get_limit", OutlineTransformation.kind, Evidence.COLD),
    }


GUARD_CLAUSE_SOURCE = r"""
#include <stdio.h>
volatile int level;

static inline void trace(int n) {
  if (level < 2)
    return;
  printf("trace %d\n", n);
  if (n > 1)
    return;
  puts("small");
}

static inline int dump(int n) {
  if (level > 1) {
    printf("dump %d\n", n);
  }
  return n;
}

__attribute__((noinline)) void store(int n) { level = n + 1; }

static inline void log_debug(int n) {
  if (!level)
    return;
  store(n);
}

int main(void) {
  for (int i = 0; i < 3 + level / 9; ++i) {
    trace(dump(i));
    log_debug(i);
    level = level + 1;
  }
  return 0;
}
"""


@pytest.mark.parametrize("file_name", ["a.c", "a.cpp"])
def test_guard_clause_stays_inline_and_the_remainder_is_outlined(tmp_path, file_name):
    project = CompiledProject(tmp_path, {file_name: GUARD_CLAUSE_SOURCE})
    assert all(change.speed_risk for change in project.list_changes())
    changes = project.list_changes(OutlineTransformation.kind)
    assert {each.definition.name for each in changes} == {"trace", "dump", "log_debug"}
    # Nothing shows that `store` costs much more than the added call.
    assert {each.definition.name for each in changes if not each.speed_risk} == {"trace", "dump"}
    assert "APP_COLD" not in project.render_patched_text(changes, file_name)
    assert {"trace", "dump"} <= {each.name for each in project.verify_changes(changes)}


def test_guard_clause_stays_inline_outside_loops_too(tmp_path):
    source = GUARD_CLAUSE_SOURCE.replace("for (int i = 0; i < 3 + level / 9; ++i) {", "{ int i = level;")
    changes_by_kind = {
        each.kind: each for each in CompiledProject(tmp_path, {"a.c": source})["log_debug"].changes
    }
    assert "cheap check" in changes_by_kind[NoinlineTransformation.kind].speed_risk.message
    assert (
        changes_by_kind[OutlineTransformation.kind].speed_risk,
        changes_by_kind[OutlineTransformation.kind].evidence,
    ) == (None, Evidence.OUTSIDE_LOOPS)


def test_return_is_outlined_only_from_the_end_of_a_void_function(tmp_path):
    source = """
    #include <stdio.h>
    volatile int level = 1;
    __attribute__((noinline)) void finish() { puts("end"); }
    inline void last(int n) { if (level) { printf("%d", n); if (n) return; puts("a"); } }
    inline void followed(int n) { if (level) { printf("%d", n); if (n) return; puts("b"); } return finish(); }
    int main(int n, char **) { last(n); followed(n); }
    """
    project = CompiledProject(tmp_path, {"a.cpp": source})
    changes = project.list_changes(OutlineTransformation.kind)
    assert [change.definition.name for change in changes] == ["last"]
    project.verify_changes(changes)
