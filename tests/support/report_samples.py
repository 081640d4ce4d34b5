"""A small program whose symbol names and paths contain characters that a report must escape."""

from tests.support.commands import run_command, write_files

MARKUP_FILE = "a</script><img src=x onerror=alert(1)>.h"
SPECIAL_FILE_NAMES = (MARKUP_FILE, "=1+1.h", "$x^2$ 'q' &amp;.h", "größe-日本.h")
SPECIAL_SYMBOL_NAMES = (
    "</script><b>bold</b>",
    "=cmd|'calc'!A1",
    '$\\frac{a}$ "q"',
    "%{label}<br>ünï",
    "<!--<script>",
)
SECRET_COMMENT, SECRET_MACRO, USER = "the recipe is secret", "hunter2", "alice"

_SHARED_HEADER = """\
void sink(long);
// the recipe is secret
static inline __attribute__((always_inline)) void report(long value) {
  sink(value); sink(value * 3);
#ifdef GROWN
  sink(value * 5); sink(value * 7);
#endif
}
template <int N> __attribute__((noinline)) long scaled(long x) { report(x * N); return x + N; }
template <class F> __attribute__((noinline)) void call(F f) { f(); }
"""
_MAIN_SOURCE = """\
#include "shared.h"
#include "awkward.h"
volatile long sunk;
__attribute__((noinline)) void sink(long value) { sunk = value; }
long table[400] = {1};
#ifndef GROWN
long dropped[50] = {2};
#endif
int main(int count, char **) {
  report(count);
  call([&] { sink(table[count]); });
  return scaled<2>(count) + scaled<3>(count) + scaled<4>(count);
}
"""


def build_report_sample(root, *flags, compiler="clang++-19"):
    """Return the binary. Each special file defines one special symbol, large enough for a labelled tile."""
    escaped_names = [name.replace("\\", "\\\\").replace('"', '\\"') for name in SPECIAL_SYMBOL_NAMES]
    arrays = [
        f'extern long array{n}[300] asm("{name}");\nlong array{n}[300] = {{{n + 1}}};\n'
        for n, name in enumerate(escaped_names)
    ]
    files = {f"src/{name}": text for name, text in zip(SPECIAL_FILE_NAMES, arrays, strict=False)}
    special_header = "".join(f'#include "{name}"\n' for name in SPECIAL_FILE_NAMES) + arrays[-1]
    files |= {"src/awkward.h": special_header if "clang" in compiler else "", "src/main.cpp": _MAIN_SOURCE}
    write_files(root, files | {"include/shared.h": _SHARED_HEADER})
    paths = (f"-I{root}/include", root / "src/main.cpp")
    run_command(compiler, "-O2", "-g", "-fuse-ld=lld", *paths, *flags, "-o", root / "app", cwd=root)
    return root / "app"


def create_suggestion_json(root="/home/alice/work", function="report", **overrides):
    """Return a JSON document of `suggest` with one change."""
    diff = (
        "--- a/include/shared.h\n+++ b/include/shared.h\n@@ -2,3 +2,3 @@\n"
        f" // {SECRET_COMMENT}\n--- removed </script>\n+++ added <b>\n void after();\n"
    )
    change = {
        "function": function,
        "path": "include/shared.h",
        "line": 3,
        "kind": "noinline",
        "diff": diff,
        "category": "printing",
        "reason": "it prints",
        "estimated": 90,
        "saved": {"O2": 100, "Os": -8},
    }
    return {
        "configs": [
            {"name": "O2", "before": 1000, "after": 900},
            {"name": "Os", "before": 800, "after": 808},
        ],
        "changes": [change],
        "rejected": [{"function": "f", "reason": f"does not build: {root}/src/a.cpp:3: see /home/alice/x.h"}],
        "root": root,
        **overrides,
    }
