"""Input types: other architectures, firmware, archives, multiple files, and non-ELF files."""

import contextlib
import random
import re

import pytest

import sizetool as api
from sizetool.binary.elf.image import measure_size
from sizetool.binary.load import read_inline_tree
from tests.support.commands import read_binutils_size, run_command, run_sizetool, write_files
from tests.support.scan_assertions import (
    CC,
    NO_STDLIB_FLAGS,
    build_binary,
    get_rows_by_name,
    get_symbol_breakdown,
    read_section_sizes,
    read_symbol_sizes,
    scan_and_assert_sums,
)

PROGRAM_SOURCE = "char table[300] = {1}; int _start(int n) { return table[n] * n; }"
FIRMWARE_FILES = {
    "link.ld": """
    MEMORY { FLASH (rx) : ORIGIN = START, LENGTH = 64K  RAM (rwx) : ORIGIN = 0x20000000, LENGTH = 16K }
    SECTIONS {
      .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) . = ALIGN(4); _etext = .; } > FLASH
      .init_array : { KEEP(*(.init_array)) } > FLASH
      .data : { _sdata = .; *(.data*) *(.ramfunc) . = ALIGN(4); _edata = .; } > RAM AT > FLASH
      .bss : { _sbss = .; *(.bss*) *(COMMON) _ebss = .; } > RAM
      .stack (NOLOAD) : { . += 1024; } > RAM
    }
    """,
    "main.c": """
    char settings[200] = {1}, buffer[3000];
    const char font[500] = {1};
    const char* volatile said;
    __attribute__((section(".ramfunc"), noipa)) int erase(int n) { return n * 3; }
    __attribute__((constructor)) void setup(void) { said = "a message that lives in flash"; }
    void _start(int n) { buffer[n] = settings[n] + font[erase(n)]; }
    """,
}


@pytest.mark.parametrize(
    "target", ["i386-linux", "powerpc-linux", "powerpc64-linux", "mips64el-linux", "aarch64_be-linux"]
)
@pytest.mark.parametrize("link_flags", [("-c",), ("-shared", "-fPIC", *NO_STDLIB_FLAGS)])
def test_each_elf_class_and_byte_order_is_read(tmp_path, target, link_flags):
    path = build_binary(tmp_path, {"a.c": PROGRAM_SOURCE}, CC, f"--target={target}", "-O1", "-g", *link_flags)
    result = scan_and_assert_sums(path)
    assert get_symbol_breakdown(result, "table")[".data"] == 300
    assert get_symbol_breakdown(result, "_start")[".text"] == read_symbol_sizes(path)["_start"]
    assert measure_size(path) == read_binutils_size(path)


@pytest.mark.parametrize("origin", ["0x08000000", "0"])
def test_flash_and_ram_follow_the_segments(tmp_path, origin):
    files = {name: text.replace("START", origin) for name, text in FIRMWARE_FILES.items()}
    path = build_binary(
        tmp_path,
        files,
        "arm-none-eabi-gcc",
        "-mcpu=cortex-m4",
        "-mthumb",
        "-Os",
        "-g",
        "-nostdlib",
        "-Tlink.ld",
    )
    result, sections, erase_size = (
        scan_and_assert_sums(path),
        read_section_sizes(path),
        read_symbol_sizes(path)["erase"],
    )
    actual_sizes = {name: (row.size, row.ram) for name, row in get_rows_by_name(result, "symbol").items()}
    assert [actual_sizes[name] for name in ("settings", "buffer", "font")] == [
        (200, 200),
        (0, 3000),
        (500, 0),
    ]
    assert actual_sizes["erase"] == (erase_size, erase_size)
    assert not {"_etext", "_sdata", "_edata", "_sbss"} & actual_sizes.keys()
    assert get_symbol_breakdown(result, "setup", "kind")["literals"] >= 30
    assert result.ram == sections[".data"] + sections[".bss"] + 1024
    run_command("arm-none-eabi-objcopy", "-O", "binary", path, tmp_path / "flash.bin")
    assert result.size == (tmp_path / "flash.bin").stat().st_size
    assert re.search(r"flash +% +RAM", run_sizetool("scan", path).stdout)


def test_extended_section_count_is_read(tmp_path):
    source = "".join(f'.section .t{n},"ax"\nf{n}: .byte 1, 2\n.size f{n}, 2\n' for n in range(65_400))
    path = build_binary(tmp_path, {"a.s": source}, "as")
    result = api.scan(path)
    assert (result.size, result.file_size) == (2 * 65_400, path.stat().st_size)
    view = result.view("section", "symbol", filter="^f653[0-9][0-9]$")
    assert {row.name: row.children[0].name for row in view.rows if row.size} == {
        f".t{n}": f"f{n}" for n in range(65_300, 65_400)
    }


def test_a_file_without_section_headers_is_read_from_its_segments(tmp_path):
    path = build_binary(tmp_path, {"a.c": PROGRAM_SOURCE}, CC, "-O1", "-shared", "-fPIC", *NO_STDLIB_FLAGS)
    run_command("llvm-objcopy-19", "--strip-sections", path, tmp_path / "bare")
    size = measure_size(tmp_path / "bare")
    # Without section headers, the padding between sections is counted too.
    assert 0 <= size - read_binutils_size(path) < 64
    result = scan_and_assert_sums(tmp_path / "bare", size=size)
    assert get_symbol_breakdown(result, "table", "kind")["data"] == 300
    assert get_symbol_breakdown(result, "_start", "kind")["code"] == read_symbol_sizes(path)["_start"]


@pytest.fixture(scope="module")
def object_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("objects")
    for name, length in (("x/util.o", 100), ("y/util.o", 200), ("a_name_longer_than_sixteen.o", 301)):
        source = f"static char local[{length}] = {{1}}; char* get{length}(void) {{ return local; }}"
        build_binary(directory, {name.replace(".o", ".c"): source}, CC, "-g", "-c", output=name)
    build_binary(directory, {"lto.c": "int f(void) { return 1; }"}, CC, "-flto", "-c", output="lto.o")
    return directory


@pytest.mark.parametrize("format_flag", ["--format=gnu", "--format=bsd", "--thin"])
def test_archives_are_read_member_by_member(object_directory, format_flag, caplog):
    names = ["x/util.o", "lto.o", "y/util.o", "a_name_longer_than_sixteen.o"]
    archive = object_directory / f"lib{format_flag[-3:]}.a"
    run_command("llvm-ar-19", "qc", format_flag, archive.name, *names, cwd=object_directory)
    sizes = [0 if name == "lto.o" else read_binutils_size(object_directory / name) for name in names]
    external_size = (
        sum((object_directory / name).stat().st_size for name in names) if format_flag == "--thin" else 0
    )
    result = scan_and_assert_sums(archive, size=sum(sizes), file_size=archive.stat().st_size + external_size)
    labels = names if format_flag == "--thin" else ["util.o", "lto.o", "util.o #2", names[3]]
    expected = {f"{archive.name}({label})": size for label, size in zip(labels, sizes, strict=True)}
    assert {name: row.size for name, row in get_rows_by_name(result, "member").items()} == {
        archive.name: 0,
        **expected,
    }
    assert f"{archive.name}(lto.o) is LLVM bitcode" in caplog.text
    assert get_symbol_breakdown(result, "local (y/util.c)", "file") == {
        str(object_directory / "y/util.c"): 200
    }
    assert set(get_symbol_breakdown(result, "get301", "unit")) == {
        str(object_directory / "a_name_longer_than_sixteen.c")
    }


def test_a_thin_archive_names_its_missing_member_and_an_empty_one_is_read(object_directory, tmp_path, caplog):
    (tmp_path / "gone.o").write_bytes((object_directory / "x/util.o").read_bytes())
    run_command("ar", "qcT", "thin.a", "gone.o", cwd=tmp_path)
    (tmp_path / "gone.o").unlink()
    scan_and_assert_sums(tmp_path / "thin.a", size=0)
    assert "thin.a(gone.o) is left out" in caplog.text
    scan_and_assert_sums(write_files(tmp_path, {"empty.a": "!<arch>\n"}) / "empty.a", size=0)


def test_several_files_are_scanned_as_members(app_binary, app_scan, object_directory, tmp_path):
    library = build_binary(tmp_path, {"a.c": PROGRAM_SOURCE}, CC, "-g", "-shared", "-fPIC", *NO_STDLIB_FLAGS)
    paths = (library, object_directory / "x/util.o", app_binary)
    members = get_rows_by_name(scan_and_assert_sums(*paths), "member", "file")
    assert {name: row.size for name, row in members.items()} == {
        path.name: read_binutils_size(path) for path in paths
    }
    for name, single_scan in (("app", app_scan), ("out", scan_and_assert_sums(library))):
        assert {row.name: row.size for row in members[name].children} == {
            n: r.size for n, r in get_rows_by_name(single_scan, "file").items()
        }


def test_emitted_relocations_do_not_change_sizes(app_binary, app_scan, tmp_path):
    path = build_binary(tmp_path, {"a.c": PROGRAM_SOURCE}, CC, "-O1", "-static", *NO_STDLIB_FLAGS)
    emit_relocs_binary = build_binary(
        tmp_path,
        {"a.c": PROGRAM_SOURCE},
        CC,
        "-O1",
        "-static",
        "-Wl,--emit-relocs",
        *NO_STDLIB_FLAGS,
        output="kept",
    )
    assert get_symbol_breakdown(scan_and_assert_sums(emit_relocs_binary), "_start") == get_symbol_breakdown(
        scan_and_assert_sums(path), "_start"
    )


def test_read_inlines_gives_the_snapshots_tree(app_binary, app_scan):
    assert (
        read_inline_tree(app_binary).exclusive.tolist() == app_scan.snapshot.inlines.exclusive.tolist() != []
    )


@pytest.mark.parametrize(
    ("flags_or_content", "description"),
    [
        (("--target=x86_64-apple-darwin", "-c"), "a Mach-O file"),
        (("--target=x86_64-windows-msvc", "-c"), "a Windows COFF object"),
        (
            ("--target=x86_64-windows-msvc", "-Wl,-entry:_start,-subsystem:console", *NO_STDLIB_FLAGS),
            "a Windows PE file",
        ),
        (("--target=wasm32", "-c"), "a WebAssembly module"),
        (("-flto", "-c"), "LLVM bitcode"),
        (b"/* GNU ld script */\nGROUP ( libc.so.6 )\n", "a linker script"),
        (b"", "empty"),
        (b"int main() {}\n", "a text file"),
        (b"\x7fELF\x02\x01", "a cut or damaged ELF file"),
        (b"!<arch>\nshort", "a cut or damaged archive"),
    ],
)
def test_non_elf_file_type_is_named_in_the_error(tmp_path, flags_or_content, description):
    if isinstance(flags_or_content, bytes):
        write_files(tmp_path, {"libx.so": flags_or_content})
    else:
        build_binary(tmp_path, {"a.c": PROGRAM_SOURCE}, CC, *flags_or_content, output="libx.so")
    with pytest.raises(api.InputError, match=f"libx.so is {description}"):
        api.scan(tmp_path / "libx.so")


def test_bad_input_exits_with_2(app_binary, tmp_path):
    write_files(tmp_path, {"cut": app_binary.read_bytes()[:5000]})
    run_command("objcopy", "--only-keep-debug", app_binary, tmp_path / "debug")
    messages = {"cut": "is a cut or damaged ELF", ".": "is a directory", "gone": "does not exist"}
    for name, description in {**messages, "debug": "is a separate debug file"}.items():
        assert description in run_sizetool("scan", tmp_path / name, status=2).stderr


@pytest.mark.parametrize("link_flags", [("-c",), ("-shared", "-fPIC", *NO_STDLIB_FLAGS)])
def test_corrupt_file_sums_to_its_size_or_is_rejected(tmp_path, link_flags):
    source = 'void g(const char*); void f() { try { g("some text"); } catch (int) {} } void (*p)() = f;'
    original, rng = (
        build_binary(tmp_path, {"a.cpp": source}, CC, "-O1", *link_flags).read_bytes(),
        random.Random(3),
    )
    for _ in range(60):
        corrupted = bytearray(original)
        for _ in range(12):
            corrupted[rng.randrange(len(original))] = rng.choice((0, 1, 0x7F, 0xFF, rng.randrange(256)))
        write_files(tmp_path, {"damaged": bytes(corrupted)})
        with contextlib.suppress(api.InputError):
            view = api.scan(tmp_path / "damaged").view("section", "symbol")
            assert view.total.file_size == len(original)
