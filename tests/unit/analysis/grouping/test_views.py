"""Keys, nesting, filters and components, on one small program."""

import csv
import io
import re
import subprocess
import sys
from collections import Counter

import pandas
import pytest

import sizetool as api
from tests.support.commands import (
    REPOSITORY,
    SIZETOOL,
    read_binutils_size,
    run_command,
    run_sizetool,
    run_sizetool_json,
)
from tests.support.scan_assertions import (
    CC,
    assert_sums,
    build_binary,
    get_rows_by_name,
    get_symbol_breakdown,
    read_section_sizes,
    read_symbol_sizes,
    scan_and_assert_sums,
)


def test_template_row_includes_instantiations_statics_and_guards(app_binary, app_scan):
    fill = get_rows_by_name(app_scan, "template", "symbol")["lib::fill"]
    assert (fill.count, fill.path, fill.line) == (4, str(app_binary.parent / "lib/box.h"), 16)
    names = {child.name for child in fill.children}
    assert len(names) == 12
    assert {"int lib::fill<char>(char)", "guard variable for int lib::fill<char>(char)::first"} < names
    code_size = sum(
        size for name, size in read_symbol_sizes(app_binary).items() if name.startswith("_ZN3lib4fill")
    )
    size_by_kind = {
        row.name: row.size for row in get_rows_by_name(app_scan, "template", "kind")["lib::fill"].children
    }
    assert size_by_kind["code"] + size_by_kind["inlined code"] == code_size


def test_vtables_and_typeinfo_are_grouped_with_their_class(app_binary, app_scan):
    box = get_rows_by_name(app_scan, "template", "symbol")["lib::Box"]
    assert box.count == 3
    kind_counts = Counter(child.name.partition(" for ")[0] for child in box.children)
    assert kind_counts == {"vtable": 3, "typeinfo": 3, "typeinfo name": 3}
    assert list(get_symbol_breakdown(app_scan, "vtable for lib::Box<int>", "file")) == [
        str(app_binary.parent / "lib/box.h")
    ]
    assert get_rows_by_name(app_scan, "template")["lib::Box::~Box"].count == 3


def test_sections_agree_with_pyelftools(app_binary, app_scan):
    actual_sizes = {
        name: max(row.file_size, row.vm_size) for name, row in get_rows_by_name(app_scan, "section").items()
    }
    assert {name: size for name, size in actual_sizes.items() if name[0] != "["} == {
        name: size for name, size in read_section_sizes(app_binary).items() if size
    }
    assert actual_sizes["[ELF header]"] == 64
    assert app_scan.vm_size == int(run_command("size", app_binary).stdout.split()[9])


def test_segments_agree_with_readelf(app_binary, app_scan):
    load_segments = [
        line.split()
        for line in run_command("readelf", "-lW", app_binary).stdout.splitlines()
        if " LOAD " in line
    ]
    actual_sizes = {
        name.split()[1]: row.file_size
        for name, row in get_rows_by_name(app_scan, "segment").items()
        if name[0] != "["
    }
    assert actual_sizes == {str(index): int(segment[4], 16) for index, segment in enumerate(load_segments)}


def collect_symbolizer_frames(app):
    """Return llvm-symbolizer's frames, innermost first, for each byte of `main` and the C++ functions."""
    symbols = [line.split() for line in run_command("nm", "-S", app).stdout.splitlines()]
    function_symbols = [s for s in symbols if len(s) == 4 and s[2] in "TW" and re.match("main|_Z", s[3])]
    addresses = sorted({int(s[0], 16) + byte for s in function_symbols for byte in range(int(s[1], 16))})
    output = run_command("llvm-symbolizer-19", "-e", app, input="\n".join(map(hex, addresses))).stdout
    stacks = [block.splitlines() for block in output.strip().split("\n\n")]
    return [list(zip(stack[::2], stack[1::2], strict=True)) for stack in stacks]


def test_lines_and_inlined_bytes_agree_with_llvm_symbolizer(app_binary, app_scan):
    stacks = collect_symbolizer_frames(app_binary)
    line_rows = get_rows_by_name(app_scan, "line")
    for line in (6, 7):
        line_size = sum(f"box.h:{line}:" in stack[0][1] for stack in stacks)
        assert line_rows[f"{app_binary.parent}/lib/box.h:{line}"].size == line_size > 0
    inline_rows = get_rows_by_name(app_scan, "inline")
    for name, site_count in (("note", 8), ("twice", 2)):
        self_size = sum(stack[0][0] == f"{name}(int)" for stack in stacks)
        inclusive_size = sum(f"{name}(int)" in dict(stack) for stack in stacks)
        assert (inline_rows[name].size, inline_rows[name].inclusive, inline_rows[name].sites) == (
            self_size,
            inclusive_size,
            site_count,
        )
    sites_by_caller = {
        row.name: row.sites for row in get_rows_by_name(app_scan, "inline", "template")["note"].children
    }
    assert sites_by_caller == {"lib::fill": 4, "main": 2, "lib::seed": 2}


def test_a_function_inlined_into_itself_counts_each_byte_once(tmp_path):
    source = """
    volatile int sink;
    template <int N> inline __attribute__((always_inline)) void down() { sink = N; down<N - 1>(); sink = -N; }
    template <> inline void down<0>() {}
    int main() { down<5>(); }
    """
    down = get_rows_by_name(
        scan_and_assert_sums(build_binary(tmp_path, {"a.cpp": source}, CC, "-O2", "-g")), "inline"
    )["down"]
    assert (down.sites, down.size, down.inclusive) == (5, 100, 100)  # ten stores of ten bytes


def test_code_without_debug_info_is_not_labelled_not_inlined(tmp_path):
    path = build_binary(tmp_path, {"a.c": "int f(int n) { return n * 3; }"}, CC, "-O1", "-c")
    inline_rows = get_rows_by_name(scan_and_assert_sums(path), "inline")
    assert inline_rows["[other code]"].size == read_symbol_sizes(path)["f"]
    assert "[not inlined]" not in inline_rows


def test_file_and_function_file_keys_differ_for_inlined_code(app_binary, app_scan):
    header, source = str(app_binary.parent / "lib/box.h"), str(app_binary.parent / "lib/seed.cpp")
    size_by_file, size_by_function_file = (
        get_symbol_breakdown(app_scan, "lib::seed()", "file"),
        get_symbol_breakdown(app_scan, "lib::seed()", "function-file"),
    )
    assert set(size_by_file) == {header, source}
    assert size_by_function_file == {source: sum(size_by_file.values())}
    assert get_symbol_breakdown(app_scan, "int lib::fill<int>(int)", "unit").keys() == {
        str(app_binary.parent / "cli/main.cpp")
    }
    assert get_symbol_breakdown(app_scan, "table", "dir") == {str(app_binary.parent / "cli"): 4000}


def test_namespace_rows_contain_their_templates(app_scan):
    namespace_rows = get_rows_by_name(app_scan, "namespace", "template")
    assert {"lib::fill", "lib::Box", "lib::seed"} < {row.name for row in namespace_rows["lib"].children}
    assert "main" in {row.name for row in namespace_rows["(global)"].children}


def test_truncated_table_ends_in_a_remainder_at_each_level(app_scan):
    view = app_scan.view("dir,file,template", rows=1)
    assert_sums(view.whole, view.rows)
    assert [row.others for row in view.rows] == [0, len(app_scan.view("dir").rows) - 1]
    assert view.rows[0].children[0].children[-1].name.endswith("others]")


def test_filter_reports_matched_and_total_size(app_binary, app_scan):
    matched_size = sum(
        row.size for name, row in get_rows_by_name(app_scan, "file").items() if "/lib/" in name
    )
    document = run_sizetool_json("scan", app_binary, "--filter", "/lib/", "--filter-by", "file")
    assert (document["total"]["size"], document["whole"]["size"]) == (
        matched_size,
        read_binutils_size(app_binary),
    )
    assert sum(row["size"] for row in document["rows"]) == matched_size
    output = run_sizetool("scan", app_binary, "--by", "file", "--filter", "/lib/").stdout
    assert "% of match" in output
    percent = 100 * matched_size / app_scan.size
    assert f"{matched_size:,} of {app_scan.size:,} bytes ({percent:.1f}% of size)" in output


@pytest.mark.parametrize("key", ["template", "inline", "section", "line,inline"])
def test_a_filter_that_matches_nothing_gives_no_rows(app_scan, key):
    view = app_scan.view(key, filter="no such name", waste=True)
    assert (view.rows, view.total.size) == ((), 0)
    assert app_scan.by(key, filter="no such name").empty


def test_first_matching_component_is_chosen(app_binary, app_scan, tmp_path):
    (tmp_path / "sizetool.toml").write_text(
        '[components]\nboxes = "^lib::Box"\nlibrary = ["/lib/"]\ntables = { section = \'^\\.data$\' }\n'
    )
    actual_sizes = {
        row["name"]: row["size"]
        for row in run_sizetool_json("scan", app_binary, "--by", "component", cwd=tmp_path)["rows"]
    }
    boxes_size = app_scan.view("template", filter="^lib::Box").total.size
    library_size = app_scan.view("file", "template", filter="/lib/|^lib::Box").total.size - boxes_size
    tables_size = read_section_sizes(app_binary)[".data"]
    remaining_size = app_scan.size - boxes_size - library_size - tables_size
    assert actual_sizes == {
        "boxes": boxes_size,
        "library": library_size,
        "tables": tables_size,
        "[no component]": remaining_size,
    }


@pytest.mark.parametrize(
    ("options", "config_text", "message"),
    [
        ({"by": "templates"}, "", "did you mean 'template'"),
        ({"filter": "operator("}, "", "not a regular expression"),
        ({"sort": "inclusive"}, "", "add --by inline"),
        ({"filter_by": "file"}, "", "add --filter"),
        ({"by": "component"}, "", "no components are defined"),
        ({"by": "component"}, "[components]\na = 3", "must be a regular expression"),
        ({"by": "component"}, "[components]\na = { fiel = 'x' }", "did you mean 'file'"),
    ],
)
def test_invalid_query_raises_input_error(app_scan, tmp_path, options, config_text, message):
    (tmp_path / "s.toml").write_text(config_text)
    with pytest.raises(api.InputError, match=message):
        app_scan.view(options.pop("by", "template"), config=tmp_path / "s.toml", **options)


def test_json_rows_have_the_documented_keys_and_sum_to_the_total(app_binary):
    document = run_sizetool_json("scan", app_binary, "--by", "inline")
    assert (
        document["total"]["file_size"]
        == sum(row["file_size"] for row in document["rows"])
        == app_binary.stat().st_size
    )
    required_keys = {"name", "size", "file_size", "vm_size", "count", "path", "line", "sites", "inclusive"}
    assert all(required_keys <= row.keys() for row in document["rows"])


def test_csv_and_data_frames_have_the_same_rows(app_binary, app_scan):
    output = run_sizetool("scan", app_binary, "--by", "file", "--by", "Symbol", "--format", "csv").stdout
    csv_rows = [(row["file"], row["name"], int(row["size"])) for row in csv.DictReader(io.StringIO(output))]
    frame = app_scan.by("file", "symbol")
    assert csv_rows == list(frame[["file", "name", "size"]].itertuples(index=False))
    for frame in (app_scan.templates, app_scan.symbols, app_scan.files, app_scan.inlines, app_scan.sections):
        assert frame["size"].sum() == app_scan.size


def test_the_table_fits_the_terminal_and_scan_imports_no_heavy_library(app_binary):
    command = (sys.executable, "-X", "importtime", "-m", "sizetool", "scan", app_binary, "--by", "symbol")
    process = run_command("env", "COLUMNS=56", *command)
    assert max(map(len, process.stdout.splitlines()[1:])) <= 56
    assert "…" in process.stdout
    assert not re.search("pandas|matplotlib|clang", process.stderr)


def test_closed_pipe_exits_without_an_error(app_binary):
    with subprocess.Popen(
        [*SIZETOOL, "scan", app_binary], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_the_manuals_python_example_runs(app_binary, tmp_path, monkeypatch, capsys):
    example = (
        (REPOSITORY / "docs/reference/python-api.md").read_text().split("```python\n")[1].split("```")[0]
    )
    (tmp_path / "build").symlink_to(app_binary.parent)
    monkeypatch.chdir(tmp_path)
    with pandas.option_context("display.max_colwidth", None):  # the directory's path may be long
        exec(example, {})
    assert re.search(r"lib::fill +4 .*box\.h", capsys.readouterr().out, re.DOTALL)
    assert api.scan("app.size").size == read_binutils_size(app_binary)
