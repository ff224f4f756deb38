"""One host's stores, kept open for all who use its console. Safe to share between threads."""

import time

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.host.activation import Active, active_stamp, expiry_warning, load_active
from pinfold_runtime.host.approvals.queue import Queue
from pinfold_runtime.host.database import StoreError
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import Entry, Journal
from pinfold_runtime.host.journal.query import Reader
from pinfold_runtime.host.quarantine import Quarantines
from pinfold_runtime.host.secrets import known_values


class Desk:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.queue = Queue(host)
        self.quarantines = Quarantines(host)
        self.reader = Reader(host)
        self._journal = Journal(host)
        self._loaded: tuple[object, Active] | None = None

    def active(self) -> Active:
        """Raises PinfoldError while the host has no valid bundle."""
        stamp, loaded = active_stamp(self.host), self._loaded
        if not loaded or loaded[0] != stamp or (loaded[1].expires or float("inf")) <= time.time():
            loaded = self._loaded = stamp, load_active(self.host)
        return loaded[1]

    @property
    def policy(self) -> Policy:
        return self.active().policy

    def policy_if_any(self) -> Policy | None:
        try:
            return self.policy
        except StoreError:
            raise
        except PinfoldError:
            return None

    def record(self, entry: Entry) -> None:
        """One journal for all, so that it can tell a flood of refusals."""
        self._journal.set_known_secrets(known_values(self.host))
        self._journal.append([entry])

    def close(self) -> None:
        self._journal.close()
        self.reader.close()

    def warning(self) -> str | None:
        """What everyone at the console should know about the bundle."""
        try:
            return expiry_warning(self.active().expires, time.time())
        except PinfoldError as error:
            return f"{error.message} ({error.help})"
