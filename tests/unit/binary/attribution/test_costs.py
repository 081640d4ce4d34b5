"""The total size attributed to a symbol, checked against readelf, pyelftools and real links."""

import re

import numpy as np
import pytest
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile

from sizetool.binary.elf import machine_code
from sizetool.binary.range_kernels import flatten_ranges
from tests.support.commands import read_binutils_size, run_command
from tests.support.scan_assertions import (
    CC,
    CXX,
    NO_STDLIB_FLAGS,
    build_binary,
    get_rows_by_name,
    get_symbol_breakdown,
    read_section_sizes,
    scan_and_assert_sums,
    sum_bracketed_rows,
)

EXCEPTION_SOURCE = """
void risky(int);
struct Guard { ~Guard(); };
int careful(int n) { Guard guard; try { risky(n); } catch (int e) { return e; } catch (long) {} return 0; }
int plain(int n) { return n + 1; }
"""
LITERAL_SOURCE = """
volatile int sink;
const char* volatile said;
__attribute__((weak)) void say(const char* text) { said = text; }
void greet(void) { say("a greeting of exactly forty characters."); }
void first(void) { say("said by two functions"); sink = 1; }
void second(void) { say("said by two functions"); sink = 2; }
const char* names[] = {"the only name in the table"};
void _start(int n) {
  switch (n) {
    case 0: sink = 3; case 1: sink += 5; break; case 2: sink ^= 9; case 3: sink -= 2; break;
    case 4: sink *= 7; case 5: sink |= 64; break; case 6: sink <<= 2; case 7: sink &= 99; break;
    case 8: sink >>= 1; case 9: sink += 77; break; case 10: sink += 3; case 11: sink ^= 6; break;
    case 12: sink -= 8; case 13: sink *= 9; break; case 14: sink |= 3; case 15: sink &= 7; break;
  }
}
"""


def test_function_size_includes_its_unwind_entry_and_exception_table(tmp_path):
    path = build_binary(
        tmp_path, {"a.cpp": EXCEPTION_SOURCE}, CXX, "-O1", "-shared", "-fPIC", *NO_STDLIB_FLAGS
    )
    with path.open("rb") as file:
        entries = ELFFile(file).get_dwarf_info().EH_CFI_entries()
    fde_sizes = {bool(each.lsda_pointer): each["length"] + 4 for each in entries if isinstance(each, FDE)}
    result, except_table_size = scan_and_assert_sums(path), read_section_sizes(path)[".gcc_except_table"]
    careful_sizes, plain_sizes = (
        get_symbol_breakdown(result, "careful(int)"),
        get_symbol_breakdown(result, "plain(int)"),
    )
    assert (careful_sizes[".eh_frame"], careful_sizes[".gcc_except_table"]) == (
        fde_sizes[True],
        except_table_size,
    )
    del plain_sizes[".text"]
    linkage_sizes = {".dynsym": 24, ".dynstr": len("_Z5plaini") + 1, ".gnu.hash": 4}
    assert plain_sizes == {".eh_frame": fde_sizes[False], ".eh_frame_hdr": 8, **linkage_sizes}
    assert get_symbol_breakdown(result, "plain(int)", measure="file_size")[".symtab"] == 24
    import_sizes = get_symbol_breakdown(result, "risky(int)")
    assert (import_sizes[".plt"], import_sizes[".got.plt"], import_sizes[".rela.plt"]) == (16, 8, 24)


@pytest.mark.parametrize(
    "target", ["x86_64-linux", "i386-linux", "powerpc64-linux", "riscv64-linux", "mips-linux"]
)
def test_unwind_entries_in_an_object_follow_its_relocations(tmp_path, target):
    path = build_binary(
        tmp_path, {"a.cpp": EXCEPTION_SOURCE}, CXX, f"--target={target}", "-O1", "-c", "-funwind-tables"
    )
    result = scan_and_assert_sums(path)
    assert (
        get_symbol_breakdown(result, "careful(int)")[".gcc_except_table"]
        == read_section_sizes(path)[".gcc_except_table"]
    )
    assert (
        get_symbol_breakdown(result, "careful(int)")[".eh_frame"]
        > get_symbol_breakdown(result, "plain(int)")[".eh_frame"]
        >= 16
    )


@pytest.mark.parametrize("link_flags", [("-c",), ("-shared", "-fPIC", *NO_STDLIB_FLAGS)])
def test_arm_index_and_table_entries_are_attributed_to_their_function(tmp_path, link_flags):
    path = build_binary(
        tmp_path, {"a.cpp": EXCEPTION_SOURCE}, CXX, "--target=thumbv7-linux-gnueabi", "-O1", *link_flags
    )
    size_by_section = get_symbol_breakdown(scan_and_assert_sums(path), "careful(int)")
    assert (size_by_section[".ARM.exidx"], size_by_section[".ARM.extab"]) == (
        8,
        read_section_sizes(path)[".ARM.extab"],
    )


@pytest.mark.parametrize(
    ("target", "section", "entry_size"), [("x86_64-linux", ".rela.dyn", 24), ("i386-linux", ".rel.dyn", 8)]
)
def test_pointer_table_size_includes_its_relocations(tmp_path, target, section, entry_size):
    source = "static char c; void* many[500] = {[0 ... 499] = &c}; void* few[3] = {&c, &c, &c};"
    command = (CC, f"--target={target}", "-shared", "-fPIC", *NO_STDLIB_FLAGS)
    result = scan_and_assert_sums(build_binary(tmp_path, {"a.c": source}, *command))
    assert (get_symbol_breakdown(result, "many")[section], get_symbol_breakdown(result, "few")[section]) == (
        500 * entry_size,
        3 * entry_size,
    )
    relr_binary = build_binary(tmp_path, {"a.c": source}, *command, "-Wl,-z,pack-relative-relocs")
    assert (
        get_symbol_breakdown(scan_and_assert_sums(relr_binary), "many")[".relr.dyn"]
        == read_section_sizes(relr_binary)[".relr.dyn"]
    )


@pytest.mark.parametrize(
    "flags",
    [
        ("--target=x86_64-linux", "-fPIE", "-pie", *NO_STDLIB_FLAGS),
        ("--target=x86_64-linux", "-fno-pic", "-static", *NO_STDLIB_FLAGS),
        ("--target=x86_64-linux", "-c"),
        ("--target=aarch64-linux", "-fPIE", "-pie", *NO_STDLIB_FLAGS),
        ("--target=aarch64-linux", "-fPIE", "-pie", "-Wl,--no-relax", *NO_STDLIB_FLAGS),
        ("--target=riscv64-linux", "-fPIE", "-pie", *NO_STDLIB_FLAGS),
        ("--target=riscv32-none-elf", *NO_STDLIB_FLAGS),
        ("--target=thumbv6m-none-eabi", *NO_STDLIB_FLAGS),
        ("--target=thumbv7m-none-eabi", *NO_STDLIB_FLAGS),
        ("--target=armv7a-none-eabi", *NO_STDLIB_FLAGS),
        ("--target=s390x-linux", "-c"),
    ],
    ids=" ".join,
)
def test_strings_and_jump_tables_are_attributed_to_the_code_that_uses_them(tmp_path, flags):
    result = scan_and_assert_sums(build_binary(tmp_path, {"a.c": LITERAL_SOURCE}, CC, "-O1", *flags))
    assert get_symbol_breakdown(result, "greet", "kind")["literals"] == 40
    assert get_symbol_breakdown(result, "[shared literals]", "kind") == {
        "literals": len("said by two functions") + 1
    }
    assert (
        0
        <= get_symbol_breakdown(result, "names", "kind")["literals"] - len("the only name in the table.")
        < 4
    )
    if not re.search("thumb|arm", flags[0]):  # Arm jump tables are in .text
        assert get_symbol_breakdown(result, "_start", "kind")["literals"] >= 10
    assert not get_rows_by_name(result, "symbol", filter=r"section \.rodata")


def test_without_a_decoder_literals_remain_in_the_section_row(tmp_path):
    path = build_binary(
        tmp_path,
        {"a.c": LITERAL_SOURCE},
        CC,
        "-O1",
        "--target=powerpc-linux",
        "-fno-pic",
        "-static",
        *NO_STDLIB_FLAGS,
    )
    assert (
        get_rows_by_name(scan_and_assert_sums(path), "symbol")["[section .rodata]"].size
        == read_section_sizes(path)[".rodata"]
    )


def test_the_x86_decoder_finds_the_addresses_that_objdump_does():
    """The C++ runtime, and the maths library for its AVX, FMA and x87 code."""
    for name in ("libstdc++.so.6", "libm.so.6"):
        path = run_command("gcc", f"-print-file-name={name}").stdout.strip()
        with open(path, "rb") as file:
            text_section = ELFFile(file).get_section_by_name(".text")
            offset, address, size = (
                text_section["sh_offset"],
                text_section["sh_addr"],
                text_section["sh_size"],
            )
            file.seek(0)
            data = file.read()
        disassembly = run_command("objdump", "-d", "-j", ".text", "--no-show-raw-insn", path).stdout
        expected = [int(target, 16) for target in re.findall(r"\(%rip\).*# ([0-9a-f]+)", disassembly)]
        columns = (np.array([value]) for value in (offset, offset + size, address, machine_code.X86_64))
        _, actual, _ = machine_code.find_addresses(data, *columns, (0, 1 << 40), False, False)
        assert actual.tolist() == expected != []


DUPLICATE_SOURCE = """
extern "C" { volatile int sink; }
template <int N> volatile int slot;
#define KEEP __attribute__((noinline))
template <int N> KEEP void leaf(int n) { for (int i = 0; i < n; i++) sink = sink * 31 + i; }
template <int N> KEEP void caller(int n) { leaf<N>(n); leaf<N>(n + 4); sink = n; }
template <int N> KEEP void nearly(int n) { for (int i = 0; i < n; i++) slot<N> = slot<N> * 17 + i; }
template <int N> KEEP void calls_nearly(int n) { nearly<N>(n); sink = n + 9; }
template <int N> KEEP void differs(int n) { sink = n + N; }
template <int... N> void all(int n) { ((caller<N>(n), calls_nearly<N>(n), differs<N>(n)), ...); }
extern "C" void _start(int n) { all<1, 2, 3, 4, 5, 6, 7, 8>(n); }
"""


@pytest.mark.parametrize("target", ["x86_64-linux", "aarch64-linux", "thumbv7m-none-eabi", "riscv64-linux"])
def test_duplicate_size_equals_what_an_icf_link_folds(tmp_path, target):
    command = (CXX, f"--target={target}", "-Os", "-ffunction-sections", "-fno-pic", "-mno-outline")
    command += ("-mllvm", "-arm-global-merge=0", "-mllvm", "-aarch64-enable-global-merge=0")
    object_path = build_binary(tmp_path, {"a.cpp": DUPLICATE_SOURCE}, *command, "-w", "-c", output="a.o")
    run_command("ld.lld-19", object_path, "-o", tmp_path / "plain")
    log = run_command(
        "ld.lld-19", object_path, "--icf=all", "--print-icf-sections", "-o", tmp_path / "folded"
    ).stdout
    assert (
        sorted(re.findall(r"removing identical section .*\(\.text\._Z\d+([a-z_]+)", log))
        == ["caller"] * 7 + ["leaf"] * 7
    )
    for path in (tmp_path / "plain", object_path):
        template_rows = get_rows_by_name(scan_and_assert_sums(path), "template", waste=True)
        for name in ("leaf", "caller"):
            assert (
                template_rows[name].identical
                == template_rows[name].similar
                == pytest.approx(template_rows[name].size * 7 / 8, abs=8)
            )
        for name in ("nearly", "calls_nearly"):
            assert (template_rows[name].identical, template_rows[name].similar) == (
                0,
                pytest.approx(template_rows[name].size * 7 / 8, abs=8),
            )
        assert (template_rows["differs"].count, template_rows["differs"].similar) == (8, 0)
    if target == "x86_64-linux":
        saved_size = read_binutils_size(tmp_path / "plain") - read_binutils_size(tmp_path / "folded")
        total = scan_and_assert_sums(tmp_path / "plain").view(waste=True).total
        assert total.identical == pytest.approx(saved_size, rel=0.15)  # the link also drops their padding


def test_under_five_percent_of_googletest_is_unattributed(tmp_path):
    source_directory = "/usr/src/googletest/googletest"
    files = (f"{source_directory}/src/gtest-all.cc", f"{source_directory}/src/gtest_main.cc")
    run_command(
        CXX,
        "-O1",
        "-fuse-ld=lld",
        f"-I{source_directory}",
        f"-I{source_directory}/include",
        *files,
        "-o",
        tmp_path / "gtest",
    )
    result = scan_and_assert_sums(tmp_path / "gtest")
    assert sum_bracketed_rows(result) < 0.05 * result.size


def test_flatten_assigns_each_byte_to_the_latest_open_range():
    rng = np.random.default_rng(7)
    for range_count in range(60):
        starts = rng.integers(0, 50, range_count)
        ends = starts + rng.integers(0, 20, range_count)
        boundaries, owners = flatten_ranges(starts, ends, 60)
        expected = np.full(60, -1)
        for range_index in np.argsort(starts, kind="stable"):
            expected[starts[range_index] : ends[range_index]] = range_index
        assert np.repeat(owners, np.diff(boundaries, append=60)).tolist() == expected.tolist()
