"""The options of commands that listen on HTTP."""

from pathlib import Path
from typing import Annotated

import typer

Listen = Annotated[
    str, typer.Option(metavar="HOST:PORT", help="Beyond loopback, it needs TLS or a proxy.")
]
TlsCert = Annotated[Path | None, typer.Option(metavar="FILE", help="A PEM certificate chain.")]
TlsKey = Annotated[Path | None, typer.Option(metavar="FILE", help="Its PEM key.")]
BehindProxy = Annotated[
    list[str] | None,
    typer.Option(metavar="URL", help="The public URL of the proxy that does TLS. Repeatable."),
]
