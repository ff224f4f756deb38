"""Cutting UTF-8 text by bytes without cutting a character."""

import codecs

_CONTINUATION = bytes(range(0x80, 0xC0))


def text_range(data: bytes, offset: int, size: int) -> tuple[str, int]:
    """The whole characters in `data`, which stands at `offset` in a text of `size` bytes, and the
    offset at which they end. Raises UnicodeDecodeError."""
    skipped = len(data[:3]) - len(data[:3].lstrip(_CONTINUATION)) if offset else 0
    text, used = codecs.utf_8_decode(data[skipped:], "strict", offset + len(data) >= size)
    return text, offset + skipped + used
