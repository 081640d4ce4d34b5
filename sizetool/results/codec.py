"""The shared JSON codec. A record is a msgspec Struct, or any container of records and plain values.

msgspec converts between records and plain values, and the standard library reads and writes the text:
msgspec's JSON functions reject the lone surrogates that represent the bytes of a non-UTF-8 path.
A `bytes` field is text in JSON, decoded as UTF-8 with surrogateescape.
"""

import json
from typing import Any

import msgspec
from msgspec import inspect

from sizetool.support.bounded_read import TOO_DEEP_MESSAGE, parse_json

MAX_INDENTED_LIST_LENGTH = 1000


def encode_document(record: object) -> Any:
    """`record` as plain dicts and lists: the result of parsing `encode_json(record)`."""
    return json.loads(encode_json(record))


def encode_json(record: object, indent: int | None = None) -> str:
    """`indent` does not apply to a record that is a long list, or has one as a field."""
    document = msgspec.to_builtins(record, builtin_types=(bytes,), enc_hook=_convert_numpy_scalar)
    values = document.values() if isinstance(document, dict) else [document]
    if any(isinstance(value, list) and len(value) > MAX_INDENTED_LIST_LENGTH for value in values):
        indent = None
    return json.dumps(document, indent=indent, default=_decode_bytes)


def decode_json[T](data: bytes | str, schema: type[T]) -> T:
    """Raises only ValueError, whose message names the field that does not match `schema`."""
    try:
        document = _restore_bytes(parse_json(data), inspect.type_info(schema))
        return msgspec.convert(document, schema, builtin_types=(bytes,))
    except RecursionError:
        raise ValueError(TOO_DEEP_MESSAGE) from None


def _convert_numpy_scalar(value: object) -> float | str:
    """numpy.float64 and numpy.str_ subclass built-in types, and msgspec encodes only the exact types."""
    if not isinstance(value, float | str):
        raise TypeError(f"a {type(value).__name__} cannot be encoded as JSON")
    return float(value) if isinstance(value, float) else str(value)


def _decode_bytes(value: bytes) -> str:
    return value.decode(errors="surrogateescape")


def _restore_bytes(value: object, schema: inspect.Type) -> object:
    """Encode the text in `value` wherever `schema` has `bytes`. msgspec would read it as base64."""
    match schema, value:
        case inspect.BytesType(), str(text):
            return text.encode(errors="surrogateescape")
        case inspect.StructType(fields=fields) | inspect.DataclassType(fields=fields), dict(members):
            present_fields = (field for field in fields if field.encode_name in members)
            return members | {
                f.encode_name: _restore_bytes(members[f.encode_name], f.type) for f in present_fields
            }
        case inspect.DictType(value_type=member_type), dict(members):
            return {key: _restore_bytes(member, member_type) for key, member in members.items()}
        case inspect.CollectionType(item_type=item_type), list(items):
            return [_restore_bytes(item, item_type) for item in items]
        case inspect.TupleType(item_types=item_types), list(items) if len(items) == len(item_types):
            return list(map(_restore_bytes, items, item_types, strict=True))
        case inspect.UnionType(types=alternatives), _:
            for alternative in alternatives:
                value = _restore_bytes(value, alternative)
    return value
