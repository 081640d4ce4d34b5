"""A transformation from outside the package is measured and reported like a built-in one."""

import shlex
from pathlib import Path

import pytest

import sizetool
from sizetool.patch.delta import BuildDelta, SymbolAttribute
from sizetool.patch.edits import Edit
from sizetool.protocols.changes import Category, Change, ChangeKind, Evidence, create_rewrite_delta
from sizetool.protocols.transformation import PreconditionError, Transformation
from sizetool.report.description import format_description
from tests.support.commands import read_binutils_size, run_command
from tests.support.search_projects import build_cmake_project, configure_and_build

parametrize_compilers = pytest.mark.parametrize("compiler", ["clang-19", "gcc"])


def create_change(transformation, definition, delta):
    return Change(
        definition=definition,
        kind=transformation.kind,
        delta=delta,
        category=Category.DIAGNOSTIC,
        reason="a toy",
        evidence=Evidence.COLD,
    )


class EarlyReturn(Transformation):
    """Inserts `return;` at the start of a void function."""

    kind = ChangeKind("early-return")

    def propose_changes(self, context, proposal):
        definition = proposal.definition
        text = Path(definition.path).read_bytes()
        if (start := text.find(f"void {definition.name}(".encode())) < 0:
            raise PreconditionError("it returns a value")
        offset = text.index(b"{", start) + 1
        edit = Edit(definition.path, offset, offset, b" return;")
        return [create_change(self, definition, create_rewrite_delta(definition, [edit]))]


class DeltaForReportError(Transformation):
    """Proposes `delta` for report_error, even if the function's file is excluded from edits."""

    kind = ChangeKind("toy")

    def __init__(self, delta):
        self.delta = delta

    def extend_proposals(self, proposals):
        definitions = [each.definition for each in proposals if each.definition.name == "report_error"]
        return [create_change(self, definition, self.delta) for definition in definitions]


def suggest_with_transformation(transformation, root, **build_options):
    options = sizetool.BuildOptions(**build_options)
    return sizetool.suggest(
        root / "build/app", root / "build", opt="O2", options=options, transformations=[transformation]
    )


def rebuild_with_patch(root, result, compiler, flags="-O2"):
    """Return the size of the binary."""
    if result.patch:
        (root / "fix.patch").write_bytes(result.patch)
        run_command("git", "apply", "fix.patch", cwd=root)
    return read_binutils_size(configure_and_build(root, compiler, flags) / "build/app")


@parametrize_compilers
def test_a_text_edit_competes_with_the_built_in_changes(tmp_path, compiler):
    root = build_cmake_project(tmp_path / "app", compiler)
    # This fills the cache with results that the second search must not reuse.
    built_in = sizetool.suggest(root / "build/app", root / "build", opt="O2")
    result = suggest_with_transformation(EarlyReturn(), root)
    (change,) = result.changes
    assert (change.function, change.kind, change.reason) == ("report_error", "early-return", "a toy")
    assert change.saved["O2"] == result.configs[0].saved > built_in.configs[0].saved > 0
    assert "early-return" in format_description(result)
    assert rebuild_with_patch(root, result, compiler) == result.configs[0].after


@parametrize_compilers
def test_a_delta_may_add_a_file(tmp_path, compiler):
    root = build_cmake_project(tmp_path / "app", compiler)
    source = root / "src/checks.c"
    files = {
        str(source): source.read_bytes().replace(b"\n", b'\n#include "quiet.h"\n', 1),
        str(root / "include/quiet.h"): b"#define report_error(what, value) ((void)0)\n",
    }
    result = suggest_with_transformation(
        DeltaForReportError(BuildDelta(files=frozendict(files))), root, exclude=["*.h"]
    )
    assert [change.kind for change in result.changes] == ["toy"]
    assert rebuild_with_patch(root, result, compiler) == result.configs[0].after < result.configs[0].before


@pytest.mark.parametrize(
    ("compiler", "delta"),
    [
        ("clang-19", BuildDelta(attributes=(SymbolAttribute("report_error", "noinline"),))),
        ("gcc", BuildDelta(compile_flags=("-fno-inline",))),
    ],
)
def test_a_delta_of_flags_is_reported_with_its_flags(tmp_path, compiler, delta):
    root = build_cmake_project(tmp_path / "app", compiler)
    result = suggest_with_transformation(DeltaForReportError(delta), root, exclude=["*"])
    assert ([change.kind for change in result.changes], result.patch) == (["toy"], b"")
    (note,) = result.notes
    flags = shlex.join(["-O2", *shlex.split(note.partition(": ")[2])])
    size = rebuild_with_patch(root, result, compiler, f"{flags} -Wno-unused-command-line-argument")
    assert size == result.configs[0].after < result.configs[0].before


def test_a_delta_that_does_not_build_is_rejected_with_the_cause(tmp_path):
    root = build_cmake_project(tmp_path / "app", "gcc")
    delta = BuildDelta(attributes=(SymbolAttribute("report_error", "noinline"),))
    result = suggest_with_transformation(DeltaForReportError(delta), root, exclude=["*"])
    (rejected,) = (row for row in result.rejected if row.function == "report_error")
    assert not result.changes
    assert (rejected.cause, rejected.tried) == ("build_failed", True)
    assert "cannot set a function's attribute by its symbol" in rejected.reason
