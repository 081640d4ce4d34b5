"""The kinds of growth. Each is a definition whose size is proportional to its element count."""

import random
import string
from collections.abc import Callable
from dataclasses import dataclass

NOINLINE = "__attribute__((noinline))"
STATEMENT_SIZE = 12  # a lower bound: a move, a shift, an xor and a multiplication by a 32-bit constant
STRING_SIZE = 40  # with the NUL; a multiple of gcc's alignment of strings
TEMPLATE_STATEMENT_COUNT = 8


@dataclass(frozen=True)
class Construct:
    """`format_definition` and `format_use` take the name and the element count; the first also an RNG."""

    name: str  # of the function or variable
    section: str
    element_size: int  # a lower bound of the bytes that one element adds to `section`
    max_element_count: int
    format_definition: Callable[[str, int, random.Random], str]
    format_use: Callable[[str, int], str]  # statements that update `value`
    is_ram: bool = False


def format_statements(count, rng, addend=""):
    return "".join(
        f"  value = (value ^ value >> {rng.randrange(3, 16)}) * "
        f"({rng.randrange(2**29 + 1, 2**30, 2)}u{addend});\n"
        for _ in range(count)
    )


def generate_strings(count, rng):
    return [f'"{"".join(rng.choices(string.ascii_letters, k=STRING_SIZE - 1))}"' for _ in range(count)]


def format_function(name, count, rng):
    return (
        f"{NOINLINE} unsigned {name}(unsigned value) {{\n{format_statements(count, rng)}  return value;\n}}"
    )


def format_inlined_function(name, count, rng):
    return format_function(name, count, rng).replace(NOINLINE, "inline __attribute__((always_inline))")


def format_string_function(name, count, rng):
    stores = "".join(f"  text_sink = {literal};\n" for literal in generate_strings(count, rng))
    return f"{NOINLINE} unsigned {name}(unsigned value) {{\n{stores}  return value + 1;\n}}"


def format_switch_function(name, count, rng):
    cases = "".join(
        f"  case {index}: return {literal};\n" for index, literal in enumerate(generate_strings(count, rng))
    )
    return (
        f"{NOINLINE} const char *{name}(unsigned value) {{\n  switch (value) {{\n{cases}  }}\n  return 0;\n}}"
    )


def format_string_table(name, count, rng):
    return f"const char *const {name}[] = {{{', '.join(generate_strings(count, rng))}}};"


def format_function_table(name, count, rng):
    # LTO merges equal tables, and growth in one would then add bytes to the other's directory too.
    unique_entry = f"(unsigned (*)(unsigned)){rng.getrandbits(31)}"
    entries = ", ".join(rng.choice(("increment", "decrement")) for _ in range(count - 3))
    return f"unsigned (*const {name}[])(unsigned) = {{{unique_entry}, increment, decrement, {entries}}};"


def format_integers(count, rng):
    return ", ".join(f"{rng.getrandbits(32)}u" for _ in range(count))


def format_constant_table(name, count, rng):
    return f"const unsigned {name}[] = {{{format_integers(count, rng)}}};"


def format_initialized_array(name, count, rng):
    return f"unsigned {name}[] = {{{format_integers(count, rng)}}};"


def format_zeroed_array(name, count, rng):
    return f"unsigned {name}[{count}];"


def format_template(name, count, rng):
    statements = format_statements(TEMPLATE_STATEMENT_COUNT, rng, " + 2 * N")
    return f"{NOINLINE} unsigned {name}(unsigned value) {{\n{statements}  return value;\n}}"


def format_call(name, count):
    return f"value = {name}(value);"


def format_string_call(name, count):
    return f"text_sink = {name}(value);"


def format_string_lookup(name, count):
    return f"text_sink = {name}[value % {count}];"


def format_indirect_call(name, count):
    return f"value = {name}[value % {count}](value);"


def format_lookup(name, count):
    return f"value += {name}[value % {count}];"


def format_update(name, count):
    return f"{name}[value % {count}] += value; value += {name}[(value >> 4) % {count}];"


def format_instantiations(name, count):
    return " ".join(f"value = {name}<{index}>(value);" for index in range(count))


CONSTRUCTS = {
    "code": Construct("mix", ".text", STATEMENT_SIZE, 150, format_function, format_call),
    "inlined code": Construct("fold", ".text", STATEMENT_SIZE, 150, format_inlined_function, format_call),
    "string literals": Construct(
        "announce", ".rodata", STRING_SIZE, 100, format_string_function, format_call
    ),
    "switch strings": Construct(
        "describe", ".rodata", STRING_SIZE, 100, format_switch_function, format_string_call
    ),
    "string table": Construct(
        "names", ".rodata", STRING_SIZE, 200, format_string_table, format_string_lookup
    ),
    # Without -fPIC or -fPIE, this table is in .rodata.
    "function table": Construct(
        "handlers", ".data.rel.ro", 8, 500, format_function_table, format_indirect_call
    ),
    "constant table": Construct("weights", ".rodata", 4, 4000, format_constant_table, format_lookup),
    ".data": Construct("state", ".data", 4, 4000, format_initialized_array, format_update, is_ram=True),
    ".bss": Construct("buffer", ".bss", 4, 250_000, format_zeroed_array, format_update, is_ram=True),
    "instantiations": Construct(
        "scale",
        ".text",
        TEMPLATE_STATEMENT_COUNT * STATEMENT_SIZE,
        20,
        format_template,
        format_instantiations,
    ),
}
