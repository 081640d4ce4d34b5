"""The functions of one linked file, by address."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sizetool.binary.demangling.names import Demangler
from sizetool.binary.elf import image as elf
from sizetool.binary.elf.image import SHT, Elf
from sizetool.binary.elf.symbol_tables import STT_FUNC


@dataclass(frozen=True)
class FunctionTable:
    start: list[int]  # sorted and distinct
    end: list[int]
    names: list[list[str]]  # mangled and sorted: aliases share a row

    def find_row(self, address: int) -> int:
        """Return the row of the function that contains `address`, or -1."""
        row = bisect_right(self.start, address) - 1
        return row if row >= 0 and address < self.end[row] else -1

    @cached_property
    def rows_by_family(self) -> dict[str, list[int]]:
        """Demanglers format arguments differently, so names from other tools are matched by family."""
        rows, compute_family = defaultdict(list), Demangler().compute_family
        for row, names in enumerate(self.names):
            for name in {compute_family(name) for name in names}:
                rows[name].append(row)
        return dict(rows)


def open_elf(path: Path) -> Elf:
    data = elf.map_file(path)
    return elf.parse_elf(str(path), data, 0, len(data))


def read_functions(elf_file: Elf) -> FunctionTable:
    names, ends = defaultdict(set), defaultdict[int, int](int)
    thumb_bit = int(elf_file.machine == elf.Machine.ARM)
    for index in elf_file.find_sections_by_type(SHT.SYMTAB):
        records = elf_file.reader.read_table("symbol", elf_file.sections[index])
        string_table = elf_file.sections[min(elf_file.sections[index]["link"], len(elf_file.sections) - 1)]
        function_records = records[(records["info"] & 15 == STT_FUNC) & (records["shndx"] != 0)]
        symbol_names = elf_file.reader.read_strings(string_table, function_records["name"])
        for name, (value, size) in zip(
            symbol_names, function_records[["value", "size"]].tolist(), strict=True
        ):
            start = value & ~thumb_bit
            names[start].add(name)
            ends[start] = max(ends[start], start + max(size, 1))
    starts = sorted(names)
    return FunctionTable(
        starts, [ends[start] for start in starts], [sorted(names[start]) for start in starts]
    )
