"""Spliced trials against verification builds of the same patches."""

import logging
import random
from pathlib import Path

import pytest

from sizetool.build.options import BuildOptions
from sizetool.evaluation.replay import splice
from sizetool.evaluation.replay.code import UnitCode
from sizetool.languages.cxx.program import open_cxx_program
from sizetool.protocols.changes import merge_changes
from sizetool.protocols.evaluator import ExactBuild
from sizetool.search.measured_patch import MeasuredPatch
from sizetool.search.trial_runner import TrialRunner
from tests.support.candidates import list_candidates
from tests.support.commands import write_files
from tests.support.search_projects import build_demo_project, configure_and_build, format_cmake_lists

HEADER = """\
void note(const char *text, int value);
struct Fault { int code; };
struct Holder {
  int *data, size;
  Holder(int n) : data(new int[n + 1]), size(n) { note("made", n); data[0] = n; }
  ~Holder() { note("gone", size); note("had", data[0]); delete[] data; }
};
struct Shape { virtual int area(int n) { return n; } };
struct Square : Shape { int area(int n) override { note("square", n); note("side", n + 1); return n * n; } };
inline int checked(int n) { if (n < 0) { note("negative", n); throw Fault{n}; } return n; }
inline int weight(int n) {
  switch (n) { case 0: return 7; case 1: return 91; case 2: return 4; case 3: return 55; case 4: return 3; }
  note("@odd(", n);
  return 1;
}
template <class T> inline int once() {
  static int id = (note("once", sizeof(T)), weight(sizeof(T))); return id;
}
template <class F> inline int twice(F call, int n) { note("twice", n); return call(call(n)); }
inline double scaled(int n) { note("scaled", n); return n * 1.37 + 0.25; }
"""
CALLER_BODIES = [
    "Holder holder(n + K); return holder.data[0] + count(K);",
    "try { return checked(n - K); } catch (Fault &fault) { return fault.code; }",
    "return weight(n + K) + once<char[K + 1]>() + once<long>();",
    "Square square; Shape &shape = square; return shape.area(n + K);",
    "return twice(count, n + K) + int(scaled(n));",
]


def generate_source():
    text = '#include "all.h"\nstatic int calls;\n'
    text += 'static int count(int n) { note("count", n); return calls += n; }\n'
    for index in range(25):
        text += f"int use{index}(int n) {{ {CALLER_BODIES[index % 5].replace('K', str(index))} }}\n"
    return text


@pytest.mark.parametrize("exact_build", ExactBuild)
def test_inexact_step_is_corrected_by_building_its_unit_alone(tmp_path, monkeypatch, exact_build):
    root = build_demo_project(tmp_path / "demo")
    with open_cxx_program(
        root / "build/shapes", root / "build", BuildOptions(cache_dir=tmp_path / "cache")
    ) as program:
        baseline_size, evaluator = program.build_baseline("O2"), program.get_evaluator("O2")
        patch = tuple(each.changes[0] for each in list_candidates(program, min_saving=1000, try_all=False))[
            :3
        ]
        original_render = UnitCode.render_assembly

        def render_with_padding(code):  # from the second step on, the trials of one unit are too large
            is_inflated = (
                set(patch[1].definition.symbols) & set(code.attribute_changes)
                and len(code.assembly.blocks) > 40
            )
            output = original_render(code)
            if is_inflated:
                output += b'.section .extra,"aR"\n.zero 100\n'
            return output

        monkeypatch.setattr(UnitCode, "render_assembly", render_with_padding)
        runner = TrialRunner(evaluator)
        trial_patch = runner.extend_patch(MeasuredPatch((), (baseline_size,)), *patch)
        expected = tuple(evaluator.measure_size(merge_changes(patch[:step_count])) for step_count in range(4))
        assert trial_patch.sizes != runner.correct_sizes(trial_patch, exact_build).sizes == expected
        assert [Path(unit).name for unit in evaluator._inexact_units] == ["ops.cpp.o"]


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("clang++-14", "-O2 -fPIC -g"),  # in this version, debug info adds an unwind entry
        ("clang++-19", "-O2 -fPIC -ffunction-sections -fdata-sections"),
        ("clang++-22", "-O3 -fPIC -fno-semantic-interposition"),
        ("clang++-19", "-O2 -fPIC --target=aarch64-linux-gnu"),
        ("clang++-19", "-O2 -fPIC --target=riscv64-linux-gnu"),
        ("clang++-19", "-O2 -fPIC --target=thumbv7-linux-gnueabihf"),
    ],
)
def test_each_step_has_the_size_of_a_verification_build(tmp_path, monkeypatch, caplog, compiler, flags):
    # Otherwise a unit this small would often be compiled in full instead of spliced.
    monkeypatch.setattr(splice, "WHOLE_UNIT_THRESHOLD", float("inf"))
    caplog.set_level(logging.DEBUG, "sizetool.evaluation")
    body = "add_library(app SHARED all.cpp)\ntarget_link_options(app PRIVATE -nostdlib -fuse-ld=lld)"
    root = write_files(
        tmp_path,
        {"CMakeLists.txt": format_cmake_lists(body, "CXX"), "all.h": HEADER, "all.cpp": generate_source()},
    )
    configure_and_build(
        root, compiler, flags, extra_arguments=["-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY"]
    )
    with open_cxx_program(root / "build/libapp.so", root / "build", BuildOptions()) as program:
        candidates = list_candidates(program, min_saving=-10_000, try_all=True)
        changes = [each.changes[0] for each in candidates if each.definition.calls]
        random.Random(flags).shuffle(changes)
        assert len(changes) >= 7
        runner, patch = TrialRunner(program.get_evaluator(program.level)), ()
        for change in changes:
            patch = (*patch, change)
            size = runner.measure_size(merge_changes(patch))
            assert runner.measure_trial_size(patch, patch[:-1]) == size, change.definition.name
        remaining_changes = tuple(change for change in patch if change.definition.name != "weight")
        assert (
            runner.measure_trial_size(remaining_changes, patch)
            == runner.measure_size(merge_changes(remaining_changes))
            != size
        )
    assert not caplog.records  # no trial used a fallback build method
