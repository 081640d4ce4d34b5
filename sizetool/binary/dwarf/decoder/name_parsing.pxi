"""Extracts properties from DW_AT_name and DW_AT_linkage_name strings without demangling them."""

import cython
from cython import bint, cfunc, exceptval, nogil, p_char, p_uchar
from cython import longlong as i64
from cython.cimports.libc.string import memcmp, strchr, strstr

# Every `text` parameter is NUL-terminated, so the byte after any non-NUL byte is readable.


@cfunc
@nogil
@exceptval(check=False)
def get_base_name_length(text: p_uchar, length: i64) -> i64:
    """Return the length without template arguments: `get` of `get<int>`, `operator<` of `operator<<int>`."""
    position: i64 = 0
    if length > 8 and not memcmp(text, b"operator", 8):
        position = 8
        if text[position] == ord(" "):  # a conversion's type can be a template parameter
            if not strstr(cython.cast(p_char, text), b"operator new") and not strstr(
                cython.cast(p_char, text), b"operator delete"
            ):
                return position
        elif text[position] == ord("<"):
            while text[position] == ord("<"):
                position += 1
            if position < length and text[position] != ord(" ") and text[position] != ord("="):
                return position - 1
    while position < length and (text[position] != ord("<") or position == 0):
        position += 1
    return position - 1 if 0 < position < length and text[position - 1] == ord(" ") else position


@cfunc
@nogil
@exceptval(check=False)
def has_unit_local_type(text: p_uchar) -> bint:
    """Return whether a linkage name contains an anonymous namespace or clang's per-unit `$_0`."""
    name: p_char = cython.cast(p_char, text)
    return cython.cast(
        bint, strstr(name, b"12_GLOBAL__N_") != cython.NULL or strchr(name, ord("$")) != cython.NULL
    )


@cfunc
@nogil
@exceptval(check=False)
def classify_special_member(text: p_uchar, length: i64) -> i64:
    """Return `4 * length of the class prefix + kind` for a special member function, and otherwise 0.

    The kind is 1 for a default constructor, 2 for a copy and 3 for a move constructor or assignment.
    """
    position: i64 = length - 1
    kind: i64 = 1
    if length < 10:
        return 0
    if text[position] == ord("_"):  # a substitution, which refers to the class
        position -= 1
        while position > 7 and (text[position] != ord("S") or text[position - 1] == ord("S")):
            if not (ord("0") <= text[position] <= ord("9") or ord("A") <= text[position] <= ord("Z")):
                return 0
            position -= 1
        position -= 2 if text[position - 1] == ord("K") else 1
        if text[position] != ord("R") and text[position] != ord("O"):
            return 0
        kind = 2 if text[position] == ord("R") else 3
    elif text[position] != ord("v"):
        return 0
    position -= 3
    is_constructor: bint = text[position] == ord("C") and ord("1") <= text[position + 1] <= ord("5")
    if text[position + 2] == ord("E") and (is_constructor or not memcmp(text + position, b"aS", 2)):
        return 4 * position + kind
    return 0
