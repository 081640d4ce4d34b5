"""The JSON schema of `explain` on an .mlir file. Field names are public, as keys and as attributes."""

from enum import StrEnum

from msgspec import Struct


class NotInlinedCause(StrEnum):
    CALL_MARKED = "no-inline-call"
    FUNCTION_MARKED = "no-inline-function"
    NO_BODY = "no-body"
    RECURSION = "recursion"
    BLOCKS = "several-blocks"
    AFFINE = "affine"
    DEAD = "dead"
    OTHER = "other"


class MlirCallOutcome(Struct, frozen=True):
    line: int
    column: int
    caller: str
    in_loop: bool  # of its own function, or of any caller
    inlined: bool  # by mlir-opt
    cause: NotInlinedCause | None
    reason: str
    copies: int | None  # in the object, if there is one, whether mlir-opt or LLVM inlined them
    inclusive: int | None
    remedy: str  # empty unless it was tried, and inlined this call


class MlirRemedy(Struct, frozen=True):
    """All the calls' remedies, as they were tried together."""

    patched: bool  # whether it needs the patch
    command: str
    size: int | None


class MlirExplanation(Struct, frozen=True):
    function: str
    path: str
    line: int
    size: int | None  # of the object; None if the pipeline does not produce one
    calls: tuple[MlirCallOutcome, ...]
    remedy: MlirRemedy | None
    patch: bytes  # the remedy's edits, and those that flatten nested modules
    root: str  # the directory to apply it in
