"""A unit's line table: its file names, and the line number program."""

import cython
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_longlong, p_uchar
from cython import longlong as i64
from cython import ulonglong as u64

if not cython.compiled:
    from address_ranges.pxi import AddressRangeSet
    from cursor.pxi import Cursor, MalformedDwarfError, raise_unsupported
    from forms.pxi import get_form_class, get_form_width, read_form_value
    from tables.pxi import ByteBuffer, Interner, Table
    from unit.pxi import Unit, validate_version


@final
@cclass
class LineTable:
    unit: Unit
    cursor: Cursor
    paths: Interner  # of "compilation directory, NUL, directory, NUL, name"
    scratch: ByteBuffer
    directories: Table  # pointer, length, and two unused columns
    files: Table  # pointer, length, directory index, path ID or -1 until first use
    entry_formats: Table  # content type, width, form class
    offset_size: i64
    program_offset: i64
    minimum_instruction_length: i64
    line_base: i64
    line_range: i64
    opcode_base: i64
    opcode_lengths_offset: i64  # of standard_opcode_lengths
    default_is_statement: bint
    # While `find_entry_rows` runs: function entry addresses, and the file index and line of each.
    is_finding_entries: bint
    entry_addresses: Interner
    entry_rows: Table

    def __init__(self, unit: Unit, paths: Interner) -> None:
        self.unit, self.cursor, self.paths, self.scratch = unit, unit.line, paths, ByteBuffer()
        self.directories, self.files, self.entry_formats = Table(4), Table(4), Table(3)
        self.program_offset = self.cursor.end
        text: cython.p_char = unit.directory
        length: i64 = len(unit.directory)
        if unit.line_offset >= 0 and self.cursor.size:
            with nogil:
                self.read_header(cython.cast(p_uchar, text), length)

    @cfunc
    @nogil
    @exceptval(-1)
    def read_header(self, directory: p_uchar, length: i64) -> i64:
        self.cursor.seek(self.unit.line_offset)
        self.offset_size = self.cursor.read_initial_length()
        version: i64 = self.cursor.read_fixed(2)
        validate_version(version, b"line table version {}")
        self.cursor.skip(2 if version >= 5 else 0)  # address size, segment selector size
        self.program_offset = self.cursor.read_fixed(self.offset_size)
        self.program_offset += self.cursor.position
        self.minimum_instruction_length = self.cursor.read_byte()
        operations_per_instruction: i64 = self.cursor.read_byte() if version >= 4 else 1
        if operations_per_instruction > 1:
            raise_unsupported(b"a line table with {} operations per instruction", operations_per_instruction)
        self.default_is_statement = self.cursor.read_byte() != 0
        self.line_base = (self.cursor.read_byte() ^ 0x80) - 0x80
        self.line_range = self.cursor.read_byte()
        self.opcode_base = self.cursor.read_byte()
        if self.line_range == 0:
            raise MalformedDwarfError("its line table has a line range of 0")
        self.opcode_lengths_offset = self.cursor.skip(self.opcode_base - 1)
        if version >= 5:
            self.read_formatted_entries(self.directories)
            self.read_formatted_entries(self.files)
        else:  # directory 0 is DW_AT_comp_dir, and file 0 is invalid
            append_path_entry(self.directories, directory, length, 0)
            append_path_entry(self.files, directory, 0, 0)
            self.read_legacy_entries(self.directories, False)
            self.read_legacy_entries(self.files, True)
        return self.unit.charge_read_budget(self.cursor.position - self.unit.line_offset)

    @cfunc
    @nogil
    @exceptval(-1)
    def read_legacy_entries(self, entries: Table, are_files: bint) -> i64:
        while self.read_legacy_entry(entries, are_files):
            pass
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def read_legacy_entry(self, entries: Table, is_file: bint) -> bint:
        """Append one entry to `entries`, or return False at the terminator."""
        text: p_uchar = self.cursor.data + self.cursor.skip_string()
        if self.cursor.value_length == 0:
            return False
        append_path_entry(
            entries, text, self.cursor.value_length, self.cursor.read_uleb128() if is_file else 0
        )
        if is_file:
            self.cursor.read_uleb128()  # time
            self.cursor.read_uleb128()  # size
        return True

    @cfunc
    @nogil
    @exceptval(-1)
    def read_formatted_entries(self, entries: Table) -> i64:
        self.entry_formats.truncate(0)
        entry_format: p_longlong
        _: i64
        for _ in range(self.cursor.read_byte()):
            entry_format = self.entry_formats.get_row(self.entry_formats.append_row())
            entry_format[0] = self.cursor.read_uleb128()
            form: i64 = self.cursor.read_uleb128()
            entry_format[1] = get_form_width(form, self.unit.address_size, self.offset_size)
            entry_format[2] = get_form_class(form)
        entry_count: i64 = self.cursor.read_uleb128()
        if not 0 <= entry_count <= self.cursor.end - self.cursor.position:
            raise MalformedDwarfError("its line table has a file count that exceeds its size")
        self.unit.charge_read_budget(entry_count * self.entry_formats.row_count)
        index: i64
        for _ in range(entry_count):
            append_path_entry(entries, self.cursor.data, 0, 0)
            entry: p_longlong = entries.get_row(entries.row_count - 1)
            for index in range(self.entry_formats.row_count):
                entry_format = self.entry_formats.get_row(index)
                value: i64 = read_form_value(self.cursor, entry_format[1])
                if entry_format[0] == 1 and self.unit.load_string(self.cursor, value, entry_format[2]):
                    # DW_LNCT_path
                    entry[0], entry[1] = cython.cast(cython.size_t, self.unit.text), self.unit.text_length
                elif entry_format[0] == 2:  # DW_LNCT_directory_index
                    entry[2] = value
        return 0

    @cfunc
    @nogil
    @exceptval(-2)
    def get_path_id(self, file_index: i64) -> i64:
        """Return the ID in `paths` of the file at `file_index`, or -1."""
        if not 0 <= file_index < self.files.row_count or self.files.get_row(file_index)[1] == 0:
            return -1
        file: p_longlong = self.files.get_row(file_index)
        if file[3] < 0:
            file[3] = self.intern_path(file)
        return file[3]

    @cfunc
    @nogil
    @exceptval(-1)
    def intern_path(self, file: p_longlong) -> i64:
        """Return the ID in `paths` of `file`, which has the columns of `files`."""
        self.scratch.size = 0
        if self.directories.row_count:
            self.append_component(self.directories.get_row(0))
        if 0 < file[2] < self.directories.row_count:
            self.append_component(self.directories.get_row(file[2]))
        self.append_component(file)
        self.unit.charge_read_budget(self.scratch.size)
        return self.paths.intern_locked(self.scratch.data, self.scratch.size - 1)

    @cfunc
    @nogil
    @exceptval(check=False)
    def is_c_header(self, file_index: i64) -> bint:
        """Return whether `file_index` is valid, and the file's name has a suffix other than `.c`."""
        if not 0 <= file_index < self.files.row_count:
            return False
        name: p_uchar = cython.cast(p_uchar, cython.cast(cython.size_t, self.files.get_row(file_index)[0]))
        length: i64 = self.files.get_row(file_index)[1]
        return length >= 2 and (name[length - 2] != ord(".") or name[length - 1] != ord("c"))

    @cfunc
    def find_entry_rows(self, code_ranges: AddressRangeSet, addresses: Interner) -> Table:
        """Return the file index and line of the first statement at each of `addresses`, or -1."""
        self.entry_addresses, self.entry_rows = addresses, Table(2)
        self.entry_rows.fill(len(addresses), 0xFF)
        self.is_finding_entries = True
        unused_rows: Table = Table(5)
        with nogil:
            self.run_program(code_ranges, unused_rows, unused_rows, 0)
            self.unit.charge_read_budget(self.cursor.end - self.program_offset)
        self.is_finding_entries = False
        return self.entry_rows

    @cfunc
    @nogil
    @exceptval(-1)
    def record_entry_row(self, address: u64, file: i64, line: i64, is_view_reset: bint) -> i64:
        """The previous function can end with rows at `address`. gcc resets the location view after those."""
        index: i64 = self.entry_addresses.find_id(cython.cast(p_uchar, cython.address(address)), 8)
        if index >= 0 and (is_view_reset or self.entry_rows.get_row(index)[0] < 0):
            self.entry_rows.get_row(index)[0], self.entry_rows.get_row(index)[1] = file, line
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def append_component(self, entry: p_longlong) -> i64:
        return self.scratch.append(cython.cast(p_uchar, cython.cast(cython.size_t, entry[0])), entry[1] + 1)

    @cfunc
    @nogil
    @exceptval(-1)
    def run_program(self, code_ranges: AddressRangeSet, rows: Table, sequences: Table, owner: i64) -> i64:
        """Append to `rows` (start, end, path, line) and `sequences` (start, end, owner, first row, count)."""
        if not self.line_range:
            return 0
        self.cursor.seek(self.program_offset)
        while self.cursor.position < self.cursor.end:
            first_row: i64 = rows.row_count
            self.run_sequence(code_ranges, rows)
            if rows.row_count > first_row and code_ranges.contains_range(
                rows.get_row(first_row)[0], rows.get_row(rows.row_count - 1)[1]
            ):
                sequence: p_longlong = sequences.get_row(sequences.append_row())
                sequence[0], sequence[1] = rows.get_row(first_row)[0], rows.get_row(rows.row_count - 1)[1]
                sequence[2], sequence[3], sequence[4] = owner, first_row, rows.row_count - first_row
            else:
                rows.truncate(first_row)
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def run_sequence(self, code_ranges: AddressRangeSet, rows: Table) -> i64:
        first_row: i64 = rows.row_count
        address: u64 = 0
        file: i64 = 1
        line: i64 = 1
        is_statement: bint = self.default_is_statement
        # The number of rows since DW_LNE_set_address, and between the last two. Before a single row, that
        # opcode resets the location view, but `-gno-as-loc-support` emits it before every row.
        rows_since_set_address: i64 = 0
        previous_row_count: i64 = 0
        has_address: bint = False
        is_live: bint = False
        previous_address: u64 = 0  # the previous row extends from here to the next row
        previous_file: i64 = -1
        previous_line: i64 = 0
        end_sequence: bint = False
        while not end_sequence and self.cursor.position < self.cursor.end:
            opcode: i64 = self.cursor.read_byte()
            if opcode >= self.opcode_base:
                adjusted_opcode: cython.uint = opcode - self.opcode_base
                address += self.minimum_instruction_length * (
                    adjusted_opcode // cython.cast(cython.uint, self.line_range)
                )
                line += self.line_base + adjusted_opcode % cython.cast(cython.uint, self.line_range)
            elif opcode == 0:
                length: i64 = self.cursor.read_uleb128()
                operand_offset: i64 = self.cursor.skip(length)
                end_sequence = length > 0 and self.cursor.data[operand_offset] == 1  # DW_LNE_end_sequence
                if length > 0 and self.cursor.data[operand_offset] == 2:  # DW_LNE_set_address
                    self.cursor.seek(operand_offset + 1)
                    address = self.cursor.read_fixed(length - 1)
                    previous_row_count, rows_since_set_address = rows_since_set_address, 0
                    if not has_address:
                        has_address, is_live = (
                            True,
                            code_ranges.contains_range(address, address + 1)
                            and not self.unit.is_duplicate_range(address),
                        )
                elif length > 0 and self.cursor.data[operand_offset] == 3:  # DW_LNE_define_file
                    self.cursor.seek(operand_offset + 1)
                    self.read_legacy_entry(self.files, True)
                if not end_sequence:
                    continue
            elif opcode != 1:  # all but DW_LNS_copy change the state and add no row
                if opcode == 2:  # advance_pc
                    address += self.minimum_instruction_length * self.cursor.read_uleb128()
                elif opcode == 3:  # advance_line
                    line += self.cursor.read_leb128(True)
                elif opcode == 4:  # set_file
                    file = self.cursor.read_uleb128()
                elif opcode == 6:  # negate_stmt
                    is_statement = not is_statement
                elif opcode == 8:  # const_add_pc
                    address += self.minimum_instruction_length * ((255 - self.opcode_base) // self.line_range)
                elif opcode == 9:  # fixed_advance_pc
                    address += self.cursor.read_fixed(2)
                else:
                    _: i64
                    for _ in range(self.cursor.data[self.opcode_lengths_offset + opcode - 1]):
                        self.cursor.read_uleb128()
                continue
            if self.is_finding_entries:
                if is_live and is_statement and not end_sequence:
                    self.record_entry_row(
                        address, file, line, rows_since_set_address == 0 and previous_row_count > 1
                    )
                rows_since_set_address += 1
            elif is_live and address >= previous_address:
                if previous_file >= 0 and address > previous_address:
                    append_line_row(
                        rows,
                        first_row,
                        previous_address,
                        address,
                        self.get_path_id(previous_file),
                        previous_line,
                    )
                previous_address, previous_file, previous_line = address, file, line
        return 0


@cfunc
@nogil
@exceptval(-1)
def append_path_entry(entries: Table, text: p_uchar, length: i64, directory_index: i64) -> i64:
    """`text[length]` must be readable: it is copied as the separator."""
    row: p_longlong = entries.get_row(entries.append_row())
    empty: cython.p_char = b""
    row[0] = cython.cast(cython.size_t, text) if length else cython.cast(cython.size_t, empty)
    row[1], row[2], row[3] = length, directory_index, -1
    return 0


@cfunc
@nogil
@exceptval(-1)
def append_line_row(rows: Table, first_row: i64, start: u64, end: u64, path_id: i64, line: i64) -> i64:
    row: p_longlong
    if rows.row_count > first_row:
        row = rows.get_row(rows.row_count - 1)
        if row[2] == path_id and row[3] == line and cython.cast(u64, row[1]) == start:
            row[1] = end
            return 0
    row = rows.get_row(rows.append_row())
    row[0], row[1], row[2], row[3] = start, end, path_id, line
    return 0
