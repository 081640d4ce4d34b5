"""Seeds for the readers of build commands and of patches."""

import json
import os
from functools import partial

from sizetool.build.discovery.build_systems import read_build
from sizetool.build.graph.build_graph import extract_build_graph
from sizetool.build.toolchain.flags import flatten_options
from sizetool.patch.diff_parser import read_diff
from tests.fuzz.engine import FuzzSeed
from tests.fuzz.mutations import mutate_json, mutate_text
from tests.support.cmake_projects import run_git
from tests.support.commands import run_command, write_files

PROJECT_FILES = {
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(part STATIC part.c)\n"
    'add_executable(app main.c)\ntarget_link_libraries(app part)\nadd_compile_definitions(A="b c")\n',
    "main.c": "int main(void) { return 0; }\n",
    "part.c": "int part;\n",
    "flags.rsp": "-O2 '-DA=\"b c\"' -Iinclude @more.rsp\n",
    "more.rsp": "-Xclang -include-pch -Xclang a.pch -MD -MF a.d\n",
    "meson-info/meson-info.json": '{"directories": {"source": "."}}',
}
_WORDS = rb"-o -x -c -l -L -Xlinker -Xclang -Wl,@ @flags.rsp @. && cd ar ld $( $$ \u0000 \ud800".split()


def _read_build_graph(directory, _):
    graph = extract_build_graph(read_build(directory), directory / "app").replace_level("Os")
    graph.list_prebuilt_inputs()
    for step in graph.compile_steps:
        for word in (step.directory, step.program, step.source, *flatten_options(step.options)):
            assert b"\0" not in os.fsencode(word)  # exec rejects an argument that contains NUL


def iter_command_seeds(directory):
    source = write_files(directory / "source", PROJECT_FILES)
    entries = [
        {"directory": ".", "arguments": ["ccache", "cc", "@flags.rsp", "-c", "main.c", "-o", "main.o"]},
        {
            "directory": str(source),
            "command": "cd . && gcc -DB='c d' -x c -c part.c 2>&1; ar qc libp.a part.o",
        },
        {"directory": ".", "command": "cc main.o -L. -lp libp.a -Wl,-Map=m,-T,a.ld -Xlinker -s -o app"},
    ]
    write_files(source, {"compile_commands.json": json.dumps(entries)})
    seeds = [
        (source, name) for name in ("flags.rsp", "meson-info/meson-info.json", *["compile_commands.json"] * 4)
    ]
    for generator, names in (
        ("Ninja", ["build.ninja", "CMakeFiles/rules.ninja"]),
        (
            "Unix Makefiles",
            [f"CMakeFiles/app.dir/{name}" for name in ("link.txt", "flags.make", "build.make")],
        ),
    ):
        build_directory = directory / generator.split()[0]
        run_command(
            "cmake", "-S", source, "-B", build_directory, "-G", generator, "-DCMAKE_C_COMPILER_WORKS=1"
        )
        seeds += [(build_directory, name) for name in names]
    seeds += [(build_directory, "CMakeFiles/TargetDirectories.txt"), (build_directory, "CMakeCache.txt")]
    for build_directory, name in seeds:
        if name.endswith((".ninja", ".make", "Cache.txt")):  # most of their text is comments
            lines = (build_directory / name).read_text().splitlines(keepends=True)
            code_lines = [
                line for line in lines if not line.startswith(("#", "//")) and "ADVANCED" not in line
            ]
            (build_directory / name).write_text("".join(code_lines))
        mutate = mutate_json if name.endswith(".json") else mutate_text
        yield FuzzSeed(
            build_directory / name, partial(mutate, words=_WORDS), partial(_read_build_graph, build_directory)
        )


def iter_patch_seeds(directory):
    text = "".join(f"int line{number};\n" for number in range(20))
    old = {"a.h": text, "src/größe b.c": "int b;", "gone.c": "int gone;\n", "old.h": text.upper()}
    new = {"a.h": text.replace("line3;", "x;").replace("line17;", "y;\nint z;"), "src/größe b.c": "int c;"}
    root = write_files(directory / "old", old)
    write_files(directory / "new", new | {"made.c": "int made;\n", "moved.h": text.upper()})
    plain_diff = run_command("diff", "-ruN", "old", "new", cwd=directory, status=1).stdout
    run_git(directory, "init", "-q")
    for version in ("old", "new"):
        run_git(directory, "--work-tree", version, "add", "-A")
        run_git(directory, "--work-tree", version, "commit", "-qm", version)
    words = [
        b"/dev/null",
        b"\\ No newline\n",
        b"rename to a\n",
        b"\\x",
        b"\\u20ac",
        b"\\0",
        b"../",
        b"Only in ",
    ]
    for name, diff in (
        ("plain", plain_diff),
        ("mail", run_git(directory, "format-patch", "-1", "-M", "--stdout")),
    ):
        path = write_files(directory, {name: diff}) / name
        yield FuzzSeed(
            path, partial(mutate_text, words=words), lambda _, p=path: read_diff(p.read_bytes(), "p", root)
        )
