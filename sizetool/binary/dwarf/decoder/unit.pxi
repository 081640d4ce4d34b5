"""One unit of .debug_info: its header, its abbreviations, and the attributes of the current DIE."""

from collections.abc import Mapping

import cython
from cython import bint, cclass, cfunc, exceptval, final, inline, nogil, p_longlong, p_uchar
from cython import longlong as i64

if not cython.compiled:
    from cursor.pxi import Cursor, MalformedDwarfError, raise_unsupported
    from forms.pxi import (
        ADDR_BASE,
        ADDRESS,
        ADDRESS_INDEX,
        ADDRESS_INDEX_AND_OFFSET,
        BLOCK,
        COMP_DIR,
        CONSTANT,
        DWO_ID,
        DWO_NAME,
        FORM_FLAG_PRESENT,
        FORM_IMPLICIT_CONST,
        GNU_RANGES_BASE,
        INDIRECT,
        LINE_STRING_OFFSET,
        LOW_PC,
        NAME,
        ORIGIN,
        PRODUCER,
        RNGLISTS_BASE,
        SECTION_REFERENCE,
        SLOT_COUNT,
        STMT_LIST,
        STR_OFFSETS_BASE,
        STRING,
        STRING_INDEX,
        STRING_OFFSET,
        SUPPLEMENTARY_REFERENCE,
        SUPPLEMENTARY_STRING_OFFSET,
        UNIT_REFERENCE,
        get_attribute_slot,
        get_form_class,
        get_form_width,
        read_form_value,
    )
    from tables.pxi import Interner, Table

ABBREVIATION_CODE_LIMIT = cython.declare(i64, 1 << 18)
MAX_ATTRIBUTES = cython.declare(i64, 256)
READ_BUDGET_PER_BYTE = cython.declare(i64, 1024)
BASE_READ_BUDGET = cython.declare(i64, 1 << 25)

SUPPLEMENTARY_FLAG = 1 << 62  # set in an offset into the supplementary file's .debug_info
C_SUPPLEMENTARY_FLAG = cython.declare(i64, SUPPLEMENTARY_FLAG)

TAG_COMPILE_UNIT = cython.declare(i64, 0x11)
TAG_PARTIAL_UNIT = cython.declare(i64, 0x3C)
TAG_TYPE_UNIT = cython.declare(i64, 0x41)
TAG_SKELETON_UNIT = cython.declare(i64, 0x4A)


@cfunc
@nogil
@exceptval(-1)
def validate_version(version: i64, template: cython.p_char) -> i64:
    """Version 6 is a draft, which clang encodes like version 5. `template` is for `raise_unsupported`."""
    if version == 0:
        raise MalformedDwarfError("a header has version 0")
    return 0 if 2 <= version <= 6 else raise_unsupported(template, version)


@final
@cclass
class Unit:
    info: Cursor  # restricted to this unit
    abbrev: Cursor
    strings: Cursor
    line_strings: Cursor
    supplementary_strings: Cursor
    string_offsets: Cursor
    addresses: Cursor
    range_lists: Cursor
    line: Cursor

    offset = cython.declare(i64, visibility="readonly")  # in its section
    # The start addresses of the ranges that an earlier unit also has.
    duplicate_range_starts = cython.declare(Interner, visibility="readonly")
    version = cython.declare(i64, visibility="readonly")
    address_size: i64
    offset_size: i64
    is_type_unit = cython.declare(bint, visibility="readonly")  # if so, only the header is read
    root_die_offset: i64
    base_address: i64
    address_base: i64
    string_offsets_base: i64
    range_lists_base: i64  # of version 5's table of range lists
    ranges_base: i64  # added to a range list's offset
    split_ranges_base: i64

    # By code: tag, has children, first and end specification index, fixed size or -1, attribute mask.
    abbreviations: Table
    specifications: Table  # slot, width, form class, implicit value
    attributes: Table  # of the current DIE, by slot: value, form class, length of a block
    attribute_mask: i64  # one bit for each slot that the current DIE has
    has_children: bint  # of the last DIE that `read_die` decoded
    text: p_uchar  # the last string loaded
    text_length: i64

    bytes_read = cython.declare(i64, visibility="readonly")  # from sections that units can share
    is_compilation_unit = cython.declare(bint, visibility="readonly")  # not a type unit or partial unit
    line_offset = cython.declare(i64, visibility="readonly")  # -1 without a line table
    dwo_id = cython.declare(cython.ulonglong, visibility="readonly")
    name = cython.declare(bytes, visibility="readonly")
    directory = cython.declare(bytes, visibility="readonly")
    producer = cython.declare(bytes, visibility="readonly")
    dwo_name = cython.declare(bytes, visibility="readonly")

    def __init__(
        self,
        data: object,
        offset: i64,
        sections: Mapping[str, object],
        big_endian: bint,
        skeleton: Unit | None = None,
    ) -> None:
        """The keys of `sections` omit `.debug_`. A split unit inherits its bases from `skeleton`."""
        self.info, self.offset = Cursor(data, big_endian), offset
        self.abbreviations, self.specifications, self.attributes = Table(6), Table(4), Table(3)
        self.attributes.fill(SLOT_COUNT, 0)
        self.duplicate_range_starts = Interner() if skeleton is None else skeleton.duplicate_range_starts
        self.abbrev = Cursor(sections.get("abbrev", b""), big_endian)
        with nogil:
            self.read_header()
            if not self.is_type_unit:
                self.read_abbreviations()
        if self.is_type_unit:  # there can be thousands, and none has code
            return
        self.strings = Cursor(sections.get("str", b""), big_endian)
        self.line_strings = Cursor(sections.get("line_str", b""), big_endian)
        self.supplementary_strings = Cursor(sections.get("supplement_str", b""), big_endian)
        self.string_offsets = Cursor(sections.get("str_offsets", b""), big_endian)
        self.addresses = Cursor(sections.get("addr", b""), big_endian)
        self.range_lists = Cursor(
            sections.get("rnglists" if self.version >= 5 else "ranges", b""), big_endian
        )
        self.line = Cursor(sections.get("line", b""), big_endian)
        self.read_root_die(skeleton)

    @cfunc
    @nogil
    @exceptval(-1)
    def charge_read_budget(self, byte_count: i64) -> i64:
        """Bound the bytes read: every DIE of a small unit can refer to the same long list or string."""
        self.bytes_read += byte_count
        if self.bytes_read > BASE_READ_BUDGET + READ_BUDGET_PER_BYTE * self.info.size:
            raise MalformedDwarfError(
                "it refers to far more data than it contains: over 32 MiB + 1,024 times its size"
            )
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def is_duplicate_range(self, start: i64) -> bint:
        return self.duplicate_range_starts.find_id(cython.cast(p_uchar, cython.address(start)), 8) >= 0

    @cfunc
    @nogil
    @exceptval(-1)
    def read_header(self) -> i64:
        self.offset_size = self.info.read_initial_length()
        self.version = self.info.read_fixed(2)
        validate_version(self.version, b"DWARF version {}")
        unit_type: i64 = 1
        if self.version >= 5:
            unit_type, self.address_size = self.info.read_byte(), self.info.read_byte()
        if unit_type == 0:
            raise MalformedDwarfError("its unit type is 0")
        if unit_type > 6:
            raise_unsupported(b"unit type {:#x}", unit_type)
        self.abbrev.seek(self.info.read_fixed(self.offset_size))
        if self.version < 5:
            self.address_size = self.info.read_byte()
        if self.address_size == 0:
            raise MalformedDwarfError("its address size is 0")
        if self.address_size > 8:
            raise_unsupported(b"address size {}", self.address_size)
        if unit_type in (4, 5):  # DW_UT_skeleton, DW_UT_split_compile
            self.dwo_id = self.info.read_fixed(8)
        self.is_type_unit = unit_type in (2, 6)  # DW_UT_type, DW_UT_split_type
        self.root_die_offset = self.info.position
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def read_abbreviations(self) -> i64:
        start: i64 = self.abbrev.position
        while self.abbrev.position < self.abbrev.end:
            code: i64 = self.abbrev.read_uleb128()
            if code == 0:
                break
            if not 0 < code < ABBREVIATION_CODE_LIMIT:
                raise MalformedDwarfError("an abbreviation's code exceeds the limit of 262,143")
            while self.abbreviations.row_count <= code:
                self.abbreviations.get_row(self.abbreviations.append_row())[0] = 0
            self.read_abbreviation(self.abbreviations.get_row(code))
        return self.charge_read_budget(self.abbrev.position - start + self.abbreviations.row_count)

    @cfunc
    @nogil
    @exceptval(-1)
    def read_abbreviation(self, abbreviation: p_longlong) -> i64:
        abbreviation[0] = self.abbrev.read_uleb128()
        abbreviation[1] = self.abbrev.read_byte()
        abbreviation[2] = self.specifications.row_count
        fixed_size: i64 = 0
        attribute_mask: i64 = 0
        while True:
            attribute: i64 = self.abbrev.read_uleb128()
            form: i64 = self.abbrev.read_uleb128()
            if attribute == 0 and form == 0:
                break
            if self.specifications.row_count - abbreviation[2] == MAX_ATTRIBUTES:
                raise MalformedDwarfError("an entry exceeds the limit of 256 attributes")
            form_class: i64 = get_form_class(form)
            width: i64 = get_form_width(form, self.address_size, self.offset_size)
            if form_class == SECTION_REFERENCE and self.version == 2:
                width = self.address_size
            implicit_value: i64 = (
                self.abbrev.read_leb128(True) if form == FORM_IMPLICIT_CONST else form == FORM_FLAG_PRESENT
            )
            specification: p_longlong = self.specifications.get_row(self.specifications.append_row())
            specification[0] = get_attribute_slot(attribute)
            specification[1] = width
            specification[2] = form_class
            specification[3] = implicit_value
            fixed_size = fixed_size + width if fixed_size >= 0 and width >= 0 else -1
            attribute_mask |= 1 << specification[0]
        abbreviation[3] = self.specifications.row_count
        abbreviation[4] = fixed_size
        abbreviation[5] = attribute_mask
        return 0

    @cfunc
    def read_root_die(self, skeleton: Unit | None) -> i64:
        tag: i64 = self.read_die(self.root_die_offset)
        self.is_compilation_unit = tag in (TAG_COMPILE_UNIT, TAG_SKELETON_UNIT)
        if not self.is_compilation_unit and tag not in (TAG_PARTIAL_UNIT, TAG_TYPE_UNIT):
            raise_unsupported(b"unit tag {:#x}", tag)
        if skeleton is None:
            self.address_base = self.get_value(ADDR_BASE)
            self.string_offsets_base = self.get_value(STR_OFFSETS_BASE)
            self.range_lists_base = self.get_value(RNGLISTS_BASE)
            self.split_ranges_base = self.get_value(GNU_RANGES_BASE)
            self.base_address = self.get_address(LOW_PC)
        else:
            self.address_base, self.base_address = skeleton.address_base, skeleton.base_address
            self.ranges_base = skeleton.split_ranges_base
            if self.version >= 5:  # each table starts right after its header
                self.string_offsets_base = 2 * self.offset_size
                self.range_lists_base = 2 * self.offset_size + 4
        if self.has_attribute(DWO_ID):
            self.dwo_id = self.get_value(DWO_ID)
        self.line_offset = self.get_value(STMT_LIST) if self.has_attribute(STMT_LIST) else -1
        self.name, self.directory = self.copy_string(NAME), self.copy_string(COMP_DIR)
        self.producer, self.dwo_name = self.copy_string(PRODUCER), self.copy_string(DWO_NAME)
        return 0

    @cfunc
    def copy_string(self, slot: i64) -> bytes:
        return (
            cython.cast(cython.p_char, self.text)[: self.text_length]
            if self.load_string_attribute(slot)
            else b""
        )

    @cfunc
    @inline
    @nogil
    @exceptval(-1)
    def validate_abbreviation_code(self, code: i64) -> i64:
        if not 0 < code < self.abbreviations.row_count or self.abbreviations.get_row(code)[0] == 0:
            raise MalformedDwarfError("an entry has an unknown abbreviation")
        return code

    @cfunc
    @inline
    @nogil
    @exceptval(-1)
    def skip_attributes(self, abbreviation: p_longlong) -> i64:
        if abbreviation[4] >= 0:
            return self.info.skip(abbreviation[4])
        index: i64
        for index in range(abbreviation[2], abbreviation[3]):
            width: i64 = self.specifications.get_row(index)[1]
            if width == INDIRECT:
                width = get_form_width(self.info.read_uleb128(), self.address_size, self.offset_size)
            if width >= 0:
                self.info.skip(width)
            else:
                read_form_value(self.info, width)
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def read_attributes(self, abbreviation: p_longlong) -> i64:
        self.attribute_mask = abbreviation[5]
        index: i64
        for index in range(abbreviation[2], abbreviation[3]):
            specification: p_longlong = self.specifications.get_row(index)
            slot: i64 = specification[0]
            width: i64 = specification[1]
            form_class: i64 = specification[2]
            if width == INDIRECT:
                form: i64 = self.info.read_uleb128()
                width = get_form_width(form, self.address_size, self.offset_size)
                form_class = get_form_class(form)
            if slot == 0 and width >= 0:
                self.info.skip(width)
                continue
            attribute: p_longlong = self.attributes.get_row(slot)
            attribute[0] = read_form_value(self.info, width) if width else specification[3]
            attribute[1], attribute[2] = form_class, self.info.value_length
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def read_die(self, die_offset: i64) -> i64:
        """Decode the DIE at the unit-relative `die_offset`, and return its tag."""
        self.info.seek(die_offset)
        abbreviation: p_longlong = self.abbreviations.get_row(
            self.validate_abbreviation_code(self.info.read_uleb128())
        )
        self.read_attributes(abbreviation)
        self.has_children = abbreviation[1] != 0
        self.charge_read_budget(self.info.position - die_offset)
        return abbreviation[0]

    @cfunc
    @inline
    @nogil
    @exceptval(check=False)
    def has_attribute(self, slot: i64) -> bint:
        return self.attribute_mask >> slot & 1 != 0

    @cfunc
    @inline
    @nogil
    @exceptval(check=False)
    def get_value(self, slot: i64) -> i64:
        return self.attributes.get_row(slot)[0] if self.has_attribute(slot) else 0

    @cfunc
    @inline
    @nogil
    @exceptval(check=False)
    def get_form_class(self, slot: i64) -> i64:
        return self.attributes.get_row(slot)[1] if self.has_attribute(slot) else CONSTANT

    @cfunc
    @nogil
    @exceptval(-0x7EADBEEF, check=True)
    def read_indexed_address(self, index: i64) -> i64:
        self.addresses.seek(self.address_base + index * self.address_size)
        return self.addresses.read_fixed(self.address_size)

    @cfunc
    @nogil
    @exceptval(-0x7EADBEEF, check=True)
    def get_address(self, slot: i64) -> i64:
        form_class: i64 = self.get_form_class(slot)
        value: i64 = self.get_value(slot)
        if form_class in (ADDRESS, CONSTANT):
            return value
        if form_class == ADDRESS_INDEX:
            return self.read_indexed_address(value)
        if form_class == ADDRESS_INDEX_AND_OFFSET:
            return self.read_indexed_address(value >> 32) + (value - (value >> 32 << 32))
        if form_class != BLOCK:
            raise MalformedDwarfError("an address attribute has a form of another class")
        saved_position: i64 = self.info.position
        end: i64 = self.seek_block(slot)
        address: i64 = 0
        if not self.read_address_operations(end, cython.address(address)) or self.info.position != end:
            raise_unsupported(b"the address expression at {:#x}", self.offset + value)
        self.info.seek(saved_position)
        return address

    @cfunc
    @nogil
    @exceptval(-1)
    def seek_block(self, slot: i64) -> i64:
        """Move `info` to the start of the block in `slot`, and return the offset of its end."""
        self.info.seek(self.get_value(slot))
        return self.info.position + self.attributes.get_row(slot)[2]

    @cfunc
    @nogil
    @exceptval(-1)
    def read_address_operations(self, end: i64, result: p_longlong) -> i64:
        """Evaluate a relocatable value plus constants into `result`, reading `info` up to `end` at most.

        Return the opcode that pushes the value, or 0 if the expression starts with another operation.
        """
        opcode: i64 = self.info.read_byte() if self.info.position < end else 0
        if opcode == 0x03:  # DW_OP_addr
            result[0] = self.info.read_fixed(self.address_size)
        elif opcode in (0x0C, 0x0E):  # const4u, const8u
            result[0] = self.info.read_fixed(4 if opcode == 0x0C else 8)
        elif opcode in (0xA1, 0xA2, 0xFB, 0xFC):  # addrx, constx and their GNU equivalents
            result[0] = self.read_indexed_address(self.info.read_uleb128())
        else:
            return 0
        while self.info.position < end:
            operation: p_uchar = self.info.data + self.info.position
            if operation[0] == 0x23:  # plus_uconst, for merged globals
                self.info.skip(1)
                result[0] += self.info.read_uleb128()
            elif operation[0] == 0x0C and end - self.info.position >= 6 and operation[5] == 0x22:
                self.info.skip(1)  # const4u and plus, from -minimize-addr-in-v5=Expressions
                result[0] += self.info.read_fixed(4)
                self.info.skip(1)
            else:
                break
        return opcode

    @cfunc
    @nogil
    @exceptval(check=False)
    def get_origin_offset(self) -> i64:
        """Return the section offset in DW_AT_abstract_origin or DW_AT_specification, or -1."""
        form_class: i64 = self.get_form_class(ORIGIN)
        if form_class == UNIT_REFERENCE:
            return self.offset + self.get_value(ORIGIN)
        if form_class == SECTION_REFERENCE:
            return self.offset & C_SUPPLEMENTARY_FLAG | self.get_value(ORIGIN)
        return C_SUPPLEMENTARY_FLAG | self.get_value(ORIGIN) if form_class == SUPPLEMENTARY_REFERENCE else -1

    @cfunc
    @inline
    @nogil
    @exceptval(check=False)
    def contains_offset(self, offset: i64) -> bint:
        return self.offset <= offset < self.offset + self.info.size

    @cfunc
    @nogil
    @exceptval(-1)
    def load_string_attribute(self, slot: i64) -> bint:
        """Point `text` at the string of the attribute in `slot`, and return whether it is non-empty."""
        return self.load_string(self.info, self.get_value(slot), self.get_form_class(slot))

    @cfunc
    @nogil
    @exceptval(-1)
    def load_string(self, inline_cursor: Cursor, value: i64, form_class: i64) -> bint:
        if form_class == STRING_INDEX:
            self.string_offsets.seek(self.string_offsets_base + value * self.offset_size)
            return self.load_string_at(self.strings, self.string_offsets.read_fixed(self.offset_size))
        if form_class == STRING_OFFSET:
            return self.load_string_at(self.strings, value)
        if form_class == STRING:
            return self.load_string_at(inline_cursor, value)
        if form_class == LINE_STRING_OFFSET:
            return self.load_string_at(self.line_strings, value)
        if form_class == SUPPLEMENTARY_STRING_OFFSET and self.supplementary_strings.size:
            return self.load_string_at(self.supplementary_strings, value)
        self.text, self.text_length = inline_cursor.data, 0
        return False

    @cfunc
    @nogil
    @exceptval(-1)
    def load_string_at(self, cursor: Cursor, offset: i64) -> bint:
        saved_position: i64 = cursor.position
        cursor.seek(offset)
        self.text = cursor.data + cursor.skip_string()
        self.text_length = cursor.value_length
        cursor.position = saved_position
        self.charge_read_budget(self.text_length)
        return self.text_length > 0
