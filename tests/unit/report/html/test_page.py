"""The page in a real browser."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect

import sizetool
from sizetool.api.diff import diff
from sizetool.api.report import write_report
from tests.support import report_samples
from tests.support.commands import FIXTURES, read_binutils_size, run_command, run_sizetool, run_sizetool_json

expect.set_options(timeout=20_000)
ROW_SELECTOR = "#table > table > tbody > tr.row"


@pytest.fixture(scope="module")
def report_path(app_binary):
    run_sizetool("report", app_binary, "-o", app_binary.with_name("report.html"))
    return app_binary.with_name("report.html")


def read_cells(page, selector=ROW_SELECTOR):
    return page.eval_on_selector_all(
        selector, "rows => rows.map(row => [...row.cells].map(c => c.textContent))"
    )


def parse_number(text):
    return int(text.replace(",", ""))


def read_sizes(page, column_index=1):
    return {row[0]: parse_number(row[column_index]) for row in read_cells(page)}


def select_view(page, view):
    page.click(f"#view-{view}")
    expect(page.locator(f"#view-{view}")).to_have_attribute("aria-current", "page")


def click_tile(page, label):
    """Click the text `label` with the mouse, because child tiles cover the centre of their parent."""
    label_element = page.locator("#treemap .slice text").filter(has_text=label).first
    expect(label_element).to_be_visible()
    box, previous_node = label_element.bounding_box(), page.get_attribute("#treemap", "data-node")
    page.mouse.click(box["x"] + 6, box["y"] + 6)
    page.wait_for_selector(f"#treemap[data-node]:not([data-node='{previous_node}'])")


def test_totals_and_tables_equal_scans(app_binary, report_path, open_report):
    page, scan_result = open_report(report_path, "#view=files"), sizetool.scan(app_binary)
    for name, total in run_sizetool_json("scan", app_binary)["total"].items():
        if name != "ram":
            assert parse_number(page.inner_text(f"#total-{name} .figure")) == total
    for view, key in (
        ("templates", "template"),
        ("symbols", "symbol"),
        ("sections", "section"),
        ("files", "file"),
    ):
        select_view(page, view)
        expected = {
            row.name.removeprefix(f"{app_binary.parent}/"): row.size
            for row in scan_result.view(key).rows
            if row.size
        }
        assert {name: size for name, size in read_sizes(page).items() if size} == expected
        assert parse_number(read_cells(page, "#table tfoot tr")[0][1]) == read_binutils_size(app_binary)
    assert all(sum(map(parse_number, row[3:])) == parse_number(row[1]) for row in read_cells(page))


def test_clicks_navigate_from_directory_to_instantiation_and_back(app_binary, report_path, open_report):
    page = open_report(report_path)
    page.wait_for_selector("#treemap[data-node='0']")
    assert sum(read_sizes(page, 2).values()) == read_binutils_size(app_binary)
    for label in ("include", "shared.h", "scaled"):
        click_tile(page, label)
        expect(page.locator("#here")).to_have_text(label)
    rows = sizetool.scan(app_binary).view("symbol", filter="shared.h$", filter_by="file").rows
    assert read_sizes(page, 2) == {row.name: row.size for row in rows if "scaled<" in row.name}
    assert len(read_cells(page)) == 3
    click_tile(page, "scaled<3>")
    expect(page.locator("#trail")).to_have_text("app › include › shared.h › scaled › long scaled<3>(long)")  # noqa: RUF001
    page.go_back()
    page.wait_for_selector("#treemap .slice text:has-text('scaled<4>')")
    click_tile(page, "scaled")  # the root tile navigates to its parent
    expect(page.locator("#here")).to_have_text("shared.h")


def test_search_and_sort_are_kept_in_the_url(report_path, open_report):
    page = open_report(report_path, "#view=symbols")
    page.fill("#search", "LONG scaled")
    expect(page.locator(ROW_SELECTOR)).to_have_count(3)
    page.click("#sort-symbol")
    expect(page.locator("th[aria-sort=ascending]")).to_have_text("symbol")
    page.click("#sort-symbol")
    expected = [f"long scaled<{n}>(long)" for n in (4, 3, 2)]
    expect(page.locator(f"{ROW_SELECTOR} td:first-child")).to_have_text(expected)
    reopened_page = open_report(report_path, "#" + page.url.partition("#")[2])
    assert (list(read_sizes(reopened_page)), reopened_page.input_value("#search")) == (
        expected,
        "LONG scaled",
    )

    select_view(page, "symbols")
    page.click("#sort-size")
    expect(page.locator("th[aria-sort=descending]")).to_have_text("size")
    page.click("#sort-size")
    expect(page.locator("th[aria-sort=ascending]")).to_have_text("size")
    assert list(read_sizes(page).values()) == sorted(read_sizes(page).values())
    invalid_url_page = open_report(report_path, "#view=inlines&open=99999&sort=-nothing&rows=x&theme=pink")
    assert "report" in read_sizes(invalid_url_page)


def test_keyboard_navigation_and_both_themes_work(report_path, open_report):
    page = open_report(report_path, color_scheme="dark")
    page.wait_for_selector("#treemap[data-node='0']")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 24, 31)")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.keyboard.press("/")
    page.keyboard.type("shared.h")
    expect(page.locator(ROW_SELECTOR)).to_have_count(1)
    for _ in range(1 + page.locator("#table th").count()):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#here")).to_have_text("shared.h")
    expect(page.locator("#here")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("#here")).to_have_text("include")


def test_inlined_function_expands_to_its_calls(app_binary, report_path, open_report):
    page = open_report(report_path, "#view=inlines&q=report")
    (expected,) = (row for row in sizetool.scan(app_binary).view("inline").rows if row.name == "report")
    assert read_sizes(page) == {"report": expected.inclusive}
    page.click(".opener")
    expect(page.locator(".detail tr.row")).to_have_count(2)
    calls = read_cells(page, ".detail tr.row")
    assert [call[:3] for call in calls] == [["scaled", "shared.h:9", "3"], ["main", "main.cpp:10", "1"]]
    assert sum(parse_number(call[3]) for call in calls) == expected.inclusive


def test_special_characters_in_names_are_escaped(app_binary, open_report, tmp_path):
    name = report_samples.SPECIAL_SYMBOL_NAMES[0]
    (tmp_path / "s.json").write_text(
        json.dumps(report_samples.create_suggestion_json(str(app_binary.parent), name))
    )
    binary = shutil.copy(app_binary, tmp_path / "<i>\"$'ü")
    write_report(binary, tmp_path / "r.html", suggestions=tmp_path / "s.json", with_source=True)
    page = open_report(tmp_path / "r.html", "#view=files")
    assert (page.inner_text("h1"), page.title()) == ("<i>\"$'ü", "<i>\"$'ü: size report")
    assert {f"src/{file}" for file in report_samples.SPECIAL_FILE_NAMES} <= set(read_sizes(page))
    select_view(page, "symbols")
    assert set(report_samples.SPECIAL_SYMBOL_NAMES) <= set(read_sizes(page))
    select_view(page, "suggestions")
    page.click(".opener")
    expect(page.locator(".opener")).to_have_text(name)
    expect(page.locator(".diff .removed")).to_have_text("- -- removed </script>")
    expect(page.locator(".diff .added")).to_have_text("+ ++ added <b>")
    select_view(page, "map")
    for symbol in report_samples.SPECIAL_SYMBOL_NAMES:
        page.fill("#search", symbol)
        expect(page.locator(f"{ROW_SELECTOR} a")).to_have_text([symbol])
        page.click(f"{ROW_SELECTOR} a")
        expect(page.locator("#treemap .slice text")).to_contain_text([symbol])
        page.click("#trail a")
        expect(page.locator("#here")).to_have_text("<i>\"$'ü")
    assert page.locator("main img:not(#charts img), main table b, h1 i").count() == 0


def test_growth_and_shrinkage_have_different_colors(app_binary, grown_binary, open_report, tmp_path):
    write_report(grown_binary, tmp_path / "r.html", base=app_binary)
    page = open_report(tmp_path / "r.html", "#view=changes")
    delta = read_binutils_size(grown_binary) - read_binutils_size(app_binary)
    assert parse_number(page.inner_text("#total-size-change .figure")) == delta
    assert read_sizes(page, 3) == {row.name: row.delta for row in diff(app_binary, grown_binary).rows}
    assert read_sizes(page, 3)["dropped"] == -400 and read_sizes(page, 3)["report"] > 0
    select_view(page, "map")
    page.select_option("#tree", "change")
    assert sum(read_sizes(page, 4).values()) == delta

    def measure_red_minus_blue(label):
        tile = page.locator("#treemap .slice").filter(has_text=label).locator("path")
        red, _, blue = map(int, tile.evaluate("tile => tile.style.fill")[4:-1].split(","))
        return red - blue

    assert measure_red_minus_blue("dropped") < -50 and measure_red_minus_blue("shared.h") > 10


def test_source_lines_show_the_size_of_all_their_copies(app_binary, open_report, tmp_path):
    write_report(app_binary, tmp_path / "r.html", with_source=True)
    page = open_report(tmp_path / "r.html", "#view=inlines&q=report")
    inclusive_size = read_sizes(page)["report"]
    page.click(f"{ROW_SELECTOR} a")
    expect(page.locator(".source .target")).to_contain_text("void report(long value)")
    lines = {int(row[3]): row for row in read_cells(page, ".source tbody tr")}
    (line_row,) = sizetool.scan(app_binary).view("line", filter="shared.h:4$").rows
    assert parse_number(lines[4][0]) == parse_number(lines[4][1]) == line_row.size
    assert 0 < parse_number(lines[9][2]) < inclusive_size


def test_real_suggestion_expands_to_its_diff(open_report, tmp_path, monkeypatch):
    monkeypatch.setenv("SIZETOOL_CACHE", str(tmp_path / "cache"))
    root = shutil.copytree(FIXTURES / "demo", tmp_path / "demo")
    run_command(
        "cmake",
        "-B",
        "b",
        "-G",
        "Ninja",
        "-DCMAKE_CXX_COMPILER=clang++-19",
        "-DCMAKE_CXX_FLAGS=-O2 -g",
        cwd=root,
    )
    run_command("ninja", "-C", "b", cwd=root)
    suggestion = run_sizetool_json("suggest", "b/shapes", "-p", "b", "--opt", "O2", cwd=root)
    (root / "s.json").write_text(json.dumps(suggestion))
    run_sizetool("report", "b/shapes", "--suggestions", "s.json", "-o", "r.html", cwd=root)
    assert str(tmp_path) not in (root / "r.html").read_text()
    page, (level,) = open_report(root / "r.html", "#view=suggestions"), suggestion["configs"]
    assert parse_number(page.inner_text("#total-saved-O2 .figure")) == level["before"] - level["after"] > 0
    assert [parse_number(row[1]) for row in read_cells(page)] == [
        change["saved"]["O2"] for change in suggestion["changes"]
    ]
    for row, change in enumerate(suggestion["changes"]):
        page.click(f"#open-{row}")
        expect(page.locator(f"#open-{row}")).to_have_attribute("aria-expanded", "true")
        expect(page.locator(".facts")).to_contain_text(change["evidence"])
        added_lines = page.locator(".diff .added").all_text_contents()
        assert any("NOINLINE" in line.upper() for line in added_lines)
        expected_lines = [
            line[1:].strip() for line in change["diff"].splitlines() if re.match(r"\+(?!\+\+ )", line)
        ]
        assert [line[1:].strip() for line in added_lines] == expected_lines
        assert page.locator(".diff .context").count() == 0
    select_view(page, "charts")
    assert (
        page.eval_on_selector_all("#charts img", "all => all.map(img => img.naturalWidth > 0)") == [True] * 2
    )


def test_firmware_shows_flash_and_ram(open_report, tmp_path):
    (tmp_path / "a.c").write_text("char ring[512]; int gain = 3; void _start(void) { ring[gain] = 1; }")
    run_command("arm-none-eabi-gcc", "-Os", "-g", "-nostdlib", "a.c", "-o", "a.elf", cwd=tmp_path)
    write_report(tmp_path / "a.elf", tmp_path / "r.html")
    page = open_report(tmp_path / "r.html", "#tree=ram&node=1")
    assert (page.inner_text("#total-size dt"), page.inner_text("#total-ram .figure")) == ("Flash", "516")
    assert read_sizes(page, 2) == {"ring": 512, "gain": 4}


def test_a_stripped_binary_and_an_empty_object_have_pages(app_binary, open_report, tmp_path):
    run_command("strip", app_binary, "-o", tmp_path / "bare")
    run_command("clang-19", "-c", "-x", "c", "/dev/null", "-o", tmp_path / "empty.o")
    for name in ("bare", "empty.o"):
        write_report(tmp_path / name, tmp_path / f"{name}.html", with_source=True, base=app_binary)
        page = open_report(tmp_path / f"{name}.html")
        page.wait_for_selector("#treemap[data-node]")
        assert sum(read_sizes(page, 2).values()) == read_binutils_size(tmp_path / name)
        assert page.locator(".notice").count()
