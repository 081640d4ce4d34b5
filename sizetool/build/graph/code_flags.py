"""Selects the flags of a build that a report publishes."""

import re

from sizetool.build.discovery.steps import LinkStep
from sizetool.build.graph.build_graph import BuildGraph
from sizetool.snapshot.flag_redaction import is_public_flag, redact_flags

_NON_CODE_FLAG = re.compile(r"-(?:g|Xclang)")


def list_code_flags(graph: BuildGraph) -> tuple[str, ...]:
    """The code generation flags that all units share, then the link flags that affect size."""
    first, *others = (step.options for step in graph.compile_steps)
    shared = (o for o in first if not _NON_CODE_FLAG.match(o[0]) and all(o in other for other in others))
    link = graph.steps[graph.binary]
    assert isinstance(link, LinkStep)
    link_flags = (w for w, _ in link.words if re.match(r"-fuse-ld=|--gc-sections|--icf|-static|-flto", w))
    flags = redact_flags(word for option in shared for word in option)
    return tuple(dict.fromkeys([*filter(is_public_flag, flags), *link_flags]))
