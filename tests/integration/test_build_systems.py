"""For each build system and compiler, the applied patch builds with the user's flags to the reported size."""

import json
import os

import pytest

from tests.support.commands import run_command, run_sizetool, write_files
from tests.support.search_projects import (
    MAIN_C,
    NOTE_C,
    REPORT_H,
    assert_patch_matches_result,
    build_cmake_project,
    configure_and_build,
    format_cmake_lists,
    generate_checks_source,
    get_function_names,
    run_suggest,
    write_c_project,
)

OPT_O2 = ("--opt", "O2")


def suggest_and_verify(root, *options, **settings):
    result = run_suggest(root, *OPT_O2, *options)
    assert "report_error" in get_function_names(result["changes"])
    assert_patch_matches_result(root, result, **settings)


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("clang-14", "-O2"),
        ("clang++-14", "-O2 -g"),
        ("clang++-19", "-O2 -g -gsplit-dwarf -ffile-prefix-map=ROOT=."),
        ("clang++-22", "-O2"),
        ("clang-19", "-O2 -flto=thin -fuse-ld=lld -Wno-unused-command-line-argument"),
        ("clang-19", "-O2 -flto -fuse-ld=lld -Wno-unused-command-line-argument"),
        ("gcc", "-O2 -fconserve-stack -fstack-usage --param max-inline-insns-single=200"),
        ("g++", "-O2 -g -ffile-prefix-map=ROOT=/somewhere/else"),
        ("gcc", "-O2 -flto -s --param max-inline-insns-single=200"),
    ],
)
def test_the_patch_is_exact_with_each_compiler(tmp_path, compiler, flags):
    root = tmp_path / "app"
    suggest_and_verify(build_cmake_project(root, compiler, flags.replace("ROOT", str(root))))


def test_source_trials_agree_with_replay(tmp_path):
    root = build_cmake_project(tmp_path / "app")
    assert run_suggest(root, *OPT_O2, "--no-replay")["changes"] == run_suggest(root, *OPT_O2)["changes"]


@pytest.mark.parametrize(("generator", "compiler"), [("Ninja", "gcc"), ("Unix Makefiles", "clang-19")])
def test_the_patch_is_exact_with_spaces_launchers_and_response_files(tmp_path, generator, compiler):
    cmake_arguments = [
        "-DCMAKE_C_COMPILER_LAUNCHER=env;CCACHE_DISABLE=1;ccache",
        "-DCMAKE_NINJA_FORCE_RESPONSE_FILE=ON",
        "-DCMAKE_C_USE_RESPONSE_FILE_FOR_OBJECTS=ON",
        "-DCMAKE_C_USE_RESPONSE_FILE_FOR_INCLUDES=ON",
    ]
    body = """\
add_executable(app src/main.c src/checks.c src/note.c)
target_compile_definitions(app PRIVATE [[GREETING="a \\"b\\" && c"]])"""
    suggest_and_verify(
        build_cmake_project(
            tmp_path / "my prøject", compiler, body=body, generator=generator, extra_arguments=cmake_arguments
        )
    )


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_only_the_dependencies_of_the_binary_are_built(tmp_path, generator):
    body = """\
add_subdirectory(src)
add_executable(app src/main.c $<TARGET_OBJECTS:notes>)
target_link_libraries(app checks)
add_executable(other EXCLUDE_FROM_ALL src/main.c src/checks.c broken.c)
target_compile_options(other PRIVATE -O0 -no-such-flag)"""
    libraries = "add_library(checks STATIC checks.c)\nadd_library(notes OBJECT note.c)\n"
    files = {"CMakeLists.txt": format_cmake_lists(body), "src/CMakeLists.txt": libraries, "broken.c": "not C"}
    suggest_and_verify(configure_and_build(write_c_project(tmp_path / "app", **files), generator=generator))


def test_the_patch_is_exact_for_a_shared_library_that_links_a_static_one(tmp_path):
    body = """\
add_library(checks STATIC src/checks.c src/note.c)
add_library(app SHARED src/main.c)
set_target_properties(app PROPERTIES VERSION 1.2.3 SOVERSION 1)
target_link_libraries(app checks)"""
    root = build_cmake_project(tmp_path / "app", flags="-O2 -fPIC", body=body)
    result = run_suggest(root, *OPT_O2, binary="build/libapp.so")
    assert_patch_matches_result(root, result, "build/libapp.so", run_arguments=None)


def test_an_executable_exports_what_its_patched_library_now_calls(tmp_path):
    body = """\
add_library(more SHARED src/more.cpp src/note.cpp)
add_executable(app src/main.cpp src/checks.cpp)
target_link_libraries(app more)"""
    files = {
        "CMakeLists.txt": format_cmake_lists(body, "CXX"),
        "src/more.cpp": generate_checks_source(4, "more"),
    }
    root = write_c_project(tmp_path / "app", "cpp", **files)
    header = root / "include/report.h"
    header.write_text(header.read_text().replace("static inline", "inline"))
    suggest_and_verify(configure_and_build(root, "clang++-19"))
    assert "report_error" in run_command("nm", "-D", root / "build/app").stdout


@pytest.mark.parametrize("compiler", ["clang++-19", "g++"])
@pytest.mark.parametrize(
    "feature",
    [
        "target_precompile_headers(app PRIVATE include/report.h)",
        "set_target_properties(app PROPERTIES UNITY_BUILD ON)",
    ],
    ids=["precompiled", "unity"],
)
def test_the_patch_is_exact_with_precompiled_headers_and_unity_builds(tmp_path, compiler, feature):
    body = f"add_executable(app src/main.c src/checks.c src/note.c)\n{feature}"
    suggest_and_verify(build_cmake_project(tmp_path / "app", compiler, body=body))


@pytest.mark.parametrize("compiler", ["clang-19", "gcc"])
def test_the_patch_is_exact_with_meson(tmp_path, compiler):
    text = """\
project('app', 'c', default_options: ['optimization=2', 'werror=true', 'warning_level=2'])
headers = include_directories('include')
checks = static_library('checks', 'src/checks.c', 'src/note.c', include_directories: headers)
executable('app', 'src/main.c', link_with: checks)
"""
    root = write_c_project(tmp_path / "app", **{"meson.build": text})
    run_command("meson", "setup", "build", cwd=root, env={**os.environ, "CC": compiler})
    run_command("ninja", "-C", root / "build")
    suggest_and_verify(root, rebuild_command=("ninja", "-C", "build"))


def test_the_patch_is_exact_with_a_compilation_database_and_link_command(tmp_path):
    root = write_c_project(tmp_path / "app", **{"build/flags.rsp": "-O2 '-I../include'\r\n"})
    lines = [f"clang-19 @flags.rsp -c ../src/{name}.c -o {name}.o" for name in ("main", "checks", "note")]
    link = "clang-19 main.o checks.o note.o -o app"
    entries = [{"directory": str(root / "build"), "file": line.split()[3], "command": line} for line in lines]
    entries[1]["arguments"] = ["ccache", *entries[1].pop("command").split()]
    write_files(root, {"build/compile_commands.json": "\ufeff" + json.dumps(entries)})
    rebuild = ("sh", "-c", " && ".join(["cd build", *lines, link]))
    run_command(*rebuild, cwd=root)
    assert "--link-command" in run_sizetool("suggest", "build/app", "-p", "build", cwd=root, status=2).stderr
    suggest_and_verify(root, "--link-command", link, rebuild_command=rebuild)


MAKEFILE = """\
CFLAGS = -O2 -Wall -Werror -Iinclude -MMD -Wa,-adhln=listing.txt
build/app: build/main.o build/libchecks.a build/libnote.so
\t/usr/bin/gcc -o $@ build/main.o -Lbuild -lchecks build/libnote.so -Wl,-Map,build/app.map
build/libchecks.a: build/checks.o
\trm -f $@ && ar rcs $@ $^
build/libnote.so: src/note.c include/report.h
\tgcc $(CFLAGS) -fPIC -shared $< -o $@
build/%.o: src/%.c include/report.h
\tmkdir -p build && cc $(CFLAGS) -c $< -o $@
"""


def test_the_patch_is_exact_for_a_recorded_make_build(tmp_path):
    root = write_c_project(tmp_path / "app", Makefile=MAKEFILE)
    assert "Recorded 5 commands" in run_sizetool("record", "-o", "build", "--", "make", cwd=root).stderr
    os.utime(root / "src/main.c")
    assert "Recorded 2 commands" in run_sizetool("record", "-o", "build", "--", "make", cwd=root).stderr
    suggest_and_verify(root, rebuild_command=("make",), run_arguments=None)


def test_record_reports_a_failed_build(tmp_path):
    assert "status 7" in run_sizetool("record", "-o", tmp_path, "--", "sh", "-c", "exit 7", status=3).stderr
    assert "cannot find" in run_sizetool("record", "-o", tmp_path, "--", "no-such-make", status=2).stderr


@pytest.mark.parametrize(
    "compiler",
    ["arm-none-eabi-gcc", "clang-19 --target=arm-none-eabi -isystem /usr/lib/arm-none-eabi/include"],
    ids=["gcc", "clang"],
)
def test_the_patch_is_exact_for_arm_firmware(tmp_path, compiler):
    files = {
        "src/main.c": "int check_all(int);\nvoid reset(void) { for (int i = 0;; i++) check_all(i); }\n",
        "vectors.S": '.section .vectors, "a"\n.word 0x20001000, reset\n',
        "flash.ld": "ENTRY(reset)\n"
        "MEMORY { flash : ORIGIN = 0, LENGTH = 64K  ram : ORIGIN = 0x20000000, LENGTH = 4K }\n"
        "SECTIONS { .text : { KEEP(*vectors.o(.vectors)) *checks.o(.text*) *(.text* .rodata*) } > flash\n"
        ".data : { *(.data*) } > ram AT > flash  .bss : { *(.bss*) } > ram }\n",
        "make.sh": f"""set -e; mkdir -p build
for name in src/main.c src/checks.c src/note.c vectors.S; do
  {compiler} -mcpu=cortex-m4 -mthumb -O2 -DNDEBUG -Wall -Werror -Iinclude \
    -c $name -o build/$(basename ${{name%.*}}).o
done
arm-none-eabi-ld -T flash.ld --gc-sections -Map=build/app.map build/*.o -o build/app
arm-none-eabi-objcopy -O binary build/app build/app.bin
""",
    }
    root = write_c_project(tmp_path / "app", **files)
    run_sizetool("record", "-o", "build", "--", "sh", "make.sh", cwd=root)
    suggest_and_verify(root, rebuild_command=("sh", "make.sh"), run_arguments=None)


def test_stabs_from_newlib_cause_no_warning(tmp_path):
    write_files(tmp_path, {"a.c": '#include <stdio.h>\nint main(void) { return puts("a"); }\n'})
    run_command("arm-none-eabi-gcc", "-g", "--specs=nosys.specs", "a.c", cwd=tmp_path)
    assert " .stab " in run_command("readelf", "-SW", "a.out", cwd=tmp_path).stdout
    assert run_sizetool("scan", "a.out", "--by", "file", cwd=tmp_path).stderr == ""


@pytest.mark.parametrize("lto", ["", "-flto"])
def test_the_patch_is_exact_with_an_old_gcc_that_emits_stabs(tmp_path, lto):
    """avr-gcc also lacks -ffile-prefix-map, so `__FILE__` contains the absolute include path."""
    flags = f"-mmcu=atmega328p -O2 -g {lto} -DNDEBUG --param max-inline-insns-single=200 -I$PWD/include"
    files = {
        "src/main.c": "int check_all(int);\nint main(void) { for (int i = 0;; i++) check_all(i); }\n",
        "make.sh": f"mkdir -p build && avr-gcc {flags} src/*.c -o build/app",
    }
    root = write_c_project(tmp_path / "app", **files)
    run_sizetool("record", "-o", "build", "--", "sh", "make.sh", cwd=root)
    assert "build with -gdwarf" in run_sizetool("scan", "build/app", "--by", "inline", cwd=root).stderr
    suggest_and_verify(root, rebuild_command=("sh", "make.sh"), run_arguments=None)


@pytest.mark.parametrize("compiler", ["clang-19", "gcc"])
def test_an_amalgamation_is_patched_at_its_physical_lines(tmp_path, compiler):
    sources = {"main.c": MAIN_C, "report.h": REPORT_H, "checks.c": generate_checks_source(), "note.c": NOTE_C}
    text = "".join(f'#line 1 "{name}"\n{text}' for name, text in sources.items())
    text = text.replace('#include "report.h"', "")
    line = text[: text.index("static inline void report_error")].count("\n") + 1
    cmake_text = format_cmake_lists("add_executable(app all.c)")
    root = write_files(tmp_path / "app", {"all.c": text, "CMakeLists.txt": cmake_text})
    configure_and_build(
        root, compiler, "-O2 --param max-inline-insns-single=200" if compiler == "gcc" else "-O2"
    )
    result = run_suggest(root, *OPT_O2)
    assert [(c["function"], c["path"], c["line"]) for c in result["changes"]] == [
        ("report_error", "all.c", line)
    ]
    assert_patch_matches_result(root, result)


def test_a_sibling_build_directory_is_not_part_of_the_root(tmp_path):
    root = write_c_project(tmp_path / "app", configure="")
    (tmp_path / "out").mkdir()
    command = "clang-19 -O2 -I../app/include ../app/src/*.c -o app"
    run_sizetool("record", "-o", ".", "--", "sh", "-c", command, cwd=tmp_path / "out")
    result = run_suggest(root, *OPT_O2, binary="../out/app", build="../out")
    assert (result["root"], result["changes"][0]["path"]) == (str(root), "include/report.h")
