import json
import random
from pathlib import Path

import sizetool as api
from sizetool.build.options import MlirOptions
from sizetool.languages.mlir import edits as mlir_edits
from sizetool.languages.mlir import slices
from sizetool.languages.mlir.program import open_mlir_program
from sizetool.patch.delta import NO_DELTA, BuildDelta, Rewrite
from tests.support.commands import run_command, run_sizetool, run_sizetool_json
from tests.unit.languages.mlir.builds import (
    apply_patch,
    find_line_number,
    link_and_run,
    list_changed_lines,
    measure_command_size,
)


def test_patch_saves_the_reported_size_and_does_not_change_the_loop():
    original = Path("hashes.mlir").read_text()
    result = run_sizetool_json("suggest", "hashes.mlir", "-o", "fix.patch")
    assert Path("hashes.mlir").read_text() == original
    level, command = result["configs"][0], result["notes"][-1]
    assert [each["name"] for each in result["configs"]] == ["O2", "Os"]
    assert measure_command_size(command) == level["before"]
    expected_result = link_and_run("hashes.o")
    assert expected_result[0] == 0 and len(expected_result[1].split()) == 2

    measurement = run_sizetool_json("measure", "hashes.mlir", "fix.patch", "--opt", "O2")
    assert measurement["configs"][0]["after"] == level["after"]

    run_command("git", "apply", "fix.patch")
    assert measure_command_size(command) == level["after"] < level["before"] * 0.7
    assert link_and_run("hashes.o") == expected_result
    assert sum(change["saved"]["O2"] for change in result["changes"]) == level["before"] - level["after"]
    assert {(c["function"], c["kind"]) for c in result["changes"]} == {
        ("scramble", "noinline"),
        ("mix", "call-site"),
    }

    [function, *calls] = list_changed_lines(original, Path("hashes.mlir").read_text())
    assert function.endswith('-> i32 attributes {no_inline, passthrough = ["noinline"]} {')
    assert len(calls) == 4 and all("@mix(" in call and ") {no_inline} : (" in call for call in calls)
    assert not any("hot" in call for call in calls)
    relocations = run_command("readelf", "-rW", "hashes.o").stdout
    assert (relocations.count(" mix - 4"), relocations.count(" scramble - 4")) == (4, 6)
    inlined_lines = [call.line for call in api.explain_mlir("hashes.mlir", "mix").calls if call.copies]
    assert inlined_lines == [find_line_number("hashes.mlir", "// hot")]


def test_helper_called_from_a_loop_is_changed_only_with_all():
    text = Path("hashes.mlir").read_text().replace("@main", "@round")
    Path("looped.mlir").write_text(
        text
        + """func.func @drive(%x: i32, %n: i32) {
  cf.br ^again(%x : i32)
^again(%state: i32):
  %next = call @round(%state) {no_inline} : (i32) -> i32
  %more = arith.cmpi slt, %next, %n : i32
  cf.cond_br %more, ^again(%n : i32), ^done
^done:
  return
}"""
    )
    default_result = api.suggest("looped.mlir", opt="O2")
    assert not default_result.patch
    assert {r.function for r in default_result.rejected if "--all" in r.reason} == {"scramble", "mix"}
    try_all_result = api.suggest("looped.mlir", opt="O2", everything=True)
    assert {(c.function, c.category) for c in try_all_result.changes} == {
        ("scramble", "general"),
        ("mix", "general"),
    }


def test_constant_folded_call_stays_inlined():
    """Marking the function would keep the three calls with constant arguments, which are now folded."""
    constant_calls = "".join(
        f"  %f{i} = call @scramble(%{name}) : (i32) -> i32\n  call @show(%f{i}) : (i32) -> ()\n"
        for i, name in enumerate(("zero", "one", "rounds"))
    )
    text = Path("hashes.mlir").read_text().replace("  return %zero", constant_calls + "  return %zero")
    Path("hashes.mlir").write_text(text)
    apply_patch(api.suggest("hashes.mlir", opt="O2", only=["scramble"]).patch)
    marked_lines = list_changed_lines(text, Path("hashes.mlir").read_text())
    assert [line[:3] for line in marked_lines] == [f"%a{i}" for i in range(6)]


def test_generic_form_keeps_front_end_locations_and_crlf():
    generic_form = run_command(
        "mlir-opt", "hashes.mlir", "--mlir-print-op-generic", "--mlir-print-debuginfo"
    ).stdout
    original = (
        b"\xef\xbb\xbf" + generic_form.replace("hashes.mlir", "model.py").replace("\n", "\r\n").encode()
    )
    Path("my model.mlir").write_bytes(original)
    result = api.suggest("my model.mlir", opt="Os")
    assert {c.function for c in result.changes} == {"scramble", "mix"}
    apply_patch(result.patch)
    assert measure_command_size(result.notes[-1]) == result.configs[0].after
    patched = Path("my model.mlir").read_bytes()
    assert patched.count(b"\n") == patched.count(b"\r\n") == original.count(b"\n")
    assert patched.count(b"loc(") == original.count(b"loc(")


def test_custom_tool_and_pipeline_are_used():
    tool = Path("my opt").resolve()
    tool.write_text('#!/bin/sh\necho "$@" >> calls.log\nexec mlir-opt "$@"\n')
    tool.chmod(0o755)
    pipeline = "builtin.module(inline, func.func(cse), convert-scf-to-cf, convert-to-llvm)"
    options = api.BuildOptions(
        mlir=MlirOptions(pipeline, str(tool), clang="clang-22 --target=aarch64-linux-gnu")
    )
    result = api.suggest("hashes.mlir", opt="O2", options=options)
    assert pipeline in Path("calls.log").read_text()
    apply_patch(result.patch)
    assert measure_command_size(result.notes[-1]) == result.configs[0].after < result.configs[0].before
    assert "AArch64" in run_command("readelf", "-h", "hashes.o").stdout


def test_candidates_list_sites_and_reasons():
    rows = json.loads(run_sizetool("candidates", "hashes.mlir", "--format", "json").stdout)["candidates"]
    assert [(row["function"], row["sites"]) for row in rows] == [("scramble", 6), ("mix", 5)]
    assert rows[1]["reason"] == "1 of its 5 calls run in loops"


def generate_library(rng, helper_count, kernel_count):
    """Generate public functions and private helpers. Helpers that call `@out` have unwind entries."""

    def generate_function(signature, operation_count, callees):
        lines = [f"func.func {signature}(%v0: i32) -> i32 {{"]
        operations = [
            f"arith.{rng.choice(['muli', 'xori', 'divui'])} %v{{}}, %v0 : i32" for _ in range(operation_count)
        ]
        operations += [f"call @{callee}(%v{{}}) : (i32) -> i32" for callee in callees]
        lines += [f"  %v{i + 1} = {operation.format(i)}" for i, operation in enumerate(operations)]
        return "\n".join([*lines, f"  return %v{len(operations)} : i32", "}"])

    names = [f"h{i}" for i in range(helper_count)]
    functions = [
        generate_function(f"private @{name}", rng.randrange(4, 12), ["out"] * (i % 2))
        for i, name in enumerate(names)
    ]
    functions += [generate_function(f"@k{i}", 1, rng.sample(names, 2)) for i in range(kernel_count)]
    rng.shuffle(functions)
    return "\n".join(["func.func private @out(i32) -> i32", "module @lib {", *functions, "}"])


def test_trials_on_a_slice_agree_with_full_builds(monkeypatch):
    monkeypatch.setattr(slices, "MIN_MODULE_SIZE", 0)
    Path("library.mlir").write_text(generate_library(random.Random(3), 40, 60))
    with open_mlir_program("library.mlir", api.BuildOptions()) as program:
        source, evaluator = program.source, program.get_evaluator("O2")
        delta = NO_DELTA
        for name in ("lib::h1", "lib::h2", "lib::h3", "lib::h5"):
            edits = mlir_edits.mark_function(source.path, source.text, source.call_graph.functions[name])
            base, delta = delta, BuildDelta(rewrites=(*delta.rewrites, Rewrite(source.path, (name,), edits)))
            assert (
                len(
                    slices.ModuleSlicer(source).find_omittable_functions(
                        [name], [each.symbols[0] for each in delta.rewrites]
                    )
                )
                > 60
            )
            size = evaluator.measure_size(delta)
            assert evaluator.measure_trial_size(delta, base) == size != evaluator.measure_size(base)
        remaining_delta = BuildDelta(rewrites=delta.rewrites[1:])
        assert evaluator.measure_trial_size(remaining_delta, delta) == evaluator.measure_size(remaining_delta)
