"""Hiding the host's secrets where a server echoes them."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

import msgspec

from pinfold_runtime.core.values import Json

MASK = "[secret]"

# Masking anything shorter would garble ordinary text and show where the secret is.
_SHORTEST = 4
_SHORTEST_LINE = 16

AUTH_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|bot) +")


class Mask:
    def __init__(self, secrets: Iterable[str], by_line: bool = False) -> None:
        """`by_line` is for logs, in which a secret of several lines arrives in pieces."""
        parts = (part for secret in secrets for part in _parts(secret, by_line))
        values = {part for part in parts if len(part) >= _SHORTEST}
        spellings = {spelling for secret in values for spelling in _spellings(secret)}
        self._spellings = sorted(spellings, key=len, reverse=True)
        # Encoders escape punctuation in many ways, but none escapes a letter or digit.
        self._signs = {max(re.findall(rb"[A-Za-z0-9]*", v.encode()), key=len) for v in values}

    def text(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        return text

    def json(self, encoded: bytes) -> bytes:
        for sign in self._signs:
            if sign in encoded:
                parsed = msgspec.json.decode(encoded)
                masked = self._value(parsed)
                return encoded if masked == parsed else msgspec.json.encode(masked)
        return encoded

    def value(self, message: Json) -> Json:
        masked: Json = self._value(message) if self._spellings else message
        return masked

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            masked: Json = {}
            for key, item in value.items():
                shown = self.text(key)
                while shown in masked:  # or an approver would see only one of the two
                    shown += "'"
                masked[shown] = self._value(item)
            return masked
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return MASK if type(value) is int and str(value) in self._spellings else value


def _parts(secret: str, by_line: bool) -> list[str]:
    """A server that is sent `Bearer TOKEN` echoes the token alone."""
    lines = [line.strip() for line in secret.splitlines()] if by_line else []
    token = [secret[scheme.end() :]] if (scheme := AUTH_SCHEME.match(secret)) else []
    return [secret, *token, *(line for line in lines if len(line) >= _SHORTEST_LINE)]


def _spellings(secret: str) -> set[str]:
    """As it is, in a URL, and within JSON that is itself the text of a result."""
    import json

    escaped = {json.dumps(secret, ensure_ascii=flag)[1:-1] for flag in (True, False)}
    return {secret, quote(secret, safe=""), *escaped, *(e.replace("/", "\\/") for e in escaped)}
