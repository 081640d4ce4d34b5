"""A patch defines the macros that it needs once, for GNU compilers, MSVC and any other."""

from pathlib import Path

import pytest

from sizetool.languages.cxx.transformations.call_sites import CallSiteTransformation
from sizetool.languages.cxx.transformations.cold import ColdTransformation
from sizetool.languages.cxx.transformations.outline import OutlineTransformation
from sizetool.languages.cxx.transformations.unforce import UnforceTransformation
from sizetool.protocols.changes import merge_changes
from tests.support.commands import run_command
from tests.support.cxx_projects import CompiledProject

COMPILERS = {
    "gcc": ["gcc"],
    "msvc": ["clang-19", "--target=x86_64-pc-windows-msvc"],
    "neither": ["clang-19", "-fgnuc-version=0"],
}


def build_header(name, *includes):
    lines = "".join(f'#include "{each}"\n' for each in includes)
    function = f"inline int {name}(int x) {{ volatile int y = x; return y; }}\n"
    return f"#pragma once\n{lines}\n/* Copies. */\n{function}"


def find_defining_files(project, changes):
    files = project.language.render_files(merge_changes(changes))
    return {Path(path).name for path, data in files.items() if b"#ifndef APP_NOINLINE\n" in data}


def test_the_macro_is_defined_in_a_header_that_the_edited_files_share(tmp_path):
    files = {
        "types.h": "#ifndef TYPES_H\n#define TYPES_H\n\ntypedef int Number;\n#endif\n",
        "third_party/config.h": "#pragma once\n",
        "first.h": build_header("first", "third_party/config.h", "types.h"),
        "middle.h": '#pragma once\n#include "types.h"\n',
        "second.h": build_header("second", "middle.h", "third_party/config.h"),
        "alone.h": build_header("alone"),
        "optional.h": build_header("optional").replace("\n", '\n#ifdef A\n#include "types.h"\n#endif\n', 1),
    }
    names = ("alone", "optional", "first", "second")
    main = "".join(f'#include "{name}.h"\n' for name in names)
    main += f"int main(int n, char **) {{ return {' + '.join(f'{name}(n)' for name in names)} - 4; }}\n"
    project = CompiledProject(tmp_path, {**files, "a.cpp": main})
    assert find_defining_files(project, project.list_changes(names=["first", "second"])) == {"types.h"}
    assert find_defining_files(project, project.list_changes(names=["first"])) == {"first.h"}
    assert find_defining_files(project, project.list_changes()) == {"types.h", "alone.h", "optional.h"}
    assert "#endif\n\n/* Copies. */\nAPP_NOINLINE inline" in project.render_patched_text(
        project.list_changes(), "alone.h"
    )
    assert project.verify_changes(project.list_changes()) == []


SOURCE = r"""
#ifndef EXPORT
#define EXPORT
#endif
volatile int sink;
#ifdef __cplusplus
[[noreturn]]
#else
_Noreturn
#endif
void stop(int code);
int note(int code);
static inline int check(int n) {
  if (__builtin_expect(n > 5, 0)) { note(n); note(1); }
  return n;
}
static inline void fail(int n) { sink = n; stop(n); }
static inline int mix(int n) { sink = n; sink = n * 3; sink = n * 5; sink = n * 7; return note(sink); }
"""
MAIN = r"""#include "a.h"
__attribute__((__noinline__)) int note(int code) { return sink = code, code; }
void stop(int code) { for (;;) sink = code; }
int main(void) {
  if (sink) fail(sink);
  if (__builtin_expect(sink, 0)) sink = mix(sink);
  return check(mix(0));
}
"""


@pytest.mark.parametrize("name", ["a.c", "a.cpp"])
@pytest.mark.parametrize("flags", [(), ("-Dnoinline=@", "-Dcold=@", "-Dunused=@")])
def test_every_kind_of_edit_compiles_with_each_compiler(tmp_path, name, flags):
    project = CompiledProject(tmp_path, {"a.h": SOURCE, name: MAIN}, "-std=c2x", *flags)
    changes = (
        project.list_changes(OutlineTransformation.kind)
        + project.list_changes(ColdTransformation.kind, ["fail"])
        + project.list_changes(CallSiteTransformation.kind, ["mix"])
    )
    assert {change.kind for change in changes} == {
        OutlineTransformation.kind,
        ColdTransformation.kind,
        CallSiteTransformation.kind,
    }
    project.verify_changes(changes)
    patched_root = project.create_patched_copy(changes)
    expansions = {}
    for label, command in COMPILERS.items():
        run_command(
            *command, *flags[1:], "-Wall", "-Wundef", "-Werror", "-fsyntax-only", name, cwd=patched_root
        )
        expansions[label] = run_command(
            *command, "-O2", "-E", "-P", "-x", "c" if name == "a.c" else "c++", "a.h", cwd=patched_root
        ).stdout
    assert [("__attribute__" in text, "__declspec(noinline)" in text) for text in expansions.values()] == [
        (True, False),
        (False, True),
        (False, False),
    ]


def test_a_c_header_adds_no_reference_to_an_unoptimised_unit_that_does_not_call_it(tmp_path):
    project = CompiledProject(tmp_path, {"a.h": SOURCE, "a.c": MAIN}, compiler="gcc")
    patched_root = project.create_patched_copy(
        project.list_changes(names=["mix"]) + project.list_changes(OutlineTransformation.kind)
    )
    (patched_root / "other.c").write_text('#include "a.h"\nint main(void) { return 0; }\n')
    for level in ("-O0", "-Og", "-O2"):
        run_command("gcc", level, "-Wall", "-Werror", "other.c", cwd=patched_root)


def test_conflicting_macro_name_is_not_redefined(tmp_path):
    main = (
        '#include "a.h"\n#define APP_NOINLINE 1\nint main(int n, char **) { return f(n) - APP_NOINLINE; }\n'
    )
    project = CompiledProject(tmp_path, {"a.h": build_header("f"), "a.cpp": main})
    assert "APP_ATTRIBUTE_NOINLINE inline int f" in project.render_patched_text(
        project.list_changes(), "a.h"
    ).replace("E\ni", "E i")
    project.verify_changes(project.list_changes())


def test_configured_macro_name_is_defined_if_undefined(tmp_path):
    files = {
        "a.h": build_header("f"),
        "a.cpp": '#include "a.h"\nint main(int n, char **) { return f(n) - 1; }\n',
    }
    project = CompiledProject(tmp_path / "new", files, attribute="KEEP_OUT")
    assert "#define KEEP_OUT __declspec(noinline)" in project.render_patched_text(
        project.list_changes(), "a.h"
    )
    assert project.verify_changes(project.list_changes()) == []
    project = CompiledProject(
        tmp_path / "given", files, "-DKEEP_OUT=__attribute__((noinline))", attribute="KEEP_OUT"
    )
    assert "#define" not in project.render_patched_text(project.list_changes(), "a.h")
    assert project.verify_changes(project.list_changes()) == []


def test_inline_defined_as_a_macro_is_handled(tmp_path):
    source = """
    volatile int sink;
    #ifdef AS_LIBRARY
    #define API
    #else
    #define API static inline
    #endif
    API int configurable(int n) { return sink = n; }
    #define inline __inline__ __attribute__((unused))
    static inline int hinted(int n) { return sink = n; }
    #undef inline
    #define inline __inline__ __attribute__((always_inline))
    static inline int forced(int n) { return sink = n; }
    int main(void) { return configurable(0) + hinted(0) + forced(0); }
"""
    project = CompiledProject(tmp_path, {"a.c": source}, "-Wno-keyword-macro")
    assert "another configuration" in project["configurable"].refusal
    changes = project.list_changes() + project.list_changes(UnforceTransformation.kind)
    text = project.render_patched_text(changes, "a.c")
    assert "static int hinted" in text and "static __inline int forced" in text
    project.verify_changes(changes)
