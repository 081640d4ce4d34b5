"""Unusual, corrupt and malicious debug info, written in assembly. tests/fuzz covers random corruption."""

import struct
import zlib

import pytest
from elftools.elf.elffile import ELFFile

from tests.support.commands import run_command
from tests.support.dwarf_samples import GCC, build_sample, count_covered_bytes, read_sample_debug_info

ABBREVIATIONS = """
.section .debug_abbrev
.byte 1, 0x11,1, 3,8, 0,0                              # compile_unit: name
.byte 2, 0x2e,1, 3,8, 0x11,1, 0x12,0x0b, 0,0           # subprogram: name, low_pc, length
.byte 3, 0x1d,1, 0x31,0x10, 0x55,0x17, 0,0             # inlined_subroutine: origin, ranges
.byte 4, 0x2e,0, 0x47,0x10, 0,0                        # subprogram: specification
.byte 5, 0x2e,0, 3,0x16, 0,0                           # subprogram: name, in an indirect form
.byte 6, 0x0b,1, 0,0                                   # lexical_block
.byte 7, 0x11,1, 3,8, 0x10,0x17, 0,0                   # compile_unit: name, line table
.byte 8, 0x11,1, 3,8, 0x55,0x17, 0,0                   # compile_unit: name, ranges
.byte 0
.text
.globl start
start: .fill 64, 1, 0x90
"""


def format_unit(name, entries="", offset=0, root=".byte 1", root_attributes=""):
    """Return assembly for a unit with one 32-byte function that contains `entries`. Both are named `name`."""
    return f"""
.section .debug_info
.long 9f - 8f
8: .short 5; .byte 1, 8; .long 0
{root}; .asciz "{name}"; {root_attributes}
.byte 2; .asciz "{name}"; .quad start + {offset}; .byte 32
{entries}
.section .debug_info
.byte 0, 0
9:
"""


def format_inline_site(origin, ranges, label="list"):
    return f".byte 3; .long {origin}, {label}; .byte 0\n" + (
        f".pushsection .debug_rnglists\n{label}: {ranges}; .byte 0\n.popsection\n"
    )


VALID_RANGE = ".byte 7; .quad start; .byte 8"
LEAF_DIE = 'leaf: .byte 5, 8; .asciz "leaf"\n'


def assemble_units(directory, *units):
    return build_sample(directory, GCC, sources={"a.s": ABBREVIATIONS + "".join(units)})


def test_range_lists_are_decoded_and_clipped(tmp_path):
    ranges = (
        ".byte 5; .quad start + 2; .byte 4,0,0, 4,1,3;"  # a base, an empty pair, then 3 to 5
        ".byte 6; .quad start + 8, start + 9;"
        ".byte 5; .quad -1; .byte 4, 0x8b,0xa0,0x80,0x02, 0x8d,0xa0,0x80,0x02;"  # would wrap into start + 10
        ".byte 7; .quad start + 30; .byte 9"  # runs past its function
    )
    binary = assemble_units(tmp_path, format_unit("f", LEAF_DIE + format_inline_site("leaf", ranges)))
    info = read_sample_debug_info(binary)
    assert info.node_ranges.start[0] == 0x401000
    is_inlined = info.node_ranges.row == 1
    actual = zip(
        info.node_ranges.start[is_inlined] - 0x401000,
        info.node_ranges.end[is_inlined] - 0x401000,
        strict=True,
    )
    assert list(actual) == [(3, 5), (8, 9), (30, 32)]
    assert (list(info.inlines.name), list(info.inlines.exclusive), list(info.inlines.inclusive)) == (
        ["f", "f::leaf"],
        [27, 5],
        [32, 5],
    )


def test_a_discarded_copy_that_points_at_an_earlier_units_thunk_is_dropped(tmp_path):
    range_lists = ".section .debug_rnglists\nboth: .byte 7; .quad start; .byte 32\n"
    range_lists += "half: .byte 7; .quad start + 32; .byte 32, 0\n"
    kept_unit, discarded_unit = (
        format_unit("kept", root=".byte 8", root_attributes=".long both"),
        format_unit("copy", offset=32, root=".byte 8", root_attributes=".long half"),
    )
    info = read_sample_debug_info(assemble_units(tmp_path, range_lists, kept_unit, discarded_unit))
    assert list(info.inlines.name) == ["kept"]
    assert list(info.unit_ranges.row) == [0, 0]


LINE_TABLE = """
.pushsection .debug_line
.long 2f - 1f
1: .short 5; .byte 8, 0; .long 0; .byte 1, 1, 1, -5, 14, 1
.byte 0; .uleb128 1 << 60
2: .popsection
"""
LONG_LIST = ".byte 5; .quad start; .fill 100000, 3, 0x010004"


@pytest.mark.parametrize(
    ("malformed_unit", "reason"),
    [
        (
            format_unit("bad", "loop: .byte 4; .long loop\n" + format_inline_site("loop", VALID_RANGE)),
            "cycle",
        ),
        (format_unit("bad", ".fill 5000, 1, 6"), "limit of 4,096 levels"),
        (format_unit("bad", ".byte 99"), "unknown abbreviation"),
        (format_unit("bad", ".byte 5, 2"), "invalid form"),
        (format_unit("bad", ".byte 5, 0x16, 0x16"), "DW_FORM_indirect"),
        (format_unit("bad", ".byte 5, 9; .uleb128 1 << 62"), "truncated"),
        (format_unit("bad", ".byte 3; .long 0, 1 << 30"), "outside its section"),
        (format_unit("bad", LINE_TABLE, root=".byte 7", root_attributes=".long 0"), "file count"),
        (
            format_unit(
                "bad",
                LEAF_DIE
                + format_inline_site("leaf", LONG_LIST)
                + ".byte 3; .long leaf, list; .byte 0\n" * 100,
            ),
            "far more data",
        ),
        (format_unit("bad").replace(".short 5", ".short 0"), "version 0"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_only_the_malformed_unit_is_skipped(tmp_path, malformed_unit, reason):
    info = read_sample_debug_info(assemble_units(tmp_path, malformed_unit, format_unit("good", offset=32)))
    assert list(info.inlines.name) == ["good"] and count_covered_bytes(info.node_ranges) == 32
    [note] = info.notes
    assert "the unit at 0x0" in note and reason in note


@pytest.mark.parametrize(
    ("unit", "feature"),
    [
        (format_unit("new").replace(".short 5", ".short 7"), "DWARF version 7"),
        (format_unit("new", ".byte 99").replace(".short 5", ".short 6"), "its encoding of DWARF version 6"),
        (format_unit("new").replace(".byte 1, 8;", ".byte 0x80, 8;"), "unit type 0x80"),
        (format_unit("new", root=".byte 6"), "unit tag 0xb"),
        (format_unit("new", ".byte 5; .uleb128 0x2050"), "attribute form 0x2050"),
        (format_unit("new", LEAF_DIE + format_inline_site("leaf", ".byte 9")), "range list entry kind 0x9"),
        (
            format_unit("new", LINE_TABLE.replace(".short 5", ".short 8"), 0, ".byte 7", ".long 0"),
            "line table version 8",
        ),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_unsupported_feature_is_named(tmp_path, unit, feature):
    info = read_sample_debug_info(assemble_units(tmp_path, unit, format_unit("good", offset=32)))
    assert list(info.inlines.name) == ["good"]
    [note] = info.notes
    assert f"{feature} is unsupported" in note and "damaged" not in note


def test_unsupported_compression_type_is_named(tmp_path):
    [note] = read_sample_debug_info(build_with_compressed_info(tmp_path, 10, b"data", 0x60000000)).notes
    assert f"compression type {0x60000000} is unsupported" in note


def test_missing_line_section_is_reported(tmp_path):
    binary = assemble_units(tmp_path, format_unit("f", root=".byte 7", root_attributes=".long 0"))
    run_command("objcopy", "--remove-section=.debug_line", binary)
    [note] = read_sample_debug_info(binary).notes
    assert ".debug_line is missing" in note


def test_reference_cycle_across_units_terminates(tmp_path):
    forward_reference, back_reference = (
        "here: .byte 4; .long there\n" + format_inline_site("here", VALID_RANGE),
        "there: .byte 4; .long here",
    )
    info = read_sample_debug_info(
        assemble_units(
            tmp_path, format_unit("f", forward_reference), format_unit("g", back_reference, offset=32)
        )
    )
    assert list(info.inlines.name) == ["f", "[unknown function]", "g"]
    assert "lead nowhere" in info.notes[-1]


def test_units_before_an_invalid_length_are_kept(tmp_path):
    info = read_sample_debug_info(assemble_units(tmp_path, format_unit("good"), ".long 1 << 30"))
    assert list(info.inlines.name) == ["good"]
    assert "runs past the end" in info.notes[0]


def build_with_compressed_info(directory, declared_size, content, compression_type=1):
    section_data = struct.pack("<IIQQ", compression_type, 0, declared_size, 1) + content
    (directory / "packed").write_bytes(section_data)
    binary = assemble_units(directory, '.section .debug_info\n.incbin "packed"\n')
    mark_compressed(binary, ".debug_info")
    return binary


def mark_compressed(binary, section):
    data = bytearray(binary.read_bytes())
    with binary.open("rb") as file:
        elf = ELFFile(file)
        flags_offset = elf["e_shoff"] + elf["e_shentsize"] * elf.get_section_index(section) + 8
    data[flags_offset + 1] |= 0x08  # SHF_COMPRESSED
    binary.write_bytes(data)


@pytest.mark.parametrize(
    ("declared_size", "content", "reason"),
    [
        (1 << 40, b"\0" * 100, "over 100 times"),
        (3 << 20, zlib.compress(bytes(3 << 20), 1), "too much is damaged"),
        (1000, zlib.compress(b"\xe0\3\0\0"), "cut short"),
        (1000, b"no stream", "does not inflate"),
    ],
    ids=["huge", "zeros", "short", "garbage"],
)
def test_oversized_or_corrupt_compressed_section_is_reported(tmp_path, declared_size, content, reason):
    info = read_sample_debug_info(build_with_compressed_info(tmp_path, declared_size, content))
    assert not info.units and any(reason in note for note in info.notes)
