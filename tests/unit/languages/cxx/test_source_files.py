"""Encodings, line endings and formatting of source files, and the files that are never edited."""

import pytest

from sizetool.languages.cxx.rewriting.portable_macros import ATTRIBUTE_MACROS
from sizetool.protocols.changes import merge_changes
from tests.support.commands import write_files
from tests.support.cxx_projects import CompiledProject

BODY = "(int x) { volatile int y = x; return y; }\n"


def test_bytes_outside_the_edits_are_preserved(tmp_path):
    source = (
        b"\xef\xbb\xbfinline int first(int x) { volatile int y = x; return y; }\r\n"
        b"// caf\xe9 \xe2\x82\xac /* { \r\n"
        b'const char *raw = R"x(\r\n#if "{ )x";\r\n'
        b"volatile int sink = 1'0;\r\n"
        b"struct Loud { ~Loud() { sink = 1; } };\r\n"
        b"struct Holder {\r\n\tHolder() {}\r\n\tLoud loud;\r\n"
        b"\t/* \xc3\xa4 */ int gr\xc3\xb6\xc3\x9fe(int x) { return sink = x, x; }\r\n"
        b"\tint wrapped(int x,\r\n\t\tint y) { return sink + x + y; }\r\n};\r\n"
        b"int main(int n, char **) { Holder h; sink = h.wrapped(n, n) + h.gr\xc3\xb6\xc3\x9fe(first(n)); }"
    )
    project = CompiledProject(
        tmp_path, {"dir with space/a b.cpp": source}, "-Wno-unknown-warning-option", "-Wno-invalid-utf8"
    )
    changes = project.list_changes(names=["first", "größe", "wrapped"])
    macro = b"APP_NOINLINE"
    definition = ATTRIBUTE_MACROS["noinline"].format_definition("APP_NOINLINE").replace("\n", "\r\n").encode()
    assert list(project.language.render_files(merge_changes(changes)).values()) == [
        source.replace(b"inline int first", definition + b"\r\n\r\n" + macro + b" inline int first")
        .replace(b"int gr", macro + b" int gr")
        .replace(b"\tint wrapped", b"\t" + macro + b"\r\n\tint wrapped")
    ]
    (patched_source,) = project.language.render_files(merge_changes(project.list_changes())).values()
    assert b"\r\n\t" + macro + b" ~Holder() = default;\r\n\tLoud loud;" in patched_source
    assert patched_source.count(b"\n") == patched_source.count(b"\r\n")
    assert project.verify_changes(project.list_changes()) == []


def test_rejections_state_their_reason(tmp_path):
    write_files(tmp_path, {"elsewhere/far.h": "inline int print_far" + BODY})
    names = ["../elsewhere/far.h", "built.h", "table.inc", "vendor.h"]
    files = {
        "built.h": "inline int built" + BODY,
        "table.inc": "/* Automatically generated file, do not edit! */\ninline int table" + BODY,
        "about.h": "// Helpers for the generated code. Do not edit the table below.\ninline int about" + BODY,
        "third/vendor.h": '#include "../about.h"\ninline int vendor' + BODY,
        "a.cpp": "".join(f'#include "{name}"\n' for name in names)
        + f"#define MAKE(name) inline int name{BODY}#define PASS(...) __VA_ARGS__\n"
        + f"MAKE(made)\nPASS(inline int passed{BODY})\n"
        + "int main(int n, char **) {\n"
        + "  return print_far(n) + built(n) + table(n) + vendor(n)\n"
        + "       + about(n) + made(n) + passed(n) - 7;\n}\n",
    }
    project = CompiledProject(tmp_path, files, "-isystem", "third", generated=("built.h",))
    assert {
        inlined.name: proposal.refusal
        for inlined, proposal in zip(project.inlined_definitions, project.proposals, strict=True)
    } == {
        "print_far": "outside the root",
        "built": "in a generated file",
        "table": "in a generated file",
        "vendor": "in a system header",
        "made": "made by a macro",
        "passed": "made by a macro",
        "about": "",
    }
    assert [change.definition.name for change in project.list_changes()] == ["about"]


@pytest.mark.parametrize("style", ["BasedOnStyle: LLVM", "NoSuchKey: 1"])
def test_only_edited_lines_are_formatted(tmp_path, style, caplog):
    unedited_line = "int   main( int n,char** ) { return  copy(n)-1; }\n"
    files = {".clang-format": style, "a.cpp": f"inline  int copy{BODY}\n{unedited_line}"}
    project = CompiledProject(tmp_path, files)
    text = project.render_patched_text(project.list_changes(), "a.cpp")
    assert text.endswith(unedited_line)
    assert ("inline  int" in text) == ("cannot use" in caplog.text) == ("NoSuchKey" in style)
    project.create_patched_copy(project.list_changes())


def test_file_with_lone_carriage_returns_is_rejected_with_the_reason(tmp_path):
    source = f"// old\rinline int f{BODY}int main(int n, char **) {{ return f(n) - 1; }}\n"
    (proposal,) = CompiledProject(tmp_path, {"a.cpp": source}).proposals
    assert "carriage return" in proposal.refusal and not proposal.changes
