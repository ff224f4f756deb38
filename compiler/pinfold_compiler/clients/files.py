"""One client's file: its server entries, and changing them while the rest stays as it is."""

import codecs
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from pinfold_compiler.clients import jsonc
from pinfold_compiler.clients.known import Client, Location, user_files
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.reading import read_bounded

MAX_FILE_BYTES = 128 << 20  # Claude Code keeps its history in the same file

_DECLINING_KEYS = ("excluded", "disabledMcpServers", "disabledMcpjsonServers")

Route = tuple[str, ...]


class ConfigText:
    """JSON with comments, or TOML, by the file's name."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.path, self.content = path, content
        self._is_toml = path.suffix.lower() == ".toml"
        try:
            self.text = content.decode("utf-8-sig")
            self.data = tomllib.loads(self.text) if self._is_toml else jsonc.parse(self.text)
        except UnicodeDecodeError:
            raise PinfoldError(f"{path} is not UTF-8 text", "save it as UTF-8") from None
        except (ValueError, RecursionError) as error:
            kind, help = "TOML" if self._is_toml else "JSON", "mend it there, and try again"
            raise PinfoldError(f"{path} is not valid {kind}: {error}", help) from None
        if not isinstance(self.data, dict):
            raise PinfoldError(f"{path} holds no JSON object", "check that it is the right file")

    @classmethod
    def read(cls, path: Path) -> "ConfigText":
        return cls(path, read_bounded(path, MAX_FILE_BYTES, "the client's file"))

    def at(self, route: Route) -> Json:
        """Empty where there is no object."""
        value: Any = self.data
        for step in route:
            value = value.get(step) if isinstance(value, dict) else None
        return value if isinstance(value, dict) else {}

    def changed(self, route: Route, removed: Collection[str], added: Json) -> "ConfigText":
        """With members taken from, and put into, the object at the route."""
        from pinfold_compiler.clients import toml_text  # slow to load, and `wrap` never needs it

        change = toml_text.with_members if self._is_toml else jsonc.with_members
        refusal = PinfoldError(f"{self.path} cannot be changed safely", "change it in an editor")
        try:
            result = self.with_text(change(self.text, route, removed, added))
        except (ValueError, PinfoldError):
            raise refusal from None
        members = {key: value for key, value in self.at(route).items() if key not in removed}
        if _with(result.data, route, result.at(route)) != _with(self.data, route, members | added):
            raise refusal
        return result

    def span(self, route: Route) -> tuple[int, int]:
        """A stretch that holds all of the entry. TOML can spread one over the whole file."""
        return (0, len(self.text)) if self._is_toml else jsonc.span_of(self.text, route)

    def with_text(self, text: str) -> "ConfigText":
        mark = codecs.BOM_UTF8 if self.content.startswith(codecs.BOM_UTF8) else b""
        return ConfigText(self.path, mark + text.encode(errors="backslashreplace"))


class ClientEntry(Struct, frozen=True):
    """One server, as a client has it."""

    client: Client
    path: Path
    route: Route  # ends with its name
    project: Path | None
    raw: Json
    inputs: Any = None  # VS Code's prompts
    is_off: bool = False  # switched off or declined, so it must not be started

    @property
    def name(self) -> str:
        return self.route[-1]


def entries_of(location: Location, config: ConfigText) -> Iterator[ClientEntry]:
    client = location.client
    places: dict[Route, Path | None] = {(client.key,): location.project}
    if client.name == "claude-code" and location.project is None:
        places |= {("projects", path, client.key): Path(path) for path in config.at(("projects",))}
    inputs = config.data.get("inputs")
    for route, project in places.items():
        declined = _declined(location, config, project) if config.at(route) else []
        for name, raw in config.at(route).items():
            if isinstance(raw, dict):
                is_off = (
                    name in declined or raw.get("disabled") is True or raw.get("enabled") is False
                )
                yield ClientEntry(
                    client, location.path, (*route, name), project, raw, inputs, is_off
                )


def _declined(location: Location, config: ConfigText, project: Path | None) -> list[Any]:
    """The names that the client's settings rule out."""
    settings = [config.at(("mcp",)), config.at(("projects", str(project)))]
    if location.client.name == "claude-code" and location.project:
        own = [user_files(location.client)[0].path, Path.home() / ".claude" / "settings.json"]
        for path in (*own, *location.project.glob(".claude/settings*.json")):
            if path.is_file():
                other = ConfigText.read(path)
                settings += [other.data, other.at(("projects", str(project)))]
    lists = (each.get(key) for each in settings for key in _DECLINING_KEYS)
    return [name for names in lists if isinstance(names, list) for name in names]


def _with(data: object, route: Route, value: Json) -> Json:
    """A copy that has the value at the route."""
    holder = data if isinstance(data, dict) else {}
    return holder | {route[0]: _with(holder.get(route[0]), route[1:], value)} if route else value
