"""Follows DW_AT_abstract_origin and DW_AT_specification, collecting names and the declaration location."""

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_char, p_longlong, p_uchar
from cython import longlong as i64
from cython import ulonglong as u64
from cython.cimports.libc.string import strlen
from numpy.typing import NDArray

if not cython.compiled:
    from cursor.pxi import MalformedDwarfError
    from forms.pxi import (
        ARTIFICIAL,
        DECL_COLUMN,
        DECL_FILE,
        DECL_LINE,
        DECLARATION,
        EXTERNAL,
        LINKAGE_NAME,
        NAME,
    )
    from line_table.pxi import LineTable, append_path_entry
    from memoryviews.pxi import Int64MatrixView
    from name_parsing.pxi import classify_special_member, get_base_name_length, has_unit_local_type
    from tables.pxi import ByteBuffer, Interner, Table, hash_bytes
    from unit.pxi import Unit

MAX_REFERENCE_DEPTH = cython.declare(i64, 16)
MAX_SCOPE_DEPTH = cython.declare(i64, 64)
TAG_CLASS = cython.declare(i64, 0x02)
TAG_FORMAL_PARAMETER = cython.declare(i64, 0x05)
TAG_STRUCTURE = cython.declare(i64, 0x13)
TAG_SUBPROGRAM = cython.declare(i64, 0x2E)
TAG_VARIABLE = cython.declare(i64, 0x34)
TAG_NAMESPACE = cython.declare(i64, 0x39)

# The columns of an origin row. Each is -1 until a DIE in the reference chain provides it.
ORIGIN_FIELDS = (
    "next_offset",  # of the next DIE in the chain, which is in another unit
    "linkage_name",  # this and the next three are IDs of interned names
    "name",  # set only without a linkage name, as are `qualified_name` and `scope_hash`
    "base_name",
    "qualified_name",
    "scope_hash",  # of the enclosing names, with their template arguments
    "path",
    "line",
    "column",
    "external",
    "artificial",
    "local_unit",  # the unit ID, if the linkage name is unique only within its unit
    "special_member_kind",
    "class_hash",  # of the class of a special member function
    "may_be_prototype",  # 1 if the location may be a prototype's, and only the line table can correct it
    "entry_path",  # this and the next are the line table's location of the function's entry address
    "entry_line",
    "defining_unit",  # the other compilation unit that the chain reached; set by the caller
)
O_NEXT_OFFSET = cython.declare(i64, 0)
O_LINKAGE_NAME = cython.declare(i64, 1)
O_NAME = cython.declare(i64, 2)
O_BASE_NAME = cython.declare(i64, 3)
O_QUALIFIED_NAME = cython.declare(i64, 4)
O_SCOPE_HASH = cython.declare(i64, 5)
O_PATH = cython.declare(i64, 6)
O_LINE = cython.declare(i64, 7)
O_COLUMN = cython.declare(i64, 8)
O_EXTERNAL = cython.declare(i64, 9)
O_ARTIFICIAL = cython.declare(i64, 10)
O_LOCAL_UNIT = cython.declare(i64, 11)
O_SPECIAL_MEMBER_KIND = cython.declare(i64, 12)
O_CLASS_HASH = cython.declare(i64, 13)
O_MAY_BE_PROTOTYPE = cython.declare(i64, 14)
O_ENTRY_PATH = cython.declare(i64, 15)
O_ENTRY_LINE = cython.declare(i64, 16)


@final
@cclass
class OriginResolver:
    """Resolves the origins of the DIEs of one unit, after a `DieWalker` has filled `scopes`."""

    unit: Unit
    line_table: LineTable
    names: Interner
    include_names: bint
    unit_id: i64
    scopes: Table  # in order of offset: offset, end, enclosing scope or -1
    name_components: Table  # of a qualified name, innermost first: pointer, length
    scratch: ByteBuffer
    # gcc's C front end gives a definition the location of its declaration, if that is in a system header.
    is_gnu_c: bint
    unit_file: Table  # the unit's DW_AT_name, as a row of `LineTable.files`

    def __init__(
        self, unit: Unit, line_table: LineTable, names: Interner, include_names: bint, unit_id: i64
    ) -> None:
        self.unit, self.line_table, self.names = unit, line_table, names
        self.include_names, self.unit_id = include_names, unit_id
        self.scopes, self.name_components, self.scratch = Table(3), Table(2), ByteBuffer()
        self.is_gnu_c = unit.producer.startswith(b"GNU C") and not unit.producer.startswith(b"GNU C++")
        unit_name: p_char = unit.name
        self.unit_file = Table(4)
        append_path_entry(self.unit_file, cython.cast(p_uchar, unit_name), len(unit.name), 0)

    def resolve_rows(self, origins: NDArray[np.int64]) -> None:
        """Continue to resolve the rows of `origins`, whose reference chains have reached this unit."""
        rows: Int64MatrixView = origins
        index: i64
        with nogil:
            for index in range(rows.shape[0]):
                self.resolve_row(cython.address(rows[index, 0]))

    @cfunc
    @nogil
    @exceptval(-1)
    def resolve_row(self, row: p_longlong) -> i64:
        depth: i64 = 0
        while self.unit.contains_offset(row[O_NEXT_OFFSET]):
            depth += 1
            if depth > MAX_REFERENCE_DEPTH:
                raise MalformedDwarfError(
                    "its entries form a reference cycle, or a chain over the limit of 16 references"
                )
            die_offset: i64 = row[O_NEXT_OFFSET] - self.unit.offset
            tag: i64 = self.unit.read_die(die_offset)
            row[O_NEXT_OFFSET] = self.unit.get_origin_offset()
            is_in_c_header: bint = (
                self.is_gnu_c
                and row[O_PATH] < 0
                and self.unit.has_attribute(DECL_FILE)
                and self.line_table.is_c_header(self.unit.get_value(DECL_FILE))
            )
            if is_in_c_header and tag == TAG_VARIABLE:
                self.locate_variable_definition(row)
            self.merge_declaration_location(row)
            if self.include_names or tag != TAG_SUBPROGRAM:
                self.merge_names(row)
                if (
                    (tag == TAG_SUBPROGRAM or self.unit.get_value(DECLARATION) != 0)
                    and row[O_NEXT_OFFSET] < 0
                    and row[O_LINKAGE_NAME] < 0 <= row[O_NAME]
                ):
                    self.build_qualified_name(row, die_offset)
            if is_in_c_header and tag == TAG_SUBPROGRAM:
                self.locate_function_definition(row, die_offset)
            if (
                row[O_NEXT_OFFSET] < 0
                and row[O_LINE] < 0
                and tag == TAG_SUBPROGRAM
                and self.find_enclosing_scope(die_offset) >= 0
            ):
                # gcc emits the location of a lambda only on its closure type.
                tag = self.unit.read_die(self.find_enclosing_scope(die_offset))
                if tag in (TAG_STRUCTURE, TAG_CLASS):
                    self.merge_declaration_location(row)
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def locate_variable_definition(self, row: p_longlong) -> i64:
        """Use the unit's source file if the definition has exactly its `extern` declaration's location."""
        if self.unit.get_value(DECLARATION) and row[O_LINE] < 0 and row[O_COLUMN] < 0:
            row[O_PATH] = self.line_table.intern_path(self.unit_file.get_row(0))
            row[O_LINE] = row[O_COLUMN] = 0
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def locate_function_definition(self, row: p_longlong, die_offset: i64) -> i64:
        """Use the location of the first parameter, which is always the definition's, if its file differs."""
        self.unit.read_die(die_offset)
        is_external: bint = self.unit.get_value(EXTERNAL) != 0
        child_offset: i64 = self.unit.info.position
        if (
            not self.unit.has_children
            or self.unit.info.read_uleb128() == 0
            or self.unit.read_die(child_offset) != TAG_FORMAL_PARAMETER
            or not self.unit.has_attribute(DECL_FILE)
        ):
            row[O_MAY_BE_PROTOTYPE] = is_external
        elif self.line_table.get_path_id(self.unit.get_value(DECL_FILE)) != row[O_PATH]:
            row[O_PATH] = row[O_LINE] = row[O_COLUMN] = -1
            self.merge_declaration_location(row)
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def merge_declaration_location(self, row: p_longlong) -> i64:
        # A definition repeats only those of these attributes that differ from its declaration's.
        if row[O_PATH] < 0 and self.unit.has_attribute(DECL_FILE):
            row[O_PATH] = self.line_table.get_path_id(self.unit.get_value(DECL_FILE))
        if row[O_LINE] < 0 and self.unit.has_attribute(DECL_LINE):
            row[O_LINE] = self.unit.get_value(DECL_LINE)
        if row[O_COLUMN] < 0 and self.unit.has_attribute(DECL_COLUMN):
            row[O_COLUMN] = self.unit.get_value(DECL_COLUMN)
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def merge_names(self, row: p_longlong) -> i64:
        if self.unit.get_value(EXTERNAL):
            row[O_EXTERNAL] = 1
        if self.unit.get_value(ARTIFICIAL):
            row[O_ARTIFICIAL] = 1
        if row[O_LINKAGE_NAME] < 0 and self.unit.load_string_attribute(LINKAGE_NAME):
            row[O_LINKAGE_NAME] = self.names.intern_locked(self.unit.text, self.unit.text_length)
            if has_unit_local_type(self.unit.text):
                row[O_LOCAL_UNIT] = self.unit_id
            special_member_code: i64 = classify_special_member(self.unit.text, self.unit.text_length)
            if special_member_code:
                row[O_SPECIAL_MEMBER_KIND] = special_member_code & 3
                row[O_CLASS_HASH] = hash_bytes(self.unit.text, special_member_code >> 2, 0)
        if row[O_BASE_NAME] < 0 and self.unit.load_string_attribute(NAME):
            row[O_BASE_NAME] = self.names.intern_locked(
                self.unit.text, get_base_name_length(self.unit.text, self.unit.text_length)
            )
            if row[O_LINKAGE_NAME] < 0:
                row[O_NAME] = self.names.intern_locked(self.unit.text, self.unit.text_length)
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def build_qualified_name(self, row: p_longlong, die_offset: i64) -> i64:
        """Name the current DIE by its scopes: gcc emits a linkage name only for external linkage."""
        self.name_components.truncate(0)
        scope_hash: u64 = 0
        tag: i64 = TAG_SUBPROGRAM
        _: i64
        for _ in range(MAX_SCOPE_DEPTH):
            if self.unit.contains_offset(self.unit.get_origin_offset()):
                die_offset = self.unit.get_origin_offset() - self.unit.offset
            else:
                if self.unit.load_string_attribute(LINKAGE_NAME) or self.unit.load_string_attribute(NAME):
                    scope_hash = hash_bytes(self.unit.text, self.unit.text_length, scope_hash)
                self.append_name_component(tag)
                die_offset = self.find_enclosing_scope(die_offset)
                if die_offset < 0:
                    break
            tag = self.unit.read_die(die_offset)
        self.scratch.size = 0
        index: i64
        for index in range(self.name_components.row_count - 1, -1, -1):
            component: p_longlong = self.name_components.get_row(index)
            self.scratch.append(cython.cast(p_uchar, cython.cast(cython.size_t, component[0])), component[1])
            self.scratch.append(cython.cast(p_uchar, b"::"), 2 if index else 0)
        if self.name_components.row_count:
            row[O_QUALIFIED_NAME] = self.names.intern_locked(self.scratch.data, self.scratch.size)
            row[O_SCOPE_HASH] = scope_hash
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def append_name_component(self, tag: i64) -> i64:
        component: p_longlong = self.name_components.get_row(self.name_components.append_row())
        if self.unit.load_string_attribute(NAME):
            component[0] = cython.cast(cython.size_t, self.unit.text)
            component[1] = get_base_name_length(self.unit.text, self.unit.text_length)
            return 0
        label: p_char = b"{unnamed}"
        if tag == TAG_NAMESPACE:
            label = b"(anonymous namespace)"
        component[0], component[1] = cython.cast(cython.size_t, label), strlen(label)
        return 0

    @cfunc
    @nogil
    @exceptval(-2)
    def find_enclosing_scope(self, die_offset: i64) -> i64:
        """Return the offset of the innermost scope that contains the DIE at `die_offset`, or -1."""
        low: i64 = 0
        high: i64 = self.scopes.row_count
        while low < high:
            middle: i64 = (low + high) >> 1
            if self.scopes.get_row(middle)[0] < die_offset:
                low = middle + 1
            else:
                high = middle
        scope_index: i64 = low - 1
        while scope_index >= 0 and self.scopes.get_row(scope_index)[1] <= die_offset:
            scope_index = self.scopes.get_row(scope_index)[2]
            self.unit.charge_read_budget(1)
        return self.scopes.get_row(scope_index)[0] if scope_index >= 0 else -1
