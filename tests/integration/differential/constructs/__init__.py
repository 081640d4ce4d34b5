"""Every construct that the generator can choose, by family."""

from tests.integration.differential.constructs import (
    calls,
    cold_blocks,
    frames,
    macros,
    special_members,
    statics,
)

FAMILIES = (
    cold_blocks.variables,
    cold_blocks.references,
    cold_blocks.exceptions,
    macros.conditional_macros,
    macros.function_names,
    statics.initializers,
    frames.frame_builtins,
    frames.caller_attributes,
    special_members.implicit_members,
    calls.level_checks,
    calls.whole_functions,
)
