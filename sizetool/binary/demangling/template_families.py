# cython: wraparound=False
"""Reduces a demangled name to its template family: no arguments, parameters, return type or ABI tag.

Compiled, since it reads every character of every name. It accepts the output of the LLVM and GNU demanglers.
"""

import cython

ANONYMOUS_NAMESPACE = "(anonymous namespace)"
LAMBDA = "{lambda}"
# Longest first. `<<` is missing: `operator<<int>` is `operator<` with an argument.
_OPERATORS = (
    *("<=>", "<<=", ">>=", "->*", "()", "[]", "->", ">>", "<=", ">=", "==", "!=", "&&", "||", "++", "--"),
    *("+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", *"<>+-*/%&|^~!=,"),
)
_SUBSTITUTION_INDEX_MARGIN = cython.declare(cython.int, 3)  # for names that are not substitution candidates
_QUALIFIERS = (" const", " volatile", " restrict", " &&", " &")
_TYPE_OPERATORS = ("decltype", "typeof", "_BitInt", "__underlying_type", "__decay", "__remove_cvref")


def get_cpp_family(name: str) -> str:
    """`void a::B<int>::f<char>(char) const` is `a::B::f`. All lambdas of a function are `{lambda}`."""
    length: cython.Py_ssize_t = len(name)
    index: cython.Py_ssize_t = 0
    start: cython.Py_ssize_t = 0  # of the text not yet appended to `family`
    end: cython.Py_ssize_t
    family: str = ""
    while index < length:
        char: cython.Py_UCS4 = name[index]
        if char == "o" and _is_operator(name, index):
            family += name[start:index]
            index, operator = _parse_operator_name(name, index)
            family += operator
        elif char == "<":
            family += name[start:index]
            index = _skip_template_arguments(name, index)
        elif char == "[":
            family += name[start:index]
            index = _skip_balanced(name, index, "[", "]")
        elif char == "(" and name.startswith(ANONYMOUS_NAMESPACE, index):
            index += len(ANONYMOUS_NAMESPACE)
            continue
        elif char == "(" and (family or index > start):
            family += name[start:index]
            index = _skip_qualifiers(name, _skip_balanced(name, index, "(", ")"))
            while name.startswith(")", index):  # the rest of a return type such as `int (*f())(int)`
                index += 1 + name.startswith(" ", index + 1)
                while name.startswith(("(", "["), index):
                    index = _skip_balanced(name, index, name[index], ")" if name[index] == "(" else "]")
            if not (name.startswith("::", index) or family in _TYPE_OPERATORS):
                # a closure's constructor
                return family + LAMBDA if family.endswith(("::", "::~")) else family
        elif char == "(" and family == "" and name.endswith("decltype ", 0, index):
            index = _skip_balanced(name, index, "(", ")")
        elif char in " *&()":  # the preceding text was a return type
            family = ""
            index += 1
        elif char in "{'$" and (end := _skip_unnamed_type(name, index)) > index:
            placeholder = "{unnamed}" if name.startswith("unnamed", index + 1) else LAMBDA
            family += name[start:index] + placeholder
            index = end
        else:
            index += 1
            continue
        start = index
    return family + name[start:] or name


def get_rust_family(name: str) -> str:
    """`<Vec<u8> as Drop>::drop::<A>` is `<Vec as Drop>::drop`: brackets that qualify a path are kept."""
    index: cython.Py_ssize_t = 0
    family: str = ""
    while (bracket_index := name.find("<", index)) >= 0:
        family += name[index:bracket_index]
        follows_name = bracket_index > 0 and (
            _is_identifier_char(name[bracket_index - 1]) or name[bracket_index - 1] == ":"
        )
        if follows_name and not name.startswith("<impl ", bracket_index):
            family = family.removesuffix("::")
            index = _skip_template_arguments(name, bracket_index)
        else:
            family += "<"
            index = bracket_index + 1
    return family + name[index:]


def estimate_demangled_length(symbol: str) -> float:
    """Return a conservative estimate of the length of `symbol` after demangling.

    The substitution `S3_` refers to an earlier type or prefix, which may contain substitutions itself, so 400
    characters can expand to terabytes. Exact substitution indexes require a full parser. Counting names,
    pointers and argument lists undercounts the candidates, so a substitution can only resolve to a later,
    longer one.
    """
    length: cython.Py_ssize_t = len(symbol)
    index: cython.Py_ssize_t = 2
    number: cython.Py_ssize_t
    total_length: float = 0
    max_length: float = 16
    substitution_lengths: list[float] = []  # `max_length` at each substitution candidate
    stack: list[tuple[float, bool]] = []
    while index < length:
        char: cython.Py_UCS4 = symbol[index]
        index += 1
        total_length += 2
        if "0" <= char <= "9":
            number = ord(char) - ord("0")
            while index < length and "0" <= symbol[index] <= "9" and number < length:
                number = number * 10 + ord(symbol[index]) - ord("0")
                index += 1
            index += number
            total_length += number
            substitution_lengths.append(max_length)
        elif char in "STA" and index < length and not symbol[index].islower():
            number = 0
            while (
                index < length
                and (symbol[index].isdigit() or (char == "S" and symbol[index].isupper()))
                and number < length
            ):
                number = (
                    number * 36
                    + ord(symbol[index])
                    - (ord("0") if symbol[index].isdigit() else ord("A") - 10)
                )
                index += 1
            if char == "S":
                total_length += (
                    substitution_lengths[number + _SUBSTITUTION_INDEX_MARGIN]
                    if number + _SUBSTITUTION_INDEX_MARGIN < len(substitution_lengths)
                    else max_length
                )
        elif char == "L" and index < length and symbol[index].islower():
            # a literal, whose digits are not a length
            index = symbol.find("E", index) + 1 or length
        elif char in "PROK":
            substitution_lengths.append(max_length)
        elif char in "INJFXLZ":
            stack.append((total_length, char in "IF"))
        elif char == "E":
            start_length, is_argument_list = stack.pop() if stack else (0.0, False)
            max_length = max(max_length, total_length - start_length)
            if is_argument_list:
                substitution_lengths.append(max_length)
            while index < length and "0" <= symbol[index] <= "9" and _is_enumerator_value(symbol, index):
                index += 1
    return total_length


@cython.cfunc
def _is_enumerator_value(symbol: str, index: cython.Py_ssize_t) -> cython.bint:
    """Return whether the digits at `index` are the value of an enumerator, as in `LN1a4KindE12E`."""
    while index < len(symbol) and "0" <= symbol[index] <= "9":
        index += 1
    return index + 1 < len(symbol) and symbol[index] == "E" and not symbol[index + 1].islower()


@cython.cfunc
def _is_identifier_char(char: cython.Py_UCS4) -> cython.bint:
    return char.isalnum() or char == "_"


@cython.cfunc
def _is_operator(name: str, index: cython.Py_ssize_t) -> cython.bint:
    if (
        index + 8 >= len(name)
        or name[index + 1] != "p"
        or (index > 0 and _is_identifier_char(name[index - 1]))
    ):
        return False
    return not _is_identifier_char(name[index + 8]) and name.startswith("operator", index)


@cython.cfunc
def _skip_operator_token(name: str, index: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """`index` follows the keyword `operator`. It is returned unchanged for a conversion or `new`."""
    if (
        name.startswith("<<", index)
        and name[index + 2 : index + 3] in "(< [,>"
        and not name.startswith(ANONYMOUS_NAMESPACE, index + 2)
    ):
        return index + 2
    for token in _OPERATORS:
        if name.startswith(token, index):
            return index + len(token)
    return index


@cython.cfunc
def _parse_operator_name(name: str, start: cython.Py_ssize_t) -> tuple[int, str]:
    """Return the end index of the operator's name, and its form in a family name."""
    index: cython.Py_ssize_t = _skip_operator_token(name, start + 8)
    if index > start + 8:
        return index + name.startswith(" <", index), name[start:index]
    family: str = ""
    segment_start: cython.Py_ssize_t = start
    while index < len(name):
        if name.startswith(ANONYMOUS_NAMESPACE, index):
            index += len(ANONYMOUS_NAMESPACE)
        elif name[index] == "(":
            if name[index - 1] != " " and name[index - 1] != ")":
                break
            index = _skip_balanced(name, index, "(", ")")  # a conversion to a pointer to a function
            if name.startswith("(", index):
                index = _skip_balanced(name, index, "(", ")")
                break
        elif name[index] == "<" or name.startswith("[abi:", index):
            family += name[segment_start:index]
            segment_start = (
                _skip_template_arguments(name, index)
                if name[index] == "<"
                else _skip_balanced(name, index, "[", "]")
            )
            # A conversion template is named after its argument: `operator int*<int>()`.
            if name.startswith("(", segment_start) and name.startswith(
                name[index + 1 : segment_start - 1].strip(), start + 9, index
            ):
                return segment_start, "operator T"
            index = segment_start
        else:
            index += 1
    return index, family + name[segment_start:index]


@cython.cfunc
def _skip_balanced(
    name: str, index: cython.Py_ssize_t, opening: cython.Py_UCS4, closing: cython.Py_UCS4
) -> cython.Py_ssize_t:
    depth: cython.int = 0
    while index < len(name):
        char: cython.Py_UCS4 = name[index]
        depth += (char == opening) - (char == closing)
        index += 1
        if depth == 0:
            break
    return index


@cython.cfunc
def _skip_template_arguments(name: str, index: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Both demanglers put `a > b` in parentheses. LLVM's leaves `a < b` and `a >= b` bare, between spaces."""
    depth: cython.int = 1
    index += 1
    while depth and index < len(name):
        char: cython.Py_UCS4 = name[index]
        if char == "(":
            index = _skip_balanced(name, index, "(", ")")
        elif char == "o" and _is_operator(name, index):
            index = _skip_operator_token(name, index + 8)
        elif char == "<":
            index += 1
            while (
                index < len(name) and name[index] in "<=>" and name[index - 2] == " " and name[index] != ">"
            ):
                index += 1
            is_comparison = index < len(name) and (
                name[index] == " " or (name[index] == "(" and name[index - 2] == ")")
            )
            depth += not is_comparison
        else:
            if char == ">" and name[index - 1] != "-" and not name.startswith("= ", index + 1):
                depth -= 1
            index += 1
    return index


@cython.cfunc
def _skip_qualifiers(name: str, index: cython.Py_ssize_t) -> cython.Py_ssize_t:
    for qualifier in _QUALIFIERS:
        if name.startswith(qualifier, index):
            index += len(qualifier)
    return index


@cython.cfunc
def _skip_unnamed_type(name: str, index: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Skip `{lambda(int)#2}`, `'lambda0'(int)`, `$_3` or an unnamed type. Otherwise return `index`."""
    end: cython.Py_ssize_t
    if name.startswith(("{lambda", "{unnamed"), index):
        return _skip_balanced(name, index, "{", "}")
    if name.startswith(("'lambda", "'unnamed"), index):
        end = name.find("'", index + 1) + 1 or len(name)
        if name.startswith("<", end):
            end = _skip_template_arguments(name, end)
        return _skip_balanced(name, end, "(", ")") if name.startswith("(", end) else end
    end = index + 2
    while end < len(name) and name[end].isdigit():
        end += 1
    return end if end > index + 2 and name.startswith("$_", index) else index
