"""The JSON schema of `explain`. Field names are public, as keys and as attributes."""

from msgspec import Struct

from sizetool.support.percentages import compute_percent


class ExplainedLine(Struct, frozen=True):
    line: int  # 0 for the bytes that map to no line of the definition
    inlined: int  # bytes in all inlined copies, including the callees inlined at this line
    out_of_line: int
    text: str = ""


class ExplainedDefinition(Struct, frozen=True):
    name: str
    path: str
    line: int
    sites: int
    inclusive: int
    bodies: int  # copies that are out of line
    out_of_line: int  # their bytes
    source: tuple[ExplainedLine, ...]


class ExplainedSite(Struct, frozen=True):
    """A call in the source. It has many copies if it is in a template, or in a caller that is inlined."""

    path: str
    line: int
    caller: str
    copies: int
    size: int


class ExplainedChain(Struct, frozen=True):
    functions: tuple[str, ...]  # from the out-of-line function down to the direct caller
    copies: int
    size: int


class ExplainedRemark(Struct, frozen=True):
    """Equivalent inlining decisions for the calls on one line."""

    path: str
    line: int
    caller: str
    calls: int
    inlined: bool
    reason: str
    cost: tuple[int, int] | None  # the minimum and the maximum
    threshold: tuple[int, int] | None


class Explanation(Struct, frozen=True):
    function: str
    size: int  # of the binary
    inclusive: int = 0
    definitions: tuple[ExplainedDefinition, ...] = ()  # overloads share a name
    sites: tuple[ExplainedSite, ...] = ()
    chains: tuple[ExplainedChain, ...] = ()
    remarks: tuple[ExplainedRemark, ...] | None = None  # None without a build
    notes: tuple[str, ...] = ()

    def percent(self, size: int) -> float:
        return compute_percent(size, self.size)
