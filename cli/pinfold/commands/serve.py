"""`pinfold serve`: the enforcer, on HTTP."""

from typing import Annotated, Literal

import typer

from pinfold.listening import BehindProxy, Listen, TlsCert, TlsKey
from pinfold.options import example, new_command

app = new_command()


@app.command(
    epilog=example(
        "pinfold serve",
        "pinfold serve --listen 0.0.0.0:8787 --behind-proxy https://mcp.example.com",
    )
)
def serve(
    listen: Listen = "127.0.0.1:8787",
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    behind_proxy: BehindProxy = None,
    max_message: Annotated[
        str, typer.Option(metavar="SIZE", help="A larger message is refused.")
    ] = "32MiB",
    max_calls: Annotated[
        int, typer.Option(metavar="N", min=1, help="Open calls for each agent.")
    ] = 256,
    max_connections: Annotated[
        int, typer.Option(metavar="N", min=1, help="Connections, and sessions, for each agent.")
    ] = 512,
    idle: Annotated[
        str, typer.Option(metavar="TIME", help="Stop an agent's servers after this long unused.")
    ] = "10m",
    log_format: Annotated[
        Literal["text", "json"], typer.Option(help="How the log on stderr is written.")
    ] = "text",
) -> None:
    """Enforce the active bundle on HTTP, at /mcp and /mcp/SERVER, with a key for each agent."""
    from pinfold.logs import log_to_stderr
    from pinfold_runtime.core.units import parse_duration, parse_size
    from pinfold_runtime.front.http import server
    from pinfold_runtime.front.http.settings import Limits, Settings
    from pinfold_runtime.host.home import Host
    from pinfold_runtime.wire.pipes import run_loop

    limits = Limits(parse_size(max_message), max_calls, max_connections, parse_duration(idle))
    settings = Settings(listen, tls_cert, tls_key, tuple(behind_proxy or ()), limits)
    log_to_stderr(as_json=log_format == "json")
    run_loop(server.serve(Host(), settings))
