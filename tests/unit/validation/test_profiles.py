"""Each kind of profile, recorded by the real profiler and evaluated on fixtures/hot."""

import re
import shutil
from collections import Counter
from itertools import cycle

import pytest

from sizetool import BuildOptions, InputError
from sizetool.languages.cxx.program import open_cxx_program
from sizetool.patch.delta import NO_DELTA
from sizetool.validation.profiles import check_profile, read_profile
from tests.support.candidates import list_candidates
from tests.support.cmake_projects import build_with_cmake
from tests.support.commands import FIXTURES, run_command, run_sizetool_json, write_files

SOURCE = FIXTURES / "hot/main.cpp"
SAMPLE_PROFILE_TEXT = (
    "_Z5churnILj3EEjji:1000:1\n 2: 100\n 3: _Z3mixjj:800\n  1: 300\n  3: 500\n 4: _Z4slotPjjj:100\n  1: 100\n"
)


def record_callgrind(binary, output, *options):
    run_command(
        "valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={output}", *options, binary, 5000
    )


def record_perf(binary, output, *options, script_options=()):
    """Record with an empty build ID cache, so that perf finds no symbols for a stripped binary."""
    perf_command = ("perf", "--buildid-dir", output.parent / "no cache")
    data_path = output.with_suffix(".data")
    run_command(
        *perf_command,
        "record",
        "-N",
        "-e",
        "cpu-clock:u",
        "-F",
        10000,
        *options,
        "-o",
        data_path,
        binary,
        1000000,
    )
    output.write_text(run_command(*perf_command, "script", "-i", data_path, *script_options).stdout)


def record_instrumented(flag, output):
    run_command("clang++-19", "-O2", f"{flag}={output.parent}/raw", SOURCE, "-o", output.with_suffix(".exe"))
    run_command(output.with_suffix(".exe"), 5000)
    run_command("llvm-profdata-19", "merge", output.parent / "raw", "-o", output)


def write_sample_profile(output):
    """Convert a text profile with llvm-profdata, because recording one needs hardware branch records."""
    output.with_suffix(".txt").write_text(SAMPLE_PROFILE_TEXT)
    run_command("llvm-profdata-19", "merge", "--sample", output.with_suffix(".txt"), "-o", output)


def create_stripped_copy(binary, output):
    run_command("strip", "-o", output.with_name("renamed"), binary)
    return output.with_name("renamed")


PROFILE_WRITERS = {
    "callgrind": lambda binary, output: record_callgrind(binary, output),
    "callgrind by instruction": lambda binary, output: record_callgrind(
        binary, output, "--dump-instr=yes", "--collect-jumps=yes"
    ),
    "callgrind stripped": lambda binary, output: record_callgrind(
        create_stripped_copy(binary, output), output
    ),
    "callgrind stripped by instruction": lambda binary, output: record_callgrind(
        create_stripped_copy(binary, output), output, "--dump-instr=yes"
    ),
    "perf": lambda binary, output: record_perf(binary, output),
    "perf with call chains": lambda binary, output: record_perf(
        binary, output, "-g", script_options=["--header", "--no-demangle"]
    ),
    "perf stripped": lambda binary, output: record_perf(create_stripped_copy(binary, output), output),
    "perf stripped with mappings": lambda binary, output: record_perf(
        create_stripped_copy(binary, output), output, script_options=["--show-mmap-events"]
    ),
    "front-end counters": lambda binary, output: record_instrumented("-fprofile-instr-generate", output),
    "IR counters": lambda binary, output: record_instrumented("-fprofile-generate", output),
    "sampled": lambda binary, output: write_sample_profile(output),
}
FUNCTION_LEVEL_KINDS = ("callgrind", "callgrind stripped", "front-end counters", "IR counters")


class ProfileFixture:
    def __init__(self, program):
        self.cxx_program = program
        self.changes_by_key = {
            (candidate.definition.name, change.kind.name): change
            for candidate in list_candidates(program, min_saving=1, try_all=True)
            for change in candidate.changes
        }

    def read_test_profile(self, path):
        program = self.cxx_program
        with program.get_evaluator("O2").open_scan_binary(NO_DELTA) as rebuilt:
            return read_profile(path, program.binary, rebuilt, "clang++-19", program.build_context)


@pytest.fixture(scope="module")
def profile_fixture(hot_build):
    with open_cxx_program(hot_build / "hot", hot_build, BuildOptions()) as program:
        yield ProfileFixture(program)


@pytest.mark.parametrize("kind", PROFILE_WRITERS)
def test_only_code_that_runs_often_is_hot(kind, hot_build, profile_fixture, tmp_path):
    PROFILE_WRITERS[kind](hot_build / "hot", tmp_path / "profile")
    profile = profile_fixture.read_test_profile(tmp_path / "profile")
    assert re.search(
        r"hot: .*[\d,]+ of [\d,]+ .*%",
        profile.find_rejection(profile_fixture.changes_by_key["mix", "noinline"]).message,
    )
    assert not profile.is_cold(profile_fixture.changes_by_key["mix", "noinline"])
    assert profile.find_rejection(profile_fixture.changes_by_key["stir", "noinline"]) is None
    if not kind.startswith("perf"):  # with perf, one stray sample prevents the cold label
        assert profile.is_cold(profile_fixture.changes_by_key["stir", "noinline"])
    for change_key in (("mix", "call-site"), ("slot", "outline")):
        assert profile.find_rejection(profile_fixture.changes_by_key[change_key]) is None
        assert profile.is_cold(profile_fixture.changes_by_key[change_key]) == (
            kind not in FUNCTION_LEVEL_KINDS
        )


@pytest.mark.parametrize("kind", ["callgrind by instruction", "perf", "front-end counters", "sampled"])
def test_suggest_leaves_the_hot_helper_inline_and_still_saves_there(kind, hot_build, tmp_path):
    PROFILE_WRITERS[kind](hot_build / "hot", tmp_path / "profile")
    options = ("--all", "--opt", "O2", "--profile", tmp_path / "profile")
    changes = {
        c["function"]: c
        for c in run_sizetool_json("suggest", hot_build / "hot", "-p", hot_build, *options)["changes"]
    }
    assert changes["mix"]["kind"] == "call-site"
    assert re.search("as a whole, (may be )?hot: ", changes["mix"]["reason"])
    assert changes["mix"]["saved"]["O2"] > 0
    assert changes["stir"]["kind"] == "noinline"
    assert kind == "perf" or changes["stir"]["evidence"] == "outside loops, cold by profile"


@pytest.mark.parametrize(
    "events",
    [
        ("cpu_core/cycles/P", "cpu_atom/cycles/P"),
        ("armv8_cortex_a72/cycles:u/", "armv8_cortex_a53/cycles:u/"),
    ],
)
def test_the_core_types_of_a_hybrid_processor_count_together(events, hot_build, profile_fixture, tmp_path):
    path = tmp_path / "profile"
    PROFILE_WRITERS["perf"](hot_build / "hot", path)
    expected = (
        profile_fixture.read_test_profile(path)
        .find_rejection(profile_fixture.changes_by_key["mix", "noinline"])
        .message
    )
    names = cycle([events[0], *events])
    other_event = path.read_text().splitlines(keepends=True)[0].replace("cpu-clock:u", "cpu_core/branches/P")
    path.write_text(re.sub("cpu-clock:u", lambda _: next(names), path.read_text()) + other_event)
    assert "hot: " in expected
    assert (
        profile_fixture.read_test_profile(path)
        .find_rejection(profile_fixture.changes_by_key["mix", "noinline"])
        .message
        == expected
    )


def test_the_count_for_inlined_copies_is_that_of_llvm_symbolizer(hot_build, profile_fixture, tmp_path):
    callgrind_options = ("--dump-instr=yes", "--dump-line=no", "--compress-pos=no", "--compress-strings=no")
    record_callgrind(hot_build / "hot", tmp_path / "profile", *callgrind_options)
    counts = Counter()
    for block in (tmp_path / "profile").read_text().split("\nfn=")[1:]:
        if "churn<" in block.partition("\n")[0]:
            for address, count in re.findall(r"^(0x\w+) (\d+)$", block, re.M):
                counts[address] += int(count)
    run_command("clang++-19", "-O2", "-g", SOURCE, "-o", tmp_path / "twin")
    frames = run_command("llvm-symbolizer-19", "-e", tmp_path / "twin", *counts).stdout.strip().split("\n\n")
    expected = sum(n for n, stack in zip(counts.values(), frames, strict=True) if "mix(" in stack)
    cost_range = profile_fixture.read_test_profile(tmp_path / "profile").compute_cost_bounds(
        profile_fixture.changes_by_key["mix", "noinline"]
    )
    assert expected > 1_000_000
    # Each loop's padding may be attributed to either function.
    assert cost_range.lower == cost_range.upper == pytest.approx(expected, abs=24)


def test_lines_in_a_callgrind_file_distinguish_cold_and_hot_calls(tmp_path):
    build_directory = build_with_cmake(FIXTURES / "hot", tmp_path / "build", "g++", "-O2 -g")
    record_callgrind(build_directory / "hot", tmp_path / "profile")
    with open_cxx_program(build_directory / "hot", build_directory, BuildOptions()) as program:
        judge = ProfileFixture(program)
        profile = judge.read_test_profile(tmp_path / "profile")
    assert "hot" in profile.find_rejection(judge.changes_by_key["mix", "noinline"]).message
    assert profile.is_cold(judge.changes_by_key["slot", "outline"])


def test_too_few_samples_mark_nothing_cold(hot_build, profile_fixture, tmp_path):
    record_perf(hot_build / "hot", tmp_path / "profile")
    lines = (tmp_path / "profile").read_text().splitlines()
    (tmp_path / "short").write_bytes("\r\n".join(lines[200:240]).encode("utf-8-sig"))
    profile = profile_fixture.read_test_profile(tmp_path / "short")
    assert (
        "of 40 samples" in profile.find_rejection(profile_fixture.changes_by_key["mix", "noinline"]).message
    )
    assert not profile.is_cold(profile_fixture.changes_by_key["stir", "noinline"])


def test_call_chain_sample_is_attributed_by_address_if_perf_names_only_inlined_frames(
    hot_build, profile_fixture, tmp_path
):
    record_perf(hot_build / "hot", tmp_path / "profile", "-g")
    text = (tmp_path / "profile").read_text()
    (tmp_path / "inlined").write_text(
        re.sub(r"(\t +\w+ )churn<\d+u>.*", r"\1mix+0x1 (inlined)\n\t 10a0 _start (/bin/true)", text)
    )
    with (tmp_path / "inlined").open("a") as file:
        file.write(re.search(r".*\n\t.*churn<.*\n", text)[0])
    original_cost, inlined_cost = (
        profile_fixture.read_test_profile(tmp_path / name).compute_cost_bounds(
            profile_fixture.changes_by_key["mix", "noinline"]
        )
        for name in ("profile", "inlined")
    )
    assert inlined_cost.lower == pytest.approx(original_cost.lower, abs=3)


@pytest.mark.parametrize("kind", ["callgrind by instruction", "perf"])
def test_profile_of_another_build_is_rejected(kind, profile_fixture, tmp_path):
    run_command("clang++-19", "-O2", "-falign-functions=512", SOURCE, "-o", tmp_path / "hot")
    PROFILE_WRITERS[kind](tmp_path / "hot", tmp_path / "profile")
    with pytest.raises(InputError, match="has other code"):
        profile_fixture.read_test_profile(tmp_path / "profile")
    shutil.move(tmp_path / "hot", tmp_path / "gone")
    with pytest.raises(InputError, match="is missing or has moved"):
        profile_fixture.read_test_profile(tmp_path / "profile")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("_Z5otherv:900:1\n 1: 900\n", "_Z5otherv, are not in it"),
        ("main\n# Func Hash:\n1\n# Num Counters:\n1\n# Counter Values:\n0\n", "has no counts"),
        (b"\xfflprofi\x81 cut short", "cannot read"),
        ("# callgrind format\nevents: Ir\nob=/bin/sh\nfn=main\n0 5\n", "none of it was spent"),
        ("# callgrind format\nevents: Ir\nob=hot\nfn=main\n0 five\n", "malformed at line 5"),
    ],
)
def test_unusable_profile_is_rejected(content, message, profile_fixture, tmp_path):
    with pytest.raises(InputError, match=message):
        profile_fixture.read_test_profile(write_files(tmp_path, {"profile": content}) / "profile")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PERFILE2\0", "perf script -i"),
        (b"", "not a profile"),
        (b"\x7fELF\2", "not a profile"),
        (b"a,b\n", "not a"),
    ],
)
def test_non_profile_file_is_rejected_before_any_build(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        check_profile(write_files(tmp_path, {"profile": content}) / "profile")
