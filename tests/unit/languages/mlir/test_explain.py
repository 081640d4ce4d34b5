from pathlib import Path

import pytest

import sizetool as api
from sizetool.build.options import MlirOptions
from tests.support.commands import run_command, run_sizetool
from tests.unit.languages.mlir.builds import apply_patch, find_line_number, link_and_run, measure_command_size

DRIVER_SOURCE = """#include <stdio.h>
int external(int x) { return x + 20; }
#define MEMREF(p) p, p, 0L, 4L, 4L, 4L, 1L
#define FIELDS float *, float *, long, long, long, long, long
int entry(int, long, FIELDS, FIELDS);
int main(void) {
  float a[16] = {1, 2, 3, 4, 5}, c[16] = {0};
  int result = entry(-20, 3, MEMREF(a), MEMREF(c));
  printf("%d %g\\n", result, c[0]);
}
"""


def list_causes(result):
    return [(call.caller, call.inlined, call.cause) for call in result.calls]


def count_remaining_calls(command, callee):
    """Count the calls to `callee` in the output of the mlir-opt stage of `command`."""
    return run_command("sh", "-c", command.partition(" | ")[0]).stdout.count(f"llvm.call @{callee}(")


@pytest.mark.parametrize(
    ("callee", "expected"),
    [
        ("@marked", [("entry", False, "no-inline-function")]),
        ("@plain", [("unused", False, "dead"), ("entry", True, None), ("entry", False, "no-inline-call")]),
        ("external", [("plain", False, "no-body"), ("branching", False, "no-body")]),
        ("@factorial", [("factorial", False, "recursion"), ("entry", False, "recursion")]),
    ],
)
def test_causes_without_a_remedy_produce_no_patch(callee, expected):
    result = api.explain_mlir("reasons.mlir", callee)
    assert list_causes(result) == expected
    assert (result.remedy, result.patch) == (None, b"")
    assert all(call.inclusive > 0 for call in result.calls if call.inlined)


def test_several_blocks_in_a_loop_are_inlined_once_wrapped():
    result = api.explain_mlir("reasons.mlir", "@branching")
    assert list_causes(result) == [("entry", True, None), ("entry", False, "several-blocks")]
    call = result.calls[1]
    assert call.line == find_line_number("reasons.mlir", "@branching(%state)") and call.in_loop
    assert "3 blocks, and scf.for holds only one" in call.reason
    assert call.remedy == "wrap it in scf.execute_region"
    Path("driver.c").write_text(DRIVER_SOURCE)
    assert measure_command_size(result.remedy.command) == result.size
    assert count_remaining_calls(result.remedy.command, "branching") == 1
    expected_result = link_and_run("driver.c", "reasons.o")
    apply_patch(result.patch)
    assert count_remaining_calls(result.remedy.command, "branching") == 0
    assert measure_command_size(result.remedy.command) == result.remedy.size
    assert link_and_run("driver.c", "reasons.o") == expected_result


def test_a_matmul_in_an_affine_loop_is_inlined_once_affine_is_lowered():
    output = run_sizetool("explain", "reasons.mlir", "@multiply").stdout
    assert "inlines 0 of 1 calls" in output
    assert "affine.for admits no side effect that it cannot analyse; the function has linalg.matmul" in output
    assert "Remedy, tried: run --lower-affine before the inliner." in output
    command = output.splitlines()[-1]
    assert count_remaining_calls(command.replace("--lower-affine --inline", "--inline"), "multiply") == 1
    assert count_remaining_calls(command, "multiply") == 0
    assert f"gives {measure_command_size(command):,} bytes" in output
    Path("driver.c").write_text(DRIVER_SOURCE)
    assert link_and_run("driver.c", "reasons.o")[1].split()[1] == "33"  # three times 1*1 + 2*5


BRANCHING_SOURCE = """\
func.func private @out(i32)
func.func private @f(%x: i32, %c: i1) -> (i32, i1) {
\tcf.cond_br %c, ^a, ^b
^a:
\tcall @out(%x) : (i32) -> ()
\treturn %x, %c : i32, i1
^b:
\treturn %x, %c : i32, i1
}
func.func @top(%x: i32, %c: i1, %n: index) {
\taffine.for %i = 0 to %n {
\t\t%inlined, %flag = func.call @f(%x, %c)
\t\t\t: (i32, i1) -> (i32, i1) loc("model.py":1:1) // kept
\t}
\treturn
}
"""


def test_both_remedies_apply_in_a_textual_pipeline():
    Path("both.mlir").write_text(BRANCHING_SOURCE)
    pipeline = "inline,lower-affine,convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts"
    process = run_sizetool("explain", "both.mlir", "f", "--pipeline", pipeline, "-o", "fix.patch")
    assert "wrap it in scf.execute_region" in process.stdout
    run_command("git", "apply", "fix.patch")
    assert count_remaining_calls(process.stdout.splitlines()[-1], "f") == 0
    assert (
        "\t\t\tscf.yield %inlined1#0, %inlined1#1 : i32, i1\n\t\t} // kept\n" in Path("both.mlir").read_text()
    )


def test_a_tool_without_the_regions_no_inline_gets_an_empty_default_pipeline():
    tool = Path("older-opt").resolve()
    tool.write_text("#!/bin/sh\nsed 's/no_inline {/unknown_word {/' | mlir-opt \"$@\"\n")
    tool.chmod(0o755)
    result = api.explain_mlir(
        "reasons.mlir", "branching", options=api.BuildOptions(mlir=MlirOptions(mlir_opt=str(tool)))
    )
    assert "--inline=default-pipeline= " in result.remedy.command
    apply_patch(result.patch)
    assert count_remaining_calls(result.remedy.command, "branching") == 0


def test_a_remedy_that_does_not_work_is_not_offered():
    pipeline = "--inline=inlining-threshold=0 --convert-scf-to-cf --convert-to-llvm"
    result = api.explain_mlir("hashes.mlir", "mix", options=api.BuildOptions(mlir=MlirOptions(pipeline)))
    assert {(call.cause, call.remedy) for call in result.calls} == {("other", "")}
    assert all("LLVM inlined it later" in call.reason for call in result.calls)
    assert (result.remedy, result.patch) == (None, b"")


def test_unknown_name_and_pipeline_without_inliner_are_input_errors():
    with pytest.raises(api.InputError, match="did you mean @multiply"):
        api.explain_mlir("reasons.mlir", "@multipy")
    with pytest.raises(api.InputError, match="add --inline"):
        api.explain_mlir("reasons.mlir", "plain", options=api.BuildOptions(mlir=MlirOptions("--cse")))


def test_pipeline_that_does_not_lower_to_llvm_is_explained_without_sizes():
    result = api.explain_mlir(
        "reasons.mlir", "multiply", options=api.BuildOptions(mlir=MlirOptions("--inline"))
    )
    assert [(call.cause, call.inclusive) for call in result.calls] == [("affine", None)]
    assert "call @multiply" not in run_command("sh", "-c", result.remedy.command).stdout


@pytest.mark.parametrize("command", [["explain", "hashes.mlir", "mix"], ["suggest", "hashes.mlir"]])
def test_the_patch_never_replaces_the_input(command):
    before = Path("hashes.mlir").read_bytes()
    assert "would replace" in run_sizetool(*command, "-o", "./hashes.mlir", status=2).stderr
    assert Path("hashes.mlir").read_bytes() == before
