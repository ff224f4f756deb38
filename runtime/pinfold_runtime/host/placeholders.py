"""`${secret:NAME}`, `${env:NAME}` and `${host:home}`, filled in on the host."""

import os
import re
from collections.abc import Callable
from urllib.parse import urlsplit

from msgspec.structs import replace

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Launch
from pinfold_runtime.host import credentials
from pinfold_runtime.host.credentials import Credential
from pinfold_runtime.host.home import Host, account_home

NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
PLACEHOLDER = re.compile(rf"\$\{{(secret|env|host):({NAME})\}}")
# Local servers count as one origin, so that a token for a remote one cannot be handed to a command.
LOCAL = "local servers"

_DEFAULT_PORTS = {"http": 80, "https": 443}


class MissingValue(PinfoldError):
    """A placeholder names a secret or variable that this host lacks."""


def fill(launch: Launch, host: Host, agent: str | None) -> Launch:
    """The launch with its values. Each secret in it is bound to the server's origin."""
    filler = _Filler(host, agent)
    filled = map_texts(launch, filler.fill)
    filler.check_complete()
    filler.bind_to(launch.url)
    return filled


def fill_text(text: str, host: Host, agent: str | None = None, sent_to: str | None = None) -> str:
    """With `sent_to`, a URL that may hold placeholders too, secrets are bound to its origin."""
    filler = _Filler(host, agent)
    filled = filler.fill(text)
    filler.check_complete()
    if sent_to is not None:
        filler.bind_to(sent_to)
    return filled


def secret_names(launch: Launch) -> list[str]:
    names: set[str] = set()

    def collect(text: str) -> str:
        names.update(name for kind, name in PLACEHOLDER.findall(text) if kind == "secret")
        return text

    map_texts(launch, collect)
    return sorted(names)


def origin_of(url: str) -> str:
    """Scheme, host and port, in one spelling. The URL is not echoed: it may hold a secret."""
    try:
        parts = urlsplit(url)
        scheme, name, port = parts.scheme, parts.hostname, parts.port
    except ValueError:
        scheme, name, port = "", None, None
    if scheme not in _DEFAULT_PORTS or not name or "\\" in parts.netloc:
        raise PinfoldError("the URL is not a valid http:// or https:// address", "correct the URL")
    name = f"[{name}]" if ":" in name else name
    return f"{scheme}://{name}" + ("" if port in (None, _DEFAULT_PORTS[scheme]) else f":{port}")


def map_texts(launch: Launch, change: Callable[[str], str]) -> Launch:
    def optional(text: str | None) -> str | None:
        return text and change(text)

    oauth = launch.oauth and replace(
        launch.oauth,
        client_id=optional(launch.oauth.client_id),
        client_secret=optional(launch.oauth.client_secret),
    )
    return replace(
        launch,
        command=optional(launch.command),
        args=tuple(map(change, launch.args)),
        env={name: change(value) for name, value in launch.env.items()},
        cwd=optional(launch.cwd),
        url=optional(launch.url),
        headers={name: change(value) for name, value in launch.headers.items()},
        oauth=oauth,
        roots=tuple(map(change, launch.roots)),
    )


class _Filler:
    def __init__(self, host: Host, agent: str | None) -> None:
        self._host = host
        self._agent = agent
        self._secrets: dict[str, tuple[Credential, str]] = {}
        self._missing: dict[str, str] = {}  # what is missing, and how to provide it

    def fill(self, text: str) -> str:
        return PLACEHOLDER.sub(lambda found: self._value(found[1], found[2]), text)

    def check_complete(self) -> None:
        if self._missing:
            raise MissingValue(
                f"this host lacks {' and '.join(self._missing)}", "; ".join(self._missing.values())
            )

    def bind_to(self, url: str | None) -> None:
        if not self._secrets:
            return
        origin = LOCAL if url is None else self._origin(url)
        # Those already bound go first, so that a refusal binds nothing.
        for secret, _ in sorted(self._secrets.values(), key=lambda pair: pair[0].origin is None):
            credentials.bind(self._host, secret, origin)

    def _origin(self, url: str) -> str:
        """The origin is stored and shown, so a secret in the host's name stays a placeholder."""
        origin = origin_of(self.fill(url))
        self.check_complete()
        authority = re.split("[/?#]", url.split("://", 1)[-1])[0]
        for name, (_, value) in self._secrets.items():
            if (placeholder := f"${{secret:{name}}}") in authority:
                origin = origin.replace(value.lower(), placeholder)
        return origin

    def _value(self, kind: str, name: str) -> str:
        if kind == "secret":
            return self._secret(name)
        if kind == "env":
            if name not in os.environ:
                self._missing[f"the environment variable {name}"] = f"set {name} where Pinfold runs"
            return os.environ.get(name, "")
        if name != "home":
            raise PinfoldError(f"there is no ${{host:{name}}}", "the only one is ${host:home}")
        return account_home()

    def _secret(self, name: str) -> str:
        if name not in self._secrets:
            if (found := credentials.find(self._host, "secret", name, self._agent)) is None:
                self._missing[f'the secret "{name}"'] = f"run `pinfold secret set {name}`"
                return ""
            self._secrets[name] = found, found.open(self._host).decode()
        return self._secrets[name][1]
