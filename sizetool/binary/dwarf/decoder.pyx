# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Decodes DWARF units, DIEs, range lists and line number programs without the GIL.

The include files form one translation unit, so that the C compiler inlines calls between them. They share one
namespace, so their top-level names must be distinct. They use Cython's pure-Python syntax, so that ruff and
mypy check them. The imports under `if not cython.compiled` are for those tools, and Cython discards them.

Every `nogil` function declares its exception value, and so returns 0 if it has no result. Without `exceptval`,
Cython acquires the GIL after each call to check for an exception.
"""

include "decoder/memoryviews.pxi"
include "decoder/cursor.pxi"
include "decoder/tables.pxi"
include "decoder/forms.pxi"
include "decoder/unit.pxi"
include "decoder/address_ranges.pxi"
include "decoder/line_table.pxi"
include "decoder/name_parsing.pxi"
include "decoder/origins.pxi"
include "decoder/die_walker.pxi"
include "decoder/overlaps.pxi"
