"""`pinfold deploy`: verify a bundle and make it the active one."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import asdict

from pinfold.bundles import Address, Credential, MinSerial, TrustFile, report_deployed
from pinfold.options import AsJson, example, new_command
from pinfold.output import print_json, say
from pinfold_runtime.core.errors import PinfoldError

app = new_command()


@app.command(
    epilog=example(
        "pinfold deploy acme.pinfold", "pinfold deploy oci://registry.example/acme/policy --dry-run"
    )
)
def deploy(
    address: Address,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Show what would change here, and what this host lacks."),
    ] = False,
    trust: TrustFile = None,
    min_serial: MinSerial = 0,
    credential: Credential = None,
    as_json: AsJson = False,
) -> None:
    """Verify a bundle and activate it. If it is refused, the active one stays."""
    from pinfold_runtime.host.home import Host
    from pinfold_runtime.host.lacking import lacking
    from pinfold_runtime.host.status import BundleSummary
    from pinfold_runtime.host.sync import deploy_from

    if dry_run:
        _preview(address, trust, min_serial, credential, as_json)
        return
    host = Host()
    deployed = deploy_from(host, address, trust, min_serial, credential)
    if as_json:
        outcome = {"changed": deployed.changed, "lacking": lacking(host, deployed.policy)}
        print_json(asdict(BundleSummary.of(deployed.verified)) | outcome)
    else:
        report_deployed(host, deployed)


def _preview(
    address: str, trust: Path | None, min_serial: int, credential: str | None, as_json: bool
) -> None:
    from pinfold.reports import print_lines
    from pinfold_compiler.diff import diff_lines, diff_policies
    from pinfold_runtime.host.activation import load_active
    from pinfold_runtime.host.channels.address import open_channel
    from pinfold_runtime.host.home import Host
    from pinfold_runtime.host.lacking import lacking
    from pinfold_runtime.host.status import BundleSummary
    from pinfold_runtime.host.sync import check_offer

    host, before = Host(), None
    checked = check_offer(host, open_channel(host, address, credential).fetch(), trust, min_serial)
    with suppress(PinfoldError):  # then nothing is allowed now, and all of the bundle is new
        before = load_active(host).policy
    bundle, changes = BundleSummary.of(checked.verified), diff_policies(before, checked.policy)
    lacks = lacking(host, checked.policy)
    if as_json:
        print_json(asdict(bundle) | {"changes": changes, "lacking": lacks})
        return
    say(f'Would activate "{bundle.policy}", serial {bundle.serial}.\n', bold=True)
    print_lines(diff_lines(changes))
    if lacks:
        say("\nThis host lacks:", "yellow")
    for lack in lacks:
        say(f'  {lack.what} for server "{lack.server}": {lack.command}')
