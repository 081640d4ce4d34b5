"""Builds and options that a search cannot start from."""

from tests.support.commands import run_command, run_sizetool, write_files
from tests.support.search_projects import build_cmake_project, run_suggest


def test_stale_binary_and_failing_baseline_build_are_reported(tmp_path):
    root = build_cmake_project(tmp_path / "app")
    arguments = ("suggest", "build/app", "-p", "build", "--opt", "O2")
    baseline_size = run_suggest(root, "--opt", "O2")["configs"][0]["before"]
    with open(root / "src/note.c", "a") as source:
        source.write("int table[100] = {1};\n")
    assert "is older than" in run_sizetool(*arguments, cwd=root, status=2).stderr
    run_command("ninja", "-C", root / "build")
    assert run_suggest(root, "--opt", "O2")["configs"][0]["before"] >= baseline_size + 400

    (root / "src/note.c").write_text("int broken = missing;\n")
    message = run_sizetool(*arguments, cwd=root, status=3).stderr
    assert "undeclared identifier 'missing'" in message
    assert "undeclared identifier" in run_command("sh", "-c", message.splitlines()[-1], status=1).stderr


def test_bad_input_names_the_cause(tmp_path):
    root = build_cmake_project(tmp_path / "app", flags="-O0")
    write_files(root, {"copy": (root / "build/app").read_bytes(), "bad/compile_commands.json": "[{},"})
    for arguments, cause in [
        ("build/app -p nowhere", "does not exist"),
        ("build/app -p src", "sizetool record"),
        ("build/app -p bad", "not valid JSON"),
        ("copy -p build", "no link command"),
        ("build/app -p build", "--opt O2"),
        ("build/app -p build --opt O9", "not an optimisation level"),
        ("build/app -p build --min-saving lots", "not a size"),
        ("build/app -p build --root nowhere", "not a directory"),
        ("build/app -p build -o nowhere/fix.patch", "cannot write the patch"),
        ("build/app -p build --link-command true", "runs no compiler or linker"),
    ]:
        assert cause in run_sizetool("suggest", *arguments.split(), cwd=root, status=2).stderr
