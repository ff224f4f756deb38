"""Servers pasted from a README, in whichever client's spelling."""

import re
from pathlib import Path

from pinfold_compiler.clients.files import ClientEntry, ConfigText
from pinfold_compiler.clients.known import Client
from pinfold_compiler.clients.reading import candidate_of
from pinfold_compiler.importing.candidate import Candidate, name_for
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.values import Json

_ANY_CLIENT = Client("snippet", "a snippet", variables="braces")
_HOLDERS = (("mcpServers",), ("servers",), ("mcp", "servers"), ("mcp_servers",), ())
_FENCE = re.compile(rb"^[ \t]*```.*$", re.MULTILINE)


def looks_like_snippet(text: str) -> bool:
    return text.lstrip("\ufeff \t\r\n").startswith(("{", '"', "[", "`", "//"))


def snippet_candidates(content: bytes) -> list[Candidate]:
    config = _parsed(_FENCE.sub(b"", content))
    if _is_server(config.data):
        return [candidate_from(None, config.data)]
    servers = next((found for route in _HOLDERS if (found := config.at(route))), {})
    inputs = config.data.get("inputs") or config.at(("mcp",)).get("inputs")
    candidates = [candidate_from(n, raw, inputs) for n, raw in servers.items() if _is_server(raw)]
    if not candidates or len(candidates) < len(servers):
        help = 'paste it like {"mcpServers": {"NAME": {"command": ...}}}'
        raise UsageError('each server in a snippet needs a "command" or a "url"', help)
    if len({candidate.name for candidate in candidates}) < len(candidates):
        raise UsageError("two servers in the snippet would get one name", "rename one")
    return candidates


def candidate_from(name: str | None, raw: Json, inputs: object = None) -> Candidate:
    entry = ClientEntry(_ANY_CLIENT, Path(), (name or "server",), None, raw, inputs)
    try:
        candidate, _ = candidate_of(entry)
    except PinfoldError as error:
        raise UsageError(f'cannot add "{entry.name}": {error.message}', error.help) from None
    return candidate if name else candidate_from(name_for(candidate.entry), raw, inputs)


def _parsed(content: bytes) -> ConfigText:
    start = content.lstrip(b"\xef\xbb\xbf \t\r\n")
    if b"[mcp_servers" in content and not start.startswith(b"{"):
        return ConfigText(Path("the snippet.toml"), content)
    return ConfigText(Path("the snippet"), b"{%b\n}" % start if start[:1] == b'"' else content)


def _is_server(raw: object) -> bool:
    keys = ("command", "url", "httpUrl", "serverUrl")
    return isinstance(raw, dict) and any(isinstance(raw.get(key), str) for key in keys)
