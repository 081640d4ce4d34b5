"""Which units are parsed, with which flags, and how parse errors are handled."""

from dataclasses import replace

import pytest

from sizetool.analysis.inlining.definitions import InlinedDefinition
from sizetool.config import Config
from sizetool.languages.cxx.language import CxxLanguage
from sizetool.languages.cxx.syntax import parser_pool, translation_unit
from tests.support.commands import write_files
from tests.support.cxx_projects import create_translation_unit

BODY = "(int x) { return x + 1; }\n"


def create_definition(name, path, line=1, units=()):
    return InlinedDefinition(name, str(path), line, (), 40, (), tuple(map(str, units)))


def create_language(root, units, job_count=1):
    return CxxLanguage(root, units, lambda path: False, Config(), job_count=job_count)


@pytest.fixture
def parsed_sources(monkeypatch):
    """The names of the sources given to libclang."""
    names, original_read = [], translation_unit._parse_unit
    monkeypatch.setattr(
        translation_unit,
        "_parse_unit",
        lambda unit, t: names.append(unit.source.rpartition("/")[2]) or original_read(unit, t),
    )
    return names


@pytest.fixture
def units_and_definitions(tmp_path):
    files = {f"{name}.h": f"inline int {name}{BODY}" for name in "xyz"}
    files |= {
        "a.cpp": '#include "x.h"\n',
        "b.cpp": '#include "x.h"\n#include "y.h"\n',
        "c.cpp": '#include "z.h"\n',
    }
    write_files(tmp_path, files)
    units = [create_translation_unit(tmp_path / f"{name}.cpp", "clang++-19") for name in "abc"]
    return units, [create_definition(name, tmp_path / f"{name}.h") for name in "xyz"]


def list_deltas(proposals):
    return [[change.delta for change in proposal.changes] for proposal in proposals]


def test_few_units_are_parsed_and_each_once(tmp_path, units_and_definitions, parsed_sources):
    units, definitions = units_and_definitions
    cxx_language = create_language(tmp_path, units)
    first_proposals = cxx_language.propose_changes(definitions[:2])
    assert parsed_sources == ["b.cpp"]
    assert list_deltas(cxx_language.propose_changes(definitions)[:2]) == list_deltas(first_proposals)
    assert parsed_sources == ["b.cpp", "c.cpp"]
    parallel_proposals = create_language(tmp_path, units, job_count=3).propose_changes(definitions)
    assert list_deltas(parallel_proposals) == list_deltas(cxx_language.propose_changes(definitions))


def test_parsed_units_are_evicted_above_the_memory_limit(
    tmp_path, units_and_definitions, parsed_sources, monkeypatch
):
    units, definitions = units_and_definitions
    monkeypatch.setattr(parser_pool, "MAX_CACHED_BYTES", 1)
    cxx_language = create_language(tmp_path, units)
    assert all(
        cxx_language.propose_changes([each])[0].changes
        for each in (definitions[1], definitions[2], definitions[1])
    )
    assert parsed_sources == ["b.cpp", "c.cpp", "b.cpp"]


def test_conditional_definition_is_found_in_the_unit_that_enables_it(tmp_path):
    include = '#include "x.h"\n'
    write_files(
        tmp_path, {"x.h": f"#ifdef WITH\ninline int x{BODY}#endif\n", "a.cpp": include, "b.cpp": include}
    )
    units = [
        create_translation_unit(tmp_path / "a.cpp", "g++"),
        create_translation_unit(tmp_path / "b.cpp", "g++", "-Wp,-DWITH"),
    ]
    requested = create_definition("x", tmp_path / "x.h", 2, [tmp_path / "b.cpp"])
    proposal, stale_proposal = create_language(tmp_path, units).propose_changes(
        [requested, replace(requested, line=90)]
    )
    assert proposal.changes
    assert "rebuild" in stale_proposal.refusal


def test_gcc_flags_and_headers_are_parsed_without_writing_files(tmp_path):
    files = {
        "inc/forced.h": "#define TYPE int\n",
        "inc/forced.h.gch": "not for libclang",
        "a.c": f"#include <omp.h>\n#include <stdio.h>\n#ifdef __AVX2__\nstatic TYPE f{BODY}#endif\n",
    }
    write_files(tmp_path, files)
    flags = "-fno-tree-vrp -fconserve-stack -mindirect-branch=thunk -mavx2 -Wlogical-op -include inc/forced.h"
    unit = create_translation_unit(tmp_path / "a.c", "gcc", *flags.split())
    unit = replace(unit, arguments=(*unit.arguments, "-MD", "-MF", str(tmp_path / "a.d"), "-save-temps"))
    paths_before = sorted(tmp_path.rglob("*"))
    assert (
        create_language(tmp_path, [unit])
        .propose_changes([create_definition("f", tmp_path / "a.c", 4)])[0]
        .changes
    )
    assert sorted(tmp_path.rglob("*")) == paths_before


def test_cross_compilers_target_and_headers_are_used(tmp_path):
    source = """#include <stdint.h>
#include <string.h>
#if defined(__thumb__) && defined(_NEWLIB_VERSION)
static int32_t f(long *x) {
  _Static_assert(sizeof(void *) == 4 && sizeof(enum { A }) == 1, "");
  _Static_assert(_Generic(x, int32_t *: 1, default: 0), "");
  return *x;
}
#endif
"""
    write_files(tmp_path, {"a.c": source})
    unit = create_translation_unit(
        tmp_path / "a.c", "arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "--specs=nano.specs"
    )
    (proposal,) = create_language(tmp_path, [unit]).propose_changes(
        [create_definition("f", tmp_path / "a.c", 4)]
    )
    assert (proposal.refusal, len(proposal.changes)) == ("", 1)


def test_nothing_is_edited_after_a_parse_error(tmp_path):
    missing_include = '#ifdef __clang__\n#include "missing.h"\n#endif\n'
    files = {
        "x.h": f"static int x{BODY}",
        "a.c": f'static int print_a{BODY}#include "x.h"\n{missing_include}',
        "b.c": f'static int nests(void) {{ int in{BODY} return in(1); }}\nstatic int b{BODY}#include "x.h"\n',
    }
    write_files(tmp_path, files)
    units = [create_translation_unit(tmp_path / name, "gcc") for name in ("a.c", "b.c")]
    locations = [("print_a", "a.c", 1), ("x", "x.h", 1), ("nests", "b.c", 1), ("b", "b.c", 3)]
    fatal, shared, erroneous, valid = create_language(tmp_path, units).propose_changes(
        [create_definition(name, tmp_path / path, line) for name, path, line in locations]
    )
    assert "'missing.h' file not found" in fatal.refusal and fatal.category == "printing"
    assert "finds an error in it" in erroneous.refusal
    assert [bool(proposal.changes) for proposal in (fatal, shared, erroneous, valid)] == [
        False,
        True,
        False,
        True,
    ]


def test_unknown_cursor_kinds_are_tolerated(tmp_path, monkeypatch):
    from clang.cindex import CursorKind

    from sizetool.languages.cxx.syntax import cursors

    monkeypatch.delitem(cursors._CURSOR_KINDS, CursorKind.BINARY_OPERATOR.value)
    monkeypatch.delitem(CursorKind._value2member_map_, CursorKind.BINARY_OPERATOR.value)
    monkeypatch.setattr(CursorKind, "from_id", None)
    write_files(tmp_path, {"a.cpp": f"inline int f{BODY}"})
    cxx_language = create_language(tmp_path, [create_translation_unit(tmp_path / "a.cpp", "clang++-19")])
    assert cxx_language.propose_changes([create_definition("f", tmp_path / "a.cpp")])[0].changes
