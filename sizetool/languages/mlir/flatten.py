"""Moves nested modules' symbols into the top-level module.

Only that module is translated, and a call cannot cross modules. `@f` of `module @a` becomes `@"a::f"`, so
that later scans show its original module. Line numbers are preserved.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from sizetool.errors import InputError
from sizetool.languages.mlir import edits as mlir_edits
from sizetool.languages.mlir.generic_form import MlirOperation
from sizetool.languages.mlir.text import (
    SYMBOL_PATTERN,
    MlirToken,
    format_symbol,
    iter_symbol_references,
    iter_tokens,
    mask_spans,
    parse_symbol_path,
    quote_string,
    read_token,
)
from sizetool.patch.edits import Edit

_MODULE_OP_NAME = "builtin.module"


@dataclass(eq=False)
class _ModuleScope:
    op: MlirOperation
    parent: _ModuleScope | None
    prefix: str
    opener: MlirToken  # of its body
    closer: MlirToken
    symbols: dict[str, MlirOperation] = field(default_factory=dict)


def truncate_nested_references(source: bytes) -> bytes:
    """Truncate each `@a::@f` to `@a`, which `func.call` can parse."""
    return mask_spans(
        source,
        (
            (token.start + _split_reference(token)[0].end(), token.end)
            for token in iter_symbol_references(source)
        ),
    )


def _split_reference(reference: MlirToken) -> list[re.Match[bytes]]:
    return list(re.finditer(SYMBOL_PATTERN, reference.text))


class ModuleFlattener:
    def __init__(self, path: str, source: bytes, top_module: MlirOperation) -> None:
        self._path, self._source = path, source
        end = read_token(source, len(source))
        self._top_scope = _ModuleScope(top_module, None, "", MlirToken(source, 0, 0), end)
        self._scopes: dict[MlirOperation, _ModuleScope] = {}
        self._register_scope(self._top_scope)
        self._new_names: dict[MlirOperation, str] = {}
        self._removed_spans: list[tuple[int, int]] = []
        self._choose_names()

    @property
    def nested_module_count(self) -> int:
        return len(self._scopes) - 1

    def create_edits(self) -> list[Edit]:
        if not self.nested_module_count:
            return []
        spans = [*self._removed_spans]
        for scope in self._list_nested_scopes():
            name_token = read_token(self._source, scope.op.offset)
            last = (
                mlir_edits.find_last_token(name_token)
                if name_token.text.startswith(b'"')
                else mlir_edits.skip_trailing_location(scope.closer)
            )
            spans += [(name_token.start, scope.opener.end), (scope.closer.start, last.end)]
        removal_edits = [edit for start, end in spans for edit in self._remove_span(start, end)]
        masked_source = mask_spans(self._source, spans)
        return [
            *removal_edits,
            *self._rename_generic_definitions(masked_source),
            *self._rename_references(masked_source),
        ]

    def _list_nested_scopes(self) -> list[_ModuleScope]:
        return [scope for scope in self._scopes.values() if scope.parent]

    def _register_scope(self, scope: _ModuleScope) -> None:
        self._scopes[scope.op] = scope
        for op in scope.op.children:
            if op.symbol is not None:
                scope.symbols[op.symbol] = op
            if op.name == _MODULE_OP_NAME and any(map(_is_emitted, op.walk())):
                self._check_target_attributes(op)
                prefix = f"{scope.prefix}{op.symbol or 'module'}::"
                self._register_scope(_ModuleScope(op, scope, prefix, *self._find_body_braces(op)))

    def _check_target_attributes(self, module: MlirOperation) -> None:
        for key, value in module.attributes.items():
            if key.startswith(("llvm.", "dlti.")) and self._top_scope.op.attributes.get(key) != value:
                raise InputError(
                    f"{self._format_location(module.offset)}: this nested module has its own {key}, "
                    "so it cannot share an object with the others; move it into a file of its own"
                )

    def _find_body_braces(self, module: MlirOperation) -> tuple[MlirToken, MlirToken]:
        name_token = read_token(self._source, module.offset)
        if name_token.text.startswith(b'"'):
            regions = name_token.next.after_group
            brace = (regions.after_group if regions.text == b"<" else regions).next
            return (brace.next.next if brace.next.text.startswith(b"^") else brace), brace.group_end
        brace = name_token.next.next if name_token.next.text.startswith(b"@") else name_token.next
        brace = brace.next.after_group if brace.text == b"attributes" else brace
        return brace, brace.group_end

    def _choose_names(self) -> None:
        members = [
            (scope, name, op) for scope in self._list_nested_scopes() for name, op in scope.symbols.items()
        ]
        members = [(scope, name, op) for scope, name, op in members if op not in self._scopes]
        top_level_names = {name for name, op in self._top_scope.symbols.items() if op not in self._scopes}
        used_names = top_level_names | {name for _, name, op in members if _is_declaration(op)}
        public_definitions: dict[str, list[str]] = {}
        for scope, name, op in members:
            if not _is_declaration(op):
                is_public = op.attributes.get("sym_visibility", '"public"') == '"public"'
                preferred_name = (
                    name if is_public and name == "main" and name not in used_names else scope.prefix + name
                )
                unique_name = next(
                    n
                    for i in count()
                    if (n := f"{preferred_name}.{i}" if i else preferred_name) not in used_names
                )
                self._new_names[op] = unique_name
                used_names.add(unique_name)
                public_definitions.setdefault(name, []).extend([unique_name] if is_public else [])
        # Resolve each declaration as if the modules were compiled separately and then linked.
        for scope, name, op in members:
            if _is_declaration(op):
                definitions = [] if name in top_level_names else public_definitions.get(name, [])
                if definitions[1:]:
                    raise InputError(
                        f"{self._format_location(op.offset)}: {len(definitions)} modules define @{name}; "
                        "delete this declaration, and call one of them as @module::@function"
                    )
                self._new_names[op] = definitions[0] if definitions else name
                if definitions or name in top_level_names:
                    self._removed_spans.append(self._find_operation_span(scope, op))
                else:
                    top_level_names.add(name)

    def _find_operation_span(self, scope: _ModuleScope, op: MlirOperation) -> tuple[int, int]:
        limit = min(
            (sibling.offset for sibling in scope.op.children if sibling.offset > op.offset),
            default=scope.closer.start,
        )
        *_, last = iter_tokens(self._source, op.offset, limit)
        return op.offset, last.end

    def _remove_span(self, start: int, end: int) -> Iterator[Edit]:
        """Comment out a span that ends its line, so that the nesting stays visible. Delete any other span."""
        source = self._source
        ends_line = re.compile(rb"[ \t\r]*(?://|\n|\Z)").match(source, end)
        for line in re.compile(rb"\S[^\r\n]*").finditer(source, start, end):
            yield Edit(
                self._path,
                line.start(),
                line.start() if ends_line else line.end(),
                b"// " if ends_line else b"",
            )

    def _rename_generic_definitions(self, masked_source: bytes) -> Iterator[Edit]:
        for op, name in self._new_names.items():
            if masked_source.startswith(b'"', op.offset) and name != op.symbol:
                key = next(
                    token
                    for token in iter_tokens(masked_source, op.offset)
                    if token.text.strip(b'"') == b"sym_name"
                )
                yield Edit(self._path, key.next.next.start, key.next.next.end, quote_string(name))

    def _rename_references(self, masked_source: bytes) -> Iterator[Edit]:
        """This also renames definitions in the custom form, which have the syntax of a reference."""
        members = sorted(
            ((op.offset, op, scope) for scope in self._scopes.values() for op in scope.op.children),
            key=lambda member: member[0],
        )
        starts = [offset for offset, _, _ in members]
        for token in iter_symbol_references(masked_source):
            if (index := bisect_right(starts, token.start) - 1) < 0:
                continue
            _, enclosing_op, scope = members[index]
            path = parse_symbol_path(token.text)
            if enclosing_op not in self._scopes and any(
                child.symbol == path[0] for child in enclosing_op.children
            ):
                continue  # in a symbol table that is not flattened, such as a gpu.module
            target, consumed_count = self._resolve_reference(scope, path)
            if target is None and path[1:]:
                raise InputError(
                    f"{self._format_location(token.start)}: {token.text.decode(errors='replace')} "
                    "does not resolve to a symbol; check the names of the module and the function"
                )
            if target and (consumed_count > 1 or self._new_names.get(target, path[0]) != path[0]):
                new_reference = format_symbol(self._new_names.get(target, path[consumed_count - 1]))
                yield Edit(
                    self._path,
                    token.start,
                    token.start + _split_reference(token)[consumed_count - 1].end(),
                    new_reference,
                )

    def _resolve_reference(self, scope: _ModuleScope, path: list[str]) -> tuple[MlirOperation | None, int]:
        """Look up `path` from `scope` outwards. Return the operation and the number of names consumed."""
        current_scope: _ModuleScope | None = scope
        while current_scope:
            if resolution := self._lookup_symbol(current_scope, path, 0):
                return resolution
            current_scope = current_scope.parent
        top_resolution = path[0] == self._top_scope.op.symbol and self._lookup_symbol(
            self._top_scope, path, 1
        )
        return top_resolution or (None, 0)

    def _lookup_symbol(
        self, scope: _ModuleScope, path: list[str], consumed_count: int
    ) -> tuple[MlirOperation, int] | None:
        op = scope.symbols.get(path[consumed_count]) if consumed_count < len(path) else None
        if op in self._scopes:
            return self._lookup_symbol(self._scopes[op], path, consumed_count + 1)
        return (op, consumed_count + 1) if op else None

    def _format_location(self, offset: int) -> str:
        line = self._source.count(b"\n", 0, offset) + 1
        return f"{self._path}:{line}"


def _is_emitted(op: MlirOperation) -> bool:
    return (op.is_function and not op.name.startswith(("transform.", "gpu."))) or op.name.endswith(".global")


def _is_declaration(op: MlirOperation) -> bool:
    if op.name == "memref.global":
        return "initial_value" not in op.attributes
    return op.is_function and not any(op.regions)
