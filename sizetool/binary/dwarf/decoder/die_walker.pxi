"""Traverses the DIEs of units, and collects subprograms, inlined subroutines, variables and line rows."""

import cython
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_longlong, p_uchar
from cython import longlong as i64
from cython.cimports.libc.string import memchr, memset

if not cython.compiled:
    from address_ranges.pxi import AddressRangeSet, RangeTable
    from cursor.pxi import MalformedDwarfError
    from forms.pxi import (
        BLOCK,
        CALL_COLUMN,
        CALL_FILE,
        CALL_LINE,
        LOCATION,
        LOW_PC,
        ORIGIN,
        RANGES,
    )
    from line_table.pxi import LineTable
    from origins.pxi import (
        O_ENTRY_LINE,
        O_ENTRY_PATH,
        O_MAY_BE_PROTOTYPE,
        O_NEXT_OFFSET,
        ORIGIN_FIELDS,
        TAG_CLASS,
        TAG_NAMESPACE,
        TAG_STRUCTURE,
        TAG_SUBPROGRAM,
        TAG_VARIABLE,
        OriginResolver,
    )
    from tables.pxi import Interner, Table
    from unit.pxi import Unit

MAX_DIE_DEPTH = cython.declare(i64, 4096)
TAG_UNION = cython.declare(i64, 0x17)
TAG_INLINED_SUBROUTINE = cython.declare(i64, 0x1D)


@final
@cclass
class DieWalker:
    """Collects from a group of units, in one thread. Rows refer to each other by index in its tables."""

    code_ranges: AddressRangeSet
    include_functions: bint
    include_inlines: bint
    include_variables: bint
    include_constants: bint  # for the current unit
    stack: Table  # for each ancestor DIE, the enclosing node and scope
    origin_keys: Interner  # of (offset, unit index); the IDs are row indexes of `origins`

    nodes = cython.declare(Table, visibility="readonly")  # parent, origin, unit, call path, line and column
    node_ranges = cython.declare(RangeTable, visibility="readonly")
    unit_ranges = cython.declare(RangeTable, visibility="readonly")
    origins = cython.declare(Table, visibility="readonly")
    variables = cython.declare(Table, visibility="readonly")  # address, origin, unit, is thread-local
    constants = cython.declare(Table, visibility="readonly")  # variables without a location: origin, unit
    lines = cython.declare(Table, visibility="readonly")
    sequences = cython.declare(Table, visibility="readonly")
    has_cross_unit_references = cython.declare(bint, visibility="readonly")

    def __init__(
        self,
        code_ranges: AddressRangeSet,
        include_functions: bint,
        include_inlines: bint,
        include_variables: bint,
    ) -> None:
        self.code_ranges = code_ranges
        self.include_functions = include_functions
        self.include_inlines = include_inlines
        self.include_variables = include_variables
        self.stack, self.origin_keys = Table(2), Interner()
        self.nodes, self.origins, self.variables = Table(6), Table(len(ORIGIN_FIELDS)), Table(4)
        self.node_ranges, self.unit_ranges = RangeTable(code_ranges), RangeTable(code_ranges)
        self.lines, self.sequences, self.constants = Table(4), Table(5), Table(2)

    def add_unit_ranges(self, unit: Unit, unit_index: i64, seen_ranges: Interner | None) -> None:
        """Add the ranges of `unit`, and mark those in `seen_ranges` as duplicates. Call in unit order.

        GNU ld resolves each discarded copy of an inline function to a retained section of the same size and
        group. That is usually the retained copy, whose tree is already collected, but can be an adjacent
        thunk.
        """
        first_row: i64 = self.unit_ranges.rows.row_count
        unit.read_die(unit.root_die_offset)
        self.unit_ranges.add_die_ranges(unit, unit_index)
        if seen_ranges is None:
            return
        previous_count: i64 = len(seen_ranges)
        index: i64
        for index in range(first_row, self.unit_ranges.rows.row_count):
            range_key: p_uchar = cython.cast(p_uchar, self.unit_ranges.rows.get_row(index))
            if seen_ranges.intern_unlocked(range_key, 16) < previous_count:
                unit.duplicate_range_starts.intern_unlocked(range_key, 8)

    def add_lines(self, line_table: LineTable, unit_index: i64) -> None:
        sequence_count: i64 = self.sequences.row_count
        try:
            with nogil:
                line_table.run_program(self.code_ranges, self.lines, self.sequences, unit_index)
        except MalformedDwarfError:
            self.sequences.truncate(sequence_count)
            raise

    def add_dies(self, resolver: OriginResolver, unit_index: i64, allow_cross_unit: bint) -> None:
        """Add all DIEs of a unit, or none if it is malformed. Split units disable `allow_cross_unit`."""
        node_count = self.nodes.row_count
        range_count = self.node_ranges.rows.row_count
        variable_count = self.variables.row_count
        constant_count = self.constants.row_count
        self.include_constants = self.include_variables and resolver.unit.producer.startswith(b"GNU C++")
        first_origin: i64 = self.origins.row_count
        index: i64
        try:
            with nogil:
                self.walk_dies(resolver.unit, resolver.line_table, resolver.scopes, unit_index)
                for index in range(first_origin, self.origins.row_count):
                    resolver.resolve_row(self.origins.get_row(index))
                    if not allow_cross_unit:
                        self.origins.get_row(index)[O_NEXT_OFFSET] = -1
                    self.has_cross_unit_references |= self.origins.get_row(index)[O_NEXT_OFFSET] >= 0
            if resolver.is_gnu_c or resolver.unit.producer.startswith(b"GNU GIMPLE"):
                self.add_entry_locations(resolver.line_table, range_count)
        except MalformedDwarfError:
            self.nodes.truncate(node_count)
            self.node_ranges.rows.truncate(range_count)
            self.variables.truncate(variable_count)
            self.constants.truncate(constant_count)
            for index in range(first_origin, self.origins.row_count):
                self.origins.get_row(index)[O_NEXT_OFFSET] = -1
            raise

    @cfunc
    def add_entry_locations(self, line_table: LineTable, first_range: i64) -> i64:
        """Set the entry location of each function from `first_range` on that may have a prototype's."""
        addresses: Interner = Interner()
        origin_indices: Table = Table(1)  # by ID in `addresses`
        previous_node: i64 = -1
        origin: p_longlong
        index: i64
        for index in range(first_range, self.node_ranges.rows.row_count):
            address_range: p_longlong = self.node_ranges.rows.get_row(index)
            node: p_longlong = self.nodes.get_row(address_range[2])
            origin = self.origins.get_row(node[1])
            if (
                node[0] < 0
                and address_range[2] != previous_node  # a function's first range starts at its entry
                and (origin[O_MAY_BE_PROTOTYPE] > 0 or origin[O_NEXT_OFFSET] >= 0)
                and addresses.intern_unlocked(cython.cast(p_uchar, address_range), 8)
                == origin_indices.row_count
            ):
                origin_index: p_longlong = origin_indices.get_row(origin_indices.append_row())
                origin_index[0] = node[1]
            previous_node = address_range[2]
        if origin_indices.row_count:
            entry_rows: Table = line_table.find_entry_rows(self.code_ranges, addresses)
            for index in range(origin_indices.row_count):
                origin = self.origins.get_row(origin_indices.get_row(index)[0])
                origin[O_ENTRY_PATH] = line_table.get_path_id(entry_rows.get_row(index)[0])
                origin[O_ENTRY_LINE] = entry_rows.get_row(index)[1]
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def walk_dies(self, unit: Unit, line_table: LineTable, scopes: Table, unit_index: i64) -> i64:
        node: i64 = -1
        scope: i64 = -1
        address_mask: i64 = 1 << LOW_PC | 1 << RANGES
        parent_state: p_longlong
        self.stack.truncate(0)
        unit.info.seek(unit.root_die_offset)
        while unit.info.position < unit.info.end:
            die_offset: i64 = unit.info.position
            abbreviation_code: i64 = unit.info.read_uleb128()
            if abbreviation_code == 0:
                if self.stack.row_count:
                    parent_state = self.stack.get_row(self.stack.row_count - 1)
                    if scope != parent_state[1]:
                        scopes.get_row(scope)[1] = die_offset
                    node, scope = parent_state[0], parent_state[1]
                    self.stack.truncate(self.stack.row_count - 1)
                continue
            abbreviation: p_longlong = unit.abbreviations.get_row(
                unit.validate_abbreviation_code(abbreviation_code)
            )
            tag: i64 = abbreviation[0]
            child_node: i64 = node
            if tag == TAG_SUBPROGRAM:
                child_node = -1  # a nested subprogram is a separate root
                if self.include_functions and abbreviation[5] & address_mask:
                    unit.read_attributes(abbreviation)
                    if self.add_function_ranges(unit):  # else its inlined subroutines are dropped too
                        child_node = self.add_node(unit, line_table, -1, unit.offset + die_offset, unit_index)
                else:
                    unit.skip_attributes(abbreviation)
            elif tag == TAG_INLINED_SUBROUTINE and node >= 0 and self.include_inlines:
                unit.read_attributes(abbreviation)
                # gcc emits inlined subroutines with empty ranges whose children have code, so keep those.
                if self.node_ranges.add_die_ranges(unit, self.nodes.row_count) or abbreviation[1]:
                    child_node = self.add_node(unit, line_table, node, unit.get_origin_offset(), unit_index)
            elif tag == TAG_VARIABLE and self.include_variables and abbreviation[5] >> LOCATION & 1:
                unit.read_attributes(abbreviation)
                self.add_variable(unit, unit.offset + die_offset, unit_index)
            else:
                if (
                    tag == TAG_VARIABLE
                    and self.include_constants
                    and scope < 0
                    and abbreviation[5] >> ORIGIN & 1
                ):
                    constant: p_longlong = self.constants.get_row(self.constants.append_row())
                    constant[0] = self.intern_origin(unit.offset + die_offset, unit_index)
                    constant[1] = unit_index
                unit.skip_attributes(abbreviation)
            if abbreviation[1]:
                if self.stack.row_count == MAX_DIE_DEPTH:
                    raise MalformedDwarfError("its entries are nested beyond the limit of 4,096 levels")
                parent_state = self.stack.get_row(self.stack.append_row())
                parent_state[0], parent_state[1] = node, scope
                node = child_node
                if tag in (TAG_SUBPROGRAM, TAG_STRUCTURE, TAG_CLASS, TAG_NAMESPACE, TAG_UNION):
                    scope_row: p_longlong = scopes.get_row(scopes.append_row())
                    scope_row[0], scope_row[1], scope_row[2] = die_offset, unit.info.end, scope
                    scope = scopes.row_count - 1
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def add_function_ranges(self, unit: Unit) -> bint:
        first_row: i64 = self.node_ranges.rows.row_count
        if self.node_ranges.add_die_ranges(unit, self.nodes.row_count) and unit.is_duplicate_range(
            self.node_ranges.rows.get_row(first_row)[0]
        ):
            self.node_ranges.rows.truncate(first_row)
        return self.node_ranges.rows.row_count > first_row

    @cfunc
    @nogil
    @exceptval(-1)
    def add_node(
        self, unit: Unit, line_table: LineTable, parent: i64, origin_offset: i64, unit_index: i64
    ) -> i64:
        origin_index: i64 = self.intern_origin(origin_offset, unit_index)
        path_id: i64 = (
            line_table.get_path_id(unit.get_value(CALL_FILE)) if unit.has_attribute(CALL_FILE) else -1
        )
        row: p_longlong = self.nodes.get_row(self.nodes.append_row())
        row[0], row[1], row[2] = parent, origin_index, unit_index
        row[3], row[4], row[5] = path_id, unit.get_value(CALL_LINE), unit.get_value(CALL_COLUMN)
        return self.nodes.row_count - 1

    @cfunc
    @nogil
    @exceptval(-1)
    def intern_origin(self, offset: i64, unit_index: i64) -> i64:
        key = cython.declare(cython.longlong[2])  # type: ignore[misc,valid-type]
        key[0], key[1] = offset, unit_index
        index: i64 = self.origin_keys.intern_unlocked(cython.cast(p_uchar, key), 16)
        if index == self.origins.row_count:
            row: p_longlong = self.origins.get_row(self.origins.append_row())
            memset(row, 0xFF, 8 * self.origins.width)
            row[O_NEXT_OFFSET] = offset
        return index

    @cfunc
    @nogil
    @exceptval(-1)
    def add_variable(self, unit: Unit, offset: i64, unit_index: i64) -> i64:
        """Add the current DIE for each constant address or TLS offset in its DW_AT_location."""
        if unit.get_form_class(LOCATION) != BLOCK:
            return 0
        saved_position: i64 = unit.info.position
        end: i64 = unit.seek_block(LOCATION)
        address: i64 = 0
        while unit.info.position < end:
            if unit.info.data[unit.info.position] == 0x93:  # DW_OP_piece, of a variable that is split
                unit.info.skip(1)
                unit.info.read_uleb128()
                continue
            opcode: i64 = unit.read_address_operations(end, cython.address(address))
            if opcode == 0 or unit.info.position > end:
                break
            suffix: p_uchar = unit.info.data + unit.info.position
            suffix_length: i64 = end - unit.info.position
            # form_tls_address, GNU_push_tls_address
            is_thread_local: bint = suffix_length > 0 and suffix[0] in (0x9B, 0xE0)
            unit.info.skip(is_thread_local)
            if not is_thread_local and opcode not in (0x03, 0xA1, 0xFB):
                break
            if not (
                unit.info.position == end
                or suffix[is_thread_local] == 0x93
                or (not is_thread_local and is_boolean_decoding(suffix, suffix_length))
            ):
                break
            origin_index: i64 = self.intern_origin(offset, unit_index)
            row: p_longlong = self.variables.get_row(self.variables.append_row())
            row[0], row[1], row[2], row[3] = address, origin_index, unit_index, is_thread_local
        return unit.info.seek(saved_position)


@cfunc
@nogil
@exceptval(check=False)
def is_boolean_decoding(operations: p_uchar, length: i64) -> bint:
    """LLVM stores a variable that has two values as a boolean, and computes the value in its location.

    The operations are `deref_size 1`, a constant, `mul`, a constant, `plus` and `stack_value`.
    """
    return (
        length >= 7
        and (operations[0] == 0x94 and operations[1] == 1)
        and (operations[length - 2] == 0x22 and operations[length - 1] == 0x9F)
        and memchr(operations, 0x1E, length) != cython.NULL
    )
