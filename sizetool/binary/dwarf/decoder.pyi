"""The names that Python code imports from decoder.pyx."""

from address_ranges.pxi import AddressRangeSet as AddressRangeSet
from cursor.pxi import MalformedDwarfError as MalformedDwarfError
from cursor.pxi import UnsupportedDwarfError as UnsupportedDwarfError
from die_walker.pxi import DieWalker as DieWalker
from line_table.pxi import LineTable as LineTable
from origins.pxi import ORIGIN_FIELDS as ORIGIN_FIELDS
from origins.pxi import OriginResolver as OriginResolver
from overlaps.pxi import assign_ranges_to_innermost as assign_ranges_to_innermost
from overlaps.pxi import find_roots as find_roots
from overlaps.pxi import select_disjoint_ranges as select_disjoint_ranges
from overlaps.pxi import sum_subtrees as sum_subtrees
from tables.pxi import Interner as Interner
from tables.pxi import group_rows as group_rows
from unit.pxi import SUPPLEMENTARY_FLAG as SUPPLEMENTARY_FLAG
from unit.pxi import Unit as Unit
