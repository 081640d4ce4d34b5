"""`explain`, checked against llvm-symbolizer and clang's own printed remarks."""

import json
import re
from collections import Counter

import pytest

from sizetool import InputError, explain, scan
from tests.support.commands import FIXTURES, run_command, run_sizetool, run_sizetool_json, write_files

NESTED_SOURCE = """\
#include <stdio.h>
namespace log { template <class T> inline void put(T x) {
  printf("%d\\n", (int)x);
  fflush(stdout);
} }
namespace net { inline void put(int x) { putchar(x); } }
inline void pair(int x) { log::put(x); log::put<char>(x); }
inline void four(int x) { pair(x); pair(x + 1); }
int main(int n, char **) { four(n); log::put(n * 3); net::put(n); }
"""


@pytest.fixture(scope="module")
def nested_binary(tmp_path_factory):
    root = write_files(tmp_path_factory.mktemp("nested"), {"n.cpp": NESTED_SOURCE})
    run_command("clang++-19", "-O2", "-g", "n.cpp", "-o", "app", cwd=root)
    return root / "app"


def test_bytes_by_call_chain_and_line_are_those_of_llvm_symbolizer(nested_binary):
    start, size = (
        int(word, 16)
        for word in re.search(r"(\w+) (\w+) T main", run_command("nm", "-S", nested_binary).stdout).groups()
    )
    output = run_command(
        "llvm-symbolizer-19", "--output-style=JSON", "-e", nested_binary, *range(start, start + size)
    ).stdout
    size_by_line, size_by_call_line, size_by_chain = Counter(), Counter(), Counter()
    for address in json.loads(output):
        frames = address["Symbol"]
        for depth, frame in enumerate(frames):
            if "log::put" in frame["FunctionName"]:
                size_by_line[frame["Line"]] += 1
                size_by_call_line[frames[depth + 1]["Line"]] += 1
                size_by_chain[
                    tuple(outer["FunctionName"].partition("(")[0] for outer in frames[:depth:-1])
                ] += 1
    result = explain(nested_binary, "log::put")
    assert result.inclusive == size_by_line.total() > 0
    assert {site.line: site.size for site in result.sites} == size_by_call_line
    assert {chain.functions: chain.size for chain in result.chains} == size_by_chain
    assert size_by_chain["main", "four", "pair"] > 0
    (definition,) = result.definitions
    assert {row.line: row.inlined for row in definition.source if row.inlined} == size_by_line
    assert [row.text for row in definition.source if row.line == 4] == ["  fflush(stdout);"]
    assert definition.sites == 5


@pytest.mark.parametrize("query", ["::log::put", "log::put<int>(int)", "_ZN3log3putIiEEvT_", "n.cpp:2"])
def test_function_is_found_by_name_signature_symbol_or_location(nested_binary, query):
    assert explain(nested_binary, query).function == "log::put"


def test_snapshot_gives_the_same_result_and_truncated_rows_sum_to_the_total(nested_binary, tmp_path):
    scan(nested_binary).save(tmp_path / "snapshot")
    assert run_sizetool_json("explain", tmp_path / "snapshot", "log::put") == run_sizetool_json(
        "explain", nested_binary, "log::put"
    )
    rows = [
        line.split(",")
        for line in run_sizetool(
            "explain", nested_binary, "log::put", "-n", 1, "--format", "csv"
        ).stdout.splitlines()
    ]
    assert rows[2][3] == "[1 more]"
    assert sum(int(row[1]) for row in rows[1:]) == explain(nested_binary, "log::put").inclusive


def test_ambiguous_names_and_missing_debug_info_are_input_errors(nested_binary, hot_build):
    for query, message in (
        ("put", "could be log::put, net::put"),
        ("fuor", "did you mean four"),
        (" ", "empty"),
    ):
        with pytest.raises(InputError, match=message):
            explain(nested_binary, query)
    assert "-p" in run_sizetool("explain", hot_build / "hot", "mix", status=2).stderr


def test_remarks_report_cost_threshold_and_reason(hot_build):
    compiler_output = run_command(
        "clang++-19", "-O2", "-Rpass=inline", "-c", FIXTURES / "hot/main.cpp", "-o", "/dev/null"
    ).stderr
    ((line, cost, threshold),) = set(
        re.findall(r":(\d+):\d+: remark: '_Z4slot.*cost=(\d+), threshold=(\d+)", compiler_output)
    )
    (remark,) = explain(hot_build / "hot", "slot", hot_build).remarks
    assert remark.path == str(FIXTURES / "hot/main.cpp")
    assert (remark.line, remark.calls, remark.inlined) == (int(line), 24, True)
    assert (remark.cost, remark.threshold) == ((int(cost),) * 2, (int(threshold),) * 2)
    assert {(r.inlined, r.reason) for r in explain(hot_build / "hot", "seed", hot_build).remarks} == {
        (False, "noinline function attribute")
    }
    missed_remarks = [
        remark for remark in explain(hot_build / "hot", "stages", hot_build).remarks if not remark.inlined
    ]
    assert missed_remarks
    assert all(r.reason == "too costly to inline" and r.cost[0] >= r.threshold[0] for r in missed_remarks)
    assert (
        "its definition is unavailable"
        in run_sizetool(
            "explain", hot_build / "hot", "printf", "-p", hot_build, "--format", "markdown"
        ).stdout
    )


def test_remarks_are_read_from_gcc_and_from_a_path_with_punctuation(tmp_path):
    source = "static int twice(int x) { return 2 * x; }\n"
    source += "__attribute__((noinline)) int apart(int x) { return x + 1; }\n"
    root = write_files(
        tmp_path / "it's, here", {"main.c": source + "int main(int n) { return twice(apart(n)); }\n"}
    )
    for compiler in ("gcc", "clang-19"):
        binary = root / "build/app"
        command = [compiler, "-O2", "-w", str(root / "main.c"), "-o", "app"]
        entry = {"directory": str(binary.parent), "arguments": command, "file": command[3]}
        write_files(root, {"build/compile_commands.json": json.dumps([entry])})
        run_command(*command, cwd=binary.parent)
        for name, is_inlined in (("twice", True), ("apart", False)):
            (remark,) = explain(binary, name, binary.parent).remarks
            assert (remark.path, remark.line, remark.caller, remark.inlined) == (
                str(root / "main.c"),
                3,
                "main",
                is_inlined,
            )
