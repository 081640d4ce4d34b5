"""Turns the wildcard patterns of the configuration into regular expressions."""

import re

_GLOB = re.compile(r"\*\*/|\*\*|[*?]|[^*?]+")


def translate_glob(glob: str, any_character: str) -> str:
    """Only `*` and `?` are special, since brackets are common in C++ names."""
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": f"{any_character}*", "?": any_character}
    return "".join(wildcards.get(part) or re.escape(part) for part in _GLOB.findall(glob))


def translate_path_glob(glob: str, start: str) -> str:
    """As in .gitignore, a directory matches its contents, and a name with no slash matches at any depth."""
    body = translate_glob(glob.removeprefix("./").rstrip("/"), "[^/]") + "(?:/.*)?"
    if glob.startswith("/"):
        return body
    return rf"(?!\[)(?:{start}){'' if '/' in glob else '(?:.*/)?'}{body}"
