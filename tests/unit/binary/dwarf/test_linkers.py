"""Debug info of code that a linker discarded or folded, and of unlinked objects."""

from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from sizetool.binary.dwarf import read_debug_info
from sizetool.snapshot.debug_info import DebugObject
from tests.support.commands import run_command, write_files
from tests.support.dwarf_samples import (
    CLANG,
    COMPILE_FLAGS,
    GCC,
    SOURCES,
    build_sample,
    count_covered_bytes,
    find_range_index,
    read_sample_debug_info,
    read_symbol_ranges,
    summarize_debug_info,
)

GC_FLAGS = ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
# Long enough that, starting at address 0, it overlaps the live code of a position-independent binary.
DEAD_CODE_SOURCE = """\
#include "shared.h"
int unused = 5;
static inline void ghost(int x) { sink = x; asm volatile(".fill 40, 1, 0x90"); }
void dead() {
    asm volatile(".fill 4096, 1, 0x90"); ghost(1); ghost(2); ghost(3);
    asm volatile(".fill 9000, 1, 0x90"); ghost(4);
}
"""


def assert_only_live_code(binary):
    info = read_sample_debug_info(binary)
    assert not {"dead", "ghost", "also_dead"} & set(info.inlines.name)
    sizes = {
        address: size
        for name, (address, size) in read_symbol_ranges(binary).items()
        if name.startswith(("_Z", "start"))
    }
    assert count_covered_bytes(info.node_ranges) == sum(sizes.values())
    dead_file_indices = {index for index, file in enumerate(info.files) if file.endswith("dead.cc")}
    assert not dead_file_indices & {*info.lines.file.tolist(), *info.declarations.file.tolist()}
    assert {Path(info.units[unit]).name for unit in info.unit_ranges.row} == {"a.cc", "b.cc"}
    assert count_covered_bytes(info.lines) >= sum(sizes.values())


@pytest.mark.parametrize(("compiler", "version"), [(GCC, 4), (CLANG, 5)])
@pytest.mark.parametrize(
    "linker",
    [
        "bfd",
        "gold",
        "mold",
        "lld",
        *(f"lld -Wl,-z,dead-reloc-in-nonalloc=.debug_*={2**64 - n:#x}" for n in (1, 2)),
    ],
)
def test_discarded_code_is_ignored(tmp_path, compiler, version, linker):
    sources = {"dead.cc": DEAD_CODE_SOURCE, **SOURCES}
    flags = [f"-gdwarf-{version}", *GC_FLAGS, *f"-fuse-ld={linker}".split(), "-Wl,-z,max-page-size=4096"]
    write_files(tmp_path, sources)
    run_command(
        compiler,
        *COMPILE_FLAGS,
        *flags,
        "-fPIE",
        "-pie",
        "-nostdlib",
        "-Wl,-e,start",
        "dead.cc",
        "a.cc",
        "b.cc",
        "-o",
        "app",
        cwd=tmp_path,
    )
    assert_only_live_code(tmp_path / "app")


def test_gold_tombstone_inside_live_code_is_ignored(tmp_path):
    flags = [
        *COMPILE_FLAGS,
        "-g",
        "-fuse-ld=gold",
        "-Wl,--gc-sections",
        "-fPIE",
        "-pie",
        "-nostdlib",
        "-Wl,-e,start",
    ]
    write_files(tmp_path, SOURCES)
    run_command(GCC, *flags, "a.cc", "b.cc", "-o", "app", cwd=tmp_path)
    first_address = read_symbol_ranges(tmp_path / "app")["_Z5firsti"][0]
    dead_source = (
        f'void dead() {{ asm(".fill {first_address - 1}, 1, 0x90"); }}\nint also_dead() {{ return 7; }}\n'
    )
    write_files(tmp_path, {"dead.cc": dead_source})
    run_command(GCC, *flags, "dead.cc", "a.cc", "b.cc", "-o", "app", cwd=tmp_path)
    assert (
        f"{first_address:#018x}"
        in run_command("llvm-dwarfdump-19", "--name=also_dead", tmp_path / "app").stdout
    )
    assert_only_live_code(tmp_path / "app")


FIRMWARE_SOURCE = """\
volatile int sink;
static inline void ghost(void) { sink = 1; }
static inline void blink(void) { sink = 2; }
void dead(void) { ghost(); }
void longer_dead(void) { ghost(); ghost(); ghost(); ghost(); }
void reset(void) { blink(); } // 6
void start(void) { sink = (int)reset; }
const int unused[4] = {1};
__attribute__((section(".vectors"), used)) void (*const vectors[16])(void) = {start, reset}; // 9
"""


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("symbol_at_zero", ["reset", "vectors"])
def test_firmware_keeps_live_symbols_at_address_zero(tmp_path, version, symbol_at_zero):
    input_sections = "*(.text.reset) KEEP(*(.vectors))" if symbol_at_zero == "reset" else "KEEP(*(.vectors))"
    linker_script = (
        f"SECTIONS {{ .text 0 : {{ {input_sections} *(.text*) }} .bss 0x20000000 : {{ *(.bss*) }} }}"
    )
    flags = [
        f"-gdwarf-{version}",
        "-mthumb",
        "-mcpu=cortex-m3",
        "-fno-toplevel-reorder",
        *GC_FLAGS,
        "-Tlink.ld",
    ]
    binary = build_sample(
        tmp_path, "arm-none-eabi-gcc", *flags, sources={"main.c": FIRMWARE_SOURCE, "link.ld": linker_script}
    )
    info, symbol_table = read_sample_debug_info(binary), read_symbol_ranges(binary)
    assert symbol_table[symbol_at_zero][0] == 0
    assert sorted(info.inlines.name) == ["blink", "reset", "start"]
    assert (
        count_covered_bytes(info.node_ranges)
        == count_covered_bytes(info.lines)
        == count_covered_bytes(info.unit_ranges)
    )
    assert count_covered_bytes(info.lines) == symbol_table["reset"][1] + symbol_table["start"][1]
    assert set(info.lines.line.tolist()) == {3, 6, 7}
    assert (info.declarations.start[0], info.declarations.line[0]) == (
        0,
        6 if symbol_at_zero == "reset" else 9,
    )


@pytest.mark.parametrize("linker", ["lld", "gold", "mold"])
def test_folded_functions_count_once(tmp_path, linker):
    function_template = "extern volatile int sink;\nstatic inline void in_N() { sink = 1; }\n"
    function_template += "int N() { in_N(); return sink; }\n"
    main = 'volatile int sink;\nint a(), b();\nextern "C" int start() { return a() + b(); }\n'
    sources = {
        "main.cc": main,
        "a.cc": function_template.replace("N", "a"),
        "b.cc": function_template.replace("N", "b"),
    }
    binary = build_sample(
        tmp_path, CLANG, "-g", *GC_FLAGS, f"-fuse-ld={linker}", "-Wl,--icf=all", sources=sources
    )
    info, symbol_table = read_sample_debug_info(binary), read_symbol_ranges(binary)
    assert (
        count_covered_bytes(info.node_ranges)
        == count_covered_bytes(info.lines)
        == symbol_table["start"][1] + symbol_table["_Z1av"][1]
    )
    assert list(info.inlines.name) == ["start", "a", "in_a"]
    assert info.files[info.lines.file[find_range_index(info.lines, symbol_table["_Z1av"][0])]].endswith(
        "a.cc"
    )


def concatenate_objects(directory, first_address):
    """Return a.o and b.o as members of one file, with sections 0x1000 apart from `first_address`."""
    contents, objects = b"padding!", []
    for name in ("a.o", "b.o"):
        with open(directory / name, "rb") as file:
            section_count = ELFFile(file).num_sections()
        addresses = [first_address + 0x1000 * index for index in range(section_count)]
        data = (directory / name).read_bytes()
        objects.append(DebugObject(directory / "joined", len(contents), len(data), addresses))
        contents, first_address = contents + data, addresses[-1] + 0x1000
    (directory / "joined").write_bytes(contents)
    return objects


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        (GCC, "-g -gz"),
        (GCC, "-g -fdebug-types-section"),
        (CLANG, "-g -gsplit-dwarf"),
        (CLANG, "-g -gsplit-dwarf=single"),
        (CLANG, "-gdwarf-4 --target=i386-linux"),
        (CLANG, "-g --target=armv7-linux-gnueabihf -mthumb"),
        (CLANG, "-g --target=aarch64-linux"),
        (CLANG, "-g --target=powerpc-linux -fno-pic"),
        (CLANG, "-g --target=mips64el-linux -fno-pic -mno-abicalls"),
        (CLANG, "-g --target=riscv64-linux"),
        (CLANG, "-g --target=loongarch64-linux"),
    ],
)
def test_objects_give_the_same_summary_as_the_linked_binary(tmp_path, compiler, flags):
    write_files(tmp_path, SOURCES)
    run_command(
        compiler, *COMPILE_FLAGS, "-ffunction-sections", *flags.split(), "-c", "a.cc", "b.cc", cwd=tmp_path
    )
    run_command("ld.lld-19", "--no-relax", "-e", "start", "a.o", "b.o", "-o", "app", cwd=tmp_path)
    objects = concatenate_objects(tmp_path, 1 << 40)
    info = read_debug_info(objects)
    assert summarize_debug_info(info) == summarize_debug_info(read_sample_debug_info(tmp_path / "app"))
    with open(tmp_path / "b.o", "rb") as file:
        second_address = objects[1].addresses[ELFFile(file).get_section_index(".text._Z6secondl")]
    row_index = find_range_index(info.node_ranges, second_address)
    assert (
        info.node_ranges.start[row_index] == second_address
        and info.inlines.unit[info.node_ranges.row[row_index]] == 1
    )


def test_object_with_extended_section_indices_is_read(tmp_path):
    empty_sections = "".join(f'.section .data.{index},"aw"\n' for index in range(65_300))
    write_files(tmp_path, {"a.s": empty_sections + '.section .text.last,"ax"\nnop\nnop\n'})
    run_command("as", "-g", "a.s", "-o", "a.o", cwd=tmp_path)
    info = read_sample_debug_info(tmp_path / "a.o")
    assert (info.lines.start.tolist(), info.lines.line.tolist()) == ([0, 1], [65_302, 65_303])


def test_two_linked_files_share_one_set_of_tables(sample_binary):
    single_info = read_sample_debug_info(sample_binary(CLANG))
    combined_info = read_debug_info(
        [DebugObject(sample_binary(CLANG)), DebugObject(sample_binary(CLANG), bias=1 << 32)]
    )
    assert list(combined_info.inlines.symbol) == list(single_info.inlines.symbol)
    assert combined_info.lines.start.tolist() == [
        address + bias for bias in (0, 1 << 32) for address in single_info.lines.start.tolist()
    ]
    assert combined_info.inlines.exclusive.tolist() == 2 * single_info.inlines.exclusive.tolist()
