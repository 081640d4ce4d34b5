"""Reading a binary, a snapshot, a history or a report's data executes no program that the input names."""

import json
import os
import shutil
import sys

import pytest

from tests.fuzz.malformed_inputs import pack_thin_archive
from tests.support.cmake_projects import run_git
from tests.support.commands import run_command, run_sizetool, write_files
from tests.support.dwarf_samples import GCC, SOURCES, build_sample
from tests.support.report_samples import create_suggestion_json

# The audit hook logs each process start and library load in Python. The marker file that the script `trap`
# creates also detects an execution from compiled code.
AUDIT_SCRIPT = """
import runpy, sys
import sizetool  # before the hook: an editable install runs ninja on the first import
EVENTS = ("subprocess.Popen", "os.exec", "os.posix_spawn", "os.spawn", "os.system", "ctypes.dlopen", "import")
log = open("events", "a", buffering=1)
sys.addaudithook(lambda event, arguments: event in EVENTS and print(event, arguments[:2], file=log))
runpy.run_module("sizetool", run_name="__main__")
"""


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """Inputs that refer to the script `canary` in every field that takes a name. It is also on PATH."""
    directory = tmp_path_factory.mktemp("names")
    canary = write_files(directory, {"trap": f"#!/bin/sh\n: >{directory}/sprung\n"}) / "trap"
    canary.chmod(0o755)
    shell_injection = "$(trap);`trap`|trap"
    source = f'#line 1 "{canary}"\n#ident "{canary}"\n'
    source += f'int odd() asm("\\"{shell_injection}\\""); int odd() {{ return 1; }}\n'
    flags = (
        "-g",
        "-gsplit-dwarf",
        f"-frandom-seed={canary}",
        f"-fdebug-prefix-map={directory}={shell_injection}",
    )
    app = build_sample(directory, GCC, *flags, sources=SOURCES | {"c.cc": source})
    shutil.copy(canary, directory / "app-b.dwo")
    sections = {
        ".interp": f"{canary}\0",
        ".gnu_debugaltlink": f"{canary}\0id",
        ".debug_gdb_scripts": f"\1{canary}\0",
    }
    for name, content in sections.items():
        run_command("objcopy", f"--add-section={name}={write_files(directory, {'part': content})}/part", app)
    run_command("objcopy", "--strip-all", f"--add-gnu-debuglink={canary}", app, directory / "stripped")
    bench = dict.fromkeys(("baseline", "trial", "slowdown", "low", "high", "runs", "max_slowdown"), 1)
    bench |= {"command": str(canary), "mode": "time", "verdict": "within"}
    suggestion_json = create_suggestion_json(
        str(canary),
        shell_injection,
        benchmark=bench,
        test=str(canary),
        command=[str(canary)],
        compilers=["trap"],
    )
    row = dict.fromkeys(("size", "percent", "patched", "patch_percent"), 1)
    row |= {"name": shell_injection, "compiler": str(canary), "bench": bench, "problem": ""}
    flags = {"binary": str(canary), "baseline": 1, "rows": [row]}
    files = {
        "thin.a": pack_thin_archive(canary, app),
        "suggest.json": json.dumps(suggestion_json),
        "flags.json": json.dumps(flags),
    }
    write_files(directory, files)
    run_sizetool("scan", app, "--save", "app.size", cwd=directory)
    run_git(directory, "init", "-q")
    run_git(directory, "commit", "-q", "--allow-empty", "-m", shell_injection)
    run_sizetool(
        "history",
        "record",
        shutil.copy(app, directory / shell_injection),
        "--db",
        "history.db",
        cwd=directory,
    )
    return directory


def run_with_audit_hook(directory, code, *arguments):
    """Run `code`, and return the logged process starts and library loads."""
    (directory / "events").write_text("")
    environment = os.environ | {"PATH": f"{directory}:{os.environ['PATH']}"}
    run_command(sys.executable, "-P", "-c", code, *arguments, cwd=directory, env=environment)
    return (directory / "events").read_text().splitlines()


@pytest.mark.parametrize(
    "command",
    [
        "scan app stripped thin.a --by file,inline,symbol",
        "diff app.size stripped",
        "explain app.size note",
        "history --db history.db",
        "report app --base app.size --suggestions suggest.json --flags flags.json --history history.db "
        "--with-source -o page.html",
    ],
    ids=lambda command: command.split()[0],
)
def test_nothing_that_an_input_names_is_run(command, input_directory):
    events = run_with_audit_hook(input_directory, AUDIT_SCRIPT, *command.split())
    assert any("numpy" in event for event in events)
    assert not [event for event in events if "trap" in event]
    assert not (input_directory / "sprung").exists()
    process_events = [event for event in events if event.startswith(("subprocess.", "os."))]
    # `history` runs git, and `report` runs matplotlib's font search.
    assert not process_events or command.startswith(("history", "report"))


def test_the_audit_hook_and_canary_detect_an_execution(input_directory):
    assert (
        "trap"
        in run_with_audit_hook(
            input_directory, AUDIT_SCRIPT.replace("runpy.run_module", "__import__('os').system('./trap')#")
        )[-1]
    )
    (input_directory / "sprung").unlink()
