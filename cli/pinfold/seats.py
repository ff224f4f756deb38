"""A place at this host's console, or at another's."""

import os
import sys

import typer

from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.seat import LocalSeat, Seat
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.host.approvals.actors import KEY_VARIABLE, local_actor
from pinfold_runtime.host.home import Host


def open_seat(url: str | None) -> Seat:
    if url is None:
        desk = Desk(Host())
        return LocalSeat(desk, local_actor(desk.policy))
    from pinfold_runtime.console.client import RemoteSeat

    return RemoteSeat(url, os.environ.get(KEY_VARIABLE) or _ask_for_key())


def _ask_for_key() -> str:
    if not sys.stdin.isatty():
        raise UsageError("another host's console takes an admin's key", f"set {KEY_VARIABLE}")
    return str(typer.prompt("Admin key", hide_input=True, err=True))
