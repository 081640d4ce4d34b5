"""`sizetool doctor` reports the tools that are installed."""

import os
import shutil

from tests.support.commands import run_sizetool, run_sizetool_json, write_files


def collect_findings(**environment):
    document = run_sizetool_json("doctor", env={**os.environ, **environment})
    return {finding["name"]: finding for finding in document["findings"]}


def test_test_machine_has_every_tool():
    findings_by_name = collect_findings()
    assert [name for name, finding in findings_by_name.items() if not finding["ok"]] == []
    assert "14 for" in findings_by_name["clang"]["found"] and "22 for" in findings_by_name["clang"]["found"]
    assert "arm" in findings_by_name["gcc"]["found"]


def test_missing_tools_are_reported_with_their_packages(tmp_path):
    text = run_sizetool("doctor", env={**os.environ, "PATH": str(tmp_path)}).stdout
    assert "scan, diff, check and report are ready" in text
    for package in ("clang", "g++", "ninja-build", "git"):
        assert f"apt-get install {package}\n" in text


def test_broken_outdated_and_versioned_tools_are_detected(tmp_path):
    scripts = {"ninja": "echo error: no libstdc++ >&2; exit 1", "clang": "echo clang version 11.0.1"}
    for name in write_files(
        tmp_path, {name: f"#!/bin/sh\n{text}\n" for name, text in scripts.items()}
    ).iterdir():
        name.chmod(0o755)
    (tmp_path / "llvm-profdata-19").symlink_to(shutil.which("llvm-profdata-19"))
    findings_by_name = collect_findings(PATH=str(tmp_path), SIZETOOL_CACHE=str(tmp_path / "ninja/cache"))
    assert (findings_by_name["ninja"]["ok"], findings_by_name["ninja"]["found"]) == (
        False,
        "error: no libstdc++",
    )
    assert not findings_by_name["clang"]["ok"]
    assert findings_by_name["llvm-profdata"]["ok"]
    assert not findings_by_name["cache"]["ok"] and "SIZETOOL_CACHE" in findings_by_name["cache"]["remedy"]
