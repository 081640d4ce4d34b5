import json
from pathlib import Path

import pytest

import sizetool as api
from sizetool.languages.mlir.program import open_mlir_program
from sizetool.patch.delta import NO_DELTA
from tests.support.commands import run_command, run_sizetool, run_sizetool_json
from tests.unit.languages.mlir.builds import apply_patch, link_and_run, measure_command_size


def flatten_modules(text):
    """Apply the patch, and return the command that builds the result."""
    Path("n.mlir").write_text(text)
    with open_mlir_program("n.mlir", api.BuildOptions()) as program:
        patch, command = (
            program.language.format_diff(NO_DELTA),
            program.get_evaluator("O2").get_lowering().command,
        )
    apply_patch(patch)
    return command


def test_sibling_modules_are_flattened_compile_and_run():
    run_command("mlir-opt", "nested.mlir", status=1)
    first_scan = run_sizetool("scan", "nested.mlir", "--by", "namespace,symbol", "--format", "json")
    assert (
        "@a::@f on line 26 is invalid MLIR" in first_scan.stderr and "sizetool suggest" in first_scan.stderr
    )
    first_document = json.loads(first_scan.stdout)

    line_count = Path("nested.mlir").read_text().count("\n")
    result = api.suggest("nested.mlir", opt="O2")
    apply_patch(result.patch)
    run_command("mlir-opt", "nested.mlir")
    assert Path("nested.mlir").read_text().count("\n") == line_count
    assert (
        measure_command_size(result.notes[-1]) == result.configs[0].after == first_document["total"]["size"]
    )
    assert link_and_run("nested.o") == (1 + 1 + 5, "AB")

    second_scan = run_sizetool("scan", "nested.mlir", "--by", "namespace,symbol", "--format", "json")
    assert second_scan.stderr == "" and json.loads(second_scan.stdout)["rows"] == first_document["rows"]
    frame = api.scan("nested.mlir").by("namespace", "symbol")
    assert {("a", "a::f"), ("b", "b::f")} <= set(zip(frame.namespace, frame.name, strict=True))


def test_explain_accepts_nested_names():
    assert [call.cause for call in api.explain_mlir("nested.mlir", "@b::@f").calls] == ["no-inline-function"]
    with pytest.raises(api.InputError, match="name one of a::f, b::f"):
        api.explain_mlir("nested.mlir", "@f")


def format_constant_function(name, value):
    return f"func.func {name}() -> i32 {{ %0 = arith.constant {value} : i32  return %0 : i32 }}"


def format_summing_main(*callees):
    calls = "".join(
        f"  %c{i} = call {callee}() : () -> i32\n  %s{i + 1} = arith.addi %s{i}, %c{i} : i32\n"
        for i, callee in enumerate(callees)
    )
    body = f"  %s0 = arith.constant 0 : i32\n{calls}  return %s{len(callees)} : i32"
    return f"func.func @main() -> i32 {{\n{body}\n}}"


def test_names_never_collide_and_resolve_to_the_nearest_scope():
    text = f"""module @top {{
{format_constant_function('@"a::f"', 1)}
{format_constant_function("@f", 2)}
module @a attributes {{note.text = "}} @f"}} {{ {format_constant_function("@f", 4)}
  module @b {{ {format_constant_function("@f", 8)} }} loc("x":1:1)
  func.func @g() -> i32 {{ %0 = call @b::@f() : () -> i32  return %0 : i32 }} }}
module {{ {format_constant_function("@linked", 16)} }}
module @c {{
func.func private @linked() -> i32 // @linked, in a comment
{format_summing_main('@"a::f"', "@f", "@a::@f", "@top::@a::@g", "@linked")}
}}
}}
"""
    measure_command_size(flatten_modules(text))
    assert link_and_run("n.o")[0] == 1 + 2 + 4 + 8 + 16
    assert "// @linked, in a comment" in Path("n.mlir").read_text()


def test_valid_nested_modules_in_generic_form_are_flattened():
    """mlir-translate silently drops nested modules."""
    Path("n.mlir").write_text(
        f"module @a {{ {format_constant_function('@f', 1)} }}\n"
        + f"module @b {{ {format_constant_function('@f', 2)}\n"
        + f"{format_summing_main('@f')} }}"
    )
    measure_command_size(flatten_modules(run_command("mlir-opt", "n.mlir", "--mlir-print-op-generic").stdout))
    assert link_and_run("n.o")[0] == 2
    assert {"a::f", "b::f"} < set(run_command("nm", "n.o").stdout.split())


@pytest.mark.parametrize(
    ("other_source", "message"),
    [
        (format_summing_main("@a::@g"), r"n\.mlir:4: @a::@g does not resolve to a symbol"),
        (
            'module @b attributes {llvm.target_triple = "arm"} '
            + f"{{ {format_constant_function('@f', 2)} }}",
            "a file of its own",
        ),
        (
            f"module @b {{ {format_constant_function('@f', 2)} }} "
            + "module @c { func.func private @f() -> i32 }",
            "2 modules define @f",
        ),
        ("func.func @g() { call @a::@f() : () -> ()  return }", "once flattened, mlir-opt rejects"),
    ],
    ids=["unknown", "target", "ambiguous", "signature"],
)
def test_modules_that_cannot_be_flattened_are_rejected(other_source, message):
    with pytest.raises(api.InputError, match=message):
        flatten_modules(f"module @a {{ {format_constant_function('@f', 1)} }}\n{other_source}")


def test_measure_accepts_a_patch_whose_hunks_do_not_parse_alone():
    Path("fix.patch").write_bytes(api.explain_mlir("nested.mlir", "a::f").patch)
    [level] = run_sizetool_json("measure", "nested.mlir", "fix.patch", "--opt", "O2")["configs"]
    assert level["before"] == level["after"] > 0
