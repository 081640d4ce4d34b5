"""Cycles, excessive counts, deep nesting and compression bombs in binaries, under resource limits."""

import itertools
import json
import shutil
import struct
import zlib

import pytest
import zstandard

import sizetool
from sizetool.binary.demangling.demanglers import demangle_with_limits
from sizetool.binary.demangling.names import demangle_symbol
from tests.fuzz import malformed_inputs
from tests.fuzz.malformed_inputs import (
    NOBITS,
    RELR,
    SPECIAL_FILE_FACTORIES,
    STRTAB,
    SYMTAB,
    pack_archive_member,
    pack_elf,
    pack_section_header,
    run_expecting_error,
    run_with_limits,
    scan_with_limits,
)
from tests.fuzz.names import (
    generate_pack_name,
    generate_pointer_name,
    generate_rust_tuple_name,
    generate_template_name,
)
from tests.support.commands import run_command, write_files
from tests.support.dwarf_samples import CLANG, GCC, build_sample
from tests.unit.binary.dwarf import test_malformed_input as dwarf

LONG_STRING_TABLE = b"\0" + b"x" * 500_000 + b"\0"
SYMBOL_TABLE = malformed_inputs.pack_symbol(1) * 20_000
OVERSIZED_INPUTS = {
    "sections": (pack_elf(b"", [], declared_count=1 << 40), "section table would end at"),
    "segments": (pack_elf(bytes(56 * 5000), [], segment_count=5000), "limit of 4,096"),
    "symbols": (pack_elf(b"", [pack_section_header(SYMTAB, 0, 24 << 32)]), "section 1 would end at"),
    "size": (pack_elf(b"", [pack_section_header(NOBITS, 0, 1 << 60, flags=2)]), "limit of 256 TiB"),
    "memory": (
        pack_elf(b"", [pack_section_header(NOBITS, 0, 1 << 48, flags=2)] * 40_000),
        "limit of 256 TiB",
    ),
    "one table many times": (
        pack_elf(SYMBOL_TABLE, [pack_section_header(SYMTAB, 0, len(SYMBOL_TABLE))] * 9000),
        "limit of 4 times",
    ),
    "one section name": (
        pack_elf(
            LONG_STRING_TABLE,
            [pack_section_header(STRTAB, 0, len(LONG_STRING_TABLE), name=1)]
            + [pack_section_header(0, 0, 0, name=1)] * 9000,
            name_table_index=1,
        ),
        "limit of 4 MiB",
    ),
    "one symbol name": (
        pack_elf(
            LONG_STRING_TABLE + SYMBOL_TABLE,
            [
                pack_section_header(STRTAB, 0, len(LONG_STRING_TABLE)),
                pack_section_header(SYMTAB, len(LONG_STRING_TABLE), len(SYMBOL_TABLE), link=1),
            ],
        ),
        "limit of 4 MiB",
    ),
    "relocations": (
        pack_elf(b"\xff" * (4 << 20), [pack_section_header(RELR, 0, 4 << 20, flags=2)]),
        "limit of one for each",
    ),
    "one member name": (
        b"!<arch>\n"
        + pack_archive_member(b"//", LONG_STRING_TABLE[1:-1])
        + pack_archive_member(b"/0") * 9000,
        "limit of 4,096",
    ),
    "member size": (b"!<arch>\n" + pack_archive_member(b"a.o", size=10**10 - 1), "is incomplete"),
    "one thin member": (malformed_inputs.pack_thin_archive(*["input"] * 9000), "over 16 times"),
}


@pytest.mark.parametrize("kind", OVERSIZED_INPUTS)
def test_an_excessive_count_is_rejected(kind, tmp_path):
    content, message = OVERSIZED_INPUTS[kind]
    assert message in run_expecting_error("scan", write_files(tmp_path, {"input": content}) / "input")


def test_a_thin_archive_skips_only_non_object_members(sample_binary, tmp_path):
    for name, create_file in SPECIAL_FILE_FACTORIES.items():
        create_file(tmp_path / name)
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(5 << 30)
    names = ["a.a", *SPECIAL_FILE_FACTORIES, "huge", "/proc/self/pagemap", "x" * 300, sample_binary]
    rows, notes = scan_with_limits(
        write_files(tmp_path, {"a.a": malformed_inputs.pack_thin_archive(*names)}) / "a.a", "member"
    )
    assert [row["name"] for row in rows if row["size"]] == [f"a.a({sample_binary})"]
    assert "a.a(a.a) is an archive within an archive" in notes
    assert notes.count("is not a regular file of at most 4 GiB") == 3
    assert len(notes.splitlines()) == len(names) - 1


@pytest.mark.parametrize("kind", [*SPECIAL_FILE_FACTORIES, "itself"])
@pytest.mark.parametrize("link", ["debuglink", "dwz", "dwo"])
def test_a_special_or_self_referential_debug_file_is_reported(link, kind, tmp_path):
    flags = ["-gsplit-dwarf"] if link == "dwo" else []
    app, debug_path = build_sample(tmp_path, GCC, "-g", *flags), tmp_path / "app-a.dwo"
    if link == "debuglink":
        run_command("objcopy", "--strip-debug", f"--add-gnu-debuglink={shutil.copy(app, debug_path)}", app)
    elif link == "dwz":
        run_command("dwz", "-m", debug_path, app, shutil.copy(app, tmp_path / "twin"))
    debug_path.unlink()
    shutil.copy(app, debug_path) if kind == "itself" else SPECIAL_FILE_FACTORIES[kind](debug_path)
    expected = {"debuglink": "has no debug info", "dwz": "needs the dwz file", "dwo": "app-a.dwo is missing"}
    assert expected[link] in scan_with_limits(app)[1]


@pytest.mark.parametrize(
    ("entries", "reason"),
    [
        (
            "loop: .byte 4; .long loop\n" + dwarf.format_inline_site("loop", dwarf.VALID_RANGE),
            "over the limit of 16 references",
        ),
        (".fill 3000000, 1, 6", "limit of 4,096 levels"),
    ],
)
def test_a_damaged_unit_is_named_and_the_others_are_read(entries, reason, tmp_path):
    good = dwarf.format_unit(
        "good",
        dwarf.LEAF_DIE + dwarf.format_inline_site("leaf", ".byte 7; .quad start + 40; .byte 8", "own"),
        offset=32,
    )
    rows, notes = scan_with_limits(
        dwarf.assemble_units(tmp_path, dwarf.format_unit("bad", entries), good), "inline"
    )
    assert {row["name"]: row["size"] for row in rows}["good::leaf"] == 8
    assert "the unit at 0x0 (bad) is damaged" in notes and reason in notes


def _write_compressed_section(app, name, method, size, compressed):
    """objcopy cannot mark a section as compressed, so the flag is set in its header."""
    write_files(app.parent, {"packed": struct.pack("<IIQQ", method, 0, size, 1) + compressed})
    run_command("llvm-objcopy-19", f"--update-section={name}=packed", app, cwd=app.parent)
    dwarf.mark_compressed(app, name)


@pytest.mark.parametrize("name", [".debug_info", ".debug_line", ".debug_str"])
@pytest.mark.parametrize("method", [1, 2], ids=["zlib", "zstd"])
def test_a_compression_bomb_skips_the_debug_info(name, method, sample_binary, tmp_path):
    zeros = bytes(64 << 20)
    size, compressed = (
        (len(zeros), zlib.compress(zeros)) if method == 1 else (4 << 30, zstandard.compress(zeros) * 64)
    )
    shutil.copy(sample_binary, tmp_path)
    _write_compressed_section(tmp_path / "app", name, method, size, compressed)
    assert "over 100 times the file's length" in scan_with_limits(tmp_path / "app")[1]


def test_units_sharing_a_large_dwo_file_reach_the_work_limit(tmp_path):
    app = build_sample(tmp_path, CLANG, "-g", "-gsplit-dwarf")
    _write_compressed_section(
        tmp_path / "app-a.dwo", ".debug_str.dwo", 2, 30 << 20, zstandard.compress(bytes(30 << 20))
    )
    run_command("llvm-objcopy-19", "--dump-section=.debug_info=info", app, cwd=tmp_path)
    write_files(tmp_path, {"info": (tmp_path / "info").read_bytes() * 4000})
    run_command("llvm-objcopy-19", "--update-section=.debug_info=info", app, cwd=tmp_path)
    assert "the rest of the debug info was not read" in scan_with_limits(app)[1]


EXPONENTIAL_NAMES = [
    generate_pointer_name(60),
    generate_template_name(30),
    generate_pack_name(12),
    generate_rust_tuple_name(60),
]


def test_exponential_and_deeply_nested_names_stay_mangled(tmp_path):
    names = [
        *EXPONENTIAL_NAMES,
        "_Z1f" + "P" * 2_000_000 + "i",
        "_Z1f" + "1aI" * 500_000 + "i" + "E" * 500_000,
    ]
    rows, _ = scan_with_limits(
        write_files(tmp_path, {"a": malformed_inputs.pack_function_library([*names, "_Z1gv"])}) / "a",
        "symbol",
    )
    assert {row["name"] for row in rows if row["size"]} == {*names, "g()"}


def test_many_exponential_names_are_scanned_within_the_cpu_limit(tmp_path):
    names = [*(generate_pointer_name(60).replace("1f", f"5f{index:04}") for index in range(2000)), "_Z1gv"]
    rows, _ = scan_with_limits(
        write_files(tmp_path, {"a": malformed_inputs.pack_function_library(names)}) / "a", "symbol"
    )
    assert {row["name"] for row in rows if row["size"]} == {"g()", *names[:-1]}


def test_a_long_name_with_linear_expansion_is_demangled():
    assert demangle_symbol("_Z1f1a" + "S_" * 200) == f"f({', '.join('a' * 201)})"
    assert demangle_symbol("_Z3000" + "x\n" * 1500 + "v") == "x\n" * 1500 + "()"
    assert demangle_symbol(generate_rust_tuple_name(1)) == "f::<(i32, i32), ((i32, i32), (i32, i32))>"


def test_long_plain_names_take_no_quadratic_time(tmp_path):
    source = f"f{'.1' * 200_000}.x: nop\n.data\n{'_' * 400_000}x: .byte 0\n"
    run_command("as", "a.s", "-o", "a.o", cwd=write_files(tmp_path, {"a.s": source}))
    assert sorted(
        len(row["name"]) for row in scan_with_limits(tmp_path / "a.o", "symbol")[0] if row["size"]
    ) == [
        400_001,
        400_003,
    ]


def test_statics_with_very_long_paths_are_distinguished(tmp_path):
    for name in "ab":
        write_files(tmp_path, {f"{name}.s": f'.file "{name}{"/x" * 100_000}"\nf: nop\n'})
        run_command("as", f"{name}.s", "-o", f"{name}.o", cwd=tmp_path)
    run_command("ld", "a.o", "b.o", "-o", "both", cwd=tmp_path)
    rows, _ = scan_with_limits(tmp_path / "both", "symbol")
    assert sorted(row["name"][:5] for row in rows if row["size"]) == ["f (a/", "f (b/"]


def test_a_rust_escape_puts_no_nul_in_a_name():
    assert demangle_symbol("_ZN7a$u00$b17h0123456789abcdefE") == "a$u00$b"


def test_demangling_attempts_are_bounded_for_inlined_names_and_aliases(tmp_path, monkeypatch):
    names = [generate_pointer_name(60).replace("1f", f"5f{index:04}") for index in range(2000)]
    source = "volatile int sink;\nvoid all();\n"
    for index, name in enumerate(names):
        source += f'inline void f{index}() asm("{name}");\n'
        source += f"__attribute__((always_inline)) inline void f{index}() {{ sink = {index}; }}\n"
        source += f'asm(".globl {name}v; {name}v = _Z3allv; .type {name}v, @function");\n'
    source += f"void all() {{ {' '.join(f'f{index}();' for index in range(2000))} }}\n"
    run_command("clang++-19", "-O1", "-g", "-c", "a.cc", cwd=write_files(tmp_path, {"a.cc": source}))
    attempts = itertools.count()

    def demangle_and_count(symbol):
        name = demangle_with_limits(symbol)
        assert name or next(attempts) < 60, "each attempt takes up to 2 s"
        return name

    monkeypatch.setattr("sizetool.binary.demangling.names.demangle_with_limits", demangle_and_count)
    result = sizetool.scan(tmp_path / "a.o")
    assert sum(row.sites for row in result.view("inline").rows) == 2000
    assert max(len(row.aliases) for row in result.view("symbol").rows) == 2000
    assert next(attempts) > 0


def test_two_long_chains_of_calls_that_differ_only_at_their_ends_take_no_quadratic_time(tmp_path):
    length, source = 20_000, ""
    for name, result in (("a", 1), ("b", 2), ("c", 1)):
        bodies = [*(f"call {name}{index + 1}; ret" for index in range(length)), f"mov ${result}, %eax; ret"]
        for index, body in enumerate(bodies):
            symbol = f"{name}{index}"
            source += f".type {symbol}, @function\n{symbol}: {body}\n.size {symbol}, . - {symbol}\n"
    run_command(
        "gcc", "-shared", "-nostdlib", "a.s", "-o", "a.so", cwd=write_files(tmp_path, {"a.s": source})
    )
    document = json.loads(
        run_with_limits("scan", tmp_path / "a.so", "--waste", "--format", "json", "-n", 1).stdout
    )
    assert document["total"]["identical"] == 6 * (length + 1)  # the third chain
