"""The encodings of attribute forms, and the attributes that are decoded (DWARF 5, section 7.5)."""

import cython
from cython import cfunc, exceptval, inline, nogil, p_longlong
from cython import longlong as i64

if not cython.compiled:
    from cursor.pxi import Cursor, MalformedDwarfError, raise_unsupported
    from tables.pxi import Table

# A form has a width and a class. A non-negative width is a byte count.
ULEB128 = cython.declare(i64, -1)
SLEB128 = cython.declare(i64, -2)
NUL_TERMINATED = cython.declare(i64, -3)
ULEB128_PREFIXED = cython.declare(i64, -4)  # a block with a ULEB128 length prefix
LENGTH_PREFIXED = cython.declare(i64, -10)  # minus the size of the length prefix
INDIRECT = cython.declare(i64, -5)
ADDRESS_SIZED = cython.declare(i64, -6)  # these two depend on the unit header
OFFSET_SIZED = cython.declare(i64, -7)
INDEX_AND_OFFSET = cython.declare(i64, -8)  # a ULEB128 and 4 bytes, decoded as index << 32 | offset

UNKNOWN_CLASS = cython.declare(i64, 0)
CONSTANT = cython.declare(i64, 1)
ADDRESS = cython.declare(i64, 2)
ADDRESS_INDEX = cython.declare(i64, 3)
BLOCK = cython.declare(i64, 4)
STRING = cython.declare(i64, 5)
STRING_OFFSET = cython.declare(i64, 6)
STRING_INDEX = cython.declare(i64, 7)
LINE_STRING_OFFSET = cython.declare(i64, 8)
SUPPLEMENTARY_STRING_OFFSET = cython.declare(i64, 9)
UNIT_REFERENCE = cython.declare(i64, 10)
SECTION_REFERENCE = cython.declare(i64, 11)
SUPPLEMENTARY_REFERENCE = cython.declare(i64, 12)
LIST_INDEX = cython.declare(i64, 13)
OTHER_CLASS = cython.declare(i64, 14)
ADDRESS_INDEX_AND_OFFSET = cython.declare(i64, 15)

FORM_FLAG_PRESENT = cython.declare(i64, 0x19)
FORM_IMPLICIT_CONST = cython.declare(i64, 0x21)

_FORMS = {
    0x01: (ADDRESS_SIZED, ADDRESS),  # addr
    0x03: (LENGTH_PREFIXED - 2, BLOCK),  # block2
    0x04: (LENGTH_PREFIXED - 4, BLOCK),  # block4
    0x05: (2, CONSTANT),  # data2
    0x06: (4, CONSTANT),  # data4
    0x07: (8, CONSTANT),  # data8
    0x08: (NUL_TERMINATED, STRING),  # string
    0x09: (ULEB128_PREFIXED, BLOCK),  # block
    0x0A: (LENGTH_PREFIXED - 1, BLOCK),  # block1
    0x0B: (1, CONSTANT),  # data1
    0x0C: (1, CONSTANT),  # flag
    0x0D: (SLEB128, CONSTANT),  # sdata
    0x0E: (OFFSET_SIZED, STRING_OFFSET),  # strp
    0x0F: (ULEB128, CONSTANT),  # udata
    0x10: (OFFSET_SIZED, SECTION_REFERENCE),  # ref_addr
    0x11: (1, UNIT_REFERENCE),  # ref1
    0x12: (2, UNIT_REFERENCE),  # ref2
    0x13: (4, UNIT_REFERENCE),  # ref4
    0x14: (8, UNIT_REFERENCE),  # ref8
    0x15: (ULEB128, UNIT_REFERENCE),  # ref_udata
    0x16: (INDIRECT, OTHER_CLASS),  # indirect
    0x17: (OFFSET_SIZED, CONSTANT),  # sec_offset
    0x18: (ULEB128_PREFIXED, BLOCK),  # exprloc
    0x19: (0, CONSTANT),  # flag_present
    0x1A: (ULEB128, STRING_INDEX),  # strx
    0x1B: (ULEB128, ADDRESS_INDEX),  # addrx
    0x1C: (4, SUPPLEMENTARY_REFERENCE),  # ref_sup4
    0x1D: (OFFSET_SIZED, SUPPLEMENTARY_STRING_OFFSET),  # strp_sup
    0x1E: (16, OTHER_CLASS),  # data16
    0x1F: (OFFSET_SIZED, LINE_STRING_OFFSET),  # line_strp
    0x20: (8, OTHER_CLASS),  # ref_sig8
    0x21: (0, CONSTANT),  # implicit_const
    0x22: (ULEB128, LIST_INDEX),  # loclistx
    0x23: (ULEB128, LIST_INDEX),  # rnglistx
    0x24: (8, SUPPLEMENTARY_REFERENCE),  # ref_sup8
    **{0x24 + size: (size, STRING_INDEX) for size in (1, 2, 3, 4)},  # strx1 to strx4
    **{0x28 + size: (size, ADDRESS_INDEX) for size in (1, 2, 3, 4)},  # addrx1 to addrx4
    0x1F01: (ULEB128, ADDRESS_INDEX),  # GNU_addr_index
    0x1F02: (ULEB128, STRING_INDEX),  # GNU_str_index
    0x1F20: (OFFSET_SIZED, SUPPLEMENTARY_REFERENCE),  # GNU_ref_alt
    0x1F21: (OFFSET_SIZED, SUPPLEMENTARY_STRING_OFFSET),  # GNU_strp_alt
    0x2001: (INDEX_AND_OFFSET, ADDRESS_INDEX_AND_OFFSET),  # LLVM_addrx_offset
}

# The slots of a decoded DIE. Slot 0 receives the ignored attributes.
NAME = cython.declare(i64, 1)
LINKAGE_NAME = cython.declare(i64, 2)
LOW_PC = cython.declare(i64, 3)
HIGH_PC = cython.declare(i64, 4)
RANGES = cython.declare(i64, 5)
ORIGIN = cython.declare(i64, 6)
DECL_FILE = cython.declare(i64, 7)
DECL_LINE = cython.declare(i64, 8)
DECL_COLUMN = cython.declare(i64, 9)
CALL_FILE = cython.declare(i64, 10)
CALL_LINE = cython.declare(i64, 11)
CALL_COLUMN = cython.declare(i64, 12)
EXTERNAL = cython.declare(i64, 13)
ARTIFICIAL = cython.declare(i64, 14)
LOCATION = cython.declare(i64, 15)
STMT_LIST = cython.declare(i64, 16)
COMP_DIR = cython.declare(i64, 17)
PRODUCER = cython.declare(i64, 18)
STR_OFFSETS_BASE = cython.declare(i64, 19)
ADDR_BASE = cython.declare(i64, 20)
RNGLISTS_BASE = cython.declare(i64, 21)
GNU_RANGES_BASE = cython.declare(i64, 22)
DWO_NAME = cython.declare(i64, 23)
DWO_ID = cython.declare(i64, 24)
DECLARATION = cython.declare(i64, 25)
SLOT_COUNT = cython.declare(i64, 26)

_ATTRIBUTE_SLOTS = {
    0x02: LOCATION,
    0x03: NAME,
    0x10: STMT_LIST,
    0x11: LOW_PC,
    0x12: HIGH_PC,
    0x1B: COMP_DIR,
    0x25: PRODUCER,
    0x31: ORIGIN,  # abstract_origin
    0x34: ARTIFICIAL,
    0x39: DECL_COLUMN,
    0x3A: DECL_FILE,
    0x3B: DECL_LINE,
    0x3C: DECLARATION,
    0x3F: EXTERNAL,
    0x47: ORIGIN,  # specification
    0x55: RANGES,
    0x57: CALL_COLUMN,
    0x58: CALL_FILE,
    0x59: CALL_LINE,
    0x6E: LINKAGE_NAME,
    0x72: STR_OFFSETS_BASE,
    0x73: ADDR_BASE,
    0x74: RNGLISTS_BASE,
    0x76: DWO_NAME,
    0x2007: LINKAGE_NAME,  # MIPS_linkage_name, before version 4
    0x2130: DWO_NAME,  # GNU_dwo_name; this and the rest are version 4's split DWARF
    0x2131: DWO_ID,
    0x2132: GNU_RANGES_BASE,
    0x2133: ADDR_BASE,
}

CODE_LIMIT = cython.declare(i64, 0x2200)
ENCODING_TABLE = cython.declare(Table, Table(3))  # by code: form width, form class, attribute slot
ENCODING_TABLE.fill(CODE_LIMIT, 0)
for _code, _form in _FORMS.items():
    ENCODING_TABLE.get_row(_code)[0], ENCODING_TABLE.get_row(_code)[1] = _form
for _code, _slot in _ATTRIBUTE_SLOTS.items():
    ENCODING_TABLE.get_row(_code)[2] = _slot


@cfunc
@inline
@nogil
@exceptval(-1)
def get_attribute_slot(attribute: i64) -> i64:
    return ENCODING_TABLE.get_row(attribute)[2] if 0 <= attribute < CODE_LIMIT else 0


@cfunc
@inline
@nogil
@exceptval(-1)
def get_form_class(form: i64) -> i64:
    if not 0 <= form < CODE_LIMIT or ENCODING_TABLE.get_row(form)[1] == UNKNOWN_CLASS:
        if form <= 2:  # 0 and 2 are reserved in every version
            raise MalformedDwarfError("an attribute has an invalid form")
        raise_unsupported(b"attribute form {:#x}", form)
    return ENCODING_TABLE.get_row(form)[1]


@cfunc
@inline
@nogil
@exceptval(-0x7EADBEEF, check=True)
def get_form_width(form: i64, address_size: i64, offset_size: i64) -> i64:
    get_form_class(form)
    encoding: p_longlong = ENCODING_TABLE.get_row(form)
    return (
        address_size
        if encoding[0] == ADDRESS_SIZED
        else offset_size
        if encoding[0] == OFFSET_SIZED
        else encoding[0]
    )


@cfunc
@inline
@nogil
@exceptval(-0x7EADBEEF, check=True)
def read_form_value(cursor: Cursor, width: i64) -> i64:
    """Return an integer, or the offset of a string or block, whose length is in `cursor.value_length`."""
    if width >= 0:
        return cursor.read_fixed(width)
    if width >= SLEB128:
        return cursor.read_leb128(width == SLEB128)
    if width == NUL_TERMINATED:
        return cursor.skip_string()
    if width == INDEX_AND_OFFSET:
        index: i64 = cursor.read_uleb128()
        return index << 32 | cursor.read_fixed(4)
    if width == INDIRECT:
        raise MalformedDwarfError("DW_FORM_indirect is nested, or is in a line table")
    cursor.value_length = (
        cursor.read_uleb128() if width == ULEB128_PREFIXED else cursor.read_fixed(LENGTH_PREFIXED - width)
    )
    return cursor.skip(cursor.value_length)
