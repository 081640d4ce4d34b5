"""Maps the line numbers in the debug info of a patched build to the unpatched source."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from sizetool.build.discovery.commands import resolve_path
from sizetool.patch.unified_diff import find_changed_blocks, map_to_original_line
from sizetool.snapshot.inline_tree import InlineTree


def map_to_unpatched_lines(tree: InlineTree, files: Mapping[str, bytes]) -> InlineTree:
    line, call_line = tree.line.copy(), tree.call_line.copy()
    for index, name in enumerate(tree.files):
        if (path := resolve_path("", name)) in files:
            blocks = find_changed_blocks(Path(path).read_bytes(), files[path])
            for lines, mask in ((line, tree.file == index), (call_line, tree.call_file == index)):
                distinct, inverse = np.unique(lines[mask], return_inverse=True)
                originals = [map_to_original_line(blocks, patched) for patched in distinct.tolist()]
                lines[mask] = np.array(originals, np.int32)[inverse]
    return replace(tree, line=line, call_line=call_line)
