"""Seeds from the real profilers."""

from functools import partial

from sizetool import BuildOptions
from sizetool.build.execution.context import open_build_context
from sizetool.validation.profiles import Profile, check_profile, llvm, read_profile
from sizetool.validation.profiles.code_map import CodeMap
from tests.fuzz.engine import FuzzSeed
from tests.fuzz.mutations import mutate_text
from tests.support.commands import run_command
from tests.unit.validation.test_profiles import (
    SAMPLE_PROFILE_TEXT,
    SOURCE,
    create_stripped_copy,
    record_callgrind,
    record_instrumented,
)

_WORDS = [
    b"fn=0x",
    b"fn=",
    b"positions: instr line\n",
    b"positions:\n",
    b"calls=",
    b"[unknown]",
    b"(inlined)",
]


def iter_profile_seeds(directory):
    app = directory / "hot"
    run_command("clang++-19", "-O2", "-g", SOURCE, "-o", app)
    code_map, stripped_binary = CodeMap(app, app), create_stripped_copy(app, app)

    def create_seed(name, text, read):
        (directory / name).write_text(text)
        return FuzzSeed(directory / name, partial(mutate_text, words=_WORDS), partial(read, directory / name))

    def read_file(path, _):
        with open_build_context(BuildOptions()) as build_context:
            read_profile(path, app, app, "clang++-19", build_context)

    def read_converted(reader, path, _):
        """`path` contains the text output of llvm-profdata."""
        Profile(code_map, reader(path, path.read_text(errors="backslashreplace"), code_map))
        check_profile(path)

    for name, binary, options in (
        ("lines", app, []),
        ("instructions", stripped_binary, ["--dump-instr=yes"]),
    ):
        record_callgrind(binary, directory / name, "--compress-strings=no", *options)
        head, *blocks = (directory / name).read_text().split("\nob=")
        binary_blocks = [
            block[:4000].rpartition("\n")[0] for block in blocks if block.startswith(str(binary))
        ]
        yield create_seed(name, "\nob=".join([head, *binary_blocks[:2]]) + "\n", read_file)
    perf_command = ("perf", "--buildid-dir", directory / "no cache")
    for name, binary, record_flags, script_flags in (
        ("flat", app, [], []),
        ("chains", app, ["-g"], []),
        ("mappings", stripped_binary, [], ["--show-mmap-events"]),
    ):
        data_path = directory / f"{name}.data"
        run_command(
            *perf_command,
            "record",
            "-N",
            "-e",
            "cpu-clock:u",
            "-c",
            2_000_000,
            *record_flags,
            "-o",
            data_path,
            binary,
            500_000,
        )
        yield create_seed(
            name, run_command(*perf_command, "script", "-i", data_path, *script_flags).stdout, read_file
        )
    record_instrumented("-fprofile-generate", directory / "counters")
    text = run_command("llvm-profdata-19", "merge", "--text", directory / "counters").stdout
    yield create_seed("counters", text, partial(read_converted, llvm.read_counters))
    yield create_seed("samples", SAMPLE_PROFILE_TEXT, partial(read_converted, llvm.read_samples))
