"""Servers as a person names them on the command line."""

import os
import re
from pathlib import Path

from msgspec import Struct

from pinfold_compiler.clients.mcp_remote import unwrapped
from pinfold_compiler.clients.reading import transport_for
from pinfold_compiler.clients.snippets import candidate_from, looks_like_snippet, snippet_candidates
from pinfold_compiler.importing.candidate import Candidate, check_name, from_command, name_for
from pinfold_compiler.importing.catalogue import CATALOGUE
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.reading import read_bounded

MAX_SNIPPET_BYTES = 1 << 20

_HEADER = re.compile(r"\s*([\w-]+)\s*[:=]\s*(.*?)\s*", re.DOTALL)


class Flags(Struct, frozen=True):
    transport: str | None = None
    env: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    cwd: str | None = None
    oauth: Json = {}


def command_candidate(words: list[str]) -> Candidate:
    entry = from_command(words)
    if unwrapped(entry) is not entry:
        return candidate_from(None, entry)
    return Candidate(name_for(entry), entry)


def target_candidates(target: str) -> list[Candidate]:
    """From a URL, a well-known name, a snippet, or a file that holds one."""
    if re.match("https?://", target, re.IGNORECASE):
        entry = {"url": target.strip(), "transport": transport_for(target)}
        return [Candidate(name_for(entry), entry, guesses_transport=True)]
    if looks_like_snippet(target):
        return snippet_candidates(os.fsencode(target))
    if target.lower() in CATALOGUE:
        return [Candidate(target.lower(), dict(CATALOGUE[target.lower()]))]
    if target.lower().endswith((".json", ".jsonc", ".toml")):
        return snippet_candidates(read_bounded(Path(target), MAX_SNIPPET_BYTES, "the snippet"))
    raise UsageError(
        f'"{target[:60]}" is no URL, snippet or well-known server',
        f"put -- before a command; the well-known servers are {', '.join(CATALOGUE)}",
    )


def customise(candidates: list[Candidate], name: str | None, flags: Flags) -> None:
    if name is None and flags == Flags():
        return
    if len(candidates) > 1:
        help = "leave out the name and the connection's flags, or add the servers one by one"
        raise UsageError(f"the snippet holds {len(candidates)} servers", help)
    candidate = candidates[0]
    candidate.name = candidate.name if name is None else check_name(name)
    entry, is_remote = candidate.entry, "url" in candidate.entry
    if is_remote and (flags.env or flags.cwd or flags.transport == "stdio"):
        raise UsageError("--env, --cwd and stdio are for a local server", "use --header for a URL")
    if not is_remote and (flags.headers or flags.oauth or flags.transport in ("http", "sse")):
        raise UsageError("headers, OAuth, http and sse are for a URL", "use --env for a command")
    if flags.transport and is_remote:
        entry["transport"], candidate.guesses_transport = flags.transport, False
    if flags.cwd:
        entry["cwd"] = flags.cwd if flags.cwd.startswith("${") else os.path.abspath(flags.cwd)
    additions = {"env": map(_variable, flags.env), "headers": map(_header, flags.headers)}
    for key, pairs in (*additions.items(), ("oauth", flags.oauth.items())):
        if merged := entry.get(key, {}) | dict(pairs):
            entry[key] = merged
    candidate.check()


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise UsageError("--env names no variable", "write NAME=VALUE, or NAME to pass yours on")
    return name, value if equals else f"${{env:{name}}}"


def _header(text: str) -> tuple[str, str]:
    if not (found := _HEADER.fullmatch(text)) or not found[2].isprintable():
        raise UsageError("--header is malformed", 'write it like "Authorization: Bearer TOKEN"')
    return found[1], found[2]
