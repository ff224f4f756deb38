"""`pinfold sync`: keep this host on the newest published bundle."""

import logging
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pinfold.bundles import Address, Credential, MinSerial, report_deployed
from pinfold.logs import log_to_stderr
from pinfold.options import example, new_command
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.units import parse_duration
from pinfold_runtime.host.database import StoreError
from pinfold_runtime.host.home import Host

if TYPE_CHECKING:
    from pinfold_runtime.host.deploying import Deployed
    from pinfold_runtime.host.sync import Follower

app = new_command()
log = logging.getLogger("pinfold")


@app.command(epilog=example("pinfold sync oci://registry.example/acme/policy:main --every 30s"))
def sync(
    address: Address,
    every: Annotated[
        str, typer.Option(metavar="DURATION", help="The time between two polls.")
    ] = "30s",
    once: Annotated[bool, typer.Option("--once", help="Poll once, as from a timer.")] = False,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="The longest that one download may take.")
    ] = "60s",
    trust: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Import this trust file, and again when it changes."),
    ] = None,
    min_serial: MinSerial = 0,
    credential: Credential = None,
    report: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="A central console to report to and queue approvals at. Kept until `off`.",
        ),
    ] = None,
    log_format: Annotated[
        Literal["text", "json"], typer.Option(help="How the log on stderr is written.")
    ] = "text",
) -> None:
    """Poll an address and activate each newer bundle, until stopped."""
    from pinfold_runtime.console.fleet.reporting import reporting
    from pinfold_runtime.host.channels.address import open_channel
    from pinfold_runtime.host.sync import Follower
    from pinfold_runtime.host.trusting import follow_trust_file

    host, interval = Host(), parse_interval(every)
    channel = open_channel(host, address, credential, parse_duration(timeout))
    if trust:
        follow_trust_file(host, trust)  # so that a wrong path ends the command
    follower = Follower(host, channel, None if once else interval, min_serial, trust)
    log_to_stderr(as_json=log_format == "json")
    with reporting(host, report, log.warning, once):
        if once:
            _poll_once(host, follower)
            return
        # A container's first process ignores this signal unless it has a handler.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        log.info("following %s every %s", channel.name, every)
        _follow(host, follower, interval)


def parse_interval(every: str) -> float:
    if (interval := parse_duration(every)) < 0.1:
        raise UsageError(f"--every {every} is too often", "give 100ms or more; 30s is usual")
    return interval


def _poll_once(host: Host, follower: "Follower") -> None:
    try:
        if deployed := follower.poll():
            report_deployed(host, deployed)
    finally:
        _after_poll(host)


def _follow(host: Host, follower: "Follower", interval: float) -> None:
    """Logs what changes, not what each poll finds."""
    from pinfold_runtime.host.activation import expiry_warning
    from pinfold_runtime.host.sync import follow

    logged = expires = None
    for outcome in follow(follower.poll, interval):
        if isinstance(outcome, PinfoldError):
            trouble: str | None = f"{outcome.message} ({outcome.help})"
        else:
            if outcome:
                expires = outcome.verified.expires
                _log_deployed(host, outcome)
            trouble = expiry_warning(expires, time.time())
        if trouble != logged:
            log.log(logging.WARNING if trouble else logging.INFO, "%s", trouble or "in sync again")
        logged = trouble
        _after_poll(host)


def _log_deployed(host: Host, deployed: "Deployed") -> None:
    from pinfold_runtime.host.lacking import lacking

    release = deployed.verified.release
    fields = {"policy": release.policy, "serial": release.serial, "bundle": release.digest}
    done = "activated" if deployed.changed else "already active:"
    log.info('%s "%s", serial %d', done, release.policy, release.serial, extra=fields)
    with suppress(StoreError):  # the next poll says so
        for lack in lacking(host, deployed.policy):
            log.warning("%s", lack)


def _after_poll(host: Host) -> None:
    from pinfold_runtime.host.webhook import announce_expiry

    with suppress(StoreError):  # the poll says so
        announce_expiry(host)
