"""Attributes each byte to an owner: symbol bodies first, then literals, then unwind and link tables."""

from dataclasses import dataclass

import numpy as np

from sizetool.binary.attribution.link_overhead import attribute_relocations, attribute_symbol_entries
from sizetool.binary.attribution.literals import Literals, attribute_literals, attribute_padding
from sizetool.binary.attribution.range_map import RangeMap, find_owners_at
from sizetool.binary.attribution.references import DataReferences, find_data_references
from sizetool.binary.attribution.symbol_owners import SymbolOwners
from sizetool.binary.attribution.unwind import UnwindTables
from sizetool.binary.elf.layout import SectionLayout
from sizetool.binary.elf.relocations import Relocations, read_relocations
from sizetool.binary.elf.symbol_tables import SymbolEntries
from sizetool.snapshot.tables import SpanColumns, SpanRole


@dataclass(frozen=True)
class ByteAttribution:
    spans: SpanColumns
    relocations: Relocations
    references: DataReferences
    literals: Literals


def attribute_bytes(layout: SectionLayout, entries: SymbolEntries, owners: SymbolOwners) -> ByteAttribution:
    range_map, bodies = RangeMap(layout), owners.bodies
    range_map.add_ranges(
        bodies.start, bodies.end, bodies.owner, np.where(bodies.is_code, SpanRole.CODE, SpanRole.DATA)
    )
    attribute_padding(range_map, layout, range_map.compute_spans())
    spans = range_map.compute_spans()
    relocations = read_relocations(layout, entries)
    references = find_data_references(layout, entries, spans, bodies, relocations)
    literals = attribute_literals(range_map, layout, spans, bodies, references)
    spans = range_map.compute_spans()
    # The symbol table entry of anonymous data follows its bytes.
    entry_owner = owners.entry_owner.copy()
    rows = np.flatnonzero(np.isin(entry_owner, bodies.owner[bodies.is_anonymous]) & (entries.position >= 0))
    entry_owner[rows] = find_owners_at(spans, entries.position[rows])
    for unwind_entries in UnwindTables(layout, relocations).iter_entries():
        range_map.add_ranges(
            unwind_entries.start,
            unwind_entries.end,
            find_owners_at(spans, unwind_entries.function_position),
            unwind_entries.role,
        )
    attribute_symbol_entries(range_map, layout, entries, entry_owner, spans)
    attribute_relocations(range_map, layout, relocations, entry_owner, spans)
    return ByteAttribution(range_map.compute_spans(), relocations, references, literals)
