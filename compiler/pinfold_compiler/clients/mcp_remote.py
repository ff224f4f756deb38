"""`mcp-remote` bridges stdio to a URL, which Pinfold reaches by itself."""

import json
import re
from pathlib import PureWindowsPath

from pinfold_runtime.core.values import Json

_PACKAGE = re.compile(r"mcp-remote(?:@.*)?")
_TRANSPORTS = {"sse-only": "sse", "http-only": "http"}
_SWITCHES = ("--allow-http", "--debug", "--silent", "--enable-proxy")


def unwrapped(raw: Json) -> Json:
    """The entry as it is, if it is no such bridge or uses an option that has no counterpart."""
    args, env = raw.get("args"), raw.get("env")
    if not isinstance(args, list):
        return raw
    words = [PureWindowsPath(str(raw.get("command"))).stem, *map(str, args)]
    start = next((index for index, word in enumerate(words) if _PACKAGE.fullmatch(word)), None)
    if start is None:
        return raw
    env = env if isinstance(env, dict) else {}

    def filled(found: re.Match[str]) -> str:
        return str(env.get(found[1], f"${{env:{found[1]}}}"))

    rest = [re.sub(r"\$\{(\w+)\}", filled, word) for word in words[start + 1 :]]
    try:
        return _remote_entry([word for word in rest if not _PACKAGE.fullmatch(word)]) or raw
    except (ValueError, AttributeError):  # the JSON of an option is malformed
        return raw


def _remote_entry(arguments: list[str]) -> Json | None:
    entry: Json = {"headers": {}, "oauth": {}}
    words = iter(arguments)
    for word in words:
        if word == "--header":
            name, _, value = next(words, "").partition(":")
            entry["headers"][name.strip()] = value.strip()
        elif word == "--transport":
            entry["type"] = _TRANSPORTS.get(next(words, ""))
        elif word == "--static-oauth-client-info":
            client = json.loads(next(words, ""))
            entry["oauth"]["clientId"] = client.get("client_id")
            entry["oauth"]["clientSecret"] = client.get("client_secret")
        elif word == "--static-oauth-client-metadata":
            entry["oauth"]["scopes"] = json.loads(next(words, "")).get("scope", "")
        elif word.isdecimal():
            entry["oauth"]["callbackPort"] = int(word)
        elif "url" not in entry and not word.startswith("-"):
            entry["url"] = word
        elif word not in _SWITCHES:
            return None
    return entry if "url" in entry else None
