"""Mutators for binary fields, text and JSON values. `rng` is their only source of randomness."""

import copy
import json
import re

BOUNDARY_NUMBERS = [
    0,
    1,
    2,
    -1,
    -2,
    255,
    *(2**bits + step for bits in (7, 15, 16, 31, 32, 47, 63) for step in (-1, 0)),
]
BOUNDARY_STRINGS = [
    "",
    " ",
    "\0",
    "\ud800",
    "\udc80",
    "\n",
    "/",
    "..",
    "/dev/zero",
    "é日",
    "$\\x{$",
    "<",
    "a" * 5000,
]
BOUNDARY_VALUES = [
    *BOUNDARY_NUMBERS,
    *BOUNDARY_STRINGS,
    2**64,
    10**400,
    0.5,
    1e308,
    float("inf"),
    float("nan"),
    None,
    True,
    [],
    {},
    [[]],
]
_PUNCTUATION = [bytes([sign]) for sign in b"\0\xff\r\n\t \"'\\()[]{}<>*.,:;=@#$%-+_/0"]
_TOKEN = re.compile(rb"0x[0-9a-f]+|\d+|[A-Za-z_]+|.", re.DOTALL)


def choose_repetitions(rng):
    return range(rng.choice((1, 1, 1, 2, 3, 8)))


def mutate_fields(data, rng, regions, byte_order="little"):
    """Overwrite bytes within `regions`, a list of (start, size). Occasionally also truncate `data`."""
    data = bytearray(data)
    start, size = rng.choice(regions)
    for _ in choose_repetitions(rng):
        if rng.random() < 0.2:
            start, size = rng.choice(regions)
        width = rng.choice((1, 1, 1, 2, 4, 4, 8))
        offset, other_offset = (start + rng.randrange(size) // width * width for _ in range(2))
        old_value, other_value = (
            int.from_bytes(data[each : each + width], byte_order) for each in (offset, other_offset)
        )
        flipped, incremented = old_value ^ 1 << rng.randrange(8 * width), old_value + rng.randint(-9, 9)
        value = rng.choice(
            (
                rng.choice(BOUNDARY_NUMBERS),
                rng.getrandbits(64),
                rng.randrange(48),
                flipped,
                incremented,
                other_value,
            )
        )
        field = (value % 256**width).to_bytes(width, byte_order) * rng.choice([1] * 15 + [40])
        write_size = min(len(field), start + size - offset)
        data[offset : offset + write_size] = field[:write_size]
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.01 else data)


def mutate_text(data, rng, words=()):
    """Drop, swap and repeat tokens or lines. A long repeat finds deep recursion and quadratic patterns."""
    for _ in choose_repetitions(rng):
        tokens = (data.splitlines(keepends=True) if rng.random() < 0.3 else _TOKEN.findall(data)) or [b""]
        start = rng.randrange(len(tokens))
        end = start + rng.choice((0, 1, 1, 1, 2, 5))
        match rng.choices(
            ("drop", "copy", "punctuation", "word", "number", "repeat", "truncate"), (4, 5, 4, 5, 5, 2, 1)
        ):
            case ["drop"]:
                replacement = b""
            case ["copy"]:
                replacement = rng.choice(tokens)
            case ["punctuation"]:
                replacement = rng.choice(_PUNCTUATION)
            case ["word"]:
                replacement = rng.choice(words or tokens)
            case ["number"]:
                number_indices = [index for index, token in enumerate(tokens) if token[:1].isdigit()]
                start = rng.choice(number_indices or [start])
                replacement, end = (
                    rng.choice((b"%d", b"%x")) % rng.choice([*BOUNDARY_NUMBERS, 2**64, 10**400]),
                    start + 1,
                )
            case ["repeat"]:
                token = b"".join(tokens[start:end]) or rng.choice([*_PUNCTUATION, *words])
                replacement = token * (rng.choice((10, 100, 100, 5000, 60_000)) // (len(token) + 1) + 2)
            case _:
                replacement, end = b"", len(tokens)
        data = b"".join([*tokens[:start], replacement, *tokens[end:]])
    return data


def mutate_value(value, rng):
    """Return a copy of the JSON `value` with one element replaced, deleted or duplicated."""
    root = [copy.deepcopy(value)]
    slots = list(_iter_slots(root))
    container, key = rng.choice(slots)
    kind = rng.choice(("any", "same type", "same type", "other", "drop", "duplicate"))
    if kind == "drop" and container is not root:
        del container[key]
    elif kind == "duplicate" and isinstance(container, list):
        container.insert(key, container[key])
    elif kind == "other":
        other_container, other_key = rng.choice(slots)
        container[key] = copy.deepcopy(other_container[other_key])
    else:
        same_type_values = [
            each for each in BOUNDARY_VALUES if kind == "same type" and type(each) is type(container[key])
        ]
        container[key] = copy.deepcopy(rng.choice(same_type_values or BOUNDARY_VALUES))
    return root[0]


def _iter_slots(container):
    for key, value in container.items() if isinstance(container, dict) else enumerate(container):
        yield container, key
        if isinstance(value, dict | list):
            yield from _iter_slots(value)


def mutate_json(data, rng, words=()):
    if rng.random() < 0.4:
        return mutate_text(data, rng, words)
    value = json.loads(data)
    for _ in range(rng.choice((1, 1, 2))):
        value = mutate_value(value, rng)
    return json.dumps(value).encode()
