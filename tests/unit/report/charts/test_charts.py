import csv
import io
import json
from datetime import UTC, datetime
from xml.etree import ElementTree

import matplotlib
import pytest
from markdown_it import MarkdownIt
from PIL import Image

import sizetool
from sizetool.analysis.grouping.composition import ChartBar, limit_bars
from sizetool.analysis.trends.timeline import build_timeline
from sizetool.api.report import chart, write_report
from sizetool.report.charts.labels import format_path_labels, format_size_label
from sizetool.report.charts.registry import RowSelection, draw_chart
from sizetool.report.charts.sizes import draw_files_chart
from sizetool.report.charts.style import apply_style, render_figure
from sizetool.report.contents import ReportContents
from sizetool.results.history import HistoryPoint, SizeHistory
from tests.support import report_samples
from tests.support.commands import read_binutils_size, run_command, run_sizetool


def extract_svg_texts(figure):
    """Return the texts of `figure` as SVG, which must be well-formed and have no injected element."""
    root = ElementTree.fromstring(render_figure(figure, "svg"))
    assert not {"script", "img", "b", "br"} & {node.tag.rpartition("}")[2] for node in root.iter()}
    return ["".join(node.itertext()) for node in root.iter("{http://www.w3.org/2000/svg}text")]


def measure_bars(figure):
    """The signed length of each row's bars, by colour."""
    lengths_by_row = {}
    for bar in figure.axes[0].collections:
        (start, top), _, (end, _) = bar.get_paths()[0].vertices[:3]
        lengths_by_row.setdefault(round(top + 0.1), []).append(round(end - start))
    return list(lengths_by_row.values())


def assert_no_text_overlap(figure):
    """Assert that every text is inside `figure` and overlaps no other text."""
    with apply_style():
        figure.draw_without_rendering()
        boxes = [
            text.get_window_extent() for text in (*figure.texts, *figure.axes[0].texts) if text.get_text()
        ]
        boxes += [legend.get_window_extent() for legend in figure.legends]
    for index, box in enumerate(boxes):
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
        assert not box.count_overlaps(boxes[:index])


def test_default_chart_is_files_and_its_bars_match_scan_rows(app_binary):
    figure, rows = chart(app_binary, rows=0), sizetool.scan(app_binary).view("file", "kind").rows
    rows = [row for row in rows if row.size and not row.name.startswith("[section ")]
    labels = [text.get_text() for text in figure.axes[0].texts]
    bars_by_label = dict(zip(labels, measure_bars(figure), strict=False))
    assert all(sum(bars_by_label[row.name.removeprefix(f"{app_binary.parent}/")]) == row.size for row in rows)
    assert sum(map(sum, measure_bars(figure))) == read_binutils_size(app_binary)
    (header_row,) = (row for row in rows if row.name.endswith("shared.h"))
    size_by_kind = {child.name: child.size for child in header_row.children}
    assert bars_by_label["include/shared.h"][:2] == [size_by_kind["code"], size_by_kind["inlined code"]]
    assert_no_text_overlap(figure)


def test_each_output_format_is_reproducible(app_binary, tmp_path):
    run_sizetool(
        "report",
        app_binary,
        "-o",
        tmp_path / "a.PNG",
        env={"HOME": str(tmp_path), "MPLCONFIGDIR": matplotlib.get_cachedir(), "MPLBACKEND": "tkagg"},
    )
    assert Image.open(tmp_path / "a.PNG").format == "PNG"
    for name, magic in (("a.pdf", b"%PDF"), ("a.svg", b"<?xml"), ("a.html", b"<!doctype")):
        write_report(app_binary, tmp_path / name)
        first_output = (tmp_path / name).read_bytes()
        with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
            write_report(app_binary, tmp_path / name)
        assert first_output.startswith(magic) and first_output == (tmp_path / name).read_bytes()


def test_special_characters_in_names_are_escaped_in_svg(app_binary):
    assert {f"src/{name}" for name in report_samples.SPECIAL_FILE_NAMES} <= set(
        extract_svg_texts(chart(app_binary))
    )
    templates = chart(app_binary, "templates")
    assert set(report_samples.SPECIAL_SYMBOL_NAMES) <= set(extract_svg_texts(templates))
    assert set(report_samples.SPECIAL_FILE_NAMES[1:]) <= set(extract_svg_texts(chart(app_binary, "treemap")))
    assert render_figure(templates, "png")


def test_special_characters_in_names_are_escaped_in_markdown_and_csv(app_binary):
    def format_scan(format):
        return run_sizetool("scan", app_binary, "--by", "file,symbol", "-n", 0, "--format", format).stdout

    tokens = MarkdownIt().enable("table").parse(format_scan("markdown"))
    text_runs = [
        token.children for token in tokens if token.children and {c.type for c in token.children} == {"text"}
    ]
    visible_texts = {"".join(child.content for child in children).strip() for children in text_runs}
    assert {
        *report_samples.SPECIAL_SYMBOL_NAMES,
        *(f"{app_binary.parent}/src/{name}" for name in report_samples.SPECIAL_FILE_NAMES),
    } <= visible_texts
    names = {row["name"] for row in csv.DictReader(io.StringIO(format_scan("csv")))}
    assert {
        f"'{name}" if name.startswith("=") else name for name in report_samples.SPECIAL_SYMBOL_NAMES
    } <= names


def test_template_and_inline_charts_show_copy_and_site_counts(app_binary):
    for kind, name, count in (("templates", "scaled", "3"), ("inlines", "report", "4")):
        figure = chart(app_binary, kind)
        row_position = next(
            text.get_position()[1] for text in figure.axes[0].texts if text.get_text() == name
        )
        assert [text.get_text() for text in figure.axes[0].texts if text.get_position()[1] == row_position][
            1
        ] == count
        assert_no_text_overlap(figure)
    assert_no_text_overlap(chart(app_binary, "treemap"))


def test_a_filter_moves_the_other_rows_to_the_remainder(app_binary):
    for kind, pattern, name in (("files", "shared", "include/shared.h"), ("templates", "^sca", "scaled")):
        figure = chart(app_binary, kind, filter=pattern)
        assert name in extract_svg_texts(figure) and len(measure_bars(figure)) == 2
        numbers = [
            int(text.replace(",", ""))
            for text in extract_svg_texts(figure)
            if text.replace(",", "").isdigit()
        ]
        assert sum(numbers[-2:]) == read_binutils_size(app_binary)


def test_thousand_files_end_in_a_truncated_remainder_bar():
    directory = "third_party/a/very/deep/tree/of/folders"
    rows = [ChartBar(f"{directory}/{'long_' * (n % 20)}{n}.cpp", (2000 - n, 500, 0, 1)) for n in range(1000)]
    size = sum(bar.total for bar in rows)
    with apply_style():
        figure = draw_files_chart("app", size, limit_bars(rows, 25))
    visible_texts = extract_svg_texts(figure)
    assert {"0.cpp", "[975 others]", f"{sum(bar.total for bar in rows[25:]):,}", "1 kB"} <= set(visible_texts)
    assert not any(directory in text for text in visible_texts)
    assert sum(measure_bars(figure)[-1]) < 1.2 * sum(measure_bars(figure)[0])
    assert_no_text_overlap(figure)


def test_change_chart_shows_deltas_by_file(app_binary, grown_binary):
    figure = chart(grown_binary, base=app_binary)
    assert sum(map(sum, measure_bars(figure))) == read_binutils_size(grown_binary) - read_binutils_size(
        app_binary
    )
    assert {"src/main.cpp", "include/shared.h"} <= set(extract_svg_texts(figure))
    assert not any("1+1" in text for text in extract_svg_texts(figure))  # only its checkout path differs
    assert_no_text_overlap(figure)
    assert "No file changed size." in extract_svg_texts(chart(app_binary, base=app_binary))


def test_savings_and_estimates_charts_plot_the_suggestion(tmp_path):
    path = tmp_path / "s.json"
    path.write_text(
        json.dumps(report_samples.create_suggestion_json(trials=[[90, 100], [4000, -300]])), "utf-16"
    )
    figure = chart(suggestions=path)
    assert measure_bars(figure) == [[100, -8]] and {"10.00%", "-1.00%"} <= set(extract_svg_texts(figure))
    assert_no_text_overlap(figure)
    points = [
        each.get_offsets().tolist() for each in chart(None, "estimates", suggestions=path).axes[0].collections
    ]
    assert points == [[[90, 100]], [[4000, -300]]]
    path.write_text(json.dumps(report_samples.create_suggestion_json(changes=[])))
    assert "The search kept no change." in extract_svg_texts(chart(suggestions=path))


def test_flags_chart_shows_each_row(tmp_path, monkeypatch):
    monkeypatch.setenv("SIZETOOL_CACHE", str(tmp_path / "cache"))
    (tmp_path / "a.c").write_text(
        "int main(int n, char **v) { int s = 0; while (n--) s += *v[n]; return s; }"
    )
    run_sizetool(
        "record", "-o", "b", "--", "clang-19", "-O2", "-fuse-ld=lld", "a.c", "-o", "app", cwd=tmp_path
    )
    output = run_sizetool(
        "flags", "app", "-p", "b", "--only", "Os,Oz", "--format", "json", cwd=tmp_path
    ).stdout
    matrix = json.loads(output)
    sizes = [[row["size"]] for row in matrix["rows"]]
    matrix["rows"].append(matrix["rows"][0] | {"name": "x", "size": None, "problem": "no /home/al/ld"})
    (tmp_path / "f.json").write_text(json.dumps(matrix))
    figure = chart(flags=tmp_path / "f.json")
    assert measure_bars(figure) == sizes and sizes[0] == [read_binutils_size(tmp_path / "app")]
    assert {"-Os", "no ~/ld"} <= set(extract_svg_texts(figure))
    assert_no_text_overlap(figure)


def test_history_chart_shows_sizes_and_budget(app_binary, grown_binary, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_command("git", "init", "-q")
    for binary, subject in ((grown_binary, "Start"), (app_binary, "Cost $5 and $6 <b>")):
        run_command(
            "git",
            "-c",
            "user.name=a",
            "-c",
            "user.email=a@example.invalid",
            "commit",
            "--allow-empty",
            "-qm",
            subject,
        )
        run_sizetool("history", "record", binary)
    (tmp_path / "sizetool.toml").write_text("[[budget]]\nmax = 30000\n")
    figure = chart(None, "history")
    sizes, budget = (list(line.get_ydata()) for line in figure.axes[0].lines[:2])
    assert sizes == [read_binutils_size(grown_binary), read_binutils_size(app_binary)] and budget == [
        30000,
        30000,
    ]
    assert any(text.endswith("Cost $5 and $6 <b>") for text in extract_svg_texts(figure))
    assert any(f"{30000 - sizes[1]:,} left" in text for text in extract_svg_texts(figure))


def test_history_of_two_binaries_requires_a_name():
    points = tuple(HistoryPoint("a" * 40, datetime.now(UTC), "s", name, 10, 10, 10, 0) for name in ("x", "y"))
    with pytest.raises(sizetool.InputError, match="--name"):
        build_timeline(SizeHistory(points))
    assert "y: size over commits" in extract_svg_texts(
        draw_chart(
            "history", ReportContents(timeline=build_timeline(SizeHistory(points), "y")), RowSelection(1)
        )
    )


@pytest.mark.parametrize("kind", ["files", "templates", "treemap"])
def test_empty_object_is_charted_as_zero_bytes(tmp_path, kind):
    run_command("clang-19", "-c", "-x", "c", "/dev/null", "-o", tmp_path / "empty.o")
    assert any(text.startswith("0 bytes") for text in extract_svg_texts(chart(tmp_path / "empty.o", kind)))


def test_path_and_size_labels_are_abbreviated():
    paths = ["/usr/include/c++/12/bits/a.h", "p/src/a.c", "p/src/b/a.c", "[padding]"]
    assert format_path_labels(paths) == ["<bits/a.h>", "a.c", "b/a.c", "[padding]"]
    colliding_paths = ["/usr/include/c++/11/vector", "/usr/include/c++/12/vector"]
    assert format_path_labels(colliding_paths) == colliding_paths
    assert list(map(format_size_label, (999, 1000, 999_499, 999_999))) == [
        "999 B",
        "1.00 kB",
        "999 kB",
        "1.00 MB",
    ]
