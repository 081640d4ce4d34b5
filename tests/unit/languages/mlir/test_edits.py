"""Edits to each syntax for a function or a call, checked by parsing the result with mlir-opt."""

import random
from pathlib import Path

import sizetool as api
from sizetool.languages.mlir import calls
from sizetool.languages.mlir import edits as mlir_edits
from sizetool.languages.mlir.program import open_mlir_program
from sizetool.languages.mlir.source import MlirSource

SYNTAX_VARIANTS = rb"""
!pair = tuple<i32, i32>
func.func @bare() { return }
func.func @commented() // attributes {
{ return }
func.func @empty() attributes {} { return }
func.func @busy(%x: i32 {my.a = "){"}) -> (i32 {my.b}) attributes {
  my.c = {passthrough = 1}, passthrough = [["k", "v"]] } { return %x : i32 }
func.func @"attributes"(%x: tensor<2xi8, {k = 1}>) -> tensor<2xi8, {k = 1}>
{ return %x : tensor<2xi8, {k = 1}> }
func.func @higher(%f: () -> !pair) -> (() -> !pair) { return %f : () -> !pair }
"func.func"() <{function_type = () -> (), sym_name = "generic"}> ({ "func.return"() : () -> () }) : () -> ()
"func.func"() ({ "func.return"() : () -> () }) {function_type = () -> (), sym_name = "old"} : () -> ()
func.func @caller(%x: i32) {
  call @bare():()->()  call @bare() {} : () -> ()
  %0 = func.call @busy( // )
    %x) {my.d} : (i32) -> i32 loc(fused["a":1:1, "b":2:2])
  "func.call"() <{callee = @generic}> : () -> ()
  "func.call"() {callee = @old} : () -> ()
  return
}
"""


def list_call_sites(source):
    return [site for name in source.call_graph.functions for site in source.call_graph.get_calls_to(name)]


def test_every_syntax_variant_is_marked_and_wrapped():
    Path("s.mlir").write_bytes(SYNTAX_VARIANTS)
    with open_mlir_program("s.mlir", api.BuildOptions()) as program:
        source = program.source
        path, text, sites = source.path, source.text, list_call_sites(source)
        edits = [
            edit
            for op in source.call_graph.functions.values()
            for edit in mlir_edits.mark_function(path, text, op)
        ]
        edits += [mlir_edits.mark_call(path, text, site.op) for site in sites]
        edits += [edit for site in sites for edit in mlir_edits.wrap_call(path, text, site.op, b"")]
        marked_source = MlirSource(path, source.apply_edits(edits).text, source.compiler)
    assert all(edit.start == edit.end for edit in edits)
    functions = marked_source.call_graph.functions.values()
    assert len(functions) == 9 and all(
        "no_inline" in f.attributes and mlir_edits.has_noinline_passthrough(f) for f in functions
    )
    assert marked_source.call_graph.functions["busy"].attributes["passthrough"] == '["noinline", ["k", "v"]]'
    assert [(s.parent_op_name, "no_inline" in s.op.attributes) for s in list_call_sites(marked_source)] == [
        ("scf.execute_region", True)
    ] * 5


def test_calls_in_loops_and_recursion_are_detected_as_repeating():
    callees = ("once", "in_while", "in_linalg", "by_pointer", "by_recursion", "below_hot")
    Path("s.mlir").write_text(
        "".join(f"func.func private @{name}()\n" for name in callees)
        + """
func.func @pointed() { call @by_pointer() : () -> ()  return }
func.func @helper() { call @below_hot() : () -> ()  return }
func.func @even() { call @odd() : () -> ()  return }
func.func @odd() { call @even() : () -> ()  call @by_recursion() : () -> ()  return }
func.func @top(%c: i1, %m: memref<4xi1>) {
  scf.if %c { func.call @once() : () -> () }
  %f = func.constant @pointed : () -> ()
  scf.while : () -> () { func.call @in_while() : () -> ()  scf.condition(%c) } do {
    func.call_indirect %f() : () -> ()
    scf.if %c { func.call @helper() : () -> () }
    scf.yield
  }
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%m : memref<4xi1>) {
  ^body(%x: i1):
    func.call @in_linalg() : () -> ()
    linalg.yield %x : i1
  }
  return
}"""
    )
    with open_mlir_program("s.mlir", api.BuildOptions()) as program:
        graph = program.source.call_graph
    assert [graph.is_repeated(*graph.get_calls_to(name)) for name in callees] == [False, *[True] * 5]


def test_cycles_agree_with_a_transitive_closure():
    rng = random.Random(1)
    for _ in range(300):
        edges = {node: rng.sample(range(8), rng.choice([0, 1, 1, 2])) for node in range(8)}
        reachable = {node: set(targets) for node, targets in edges.items()}
        for intermediate in edges:
            for targets in reachable.values():
                targets |= reachable[intermediate] if intermediate in targets else set()
        assert calls._find_cyclic_nodes(edges) == {node for node in edges if node in reachable[node]}
