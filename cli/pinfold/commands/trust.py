"""`pinfold trust`: whom this host believes."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from pinfold.bundles import SIGSTORE_CONFIG, print_fields
from pinfold.options import AsJson, example, new_command
from pinfold.output import print_json, say, warn
from pinfold_runtime.core.bundle import MAX_SIGNATURES
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.host.home import Host

if TYPE_CHECKING:
    from pinfold_runtime.core.trust import Signer, Trust
    from pinfold_runtime.host.trusting import Change

app = new_command("Choose whose bundles this host accepts. Running enforcers follow at once.")

File = Annotated[
    Path | None,
    typer.Option("--file", metavar="FILE", help="Work on this trust file, not on this host."),
]
Threshold = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, max=MAX_SIGNATURES, help="How many distinct signers a bundle needs."
    ),
]
Callers = Annotated[
    list[str] | None,
    typer.Option("--as", metavar="NAME", help="Accept only this name for `run --as`. Repeatable."),
]


@app.command(
    epilog=example(
        "pinfold trust add --policy acme --key acme.pub",
        "pinfold trust add --policy acme --identity ci@acme.example --issuer https://id.example",
    )
)
def add(
    policy: Annotated[str, typer.Option(metavar="NAME", help="The policy's `name`.")],
    key: Annotated[Path | None, typer.Option(metavar="PREFIX.pub", help="A public key.")] = None,
    identity: Annotated[
        str | None, typer.Option(metavar="ID", help="A keyless signer, matched exactly.")
    ] = None,
    issuer: Annotated[
        str | None, typer.Option(metavar="URL", help="The identity's OIDC issuer.")
    ] = None,
    trusted_root: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            envvar=SIGSTORE_CONFIG,
            help="A private Sigstore's trusted root or client config.",
        ),
    ] = None,
    offline: Annotated[
        bool, typer.Option("--offline", help="Use the public trust root that ships with Pinfold.")
    ] = False,
    threshold: Threshold = None,
    callers: Callers = None,
    file: File = None,
) -> None:
    """Trust a key or a keyless identity for one policy. This ends `apply` on this host."""
    from pinfold_compiler.keys import read_public_key
    from pinfold_runtime.host.trusting import with_signer

    signer: Signer
    policy = _name(policy)
    if key and not (identity or issuer):
        signer = read_public_key(key)
    elif identity and issuer and not key:
        signer = _identity(identity.strip(), issuer.strip(), trusted_root, offline)
    else:
        raise UsageError("say whom to trust", "give either --key, or --identity with --issuer")
    _change(file, lambda old: _limited(with_signer(old, policy, signer), threshold, callers))


@app.command(
    epilog=example("pinfold trust remove 1f0c6a3e5b7d9e21", "pinfold trust remove old.pub")
)
def remove(
    signer: Annotated[
        str, typer.Argument(metavar="SIGNER", help="A key's id or .pub file, or an identity.")
    ],
    file: File = None,
) -> None:
    """Stop trusting a signer. A bundle that rests on it allows nothing from then on."""
    from pinfold_compiler.keys import read_public_key
    from pinfold_runtime.host.trusting import without_signer

    name = read_public_key(Path(signer)).name if os.path.isfile(signer) else signer
    _change(file, lambda old: without_signer(old, name))


@app.command(
    "set", epilog=example("pinfold trust set --threshold 2", "pinfold trust set --as team")
)
def set_limits(
    threshold: Threshold = None,
    callers: Callers = None,
    any_caller: Annotated[
        bool, typer.Option("--any-caller", help="Accept every name for `run --as` again.")
    ] = False,
    file: File = None,
) -> None:
    """Set how many signers a bundle needs, or which names `run --as` accepts."""
    from pinfold_runtime.host.trusting import require_trust

    if (callers and any_caller) or not (threshold or callers or any_caller):
        raise UsageError("say what to set", "give --threshold, and either --as or --any-caller")

    def change(old: "Trust | None") -> "Trust":
        trust = require_trust(old)
        if trust.own and threshold not in (None, 1):
            raise PinfoldError("`apply` is one signer", "first add others with `pinfold trust add`")
        return _limited(replace(trust, callers=None) if any_caller else trust, threshold, callers)

    _change(file, change)


@app.command("list", epilog=example("pinfold trust list --json"))
def list_signers(file: File = None, as_json: AsJson = False) -> None:
    """Show the policy name, the signers and the limits."""
    from pinfold_runtime.host.deployment import Deployment
    from pinfold_runtime.host.trusting import read_trust_file, summary

    trust = read_trust_file(file) if file else Deployment(Host()).trust()
    if as_json:
        print_json(trust and summary(trust))
    elif trust:
        _print(trust)
    else:
        say("This host trusts no signer. Add one with `pinfold trust add`.")


@app.command(epilog=example("pinfold trust export > trust.json"))
def export() -> None:
    """Print this host's trust as a file for other hosts. It holds no secret."""
    from pinfold_runtime.host.deployment import Deployment
    from pinfold_runtime.host.trusting import render_trust_file, require_trust

    sys.stdout.buffer.write(render_trust_file(require_trust(Deployment(Host()).trust())))


@app.command("import", epilog=example("pinfold trust import trust.json"))
def import_file(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A trust file.")],
) -> None:
    """Replace this host's trust with that of a trust file."""
    from pinfold_runtime.host.trusting import read_trust_file

    trust = read_trust_file(file)
    _change(None, lambda _: trust)


def _identity(identity: str, issuer: str, trusted_root: Path | None, offline: bool) -> "Signer":
    from pinfold_compiler.sigstore_instance import public_trusted_root, read_trusted_root
    from pinfold_runtime.core.trust import Identity

    if not all(text and text.isprintable() for text in (identity, issuer)):
        raise UsageError(
            "the identity or issuer is blank or holds an invisible character", "retype it"
        )
    root = read_trusted_root(trusted_root) if trusted_root else public_trusted_root(offline)
    return Identity(identity=identity, issuer=issuer, trusted_root=root)


def _name(text: str) -> str:
    from pinfold_compiler.model import NAME_PATTERN

    if not re.fullmatch(NAME_PATTERN, text.strip()):
        raise UsageError(f'"{text}" is not a name', "give one name, as the policy spells it")
    return text.strip()


def _limited(trust: "Trust", threshold: int | None, callers: list[str] | None) -> "Trust":
    names = tuple(sorted(set(map(_name, callers)))) if callers else trust.callers
    return replace(trust, threshold=threshold or trust.threshold, callers=names)


def _change(file: Path | None, change: "Change") -> None:
    from pinfold_runtime.host.trusting import change_trust, change_trust_file

    host = Host()
    was_enforcing = file is None and _is_enforcing(host)
    trust = change_trust_file(file, change) if file else change_trust(host, change)
    _print(trust)
    if len(trust.signers) < trust.threshold:
        warn("no bundle can pass until more signers are trusted")
    if was_enforcing and not _is_enforcing(host):
        warn("the active bundle no longer passes: nothing is allowed until the next deploy")


def _is_enforcing(host: Host) -> bool:
    from pinfold_runtime.host.activation import load_active

    try:
        load_active(host)
    except PinfoldError:
        return False
    return True


def _print(trust: "Trust") -> None:
    say(f'Trusted for policy "{trust.policy}":', bold=True)
    for signer in trust.signers:
        print_fields({"signer": "this host's own `apply`" if trust.own else signer.name})
    callers = "any" if trust.callers is None else ", ".join(trust.callers)
    print_fields({"threshold": trust.threshold, "callers": callers})
