"""Reads mlir-opt's generic form with xDSL, keeping the structure and leaving types and values as text."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl import ir
from xdsl.context import Context
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, StringAttr, UnregisteredOp
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError

from sizetool.errors import InputError
from sizetool.languages.mlir.text import STRING_PATTERN, parse_symbol_name

GENERIC_PRINT_FLAGS = (
    "--mlir-print-op-generic",
    "--mlir-print-debuginfo",
    "--mlir-print-local-scope",
    "--mlir-elide-elementsattrs-if-larger=4",
    "--mlir-elide-resource-strings-if-larger=4",
)
_OPERATION_START = re.compile(r'\s*(?:%\S+ = )?("[^"]*")\(')
_PUNCTUATION = re.compile(STRING_PATTERN.decode() + r"|->| [<>]= | loc(?=\()|[<({\[,\]})>]")
_FILE_LOCATION = re.compile(r'"<stdin>":(\d+):(\d+)')


@dataclass(frozen=True, eq=False)
class MlirBlock:
    ops: tuple[
        MlirOperation, ...
    ]  # of those with no region, symbol or successor, only the first of each name
    successors: tuple[int, ...]  # by index in the region


@dataclass(frozen=True, eq=False)
class MlirOperation:
    name: str
    offset: int  # of its name in the user's file; -1 if it is not there
    attributes: Mapping[str, str]  # with its properties; a unit attribute is empty
    results: tuple[str, ...]
    regions: tuple[tuple[MlirBlock, ...], ...]

    @property
    def symbol(self) -> str | None:
        return (
            parse_symbol_name(self.attributes["sym_name"].encode()) if "sym_name" in self.attributes else None
        )

    @property
    def children(self) -> list[MlirOperation]:
        return [op for region in self.regions for block in region for op in block.ops]

    @property
    def is_function(self) -> bool:
        return "function_type" in self.attributes and "sym_name" in self.attributes

    def walk(self) -> Iterator[MlirOperation]:
        yield self
        for child in self.children:
            yield from child.walk()


class _StructureParser(Parser):
    """Keeps types and attributes as text: xDSL supports fewer than mlir-opt, and no downstream dialect."""

    def parse_attribute(self) -> Any:
        return StringAttr(self._consume_raw_text())

    parse_type = parse_attribute

    def parse_optional_location(self) -> LocationAttr | None:
        """Return the innermost location, which for an inlined operation is in the callee."""
        content, start = self.lexer.input.content, self.pos
        if not content.startswith("loc(", start):
            return None
        match = _FILE_LOCATION.search(self._consume_raw_text(stop_after_group=True))
        return (
            FileLineColLoc(StringAttr(""), IntAttr(int(match[1])), IntAttr(int(match[2]))) if match else None
        )

    def resolve_operands(self, args: Any, input_types: Any, error_pos: Any) -> Sequence[ir.SSAValue]:
        return []

    def _consume_raw_text(self, stop_after_group: bool = False) -> str:
        content, start, depth = self.lexer.input.content, self.pos, 0
        end = len(content)
        for match in _PUNCTUATION.finditer(content, start):
            if not depth and match[0] in (",", ")", "}", " loc"):
                end = match.start()
                break
            depth += (match[0] in ("<", "(", "{", "[")) - (match[0] in (">", ")", "}", "]"))
            if stop_after_group and not depth:
                end = match.end()
                break
        self._resume_from(end)
        return content[start:end]


def parse_generic_form(generic_form: bytes, find_original_offset: Callable[[int, int], int]) -> MlirOperation:
    """`find_original_offset` maps a line and column of mlir-opt's input to an offset in the user's file."""
    text = "\n".join(_skip_repeated_operations(generic_form.decode("latin-1").split("\n")))
    try:
        return _convert_operation(
            _StructureParser(Context(allow_unregistered=True), text).parse_operation(), find_original_offset
        )
    except ParseError as error:
        raise InputError(f"xDSL cannot read what mlir-opt printed ({error.msg}); check --mlir-opt") from None
    except RecursionError:
        raise InputError("regions nest more than 100 deep; outline the innermost into functions") from None


def _skip_repeated_operations(lines: Sequence[str]) -> Iterator[str]:
    """Most lines are arithmetic, which the call graph ignores, and xDSL parses about 5,000 lines a second."""
    seen_names: set[str] = set()
    for line in lines:
        match = _OPERATION_START.match(line)
        if not match or line.endswith("({"):
            seen_names.clear()
        elif match[1] in seen_names and not ("@" in line or "^" in line or "sym_name" in line):
            continue
        else:
            seen_names.add(match[1])
        yield line


def _convert_operation(op: ir.Operation, find_original_offset: Callable[[int, int], int]) -> MlirOperation:
    def iter_blocks(region: ir.Region) -> Iterator[MlirBlock]:
        block_indices = {block: number for number, block in enumerate(region.blocks)}
        for block in region.blocks:
            successors = block.last_op.successors if block.last_op else ()
            yield MlirBlock(
                tuple(_convert_operation(each, find_original_offset) for each in block.ops),
                tuple(map(block_indices.__getitem__, successors)),
            )

    assert isinstance(op, UnregisteredOp)
    location = op.location
    return MlirOperation(
        op.op_name.data,
        find_original_offset(location.line.data, location.column.data)
        if isinstance(location, FileLineColLoc)
        else -1,
        {
            key: _get_attribute_text(value)
            for key, value in (op.properties | op.attributes).items()
            if key != "op_name__"
        },
        tuple(map(_get_attribute_text, op.result_types)),
        tuple(tuple(iter_blocks(region)) for region in op.regions),
    )


def _get_attribute_text(attribute: ir.Attribute) -> str:
    return attribute.data if isinstance(attribute, StringAttr) else ""
