"""Servers that can change unseen, or that show a reviewer less than they show the model."""

import re
import unicodedata
from collections.abc import Iterator

from pinfold_compiler.compile import Compilation
from pinfold_compiler.findings import Finding, Place, some
from pinfold_compiler.folder import is_pin_file
from pinfold_compiler.launches import is_plain_remote
from pinfold_compiler.packages import launched_packages
from pinfold_compiler.pin_file import pin_name
from pinfold_compiler.source import Source
from pinfold_runtime.core.pin import Pin
from pinfold_runtime.core.values import encode_sorted, is_invisible

_UNUSUAL = re.compile(r"[^ -~\n\r\t]")
_MAY_HIDE = re.compile(rb"\\[ubf]|[\x7f-\xff]")
_ESCAPE = re.compile(r"\\(?:u(00..)|([bf])|.)")
_FIX = {
    "npm": "write NAME@1.2.3, after --before=DATE to hold its dependencies too",
    "pypi": "write NAME==1.2.3, after --exclude-newer=DATE to hold its dependencies too",
    "image": "write IMAGE@sha256:DIGEST, or a version's tag",
}
_JOINERS = "\u200c\u200d\ufe0e\ufe0f"


def server_warnings(compilation: Compilation) -> Iterator[Finding]:
    source = compilation.source
    for name, entry in source.servers.items():
        for package in launched_packages(entry.command or "", entry.args):
            if not package.is_fixed:
                place = source.place(("servers", name, "args", package.index))
                message = "this runs whichever version is newest, so the server will drift"
                yield Finding("floating-version", place, message, _FIX[package.registry])
        if name in compilation.offers:
            yield from _invisible_in_pin(source, name, compilation.offers[name].pin)
    for section in ("servers", "issuers"):
        for name, entry in getattr(source, section).items():
            if entry.url and is_plain_remote(entry.url):
                message = "anyone on the network can read and change this traffic"
                place = source.place((section, name, "url"))
                yield Finding("plain-http", place, message, "use https://")
    yield from _invisible_in_documents(source)
    used = set(map(pin_name, source.names("servers")))
    for file in filter(is_pin_file, source.files.keys() - used if source.is_whole else ()):
        help = "delete it; a pin goes by its server's name in lower case"
        yield Finding("unused-pin", Place(source.shown(file)), "no server has this pin", help)


def _invisible_in_pin(source: Source, server: str, pin: Pin) -> Iterator[Finding]:
    if not _MAY_HIDE.search(source.files[pin_name(server)]):
        return
    codes: set[str] = set()
    holders = set()
    for listing in pin.listings(None):
        parts = [*listing.tools.items(), *listing.prompts.items()]
        for name, part in [*parts, ("the instructions", listing.instructions)]:
            text = _ESCAPE.sub(_control_character, encode_sorted(part).decode())
            if hidden := {_code(found[0]) for found in _hidden(text)}:
                holders.add(name)
                codes |= hidden
    if holders:
        message = f"the model reads {some(codes, 4)} in {some(holders, 4)}, and people do not"
        help = f"read those places in {source.shown(pin_name(server))}, where they are escaped"
        yield Finding("invisible-text", source.place(("servers", server)), message, help)


def _control_character(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else {"b": "\b", "f": "\f"}.get(escape[2], " ")


def _invisible_in_documents(source: Source) -> Iterator[Finding]:
    for document in source.documents.values():
        if document.readable:
            last_line = 0
            for found in _hidden(document.text):
                if (place := document.span(*found.span())).line > last_line:
                    message, last_line = f"{_code(found[0])} cannot be seen here", place.line
                    help = "remove it, or write it as an escape inside double quotes"
                    yield Finding("invisible-text", place, message, help)


def _hidden(text: str) -> Iterator[re.Match[str]]:
    """Leaves out spaces, and a joiner that shapes the emoji or letter before it."""
    for found in _UNUSUAL.finditer(text):
        char = found[0]
        if is_invisible(char) and unicodedata.category(char) != "Zs":
            before = text[max(0, found.start() - 2) : found.start()].removesuffix("\ufe0f")[-1:]
            if char not in _JOINERS or before.isascii() or is_invisible(before):
                yield found


def _code(char: str) -> str:
    return f"U+{ord(char):04X}"
