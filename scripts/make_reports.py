#!/usr/bin/env python3
"""Regenerates the examples in reports/ from fixtures/demo. Needs the packages that scripts/test installs."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.processes import SIZETOOL, run_command
from benchmarks.projects import DEMO_DIRECTORY, build_project, configure_project
from tests.support.browser import launch_chromium

REPOSITORY = Path(__file__).resolve().parents[1]
BINARY = "build/shapes"
# The demo's generated history: subject, operation count and list member count. The last is fixtures/demo.
COMMITS = (
    ("Add the first operations", 8, 3),
    ("Add arithmetic operations", 10, 3),
    ("Add comparisons", 11, 3),
    ("Give each state labels", 11, 4),
    ("Add reductions", 17, 4),
    ("Drop two unused operations", 15, 4),
    ("Add convolutions", 22, 4),
    ("Give each state scales", 22, 5),
    ("Add padding operations", 24, 5),
)
BASE_COMMIT_INDEX = 6  # the index in COMMITS of the baseline of the comparisons
LIST_MEMBERS = ("  SmallList<const char *, 2> labels;\n", "  SmallList<double, 2> scales;\n")
BUDGET = "[[budget]]\nmax = 47000\n"
CHARTS = {
    "files": (BINARY,),
    "templates": (BINARY, "-n", "12"),
    "inlines": (BINARY, "-n", "12"),
    "treemap": (BINARY,),
    "change": (BINARY, "--base", "base.size"),
    "savings": ("--suggestions", "suggest.json"),
    "estimates": ("--suggestions", "suggest.json"),
    "flags": ("--flags", "flags.json"),
    "history": ("--history", "history.sqlite"),
}


def run_sizetool(*arguments: object) -> bytes:
    return run_command(
        *SIZETOOL, *arguments, environment={"SIZETOOL_CACHE": os.path.abspath("../cache")}
    ).stdout


def create_commit(subject: str, day: int) -> None:
    """Commit with a fixed author and date, so that the commit hashes in the chart are reproducible."""
    fields = {"NAME": "sizetool", "EMAIL": "sizetool@example.invalid", "DATE": f"2026-03-{day:02}T12:00:00Z"}
    identity = {
        f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in fields.items()
    }
    run_command("git", "add", "CMakeLists.txt", "include", "src")
    run_command("git", "commit", "-qm", subject, environment={"GIT_CONFIG_GLOBAL": os.devnull, **identity})


def build_history() -> None:
    source, header = Path("src/ops.cpp"), Path("include/shapes/ops.h")
    source_text, header_text = source.read_text(), header.read_text()
    if "<int, 24>" not in source_text or "".join(LIST_MEMBERS) not in header_text:
        sys.exit("fixtures/demo has changed; update COMMITS and LIST_MEMBERS in scripts/make_reports.py")
    run_command("git", "init", "-q")
    configure_project(Path.cwd(), "-O2 -g", "-DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld")
    for index, (subject, operation_count, list_count) in enumerate(COMMITS):
        source.write_text(source_text.replace("<int, 24>", f"<int, {operation_count}>"))
        header.write_text(header_text.replace("".join(LIST_MEMBERS), "".join(LIST_MEMBERS[: list_count - 3])))
        build_project(Path.cwd())
        create_commit(subject, day=index + 1)
        run_sizetool("history", "record", BINARY, "--db", "history.sqlite")
        if index == BASE_COMMIT_INDEX:
            run_sizetool("scan", BINARY, "--save", "base.size")


def write_json_results() -> None:
    target = (BINARY, "-p", "build", "--format", "json")
    Path("suggest.json").write_bytes(run_sizetool("suggest", *target, "--all", "-o", "fix.patch"))
    Path("flags.json").write_bytes(run_sizetool("flags", *target, "--patch", "fix.patch"))


def capture_screenshots(page_path: Path, output_directory: Path) -> None:
    with sync_playwright() as playwright:
        page = launch_chromium(playwright).new_page(viewport={"width": 1280, "height": 860})
        page.goto(page_path.as_uri())
        page.wait_for_selector("#treemap[data-node]")
        page.screenshot(path=output_directory / "page.png")
        page.click("#view-suggestions")
        page.click("#open-0")
        page.click("#theme")
        page.wait_for_selector("[data-theme=dark] .diff")
        page.screenshot(path=output_directory / "page-suggestions.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", nargs="?", type=Path, default=REPOSITORY / "reports")
    output_directory = parser.parse_args().output_directory.resolve()
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.chdir(shutil.copytree(DEMO_DIRECTORY, Path(temporary_directory, "shapes")))
        Path("sizetool.toml").write_text(BUDGET)
        build_history()
        write_json_results()
        for name, arguments in CHARTS.items():
            run_sizetool("report", *arguments, "--chart", name, "-o", output_directory / f"{name}.png")
        run_sizetool("report", BINARY, "-o", output_directory / "files.svg")
        options = [
            argument for name in ("change", "savings", "flags", "history") for argument in CHARTS[name][-2:]
        ]
        run_sizetool("report", BINARY, *options, "--with-source", "-o", output_directory / "page.html")
    capture_screenshots(output_directory / "page.html", output_directory)
    for image_path in output_directory.glob("*.png"):  # a 256-colour palette reduces the size to a third
        Image.open(image_path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
            image_path, optimize=True
        )


if __name__ == "__main__":
    main()
