"""Files that hold symbols apart from their code: MiniDebugInfo, and debug-only files."""

import lzma

import pytest

import sizetool
from tests.support.commands import read_binutils_size, run_command, write_files

SOURCE = """\
static __attribute__((noipa)) int mix_bits(int value) { return value * 31 ^ value >> 3; }
int hash_value(int value) { return mix_bits(value) + mix_bits(value + 1); }
"""


@pytest.fixture(scope="module")
def build_directory(tmp_path_factory):
    directory = write_files(
        tmp_path_factory.mktemp("build"), {"hash.c": SOURCE, "data.c": "int table[9] = {1};"}
    )
    for command in (
        "gcc -O2 -shared -fPIC hash.c -o plain.so",
        "gcc -O2 -shared -fPIC -g -gsplit-dwarf hash.c -o split.so",
        "gcc -c data.c",
        "objcopy --only-keep-debug plain.so plain.debug",
        "objcopy -S --keep-symbol=mix_bits plain.debug mini",
    ):
        run_command(*command.split(), cwd=directory)
    return directory


def embed_mini_debug_info(build_directory, directory, content):
    write_files(directory, {"mini.xz": content})
    arguments = ["-S", "--add-section=.gnu_debugdata=mini.xz", build_directory / "plain.so", "shipped.so"]
    run_command("objcopy", *arguments, cwd=directory)
    return directory / "shipped.so"


def read_sizes(path):
    return {row.name: row.size for row in sizetool.scan(path).view("symbol").rows}


def test_mini_debug_info_is_merged_with_dynamic_symbols(build_directory, tmp_path):
    path = embed_mini_debug_info(
        build_directory, tmp_path, lzma.compress((build_directory / "mini").read_bytes(), preset=0)
    )
    actual, expected = read_sizes(path), read_sizes(build_directory / "plain.so")
    assert (actual["mix_bits"], actual["hash_value"]) == (expected["mix_bits"], expected["hash_value"])
    result = sizetool.scan(path)
    assert (result.size, result.file_size) == (read_binutils_size(path), path.stat().st_size)
    assert not any("stripped" in note for note in result.snapshot.notes)


@pytest.mark.parametrize(
    ("create_content", "reason"),
    [
        (lambda: b"no xz stream is here", "does not decompress"),
        (lambda: lzma.compress(bytes(100), preset=0)[:-20], "is truncated"),
        (lambda: lzma.compress(bytes(5 << 20), preset=0), "over the limit"),
        (lambda: lzma.compress(b"text", preset=0), "valid ELF"),
    ],
)
def test_unusable_mini_debug_info_is_reported(build_directory, tmp_path, create_content, reason):
    result = sizetool.scan(embed_mini_debug_info(build_directory, tmp_path, create_content()))
    assert "hash_value" in {row.name for row in result.view("symbol").rows}
    assert any(".gnu_debugdata" in note and reason in note for note in result.snapshot.notes)


@pytest.mark.parametrize(
    "command",
    [
        "objcopy --only-keep-debug plain.so {}",
        "objcopy --only-keep-debug --compress-debug-sections=zlib-gnu split.so {}",
        "objcopy --only-keep-debug data.o {}",
        "llvm-objcopy-19 --only-keep-debug plain.so {}",
        "eu-strip -f {} -o {}.stripped split.so",
        "cp split.so-hash.dwo {}",
        "llvm-dwp-19 split.so-hash.dwo -o {}",
        "ar rc {} plain.debug",
    ],
)
def test_debug_only_file_is_refused(build_directory, tmp_path, command):
    run_command(*command.replace("{}", str(tmp_path / "output")).split(), cwd=build_directory)
    with pytest.raises(sizetool.InputError, match="separate debug file"):
        sizetool.scan(tmp_path / "output")


@pytest.mark.parametrize(
    "sections",
    [
        ".bss : { *(.bss) } /DISCARD/ : { *(.text .eh_frame .rodata .note*) }",
        ".shared (NOLOAD) : { *(.rodata) } .bss : { *(.bss) } /DISCARD/ : { *(.text .eh_frame .note*) }",
        ".rodata : { *(.rodata) } .text (NOLOAD) : { *(.text) } .bss : { *(.bss) }",
    ],
)
def test_binary_with_bss_and_noload_sections_is_accepted(tmp_path, sections):
    source = "char pool[4096]; const int version = 3; int get_version(void) { return version; }"
    write_files(tmp_path, {"pool.c": source, "link.ld": f"SECTIONS {{ {sections} }}"})
    run_command(
        "gcc",
        "-g",
        "-nostdlib",
        "-static",
        "-Wl,--build-id=none",
        "-Tlink.ld",
        "pool.c",
        "-o",
        "app",
        cwd=tmp_path,
    )
    rows = sizetool.scan(tmp_path / "app").view("symbol").rows
    assert {row.name: row.vm_size for row in rows}["pool"] == 4096
