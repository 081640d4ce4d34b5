"""A source definition with its inlined copies, as the debug info describes it."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class InlinedCall:
    """A source location at which a definition was inlined."""

    path: str
    line: int
    column: int
    caller: str  # the name of the definition that contains the call
    copy_count: int
    size: int  # inclusive bytes of those copies


@dataclass(frozen=True)
class SourceFunction:
    """A definition, with its location from the debug info."""

    name: str
    path: str
    line: int


@dataclass(frozen=True, eq=False)
class CallFrame:
    """One frame of an inline chain. Chains share their outer frames, which compare by identity."""

    path: str  # of the call
    line: int
    column: int
    caller: SourceFunction
    outer: CallFrame | None  # the call at which `caller` was inlined; None if it is out of line
    section: str = ""  # the output section of an out-of-line `caller`, unless it is the main code section

    def iter_frames(self) -> Iterator[CallFrame]:
        """This frame, then each enclosing one."""
        frame: CallFrame | None = self
        while frame:
            yield frame
            frame = frame.outer


@dataclass(frozen=True)
class InlinedDefinition:
    """A source definition that has inlined copies in the binary."""

    name: str
    path: str  # absolute and resolved
    line: int  # of its name; for an implicit member, of its class
    symbols: tuple[str, ...]  # of its instantiations
    mean_size: int  # mean inclusive bytes of a copy
    calls: tuple[InlinedCall, ...]
    units: tuple[str, ...]  # the sources of the units that inline it
    chains: tuple[CallFrame, ...] = ()  # the innermost frame of each distinct inline chain
    callees: tuple[SourceFunction, ...] = ()  # the definitions inlined into it, at any depth
    emitting_units: tuple[str, ...] = ()  # the sources of the units with an out-of-line copy
