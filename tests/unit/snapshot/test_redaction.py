"""No snapshot or output holds the value of a recorded flag, including those of the first release."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

import sizetool
from sizetool.binary.dwarf import read_debug_info
from sizetool.report.privacy import redact_arguments, redact_command
from sizetool.snapshot.debug_info import DebugObject
from sizetool.snapshot.file_format import save_snapshot
from sizetool.snapshot.flag_redaction import redact_flags
from sizetool.snapshot.producers import redact_producer
from tests.fuzz.snapshots import unpack_snapshot
from tests.support.build_pairs import build_app
from tests.support.cmake_projects import run_git
from tests.support.commands import FIXTURES, run_sizetool

SOURCES = {"main.c": "int main(void) { return 0; }\n"}
CLANG_FLAGS = [
    *("-grecord-command-line", "-frecord-command-line", "-D", "A=hunter1", '-DB="x -fhunter2"'),
    *(
        "-Wp,-DC=hunter3,-D,D=hunter4",
        "-Xpreprocessor",
        "-DE=hunter5",
        "-Xclang",
        "-D",
        "-Xclang",
        "F=hunter6",
    ),
    *("--define-macro", "G=hunter7", "-DH(x)=hunter8", "-DI=x\\ -fhunter9", "-DJ=x\t-fhunter10"),
    *("-Wl,--defsym,hunter11=1", "-Xlinker", "--defsym", "-Xlinker", "hunter12=1", "-frandom-seed=hunter13"),
    *("-Xclang", "-plugin-arg-p", "-Xclang", "-fhunter14", "-fplugin-arg-p-hunter15", "-I/opt/hunter16"),
]


def read_decompressed(path):
    header, columns = unpack_snapshot(path.read_bytes())
    return json.dumps(header) + repr(columns)


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("clang-19", CLANG_FLAGS), ("gcc", ["-frecord-gcc-switches", "-frandom-seed=hunter1 hunter2"])],
)
def test_no_output_holds_a_value(tmp_path, compiler, flags):
    binary = build_app(tmp_path, SOURCES, *flags, compiler=compiler)
    scan = sizetool.scan(binary)
    scan.save(tmp_path / "new.size")
    raw_producers = tuple(read_debug_info([DebugObject(binary)]).producers)
    save_snapshot(replace(scan.snapshot, producers=raw_producers, producer_units={}), tmp_path / "old.size")
    assert "hunter" in read_decompressed(tmp_path / "old.size")

    output = run_sizetool("scan", "old.size", "--save", "copy.size", "--format", "json", cwd=tmp_path).stdout
    assert "-O2" in output and "hunter" not in output
    for name in ("new.size", "copy.size"):
        assert "hunter" not in read_decompressed(tmp_path / name)
        assert sizetool.scan(tmp_path / name).snapshot.producers == scan.snapshot.producers
    assert sizetool.diff(tmp_path / "old.size", binary).notices == ()


def test_history_of_the_first_release_is_redacted(tmp_path):
    snapshot = sizetool.scan(FIXTURES / "format1/new.size").snapshot
    save_snapshot(replace(snapshot, producers=("clang version 19 -O2 -D KEY=hunter",)), tmp_path / "old.size")
    old_data, path = (
        (tmp_path / "old.size").read_bytes(),
        (FIXTURES / "format1/history.sqlite").copy_into(tmp_path),
    )
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE snapshots SET data = ?", (old_data,))
        database.execute("UPDATE sizes SET cause = 'The flags differ: added -Os -fplugin-arg-p-k=hunter.'")
    causes = {point.cause for point in sizetool.history(path).points}
    assert causes == {"", "The flags differ: added -Os -fplugin-arg=<redacted>."}

    run_git(tmp_path, "init")
    run_git(tmp_path, "commit", "--allow-empty", "-m", "First")
    sizetool.record_history(tmp_path / "old.size", database=path, repository=tmp_path)
    assert old_data[20:120] not in path.read_bytes() and b"hunter" not in path.read_bytes()
    with closing(sqlite3.connect(path)) as database:
        for (data,) in database.execute("SELECT data FROM snapshots"):
            assert unpack_snapshot(data)[0]["producers"][0].startswith(
                "clang version 19 -O2 -DKEY=<redacted:"
            )


@pytest.mark.parametrize(
    "arguments",
    ["-D X=77", "-Wp,-DX=77", "-Wp,-D,X=77", "-Xpreprocessor -D -Xpreprocessor X=77", "--define-macro=X=77"],
)
def test_spellings_of_a_macro_have_one_digest(arguments):
    assert redact_flags(arguments.split()) == redact_flags(["-DX=77"]) != redact_flags(["-DX=78"])


@pytest.mark.parametrize(
    "arguments", ["-Wa,--defsym,X=77", "-Wa,--defsym -Wa,X=77", "-Xlinker --defsym=X=77"]
)
def test_spellings_of_a_symbol_definition_have_one_digest(arguments):
    assert redact_flags(arguments.split()) == redact_flags(["-Wl,--defsym,X=77"]) != []


def test_digest_does_not_identify_a_pin():
    expected = redact_flags(["-DPIN=4821"])
    assert sum(redact_flags([f"-DPIN={guess:04}"]) == expected for guess in range(10_000)) > 20


@pytest.mark.parametrize(
    "producer",
    [
        "GNU C17 12.2.1 20221205 -mcpu=cortex-m4 -mfloat-abi=soft -march=armv7e-m+fp -Os -fPIC --param=a=3",
        "Android (12027248, +pgo, -bolt, based on r522817) clang version 18.0.1 (https://a.example/b d800)",
        "clang LLVM (rustc version 1.80.0 (051478957 2024-07-21))",
        "GCC: (15:12.2.rel1-1) 12.2.1 20221205",
    ],
)
def test_versions_and_allowed_flags_are_kept(producer):
    assert redact_producer(producer) == producer


def test_credentials_are_removed_from_a_repository_url():
    actual = redact_producer("clang version 19 (https://me:hunter@a.example/llvm 12ab) bin/clang a.c -O2")
    assert actual == "clang version 19 (https://a.example/llvm 12ab) -O2"


def test_prefix_map_applies_to_flags_and_a_relative_prefix_stays_relative(tmp_path):
    build_app(tmp_path, SOURCES, "-grecord-command-line", f"-I{tmp_path}/include", compiler="clang-19")
    maps = ("--prefix-map", f"{tmp_path}=.", "--prefix-map", "/usr=/sdk")
    run_sizetool("scan", "app", *maps, "--save", "app.size", cwd=tmp_path)
    assert str(tmp_path) not in read_decompressed(tmp_path / "app.size")
    (producer,) = sizetool.scan(tmp_path / "app.size").snapshot.producers
    assert " /sdk/" in producer and "-Iinclude" in producer.split()


def test_commands_in_a_description_are_redacted():
    link_command = "cc '-DA=x hunter' -D B=hunter -Wl,--defsym,C=hunter -Xclang -D -Xclang D=hunter -DE a.o"
    for arguments in (["--link-command", link_command], [f"--link-command={link_command}"]):
        text = " ".join(redact_arguments(arguments))
        assert "hunter" not in text and text.startswith("--link-command") and text.endswith("-DE a.o")
    assert redact_command("make -DKEY=hunter && ./app") == "make '-DKEY=<redacted>' && ./app"


def test_saved_snapshot_records_head(tmp_path, monkeypatch):
    checkout = tmp_path / "checkout"
    binary = build_app(checkout, SOURCES, compiler="gcc")
    monkeypatch.chdir(tmp_path)

    def get_saved_commit(path):
        sizetool.scan(path).save(tmp_path / "app.size")
        return sizetool.scan(tmp_path / "app.size").snapshot.commit

    assert get_saved_commit(binary) is None
    run_git(checkout, "init")
    assert get_saved_commit(binary) is None
    run_git(checkout, "commit", "--allow-empty", "-m", "First")
    expected = run_git(checkout, "rev-parse", "HEAD").strip()
    assert get_saved_commit(binary) == expected
    monkeypatch.chdir(checkout)
    assert get_saved_commit(binary.copy_into(tmp_path)) == expected
    run_git(checkout, "commit", "--allow-empty", "-m", "Second")
    assert get_saved_commit(tmp_path / "app.size") == expected
    monkeypatch.setenv("PATH", "")
    assert get_saved_commit(binary) is None
