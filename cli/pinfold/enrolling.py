"""The steps of `enroll`. One that fails after the deployment stops no other."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from pinfold.adopting import shown
from pinfold.output import say, warn
from pinfold_compiler.clients.adoption import read_entries
from pinfold_compiler.clients.enrolment import Enrolment, Wired, wire_clients
from pinfold_compiler.clients.known import CLIENTS, existing_files
from pinfold_compiler.clients.wiring import pinfold_arguments
from pinfold_compiler.health import granted_servers
from pinfold_runtime.core.bundle import unpack
from pinfold_runtime.core.callers import caller_named
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.trust import Floor
from pinfold_runtime.host import services
from pinfold_runtime.host.activation import RememberedKeyless, load_active
from pinfold_runtime.host.channels.address import open_channel
from pinfold_runtime.host.deploying import check, deploy
from pinfold_runtime.host.deployment import Deployment
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.lacking import Lack, lacking
from pinfold_runtime.host.trusting import change_trust
from pinfold_runtime.report.words import some_of


class Report(Struct):
    policy: str
    serial: int
    caller: str
    servers: list[str]
    service: str | None  # the path of its definition
    clients: list[Wired]
    bypasses: list[str]
    owed: list[Lack]
    errors: list[str]


def enrol(host: Host, enrolment: Enrolment, with_service: bool) -> Report:
    errors = _deploy(host, enrolment)
    active, service = load_active(host), None
    granted = granted_servers(active.policy, caller_named(active.policy, enrolment.caller))
    servers = sorted(name for name in granted if active.policy.servers[name].enabled)
    try:
        service = _keep_in_sync(host, enrolment) if with_service else None
    except PinfoldError as error:
        errors.append(f"`sync` does not run: {error.message}; {error.help}")
    clients = list(wire_clients(host, enrolment, servers))
    errors += [wired.error for wired in clients if wired.error]
    bypasses = [
        f'"{entry.name}" in {shown(entry.path)}'
        for entry in read_entries(existing_files(Path.home()))[0]
        if not pinfold_arguments(entry.raw) and not entry.is_off
    ]
    own = replace(active.policy, servers={name: active.policy.servers[name] for name in servers})
    stated = (active.policy.name, active.serial, enrolment.caller, servers)
    return Report(*stated, service, clients, bypasses, lacking(host, own), errors)


def print_report(report: Report) -> None:
    say(f'Enforcing "{report.policy}", serial {report.serial}, as {report.caller}.', "green")
    say(f"Servers: {some_of(report.servers, 20) or 'none is granted'}")
    if report.service:
        say(f"Kept in sync by {shown(report.service)}.")
    for wired in report.clients:
        if not wired.error:
            state = "wired; restart it" if wired.changed else "already wired"
            say(f"{CLIENTS[wired.client].title}: {state} ({shown(wired.path)})")
    if not report.clients:
        say("No MCP client is installed yet. Run this again when there is one.")
    for bypass in report.bypasses:
        warn(f"{bypass} bypasses Pinfold")
    for error in report.errors:
        warn(error)
    if report.owed:
        say("\nStill to do:", bold=True)
    for lack in report.owed:
        say(f"  {lack.command}    {lack.server} needs {lack.what}")


def _deploy(host: Host, enrolment: Enrolment) -> list[str]:
    """The trust changes only once a bundle has passed under it, so a mistake cuts nobody off."""
    trust, deployment = enrolment.signers(), Deployment(host)
    try:
        channel = open_channel(host, enrolment.source, enrolment.credential)
        data = channel.fetch()
        floor = deployment.floors().get(trust.policy, Floor())
        if deployment.trust() != trust:
            offered = check(unpack(data), trust, Floor(floor.serial), RememberedKeyless())
            caller_named(offered.policy, enrolment.caller)
            change_trust(host, lambda _: trust)
        deploy(host, data, channel.name)
    except PinfoldError as error:
        if deployment.trust() != trust or deployment.seal() is None:
            raise
        return [f"the last good bundle stays: {error.message}"]
    return []


def _keep_in_sync(host: Host, enrolment: Enrolment) -> str:
    arguments = ["sync", enrolment.source, "--every", enrolment.every]
    if enrolment.credential:
        arguments += ["--credential", enrolment.credential]
    service = services.service_named(host, "sync")
    services.install(service, services.job_for(host, arguments))
    service.start()
    return str(service.path)
