"""Reads back the JSON that `suggest` and `flags` print."""

from pathlib import Path

from sizetool.errors import InputError
from sizetool.results.codec import decode_json
from sizetool.results.flag_matrix import FlagMatrix
from sizetool.results.suggestion import Suggestion
from sizetool.support.bounded_read import read_user_file

_MAX_FILE_SIZE = 64 << 20


def read_suggestion(path: Path) -> Suggestion:
    return _read_document(path, "suggest", Suggestion)


def read_flag_matrix(path: Path) -> FlagMatrix:
    return _read_document(path, "flags", FlagMatrix)


def _read_document[Record](path: Path, command: str, schema: type[Record]) -> Record:
    remedy = f"make it with `sizetool {command} BINARY -p BUILD --format json > FILE`"
    try:
        return decode_json(read_user_file(path, _MAX_FILE_SIZE), schema)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", remedy=remedy) from None
    except ValueError as error:
        raise InputError(f"{path} is not the JSON of `{command}` ({error})", remedy=remedy) from None
