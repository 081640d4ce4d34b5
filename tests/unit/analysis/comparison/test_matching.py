"""Each stage of symbol matching, on a change that would otherwise give one added and one removed row."""

import random

import pytest

from sizetool.analysis.comparison.checkouts import find_directory_moves
from sizetool.api.diff import diff
from tests.support.build_pairs import build_app, build_old_and_new, get_named_rows
from tests.support.commands import run_command, write_files

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

PRELUDE = "volatile int v[9];\n#define KEEP __attribute__((noinline, used))\nint main() {}\n"
LAMBDA_TEMPLATE = """
template <class F> KEEP int call(F f) { return f(v[0]); }
int user() {
  %s
  int sum = call([](int x) { return x + v[1]; });
  return sum + call([](int x) { return x * v[2] / v[3] %s; });
}
"""


@pytest.mark.parametrize("compiler", ["clang++-19", "g++"])
def test_a_renumbered_lambda_that_also_grew_is_one_row(tmp_path, compiler):
    old, new = (
        PRELUDE + LAMBDA_TEMPLATE % ("", ""),
        PRELUDE + LAMBDA_TEMPLATE % ("auto idle = [](int) { return 0; };", "+ v[4] % v[5]"),
    )
    rows = get_named_rows(diff(*build_old_and_new(tmp_path, old, new, compiler=compiler), "symbol"))
    (row,) = [row for row in rows if row.name != "user()"]  # which may save other registers
    assert row.name.startswith("int call<") and row.old > 0 and row.delta > 0
    assert row.matched == "renumbered" and row.was != row.name


def test_a_changed_signature_is_one_row(tmp_path):
    old, new = "int f(int a) { return a + v[0]; }", "int f(int a, long b) { return a + v[0] / b; }"
    (row,) = get_named_rows(diff(*build_old_and_new(tmp_path, PRELUDE + old, PRELUDE + new), "symbol"))
    assert (row.name, row.was, row.matched, row.why) == ("f(int, long)", "f(int)", "signature", "grew")


def test_a_clone_suffix_makes_no_rows_of_its_own(tmp_path):
    source = PRELUDE + "static __attribute__((noinline)) int f(int a, int b) { return v[a] * b; }\n"
    source += "int g(int x) { return f(x, 5) + f(x + 1, %s); }"
    old, new = build_old_and_new(tmp_path, source % "x", source % "5", compiler="g++")
    assert ".constprop" in run_command("nm", new).stdout and ".constprop" not in run_command("nm", old).stdout
    assert all(row.old and row.new for row in get_named_rows(diff(old, new, "symbol")))


def test_unrelated_functions_of_one_size_are_not_a_rename(tmp_path):
    unchanged_source = "int stays(int a) { return a / v[3]; }\n"
    old, new = (
        "int gone() { return v[0]; }\n" + unchanged_source,
        unchanged_source + "int fresh() { return v[1]; }\n",
    )
    rows = get_named_rows(diff(*build_old_and_new(tmp_path, PRELUDE + old, PRELUDE + new)))
    assert {(row.name, row.why) for row in rows} == {("gone", "removed"), ("fresh", "new code")}


def test_renaming_an_export_adds_only_the_name_length(tmp_path):
    source = PRELUDE + 'extern "C" int %s(int a) { return a / v[3]; }'
    (row,) = get_named_rows(
        diff(*build_old_and_new(tmp_path, source % "brief", source % "much_longer", "-shared", "-fPIC"))
    )
    assert (row.name, row.was, row.delta) == ("much_longer", "brief", len("much_longer") - len("brief"))


def test_second_static_with_the_same_name_does_not_affect_the_first(tmp_path):
    helper = "extern volatile int v[9];\nstatic __attribute__((noinline)) int helper() { return %s; }\n"
    helper += "int %s() { return helper() + 1; }"
    old = {"a.cpp": PRELUDE, "b.cpp": helper % ("v[1]", "b")}
    new = old | {"c.cpp": helper % ("v[1] / v[2] * v[3]", "c")}
    binaries = build_old_and_new(tmp_path, old, new)
    assert {row.name for row in get_named_rows(diff(*binaries))} == {"helper (c.cpp)", "c"}


def test_a_folded_function_that_gains_an_alias_is_not_new(tmp_path):
    function_template = "int %s(int a) { return a / v[3] + v[4]; }\n"
    flags = ("-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all")
    binaries = build_old_and_new(
        tmp_path,
        PRELUDE + function_template % "mmm",
        PRELUDE + function_template % "mmm" + function_template % "aaa",
        *flags,
    )
    assert all(row.old and row.new for row in get_named_rows(diff(*binaries)))


def test_code_moved_to_another_file_changes_only_the_files(tmp_path):
    declaration, moved_source = (
        "extern volatile int v[9];\n",
        "int moved(int a) { return a / (a + 3) + 77; }\n",
    )
    unchanged_source = declaration + "int stays() { return v[0]; }\n"
    binaries = build_old_and_new(
        tmp_path,
        {"a.cpp": PRELUDE + moved_source, "b.cpp": unchanged_source},
        {"a.cpp": PRELUDE, "b.cpp": unchanged_source + moved_source},
    )
    assert get_named_rows(diff(*binaries)) == get_named_rows(diff(*binaries, "symbol")) == []
    # Unwind entries differ in their padding.
    assert all(abs(row.delta) < 8 for row in get_named_rows(diff(*binaries, "line")))
    grown_row, shrunk_row = get_named_rows(diff(*binaries, "file"))
    assert (grown_row.name, shrunk_row.name) == (str(tmp_path / "new/b.cpp"), str(tmp_path / "new/a.cpp"))
    assert grown_row.delta > 16 and shrunk_row.delta < -16


@pytest.mark.parametrize("seed", range(2, 6))
@pytest.mark.parametrize("compiler", ["clang++-19", "g++"])
def test_shuffled_source_changes_only_padding(tmp_path, compiler, seed):
    rng = random.Random(seed)
    templates = (
        'int f{n}(int x) {{ return puts("{text}") + x; }}',
        'void f{n}() {{ Guard guard; puts("{text}"); may_throw(); }}',
        "double f{n}(double x) {{ return x * {n}.37 + 0.{n}1; }}",
        "int f{n}(int x) {{ switch (x) {{ case 0: return v[1]; case 1: return -v[2]; case 2: return ~v[3];"
        " case 3: return v[4] * 3; case 4: return v[5] / 3; case 5: return v[6] + {n}; }} return 0; }}",
        "char data{n}[{n} + 1] = {{1}};",
        'const char *name{n} = "{text}";',
        "int f{n}() {{ static int once = v[{n} % 9]; return once; }}",
    )
    declarations = [
        templates[n % len(templates)].format(n=n, text=f"{'x' * rng.randrange(60)} {n}.") for n in range(70)
    ]
    prelude = PRELUDE + 'extern "C" int puts(const char *);\nvoid (*may_throw)();\n'
    prelude += "struct Guard { ~Guard() { v[0] = 1; } };\n"
    old, new = (prelude + "\n".join(rng.sample(declarations, len(declarations))) for _ in "ab")
    assert [
        row
        for row in diff(*build_old_and_new(tmp_path, old, new, compiler=compiler)).rows
        if row.name != "[padding]"
    ] == []


def test_slightly_longer_string_is_not_counted_as_padding(tmp_path):
    source = PRELUDE + 'const char *first() { return "%s"; }\nconst char *second() { return "other"; }'
    (row,) = get_named_rows(diff(*build_old_and_new(tmp_path, source % "a little", source % "a little bit")))
    assert (row.name, row.delta) == ("first", 4)


def test_a_line_that_moved_and_grew_is_one_row(tmp_path):
    source = PRELUDE + "%svoid f() {\n v[0] = 1;\n v[1] = 2;%s\n v[2] = 3;\n v[3] = 4;\n}\n"
    (row,) = get_named_rows(
        diff(*build_old_and_new(tmp_path, source % ("", ""), source % ("\n\n", " v[5] = 9;")), "line")
    )
    assert (row.line, row.was, row.old, row.new) == (8, f"{tmp_path}/new/a.cpp:6", 10, 20)


def test_archives_of_different_names_pair_their_members(tmp_path):
    for side, body in (("old", "1"), ("new", "v[1] / v[2]")):
        build_app(tmp_path / side, {"a.cpp": PRELUDE + f"int f() {{ return {body}; }}"}, "-c")
        run_command("ar", "rc", tmp_path / f"lib{side}.a", tmp_path / side / "app")
    (row,) = diff("libold.a", "libnew.a", "member").rows
    assert row.name == "libnew.a(app)" and row.old and row.new
    assert get_named_rows(diff("libold.a", "libnew.a"))[0].name == "f"


@pytest.mark.parametrize(
    ("old_paths", "new_paths", "expected"),
    [
        (["/a/src/x.c", "/a/x.h", "/usr/y.h"], ["/b/c/src/x.c", "/b/c/x.h", "/usr/y.h"], {"/a/": "/b/c/"}),
        (["/r/src/x.c"], ["/r/pr/src/x.c"], {"/r/": "/r/pr/"}),
        (["src/x.c", "/usr/y.h"], ["/b/src/x.c", "/usr/y.h"], {"": "/b/"}),
        (["/a/x.c", "/o1/gen.h"], ["/b/x.c", "/o2/gen.h"], {"/a/": "/b/", "/o1/": "/o2/"}),
        (["/a/p/x.c", "/a/p/y.c"], ["/a/q/x.c", "/a/p/y.c"], {}),  # one file moved, and its directory stayed
    ],
)
def test_checkout_prefixes_are_inferred_from_paths(old_paths, new_paths, expected):
    assert find_directory_moves(set(old_paths), set(new_paths)) == expected


def test_statics_of_same_named_files_are_matched_across_link_orders(tmp_path):
    source = '__attribute__((used)) static const char *get_text(void) {{ return "{}"; }}'
    sources = {"a/util.c": source.format("a" * 99), "b/util.c": source.format("b" * 999)}
    write_files(tmp_path, sources)
    run_command("gcc", "-Os", "-fPIC", "-shared", *sources, "-o", "old.so", cwd=tmp_path)
    run_command("gcc", "-Os", "-fPIC", "-shared", *reversed(sources), "-o", "new.so", cwd=tmp_path)
    assert all(abs(row.delta) <= 16 for row in diff(tmp_path / "old.so", tmp_path / "new.so").rows)

    write_files(tmp_path, {"a/util.c": source.format("a" * 1999)})
    run_command("gcc", "-Os", "-fPIC", "-shared", *sources, "-o", "new.so", cwd=tmp_path)
    row = diff(tmp_path / "old.so", tmp_path / "new.so").rows[0]
    assert (row.name, row.delta, row.was) == ("get_text (util.c)", 1900, None)


@pytest.mark.parametrize("linkage", ["static", ""])
def test_a_new_symbol_without_debug_info_does_not_replace_a_static_of_its_name(tmp_path, linkage):
    source = "__attribute__((used)) {} char table[999] = {{1}};"
    write_files(tmp_path, {"a/util.c": source.format(linkage), "b/util.c": source.format("static")})
    run_command("gcc", "-c", "a/util.c", "-o", "a.o", cwd=tmp_path)
    run_command("gcc", "-g", "-c", "b/util.c", "-o", "b.o", cwd=tmp_path)
    run_command("gcc", "-shared", "b.o", "-o", "old.so", cwd=tmp_path)
    run_command("gcc", "-shared", "a.o", "b.o", "-o", "new.so", cwd=tmp_path)
    row = diff(tmp_path / "old.so", tmp_path / "new.so", "symbol").rows[0]
    assert (row.old, row.path) == (0, None) and row.new >= 999
