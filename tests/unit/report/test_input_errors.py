"""Bad input gets a message that names the next step, and nothing is written."""

import json
import shutil

import pytest

import sizetool
from sizetool.api.report import write_report
from tests.support import report_samples
from tests.support.commands import run_sizetool


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("r.gif", {}, "end its name in .html"),
        ("nowhere/r.png", {}, "a directory that exists"),
        ("r.png", {"kind": "tremap"}, "did you mean 'treemap'"),
        ("r.png", {"kind": "change"}, "add --base"),
        ("r.png", {"kind": "estimate"}, "add --suggestions"),
        ("r.png", {"with_source": True}, "drop --with-source"),
        ("r.png", {"rows": 100_000}, "write an .html page"),
        ("r.html", {"kind": "files"}, "write a .png"),
        ("r.html", {"suggestions": "absent.json"}, "cannot read absent.json"),
        ("r.png", {"filter": "("}, "not a regular expression"),
        ("r.png", {"kind": "treemap", "filter": "a"}, "drop --filter"),
        ("r.html", {"root": "absent"}, "not a directory"),
        ("r.html", {"binary": None}, "needs a binary"),
    ],
)
def test_invalid_options_raise_input_error_and_write_nothing(app_binary, tmp_path, output, options, message):
    with pytest.raises(sizetool.InputError, match=message):
        write_report(**{"binary": app_binary, "output": tmp_path / output} | options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("option", ["suggestions", "flags"])
@pytest.mark.parametrize(
    "text",
    [
        *("", "--- a/fix.patch", "[1]", "null", '{"rows": [{}]}', "[" * 100_000, '{"configs": []}'),
        json.dumps(report_samples.create_suggestion_json(configs=[{"name": "O3", "before": 1, "after": 1}])),
        json.dumps(report_samples.create_suggestion_json(trials=[[1e999, 1]])),
    ],
    ids=lambda text: text[:20],
)
def test_json_with_the_wrong_schema_is_rejected(tmp_path, option, text):
    (tmp_path / "x.json").write_text(text)
    with pytest.raises(sizetool.InputError, match="--format json"):
        write_report(None, tmp_path / "r.png", **{option: tmp_path / "x.json"})


def test_an_input_is_never_replaced(app_binary, tmp_path):
    binary = shutil.copy(app_binary, tmp_path / "app.svg")
    assert "is an input" in run_sizetool("report", binary, "-o", binary, status=2).stderr
    assert binary.read_bytes() == app_binary.read_bytes()
