"""Lowers one .mlir text to an object, with or without debug info."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from sizetool.binary.elf.image import measure_size
from sizetool.binary.load import read_inline_tree
from sizetool.languages.mlir.debug_info import add_debug_scopes
from sizetool.languages.mlir.debug_object import read_with_debug_object
from sizetool.languages.mlir.pipeline import Pipeline
from sizetool.languages.mlir.slices import SENTINEL_IR, SizeBreakdown, read_size_breakdown
from sizetool.languages.mlir.source import MlirSource
from sizetool.languages.mlir.text import strip_locations
from sizetool.patch.edits import Edit
from sizetool.process.parallel import map_in_threads
from sizetool.protocols.evaluator import InlineScan
from sizetool.snapshot.inline_tree import InlineTree
from sizetool.snapshot.tables import Snapshot, SnapshotFields


class MlirLowering:
    """Sizes come from exactly the command that is printed. Debug info requires a second build."""

    def __init__(self, source: MlirSource, pipeline: Pipeline, level: str) -> None:
        self.level = level
        self.source = source
        self.pipeline = pipeline
        self._compiler = source.compiler
        self._sizes: dict[frozenset[Edit], int] = {}
        self._inline_trees: dict[frozenset[Edit], InlineTree] = {}

    @property
    def command(self) -> str:
        return self._compiler.format_command(self.pipeline, self.level, self.source.noinline_functions)

    def measure_size(self, edits: Iterable[Edit] = ()) -> int:
        if (key := frozenset(edits)) not in self._sizes:
            with self.open_object(key) as path:
                self._sizes[key] = measure_size(path)
        return self._sizes[key]

    def scan_inlines(self, edits: Iterable[Edit] = ()) -> InlineScan:
        key = frozenset(edits)
        map_in_threads(lambda build: build(key), [self._read_inlines, self.measure_size], 2)
        return InlineScan(self.measure_size(key), self._read_inlines(key))

    def measure_breakdown(self, text: bytes) -> SizeBreakdown:
        """`text` is the source or a slice of it."""
        with self._open_compiled_object(
            self._compiler.lower_to_llvm_ir(self.pipeline, text) + SENTINEL_IR
        ) as path:
            return read_size_breakdown(path)

    def _read_inlines(self, edits: Iterable[Edit] = ()) -> InlineTree:
        if (key := frozenset(edits)) not in self._inline_trees:
            with self._open_debug_object(key) as path:
                self._inline_trees[key] = read_inline_tree(path)
        return self._inline_trees[key]

    def read_snapshot(self, fields: SnapshotFields) -> Snapshot:
        with ExitStack() as stack:
            object_path, debug_object_path = map_in_threads(
                stack.enter_context, [self.open_object(()), self._open_debug_object(())], 2
            )
            snapshot = read_with_debug_object(object_path, debug_object_path, fields)
        return replace(
            snapshot, producers=(shlex.join(["MLIR", *self.pipeline, f"-{self.level}"]),), producer_units={}
        )

    @contextmanager
    def open_object(self, edits: Iterable[Edit]) -> Iterator[Path]:
        with self._open_compiled_object(
            self._compiler.lower_to_llvm_ir(self.pipeline, self.source.apply_edits(edits).text)
        ) as path:
            yield path

    @contextmanager
    def _open_debug_object(self, edits: Iterable[Edit]) -> Iterator[Path]:
        """The debug info refers to lines and columns of the unpatched file."""
        edited = self.source.apply_edits(edits)
        rewrite = partial(
            add_debug_scopes,
            path=self.source.path,
            locate=lambda line, column: self.source.create_frame(edited.find_original_offset(line, column)),
        )
        with self._open_compiled_object(
            self._compiler.lower_with_debug_info(self.pipeline, strip_locations(edited.text), rewrite)
        ) as path:
            yield path

    @contextmanager
    def _open_compiled_object(self, llvm_ir: bytes) -> Iterator[Path]:
        with self._compiler.build_context.create_temporary_directory() as directory:
            path = directory / Path(self._compiler.file_name).name
            path.write_bytes(
                self._compiler.compile_object(llvm_ir, self.level, self.source.noinline_functions)
            )
            yield path
