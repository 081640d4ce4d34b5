"""--bench and --test. No test here depends on how fast the machine is."""

import random
import re
import time

import pytest

from sizetool import BenchOptions, BuildError, BuildOptions, InputError
from sizetool.build.execution.context import open_build_context
from sizetool.process.runner import CommandCancelledError
from sizetool.validation.benchmarks import Benchmark, UserCommand, parse_percent
from sizetool.validation.benchmarks.statistics import estimate_slowdown
from tests.support.commands import run_command, run_sizetool_json, write_files

BUSY_LOOP_SOURCE = "int main(void) { for (volatile long i = 0; i < ROUNDS; ++i); }"


@pytest.fixture
def build_context(tmp_path):
    with open_build_context(BuildOptions(cache_dir=tmp_path / "it's a $cache")) as context:
        yield context


def write_script(path, body):
    write_files(path.parent, {path.name: f"#!/bin/sh\n{body}\n"})
    path.chmod(0o755)
    return path


def wait_for_exit(pid):
    for _ in range(200):
        try:
            with open(f"/proc/{pid}/stat") as stat:
                if stat.read().rpartition(")")[2].split()[0] == "Z":
                    return True
        except FileNotFoundError, ProcessLookupError:
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize(
    "command_template", ["{} x", "'{}' x", '"{}" x', 'test -z "$({} x)"', r"true \' && ({} 'x')"]
)
def test_binary_path_is_quoted_and_runs_in_the_current_directory(
    command_template, build_context, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    trial = write_script(tmp_path / "trial", 'echo "$1" > ran')
    UserCommand(
        "--test",
        command_template,
        write_script(tmp_path / "a b/$(app)'", "exit 1"),
        build_context.scratch_directory,
    ).run_binary(trial)
    assert (tmp_path / "ran").read_text() == "x\n"


def test_trial_binary_finds_a_library_relative_to_the_original(build_context, tmp_path):
    write_files(
        tmp_path, {"lib/f.c": "int f(void) { return 0; }", "bin/m.c": "int f(); int main() { return f(); }"}
    )
    run_command("clang-19", "-shared", "lib/f.c", "-o", "lib/libf.so", cwd=tmp_path)
    run_command(
        "clang-19", "bin/m.c", "-Llib", "-lf", "-Wl,-rpath,$ORIGIN/../lib", "-o", "bin/app", cwd=tmp_path
    )
    original = (tmp_path / "bin/app").read_bytes()
    command = UserCommand("--test", "{}", tmp_path / "bin/app", build_context.scratch_directory)
    command.run_binary(tmp_path / "bin/app")
    command.run_binary(write_script(tmp_path / "other", "true"))
    assert (tmp_path / "bin/app").read_bytes() == original


@pytest.mark.parametrize("termination", ["exits", "hangs", "is stopped"])
def test_no_child_outlives_the_command(termination, build_context, tmp_path):
    pid_file = tmp_path / "pid"
    body = f"sleep 600 & echo $! > {pid_file}.0; mv {pid_file}.0 {pid_file}"
    if termination != "exits":
        body += "; wait"
    program = write_script(tmp_path / "app", body)
    command = UserCommand("--bench", "{}", program, build_context.scratch_directory)
    if termination == "exits":
        command.run_binary(program)
    elif termination == "hangs":
        command.timeout = 2
        with pytest.raises(BuildError, match="stopped after 2 s"):
            command.run_binary(program)
    else:
        command.is_cancelled = pid_file.exists
        with pytest.raises(CommandCancelledError):
            command.run_binary(program)
    assert wait_for_exit(int(pid_file.read_text()))


def test_baseline_and_trial_failures_raise_different_errors(build_context, tmp_path):
    passing_script, failing_script = (
        write_script(tmp_path / "good", "true"),
        write_script(tmp_path / "bad", "echo no input >&2; exit 7"),
    )
    with pytest.raises(InputError, match=r"exit status 7\) on the unpatched binary.*\nno input"):
        Benchmark(BenchOptions("{}"), passing_script, build_context).compare_binaries(
            failing_script, passing_script
        )
    with pytest.raises(BuildError, match="exit status 7"):
        Benchmark(BenchOptions("{}"), passing_script, build_context).compare_binaries(
            passing_script, failing_script
        )
    with pytest.raises(InputError, match="must have"):
        Benchmark(BenchOptions("./app"), passing_script, build_context)


def test_instruction_counts_agree_with_callgrind_and_are_cached(build_context, tmp_path):
    write_files(tmp_path, {"spin.c": BUSY_LOOP_SOURCE})
    instruction_counts = []
    for name, round_count in (("old", 1_000_000), ("new", 1_100_000)):
        run_command("clang-19", "-O2", "-g", f"-DROUNDS={round_count}", "spin.c", "-o", name, cwd=tmp_path)
        run_command("strip", name, "-o", "bare", cwd=tmp_path)
        report = run_command(
            "valgrind", "--tool=callgrind", "--callgrind-out-file=out", "./bare", cwd=tmp_path
        ).stderr
        instruction_counts.append(int(re.search(r"Collected : (\d+)", report)[1]))
    log = tmp_path / "log"
    benchmark = Benchmark(
        BenchOptions(f"echo >> {log}; {{}}", "instructions"), tmp_path / "old", build_context
    )
    result = benchmark.compare_binaries(tmp_path / "old", tmp_path / "new")
    assert result.trial - result.baseline == pytest.approx(
        instruction_counts[1] - instruction_counts[0], rel=0.01
    )
    assert result.verdict == "beyond"
    log_before = log.read_text()
    assert benchmark.compare_binaries(tmp_path / "old", tmp_path / "old").verdict == "within"
    assert result.runs > 1 or log.read_text() == log_before


@pytest.mark.parametrize(
    ("slowdown", "noise", "verdict"),
    [(1.0, 0.002, "within"), (1.1, 0.01, "beyond"), (1.02, 0.2, "inconclusive")],
)
def test_timings_are_interleaved_until_conclusive(slowdown, noise, verdict, build_context, tmp_path):
    rng, run_order = random.Random(1), []

    def sample_duration(binary, *_):
        run_order.append(binary)
        return (slowdown if binary == "new" else 1) * rng.lognormvariate(0, noise)

    benchmark = Benchmark(BenchOptions("{}", seconds=1e9), tmp_path, build_context)
    benchmark.command.run_binary = sample_duration
    result = benchmark.compare_binaries("old", "new")
    assert (result.verdict, result.runs) == (verdict, 128 if verdict == "inconclusive" else 8)
    assert result.low <= 100 * slowdown - 100 <= result.high
    assert run_order[2:6] == ["old", "new", "new", "old"]
    assert verdict in str(result)


@pytest.mark.parametrize("pair_count", [8, 32])
def test_interval_covers_the_true_slowdown_despite_outliers(pair_count):
    rng = random.Random(pair_count)

    def generate_timings(mean):
        return [mean * rng.gauss(1, 0.02) * rng.choice([1] * 9 + [3]) for _ in range(pair_count)]

    bounds = [estimate_slowdown(generate_timings(1), generate_timings(1.05)) for _ in range(300)]
    assert sum(low <= 5 <= high for _, low, high in bounds) >= 292


def test_percentage_formats_are_parsed():
    assert [parse_percent(text) for text in ("2%", " 0.8 % ", "2", "0,5%")] == [2, 0.8, 2, 0.5]
    for text in ("-1%", "nan", "fast", ""):
        with pytest.raises(InputError):
            parse_percent(text)


def test_all_marks_the_hot_helper_unless_the_benchmark_rejects_it(hot_build):
    arguments = ("suggest", hot_build / "hot", "-p", hot_build, "--all", "--opt", "O2")
    unconstrained = run_sizetool_json(*arguments)
    assert ("mix", "noinline") in [
        (change["function"], change["kind"]) for change in unconstrained["changes"]
    ]
    constrained = run_sizetool_json(
        *arguments, "--bench", "{} 5000", "--bench-mode", "instructions", "--test", "{} 1"
    )
    changes = {change["function"]: change for change in constrained["changes"]}
    assert changes["mix"]["kind"] == "call-site"
    assert changes["mix"]["saved"]["O2"] > 0
    assert "benchmarked" in changes["stir"]["evidence"]
    assert constrained["benchmark"]["verdict"] == "within"
    assert constrained["benchmark"]["slowdown"] <= 2


def test_changes_that_fail_the_test_are_dropped(hot_build):
    test_command = "{} 1 && ! nm -C {} | grep ' mix('"
    result = run_sizetool_json(
        "suggest", hot_build / "hot", "-p", hot_build, "--all", "--opt", "O2", "--test", test_command
    )
    changed_functions = [change["function"] for change in result["changes"]]
    assert "stir" in changed_functions
    assert "mix" not in changed_functions
    assert result["test"] == test_command
