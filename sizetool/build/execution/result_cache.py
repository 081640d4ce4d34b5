"""Caches the result of a whole run, with a hash of the input files that its key does not cover."""

from collections.abc import Sequence

from sizetool.build.execution.cache import compute_digest, compute_program_version
from sizetool.build.execution.context import BuildContext
from sizetool.results.codec import decode_json, encode_json


def load_result[Record](context: BuildContext, key: object, schema: type[Record]) -> Record | None:
    """None if there is none for `key`, or if one of its input files has changed."""
    if (entry := context.cache.read_blob(_hash_key(key))) is None:
        return None
    document, input_paths, contents_hash = decode_json(entry, tuple[str, list[str], str])
    return (
        decode_json(document, schema)
        if context.source_tracker.hash_files(input_paths, {}) == contents_hash
        else None
    )


def store_result(context: BuildContext, key: object, record: object, input_paths: Sequence[str]) -> None:
    contents_hash = context.source_tracker.hash_files(input_paths, {})
    context.source_tracker.check_unchanged()  # after hashing, which reads further files
    context.cache.write_blob(
        _hash_key(key), encode_json((encode_json(record), input_paths, contents_hash)).encode()
    )


def _hash_key(key: object) -> str:
    return compute_digest("result", key, compute_program_version())
