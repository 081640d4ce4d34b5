"""Seeds for sizetool.toml, and for the JSON that `report` reads."""

import json
import warnings
from functools import partial

import sizetool
from sizetool.config import load_config
from sizetool.languages.cxx.patterns import NamePatterns
from sizetool.report.contents import ReportContents
from sizetool.report.documents import read_flag_matrix, read_suggestion
from sizetool.report.tables.check import create_check_tables
from sizetool.report.tables.table import to_text
from sizetool.results.benchmark import BenchmarkResult
from sizetool.results.codec import encode_document, encode_json
from sizetool.results.flag_matrix import FlagMatrix, FlagMatrixRow
from sizetool.results.suggestion import LinkFlagSaving
from tests.fuzz import oracle
from tests.fuzz.engine import FuzzSeed
from tests.fuzz.mutations import mutate_json, mutate_text
from tests.support.commands import write_files
from tests.support.dwarf_samples import CLANG, build_sample
from tests.support.report_samples import create_suggestion_json

CONFIG = """\
[check]
max-growth = ["2%", "4 KiB"]
noise = 64
[components]
first = "first|second"
rest = { file = ["a[.]cc"], section = "data" }
[patterns]
presets = ["llvm"]
diagnostic = ["**::report*"]
[[budget]]
name = "code"
binary = "a*"
section = [".text"]
max = "1,024"
[[budget]]
path = "**/*.h"
quantity = "ram"
max-growth = 10
[[budget]]
component = "first"
max = "1.5 MB"
[[budget]]
template = "f*"
max = 1
"""
_WORDS = [
    b"[",
    b"{a=",
    b"a.",
    b"1979-05-27",
    b"true",
    b"inf",
    b"0x",
    b"\\u0000",
    b"[]",
    b"{}",
    b"(?",
    b"\xc4\xb0",
]


def iter_config_seeds(directory):
    path, snapshot_path = (
        write_files(directory, {"sizetool.toml": CONFIG}) / "sizetool.toml",
        directory / "app.size",
    )
    sizetool.scan(build_sample(directory, CLANG, "-g")).save(snapshot_path)

    def mutate_config(data, rng):
        if rng.random() < 0.3:
            return mutate_text(data, rng, _WORDS)
        lines = data.splitlines()  # mutate one value, so that most inputs are still valid TOML
        line_index = rng.choice([line_index for line_index, line in enumerate(lines) if b" = " in line])
        key, _, value = lines[line_index].partition(b" = ")
        other_value = rng.choice(lines).partition(b" = ")[2] or rng.choice(_WORDS)
        lines[line_index] = key + b" = " + rng.choice((other_value, *[mutate_text(value, rng, _WORDS)] * 3))
        return b"\n".join(lines)

    def check_config(_):
        warnings.simplefilter("ignore", FutureWarning)  # `re` warns about `[[` in a user's pattern
        NamePatterns(load_config(path)).find_category("shapes::Diagnostic::report_an_error_of_some_length")
        for table in create_check_tables(
            sizetool.check(snapshot_path, snapshot_path, config=path, accept="a reason"), 5, ""
        ):
            to_text(table, 100).encode()

    yield FuzzSeed(path, mutate_config, check_config)


def iter_report_seeds(directory):
    oracle.disable_plotly_bundle()
    snapshot = sizetool.scan(build_sample(directory, CLANG, "-g")).snapshot
    bench = BenchmarkResult("{} 10", "time", 1.0, 1.01, 1.0, 0.5, 1.5, 8, 2.0, "within")
    relink = [
        encode_document(LinkFlagSaving(flag="--icf=all", size=800, saved=100, cost="addresses may be equal"))
    ]
    suggestion_json = create_suggestion_json(
        benchmark=encode_document(bench), relink=relink, trials=[[90, 100], [20, -4]], ended="budget"
    )
    rows = (
        FlagMatrixRow("-Os", "level", ("-Os",), "cc", "", 900, -10.0, 800, -11.1, bench),
        FlagMatrixRow("-flto", "link", ("-flto",), "cc", "", problem="no plugin"),
    )
    matrix = FlagMatrix(binary="app", baseline=1000, patch="fix.patch", rows=rows)
    write_files(directory, {"suggestions": json.dumps(suggestion_json), "flags": encode_json(matrix)})

    def check_document(option, charts, rng):
        path = directory / option
        parsed = (
            {"suggestion": read_suggestion(path)}
            if option == "suggestions"
            else {"flags": read_flag_matrix(path)}
        )
        oracle.assert_page_renders(ReportContents(snapshot, **parsed))
        if rng.random() < 0.2:
            # matplotlib warns about missing glyphs and layout.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                sizetool.write_report(None, directory / "chart.svg", rng.choice(charts), **{option: path})

    for option, charts in (("suggestions", ["savings", "estimates"]), ("flags", ["flags"])):
        yield FuzzSeed(directory / option, mutate_json, partial(check_document, option, charts))
