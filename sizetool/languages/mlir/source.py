"""One .mlir file as parsed by mlir-opt, with the repairs that it needs before it can be lowered."""

import codecs
from bisect import bisect_right
from collections.abc import Iterable, Sequence

from sizetool.errors import BuildError, InputError
from sizetool.languages.mlir import edits as mlir_edits
from sizetool.languages.mlir import flatten
from sizetool.languages.mlir.calls import MlirCallGraph
from sizetool.languages.mlir.compiler import MlirCompiler
from sizetool.languages.mlir.debug_info import SourceFrame
from sizetool.languages.mlir.generic_form import GENERIC_PRINT_FLAGS, MlirOperation, parse_generic_form
from sizetool.languages.mlir.text import (
    EditedText,
    iter_symbol_references,
    parse_symbol_path,
    strip_locations,
)
from sizetool.patch.edits import Edit

_NO_VERIFY_FLAGS = ("--mlir-very-unsafe-disable-verifier-on-parsing", "--verify-each=false")


class MlirSource:
    """Every offset, line and edit refers to the original text, before repairs."""

    def __init__(self, path: str, text: bytes, compiler: MlirCompiler) -> None:
        self.path, self.text = path, text
        self.compiler = compiler
        self.repairs: list[Edit] = []
        self.defects: list[str] = []  # a sentence for each kind of repair
        self._unedited = EditedText(text)
        if text.startswith(b"ML\xefR"):
            raise InputError(
                f"{path} is MLIR bytecode; write it as text with `mlir-opt --mlir-print-debuginfo`"
            )
        if text.startswith(codecs.BOM_UTF8):
            self._add_repair(
                [Edit(path, 0, len(codecs.BOM_UTF8), b"")], "mlir-opt rejects its byte order mark"
            )
        self.call_graph = MlirCallGraph(self._parse_flattened_module())
        self._function_offsets = sorted((op.offset, name) for name, op in self.call_graph.functions.items())
        self.noinline_functions = self._propagate_no_inline()

    def apply_edits(self, edits: Iterable[Edit] = ()) -> EditedText:
        return EditedText(self.text, [*self.repairs, *edits])

    def get_line_and_column(self, offset: int) -> tuple[int, int]:
        return self._unedited.get_line_and_column(offset)

    def find_function_at(self, offset: int) -> str | None:
        """Return the name of the last function that starts at or before `offset`."""
        index = bisect_right(self._function_offsets, offset, key=lambda function: function[0]) - 1
        return self._function_offsets[index][1] if offset >= 0 and index >= 0 else None

    def create_frame(self, offset: int) -> SourceFrame | None:
        if (name := self.find_function_at(offset)) is None:
            return None
        return SourceFrame(
            *self.get_line_and_column(offset),
            name,
            self.get_line_and_column(self.call_graph.functions[name].offset)[0],
        )

    def _add_repair(self, edits: Sequence[Edit], defect: str) -> None:
        self.repairs += edits
        self.defects.append(defect)

    def _parse_module(self, truncate_references: bool = False, error_prefix: str = "") -> MlirOperation:
        edited = self.apply_edits()
        text = strip_locations(edited.text)
        if truncate_references:
            text = flatten.truncate_nested_references(text)
        try:
            generic_form = self.compiler.run_mlir_opt(
                GENERIC_PRINT_FLAGS + _NO_VERIFY_FLAGS * truncate_references, text
            )
        except BuildError as error:
            raise InputError(
                f"{error_prefix}mlir-opt rejects {self.compiler.file_name}:\n{error.message}\n"
                "Correct that, or name the tool that knows its dialects with --mlir-opt."
            ) from None
        return parse_generic_form(generic_form, edited.find_original_offset)

    def _parse_flattened_module(self) -> MlirOperation:
        parse_error = None
        try:
            module = self._parse_module()
        except InputError as error:
            parse_error = error
            module = self._parse_module(truncate_references=True)
        flattener = flatten.ModuleFlattener(self.path, self.text, module)
        if not flattener.nested_module_count:
            if parse_error:
                raise parse_error
            return module
        self._add_repair(
            flattener.create_edits(),
            self._describe_nesting_defect(flattener.nested_module_count, parse_error is not None),
        )
        return self._parse_module(error_prefix="once flattened, ")

    def _describe_nesting_defect(self, module_count: int, is_rejected: bool) -> str:
        nested_reference = next(
            (token for token in iter_symbol_references(self.text) if parse_symbol_path(token.text)[1:]), None
        )
        if not is_rejected:
            noun = "modules" if module_count > 1 else "module"
            return f"mlir-translate would leave out its {module_count} nested {noun}"
        description = "a reference across modules"
        if nested_reference:
            line = self.get_line_and_column(nested_reference.start)[0]
            description = f"{nested_reference.text.decode(errors='replace')} on line {line}"
        return (
            f"{description} is invalid MLIR, since `func.call` reaches only the functions of its own module"
        )

    def _propagate_no_inline(self) -> tuple[str, ...]:
        """Return the functions to pass to clang as noinline, since lowering drops their `no_inline`."""
        no_inline_functions = {
            name: op
            for name, op in self.call_graph.functions.items()
            if op.name == "func.func" and any(op.regions) and "no_inline" in op.attributes
            if not mlir_edits.has_noinline_passthrough(op)
        }
        # -force-attribute ends a name at its first colon.
        if functions_with_colon := [op for name, op in no_inline_functions.items() if ":" in name]:
            edits = [
                edit
                for op in functions_with_colon
                for edit in mlir_edits.mark_function(self.path, self.text, op)
            ]
            self._add_repair(edits, f"lowering drops the `no_inline` of {functions_with_colon[0].symbol}")
        return tuple(name for name in no_inline_functions if ":" not in name)
