"""`pinfold service`: keep `sync` or `serve` running under this account."""

import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from pinfold.bundles import print_fields
from pinfold.options import example, new_command
from pinfold.output import say
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.units import parse_duration, parse_size
from pinfold_runtime.host.home import Host

if TYPE_CHECKING:
    from pinfold_runtime.host.services import Service

app = new_command("Keep sync or serve running, with systemd, launchd or the Task Scheduler.")

Name = Annotated[
    Literal["sync", "serve"], typer.Argument(metavar="sync|serve", help="The command.")
]


@app.command(
    epilog=example(
        "pinfold service install sync oci://registry.example/acme/policy --every 30s",
        "pinfold service install serve --listen 127.0.0.1:8787",
    ),
    context_settings={"ignore_unknown_options": True},
)
def install(
    name: Name,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[ARGUMENT]...", help="Those of the command.")
    ] = None,
    only_print: Annotated[
        bool, typer.Option("--print", help="Print the definition, and install nothing.")
    ] = False,
) -> None:
    """Set the command up as a service of this account, or change its arguments."""
    from pinfold_runtime.host import services

    # A slip should fail here, not every five seconds in the service's log.
    command = typer.main.get_command(importlib.import_module(f"pinfold.commands.{name}").app)
    options = command.make_context(f"pinfold {name}", list(arguments or ())).params
    host = Host()
    if name == "sync":
        _check_sync(host, options)
    else:
        _check_serve(options)
    service = services.service_named(host, name)
    job = services.job_for(host, [name, *(arguments or ())])
    if only_print:
        sys.stdout.buffer.write(service.render(job))
        return
    services.install(service, job)
    say(f"Installed {service.path}.", "green")
    say(f"Next: pinfold service start {name}")


@app.command(epilog=example("pinfold service start sync"))
def start(name: Name) -> None:
    """Start or restart the service, now and at each login."""
    service = _installed(name)
    service.start()
    say(f"Started {name}.", "green")
    print_fields({"log": service.log})


@app.command(epilog=example("pinfold service stop sync"))
def stop(name: Name) -> None:
    """Stop the service, until the next `start`."""
    _installed(name).stop()
    say(f"Stopped {name}.")


@app.command(epilog=example("pinfold service uninstall sync"))
def uninstall(name: Name) -> None:
    """Stop and remove the service. The host's state stays."""
    from pinfold_runtime.host import services

    services.uninstall(_installed(name))
    say(f"Removed {name}.")


def _check_sync(host: Host, options: dict[str, Any]) -> None:
    from pinfold.commands.sync import parse_interval
    from pinfold_runtime.host.channels.address import open_channel
    from pinfold_runtime.host.trusting import read_trust_file

    if options["once"]:
        raise UsageError("a service that ends is started again at once", "leave out --once")
    parse_interval(options["every"])
    parse_duration(options["timeout"])
    open_channel(host, options["address"], options["credential"])
    if options["trust"]:
        read_trust_file(Path(options["trust"]))


def _check_serve(options: dict[str, Any]) -> None:
    from pinfold_runtime.front.http.settings import Settings

    parse_size(options["max_message"])
    parse_duration(options["idle"])
    proxies = tuple(options["behind_proxy"] or ())
    Settings(options["listen"], options["tls_cert"], options["tls_key"], proxies).tls()


def _installed(name: str) -> "Service":
    from pinfold_runtime.host.services import service_named

    service = service_named(Host(), name)
    if not service.path.exists():
        raise PinfoldError(f"{name} is not installed", f"run `pinfold service install {name}`")
    return service
