import shutil
import sys
from pathlib import Path

import pytest

import sizetool as api
from sizetool.build.options import MlirOptions
from sizetool.languages.mlir.program import open_mlir_program
from tests.support.commands import run_command, run_sizetool, run_sizetool_json
from tests.unit.languages.mlir.builds import find_line_number, measure_command_size


def get_lowering_command(name):
    with open_mlir_program(name, api.BuildOptions()) as program:
        return program.get_evaluator("O2").get_lowering().command


def get_rows_by_name(scan, key):
    return {row.name: row for row in scan.view(key).rows}


def test_the_default_pipeline_lowers_each_dialect_and_sizes_agree_with_binutils():
    scan = api.scan("dialects.mlir")
    assert scan.size == measure_command_size(get_lowering_command("dialects.mlir"))
    symbols = [
        line.split() for line in run_command("nm", "-S", "--defined-only", "dialects.o").stdout.splitlines()
    ]
    expected = {name: int(size, 16) for *_, size, kind, name in symbols if kind == "T"}
    dialects = ("arith", "math", "cf", "scf", "affine", "memref", "vector", "linalg")
    assert {f"use_{dialect}" for dialect in dialects} < set(expected)
    frame = scan.by("symbol", filter=r"^\.text$", filter_by="section")
    assert {
        name: size for name, size in zip(frame.name, frame["size"], strict=True) if name in expected
    } == expected
    line_rows = get_rows_by_name(scan, "line")
    assert sum(row.size for row in line_rows.values()) == scan.size
    matmul_line = find_line_number("dialects.mlir", "linalg.matmul")
    assert line_rows[f"{Path('dialects.mlir').resolve()}:{matmul_line}"].size > 100


def test_each_frame_of_an_inline_chain_keeps_its_name():
    Path("chain.mlir").write_text("""\
func.func private @out(i32) -> i32
func.func private @leaf(%x: i32) -> i32 {
  %0 = call @out(%x) : (i32) -> i32 loc("model.py":90:1)
  return %0 : i32
}
func.func private @middle(%x: i32) -> i32 {
  %0 = call @leaf(%x) : (i32) -> i32  %1 = call @leaf(%0) : (i32) -> i32
  %2 = arith.divui %1, %x : i32
  return %2 : i32
} loc("model.py":80:1)
func.func @top(%x: i32) -> i32 {
  %0 = call @middle(%x) : (i32) -> i32
  %1 = call @middle(%0) : (i32) -> i32
  return %1 : i32
}""")
    result = run_sizetool_json("scan", "chain.mlir", "--by", "inline", "--save", "chain.size")
    inline_rows = {row["name"]: row for row in result["rows"]}
    assert [(inline_rows[name]["line"], inline_rows[name]["sites"]) for name in ("leaf", "middle")] == [
        (2, 4),
        (6, 2),
    ]
    assert inline_rows["middle"]["inclusive"] == inline_rows["middle"]["size"] + inline_rows["leaf"]["size"]
    assert inline_rows["leaf"]["size"] >= 4 * 5  # a call instruction in each copy
    assert api.scan("chain.size").size == result["total"]["size"]


@pytest.mark.parametrize("name", ["@twice", '@"a::twice"'])
def test_explicit_no_inline_also_applies_in_llvm(name):
    Path("marked.mlir").write_text(f"""\
func.func private {name}(%x: i32) -> i32 attributes {{no_inline}} {{
  %0 = arith.muli %x, %x : i32
  return %0 : i32
}}
func.func @top(%x: i32) -> i32 {{
  %0 = call {name}(%x) : (i32) -> i32
  return %0 : i32
}}""")
    assert all(row.startswith("[") for row in get_rows_by_name(api.scan("marked.mlir"), "inline"))


def test_types_and_attributes_that_xdsl_lacks_are_read():
    Path("odd.mlir").write_text("""\
func.func private @odd(tensor<?xf6E2M3FN, {a = "}", b = [loc("x":1:1)]}>, !foo.bar<"a>b", (x) -> y>) -> tf32
  attributes {id = distinct[0]<>, s = sparse<[[0]], [1]> : tensor<2xi8>, r = dense_resource<w> : tensor<8xi8>}
func.func @"f\\C3\\A9 \\22"(%x: i32) -> i32 { // loc( é
  return %x : i32
}
{-# dialect_resources: { builtin: { w: "0x010000000102030405060708" } } #-}""")
    pipeline = "--symbol-dce --convert-to-llvm"
    scan = api.scan("odd.mlir", mlir=MlirOptions(pipeline, "mlir-opt --allow-unregistered-dialect"))
    assert get_rows_by_name(scan, "symbol")['fé "'].size > 0


@pytest.mark.parametrize(
    ("content", "error_type", "message"),
    [
        (b"func.func @f( {", api.InputError, r"bad\.mlir:1:\d+: error"),
        (
            b"func.func @f() {\n call @g() : () -> ()\n return }",
            api.InputError,
            r"bad\.mlir:2:2: .* valid function",
        ),
        (b"func.func @f() {\n call @a::@g() : () -> ()\n return }", api.InputError, r"bad\.mlir:2"),
        (b'"' + b"a" * 100_000, api.InputError, "mlir-opt rejects"),
        (b"ML\xefR\x0d", api.InputError, "bytecode"),
        (
            b"func.func @f(%s: !shape.shape) -> !shape.size {\n"
            b" %0 = shape.num_elements %s : !shape.shape -> !shape.size\n"
            b" return %0 : !shape.size }",
            api.BuildError,
            "--pipeline",
        ),
    ],
    ids=["syntax", "unknown-callee", "unknown-module", "open-string", "bytecode", "not-lowered"],
)
def test_invalid_input_raises_a_short_error(content, error_type, message):
    Path("bad.mlir").write_bytes(content)
    with pytest.raises(error_type, match=message) as raised:
        api.scan("bad.mlir")
    assert len(str(raised.value)) < 3000


def test_missing_and_outdated_tools_are_reported(monkeypatch, tmp_path):
    with pytest.raises(api.InputError, match="needs clang 22 or later, and clang-19 is from LLVM 19"):
        api.scan("hashes.mlir", mlir=MlirOptions(clang="clang-19"))
    with pytest.raises(api.InputError, match="--mlir-opt absent is not a program"):
        api.scan("hashes.mlir", mlir=MlirOptions(mlir_opt="absent"))
    outdated_tool = tmp_path / "mlir-opt"
    outdated_tool.write_text("#!/bin/sh\necho Debian LLVM version 16.0.6\n")
    outdated_tool.chmod(0o755)
    installed_tool, clang = shutil.which("mlir-opt"), shutil.which("clang-22")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "is from LLVM 16; install MLIR 22" in run_sizetool("scan", "hashes.mlir", status=2).stderr
    (tmp_path / "mlir-opt-22").symlink_to(installed_tool)
    assert api.scan("hashes.mlir", mlir=MlirOptions(clang=clang)).size > 0


def test_missing_xdsl_error_has_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "xdsl", None)
    with pytest.raises(api.InputError, match="-m pip install 'xdsl"):
        api.scan("hashes.mlir")


@pytest.mark.parametrize(
    "pipeline", ["--inlin", "builtin.module(inlin)", "--inline=speed=1", "--inline -o x", "'"]
)
def test_invalid_pipeline_is_an_input_error(pipeline):
    with pytest.raises(api.InputError, match="--pipeline"):
        api.scan("hashes.mlir", mlir=MlirOptions(pipeline))
