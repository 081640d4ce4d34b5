"""The functions of a unit that attribute changes can affect, and the dependencies that determine their code.

LLVM inlines bottom-up, so a function's code depends on its own IR and its callees'. An attribute change
therefore affects the function and its transitive callers, up to those that are too large to be inlined. Local
functions and variables are the exception: their optimisation depends on all their users.
"""

from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import replace

from sizetool.evaluation.replay.assembly import Assembly, find_clone_original
from sizetool.evaluation.replay.code import UnitCode, find_live_blocks, find_reachable
from sizetool.patch.delta import AttributeChange

# Twice the largest weight that is inlined by cost, at 5 per instruction and a threshold of at most 325.
MIN_LARGE_WEIGHT = 130


class ModuleSlice:
    """Heuristics keep the slice small. They are not applied to the names in `mispredicted`."""

    def __init__(
        self,
        code: UnitCode,
        attribute_changes: Mapping[str, AttributeChange],
        changed: set[str],
        mispredicted: set[str],
        summarised: Container[str],
    ) -> None:
        self._code, self._baseline, self._old_blocks = code, code.baseline, code.assembly.blocks
        self._module, self._entities = code.baseline.module, code.baseline.module.entities
        self._attribute_changes, self._exact_names, self._summarised = (
            attribute_changes,
            changed | mispredicted,
            summarised,
        )
        self._mispredicted = mispredicted
        # As for a local function, the decision to clone a function depends on all its calls.
        self._cloned = {
            find_clone_original(name)
            for name in (self._old_blocks.keys() | mispredicted) - self._entities.keys()
        }
        self._optimised_callers: dict[str, list[str]] = defaultdict(list)
        for caller, callees in (
            *code.baseline.devirtualised_calls.items(),
            *((n, b.calls) for n, b in self._old_blocks.items()),
        ):
            for callee in callees:
                self._optimised_callers[callee].append(caller)
        self.affected = find_reachable(changed, self._list_dependents)
        while True:
            self.bodies = find_reachable(self.affected, self._list_dependencies) & self._entities.keys()
            local = {name for name in self.bodies - self.affected if self._needs_all_users(name)}
            if not local:
                break
            self.affected = find_reachable(self.affected | local, self._list_dependents)
        self.inline_only = {name for name in self.bodies - self.affected if self._can_be_inline_only(name)}
        self.retained = {name for name in self.bodies if self._is_used_outside(name)}
        self.size_fraction = self._module.compute_size_fraction(self.bodies)

    def _is_large(self, name: str) -> bool:
        return (
            name in self._old_blocks
            and self._old_blocks[name].weight >= MIN_LARGE_WEIGHT
            and name not in self._baseline.inlined_names
        )

    def _is_noinline(self, name: str) -> bool:
        return name in self._attribute_changes and "noinline" in self._attribute_changes[name].added

    def _is_opaque_to_callers(self, name: str) -> bool:
        """Whether the code of the callers of `name` depends only on its attributes, not on its body."""
        entity = self._entities[name]
        is_opaque = (self._is_noinline(name) or self._is_large(name)) and name not in self._cloned
        return entity.is_function and not entity.is_local and is_opaque and name not in self._exact_names

    def _can_declare(self, name: str) -> bool:
        """The optimiser infers nothing from a definition that the linker may replace."""
        entity = self._entities[name]
        if entity.is_internal_variable:
            return name in self._summarised and name not in self._exact_names
        is_replaceable = entity.linkage in ("linkonce_odr", "weak_odr")
        return (
            name in self._old_blocks
            and self._is_opaque_to_callers(name)
            and (is_replaceable or name in self._summarised)
        )

    def _list_dependents(self, name: str) -> list[str]:
        entity = self._entities.get(name)
        if entity is None or self._is_opaque_to_callers(name):
            return []
        if entity.is_internal_variable:
            return [user for user in self._module.users.get(name, ()) if not user.startswith("llvm.")]
        return self._module.callers.get(name, []) + self._optimised_callers.get(name, [])

    def _list_dependencies(self, name: str) -> list[str]:
        entity = self._entities.get(name)
        if entity is None:
            return []
        if entity.calls and not entity.is_function:  # an alias needs a definition
            return list(entity.calls & self._entities.keys())
        optimised_calls = self._old_blocks[name].calls if name in self._old_blocks else ()
        callees = (
            entity.calls.union(self._baseline.devirtualised_calls.get(name, ()), optimised_calls)
            & self._entities.keys()
        )
        address_taken = entity.references & self._entities.keys()
        needed = callees.union(
            n for n in address_taken if n in self._mispredicted or not self._entities[n].is_function
        )
        return [name for name in needed if self._entities[name].is_defined and not self._can_declare(name)]

    def _needs_all_users(self, name: str) -> bool:
        entity = self._entities[name]
        # A small local function is inlined into every caller; a larger one only into its last caller.
        is_emitted = name in self._mispredicted or name in self._old_blocks
        return (
            entity.is_internal_variable
            or name in self._cloned
            or (entity.is_function and entity.is_local and is_emitted)
        )

    def _can_be_inline_only(self, name: str) -> bool:
        entity = self._entities[name]
        is_aliased = any(
            not self._entities[caller].is_function for caller in self._module.callers.get(name, ())
        )
        return (
            entity.is_function
            and entity.linkage == "linkonce_odr"
            and name in self._old_blocks
            and not is_aliased
        )

    def _is_used_outside(self, name: str) -> bool:
        entity = self._entities[name]
        if not (entity.is_function and entity.is_discardable) or entity.linkage == "available_externally":
            return False
        if not entity.is_local and (name in self._old_blocks or name not in self.affected):
            return name in self.affected  # it is emitted the same with or without its callers
        is_called = any(caller not in self.bodies for caller in self._module.callers.get(name, ()))
        return is_called or any(user not in self.affected for user in self._module.users.get(name, ()))

    def merge_constants(self, recompiled: Assembly) -> Assembly:
        """Merge new local constants into equal ones outside the slice, as a whole-unit compilation does."""

        def format_symbol(name: str) -> str:
            return self._entities[name].format_symbol(name) if name in self._entities else name

        blocks = dict(recompiled.blocks)
        new_names = [
            n
            for n in blocks
            if n not in self._old_blocks and (n not in self._entities or self._entities[n].is_local)
        ]
        if new_constants := {name: data for name in new_names if (data := blocks[name].constant_data)}:
            names_by_data = {block.constant_data: name for name, block in self._old_blocks.items()}
            for name, data in new_constants.items():
                if existing := names_by_data.get(data):
                    renaming = (name, format_symbol(name)), (existing, format_symbol(existing))
                    blocks = {
                        key: block.replace_reference(*renaming)
                        for key, block in blocks.items()
                        if key != name
                    }
        return replace(recompiled, blocks=blocks)

    def splice_assembly(self, recompiled: Assembly) -> Assembly:
        old = self._code.assembly
        blocks = {**old.blocks, **recompiled.blocks}
        for name, block in old.blocks.items():
            if name in self._entities and name not in self.affected:
                blocks[name] = block
            elif name in self._entities and name not in recompiled.blocks and block.is_function:
                del blocks[name]
        merged = replace(old, blocks=blocks, symbol_lines={**old.symbol_lines, **recompiled.symbol_lines})
        live = find_live_blocks(self._module, merged, self._code.unreferenced_blocks)
        return replace(merged, blocks={name: block for name, block in blocks.items() if name in live})

    def find_mispredictions(self, recompiled: Assembly, merged: Assembly) -> set[str]:
        mispredicted = set()
        for name, block in merged.blocks.items():
            is_new = block is recompiled.blocks.get(name)
            has_shrunk = (
                is_new and name in self._entities and self._is_large(name) and block.weight < MIN_LARGE_WEIGHT
            )
            if (
                has_shrunk
                and not self._is_noinline(name)
                and self._is_opaque_to_callers(name)
                and name in self._module.callers
            ):
                mispredicted.add(name)  # its callers may now inline it
            original = find_clone_original(name) if is_new and name not in self._entities else None
            if original and original not in self._cloned:
                mispredicted.add(name)
            for target in block.references:
                entity = self._entities.get(target)
                if (
                    not (entity and entity.is_function and entity.is_defined)
                    or entity.linkage == "available_externally"
                ):
                    continue
                if target not in merged.blocks:
                    mispredicted.add(target)  # needed, yet not emitted
                is_outside_slice = target not in (self.affected if entity.is_local else self.bodies)
                if (
                    is_outside_slice
                    and is_new
                    and target in block.calls
                    and not self._is_opaque_to_callers(target)
                ):
                    mispredicted.add(target)  # called where it might have been inlined
        return mispredicted
