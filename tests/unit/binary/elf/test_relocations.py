"""CREL and the DIFF relocations, checked against llvm-readelf and against the same code without them."""

import re

import pytest

import sizetool
from sizetool.binary.elf.crel import decode_crel_section
from sizetool.binary.elf.image import SHT, read_elf
from tests.support.commands import run_command, write_files
from tests.support.dwarf_samples import read_sample_debug_info, summarize_debug_info

SOURCE = """\
extern int log_text(const char *);
extern char buffer[];
const char *const names[] = {"alpha", "beta", buffer - 70000, buffer + 3};
static inline int report(int code) { log_text("failed"); return log_text(names[code]); }
int check_low(int value) { return value < 3 ? report(value) : value; }
int check_high(int value) { return value > 9 ? report(value - 9) + 1 : log_text("in range"); }
"""
CREL_FLAG = "-Wa,--crel,--allow-experimental-crel"


def compile_object(directory, compiler, *flags, output="unit.o"):
    write_files(directory, {"unit.c": SOURCE})
    run_command(compiler, "-O2", "-c", "unit.c", "-o", output, *flags, cwd=directory)
    return directory / output


@pytest.mark.parametrize("target", ["x86_64", "i386", "riscv64", "powerpc64"])
def test_crel_matches_llvm_readelf_and_rela(tmp_path, target):
    flags = ["-g", f"--target={target}-linux"]
    path = compile_object(tmp_path, "clang-19", *flags, CREL_FLAG, output="crel.o")
    elf_file = read_elf(path)
    word_bits = 8 * elf_file.reader.word_size
    actual = [
        (offset, symbol << (32 if word_bits == 64 else 8) | relocation_type, addend)
        for index in elf_file.find_sections_by_type(SHT.CREL)
        for offset, symbol, relocation_type, addend, _ in decode_crel_section(elf_file, index)[0].T.tolist()
    ]
    rows = re.findall(
        r"(?m)^(\w+) +(\w+) +R_.*?(-?) (\w+)$", run_command("llvm-readelf-19", "-r", path).stdout
    )
    assert len(rows) > 20
    assert actual == [
        (int(offset, 16), int(info, 16), int(sign + addend, 16)) for offset, info, sign, addend in rows
    ]
    plain_path = compile_object(tmp_path, "clang-19", *flags)
    assert summarize_debug_info(read_sample_debug_info(path)) == summarize_debug_info(
        read_sample_debug_info(plain_path)
    )


def test_crel_entries_and_their_targets_count_for_the_referring_symbol(tmp_path):
    crel_path = compile_object(tmp_path, "clang-19", CREL_FLAG, output="crel.o")
    crel_rows, rela_rows = (
        {row.name: row for row in sizetool.scan(path).view("symbol").rows if row.name[0] != "["}
        for path in (crel_path, compile_object(tmp_path, "clang-19"))
    )
    assert {name: row.size for name, row in crel_rows.items()} == {
        name: row.size for name, row in rela_rows.items()
    }
    elf_file = read_elf(crel_path)
    table_size = elf_file.sections["size"][elf_file.section_names.index(".crel.data.rel.ro")]
    assert crel_rows["names"].file_size - rela_rows["names"].file_size == table_size - 4 * 24


@pytest.mark.parametrize("content", [b"\xfc\xff\xff\x7f", b"\x0c\x07" + b"\x80" * 12, b"\x14\x07\x01"])
def test_invalid_crel_section_is_an_input_error(tmp_path, content):
    path = compile_object(tmp_path, "clang-19", CREL_FLAG)
    elf_file, data = read_elf(path), bytearray(path.read_bytes())
    offset, size = elf_file.sections[["offset", "size"]][elf_file.section_names.index(".crel.text")].tolist()
    data[offset : offset + size] = content.ljust(size, b"\x80")[:size]
    (tmp_path / "invalid.o").write_bytes(data)
    with pytest.raises(sizetool.InputError, match=r"CREL section \.crel\.text is truncated"):
        sizetool.scan(tmp_path / "invalid.o")


@pytest.mark.parametrize(
    ("compiler", "flags"), [("avr-gcc", ["-mmcu=atmega328p", "-mrelax"]), ("xtensa-lx106-elf-gcc", [])]
)
def test_diff_relocations_give_the_same_debug_info_as_the_linker(tmp_path, compiler, flags):
    path = compile_object(tmp_path, compiler, "-gdwarf", *flags)
    assert re.search(r"R_(AVR|XTENSA)_P?DIFF", run_command("readelf", "-r", path).stdout)
    linker_flags = ["--no-relax", "--unresolved-symbols=ignore-all", "-Ttext=0x100"]
    run_command(compiler.replace("gcc", "ld"), *linker_flags, path, "-o", tmp_path / "linked")
    actual, expected = (
        summarize_debug_info(read_sample_debug_info(each)) for each in (path, tmp_path / "linked")
    )
    assert actual == expected
    assert ("report", "unit.c", 4) in actual["definitions"]
