"""Prometheus metrics. Calls only add to plain counters; the library formats them at a scrape.

They name no agent, server or tool, since the endpoint takes no key.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import accumulate
from typing import TYPE_CHECKING

from pinfold_runtime.front.http.visitor import Visitor
from pinfold_runtime.gate.enforcer import Enforcer
from pinfold_runtime.host.journal import Entry

if TYPE_CHECKING:
    from prometheus_client import Metric

CONTENT_TYPE = b"text/plain; version=0.0.4; charset=utf-8"

_BUCKETS_MS = (1, 5, 25, 100, 250, 1000, 2500, 10_000, 60_000, 600_000)


class _Calls:
    def __init__(self) -> None:
        self.decisions = Counter(dict.fromkeys(("allow", "confirm", "approve", "deny"), 0))
        self.outcomes = Counter(dict.fromkeys(("ok", "error", "cancelled", "lost"), 0))
        self.durations = [0] * (len(_BUCKETS_MS) + 1)
        self.total_ms = 0.0

    def count(self, entries: list[Entry]) -> None:
        for entry in entries:
            self._count(entry)

    def _count(self, entry: Entry) -> None:
        if entry.kind == "decision":
            self.decisions[entry.decision or ""] += 1
        elif entry.kind == "outcome":
            self.outcomes[entry.decision or ""] += 1
            if entry.duration_ms is not None:
                self.durations[bisect_left(_BUCKETS_MS, entry.duration_ms)] += 1
                self.total_ms += entry.duration_ms


class Metrics:
    def __init__(self, enforcer: Enforcer, visitors: Collection[Visitor]) -> None:
        self.statuses: Counter[int] = Counter()
        self._enforcer, self._visitors = enforcer, visitors
        self._calls = _Calls()
        enforcer.recorder.on_stored = self._calls.count

    def render(self) -> bytes:
        from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self)
        return generate_latest(registry)

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client import core

        calls = self._calls
        for name, meaning, label, counts in (
            ("decisions", "Calls decided", "decision", calls.decisions.items()),
            ("calls", "Calls that were sent and have ended", "outcome", calls.outcomes.items()),
            ("http_requests", "Finished MCP requests", "status", self.statuses.items()),
        ):
            counter = core.CounterMetricFamily(f"pinfold_{name}", meaning, labels=[label])
            for value, count in counts:
                counter.add_metric([str(value)], count)
            yield counter
        bounds = [*(str(bound / 1000) for bound in _BUCKETS_MS), "+Inf"]
        yield core.HistogramMetricFamily(
            "pinfold_call_duration_seconds",
            "Time from sending a call to its answer",
            list(zip(bounds, accumulate(calls.durations), strict=True)),
            calls.total_ms / 1000,
        )
        for name, meaning, reading in self._gauges():
            yield core.GaugeMetricFamily(f"pinfold_{name}", meaning, reading)

    def _gauges(self) -> Iterator[tuple[str, str, float]]:
        enforcer, visitors = self._enforcer, self._visitors
        backends = [b for v in visitors for b in v.tenant.backends.values() if b.is_started]
        down = {b.name for b in backends if b.connection is None and not b.is_quarantined}
        yield (
            "ready",
            "Whether a bundle is in force and the store answers",
            enforcer.problem is None,
        )
        yield "agents", "Callers with a session or connection", len(visitors)
        yield "sessions", "Sessions", sum(len(v.clients) for v in visitors)
        yield "connections", "Connections of callers", sum(len(v.connections) for v in visitors)
        yield "open_calls", "Calls that are with a server", len(enforcer.running)
        yield "server_connections", "Connected servers", sum(bool(b.connection) for b in backends)
        yield "servers_down", "Servers that are starting, unreachable or need sign-in", len(down)
        held = enforcer.quarantined.keys() | enforcer.held.keys()
        yield "servers_quarantined", "Servers that are quarantined or held", len(held)
        if active := enforcer.active:
            yield "bundle_serial", "The active bundle's serial", active.serial
            if active.expires is not None:
                yield "bundle_expiry_timestamp_seconds", "When the bundle expires", active.expires
