"""One client's file: its server entries, and changing them while the rest stays as it is."""

import codecs
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from pinfold_compiler.clients import jsonc
from pinfold_compiler.clients.known import Client, Location
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.reading import read_bounded

MAX_FILE_BYTES = 128 << 20  # Claude Code keeps its history in the same file

Route = tuple[str, ...]


class ConfigText:
    """JSON with comments, or TOML, by the file's name."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.path, self.content = path, content
        self._is_toml = path.suffix == ".toml"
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
        result = self.with_text(change(self.text, route, removed, added))
        members = {key: value for key, value in self.at(route).items() if key not in removed}
        if _with(result.data, route, result.at(route)) != _with(self.data, route, members | added):
            raise PinfoldError(f"{self.path} cannot be changed safely", "change it in an editor")
        return result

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
        for name, raw in config.at(route).items():
            if isinstance(raw, dict):
                yield ClientEntry(client, location.path, (*route, name), project, raw, inputs)


def _with(data: object, route: Route, value: Json) -> Json:
    """A copy that has the value at the route."""
    holder = data if isinstance(data, dict) else {}
    return holder | {route[0]: _with(holder.get(route[0]), route[1:], value)} if route else value
