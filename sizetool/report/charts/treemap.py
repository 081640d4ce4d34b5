"""A treemap of directories and their files."""

import re
from dataclasses import dataclass

import squarify
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from rich.cells import chop_cells

from sizetool.analysis.grouping.row_limits import format_remainder_name
from sizetool.analysis.hierarchy.tree import TreemapNodeKind, TreemapTree
from sizetool.report.charts import style
from sizetool.report.charts.labels import format_size_label, shorten_label
from sizetool.support.percentages import compute_percent

# Inches, which are also the data units of the axes.
_WIDTH, _HEIGHT, _HEADING_HEIGHT, _GAP = 11.0, 6.6, 0.2, 0.035
_MIN_TILE_AREA = 0.02  # square inches: smaller tiles are merged into one
_MIN_LABELLED_AREA = 0.12
_FONT_SIZE = 7.5
_CHAR_WIDTH = style.CHAR_WIDTH * _FONT_SIZE / style.FONT_SIZE
_COLOURS = (style.SKY, style.ORANGE, style.GREEN, style.PINK, style.BLUE, style.YELLOW, style.RED)


@dataclass(frozen=True)
class _Box:
    x: float
    y: float
    dx: float
    dy: float


def draw_treemap_chart(tree: TreemapTree) -> Figure:
    subtitle = f"{tree.sizes[0, 0]:,} bytes of text and data. Area is size; grey has no source file."
    figure, axes = style.create_figure(
        f"{tree.name[0]}: size by directory", subtitle, (_WIDTH, _HEIGHT), 0, 0, bottom_margin=style.MARGIN
    )
    axes.set(xlim=(0, _WIDTH), ylim=(_HEIGHT, 0))
    axes.set_axis_off()
    renderer = _TreemapRenderer(axes, tree)
    renderer.draw_children(0, _Box(0, 0, _WIDTH, _HEIGHT), None)
    axes.add_collection(PatchCollection(renderer.tiles, match_original=True))
    return figure


class _TreemapRenderer:
    def __init__(self, axes: Axes, tree: TreemapTree) -> None:
        self.axes, self.tree = axes, tree
        self.family = style.list_font_families("monospace")
        self.tiles: list[Rectangle] = []
        self.colour_count = 0

    def draw_children(self, directory: int, box: _Box, colour: str | None) -> None:
        node_sizes = self.tree.sizes[:, 0]
        min_size = _MIN_TILE_AREA * node_sizes[directory] / (box.dx * box.dy)
        children = [child for child in self.tree.list_children(directory) if node_sizes[child]]
        large_children = [child for child in children if node_sizes[child] >= min_size]
        small_children = children[len(large_children) :]
        sizes = [
            *node_sizes[large_children].tolist(),
            *([int(node_sizes[small_children].sum())] if small_children else []),
        ]
        if not sizes:
            return
        rectangles = squarify.squarify(
            squarify.normalize_sizes(sizes, box.dx, box.dy), box.x, box.y, box.dx, box.dy
        )
        for child, rectangle in zip(large_children, rectangles, strict=False):
            self._draw_node(child, _Box(**rectangle), colour)
        if small_children:
            self._draw_leaf(
                _Box(**rectangles[-1]),
                format_remainder_name(len(small_children)),
                sizes[-1],
                colour or style.GREY,
            )

    def _draw_node(self, node: int, box: _Box, colour: str | None) -> None:
        name, size = self.tree.name[node], self.tree.sizes.item(node, 0)
        is_directory = self.tree.kind.item(node) == TreemapNodeKind.DIRECTORY
        if name.startswith("["):
            colour = style.GREY
        elif is_directory and (
            colour is None or self.tree.sizes[self.tree.parent[node], 0] > self._half_total_size
        ):
            # Subdirectories of a dominant directory get new colours, or most tiles would share one.
            self.colour_count += 1
            colour = _COLOURS[1 + (self.colour_count - 1) % (len(_COLOURS) - 1)]
        colour = colour or _COLOURS[0]
        if (
            not is_directory
            or box.dx < 0.7
            or box.dy < 3 * _HEADING_HEIGHT
            or not self._has_labelled_child(node, box)
        ):
            self._draw_leaf(
                box, f"{name}/" if is_directory and not name.endswith("]") else name, size, colour
            )
            return
        self._add_tile(box, colour, 0.25)
        size_suffix = f"  {format_size_label(size)}, {compute_percent(size, self.tree.sizes[0, 0]):.1f}%"
        max_chars = self._compute_max_chars(box)
        label = (
            name + size_suffix
            if len(name + size_suffix) <= max_chars
            else shorten_label(name, max_chars, head_ratio=0)
        )
        self._draw_label(box, label, "bold")
        inner_box = _Box(
            box.x + _GAP, box.y + _HEADING_HEIGHT, box.dx - 2 * _GAP, box.dy - _HEADING_HEIGHT - _GAP
        )
        self.draw_children(node, inner_box, colour)

    def _has_labelled_child(self, directory: int, box: _Box) -> bool:
        """Return whether the largest child of `directory` would be large enough for a label."""
        max_child_size = self.tree.sizes.item(self.tree.list_children(directory)[0], 0)
        return bool(
            box.dx * box.dy * max_child_size > _MIN_LABELLED_AREA * self.tree.sizes.item(directory, 0)
        )

    @property
    def _half_total_size(self) -> float:
        return float(self.tree.sizes[0, 0] / 2)

    def _draw_leaf(self, box: _Box, name: str, size: int, colour: str) -> None:
        self._add_tile(box, colour, 0.55)
        max_chars = self._compute_max_chars(box)
        if max_chars >= min(len(name), 7) and box.dy > 0.19:
            size_text = format_size_label(size)
            size_line = f"\n{size_text}" if box.dy > 0.33 and len(size_text) <= max_chars else ""
            max_lines = max(1, min(3, int(box.dy / 0.15) - 1)) if max_chars >= 9 else 1
            label = shorten_label(name, max_chars * max_lines, head_ratio=0.6)
            lines = re.findall(rf".{{1,{max_chars}}}(?:$|(?<=[-_/ ])|(?=\.))|.{{1,{max_chars}}}", label)
            text = "\n".join(
                lines if len(lines) <= max_lines and label.isascii() else chop_cells(label, max_chars)
            )
            self._draw_label(box, text + size_line, "normal")

    def _compute_max_chars(self, box: _Box) -> int:
        return int((box.dx - 2.5 * _GAP) / _CHAR_WIDTH)

    def _add_tile(self, box: _Box, colour: str, opacity: float) -> None:
        red, green, blue = (1 - opacity * (1 - channel) for channel in to_rgb(colour))
        self.tiles.append(
            Rectangle((box.x, box.y), box.dx, box.dy, facecolor=(red, green, blue), edgecolor="white", lw=1)
        )

    def _draw_label(self, box: _Box, text: str, weight: str) -> None:
        x, y = box.x + 1.5 * _GAP, box.y + 1.4 * _GAP
        self.axes.text(x, y, text, va="top", size=_FONT_SIZE, family=self.family, weight=weight)
