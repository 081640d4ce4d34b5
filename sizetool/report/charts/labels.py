"""Shortens paths and C++ names to the width of a chart label."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from rich.cells import cell_len

MAX_LABEL_WIDTH = 64
_SYSTEM_HEADER = re.compile(r"/(?:usr|nix)/(?:.*/)?include/(?:[\w-]+-linux-\w+/)?(?:c\+\+/[^/]+/)?(.+)")


def shorten_label(text: str, width: int = MAX_LABEL_WIDTH, head_ratio: float = 0.4) -> str:
    """Elide the middle of `text`. By default keep more of the end, where similar names differ."""
    label, kept_length = text, width - 1
    while cell_len(label) > width and kept_length >= 0:
        head_length = int(kept_length * head_ratio)
        end = max(head_length, len(text) - kept_length + head_length)
        label = f"{text[:head_length]}…{text[end:]}"
        kept_length -= 1
    return label


def format_path_labels(paths: Sequence[str]) -> list[str]:
    """Format system headers as `<name>`, and strip the common directory from the other paths."""
    headers = [_SYSTEM_HEADER.fullmatch(path) for path in paths]
    project_paths = [
        path for path, header in zip(paths, headers, strict=True) if not header and path[:1] != "["
    ]
    directories = (
        zip(*(path.split("/")[:-1] for path in project_paths), strict=False) if len(project_paths) > 1 else ()
    )
    common_prefix = "".join(
        f"{names[0]}/" for names in takewhile(lambda names: len(set(names)) == 1, directories)
    )
    labels = [
        f"<{header[1]}>" if header else path.removeprefix(common_prefix)
        for path, header in zip(paths, headers, strict=True)
    ]
    labels = [shorten_label(label, head_ratio=0) for label in labels]
    label_counts = Counter(labels)
    return [
        label if label_counts[label] == 1 else shorten_label(path)
        for label, path in zip(labels, paths, strict=True)
    ]


def format_size_label(size: float) -> str:
    """Use three significant digits, and the same decimal units as the axes."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(size) >= scale * 0.9995:
            return f"{size / scale:#.3g}".rstrip(".") + f" {unit}"
    return f"{size:.0f} B"
