"""`pinfold service`: keep `sync` or `serve` running under this account."""

import importlib
import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pinfold.bundles import print_fields
from pinfold.options import example, new_command
from pinfold.output import say
from pinfold_runtime.core.errors import PinfoldError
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

    # A misspelt option should fail here, not in the service's log.
    command = typer.main.get_command(importlib.import_module(f"pinfold.commands.{name}").app)
    command.make_context(f"pinfold {name}", list(arguments or ()))
    host = Host()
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


def _installed(name: str) -> "Service":
    from pinfold_runtime.host.services import service_named

    service = service_named(Host(), name)
    if not service.path.exists():
        raise PinfoldError(f"{name} is not installed", f"run `pinfold service install {name}`")
    return service
