"""`pinfold verify`: would this host accept a bundle?"""

from pathlib import Path
from typing import Annotated

import typer

from pinfold.bundles import Address, Credential, MinSerial, print_bundle
from pinfold.options import AsJson, example, new_command
from pinfold.output import print_json, say

app = new_command()


@app.command(
    epilog=example(
        "pinfold verify acme.pinfold",
        "pinfold verify oci://registry.example/acme/policy:main --trust trust.json -o acme.pinfold",
    )
)
def verify(
    address: Address,
    trust: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Check against this trust file, not against this host."),
    ] = None,
    min_serial: MinSerial = 0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Save it if it passes.")
    ] = None,
    credential: Credential = None,
    as_json: AsJson = False,
) -> None:
    """Check a bundle as `deploy` would, and activate nothing."""
    from pinfold_runtime.host.atomic import write_atomically
    from pinfold_runtime.host.channels.address import open_channel
    from pinfold_runtime.host.home import Host
    from pinfold_runtime.host.status import BundleSummary
    from pinfold_runtime.host.sync import check_offer

    host = Host()
    data = open_channel(host, address, credential).fetch()
    bundle = BundleSummary.of(check_offer(host, data, trust, min_serial).verified)
    if output:
        write_atomically(output, data)
    if as_json:
        print_json(bundle)
    else:
        say(f'Verified: a bundle of "{bundle.policy}".', "green")
        print_bundle(bundle)
