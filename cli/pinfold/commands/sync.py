"""`pinfold sync`: keep this host on the newest published bundle."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from pinfold.bundles import Address, Credential, MinSerial, TrustFile, report_deployed
from pinfold.options import example, new_command
from pinfold.output import say, warn
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.units import parse_duration
from pinfold_runtime.host.database import StoreError

if TYPE_CHECKING:
    from pinfold_runtime.host.home import Host
    from pinfold_runtime.host.sync import Follower

app = new_command()


@app.command(epilog=example("pinfold sync oci://registry.example/acme/policy:main --every 30s"))
def sync(
    address: Address,
    every: Annotated[
        str, typer.Option(metavar="DURATION", help="The time between two polls.")
    ] = "30s",
    once: Annotated[bool, typer.Option("--once", help="Poll once, as from a timer.")] = False,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="The longest that one poll may take.")
    ] = "60s",
    trust: TrustFile = None,
    min_serial: MinSerial = 0,
    credential: Credential = None,
) -> None:
    """Poll an address and activate each newer bundle, until stopped."""
    from pinfold_runtime.host.channels.address import open_channel
    from pinfold_runtime.host.home import Host
    from pinfold_runtime.host.sync import Follower
    from pinfold_runtime.host.trusting import adopt_trust, read_trust_file

    if (interval := parse_duration(every)) < 0.1:
        raise UsageError(f"--every {every} is too often", "give 100ms or more; 30s is usual")
    host = Host()
    channel = open_channel(host, address, credential, parse_duration(timeout))
    if trust:
        adopt_trust(host, read_trust_file(trust))
    follower = Follower(host, channel, None if once else interval, min_serial)
    if not once:
        say(f"Following {channel.name} every {every}.")
        _follow(host, follower, interval)
        return
    try:
        if deployed := follower.poll():
            report_deployed(host, deployed)
    finally:
        _after_poll(host)


def _after_poll(host: "Host") -> None:
    from pinfold_runtime.host.webhook import announce_expiry

    with suppress(StoreError):  # the poll says so
        announce_expiry(host)


def _follow(host: "Host", follower: "Follower", interval: float) -> None:
    """Says what changes, not what each poll finds."""
    from pinfold_runtime.host.activation import expiry_warning
    from pinfold_runtime.host.sync import follow

    said, expires = None, None
    for outcome in follow(follower.poll, interval):
        if isinstance(outcome, PinfoldError):
            trouble: str | None = f"{outcome.message} ({outcome.help})"
        elif outcome:
            expires = outcome.verified.expires
            with suppress(StoreError):  # the next poll says so
                report_deployed(host, outcome)
            said = trouble = expiry_warning(expires, time.time())
        else:
            trouble = expiry_warning(expires, time.time())
        if trouble and trouble != said:
            warn(trouble)
        elif said and not trouble:
            say("In sync again.", "green")
        said = trouble
        _after_poll(host)
