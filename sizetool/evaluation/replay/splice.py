"""Recompiles the slice of a unit that attribute changes can affect, and splices it into the assembly."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sizetool.build.execution.cache import compute_digest
from sizetool.evaluation.replay.assembly import parse_assembly
from sizetool.evaluation.replay.backend import ClangBackend
from sizetool.evaluation.replay.code import BaselineCompilation, UnitCode, find_live_blocks
from sizetool.evaluation.replay.ir import IrModule
from sizetool.evaluation.replay.module_slice import ModuleSlice
from sizetool.patch.delta import AttributeChange

# A slice above this fraction of the unit's IR justifies one optimiser run for the summary declarations.
SUMMARY_THRESHOLD = 0.35
# The summary is computed only if it could shrink the slice below this fraction of its size.
MAX_SUMMARISED_RATIO = 0.8
# Once the slices total this fraction of the IR, the whole unit costs little more and needs no heuristics.
WHOLE_UNIT_THRESHOLD = 0.8


def create_baseline_code(
    module: IrModule,
    attribute_changes: Mapping[str, AttributeChange],
    output: bytes,
    inlined_pairs: Iterable[tuple[str, str]],
) -> UnitCode:
    """`inlined_pairs` has the (caller, callee) symbols of each inlined call in the debug info."""
    symbols = {entity.format_symbol(name): name for name, entity in module.entities.items()}
    pairs = {
        (symbols[caller], symbols[callee])
        for caller, callee in inlined_pairs
        if {caller, callee} <= symbols.keys()
    }
    devirtualised_calls: dict[str, set[str]] = {}
    for caller, callee in pairs:
        if callee not in module.entities[caller].calls:
            devirtualised_calls.setdefault(caller, set()).add(callee)
    return _parse_unit_code(
        BaselineCompilation(
            module, attribute_changes, symbols, frozenset(callee for _, callee in pairs), devirtualised_calls
        ),
        attribute_changes,
        output,
    )


def _parse_unit_code(
    baseline: BaselineCompilation, attribute_changes: Mapping[str, AttributeChange], output: bytes
) -> UnitCode:
    assembly = parse_assembly(output, baseline.symbols)
    unreferenced_blocks = assembly.blocks.keys() - find_live_blocks(baseline.module, assembly, ())
    return UnitCode(baseline, attribute_changes, assembly, frozenset(unreferenced_blocks))


def apply_attribute_changes(
    code: UnitCode, attribute_changes: Mapping[str, AttributeChange], backend: ClangBackend
) -> UnitCode:
    """Return `code` recompiled with `attribute_changes`."""
    baseline, module = code.baseline, code.baseline.module
    changed = {
        name
        for name in attribute_changes.keys() | code.attribute_changes.keys()
        if attribute_changes.get(name) != code.attribute_changes.get(name)
    }
    if not changed:
        return code
    mispredicted: set[str] = set()
    declarations: Mapping[str, str] = {}
    compiled_fraction = 0.0
    while True:
        module_slice = ModuleSlice(code, attribute_changes, changed, mispredicted, declarations)
        if not declarations and module_slice.size_fraction > SUMMARY_THRESHOLD:
            minimal_slice = ModuleSlice(code, attribute_changes, changed, mispredicted, module.entities)
            if minimal_slice.size_fraction < MAX_SUMMARISED_RATIO * module_slice.size_fraction and (
                declarations := baseline.get_summary_declarations(backend.run_optimiser)
            ):
                continue
        if (compiled_fraction := compiled_fraction + module_slice.size_fraction) > WHOLE_UNIT_THRESHOLD:
            return _parse_unit_code(
                baseline,
                attribute_changes,
                backend.compile_to_assembly(module.render_without_debug_info(attribute_changes)),
            )
        ir = module.render_slice(
            module_slice.bodies,
            module_slice.inline_only,
            module_slice.retained,
            attribute_changes,
            declarations,
        )
        recompiled = parse_assembly(backend.compile_to_assembly(ir), baseline.symbols, compute_digest(ir)[:8])
        recompiled = module_slice.merge_constants(recompiled)
        assembly = module_slice.splice_assembly(recompiled)
        if not (new_mispredictions := module_slice.find_mispredictions(recompiled, assembly) - mispredicted):
            return replace(code, attribute_changes=attribute_changes, assembly=assembly)
        mispredicted |= new_mispredictions
