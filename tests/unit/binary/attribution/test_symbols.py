"""Symbol table edge cases. Each test builds an input that has one."""

import pytest

from tests.support.commands import run_command
from tests.support.scan_assertions import (
    CC,
    CXX,
    NO_STDLIB_FLAGS,
    build_binary,
    get_rows_by_name,
    get_symbol_breakdown,
    read_section_sizes,
    read_symbol_sizes,
    scan_and_assert_sums,
)

LOOP_BODY = "{ int s = 0; for (int i = 0; i < n; i++) s += i * n ^ s; return s; }"


def test_aliases_are_counted_once_under_one_name(tmp_path):
    source = f"""
    int __impl(int n) {LOOP_BODY}
    int zeta(int) __attribute__((alias("__impl")));
    int alpha(int) __attribute__((weak, alias("__impl")));
    """
    path = build_binary(tmp_path, {"a.c": source}, CC, "-O1", "-shared", "-fPIC", *NO_STDLIB_FLAGS)
    result = scan_and_assert_sums(path)
    symbol_rows = get_rows_by_name(result, "symbol")
    assert symbol_rows["zeta"].aliases == ("__impl", "alpha")
    assert not {"alpha", "__impl"} & symbol_rows.keys()
    size_by_section = get_symbol_breakdown(result, "zeta")
    assert (size_by_section[".text"], size_by_section[".dynsym"]) == (read_symbol_sizes(path)["zeta"], 3 * 24)


@pytest.mark.parametrize("compiler", [CXX, "g++"])
def test_constructor_variants_are_one_copy(tmp_path, compiler):
    source = "struct A { A(); virtual ~A(); int x; }; A::A() : x(3) {} A::~A() {}"
    path = build_binary(tmp_path, {"a.cpp": source}, compiler, "-O1", "-c")
    result, sizes = scan_and_assert_sums(path), read_symbol_sizes(path)
    assert get_symbol_breakdown(result, "A::A()")[".text"] == sizes["_ZN1AC1Ev"]
    assert get_rows_by_name(result, "symbol")["A::A()"].aliases == ("_ZN1AC2Ev",)
    assert get_symbol_breakdown(result, "A::~A()")[".text"] == sizes["_ZN1AD0Ev"] + sizes["_ZN1AD2Ev"]
    assert get_rows_by_name(result, "template")["A::~A"].count == 1


def test_folded_functions_have_the_same_primary_name_in_any_link_order(tmp_path):
    files = {"b.c": f"int beta(int n) {LOOP_BODY}", "a.c": f"int alpha(int n) {LOOP_BODY}"}
    for ordered_files in (files, dict(reversed(files.items()))):
        path = build_binary(
            tmp_path,
            ordered_files,
            CC,
            "-O1",
            "-ffunction-sections",
            "-Wl,--icf=all,-e,beta",
            *NO_STDLIB_FLAGS,
        )
        result = scan_and_assert_sums(path)
        assert get_rows_by_name(result, "symbol")["alpha"].aliases == ("beta",)
        assert get_symbol_breakdown(result, "alpha")[".text"] == read_section_sizes(path)[".text"]


@pytest.mark.parametrize(
    "target", ["thumbv7m-none-eabi", "armv7a-none-eabi", "aarch64-none-elf", "riscv32-none-elf"]
)
def test_mapping_symbols_have_no_size_and_only_thumb_functions_lose_their_low_bit(tmp_path, target):
    source = f"""
    char even = 1, odd = 2, rest[2] = {{3}};
    double scale(double* p) {{ *p = 1.2345; return *p; }}
    int _start(int n) {LOOP_BODY}
    """
    flags = ("-O1", "-g", "-mno-relax" if "riscv" in target else "-O1", "-Wl,--discard-none")
    path = build_binary(tmp_path, {"a.c": source}, CC, f"--target={target}", *flags, *NO_STDLIB_FLAGS)
    assert "$" in run_command("llvm-readelf-19", "-s", path).stdout
    result, sizes = scan_and_assert_sums(path), read_symbol_sizes(path)
    assert {name for name in get_rows_by_name(result, "symbol") if name[0] != "["} == {
        "even",
        "odd",
        "rest",
        "scale",
        "_start",
    }
    for name in ("even", "odd", "rest"):
        assert sum(get_symbol_breakdown(result, name).values()) == sizes[name]
    for name in ("scale", "_start"):
        assert get_symbol_breakdown(result, name)[".text"] == sizes[name]
        assert "[no debug info]" not in get_symbol_breakdown(result, name, "function-file")
    assert "[section .text]" not in get_rows_by_name(result, "symbol")


@pytest.mark.parametrize("link_flags", [("-c",), NO_STDLIB_FLAGS])
def test_only_missing_sizes_are_inferred_and_only_within_the_section(tmp_path, link_flags):
    source = """
    .text
    .globl _start
    _start: .fill 10, 1, 0xc3
    sized: .fill 3, 1, 0xc3
    label: .fill 4, 1, 0xc3
    .size sized, 7
    .fill 40, 1, 0xc3
    last: .fill 5, 1, 0xc3
    at_the_end:
    .section .more, "ax"
    .fill 100, 1, 0xc3
    .data
    table: .fill 24, 1, 1
    """
    symbol_rows = get_rows_by_name(
        scan_and_assert_sums(build_binary(tmp_path, {"a.s": source}, CC, *link_flags)), "symbol"
    )
    sizes = {name: row.size for name, row in symbol_rows.items()}
    assert [sizes[name] for name in ("_start", "sized", "last", "table")] == [10, 7, 5, 24]
    assert (sizes["[section .text]"], sizes["[section .more]"]) == (40, 100)
    assert not {"label", "at_the_end"} & sizes.keys()


def test_nested_symbol_is_subtracted_from_the_outer_symbol(tmp_path):
    source = ".data\nouter: .zero 8\ninner: .zero 4\n.size inner, 4\n.zero 8\n.size outer, 20\n"
    symbol_rows = get_rows_by_name(
        scan_and_assert_sums(build_binary(tmp_path, {"a.s": source}, CC, "-c")), "symbol"
    )
    assert (symbol_rows["outer"].size, symbol_rows["inner"].size) == (16, 4)


@pytest.mark.parametrize("flags", [("-c", "-fcommon"), ("-fuse-ld=lld",), ("-fuse-ld=bfd",)])
def test_thread_local_bss_and_common_variables_have_file_and_vm_sizes(tmp_path, flags):
    source = """
    __thread char zeroed_tls[4096];
    __thread char filled_tls[100] = {1};
    char common[5000], second[16];
    char filled[300] = {1};
    const char* const after_tls[2] = {filled, common};
    int main(void) { return zeroed_tls[1] + filled_tls[1]; }
    """
    result = scan_and_assert_sums(build_binary(tmp_path, {"a.c": source}, "gcc", "-g", *flags))
    symbol_rows = get_rows_by_name(result, "symbol")
    expected = {"zeroed_tls": (0, 4096), "filled_tls": (100, 100), "common": (0, 5000), "filled": (300, 300)}
    assert {name: (symbol_rows[name].size, symbol_rows[name].vm_size) for name in expected} == expected
    assert (
        sum(get_symbol_breakdown(result, "after_tls", "kind").get(kind, 0) for kind in ("data", "literals"))
        == 16
    )
    if "-c" not in flags:
        assert list(get_symbol_breakdown(result, "zeroed_tls", "file", "vm_size")) == [str(tmp_path / "a.c")]


@pytest.mark.parametrize("flags", [(), ("-g",)])
def test_statics_with_the_same_name_have_separate_rows(tmp_path, flags):
    def generate_source(name, length):
        return f"static char helper[{length}] = {{1}}; char* {name}(void) {{ return helper; }}"

    files = {
        "a.c": generate_source("a", 100),
        "x/b.c": generate_source("b", 200),
        "y/b.c": generate_source("c", 300),
    }
    files["main.c"] = "char helper[400] = {1}; int main(void) {}"
    result = scan_and_assert_sums(build_binary(tmp_path, files, CC, *flags))
    second_label, third_label = ("x/b.c", "y/b.c") if flags else ("b.c", "b.c #2")
    for key in ("symbol", "template"):
        actual_sizes = {
            name: row.size for name, row in get_rows_by_name(result, key, filter="^helper").items()
        }
        assert actual_sizes == {
            "helper": 400,
            "helper (a.c)": 100,
            f"helper ({second_label})": 200,
            f"helper ({third_label})": 300,
        }


def test_a_static_function_in_a_header_is_one_template(tmp_path):
    files = {"h.h": f"static int helper(int n) {LOOP_BODY}"}
    files |= {
        f"{name}.c": f'#include "h.h"\nint {name}(int n, char** v) {{ return helper(n); }}'
        for name in ("main", "b")
    }
    result = scan_and_assert_sums(build_binary(tmp_path, files, CC, "-g"))
    assert get_rows_by_name(result, "template")["helper"].count == 2
    assert get_rows_by_name(result, "symbol", filter="helper").keys() == {"helper (main.c)", "helper (b.c)"}


@pytest.mark.parametrize(("symbol", "name"), [("work", "work"), ("_Z4worki", "work(int)")])
def test_clones_are_grouped_with_their_parent(tmp_path, symbol, name):
    suffixes = [".cold", ".part.0", ".isra.1", ".constprop.2", ".lto_priv.0", ".llvm.123", ".__uniq.456"]
    suffixes += [".part.0.cold", ".constprop.0.isra.0", ".cold.1"]
    fragments = [
        f"{symbol}{suffix}: .fill 8, 1, 0xc3\n.size {symbol}{suffix}, 8\n" for suffix in ["", *suffixes]
    ]
    result = scan_and_assert_sums(
        build_binary(tmp_path, {"a.s": f".globl {symbol}\n" + "".join(fragments)}, CC, "-c")
    )
    assert {
        key: (row.size, row.count) for key, row in get_rows_by_name(result, "symbol", filter="work").items()
    } == {name: (88, 1)}


def test_gcc_cold_partition_is_attributed_to_its_function(tmp_path):
    source = """
    __attribute__((cold, noreturn)) void abort(void);
    volatile int sink;
    __attribute__((visibility("hidden"), noipa))
    int check(int n) { if (n > 5) { sink = n; abort(); } return n; }
    int main(int n, char** v) { return check(n); }
    """
    path = build_binary(tmp_path, {"a.c": source}, "gcc", "-O2")
    sizes = read_symbol_sizes(path)
    assert (
        get_symbol_breakdown(scan_and_assert_sums(path), "check")[".text"]
        == sizes["check"] + sizes["check.cold"]
    )


def test_symbol_versions_are_grouped_with_their_symbol(tmp_path):
    source = """
    __attribute__((symver("api@V1"))) int old_api(void) { return 1; }
    __attribute__((symver("api@@V2"))) int new_api(int n) { return n * 2; }
    """
    files = {"a.c": source, "v.map": "V1 { global: api; local: *; }; V2 { global: api; } V1;"}
    path = build_binary(tmp_path, files, "gcc", "-shared", "-fPIC", "-Wl,--version-script=v.map")
    sizes = read_symbol_sizes(path)
    assert (
        get_symbol_breakdown(scan_and_assert_sums(path), "api")[".text"]
        == sizes["old_api"] + sizes["new_api"]
    )


def test_a_stripped_binary_takes_its_names_from_its_debug_file(app_binary, app_scan, tmp_path, caplog):
    stripped_binary = tmp_path / "app"
    run_command("objcopy", "--only-keep-debug", app_binary, tmp_path / "kept.dbg")
    run_command("objcopy", "--strip-all", app_binary, stripped_binary)
    assert "lib::fill" not in get_rows_by_name(scan_and_assert_sums(stripped_binary), "template")
    assert "app is stripped" in caplog.text
    run_command("objcopy", "--add-gnu-debuglink=kept.dbg", stripped_binary, cwd=tmp_path)
    result = scan_and_assert_sums(stripped_binary)
    for key in ("template", "file"):
        sizes = [
            {name: row.size for name, row in get_rows_by_name(each, key).items() if row.size}
            for each in (result, app_scan)
        ]
        assert sizes[0] == sizes[1]
