"""Shared by all charts: colours, fonts, units, figure layout and serialization."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import EngFormatter, MaxNLocator

# The Okabe-Ito palette, which is distinguishable under each common kind of colour blindness.
BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"),
)
GREY, TEXT_COLOUR, MUTED_COLOUR = "#b4bac2", "#1d2430", "#5b6573"
SERIES_COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW)

FONT_SIZE = 8.5
# Inches for one monospaced character, so that no layout pass is needed.
CHAR_WIDTH = 0.602 * FONT_SIZE / 72
MARGIN = 0.25
_CJK_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
    "PingFang SC",
)
_RC_PARAMS: dict[str, Any] = {
    "text.parse_math": False,
    "text.color": TEXT_COLOUR,
    "font.size": FONT_SIZE,
    "svg.fonttype": "none",
    "svg.hashsalt": "sizetool",
    "pdf.fonttype": 42,
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.labelcolor": MUTED_COLOUR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": MUTED_COLOUR,
    "ytick.color": MUTED_COLOUR,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
}
_REPRODUCIBLE_METADATA: dict[str, dict[str, Any]] = {
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
    "png": {},
}


def list_font_families(generic_family: str) -> list[str]:
    """DejaVu, which matplotlib ships, then an installed font for Chinese, Japanese and Korean."""
    installed = {font.name for font in fontManager.ttflist}
    primary_family = "DejaVu Sans Mono" if generic_family == "monospace" else "DejaVu Sans"
    return [primary_family, *[name for name in _CJK_FONTS if name in installed][:1], generic_family]


@contextmanager
def apply_style() -> Iterator[None]:
    """Ignore the user's matplotlibrc: `text.usetex` would pass symbol names to TeX."""
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    settings = _RC_PARAMS | {"font.family": list_font_families("sans-serif")}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def create_figure(
    title: str,
    subtitle: str,
    plot_size: tuple[float, float],
    left_margin: float,
    right_margin: float,
    legend: Sequence[str] = (),
    bottom_margin: float = 0.6,
) -> tuple[Figure, Axes]:
    """Create a figure with axes of `plot_size` (width, height) and space for `legend`. Units are inches."""
    top_margin = 1.15 if legend else 0.95
    legend_width = sum(len(name) * 0.068 + 0.4 for name in legend)
    width = (
        max(left_margin + plot_size[0] + right_margin, len(title) * 0.108, len(subtitle) * 0.07, legend_width)
        + 2 * MARGIN
    )
    height = top_margin + plot_size[1] + bottom_margin
    figure = Figure((width, height), dpi=130)
    figure.text(MARGIN / width, 1 - 0.36 / height, title, size=13, weight="bold")
    figure.text(MARGIN / width, 1 - 0.6 / height, subtitle, size=9.5, color=MUTED_COLOUR)
    box = (
        (MARGIN + left_margin) / width,
        bottom_margin / height,
        1 - (2 * MARGIN + left_margin + right_margin) / width,
        plot_size[1] / height,
    )
    return figure, figure.add_axes(box)


def add_legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    width, height = figure.get_size_inches()
    corner = (MARGIN / width, 1 - 0.74 / height)
    spacing = {"borderpad": 0, "borderaxespad": 0, "handlelength": 1.2, "columnspacing": 1.6}
    figure.legend(handles, labels, loc="upper left", bbox_to_anchor=corner, ncols=len(labels), **spacing)


def configure_byte_axis(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    axis.set_major_formatter(EngFormatter("B"))
    axis.grid(True)


def render_figure(figure: Figure, format: str) -> bytes:
    """The output is deterministic: it contains no timestamp."""
    buffer = io.BytesIO()
    with apply_style():
        figure.savefig(buffer, format=format, metadata=_REPRODUCIBLE_METADATA[format])
    return buffer.getvalue()
