"""A scripted git history: a small program, then one commit per size-neutral edit or injected regression."""

import os
import shutil
from pathlib import Path

from tests.support.commands import run_command, write_files

CALLER_COUNT = 300
FILES = {
    ".gitignore": "*.o\napp\n",
    "flags.mk": "FLAGS = -O2\n",
    "Makefile": """\
include flags.mk
app: src/main.o src/callers.o src/shapes.o
\t$(CXX) -o $@ $^
%.o: %.cpp flags.mk
\t$(CXX) -g $(FLAGS) -c $< -o $@
src/callers.o: include/trace.h
src/main.o src/shapes.o: include/pool.h
""",
    "include/trace.h": """\
#pragma once
extern volatile unsigned ring[64], cursor;
inline void put(unsigned value) { ring[cursor & 63] = value; cursor = cursor + 1; }
inline void trace(unsigned event) {
  ring[0] = event;
}
inline void enter(unsigned event) { ring[1] = 7; trace(event); }
""",
    "include/pool.h": """\
#pragma once
template <int N> struct Pool {
  __attribute__((noinline)) static int drain(volatile int *slots, int count) {
    int sum = 0;
    for (int i = 0; i < count; ++i) sum = sum * (N + 11) + slots[i] / (N + 3) + slots[i + 1] % (N + 5);
    return sum;
  }
};
template <class F> __attribute__((noinline)) int twice(F f, int x) { return f(f(x) + 1); }
""",
    "src/callers.cpp": '#include "../include/trace.h"\nvolatile unsigned ring[64], cursor;\n'
    + "".join(f"int step{n}(int x) {{ enter({n}); return x * {n + 3} + 1; }}\n" for n in range(CALLER_COUNT)),
    "src/shapes.cpp": """\
#include "../include/pool.h"
volatile int slots[16];
static inline int mix(int x) { return x * slots[5] + slots[6]; }
int area(int w, int h) { return w * h + slots[1] * slots[2] + mix(w); }
int perimeter(int w, int h) { return 2 * (w + h) + slots[3]; }
int lambdas(int x) {
  auto small = [](int v) { return v + slots[0]; };
  auto large = [](int v) { return v * slots[1] + slots[2] / (v | 1) - slots[3] * slots[4]; };
  return twice(small, x) + twice(large, x);
}
""",
    "src/main.cpp": """\
#include "../include/pool.h"
extern volatile int slots[16];
int area(int, int);
template <int N> int drain_all(int n) { return Pool<N>::drain(slots, n) + drain_all<N - 1>(n); }
template <> int drain_all<0>(int) { return 0; }
int main(int argc, char **) { return drain_all<2>(argc) + area(argc, 2) > 1000; }
""",
}
AREA_DEFINITION = "int area(int w, int h) { return w * h + slots[1] * slots[2] + mix(w); }\n"
SOURCES = [name for name in FILES if name.endswith((".h", ".cpp"))]

# Maps each commit subject to its (file name, old text, new text) replacements.
NEUTRAL_COMMITS = {
    "comments": [(name, "\n", "\n// A remark.\n\n") for name in SOURCES if "callers" not in name],
    "move": [
        ("src/shapes.cpp", AREA_DEFINITION, ""),
        ("src/shapes.cpp", "int lambdas", AREA_DEFINITION + "int lambdas"),
    ],
    "rename": [
        ("src/shapes.cpp", "perimeter", "circumference"),
        ("src/shapes.cpp", "mix(", "blend("),
        *((name, "Pool", "Arena") for name in ("include/pool.h", "src/main.cpp")),
    ],
    "unused lambda": [
        ("src/shapes.cpp", "  auto small", "  auto idle = [](int v) { return v; };\n  auto small")
    ],
    "signature": [("src/shapes.cpp", "circumference(int w, int h)", "circumference(int w, int h, bool)")],
}
REGRESSION_COMMITS = {
    "template": [("src/main.cpp", "drain_all<2>(argc)", "drain_all<20>(argc)")],
    "header": [("include/trace.h", "ring[0] = event;", "ring[0] = event; put(event); put(cursor);")],
    "table": [
        ("src/shapes.cpp", "volatile int slots[16];", "volatile int slots[16];\nint sines[4096] = {1, 2};")
    ],
    "flag": [("flags.mk", "-O2", "-O2 -fstack-protector-all")],
}
STEPS = ["start", *NEUTRAL_COMMITS, *REGRESSION_COMMITS]


def run_git(directory, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    return run_command("git", "-C", directory, *identity, *arguments).stdout.strip()


def commit_all(directory, message):
    run_git(directory, "add", "-A")
    run_git(directory, "commit", "-q", "--allow-empty", "-m", message)
    return run_git(directory, "rev-parse", "HEAD")


def init_repository(directory, files):
    write_files(directory, files)
    run_git(directory, "init", "-q", "-b", "main")
    return commit_all(directory, "start")


class GitHistoryFixture:
    """A git repository, and the binary built at each of its commits."""

    def __init__(self, directory: Path, compiler):
        self.binaries_directory, self.repository = directory, directory / "repository"
        self._make_command = ["make", "-s", f"CXX={compiler}"]
        init_repository(self.repository, FILES)
        self._build_step(self.repository, "start")
        run_git(directory, "clone", "-q", self.repository, directory / "deep" / "elsewhere")
        self._build_step(directory / "deep" / "elsewhere", "elsewhere")
        for subject, edits in (NEUTRAL_COMMITS | REGRESSION_COMMITS).items():
            for name, old, new in edits:
                path = self.repository / name
                assert old in path.read_text(), (subject, name)
                path.write_text(path.read_text().replace(old, new))
            commit_all(self.repository, subject)
            self._build_step(self.repository, subject)

    def _build_step(self, checkout, step):
        run_command(*self._make_command, cwd=checkout, env=os.environ | {"PWD": str(checkout)})
        (self.binaries_directory / step).mkdir()
        shutil.copy(checkout / "app", self.binaries_directory / step)

    def get_binary_pair(self, step):
        """Return the binaries before and after the commit `step`."""
        previous_step = "start" if step == "elsewhere" else STEPS[STEPS.index(step) - 1]
        return self.binaries_directory / previous_step / "app", self.binaries_directory / step / "app"
