"""From a client's entry to a policy's."""

import io
import os
import re
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from pinfold_compiler.clients.files import ClientEntry
from pinfold_compiler.clients.mcp_remote import unwrapped
from pinfold_compiler.clients.variables import Translator
from pinfold_compiler.importing.candidate import Candidate, slug, uses_relative_path
from pinfold_compiler.packages import launched_packages
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.reading import read_small_text

Scalar = str | int | float | bool

_SIGN_IN_HELPERS = ("headersHelper", "authProviderType", "http_headers_helper")


class _OAuth(Struct, rename="camel"):
    enabled: bool = True
    client_id: str | None = None
    client_secret: str | None = None
    scopes: list[str] | str = []
    callback_port: int | None = None


class _CursorAuth(Struct):
    client_id: str | None = field(default=None, name="CLIENT_ID")
    client_secret: str | None = field(default=None, name="CLIENT_SECRET")
    scopes: list[str] = []


class _Connection(Struct):
    """Every key with which some client says how to reach a server."""

    type: str | None = None
    transport: str | None = None
    command: str | None = None
    args: list[Scalar] | None = None
    env: dict[str, Scalar | None] | None = None
    env_file: str | None = field(default=None, name="envFile")
    env_vars: list[str] = []
    cwd: str | None = None
    url: str | None = None
    http_url: str | None = field(default=None, name="httpUrl")
    server_url: str | None = field(default=None, name="serverUrl")
    headers: dict[str, Scalar] | None = None
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    bearer_token_env_var: str | None = None
    oauth: _OAuth | None = None
    auth: _CursorAuth | None = None
    oauth_resource: str | None = None
    scopes: list[str] = []


CONNECTION_KEYS = _Connection.__struct_encode_fields__


def candidate_of(entry: ClientEntry) -> tuple[Candidate, dict[str, str]]:
    """Also the variables that the client must hand to Pinfold, in the client's own spelling."""
    connection = _typed(unwrapped(entry.raw))
    name = slug(entry.name)
    translator = Translator(entry, name)
    if url := connection.http_url or connection.url or connection.server_url:
        transport = _transport(connection)
        candidate = Candidate(name, _remote(connection, url, translator), transport is None)
        candidate.entry["transport"] = transport or transport_for(url)
    elif connection.command:
        candidate = Candidate(name, _local(connection, entry.project, translator))
    else:
        raise PinfoldError('it has neither "command" nor "url"')
    candidate.stand_ins = translator.stand_ins
    return candidate, translator.handed_over


def transport_for(url: str) -> Literal["http", "sse"]:
    return "sse" if re.split("[?#]", url)[0].rstrip("/").endswith("/sse") else "http"


def _typed(raw: Json) -> _Connection:
    if helper := next((key for key in _SIGN_IN_HELPERS if key in raw), None):
        raise PinfoldError(f'Pinfold has nothing like "{helper}"')
    try:
        return msgspec.convert(raw, _Connection)
    except msgspec.ValidationError as error:
        raise PinfoldError(f"its entry is malformed: {error}") from None


def _transport(connection: _Connection) -> Literal["http", "sse"] | None:
    kind = (connection.type or connection.transport or "").lower()
    if connection.http_url or "http" in kind:
        return "http"
    if kind and kind != "sse":
        raise PinfoldError(f'Pinfold does not speak the transport "{kind}"')
    return "sse" if kind else None


def _remote(connection: _Connection, url: str, translator: Translator) -> Json:
    given = (connection.headers or {}) | connection.http_headers
    headers = {name: translator.text(_text(value)) for name, value in given.items()}
    headers |= {h: translator.variable(name) for h, name in connection.env_http_headers.items()}
    if connection.bearer_token_env_var:
        headers["Authorization"] = f"Bearer {translator.variable(connection.bearer_token_env_var)}"
    oauth = _oauth(connection, translator)
    return _present({"url": translator.text(url), "headers": headers, "oauth": oauth})


def _oauth(connection: _Connection, translator: Translator) -> Json:
    given = connection.oauth or connection.auth or _OAuth()
    scopes = given.scopes or connection.scopes
    settings = {
        "client_id": given.client_id and translator.text(given.client_id),
        "client_secret": given.client_secret and translator.text(given.client_secret),
        "scopes": scopes.split() if isinstance(scopes, str) else scopes,
        "callback_port": getattr(given, "callback_port", None),
    }
    return _present(settings) if getattr(given, "enabled", True) else {}


def _local(connection: _Connection, project: Path | None, translator: Translator) -> Json:
    words = [
        translator.text(_text(word)) for word in (connection.command, *(connection.args or ()))
    ]
    if len(words) == 1 and " " in words[0] and not os.path.exists(words[0]):
        words = _split(words[0])
    env = _from_file(translator.path(connection.env_file), project) if connection.env_file else {}
    env |= {name: translator.variable(name) for name in connection.env_vars}
    given = (connection.env or {}).items()
    env |= {name: translator.text(_text(value)) for name, value in given if value is not None}
    cwd = connection.cwd and translator.text(connection.cwd)
    if cwd and not cwd.startswith("${"):
        cwd = os.path.abspath((project or Path.cwd()) / os.path.expanduser(cwd))
    elif not cwd and project and _depends_on_folder(words, project):
        cwd = str(project)
    return _present({"command": words[0], "args": words[1:], "env": env, "cwd": cwd})


def _split(line: str) -> list[str]:
    """Cursor takes a whole command line for `command`."""
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', line)] or [line]


def _depends_on_folder(words: list[str], project: Path) -> bool:
    """`uv run serve` and `python -m serve` mean something only within their project."""
    names_its_code = launched_packages(words[0], words[1:]) or any(map(os.path.isabs, words))
    return uses_relative_path(words, str(project)) or not names_its_code


def _from_file(name: str, project: Path | None) -> dict[str, str]:
    from dotenv import dotenv_values

    text = read_small_text((project or Path.home()) / name, "its envFile")
    values = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return {key: value for key, value in values.items() if value is not None}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _present(entry: Json) -> Json:
    return {key: value for key, value in entry.items() if value}
