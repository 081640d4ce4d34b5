"""Private paths, source and macros are omitted from reports."""

import json
import re
from base64 import b64decode

import pytest

from sizetool.api.report import write_report
from sizetool.report.privacy import Redactor, format_public_producer
from tests.support import report_samples


def read_decoded_report(path):
    """Return the page with its charts decoded. Plotly is removed: its base64 can contain any short word."""
    text = re.sub(r'<script id="plotly".*?</script>', "", path.read_text())
    return re.sub(
        r"svg\+xml;base64,([^\"]*)", lambda match: b64decode(match[1].replace("&#43;", "+")).decode(), text
    )


@pytest.mark.parametrize("compiler", ["clang++-19 -grecord-command-line", "g++"])
def test_home_paths_source_and_macros_are_omitted_by_default(tmp_path, compiler):
    compiler, *flags = compiler.split()
    binaries = []
    for name in ("old", "new"):
        prefix_map_flag = f"-ffile-prefix-map={tmp_path / name}=/home/{report_samples.USER}/clients/{name}"
        extra_flags = [prefix_map_flag, f"-DTOKEN={report_samples.SECRET_MACRO}", "-I/home/alice/sdk"]
        if name == "new":
            extra_flags.append("-DGROWN")
        binaries.append(
            report_samples.build_report_sample(tmp_path / name, *flags, *extra_flags, compiler=compiler)
        )
    suggestion = report_samples.create_suggestion_json(
        "/home/alice/clients/new", "call<(lambda at /home/alice/other/a.cpp:3:1)>"
    )
    (tmp_path / "s.json").write_text(json.dumps(suggestion))
    write_report(binaries[1], tmp_path / "r.html", base=binaries[0], suggestions=tmp_path / "s.json")
    for kind in ("files", "templates", "inlines", "treemap", "change"):
        write_report(binaries[1], tmp_path / f"{kind}.svg", kind, base=binaries[0])
    text = "".join(map(read_decoded_report, [tmp_path / "r.html", *tmp_path.glob("*.svg")]))
    assert "include/shared.h" in text and "lambda at ~/other/a.cpp" in text
    for secret in (
        report_samples.USER,
        "clients",
        report_samples.SECRET_COMMENT,
        report_samples.SECRET_MACRO,
        "sink(value",
        str(tmp_path),
    ):
        assert secret not in text


def test_with_source_embeds_source_but_not_its_absolute_path(app_binary, tmp_path):
    write_report(app_binary, tmp_path / "r.html", with_source=True)
    text = read_decoded_report(tmp_path / "r.html")
    assert report_samples.SECRET_COMMENT in text and str(app_binary.parent) not in text


def test_missing_source_is_named_in_a_warning(tmp_path, caplog):
    binary = report_samples.build_report_sample(tmp_path)
    (tmp_path / "include/shared.h").write_text("// since rewritten\n")
    write_report(binary, tmp_path / "r.html", with_source=True)
    assert "include/shared.h" in caplog.text and "since rewritten" not in read_decoded_report(
        tmp_path / "r.html"
    )


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (
            ["/home/al/p/src/a.c", "/home/al/p/b.h", "/usr/include/x.h"],
            ["src/a.c", "b.h", "/usr/include/x.h"],
        ),
        (["/home/al/p/a.c", "/opt/sdk/b.h"], ["p/a.c", "sdk/b.h"]),
        (["/home/al/p/a.c", "/home/al/.conan/b.h", "c.c"], ["~/p/a.c", "~/.conan/b.h", "c.c"]),
        (["/home/al/src/a.c", "/home/bo/src/a.c"], ["src/a.c", "src (2)/a.c"]),
        (["C:/Users/Al Smith/a.c", "/Users/al/b.c"], ["~/a.c", "~ (2)/b.c"]),
        (["/nfs/home/al/p/a.c", "/usr/local/google/home/bo/q/b.c"], ["p/a.c", "q/b.c"]),
        (["c:/users/al/a.c", "/mnt/c/Users/bo/b/b.c"], ["~/a.c", "b/b.c"]),
        (["../../home/al/p/a.c", "b.c"], ["p/a.c", "b.c"]),
        (["/src/home/page/a.c", "/src/root/b.c"], ["home/page/a.c", "root/b.c"]),
        (["src/home/page/a.c", "/a.c", "<built-in>"], ["src/home/page/a.c", "/a.c", "<built-in>"]),
    ],
)
def test_paths_are_redacted(paths, expected):
    assert list(map(Redactor(paths), paths)) == expected


def test_paths_within_text_are_redacted(monkeypatch):
    monkeypatch.setenv("HOME", "/people/al")
    redact = Redactor([], root="/work/p")
    text = "in /work/p: /work/p/a.c, /work/pq/b.c -I/home/bo/x (lambda at /people/al/c.c:1) /home/bo\n"
    assert redact(text) == "in .: a.c, /work/pq/b.c -I~/x (lambda at ~/c.c:1) ~\\n"


def test_paths_and_macros_are_removed_from_flags():
    producer = "clang version 19 /home/al/bin/clang -O2 -D KEY=x -DA=b -I inc -isystem /x -std=c++17 -o /y/z"
    assert format_public_producer(producer) == "clang version 19 -O2 -std=c++17"
