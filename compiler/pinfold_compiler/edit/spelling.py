"""New values as YAML text that `Document` reads back unchanged."""

import json
from functools import lru_cache
from typing import Any

from pinfold_compiler.document import Document
from pinfold_runtime.core.values import is_invisible

_LINE_WIDTH = 100


def inline(value: Any, in_flow: bool = False) -> str:
    """On one line. Between brackets, more characters need quotes."""
    if isinstance(value, dict):
        pairs = (f"{inline(key, True)}: {inline(item, True)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(inline(item, True) for item in value) + "]"
    return _text(str(value), in_flow) if isinstance(value, str) else json.dumps(value)


def fits_inline(value: Any, column: int) -> bool:
    if not value or not isinstance(value, dict | list):
        return True
    return isinstance(value, list) and column + len(inline(value)) <= _LINE_WIDTH


def block(value: Any, indent: int, step: int) -> list[str]:
    """The lines of a mapping or list in block style."""
    margin = " " * indent
    if isinstance(value, list):
        return [f"{margin}- {inline(item)}" for item in value]
    lines = []
    for key, item in value.items():
        head = f"{margin}{inline(key)}:"
        if fits_inline(item, len(head) + 1):
            lines.append(f"{head} {inline(item)}")
        else:
            lines += [head, *block(item, indent + step, step)]
    return lines


@lru_cache(maxsize=4096)
def _text(text: str, in_flow: bool) -> str:
    if not any(map(is_invisible, text)):
        if _reads_back_plain(text, in_flow):
            return text
        if '"' in text or "\\" in text:
            return "'" + text.replace("'", "''") + "'"
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(char: str) -> str:
    if char in '"\\':
        return f"\\{char}"
    return char.encode("unicode_escape").decode() if is_invisible(char) else char


def _reads_back_plain(text: str, in_flow: bool) -> bool:
    # Other YAML parsers and templates read these differently.
    if text in ("<<", "=") or "${" in text or (in_flow and ("?" in text or text[:1] == ":")):
        return False
    written = f"{{{text}: [{text}, {text} ]}}" if in_flow else f"{text}:\n- {text}"
    document = Document("", "", written.encode())
    return not document.faults and document.data == {text: [text] * (1 + in_flow)}
