"""The hierarchy that a treemap draws: directories, then one level for each key of a grouping."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from sizetool.analysis.comparison.matching import sum_by_index
from sizetool.analysis.grouping.row_limits import MAX_PAGE_ROWS, format_remainder_name, mark_leading_rows
from sizetool.analysis.hierarchy.hierarchy_levels import HierarchyLevel
from sizetool.snapshot.tables import Int64Array

_SECTIONS_NAME = "[sections]"
_UNKNOWN_FILE_NAME = "[unknown file]"


class TreemapNodeKind(IntEnum):
    DIRECTORY = 0
    FILE = 1
    TEMPLATE = 2
    INSTANTIATION = 3
    REMAINDER = 4


@dataclass(frozen=True)
class TreemapTree:
    """Node 0 is the root, a parent comes before its children, and children sum to their parent."""

    parent: Int64Array
    kind: Int64Array
    name: list[str]
    sizes: Int64Array  # as in `HierarchyLevel`

    def list_children(self, node: int) -> list[int]:
        """Largest first."""
        child_indices = np.flatnonzero(self.parent == node)
        return [
            int(child) for child in child_indices[np.argsort(-self.sizes[child_indices, 0], kind="stable")]
        ]


@dataclass
class _Directory:
    subdirectories: dict[str, _Directory] = field(default_factory=dict)
    files: list[tuple[str, int]] = field(default_factory=list)  # a name and a row


def build_tree(
    title: str, levels: Sequence[HierarchyLevel], format_path: Callable[[str], str]
) -> TreemapTree:
    """`levels[0]` has the files, which are displayed with `format_path`. Zero-size rows are omitted."""
    tree, node_of_row = _build_directory_tree(title, levels[0], format_path)
    for level, kind in zip(
        levels[1:], (TreemapNodeKind.TEMPLATE, TreemapNodeKind.INSTANTIATION), strict=False
    ):
        tree, node_of_row = _append_level(tree, node_of_row, level, kind)
    return tree


def _build_directory_tree(
    title: str, files: HierarchyLevel, format_path: Callable[[str], str]
) -> tuple[TreemapTree, Int64Array]:
    root = _Directory()
    for row in np.flatnonzero(files.sizes.any(axis=1)).tolist():
        *components, file_name = _split_path(format_path(files.name[row]))
        directory = root
        for component in components:
            directory = directory.subdirectories.setdefault(component, _Directory())
        directory.files.append((file_name, row))
    # `[no debug info]` is both a row and the directory of the files that only the symbol table names.
    for file_name, row in [each for each in root.files if each[0] in root.subdirectories]:
        root.files.remove((file_name, row))
        root.subdirectories[file_name].files.append((_UNKNOWN_FILE_NAME, row))

    nodes: list[tuple[int, TreemapNodeKind, str]] = []
    node_of_row = np.full(len(files.parent), -1)
    pending = [(-1, title, root)]
    for parent, name, directory in pending:
        # Collapse a chain such as a/b/c into one tile.
        while parent >= 0 and len(directory.subdirectories) == 1 and not directory.files:
            ((component, directory),) = directory.subdirectories.items()
            name = f"{name}/{component}"
        pending += [
            (len(nodes), component, subdirectory)
            for component, subdirectory in directory.subdirectories.items()
        ]
        directory_node = len(nodes)
        nodes.append((parent, TreemapNodeKind.DIRECTORY, name))
        for file_name, row in directory.files:
            node_of_row[row] = len(nodes)
            nodes.append((directory_node, TreemapNodeKind.FILE, file_name))

    parents, kinds, names = zip(*nodes, strict=True)
    sizes = np.zeros((len(nodes), files.sizes.shape[1]), np.int64)
    sizes[node_of_row[node_of_row >= 0]] = files.sizes[node_of_row >= 0]
    for node in range(len(nodes) - 1, 0, -1):
        sizes[parents[node]] += sizes[node]
    return TreemapTree(np.array(parents), np.array(kinds), list(names), sizes), node_of_row


def _split_path(path: str) -> list[str]:
    if path.startswith("[") and path.endswith("]"):
        return [_SECTIONS_NAME, path] if path.startswith("[section ") else [path]
    first_component, *other_components = path.removeprefix("/").split("/")
    return ["/" + first_component if path.startswith("/") else first_component, *other_components]


def _append_level(
    tree: TreemapTree, node_of_parent_row: Int64Array, level: HierarchyLevel, kind: TreemapNodeKind
) -> tuple[TreemapTree, Int64Array]:
    """Return `tree` extended by `level`, and the node index of each row of `level`."""
    parent = node_of_parent_row[level.parent]
    rows = np.flatnonzero((parent >= 0) & level.sizes.any(axis=1))
    is_retained = mark_leading_rows(level.parent[rows], MAX_PAGE_ROWS)
    rows, omitted_rows = rows[is_retained], rows[~is_retained]
    names = [level.name[row] for row in rows.tolist()]

    # Omit a child that repeats its parent, as for `[padding]` or a C function.
    repeats_parent = np.array(
        [name == tree.name[node] for name, node in zip(names, parent[rows], strict=True)], bool
    )
    repeats_parent &= (level.sizes[rows] == tree.sizes[parent[rows]]).all(axis=1)
    rows, names = (
        rows[~repeats_parent],
        [name for name, is_repeat in zip(names, repeats_parent, strict=True) if not is_repeat],
    )

    remainder_parents, group_index, counts = np.unique(
        parent[omitted_rows], return_inverse=True, return_counts=True
    )
    remainder_sizes = np.column_stack(
        [sum_by_index(group_index, column, len(remainder_parents)) for column in level.sizes[omitted_rows].T]
    )
    node_of_row = np.full(len(parent), -1)
    node_of_row[rows] = len(tree.name) + np.arange(len(rows))
    extended_tree = TreemapTree(
        np.concatenate([tree.parent, parent[rows], remainder_parents]),
        np.concatenate(
            [tree.kind, np.full(len(rows), kind), np.full(len(remainder_parents), TreemapNodeKind.REMAINDER)]
        ),
        [*tree.name, *names, *map(format_remainder_name, counts.tolist())],
        np.concatenate([tree.sizes, level.sizes[rows], remainder_sizes]),
    )
    return extended_tree, node_of_row
