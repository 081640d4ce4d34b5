"""The project's macro is used only where it is defined for every includer."""

import pytest

from sizetool.languages.cxx.transformations.cold import ColdTransformation
from tests.support.cxx_projects import CompiledProject

DEFAULT_MACRO = "APP_NOINLINE"
COMPILER_H = """
#ifndef COMPILER_H
#define COMPILER_H
#define MY_ATTRIBUTE(x) __attribute__((x))
#if defined(__GNUC__)
#define MY_NOINLINE MY_ATTRIBUTE(__noinline__)
#define MY_COLD __attribute__((cold))
#else
#define MY_NOINLINE
#define MY_COLD
#endif
#define NI_STATIC static __attribute__((noinline))
#ifndef OTHER_UNIT
#define NI __attribute__((noinline))
#endif
#endif
"""


def generate_header(name, prefix="", suffix=""):
    return f"#pragma once\n{prefix}\ninline int {name}(int x) {{ volatile int y = x; return y; }}\n{suffix}\n"


@pytest.fixture(scope="module")
def macro_project(tmp_path_factory):
    include = '#include "compiler.h"'
    files = {
        "compiler.h": COMPILER_H,
        "direct.h": generate_header("direct", include),
        "indirect.h": generate_header("indirect", '#include "direct.h"'),
        "by_luck.h": generate_header("by_luck"),
        "too_late.h": generate_header("too_late", suffix=include),
        "optional.h": generate_header("optional", f"#ifndef OTHER_UNIT\n{include}\n#endif"),
        "cycle.h": generate_header("cycle", '#include "loop.h"'),
        "loop.h": f'#pragma once\n#include "cycle.h"\n{include}\n',
        "a.cpp": "".join(
            f'#include "{name}.h"\n'
            for name in ("direct", "indirect", "by_luck", "too_late", "optional", "cycle")
        )
        + "inline void throw_it(int x) { throw x; }\n"
        + "int main(int n, char **) {\n  if (n > 5) throw_it(n);\n"
        + "  return direct(n) + indirect(n) + by_luck(n) + too_late(n) + optional(n) + cycle(n) - 6;\n}\n",
        "b.cpp": '#define OTHER_UNIT\n#include "by_luck.h"\n#include "optional.h"\n#include "loop.h"\n'
        '#include "direct.h"\n',
        "c.cpp": '#include "too_late.h"\n',
    }
    return CompiledProject(tmp_path_factory.mktemp("spelling"), files)


def test_macro_must_be_visible_from_every_includer(macro_project):
    attributes = {
        change.definition.name: change.delta.edits[0].text.decode().strip()
        for change in macro_project.list_changes()
    }
    assert attributes == {
        **dict.fromkeys(["direct", "indirect", "throw_it"], "MY_NOINLINE"),
        **dict.fromkeys(["by_luck", "too_late", "optional", "cycle"], DEFAULT_MACRO),
    }
    macro_project.verify_changes(macro_project.list_changes())


def test_cold_uses_the_projects_macro_too(macro_project):
    (change,) = macro_project.list_changes(ColdTransformation.kind)
    assert "MY_NOINLINE MY_COLD inline void throw_it" in macro_project.render_patched_text([change], "a.cpp")


def test_macro_that_its_library_undefines_is_used_only_in_that_library(tmp_path):
    files = {
        "scope.h": "#define LIB_NOINLINE __attribute__((noinline))\n#define LIB_INLINE inline\n",
        "unscope.h": "#undef LIB_NOINLINE\n#undef LIB_INLINE\n",
        "lib.h": generate_header("inside", '#include "scope.h"', '#include "unscope.h"').replace(
            "inline", "LIB_INLINE"
        ),
        "a.cpp": generate_header("outside", '#include "lib.h"').replace("#pragma once", "")
        + "int main(int n, char **) { return inside(n) - outside(n); }\n",
    }
    project = CompiledProject(tmp_path, files)
    assert {c.definition.name: c.delta.edits[0].text.decode().strip() for c in project.list_changes()} == {
        "inside": "LIB_NOINLINE",
        "outside": DEFAULT_MACRO,
    }
    project.verify_changes(project.list_changes(), ["gcc"])


@pytest.mark.parametrize(
    ("macro_definition", "attribute", "expected"),
    [
        ("#define OWN __attribute__((noinline))", "[[gnu::noinline]]", "[[gnu::noinline]] API"),
        ("#define OWN [[gnu::noinline]]", None, "OWN API"),
        ("#define noinline __attribute__((__noinline__))", None, "API noinline"),
    ],
)
def test_standard_attribute_and_macro_forms_are_positioned_correctly(
    tmp_path, macro_definition, attribute, expected
):
    source = f"""{macro_definition}
#define API __attribute__((visibility("default")))
API inline int f(int x) {{ volatile int y = x; return y; }}
int main(int n, char **) {{ return f(n) - [](int x) {{ volatile int y = x; return y; }}(n); }}
"""
    project = CompiledProject(tmp_path, {"a.cpp": source}, attribute=attribute)
    assert f"\n{expected} inline int f" in project.render_patched_text(project.list_changes(), "a.cpp")
    assert project.verify_changes(project.list_changes()) == []
