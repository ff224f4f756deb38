"""What tells this host from others that share its database or report to the same console."""

import os
import socket

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.atomic import write_atomically
from pinfold_runtime.host.home import Host


def host_id(host: Host) -> str:
    """Random, made on first use, and kept in the state folder."""
    path = host.folder() / "host-id"
    if not path.exists():
        from filelock import FileLock

        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                write_atomically(path, os.urandom(8).hex().encode(), private=True)
    try:
        return path.read_text("utf-8-sig").strip()
    except (OSError, ValueError) as error:
        raise PinfoldError(f"cannot read {path}: {error}", "check the file's owner") from None


def host_name() -> str:
    """For display only: two hosts may have the same."""
    return os.environ.get("PINFOLD_HOST_NAME") or socket.gethostname()
