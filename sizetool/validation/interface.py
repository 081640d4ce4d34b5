"""Checks what a patch does to a binary's exported symbols and special code sections."""

from dataclasses import dataclass
from functools import cached_property

from sizetool.binary.demangling.names import demangle_symbol
from sizetool.binary.elf.image import read_elf
from sizetool.binary.elf.interface import find_special_code_sections, read_exports
from sizetool.build.discovery.steps import is_source_file
from sizetool.evaluation.source import SourceEvaluator
from sizetool.patch.delta import NO_DELTA, BuildDelta
from sizetool.results.suggestion import ExportChanges
from sizetool.validation.configurations import ConfigurationError


@dataclass(frozen=True)
class _Interface:
    exports: set[str]
    section_sizes: dict[str, int]


class InterfaceChecker:
    def __init__(self, evaluator: SourceEvaluator, *, exports_symbols: bool) -> None:
        self._evaluator = evaluator
        self._exports_symbols = exports_symbols
        self._interfaces: dict[BuildDelta, _Interface] = {}

    def check_linked_binary(self, delta: BuildDelta) -> None:
        """Raise ConfigurationError if a special section grows, or a source-local function is exported."""
        if delta == NO_DELTA:
            return
        before, after = self._get_interface(NO_DELTA), self._get_interface(delta)
        for name, size in after.section_sizes.items():
            if size > before.section_sizes.get(name, 0):
                raise ConfigurationError(f"the linker moves code into section {name}")
        if (added := after.exports - before.exports) and (local := added & self._source_local_symbols):
            raise ConfigurationError(
                f"{demangle_symbol(min(local))} is local to a source file, and would be exported"
            )

    def compare_exports(self, delta: BuildDelta) -> ExportChanges | None:
        if not self._exports_symbols:
            return None
        before, after = self._get_interface(NO_DELTA).exports, self._get_interface(delta).exports
        added, removed = (
            tuple(sorted(set(map(demangle_symbol, names)))) for names in (after - before, before - after)
        )
        return ExportChanges(added, removed)

    def _get_interface(self, delta: BuildDelta) -> _Interface:
        if delta not in self._interfaces:
            # Both builds are cached: the baseline's scan, and the patch's verification build.
            open_binary = (
                self._evaluator.open_scan_binary if delta == NO_DELTA else self._evaluator.open_binary
            )
            with open_binary(delta) as binary:
                elf = read_elf(binary)
                exports = read_exports(elf) if self._exports_symbols else set()
                section_sizes = {name: size for name, (_, size) in find_special_code_sections(elf).items()}
            self._interfaces[delta] = _Interface(exports, section_sizes)
        return self._interfaces[delta]

    @cached_property
    def _source_local_symbols(self) -> set[str]:
        tree = self._evaluator.scan_inlines(NO_DELTA).tree
        files = tree.file[tree.definition].tolist()
        return {
            name
            for name, file in zip(tree.symbol, files, strict=True)
            if file >= 0 and is_source_file(tree.files[file])
        }
