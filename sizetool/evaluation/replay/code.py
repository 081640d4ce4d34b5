"""A unit's assembly under a set of attribute changes, and the dependencies between its functions."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

from sizetool.evaluation.replay.assembly import Assembly
from sizetool.evaluation.replay.ir import IrModule
from sizetool.patch.delta import AttributeChange


@dataclass
class BaselineCompilation:
    """The results of one compilation of the whole unit with debug info."""

    module: IrModule
    attribute_changes: Mapping[str, AttributeChange]
    symbols: Mapping[str, str]  # maps each symbol to its IR name
    inlined_names: frozenset[str]
    devirtualised_calls: Mapping[str, Collection[str]]  # by caller: calls that the optimiser made direct
    _summary_declarations: Mapping[str, str] | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def get_summary_declarations(self, optimise: Callable[[bytes], bytes]) -> Mapping[str, str]:
        """Declarations with the attributes that the optimiser would infer from the definitions."""
        with self._lock:
            if self._summary_declarations is None:
                optimised = IrModule(
                    optimise(self.module.render_without_debug_info(self.attribute_changes)), ""
                )
                self._summary_declarations = optimised.build_summary_declarations()
            return self._summary_declarations


@dataclass(frozen=True)
class UnitCode:
    baseline: BaselineCompilation
    attribute_changes: Mapping[str, AttributeChange]
    assembly: Assembly
    unreferenced_blocks: frozenset[str]  # emitted, although no live block refers to them

    def render_assembly(self) -> bytes:
        """Blocks are ordered as in a whole-unit compilation, since the order determines padding."""
        entities, blocks = self.baseline.module.entities, self.assembly.blocks

        def get_sort_key(name: str) -> tuple[bool, float]:
            return not blocks[name].is_function, entities[name].start if name in entities else float("inf")

        return self.assembly.render_blocks(sorted(blocks, key=get_sort_key), self.baseline.symbols)


def find_reachable(roots: Iterable[str], get_successors: Callable[[str], Iterable[str]]) -> set[str]:
    reachable = set(roots)
    pending = list(reachable)
    while pending:
        for name in get_successors(pending.pop()):
            if name not in reachable:
                reachable.add(name)
                pending.append(name)
    return reachable


def find_live_blocks(module: IrModule, assembly: Assembly, extra_roots: Iterable[str]) -> set[str]:
    entities, blocks = module.entities, assembly.blocks
    roots = [name for name in blocks if name in entities and not entities[name].is_discardable]
    roots += [*assembly.fixed_block.references, *extra_roots]
    return find_reachable(roots, lambda name: blocks[name].references if name in blocks else ())
