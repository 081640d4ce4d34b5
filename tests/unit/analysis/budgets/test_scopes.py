"""The bytes that the scope of a budget selects, and those whose membership is unknown."""

import shutil
from pathlib import Path

import pytest

from sizetool import InputError, scan
from sizetool.api.check import check
from tests.support.build_pairs import build_old_and_new
from tests.support.commands import read_binutils_size, run_command, write_files

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

SOURCES = {
    "main.c": "int main(void) { return 0; }",
    "codec/decode.c": "const char decode_table[64] = {1};",
    "codec/tables.c": "const char window[64] = {1};",
    "net/socket.c": "const char socket_table[64] = {1};",
}
CODEC_BUDGET = "[budget]\npath = 'codec/'\nmax-growth = 100\n"


def build_snapshot(name, changes=(), no_debug_info=(), flags=(), libraries=()):
    """Build `SOURCES` with `changes` in the current directory, and return the path of its snapshot."""
    files = SOURCES | dict(changes)
    write_files(Path(), files)
    objects = [source.replace("/", "_") + ".o" for source in no_debug_info]
    for source, object_file in zip(no_debug_info, objects, strict=True):
        run_command("gcc", "-c", source, "-o", object_file)
    sources = [source for source in files if source not in no_debug_info]
    run_command("gcc", "-g", *flags, *sources, *objects, *libraries, "-o", "app")
    scan("app").save(f"{name}.size")
    return Path(f"{name}.size").resolve()


def check_with_config(config_text, *binaries, **options):
    Path("sizetool.toml").write_text(config_text)
    return check(*binaries, **options)


@pytest.mark.parametrize(
    "config_text",
    [
        CODEC_BUDGET,
        "[budget]\npath = 'codec/'\nmax = 2000",
        "[components]\ncodec = '/codec/'\n[budget]\ncomponent = 'codec'\nmax-growth = 100",
    ],
)
def test_growth_without_a_file_is_refused_and_a_shrink_passes(config_text):
    partial = ["codec/tables.c"]
    small = build_snapshot("small", no_debug_info=partial)
    large = build_snapshot("large", {"codec/tables.c": "const char window[3264] = {1};"}, partial)
    with pytest.raises(InputError, match=r"3,2\d\d new or grown bytes.*window.*-g"):
        check_with_config(config_text, small, large)
    assert check(large, small).passed and check(large, large).passed
    if "max-growth" in config_text:
        assert check(small, large, noise=4000).passed and check(small, large, accept="a larger window").passed


def test_growth_without_a_file_is_not_offset_by_another_shrink():
    partial = ["codec/tables.c", "net/socket.c"]
    old = build_snapshot("old", {"net/socket.c": "const char socket_table[9000] = {1};"}, partial)
    new = build_snapshot("new", {"codec/tables.c": "const char window[5000] = {1};"}, partial)
    with pytest.raises(InputError, match="window"):
        check_with_config(CODEC_BUDGET, old, new)
    with pytest.raises(InputError, match="window"):
        check_with_config("[budget]\npath = 'codec/'\nmax = 2000", "none", new, allow_missing_baseline=True)


def test_adding_or_dropping_debug_info_changes_no_size():
    table = {"codec/tables.c": "const char window[5000] = {1};"}
    full, partial = build_snapshot("full", table), build_snapshot("partial", table, ["codec/tables.c"])
    for pair in ((full, partial), (partial, full)):
        (verdict,) = check_with_config(CODEC_BUDGET, *pair).verdicts
        assert (verdict.old, verdict.new) == (5064, 5064)


def test_unit_named_by_the_symbol_table_is_resolved_in_the_project():
    def build_with_static(name, size, source):
        text = f"static const char lookup[{size}] __attribute__((used)) = {{1}};"
        return build_snapshot(name, {source: text}, [source])

    for source, expected_delta in (("codec/tables.c", 3200), ("net/socket.c", 0)):
        pair = build_with_static("old", 64, source), build_with_static("new", 3264, source)
        assert check_with_config(CODEC_BUDGET, *pair).verdicts[0].delta == expected_delta
    header_files = {
        "net/socket.c": '#include "net.h"',
        "net/net.h": "#include <lookup.h>",
        "codec/lookup.h": "",
    }
    for files in (header_files, {"net/socket.c": "", "codec/socket.c": ""}):
        write_files(Path(), files)
        with pytest.raises(InputError, match="lookup"):
            check(*pair)


@pytest.mark.parametrize("project_root", [None, ".", "/ci/project"])
@pytest.mark.parametrize("library_root", [".", "/sdk"])
def test_prebuilt_library_with_similar_paths_is_not_counted(tmp_path_factory, project_root, library_root):
    directory = tmp_path_factory.mktemp("sdk")
    write_files(directory, {"codec/opus.c": "const char opus_table[9000] = {1};"})
    run_command(
        "gcc", "-g", f"-ffile-prefix-map={directory}={library_root}", "-c", "codec/opus.c", cwd=directory
    )
    flags = [f"-ffile-prefix-map={Path.cwd()}={project_root}"] if project_root else []
    snapshot = build_snapshot("app", flags=flags, libraries=[directory / "opus.o"])
    assert check_with_config(CODEC_BUDGET, snapshot, snapshot).verdicts[0].new == 128
    if project_root != library_root:
        for name in ("codec", "net", "main.c"):
            shutil.move(name, directory / f"moved-{name}")
        assert check(snapshot, snapshot).verdicts[0].new == 128


def test_libgcc_does_not_satisfy_a_path_pattern():
    write_files(Path(), {"main.c": "volatile long long a, b; void _start(void) { a /= b; }"})
    run_command("arm-none-eabi-gcc", "-nostdlib", "main.c", "-lgcc", "-o", "app")
    assert any("libgcc/" in name for name in scan("app").snapshot.files)
    with pytest.raises(InputError, match="matches nothing"):
        check_with_config("[budget]\npath = 'libgcc2.c'\nmax = '1MB'", "app", "app")


def test_section_budget_selects_the_input_sections_that_a_linker_merges(tmp_path):
    source = """
        char counts[%(size)d]; char gains[%(size)d] = {1}; char *const rows[%(size)d] = {counts};
        const char *get_text(void) { return "%(text)s"; }
        void wait_cycles(void) { __asm__(".skip %(size)d"); }"""
    old, new = ({"a.c": source % {"size": size, "text": "x" * size}} for size in (100, 300))
    flags = ("-c", "-fPIC", "-fcommon", "-ffunction-sections", "-fdata-sections")
    pair = build_old_and_new(tmp_path, old, new, *flags, compiler="gcc")
    expected = {".text": 200, ".rodata": 200, ".data": 200, ".bss": 200, ".data.rel.ro": 1600}
    config_text = "".join(f"[[budget]]\nsection = '{name}'\nmax-growth = 0\n" for name in expected)
    assert [each.delta for each in check_with_config(config_text, *pair).verdicts] == list(expected.values())
    assert read_binutils_size(pair[1]) - read_binutils_size(pair[0]) == 2200


def test_template_budget_refuses_growth_in_stripped_code(tmp_path):
    source = """int api_open(void) { return 1; }
        __attribute__((used)) static void api_wait(void) { __asm__(".skip %d"); }"""
    old, new = ({"a.c": source % size} for size in (16, 4000))
    pair = build_old_and_new(tmp_path, old, new, "-shared", "-s", compiler="gcc")
    with pytest.raises(InputError, match=r"no symbol.*section \.text.*strip"):
        check_with_config("[budget]\ntemplate = 'api_*'\nmax-growth = 100", *pair)
    assert check(*pair[::-1]).passed
