"""JSON values: their one encoding, their digest, and how they are shown to people."""

import hashlib
from typing import Any

import msgspec

Json = dict[str, Any]

encode_sorted = msgspec.json.Encoder(order="sorted").encode

# Unicode files these as letters, marks or symbols, yet they leave no ink.
_BLANK_GLYPHS = (
    range(0x034F, 0x0350),
    range(0x115F, 0x1161),
    range(0x17B4, 0x17B6),
    range(0x180B, 0x1810),
    range(0x2800, 0x2801),
    range(0x3164, 0x3165),
    range(0xFE00, 0xFE10),
    range(0xFFA0, 0xFFA1),
    range(0xE0100, 0xE01F0),
)


def sha256(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def digest(value: object) -> str:
    return sha256(encode_sorted(value))


def is_invisible(char: str) -> bool:
    return not char.isprintable() or any(ord(char) in glyphs for glyphs in _BLANK_GLYPHS)


def visible(text: str, keep: str = "") -> str:
    """Spell control and invisible characters, bar those in `keep`, as JSON escapes."""
    if text.isascii() and text.isprintable():
        return text
    hidden = {
        ord(char): _spelled(char) for char in set(text).difference(keep) if is_invisible(char)
    }
    return text.translate(hidden) if hidden else text


def _spelled(char: str) -> str:
    units = char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in units)
