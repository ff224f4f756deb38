"""The clients, and where each keeps its servers."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

# How a client writes an environment variable: ${X}, also $X, ${env:X}, or not at all.
Variables = Literal["braces", "shell", "prefixed", "none"]


class Client(Struct, frozen=True):
    name: str
    title: str
    key: str = "mcpServers"
    variables: Variables = "none"
    project_file: str | None = None


CLIENTS = {
    client.name: client
    for client in (
        Client("claude-code", "Claude Code", variables="braces", project_file=".mcp.json"),
        Client("claude-desktop", "Claude Desktop"),
        Client("cursor", "Cursor", variables="prefixed", project_file=".cursor/mcp.json"),
        Client("vscode", "VS Code", "servers", "prefixed", ".vscode/mcp.json"),
        Client("codex", "Codex", "mcp_servers", project_file=".codex/config.toml"),
        Client("gemini", "Gemini CLI", variables="shell", project_file=".gemini/settings.json"),
    )
}


class Location(Struct, frozen=True):
    client: Client
    path: Path
    project: Path | None = None  # None for a file that holds in every project


def existing_files(here: Path) -> list[Location]:
    """This person's own files, then those of the project that `here` is in."""
    from pinfold_compiler.starter import repository_root  # slow to load, and not for `wrap`

    root = repository_root(here) or here
    locations = [location for client in CLIENTS.values() for location in user_files(client)]
    locations += [
        Location(client, project / client.project_file, project)
        for project in dict.fromkeys((here, root))
        for client in CLIENTS.values()
        if client.project_file
    ]
    distinct: dict[str, Location] = {}
    for location in locations:
        if os.path.isfile(location.path):
            distinct.setdefault(os.path.realpath(location.path), location)
    return list(distinct.values())


def user_files(client: Client) -> list[Location]:
    """Where they would be, whether or not they exist. This system's usual place comes first."""
    return [Location(client, path) for path in _user_paths(client.name, Path.home())]


def _user_paths(client: str, home: Path) -> Iterator[Path]:
    by_system = {
        "linux": _folder("XDG_CONFIG_HOME", home / ".config"),
        "darwin": home / "Library" / "Application Support",
        "win32": _folder("APPDATA", home / "AppData" / "Roaming"),
    }
    settings = [by_system[name] for name in sorted(by_system, key=lambda s: s != sys.platform)]
    if client == "claude-code":
        yield _folder("CLAUDE_CONFIG_DIR", home) / ".claude.json"
    elif client == "claude-desktop":
        packages = _folder("LOCALAPPDATA", home / "AppData" / "Local") / "Packages"
        for folder in (*settings, *sorted(packages.glob("Claude_*/LocalCache/Roaming"))):
            yield folder / "Claude" / "claude_desktop_config.json"
    elif client == "vscode":
        for user in (
            f / edition / "User" for f in settings for edition in ("Code", "Code - Insiders")
        ):
            yield user / "mcp.json"
            yield from sorted(user.glob("profiles/*/mcp.json"))
    elif client == "codex":
        yield _folder("CODEX_HOME", home / ".codex") / "config.toml"
    else:
        yield home / (CLIENTS[client].project_file or "")


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default)
