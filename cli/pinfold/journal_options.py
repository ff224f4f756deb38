"""The options of `pinfold journal`, and how their values are read."""

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pinfold_compiler.moments import parse_moment
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.core.units import parse_duration
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal.query import Filter

if TYPE_CHECKING:
    from pinfold_compiler.keys import SigningKey
    from pinfold_runtime.core.trust import Key

_DECISIONS = "allow, confirm, approve or deny; for outcomes ok, error, cancelled or lost"
_WHEN = "A time ago (2h, 7d), a day in UTC (2027-06-30) or a time with its zone."


def _option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help)


Agent = Annotated[str | None, _option("--agent", "NAME", "Only this caller's records.")]
Server = Annotated[str | None, _option("--server", "NAME", "Only this server's.")]
Tool = Annotated[str | None, _option("--tool", "NAME", "A tool's own name, a prompt or a URI.")]
Decision = Annotated[str | None, _option("--decision", "WORD", f"Such as {_DECISIONS}.")]
Kind = Annotated[str | None, _option("--kind", "KIND", "Such as decision, outcome or approval.")]
Rule = Annotated[str | None, _option("--rule", "NAME", "Only what this rule decided.")]
Since = Annotated[str | None, _option("--since", "WHEN", _WHEN)]
Until = Annotated[str | None, _option("--until", "WHEN", "Only records from before this.")]
OnlyHost = Annotated[str | None, _option("--host", "NAME", "One host of a shared database.")]
Limit = Annotated[
    int | None,
    typer.Option(
        "--limit",
        "-n",
        min=0,
        metavar="N",
        help="The latest N; 0 for all. Default: 50, or 1000 with --json.",
    ),
]
PrivateKey = Annotated[
    Path | None,
    _option("--key", "FILE.key", "Sign with a key from `keygen`. Default: this host's own."),
]


def filter_of(
    agent: str | None,
    server: str | None,
    tool: str | None,
    decision: str | None,
    since: str | None,
    until: str | None,
    host: str | None,
    kind: str | None = None,
    rule: str | None = None,
) -> Filter:
    return Filter(
        caller=agent,
        server=server and server.lower(),
        name=tool,
        decision=decision,
        since=parse_when(since),
        until=parse_when(until),
        host=host,
        kind=kind,
        rule=rule,
    )


def limit_of(limit: int | None, as_json: bool) -> int:
    return (1000 if as_json else 50) if limit is None else limit


def parse_when(text: str | None) -> float | None:
    if text is None:
        return None
    with suppress(UsageError):
        return time.time() - parse_duration(text)
    with suppress(UsageError):
        return parse_moment(text.strip())
    raise UsageError(
        f'"{text}" is not a time', "write it like 2h, 7d, 2027-06-30 or 2027-06-30T17:00:00Z"
    )


def own_public_key(host: Host) -> Path:
    return host.home / "journal.pub"


def signing_key(host: Host, path: Path | None) -> "SigningKey":
    """The key in `path`, else this host's own, which is made on first use."""
    from filelock import FileLock

    from pinfold.passphrases import ask_passphrase
    from pinfold_compiler.keys import SigningKey, read_signing_key

    if path is None:
        path = host.folder() / "journal.key"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                SigningKey().save(path, own_public_key(host), None)
    return read_signing_key(path, lambda: ask_passphrase(str(path)))


def public_key(host: Host, path: Path | None) -> "Key":
    from pinfold_compiler.keys import read_public_key

    if path is None and not own_public_key(host).exists():
        raise UsageError(
            "checking a signature needs the signer's public key",
            "give it with --key; a host's own is journal.pub in its state folder",
        )
    return read_public_key(path or own_public_key(host))
