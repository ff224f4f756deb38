"""The folder that holds a host's state, private to its owner."""

import os
from functools import cached_property
from pathlib import Path

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.database import Database, open_database


class Host:
    def __init__(self, home: Path | None = None) -> None:
        self.home = Path(os.path.abspath(home or os.environ.get("PINFOLD_HOME") or _default_home()))

    def folder(self, *parts: str) -> Path:
        """The state folder or one below it, created on first use."""
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            if os.name == "posix" and self.home.stat().st_mode & 0o077:
                self.home.chmod(0o700)
            folder = self.home.joinpath(*parts)
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise PinfoldError(
                f"cannot use {self.home} for this host's state: {error.strerror}",
                "set PINFOLD_HOME to a folder that this account owns",
            ) from None
        return folder

    @cached_property
    def state(self) -> Database:
        """All but the journal, whose steady writes would hide the changes that enforcers watch."""
        return open_database(self.folder(), "state")


def _default_home() -> Path:
    import platformdirs

    return platformdirs.user_state_path("pinfold", appauthor=False)


def account_name() -> str:
    """From the system, not from the environment, which a client's config can set."""
    return _account()[0]


def account_home() -> str:
    return _account()[1]


def host_facts() -> dict[str, str]:
    """What conditions see as `host`."""
    here = os.getcwd()
    # Desktop apps and services start in the root, and a grant on the workspace must not open that.
    workspace = os.path.join(here, "nonexistent") if os.path.dirname(here) == here else here
    return {"home": account_home(), "workspace": workspace}


def _account() -> tuple[str, str]:
    if os.name != "posix":
        return os.getlogin(), os.path.expanduser("~")
    import pwd

    try:
        entry = pwd.getpwuid(os.geteuid())
    except KeyError:  # containers often run under a number with no entry
        return str(os.geteuid()), "/nonexistent"
    return entry.pw_name, entry.pw_dir
