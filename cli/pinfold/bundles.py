"""The options and the wording that the release and deployment commands share."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pinfold.output import moment, say, warn
from pinfold_runtime.core.statement import MAX_SERIAL

if TYPE_CHECKING:
    from pinfold_runtime.host.deploying import Deployed
    from pinfold_runtime.host.home import Host
    from pinfold_runtime.host.status import BundleSummary

SIGSTORE_CONFIG = "PINFOLD_SIGSTORE_CONFIG"

Address = Annotated[
    str,
    typer.Argument(
        metavar="FILE|URL", help="A file, a folder, an https:// address or oci://REGISTRY/NAME:TAG."
    ),
]
Credential = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The stored secret, `user:password` or a token, for a private address."
        " Default: the value of PINFOLD_CREDENTIAL.",
    ),
]
TrustFile = Annotated[
    Path | None,
    typer.Option("--trust", metavar="FILE", help="A trust file, for a host that trusts nobody."),
]
MinSerial = Annotated[
    int, typer.Option(metavar="N", min=0, max=MAX_SERIAL, help="Refuse a lower serial.")
]


def print_fields(fields: dict[str, object]) -> None:
    for name, value in fields.items():
        if value is not None:
            say(f"  {name:<11}{' '.join(str(value).splitlines())}")


def print_bundle(bundle: "BundleSummary") -> None:
    print_fields(
        {
            "serial": bundle.serial,
            "commit": bundle.commit or "none (uncommitted work)",
            "digest": bundle.digest,
            "signed": f"{moment(bundle.signed)} by {', '.join(bundle.signers)}",
            "expires": moment(bundle.expires) if bundle.expires else "never",
        }
    )


def report_deployed(host: "Host", deployed: "Deployed") -> None:
    from pinfold_runtime.host.activation import expiry_warning
    from pinfold_runtime.host.lacking import lacking

    release = deployed.verified.release
    name = f'"{release.policy}", serial {release.serial}'
    say(f"Activated {name}." if deployed.changed else f"Already active: {name}.", "green")
    if warning := expiry_warning(deployed.verified.expires, time.time()):
        warn(warning)
    for lack in lacking(host, deployed.policy):
        warn(str(lack))
