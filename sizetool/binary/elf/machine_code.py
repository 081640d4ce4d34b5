# cython: wraparound=False, boundscheck=False, initializedcheck=False
"""Finds the addresses in linked machine code, which has no relocations: x86-64, AArch64, Arm and RISC-V.

The decoders are not disassemblers: they determine only the length and address fields of an instruction.
"""

import cython
import numpy as np
from cython import longlong, uchar, uint
from numpy.typing import NDArray

Column = NDArray[np.int64]
X86_64, AARCH64, ARM, THUMB, RISCV = range(5)
NO_TARGET = cython.declare(longlong, -1)  # the target of the first half of a two-instruction address
_MAX_LOOKAHEAD = 32  # no decoder reads further than this past an instruction's start

# What follows each x86-64 opcode, by its high and low hexadecimal digit.
#   .  nothing        m  ModRM           b w e  1, 2, 3 bytes    z  2 or 4 bytes      v  2, 4 or 8 bytes
#   o  an address     B Z  ModRM, b, z   g G  ModRM, and for `test` b, z                s j  a branch of 1, 4
#   p r  a prefix, REX                   x  the next table       3 A  the tables 0F38, 0F3A     V  VEX, EVEX
_X86_OPERAND_FORMS = (
    b"mmmmbz..mmmmbz.x" b"mmmmbz..mmmmbz.." b"mmmmbzp.mmmmbzp." b"mmmmbzp.mmmmbzp."
    b"rrrrrrrrrrrrrrrr" b"................" b"..VmppppzZbB...." b"ssssssssssssssss"
    b"BZBBmmmmmmmmmmmm" b"................" b"oooo....bz......" b"bbbbbbbbvvvvvvvv"
    b"BBw.VVBZe.w..b.." b"mmmm....mmmmmmmm" b"ssssbbbbjj.s...." b"p.pp..gG......mm"
    # After 0F:
    b"mmmm.........m.B" b"mmmmmmmmmmmmmmmm" b"mmmm....mmmmmmmm" b"........3.A....."
    b"mmmmmmmmmmmmmmmm" b"mmmmmmmmmmmmmmmm" b"mmmmmmmmmmmmmmmm" b"BBBBmmm.mmmmmmmm"
    b"jjjjjjjjjjjjjjjj" b"mmmmmmmmmmmmmmmm" b"...mBm.....mBmmm" b"mmmmmmmmmmBmmmmm"
    b"mmBmBBBm........" b"mmmmmmmmmmmmmmmm" b"mmmmmmmmmmmmmmmm" b"mmmmmmmmmmmmmmmm"
)  # fmt: skip


def find_addresses(
    data: object,
    starts: Column,
    ends: Column,
    addresses: Column,
    modes: Column,
    target_range: tuple[int, int],
    allow_absolute: bool,
    include_branches: bool,
) -> tuple[Column, Column, Column]:
    """Return the position, target address and bit mask of each address field in the given code ranges.

    Only addresses within `target_range` are reported. `allow_absolute` treats constants as possible
    addresses, as in position-dependent code. `include_branches` adds calls, and jumps out of their range.
    """
    results = np.empty((int((ends - starts).sum()) // 2 + len(starts), 3), np.int64)  # mostly untouched pages
    scanner = _AddressScanner(data, results, *target_range, allow_absolute, include_branches)
    scanner.scan_ranges(
        np.column_stack([starts, np.minimum(ends, len(scanner.content) - _MAX_LOOKAHEAD), addresses, modes])
    )
    position, target, field_mask = results[: scanner.result_count].T.copy()
    return position, target, field_mask


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _sign_extend(value: longlong, bit_count: cython.int) -> longlong:
    sign_bit: longlong = cython.cast(longlong, 1) << (bit_count - 1)
    return ((value & (2 * sign_bit - 1)) ^ sign_bit) - sign_bit


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _matches_mask(instruction: longlong, mask: longlong, value: longlong) -> cython.bint:
    """Cython treats a literal above 2**31 as a Python object, unless it is an argument."""
    return instruction & mask == value


@cython.final
@cython.cclass
class _AddressScanner:
    content: cython.const[uchar][::1]  # type: ignore[valid-type]
    operand_forms: cython.const[uchar][::1]  # type: ignore[valid-type]
    results: cython.long[:, ::1]
    result_count: cython.Py_ssize_t
    min_target: longlong
    end_target: longlong
    allow_absolute: cython.bint
    include_branches: cython.bint
    start: longlong
    end: longlong
    address_bias: longlong  # address minus file position
    partial_address: cython.long[32]  # by register: the part of an address loaded so far
    partial_address_position: cython.long[32]  # by register: the instruction that loaded it
    pool_position: cython.long[16]  # by Arm register: the literal pool word last loaded into it

    def __init__(
        self,
        data: object,
        results: Column,
        min_target: int,
        end_target: int,
        allow_absolute: bool,
        include_branches: bool,
    ) -> None:
        self.content, self.operand_forms, self.results = data, _X86_OPERAND_FORMS, results
        self.min_target = min_target
        self.end_target = end_target
        self.allow_absolute = allow_absolute
        self.include_branches = include_branches

    @cython.cfunc
    def scan_ranges(self, ranges: cython.long[:, ::1]) -> cython.void:
        row: cython.Py_ssize_t
        register: cython.int
        with cython.nogil:
            for row in range(ranges.shape[0]):
                self.start, self.end = ranges[row, 0], ranges[row, 1]
                self.address_bias = ranges[row, 2] - self.start
                for register in range(32):
                    self.partial_address_position[register] = self.pool_position[register & 15] = -1
                position: longlong = self.start
                while 0 <= position < self.end:
                    position = self.decode_instruction(position, ranges[row, 3])

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def decode_instruction(self, position: longlong, mode: longlong) -> longlong:
        if mode == 0:
            return self.decode_x86(position)
        if mode == 1:
            return self.decode_aarch64(position)
        if mode == 4:
            return self.decode_riscv(position)
        if (position + self.address_bias) & 3 == 0:  # it may be a word of a literal pool
            self.record_constant(position, self.read_word(position))
        return self.decode_arm(position) if mode == 2 else self.decode_thumb(position)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def read_word(self, position: longlong) -> longlong:
        low_bytes: uint = (
            self.content[position] | self.content[position + 1] << 8 | self.content[position + 2] << 16
        )
        return low_bytes | cython.cast(uint, self.content[position + 3]) << 24

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def record_address(self, position: longlong, target: longlong, field_mask: longlong) -> cython.void:
        is_included: cython.bint = (
            self.include_branches if target == NO_TARGET else self.min_target <= target < self.end_target
        )
        if is_included and self.result_count < self.results.shape[0]:
            (
                self.results[self.result_count, 0],
                self.results[self.result_count, 1],
                self.results[self.result_count, 2],
            ) = position, target, field_mask
            self.result_count += 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def record_constant(self, position: longlong, value: longlong) -> cython.void:
        if self.allow_absolute:
            self.record_address(position, value, 0xFFFFFFFF)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def record_branch(self, position: longlong, destination: longlong, field_mask: longlong) -> cython.void:
        if self.include_branches and not self.start <= destination <= self.end - 1:
            self.record_address(position, destination + self.address_bias, field_mask)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def record_partial_address(
        self, register: longlong, position: longlong, partial_address: longlong, field_mask: longlong
    ) -> cython.void:
        self.partial_address[register], self.partial_address_position[register] = partial_address, position
        self.record_address(position, NO_TARGET, field_mask)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def complete_address(
        self, register: longlong, position: longlong, addend: longlong, field_mask: longlong
    ) -> cython.void:
        if self.partial_address_position[register] >= 0:
            self.record_address(position, self.partial_address[register] + addend, field_mask)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def decode_x86(self, position: longlong) -> longlong:
        operand_size: cython.int = 4
        prefix_limit: longlong = position + 14
        form: uchar = self.operand_forms[self.content[position]]
        while form in b"pr" and position < prefix_limit:
            if self.content[position] & 0xF8 == 0x48:
                operand_size = 8
            elif self.content[position] == 0x66:
                operand_size = 2
            position += 1
            form = self.operand_forms[self.content[position]]
        if form == ord("x"):
            position += 1
            form = self.operand_forms[256 + self.content[position]]
            if form in b"3A":
                position += 1
                form = ord("m") if form == ord("3") else ord("B")
        elif form == ord("V"):
            opcode_map: cython.int = 1 if self.content[position] == 0xC5 else self.content[position + 1] & 7
            position += 2 if self.content[position] == 0xC5 else 3 if self.content[position] == 0xC4 else 4
            form = (
                self.operand_forms[256 + self.content[position]]
                if opcode_map == 1
                else ord("B")
                if opcode_map == 3
                else ord("m")
            )
        return self.decode_x86_operands(position + 1, form, operand_size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def decode_x86_operands(self, position: longlong, form: uchar, operand_size: cython.int) -> longlong:
        if form == ord("j"):
            self.record_branch(
                position, position + 4 + _sign_extend(self.read_word(position), 32), 0xFFFFFFFF
            )
            return position + 4
        if form == ord("s"):
            self.record_branch(position, position + 1 + _sign_extend(self.content[position], 8), 0xFF)
            return position + 1
        modrm: uchar = self.content[position]
        if form in b"gG":
            form = ord("m") if modrm & 0x30 else ord("B") if form == ord("g") else ord("Z")
        immediate_size: cython.int = 0
        if form in b"bB":
            immediate_size = 1
        elif form in b"zZ":
            immediate_size = min(operand_size, 4)
        elif form in b"voew":
            immediate_size = (
                operand_size if form == ord("v") else 8 if form == ord("o") else 2 + (form == ord("e"))
            )
        if form in b"mBZ":
            position += 1
            if modrm & 0xC7 == 5:
                self.record_address(
                    position,
                    position
                    + self.address_bias
                    + 4
                    + immediate_size
                    + _sign_extend(self.read_word(position), 32),
                    0xFFFFFFFF,
                )
                position += 4
            elif modrm < 0xC0:
                has_sib: cython.bint = modrm & 7 == 4
                position += has_sib
                if modrm >= 0x80 or (modrm < 0x40 and has_sib and self.content[position - 1] & 7 == 5):
                    self.record_constant(position, self.read_word(position))
                    position += 4
                else:
                    position += modrm >= 0x40
        if immediate_size == 4 or (immediate_size == 8 and self.read_word(position + 4) == 0):
            self.record_constant(position, self.read_word(position))
        return position + immediate_size

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def decode_aarch64(self, position: longlong) -> longlong:
        instruction: longlong = self.read_word(position)
        destination_register: longlong = instruction & 31
        displacement: longlong = _sign_extend((instruction >> 3 & 0x1FFFFC) | (instruction >> 29 & 3), 21)
        if instruction & 0x7C000000 == 0x14000000:  # b, bl
            self.record_branch(position, position + 4 * _sign_extend(instruction, 26), 0x03FFFFFF)
        elif _matches_mask(instruction, 0x9F000000, 0x90000000):  # adrp
            self.record_partial_address(
                destination_register,
                position,
                ((position + self.address_bias) & ~0xFFF) + displacement * 4096,
                0x60FFFFE0,
            )
        elif instruction & 0x1C000000 != 0x14000000:  # the other branches write no register
            if (
                _matches_mask(instruction, 0x9F000000, 0x10000000)
                and not self.start <= position + displacement < self.end
            ):
                # adr
                self.record_address(position, position + self.address_bias + displacement, 0x60FFFFE0)
            elif _matches_mask(instruction, 0xFFC00000, 0x91000000):  # add
                self.complete_address(instruction >> 5 & 31, position, instruction >> 10 & 0xFFF, 0x3FFC00)
            elif instruction & 0x3B000000 == 0x39000000:  # ldr, str
                scale: longlong = 4 if instruction & 0x04800000 == 0x04800000 else instruction >> 30
                self.complete_address(
                    instruction >> 5 & 31, position, (instruction >> 10 & 0xFFF) << scale, 0x3FFC00
                )
            if instruction & 0x0E000000 != 0x0C000000 and instruction & 0x0E000000 != 0x0E000000:
                # not to a vector register
                self.partial_address_position[destination_register] = -1
        return position + 4

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def decode_arm(self, position: longlong) -> longlong:
        instruction: longlong = self.read_word(position)
        value: longlong = (instruction >> 4 & 0xF000) | (instruction & 0xFFF)
        if instruction & 0x0E000000 == 0x0A000000:  # b, bl
            self.record_branch(position, position + 8 + 4 * _sign_extend(instruction, 24), 0xFFFFFF)
        elif instruction & 0x0FB00000 == 0x03000000:
            self.decode_move_wide(position, instruction >> 12 & 15, value, instruction & 0x400000, 0xF0FFF)
        elif instruction & 0x0F7F0000 == 0x051F0000:  # ldr rd, [pc, #offset]
            self.pool_position[instruction >> 12 & 15] = (
                position + 8 + (instruction & 0xFFF) * (1 if instruction & 0x800000 else -1)
            )
        elif instruction & 0x0FFF0FF0 == 0x008F0000 or instruction & 0x0FBF0FF0 == 0x079F0000:
            # add rd, pc, rm; ldr rd, [pc, rm]
            self.record_pool_offset(instruction & 15, position + 8)
        return position + 4

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def decode_thumb(self, position: longlong) -> longlong:
        first_halfword: longlong = self.read_word(position) & 0xFFFF
        second_halfword: longlong = self.read_word(position) >> 16
        aligned_pc: longlong = ((position + self.address_bias + 4) & ~3) - self.address_bias
        if first_halfword < 0xE800:
            if first_halfword & 0xF800 == 0x4800:  # ldr rd, [pc, #offset]
                self.pool_position[first_halfword >> 8 & 7] = aligned_pc + 4 * (first_halfword & 255)
            elif first_halfword & 0xFF78 == 0x4478:  # add rd, pc
                self.record_pool_offset((first_halfword >> 4 & 8) | (first_halfword & 7), position + 4)
            return position + 2
        if first_halfword & 0xFF7F == 0xF85F:  # ldr.w rd, [pc, #offset]
            self.pool_position[second_halfword >> 12] = aligned_pc + (second_halfword & 0xFFF) * (
                1 if first_halfword & 0x80 else -1
            )
        if first_halfword & 0xF800 == 0xF000 and second_halfword & 0x9000 == 0x9000:  # b.w, bl
            sign: longlong = first_halfword >> 10 & 1
            high_bits: longlong = (
                sign << 2 | (~(second_halfword >> 13 ^ sign) & 1) << 1 | (~(second_halfword >> 11 ^ sign) & 1)
            )
            displacement: longlong = _sign_extend(
                high_bits << 22 | (first_halfword & 0x3FF) << 12 | (second_halfword & 0x7FF) << 1, 25
            )
            self.record_branch(position, position + 4 + displacement, 0x2FFF07FF)
        elif first_halfword & 0xFB70 == 0xF240 and second_halfword < 0x8000:
            value: longlong = (
                (first_halfword & 15) << 12
                | (first_halfword & 0x400) << 1
                | (second_halfword >> 4 & 0x700)
                | (second_halfword & 255)
            )
            self.decode_move_wide(
                position, second_halfword >> 8 & 15, value, first_halfword & 0x80, 0x70FF040F
            )
        elif (position + self.address_bias) & 3:  # unaligned: may be padding followed by a literal pool
            self.record_constant(position + 2, self.read_word(position + 2))
        return position + 4

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def record_pool_offset(self, register: longlong, pc_position: longlong) -> cython.void:
        """Arm's position-independent code loads an offset from a literal pool, and adds the PC to it."""
        position: longlong = self.pool_position[register]
        self.pool_position[register] = -1
        if self.start <= position <= self.end - 4:
            self.record_address(
                position,
                pc_position + self.address_bias + _sign_extend(self.read_word(position), 32),
                0xFFFFFFFF,
            )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def decode_move_wide(
        self, position: longlong, register: longlong, value: longlong, is_movt: longlong, field_mask: longlong
    ) -> cython.void:
        """Decode Arm's `movw` or `movt`, which load constants as well as addresses."""
        if not is_movt:
            self.partial_address[register], self.partial_address_position[register] = value, position
        elif (
            self.allow_absolute
            and self.partial_address_position[register] >= 0
            and self.min_target <= self.partial_address[register] + (value << 16) < self.end_target
        ):
            self.record_address(self.partial_address_position[register], NO_TARGET, field_mask)
            self.complete_address(register, position, value << 16, field_mask)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def decode_riscv(self, position: longlong) -> longlong:
        instruction: longlong = self.read_word(position)
        if instruction & 3 != 3:  # compressed
            return position + 2
        opcode: longlong = instruction & 0x7F
        destination_register: longlong = instruction >> 7 & 31
        upper_immediate: longlong = _sign_extend(instruction & ~0xFFF, 32)
        if opcode == 0x17:  # auipc
            self.record_partial_address(
                destination_register, position, position + self.address_bias + upper_immediate, 0xFFFFF000
            )
        elif (
            opcode == 0x37
            and self.allow_absolute
            and self.min_target - 2048 <= upper_immediate < self.end_target + 2048
        ):
            # lui
            self.record_partial_address(destination_register, position, upper_immediate, 0xFFFFF000)
        elif opcode in (0x23, 0x27):  # stores
            self.complete_address(
                instruction >> 15 & 31,
                position,
                _sign_extend((instruction >> 20 & 0xFE0) | destination_register, 12),
                0xFE000F80,
            )
        elif opcode != 0x63:
            if opcode in (0x03, 0x07, 0x67) or instruction & 0x707F == 0x13:  # loads, jalr, addi
                self.complete_address(
                    instruction >> 15 & 31, position, _sign_extend(instruction >> 20, 12), 0xFFF00000
                )
            elif opcode == 0x6F:  # jal
                displacement: longlong = (
                    (instruction >> 11 & 0x100000)
                    | (instruction & 0xFF000)
                    | (instruction >> 9 & 0x800)
                    | (instruction >> 20 & 0x7FE)
                )
                self.record_branch(position, position + _sign_extend(displacement, 21), 0xFFFFF000)
            self.partial_address_position[destination_register] = -1
        return position + 4
