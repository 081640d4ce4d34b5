"""`measure`, checked against plain builds of the patched source."""

import shutil
from types import SimpleNamespace

import pytest

from sizetool import BuildError, InputError, measure
from sizetool.experiments.patch_measurement import PatchMeasurer
from sizetool.patch.diff_parser import FileChanges
from tests.support.cmake_projects import NOINLINE, compile_c_sources, run_git
from tests.support.commands import (
    read_binutils_size,
    run_command,
    run_sizetool,
    run_sizetool_json,
    write_files,
)

HEADER = """\
#include <stdio.h>
// Helpers.

static inline void tell(int n) { printf("%d\\n", n); printf("%x %d\\n", n, n * n); fflush(stdout); }

static inline void warn(int n) { printf("%o\\n", n); printf("%u %d\\n", n, n + 7); fflush(stderr); }
"""
MAIN = (
    '#include "h.h"\nint main(int n, char **v) {\n'
    + "".join(f"  tell(n + {i}); warn(n * {i});\n" for i in range(12))
    + "}\n"
)
FILES = {"include/h.h": HEADER, "main.c": MAIN, "README": "old\n"}
EDITS = [
    ("// Helpers.", "// Small helpers."),
    ("static inline void tell", f"static {NOINLINE}void tell"),
    ("static inline void warn", f"static {NOINLINE}void warn"),
]


def create_edited_files(*edit_indices):
    text = HEADER
    for edit_index in edit_indices:
        text = text.replace(*EDITS[edit_index])
    return {**FILES, "include/h.h": text}


def measure_build_size(directory, files, compiler="clang-19", level="-O2"):
    shutil.rmtree(directory, ignore_errors=True)
    return read_binutils_size(compile_c_sources(write_files(directory, files), compiler, [level]))


def write_diff(tmp_path, new_files):
    shutil.rmtree(tmp_path / "compared", ignore_errors=True)
    for name, files in (("a", FILES), ("b", new_files)):
        write_files(tmp_path / "compared" / name, files)
    (tmp_path / "p.diff").write_text(
        run_command("diff", "-ruN", "a", "b", cwd=tmp_path / "compared", status=1).stdout
    )
    return tmp_path / "p.diff"


def test_each_change_is_measured_alone_and_cumulatively(tmp_path):
    binary = compile_c_sources(root := write_files(tmp_path / "root", FILES))
    patch = write_diff(tmp_path, {**create_edited_files(0, 1, 2), "README": "new\n"})
    result = run_sizetool_json("measure", binary, "-p", root, patch)
    assert [config["name"] for config in result["configs"]] == ["O2", "Os"]
    for config in result["configs"]:
        name = config["name"]
        sizes = [
            measure_build_size(tmp_path / "x", create_edited_files(*edit_indices), level=f"-{name}")
            for edit_indices in ((), (1,), (2,), (1, 2))
        ]
        assert (config["before"], config["after"]) == (sizes[0], sizes[3])
        assert [c["alone"][name] for c in result["changes"]] == [0, sizes[0] - sizes[1], sizes[0] - sizes[2]]
        assert [c["saved"][name] for c in result["changes"]] == [0, sizes[0] - sizes[1], sizes[1] - sizes[3]]
    assert [(c["line"], "O2" in c["saves_nothing"]) for c in result["changes"]] == [
        (2, True),
        (4, False),
        (6, False),
    ]
    assert "README" in result["notes"][0]
    table = run_sizetool("measure", binary, "-p", root, "-", "-n", 1, input=patch.read_text()).stdout
    assert "save nothing at -O2: 1 of 3" in table
    assert "[2 more]" in table
    assert (root / "include/h.h").read_text() == HEADER


@pytest.mark.parametrize("compiler", ["clang-19", "gcc"])
def test_new_and_deleted_headers_are_measured_with_their_includes(compiler, tmp_path):
    extra_files = {"include/spare.h": "#define SPARE __attribute__((noinline))\n"}
    binary = compile_c_sources(root := write_files(tmp_path / "root", FILES | extra_files), compiler)
    # The second result must not come from the cache.
    for specifiers in ("static SPARE void", "static inline void"):
        text = '#include "../spare.h"\n' + HEADER.replace("static inline void", specifiers)
        new_files = {"include/new/n.h": text, "main.c": MAIN.replace("h.h", "new/n.h"), "README": "old\n"}
        result = measure(binary, root, write_diff(tmp_path, new_files), opt="O2")
        assert result.configs[0].after == measure_build_size(
            tmp_path / "x", new_files | extra_files, compiler
        )
        assert [sorted(edit.path for edit in change.edits) for change in result.changes] == [
            sorted({*new_files, *FILES} - {"README"})
        ]


@pytest.mark.parametrize(
    ("current_branch", "revisions"), [("main", "main..topic"), ("topic", "HEAD"), ("later", "main...topic")]
)
def test_git_range_is_measured_from_any_checked_out_branch(current_branch, revisions, tmp_path):
    root = write_files(tmp_path / "root", FILES)
    run_git(root, "init", "-q")
    for branch, files in (
        ("main", FILES),
        ("topic", create_edited_files(1)),
        ("later", {"main.c": MAIN.replace("tell", "warn")}),
    ):
        run_git(root, "checkout", "-qb", branch)
        run_git(write_files(root, files), "add", ".")
        run_git(root, "commit", "-qm", branch)
    run_git(root, "checkout", "-q", current_branch)
    (level,) = measure(compile_c_sources(root), root, revisions, opt="O2", total_only=True).configs
    assert [level.before, level.after] == [
        measure_build_size(tmp_path / "x", files) for files in (FILES, create_edited_files(1))
    ]


def test_invalid_patches_raise_errors(tmp_path):
    binary = compile_c_sources(root := write_files(tmp_path / "root", FILES))
    with pytest.raises(BuildError, match="does not build with the whole patch"):
        measure(binary, root, write_diff(tmp_path, {**FILES, "main.c": MAIN + "oops\n"}), opt="O2")
    with pytest.raises(InputError, match="neither a file nor a git range"):
        measure(binary, root, "missing.patch")
    stale_hunk = "--- a/include/plain\n+++ b/include/plain\n@@ -1 +1 @@\n-// 2\n+// 3\n"
    (tmp_path / "stale.diff").write_text(
        write_diff(tmp_path, create_edited_files(1)).read_text() + stale_hunk
    )
    compile_c_sources(write_files(root, {"include/plain": "// 1\n", "main.c": f'#include "plain"\n{MAIN}'}))
    with pytest.raises(InputError, match=r"does not apply to .*plain"):
        measure(binary, root, tmp_path / "stale.diff")
    assert "-p" in run_sizetool("measure", binary, tmp_path / "p.diff", status=2).stderr


@pytest.mark.parametrize(
    ("dependencies", "expected_groups"),
    [
        ({0: {3}, 3: {0}, 1: {4}, 4: {1}}, [[0, 3], [1, 4], [2], [5]]),
        ({1: {5}}, [[0], [1, 5], [2], [3], [4]]),
        ({0: {2, 4}, 2: {4}}, [[0, 2, 4], [1], [3], [5]]),
    ],
)
def test_edits_are_grouped_only_with_their_dependencies(dependencies, expected_groups, tmp_path):
    def measure_size(delta):
        applied_edits = {n for n in range(6) if b"new %d" % n in delta.files["f"]}
        if any(not dependencies.get(n, set()) <= applied_edits for n in applied_edits):
            raise BuildError("error")
        return 1000 - sum(2**n for n in applied_edits)

    old, new = (b"".join(b"%s %d\nkept %d\n" % (word, n, n) for n in range(6)) for word in (b"old", b"new"))
    measurer = PatchMeasurer(
        FileChanges({"f": old}, {"f": new}),
        tmp_path,
        lambda level: SimpleNamespace(measure_size=measure_size),
        2,
        lambda _: None,
    )
    changes = measurer.measure_changes(measurer.measure_totals(["O2"]))
    assert [[edit.line // 2 for edit in change.edits] for change in changes] == expected_groups
    assert [change.saved["O2"] for change in changes] == [
        sum(2**n for n in group) for group in expected_groups
    ]
