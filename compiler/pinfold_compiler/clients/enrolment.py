"""The system-wide file of a managed machine, and wiring its clients from the bundle."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from pinfold_compiler.clients.files import ConfigText, Route
from pinfold_compiler.clients.known import CLIENTS, Location, user_files
from pinfold_compiler.clients.rewiring import rewire
from pinfold_compiler.clients.wiring import option_in, pinfold_arguments, wired_entry
from pinfold_compiler.document import Document
from pinfold_compiler.findings import suggest
from pinfold_compiler.formats import as_text
from pinfold_compiler.keys import read_public_key
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.trust import Trust
from pinfold_runtime.core.units import parse_duration
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.reading import read_bounded
from pinfold_runtime.host.trusting import read_trust_file

POOLED_ENTRY = "pinfold"


class Enrolment(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    version: Literal[1]
    source: str
    caller: str = field(name="as")
    policy: str | None = None
    key: str | None = None  # a public key's file, with `policy`
    trust: str | None = None  # a trust file: for keyless signers, or for several
    credential: str | None = None
    every: str = "30s"
    clients: tuple[str, ...] | None = None  # None: those that are installed
    pooled: bool = False

    def signers(self) -> Trust:
        if self.trust:
            trust = read_trust_file(Path(self.trust))
        else:
            signer = read_public_key(Path(self.key or ""))
            trust = Trust(version=1, policy=self.policy or "", signers=(signer,))
        return replace(trust, callers=trust.callers or (self.caller,))


class Wired(Struct, frozen=True):
    client: str
    path: str
    changed: bool = False
    error: str | None = None


def system_file() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"), "Pinfold", "enroll.yaml")
    folder = "/Library/Application Support/Pinfold" if sys.platform == "darwin" else "/etc/pinfold"
    return Path(folder, "enroll.yaml")


def read_enrolment(path: Path) -> Enrolment:
    """Paths in it are relative to the file."""
    document = Document(path.name, str(path), read_bounded(path, 1 << 20, "the enrolment file"))
    if document.faults:
        raise PinfoldError(f"{path} cannot be read\n\n{as_text([f for _, f in document.faults])}")
    help = "it needs `version: 1`, `source`, `as`, and either `policy` with `key`, or `trust`"
    data = document.data
    if isinstance(data, dict) and isinstance(data.get("clients"), str):
        data["clients"] = [data["clients"]]
    try:
        given = msgspec.convert(data, Enrolment)
    except msgspec.ValidationError as error:
        raise PinfoldError(f"{path}: {error}", help) from None
    if (given.policy or given.key) if given.trust else not (given.policy and given.key):
        raise PinfoldError(f"{path} does not say clearly whom to trust", help)
    for name in given.clients or ():
        if name not in CLIENTS:
            raise PinfoldError(f'{path}: there is no client "{name}"', suggest(name, CLIENTS))
    if parse_duration(given.every) < 1:
        raise PinfoldError(f"{path}: `every` is under a second", "write it like 30s")

    def beside(name: str | None) -> str | None:
        return name and os.path.abspath(path.parent / name)

    source = given.source if "://" in given.source else beside(given.source)
    return replace(given, source=source, key=beside(given.key), trust=beside(given.trust))


def wire_clients(host: Host, enrolment: Enrolment, servers: list[str]) -> Iterator[Wired]:
    for location in _locations(enrolment.clients):
        client, path = location.client, location.path
        try:
            config = ConfigText.read(path) if path.exists() else ConfigText(path, b"")
            changed = rewire(host, config, _entries(location, config, enrolment, servers))
        except PinfoldError as error:
            yield Wired(client.name, str(path), error=error.message)
        else:
            yield Wired(client.name, str(path), changed)


def _entries(
    location: Location, config: ConfigText, enrolment: Enrolment, servers: list[str]
) -> dict[Route, Json | None]:
    """One for each server. An entry for a server that the bundle no longer gives is removed."""
    client = location.client
    wanted: list[str | None] = [None] if enrolment.pooled else [*servers]
    entries: dict[Route, Json | None] = {}
    names: dict[str | None, str] = {}
    for name, raw in config.at((client.key,)).items():
        arguments = pinfold_arguments(raw) if isinstance(raw, dict) else None
        if arguments and arguments[0] == "run" and not option_in(arguments, "--workflow"):
            names.setdefault(option_in(arguments, "--server"), name)
            entries[client.key, name] = None
    for server in wanted:
        # Gemini CLI misreads an underscore in an entry's name, and Codex refuses a dot.
        usual = server.replace("_", "-").replace(".", "-") if server else POOLED_ENTRY
        name = names.get(server, usual)
        while entries.get((client.key, name)):
            name += "-2"
        entries[client.key, name] = wired_entry(client, enrolment.caller, server)
    return entries


def _locations(clients: tuple[str, ...] | None) -> Iterator[Location]:
    for name in CLIENTS if clients is None else clients:
        places = user_files(CLIENTS[name])
        installed = [place for place in places if _is_installed(place.path)]
        yield from installed or (places[:1] if clients else ())


def _is_installed(path: Path) -> bool:
    folder = path.with_suffix("") if path.parent == Path.home() else path.parent
    return path.exists() or folder.is_dir()
