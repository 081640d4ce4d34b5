"""The JSON codec produces the same output as the standard library, and validates its input."""

import json
import os

import msgspec
import numpy as np
import pytest

from sizetool.results.codec import decode_json, encode_document, encode_json


class Edit(msgspec.Struct, frozen=True):
    path: str
    patch: bytes
    lines: tuple[int, ...] = ()


class Edits(msgspec.Struct, frozen=True):
    edits: tuple[Edit, ...]
    by_name: dict[str, Edit]
    best: Edit | None


EDIT = Edit(os.fsdecode(b"caf\xe9.h"), b"+\xff \xc3\xa9\n", (1, 2))
DOCUMENT = {"path": "caf\udce9.h", "patch": "+\udcff é\n", "lines": [1, 2]}


def test_record_encodes_as_the_standard_library_encodes_its_fields():
    assert encode_document(EDIT) == DOCUMENT
    assert encode_json(EDIT) == json.dumps(DOCUMENT)
    assert encode_json(EDIT, indent=2) == json.dumps(DOCUMENT, indent=2)
    assert encode_json({"ratio": np.float64(1e-7)}) == '{"ratio": 1e-07}'


def test_long_list_is_not_indented():
    assert "\n" in encode_json({"rows": [0] * 1000}, indent=2)
    assert "\n" not in encode_json({"rows": [0] * 1001}, indent=2)


@pytest.mark.parametrize("best", [EDIT, None])
def test_nested_bytes_and_surrogates_round_trip(best):
    record = (Edits((EDIT,), {EDIT.path: EDIT}, best), "key")
    assert decode_json(encode_json(record).encode(), tuple[Edits, str]) == record


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\xff{", "decode"),
        ('{"path": "a"}', "missing required field `patch`"),
        ('{"path": "a", "patch": 1}', r"\$\.patch"),
        ('{"path": "a", "patch": "\\ud800"}', "surrogates"),
        pytest.param("[" * 1_000_000, "nested", id="deep"),
    ],
)
def test_invalid_input_raises_value_error(data, message):
    with pytest.raises(ValueError, match=message):
        decode_json(data, Edit)
