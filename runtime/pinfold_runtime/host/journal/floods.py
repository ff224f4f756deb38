"""Refusals cost their sender nothing, so a flood of them could push all history out of the
journal. Each caller has an allowance; past it, refusals are counted and not stored."""

import time
from collections import Counter

from pinfold_runtime.host.journal.records import Entry, Event

ALLOWANCE = 4 << 20
_REGAINED_A_SECOND = (1 << 20) / 3600
_REPORT_EVERY = 60
_MOST_CALLERS = 10_000
_MOST_NAMES = 20


class _Account:
    def __init__(self) -> None:
        self.left = float(ALLOWANCE)
        self.updated = time.monotonic()


class Floods:
    def __init__(self) -> None:
        self._accounts: dict[str | None, _Account] = {}
        self._dropped: dict[str | None, Counter[str]] = {}
        self._report_at = 0.0

    def admits(self, entry: Event, size: int) -> bool:
        """Whether to store this refusal, of `size` bytes. If not, it is counted."""
        caller = entry.caller
        if caller not in self._accounts and len(self._accounts) >= _MOST_CALLERS:
            caller = None
        account = self._accounts.setdefault(caller, _Account())
        now = time.monotonic()
        account.left = min(ALLOWANCE, account.left + (now - account.updated) * _REGAINED_A_SECOND)
        account.updated = now
        if size <= account.left:
            account.left -= size
            return True
        names = self._dropped.setdefault(caller, Counter())
        name = "/".join(filter(None, [entry.server, entry.name or entry.method]))
        is_listed = name in names or (len(names) < _MOST_NAMES and len(name) <= 128)
        names[name if is_listed else "others"] += 1
        return False

    def reports(self, final: bool = False) -> list[Entry]:
        """What was counted since the last reports, if these are due."""
        if not self._dropped or not (final or time.monotonic() >= self._report_at):
            return []
        return [
            Entry(
                kind="flood",
                caller=caller,
                decision="deny",
                reason=f"{names.total():,} more refusals were counted and not stored",
                detail={"count": names.total(), "names": [list(n) for n in names.most_common()]},
            )
            for caller, names in self._dropped.items()
        ]

    def reported(self) -> None:
        self._dropped.clear()
        self._report_at = time.monotonic() + _REPORT_EVERY
