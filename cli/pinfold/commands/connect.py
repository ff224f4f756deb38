"""`pinfold connect`: lets a client that only speaks stdio use `pinfold serve`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from pinfold.options import example, new_command
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.host.home import Host

app = new_command()

_VARIABLE = "PINFOLD_AGENT_KEY"


@app.command(
    epilog=example(
        "pinfold connect https://mcp.example.com/mcp --secret my-key",
        f"{_VARIABLE}=... pinfold connect http://127.0.0.1:8787/mcp/fs",
    )
)
def connect(
    url: Annotated[str, typer.Argument(metavar="URL", help="Ends in /mcp or /mcp/SERVER.")],
    secret: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take the agent's key from this secret.")
    ] = None,
    key_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the agent's key from this file.")
    ] = None,
) -> None:
    """Bridge a stdio client to `pinfold serve`. By default, the key is in PINFOLD_AGENT_KEY."""
    from pinfold.logs import log_to_stderr
    from pinfold_runtime.front.bridge import Bridge
    from pinfold_runtime.host.placeholders import origin_of
    from pinfold_runtime.wire.addresses import is_private_in_transit
    from pinfold_runtime.wire.pipes import run_loop

    if secret and key_file:
        raise UsageError("there are two places to take the key from", "give only one of them")
    try:
        origin = origin_of(url)
    except PinfoldError as error:
        raise UsageError(error.message, "write it like https://mcp.example.com/mcp") from None
    if not is_private_in_transit(url):
        raise UsageError(f"the key would travel to {origin} unencrypted", "use an https URL")
    if origin.startswith("http:"):  # loopback: a proxy would see the key, on another machine
        os.environ["no_proxy"] = "*"
    log_to_stderr()
    run_loop(Bridge(url, lambda: _read_key(url, secret, key_file), Host()).run())


def _read_key(url: str, secret: str | None, file: Path | None) -> str:
    from pinfold_runtime.host.placeholders import fill_text
    from pinfold_runtime.host.secrets import check_secret_name

    if secret:
        check_secret_name(secret)
        key = fill_text(f"${{secret:{secret}}}", Host(), sent_to=url)
    elif file:
        try:
            key = file.read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise PinfoldError(f"cannot read {file}: {error.strerror}", "check the path") from None
    elif not (key := os.environ.get(_VARIABLE, "").strip()):
        raise UsageError(
            "there is no key to connect with", f"set {_VARIABLE}, or give --secret or --key-file"
        )
    if not (key and key.isascii() and key.isprintable()):
        raise PinfoldError(
            "the key is not one line of ASCII text",
            "save what `pinfold agent key` prints, alone and as UTF-8",
        )
    return key
