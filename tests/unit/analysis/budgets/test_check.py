"""Budgets, accepted growth, and the patch that is suggested when a check fails."""

import json
import shutil
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from sizetool import InputError, scan
from sizetool.analysis.budgets.definitions import parse_growth_limit
from sizetool.api.check import check
from tests.support.build_pairs import build_app, build_old_and_new
from tests.support.commands import (
    read_binutils_size,
    run_command,
    run_sizetool,
    run_sizetool_json,
    write_files,
)
from tests.support.git_history import commit_all, init_repository, run_git

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


def check_with_config(binaries, config_text, **options):
    Path("sizetool.toml").write_text(config_text)
    return check(*binaries, **options)


@pytest.mark.parametrize(
    ("text", "expected_bytes"),
    [
        ("4096", 4096),
        ("4KiB", 4096),
        ("4 kB", 4000),
        ("+4k", 4096),
        ("1.5%", 15),
        (" 2 % ", 20),
        ("0", 0),
        ("0.7%", 7),
    ],
)
def test_growth_limit_formats_are_parsed(text, expected_bytes):
    assert parse_growth_limit(text).to_bytes(1000) == expected_bytes


@pytest.mark.parametrize("text", ["", "-1", "-2%", "1,5%", "nan%", "4 bits", "%"])
def test_invalid_growth_limit_is_rejected(text):
    with pytest.raises(InputError, match="is not a limit"):
        parse_growth_limit(text)


def test_limits_are_exact_to_the_byte(git_history):
    binaries = git_history.get_binary_pair("table")
    old_size, new_size = map(read_binutils_size, binaries)
    assert check(*binaries, max_growth=new_size - old_size).passed
    assert not check(*binaries, max_growth=new_size - old_size - 1).passed
    assert check(*binaries, max_growth="0.1%", noise=new_size - old_size).passed
    assert check_with_config(binaries, f"[budget]\nmax = {new_size}").passed
    assert not check_with_config(binaries, f"[check]\nnoise = '1MB'\n[budget]\nmax = {new_size - 1}").passed
    assert not check_with_config(binaries, "[check]\nmax_growth = ['1000%', '1KiB']").passed
    assert check_with_config(binaries, "[check]\nmax-growth = 0", max_growth="1MB").passed
    assert check(*binaries[::-1], max_growth=0).passed


def test_each_scope_measures_its_own_bytes(git_history):
    config_text = "[components]\nshapes = 'shapes'\n" + "".join(
        f"[[budget]]\n{scope}\nmax-growth = '1KiB'\n"
        for scope in (
            *("section = '.data'", "section = ['.text', '.bss']", "quantity = 'ram'", "quantity = 'flash'"),
            *("path = 'src/sh*.cpp'", "path = 'include/'", "path = '*.h'", "template = 'sines'"),
            *("template = 'Arena::*'", "component = 'shapes'", "binary = 'a*'"),
        )
    )
    binaries = git_history.get_binary_pair("table")
    verdicts = check_with_config(binaries, config_text).verdicts
    table_size = 4 * 4096
    assert [verdict.delta for verdict in verdicts] == [
        table_size,
        0,
        table_size,
        table_size,
        table_size,
        0,
        0,
        table_size,
        0,
        table_size,
        table_size,
    ]
    assert [verdict.status == "failed" for verdict in verdicts] == [verdict.delta > 0 for verdict in verdicts]
    with binaries[1].open("rb") as file:
        section_sizes = {section.name: section["sh_size"] for section in ELFFile(file).iter_sections()}
    assert [verdicts[0].new, verdicts[1].new] == [
        section_sizes[".data"],
        section_sizes[".text"] + section_sizes[".bss"],
    ]
    assert verdicts[2].causes[0].name == "sines"


def test_a_renamed_template_keeps_its_baseline(git_history):
    assert check_with_config(
        git_history.get_binary_pair("rename"), "[budget]\ntemplate = 'Arena::*'\nmax-growth = 0"
    ).passed
    assert not check(*git_history.get_binary_pair("template")).passed


def test_path_patterns_are_relative_to_the_config_file(tmp_path):
    files = {"src/a.cpp": "int main() {}", "vendor/src/b.cpp": "char big[9000] = {1};"}
    binary = build_app(tmp_path, files)
    anchored, unanchored = check_with_config(
        (binary, binary), "[[budget]]\npath = 'src/'\nmax = 1000\n[[budget]]\npath = '**/src/*'\nmax = 1000"
    ).verdicts
    assert unanchored.new - anchored.new == 9000


def test_flash_and_ram_budgets_apply_to_firmware(tmp_path):
    source = "char table[%d] = {1}; char stack[%d]; int _start(void) { return table[1] + stack[1]; }"
    linker_script = "MEMORY { F : ORIGIN = 0, LENGTH = 64K\nR : ORIGIN = 0x20000000, LENGTH = 8K }\n"
    linker_script += (
        "SECTIONS { .text : { *(.text*) } > F\n.data : { *(.data*) } > R AT > F\n.bss : { *(.bss*) } > R }"
    )
    old, new = ({"a.c": source % sizes, "map.ld": linker_script} for sizes in ((100, 200), (140, 1200)))
    binaries = build_old_and_new(tmp_path, old, new, "-nostdlib", "-Tmap.ld", compiler="arm-none-eabi-gcc")
    flash, ram = check_with_config(
        binaries, "[[budget]]\nquantity = 'flash'\nmax = '1KiB'\n[[budget]]\nquantity = 'ram'\nmax = '1KiB'"
    ).verdicts
    assert (flash.delta, flash.status, ram.new, ram.status) == (40, "passed", 1340, "failed")
    assert [(row.name, row.delta) for row in ram.causes] == [("stack", 1000), ("table", 40)]


@pytest.mark.parametrize(
    ("config_text", "message"),
    [
        ("", "nothing to check"),
        ("[check]\nmax-grwth = 1", "did you mean 'max-growth'"),
        ("[[budget]]\nmax = '1MB'\nsecton = '.text'", "did you mean 'section'"),
        ("[[budget]]\nsection = '.text'", "sets no limit"),
        ("[[budget]]\nmax = '5%'", "invalid max"),
        ("[[budget]]\nmax = true", "invalid max"),
        ("[[budget]]\nmax-growth = 1.5", "no unit"),
        ("[[budget]]\nmax = 1\npath = []", "needs a pattern"),
        ("[[budget]]\nmax = 1\npath = 'a'\ntemplate = 'b'", "has both"),
        ("[[budget]]\nmax = 1\nquantity = 'rom'", "unknown quantity"),
        ("budget = 4", "must be a table"),
        ("[[budget]]\nmax = '1MB'\nsection = '.txet'", "matches nothing"),
        ("[[budget]]\nmax = '1MB'\npath = ['src/', 'scr/']", "'scr/' of a budget matches nothing"),
        ("[[budget]]\nmax = '1MB'\ntemplate = 'Pool::*'", "matches nothing"),
        ("[[budget]]\nmax = '1MB'\nbinary = 'ap'", "--skip-other-binaries"),
    ],
)
def test_invalid_budget_raises_input_error(git_history, config_text, message):
    with pytest.raises(InputError, match=message):
        check_with_config(git_history.get_binary_pair("table"), config_text)


def test_a_missing_baseline_is_an_error_unless_allowed(git_history):
    new = git_history.get_binary_pair("table")[1]
    assert (
        "--allow-missing-baseline"
        in run_sizetool("check", "none.size", new, "--max-growth=1%", status=2).stderr
    )
    document = run_sizetool_json("check", "none.size", new, "--max-growth=1%", "--allow-missing-baseline")
    assert document["total"] == {"old": None, "new": read_binutils_size(new), "delta": None, "percent": None}
    assert not check_with_config(
        ("none.size", new), "[budget]\nmax = 100", allow_missing_baseline=True
    ).passed
    Path("empty.size").touch()
    with pytest.raises(InputError):
        check("empty.size", new, allow_missing_baseline=True)


def test_several_binaries_each_have_their_baseline_and_budgets(git_history, tmp_path):
    (tmp_path / "base").mkdir()
    for name, step in (("tool", "table"), ("app", "move")):
        old, new = git_history.get_binary_pair(step)
        scan(shutil.copy(old, name)).save(f"base/{name}.size")
        shutil.copy(new, name)
    config_text = (
        "[[budget]]\nbinary = 'tool'\nmax-growth = '1KiB'\n[[budget]]\nbinary = 'app'\nmax-growth = 0"
    )
    Path("sizetool.toml").write_text(config_text)
    document = run_sizetool_json("check", "base", "app", "tool", status=1)
    assert {each["binary"]: each["status"] for each in document["budgets"]} == {
        "app": "passed",
        "tool": "failed",
    }
    assert sum(row["delta"] for row in document["rows"]) == document["total"]["delta"] == 16384
    assert check("base", "app", skip_other_binaries=True).passed
    shutil.copy("app", "third")
    with pytest.raises(InputError, match="no budget is for"):
        check("third", "third", skip_other_binaries=True)


def test_acceptance_covers_growth_but_not_an_exceeded_maximum(git_history):
    binaries = git_history.get_binary_pair("table")
    result = check(*binaries, max_growth=0, accept="sine table")
    assert (result.passed, result.verdicts[0].status, result.acceptance) == (True, "accepted", "sine table")
    assert not check_with_config(binaries, "[budget]\nmax = 100", accept="sine table").passed
    with pytest.raises(InputError, match="with a reason"):
        check(*binaries, max_growth=0, accept=" ")


def test_trailer_accepts_only_its_own_commits(git_history, tmp_path):
    def find_acceptance(**options):
        return check(*git_history.get_binary_pair("table"), max_growth=0, **options).acceptance

    init_repository(tmp_path, {"a": ""})
    run_git(tmp_path, "checkout", "-qb", "topic")
    commit_all(tmp_path, "Add a table\n\nSize-Accept: faster sines")
    assert find_acceptance() == "faster sines"
    commit_all(tmp_path, "Tidy\n\nSize-Accept:\nReviewed: yes")
    assert (find_acceptance(), find_acceptance(commits="main..HEAD")) == (None, "faster sines")
    run_git(tmp_path, "checkout", "-q", "main")
    run_git(tmp_path, "merge", "-q", "--no-ff", "topic", "-m", "Merge")
    assert find_acceptance() == "faster sines"
    commit_all(tmp_path, "Later")
    assert find_acceptance() is None
    with pytest.raises(InputError, match="nowhere"):
        find_acceptance(commits="nowhere..HEAD")


def test_failure_includes_a_measured_patch_for_its_cause(tmp_path):
    header = "extern volatile int v[9];\n" + "".join(
        f"static inline void {name}(int x) {{\n  v[0] = x;{body}\n}}\n"
        for name, body in (
            ("report_error", "%s"),
            ("fatal_error", " v[1] = v[2] * x; v[3] = v[4] + x; v[5] = 7;"),
        )
    )
    main = '#include "errors.h"\nvolatile int v[9];\nint main(void) { return 0; }\n' + "".join(
        f"int f{n}(int x) {{ if (x == {n}) report_error(v[8]); if (x < -{n}) fatal_error(x); return x; }}\n"
        for n in range(30)
    )
    added_code = " v[1] = v[2] * x; v[3] = v[4] + x; v[5] = v[6] - x; v[7] = v[1] ^ x;"
    root = tmp_path / "project"
    write_files(root, {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(app main.c)",
        "main.c": main, "errors.h": header % "",
    })  # fmt: skip
    run_command(
        "cmake",
        "-B",
        "build",
        "-G",
        "Ninja",
        "-DCMAKE_C_COMPILER=clang-19",
        "-DCMAKE_C_FLAGS=-O2 -g",
        cwd=root,
    )
    run_command("ninja", "-C", "build", cwd=root)
    scan(root / "build/app").save("old.size")
    (root / "errors.h").write_text(header % added_code)
    run_command("ninja", "-C", "build", cwd=root)

    budgets = "budget = [{name = 'loose', max-growth = '20%'}, {name = 'code', section = '.text', max = 9}]"
    Path("budgets.toml").write_text(budgets)
    arguments = (
        "check",
        tmp_path / "old.size",
        "build/app",
        "--max-growth=2%",
        f"--config={tmp_path}/budgets.toml",
        "-p",
        "build",
        "-o",
        "fix.patch",
    )
    markdown_text = run_sizetool(
        *arguments, "--json", "out.json", "--format", "markdown", cwd=root, status=1
    ).stdout
    fix = json.loads((root / "out.json").read_text())["binaries"][0]["fix"]
    assert [change["function"] for change in fix["changes"]] == ["report_error"]  # fatal_error did not grow
    assert (root / "fix.patch").read_text() in markdown_text
    run_command("git", "apply", "fix.patch", cwd=root)
    run_command("ninja", "-C", "build", cwd=root)
    assert len(fix["configs"]) == 1
    assert read_binutils_size(root / "build/app") == fix["configs"][0]["after"] < fix["configs"][0]["before"]
    patched_result = check("old.size", root / "build/app", config="budgets.toml", max_growth="2%")
    failures = {each.budget: each for each in patched_result.failures}
    assert (
        f"With it, size is still {failures['size'].delta - failures['size'].allowed_growth:,} bytes"
        in markdown_text
    )
    assert "With it, loose passes." in markdown_text and "loose" not in failures
    assert "Whether code then passes was not measured" in markdown_text


def test_search_error_does_not_change_the_check_status(git_history):
    process = run_sizetool(
        "check", *git_history.get_binary_pair("header"), "--max-growth=2%", "-p", "nowhere", status=1
    )
    assert "no patch for app" in process.stderr and "Size check failed" in process.stdout
