"""Notices report a change of the project's flags or compiler, and ignore newly linked libraries."""

from dataclasses import replace

import pytest

import sizetool
from sizetool.analysis.comparison.notices import iter_recorded_notices
from tests.support.commands import run_command

CALLER = "int puts(const char *); int run(int); int main(int n, char **v) { return %s; }"
HELPER = "int helper(int n) { return n * 3; }"
LIBRARY = "int run(int n) { volatile char text[64]; text[n] = 1; return text[2]; }"


def compile_unit(path, source, command):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)
    run_command(*command.split(), "-c", path.name, cwd=path.parent)
    return path.with_suffix(".o")


def link_app(directory, *objects):
    run_command("gcc", *objects, "-o", directory / "app")
    return sizetool.scan(directory / "app")


def list_notices(old, new, legacy_sides=()):
    """The snapshots of `legacy_sides` have no `producer_units`, as in the first release."""
    snapshots = [
        replace(scan.snapshot, producer_units={}) if side in legacy_sides else scan.snapshot
        for side, scan in (("old", old), ("new", new))
    ]
    return [notice.text for notice in iter_recorded_notices(*snapshots)]


@pytest.mark.parametrize(
    ("project_command", "library_command"),
    [
        ("gcc -g -Os", "clang-19 -g -grecord-command-line -O3 -DLIBRARY"),
        ("gcc -g -Os", "clang-19 -O3"),
        ("gcc -Os", "clang-19 -O3"),
        ("clang-19 -g -Os", "gcc -g -O2 -fstack-protector-all"),
    ],
)
def test_newly_linked_library_is_no_change(tmp_path, project_command, library_command):
    library = compile_unit(tmp_path / "sdk/main.c", LIBRARY, library_command)
    old = link_app(tmp_path / "old", compile_unit(tmp_path / "old/main.c", CALLER % "n", project_command))
    new_object = compile_unit(tmp_path / "new/main.c", CALLER % "run(n)", project_command)
    new = link_app(tmp_path / "new", new_object, library)
    for pair in ((old, new), (new, old)):
        assert sizetool.diff(*pair).notices == ()
        for legacy_sides in (["old"], ["new"], ["old", "new"]):
            assert list_notices(*pair, legacy_sides) == []


@pytest.mark.parametrize("new_directory", ["old", "new"])
def test_change_in_one_unit_is_reported_despite_a_new_library(tmp_path, new_directory):
    def build_version(directory, helper_level, *libraries):
        main = compile_unit(directory / "main.c", CALLER % "n", "gcc -g -Os")
        helper = compile_unit(directory / "helper.c", HELPER, f"gcc -g -Os {helper_level}")
        return link_app(directory, main, helper, *libraries)

    old = build_version(tmp_path / "old", "")
    library = compile_unit(tmp_path / "sdk/run.c", LIBRARY, "gcc -g -O3 -fno-builtin")
    new = build_version(tmp_path / new_directory, "-O1", library)
    for legacy_sides in ([], ["old"]):
        assert list_notices(old, new, legacy_sides) == ["The flags differ: added -O1 (in helper.c)."]


def test_library_unit_that_replaces_a_project_unit_is_no_change(tmp_path):
    main = compile_unit(tmp_path / "app.d/main.c", CALLER % "run(n)", "gcc -g -Os")
    old = link_app(tmp_path, main, compile_unit(tmp_path / "app.d/run.c", LIBRARY, "gcc -g -Os"))
    new = link_app(tmp_path, main, compile_unit(tmp_path / "sdk/run.c", LIBRARY, "gcc -g -O2"))
    assert list_notices(old, new) == list_notices(new, old) == []


def test_renamed_unit_is_compared(tmp_path):
    library = compile_unit(tmp_path / "sdk/run.c", LIBRARY, "gcc -g -O3")
    old, new = (
        link_app(tmp_path, compile_unit(tmp_path / name, CALLER % "run(n)", f"gcc -g {level}"), library)
        for name, level in (("old.c", "-Os"), ("new.c", "-O1"))
    )
    assert list_notices(old, new) == ["The flags differ: was -Os, now -O1 (in new.c)."]


def test_changed_macro_is_named_without_its_value(tmp_path):
    command = "clang-19 -g -grecord-command-line -DKEY={0} -DGIT_COMMIT={0} -DDATA=/srv/{0}"
    old, new = (
        link_app(tmp_path, compile_unit(tmp_path / "main.c", CALLER % "n", command.format(value)))
        for value in ("alpha", "bravo")
    )
    assert list_notices(old, new) == ["The flags differ: changed the value of -DKEY."]


@pytest.mark.parametrize("flags", ["-g", "-g0"])
def test_changed_compiler_is_reported(tmp_path, flags):
    old, new = (
        link_app(tmp_path, compile_unit(tmp_path / "main.c", CALLER % "n", f"{compiler} {flags}"))
        for compiler in ("gcc", "clang-19")
    )
    for pair in ((old, new), (new, old)):
        (text,) = list_notices(*pair)
        assert text.startswith("The compiler or linker differs") and "clang version 19" in text


def test_newly_linked_libgcc_and_newlib_members_are_no_change(tmp_path):
    command = "arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb -Os -g --specs=nosys.specs main.c -o app"
    scans = []
    for expression in ("n", "puts(*v) + 5000000000LL / n"):
        (tmp_path / "main.c").write_text(CALLER % expression)
        run_command(*command.split(), cwd=tmp_path)
        scans.append(sizetool.scan(tmp_path / "app"))
    assert len(scans[1].snapshot.producers) > len(scans[0].snapshot.producers)
    for legacy_sides in ([], ["old"], ["old", "new"]):
        assert list_notices(*scans, legacy_sides) == []
