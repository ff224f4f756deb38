"""The terminal's part in an OAuth sign-in."""

import os
import sys
import threading
import webbrowser
from urllib.parse import urlsplit

import typer

from pinfold.output import styled
from pinfold_runtime.host.placeholders import origin_of


class Terminal:
    def __init__(self, server: str, opens_browser: bool) -> None:
        self._server, self._opens_browser = server, opens_browser

    def visit(self, url: str, server_origin: str, callback: str) -> None:
        page, home = urlsplit(origin_of(url)).netloc, urlsplit(server_origin).netloc
        self._tell(f"Sign in to {self._server} at {page}.")
        if page != home:
            self._tell(f"That differs from the server's host, {home}. Go on only if you know it.")
        self._tell(f"\n  {url}\n")
        self._tell(
            f"If the browser runs on another machine, it will fail to load {callback}/...\n"
            "Paste that page's address here."
        )
        if self._opens_browser:
            _open_browser(url)

    def pasted_something_else(self) -> None:
        self._tell("That is not the address that this sign-in led to. Paste all of it.")

    def _tell(self, text: str) -> None:
        typer.echo(styled(text), file=sys.stderr)


def _open_browser(url: str) -> None:
    # With no display, Python would start a text browser in this terminal.
    if sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
