"""Times `sizetool report` on a snapshot: writing the page and the charts, and using the page in Chromium."""

import argparse
import os
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from benchmarks.options import add_run_count
from benchmarks.processes import SIZETOOL, Cost, compile_bytecode, compute_median_cost, run_command
from tests.support.browser import launch_chromium

# The name of an interaction, the script that starts it, and the selector that matches when it is complete.
INTERACTIONS = (
    ("zoom", "document.querySelector('#table a').click()", "#treemap:not([data-node='0'])"),
    ("search all symbols", "location.hash = 'view=symbols&q=vector'", "#count:has-text(' of ')"),
    ("sort all symbols", "location.hash = 'view=symbols&sort=symbol'", "th[aria-sort]"),
)


def measure_interactions(browser: Browser, page_path: Path) -> dict[str, Cost]:
    """Return the wall time of each interaction, and the CPU time of the page's process."""
    page = browser.new_page(viewport={"width": 1400, "height": 950}, offline=True)
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")

    def read_clocks() -> Cost:
        metrics = {
            metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]
        }
        return Cost(time.perf_counter(), metrics["ProcessTime"])

    def measure_until(selector: str, start: Cost) -> Cost:
        page.wait_for_selector(selector, state="attached")
        end = read_clocks()
        return Cost(end.wall_seconds - start.wall_seconds, end.cpu_seconds - start.cpu_seconds)

    start = read_clocks()
    page.goto(page_path.as_uri(), wait_until="commit")
    costs = {"open, until the treemap is drawn": measure_until("#treemap[data-node]", start)}
    for name, script, selector in INTERACTIONS:
        start = read_clocks()
        page.evaluate(script)
        costs[name] = measure_until(selector, start)
    page.close()
    return costs


def print_median(name: str, costs: list[Cost], details: str = "") -> None:
    cost = compute_median_cost(costs)
    print(f"{name:34} {cost.wall_seconds:6.2f} s {cost.cpu_seconds:6.2f} s of CPU  {details}", flush=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("snapshot", metavar="SNAPSHOT", help="from `sizetool scan BINARY --save`")
    add_run_count(parser, default=5)


def run_benchmark(arguments: argparse.Namespace) -> None:
    compile_bytecode()
    print(f"Medians of {arguments.runs} runs; {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    options_by_file = {
        "page.html": [],
        "page-with-base.html": ["--base", arguments.snapshot],
        **{f"{chart}.png": ["--chart", chart] for chart in ("files", "templates", "inlines", "treemap")},
    }
    with tempfile.TemporaryDirectory() as directory:
        for name, options in options_by_file.items():
            output_path = Path(directory, name)
            command = (*SIZETOOL, "report", arguments.snapshot, *options, "-o", output_path)
            costs = [run_command(*command).cost for _ in range(arguments.runs)]
            peak_megabytes = max(cost.peak_bytes for cost in costs) / 1e6
            print_median(
                name, costs, f"{peak_megabytes:,.0f} MB of memory, {output_path.stat().st_size:,} bytes"
            )
        with sync_playwright() as playwright:
            browser = launch_chromium(playwright)
            runs = [
                measure_interactions(browser, Path(directory, "page.html")) for _ in range(arguments.runs)
            ]
    for name in runs[0]:
        print_median(name, [run[name] for run in runs])
