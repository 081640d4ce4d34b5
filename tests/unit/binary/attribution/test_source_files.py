"""The owner and file of lookup tables, anonymous data, LTO's statics, and units without debug info."""

import pytest

import sizetool
from tests.support.commands import run_command, write_files
from tests.support.scan_assertions import (
    CC,
    NO_STDLIB_FLAGS,
    assert_sums,
    build_binary,
    get_rows_by_name,
    get_symbol_breakdown,
)

STRING_COUNT, STRING_SIZE = 40, 100
STRINGS_SIZE = STRING_COUNT * STRING_SIZE
ARM_GCC = ("arm-none-eabi-gcc", "-mthumb", "-mcpu=cortex-m4")


def make_strings(prefix):
    """Return C literals of `STRING_SIZE` bytes each, including the NUL."""
    return [f'"{prefix}{index:0{STRING_SIZE - 1 - len(prefix)}}"' for index in range(STRING_COUNT)]


def make_initializer(prefix):
    return "{" + ",".join(make_strings(prefix)) + "}"


def make_switch(name, attributes=""):
    cases = "".join(f"case {index}: return {text};\n" for index, text in enumerate(make_strings(name)))
    return f"{attributes} const char* {name}(unsigned code) {{ switch (code) {{\n{cases}}} return 0; }}\n"


def scan_sizes(path, key="file", measure="size"):
    """Return the nonzero sizes by row, with paths relative to the directory of `path`."""
    view = sizetool.scan(path).view(key)
    assert_sums(view.whole, view.rows)
    sizes = {row.name.removeprefix(f"{path.parent}/"): getattr(row, measure) for row in view.rows}
    return {name: size for name, size in sizes.items() if size}


TABLE_SOURCES = {
    "text/switch.c": make_switch("get_label"),
    "text/array.c": f"static const char* const names[] = {make_initializer('name')};\n"
    "const char* get_name(unsigned index) { return names[index]; }\n",
    "text/local.c": "void consume(const char**);\n"
    f"void pass_words(void) {{ const char* words[] = {make_initializer('word')}; consume(words); }}\n",
    "text/compound.c": f"const char* const* units = (const char* const[]){make_initializer('unit')};\n",
    "start.c": "void consume(const char** words) { *words = 0; }\nvoid _start(void) {}\n",
}


@pytest.mark.parametrize(
    "command",
    [
        (CC, "-fPIE", "-pie", "-fuse-ld=lld", "-Wl,-z,pack-relative-relocs"),
        ("clang-14", "-fPIE", "-pie", "-fuse-ld=bfd"),
        (CC, "-fno-pic", "-static", "-fuse-ld=bfd"),
        (CC, "-fPIE", "-r", "-fuse-ld=lld"),
        (CC, "--target=aarch64-linux", "-fPIE", "-pie", "-fuse-ld=lld"),
        (CC, "--target=aarch64-linux", "-fPIE", "-r", "-fuse-ld=lld"),
        (CC, "--target=thumbv7m-none-eabi", "-fuse-ld=lld"),
        (CC, "--target=thumbv7-linux-gnueabi", "-fPIE", "-pie", "-fuse-ld=lld"),
        (CC, "--target=armv7-linux-gnueabi", "-fPIE", "-pie", "-fuse-ld=lld"),
        ("gcc", "-fPIE", "-pie"),
        ARM_GCC,
    ],
    ids=" ".join,
)
def test_tables_of_strings_count_for_their_user_and_file(tmp_path, command):
    files = TABLE_SOURCES | {
        "copy.c": "void memcpy(void) {} void __aeabi_memcpy8(void) {} void __aeabi_memcpy4(void) {}"
    }
    path = build_binary(tmp_path, files, *command, "-Os", "-g", "-w", "-nostdlib")
    file_sizes, symbol_sizes = scan_sizes(path), scan_sizes(path, "symbol")
    max_overhead = STRING_COUNT * (8 + 24) + 400  # a pointer and a relocation for each string, and the code
    symbol_sizes["get_name"] += symbol_sizes.pop("names", 0)
    for file, symbol in (
        ("switch", "get_label"),
        ("array", "get_name"),
        ("local", "pass_words"),
        ("compound", "units"),
    ):
        for size in (file_sizes[f"text/{file}.c"], symbol_sizes[symbol]):
            assert 4 * STRING_COUNT <= size - STRINGS_SIZE <= max_overhead, (file, symbol_sizes)


def test_integer_table_does_not_take_the_strings_after_it(tmp_path):
    offsets = ",".join(str(STRING_COUNT * 4 + 7 + 31 * index) for index in range(STRING_COUNT))
    files = {
        "a.c": f"static const int offsets[] = {{{offsets}}};\n"
        "int _start(int index) { return offsets[index]; }",
        "b.c": make_switch("get_label"),
    }
    path = build_binary(tmp_path, files, CC, "-Os", "-fPIE", "-pie", *NO_STDLIB_FLAGS)
    sizes = scan_sizes(path, "symbol")
    assert sizes["offsets"] == 4 * STRING_COUNT
    assert sizes["get_label"] > STRINGS_SIZE + 4 * STRING_COUNT


@pytest.mark.parametrize("compiler", ["gcc", CC])
def test_shared_literal_has_a_file_only_if_its_users_have_the_same(tmp_path, compiler):
    private_text, public_text = f'"{"p" * 2999}"', f'"{"q" * 4999}"'
    files = {
        "a.c": f"const char* first(void) {{ return {private_text}; }}\n"
        f"const char* second(int n) {{ return n ? {private_text} : {public_text}; }}",
        "b.c": f"const char* _start(void) {{ return {public_text}; }}",
    }
    path = build_binary(tmp_path, files, compiler, "-Os", "-g", "-nostdlib")
    for key in ("file", "function-file"):
        sizes = scan_sizes(path, key)
        assert (sizes["[shared literals]"], sizes["a.c"] // 1000, sizes["b.c"] // 1000) == (5000, 3, 0)


LTO_COMMANDS = [("gcc", "-flto"), ("gcc", "-flto", "-flto-partition=max"), (CC, "-flto", "-fuse-ld=lld")]
THIN_LTO_COMMANDS = [(CC, "-flto=thin", f"-fuse-ld={linker}") for linker in ("lld", "bfd")]


@pytest.mark.parametrize("command", [*LTO_COMMANDS, *THIN_LTO_COMMANDS], ids=" ".join)
def test_same_named_statics_stay_apart_under_lto(tmp_path, command):
    files = {
        f"{name}/driver.c": f"static volatile char queue[{size}];\n"
        f"__attribute__((noinline)) static int poll(int n, int step) {{\n"
        f"  static volatile char history[{2 * size}]; return history[n] + queue[n * step]; }}\n"
        f"int run_{name}(int n) {{ return poll(n, {size}) + poll(n + 1, {size}); }}"
        for name, size in (("can", 64), ("usb", 1024))
    }
    files["main.c"] = (
        "volatile char queue[32]; int run_can(int), run_usb(int);\n"
        "int main(int n, char** v) { return run_can(n) + run_usb(n) + queue[n]; }"
    )
    path = build_binary(tmp_path, files, *command, "-O2", "-g")
    ram_sizes = scan_sizes(path, measure="ram")
    assert [ram_sizes[name] for name in files] == [3 * 64, 3 * 1024, 32]
    rows = get_rows_by_name(sizetool.scan(path), "symbol")
    assert (rows["queue (can/driver.c)"].ram, rows["queue (usb/driver.c)"].ram) == (64, 1024)
    assert rows["poll (can/driver.c)"].path == str(tmp_path / "can/driver.c")
    assert rows["poll (usb/driver.c)"].path == str(tmp_path / "usb/driver.c")


def test_same_named_statics_stay_apart_in_lto_units_without_debug_info(tmp_path):
    """gcc describes such functions in the link-time unit, if any other unit has debug info."""
    files = {
        f"{name}.c": f"__attribute__((noinline)) static int poll(int n) {{ return n * {factor}; }}\n"
        f"int run_{name}(int n) {{ return poll(n) + 1; }}"
        for name, factor in (("can", 77), ("usb", 12345))
    }
    files["main.c"] = (
        "int run_can(int), run_usb(int); int main(int n, char** v) { return run_can(run_usb(n)); }"
    )
    write_files(tmp_path, files)
    run_command("gcc", "-O2", "-flto", "-c", "can.c", "usb.c", cwd=tmp_path)
    run_command("gcc", "-O2", "-flto", "-g", "main.c", "can.o", "usb.o", "-o", "app", cwd=tmp_path)
    rows = get_rows_by_name(sizetool.scan(tmp_path / "app"), "symbol")
    assert rows["poll (can.c)"].path == str(tmp_path / "can.c")
    assert rows["poll (usb.c)"].path == str(tmp_path / "usb.c")


@pytest.mark.parametrize("command", LTO_COMMANDS[::2], ids=" ".join)
def test_strings_that_lto_inlines_never_count_for_the_caller(tmp_path, command):
    files = {
        "labels.c": make_switch("get_label", "__attribute__((always_inline))")
        + f'int puts(const char*);\nvoid greet(void) {{ puts("{"g" * 9999}"); }}',
        "main.c": "const char* get_label(unsigned); void greet(void); int puts(const char*);\n"
        "int main(int n, char** v) { greet(); return puts(get_label(n)); }",
    }
    sizes = scan_sizes(build_binary(tmp_path, files, *command, "-O2", "-g", "-w"))
    assert sizes["main.c"] < 200
    # Only clang's debug info declares strings.
    assert ("[ambiguous file]" in sizes) == (command[0] == "gcc")
    assert sizes["labels.c"] + sizes.get("[ambiguous file]", 0) > STRINGS_SIZE + 10000


UNIT_WITHOUT_DEBUG_INFO = (
    "__attribute__((used)) static char state[3000] = {1};\nchar exported[500] = {1};\n"
    "__attribute__((used)) static char trailer[200] = {1};\n"
)


def test_unit_without_debug_info_is_not_confused_with_one_of_the_same_name(tmp_path):
    files = {
        "new/util.c": "static volatile char counters[70] = {1};\nint _start(int n) { return counters[n]; }",
        "old/util.c": UNIT_WITHOUT_DEBUG_INFO,
        "table.c": "char table[9000] = {1};",
    }
    write_files(tmp_path, files)
    run_command("gcc", "-c", "old/util.c", "table.c", cwd=tmp_path)
    # -g1 describes no static variable.
    run_command("gcc", "-g1", "-nostdlib", "new/util.c", "util.o", "table.o", "-o", "out", cwd=tmp_path)
    sizes = scan_sizes(tmp_path / "out", measure="ram")
    assert (sizes["new/util.c"], sizes["[no debug info]/util.c"], sizes["[no debug info]"]) == (
        70,
        3700,
        9000,
    )
    assert scan_sizes(tmp_path / "out", "dir", "ram")["[no debug info]"] == 12700


def test_each_symbol_of_an_archive_member_has_its_file(tmp_path):
    write_files(tmp_path, {"lib/util.c": UNIT_WITHOUT_DEBUG_INFO, "table.c": "char table[9000];"})
    run_command("gcc", "-c", "lib/util.c", "table.c", cwd=tmp_path)
    run_command("ar", "rc", "lib.a", "util.o", "table.o", cwd=tmp_path)
    sizes = scan_sizes(tmp_path / "lib.a", measure="ram")
    assert (sizes["[no debug info]/util.c"], sizes["[no debug info]/table.c"]) == (3700, 9000)


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_assembly_does_not_take_the_file_of_the_previous_object(tmp_path, linker):
    blob = '.data\n.type {0}, @object\n{0}: .fill {1}, 1, 1\n.size {0}, {1}\n.section .note.GNU-stack, ""\n'
    files = {
        "a.c": "static volatile char flags[10] = {1};\nint _start(int n) { return flags[n]; }",
        "unnamed.s": blob.format("font", 4000),
        "named.s": '.file "named.s"\n' + blob.format("logo", 600),
    }
    path = build_binary(tmp_path, files, "gcc", "-g", "-nostdlib", "-static", f"-fuse-ld={linker}")
    result = sizetool.scan(path)
    assert get_symbol_breakdown(result, "font", "file") == {"[no debug info]": 4000}
    assert get_symbol_breakdown(result, "logo", "file") == {"[no debug info]/named.s": 600}


def test_static_templates_of_two_files_are_two_families(tmp_path):
    files = {
        f"{name}.cpp": "template <int N> [[gnu::noinline]]\n"
        f"static int mix(int v) {{ return v * {factor} + N; }}\n"
        f"int run_{name}(int v) {{ return mix<1>(v) + mix<2>(v); }}"
        for name, factor in (("audio", 77), ("video", 91))
    }
    path = build_binary(tmp_path, files, "gcc", "-O1", "-g", "-shared", "-nostdlib")
    rows = get_rows_by_name(sizetool.scan(path), "template", filter="mix")
    assert {name: row.count for name, row in rows.items()} == {"mix (audio.cpp)": 2, "mix (video.cpp)": 2}


def test_initializer_that_starts_with_printable_bytes_is_not_cut_like_a_string(tmp_path):
    values = ",".join(str(0x414243 + 77 * index) for index in range(500))
    source = f"void consume(int*);\nvoid _start(void) {{ int colors[] = {{{values}}}; consume(colors); }}"
    path = build_binary(tmp_path, {"a.c": source}, CC, "-Os", "-shared", "-fPIC", *NO_STDLIB_FLAGS)
    assert get_symbol_breakdown(sizetool.scan(path), "_start")[".rodata"] == 4 * 500
