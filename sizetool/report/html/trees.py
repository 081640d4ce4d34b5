"""The trees that the page's treemap can show."""

from typing import Any

import numpy as np

from sizetool.analysis.hierarchy.hierarchy_levels import (
    CHURN,
    DELTA,
    SIZE,
    build_diff_hierarchy_levels,
    build_hierarchy_levels,
)
from sizetool.analysis.hierarchy.tree import build_tree
from sizetool.report.contents import ReportContents
from sizetool.report.html.tables import PageStringTable

_FILE_TREE_NOTE = (
    "Directory, file, template, instantiation. Inlined code counts for the file that it was written in, "
    "under the function that it was inlined into."
)
_FUNCTION_TREE_NOTE = (
    "Directory, file, template, instantiation. Each function is whole, in the file that defines it."
)
_CHANGE_TREE_NOTE = (
    "Only what changed. Area is growth and shrinkage together, so what was removed has a tile too."
)


def build_tree_documents(contents: ReportContents, strings: PageStringTable) -> list[dict[str, Any]]:
    def build_document(key: str, quantity: str = "size") -> dict[str, Any]:
        comparison = contents.comparison if quantity == "size" else None
        levels = (
            build_diff_hierarchy_levels(comparison, key)
            if comparison
            else build_hierarchy_levels(contents.snapshot, key, quantity)
        )
        tree = build_tree(contents.title, levels, contents.redact)
        columns = {"size": SIZE, "delta": DELTA, "moved": CHURN} if comparison else {"size": SIZE}
        return {
            "quantity": "RAM" if quantity == "ram" else "flash" if contents.is_firmware else "size",
            "steps": np.diff(tree.parent, prepend=0).tolist(),
            "kind": tree.kind.tolist(),
            "name": strings.intern_texts(tree.name),
            **{name: tree.sizes[:, column].tolist() for name, column in columns.items()},
        }

    trees = [
        {
            "id": "file",
            "title": "Inlined code where it was written",
            "note": _FILE_TREE_NOTE,
            **build_document("file"),
        },
        {
            "id": "function",
            "title": "Whole functions",
            "note": _FUNCTION_TREE_NOTE,
            **build_document("function-file"),
        },
    ]
    if contents.comparison:  # reuses the nodes of the first tree, with `moved` as the area
        trees.append(
            {"id": "change", "title": "Only what changed", "note": _CHANGE_TREE_NOTE, "like": "file"}
        )
        del trees[1]["moved"]
    if contents.is_firmware:
        trees.append(
            {
                "id": "ram",
                "title": "RAM",
                "note": _FUNCTION_TREE_NOTE,
                **build_document("function-file", "ram"),
            }
        )
    return trees
