"""Invariants that must hold for every accepted input."""

import json

import numpy as np

from sizetool.analysis.comparison.diff import SnapshotComparison
from sizetool.analysis.grouping.keys import GROUPING_KEYS
from sizetool.analysis.grouping.query import make_query
from sizetool.analysis.grouping.views import build_view
from sizetool.report.html import render
from sizetool.report.tables.diff import create_diff_table
from sizetool.report.tables.scan import create_scan_table
from sizetool.report.tables.table import to_text
from sizetool.results.codec import encode_document
from sizetool.results.schemas.diff import build_diff_document
from sizetool.results.schemas.scan import build_scan_document
from tests.support.dwarf_samples import count_covered_bytes
from tests.support.scan_assertions import assert_sums

ALL_KEYS = [*GROUPING_KEYS, "member,file,template,inline"]


def assert_view_sums(snapshot, keys):
    for key in keys:
        result = build_view(snapshot, make_query(key, waste=True))
        assert_sums(result.whole, result.rows)
        json.dumps(encode_document(build_scan_document(result)), allow_nan=False)
        to_text(create_scan_table(build_view(snapshot, make_query(key), 3)), 100).encode()


def assert_diff_sums(old, new, keys):
    comparison = SnapshotComparison(old, new)
    for query in (None, *(make_query(key) for key in keys if key in GROUPING_KEYS)):
        result = comparison.build_diff(query)
        assert sum(row.delta for row in result.rows) == result.total.delta, query
        json.dumps(encode_document(build_diff_document(result)), allow_nan=False)
        to_text(create_diff_table(result), 100).encode()


def assert_page_renders(contents):
    render.render_page(contents, {}, with_source=True).encode()


def disable_plotly_bundle():
    """Compressing plotly.js takes most of the time to render a page, and no input affects it."""
    render._read_plotly_script = lambda: b""


def assert_debug_info_consistent(info):
    """Assert that the sizes and indices of the DebugInfo `info` are consistent."""
    tree = info.inlines
    assert (
        count_covered_bytes(info.node_ranges) == tree.exclusive.sum() == tree.inclusive[tree.parent < 0].sum()
    )
    count_covered_bytes(info.lines), count_covered_bytes(info.unit_ranges)
    assert (tree.parent < np.arange(len(tree.parent))).all()
    files = (tree.file, tree.call_file, info.lines.file, info.declarations.file)
    for column, table in [
        (tree.function, tree.symbol),
        (tree.definition, tree.name),
        (tree.unit, info.units),
        (info.unit_ranges.row, info.units),
        *((column, info.files) for column in files),
    ]:
        assert (column < len(table)).all()
    assert all(isinstance(name, str) for name in [*tree.name, *tree.symbol])
