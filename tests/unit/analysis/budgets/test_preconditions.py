"""`check` refuses what it cannot measure or compare, and always reports growth in RAM."""

import shutil
from pathlib import Path

import pytest

from sizetool import InputError, scan
from sizetool.analysis.budgets.binary_names import parse_renames, select_baseline_name
from sizetool.api.check import check
from sizetool.ci.summaries import format_annotations, format_check_markdown, format_junit
from sizetool.results.schemas.check import build_check_document
from tests.support.build_pairs import build_app, build_old_and_new
from tests.support.commands import run_command, run_sizetool, write_files

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


def build_archive(directory, compiler, *flags):
    """Only the second of the two members is compiled with `flags`."""
    write_files(directory, {"plain.c": "int one(void) { return 1; }", "font.c": "char font[5000] = {1};"})
    run_command("gcc", "-c", "plain.c", cwd=directory)
    run_command(compiler, *flags, "-c", "font.c", cwd=directory)
    run_command("ar", "rcS", "libui.a", "plain.o", "font.o", cwd=directory)
    return directory / "libui.a"


@pytest.mark.parametrize(
    ("compiler", "flag", "cause"),
    [("gcc", "-flto", "gcc's LTO bytecode"), ("clang-19", "-flto=thin", "LLVM bitcode")],
)
def test_lto_member_is_refused_on_either_side_and_in_a_snapshot(tmp_path, compiler, flag, cause):
    native, lto = (
        build_archive(tmp_path / "native", compiler),
        build_archive(tmp_path / "lto", compiler, flag),
    )
    scan(lto).save("lto.size")
    for pair in ((native, lto), (native, "lto.size"), ("lto.size", native), ("missing.size", lto)):
        with pytest.raises(InputError, match=rf"libui\.a\(font\.o\).*{cause}.*linked binary"):
            check(*pair, max_growth="1MB", allow_missing_baseline=True)
    Path("sizetool.toml").write_text("[budget]\nquantity = 'file_size'\nmax = '1MB'")
    assert check(native, lto).verdicts[0].new == lto.stat().st_size


def test_stripped_lto_object_and_missing_member_are_refused_but_text_is_not(tmp_path):
    build_archive(tmp_path, "gcc", "-flto")
    run_command("strip", "font.o")
    with pytest.raises(InputError, match="LTO bytecode"):
        check("font.o", "font.o", max_growth=0)
    run_command("ar", "rcS", "libtext.a", "plain.o", "plain.c")
    assert check("libtext.a", "libtext.a", max_growth=0).passed
    run_command("ar", "rcST", "libthin.a", "plain.o")
    Path("plain.o").unlink()
    with pytest.raises(InputError, match=r"plain\.o\) is missing"):
        check("libthin.a", "libthin.a", max_growth=0)


def test_fat_lto_archive_is_measured(tmp_path):
    archive = build_archive(tmp_path, "gcc", "-flto", "-ffat-lto-objects")
    assert check(archive, archive, max_growth=0).verdicts[0].new > 5000


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    files = {"motor.c": "int speed; int spin(void) { return speed; } int main(void) { return spin(); }"}
    return build_app(tmp_path_factory.mktemp("program"), files, compiler="gcc")


def copy_as(binary, *names):
    return [shutil.copy(binary, name) for name in names]


@pytest.mark.parametrize(
    "names",
    [
        ("motor.old", "motor"),
        ("motor-baseline.elf", "motor.elf"),
        ("before", "after"),
        ("old", "motor"),
        ("libmotor.so.1.2", "libmotor.so.1.3"),
        ("motor-v1.9.0-rc2.elf", "motor-v1.9.0-14-g3fa9c01-dirty.elf"),
        ("motor_20260101", "motor_20260102"),
    ],
)
def test_versions_of_one_name_are_compared(program, names):
    assert check(*copy_as(program, *names), max_growth=0).passed


@pytest.mark.parametrize(
    "names",
    [("client", "server"), ("stage-1", "stage-2"), ("fw-52832.elf", "fw-52840.elf"), ("motor", "motor-test")],
)
def test_another_name_needs_a_declared_rename(program, names):
    pair = copy_as(program, *names)
    for renames in ({}, {"other": names[1]}, {names[1]: names[0]}):
        with pytest.raises(InputError, match=f"another binary.*--rename {names[0]}={names[1]}"):
            check(*pair, max_growth=0, renames=renames)
    assert check(*pair, max_growth=0, renames=dict([names])).passed


def test_directory_supplies_the_baseline_of_a_renamed_or_versioned_binary(program):
    Path("base").mkdir()
    for name in copy_as(program, "motor-1.0", "pump"):
        scan(name).save(f"base/{name}.size")
    new = copy_as(program, "motor-1.1", "valve")
    output = run_sizetool("check", "base", *new, "--max-growth=0", "--rename=pump=valve").stdout
    assert output.endswith("Size check passed.\n")


def test_ambiguous_baseline_and_malformed_rename_are_refused():
    assert select_baseline_name("libx-2.0.so", ["libx-1.0.a", "libx-1.0.so"], {}) == "libx-1.0.so"
    with pytest.raises(InputError, match="could both be"):
        select_baseline_name("libx.so.3", ["libx.so.1", "libx.so.2"], {})
    with pytest.raises(InputError, match="OLD=NEW"):
        parse_renames(["pump"])


def test_unrelated_program_of_the_same_name_is_refused(tmp_path):
    def generate_source(prefix, namespace):
        functions = "".join(f"int {prefix}{index}(int x) {{ return x * {index}; }}" for index in range(9))
        return f"namespace {namespace} {{ {functions} }} int main() {{}}"

    old = build_app(tmp_path / "old", {"radio.cpp": generate_source("tune", "v1")})
    moved = build_app(tmp_path / "moved", {"tuner.cpp": generate_source("tune", "v2")})
    other = build_app(tmp_path / "other", {"oven.cpp": generate_source("heat", "v1")})
    assert check(old, moved, max_growth=0).passed
    with pytest.raises(InputError, match="almost no symbols"):
        check(old, other, max_growth="1MB")


def test_another_architecture_or_kind_is_refused(tmp_path, program):
    files = {"motor.c": "int speed;"}
    arm_object = build_app(tmp_path / "arm", files, "-c", compiler="arm-none-eabi-gcc")
    host_object = build_app(tmp_path / "host", files, "-c", compiler="gcc")
    with pytest.raises(InputError, match=r"another architecture \(arm 32-bit"):
        check(arm_object, host_object, max_growth="1MB", renames={"app": "app"})
    with pytest.raises(InputError, match="was linked file, and is now object"):
        check(program, host_object, max_growth="1MB")


def test_ram_growth_is_in_every_format_even_if_size_grew_more(tmp_path):
    source = "char queue[%d]; const char font[%d] = {1}; int main(void) { return 0; }"
    old, new = ({"a.c": source % sizes} for sizes in ((64, 64), (704, 6464)))
    pair = build_old_and_new(tmp_path, old, new, compiler="gcc")
    result = check(*pair, max_growth="1MB")
    outputs = [
        run_sizetool("check", *pair, "--max-growth=1MB").stdout,
        run_sizetool("check", *pair, "--max-growth=1MB", "--format=csv").stderr,
        format_check_markdown(result, 1),
        format_junit(result).decode(),
        "".join(format_annotations(result, tmp_path)),
        build_check_document(result).notices[0].text,
    ]
    for output in outputs:
        assert output.count("RAM") == 1 and "+640 bytes" in output and "queue" in output
    assert not check(*pair[::-1], max_growth=0).binaries[0].diff.notices
