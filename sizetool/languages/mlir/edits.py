"""Insert-only edits to one function or call, in its custom or generic assembly form."""

from itertools import count

from sizetool.languages.mlir.generic_form import MlirOperation
from sizetool.languages.mlir.text import MlirToken, read_token
from sizetool.patch.edits import Edit

_PASSTHROUGH = b'passthrough = ["noinline"]'


def mark_call(path: str, source: bytes, call: MlirOperation) -> Edit:
    """Add `no_inline` to `call`. Lowering propagates it to `llvm.call`."""
    name_token = read_token(source, call.offset)
    end = _find_signature_end(name_token) if _is_generic_form(name_token) else name_token.next.next.group_end
    return _add_attributes(path, end, end.next, b"no_inline")


def mark_function(path: str, source: bytes, function: MlirOperation) -> tuple[Edit, ...]:
    """Add `no_inline` to `function`, and `passthrough` for LLVM, since lowering drops the former.

    The result is empty where `passthrough` is given by an alias, which other functions may share.
    """
    end = _find_signature_end(read_token(source, function.offset))
    keyword = b"" if _is_generic_form(read_token(source, function.offset)) else b"attributes "
    brace = end.next
    if keyword:
        brace = brace.next if brace.text == b"attributes" else end
    new_attributes = [] if "no_inline" in function.attributes else [b"no_inline"]
    edits = []
    if "passthrough" not in function.attributes:
        new_attributes.append(_PASSTHROUGH)
    elif not has_noinline_passthrough(function):
        key = brace.next
        while key.text and key.text.strip(b'"') != b"passthrough":
            key = key.after_group
        if key.next.next.text != b"[":
            return ()
        edits.append(_prepend_items(path, key.next.next, b'"noinline"'))
    if new_attributes:
        edits.append(_add_attributes(path, end, brace, b", ".join(new_attributes), keyword))
    return tuple(edits)


def has_noinline_passthrough(function: MlirOperation) -> bool:
    return '"noinline"' in function.attributes.get("passthrough", "")


def wrap_call(path: str, source: bytes, call: MlirOperation, keyword: bytes) -> tuple[Edit, Edit]:
    """Wrap `call` in an `scf.execute_region`, which allows several blocks and does not restrict inlining."""
    line = source[source.rfind(b"\n", 0, call.offset) + 1 : call.offset]
    newline = b"\r\n" if b"\r\n" in source else b"\n"
    outer_indent = newline + line[: len(line) - len(line.lstrip())]
    inner_indent = outer_indent + (b"\t" if line.startswith(b"\t") else b"  ")
    value_names = (b"%%inlined%d" % number if number else b"%inlined" for number in count())
    value_name = next(value_name for value_name in value_names if value_name not in source)
    types, result_count = ", ".join(call.results).encode(), len(call.results)
    result_clause = result_binding = yield_operands = b""
    if result_count == 1:
        result_clause, result_binding, yield_operands = (
            b"-> (%s) " % types if b"->" in types else b"-> %s " % types,
            value_name,
            value_name,
        )
    elif result_count:
        result_clause, result_binding = b"-> (%s) " % types, b"%s:%d" % (value_name, result_count)
        yield_operands = b", ".join(b"%s#%d" % (value_name, index) for index in range(result_count))
    name_token = read_token(source, call.offset)
    opening = b"scf.execute_region %s%s{%s%s" % (
        result_clause,
        keyword,
        inner_indent,
        result_binding and result_binding + b" = ",
    )
    closing = b"%sscf.yield%s%s}" % (
        inner_indent,
        yield_operands and b" %s : %s" % (yield_operands, types),
        outer_indent,
    )
    end = find_last_token(name_token).end
    if name_token.text == b"call":
        opening += b"func."
    return (
        Edit(path, name_token.start, name_token.start, opening),
        Edit(path, end, end, closing),
    )


def find_function_end(source: bytes, function: MlirOperation) -> int:
    """Return the end offset of `function`, which must have a body."""
    name_token = read_token(source, function.offset)
    if _is_generic_form(name_token):
        return find_last_token(name_token).end
    body = _find_signature_end(name_token).next
    return skip_trailing_location(
        (body.next.after_group if body.text == b"attributes" else body).group_end
    ).end


def find_last_token(name_token: MlirToken) -> MlirToken:
    """Return the last token of an operation that ends in `: TYPE [loc(...)]`, as all generic ones do."""
    last = name_token
    while last.text not in (b":", b""):
        last = last.next.group_end
    while last.text in (b":", b"->"):
        last = last.next.group_end
        if last.next.text == b"<":
            last = last.next.group_end
        if last.next.text == b"->":
            last = last.next
    return skip_trailing_location(last)


def skip_trailing_location(last: MlirToken) -> MlirToken:
    return last.next.next.group_end if last.next.text == b"loc" else last


def _is_generic_form(name_token: MlirToken) -> bool:
    return name_token.text.startswith(b'"')


def _find_signature_end(name_token: MlirToken) -> MlirToken:
    """Return the last token of the signature; in generic form, of the operands, properties and regions."""
    last = name_token
    while last.next.text not in (b"{", b"attributes", b":", b""):
        last = last.next.group_end
    return last


def _add_attributes(
    path: str, end: MlirToken, brace: MlirToken, entries: bytes, keyword: bytes = b""
) -> Edit:
    """Add `entries` to the dictionary that `brace` opens or, if it is not `{`, to a new one after `end`."""
    if brace.text == b"{":
        return _prepend_items(path, brace, entries)
    return Edit(path, end.end, end.end, b" %s{%s}" % (keyword, entries))


def _prepend_items(path: str, opener: MlirToken, items: bytes) -> Edit:
    first = opener.next
    return Edit(path, first.start, first.start, items if first.text in (b"}", b"]") else items + b", ")
