"""Which function of an inline chain a size change is attributed to, and notices about build differences."""

import pytest

from sizetool.api.diff import diff
from tests.support.build_pairs import build_app, build_old_and_new, get_named_rows

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

PRELUDE = "volatile int v[9];\nint main() {}\n"
STATEMENTS = "v[1] = x; v[2] = v[3] * x; v[4] = v[5] + x;"


def generate_callers(body, caller_count=12):
    return "".join(
        f"int user{n}(int x) {{ {body.replace('N', str(n))} return x * {n + 2}; }}\n"
        for n in range(caller_count)
    )


def find_top_cause(directory, old, new, **options):
    result = diff(*build_old_and_new(directory, old, new, **options))
    assert not result.notices
    row = get_named_rows(result)[0]
    return row.name, row.why


@pytest.mark.parametrize("compiler", ["clang++-19", "g++"])
def test_new_library_code_is_attributed_to_the_edited_function(tmp_path, compiler):
    source = "#include <algorithm>\n" + PRELUDE + "int table[32];\ninline void note(int x) { v[0] = x; %s }\n"
    source += "inline void wrap(int x) { note(x); v[8] = 1; }\n" + generate_callers("wrap(x + N);")
    edit = "v[1] = *std::lower_bound(table, table + v[2], x);"
    assert find_top_cause(tmp_path, source % "", source % edit, compiler=compiler) == (
        "note",
        "inlined body grew",
    )


def test_added_callers_are_reported_as_more_inline_sites(tmp_path):
    source = PRELUDE + f"inline void note(int x) {{ {STATEMENTS} }}\nvoid early() {{ note(1); }}\n"
    assert find_top_cause(tmp_path, source + generate_callers(""), source + generate_callers("note(x);")) == (
        "note",
        "inlined at more sites",
    )


def test_one_caller_that_adds_a_call_is_its_own_cause(tmp_path):
    source = (
        PRELUDE
        + f"inline void note(int x) {{ {STATEMENTS} }}\n"
        + generate_callers("note(x);")
        + "void edited(int x) { v[0] = 1; %s }"
    )
    assert find_top_cause(tmp_path, source % "", source % "note(x);") == ("edited", "grew")


def test_new_inlined_instantiations_are_attributed_to_their_template(tmp_path):
    source = (
        PRELUDE
        + f"template <int N> inline void put(int x) {{ v[0] = N; {STATEMENTS} }}\n"
        + "void all(int x) { %s }"
    )
    old, new = ("".join(f"put<{n}>(x);" for n in range(count)) for count in (2, 12))
    assert find_top_cause(tmp_path, source % old, source % new) == ("put", "more instantiations")


def test_growth_of_a_template_body_is_reported_as_bigger_instantiations(tmp_path):
    source = (
        PRELUDE
        + "template <int K> __attribute__((noinline)) void put(int x) { v[0] = K; %s }\n"
        + generate_callers("put<N>(x);")
    )
    assert find_top_cause(tmp_path, source % "", source % STATEMENTS) == ("put", "bigger instantiations")


def test_noinline_is_one_row_with_the_new_body_in_it(tmp_path):
    source = (
        PRELUDE
        + f"inline void inner(int x) {{ {STATEMENTS * 2} }}\n"
        + "%s inline void note(int x) { inner(x); v[0] = 2; }\n"
    )
    source += generate_callers("note(x);")
    old, new = build_old_and_new(tmp_path, source % "", source % "__attribute__((noinline))")
    row = get_named_rows(diff(old, new))[0]
    assert (row.name, row.why, row.detail) == ("note", "no longer inlined", "was at 12 sites")
    assert row.new == next(each.new for each in diff(old, new, "template").rows if each.name == "note")
    assert get_named_rows(diff(new, old))[0].why == "now inlined"


def test_row_has_the_line_of_the_overload_that_grew(tmp_path):
    source = (
        PRELUDE
        + f"inline void note(long x) {{ {STATEMENTS * 2} }}\ninline void note(int x) {{ v[0] = x; %s }}\n"
    )
    source += generate_callers("note(x); note(1L);")
    row = get_named_rows(diff(*build_old_and_new(tmp_path, source % "", source % "v[7] = v[6] + x;")))[0]
    assert (row.name, row.line) == ("note", 4)


def test_anonymous_table_is_attributed_to_the_function_that_uses_it(tmp_path):
    source = (
        PRELUDE + "int lookup(int x) { const int table[%d] = {3, 1, 4, 1, 5, 9, 2, 6}; return table[x]; }"
    )
    row = get_named_rows(diff(*build_old_and_new(tmp_path, source % 8, source % 12)))[0]
    assert (row.name, row.delta, row.detail) == ("lookup", 16, "mostly strings and constants")


def test_ram_has_its_own_rows(tmp_path):
    binaries = build_old_and_new(tmp_path, PRELUDE, PRELUDE + "char arena[50000];")
    assert diff(*binaries).total.delta == 0
    row = diff(*binaries, quantity="ram").rows[0]
    assert (row.name, row.delta) == ("arena", 50000)


@pytest.mark.parametrize(
    ("old_command", "new_command", "kind", "expected_text"),
    [
        (["g++"], ["g++", "-Os"], "flags", "added -Os"),
        (
            ["clang++-19", "-grecord-command-line"],
            ["clang++-19", "-grecord-command-line", "-DFAST=1"],
            "flags",
            "added -DFAST=1",
        ),
        (["clang++-19"], ["g++"], "compiler", "clang version 19"),
        (["clang++-19"], ["clang++-19", "--target=aarch64-linux-gnu"], "architecture", "now"),
        (
            ["clang++-19"],
            ["clang++-19", "-fno-omit-frame-pointer"],
            "likely flags",
            "functions in both builds changed",
        ),
    ],
)
def test_build_difference_is_the_first_notice(tmp_path, old_command, new_command, kind, expected_text):
    files = {"a.cpp": PRELUDE + generate_callers("v[0] = N;")}
    old, new = (
        build_app(tmp_path / side, files, "-c", *flags, compiler=compiler)
        for side, (compiler, *flags) in (("old", old_command), ("new", new_command))
    )
    notice = diff(old, new).notices[0]
    assert notice.kind == kind and expected_text in notice.text


def test_paths_and_versions_in_flags_produce_no_notice(tmp_path):
    old, new = (
        build_app(
            tmp_path / side,
            {"a.cpp": PRELUDE},
            *(
                "-grecord-command-line",
                f"-I{tmp_path / side}",
                f"-ffile-prefix-map={tmp_path / side}=.",
                f"-DCOMMIT=x{side}",
            ),
        )
        for side in ("old", "new")
    )
    assert diff(old, new).notices == ()
