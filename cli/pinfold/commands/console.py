"""`pinfold console`: watch and approve, in the terminal or a browser."""

import sys
from typing import Annotated

import typer

from pinfold.listening import BehindProxy, Listen, TlsCert, TlsKey
from pinfold.options import example, new_command
from pinfold.output import say
from pinfold_runtime.core.errors import UsageError

app = new_command()

_LISTEN = "127.0.0.1:8788"


@app.command(
    epilog=example(
        "pinfold console",
        "pinfold console --web",
        "pinfold console https://console.example.com",
    )
)
def console(
    url: Annotated[
        str | None,
        typer.Argument(metavar="[URL]", help="Another host's web console. Default: this host."),
    ] = None,
    web: Annotated[bool, typer.Option("--web", help="Serve the console to browsers.")] = False,
    listen: Listen = _LISTEN,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    behind_proxy: BehindProxy = None,
) -> None:
    """Watch and approve calls, servers and the journal. It never edits policy."""
    if not web:
        if listen != _LISTEN or tls_cert or tls_key or behind_proxy:
            raise UsageError("only the web console listens", "add --web")
        return _in_terminal(url)
    if url:
        raise UsageError("--web serves this host's own console", "open that URL in a browser")
    import asyncio

    from pinfold.logs import log_to_stderr
    from pinfold_runtime.console.web.server import serve
    from pinfold_runtime.front.http.settings import Settings
    from pinfold_runtime.host.home import Host

    settings = Settings(listen, tls_cert, tls_key, tuple(behind_proxy or ()))
    log_to_stderr()
    return asyncio.run(serve(Host(), settings, say))


def _in_terminal(url: str | None) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError(
            "the console needs a terminal", "add --web, or run `pinfold approvals list`"
        )
    from pinfold.seats import open_seat
    from pinfold.terminal.app import ConsoleApp

    seat = open_seat(url)
    seat.overview()  # a wrong address or key is told before the screen opens
    ConsoleApp(seat).run()
