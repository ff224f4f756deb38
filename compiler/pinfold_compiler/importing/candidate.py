"""A server on its way into the policy."""

import os
import re
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from urllib.parse import urlsplit

import msgspec

from pinfold_compiler.model import SERVER_NAME_PATTERN
from pinfold_compiler.packages import launched_packages
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.core.policy import Launch
from pinfold_runtime.core.values import Json

CONNECTION_KEYS = ("command", "args", "env", "cwd", "url", "transport", "headers", "oauth")

_INTERPRETERS = re.compile(r"node|bun|deno|python[\d.]*|uv|java|ruby|dotnet|(?:ba)?sh")
_SAYS_NOTHING = {"mcp", "server", "index", "main", "dist", "build", "src", "bin", "api", "www"}


@dataclass
class Candidate:
    name: str
    entry: Json  # its connection keys, as under `servers`
    guesses_transport: bool = False
    stand_ins: dict[str, str] = field(default_factory=dict)  # for `${env:NAME}`, while probing
    secrets: dict[str, str] = field(default_factory=dict)  # values that are yet to be stored
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.check()

    def check(self) -> None:
        if self.entry.get("command") == "":
            raise UsageError("its command is empty", "name the program that starts the server")
        try:
            msgspec.json.encode(self.entry)
        except UnicodeEncodeError:
            raise UsageError("one of its values is not UTF-8 text", "type it anew") from None

    @property
    def launch(self) -> Launch:
        return msgspec.convert(self.entry, Launch)


def from_command(words: list[str]) -> Json:
    """A relative path has a meaning only here, so it brings this folder with it."""
    entry: Json = {"command": words[0]} | ({"args": words[1:]} if words[1:] else {})
    return entry | ({"cwd": os.getcwd()} if uses_relative_path(words, os.getcwd()) else {})


def uses_relative_path(words: list[str], folder: str) -> bool:
    paths = [words[0]] * bool(os.path.dirname(words[0]))
    paths += [word.rpartition("=")[2] for word in words[1:]]
    return any(
        p and not os.path.isabs(p) and os.path.exists(os.path.join(folder, p)) for p in paths
    )


def check_name(name: str) -> str:
    if not re.fullmatch(SERVER_NAME_PATTERN, name):
        help = f'use letters, digits, dots, hyphens and underscores, such as "{slug(name)}"'
        raise UsageError(f'"{name}" cannot be the name of a server', help)
    return name.lower()


def slug(text: str) -> str:
    """A server's name, from any text."""
    return re.sub(r"[^a-z0-9_.]+", "-", text.lower()).strip("-_.")[:56].rstrip("-") or "server"


def name_for(entry: Json) -> str:
    """The telling part of the server's host, package or script."""
    if "url" in entry:
        labels = (urlsplit(entry["url"].replace("[", "").replace("]", "")).hostname or "").split(
            "."
        )
        choices = labels[:-1] or labels
    elif packages := launched_packages(entry["command"], entry.get("args", ())):
        choices = re.split(r"(?<=.)[@=<>~!\[:]", packages[0].spec)[0].split("/")[::-1]
    else:
        path = PureWindowsPath(entry["command"])
        if _INTERPRETERS.fullmatch(path.stem.lower()):
            words = [w for w in entry.get("args", ()) if not w.startswith("-") and w != "run"]
            path = PureWindowsPath(words[0]) if words else path
        choices = [path.stem, *path.parent.parts[::-1]]
    for choice in choices:
        if words := [w for w in re.findall(r"[a-z0-9]+", choice.lower()) if w not in _SAYS_NOTHING]:
            return slug("-".join(words))
    return "server"
